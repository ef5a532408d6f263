//! The bounds check for a whole wave at once.
//!
//! Each test first asks about all lanes, which needs no lane masks, and only then about the active ones.

use wavetank_isa::buffer::{MASKED_OFFSETS, ResourceLayout};

use super::{Addressing, resource};
use crate::{
    fault::AccessKind,
    guest_memory::SHARED_APERTURE,
    ops::{Context, Op},
    simd::{Simd, chunk_mask},
    wave::{LANES, Row, RowId, Scalar, Slot, Wave},
};

/// Offsets stay below this, so that no run of them wraps around.
const MOST_OFFSET: u32 = u32::MAX - 1024;

/// Proof that the bytes asked for may be accessed at `base` plus *any* of the context's offsets, unless `lanes` is
/// empty. Those of `lanes` are the lanes' own; the other active lanes were dropped by a buffer's range check.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub base: *mut u8,
    pub lanes: u64,
    /// Other threads may be using those bytes.
    pub is_shared: bool,
}

/// One way of addressing. Source 0 is the vector address, source 1 the scalar base, source 2 a buffer's scalar
/// offset, and constant 0 the immediate offset. No window means that the general path must decide.
pub(super) trait Locate {
    const IS_GLOBAL: bool = true;

    /// EXEC is not zero.
    fn locate<V: Simd>(wave: &Wave, op: &Op, cx: &mut Context, size: u32, kind: AccessKind) -> Option<Window>;
}

/// Which [`Locate`] serves an op.
#[derive(Clone, Copy)]
pub(super) enum Locator {
    InLds,
    Wide,
    FromBase,
    RawBuffer,
}

impl Locator {
    /// The one for `addressing`, if there is any. It puts the operands in `op` where that expects them.
    pub fn prepare(op: &mut Op, addressing: Addressing, offset: i32) -> Option<Self> {
        op.imm[0] = offset as u32;
        match addressing {
            Addressing::Lds { address } => {
                op.src[0] = address;
                Some(Self::InLds)
            }
            Addressing::Wide { address, is_flat } => {
                op.src[0] = address;
                op.imm[2] = is_flat.into();
                Some(Self::Wide)
            }
            Addressing::Based { base, offsets } => {
                op.src[0] = offsets;
                op.set_scalar(1, Scalar::register(base));
                Some(Self::FromBase)
            }
            Addressing::Buffer { resource, layout, scalar_offset, index: None, offsets } => {
                op.src[0] = offsets;
                op.form = layout as u8;
                op.set_scalar(1, Scalar::register(resource));
                op.set_scalar(2, scalar_offset);
                Some(Self::RawBuffer)
            }
            Addressing::Buffer { .. } | Addressing::Scratch { .. } => None,
        }
    }
}

/// A register's lanes, each plus a constant.
#[derive(Clone, Copy)]
struct Offsets<'a> {
    row: &'a Row,
    shift: u32,
}

impl<'a> Offsets<'a> {
    #[inline(always)]
    fn new(wave: &'a Wave, row: RowId, shift: u32) -> Self {
        Self { row: wave.row(row), shift }
    }

    #[inline(always)]
    fn chunk<V: Simd>(self, chunk: usize) -> V {
        V::load(self.row.chunk(chunk)).add(V::splat(self.shift))
    }

    #[inline(always)]
    fn first_of(self, lanes: u64) -> u32 {
        self.row[lanes.trailing_zeros() as usize % LANES].wrapping_add(self.shift)
    }

    #[inline(always)]
    fn all_at_most<V: Simd>(self, limit: u32) -> bool {
        let low = self.chunk::<V>(0).max(self.chunk(1));
        let greatest = if V::CHUNKS > 2 { low.max(self.chunk::<V>(2).max(self.chunk(3))) } else { low };
        greatest.at_most(V::splat(limit)) == u16::MAX
    }

    #[inline(always)]
    fn at_most<V: Simd>(self, limit: u32) -> u64 {
        let mut lanes = 0;
        for chunk in 0..V::CHUNKS {
            lanes |= u64::from(self.chunk::<V>(chunk).at_most(V::splat(limit))) << (16 * chunk);
        }
        lanes
    }

    /// The lanes whose offset is at most `size` past that of the lane before.
    #[inline(always)]
    fn following<V: Simd>(self, size: u32) -> u64 {
        let mut lanes = 0;
        for chunk in 0..V::CHUNKS {
            let first = (16 * chunk).max(1);
            let [earlier, later] = [first - 1, first].map(|lane| self.row.0[lane..].first_chunk().expect("it fits"));
            lanes |= u64::from(V::load(later).sub(V::load(earlier)).at_most(V::splat(size))) << first;
        }
        lanes
    }

    /// Checks `lanes` against `limit`. Any other lane that exceeds it is given the first one's offset.
    #[inline(always)]
    fn window<V: Simd>(self, to: &mut Row, base: *mut u8, lanes: u64, limit: u32) -> Option<Window> {
        if self.all_at_most::<V>(limit) {
            for chunk in 0..V::CHUNKS {
                self.chunk::<V>(chunk).store(to.chunk_mut(chunk));
            }
        } else if lanes & !self.at_most::<V>(limit) == 0 {
            for chunk in 0..V::CHUNKS {
                let first = V::splat(self.first_of(lanes));
                self.chunk::<V>(chunk).select(chunk_mask(lanes, chunk), first).store(to.chunk_mut(chunk));
            }
        } else {
            return None;
        }
        Some(Window { base, lanes, is_shared: false })
    }

