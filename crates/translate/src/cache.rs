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

/// Where one translation is or would be.
pub(crate) struct Entry {
    key: Vec<u8>,
    path: Option<PathBuf>,
}

impl Entry {
    fn seal(&self, object: &[u8]) -> Vec<u8> {
        [MAGIC, &Sha256::new().chain_update(&self.key).chain_update(object).finalize()].concat()
    }

    /// `None` if it is missing or damaged.
    pub fn read(&self) -> Option<Vec<u8>> {
        let entry = fs::read(self.path.as_ref()?).ok()?;
        let (head, stored) = entry.split_at_checked(MAGIC.len() + self.key.len())?;
        (head == self.seal(stored)).then(|| stored.to_vec())
    }

    pub fn write(&self, object: &[u8]) {
        if let Some(path) = &self.path {
            let _ = replace(path, &[&self.seal(object), object], 0o600);
        }
    }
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

    /// The entry for `part` of the input whose hash is `digest`.
    pub(crate) fn entry(&self, digest: &[u8], host: Target, part: &str) -> Entry {
        let head = format!("{} {host} {part}\n", env!("WAVETANK_TRANSLATOR_BUILD"));
        let key = Sha256::new().chain_update(head).chain_update(digest).finalize();
        let folder = self.0.as_ref().filter(|folder| make_private(folder).is_ok());
        Entry { path: folder.map(|folder| folder.join(format!("{key:x}"))), key: key.to_vec() }
    }

    /// The object that [`translate`] gives.
    pub fn translate(&self, name: &str, object: &[u8], host: Target) -> Result<Vec<u8>, Error> {
        let entry = self.entry(&Sha256::digest(object), host, "whole");
        if let Some(stored) = entry.read() {
            return Ok(stored);
        }
        let translated = translate(name, object, host, Options::default())?.object;
        if translated != object {
            entry.write(&translated);
        }
        Ok(translated)
    }
}
