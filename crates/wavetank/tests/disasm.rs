//! `wavetank disasm` as a user runs it. `cargo xtask test disasm` compares whole listings with LLVM's.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::{Command, Output},
};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures").join(name)
}

fn command(file: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wavetank"));
    command.arg("disasm").arg(file);
    command
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Runs it on `bytes`, in a file of this name.
fn disasm_bytes(name: &str, bytes: &[u8]) -> Output {
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::write(&file, bytes).unwrap();
    command(&file).output().unwrap()
}

const END: [u8; 4] = 0xbf81_0000_u32.to_le_bytes();

#[test]
fn a_word_that_is_no_instruction_is_shown_as_data() {
    let mut bytes = fs::read(fixture("small-v5.hsaco")).unwrap();
    let before = text(&disasm_bytes("whole.hsaco", &bytes).stdout);
    let ending = before.lines().find(|line| line.starts_with("\ts_endpgm ")).unwrap();
    assert!(ending.ends_with(": BF810000") && !before.contains(".long"), "{before}");

    let at = bytes.windows(4).position(|word| word == END).unwrap();
    bytes[at..at + 4].fill(0xff);
    let after = text(&disasm_bytes("whole.hsaco", &bytes).stdout);
    let data = ending.replace("s_endpgm        ", ".long 0xffffffff").replace("BF810000", "FFFFFFFF");
    assert_eq!(after, before.replacen(ending, &data, 1));
}

#[test]
fn a_fat_binary_is_listed_for_each_gpu() {
    let output = command(&fixture("kernels.hipfb")).output().unwrap();
    let listing = text(&output.stdout);
    assert!(output.status.success() && listing.contains("kernels.hipfb(gfx950):\tfile format"), "{listing}");
    assert!(listing.matches("file format").count() > 1 && !listing.contains(".long"));
}

#[test]
fn bad_files_are_named() {
    for output in [disasm_bytes("text.hsaco", b"hello"), command(Path::new("absent.hsaco")).output().unwrap()] {
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
        assert!(text(&output.stderr).contains(".hsaco: "), "{}", text(&output.stderr));
    }
}

#[test]
fn damaged_files_never_panic() {
    let whole = fs::read(fixture("small-v5.hsaco")).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let mut bytes = whole.clone();
        // The symbols and section headers are at the end.
        for _ in 0..8 {
            bytes[whole.len() - 1 - rng.usize(..whole.len() / 3)] = [0, 0xff, rng.u8(..)][rng.usize(..3)];
        }
        let output = disasm_bytes("damaged.hsaco", &bytes);
        assert!(matches!(output.status.code(), Some(0 | 1)), "{}", text(&output.stderr));
    }
}

#[test]
fn a_closed_output_ends_it_quietly() {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    let output = command(&fixture("kernels.hipfb")).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), text(&output.stderr)), (Some(0), String::new()));
}
