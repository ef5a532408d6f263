//! Tests of `wavetank compile`. What it makes is run on the emulator, and compared with answers from elsewhere.

mod cdna5;
mod driver;
mod examples;
mod files;
mod objects;
mod random;
mod syntax;

use std::{fs, num::NonZeroUsize, path::PathBuf};

use tempfile::TempDir;
use wavetank::{CompileError, Device, Gpu};

const GPUS: [Gpu; 7] = [Gpu::Gfx90a, Gpu::Gfx942, Gpu::Gfx950, Gpu::Gfx1100, Gpu::Gfx1201, Gpu::Gfx1151, Gpu::Gfx1200];
/// The folder of the file tests, which also has `kernel.inc` and `launch.json`.
const FILES: &str = "tests/compile/files";

/// A folder for a test's inputs.
struct Scratch(TempDir);

impl Scratch {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file, and returns its path.
    fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        fs::write(self.path(name), contents).unwrap();
        self.path(name).display().to_string()
    }
}

/// What `wavetank compile` prints, given words with spaces between them.
fn printed(words: &str) -> Result<Vec<u8>, CompileError> {
    let mut out = Vec::new();
    wavetank::compile(words.split_whitespace().chain(["-I", FILES]), &mut out).map(|()| out)
}

/// What it makes of one input.
fn compile(input: impl AsRef<[u8]>, flags: &str) -> Result<Vec<u8>, CompileError> {
    let scratch = Scratch::new();
    printed(&format!("{} -o - {flags}", scratch.file("in.s", input)))
}

/// A kernel `k` for gfx942, whose lines find a buffer in `%out` and their own dword's offset in `%at`.
fn kernel(lines: &str) -> String {
    format!(".amdgcn_target \"gfx942\"\n.include \"kernel.inc\"\nbegin\n{lines}\nend\n")
}

/// The dwords that one workgroup of `k` leaves in a buffer. Any finding of the checks fails the test.
#[track_caller]
fn run(gpu: Gpu, object: &[u8], work_items: u32, contents: &[u32]) -> Vec<u32> {
    let device = Device::builder(gpu).threads(NonZeroUsize::MIN).check().build().unwrap();
    let buffer = device.upload(contents).unwrap();
    device.load(object).unwrap().kernel("k").unwrap().launch([1; 3], [work_items, 1, 1]).buffer(&buffer).run().unwrap();
    let findings = device.take_findings();
    assert!(findings.is_empty(), "{findings:?}");
    buffer.to_vec()
}

#[track_caller]
fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
