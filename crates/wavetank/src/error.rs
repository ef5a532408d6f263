use std::fmt;

use wavetank_device::{Error as Inner, FaultKind};
use wavetank_object::Error as ObjectError;

/// Why something failed. Its text names the cause; for a fault it is the whole report.
#[derive(Clone)]
pub struct Error(pub(crate) Inner);

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting or a length is out of range.
    InvalidInput,
    /// The device has too little memory left.
    OutOfMemory,
    /// The code object is damaged, or cannot be loaded.
    InvalidCode,
    /// The code is built for another GPU.
    WrongGpu,
    /// The module has no kernel or variable of that name.
    NotFound,
    /// The launch was refused before it began: its shape, arguments or resources are wrong.
    InvalidLaunch,
    /// The kernel needs something that wavetank lacks.
    Unsupported,
    /// The kernel reached outside its memory, or overflowed its stack.
    MemoryFault,
    /// The kernel trapped, or failed an assertion.
    Trap,
    /// The kernel reached an instruction that is invalid, or that wavetank cannot run.
    IllegalInstruction,
    /// The launch ran for longer than the device's timeout, or was found to hang.
    Timeout,
    /// Anything else.
    Other,
    /// The code cannot be translated for the host, or its translation is damaged.
    Untranslatable,
    /// A translation stored something else than its original.
    Mistranslated,
}

impl Error {
    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        match &self.0 {
            Inner::Config(_) | Inner::Range(_) | Inner::OtherGpu { .. } => ErrorKind::InvalidInput,
            Inner::OutOfMemory { .. } => ErrorKind::OutOfMemory,
            Inner::Object(ObjectError::WrongGpu { .. } | ObjectError::UnknownGpu(_)) => ErrorKind::WrongGpu,
            Inner::Object(_) => ErrorKind::InvalidCode,
            Inner::Translation(_) => ErrorKind::Untranslatable,
            Inner::NotFound(_) => ErrorKind::NotFound,
            Inner::Shape(_) | Inner::LaunchBounds(_) | Inner::Arguments(_) => ErrorKind::InvalidLaunch,
            Inner::TooMuchLds { .. } | Inner::Resources(_) | Inner::NotResident { .. } => ErrorKind::InvalidLaunch,
            Inner::Unsupported(_) => ErrorKind::Unsupported,
            Inner::AlreadyMapped { .. } | Inner::Sharing(_) | Inner::NoSuchStream | Inner::Thread(_) => {
                ErrorKind::Other
            }
            Inner::Fault(fault) => match fault.kind {
                FaultKind::Memory | FaultKind::StackOverflow => ErrorKind::MemoryFault,
                FaultKind::Trap | FaultKind::Assert => ErrorKind::Trap,
                FaultKind::Instruction => ErrorKind::IllegalInstruction,
                FaultKind::Unsupported => ErrorKind::Unsupported,
                FaultKind::Timeout | FaultKind::Hang => ErrorKind::Timeout,
                FaultKind::Mistranslation => ErrorKind::Mistranslated,
                FaultKind::Interrupted | FaultKind::Abandoned | FaultKind::Other => ErrorKind::Other,
            },
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Shows the text, so that `unwrap` and `main` give a readable report.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}
