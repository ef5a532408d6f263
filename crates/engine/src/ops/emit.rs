//! Collects the ops of a trace, and resolves operands to rows and slots. Every register is range-checked here.

use std::{mem::take, sync::atomic::Ordering};

use wavetank_isa::{DotSums, InlineFloat, Inst, Operand, Role, Special, Target, TargetInfo, Value, WaveSize};
use wavetank_num::{Format, Overflow, Rounding};

use super::{
    Action, Body, Bounds, Context, Flow, Kernel, Kind, Lockstep, Op, Pace, TraceKey,
    compile::{self, Profile, Sampler, Segment},
    plain_handler,
};
use crate::{
    fault::FaultKind,
    guest_memory::{PRIVATE_APERTURE, SHARED_APERTURE, own_scratch},
    mode::Mode,
    simd::{Level, Simd},
    wave::{LANES, Row, RowId, Scalar, Slot, Wave, row, slot},
};

/// The outcome of pre-decoding. An error becomes an op that raises it.
pub(crate) type Lowered<T = ()> = Result<T, FaultKind>;

pub(crate) fn unsupported(inst: &Inst) -> FaultKind {
    FaultKind::Unsupported(format!("the instruction {}", inst.name()))
}

pub(crate) fn required(inst: &Inst, role: Role) -> Lowered<Operand> {
    inst.operand(role).ok_or_else(|| FaultKind::Unsupported(format!("{} without a {role:?} operand", inst.name())))
}

fn illegal(operand: Operand, wanted: &str) -> FaultKind {
    FaultKind::IllegalInstruction(format!("{:?} stands where {wanted} is needed", operand.value))
}

/// Where a source is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arg {
    Row(RowId),
    Scalar(Scalar),
}

impl Arg {
    pub const fn constant(value: u32) -> Self {
        Self::Scalar(Scalar::constant(value))
    }

    /// One lane of a source `dwords` wide.
    pub fn lane(self, wave: &Wave, lane: usize, dwords: u8) -> u64 {
        match self {
            Self::Row(row) => wave.lane(row, lane, dwords),
            Self::Scalar(scalar) if dwords == 2 => wave.read_pair(scalar),
            Self::Scalar(scalar) => wave.read(scalar).into(),
        }
    }

    /// Every lane of a source one dword wide.
    #[inline(always)]
    pub fn row(self, wave: &Wave) -> Row {
        match self {
            Self::Row(row) => *wave.row(row),
            Self::Scalar(scalar) => Row([wave.read(scalar); LANES]),
        }
    }

    /// The second dword of a 64-bit source.
    pub fn high(self) -> Self {
        match self {
            Self::Row(row) => Self::Row(row + 1),
            Self::Scalar(Scalar { slot: slot::ZERO, constant }) => Self::constant((constant as i32 >> 31) as u32),
            Self::Scalar(Scalar { slot, .. }) => Self::Scalar(Scalar::register(slot + 1)),
        }
    }
}

struct RunAction;

impl Body for RunAction {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        let action: &Action = op.detail();
        wave.position.address = op.address;
        action(wave, cx)
    }
}

pub(crate) struct Emitter<'a> {
    kernel: &'a Kernel,
    pub info: &'static TargetInfo,
    pub level: Level,
    /// The mode that the next instruction runs in.
    pub mode: Mode,
    /// How far a wave that reaches the next instruction has come since a barrier.
    pub lockstep: Lockstep,
    pub observed: crate::observer::Events,
    pub pace: Pace,
    pub is_traced: bool,
    ops: Vec<Op>,
    address: u64,
    next_address: u64,
    next_row: RowId,
    next_slot: Slot,
    cost: u32,
    ended: bool,
    may_compile: bool,
    watches_next: bool,
    resumes_at_next: bool,
}

impl<'a> Emitter<'a> {
    pub fn new(kernel: &'a Kernel, key: TraceKey) -> Self {
        Self {
            kernel,
            info: kernel.target.info(),
            level: Level { vector: kernel.level, is_wave32: kernel.wave_size == WaveSize::Wave32 },
            mode: key.mode,
            lockstep: key.lockstep,
            observed: key.observed,
            pace: key.pace,
            is_traced: key.is_traced,
            ops: Vec::new(),
            address: key.address,
            next_address: key.address,
            next_row: row::FIRST_TEMPORARY,
            next_slot: slot::FIRST_TEMPORARY,
            cost: 0,
            ended: false,
            may_compile: kernel.compile_after.is_some() && (key.pace != Pace::Steps || !key.observed.instructions),
            watches_next: true,
            resumes_at_next: true,
        }
    }

