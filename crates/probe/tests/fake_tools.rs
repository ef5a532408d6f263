//! The commands, against shell scripts that stand in for LLVM's tools.

use std::{fs, path::PathBuf, process};

use clap::Parser;
use serde_json::{Value, json};

/// `clang` runs the file `behaviour` on `probe.ll`, unless that is the kernel which calls nothing.
const CLANG: &str = r#"
[ "$1" = --version ] && { echo "Fake clang version 1.2.3 (first)"; exit; }
[ "$1" = -mcpu=gfx0 ] && { echo "clang: error: invalid target ID 'gfx0'"; exit 1; }
grep -q llvm.amdgcn.x probe.ll || exit 0
here=$(dirname "$0"); . "$here/behaviour""#;
const LINKER: &str = r#"[ "$1" = --version ] && echo "LLD 1.2.3" || touch probe.hsaco"#;
const OPT: &str = r#"[ "$1" = --version ] && echo "LLVM version 1.2.3" || sed '/amdgcn.x/s/)$/ immarg) #0/' probe.ll"#;
const ABSENT: &str = "echo \"fatal error: error in backend: Cannot select: 0x55aa x in $PWD/probe.ll\"; exit 1";
const SWEEP: &str = "sweep --decls @/decls.ll --llvm-bin @ -o @/t.json --targets gfx1,gfx0";

struct Fake(tempfile::TempDir);

