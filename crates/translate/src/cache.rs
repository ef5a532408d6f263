//! Translations on disk, by their input, host, options and the translator's build.

use std::{fs, path::PathBuf};

use sha2::{Digest, Sha256};
use wavetank_isa::Target;
use wavetank_system::{cache_folders, make_private, replace};

use crate::{Error, Options, translate};

/// An entry is this, then a hash of its key and its object, and then the object.
const MAGIC: &[u8] = b"wavetank translation 1\n";

/// A folder of translations. One that cannot be read or written, or that others can write to, is passed over.
#[derive(Clone, Debug)]
pub struct Cache(Option<PathBuf>);

fn seal(key: &[u8], object: &[u8]) -> Vec<u8> {
    [MAGIC, &Sha256::new().chain_update(key).chain_update(object).finalize()].concat()
}

impl Cache {
    /// The cache in `folder`.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self(Some(folder.into()))
    }

    /// The cache in the user's cache folder.
    pub fn from_env() -> Self {
        Self(cache_folders().0.map(|folder| folder.join("translations")))
    }

    /// The object that [`translate`] gives.
    pub fn translate(&self, name: &str, object: &[u8], host: Target) -> Result<Vec<u8>, Error> {
        let options = Options::default();
        let head = format!("{} {host} {options:?}\n", env!("WAVETANK_TRANSLATOR_BUILD"));
        let key = Sha256::new().chain_update(head).chain_update(object).finalize();
        let path =
            self.0.as_ref().filter(|folder| make_private(folder).is_ok()).map(|folder| folder.join(format!("{key:x}")));
        if let Some(entry) = path.as_ref().and_then(|path| fs::read(path).ok())
            && let Some((head, stored)) = entry.split_at_checked(MAGIC.len() + key.len())
            && head == seal(&key, stored)
        {
            return Ok(stored.to_vec());
        }
        let translated = translate(name, object, host, options)?.object;
        if let Some(path) = path.filter(|_| translated != object) {
            let _ = replace(&path, &[&seal(&key, &translated), &translated], 0o600);
        }
        Ok(translated)
    }
}
