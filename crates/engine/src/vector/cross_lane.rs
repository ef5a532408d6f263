//! Operations that move data between lanes, or depend on a lane's number.

use wavetank_isa::{Field, Inst, Role, Shuffle, Verb};

use super::{
    bit, lane_rules, permlane,
    recipe::{A, rows},
    rules, sources, steps,
};
use crate::{
    fault::FaultKind,
    ops::{Arg, Body, Context, Emitter, Flow, Kind, Lowered, Op, handler, plain_handler, required},
    simd::{Simd, chunk_mask, mask_to_row, store_row},
    wave::{CHUNKS, LANES, Row, RowId, Scalar, Slot, Wave, lanes_of, slot},
};

/// Marks a lane that has nothing to read, in a table of source lanes.
const NO_LANE: u32 = 1 << 31;

/// Each lane's pick from `data`, and the lanes whose pick exists and is active. The others get zero.
#[inline(always)]
pub(super) fn pick<V: Simd>(data: &Row, picks: &Row, exec: u64) -> (Row, u64) {
    let mut result = Row::ZERO;
    let mut found = 0;
    let active = mask_to_row::<V>(exec);
    for chunk in 0..CHUNKS {
        let picks = V::load(picks.chunk(chunk));
        let valid = !picks.signs() & if exec == u64::MAX { u16::MAX } else { picks.pick_from(&active).signs() };
        picks.pick_from(data).select(valid, V::splat(0)).store(result.chunk_mut(chunk));
        found |= u64::from(valid) << (16 * chunk);
    }
    (result, found)
}

/// Permutes source 0 by a fixed table, and narrows EXEC to the lanes that the instruction goes on to write: those
/// in the mask of constants 0 and 1 that found a source, or all of them if constant 2 is set. If the op has a form,
/// inactive lanes can be read.
struct FixedPermute;

impl Body for FixedPermute {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, _: &mut Context) -> Flow {
        let picks: &Row = op.detail();
        let exec = wave.exec();
        let (result, found) = pick::<V>(wave.row(op.src[0]), picks, if op.form == 0 { exec } else { u64::MAX });
        store_row::<V>(wave.row_mut(op.dst), &result, exec);
        let enabled = u64::from(op.imm[0]) | u64::from(op.imm[1]) << 32;
        wave.set_pair(slot::EXEC, exec & enabled & if op.imm[2] != 0 { u64::MAX } else { found });
        Flow::Next
    }
}

#[derive(Clone, Copy)]
pub(super) struct Permutation {
    pub picks: Row,
    pub enabled: u64,
    pub reads_zero: bool,
    pub reads_inactive: bool,
}

impl Permutation {
    /// Every active lane is written, with zero where its source is missing.
    pub fn new(source: impl Fn(u32) -> u32) -> Self {
        Self {
            picks: Row::from_fn(|lane| source(lane as u32)),
            enabled: u64::MAX,
            reads_zero: true,
            reads_inactive: false,
        }
    }

    pub fn emit(self, e: &mut Emitter, dst: RowId, source: RowId) {
        let imm = [self.enabled as u32, (self.enabled >> 32) as u32, self.reads_zero.into()];
        let form = self.reads_inactive.into();
        let op = Op { dst, src: [source; 3], imm, form, ..Op::new(handler::<FixedPermute>(e.level)) };
        e.push(op.with_detail(self.picks));
        e.compile_as(move |segment, op| lane_rules::permute(segment, op, &self));
    }
}

