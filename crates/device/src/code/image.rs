//! A code object's bytes in the device's memory, and the names of places in them.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock, atomic::AtomicU64},
};

use wavetank_engine::Permission;
use wavetank_object::{CodeObject, Frame, SymbolKind};

use super::variables::Variables;
use crate::{
    Allocation, Error, MemoryKind,
    launches::printf_buffer,
    memory::{Mapping, Memory, Pages},
};

/// Compilers widen an aligned scalar load by up to this much, even past the last variable of a segment.
const WIDEST_LOAD: u64 = 64;

/// A `__device__` or `__constant__` variable.
#[derive(Clone, Copy, Debug)]
pub struct Variable {
    /// Its guest address.
    pub address: u64,
    /// Its size in bytes.
    pub size: u64,
}

/// It leaves the device's memory when it is dropped.
pub(crate) struct Image {
    pub memory: Arc<Memory>,
    pub file: Vec<u8>,
    pub base: u64,
    pub segments: Vec<Arc<Allocation>>,
    pub variables: HashMap<String, Variable>,
    /// The same by address, unless no kernel could index one.
    layout: OnceLock<Option<Arc<Variables>>>,
    printf_formats: OnceLock<Result<Arc<printf_buffer::Formats>, Error>>,
}

impl Image {
    /// One that something else has loaded at `base`, and will unload.
    pub fn resident(file: Vec<u8>, base: u64, memory: &Arc<Memory>) -> Self {
        let memory = memory.clone();
        Self {
            memory,
            file,
            base,
            segments: Vec::new(),
            variables: HashMap::new(),
            layout: OnceLock::new(),
            printf_formats: OnceLock::new(),
        }
    }

    /// `base` is its guest address, if that is not to be the host's.
    pub fn load(file: Vec<u8>, base: Option<u64>, memory: &Arc<Memory>) -> Result<Self, Error> {
        let object = CodeObject::parse(&file)?;
        let size = object.image_size()?.checked_next_multiple_of(WIDEST_LOAD).unwrap_or(u64::MAX);
        let pages = memory.pages(size, MemoryKind::Module)?;
        let base = base.unwrap_or(pages.start() as u64);
        // SAFETY: the pages are `size` bytes long, and nothing else refers to them yet.
        object.load(unsafe { std::slice::from_raw_parts_mut(pages.start(), size as usize) }, base)?;

        // From here on, an error drops the image, which unmaps what it has.
        let mut image = Self::resident(Vec::new(), base, memory);
        // SAFETY: the pages hold the object's image, which is `size` bytes long.
        unsafe { image.map_segments(&object, &pages, size)? };
        image.add_variables(&object)?;
        image.file = file;
        Ok(image)
    }

    /// # Safety
    /// `pages` must have `size` bytes, which must be no less than the object's image.
    unsafe fn map_segments(&mut self, object: &CodeObject, pages: &Arc<Pages>, size: u64) -> Result<(), Error> {
        let segments = object.segments()?;
        for (index, segment) in segments.iter().enumerate() {
            let next_start = segments.get(index + 1).map_or(size, |next| next.range.start);
            let start = segment.range.start;
            let end = segment.range.end.next_multiple_of(WIDEST_LOAD).min(next_start);
            let permission = match (segment.executable, segment.writable) {
                (true, true) => return Err(Error::Unsupported("code in a writable segment".to_owned())),
                (true, false) => Permission::Execute,
                (false, true) => Permission::Write,
                (false, false) => Permission::Read,
            };
            let mapping = Mapping {
                address: self.base.wrapping_add(start),
                permission,
                pages: Some(pages.clone()),
                ..Mapping::new(pages.start().wrapping_add(start as usize), end - start, MemoryKind::Module)
            };
            // SAFETY: the segment lies within the pages.
            self.segments.push(unsafe { self.memory.map(mapping)? });
        }
        Ok(())
    }

    fn add_variables(&mut self, object: &CodeObject) -> Result<(), Error> {
        for symbol in object.symbols()?.into_iter().filter(|symbol| symbol.kind == SymbolKind::Object) {
            let variable = Variable { address: self.base.wrapping_add(symbol.address), size: symbol.size };
            let holds = |segment: &Arc<Allocation>| {
                segment.host(variable.address.wrapping_sub(segment.address), variable.size).is_some()
            };
            if self.segments.iter().any(holds) {
                self.variables.insert(symbol.name.into_owned(), variable);
            }
        }
        Ok(())
    }

    pub fn holds(&self, address: u64) -> bool {
        self.segments.iter().any(|segment| address.wrapping_sub(segment.address) < segment.size)
    }

    pub(super) fn layout(&self) -> Option<&Arc<Variables>> {
        let find = || Variables::of(&CodeObject::parse(&self.file).ok()?, self.base).map(Arc::new);
        self.layout.get_or_init(find).as_ref()
    }

    pub fn printf_formats(&self) -> Result<Arc<printf_buffer::Formats>, Error> {
        self.printf_formats.get_or_init(|| printf_buffer::formats_in(&self.file).map(Arc::new)).clone()
    }

    /// The words of the variable `name`, if there is one.
    pub fn words(&self, name: &str) -> Option<&[AtomicU64]> {
        let variable = self.variables.get(name)?;
        let mut segments = self.segments.iter();
        let start =
            segments.find_map(|segment| segment.host(variable.address.wrapping_sub(segment.address), variable.size))?;
        let start = start.cast::<AtomicU64>();
        // SAFETY: the words are aligned, the image keeps its segments alive, and any bits are valid.
        start.is_aligned().then(|| unsafe { std::slice::from_raw_parts(start, variable.size as usize / 8) })
    }

    /// The source lines of a guest address, innermost first.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        CodeObject::parse(&self.file).map(|object| object.frames(address.wrapping_sub(self.base))).unwrap_or_default()
    }

    /// A guest address as `symbol+offset`, if it is in one of its functions or variables.
    pub fn symbolise(&self, address: u64) -> Option<String> {
        CodeObject::parse(&self.file).ok()?.symbolise(address.wrapping_sub(self.base))
    }
}

impl AsRef<[u8]> for Image {
    fn as_ref(&self) -> &[u8] {
        &self.file
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        self.segments.iter().for_each(|segment| self.memory.free(segment));
    }
}
