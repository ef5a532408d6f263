//! How accesses are compiled. Guards prove that every lane, active or not, follows a pattern and lies within bounds, so
//! the whole access is a few plain moves.

use std::mem::offset_of;

use wavetank_isa::buffer::{ResourceLayout, bits};
use wavetank_jit::{Base, Condition, Int, Lanes, Mask, Place, Shape};

use super::{Addressing, Element, Route, Transfer, known_lds, pattern::Pattern};
use crate::{
    guest_memory::{JournalEntry, RegionCache, Span},
    observer::Space,
    ops::{
        Context, Op,
        compile::{Segment, Store},
    },
    wave::{LANES, Row, RowId, Scalar, Slot, Wave, row},
};

/// The first offset of each run of lanes that follows the pattern.
struct Anchors<'a> {
    each: Vec<Int<'a>>,
    least: Int<'a>,
    most: Int<'a>,
}

/// One active lane of a row, in every lane.
fn spread<'a>(segment: &mut Segment<'a>, row: RowId, lane: usize) -> Lanes<'a> {
    let exec = segment.exec();
    let lanes = segment.lanes(row, exec, lane / 16);
    let moved = if lane.is_multiple_of(16) { lanes } else { lanes.pick(lanes, |_| lane as u32 % 16) };
    moved.first().splat()
}

fn anchors<'a>(segment: &mut Segment<'a>, row: RowId, pattern: Pattern) -> Anchors<'a> {
    const EITHER_OR_DIFFERENCE: u8 = 0xf6;
    let builder = segment.builder;
    let exec = segment.exec();
    let Pattern { stride, is_by_chunk, lone_lane } = pattern;
    let offsets: Vec<_> = match lone_lane {
        Some(lane) => vec![spread(segment, row, lane)],
        None => (0..segment.chunks).map(|chunk| segment.lanes(row, exec, chunk)).collect(),
    };
    let firsts = &offsets[..if is_by_chunk { offsets.len() } else { 1 }];
    let mut strays = builder.word(0).splat();
    for (chunk, &lanes) in offsets.iter().enumerate() {
        let before = if is_by_chunk { 0 } else { 16 * chunk as u32 };
        let start = lanes - builder.table(|lane| (before + lane) * stride);
        let first = firsts[chunk % firsts.len()].splat_first();
        strays = match strays.constant() {
            _ if start == first => strays,
            Some(0) => start ^ first,
            _ => strays.logic(start, first, EITHER_OR_DIFFERENCE),
        };
    }
    segment.guard(Mask::bits(&[strays.is(Condition::NotEqual, strays.like(0))]).is_zero());
    let extreme =
        |is_greater| firsts[1..].iter().fold(firsts[0], |a, &b| a.extreme(b, is_greater, false)).first().widened();
    Anchors {
        each: builder.in_groups(firsts.len(), |chunk| firsts[chunk].first()),
        least: extreme(false),
        most: extreme(true),
    }
}

/// The host's address for `address`, given that `size` bytes from it lie in the allocation that `op` used last.
fn in_allocation<'a>(segment: &mut Segment<'a>, op: &Op, address: Int<'a>, size: Int<'a>, writes: bool) -> Int<'a> {
    let span = offset_of!(Context, regions) + RegionCache::offset_of(op.aux);
    let len = if writes { offset_of!(Span, writable_len) } else { offset_of!(Span, len) };
    let [start, len, host] =
        [offset_of!(Span, start), len, offset_of!(Span, host)].map(|at| segment.context(span + at));
    let within = address - start;
    segment.guard(within.is(Condition::Below, len));
    segment.guard((within + size).is(Condition::NotAbove, len));
    segment.will_touch(within + host, size, writes);
    within + host
}

