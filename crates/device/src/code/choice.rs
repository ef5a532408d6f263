//! Which code runs for a file that a program loads: its own, a translation, or its own with probes in it.

use wavetank_object::{CodeObject, select};
use wavetank_translate::{Cache, Note};

use crate::{Config, Error};

/// The code object that is to run.
pub(super) struct Chosen {
    pub code: Vec<u8>,
    /// What it says of itself, if it is a translation.
    pub note: Option<Note>,
    /// What it has just been translated from.
    pub original: Option<Vec<u8>>,
}

impl Chosen {
    fn new(code: Vec<u8>) -> Result<Self, Error> {
        Ok(Self { note: Note::read(&CodeObject::parse(&code)?)?, code, original: None })
    }
}

/// Picks the code for the device from `file`. With a host, that is the guest's, translated, or an earlier translation.
/// Without one, it gets the probes that were asked for.
pub(super) fn choose(file: &[u8], config: &Config) -> Result<Chosen, Error> {
    let own = select(file, config.target);
    let Some(host) = config.translates_for() else {
        let Some(request) = &config.probes else { return Chosen::new(own?.into_owned()) };
        let code = wavetank_instrument::instrument("the module", &own?, request);
        return Chosen::new(code.map_err(|error| Error::Unsupported(format!("instrumenting this code ({error})")))?);
    };
    match own {
        Ok(own) => {
            let translation = Chosen::new(Cache::from_env().translate("the module", &own, host)?)?;
            Ok(Chosen { original: Some(own.into_owned()), ..translation })
        }
        Err(error) => {
            let for_host = select(file, host).ok().map(|code| Chosen::new(code.into_owned())).transpose()?;
            let is_from_guest = |chosen: &Chosen| chosen.note.as_ref().is_some_and(|note| note.guest == config.target);
            for_host.filter(is_from_guest).ok_or(error.into())
        }
    }
}
