//! Functions, their blocks and their virtual registers.

use serde::{Deserialize, Serialize};
use wavetank_isa::{Opcode, Operand, Target, Value, WaveSize};
use wavetank_object::KernelDescriptor;

use super::{Class, Expr, Kind, Location, Op, Piece, RegisterSet, Span, SymbolId, Unit, Use};

/// Straight-line code. Unless its last instruction says otherwise, it runs on into the next block.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Block {
    /// The names of its start.
    pub labels: Vec<SymbolId>,
    /// Only the last can be a branch.
    pub ops: Vec<Op>,
    /// Alignment and data that follow the instructions.
    pub tail: Vec<Piece>,
}

impl Block {
    /// Whether control can leave it by its end.
    pub fn falls_through(&self) -> bool {
        !self.ops.last().is_some_and(|op| matches!(op.kind(), Kind::Jump | Kind::End | Kind::SetPc))
    }
}

/// Consecutive registers that have no numbers yet. Each dword is live on its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Virtual {
    /// The file that it must be in.
    pub class: Class,
    /// Its width in dwords.
    pub width: u32,
    /// What the source calls it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<Box<str>>,
    /// The number that it had in the input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub former: Option<u32>,
    /// The number that an allocator has chosen for its first dword.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub home: Option<u32>,
    /// It serves a spill, and so cannot be spilled.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub resident: bool,
}

impl Virtual {
    /// One with no name and no history.
    pub fn new(class: Class, width: u32) -> Self {
        Self { class, width, name: None, former: None, home: None, resident: false }
    }
}

/// A function's virtual registers. Their units are numbered in order, after the physical ones.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Virtuals {
    /// Indexed as [`owner`](Self::owner) says.
    pub list: Vec<Virtual>,
    firsts: Vec<Unit>,
    owners: Vec<u32>,
}

impl Virtuals {
    /// Adds a register, and returns its units.
    pub fn add(&mut self, register: Virtual) -> Span {
        let span = Span::new(Unit(self.unit_count() as u32), register.width);
        self.owners.extend(span.units().map(|_| self.list.len() as u32));
        self.firsts.push(span.first);
        self.list.push(register);
        span
    }

    /// Adds a register that has no name, and returns it as an operand.
    pub fn temporary(&mut self, class: Class, width: u32) -> super::Arg {
        let span = self.add(Virtual::new(class, width));
        super::Arg::registers(span, self)
    }

    /// The number of units, physical ones included.
    pub fn unit_count(&self) -> usize {
        Unit::PHYSICAL as usize + self.owners.len()
    }

    /// The index of the register that a virtual unit is part of.
    pub fn owner(&self, unit: Unit) -> usize {
        self.owners[(unit.0 - Unit::PHYSICAL) as usize] as usize
    }

    /// The register that a virtual unit is part of.
    pub fn of(&self, unit: Unit) -> &Virtual {
        &self.list[self.owner(unit)]
    }

    /// The units of the register with this index.
    pub fn span(&self, index: usize) -> Span {
        Span::new(self.firsts[index], self.list[index].width)
    }

    /// Which dword of its register a virtual unit is.
    pub fn column(&self, unit: Unit) -> u32 {
        unit.0 - self.firsts[self.owner(unit)].0
    }

    /// The class of a numbered or virtual unit.
    pub fn class(&self, unit: Unit) -> Option<Class> {
        if unit.is_virtual() { Some(self.of(unit).class) } else { unit.numbered().map(|(class, _)| class) }
    }

    /// Whether the unit serves a spill.
    pub fn is_resident(&self, unit: Unit) -> bool {
        unit.is_virtual() && self.of(unit).resident
    }

    /// Whether the unit has a value for each lane.
    pub fn has_lanes(&self, unit: Unit) -> bool {
        matches!(self.class(unit), Some(Class::Vgpr | Class::Agpr))
    }

    /// The physical unit that `unit` is, or has been given.
    #[inline]
    pub fn home(&self, unit: Unit) -> Option<Unit> {
        if !unit.is_virtual() {
            return Some(unit);
        }
        let register = self.of(unit);
        Some(register.class.unit(register.home? + self.column(unit)))
    }

    /// The unit's name, for messages.
    pub fn describe(&self, unit: Unit) -> String {
        if !unit.is_virtual() {
            return unit.to_string();
        }
        let register = self.of(unit);
        let name = register.name.as_deref().map_or_else(|| self.owner(unit).to_string(), str::to_owned);
        if register.width == 1 { format!("%{name}") } else { format!("%{name}[{}]", self.column(unit)) }
    }
}

/// What makes a function a kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kernel {
    /// Its entry offset is filled in by code generation.
    pub descriptor: KernelDescriptor,
    /// Directives of the descriptor whose values depend on the layout, such as the prefetch size.
    pub late_fields: Vec<(String, Expr)>,
    /// With argument preload, the first 256 bytes: they load the same registers for firmware that does not, and
    /// branch to the function's first block. No pass changes them.
    pub preload_prologue: Vec<Block>,
    /// What allocation could not keep in its own registers.
    pub spills: Vec<Spill>,
}

