//! The bounds check for a whole wave at once.

use super::address::Resource;
use crate::{
    SHARED_APERTURE, Wave,
    code::Op,
    schedule::Context,
    simd::{Simd, chunk_mask},
    wave::{CHUNKS, LANES, RowId, Slot},
};

/// Proof that every lane of `lanes` may access the bytes it asked for, at `base` plus its offset.
/// The active lanes that are not in `lanes` were dropped by a buffer's range check.
pub(super) struct Window<V> {
    pub base: *mut u8,
    pub offsets: [V; CHUNKS],
    pub lanes: u64,
    /// The offset of the first of `lanes`.
    pub first: u32,
}

/// One way of addressing. Source 0 is the vector address, source 1 the scalar base, source 2 a buffer's scalar
/// offset, and constant 0 the immediate offset. No window means that the general path must decide.
pub(super) trait Locate {
    /// EXEC is not zero.
    fn locate<V: Simd>(wave: &Wave, op: &Op, cx: &mut Context, size: u32, writes: bool) -> Option<Window<V>>;
}

/// Each lane of a row, plus `shift`.
#[inline(always)]
fn shifted<V: Simd>(wave: &Wave, row: RowId, shift: u32) -> [V; CHUNKS] {
    let mut offsets = [V::splat(shift); CHUNKS];
    for (chunk, offset) in offsets.iter_mut().enumerate() {
        *offset = offset.add(V::load(wave.row(row).chunk(chunk)));
    }
    offsets
}

#[inline(always)]
fn at_most<V: Simd>(offsets: &[V; CHUNKS], limit: u32) -> u64 {
    let mut lanes = 0;
    for (chunk, offset) in offsets.iter().enumerate() {
        lanes |= u64::from(offset.at_most(V::splat(limit))) << (16 * chunk);
    }
    lanes
}

/// The window onto the allocation that holds the first of `lanes`, whose addresses are `base + (row + shift)`.
#[inline(always)]
fn in_allocation<V: Simd>(
    (wave, op, cx): (&Wave, &Op, &mut Context),
    (base, shift): (u64, u32),
    lanes: u64,
    size: u32,
    writes: bool,
) -> Option<Window<V>> {
    let first = wave.row(op.src[0])[lanes.trailing_zeros() as usize % LANES].wrapping_add(shift);
    let span = cx.regions.span(op.aux, base.wrapping_add(first.into()));
    // The first lane is in the span, so these differences are small.
    let start = span.start.wrapping_sub(base) as i64;
    let last = start.wrapping_add(span.len as i64).wrapping_sub(size.into());
    let (least, most) = (start.max(0), last.min(u32::MAX.into()));
    if span.len == 0 || least > most || writes && !span.is_writable {
        return None;
    }
    let offsets = shifted(wave, op.src[0], shift.wrapping_sub(least as u32));
    let base = span.host.wrapping_offset((least - start) as isize);
    (lanes & !at_most(&offsets, (most - least) as u32) == 0).then(|| Window {
        base,
        offsets,
        lanes,
        first: first.wrapping_sub(least as u32),
    })
}

#[inline(always)]
fn immediate(op: &Op) -> u64 {
    op.imm[0] as i32 as u64
}

pub(super) struct InLds;

impl Locate for InLds {
    #[inline(always)]
    fn locate<V: Simd>(wave: &Wave, op: &Op, cx: &mut Context, size: u32, _: bool) -> Option<Window<V>> {
        let (lanes, offsets) = (wave.exec(), shifted(wave, op.src[0], op.imm[0]));
        let first = wave.row(op.src[0])[wave.first_lane()].wrapping_add(op.imm[0]);
        let limit = (cx.lds.len() as u32).checked_sub(size)?;
        (lanes & !at_most(&offsets, limit) == 0).then(|| Window { base: cx.lds.as_mut_ptr(), offsets, lanes, first })
    }
}

pub(super) struct FromBase;

impl Locate for FromBase {
    #[inline(always)]
    fn locate<V: Simd>(wave: &Wave, op: &Op, cx: &mut Context, size: u32, writes: bool) -> Option<Window<V>> {
        let base = wave.split_pair(op.src[1] as Slot).wrapping_add(immediate(op));
        in_allocation((wave, op, cx), (base, 0), wave.exec(), size, writes)
    }
}

/// 64-bit addresses whose upper halves agree. Constant 2 says whether they are flat.
pub(super) struct Wide;

impl Locate for Wide {
    #[inline(always)]
    fn locate<V: Simd>(wave: &Wave, op: &Op, cx: &mut Context, size: u32, writes: bool) -> Option<Window<V>> {
        let (highs, exec) = (wave.row(op.src[0] + 1), wave.exec());
        let high = highs[wave.first_lane()];
        let mut differing = 0;
        for chunk in 0..CHUNKS {
            differing |= chunk_mask(exec, chunk) & !V::load(highs.chunk(chunk)).equal(V::splat(high));
        }
        match u64::from(high) << 32 {
            _ if differing != 0 => None,
            SHARED_APERTURE if op.imm[2] != 0 => InLds::locate(wave, op, cx, size, writes),
            base => in_allocation((wave, op, cx), (base.wrapping_add(immediate(op)), 0), exec, size, writes),
        }
    }
}

pub(super) struct RawBuffer;

impl Locate for RawBuffer {
    #[inline(always)]
    fn locate<V: Simd>(wave: &Wave, op: &Op, cx: &mut Context, size: u32, writes: bool) -> Option<Window<V>> {
        let (resource, scalar_offset) = (Resource::read(wave, op.src[1] as Slot), wave.read(op.scalar(2)));
        let room = resource.records.checked_sub(scalar_offset).filter(|&room| resource.is_raw() && room >= size)?;
        let (offsets, exec) = (shifted::<V>(wave, op.src[0], op.imm[0]), wave.exec());
        let lanes = exec & at_most(&offsets, room - size);
        if lanes != exec {
            // A lane is partly in range if it starts in range, or wraps around into it.
            let wrapped = shifted::<V>(wave, op.src[0], op.imm[0].wrapping_add(size));
            if exec & !lanes & (at_most(&offsets, room - 1) | at_most(&wrapped, size - 1)) != 0 {
                return None;
            } else if lanes == 0 {
                return Some(Window { base: std::ptr::null_mut(), offsets, lanes, first: 0 });
            }
        }
        in_allocation((wave, op, cx), (resource.base() + u64::from(scalar_offset), op.imm[0]), lanes, size, writes)
    }
}
