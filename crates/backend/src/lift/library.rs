//! Lifting single kernels of a code object that is loaded, and whose data stays where it is.

use serde_json::Value;
use wavetank_isa::Target;
use wavetank_object::{CodeObject, Image, Location as Place, Relocation, SectionKind};

use super::{Lifter, at, read_metadata};
use crate::{
    Error, Result,
    ir::{Module, Piece, Section},
};

const KERNELS: &str = "amdhsa.kernels";

/// A code object that has been read once, to lift kernels from.
pub struct Library {
    name: String,
    bytes: Vec<u8>,
    target: Target,
    image: Image,
    /// Without its list of kernels.
    metadata: Option<Value>,
    kernel_metadata: Vec<Value>,
}

/// Some of a library's kernels, with all the code that they can reach, and no data but their descriptors.
pub struct Excerpt {
    /// The kernels.
    pub module: Module,
    /// Whether it holds an address of the library's data, and so serves only while that is where it is now.
    pub has_data_address: bool,
}

/// Whether the loader writes an address of code here, or writes into the code.
fn involves_code(image: &Image, relocation: &Relocation) -> bool {
    let is_code = |section: usize| image.sections[section].kind == SectionKind::Code;
    let target = match relocation.symbol.map(|symbol| image.symbols[symbol].location) {
        Some(Place::At(section, _)) => Some(section),
        Some(_) => None,
        None => image.locate(relocation.addend as u64).map(|(section, _)| section),
    };
    is_code(relocation.section) || target.is_some_and(is_code)
}

impl Library {
    /// Reads the object that is called `name`. `None` if its code cannot move without its data, as when that has
    /// tables of virtual functions.
    pub fn open(name: &str, object: &CodeObject<'_>) -> Result<Option<Self>> {
        let read = || -> Result<Option<Self>> {
            let image = object.image()?;
            if !image.linked || image.relocations.iter().any(|relocation| involves_code(&image, relocation)) {
                return Ok(None);
            }
            let mut metadata = read_metadata(&image)?;
            let kernels = metadata.as_mut().and_then(|root| root[KERNELS].as_array_mut());
            Ok(Some(Self {
                name: name.to_owned(),
                bytes: object.bytes().to_vec(),
                target: object.target()?,
                image,
                kernel_metadata: kernels.map(std::mem::take).unwrap_or_default(),
                metadata,
            }))
        };
        read().map_err(|error| error.within(name))
    }

    /// The file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Lifts the kernel whose descriptor is `symbol`, without `.kd`, or else all kernels. The library is at `base`.
    pub fn excerpt(&self, symbol: Option<&str>, base: u64) -> Result<Excerpt> {
        let is_wanted = |name: &str| symbol.is_none_or(|symbol| symbol == name);
        let is_described = |kernel: &&Value| {
            kernel[".symbol"].as_str().and_then(|name| name.strip_suffix(".kd")).is_some_and(is_wanted)
        };
        let mut lifter = Lifter { data_base: Some(base), ..Lifter::new(&self.name, &self.image, self.target, None) };
        lifter.module.metadata = self.metadata.clone();
        if let Some(root) = &mut lifter.module.metadata {
            root[KERNELS] = self.kernel_metadata.iter().filter(is_described).cloned().collect();
        }
        lifter.explaining(|lifter| {
            lifter.read_symbols();
            lifter.read_descriptors()?;
            lifter.descriptors.retain(|descriptor| is_wanted(&descriptor.name));
            if lifter.descriptors.is_empty() {
                return Err(Error::new(format_args!("there is no kernel `{}`", symbol.unwrap_or_default())));
            }
            lifter.read_code(&CodeObject::parse(&self.bytes)?)?;
            lifter.copy_descriptors();
            lifter.module.normalise();
            Ok(())
        })?;
        Ok(Excerpt { has_data_address: lifter.has_data_address, module: lifter.module })
    }
}

impl Lifter<'_> {
    /// Gives the module a section with the descriptors alone.
    fn copy_descriptors(&mut self) {
        let mut pieces = vec![Piece::align(64)];
        for descriptor in &self.descriptors {
            let names = self.labels.get(&(descriptor.section, descriptor.offset)).into_iter().flatten();
            pieces.extend(names.copied().map(Piece::Label));
            let function = self.module.functions.iter().find(|function| function.origin == at(descriptor.entry));
            pieces.extend(function.map(|function| Piece::Descriptor(function.symbol)));
        }
        self.module.add_section(Section { name: ".rodata".to_owned(), kind: SectionKind::ReadOnly, pieces });
    }
}