/// A virtual register that lives elsewhere between its uses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Spill {
    pub name: String,
    pub class: Class,
    pub width: u32,
    /// `lanes`, `agprs` or `scratch`.
    pub to: String,
}

/// What a function may assume of, and owes to, the functions around it.
///
/// Compilers let a caller rely on what its callee really leaves alone, so this comes from the code and not from the
/// documented ABI.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Convention {
    /// What a call may read and write.
    pub callee_touches: RegisterSet,
    /// What the caller may read after a return.
    pub results: RegisterSet,
    /// What allocation may use, unless the function is a kernel.
    pub available: RegisterSet,
}

/// A kernel, a device function, or other code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// The name of its start.
    pub symbol: SymbolId,
    /// Where it is in the input.
    pub origin: Location,
    /// The GPU.
    pub target: Target,
    /// The wave size.
    pub wave: WaveSize,
    /// Its start is a multiple of this.
    pub alignment: u64,
    /// In layout order. The first is the entry, and no branch of these blocks goes to it.
    pub blocks: Vec<Block>,
    /// The labels of its blocks that data or literals hold, and that an `s_setpc_b64` can therefore go to.
    pub taken_labels: Vec<SymbolId>,
    /// Its virtual registers.
    pub virtuals: Virtuals,
    /// Physical registers that are live throughout, because instructions reach them by an index.
    pub pinned: RegisterSet,
    /// Its descriptor, if it is a kernel.
    pub kernel: Option<Kernel>,
    /// Its part in calls.
    pub convention: Convention,
    /// It was assembly with its registers numbered and its waits written.
    pub finished: bool,
    /// Passes leave it alone.
    pub frozen: bool,
    /// The waits in it are all that the order of its memory accesses needs, so barriers get no others.
    pub ordered: bool,
}

impl Function {
    /// A function with only its entry block.
    pub fn new(symbol: SymbolId, origin: Location, target: Target, wave: WaveSize) -> Self {
        Self {
            symbol,
            origin,
            target,
            wave,
            alignment: 4,
            blocks: vec![Block::default()],
            taken_labels: Vec::new(),
            virtuals: Virtuals::default(),
            pinned: RegisterSet::default(),
            kernel: None,
            convention: Convention::default(),
            finished: false,
            frozen: false,
            ordered: false,
        }
    }

    /// A copy with no blocks.
    pub fn without_code(&self) -> Self {
        let Self { taken_labels, virtuals, kernel, convention, .. } = self;
        let taken_labels = taken_labels.clone();
        let virtuals = virtuals.clone();
        Self {
            blocks: Vec::new(),
            taken_labels,
            virtuals,
            kernel: kernel.clone(),
            convention: convention.clone(),
            ..*self
        }
    }

    /// The instructions that passes work on, in layout order.
    pub fn ops(&self) -> impl DoubleEndedIterator<Item = &Op> + Clone {
        self.blocks.iter().flat_map(|block| &block.ops)
    }

    /// The same, to change them.
    pub fn ops_mut(&mut self) -> impl Iterator<Item = &mut Op> {
        self.blocks.iter_mut().flat_map(|block| &mut block.ops)
    }

    /// Its blocks with the preload prologue's before them.
    pub fn all_blocks(&self) -> impl Iterator<Item = &Block> + Clone {
        self.kernel.iter().flat_map(|kernel| &kernel.preload_prologue).chain(&self.blocks)
    }

    /// The same, to change them.
    pub fn all_blocks_mut(&mut self) -> impl Iterator<Item = &mut Block> {
        self.kernel.iter_mut().flat_map(|kernel| &mut kernel.preload_prologue).chain(&mut self.blocks)
    }

    /// The number of instructions that passes work on.
    pub fn op_count(&self) -> usize {
        self.blocks.iter().map(|block| block.ops.len()).sum()
    }

    /// Replaces each instruction by what `rewrite` appends for it. It is given the indices of the block and the instruction.
    pub fn rewrite(
        &mut self,
        mut rewrite: impl FnMut(usize, usize, Op, &mut Virtuals, &mut Vec<Op>) -> crate::Result,
    ) -> crate::Result {
        for (number, block) in self.blocks.iter_mut().enumerate() {
            let room = Vec::with_capacity(block.ops.len());
            for (index, op) in std::mem::replace(&mut block.ops, room).into_iter().enumerate() {
                rewrite(number, index, op, &mut self.virtuals, &mut block.ops)?;
            }
        }
        Ok(())
    }

    /// An instruction to make others from, where there is none at hand.
    pub fn first_op(&self) -> crate::Result<Op> {
        self.ops().next().cloned().ok_or_else(|| crate::Error::at(self.origin, "this function has no instructions"))
    }

    /// Whether a wait lets some operations stay unfinished, so that their number and order matter.
    pub fn counts_on_memory_order(&self) -> bool {
        self.ops().any(|op| op.kind() == Kind::Wait && op.inst().waits().any(|(_, count)| count > 0))
    }

