//! Choosing instructions.

use std::str::FromStr;

use wavetank_backend::ir::{Engine, Kind, Op};
use wildmatch::WildMatch;

use crate::Error;

type Test = fn(&Op) -> bool;

const CLASSES: [(&str, Test); 12] = [
    ("all", |op| op.kind() != Kind::Padding),
    ("memory", is_access),
    ("load", |op| is_access(op) && matches!(op.kind(), Kind::Load | Kind::LoadToLds)),
    ("store", |op| op.kind() == Kind::Store),
    ("atomic", |op| is_access(op) && op.kind() == Kind::Atomic),
    ("lds", |op| is_access(op) && Engine::of(op.inst()) == Engine::Lds),
    ("scalar", |op| op.kind() == Kind::Scalar),
    ("vector", |op| op.kind() == Kind::Vector),
    ("matrix", |op| op.kind() == Kind::Matrix),
    ("barrier", |op| op.kind() == Kind::Barrier),
    ("branch", |op| matches!(op.kind(), Kind::Branch | Kind::Jump)),
    ("call", |op| op.kind() == Kind::Call),
];

/// Whether `op` reads or writes memory of any kind.
pub(crate) fn is_access(op: &Op) -> bool {
    op.opcode().access().is_some()
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Choice {
    Entry,
    Block,
    Class(usize),
    Mnemonic(String),
    Line(String, u32),
}

/// Some places in code: `entry`, `block`, a class, a mnemonic or `FILE:LINE`, perhaps after `before:` or `after:`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector {
    choice: Choice,
    pub(crate) is_after: bool,
}

impl FromStr for Selector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let after = text.strip_prefix("after:");
        let what = after.or(text.strip_prefix("before:")).unwrap_or(text);
        let is_mnemonic = || {
            let mut known = wavetank_isa::Target::ALL.into_iter().flat_map(wavetank_isa::mnemonics);
            let pattern = WildMatch::new(what);
            known.any(|name| pattern.matches(name))
        };
        let choice = match what {
            "entry" | "block" if after.is_some() => return Err(Error(format!("nothing can come after `{what}`"))),
            "entry" => Choice::Entry,
            "block" => Choice::Block,
            _ if let Some(index) = CLASSES.iter().position(|class| class.0 == what) => Choice::Class(index),
            _ if let Some((file, Ok(line))) = what.rsplit_once(':').map(|(file, line)| (file, line.parse())) => {
                Choice::Line(file.to_owned(), line)
            }
            _ if is_mnemonic() => Choice::Mnemonic(what.to_owned()),
            _ => {
                let classes = CLASSES.map(|class| class.0).join(", ");
                return Err(Error(format!("`{what}` is not entry, block, FILE:LINE, a mnemonic, or one of {classes}")));
            }
        };
        Ok(Self { choice, is_after: after.is_some() })
    }
}

impl Selector {
    pub(crate) const BLOCK: Self = Self { choice: Choice::Block, is_after: false };
    pub(crate) const MEMORY: Self = Self { choice: Choice::Class(1), is_after: false };

    pub(crate) fn is_entry(&self) -> bool {
        self.choice == Choice::Entry
    }

    /// Whether it picks `op`, whose source line is in `file`.
    pub(crate) fn picks(&self, op: &Op, file: &str) -> bool {
        match &self.choice {
            Choice::Entry | Choice::Block => false,
            Choice::Class(index) => CLASSES[*index].1(op),
            Choice::Mnemonic(pattern) => WildMatch::new(pattern).matches(op.name()),
            Choice::Line(wanted, line) => {
                op.line.line == *line && op.kind() != Kind::Padding && std::path::Path::new(file).ends_with(wanted)
            }
        }
    }
}