/// The lane that `lane` reads under a DPP control: above 63 if it has none, and `None` for a control that does not exist.
pub fn dpp_source(control: u32, lane: u32) -> Option<u32> {
    let row = lane & 48;
    let column = lane & 15;
    let count = control & 15;
    let or_none = |exists: bool, source: u32| if exists { source } else { NO_LANE };
    Some(match control {
        0..=0xff => lane & !3 | control >> (2 * (lane & 3)) & 3,
        0x101..=0x10f => or_none(column + count < 16, lane + count),
        0x111..=0x11f => or_none(column >= count, lane.wrapping_sub(count)),
        0x121..=0x12f => row | column.wrapping_sub(count) & 15,
        0x130 => or_none(lane < 63, lane + 1),
        0x134 => (lane + 1) % 64,
        0x138 => or_none(lane > 0, lane.wrapping_sub(1)),
        0x13c => (lane + 63) % 64,
        0x140 => lane ^ 15,
        0x141 => lane ^ 7,
        0x142 => or_none(lane >= 16, row.wrapping_sub(1)),
        0x143 => or_none(lane >= 32, 31),
        0x150..=0x15f => row | count,
        0x160..=0x16f => lane ^ count,
        _ => return None,
    })
}

/// The first source as DPP permutes it. The caller restores EXEC.
pub(super) fn dpp(e: &mut Emitter, inst: &Inst, source: Arg, dwords: u8) -> Lowered<Arg> {
    let mut permutation = if let Some(picks) = inst.field(Field::Dpp8) {
        Permutation::new(|lane| lane & !7 | picks as u32 >> (lane % 8 * 3) & 7)
    } else if let Some(control) = inst.field(Field::DppCtrl) {
        dpp_source(control as u32, 0)
            .ok_or_else(|| FaultKind::Unsupported(format!("the lane permutation in `{inst}`")))?;
        let is_enabled =
            |&lane: &usize| bit(inst, Field::RowMask, lane / 16) && bit(inst, Field::BankMask, lane / 4 % 4);
        Permutation {
            enabled: (0..LANES).filter(is_enabled).map(|lane| 1 << lane).sum(),
            reads_zero: inst.field(Field::BoundCtrl) == Some(1),
            ..Permutation::new(|lane| dpp_source(control as u32, lane).unwrap_or(NO_LANE))
        }
    } else {
        return Ok(source);
    };
    permutation.reads_inactive = inst.field(Field::FetchInactive) == Some(1);
    let source = steps::in_rows(e, source, dwords)?;
    let result = e.temporary(dwords)?;
    if dwords == 2 {
        Permutation { enabled: u64::MAX, reads_zero: true, ..permutation }.emit(e, result + 1, source + 1);
    }
    permutation.emit(e, result, source);
    Ok(Arg::Row(result))
}

/// The lane that `lane` reads under `ds_swizzle_b32`, within its group of 32.
pub fn swizzle_source(pattern: u32, lane: u32) -> u32 {
    let mask = pattern & 31;
    let second = pattern >> 5 & 31;
    let third = pattern >> 10 & 31;
    let own = lane & 31;
    let source = match pattern {
        0xe000.. => own.reverse_bits() >> 27 >> mask.count_ones() | own & mask,
        0xc000.. => own.wrapping_add(if third & 1 == 0 { second } else { second.wrapping_neg() }) & !mask | own & mask,
        0x8000.. => own & !3 | pattern >> (2 * (own & 3)) & 3,
        _ => (own & mask | second) ^ third,
    };
    lane & 32 | source & 31
}

/// Each lane reads source 1 from the lane whose byte address, plus constant 0, is in source 0. Constant 1 has
/// the bits of a lane's number that this decides, and constant 2 lets inactive lanes be read.
struct Pull;

impl Body for Pull {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, _: &mut Context) -> Flow {
        let addresses = wave.row(op.src[0]);
        let exec = wave.exec();
        let mut picks = Row::ZERO;
        for lane in 0..LANES {
            picks[lane] = (addresses[lane].wrapping_add(op.imm[0]) >> 2) & op.imm[1] | lane as u32 & !op.imm[1];
        }
        let (result, _) = pick::<V>(wave.row(op.src[1]), &picks, if op.imm[2] == 0 { exec } else { u64::MAX });
        store_row::<V>(wave.row_mut(op.dst), &result, exec);
        Flow::Next
    }
}

fn last_lane(e: &Emitter) -> u32 {
    if e.is_wave32() { 31 } else { 63 }
}

