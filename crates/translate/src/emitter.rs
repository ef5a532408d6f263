//! What a rule writes with.
//!
//! Rules write gfx950 instructions with virtual temporaries. Each goes through the table in its turn, so one rule serves
//! every host. Rules may change SCC and M0, which are saved around them, but never VCC.

use rustc_hash::FxHashMap;
use wavetank_analysis::wait_instructions;
use wavetank_backend::ir::{Arg, Class, Kind, Op, Virtual, Virtuals};
use wavetank_isa::{
    Counter, Element, Encoding, Family, Field, Inst, InstKey, Role, Target, Value, WaveSize, assemble_line, decode,
    encodings,
};

use crate::{
    built::Built,
    mode::{self, Mode},
    operands::*,
    rules,
    scope::Scope,
    virtual_lds::Reach,
};

/// The GPU whose instructions rules are written in.
const VOCABULARY: Target = Target::Gfx950;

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
    /// Some matrix sum has been regrouped.
    pub regroups: bool,
    /// An operand's register is chosen at run time, so that none can be borrowed.
    pub forbids_spills: bool,
    guest_model: Op,
    host_model: Op,
    known: Vec<(Known, Arg)>,
    is_whole_wave: bool,
    labels: u32,
    built: Built,
    /// The host's instruction with the same bits as a guest's, if it has the same name.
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
            (model.origin, model.line) = (op.origin, op.line);
        }
        if !self.virtuals.list.is_empty() {
            self.virtuals = Virtuals::default();
        }
        self.items.clear();
        self.known.clear();
        (self.mode, self.refusal, self.forbids_spills) = (mode, None, false);
    }

    /// How many labels have been made for the function.
    pub fn label_count(&self) -> u32 {
        self.labels
    }

    pub fn family(&self) -> Family {
        self.host.info().family
    }

    pub fn is_rdna(&self) -> bool {
        self.family() != Family::Gfx9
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
        name: &str,
        encoding: Option<Encoding>,
        args: &[(Role, Arg)],
        fields: &[(Field, i32)],
    ) -> Option<Op> {
        let model = if is_native { &self.host_model } else { &self.guest_model };
        let built = self.built.like(model, name, encoding, args, fields);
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
    pub fn emit(&mut self, name: &str, encoding: Option<Encoding>, args: &[(Role, Arg)], fields: &[(Field, i32)]) {
        if let Some(op) = self.build(false, name, encoding, args, fields) {
            rules::lower(self, &op);
        }
    }

    /// Writes an instruction of the host's.
    pub fn native(&mut self, name: &str, encoding: Option<Encoding>, args: &[(Role, Arg)], fields: &[(Field, i32)]) {
        let op = self.build(true, name, encoding, args, fields);
        self.items.extend(op.map(Item::Op));
    }

    pub fn native_inst(&mut self, inst: Inst) {
        self.items.push(Item::Op(self.host_model.sibling(inst)));
    }

    pub fn native_text(&mut self, text: &str) {
        match assemble_line(self.host, WaveSize::Wave64, text) {
            Ok(inst) => self.native_inst(inst),
            Err(error) => self.refuse(error),
        }
    }

    /// Writes `op` with the bits that it has.
    pub fn keep(&mut self, op: &Op) {
        let decoded =
            || decode(self.host, WaveSize::Wave64, &op.inst().encode()).ok().filter(|it| it.name() == op.name());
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

    /// `dst = name(sources)`. Constants and scalars that the instruction cannot take go through registers.
    pub fn set(&mut self, dst: Arg, name: &str, sources: &[Arg]) {
        self.set_with(&[(Role::Dst, dst)], name, sources, &[]);
    }

    /// The same, with any results and fields.
    pub fn set_with(&mut self, results: &[(Role, Arg)], name: &str, sources: &[Arg], fields: &[(Field, i32)]) {
        let mut args = [(Role::Dst, EXEC); 5];
        let count = results.len() + sources.len();
        let given = results.iter().copied().chain(SOURCES.into_iter().zip(sources.iter().copied()));
        args.iter_mut().zip(given).for_each(|(slot, arg)| *slot = arg);
        let (args, has) =
            (&mut args[..count], |wanted| encodings(VOCABULARY, WaveSize::Wave64, name).any(|it| it == wanted));
        if name.starts_with("s_") {
            if let [(_, first), (_, second)] = &mut args[results.len()..]
                && matches!((first.operand.value, second.operand.value), (Value::Literal(_), Value::Literal(_)))
            {
                *second = self.in_sgpr(*second);
            }
            return self.emit(name, Some(Encoding::Scalar), args, fields);
        }
        let is_short = matches!(results, [(_, dst)] if has_lanes(*dst) || name == "v_readfirstlane_b32")
            && fields.is_empty()
            && sources.len() <= 2
            && sources.iter().all(Arg::is_plain)
            && sources.get(1).is_none_or(|&second| has_lanes(second))
            && has(Encoding::E32);
        if is_short {
            return self.emit(name, Some(Encoding::E32), args, fields);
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
        self.emit(name, Some(if has(Encoding::E64) { Encoding::E64 } else { Encoding::Packed }), args, fields);
    }

    /// A new vector register that holds `name(sources)`.
    pub fn value(&mut self, name: &str, sources: &[Arg]) -> Arg {
        self.wide_value(1, name, sources)
    }

    pub fn wide_value(&mut self, dwords: u32, name: &str, sources: &[Arg]) -> Arg {
        let dst = self.vgprs(dwords);
        self.set(dst, name, sources);
        dst
    }

    /// A new scalar register that holds `name(sources)`.
    pub fn scalar(&mut self, name: &str, sources: &[Arg]) -> Arg {
        let dst = self.sgprs(1);
        self.set(dst, name, sources);
        dst
    }

    /// A new lane mask that holds `name(sources)`.
    pub fn mask(&mut self, name: &str, sources: &[Arg]) -> Arg {
        let dst = self.sgprs(2);
        self.set(dst, name, sources);
        dst
    }

    /// Sets SCC by a scalar comparison.
    pub fn compare(&mut self, name: &str, a: Arg, b: Arg) {
        self.set_with(&[], name, &[a, b], &[]);
    }

    /// `chosen` in the lanes of `mask`, and `other` in the rest.
    pub fn select(&mut self, mask: Arg, chosen: Arg, other: Arg) -> Arg {
        self.value("v_cndmask_b32", &[other, chosen, mask])
    }

    /// What `compute` gives, which it is asked for only once in a stretch of code under one EXEC.
    pub fn remembered(&mut self, key: Known, compute: impl FnOnce(&mut Self) -> Arg) -> Arg {
        self.known.iter().find(|known| known.0 == key).map(|known| known.1).unwrap_or_else(|| {
            let value = compute(self);
            // A long replacement must not hold many registers for values that are cheap to make again.
            if self.known.len() == 8 {
                self.known.remove(0);
            }
            self.known.push((key, value));
            value
        })
    }

    /// A scalar operand that is no literal.
    pub fn in_sgpr(&mut self, arg: Arg) -> Arg {
        let Value::Literal(bits) = arg.operand.value else { return arg };
        self.remembered(Known::Scalar(bits), |e| e.scalar("s_mov_b32", &[arg]))
    }

    /// The value of a register operand, or of a 32-bit constant, in vector registers.
    pub fn in_vgprs(&mut self, arg: Arg) -> Arg {
        match arg.operand.value {
            Value::Vgpr(_) => plain(arg),
            Value::Literal(bits) if width(arg) == 1 => {
                self.remembered(Known::Vector(bits), |e| e.value("v_mov_b32", &[plain(arg)]))
            }
            _ => self.copy_of(arg),
        }
    }

    pub fn copy_of(&mut self, arg: Arg) -> Arg {
        let copy = self.vgprs(width(arg));
        self.copy(copy, arg);
        copy
    }

    /// Copies registers of any class and width, which may overlap. A constant fills each dword.
    pub fn copy(&mut self, dst: Arg, source: Arg) {
        let is_upward = dst.span().zip(source.span()).is_some_and(|(to, from)| to.1.first > from.1.first);
        for step in 0..width(dst) {
            let index = if is_upward { width(dst) - 1 - step } else { step };
            let (to, mut from) = (dword(dst, index), dword(source, index));
            let name = match (class(to), class(from)) {
                _ if to == from => continue,
                (Some(Class::Agpr), Some(Class::Agpr)) => "v_accvgpr_mov_b32",
                (Some(Class::Agpr), _) => "v_accvgpr_write_b32",
                (Some(Class::Vgpr), Some(Class::Agpr)) => "v_accvgpr_read_b32",
                (Some(Class::Vgpr), _) => "v_mov_b32",
                _ => "s_mov_b32",
            };
            if name == "v_accvgpr_write_b32" {
                from = self.in_sgpr(from);
            }
            self.set(to, name, &[from]);
        }
    }

    /// The bits of a one-dword source, with a constant widened as its type asks.
    pub fn bits_of(&mut self, op: &Op, role: Role) -> Arg {
        let source = plain(arg(op, role));
        constant_bits(source, element(op, role)).map_or(source, |bits| imm(bits as u32))
    }

    /// The same with `abs` and `neg` applied, after a 16-bit source has been taken from the half that it names.
    pub fn source(&mut self, op: &Op, role: Role) -> Arg {
        let (operand, mut value) = (arg(op, role).operand, self.bits_of(op, role));
        let is_packed = op.inst().operand_type(role).is_some_and(|it| it.packed);
        let is_half = !is_packed && matches!(element(op, role), Element::F16 | Element::Bf16 | Element::B16);
        if is_half && SOURCES.iter().position(|&it| it == role).is_some_and(|at| field_bit(op, Field::OpSel, at)) {
            value = self.value("v_lshrrev_b32", &[imm(16), value]);
        }
        if is_packed && (operand.abs || operand.neg) {
            self.refuse("the manual does not say what neg and abs do to this packed source");
        }
        let sign = if is_half { 1 << 15 } else { 1 << 31 };
        if operand.abs {
            value = self.value("v_and_b32", &[imm(!sign), value]);
        }
        if operand.neg { self.value("v_xor_b32", &[imm(sign), value]) } else { value }
    }

    /// The two dwords of a 64-bit source.
    pub fn halves_of(&mut self, source: Arg, element: Element) -> [Arg; 2] {
        match (constant_bits(source, element), source.operand.value) {
            (Some(bits), _) => [imm(bits as u32), imm((bits >> 32) as u32)],
            (_, Value::Special(_)) if dword(source, 1) == dword(source, 0) => {
                let copy = self.mask("s_mov_b64", &[plain(source)]);
                [0, 1].map(|index| dword(copy, index))
            }
            _ => [0, 1].map(|index| dword(source, index)),
        }
    }

    /// Replaces `bits` bits of `dst`, from `offset` on, with the low ones of `value`.
    pub fn insert(&mut self, dst: Arg, value: Arg, offset: u32, bits: u32) {
        let shifted = if offset == 0 { value } else { self.value("v_lshlrev_b32", &[imm(offset), value]) };
        self.set(dst, "v_bfi_b32", &[imm(u32::MAX >> (32 - bits) << offset), shifted, dst]);
    }

    /// Writes a 16-bit result as `op` would: into the half that it names, or else with zeros above.
    pub fn write_half(&mut self, op: &Op, value: Arg) {
        let dst = arg(op, Role::Dst);
        match reads_dst(op) {
            true => self.insert(dst, value, 16 * u32::from(field_bit(op, Field::OpSel, 3)), 16),
            false => self.set(dst, "v_and_b32", &[imm(0xffff), value]),
        }
    }

    pub fn refuse_output_modifiers(&mut self, op: &Op) {
        if field(op, Field::Clamp) | field(op, Field::Omod) != 0 {
            self.refuse("the manual does not say what clamp and output scaling do here");
        }
    }

    pub fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    pub fn place(&mut self, label: Label) {
        self.known.clear();
        self.items.push(Item::Label(label));
    }

    pub fn branch(&mut self, name: &str, label: Label) {
        let op = self.build(true, name, Some(Encoding::Scalar), &[], &[]);
        self.items.extend(op.map(|op| Item::Branch(op, label)));
    }

    /// Writes `body`, which the branch `name` jumps over.
    pub fn unless(&mut self, name: &str, body: impl FnOnce(&mut Self)) {
        let end = self.label();
        self.branch(name, end);
        body(self);
        self.place(end);
    }

    /// Marks where registers are saved or restored. No value in a borrowed register can be used across that.
    pub fn mark(&mut self, item: Item) {
        self.known.clear();
        self.items.push(item);
    }

    pub fn set_exec(&mut self, mask: Arg) {
        self.known.retain(|known| matches!(known.0, Known::Scalar(_)));
        self.set(EXEC, "s_mov_b64", &[mask]);
    }

    /// Writes `body`, which is given the present EXEC and may change it, and then restores EXEC.
    pub fn keeping_exec<T>(&mut self, body: impl FnOnce(&mut Self, Arg) -> T) -> T {
        let (saved, was_whole) = (self.mask("s_mov_b64", &[EXEC]), std::mem::take(&mut self.is_whole_wave));
        let result = body(self, saved);
        self.set_exec(saved);
        self.is_whole_wave = was_whole;
        result
    }

    /// Writes `body` for all 64 lanes.
    pub fn whole_wave<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        if self.is_whole_wave {
            return body(self);
        }
        self.keeping_exec(|e, _| {
            e.set_exec(wide(-1, 2));
            e.knowing_whole_wave(body)
        })
    }

    /// Writes `body` where all lanes are known to be active.
    pub fn knowing_whole_wave<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        let was_whole = std::mem::replace(&mut self.is_whole_wave, true);
        let result = body(self);
        self.is_whole_wave = was_whole;
        result
    }

    pub fn is_whole_wave(&self) -> bool {
        self.is_whole_wave
    }

    /// A bit of MODE that decides what to write.
    pub fn mode_bit(&mut self, index: u32) -> bool {
        self.mode.bit(index).unwrap_or_else(|| {
            self.refuse(format_args!("it depends on bit {index} of MODE, which is known only at run time"));
            false
        })
    }

    fn with_mode<T>(&mut self, bits: u32, value: u32, body: impl FnOnce(&mut Self) -> T) -> T {
        if self.mode.field(0, bits) == Some(value) {
            return body(self);
        }
        let (before, saved, which) = (self.mode, self.sgprs(1), [mode::field_immediate(0, bits)]);
        self.native("s_getreg_b32", None, &[(Role::Dst, saved)], &which);
        self.native("s_setreg_imm32_b32", None, &[(Role::Src0, Arg::value(Value::Literal(value), 1))], &which);
        self.mode.set(0, bits, Some(value));
        let result = body(self);
        self.native("s_setreg_b32", None, &[(Role::Src0, saved)], &which);
        self.mode = before;
        result
    }

    /// Writes `body` with rounding to nearest.
    pub fn rounding_to_nearest<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        self.with_mode(4, 0, body)
    }

    /// Writes `body` with rounding to nearest, and with denormals.
    pub fn with_denormals<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        self.with_mode(8, 0xf0, body)
    }

    /// An f32, or the zero of its sign if it is denormal and the mode bit `keeps` is clear.
    pub fn flushed_unless(&mut self, keeps: bool, value: Arg) -> Arg {
        if keeps {
            return value;
        }
        let exponent = self.value("v_and_b32", &[imm(0x7f80_0000), value]);
        let (is_tiny, zero) =
            (self.mask("v_cmp_eq_u32", &[imm(0), exponent]), self.value("v_and_b32", &[imm(1 << 31), value]));
        self.select(is_tiny, zero, value)
    }

    /// Ends the launch so that any runtime notices. A trap alone falls through where there is no handler.
    pub fn fail_visibly(&mut self) {
        self.emit("s_trap", None, &[], &[(Field::Simm16, 2)]);
        let (null, unread) = (self.mask("s_mov_b64", &[wide(0, 2)]), self.sgprs(1));
        self.emit("s_load_dword", None, &[(Role::Dst, unread), (Role::Base, null)], &[]);
        self.wait([(Counter::Scalar, 0)]);
        self.emit("s_endpgm", None, &[], &[]);
    }

    /// Loads or stores registers at a fixed offset in scratch.
    pub fn scratch(&mut self, is_load: bool, registers: Arg, offset: u32) {
        const MOST: u32 = 4095;
        for first in (0..width(registers)).step_by(4) {
            let (part, offset) = (registers.part(first, (width(registers) - first).min(4)), offset + 4 * first);
            let base = (offset > MOST).then(|| (Role::Base, self.in_sgpr(imm(offset & !MOST))));
            self.scratch_access(is_load, part, base, offset & MOST);
        }
    }

    pub fn scratch_access(&mut self, is_load: bool, registers: Arg, base: Option<(Role, Arg)>, offset: u32) {
        let (verb, role) = if is_load { ("load", Role::Dst) } else { ("store", Role::Data0) };
        let args: Vec<_> = [(role, registers)].into_iter().chain(base).collect();
        let name = format!("scratch_{verb}_{}", rules::dwords_suffix(width(registers)));
        self.emit(&name, None, &args, &[(Field::Offset, offset as i32)]);
    }
}
