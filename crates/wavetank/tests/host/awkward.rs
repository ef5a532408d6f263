//! Every command that takes a file copes with awkward files, paths and streams.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::Path,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use crate::assert_mentions;
use crate::guest::{Outcome, TIME_LIMIT, folder, wavetank};

const OBJECT: &[u8] = include_bytes!("../../../../fixtures/small-v5.hsaco");
const PRINTERS: [&str; 3] = ["disasm", "info", "check"];
const REWRITERS: [&str; 3] = ["compile", "translate --to gfx942", "instrument --probe counts"];

fn command(words: &str, input: &Path, output: &Path) -> Command {
    let mut command = wavetank();
    command.args(words.split(' ')).arg(input);
    if REWRITERS.contains(&words) {
        command.arg("-o").arg(output);
    }
    command
}

#[test]
fn an_empty_or_missing_input_is_named_and_leaves_the_output_alone() {
    let folder = folder();
    let [empty, missing, output] = ["empty-file", "missing-file", "output"].map(|name| folder.path().join(name));
    fs::write(&empty, "").unwrap();
    fs::write(&output, "before").unwrap();
    for words in PRINTERS.into_iter().chain(REWRITERS).chain(["replay", "probe drift"]) {
        for input in [&empty, &missing] {
            let outcome = Outcome::of(&mut command(words, input, &output));
            let said = outcome.stdout + &outcome.stderr;
            assert!(matches!(outcome.status.code(), Some(1 | 2)) && said.contains("-file"), "{words}: {said}");
        }
    }
    assert_eq!(fs::read_to_string(&output).unwrap(), "before");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[test]
fn a_pipe_an_odd_path_and_the_output_itself_are_inputs_like_any_other() {
    let folder = folder();
    let plain = folder.path().join("plain");
    let output = folder.path().join("output");
    let odd = folder.path().join(OsStr::from_bytes(b"a \xff\xfe 'b'"));
    fs::write(&plain, OBJECT).unwrap();
    for words in PRINTERS.into_iter().chain(REWRITERS) {
        Outcome::of(&mut command(words, &plain, &output)).exits_with(0);
        let expected = fs::read(&output).ok();

        fs::write(&odd, OBJECT).unwrap();
        Outcome::of(&mut command(words, &odd, &odd)).exits_with(0);
        assert!(fs::read(&odd).unwrap() == expected.as_deref().unwrap_or(OBJECT), "{words}");

        let mut piped = command(words, Path::new("/dev/stdin"), &output).stdin(Stdio::piped()).spawn().unwrap();
        piped.stdin.take().unwrap().write_all(OBJECT).unwrap();
        Outcome::from(piped.wait_with_output().unwrap()).exits_with(0);
        assert!(fs::read(&output).ok() == expected, "{words}");
    }
}

#[test]
fn a_closed_or_full_standard_output_is_no_crash() {
    let folder = folder();
    let input = folder.path().join("input");
    fs::write(&input, OBJECT).unwrap();
    let plain = ["isa", "doctor", "completions bash", "probe query ballot", "compile --list-passes"];
    for words in PRINTERS.into_iter().chain(REWRITERS).chain(plain) {
        let closed = Stdio::from(io::pipe().unwrap().1);
        for stdout in [closed, File::create("/dev/full").unwrap().into()] {
            let mut command = if plain.contains(&words) { wavetank() } else { command(words, &input, Path::new("-")) };
            command.args(words.split(' ').filter(|_| plain.contains(&words))).stdout(stdout);
            let outcome = Outcome::of(&mut command);
            assert!(matches!(outcome.status.code(), Some(0..=2)), "{words}: {} {}", outcome.status, outcome.stderr);
        }
    }
}

#[test]
fn a_full_disk_leaves_the_old_output_and_nothing_else() {
    let folder = folder();
    let input = folder.path().join("input");
    let output = folder.path().join("output");
    fs::write(&input, OBJECT).unwrap();
    fs::write(&output, "before").unwrap();
    for words in REWRITERS {
        let command = command(words, &input, &output);
        let mut limited = Command::new("sh");
        limited.args(["-c", "trap '' XFSZ; ulimit -f 1; exec \"$@\"", "sh"]).arg(command.get_program());
        assert_mentions(Outcome::of(limited.args(command.get_args())).exits_with(1), &["cannot write", "output"]);
        assert_eq!(fs::read_to_string(&output).unwrap(), "before");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    }
}

#[test]
fn an_endless_input_is_refused() {
    for words in PRINTERS.into_iter().chain(REWRITERS).chain(["replay", "probe drift"]) {
        let outcome = Outcome::of(&mut command(words, Path::new("/dev/zero"), Path::new("/dev/null")));
        assert_mentions(outcome.stdout + &outcome.stderr, &["/dev/zero", "a device"]);
    }
}

#[test]
fn processes_share_a_new_cache_from_a_folder_with_spaces() {
    let folder = folder();
    let home = folder.path().join("my tools");
    let cache = folder.path().join("my cache");
    fs::create_dir(&home).unwrap();
    fs::hard_link(wavetank().get_program(), home.join("wavetank")).unwrap();
    let program = crate::guest::program(|| {
        let data = crate::guest::upload(&[21]);
        crate::guest::Kernels::load().launch("add", 0, &[data; 3]);
        assert_eq!(crate::guest::download(data), [42]);
    });
    let start = |_| {
        let mut command = Command::new(home.join("wavetank"));
        command.env("XDG_CACHE_HOME", &cache).args(["run", "--host=gfx942", "--"]).args(&program);
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    for run in [0; 3].map(start) {
        assert_mentions(Outcome::from(run.wait_with_output().unwrap()).exits_with(0), &["1 launch, 0 faults"]);
    }
    assert_eq!(fs::read_dir(cache.join("wavetank/translations")).unwrap().count(), 1);
}

#[test]
fn no_child_outlives_a_terminated_command() {
    let soon = |holds: &dyn Fn() -> bool| {
        let deadline = Instant::now() + TIME_LIMIT;
        while !holds() {
            assert!(Instant::now() < deadline);
            thread::sleep(Duration::from_millis(10));
        }
    };
    let folder = folder();
    let [tool, fifo] = ["clang", "fifo"].map(|name| folder.path().join(name));
    let script =
        format!("mkfifo fifo; printf '#!/bin/sh\\nexec cat {}' > {}; chmod +x clang", fifo.display(), tool.display());
    assert!(Command::new("sh").args(["-c", &script]).current_dir(&folder).status().unwrap().success());
    fs::write(folder.path().join("in.ll"), "declare i32 @llvm.amdgcn.workitem.id.x()").unwrap();
    for words in ["run -- cat fifo", "compile --isolate fifo -o out", "probe sweep --decls in.ll --llvm-bin . -o out"] {
        let mut parent = wavetank().current_dir(&folder).args(words.split(' ')).spawn().unwrap();
        // This returns once the child has opened the other end, and a write then fails once the child is gone.
        let pipe = File::options().write(true).open(&fifo).unwrap();
        // SAFETY: the process is our own child, and has not been waited for.
        assert_eq!(unsafe { libc::kill(parent.id() as i32, libc::SIGTERM) }, 0);
        parent.wait().unwrap();
        soon(&|| (&pipe).write_all(b" ").is_err());
    }
}

#[test]
fn a_debuggers_script_reads_the_same_however_it_is_saved() {
    let folder = folder();
    let script = folder.path().join(OsStr::from_bytes(b"a \xff 'b'"));
    let batch = |text: &str| {
        fs::write(&script, text).unwrap();
        let mut command = wavetank();
        command.args(["debug", "--batch", "-x"]).arg(&script).arg("true");
        command
    };
    for text in ["break one\nbreak two\n", "\u{feff}break one \r\nbreak two\r\n", "break one\rbreak two"] {
        let outcome = Outcome::of(&mut batch(text));
        assert_eq!(outcome.stdout, "Breakpoint 1 at one\nBreakpoint 2 at two\n");
        outcome.exits_with(0);
    }
    let to_full_disk = Outcome::of(batch("help").stdout(File::create("/dev/full").unwrap()));
    assert_mentions(to_full_disk.exits_with(1), &["cannot write the standard output"]);
    Outcome::of(batch("help").stdout(io::pipe().unwrap().1)).exits_with(0);
}

#[test]
fn a_full_disk_leaves_both_files_of_the_old_profile() {
    let folder = folder();
    let old = include_bytes!("../../../../fixtures/released/0.2.0/profile.json");
    let profile = |limit: &str| {
        let mut limited = Command::new("sh");
        limited.args(["-c", "trap '' XFSZ; ulimit -f $0; exec \"$@\"", limit]).arg(wavetank().get_program());
        limited.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        Outcome::of(limited.args(["run", "--profile"]).arg(folder.path()).arg("true"))
    };
    profile("unlimited").exits_with(0);
    fs::write(folder.path().join("profile.json"), old).unwrap();
    // There is room for the JSON, and not for the page.
    assert_mentions(profile("16").exits_with(1), &["cannot write", "profile.html"]);
    assert!(fs::read(folder.path().join("profile.json")).unwrap() == old);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}
