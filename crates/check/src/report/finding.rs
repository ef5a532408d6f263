//! One finding, and its text.

use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};
use wavetank_engine::Position;
use wavetank_system::{printable, short_name, with_short_names};

use super::{Kind, Leniency, Source};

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
    /// The calls that its wave was in, innermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Located>,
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
    /// The host's calls that made the launch, innermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub launched_at: Vec<Source>,
    /// In a race between launches, those that made the earlier one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_launched_at: Vec<Source>,
    /// Those that allocated the memory.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allocated_at: Vec<Source>,
    /// For a finding about the host's own code, its calls.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub called_at: Vec<Source>,
    /// It ended its launch, so naming its kind does not suppress it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_fault: bool,
    /// The word that lets such a launch go on, if one does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lifted_by: Option<Leniency>,
}

impl Finding {
    /// A finding that happened once, with no instructions yet.
    pub fn new(kind: Kind, kernel: impl Into<String>, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            kind,
            kernel: kernel.into(),
            message: message.into(),
            instructions: Vec::new(),
            buffer: None,
            file: None,
            fix: fix.into(),
            count: 1,
            launched_at: Vec::new(),
            other_launched_at: Vec::new(),
            allocated_at: Vec::new(),
            called_at: Vec::new(),
            is_fault: false,
            lifted_by: None,
        }
    }

    /// The lines that say where the host made the call and the launch, and allocated the memory, each with its label.
    pub fn host_lines(&self) -> Vec<(&'static str, String)> {
        let stacks = [
            ("allocated at", &self.allocated_at),
            ("launched at", &self.launched_at),
            ("other launch", &self.other_launched_at),
            ("called at", &self.called_at),
        ];
        let mut lines = Vec::new();
        for (label, frames) in stacks {
            let labels = std::iter::once(label).chain(std::iter::repeat(""));
            lines.extend(labels.zip(Source::stack(frames, "", "from ")));
        }
        lines
    }

    /// What its repeats have in common. An unrolled loop repeats a source line, so lines count where they are known.
    pub fn site(&self) -> String {
        let mut site = format!("{} {} {:?}", self.kind, self.kernel, self.file);
        let mut places: Vec<_> = self.instructions.iter().map(Located::site).collect();
        places.sort();
        places.extend(self.called_at.iter().map(Source::to_string));
        let _ = if places.is_empty() { write!(site, "{}", self.message) } else { write!(site, "{places:?}") };
        site
    }

    /// The user's own line that is at fault.
    pub fn own_source(&self) -> Option<&Source> {
        Source::own(self.instructions.first().map_or(&self.called_at, |first| &first.source))
    }

    /// The report's first line.
    pub fn headline(&self) -> String {
        let source = self.own_source().map(Source::to_string);
        let place = source.or(self.file.clone()).map(|place| place + ": ").unwrap_or_default();
        let severity = if self.kind.is_note() { "note" } else { "error" };
        printable(&format!("{place}{severity}: {} [{}]", with_short_names(&self.message), self.kind)).into_owned()
    }
}

impl Located {
    /// The lines that show its source, and the calls that led to it.
    pub fn stack(&self) -> Vec<String> {
        let mut lines = Source::stack(&self.source, "at ", "inlined at ");
        for call in &self.calls {
            if call.source.is_empty() {
                lines.push(format!("called from {}", printable(&short_name(&call.symbol))));
            }
            lines.extend(Source::stack(&call.source, "called from ", "inlined at "));
        }
        lines
    }

    fn site(&self) -> String {
        let mnemonic = self.text.split(' ').next().unwrap_or_default();
        match &self.source[..] {
            [first, ..] if first.line != 0 => {
                self.source.iter().fold(mnemonic.to_owned(), |site, source| format!("{site} {source}"))
            }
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
        for instruction @ Located { role, text, symbol, witness, .. } in &self.instructions {
            line(role, &format!("{text}  ; {}", short_name(symbol)))?;
            instruction.stack().iter().try_for_each(|text| line("", text))?;
            line("", &witness.map(|witness| format!("in {witness}")).unwrap_or_default())?;
        }
        line("memory", self.buffer.as_deref().unwrap_or_default())?;
        self.host_lines().iter().try_for_each(|(label, text)| line(label, text))?;
        line("count", &if self.count > 1 { self.count.to_string() } else { String::new() })?;
        line("fix", &self.fix)
    }
}
