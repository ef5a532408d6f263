//! Inserts calls to a probe into a code object. Internal to wavetank: no stable interface.

mod address;
mod call;
mod loan;
mod note;
mod pipeline;
mod probe;
mod readings;
mod selector;

pub use note::{NOTE_VERSION, Note, Results, Site};
pub use probe::{COUNTS, Probe, TRACE, TRACE_HEADER_BYTES, TRACE_RECORD_BYTES};
pub use readings::Reading;
pub use selector::Selector;
use wavetank_object::{CodeObject, bundle, code_objects, is_bundle};

/// Why an object was not instrumented.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

/// What to insert, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// What is called.
    pub probe: Probe,
    /// Where it is called. With none, a built-in probe goes where it is meant for.
    pub at: Vec<Selector>,
}

/// Instruments one code object, which messages call `name`. The result has a [`Note`] that lists the sites.
pub fn instrument(name: &str, object: &[u8], request: &Request) -> Result<Vec<u8>, Error> {
    let named = |cause: &dyn std::fmt::Display| Error(format!("{name}: {cause}"));
    let object = CodeObject::parse(object).map_err(|error| named(&error))?;
    if Note::read(&object).map_err(|error| named(&error))?.is_some() {
        return Err(named(&"this is instrumented already; start from the original"));
    }
    pipeline::run(name, &object, request).map_err(Error::new)
}

/// Instruments a code object, or each one in a fat binary. Returns a file of the same kind, and how many sites it has.
pub fn instrument_file(name: &str, file: &[u8], request: &Request) -> Result<(Vec<u8>, usize), Error> {
    let named = |cause: wavetank_object::Error| Error(format!("{name}: {cause}"));
    let inputs = code_objects(file).map_err(named)?;
    if !is_bundle(file) && CodeObject::parse(file).is_err() {
        return Err(Error(format!(
            "{name}: a host program has no room for more code; use `wavetank run --instrument`"
        )));
    }
    let outputs = inputs.iter().map(|input| instrument(name, input, request)).collect::<Result<Vec<_>, _>>()?;
    let objects = outputs.iter().map(|bytes| CodeObject::parse(bytes)).collect::<Result<Vec<_>, _>>().map_err(named)?;
    let sites = objects.iter().filter_map(|object| Note::read(object).ok()?).map(|note| note.sites.len()).sum();
    Ok((if is_bundle(file) { bundle(&objects) } else { outputs.concat() }, sites))
}
