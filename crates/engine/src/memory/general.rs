//! Loads and stores, lane by lane and dword by dword: the definition, and the only path that faults.

use super::{Access, Addressing, stray};
use crate::{
    fault::{AccessKind, FaultKind},
    ops::{Context, Flow},
    wave::{LANES, RowId, Wave, lanes_of, slot},
};

/// Where some bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Global(u64),
    /// At an offset in the workgroup's LDS.
    Lds(u32),
    /// At an offset in the lane's scratch.
    Scratch(u32),
}

/// One lane's access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct LaneAccess {
    pub kind: AccessKind,
    pub place: Place,
    pub size: u32,
    /// None for the scalar unit.
    pub lane: Option<u32>,
}

/// What one lane moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Element {
    U8,
    I8,
    U16,
    I16,
    Dwords(u8),
    /// Two runs of this many dwords, the second `gap` bytes after the first.
    Pair {
        dwords: u8,
        gap: i32,
    },
}

impl Element {
    pub fn of(facts: &Access) -> Self {
        match facts.element {
            wavetank_isa::Element::U8 => Self::U8,
            wavetank_isa::Element::I8 => Self::I8,
            wavetank_isa::Element::U16 => Self::U16,
            wavetank_isa::Element::I16 => Self::I16,
            _ => Self::Dwords((facts.bytes() / 4) as u8),
        }
    }

    /// The registers that it fills.
    pub fn dwords(self) -> u8 {
        match self {
            Self::Dwords(count) => count,
            Self::Pair { dwords, .. } => 2 * dwords,
            _ => 1,
        }
    }

    /// The bytes behind each register.
    pub fn part_size(self) -> u32 {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 => 2,
            _ => 4,
        }
    }

    pub fn part_offset(self, part: u8) -> i32 {
        match self {
            Self::Pair { dwords, gap } => gap * i32::from(part / dwords) + 4 * i32::from(part % dwords),
            _ => 4 * i32::from(part),
        }
    }

    pub fn extend(self, bits: u32) -> u32 {
        match self {
            Self::I8 => bits as i8 as u32,
            Self::I16 => bits as i16 as u32,
            _ => bits,
        }
    }

    /// The distance between lanes in a load into LDS.
    pub fn lds_stride(self) -> u32 {
        4 * u32::from(self.dwords()).next_power_of_two()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Route {
    Load,
    Store,
    /// A load whose result goes to LDS, at M0 plus the immediate offset.
    ToLds,
}

/// A vector load or store.
#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub(super) addressing: Addressing,
    pub(super) offset: i32,
    pub(super) element: Element,
    pub(super) route: Route,
    pub(super) data: RowId,
}

/// Where a load into LDS puts lane 0.
#[inline(always)]
pub(super) fn lds_destination(wave: &Wave, offset: i32) -> u32 {
    (wave.scalar(slot::M0) & 0x3_fffc).wrapping_add_signed(offset)
}

impl Transfer {
    #[inline(never)]
    pub(super) fn run(&self, wave: &mut Wave, cx: &mut Context, hint: u8) -> Flow {
        if self.addressing.is_ignored(wave) {
            return Flow::Next;
        }
        cx.budget -= 100;
        for lane in lanes_of(wave.exec()) {
            if cx.kernel.has_fast_paths && self.move_whole_lane(wave, cx, hint, lane) {
                continue;
            }
            if let Err(kind) = self.run_lane(wave, cx, hint, lane) {
                return cx.fail(self.whole_access(kind, wave, lane), Some(lane));
            }
        }
        Flow::Next
    }

    /// Moves a lane's dwords at once, if they lie together within bounds. Says whether they did.
    ///
    /// This serves lanes that are in different allocations.
    #[inline(always)]
    fn move_whole_lane(&self, wave: &mut Wave, cx: &mut Context, hint: u8, lane: usize) -> bool {
        let (Element::Dwords(dwords), Route::Load | Route::Store) = (self.element, self.route) else { return false };
        // A buffer checks and swizzles each dword.
        if matches!(self.addressing, Addressing::Buffer { .. }) {
            return false;
        }
        let size = 4 * u32::from(dwords);
        let is_load = self.route == Route::Load;
        let kind = if is_load { AccessKind::Load } else { AccessKind::Store };
        let Some(Place::Global(address)) = self.addressing.place(wave, lane, self.offset, size) else { return false };
        let Ok(first) = cx.regions.host(hint, kind, address, size) else { return false };
        for dword in 0..dwords {
            let place = first.cast::<u32>().wrapping_add(dword.into());
            let register = &mut wave.row_mut(self.data + RowId::from(dword))[lane];
            // SAFETY: the dword was just found to be in a held region that allows this access.
            unsafe { if is_load { *register = place.read_unaligned() } else { place.write_unaligned(*register) } }
        }
        true
    }