/// The permutes that use the LDS crossbar but not its memory.
pub(crate) fn lower_lds_permute(e: &mut Emitter, inst: &Inst, shuffle: Shuffle) -> Lowered {
    let dst = e.rows_of(inst, Role::Dst, 1)?;
    let address = e.rows_of(inst, Role::Addr, 1)?;
    let offset = inst.field(Field::Offset).unwrap_or(0) as u32;
    if shuffle == Shuffle::Swizzle {
        Permutation::new(|lane| swizzle_source(offset, lane)).emit(e, dst, address);
        return Ok(());
    }
    let data = e.rows_of(inst, Role::Data0, 1)?;
    let last_lane = last_lane(e).min(e.info.permute_lanes - 1);
    if matches!(shuffle, Shuffle::Pull | Shuffle::PullInactive) {
        let imm = [offset, last_lane, (shuffle == Shuffle::PullInactive).into()];
        e.push(Op { dst, src: [address, data, 0], imm, ..Op::new(handler::<Pull>(e.level)) });
        e.compile_as(lane_rules::pull);
        return Ok(());
    }
    let pushed = e.temporary(1)?;
    e.effect(move |wave| {
        *wave.row_mut(pushed) = Row::ZERO;
        for lane in lanes_of(wave.exec()) {
            let to = wave.row(address)[lane].wrapping_add(offset) >> 2 & last_lane | lane as u32 & !last_lane;
            wave.row_mut(pushed)[to as usize] = wave.row(data)[lane];
        }
    });
    steps::copy(e, dst, Arg::Row(pushed), 1)
}

/// Copies one lane of a row to a scalar: the lane in source 1, masked by constant 2, or else the first active one.
struct ReadLane<const FIRST: bool>;

impl<const FIRST: bool> Body for ReadLane<FIRST> {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, _: &mut Context) -> Flow {
        let lane = if FIRST { wave.first_lane() } else { (wave.read(op.scalar(1)) & op.imm[2]) as usize % LANES };
        wave.set_scalar(op.dst as Slot, wave.row(op.src[0])[lane]);
        Flow::Next
    }
}

struct WriteLane;

impl Body for WriteLane {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, _: &mut Context) -> Flow {
        let lane = (wave.read(op.scalar(1)) & op.imm[2]) as usize % LANES;
        wave.row_mut(op.dst)[lane] = wave.read(op.scalar(0));
        Flow::Next
    }
}

/// Exchanges the odd groups of `GROUP` chunks in the destination with the even ones in source 0.
struct SwapRows<const GROUP: usize>;

impl<const GROUP: usize> Body for SwapRows<GROUP> {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, _: &mut Context) -> Flow {
        let exec = wave.exec();
        for even in [0, 2 / GROUP] {
            let odd = even + GROUP;
            let first = V::load(wave.row(op.dst).chunk(odd));
            let second = V::load(wave.row(op.src[0]).chunk(even));
            second.select(chunk_mask(exec, odd), first).store(wave.row_mut(op.dst).chunk_mut(odd));
            first.select(chunk_mask(exec, even), second).store(wave.row_mut(op.src[0]).chunk_mut(even));
        }
        Flow::Next
    }
}

fn read_lane(e: &mut Emitter, inst: &Inst, lane: Option<Scalar>) -> Lowered {
    let dst = e.slots_of(inst, Role::Dst, 1)?;
    match e.source(required(inst, Role::Src0)?, Kind::Int32)? {
        Arg::Scalar(value) => e.effect(move |wave| wave.set_scalar(dst, wave.read(value))),
        Arg::Row(row) => {
            let run =
                if lane.is_some() { plain_handler::<ReadLane<false>>() } else { plain_handler::<ReadLane<true>>() };
            let op = Op { dst: dst.into(), src: [row; 3], ..Op::new(run) };
            e.push(with_lane(e, op, lane.unwrap_or(Scalar::constant(0))));
            e.compile_as(move |segment, op| lane_rules::read(segment, op, lane));
        }
    }
    Ok(())
}

