//! Why a test can be left out, and which of those reasons CI accepts.

use std::fmt;

pub enum Skip {
    /// The host has no such vector level.
    CpuLacksIt,
    /// It needs a checkout of Triton, which this variable would name.
    NoTritonCheckout(&'static str),
    /// A probe table is for an LLVM that Debian does not have. This is the probe's report.
    OtherLlvm(String),
    /// Anything else, in words.
    Missing(String),
}

impl Skip {
    pub fn is_allowed_in_ci(&self) -> bool {
        !matches!(self, Self::Missing(_))
    }
}

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CpuLacksIt => f.write_str("this CPU lacks it"),
            Self::NoTritonCheckout(variable) => write!(f, "set {variable} to a checkout of Triton 3.8"),
            Self::OtherLlvm(text) | Self::Missing(text) => f.write_str(text),
        }
    }
}
