//! Suppressions, and LLVM's IR as `wavetank probe` reads it.

use std::path::Path;

use wavetank_check::{Finding, Kind, Suppressions};

use crate::files;

/// The first line is a kernel's name, and the rest are suppressions.
pub fn suppressions(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let (kernel, _) = text.split_once('\n').unwrap_or_default();
    let finding = Finding::new(Kind::LdsRace, kernel, "", "");
    let line = Suppressions::line_for(&finding, Path::new("/")).expect("it is no fault");
    assert!(Suppressions::parse(line.as_bytes()).is_ok_and(|written| written.cover(&finding)), "{line}");
    Suppressions::parse(input).inspect(|given| _ = given.cover(&finding)).is_ok()
}

pub fn suppression_seeds() -> Vec<Vec<u8>> {
    vec![include_bytes!("../../xtask/outside-suppressions.txt").into()]
}

pub fn declarations(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let _ = wavetank_probe::calls(&text);
    let Ok(declarations) = wavetank_probe::declarations(&text) else { return false };
    for declaration in declarations {
        let _ = declaration.probe(&declaration.literals(true, 0..));
    }
    true
}

pub fn declaration_seeds() -> Vec<Vec<u8>> {
    files("crates/probe/tests", "ll")
}
