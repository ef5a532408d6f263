//! `wavetank check`, on the faulty kernels in `examples/bugs` and the sound ones in `fixtures`.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::{
    assert_mentions,
    guest::{Outcome, wavetank},
};

const BUGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/bugs");
const ALL: &str = "hazard.hsaco short_wait.hsaco illegal.hsaco descriptor.hsaco";

fn check(arguments: &str) -> Outcome {
    Outcome::of(wavetank().arg("check").args(arguments.split(' ')).current_dir(BUGS))
}

/// `NAME.s:N`, for the line that holds `text`.
fn line_of(name: &str, text: &str) -> String {
    let source = fs::read_to_string(format!("{BUGS}/{name}.s")).unwrap();
    format!("{name}.s:{}", source.lines().position(|line| line.contains(text)).unwrap() + 1)
}

fn json_in(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

#[test]
fn each_example_has_its_finding_at_its_line() {
    let examples = [
        ("hazard", "v_add_f32", "[hazard]", "put `s_nop 0`"),
        ("short_wait", "v_add_f32", "[missing-wait]", "put `s_waitcnt vmcnt(0)`"),
        ("illegal", "v_mfma", "[illegal-instruction]", "the same registers as the result"),
        ("descriptor", "v_mov_b32", "[descriptor]", "raise .amdhsa_next_free_vgpr"),
    ];
    for (name, at, kind, fix) in examples {
        let outcome = check(&format!("{name}.hsaco"));
        assert_mentions(&outcome.stdout, &[&format!("{}: error", line_of(name, at)), kind, fix, "\n1 finding in"]);
        assert_eq!(outcome.exits_with(1), "");
    }
}

#[test]
fn compiled_code_is_clean_for_each_gpu_of_a_fat_binary() {
    let outcome = check("../../fixtures/kernels.hipfb ../../fixtures/small-v5.hsaco");
    assert!(outcome.stdout.starts_with("0 findings") && outcome.stdout.contains("of 4 code objects"));
    assert_eq!(outcome.exits_with(0), "");
}

#[test]
fn checks_are_chosen_and_findings_suppressed_and_stored() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let [report, sarif, accepted] = ["report", "sarif", "accepted"].map(|name| folder.path().join(name));
    fs::write(&accepted, "descriptor *\n").unwrap();
    let mut command = wavetank();
    command.args(["check", "--check=hazards,legality"]).args(ALL.split(' ')).current_dir(BUGS);
    command.arg("--report").arg(&report).arg("--sarif").arg(&sarif).arg("--suppressions").arg(&accepted);
    assert_mentions(Outcome::of(&mut command).stdout, &["2 findings in 4 kernels", "1 suppressed"]);
    let findings = json_in(&report)["findings"].take();
    let found: Vec<_> =
        findings.as_array().unwrap().iter().map(|finding| json!([finding["kind"], finding["file"]])).collect();
    assert_eq!(found, [json!(["hazard", "hazard.hsaco"]), json!(["illegal-instruction", "illegal.hsaco"])]);
    assert_eq!(json_in(&sarif)["runs"][0]["results"][0]["ruleId"], "hazard");

    check("--check=waits hazard.hsaco").exits_with(0);
    assert_mentions(check("--check=waits,races hazard.hsaco").exits_with(2), &["races needs a launch"]);
}

#[test]
fn a_bad_file_is_named_and_the_others_are_still_checked() {
    let outcome = check("absent.hsaco hazard.s ../../fixtures/small-v4.hsaco");
    assert_mentions(&outcome.stdout, &["0 findings", "of 1 code object", "2 parts not checked"]);
    assert_mentions(outcome.exits_with(1), &["absent.hsaco: No such file", "hazard.s: not a code object"]);
}

#[test]
fn damaged_files_never_panic() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let whole = fs::read(format!("{BUGS}/short_wait.hsaco")).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut command = wavetank();
    command.arg("check").current_dir(folder.path());
    for name in (0..2000).map(|index| index.to_string()) {
        let mut bytes = whole.clone();
        for _ in 0..8 {
            bytes[rng.usize(..whole.len())] = [0, 0xff, rng.u8(..)][rng.usize(..3)];
        }
        fs::write(folder.path().join(&name), bytes).unwrap();
        command.arg(name);
    }
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{}", String::from_utf8_lossy(&output.stderr));
    assert_mentions(String::from_utf8_lossy(&output.stdout), &["[illegal-instruction]", "parts not checked"]);
}
