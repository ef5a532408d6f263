//! Rewrites code objects for another GPU. Internal to wavetank: no stable interface.
//!
//! A loader takes single kernels from a [`Lazy`] as they are needed. Where an object cannot be taken apart, it calls
//! [`translate`], or a [`Cache`] in its place. It reads each result's [`Note`], and asks [`KernelNote::plan`] about every
//! launch.

mod cache;
mod emitter;
mod entry;
mod file;
mod function_pointers;
mod lazy;
mod mode;
mod note;
mod operands;
mod pipeline;
mod plan;
mod rdna;
mod rewrite;
mod rules;
mod scope;
mod temporaries;
mod virtual_lds;
mod waits;

pub use cache::Cache;
pub use file::translate_file;
pub use lazy::Lazy;
pub use note::{KernelNote, NOTE_VERSION, Note, Overflow};
pub use plan::{Plan, Rejection, Request, VirtualLaunch, WRAPPER_BYTES};
pub use rules::{Treatment, treatment};
use wavetank_isa::Target;
use wavetank_object::CodeObject;

/// Why an object was not translated. The text names each instruction at fault.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

/// Each guest, with the hosts that its code can be translated for.
pub const PAIRS: [(Target, &[Target]); 2] = [
    (Target::Gfx950, &[Target::Gfx942, Target::Gfx1100, Target::Gfx1201]),
    (Target::Gfx942, &[Target::Gfx1100, Target::Gfx1201]),
];

/// Fails unless code for `guest` can be translated for `host`.
pub fn check_pair(guest: Target, host: Target) -> Result<(), Error> {
    if PAIRS.iter().any(|(known, hosts)| *known == guest && hosts.contains(&host)) {
        return Ok(());
    }
    let pairs = PAIRS.map(|(guest, hosts)| {
        format!("{guest} to {}", hosts.iter().map(Target::to_string).collect::<Vec<_>>().join(", "))
    });
    Err(Error(format!("there is no translation from {guest} to {host}; there is from {}", pairs.join(", and from "))))
}

/// What changes a translation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options {
    /// List each changed instruction beside its replacement.
    pub explain: bool,
}

/// A code object for the host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Translation {
    /// Its bytes. It has a [`Note`], unless the input was the host's own code.
    pub object: Vec<u8>,
    /// The changed instructions, if they were asked for.
    pub explanation: String,
}

/// Translates one code object, which messages call `name`. One that `host` runs already comes back as it is, once any
/// note in it has been validated. If any kernel is refused, so is the object.
pub fn translate(name: &str, object: &[u8], host: Target, options: Options) -> Result<Translation, Error> {
    let named = |cause: &dyn std::fmt::Display| Error(format!("{name}: {cause}"));
    let parsed = CodeObject::parse(object).map_err(|error| named(&error))?;
    let earlier = Note::read(&parsed).map_err(|error| named(&error))?;
    if parsed.machine().runs_on(host) {
        return Ok(Translation { object: object.to_vec(), explanation: String::new() });
    } else if let Some(Note { guest, host, .. }) = earlier {
        return Err(named(&format_args!("this was translated for {host} already; start from the {guest} original")));
    }
    check_pair(parsed.target().map_err(|error| named(&error))?, host).map_err(|error| named(&error))?;
    let module = wavetank_backend::lift(name, &parsed, None).map_err(Error::new)?;
    pipeline::run(module, pipeline::Goal { host, explains: options.explain, has_seconds: true }).map_err(Error::new)
}
