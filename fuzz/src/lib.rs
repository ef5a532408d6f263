//! Each parser, with what uses its result, as a function of any bytes. None may panic, hang or exhaust memory.
//!
//! `cargo xtask fuzz` drives them with libFuzzer, and `cargo test` with seeded damage and the inputs in `regressions/`.

mod captures;
mod code;
mod debugging;
mod libfuzzer;
mod objects;
mod text;

use std::{fs, path::Path};

/// One kind of input.
pub struct Parser {
    /// What the command line and the folders call it.
    pub name: &'static str,
    /// Gives it an input, and says whether that was accepted.
    pub feed: fn(&[u8]) -> bool,
    /// Good inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

/// All of them.
pub const PARSERS: [Parser; 11] = [
    Parser { name: "instructions", feed: code::instruction, seeds: code::instruction_seeds },
    Parser { name: "objects", feed: objects::object, seeds: objects::object_seeds },
    Parser { name: "bundles", feed: objects::bundle, seeds: objects::bundle_seeds },
    Parser { name: "assembly", feed: code::assembly, seeds: code::assembly_seeds },
    Parser { name: "ir", feed: code::ir, seeds: code::ir_seeds },
    Parser { name: "captures", feed: captures::capture, seeds: captures::seeds },
    Parser { name: "notes", feed: objects::note, seeds: objects::note_seeds },
    Parser { name: "debugger", feed: debugging::conversation, seeds: debugging::conversation_seeds },
    Parser { name: "variables", feed: debugging::variables, seeds: debugging::variable_seeds },
    Parser { name: "suppressions", feed: text::suppressions, seeds: text::suppression_seeds },
    Parser { name: "declarations", feed: text::declarations, seeds: text::declaration_seeds },
];

/// The repository's files in `folder` that have `extension`, in the order of their names.
pub fn files(folder: &str, extension: &str) -> Vec<Vec<u8>> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder));
    let mut paths: Vec<_> = entries.expect("the folder is in the repository").flatten().map(|it| it.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|it| it == extension));
    paths.sort();
    paths.iter().map(|path| fs::read(path).expect("the file is in the repository")).collect()
}
