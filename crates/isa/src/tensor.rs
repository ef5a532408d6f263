//! The descriptors of the tensor data mover, and the barriers in LDS that it can arrive at.
//!
//! A descriptor names a *tile* of up to five dimensions. In global memory the tile is part of a *tensor*, and has
//! that tensor's strides. What lies beyond the tensor's sizes loads as zero, and is not stored. In LDS the tile is
//! dense, except that a load can leave gaps at regular intervals.
//!
//! The places of the fields are the manual's. The codes of padding are Triton's, and the count of iterations is MLIR's.

/// The dwords of a descriptor's four groups, one after another.
pub const DESCRIPTOR_DWORDS: usize = 20;
/// Where each group starts among them.
pub const GROUP_STARTS: [usize; 4] = [0, 4, 12, 16];

/// The low bits of a barrier, which count the arrivals that it still waits for, less one. The phase lies above them.
/// The width is a setting of the GPU, and this is the one that Triton counts on.
const PENDING_MASK: u32 = (1 << 29) - 1;

/// What a barrier in LDS becomes after `count` arrivals. Its upper dword has the count with which each phase starts.
pub fn arrive(barrier: u64, count: u32) -> u64 {
    let state = (barrier as u32).wrapping_sub(count);
    let restarted = state & !PENDING_MASK | u32::from((barrier >> 32) as u16);
    let is_complete = count > barrier as u32 & PENDING_MASK;
    barrier >> 32 << 32 | u64::from(if is_complete { restarted } else { state })
}

/// The phase of a barrier in LDS, given its low dword. It counts down.
pub fn phase(barrier: u32) -> u32 {
    barrier >> PENDING_MASK.count_ones()
}

/// A run of a tile's bytes that are consecutive in both memories.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    /// Its address in global memory, unless it lies beyond the tensor.
    pub global: Option<u64>,
    /// Its offset in LDS.
    pub lds: u64,
    /// Never zero.
    pub bytes: u32,
}

/// What a tensor instruction takes from scalar registers. A group that it leaves out is all zeros.
#[derive(Clone, Copy, Debug)]
pub struct Descriptor(pub [u32; DESCRIPTOR_DWORDS]);

/// One dimension above the first.
#[derive(Clone, Copy)]
struct Axis {
    /// How far the tile reaches, and the tensor.
    tile: u64,
    tensor: u64,
    /// In elements.
    stride: u64,
}

impl Descriptor {
    /// `width` bits of a group, from bit `first` on.
    fn field(&self, group: usize, first: usize, width: u32) -> u64 {
        let dwords = self.0[GROUP_STARTS[group] + first / 32..].iter().take(3);
        let joined = dwords.rev().fold(0u128, |joined, &dword| joined << 32 | u128::from(dword));
        (joined >> (first % 32)) as u64 & u64::MAX >> (64 - width)
    }

    fn has(&self, group: usize, bit: usize) -> bool {
        self.field(group, bit, 1) != 0
    }

    /// Whether it asks for nothing, as that of a wave which is predicated off does.
    /// Like a resource, it is also ignored if its type is wrong. AMD's attention kernels clear that to skip a prefetch.
    pub fn is_null(&self) -> bool {
        const IMAGE: u64 = 2;
        self.field(0, 0, 2) == 0 || self.field(0, 126, 2) != IMAGE
    }

