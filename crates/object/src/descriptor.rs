//! The 64 bytes that tell hardware how to start a kernel.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use wavetank_isa::{Target, WaveSize};

/// A kernel descriptor, with its bit fields kept as raw words.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KernelDescriptor {
    /// Static LDS, in bytes per workgroup.
    pub group_segment_size: u32,
    /// Static scratch, in bytes per lane.
    pub private_segment_size: u32,
    /// The size of the argument segment; hand-written kernels may leave it 0.
    pub kernarg_size: u32,
    /// From the descriptor's own address to the first instruction.
    pub entry_offset: i64,
    /// `COMPUTE_PGM_RSRC1`.
    pub rsrc1: u32,
    /// `COMPUTE_PGM_RSRC2`.
    pub rsrc2: u32,
    /// `COMPUTE_PGM_RSRC3`.
    pub rsrc3: u32,
    /// The kernel code properties: user SGPRs, wave size and dynamic stack.
    pub properties: u16,
    /// The length and offset of the preloaded arguments.
    pub preload: u16,
}

/// A value that a kernel can ask to find in its first scalar registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UserSgpr {
    /// The buffer resource for scratch.
    PrivateSegmentBuffer,
    /// The address of the AQL dispatch packet.
    DispatchPtr,
    /// The address of the queue structure.
    QueuePtr,
    /// The address of the arguments.
    KernargSegmentPtr,
    /// The packet's index in its queue.
    DispatchId,
    /// The base of scratch, for flat accesses.
    FlatScratchInit,
    /// Scratch bytes per lane.
    PrivateSegmentSize,
}

impl UserSgpr {
    /// In the order of both their enable bits and their registers.
    const ALL: [Self; 7] = [
        Self::PrivateSegmentBuffer,
        Self::DispatchPtr,
        Self::QueuePtr,
        Self::KernargSegmentPtr,
        Self::DispatchId,
        Self::FlatScratchInit,
        Self::PrivateSegmentSize,
    ];

    /// How many registers it takes.
    pub const fn dwords(self) -> u32 {
        match self {
            Self::PrivateSegmentBuffer => 4,
            Self::PrivateSegmentSize => 1,
            _ => 2,
        }
    }
}

fn bits(word: impl Into<u32>, low: u32, count: u32) -> u32 {
    (word.into() >> low) & ((1 << count) - 1)
}

/// A descriptor as it lies in memory.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Stored {
    group_segment_size: u32,
    private_segment_size: u32,
    kernarg_size: u32,
    reserved_0: u32,
    entry_offset: i64,
    reserved_1: [u32; 5],
    rsrc3: u32,
    rsrc1: u32,
    rsrc2: u32,
    properties: u16,
    preload: u16,
    reserved_2: u32,
}

const _: () = assert!(size_of::<Stored>() == 64 && cfg!(target_endian = "little"));

impl KernelDescriptor {
    /// Reads a descriptor, ignoring its reserved bytes.
    pub fn parse(bytes: &[u8; 64]) -> Self {
        let stored: Stored = bytemuck::cast(*bytes);
        Self {
            group_segment_size: stored.group_segment_size,
            private_segment_size: stored.private_segment_size,
            kernarg_size: stored.kernarg_size,
            entry_offset: stored.entry_offset,
            rsrc1: stored.rsrc1,
            rsrc2: stored.rsrc2,
            rsrc3: stored.rsrc3,
            properties: stored.properties,
            preload: stored.preload,
        }
    }

    /// The descriptor as it is stored.
    pub fn to_bytes(&self) -> [u8; 64] {
        bytemuck::cast(Stored {
            group_segment_size: self.group_segment_size,
            private_segment_size: self.private_segment_size,
            kernarg_size: self.kernarg_size,
            entry_offset: self.entry_offset,
            rsrc1: self.rsrc1,
            rsrc2: self.rsrc2,
            rsrc3: self.rsrc3,
            properties: self.properties,
            preload: self.preload,
            ..Stored::zeroed()
        })
    }

    /// The number of lanes in each of the kernel's waves.
    pub fn wave_size(&self, target: Target) -> WaveSize {
        let can_choose = target.info().default_wave == WaveSize::Wave32;
        if can_choose && bits(self.properties, 10, 1) == 1 || !target.info().has_wave64 {
            WaveSize::Wave32
        } else {
            WaveSize::Wave64
        }
    }

