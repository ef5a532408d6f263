//! Which code runs for a file that a program loads: its own, with probes in it if they were asked for, or a translation.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use wavetank_instrument::Request;
use wavetank_object::{CodeObject, select};
use wavetank_translate::Note;

use crate::{Config, Error};

/// What was put into a code object as it loaded.
pub(crate) struct Probes {
    pub note: wavetank_instrument::Note,
    /// The static scratch that each kernel has gained, by its symbol.
    pub added_scratch: HashMap<String, u32>,
    /// How many launches of the module are running, and so may be adding to its trace.
    pub running: Mutex<usize>,
}

pub(super) enum Chosen {
    /// Code for the GPU that the program sees.
    Own { code: Vec<u8>, probes: Option<Arc<Probes>> },
    /// A translation of such code for the host, which the file already had.
    Translated(Vec<u8>),
}

fn instrumented(original: &[u8], request: &Request) -> Result<Chosen, Error> {
    let refusal = |error| Error::Unsupported(format!("instrumenting this code ({error})"));
    let code = wavetank_instrument::instrument("the module", original, request).map_err(refusal)?;
    let object = CodeObject::parse(&code)?;
    let scratch_of = |object: &CodeObject| -> Result<HashMap<String, u32>, Error> {
        Ok(object.kernels()?.into_iter().map(|it| (it.symbol, it.descriptor.private_segment_size)).collect())
    };
    let before = scratch_of(&CodeObject::parse(original)?)?;
    let mut added_scratch = scratch_of(&object)?;
    for (symbol, bytes) in &mut added_scratch {
        *bytes = bytes.saturating_sub(before.get(symbol).copied().unwrap_or(0));
    }
    let note = wavetank_instrument::Note::read(&object).map_err(refusal)?;
    Ok(Chosen::Own { probes: note.map(|note| Arc::new(Probes { note, added_scratch, running: Mutex::new(0) })), code })
}

/// Picks the code for the device from `file`. An earlier translation serves only where there is no original.
pub(super) fn choose(file: &[u8], config: &Config) -> Result<Chosen, Error> {
    let missing = match (select(file, config.target), &config.probes) {
        (Ok(own), Some(request)) => return instrumented(&own, request),
        (Ok(own), None) => return Ok(Chosen::Own { code: own.into_owned(), probes: None }),
        (Err(missing), _) => missing,
    };
    let Some(code) = config.translates_for().and_then(|host| select(file, host).ok()) else {
        return Err(missing.into());
    };
    match Note::read(&CodeObject::parse(&code)?)? {
        Some(note) if note.guest != config.target => Err(missing.into()),
        Some(_) if config.probes.is_some() => {
            Err(Error::Unsupported("instrumenting a translation without its original".to_owned()))
        }
        Some(_) => Ok(Chosen::Translated(code.into_owned())),
        None => Err(missing.into()),
    }
}