/// Adds `size` bytes from a guest address to a traced launch's footprint.
fn mark<'a>(segment: &mut Segment<'a>, address: Int<'a>, size: u32, stores: bool) {
    let builder = segment.builder;
    let entry = segment.advance(offset_of!(Context, regions.journal.next), size_of::<JournalEntry>());
    segment.guard(entry.is(Condition::Below, segment.context(offset_of!(Context, regions.journal.end))));
    let lane = |lane: u32| builder.word(1 << lane).mask(0);
    let rest = builder.table(|lane| if lane == 2 { size } else { stores.into() });
    let value = lane(0).choose(address.low().splat(), lane(1).choose(address.high().splat(), rest));
    segment.store(Store {
        address: entry,
        offset: 0,
        shape: Shape::Dwords,
        value,
        mask: builder.word(u32::MAX).mask(0),
    });
}

/// The host's address and a displacement for each chunk.
fn locate<'a>(
    segment: &mut Segment<'a>,
    op: &Op,
    transfer: Transfer,
    pattern: Pattern,
    is_marked: bool,
) -> Option<Vec<(Int<'a>, i32)>> {
    let builder = segment.builder;
    let offset = transfer.offset;
    let lanes = if pattern.is_by_chunk { 16 } else { 16 * segment.chunks as u32 };
    let reach = u64::from((lanes - 1) * pattern.stride + transfer.reach());
    let (Addressing::Lds { address: row }
    | Addressing::Wide { address: row, .. }
    | Addressing::Based { offsets: row, .. }
    | Addressing::Buffer { offsets: row, .. }
    | Addressing::Scratch { offsets: row, .. }) = transfer.addressing;
    let Anchors { each, least, most } = anchors(segment, row, pattern);
    // The bytes that must be left after the greatest anchor, where the immediate offset is part of a range check.
    let needed = u64::try_from(offset).ok().map(|offset| builder.wide(offset + reach));
    let base = match transfer.addressing {
        Addressing::Scratch { .. } | Addressing::Buffer { index: Some(_), .. } => return None,
        Addressing::Lds { .. } => {
            let len = segment.context(offset_of!(Context, lds_extent.bytes));
            segment.guard((len - most).is(Condition::NotLess, needed?));
            None
        }
        Addressing::Wide { address, .. } => {
            let high = anchors(segment, address + 1, Pattern { stride: 0, is_by_chunk: false, ..pattern });
            Some(high.most << 32)
        }
        Addressing::Based { base, .. } => Some(segment.split_pair(Scalar::register(base))),
        Addressing::Buffer { resource, layout, scalar_offset, .. } => {
            let [low, high, records, flags] = [0, 1, 2, 3].map(|at| segment.word(Scalar::register(resource + at)));
            let raw = layout.raw_test();
            segment.guard((flags & u64::from(raw.tested)).is(Condition::Equal, builder.word(raw.wanted)));
            let records = if layout == ResourceLayout::Cdna5 {
                // Without its top bits, the size can only be too small.
                let base_bits = u64::from(bits::CDNA5_BASE_HIGH.count_ones());
                high.joined(records) >> base_bits
            } else {
                segment.guard((flags & u64::from(raw.format)).is(Condition::NotEqual, builder.word(0)));
                records.widened()
            };
            let scalar_offset = segment.word(scalar_offset);
            segment.guard((records - scalar_offset - most).is(Condition::NotLess, needed?));
            Some(low.joined(high & u64::from(layout.base_high())) + scalar_offset)
        }
    };
    let (host, displacement) = match base {
        None => (segment.context(offset_of!(Context, lds_extent.start)), offset),
        Some(base) => {
            // The pattern was only tested modulo 2^32.
            segment.guard(most.low().is(Condition::NotAbove, builder.word(u32::MAX - (lanes - 1) * pattern.stride)));
            let first = base + least + offset as u64;
            let writes = transfer.route == Route::Store;
            let size = if pattern.is_by_chunk { most - least + reach } else { builder.wide(reach) };
            let host = in_allocation(segment, op, first, size, writes);
            for &anchor in each.iter().filter(|_| is_marked) {
                mark(segment, base + anchor + offset as u64, reach as u32, writes);
            }
            if !pattern.is_by_chunk {
                return Some(
                    (0..segment.chunks as u32).map(|chunk| (host, (16 * chunk * pattern.stride) as i32)).collect(),
                );
            }
            (host - least, 0)
        }
    };
    Some(builder.in_groups(segment.chunks, |chunk| {
        let before = if pattern.is_by_chunk { 0 } else { 16 * chunk as u32 * pattern.stride };
        (host + each[chunk % each.len()], displacement + before as i32)
    }))
}