fn with_lane(e: &Emitter, op: Op, lane: Scalar) -> Op {
    op.with_scalar(1, lane).with_scalar(2, Scalar::constant(last_lane(e)))
}

/// Counts the set bits of source 0 that stand for lower lanes, among the lower or the upper 32.
pub(super) fn count_below(e: &mut Emitter, inst: &Inst) -> Lowered {
    let first = if inst.opcode().verb() == Some(Verb::MbcntHi) { 32 } else { 0 };
    let below = Row::from_fn(|lane| (!(u64::MAX << lane) >> first) as u32);
    let dst = e.rows_of(inst, Role::Dst, 1)?;
    let masks = steps::table(e, below)?;
    let [bits, addend, _] = sources(e, inst, [Kind::Int32, Kind::Int32, Kind::None])?;
    let count =
        rows!(e.level, [A] |bits: u32, sum: u32, mask: u32| -> u32 { (bits & mask).count_ones().wrapping_add(sum) });
    let count = count.compiled_as(|bits, sum, mask| rules::count_ones(bits & mask) + sum);
    count.emit(e, dst, &[bits, addend, Arg::Row(masks)])
}

pub(super) fn swap(e: &mut Emitter, inst: &Inst) -> Lowered {
    let first = e.rows_of(inst, Role::Dst, 1)?;
    let second = e.rows_of(inst, Role::Src0, 1)?;
    let held = e.temporary(1)?;
    steps::copy(e, held, Arg::Row(first), 1)?;
    steps::copy(e, first, Arg::Row(second), 1)?;
    steps::copy(e, second, Arg::Row(held), 1)
}

pub(super) fn swap_halves(e: &mut Emitter, inst: &Inst) -> Lowered {
    let operands = [required(inst, Role::Dst)?, required(inst, Role::Src0)?];
    let offsets = operands.map(|operand| 16 * u32::from(operand.high));
    let rows = [e.rows(operands[0], 1)?, e.rows(operands[1], 1)?];
    let first = steps::extract(e, Arg::Row(rows[0]), offsets[0], 16, false)?;
    let second = steps::extract(e, Arg::Row(rows[1]), offsets[1], 16, false)?;
    steps::insert(e, rows[0], second, offsets[0], 16, Arg::Row(rows[0]))?;
    steps::insert(e, rows[1], first, offsets[1], 16, Arg::Row(rows[1]))
}

fn write_lane(e: &mut Emitter, inst: &Inst) -> Lowered {
    let value = e.scalar_of(inst, Role::Src0, Kind::Int32)?;
    let lane = e.scalar_of(inst, Role::Src1, Kind::Int32)?;
    let op = Op { dst: e.rows_of(inst, Role::Dst, 1)?, ..Op::new(plain_handler::<WriteLane>()) };
    e.push(with_lane(e, op.with_scalar(0, value), lane));
    e.compile_as(lane_rules::write);
    Ok(())
}

fn swap_rows<const GROUP: usize>(e: &mut Emitter, inst: &Inst) -> Lowered {
    let dst = e.rows_of(inst, Role::Dst, 1)?;
    let src = [e.rows_of(inst, Role::Src0, 1)?; 3];
    e.push(Op { dst, src, ..Op::new(handler::<SwapRows<GROUP>>(e.level)) });
    e.compile_as(|segment, op| lane_rules::swap_rows(segment, op, GROUP));
    Ok(())
}

/// The shuffles of the vector unit.
pub(super) fn lower(e: &mut Emitter, inst: &Inst, shuffle: Shuffle) -> Lowered {
    match shuffle {
        Shuffle::ReadFirst => read_lane(e, inst, None),
        Shuffle::Read => {
            let lane = e.scalar_of(inst, Role::Src1, Kind::Int32)?;
            read_lane(e, inst, Some(lane))
        }
        Shuffle::Write => write_lane(e, inst),
        Shuffle::SwapRows => swap_rows::<1>(e, inst),
        Shuffle::SwapHalves => swap_rows::<2>(e, inst),
        _ => permlane::lower(e, inst, shuffle),
    }
}
