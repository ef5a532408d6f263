//! Buffer resources, and their range checks.

use super::Place;
use crate::{
    Wave,
    address_space::SCRATCH_BACKING,
    wave::{LANES, Slot},
};

/// RDNA's range checks, as a resource selects them.
const INDEX_AND_STRIDE: u32 = 0;
const INDEX_ONLY: u32 = 1;
const NOT_EMPTY: u32 = 2;
const BYTES: u32 = 3;

#[derive(Clone, Copy)]
pub(super) struct Resource {
    low: u64,
    pub records: u32,
    flags: u32,
    is_rdna: bool,
}

impl Resource {
    #[inline(always)]
    pub fn read(wave: &Wave, first: Slot, is_rdna: bool) -> Self {
        let dword = |index| wave.scalars[usize::from(first) + index];
        Self { low: wave.split_pair(first), records: dword(2), flags: dword(3), is_rdna }
    }

    #[inline(always)]
    pub fn base(self) -> u64 {
        self.low & ((1 << 48) - 1)
    }

    pub fn stride(self) -> u32 {
        let stride = (self.low >> 48) as u32 & 0x3fff;
        if self.is_rdna {
            return stride * [1, 4, 8, 32][self.flags as usize >> 18 & 3];
        }
        // With the lane number as index, the data format field extends the stride.
        stride | if self.adds_lane() && !self.is_scratch() { (self.flags >> 15 & 15) << 14 } else { 0 }
    }

    #[inline(always)]
    fn is_swizzled(self) -> bool {
        self.low >> (63 - u32::from(self.is_rdna)) != 0
    }

    #[inline(always)]
    fn range_check(self) -> Option<u32> {
        self.is_rdna.then_some(self.flags >> 28 & 3)
    }

    #[inline(always)]
    pub fn adds_lane(self) -> bool {
        self.flags >> 23 & 1 != 0
    }

    /// Plain bytes, checked against the record count.
    #[inline(always)]
    pub fn is_raw(self) -> bool {
        !self.is_swizzled() && !self.adds_lane() && self.range_check().is_none_or(|check| check == BYTES)
    }

    /// For the second and the fourth dword, the bits that [`Self::is_raw`] tests and what it wants of them.
    pub fn raw_bits(is_rdna: bool) -> [(u32, u32); 2] {
        if is_rdna { [(3 << 30, 0), (1 << 23 | 3 << 28, BYTES << 28)] } else { [(1 << 31, 0), (1 << 23, 0)] }
    }

    /// The resource that a wave is given for its scratch.
    pub fn is_scratch(self) -> bool {
        !self.is_rdna && self.base() >> 32 == SCRATCH_BACKING >> 32 && self.is_swizzled() && self.adds_lane()
    }

    /// The lane offset in scratch that the resource's base and a scalar offset stand for.
    pub fn scratch_offset(self, scalar_offset: u32) -> u32 {
        (self.base() as u32).wrapping_add(scalar_offset) / LANES as u32
    }

    /// Where `size` bytes are, unless the range check drops them.
    pub fn place(self, lane: usize, index: Option<u32>, offset: u32, scalar_offset: u32, size: u32) -> Option<Place> {
        if self.is_scratch() {
            return Some(Place::Scratch(self.scratch_offset(scalar_offset).wrapping_add(offset)));
        }
        let (offset, stride) = (u64::from(offset), u64::from(self.stride()));
        let (is_indexed, records) = (index.is_some(), u64::from(self.records));
        let index = u64::from(index.unwrap_or(0)) + if self.adds_lane() { lane as u64 } else { 0 };
        let bytes_fit = offset + u64::from(scalar_offset) + u64::from(size) <= records;
        let record_fits = index < records && offset + u64::from(size) <= stride;
        let in_range = match self.range_check() {
            None if self.adds_lane() => true,
            None if is_indexed && stride != 0 => index < records,
            Some(INDEX_AND_STRIDE) => record_fits,
            Some(INDEX_ONLY) => index < records,
            Some(NOT_EMPTY) => records != 0,
            Some(_) if self.is_swizzled() && stride != 0 => record_fits,
            _ => bytes_fit,
        };
        let within = if self.is_swizzled() {
            let (group, unit) = (8 << (self.flags >> 21 & 3), if self.is_rdna && self.low >> 62 == 3 { 16 } else { 4 });
            (index / group * stride + offset / unit * unit) * group + index % group * unit + offset % unit
        } else {
            index * stride + offset
        };
        in_range.then(|| Place::Global(self.base() + u64::from(scalar_offset) + within))
    }
}
