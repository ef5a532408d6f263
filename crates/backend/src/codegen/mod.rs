//! From a module with physical registers to bytes.

mod layout;
mod package;
mod padding;
mod walk;

use std::collections::BTreeMap;

use wavetank_isa::{Inst, decode};
use wavetank_object::Image;

pub use package::package;
pub(crate) use padding::EndPadding;

use crate::{
    Result,
    ir::{Engine, Function, Location, Module},
};
use layout::Layout;
use walk::{Mode, Stream};

/// How code is generated. The bytes are the same for all settings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CodegenOptions {
    /// Emit in the first walk, and fill addresses in afterwards.
    pub one_pass: bool,
    /// Do not check the emitted bytes.
    pub emit_only: bool,
}

/// Where an instruction's bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Placement {
    /// The index of its function.
    pub function: u32,
    /// From the start of `.text`.
    pub offset: u32,
    pub size: u8,
    pub engine: Engine,
    pub origin: Location,
    pub line: Location,
}

/// The instructions of one opcode or engine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Tally {
    pub count: u64,
    pub bytes: u64,
}

/// A module's code and data, with every address filled in.
#[derive(Clone, Debug)]
pub struct Emitted {
    /// Its first section is `.text`.
    pub image: Image,
    /// Every instruction, by rising address.
    pub map: Vec<Placement>,
}

impl Emitted {
    /// The address of the instruction at `placement`, and the instruction as its bytes decode.
    pub fn instruction(&self, module: &Module, placement: &Placement) -> (u64, Option<Inst>) {
        let text = &self.image.sections[0];
        let wave = module.functions[placement.function as usize].wave;
        let bytes = &text.bytes[placement.offset as usize..][..placement.size.into()];
        (text.address + u64::from(placement.offset), decode(module.target, wave, bytes).ok())
    }
}

/// How often each opcode occurs, from a walk that emits nothing.
pub fn census(module: &Module) -> Result<BTreeMap<&'static str, Tally>> {
    Ok(walk::walk(module, Mode::Census, None)?.opcodes.into_iter().collect())
}

/// Lays the module out, and emits it.
pub fn generate(module: &Module, options: CodegenOptions) -> Result<Emitted> {
    module.functions.iter().filter(|function| !function.frozen).try_for_each(Function::check_high_bits)?;
    let mode = if options.emit_only { Mode::Emit } else { Mode::EmitAndCheck };
    let first: Stream<'_> = walk::walk(module, if options.one_pass { mode } else { Mode::Census }, None)?;
    let layout = Layout::new(module, &first.sizes)?;
    let stream = if options.one_pass { first } else { walk::walk(module, mode, Some(&layout))? };
    let (code, map) = stream.finish(&layout)?;
    Ok(Emitted { image: layout.fill(&code)?, map })
}