    /// The dwords in a lane mask.
    pub fn mask_dwords(&self) -> u32 {
        self.wave.lanes() / 32
    }

    /// Reports all that `op` reads and writes here: a call does what its callee may, and a return reads the results.
    #[inline]
    pub fn uses(&self, op: &Op, mut report: impl FnMut(Use)) {
        op.uses(&mut report);
        let (registers, writes) = match op.kind() {
            Kind::Call => (&self.convention.callee_touches, true),
            Kind::SetPc if op.target().is_none() => (&self.convention.results, false),
            _ => return,
        };
        registers.iter().for_each(|unit| report(Use { role: None, span: Span::new(unit, 1), reads: true, writes }));
    }

    /// The physical registers that its own instructions name, and those among them that they write.
    pub fn physical_registers(&self) -> (RegisterSet, RegisterSet) {
        let mut named = self.pinned;
        let mut written = self.pinned;
        for op in self.all_blocks().flat_map(|block| &block.ops) {
            op.uses(|used| {
                named.extend(used.span.units());
                if used.writes {
                    written.extend(used.span.units());
                }
            });
        }
        (named, written)
    }

    /// The physical registers that hold something when it starts.
    pub fn entry_registers(&self) -> RegisterSet {
        let all = (0..Unit::PHYSICAL).map(Unit);
        let Some(Kernel { descriptor, .. }) = &self.kernel else { return all.collect() };
        let info = self.target.info();
        let ids = (0..3).filter(|&axis| descriptor.workgroup_id_enabled(axis) && !info.architected_ids).count() as u32;
        let wave_offset = descriptor.private_segment_enabled() && !info.architected_scratch;
        let sgprs = descriptor.user_sgpr_count()
            + ids
            + u32::from(descriptor.workgroup_info_enabled())
            + u32::from(wave_offset);
        all.filter(|unit| match unit.numbered() {
            Some((class, number)) => number < [sgprs, 1, 0][class as usize],
            None => true,
        })
        .collect()
    }

    /// Whether passes can move its instructions and lengthen the lives of its values. A lifted device function cannot
    /// spill and has no register to spare, so the numbers that it had must go on fitting.
    pub fn can_rearrange(&self) -> bool {
        !self.is_modal()
            && (self.kernel.is_some() || self.virtuals.list.iter().all(|register| register.former.is_none()))
    }

    /// Whether a mode decides which registers its instructions reach, or whether they run at all.
    pub fn is_modal(&self) -> bool {
        self.ops().any(|op| !modal_classes(op).is_empty())
    }

    /// Pins every register that an index or a skip could reach, unless the source has said which those are.
    pub fn pin_modal_registers(&mut self) {
        let classes: Vec<Class> = self.ops().flat_map(modal_classes).copied().collect();
        if classes.is_empty() {
            return;
        }
        let named = self.physical_registers().0;
        // A compare that is skipped leaves VCC as it was.
        let may_skip = self.ops().any(|op| op.opcode() == Opcode::SSetvskip);
        self.pinned.extend(Span::new(Unit::VCC, 2 * u32::from(may_skip)).units());
        if self.ops().any(names_high_register) {
            self.pinned.extend(Span::new(Class::Vgpr.unit(0), Unit::NAMED_VGPRS.into()).units());
        }
        for class in Class::ALL.into_iter().filter(|class| classes.contains(class)) {
            if self.pinned.extent(class) == 0 {
                let allotted = self.kernel.as_ref().filter(|_| class == Class::Vgpr).map_or(0, |kernel| {
                    let descriptor = &kernel.descriptor;
                    descriptor.accum_offset(self.target).unwrap_or(descriptor.vgpr_count(self.target)).min(256)
                });
                self.pinned.extend(Span::new(class.unit(0), named.extent(class).max(allotted)).units());
            }
        }
    }
}

fn names_high_register(op: &Op) -> bool {
    let is_high = |(_, operand): (_, Operand)| matches!(operand.value, Value::Vgpr(first) if first + u16::from(operand.dwords) > Unit::NAMED_VGPRS);
    let inst = op.inst();
    inst.target().info().has_vgpr_msbs && (inst.msbs().0 != 0 || inst.operands().any(is_high))
}

/// The classes whose registers can no longer be told from the instructions, in a function that has `op`.
fn modal_classes(op: &Op) -> &'static [Class] {
    let is_indexed = |opcode: Opcode| opcode.arithmetic().is_some_and(|arithmetic| arithmetic.indexed.is_some());
    match op.opcode() {
        _ if names_high_register(op) => &[Class::Vgpr],
        _ if op.kind() != Kind::Effect => &[],
        Opcode::SSetVgprMsb => &[Class::Vgpr],
        Opcode::SSetGprIdxOn => &[Class::Vgpr, Class::Agpr],
        Opcode::SSetvskip => &Class::ALL,
        opcode if is_indexed(opcode) && opcode.unit().is_vector_alu() => &[Class::Vgpr],
        opcode if is_indexed(opcode) => &[Class::Sgpr],
        _ => &[],
    }
}
