//! The report on a launch that went wrong.

use std::fmt;

use wavetank_check::{Finding, Kind, Source};
use wavetank_system::{printable, short_name};

/// The kinds of [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// An access or a jump outside what the kernel may reach.
    Memory,
    /// An access past the end of a lane's scratch.
    StackOverflow,
    /// Words that are no instruction, or a register that the kernel does not have.
    Instruction,
    /// Something that wavetank does not implement.
    Unsupported,
    /// `s_trap`.
    Trap,
    /// A trap after a message to stderr, which is how an assertion fails.
    Assert,
    /// The launch ran past the device's timeout.
    Timeout,
    /// Its waves wait for something that cannot happen.
    Hang,
    /// The user interrupted it.
    Interrupted,
    /// It was dropped because the program, or the work before it, was ending.
    Abandoned,
    /// A translation stored something else than its original.
    Mistranslation,
    /// A bug in wavetank.
    Other,
}

impl FaultKind {
    fn noun(self) -> &'static str {
        match self {
            Self::Memory => "memory fault",
            Self::StackOverflow => "stack overflow",
            Self::Instruction => "illegal instruction",
            Self::Unsupported => "unsupported operation",
            Self::Trap => "trap",
            Self::Assert => "failed assertion",
            Self::Timeout => "timeout",
            Self::Hang => "hang",
            Self::Interrupted => "interrupt",
            Self::Abandoned => "abandoned launch",
            Self::Mistranslation => "difference from the original",
            Self::Other => "internal error",
        }
    }
}

/// Why a launch ended early. Its text is the whole report.
#[derive(Clone, Debug)]
pub struct Fault {
    /// What kind it is.
    pub kind: FaultKind,
    /// The kernel's name as it was written.
    pub kernel: String,
    /// The line of the faulting instruction, then those of the calls that it was inlined through.
    pub source: Vec<Source>,
    /// Of an access that is not within an allocation.
    pub address: Option<u64>,
    /// The report, as it is stored.
    pub finding: Finding,
    pub(super) details: Vec<Detail>,
}

/// A line of a report. With no label, it goes on from the line before.
#[derive(Clone, Debug)]
pub(super) struct Detail {
    pub label: &'static str,
    pub text: String,
}

impl Fault {
    /// The timeout of a wait that is no launch. On a GPU, the runtime's own kernel would be doing the waiting.
    pub(crate) fn of_wait(name: &str, cause: String) -> Self {
        let finding = Finding::new(Kind::Hang, name, &cause, "see what should write the value");
        Self {
            kind: FaultKind::Timeout,
            kernel: name.to_owned(),
            source: Vec::new(),
            address: None,
            finding: Finding { is_fault: true, ..finding },
            details: vec![Detail { label: "cause", text: cause }],
        }
    }

    /// The report's first line.
    pub fn headline(&self) -> String {
        let place = Source::own(&self.source).map(|line| format!(" at {line}")).unwrap_or_default();
        format!("{} in kernel `{}`{place}", self.kind.noun(), printable(&short_name(&self.kernel)))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline())?;
        let mut line = |label: &str, text: &str| write!(f, "\n  {label:<13}{text}");
        self.details.iter().try_for_each(|Detail { label, text }| line(label, text))?;
        self.finding.host_lines().iter().try_for_each(|(label, text)| line(label, text))
    }
}
