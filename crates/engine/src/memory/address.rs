//! From an instruction's operands to the place that a lane touches.

use wavetank_isa::{
    Field, Inst, Role, Space,
    buffer::{BufferAccess, ResourceLayout},
};
use wavetank_jit::Condition;

use super::{Place, resource};
use crate::{
    guest_memory::{PRIVATE_APERTURE, SCRATCH_LANE_SHIFT, SHARED_APERTURE, own_scratch},
    ops::{Emitter, Kind, Lowered},
    vector::steps,
    wave::{RowId, Scalar, Slot, Wave, row, slot},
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
        layout: ResourceLayout,
        scalar_offset: Scalar,
        index: Option<RowId>,
        offsets: RowId,
    },
}

/// The bytes that one step of an access's offset register stands for.
pub(super) fn offset_scale(inst: &Inst) -> u32 {
    let access = inst.opcode().access().filter(|_| inst.field(Field::ScaleOffset) == Some(1));
    access.map_or(1, |access| access.bytes())
}

impl Addressing {
    pub fn of_vector(e: &mut Emitter, inst: &Inst, space: Space) -> Lowered<Self> {
        let address = inst.operand(Role::Addr);
        let base = inst.operand(Role::Base);
        let offsets = address.map_or(Ok(row::ZERO), |address| e.rows(address, 1))?;
        Ok(match (space, base) {
            (Space::Scratch, _) => {
                let base = base.map_or(Ok(Scalar::register(slot::ZERO)), |base| e.scalar(base, Kind::Int32))?;
                match offset_scale(inst) {
                    1 => Self::Scratch { base, offsets },
                    scale => Self::Scratch { base, offsets: steps::scaled(e, offsets, scale)? },
                }
            }
            (Space::Buffer, _) => {
                let indexed = inst.field(Field::Idxen) == Some(1);
                let offset = inst.field(Field::Offen) == Some(1);
                let offsets = if offset {
                    e.rows_of(inst, Role::Addr, 1 + u8::from(indexed))? + RowId::from(indexed)
                } else {
                    row::ZERO
                };
                Self::Buffer {
                    resource: e.slots_of(inst, Role::Base, 4)?,
                    layout: e.info.resource_layout,
                    scalar_offset: e.scalar_of(inst, Role::ScalarOffset, Kind::Int32)?,
                    index: indexed.then(|| e.rows_of(inst, Role::Addr, 1)).transpose()?,
                    offsets,
                }
            }
            (_, Some(base)) if e.info.has_signed_vector_offsets && address.is_some() => {
                let base = Scalar::register(e.slots(base, 2)?);
                let address = steps::signed_offsets_from(e, base, offsets, offset_scale(inst))?;
                Self::wide(e, address, space)?
            }
            (_, Some(base)) => Self::Based { base: e.slots(base, 2)?, offsets },
            (_, None) => Self::wide(e, e.rows_of(inst, Role::Addr, 2)?, space)?,
        })
    }

    fn wide(e: &mut Emitter, address: RowId, space: Space) -> Lowered<Self> {
        let is_flat = space == Space::Flat;
        if !is_flat || !e.info.has_global_scratch {
            return Ok(Self::Wide { address, is_flat });
        }
        // A lane's addresses of its own scratch are moved to the aperture that the other GPUs have.
        let moved = e.temporary(2)?;
        e.effect(move |wave| {
            let own = own_scratch(wave.position);
            let mut highs = *wave.row(address + 1);
            for (lane, high) in (0..).zip(&mut highs.0) {
                if *high == ((own + (lane << SCRATCH_LANE_SHIFT)) >> 32) as u32 {
                    *high = (PRIVATE_APERTURE >> 32) as u32;
                }
            }
            *wave.row_mut(moved) = *wave.row(address);
            *wave.row_mut(moved + 1) = highs;
        });
        Ok(Self::Wide { address: moved, is_flat })
    }

    /// The same addressing, and the immediate offset that is left for it. CDNA5 does not wrap the sum of a buffer's
    /// vector and immediate offsets, so there the immediate joins the scalar offset.
    pub fn with_offset(mut self, e: &mut Emitter, offset: i32) -> (Self, i32) {
        let Self::Buffer { layout: ResourceLayout::Cdna5, scalar_offset, .. } = &mut self else {
            return (self, offset);
        };
        let given = *scalar_offset;
        let Ok(offset @ 1..) = u32::try_from(offset) else { return (self, offset) };
        if given.slot == slot::ZERO {
            *scalar_offset = Scalar::constant(given.constant.saturating_add(offset));
            return (self, 0);
        }
        let sum = e.temporary_pair();
        e.effect(move |wave| wave.set_scalar(sum, wave.read(given).saturating_add(offset)));
        e.compile_as(move |segment, _| {
            let given = segment.word(given);
            segment.guard(given.is(Condition::NotAbove, given.like((u32::MAX - offset).into())));
            segment.set(sum, given + u64::from(offset));
            Some(())
        });
        *scalar_offset = Scalar::register(sum);
        (self, 0)
    }

    /// Where a lane's `size` bytes at the immediate `offset` are, unless a buffer's range check drops them.
    #[inline]
    pub fn place(self, wave: &Wave, lane: usize, offset: i32, size: u32) -> Option<Place> {
        self.place_of_part(wave, lane, offset, 0, size)
    }

    /// The same for the part of a lane's access that starts `skipped` bytes in. That is not the same as a greater
    /// immediate offset, which can wrap around into a buffer.
    #[inline]
    pub fn place_of_part(self, wave: &Wave, lane: usize, immediate: i32, skipped: i32, size: u32) -> Option<Place> {
        let offset = immediate + skipped;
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
            Self::Buffer { resource, layout, scalar_offset, index, offsets } => {
                let access = BufferAccess {
                    lane: lane as u32,
                    index: index.map(|row| wave.row(row)[lane]),
                    offset: wave.row(offsets)[lane].wrapping_add_signed(immediate),
                    scalar_offset: wave.read(scalar_offset),
                    skipped: skipped as u32,
                    size,
                };
                return resource::place(resource::read(wave, resource, layout), access);
            }
        })
    }

    /// Whether the instruction does nothing at all, because it was given an image in place of a buffer.
    pub fn is_ignored(self, wave: &Wave) -> bool {
        matches!(self, Self::Buffer { resource, layout, .. } if resource::read(wave, resource, layout).is_image())
    }
}
