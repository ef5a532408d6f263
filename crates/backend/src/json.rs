//! The IR as JSON.

use serde::{Deserialize, Serialize};
use wavetank_isa::{Msbs, Target, WaveSize, assemble_line};
use wavetank_object::{KernelDescriptor, Note};

use crate::{
    Error, Result,
    ir::{
        Block, Convention, Expr, Function, Kernel, LdsBuffer, Location, Module, Op, Piece, Reference, RegisterSet,
        Section, Source, Spill, Symbol, SymbolId, Unit, Virtual, Virtuals,
    },
    verify,
};

const FORMAT: &str = "wavetank-ir";
/// The version that is written, and the newest that is read.
pub const JSON_VERSION: u32 = 1;

#[derive(Deserialize)]
struct Header {
    format: String,
    version: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredModule {
    format: String,
    version: u32,
    target: String,
    elf_flags: u32,
    code_object_version: u32,
    pads_end: bool,
    sources: Vec<String>,
    line_files: Vec<String>,
    symbols: Vec<Symbol>,
    lds: Vec<LdsBuffer>,
    functions: Vec<StoredFunction>,
    sections: Vec<Section>,
    metadata: Option<serde_json::Value>,
    /// Each note's owner, type and contents.
    notes: Vec<(String, u32, Vec<u8>)>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredFunction {
    symbol: SymbolId,
    origin: Location,
    lanes: u32,
    alignment: u64,
    finished: bool,
    ordered: bool,
    kernel: Option<StoredKernel>,
    convention: Convention,
    pinned: RegisterSet,
    taken_labels: Vec<SymbolId>,
    virtuals: Vec<Virtual>,
    blocks: Vec<StoredBlock>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredKernel {
    descriptor: Vec<u8>,
    late_fields: Vec<(String, Expr)>,
    spills: Vec<Spill>,
    preload_prologue: Vec<StoredBlock>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredBlock {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    labels: Vec<SymbolId>,
    instructions: Vec<StoredOp>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tail: Vec<Piece>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredOp {
    /// A virtual operand is written as register 0 of its class.
    text: String,
    /// What the numbers of its vector registers lack, as `s_set_vgpr_msb` has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    high_bits: Option<u8>,
    /// The position of each virtual operand, and its first unit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    virtuals: Vec<(usize, Unit)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reference: Option<Box<Reference>>,
    origin: Location,
    line: Location,
}

fn store_blocks(blocks: &[Block]) -> Vec<StoredBlock> {
    let store_op = |op: &Op| {
        let roles = op.has_virtuals().then(|| op.inst().written_roles()).into_iter().flatten();
        let virtuals =
            roles.enumerate().filter_map(|(position, role)| Some((position, op.virtual_unit(role?)?))).collect();
        StoredOp {
            text: op.inst().under(Msbs::default()).to_string(),
            high_bits: Some(op.inst().msbs().0).filter(|&bits| bits != 0),
            virtuals,
            reference: op.reference.clone(),
            origin: op.origin,
            line: op.line,
        }
    };
    blocks
        .iter()
        .map(|block| StoredBlock {
            labels: block.labels.clone(),
            instructions: block.ops.iter().map(store_op).collect(),
            tail: block.tail.clone(),
        })
        .collect()
}

/// The module as JSON, with each instruction on a line of its own.
pub fn to_json(module: &Module) -> String {
    let store_function = |function: &Function| StoredFunction {
        symbol: function.symbol,
        origin: function.origin,
        lanes: function.wave.lanes(),
        alignment: function.alignment,
        finished: function.finished,
        ordered: function.ordered,
        kernel: function.kernel.as_ref().map(|kernel| StoredKernel {
            descriptor: kernel.descriptor.to_bytes().to_vec(),
            late_fields: kernel.late_fields.clone(),
            spills: kernel.spills.clone(),
            preload_prologue: store_blocks(&kernel.preload_prologue),
        }),
        convention: function.convention.clone(),
        pinned: function.pinned,
        taken_labels: function.taken_labels.clone(),
        virtuals: function.virtuals.list.clone(),
        blocks: store_blocks(&function.blocks),
    };
    let stored = StoredModule {
        format: FORMAT.to_owned(),
        version: JSON_VERSION,
        target: module.target.to_string(),
        elf_flags: module.flags,
        code_object_version: module.version,
        pads_end: module.pads_end,
        sources: module.sources.iter().map(|source| source.name.clone()).collect(),
        line_files: module.line_files.clone(),
        symbols: module.symbols.clone(),
        lds: module.lds.clone(),
        functions: module.functions.iter().map(store_function).collect(),
        sections: module.sections.clone(),
        metadata: module.metadata.clone(),
        notes: module.notes.iter().map(|note| (note.owner.clone(), note.kind, note.contents.clone())).collect(),
    };
    // Quotes inside strings are escaped, so these cannot match there.
    let text = serde_json::to_string(&stored).expect("the IR has only text for keys");
    text.replace("{\"text\":\"", "\n{\"text\":\"").replace("{\"name\":\"", "\n{\"name\":\"") + "\n"
}

fn load_blocks(blocks: Vec<StoredBlock>, target: Target, wave: WaveSize) -> Result<Vec<Block>> {
    let load_op = |stored: StoredOp| {
        let refuse = |problem: &dyn std::fmt::Display| Error::new(format_args!("`{}`: {problem}", stored.text));
        let inst = assemble_line(target, wave, &stored.text).map_err(|error| refuse(&error))?;
        if stored.high_bits.is_some() && !target.info().has_vgpr_msbs {
            return Err(refuse(&format_args!("{target} has no registers past v255")));
        }
        let mut op = Op::new(inst.under(Msbs(stored.high_bits.unwrap_or(0))), stored.origin);
        if stored.virtuals.iter().any(|(_, class)| !class.is_virtual()) || !op.set_written_virtuals(&stored.virtuals) {
            return Err(refuse(&"a virtual register is misplaced"));
        }
        op.reference = stored.reference;
        op.line = stored.line;
        Ok(op)
    };
    let load_block = |stored: StoredBlock| {
        Ok(Block {
            labels: stored.labels,
            ops: stored.instructions.into_iter().map(load_op).collect::<Result<_>>()?,
            tail: stored.tail,
        })
    };
    blocks.into_iter().map(load_block).collect()
}

fn load_function(stored: StoredFunction, target: Target) -> Result<Function> {
    let wave = [WaveSize::Wave64, target.info().default_wave].into_iter().find(|wave| wave.lanes() == stored.lanes);
    let wave = wave.ok_or_else(|| Error::new(format_args!("{target} has no waves of {} lanes", stored.lanes)))?;
    let mut virtuals = Virtuals::default();
    for register in stored.virtuals {
        if !(1..=256).contains(&register.width)
            || register.home.max(register.former).is_some_and(|first| first > 256 - register.width)
        {
            return Err(Error::new("a virtual register has an impossible width or number"));
        }
        virtuals.add(register);
    }
    let load_kernel = |kernel: StoredKernel| -> Result<Kernel> {
        let bytes = kernel.descriptor[..].try_into().map_err(|_| Error::new("a descriptor must have 64 bytes"))?;
        let preload_prologue = load_blocks(kernel.preload_prologue, target, wave)?;
        Ok(Kernel {
            descriptor: KernelDescriptor::parse(bytes),
            late_fields: kernel.late_fields,
            preload_prologue,
            spills: kernel.spills,
        })
    };
    Ok(Function {
        alignment: stored.alignment,
        blocks: load_blocks(stored.blocks, target, wave)?,
        taken_labels: stored.taken_labels,
        virtuals,
        pinned: stored.pinned,
        kernel: stored.kernel.map(load_kernel).transpose()?,
        convention: stored.convention,
        finished: stored.finished,
        ordered: stored.ordered,
        ..Function::new(stored.symbol, stored.origin, target, wave)
    })
}

/// Reads what [`to_json`] wrote to the file `name`. An error has its places as text already.
pub fn from_json(name: &str, text: &str) -> Result<Module> {
    let text = text.trim_start_matches('\u{feff}');
    let misread = |error: serde_json::Error| {
        let at =
            Location { file: 0, line: error.line() as u32, column: error.column().clamp(1, u16::MAX.into()) as u16 };
        let message = error.to_string();
        Error::at(at, message.split(" at line ").next().unwrap_or_default())
            .explained(&[Source { name: name.to_owned(), text: text.into() }])
    };
    let header: Header = serde_json::from_str(text).map_err(misread)?;
    if header.format != FORMAT || !(1..=JSON_VERSION).contains(&header.version) {
        let Header { format, version } = header;
        return Err(Error::new(format_args!(
            "{name}: this is `{format}` version {version}, and not `{FORMAT}` version {JSON_VERSION}"
        )));
    }
    load_module(serde_json::from_str(text).map_err(misread)?).map_err(|error| error.within(name))
}

fn load_module(stored: StoredModule) -> Result<Module> {
    let target: Target = stored.target.parse().map_err(Error::new)?;
    let mut module = Module {
        target,
        flags: stored.elf_flags,
        version: stored.code_object_version,
        functions: stored
            .functions
            .into_iter()
            .map(|function| load_function(function, target))
            .collect::<Result<_>>()?,
        sections: stored.sections,
        symbols: stored.symbols,
        lds: stored.lds,
        metadata: stored.metadata,
        notes: stored.notes.into_iter().map(|(owner, kind, contents)| Note { owner, kind, contents }).collect(),
        line_files: stored.line_files,
        sources: stored.sources.into_iter().map(|name| Source { name, text: "".into() }).collect(),
        pads_end: stored.pads_end,
    };
    verify::well_formed(&mut module).map_err(|error| error.explained(&module.sources))?;
    Ok(module)
}