    fn run_lane(&self, wave: &mut Wave, cx: &mut Context, hint: u8, lane: usize) -> Result<(), FaultKind> {
        let size = self.element.part_size();
        let parts = self.element.dwords();
        let kind = if self.route == Route::Store { AccessKind::Store } else { AccessKind::Load };
        // The destination may be the address register.
        let mut values = [0; 4];
        for (part, value) in (0..parts).zip(&mut values) {
            let skipped = self.element.part_offset(part);
            let Some(place) = self.addressing.place_of_part(wave, lane, self.offset, skipped, size) else {
                self.as_run().drop_lane(wave, cx, lane)?;
                continue;
            };
            // Only a lone dword may overhang its allocation.
            if let (Place::Global(address), AccessKind::Load, 2..) = (place, kind, parts)
                && cx.regions.host(hint, kind, address.wrapping_add(3), 1).is_err()
            {
                *value = stray::load(wave, cx, address, size, false)?;
                continue;
            }
            let access = LaneAccess { kind, place, size, lane: Some(lane as u32) };
            match self.route {
                Route::Store => {
                    exchange(wave, cx, hint, access, wave.row(self.data + RowId::from(part))[lane])?;
                }
                _ => *value = self.element.extend(exchange(wave, cx, hint, access, 0)?),
            }
        }
        for (part, value) in (0..parts).zip(values) {
            if self.route == Route::Load {
                wave.row_mut(self.data + RowId::from(part))[lane] = value;
            } else if self.route == Route::ToLds {
                let within = self.element.lds_stride() * lane as u32 + 4 * u32::from(part);
                let place = Place::Lds(lds_destination(wave, self.offset).wrapping_add(within));
                exchange(
                    wave,
                    cx,
                    hint,
                    LaneAccess { kind: AccessKind::Store, place, size: 4, lane: Some(lane as u32) },
                    value,
                )?;
            }
        }
        Ok(())
    }

    /// Widens a fault on one dword to the lane's whole access, which is what the programmer wrote.
    fn whole_access(&self, kind: FaultKind, wave: &Wave, lane: usize) -> FaultKind {
        match (kind, self.addressing.place(wave, lane, self.offset, 1)) {
            (FaultKind::OutOfBounds { access, size, .. }, Some(Place::Global(address))) => {
                FaultKind::OutOfBounds { access, address, size: size * u32::from(self.element.dwords()) }
            }
            (kind, _) => kind,
        }
    }
}

/// Makes one access of at most a dword: returns what a load reads, or stores `value`.
#[inline]
pub(super) fn exchange(
    wave: &mut Wave,
    cx: &mut Context,
    hint: u8,
    access: LaneAccess,
    value: u32,
) -> Result<u32, FaultKind> {
    let LaneAccess { kind, place, size, lane } = access;
    let is_load = kind == AccessKind::Load;
    let pointer = match place {
        Place::Global(address) => match cx.regions.host(hint, kind, address, size) {
            Err(_) if is_load => return stray::load(wave, cx, address, size, true),
            found => found?,
        },
        // Beyond a workgroup's LDS, hardware reads zero and drops writes.
        Place::Lds(offset) => match cx.lds.get_mut(offset as usize..offset as usize + size as usize) {
            Some(bytes) => bytes.as_mut_ptr(),
            None => return Ok(0),
        },
        Place::Scratch(offset) => {
            let limit = (wave.scratch.len() / LANES * 4) as u32;
            if offset.checked_add(size).is_none_or(|end| end > limit) {
                return Err(FaultKind::StackOverflow { access: kind, offset, size, limit });
            }
            return Ok(exchange_scratch(&mut wave.scratch[lane.unwrap_or(0) as usize..], offset, size, is_load, value));
        }
    };
    // SAFETY: `size` bytes at the pointer were just found to be in LDS, or in a held region that allows this access.
    unsafe {
        match (is_load, size) {
            (true, 1) => return Ok(pointer.read().into()),
            (true, 2) => return Ok(pointer.cast::<u16>().read_unaligned().into()),
            (true, _) => return Ok(pointer.cast::<u32>().read_unaligned()),
            (false, 1) => pointer.write(value as u8),
            (false, 2) => pointer.cast::<u16>().write_unaligned(value as u16),
            (false, _) => pointer.cast::<u32>().write_unaligned(value),
        }
    }
    Ok(0)
}

/// `column` starts at the lane's first dword. An unaligned access spans two rows.
fn exchange_scratch(column: &mut [u32], offset: u32, size: u32, is_load: bool, value: u32) -> u32 {
    let low = offset as usize / 4 * LANES;
    let high = (offset + size - 1) as usize / 4 * LANES;
    let both = u64::from(column[low]) | u64::from(column[high]) << 32;
    let shift = offset % 4 * 8;
    let mask = u64::MAX >> (64 - 8 * size) << shift;
    if !is_load {
        let merged = both & !mask | u64::from(value) << shift & mask;
        column[high] = (merged >> 32) as u32;
        column[low] = merged as u32;
    }
    ((both & mask) >> shift) as u32
}
