//! What a rule writes with.
//!
//! Rules write gfx950 instructions with virtual temporaries. Each goes through the table in its turn, so one rule serves
//! every host. Rules may change SCC and M0, which are saved around them, but never VCC.

mod built;
mod state;
mod values;

use built::Built;
use rustc_hash::FxHashMap;
use wavetank_analysis::wait_instructions;
use wavetank_backend::ir::{Arg, Class, Kind, Op, Virtual, Virtuals};
use wavetank_isa::{
    Counter, Direction, Encoding, Field, Inst, InstKey, Opcode, Role, Space, Target, Unit, Value, WaveSize, decode,
    encodings,
};

use crate::{mode::Mode, operands::*, rules, scope::Scope, temporaries::Assigned, virtual_lds::Reach};

/// The GPU whose instructions rules are written in.
pub(crate) const VOCABULARY: Target = Target::Gfx950;

/// A place in one replacement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Label(pub u32);

/// A part of a replacement.
pub(crate) enum Item {
    Op(Op),
    Label(Label),
    Branch(Op, Label),
    /// Where registers that serve as temporaries are saved, if any must be.
    Saves,
    /// Where they are restored.
    Restores,
}

/// A value that a replacement has computed already.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Known {
    Scalar(u32),
    Vector(u32),
    LaneNumber,
    /// The sum of a weight for each set bit of the lane's number.
    LaneSum([u8; 6]),
}

pub(crate) struct Emitter<'a> {
    pub host: Target,
    pub scope: &'a Scope,
    pub mode: Mode,
    /// Where LDS is, for this code.
    pub lds: Reach,
    pub virtuals: Virtuals,
    pub items: Vec<Item>,
    pub refusal: Option<String>,
    /// Some matrix or dot product is summed otherwise than the guest's.
    pub regroups: bool,
    /// An operand's register is chosen at run time, so that none can be borrowed.
    pub forbids_spills: bool,
    pub assigned: Assigned,
    guest_model: Op,
    host_model: Op,
    known: Vec<(Known, Arg)>,
    is_whole_wave: bool,
    labels: u32,
    built: Built,
    /// The host's instruction with the same bits as a guest's, if it is the same operation.
    kept: FxHashMap<InstKey, Option<Inst>>,
}

impl<'a> Emitter<'a> {
    pub fn new(scope: &'a Scope, lds: Reach) -> Self {
        let model = |target| {
            let inst = decode(target, WaveSize::Wave64, &0xbf80_0000u32.to_le_bytes());
            Op::new(inst.expect("every GPU has s_nop"), Default::default())
        };
        Self {
            host: scope.host,
            scope,
            mode: Mode::exactly(0),
            lds,
            virtuals: Virtuals::default(),
            items: Vec::new(),
            refusal: None,
            regroups: false,
            forbids_spills: false,
            assigned: Assigned::default(),
            guest_model: model(VOCABULARY),
            host_model: model(scope.host),
            known: Vec::new(),
            is_whole_wave: false,
            labels: 0,
            built: Built::default(),
            kept: FxHashMap::default(),
        }
    }

    /// Starts the replacement of `op`.
    pub fn begin(&mut self, op: &Op, mode: Mode) {
        for model in [&mut self.guest_model, &mut self.host_model] {
            model.origin = op.origin;
            model.line = op.line;
        }
        if !self.virtuals.list.is_empty() {
            self.virtuals = Virtuals::default();
        }
        self.items.clear();
        self.known.clear();
        self.mode = mode;
        self.refusal = None;
        self.forbids_spills = false;
    }

    /// How many labels have been made for the function.
    pub fn label_count(&self) -> u32 {
        self.labels
    }

    /// Whether the host's instructions have other bits than the guest's, so that none can stay as it is.
    pub fn reencodes(&self) -> bool {
        !self.host.shares_encodings_with(VOCABULARY)
    }

    /// Refuses the instruction. The rule may go on; what it writes is dropped.
    pub fn refuse(&mut self, reason: impl ToString) {
        self.refusal.get_or_insert_with(|| reason.to_string());
    }

    pub fn vgprs(&mut self, count: u32) -> Arg {
        self.virtuals.temporary(Class::Vgpr, count)
    }

    pub fn sgprs(&mut self, count: u32) -> Arg {
        self.virtuals.temporary(Class::Sgpr, count)
    }

    /// Host registers that the vocabulary may have no name for.
    pub fn fixed_sgprs(&mut self, first: u32, count: u32) -> Arg {
        let span = self.virtuals.add(Virtual { home: Some(first), ..Virtual::new(Class::Sgpr, count) });
        Arg::registers(span, &self.virtuals)
    }