    /// What keeps it from being one that a kernel may give, if anything does.
    pub fn problem(&self) -> Option<&'static str> {
        let is_saved_state = self.field(0, 0, 2) != 1 || self.field(0, 2, 3) != 0;
        is_saved_state.then_some("it has bits that only a context switch may set")
    }

    /// A bit for each workgroup of the cluster that makes the same load.
    pub fn multicast_mask(&self) -> u16 {
        self.field(1, 0, 16) as u16
    }

    /// The LDS offset of the barrier at which the copy arrives when it is done.
    pub fn barrier(&self) -> Option<u32> {
        self.has(1, 18).then(|| 8 * self.field(1, 32, 16) as u32)
    }

    fn is_gather(&self) -> bool {
        self.has(0, 31)
    }

    fn iterates(&self) -> bool {
        self.has(1, 19) && !self.is_gather()
    }

    /// The bytes of an element.
    pub fn element_bytes(&self) -> u64 {
        1 << self.field(1, 16, 2)
    }

    fn axes(&self) -> [Axis; 4] {
        // A tile's size of zero says that it lacks the dimension.
        const ABSENT: Axis = Axis { tile: 1, tensor: 1, stride: 0 };
        let axis = |tile, tensor, stride| if tile == 0 { ABSENT } else { Axis { tile, tensor, stride } };
        let second = axis(self.field(1, 128, 16), self.field(1, 80, 32), self.field(1, 160, 48));
        let third = axis(self.field(1, 144, 16), self.field(2, 0, 32), self.field(1, 208, 48));
        let fourth = axis(self.field(2, 112, 16), self.field(2, 32, 32), self.field(2, 64, 48));
        let fifth = axis(self.field(3, 80, 16), self.field(3, 48, 32), self.field(3, 0, 48));
        if self.is_gather() {
            let most_rows = if self.has(0, 30) { 8 } else { 16 };
            [Axis { tile: self.field(1, 128, 16).min(most_rows), ..second }, ABSENT, ABSENT, ABSENT]
        } else if self.iterates() {
            [second, third, ABSENT, ABSENT]
        } else {
            [second, third, fourth, fifth]
        }
    }

    fn iterations(&self) -> u64 {
        if self.iterates() { self.field(2, 112, 16) + 1 } else { 1 }
    }

    fn row_bytes(&self) -> u64 {
        self.field(1, 112, 16) * self.element_bytes()
    }

    /// The bytes that it moves or fills with zeros, in all.
    pub fn bytes(&self) -> u64 {
        self.axes().iter().fold(self.row_bytes() * self.iterations(), |bytes, axis| bytes.saturating_mul(axis.tile))
    }

    /// How many elements after the tile's start its row with this number is, unless that is beyond the tensor.
    fn row_offset(&self, axes: &[Axis; 4], row: u64) -> Option<u64> {
        let mut rest = row;
        let mut offset = 0u64;
        for (number, axis) in axes.iter().enumerate() {
            let index_bits = if self.has(0, 30) { 32 } else { 16 };
            let place = match number == 0 && self.is_gather() {
                true => self.field(2, (rest * index_bits) as usize, index_bits as u32),
                false => rest % axis.tile,
            };
            rest /= axis.tile;
            offset = offset.wrapping_add((place < axis.tensor).then_some(place)?.wrapping_mul(axis.stride));
        }
        Some(offset)
    }

    /// Goes through the tile in order. Only a load has padding.
    pub fn try_each_piece<E>(&self, is_load: bool, mut visit: impl FnMut(Piece) -> Result<(), E>) -> Result<(), E> {
        let axes = self.axes();
        let element = self.element_bytes();
        let row_bytes = self.row_bytes();
        let valid_bytes = row_bytes.min(self.field(1, 48, 32) * element);
        let rows = if row_bytes == 0 { 0 } else { axes.iter().map(|axis| axis.tile).product() };
        let is_padded = is_load && self.has(1, 20);
        let interval = if is_padded { 8 << self.field(1, 22, 3) } else { 1 << 32 };
        let padding = 4 * (self.field(1, 25, 7) + 1);
        for iteration in 0..self.iterations() {
            let tile_start =
                self.field(0, 64, 57).wrapping_add((iteration * self.field(2, 64, 48)).wrapping_mul(element));
            let lds_start = self.field(0, 32, 32) + iteration * self.field(2, 32, 32) * element;
            for row in 0..rows {
                let row_start =
                    self.row_offset(&axes, row).map(|offset| tile_start.wrapping_add(offset.wrapping_mul(element)));
                let mut done = 0;
                while done < row_bytes {
                    let dense = row * row_bytes + done;
                    let global = row_start.filter(|_| done < valid_bytes).map(|start| start.wrapping_add(done));
                    let end = if global.is_some() { valid_bytes } else { row_bytes };
                    let bytes = (end - done).min(interval - dense % interval);
                    visit(Piece { global, lds: lds_start + dense + dense / interval * padding, bytes: bytes as u32 })?;
                    done += bytes;
                }
            }
        }
        Ok(())
    }
}