    /// The window onto the allocation that holds the first of `lanes`, when these offsets count from `base`.
    #[inline(always)]
    fn in_allocation<V: Simd>(
        self,
        op: &Op,
        cx: &mut Context,
        base: u64,
        lanes: u64,
        size: u32,
        kind: AccessKind,
    ) -> Option<Window> {
        let span = cx.regions.span(op.aux, base.wrapping_add(self.first_of(lanes).into()));
        // Unless the span is empty the first lane is in it, so these differences are small.
        let start = span.start.wrapping_sub(base) as i64;
        let last = start.wrapping_add(span.len as i64).wrapping_sub(size.into());
        let least = start.max(0);
        let most = last.min(MOST_OFFSET.into());
        if least > most || kind != AccessKind::Load && span.writable_len == 0 {
            return None;
        }
        // An atomic's alignment is then the same for the guest and the host.
        if kind == AccessKind::Atomic && !(span.start ^ span.host.addr() as u64).is_multiple_of(8) {
            return None;
        }
        let within = Self { shift: self.shift.wrapping_sub(least as u32), ..self };
        let host = span.host.wrapping_offset(least.wrapping_sub(start) as isize);
        let window = within.window::<V>(&mut cx.offsets, host, lanes, (most - least) as u32)?;
        if let Some(marks) = cx.regions.marks() {
            marks.lanes(kind, base.wrapping_add(least as u64), &cx.offsets, [lanes, self.following::<V>(size)], size);
        }
        Some(Window { is_shared: !span.is_exclusive, ..window })
    }
}

#[inline(always)]
fn immediate(op: &Op) -> u64 {
    op.imm[0] as i32 as u64
}

pub(super) struct InLds;

impl Locate for InLds {
    const IS_GLOBAL: bool = false;

    #[inline(always)]
    fn locate<V: Simd>(wave: &Wave, op: &Op, cx: &mut Context, size: u32, _: AccessKind) -> Option<Window> {
        let limit = (cx.lds.len() as u32).checked_sub(size)?;
        Offsets::new(wave, op.src[0], op.imm[0]).window::<V>(&mut cx.offsets, cx.lds.as_mut_ptr(), wave.exec(), limit)
    }
}

pub(super) struct FromBase;

impl Locate for FromBase {
    #[inline(always)]
    fn locate<V: Simd>(wave: &Wave, op: &Op, cx: &mut Context, size: u32, kind: AccessKind) -> Option<Window> {
        let base = wave.split_pair(op.src[1] as Slot).wrapping_add(immediate(op));
        Offsets::new(wave, op.src[0], 0).in_allocation::<V>(op, cx, base, wave.exec(), size, kind)
    }
}

/// 64-bit addresses whose upper halves agree. Constant 2 says whether they are flat.
pub(super) struct Wide;

impl Locate for Wide {
    #[inline(always)]
    fn locate<V: Simd>(wave: &Wave, op: &Op, cx: &mut Context, size: u32, kind: AccessKind) -> Option<Window> {
        let exec = wave.exec();
        let high = wave.row(op.src[0] + 1)[wave.first_lane()];
        let differences = Offsets::new(wave, op.src[0] + 1, high.wrapping_neg());
        if !differences.all_at_most::<V>(0) && exec & !differences.at_most::<V>(0) != 0 {
            return None;
        }
        match u64::from(high) << 32 {
            SHARED_APERTURE if op.imm[2] != 0 => InLds::locate::<V>(wave, op, cx, size, kind),
            base => Offsets::new(wave, op.src[0], 0).in_allocation::<V>(
                op,
                cx,
                base.wrapping_add(immediate(op)),
                exec,
                size,
                kind,
            ),
        }
    }
}

/// The op's form is the number of the resource's layout.
pub(super) struct RawBuffer;

impl Locate for RawBuffer {
    #[inline(always)]
    fn locate<V: Simd>(wave: &Wave, op: &Op, cx: &mut Context, size: u32, kind: AccessKind) -> Option<Window> {
        let resource = resource::read(wave, op.src[1] as Slot, ResourceLayout::ALL[usize::from(op.form)]);
        let scalar_offset = wave.read(op.scalar(2));
        let room = Some(resource.room_after(scalar_offset)).filter(|&room| resource.is_raw() && room >= size)?;
        let offsets = Offsets::new(wave, op.src[0], op.imm[0]);
        let mut lanes = wave.exec();
        if !offsets.all_at_most::<V>(room - size) {
            // A lane that starts in range and ends beyond it keeps some of its dwords.
            let touching = lanes & offsets.at_most::<V>(room - 1);
            lanes &= offsets.at_most::<V>(room - size);
            let from_masked = Offsets::new(wave, op.src[0], op.imm[0].wrapping_sub(*MASKED_OFFSETS.start()));
            let masked = from_masked.at_most::<V>(MASKED_OFFSETS.end() - MASKED_OFFSETS.start());
            let has_strayed = resource.is_unbounded() && wave.exec() & !lanes & !masked != 0;
            if touching != lanes || has_strayed {
                return None;
            } else if lanes == 0 {
                return Some(Window { base: std::ptr::null_mut(), lanes, is_shared: false });
            }
        }
        offsets.in_allocation::<V>(op, cx, resource.base() + u64::from(scalar_offset), lanes, size, kind)
    }
}
