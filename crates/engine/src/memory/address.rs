//! From an instruction's operands to the place that a lane touches.

use wavetank_isa::{Family, Field, Inst, Role};

use crate::{
    PRIVATE_APERTURE, Place, SHARED_APERTURE, Wave,
    address_space::SCRATCH_BACKING,
    code::{Emitter, Kind, Lowered, unsupported},
    wave::{LANES, RowId, Scalar, Slot, lanes_of, row, slot},
};

/// How an instruction forms its addresses. A vector operand that is absent is the zero row.
#[derive(Clone, Copy)]
pub(super) enum Addressing {
    Lds {
        address: RowId,
    },
    /// A 64-bit address per lane. Only a flat one may fall in an aperture.
    Wide {
        address: RowId,
        is_flat: bool,
    },
    Based {
        base: Slot,
        offsets: RowId,
    },
    Scratch {
        base: Scalar,
        offsets: RowId,
    },
    Buffer {
        resource: Slot,
        scalar_offset: Scalar,
        index: Option<RowId>,
        offsets: RowId,
    },
}

/// A gfx9 buffer resource.
#[derive(Clone, Copy)]
pub(super) struct Resource {
    low: u64,
    pub records: u32,
    flags: u32,
}

impl Resource {
    #[inline(always)]
    pub fn read(wave: &Wave, first: Slot) -> Self {
        let dword = |index| wave.scalars[usize::from(first) + index];
        Self { low: wave.split_pair(first), records: dword(2), flags: dword(3) }
    }

    #[inline(always)]
    pub fn base(self) -> u64 {
        self.low & ((1 << 48) - 1)
    }

    pub fn stride(self) -> u32 {
        // With the lane number as index, the data format field extends the stride.
        (self.low >> 48) as u32 & 0x3fff
            | if self.adds_lane() && !self.is_scratch() { (self.flags >> 15 & 15) << 14 } else { 0 }
    }

    #[inline(always)]
    fn is_swizzled(self) -> bool {
        self.low >> 63 != 0
    }

    #[inline(always)]
    fn adds_lane(self) -> bool {
        self.flags >> 23 & 1 != 0
    }

    /// Plain bytes, checked against the record count.
    #[inline(always)]
    pub fn is_raw(self) -> bool {
        !self.is_swizzled() && !self.adds_lane()
    }

    /// The resource that a wave is given for its scratch.
    pub fn is_scratch(self) -> bool {
        self.base() >> 32 == SCRATCH_BACKING >> 32 && self.is_swizzled() && self.adds_lane()
    }

    /// The lane offset in scratch that the resource's base and a scalar offset stand for.
    pub fn scratch_offset(self, scalar_offset: u32) -> u32 {
        (self.base() as u32).wrapping_add(scalar_offset) / LANES as u32
    }

    /// Where `size` bytes are, unless the range check drops them.
    fn place(self, lane: usize, index: Option<u32>, offset: u32, scalar_offset: u32, size: u32) -> Option<Place> {
        if self.is_scratch() {
            return Some(Place::Scratch(self.scratch_offset(scalar_offset).wrapping_add(offset)));
        }
        let (offset, stride) = (u64::from(offset), u64::from(self.stride()));
        let in_range = match index {
            _ if self.adds_lane() => true,
            Some(index) if stride != 0 => index < self.records,
            _ => offset + u64::from(scalar_offset) + u64::from(size) <= self.records.into(),
        };
        let index = u64::from(index.unwrap_or(0)) + if self.adds_lane() { lane as u64 } else { 0 };
        let within = if self.is_swizzled() {
            let group = 8 << (self.flags >> 21 & 3);
            (index / group * stride + offset / 4 * 4) * group + index % group * 4 + offset % 4
        } else {
            index * stride + offset
        };
        in_range.then(|| Place::Global(self.base() + u64::from(scalar_offset) + within))
    }
}

impl Addressing {
    pub fn of_vector(e: &mut Emitter, inst: &Inst, family: &str) -> Lowered<Self> {
        let (address, base) = (inst.operand(Role::Addr), inst.operand(Role::Base));
        let offsets = address.map_or(Ok(row::ZERO), |address| e.rows(address, 1))?;
        Ok(match (family, base) {
            ("scratch", _) => {
                let base = base.map_or(Ok(Scalar::register(slot::ZERO)), |base| e.scalar(base, Kind::Int32))?;
                Self::Scratch { base, offsets }
            }
            ("buffer", _) if e.info.family != Family::Gfx9 => return Err(unsupported(inst)),
            ("buffer", _) => {
                let (indexed, offset) = (inst.field(Field::Idxen) == Some(1), inst.field(Field::Offen) == Some(1));
                let offsets = if offset {
                    e.rows_of(inst, Role::Addr, 1 + u8::from(indexed))? + RowId::from(indexed)
                } else {
                    row::ZERO
                };
                Self::Buffer {
                    resource: e.slots_of(inst, Role::Base, 4)?,
                    scalar_offset: e.scalar_of(inst, Role::ScalarOffset, Kind::Int32)?,
                    index: indexed.then(|| e.rows_of(inst, Role::Addr, 1)).transpose()?,
                    offsets,
                }
            }
            (_, Some(base)) => Self::Based { base: e.slots(base, 2)?, offsets },
            (_, None) => Self::Wide { address: e.rows_of(inst, Role::Addr, 2)?, is_flat: family == "flat" },
        })
    }

    /// Where a lane's `size` bytes at the immediate `offset` are, unless a buffer's range check drops them.
    #[inline]
    pub fn place(self, wave: &Wave, lane: usize, offset: i32, size: u32) -> Option<Place> {
        let narrow = |row: RowId| wave.row(row)[lane].wrapping_add_signed(offset);
        Some(match self {
            Self::Lds { address } => Place::Lds(narrow(address)),
            Self::Wide { address, is_flat } => match wave.wide(address, lane) & !u64::from(u32::MAX) {
                SHARED_APERTURE if is_flat => Place::Lds(narrow(address)),
                PRIVATE_APERTURE if is_flat => Place::Scratch(narrow(address)),
                _ => Place::Global(wave.wide(address, lane).wrapping_add_signed(offset.into())),
            },
            Self::Based { base, offsets } => Place::Global(
                wave.pair(base).wrapping_add(wave.row(offsets)[lane].into()).wrapping_add_signed(offset.into()),
            ),
            Self::Scratch { base, offsets } => Place::Scratch(narrow(offsets).wrapping_add(wave.read(base))),
            Self::Buffer { resource, scalar_offset, index, offsets } => {
                let index = index.map(|row| wave.row(row)[lane]);
                return Resource::read(wave, resource).place(
                    lane,
                    index,
                    narrow(offsets),
                    wave.read(scalar_offset),
                    size,
                );
            }
        })
    }

    /// The offset in scratch, if every active lane has the same one.
    pub fn uniform_scratch(self, wave: &Wave, offset: i32) -> Option<u32> {
        let Place::Scratch(at) = self.place(wave, wave.first_lane(), offset, 4)? else { return None };
        let is_uniform = |id: RowId| {
            let (row, first) = (wave.row(id), wave.row(id)[wave.first_lane()]);
            id == row::ZERO || lanes_of(wave.exec()).all(|lane| row[lane] == first)
        };
        match self {
            Self::Wide { address, .. } => is_uniform(address) && is_uniform(address + 1),
            Self::Scratch { offsets, .. } | Self::Buffer { offsets, .. } => is_uniform(offsets),
            Self::Lds { .. } | Self::Based { .. } => false,
        }
        .then_some(at)
    }
}