    fn build(
        &mut self,
        is_native: bool,
        opcode: Opcode,
        encoding: Option<Encoding>,
        args: &[(Role, Arg)],
        fields: &[(Field, i32)],
    ) -> Option<Op> {
        let model = if is_native { &self.host_model } else { &self.guest_model };
        let built = self.built.like(model, opcode, encoding, args, fields);
        let mut op = built.map_err(|error| self.refuse(error)).ok()?;
        // A buffer atomic's result replaces its data.
        if op.inst().encoding() == Encoding::Buffer
            && op.kind() == Kind::Atomic
            && let (Some(unit), Some(_)) = (op.virtual_unit(Role::Data0), op.arg(Role::Dst))
        {
            op.set_virtual(Role::Dst, unit);
        }
        Some(op)
    }

    /// Writes an instruction of the vocabulary, in the given encoding or else the plainest.
    pub fn emit(&mut self, opcode: Opcode, encoding: Option<Encoding>, args: &[(Role, Arg)], fields: &[(Field, i32)]) {
        if let Some(op) = self.build(false, opcode, encoding, args, fields) {
            rules::lower(self, &op);
        }
    }

    /// Writes an instruction of the host's.
    pub fn native(
        &mut self,
        opcode: Opcode,
        encoding: Option<Encoding>,
        args: &[(Role, Arg)],
        fields: &[(Field, i32)],
    ) {
        let op = self.build(true, opcode, encoding, args, fields);
        self.items.extend(op.map(Item::Op));
    }

    pub fn native_inst(&mut self, inst: Inst) {
        self.items.push(Item::Op(self.host_model.sibling(inst)));
    }

    /// Writes an instruction of the host's, whose operands are in LLVM's syntax.
    pub fn native_text(&mut self, opcode: Opcode, operands: &str) {
        match self.host_model.expand(opcode, operands, &[]) {
            Ok(op) => self.items.push(Item::Op(op)),
            Err(error) => self.refuse(error),
        }
    }

    /// Writes the host's workgroup barrier.
    pub fn barrier(&mut self) {
        match self.host_model.build_barrier() {
            Ok(ops) => self.items.extend(ops.into_iter().map(Item::Op)),
            Err(error) => self.refuse(error),
        }
    }

    /// Writes `op` with the bits that it has.
    pub fn keep(&mut self, op: &Op) {
        let decoded = || {
            decode(self.host, WaveSize::Wave64, &op.inst().encode()).ok().filter(|inst| inst.opcode() == op.opcode())
        };
        match *self.kept.entry(op.inst().key()).or_insert_with(decoded) {
            Some(inst) => self.items.push(Item::Op(op.with_inst(inst))),
            _ => self.refuse(format!("{} has no such form of it", self.host)),
        }
    }

    /// The last instruction that was written.
    pub fn last_op(&mut self) -> Option<&mut Op> {
        if let Some(Item::Op(op)) = self.items.last_mut() { Some(op) } else { None }
    }

    /// Waits until each of the host's counters is at most its count.
    pub fn wait(&mut self, counts: impl IntoIterator<Item = (Counter, u32)>) {
        wait_instructions(self.host, WaveSize::Wave64, counts).into_iter().for_each(|inst| self.native_inst(inst));
    }

    /// `dst = opcode(sources)`. Constants and scalars that the instruction cannot take go through registers.
    pub fn set(&mut self, dst: Arg, opcode: Opcode, sources: &[Arg]) {
        self.set_with(&[(Role::Dst, dst)], opcode, sources, &[]);
    }

    /// The same, with any results and fields.
    pub fn set_with(&mut self, results: &[(Role, Arg)], opcode: Opcode, sources: &[Arg], fields: &[(Field, i32)]) {
        let mut args = [(Role::Dst, EXEC); 5];
        let count = results.len() + sources.len();
        let given = results.iter().copied().chain(SOURCES.into_iter().zip(sources.iter().copied()));
        args.iter_mut().zip(given).for_each(|(slot, arg)| *slot = arg);
        let args = &mut args[..count];
        let has = |wanted| encodings(VOCABULARY, WaveSize::Wave64, opcode).any(|encoding| encoding == wanted);
        if opcode.unit().is_scalar() {
            if let [(_, first), (_, second)] = &mut args[results.len()..]
                && matches!((first.operand.value, second.operand.value), (Value::Literal(_), Value::Literal(_)))
            {
                *second = self.in_sgpr(*second);
            }
            return self.emit(opcode, Some(Encoding::Scalar), args, fields);
        }
        let is_short = matches!(results, [(_, dst)] if has_lanes(*dst) || opcode == Opcode::VReadfirstlaneB32)
            && fields.is_empty()
            && sources.len() <= 2
            && sources.iter().all(Arg::is_plain)
            && sources.get(1).is_none_or(|&second| has_lanes(second))
            && has(Encoding::E32);
        if is_short {
            return self.emit(opcode, Some(Encoding::E32), args, fields);
        }
        // The last source comes first, since a lane mask has nowhere else to go.
        let mut on_bus = None;
        for (_, source) in args[results.len()..].iter_mut().rev() {
            let value = plain(*source);
            if has_lanes(value) || matches!(value.operand.value, Value::Int(_) | Value::Float(_)) {
                continue;
            }
            let takes_bus = *on_bus.get_or_insert(value) == value;
            *source = source.holding(if takes_bus { self.in_sgpr(value) } else { self.in_vgprs(value) });
        }
        self.emit(opcode, Some(if has(Encoding::E64) { Encoding::E64 } else { Encoding::Packed }), args, fields);
    }

