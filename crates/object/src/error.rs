//! Why a file cannot be used.

use wavetank_isa::Target;

use crate::Machine;

/// Why a file cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// It is something else altogether.
    #[error("not a code object, a fat binary or a program with HIP code in it")]
    Unrecognised,
    /// It is truncated, or its parts disagree.
    #[error("damaged code object: {0}")]
    Damaged(String),
    /// It is well formed, but uses the named feature.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// It refers to a symbol that it does not define.
    #[error("the code object needs the undefined symbol `{0}`")]
    UndefinedSymbol(String),
    /// It is built for a GPU that wavetank does not know.
    #[error("the code is built for {0}, which wavetank does not emulate")]
    UnknownGpu(Machine),
    /// It holds no code for the GPU at hand.
    #[error("the GPU is {wanted}, but the code is built for {}", list(.found))]
    WrongGpu {
        /// The GPU at hand.
        wanted: Target,
        /// What the file does hold.
        found: Vec<Machine>,
    },
    /// It is for the GPU at hand, in another mode.
    #[error("the GPU is in the mode {actual}, but the code is built for {built_for}")]
    WrongMode {
        /// The GPU's setting of the feature in question.
        actual: &'static str,
        /// The code's target id.
        built_for: String,
    },
}

fn list(machines: &[Machine]) -> String {
    match machines {
        [] => "no GPU".to_owned(),
        _ => machines.iter().map(Machine::to_string).collect::<Vec<_>>().join(", "),
    }
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

pub(crate) fn damaged(what: impl Into<String>) -> Error {
    Error::Damaged(what.into())
}