/// From consecutive vectors of memory, to a register for each dword of a lane.
fn separate<'a>(vectors: &[Lanes<'a>]) -> Vec<Lanes<'a>> {
    if vectors.len() == 1 {
        return vectors.to_vec();
    }
    let [evens, odds] = [0, 1].map(|parity| {
        separate(&vectors.chunks(2).map(|pair| pair[0].pick(pair[1], |lane| 2 * lane + parity)).collect::<Vec<_>>())
    });
    evens.into_iter().zip(odds).flat_map(<[_; 2]>::from).collect()
}

/// The reverse.
fn interleave<'a>(registers: &[Lanes<'a>]) -> Vec<Lanes<'a>> {
    if registers.len() == 1 {
        return registers.to_vec();
    }
    let [evens, odds] =
        [0, 1].map(|parity| interleave(&registers[parity..].iter().copied().step_by(2).collect::<Vec<_>>()));
    let zip =
        |(even, odd): (Lanes<'a>, Lanes<'a>)| [0, 8].map(|half| even.pick(odd, |lane| half + lane / 2 + lane % 2 * 16));
    evens.into_iter().zip(odds).flat_map(zip).collect()
}

pub(super) fn transfer(segment: &mut Segment, op: &Op, transfer: Transfer, is_marked: bool) -> Option<()> {
    // Only a full wave touches all that its pattern spans.
    if is_marked && (!segment.exec()).constant() != Some(0) {
        return None;
    }
    let mut lone_lane = None;
    if segment.workgroup().is_some() {
        if let Addressing::Lds { address } = transfer.addressing {
            return known_lds::transfer(segment, transfer, address);
        }
        match segment.exec().constant() {
            Some(0) => return Some(()),
            // One value for all lanes is loaded as a whole dword.
            Some(lanes) if lanes.is_power_of_two() && (transfer.route == Route::Store || transfer.run_size() >= 4) => {
                lone_lane = Some(lanes.ilog2() as usize);
            }
            _ => {}
        }
    }
    let pattern = match lone_lane {
        Some(_) => Pattern { stride: 0, is_by_chunk: false, lone_lane },
        None => transfer.usual_pattern(op)?,
    };
    let space = if matches!(transfer.addressing, Addressing::Lds { .. }) { Space::Lds } else { Space::Global };
    segment.will_access(space, transfer.route == Route::Store);
    let places = locate(segment, op, transfer, pattern, is_marked)?;
    let builder = segment.builder;
    let exec = segment.exec();
    let dwords = transfer.run_size().div_ceil(4) as i32;
    let (shape, runs) = match transfer.element {
        Element::U8 => (Shape::U8, vec![0]),
        Element::I8 => (Shape::I8, vec![0]),
        Element::U16 => (Shape::U16, vec![0]),
        Element::I16 => (Shape::I16, vec![0]),
        Element::Dwords(_) => (Shape::Dwords, vec![0]),
        Element::Pair { gap, .. } => (Shape::Dwords, vec![0, gap]),
    };
    if let (Route::Store, Some(lane)) = (transfer.route, lone_lane) {
        let (address, at) = places[0];
        for dword in 0..dwords {
            let value = spread(segment, transfer.data + dword as RowId, lane);
            segment.store(Store { address, offset: at + 4 * dword, shape, value, mask: builder.word(1).mask(0) });
        }
        return Some(());
    }
    if transfer.route == Route::Store {
        builder.in_groups(segment.chunks, |chunk| {
            let (address, at) = places[chunk];
            let ones = (1 << dwords) - 1;
            let data: Vec<_> =
                (0..dwords).map(|dword| segment.lanes(transfer.data + dword as RowId, exec, chunk)).collect();
            for (part, vector) in (0..).zip(interleave(&data)) {
                let lanes = exec >> (16 * chunk as u64 + 16 * part as u64 / dwords as u64);
                let mask = if dwords == 1 { exec.mask(chunk) } else { (lanes.deposit(0xffff / ones) * ones).mask(0) };
                segment.store(Store { address, offset: at + 64 * part, shape, value: vector, mask });
            }
        });
        return Some(());
    }
    let loaded = builder.in_groups(segment.chunks, |chunk| {
        let (address, at) = places[chunk];
        let run = |&run: &i32| {
            let load = |step: i32, shape| {
                (0..dwords).map(|part| builder.load(address, at + run + step * part, shape)).collect::<Vec<_>>()
            };
            match pattern.stride {
                0 => load(4, None),
                4 => load(4, Some(shape)),
                _ => separate(&load(64, Some(shape))),
            }
        };
        runs.iter().flat_map(run).collect::<Vec<_>>()
    });
    (0..loaded[0].len())
        .for_each(|index| segment.set_lanes(transfer.data + index as RowId, |chunk| loaded[chunk][index]));
    Some(())
}

