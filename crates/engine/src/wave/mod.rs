//! A wave's registers. Everything that it needs in order to resume is here.

mod calls;
mod inspect;
mod waiting;

use std::ops::{Index, IndexMut};

pub use calls::Call;
pub(crate) use calls::Calls;
pub(crate) use waiting::{Arrival, BarrierState, Polls, Signals};

use crate::fault::Position;

/// A row always has this many lanes. A wave32 keeps the upper half of EXEC clear.
pub(crate) const LANES: usize = 64;
/// A row is processed in this many chunks of 16 lanes.
pub(crate) const CHUNKS: usize = 4;

/// One vector register.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
pub(crate) struct Row(pub [u32; LANES]);

impl Row {
    pub const ZERO: Self = Self([0; LANES]);

    #[inline(always)]
    pub fn from_fn(lane: impl FnMut(usize) -> u32) -> Self {
        Self(std::array::from_fn(lane))
    }

    #[inline(always)]
    pub fn chunk(&self, index: usize) -> &[u32; 16] {
        &self.0.as_chunks().0[index]
    }

    #[inline(always)]
    pub fn chunk_mut(&mut self, index: usize) -> &mut [u32; 16] {
        &mut self.0.as_chunks_mut().0[index]
    }
}

impl Index<usize> for Row {
    type Output = u32;

    #[inline(always)]
    fn index(&self, lane: usize) -> &u32 {
        &self.0[lane]
    }
}

impl IndexMut<usize> for Row {
    #[inline(always)]
    fn index_mut(&mut self, lane: usize) -> &mut u32 {
        &mut self.0[lane]
    }
}

/// The lanes of `mask`, lowest first.
#[inline(always)]
pub fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % LANES);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// The index of a row. The pre-decoder makes one only after checking it against the kernel's allotment.
pub(crate) type RowId = u16;

/// The rows that precede the vector registers.
pub(crate) mod row {
    use super::RowId;

    pub const ZERO: RowId = 0;
    /// These hold values between the steps of one instruction.
    pub const FIRST_TEMPORARY: RowId = 1;
    pub const V0: RowId = 64;
    /// Short x86 addresses reach 32 rows to each side of this one.
    pub const MIDDLE: RowId = V0 + 32;
}

/// The index of a scalar.
pub(crate) type Slot = u8;

/// The scalars that follow the general ones.
pub(crate) mod slot {
    use super::Slot;

    pub const FLAT_SCRATCH: Slot = 102;
    pub const XNACK_MASK: Slot = 104;
    pub const VCC: Slot = 106;
    pub const TTMP: Slot = 108;
    pub const M0: Slot = 124;
    /// The hardware register that has the wave's place in its cluster. No operand names this.
    pub const CLUSTER: Slot = 125;
    pub const EXEC: Slot = 126;
    /// A pair that is never written.
    pub const ZERO: Slot = 128;
    /// Zero or one, followed by a zero.
    pub const SCC: Slot = 130;
    /// Sixteen that are never read.
    pub const SINK: Slot = 132;
    pub const FIRST_TEMPORARY: Slot = 148;
}

/// A scalar source: a register ORed with a constant, one of which is zero, so that reading it needs no branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Scalar {
    pub slot: Slot,
    /// Sign-extended when read as 64 bits.
    pub constant: u32,
}

impl Scalar {
    pub const fn register(slot: Slot) -> Self {
        Self { slot, constant: 0 }
    }

    pub const fn constant(constant: u32) -> Self {
        Self { slot: slot::ZERO, constant }
    }
}

/// Where a buffer is in the host's memory, for compiled code.
#[derive(Clone, Copy, Default)]
pub(crate) struct Extent {
    pub start: usize,
    pub bytes: usize,
}

impl Extent {
    pub fn of<T>(buffer: &mut [T]) -> Self {
        Self { start: buffer.as_mut_ptr().expose_provenance(), bytes: size_of_val(buffer) }
    }
}

/// The state of one wave.
#[repr(C, align(64))]
pub struct Wave {
    /// Longer than a `Slot` can count, so that neither it nor a range that starts at it needs a bounds check.
    pub(crate) scalars: [u32; 256 + 16],
    rows: Box<[Row]>,
    /// The address of [`row::MIDDLE`], for compiled code.
    pub(crate) middle_row: usize,
    /// Dword `n` of lane `l` is at `n * LANES + l`, so that a spill is a row copy.
    pub(crate) scratch: Vec<u32>,
    pub(crate) scratch_extent: Extent,
    pub(crate) is_wave32: bool,
    pub(crate) arrival: Arrival,
    pub(crate) signals: Signals,
    /// The entries on the branch stack.
    pub(crate) branch_depth: u8,
    pub(crate) position: Position,
    pub(crate) polls: Polls,
    pub(crate) calls: Calls,
    /// The host address that each wide load read last, by its hint.
    pub(crate) last_tiles: [usize; 32],
}

impl Wave {
    pub(crate) fn new(vgprs: u32, scratch_dwords: usize, is_wave32: bool) -> Self {
        let mut rows: Box<[Row]> = vec![Row::ZERO; usize::from(row::V0) + vgprs as usize].into();
        let mut scratch = vec![0u32; scratch_dwords * LANES];
        Self {
            scalars: [0; _],
            middle_row: rows.as_mut_ptr().wrapping_add(row::MIDDLE.into()).expose_provenance(),
            rows,
            scratch_extent: Extent::of(&mut scratch),
            scratch,
            is_wave32,
            arrival: Arrival::None,
            signals: Signals::default(),
            branch_depth: 0,
            position: Position::default(),
            polls: Default::default(),
            calls: Calls::default(),
            last_tiles: [0; _],
        }
    }