impl Fake {
    fn new(behaviour: &str) -> Self {
        let fake = Self(tempfile::tempdir().unwrap());
        for (name, body) in [("clang", CLANG), ("ld.lld", LINKER), ("opt", OPT)] {
            fake.tool(name, body);
        }
        fake.write("behaviour", behaviour);
        fake.write("decls.ll", "declare i32 @llvm.amdgcn.x(i32, i32 immarg)\ndeclare void @llvm.amdgcn.made.up()\n");
        fake.write("m.ll", "define void @f() {\n  call void @llvm.amdgcn.x(i32 0, i32 0)\n}\n");
        fake
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    /// A child writes the executable: were it open here, another test's fork would make it "text file busy".
    fn tool(&self, name: &str, body: &str) {
        self.write("staged", &format!("#!/bin/sh\n{body}\n"));
        assert!(
            process::Command::new("install").args([self.path("staged"), self.path(name)]).status().unwrap().success()
        );
    }

    /// `@` stands for the folder.
    #[track_caller]
    fn expect(&self, line: &str, passes: bool, words: &str) {
        let arguments = line.split(' ').map(|word| word.replace('@', self.0.path().to_str().unwrap()));
        let command = wavetank_probe::Command::parse_from(["probe".into()].into_iter().chain(arguments));
        let mut out = String::new();
        let (passed, out) = wavetank_probe::run(&command, &mut out)
            .map_or_else(|error| (false, format!("{error:#}")), |passed| (passed, out));
        assert!(passed == passes && out.contains(words), "{line}: {passed}: {out}");
    }

    fn sweep(&self, flags: &str) -> Value {
        self.expect(&format!("{SWEEP}{flags}"), true, "2 keys");
        serde_json::from_slice(&fs::read(self.path("t.json")).unwrap()).unwrap()
    }
}

fn cell(behaviour: &str, flags: &str) -> Value {
    Fake::new(behaviour).sweep(flags)["keys"]["llvm.amdgcn.x"]["gfx1"].clone()
}

#[test]
fn each_kind_of_no_has_its_own_status_and_no_host_detail() {
    let keys = Fake::new(ABSENT).sweep("")["keys"].clone();
    assert_eq!(
        keys["llvm.amdgcn.x"]["gfx1"],
        json!({"status": "arch_absent", "evidence": "Cannot select: x in probe.ll"})
    );
    assert_eq!(keys["llvm.amdgcn.x"]["gfx0"]["status"], "target_unsupported");
    assert_eq!(keys["llvm.amdgcn.made.up"]["gfx1"]["status"], "name_absent");
}

#[test]
fn a_hang_and_a_crash_are_no_data() {
    assert_eq!(cell("sleep 100", " --timeout 2")["status"], "toolchain_timeout");
    assert_eq!(cell("kill -SEGV $$", "")["status"], "toolchain_crash");
}

#[test]
fn a_failure_that_passes_on_retry_is_ok() {
    for failure in ["kill -SEGV $$", "kill -KILL $$"] {
        let once = format!("[ -e $here/failed ] || {{ touch $here/failed; {failure}; }}");
        assert_eq!(cell(&once, "")["status"], "ok");
    }
}

#[test]
fn a_kill_or_an_error_fails_the_run_and_keeps_the_old_table() {
    for (behaviour, why) in [
        ("kill -KILL $$", "killed from outside"),
        ("echo 'error: new words'; exit 1", "new words"),
        ("echo 'immarg operand has non-immediate parameter'; exit 1", "immarg"),
    ] {
        let fake = Fake::new(behaviour);
        fake.write("t.json", "old");
        fake.expect(SWEEP, false, why);
        assert_eq!(fs::read_to_string(fake.path("t.json")).unwrap(), "old");
    }
}

#[test]
fn other_literals_are_tried_and_the_winner_is_recorded() {
    assert_eq!(cell(&format!("grep -q 'i32 %v0, i32 4)' probe.ll || {{ {ABSENT}; }}"), "")["immediates"], json!([4]));
    let needs_literal = "grep -q 'i32 0, i32 0)' probe.ll || { echo 'it must be a constant'; exit 1; }";
    assert_eq!(cell(needs_literal, "")["immediates"], json!([0, 0]));
    assert_eq!(cell("echo 'Do not know how to expand this'; exit 1", "")["status"], "arch_absent");
}

#[test]
fn a_new_wording_needs_no_new_code() {
    let fake = Fake::new("echo 'error: new words'; exit 1");
    fake.write("words", "arch_absent New Words\n");
    assert_eq!(fake.sweep(" --wordings @/words")["keys"]["llvm.amdgcn.x"]["gfx1"]["status"], "arch_absent");
}

#[test]
fn a_missing_opt_or_mixed_versions_are_refused() {
    let fake = Fake::new("");
    fake.tool("opt", "echo LLVM version 2.0.0");
    fake.expect(SWEEP, false, "different versions");
    fs::remove_file(fake.path("opt")).unwrap();
    fake.expect(SWEEP, false, "there is no opt");
    assert!(!fake.path("t.json").exists());
}

#[test]
fn drift_forgives_only_the_build_string() {
    let fake = Fake::new("");
    let table = fake.sweep("");
    let drift = |change: fn(&mut Value), passes_here, passes_elsewhere, words| {
        let mut changed = table.clone();
        change(&mut changed);
        fake.write("c.json", &changed.to_string());
        fake.expect("drift @/c.json --llvm-bin @", passes_here, words);
        let elsewhere = if passes_elsewhere { "skipped: it needs LLVM 1.2.3" } else { words };
        fake.expect("drift @/c.json --llvm-bin @/none", passes_elsewhere, elsewhere);
    };
    drift(|table| table["compiler"]["build"] = json!("another"), true, true, "green");
    drift(
        |table| table["keys"]["llvm.amdgcn.x"]["gfx1"]["status"] = json!("arch_absent"),
        false,
        true,
        "on gfx1 changed",
    );
    drift(|table| drop(table["keys"].as_object_mut().unwrap().remove("llvm.amdgcn.x")), false, true, "not measured");
    drift(|table| table["method"]["compile"] = json!("-O2"), false, false, "method changed");
    drift(|table| table["keys"]["llvm.old"] = json!({}), false, false, "stale");
    drift(|table| table["keys"]["llvm.amdgcn.x"]["gfx1"]["status"] = json!("probe_error"), false, false, "probe_error");
    drift(|table| *table = json!([]), false, false, "not a probe table");
}

#[test]
fn the_gate_is_green_failed_or_unvalidated() {
    let fake = Fake::new("");
    let gate =
        |flags: &str, passes, words| fake.expect(&format!("gate @/m.ll --llvm-bin @ --targets {flags}"), passes, words);
    fake.write("bad", "m.ll gfx1\n");
    gate("gfx1 --strict", true, "1 green");
    gate("gfx1 --known-bad @/bad", false, "passes now");
    gate("gfx1 --known-bad @/bad --llvm 2", true, "1 unvalidated");
    gate("gfx0", true, "1 unvalidated");
    gate("gfx0 --strict", false, "1 unvalidated");
    gate("gfx1 --only no-such-module", false, "matches none");
    fake.tool("clang", &CLANG.replace("clang version", "compiler"));
    gate("gfx1 --llvm 2 --strict", true, "1 green");
    fake.write("behaviour", ABSENT);
    gate("gfx1", false, "Cannot select");
    gate("gfx1 --known-bad @/bad", true, "1 known bad");
}

#[test]
fn a_table_names_the_call_with_no_compiler_and_no_data_is_not_a_no() {
    let fake = Fake::new(&format!("[ $1 = -mcpu=gfx2 ] || {{ {ABSENT}; }}"));
    fake.sweep(",gfx2");
    let gate = "gate @/m.ll --llvm-bin @/none --table @/t.json --targets";
    let offence = "line 2: llvm.amdgcn.x is arch_absent on gfx1 in LLVM 1.2.3; it is ok on gfx2";
    fake.expect(&format!("{gate} gfx1"), false, offence);
    fake.expect(&format!("{gate} gfx0,gfx2"), true, "2 unvalidated");
    fake.expect("query x --table @/t.json", true, "target_unsupported (no data)");
    fs::rename(fake.path("t.json"), fake.path("old.json")).unwrap();
    fake.write("behaviour", "[ $1 = -mcpu=gfx1 ] || kill -SEGV $$");
    fake.sweep(",gfx2");
    fake.expect(
        "diff @/old.json @/t.json",
        true,
        "x: arch_absent -> ok on gfx1\nFrom LLVM 1.2.3 to 1.2.3, 1 cells differ, and 2",
    );
}