/// A scratch access at one offset for all lanes, which moves whole rows.
pub(super) fn spill(
    segment: &mut Segment,
    Transfer { addressing, offset, element, route, data }: Transfer,
) -> Option<()> {
    let (Addressing::Scratch { base, offsets: row::ZERO }, Element::Dwords(dwords), Route::Load | Route::Store) =
        (addressing, element, route)
    else {
        return None;
    };
    // The waves of a whole workgroup would share one scratch.
    if segment.workgroup().is_some() {
        return None;
    }
    segment.will_access(Space::Scratch, route == Route::Store);
    let builder = segment.builder;
    let exec = segment.exec();
    let at = segment.word(base) + offset as u64;
    let in_wave = |offset: usize| builder.get_wide(Place { base: Base::Wave, offset: offset as i32 });
    let start = in_wave(offset_of!(Wave, scratch_extent.start));
    let len = in_wave(offset_of!(Wave, scratch_extent.bytes));
    let row_bytes = size_of::<Row>() as i32;
    let first = at.widened() << u64::from(LANES.ilog2());
    segment.guard((at & 3).is_zero());
    segment.guard((first + (row_bytes * i32::from(dwords)) as u64).is(Condition::NotAbove, len));
    let address = start + first;
    for dword in 0..dwords {
        let row = data + RowId::from(dword);
        let at = |chunk| row_bytes * i32::from(dword) + 64 * chunk as i32;
        if route == Route::Load {
            segment.set_lanes(row, |chunk| builder.load(address, at(chunk), Some(Shape::Dwords)));
        } else {
            builder.in_groups(segment.chunks, |chunk| {
                builder.store(address, at(chunk), Shape::Dwords, segment.lanes(row, exec, chunk), exec.mask(chunk));
            });
        }
    }
    Some(())
}

pub(super) fn scalar_load(segment: &mut Segment, op: &Op, dwords: u8, is_marked: bool) -> Option<()> {
    segment.will_access(Space::Global, false);
    let address = segment.split_pair(Scalar::register(op.src[0] as Slot)) + segment.word(op.scalar(2));
    let address = (address + op.imm[0] as i32 as u64) & !3;
    let size = segment.builder.wide(4 * u64::from(dwords));
    let host = in_allocation(segment, op, address, size, false);
    if is_marked {
        mark(segment, address, 4 * u32::from(dwords), false);
    }
    for dword in 0..dwords {
        let value = segment.load_word(host, 4 * i32::from(dword));
        segment.set(op.dst as Slot + dword, value);
    }
    Some(())
}