    /// Moves on to the next instruction, which frees the temporaries.
    pub fn begin(&mut self, size: usize) {
        self.address = self.next_address;
        self.next_address = self.address.wrapping_add(size as u64);
        self.next_row = row::FIRST_TEMPORARY;
        self.next_slot = slot::FIRST_TEMPORARY;
    }

    pub fn len(&self) -> usize {
        self.ops.len()
    }

    pub fn truncate(&mut self, len: usize) {
        self.ops.truncate(len);
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    pub fn finish(mut self) -> Vec<Op> {
        compile::watch(&mut self.ops);
        self.ops
    }

    /// Ends the trace. The last op must never fall through.
    pub fn end(&mut self) {
        self.ended = true;
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn next_address(&self) -> u64 {
        self.next_address
    }

    /// The key of the code at `address`, for a wave that goes there from here.
    pub fn key(&self, address: u64) -> TraceKey {
        let lockstep = self.lockstep.after_branch(self.kernel, self.next_address, address);
        let pace = if self.observed.blocks && self.pace != Pace::Script { Pace::Blocks } else { self.pace };
        TraceKey { address, mode: self.mode, lockstep, observed: self.observed, pace, is_traced: self.is_traced }
    }

    /// What the current instruction's accesses are held to, besides their allocations.
    pub fn bounds(&self) -> Option<Bounds> {
        self.kernel.bounds.get()?.get(&self.address).cloned()
    }

    pub fn target(&self) -> Target {
        self.kernel.target
    }

    pub fn named_barriers(&self) -> u32 {
        self.kernel.descriptor.named_barriers(self.kernel.target)
    }

    pub fn has_fast_paths(&self) -> bool {
        self.kernel.has_fast_paths
    }

    pub fn has_exact_sums(&self) -> bool {
        self.kernel.has_exact_sums
    }

    pub fn f16_dot_sums(&self) -> Option<DotSums> {
        self.kernel.f16_dot_sums
    }

    /// Whether arithmetic makes a signalling NaN quiet.
    pub fn quiets_nans(&self) -> bool {
        self.mode.is_ieee() || !self.info.has_ieee_mode
    }

    /// Which remembered allocation a new memory instruction tries first.
    pub fn new_hint(&self) -> u8 {
        self.kernel.hints.fetch_add(1, Ordering::Relaxed)
    }

    pub fn is_wave32(&self) -> bool {
        self.level.is_wave32
    }

    pub fn push(&mut self, op: Op) {
        self.cost += 1;
        let is_watched = take(&mut self.watches_next);
        let is_entry = take(&mut self.resumes_at_next);
        let profile = self.may_compile.then(|| Profile::new(op.run.get(), is_watched, is_entry));
        self.ops.push(Op { address: self.address, profile, ..op });
    }

    /// Says how to compile the last op. `rule` must change no register unless it succeeds.
    pub fn compile_as(&mut self, rule: impl Fn(&mut Segment, &Op) -> Option<()> + Send + Sync + 'static) {
        if let Some(profile) = self.last_profile() {
            profile.rule = Some(Box::new(rule));
        }
    }

    /// Has `sampler` look at the last op's operands now and then, until it is compiled.
    pub fn sample_with(&mut self, sampler: Sampler) {
        if let Some(profile) = self.last_profile() {
            profile.sampler = Some(sampler);
        }
    }

    /// Says that the next op may run less often than the last, or in other lanes.
    pub fn watch_next(&mut self) {
        self.watches_next = true;
    }

    /// Says that a wave stops at the last op, and the scheduler starts it at the next.
    pub fn resume_at_next(&mut self) {
        self.resumes_at_next = true;
    }

    fn last_profile(&mut self) -> Option<&mut Profile> {
        self.ops.last_mut()?.profile.as_deref_mut()
    }

    pub fn action(&mut self, action: impl Fn(&mut Wave, &mut Context) -> Flow + Send + Sync + 'static) {
        self.charge(8);
        self.push(Op::new(plain_handler::<RunAction>()).with_detail(Box::new(action) as Action));
    }

    /// An action that only changes registers.
    pub fn effect(&mut self, effect: impl Fn(&mut Wave) + Send + Sync + 'static) {
        self.action(move |wave, _| {
            effect(wave);
            Flow::Next
        });
    }

    /// Counts work that takes as long as `ops` simple ones. Turns are measured in these, so that they repeat exactly.
    pub fn charge(&mut self, ops: u32) {
        self.cost += ops;
    }

    /// The work from the start of the trace to here.
    pub fn cost(&self) -> u32 {
        self.cost + 1
    }

    /// Rows that last until the end of the instruction.
    pub fn temporary(&mut self, dwords: u8) -> Lowered<RowId> {
        let first = self.next_row;
        self.next_row += RowId::from(dwords);
        (self.next_row <= row::V0).then_some(first).ok_or(FaultKind::Unsupported("this mix of modifiers".into()))
    }

    /// A pair of scalars that lasts until the end of the instruction.
    pub fn temporary_pair(&mut self) -> Slot {
        self.next_slot += 2;
        self.next_slot - 2
    }

    /// The first of `dwords` vector or accumulation registers.
    pub fn rows(&self, operand: Operand, dwords: u8) -> Lowered<RowId> {
        let total = self.kernel.vgprs;
        let split = self.kernel.descriptor.accum_offset(self.kernel.target).unwrap_or(total).min(total);
        let (letter, index, base) = match operand.value {
            Value::Vgpr(index) => ('v', u32::from(index), 0),
            Value::Agpr(index) => ('a', u32::from(index), split),
            _ => return Err(illegal(operand, "a vector register")),
        };
        let last = index + u32::from(dwords.max(1)) - 1;
        if base + last >= total {
            return Err(FaultKind::RegisterOutOfRange { register: format!("{letter}{last}"), allotted: total - base });
        }
        Ok(row::V0 + (base + index) as RowId)
    }

    pub fn rows_of(&self, inst: &Inst, role: Role, dwords: u8) -> Lowered<RowId> {
        self.rows(required(inst, role)?, dwords)
    }

    /// The first of `dwords` scalar registers, to be written.
    pub fn slots(&self, operand: Operand, dwords: u8) -> Lowered<Slot> {
        let first = match operand.value {
            Value::Sgpr(index) => Slot::try_from(index).ok(),
            Value::Ttmp(index) => Slot::try_from(u16::from(slot::TTMP) + index).ok(),
            Value::Special(Special::Null) => return Ok(slot::SINK),
            Value::Special(Special::VccLo) => Some(slot::VCC),
            Value::Special(Special::VccHi) => Some(slot::VCC + 1),
            Value::Special(Special::ExecLo) => Some(slot::EXEC),
            Value::Special(Special::ExecHi) => Some(slot::EXEC + 1),
            Value::Special(Special::M0) => Some(slot::M0),
            Value::Special(Special::FlatScratchLo) => Some(slot::FLAT_SCRATCH),
            Value::Special(Special::FlatScratchHi) => Some(slot::FLAT_SCRATCH + 1),
            Value::Special(Special::XnackMaskLo) => Some(slot::XNACK_MASK),
            Value::Special(Special::XnackMaskHi) => Some(slot::XNACK_MASK + 1),
            _ => None,
        };
        let fits = |first: &Slot| first.saturating_add(dwords) <= slot::ZERO;
        first.filter(fits).ok_or_else(|| illegal(operand, "a scalar register"))
    }

    pub fn slots_of(&self, inst: &Inst, role: Role, dwords: u8) -> Lowered<Slot> {
        self.slots(required(inst, role)?, dwords)
    }

    /// The registers in a lane mask.
    pub fn mask_dwords(&self) -> u8 {
        if self.is_wave32() { 1 } else { 2 }
    }

    /// A source of any sort, without its modifiers.
    pub fn source(&mut self, operand: Operand, kind: Kind) -> Lowered<Arg> {
        match operand.value {
            Value::Vgpr(_) | Value::Agpr(_) if kind != Kind::Mask => self.rows(operand, kind.dwords()).map(Arg::Row),
            _ => self.scalar(operand, kind).map(Arg::Scalar),
        }
    }

    /// A scalar source, with a constant widened as `kind` asks.
    pub fn scalar(&mut self, operand: Operand, kind: Kind) -> Lowered<Scalar> {
        let dwords = if kind == Kind::Mask { self.mask_dwords() } else { kind.dwords() };
        let bits = match operand.value {
            Value::Int(value) => value as u64,
            Value::Float(value) => inline_float(value, kind),
            Value::Literal(bits) if kind == Kind::F64 => u64::from(bits) << 32,
            Value::Literal(bits) if kind == Kind::Int64 => bits as i32 as u64,
            Value::Literal(bits) => bits.into(),
            Value::Literal64([low, high]) => u64::from(high) << 32 | u64::from(low),
            Value::Special(Special::Null) => 0,
            Value::Special(Special::SharedBase) => SHARED_APERTURE,
            Value::Special(Special::SharedLimit) => SHARED_APERTURE + u64::from(u32::MAX),
            Value::Special(Special::PrivateBase) => PRIVATE_APERTURE,
            Value::Special(Special::PrivateLimit) => PRIVATE_APERTURE + u64::from(u32::MAX),
            Value::Special(Special::ScratchBaseLo) => return Ok(Scalar::register(self.scratch_base())),
            Value::Special(Special::ScratchBaseHi) => return Ok(Scalar::register(self.scratch_base() + 1)),
            Value::Special(Special::Scc) => return Ok(Scalar::register(slot::SCC)),
            Value::Special(Special::Vccz) => return Ok(self.is_zero(slot::VCC)),
            Value::Special(Special::Execz) => return Ok(self.is_zero(slot::EXEC)),
            _ => return self.slots(operand, dwords).map(Scalar::register),
        };
        Ok(if dwords == 2 { self.wide_constant(bits) } else { Scalar::constant(bits as u32) })
    }

    pub fn scalar_of(&mut self, inst: &Inst, role: Role, kind: Kind) -> Lowered<Scalar> {
        self.scalar(required(inst, role)?, kind)
    }

    pub fn wide_constant(&mut self, bits: u64) -> Scalar {
        if bits == bits as i32 as u64 {
            return Scalar::constant(bits as u32);
        }
        let pair = self.temporary_pair();
        self.effect(move |wave| wave.set_pair(pair, bits));
        Scalar::register(pair)
    }

    fn scratch_base(&mut self) -> Slot {
        let pair = self.temporary_pair();
        self.effect(move |wave| wave.set_pair(pair, own_scratch(wave.position)));
        pair
    }

    fn is_zero(&mut self, mask: Slot) -> Scalar {
        let pair = self.temporary_pair();
        let unused = if self.is_wave32() { 32 } else { 0 };
        self.effect(move |wave| wave.set_pair(pair, u64::from(wave.pair(mask) << unused == 0)));
        Scalar::register(pair)
    }

    /// Clears the upper half of EXEC after a wave32 instruction that may have set it.
    pub fn confine_exec(&mut self, inst: &Inst) {
        let Some(dst) = inst.operand(Role::Dst).filter(|_| self.is_wave32() && !self.ended) else { return };
        let reaches = self.slots(dst, dst.dwords).is_ok_and(|first| first + dst.dwords == slot::ZERO);
        let updates_whole_exec =
            inst.opcode().arithmetic().is_some_and(|facts| facts.exec.is_some()) && dst.dwords == 2;
        if reaches || updates_whole_exec {
            self.effect(|wave| wave.set_scalar(slot::EXEC + 1, 0));
        }
    }
}

/// An integer operand of up to 32 bits sees the f32 pattern; a pair of halves has the value in its low half only.
fn inline_float(constant: InlineFloat, kind: Kind) -> u64 {
    let format = match kind {
        Kind::F16 | Kind::F16Pair => Format::F16,
        Kind::Bf16 | Kind::Bf16Pair => Format::BF16,
        _ if kind.dwords() == 2 => Format::F64,
        _ => Format::F32,
    };
    let value = match constant {
        InlineFloat::Half => 0.5,
        InlineFloat::MinusHalf => -0.5,
        InlineFloat::One => 1.0,
        InlineFloat::MinusOne => -1.0,
        InlineFloat::Two => 2.0,
        InlineFloat::MinusTwo => -2.0,
        InlineFloat::Four => 4.0,
        InlineFloat::MinusFour => -4.0,
        InlineFloat::InvTwoPi => f64::from_bits(0x3fc4_5f30_6dc9_c882),
    };
    // The published patterns of 1/(2 pi) are truncated, but for f16's 0x3118.
    format.encode(
        value,
        if format == Format::F16 { Rounding::NearestEven } else { Rounding::TowardZero },
        Overflow::Escape,
    )
}
