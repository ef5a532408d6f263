//! Translating a library's kernels as they are needed.
//!
//! The loader loads the guest's object as it is, for the sake of its data. Each kernel then becomes a *piece*: a code
//! object for the host that has the kernel, its own copies of the functions that it calls, and the absolute addresses of
//! any data. Kernels that make or call function pointers must agree on what those mean, so they all get one piece, which
//! has the whole library.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
};

use sha2::{Digest, Sha256};
use wavetank_backend::{Excerpt, Library};
use wavetank_isa::{Opcode, Target, assemble_line};
use wavetank_object::CodeObject;
use wavetank_system::lock;

use crate::{
    Cache, Error, Note, check_pair,
    function_pointers::has_function_pointers,
    pipeline::{self, Goal, host_flags},
};

/// Where `e_flags` is in an ELF file.
const FLAGS_OFFSET: usize = 48;

/// What a piece holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Contents {
    /// The one kernel's symbol, or `None` for all of them.
    kernel: Option<String>,
    has_seconds: bool,
}

impl Contents {
    const ALL: Self = Self { kernel: None, has_seconds: true };
}

/// A guest's code object, and the pieces of it that have been loaded, each as a `T`.
pub struct Lazy<T> {
    library: Library,
    host: Target,
    cache: Cache,
    digest: OnceLock<Vec<u8>>,
    /// Each has a lock of its own, so that threads can translate different kernels at one time.
    pieces: Mutex<HashMap<Contents, Arc<Mutex<Option<T>>>>>,
}

impl<T: Clone> Lazy<T> {
    /// `None` unless `object`, which messages call `name`, is a guest's for `host` and can be translated in pieces.
    pub fn open(name: &str, object: &[u8], host: Target, cache: Cache) -> Result<Option<Self>, Error> {
        let Ok(object) = CodeObject::parse(object) else { return Ok(None) };
        let is_guests = object.target().is_ok_and(|guest| check_pair(guest, host).is_ok());
        if !is_guests || object.machine().runs_on(host) || Note::read(&object) != Ok(None) {
            return Ok(None);
        }
        let library = Library::open(name, &object).map_err(Error::new)?;
        Ok(library.map(|library| Self { library, host, cache, digest: OnceLock::new(), pieces: Mutex::default() }))
    }

    /// The guest's object in a form that the host's loader takes. It has the same data and symbols, and its code traps.
    pub fn shell(&self) -> Result<Vec<u8>, Error> {
        let original = self.library.bytes();
        let mut shell = original.to_vec();
        let (flags, _) = shell[FLAGS_OFFSET..].split_first_chunk_mut().expect("the object has been parsed");
        *flags = host_flags(u32::from_le_bytes(*flags), self.host).to_le_bytes();
        let line = format!("{} 2", self.host.spell(Opcode::STrap).expect("every GPU has it"));
        let trap = assemble_line(self.host, self.host.info().default_wave, &line).map_err(Error::new)?.encode();
        for section in CodeObject::parse(original).and_then(|object| object.code_sections()).map_err(Error::new)? {
            let start = section.bytes.first().and_then(|first| original.element_offset(first)).unwrap_or(0);
            for word in shell[start..][..section.bytes.len()].chunks_exact_mut(trap.len()) {
                word.copy_from_slice(&trap);
            }
        }
        Ok(shell)
    }

    /// The piece that has the kernel `symbol`, for a launch with `lds_bytes` of LDS in all. The guest's object is at
    /// `base`, which must always be the same. A piece that is new goes through `load`.
    pub fn piece<E: From<Error>>(
        &self,
        symbol: &str,
        lds_bytes: u64,
        base: u64,
        load: &dyn Fn(Vec<u8>) -> Result<T, E>,
    ) -> Result<T, E> {
        let has_seconds = lds_bytes > self.host.info().lds_bytes.into();
        self.loaded(Contents { kernel: Some(symbol.to_owned()), has_seconds }, base, load)
    }

    fn loaded<E: From<Error>>(
        &self,
        contents: Contents,
        base: u64,
        load: &dyn Fn(Vec<u8>) -> Result<T, E>,
    ) -> Result<T, E> {
        let slot = lock(&self.pieces).entry(contents.clone()).or_default().clone();
        let mut slot = lock(&slot);
        if let Some(piece) = &*slot {
            return Ok(piece.clone());
        }
        let piece = match self.translated(&contents, base)? {
            Some(object) => load(object)?,
            None => self.loaded(Contents::ALL, base, load)?,
        };
        Ok(slot.insert(piece).clone())
    }

    /// `None` for a kernel that cannot have a piece to itself.
    fn translated(&self, contents: &Contents, base: u64) -> Result<Option<Vec<u8>>, Error> {
        let digest = self.digest.get_or_init(|| Sha256::digest(self.library.bytes()).to_vec());
        let entry = self.cache.entry(digest, self.host, &format!("{contents:?}"));
        if let Some(stored) = entry.read() {
            return Ok(Some(stored));
        }
        let Excerpt { module, has_data_address } =
            self.library.excerpt(contents.kernel.as_deref(), base).map_err(Error::new)?;
        if contents.kernel.is_some() && has_function_pointers(&module) {
            return Ok(None);
        }
        let goal = Goal { host: self.host, explains: false, has_seconds: contents.has_seconds };
        let object = pipeline::run(module, goal).map_err(Error::new)?.object;
        if !has_data_address {
            entry.write(&object);
        }
        Ok(Some(object))
    }
}
