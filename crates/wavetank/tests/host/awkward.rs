//! Every command that takes a file copes with awkward files, paths and streams.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::Path,
    process::{Command, Stdio},
};

use crate::guest::{Outcome, wavetank};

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

fn folder() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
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
    let (plain, output) = (folder.path().join("plain"), folder.path().join("output"));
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
