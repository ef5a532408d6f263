//! Accesses that stray where a GPU would not notice. They fault, unless they are excused.

use wavetank_isa::buffer::MASKED_OFFSETS;

use super::{Addressing, Place, announce::Run, resource};
use crate::{
    fault::{AccessKind, FaultKind, Stray},
    ops::{Bounds, Context, Emitter, Flow},
    wave::{LANES, Wave, lanes_of},
};

pub(super) fn is_excused(wave: &Wave, cx: &Context, stray: Stray) -> bool {
    cx.excuses.map_or(stray == Stray::Overhang, |excuses| excuses(stray, wave.position.address))
}

/// What a load of at most a dword gives that is not wholly within one allocation: a fault, or zeros for the missing bytes.
#[cold]
pub(super) fn load(wave: &Wave, cx: &mut Context, address: u64, size: u32, is_alone: bool) -> Result<u32, FaultKind> {
    let overhangs = is_alone && size == 4 && address.is_multiple_of(4) && cx.regions.span(0, address).len > 0;
    if !is_excused(wave, cx, if overhangs { Stray::Overhang } else { Stray::Load }) {
        return Err(FaultKind::OutOfBounds { access: AccessKind::Load, address, size });
    }
    let mut bytes = [0; 4];
    for (index, byte) in (0..size.into()).zip(&mut bytes) {
        if let Ok(pointer) = cx.regions.host(0, AccessKind::Load, address.wrapping_add(index), 1) {
            // SAFETY: the byte was just found to be in a held region.
            *byte = unsafe { pointer.read() };
        }
    }
    Ok(u32::from_le_bytes(bytes))
}

impl Run {
    /// Judges a lane that a buffer's range check has dropped. Only Triton's are known to have strayed, unless masked.
    pub(super) fn drop_lane(self, wave: &Wave, cx: &Context, lane: usize) -> Result<(), FaultKind> {
        let Addressing::Buffer { resource, layout, scalar_offset, index: None, offsets } = self.addressing else {
            return Ok(());
        };
        let resource = resource::read(wave, resource, layout);
        let own_offset = wave.row(offsets)[lane].wrapping_add_signed(self.offset);
        if !resource.is_unbounded()
            || MASKED_OFFSETS.contains(&own_offset)
            || is_excused(wave, cx, Stray::Dropped(self.kind))
        {
            return Ok(());
        }
        let offset = own_offset.wrapping_add(wave.read(scalar_offset)) as i32;
        let address = resource.base().wrapping_add_signed(offset.into());
        Err(FaultKind::Dropped { access: self.kind, address, size: self.size, offset })
    }

    /// Emits the check of the lanes against the instruction's variable, if it has one.
    pub(super) fn bound(self, e: &mut Emitter) {
        let Some(bounds) = e.bounds() else { return };
        e.action(move |wave, cx| {
            let mut lanes = [0; LANES];
            let mut addresses = [0; LANES];
            let mut count = 0;
            for lane in lanes_of(wave.exec()) {
                if let Some(Place::Global(address)) = self.addressing.place(wave, lane, self.offset, self.size) {
                    lanes[count] = lane;
                    addresses[count] = address;
                    count += 1;
                }
            }
            match outside_variable(wave, cx, &bounds, self.kind, self.size, &addresses[..count]) {
                Some((index, fault)) => cx.fail(fault, Some(lanes[index])),
                None => Flow::Next,
            }
        });
    }
}

/// The first of `addresses` that leaves its variable, by its index.
pub(super) fn outside_variable(
    wave: &Wave,
    cx: &Context,
    bounds: &Bounds,
    access: AccessKind,
    size: u32,
    addresses: &[u64],
) -> Option<(usize, FaultKind)> {
    let variable = bounds(addresses)?;
    // Compilers widen loads and atomics, so only their first byte counts.
    let counted = if access == AccessKind::Store { size.into() } else { 1 };
    let is_outside = |&address: &u64| address < variable.start || address.saturating_add(counted) > variable.end;
    let index = addresses.iter().position(is_outside).filter(|_| !is_excused(wave, cx, Stray::Variable(access)))?;
    Some((index, FaultKind::OutsideVariable { access, address: addresses[index], size, variable }))
}