    /// The vector registers allocated to each wave, accumulation registers included.
    pub fn vgpr_count(&self, target: Target) -> u32 {
        (bits(self.rsrc1, 0, 6) + 1) * Self::vgpr_unit(target, self.wave_size(target))
    }

    /// The number of vector registers that a descriptor counts as one.
    pub fn vgpr_unit(target: Target, wave: WaveSize) -> u32 {
        match wave {
            _ if target.info().has_vgpr_msbs => 16,
            WaveSize::Wave64 if !target.info().has_agprs => 4,
            _ => 8,
        }
    }

    /// How many named barriers each workgroup has.
    pub fn named_barriers(&self, target: Target) -> u32 {
        (4 * bits(self.rsrc3, 14, 3)).min(target.info().named_barriers)
    }

    /// Where the accumulation registers start among the vector registers.
    pub fn accum_offset(&self, target: Target) -> Option<u32> {
        target.info().has_agprs.then(|| (bits(self.rsrc3, 0, 6) + 1) * 4)
    }

    /// The initial MODE register: rounding in bits 0-3, denormals in 4-7, DX10 clamp in 8, IEEE in 9, and fp16
    /// overflow in 23.
    pub fn mode(&self, target: Target) -> u32 {
        let always = bits(self.rsrc1, 12, 8) | bits(self.rsrc1, 26, 1) << 23;
        if target.info().has_ieee_mode {
            always | bits(self.rsrc1, 21, 1) << 8 | bits(self.rsrc1, 23, 1) << 9
        } else {
            always
        }
    }

    /// The scalar registers that come before the workgroup ids, preloaded arguments included.
    pub fn user_sgpr_count(&self) -> u32 {
        // Only preloaded arguments on CDNA5 make it 32. On other GPUs the sixth bit asks for a trap handler.
        match bits(self.rsrc2, 1, 6) {
            32 if !self.preload_dwords().is_empty() => 32,
            count => count % 32,
        }
    }

    /// How far after its entry the kernel starts, since firmware has preloaded its arguments.
    pub fn skipped_bytes(&self, target: Target) -> u64 {
        if self.preload_dwords().is_empty() { 0 } else { target.info().preload_prologue_bytes }
    }

    /// The enabled user SGPRs, in register order.
    pub fn user_sgprs(&self) -> impl Iterator<Item = UserSgpr> + use<> {
        let properties = self.properties;
        UserSgpr::ALL.into_iter().filter(move |&sgpr| bits(properties, sgpr as u32, 1) == 1)
    }

    /// The dwords of the argument segment that arrive in registers.
    pub fn preload_dwords(&self) -> Range<u32> {
        let offset = bits(self.preload, 7, 9);
        offset..offset + bits(self.preload, 0, 7)
    }

    /// Whether the workgroup's id along `dim` (0 to 2) arrives in a register.
    pub fn workgroup_id_enabled(&self, dim: usize) -> bool {
        dim < 3 && bits(self.rsrc2, 7 + dim as u32, 1) == 1
    }

    /// Whether the workgroup information word follows the ids.
    pub fn workgroup_info_enabled(&self) -> bool {
        bits(self.rsrc2, 10, 1) == 1
    }

    /// Whether waves are given scratch.
    pub fn private_segment_enabled(&self) -> bool {
        bits(self.rsrc2, 0, 1) == 1
    }

    /// How many of the work-item ids x, y and z are set up.
    pub fn workitem_id_dims(&self) -> u32 {
        (bits(self.rsrc2, 11, 2) + 1).min(3)
    }

    /// Whether a workgroup's waves can run on different compute units: in RDNA's WGP mode, or CDNA's split mode.
    pub fn splits_workgroups(&self, target: Target) -> bool {
        let info = target.info();
        info.has_workgroup_processors && bits(self.rsrc1, 29, 1) == 1 || info.has_agprs && bits(self.rsrc3, 16, 1) == 1
    }

    /// The hardware ignores the low bits of a kernel's address, so its entry must be a multiple of this.
    pub const ENTRY_ALIGNMENT: u64 = 256;

    /// Whether the stack can grow past `private_segment_size`, as with recursion or indirect calls.
    pub fn uses_dynamic_stack(&self) -> bool {
        bits(self.properties, 11, 1) == 1
    }
}