    /// The wave's workgroup and number, and where it last stopped.
    pub fn position(&self) -> Position {
        self.position
    }

    /// The guest addresses of the calls that have not returned, innermost first.
    pub fn calls(&self) -> Vec<u64> {
        self.calls.iter().map(|call| call.site).collect()
    }

    pub(crate) fn enter_call(&mut self, site: u64, returns_to: u64) {
        self.calls.enter(Call { site, returns_to, stack_registers: [self.scalar(32), self.scalar(33)] });
    }

    /// The active lanes.
    #[inline(always)]
    pub fn exec(&self) -> u64 {
        self.pair(slot::EXEC)
    }

    /// Whether every lane is active.
    #[inline(always)]
    pub fn has_all_lanes(&self) -> bool {
        self.exec() == if self.is_wave32 { u32::MAX.into() } else { u64::MAX }
    }

    /// A scalar register, by its gfx9 operand code: VCC is 106 and M0 is 124.
    #[inline]
    pub fn sgpr(&self, code: u8) -> Option<u32> {
        (code < slot::ZERO).then(|| self.scalar(code))
    }

    /// The scalar condition.
    pub fn scc(&self) -> bool {
        self.scalar(slot::SCC) != 0
    }

    /// A vector register. Accumulation registers follow at the descriptor's offset.
    pub fn vgpr(&self, index: u16) -> Option<&[u32; 64]> {
        self.rows.get(usize::from(row::V0) + usize::from(index)).map(|row| &row.0)
    }

    pub(crate) fn vgpr_count(&self) -> u32 {
        self.rows.len() as u32 - u32::from(row::V0)
    }

    #[inline(always)]
    pub(crate) fn scalar(&self, slot: Slot) -> u32 {
        self.scalars[usize::from(slot)]
    }

    #[inline(always)]
    pub(crate) fn set_scalar(&mut self, slot: Slot, value: u32) {
        self.scalars[usize::from(slot)] = value;
    }

    #[inline(always)]
    pub(crate) fn pair(&self, slot: Slot) -> u64 {
        // SAFETY: the array extends past every slot. One wide access keeps store forwarding working.
        unsafe { self.scalars.as_ptr().add(slot.into()).cast::<u64>().read_unaligned() }
    }

    /// Reads a pair that was probably written a half at a time, where one wide load would stall.
    #[inline(always)]
    pub(crate) fn split_pair(&self, slot: Slot) -> u64 {
        // SAFETY: it is a reference. Being volatile only keeps the optimiser from merging the two loads.
        let high = unsafe { std::ptr::read_volatile(&self.scalars[usize::from(slot) + 1]) };
        u64::from(self.scalar(slot)) | u64::from(high) << 32
    }

    #[inline(always)]
    pub(crate) fn set_pair(&mut self, slot: Slot, value: u64) {
        // SAFETY: as in `pair`.
        unsafe { self.scalars.as_mut_ptr().add(slot.into()).cast::<u64>().write_unaligned(value) }
    }

    /// A lane mask, as wide as the wave.
    pub(crate) fn lanes_in(&self, slot: Slot) -> u64 {
        if self.is_wave32 { self.scalar(slot).into() } else { self.pair(slot) }
    }

    #[inline(always)]
    pub(crate) fn set_mask(&mut self, slot: Slot, mask: u64) {
        if self.is_wave32 { self.set_scalar(slot, mask as u32) } else { self.set_pair(slot, mask) }
    }

    #[inline(always)]
    pub(crate) fn read(&self, source: Scalar) -> u32 {
        self.scalar(source.slot) | source.constant
    }

    #[inline(always)]
    pub(crate) fn read_pair(&self, source: Scalar) -> u64 {
        self.pair(source.slot) | source.constant as i32 as u64
    }

    #[inline(always)]
    pub(crate) fn row(&self, id: RowId) -> &Row {
        debug_assert!(usize::from(id) < self.rows.len());
        // SAFETY: row ids are checked when they are made, and a wave only runs the kernel that it was sized for.
        unsafe { self.rows.get_unchecked(usize::from(id)) }
    }

    #[inline(always)]
    pub(crate) fn row_mut(&mut self, id: RowId) -> &mut Row {
        debug_assert!(usize::from(id) < self.rows.len());
        // SAFETY: as in `row`.
        unsafe { self.rows.get_unchecked_mut(usize::from(id)) }
    }

    #[inline(always)]
    pub(crate) fn rows_mut(&mut self, first: RowId, count: usize) -> &mut [Row] {
        &mut self.rows[first.into()..][..count]
    }

    #[inline(always)]
    pub(crate) fn rows_pointer(&mut self) -> *mut Row {
        self.rows.as_mut_ptr()
    }

    /// One lane of a pair of rows.
    #[inline(always)]
    pub(crate) fn wide(&self, id: RowId, lane: usize) -> u64 {
        u64::from(self.row(id)[lane]) | u64::from(self.row(id + 1)[lane]) << 32
    }

    /// One lane of one or two rows.
    pub(crate) fn lane(&self, id: RowId, lane: usize, dwords: u8) -> u64 {
        if dwords == 2 { self.wide(id, lane) } else { self.row(id)[lane].into() }
    }

    pub(crate) fn set_lane(&mut self, id: RowId, lane: usize, dwords: u8, value: u64) {
        self.row_mut(id)[lane] = value as u32;
        if dwords == 2 {
            self.row_mut(id + 1)[lane] = (value >> 32) as u32;
        }
    }

    /// The lowest active lane, or lane 0.
    #[inline(always)]
    pub(crate) fn first_lane(&self) -> usize {
        self.exec().trailing_zeros() as usize % LANES
    }
}

const _: () = assert!(cfg!(target_endian = "little"), "guest memory and register pairs are read in the host's order");
