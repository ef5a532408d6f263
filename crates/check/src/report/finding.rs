//! One finding, and its text.

use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};
use wavetank_engine::Position;
use wavetank_object::SourceLine;
use wavetank_system::{printable, short_name, with_short_names};

use super::Kind;

/// A line of source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Source {
    pub file: String,
    pub line: u32,
}

impl From<SourceLine> for Source {
    fn from(SourceLine { file, line }: SourceLine) -> Self {
        Self { file, line }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// The wave that ran an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Witness {
    pub workgroup: [u32; 3],
    pub wave: u32,
    /// The first lane concerned, where it is known.
    pub lane: Option<u32>,
}

impl Witness {
    /// The wave at `position`.
    pub fn new(position: Position, lane: Option<u32>) -> Self {
        Self { workgroup: position.workgroup, wave: position.wave, lane }
    }
}

impl fmt::Display for Witness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [x, y, z] = self.workgroup;
        write!(f, "workgroup ({x}, {y}, {z}), wave {}", self.wave)?;
        self.lane.map_or(Ok(()), |lane| write!(f, ", lane {lane}"))
    }
}

/// An instruction that has a part in a finding.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Located {
    /// Its part, in a word or two, such as `read` or `earlier write`.
    pub role: String,
    /// In LLVM's syntax.
    pub text: String,
    /// As `symbol+offset`.
    pub symbol: String,
    /// Its line, then those of the calls that it was inlined through. Empty without DWARF.
    pub source: Vec<Source>,
    /// None in a static finding.
    #[serde(flatten)]
    pub witness: Option<Witness>,
}

/// Something wrong, or worth a note, at one site.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// What sort of thing it is.
    pub kind: Kind,
    /// The kernel's name as it was written; empty for a leak.
    pub kernel: String,
    /// One sentence.
    pub message: String,
    /// The instruction at fault comes first, and then the ones that it conflicts with.
    pub instructions: Vec<Located>,
    /// The memory concerned, with the argument that points to it.
    pub buffer: Option<String>,
    /// The code object, when a file is checked.
    pub file: Option<String>,
    /// The likely fix.
    pub fix: String,
    /// How often it happened.
    pub count: u64,
}

impl Finding {
    /// A finding that happened once, with no instructions yet.
    pub fn new(kind: Kind, kernel: impl Into<String>, message: impl Into<String>, fix: impl Into<String>) -> Self {
        let kernel = kernel.into();
        let message = message.into();
        let fix = fix.into();
        Self { kind, kernel, message, instructions: Vec::new(), buffer: None, file: None, fix, count: 1 }
    }

    /// What its repeats have in common. An unrolled loop repeats a source line, so lines count where they are known.
    pub fn site(&self) -> String {
        let mut site = format!("{} {} {:?}", self.kind, self.kernel, self.file);
        let mut places: Vec<_> = self.instructions.iter().map(Located::site).collect();
        places.sort();
        let _ = if places.is_empty() { write!(site, "{}", self.message) } else { write!(site, "{places:?}") };
        site
    }

    /// The report's first line.
    pub fn headline(&self) -> String {
        let source = self.instructions.first().and_then(|first| first.source.first()).map(Source::to_string);
        let place = source.or(self.file.clone()).map(|place| place + ": ").unwrap_or_default();
        let severity = if self.kind.is_note() { "note" } else { "error" };
        printable(&format!("{place}{severity}: {} [{}]", with_short_names(&self.message), self.kind)).into_owned()
    }
}

impl Located {
    fn site(&self) -> String {
        let mnemonic = self.text.split(' ').next().unwrap_or_default();
        match &self.source[..] {
            [first, ..] if first.line != 0 => format!("{mnemonic} {:?}", self.source),
            _ => self.symbol.clone(),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline())?;
        let mut line = |label: &str, text: &str| match text {
            "" => Ok(()),
            _ => write!(f, "\n  {label:<14} {}", printable(text)),
        };
        line("kernel", &short_name(&self.kernel))?;
        for Located { role, text, symbol, source, witness } in &self.instructions {
            line(role, &format!("{text}  ; {}", short_name(symbol)))?;
            let places: Vec<_> = source.iter().map(Source::to_string).collect();
            line("", &if places.is_empty() { String::new() } else { format!("at {}", places.join(", inlined at ")) })?;
            line("", &witness.map(|witness| format!("in {witness}")).unwrap_or_default())?;
        }
        line("memory", self.buffer.as_deref().unwrap_or_default())?;
        line("count", &if self.count > 1 { self.count.to_string() } else { String::new() })?;
        line("fix", &self.fix)
    }
}
