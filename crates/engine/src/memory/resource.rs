//! A wave's buffer resources. Their rules are in [`wavetank_isa::buffer`]; only the one for scratch is special here.

use wavetank_isa::buffer::{BufferAccess, BufferResource, ResourceLayout, bits};

use super::Place;
use crate::{
    guest_memory::SCRATCH_BACKING,
    wave::{LANES, Slot, Wave},
};

/// The resource in the four scalar registers from `first` on.
#[inline(always)]
pub(super) fn read(wave: &Wave, first: Slot, layout: ResourceLayout) -> BufferResource {
    BufferResource { layout, dwords: std::array::from_fn(|index| wave.scalars[usize::from(first) + index]) }
}

/// If this is the resource that a wave is given for its scratch, the lane offset that it and `scalar_offset` stand for.
#[inline]
pub(super) fn scratch_offset(resource: BufferResource, scalar_offset: u32) -> Option<u32> {
    let is_scratch = resource.layout == ResourceLayout::Cdna
        && resource.base() >> 32 == SCRATCH_BACKING >> 32
        && resource.dwords[1] & bits::CDNA_SWIZZLE != 0
        && resource.adds_lane();
    is_scratch.then(|| (resource.base() as u32).wrapping_add(scalar_offset) / LANES as u32)
}

/// Where the bytes of `access` are, unless it is dropped.
#[inline]
pub(super) fn place(resource: BufferResource, access: BufferAccess) -> Option<Place> {
    match scratch_offset(resource, access.scalar_offset) {
        Some(start) => Some(Place::Scratch(start.wrapping_add(access.offset).wrapping_add(access.skipped))),
        None => resource.address(access).map(Place::Global),
    }
}
