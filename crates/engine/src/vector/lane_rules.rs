//! How moves between lanes are compiled, where the lanes are known. `cross_lane` defines them.

use wavetank_jit::{Int, Lanes, Mask};

use super::cross_lane::Permutation;
use crate::{
    ops::{Op, compile::Segment},
    wave::{CHUNKS, LANES, RowId, Scalar, Slot, slot},
};

fn known_lane(segment: &mut Segment, source: Scalar) -> Option<usize> {
    Some(segment.word(source).constant()? as usize % (16 * segment.chunks))
}

/// With no `lane`, it reads the first active one.
pub(super) fn read(segment: &mut Segment, op: &Op, lane: Option<Scalar>) -> Option<()> {
    let lane = match lane {
        Some(lane) => known_lane(segment, lane)?,
        None => segment.exec().constant()?.trailing_zeros() as usize % LANES,
    };
    let lanes = segment.all_lanes(op.src[0], lane / 16);
    let moved = if lane.is_multiple_of(16) { lanes } else { lanes.pick(lanes, |_| lane as u32 % 16) };
    segment.set(op.dst as Slot, moved.first());
    Some(())
}

pub(super) fn write(segment: &mut Segment, op: &Op) -> Option<()> {
    let lane = known_lane(segment, op.scalar(1))?;
    let value = segment.word(op.scalar(0));
    segment.set_chunk(op.dst, lane / 16, segment.builder.word(1 << (lane % 16)).mask(0), value.splat());
    Some(())
}

pub(super) fn swap_rows(segment: &mut Segment, op: &Op, group: usize) -> Option<()> {
    let exec = Some(segment.exec()).filter(|_| segment.chunks == CHUNKS)?;
    for (even, odd) in [0, 2 / group].map(|even| (even, even + group)) {
        let first = segment.all_lanes(op.dst, odd);
        let second = segment.all_lanes(op.src[0], even);
        segment.set_chunk(op.dst, odd, exec.mask(odd), second);
        segment.set_chunk(op.src[0], even, exec.mask(even), first);
    }
    Some(())
}

/// A chunk of a row as other lanes read it: with zeros in the lanes that are not `readable`.
fn as_read<'a>(segment: &Segment<'a>, row: RowId, readable: Int<'a>, chunk: usize) -> Lanes<'a> {
    readable.mask(chunk).choose(segment.all_lanes(row, chunk), segment.builder.word(0).splat())
}

pub(super) fn permute(segment: &mut Segment, op: &Op, permutation: &Permutation) -> Option<()> {
    let builder = segment.builder;
    let exec = segment.exec();
    let readable = if permutation.reads_inactive { exec.like(u64::MAX) } else { exec };
    let lanes = 16 * segment.chunks;
    let source = |lane: usize| permutation.picks[lane] as usize;
    if (0..lanes).any(|lane| (lanes..LANES).contains(&source(lane))) {
        return None;
    }
    let has_source = |&lane: &usize| source(lane) < LANES;
    let exists = builder.wide((0..lanes).filter(has_source).map(|lane| 1 << lane).sum());
    let zero = builder.word(0).splat();
    let results = builder.in_groups(segment.chunks, |chunk| {
        let sources = || (16 * chunk..16 * chunk + 16).filter(has_source).map(|lane| source(lane) / 16);
        let low = sources().min().unwrap_or(chunk);
        let high = sources().max().unwrap_or(chunk);
        let pick = |lane: u32| {
            let source = source(16 * chunk + lane as usize);
            (source % 16 + 16 * usize::from(source / 16 != low)) as u32
        };
        let picked = as_read(segment, op.src[0], readable, low).pick(as_read(segment, op.src[0], readable, high), pick);
        let [low_marks, high_marks] = [low, high].map(|from| readable.mask(from).choose(zero.like(1), zero));
        let found = exists.mask(chunk) & !low_marks.pick(high_marks, pick).lacks(1);
        sources().all(|from| from == low || from == high).then(|| (exists.mask(chunk).choose(picked, zero), found))
    });
    let (values, found): (Vec<_>, Vec<_>) = results.into_iter().collect::<Option<_>>()?;
    segment.set_lanes(op.dst, |chunk| values[chunk]);
    let enabled = exec & permutation.enabled;
    segment.set(slot::EXEC, if permutation.reads_zero { enabled } else { enabled & Mask::bits(&found) });
    Some(())
}

/// `ds_bpermute`.
pub(super) fn pull(segment: &mut Segment, op: &Op) -> Option<()> {
    let exec = segment.exec();
    let readable = if op.imm[2] == 0 { exec } else { exec.like(u64::MAX) };
    let data: Vec<_> = (0..segment.chunks).map(|chunk| as_read(segment, op.src[1], readable, chunk)).collect();
    let results = segment.builder.in_groups(segment.chunks, |chunk| {
        let sources = (segment.lanes(op.src[0], exec, chunk) + op.imm[0]) >> 2;
        let half = |half: usize| data[2 * half].pick_by(data[2 * half + 1], sources);
        if op.imm[1] < 32 { half(chunk / 2) } else { sources.lacks(32).choose(half(0), half(1)) }
    });
    segment.set_lanes(op.dst, |chunk| results[chunk]);
    Some(())
}