    /// A new vector register that holds `opcode(sources)`.
    pub fn value(&mut self, opcode: Opcode, sources: &[Arg]) -> Arg {
        self.wide_value(1, opcode, sources)
    }

    pub fn wide_value(&mut self, dwords: u32, opcode: Opcode, sources: &[Arg]) -> Arg {
        let dst = self.vgprs(dwords);
        self.set(dst, opcode, sources);
        dst
    }

    /// A new scalar register that holds `opcode(sources)`.
    pub fn scalar(&mut self, opcode: Opcode, sources: &[Arg]) -> Arg {
        let dst = self.sgprs(1);
        self.set(dst, opcode, sources);
        dst
    }

    /// A new lane mask that holds `opcode(sources)`.
    pub fn mask(&mut self, opcode: Opcode, sources: &[Arg]) -> Arg {
        let dst = self.sgprs(2);
        self.set(dst, opcode, sources);
        dst
    }

    /// Sets SCC by a scalar comparison.
    pub fn compare(&mut self, opcode: Opcode, a: Arg, b: Arg) {
        self.set_with(&[], opcode, &[a, b], &[]);
    }

    /// `chosen` in the lanes of `mask`, and `other` in the rest.
    pub fn select(&mut self, mask: Arg, chosen: Arg, other: Arg) -> Arg {
        self.value(Opcode::VCndmaskB32, &[other, chosen, mask])
    }

    pub fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    pub fn place(&mut self, label: Label) {
        self.known.clear();
        self.items.push(Item::Label(label));
    }

    pub fn branch(&mut self, opcode: Opcode, label: Label) {
        let op = self.build(true, opcode, Some(Encoding::Scalar), &[], &[]);
        self.items.extend(op.map(|op| Item::Branch(op, label)));
    }

    /// Writes `body`, which the branch `opcode` jumps over.
    pub fn unless(&mut self, opcode: Opcode, body: impl FnOnce(&mut Self)) {
        let end = self.label();
        self.branch(opcode, end);
        body(self);
        self.place(end);
    }

    /// Marks where registers are saved or restored. No value in a borrowed register can be used across that.
    pub fn mark(&mut self, item: Item) {
        self.known.clear();
        self.items.push(item);
    }

    /// Ends the launch so that any runtime notices. A trap alone falls through where there is no handler.
    pub fn fail_visibly(&mut self) {
        self.emit(Opcode::STrap, None, &[], &[(Field::Simm16, 2)]);
        let null = self.mask(Opcode::SMovB64, &[wide(0, 2)]);
        let unread = self.sgprs(1);
        self.emit(Opcode::SLoadB32, None, &[(Role::Dst, unread), (Role::Base, null)], &[]);
        self.wait([(Counter::Scalar, 0)]);
        self.emit(Opcode::SEndpgm, None, &[], &[]);
    }

    /// Loads or stores registers at a fixed offset in scratch.
    pub fn scratch(&mut self, is_load: bool, registers: Arg, offset: u32) {
        const MOST: u32 = 4095;
        for first in (0..width(registers)).step_by(4) {
            let part = registers.part(first, (width(registers) - first).min(4));
            let offset = offset + 4 * first;
            let base = (offset > MOST).then(|| (Role::Base, self.in_sgpr(imm(offset & !MOST))));
            self.scratch_access(is_load, part, base, offset & MOST);
        }
    }

    pub fn scratch_access(&mut self, is_load: bool, registers: Arg, base: Option<(Role, Arg)>, offset: u32) {
        let (direction, role) = if is_load { (Direction::Load, Role::Dst) } else { (Direction::Store, Role::Data0) };
        let args: Vec<_> = [(role, registers)].into_iter().chain(base).collect();
        let opcode = moving(Unit::VectorMemory, direction, Space::Scratch, registers);
        self.emit(opcode, None, &args, &[(Field::Offset, offset as i32)]);
    }
}
