//! The GPUs, and the facts that tell them apart.

use std::{fmt, str::FromStr};

use crate::{Erratum, buffer::ResourceLayout};

/// Targets that share their instruction formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    /// CDNA.
    Gfx9,
    /// RDNA3.
    Gfx11,
    /// RDNA4.
    Gfx12,
    /// CDNA5, whose formats extend RDNA4's.
    Gfx125,
}

impl Family {
    /// Its name in the table of operations.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Gfx9 => "gfx9",
            Self::Gfx11 => "gfx11",
            Self::Gfx12 => "gfx12",
            Self::Gfx125 => "gfx125",
        }
    }

    /// The family whose formats and names it extends, or itself.
    pub const fn base(self) -> Self {
        match self {
            Self::Gfx125 => Self::Gfx12,
            own => own,
        }
    }
}

/// Targets that share their hazards and their caches. It picks a column of this crate's tables of those.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Generation {
    Cdna2,
    Cdna3,
    Cdna4,
    Cdna5,
    Rdna3,
    Rdna35,
    Rdna4,
}

/// A target of code object version 6 whose code runs unchanged on several GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Generic {
    /// LLVM's name.
    pub name: &'static str,
    /// The low byte of a code object's `e_flags`.
    pub elf_machine: u8,
}

/// The modifiers by which an access chooses its caches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CachePolicy {
    /// `glc` and `slc`. On an atomic, `glc` asks for the old value.
    Glc,
    /// `sc0`, `sc1` and `nt`. On an atomic, `sc0` asks for the old value.
    Sc,
    /// `scope` and `th`. On an atomic, the lowest bit of `th` asks for the old value.
    Scope,
}

/// How WMMA spreads its matrices over a wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WmmaLayout {
    /// Each 16 lanes hold a copy of A and B, and the rows of the result alternate between them.
    Replicated,
    /// Each element is held once.
    Spread,
    /// Likewise, and the halves of a wave32 take turns at runs of steps, of which there can be 128.
    Runs,
}

/// The number of lanes in a wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WaveSize {
    /// 32 lanes.
    Wave32,
    /// 64 lanes.
    Wave64,
}

impl WaveSize {
    /// 32 or 64.
    pub const fn lanes(self) -> u32 {
        match self {
            Self::Wave32 => 32,
            Self::Wave64 => 64,
        }
    }
}

/// The two meanings of "fp8" and "bf8".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fp8 {
    /// No infinity and no negative zero; 0x80 is the NaN.
    Fnuz,
    /// The Open Compute Project's E4M3 and E5M2.
    Ocp,
}

/// How a matrix unit sums the products of inputs narrower than f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixSums {
    /// In a tree of f32 additions.
    Pairwise,
    /// Aligned to the largest, in a wide adder.
    Aligned,
}

/// Whose way of summing the float dot instructions follow, and WMMA with them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DotSums {
    /// Two products at a time, negated by ones' complement.
    Rdna3,
    /// Up to 64 bits of each factor at a time, cut toward negative infinity.
    Rdna4,
}

/// What differs between targets. Ask this for a feature; do not match on a [`Target`].
#[derive(Debug)]
pub struct TargetInfo {
    /// LLVM's name.
    pub name: &'static str,
    /// The product whose size the device reports.
    pub product: &'static str,
    pub(crate) family: Family,
    pub(crate) generation: Generation,
    /// The target whose measured tables it uses: itself, unless another's are identical.
    pub tables: &'static str,
    /// The generic target whose code it runs too.
    pub generic: Option<Generic>,
    /// The product's PCI device number.
    pub pci_device: u16,
    /// The number by which the kernel driver names the product's kind of chip.
    pub driver_family: u32,
    /// Major, minor and stepping.
    pub version: [u8; 3],
    /// The low byte of a code object's `e_flags`.
    pub elf_machine: u8,
    /// The wave size that compilers choose.
    pub default_wave: WaveSize,
    /// It runs waves of 64 lanes, by default or on request.
    pub has_wave64: bool,
    /// Compute units, or workgroup processors on RDNA: what HIP calls multiprocessors.
    pub compute_units: u32,
    /// SIMDs in each of those.
    pub simds_per_unit: u32,
    /// The most waves that one SIMD holds.
    pub waves_per_simd: u32,
    /// Vector registers in one SIMD, counted for waves of the default size.
    pub vgprs_per_simd: u32,
    /// The most that one wave can have, accumulation registers included.
    pub vgprs_per_wave: u32,
    /// A wave of the default size gets them in multiples of this.
    pub vgpr_granule: u32,
    /// The scalar registers that code can name.
    pub addressable_sgprs: u32,
    /// Scalar registers in one SIMD, if a wave gets only those that its descriptor asks for. Otherwise each has all.
    pub sgprs_per_simd: Option<u32>,
    /// Compute units come in pairs, and a workgroup can be spread over both of a pair.
    pub has_workgroup_processors: bool,
    /// The dword-wide banks that one wave's LDS accesses are spread over.
    pub lds_banks: u32,
    /// The most LDS that one workgroup can have.
    pub lds_bytes: u32,
    /// The LDS that a compute unit's workgroups share.
    pub lds_bytes_per_unit: u32,
    /// LDS is allotted in multiples of this.
    pub lds_granule: u32,
    /// The most scratch that one wave can have.
    pub scratch_bytes_per_wave: u32,
    /// Accumulation registers follow the vector registers, at the descriptor's offset.
    pub has_agprs: bool,
    /// How many scalar registers and literals one vector instruction can read. A 64-bit shift can always read one.
    pub constant_bus: usize,
    /// An instruction with DPP can take its second source from a scalar register or a constant.
    pub dpp_takes_scalars: bool,
    /// `op_sel` and `op_sel_hi` work in dot products.
    pub dot_selects_halves: bool,
    /// The halves of a VOPD pair can read one register through one port, and the second of two moves has its own.
    pub pairs_share_ports: bool,
    /// The forms that it gets wrong.
    pub errata: &'static [Erratum],
    /// Every atomic works on fine-grained memory across PCIe. Otherwise only integer addition and the swaps do.
    pub has_remote_atomics: bool,
    /// `s_getpc_b64` clears the top of the address, where others copy its sign.
    pub getpc_clears_top: bool,
    /// The modifiers by which an access chooses its caches.
    pub cache_policy: CachePolicy,
    /// The greatest immediate offset of a scratch access.
    pub scratch_offset_limit: u32,
    /// The instruction cache's line. The prefetcher may read to the end of the last line of code...
    pub instruction_line_bytes: u32,
    /// ...and then this much further.
    pub prefetched_bytes: u32,
    /// The width of the descriptor's field that says how much code to prefetch, or 0.
    pub prefetch_size_bits: u32,
    /// The descriptor can ask for vector registers that the halves of a wave64 share.
    pub has_shared_vgprs: bool,
    /// The descriptor can ask for a workgroup's waves to be issued in rotation.
    pub has_round_robin: bool,
    /// Hardware sets up scratch; otherwise a kernel gets a buffer resource and a wave offset.
    pub architected_scratch: bool,
    /// What the dwords of a buffer resource mean.
    pub resource_layout: ResourceLayout,
    /// Workgroup and wave ids arrive in trap temporaries.
    pub architected_ids: bool,
    /// The most scalar registers that a descriptor can have filled from the launch.
    pub user_sgprs: u32,
    /// Leading kernel arguments can arrive in scalar registers.
    pub argument_preload: bool,
    /// Firmware that preloads arguments skips this many bytes of a kernel, which load them where it does not.
    pub preload_prologue_bytes: u64,
    /// The 8-bit float encodings, if it has any.
    pub fp8: Option<Fp8>,
    /// 16-bit dot and matrix instructions flush denormals whatever the mode.
    pub dot_flushes_denormals: bool,
    /// An f32 atomic add in global memory flushes denormals. This follows LLVM; the CDNA4 manual says that all do.
    pub f32_atomics_flush_denormals: bool,
    /// Registers have ECC, so a load into one half of a register clears the other.
    pub register_ecc: bool,
    /// Code objects say whether they are for XNACK and for SRAM ECC.
    pub has_object_modes: bool,
    /// What follows its name in a target id: the settings of SRAM ECC and XNACK, where it has them.
    pub modes: &'static str,
    /// MODE has the IEEE and DX10_CLAMP bits. Without them, minima ignore every NaN, a clamp turns NaN into zero, and
    /// the output modifier always applies.
    pub has_ieee_mode: bool,
    /// `ds_permute` and `ds_bpermute` move data within groups of at most this many lanes.
    pub permute_lanes: u32,
    /// Where a model has been published.
    pub matrix_sums: Option<MatrixSums>,
    /// Where captures have been published.
    pub dot_sums: Option<DotSums>,
    /// Conversions to and from the 8-bit floats give every NaN the sign bit, and never saturate an infinity.
    pub fp8_has_one_nan: bool,
    /// Captures of its vector unit have been published.
    pub has_vector_captures: bool,
    /// Each half of a vector register has a name, and a 16-bit result leaves the other half alone.
    pub has_true16: bool,
    /// Some 16-bit operations that lack `op_sel_hi` repeat an inline constant in the upper half of their source.
    pub spreads_packed_constants: bool,
    /// Where WMMA's matrices lie, if it has WMMA.
    pub wmma_layout: Option<WmmaLayout>,
    /// A message gives up the wave's vector registers before it ends.
    pub can_release_vgprs: bool,
    /// The width of the cycle counter that `s_getreg` reads, or 0 if there is none.
    pub cycle_counter_bits: u32,
    /// The wave's place in the hardware is spread over the registers HW_ID1 and HW_ID2, and not held in HW_ID.
    pub has_split_hardware_id: bool,
    /// Its queues take the packet that waits for a signal to have a given value.
    pub has_barrier_value_packet: bool,
    /// Where `op_sel` can pick a half, the inline float of a bf16 operand is an f32, and so lies in the upper one.
    pub has_f32_constants_for_bf16: bool,
    /// Packed f32 arithmetic takes both of its values from the first register of a scalar source.
    pub repeats_packed_scalars: bool,
    /// A transcendental or a WMMA goes on beside later vector instructions, and nothing keeps those from its registers.
    pub has_unguarded_co_execution: bool,
    /// MODE supplies the two high bits of vector register numbers.
    pub has_vgpr_msbs: bool,
    /// Code can take over some of the hardware's [interlocks](crate::hazard::Interlock).
    pub has_expert_scheduling: bool,
    /// The most workgroups in a cluster, or 1 if it has no clusters.
    pub cluster_size: u32,
    /// The most named barriers that a workgroup can have.
    pub named_barriers: u32,
    /// A flat address of scratch names the wave and the lane that own it.
    pub has_global_scratch: bool,
    /// The vector offset that an access adds to a scalar base has a sign.
    pub has_signed_vector_offsets: bool,
}

/// Makes [`Target`] and its facts from one list. An entry can take the rest of its facts from an earlier one.
macro_rules! targets {
    ($($(#[$doc:meta])* $variant:ident = $info:expr;)*) => {
        /// A GPU that wavetank knows.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Target {
            $($(#[$doc])* $variant,)*
        }

        /// Calls a macro with the name of each [`Target`], after its documentation.
        #[macro_export]
        macro_rules! with_targets {
            ($receiver:ident) => {
                $receiver! { $($(#[$doc])* $variant)* }
            };
        }

        $(
            #[allow(non_upper_case_globals)]
            const $variant: TargetInfo = $info;
        )*

        impl Target {
            /// Every target.
            pub const ALL: [Self; [$(Self::$variant),*].len()] = [$(Self::$variant),*];

            /// The facts about this target.
            pub const fn info(self) -> &'static TargetInfo {
                match self {
                    $(Self::$variant => &$variant,)*
                }
            }
        }
    };
}

targets! {
    /// CDNA2: MI200.
    Gfx90a = TargetInfo {
        name: "gfx90a",
        product: "AMD Instinct MI210",
        family: Family::Gfx9,
        generation: Generation::Cdna2,
        tables: "gfx90a",
        generic: None,
        pci_device: 0x740f,
        driver_family: 141,
        version: [9, 0, 10],
        elf_machine: 0x3f,
        default_wave: WaveSize::Wave64,
        has_wave64: true,
        compute_units: 104,
        simds_per_unit: 4,
        waves_per_simd: 8,
        vgprs_per_simd: 512,
        vgprs_per_wave: 512,
        vgpr_granule: 8,
        addressable_sgprs: 102,
        sgprs_per_simd: Some(800),
        has_workgroup_processors: false,
        lds_banks: 32,
        lds_bytes: 64 << 10,
        lds_bytes_per_unit: 64 << 10,
        lds_granule: 512,
        scratch_bytes_per_wave: 8191 << 10,
        has_agprs: true,
        constant_bus: 1,
        dpp_takes_scalars: false,
        dot_selects_halves: true,
        pairs_share_ports: false,
        errata: &[Erratum::ShiftCountLast, Erratum::NegativeScratchOffset, Erratum::StaleVccz],
        has_remote_atomics: false,
        getpc_clears_top: false,
        cache_policy: CachePolicy::Glc,
        scratch_offset_limit: 4095,
        instruction_line_bytes: 64,
        prefetched_bytes: 1024,
        prefetch_size_bits: 0,
        has_shared_vgprs: false,
        has_round_robin: false,
        architected_scratch: false,
        resource_layout: ResourceLayout::Cdna,
        architected_ids: false,
        user_sgprs: 16,
        argument_preload: true,
        preload_prologue_bytes: 256,
        fp8: None,
        dot_flushes_denormals: true,
        f32_atomics_flush_denormals: true,
        register_ecc: true,
        has_object_modes: true,
        modes: ":sramecc+:xnack-",
        has_ieee_mode: true,
        permute_lanes: 64,
        matrix_sums: Some(MatrixSums::Pairwise),
        dot_sums: None,
        fp8_has_one_nan: false,
        has_vector_captures: false,
        has_true16: false,
        spreads_packed_constants: false,
        wmma_layout: None,
        can_release_vgprs: false,
        cycle_counter_bits: 0,
        has_split_hardware_id: false,
        has_barrier_value_packet: true,
        has_f32_constants_for_bf16: false,
        repeats_packed_scalars: false,
        has_unguarded_co_execution: false,
        has_vgpr_msbs: false,
        has_expert_scheduling: false,
        cluster_size: 1,
        named_barriers: 0,
        has_global_scratch: false,
        has_signed_vector_offsets: false,
    };

    /// CDNA3: MI300.
    Gfx942 = TargetInfo {
        name: "gfx942",
        product: "AMD Instinct MI300X",
        generation: Generation::Cdna3,
        tables: "gfx942",
        generic: Some(Generic { name: "gfx9-4-generic", elf_machine: 0x5f }),
        pci_device: 0x74a1,
        version: [9, 4, 2],
        elf_machine: 0x4c,
        compute_units: 304,
        dot_selects_halves: false,
        errata: &[Erratum::PlainFp8Conversion, Erratum::NegativeScratchOffset, Erratum::StaleVccz],
        has_remote_atomics: true,
        cache_policy: CachePolicy::Sc,
        architected_scratch: true,
        fp8: Some(Fp8::Fnuz),
        dot_flushes_denormals: false,
        f32_atomics_flush_denormals: false,
        matrix_sums: Some(MatrixSums::Aligned),
        ..Gfx90a
    };

    /// CDNA4: MI350.
    Gfx950 = TargetInfo {
        name: "gfx950",
        product: "AMD Instinct MI350X",
        generation: Generation::Cdna4,
        tables: "gfx950",
        pci_device: 0x75a0,
        version: [9, 5, 0],
        elf_machine: 0x4f,
        compute_units: 256,
        lds_banks: 64,
        lds_bytes: 160 << 10,
        lds_bytes_per_unit: 160 << 10,
        lds_granule: 1280,
        errata: &[Erratum::NegativeScratchOffset, Erratum::StaleVccz],
        fp8: Some(Fp8::Ocp),
        matrix_sums: None,
        ..Gfx942
    };

    /// RDNA3: Radeon RX 7900.
    Gfx1100 = TargetInfo {
        name: "gfx1100",
        product: "AMD Radeon RX 7900 XTX",
        family: Family::Gfx11,
        generation: Generation::Rdna3,
        tables: "gfx1100",
        generic: Some(Generic { name: "gfx11-generic", elf_machine: 0x54 }),
        pci_device: 0x744c,
        driver_family: 145,
        version: [11, 0, 0],
        elf_machine: 0x41,
        default_wave: WaveSize::Wave32,
        has_wave64: true,
        compute_units: 48,
        simds_per_unit: 4,
        waves_per_simd: 16,
        vgprs_per_simd: 1536,
        vgprs_per_wave: 256,
        vgpr_granule: 24,
        addressable_sgprs: 106,
        sgprs_per_simd: None,
        has_workgroup_processors: true,
        lds_banks: 32,
        lds_bytes: 64 << 10,
        lds_bytes_per_unit: 128 << 10,
        lds_granule: 512,
        scratch_bytes_per_wave: 32767 << 8,
        has_agprs: false,
        constant_bus: 2,
        dpp_takes_scalars: false,
        dot_selects_halves: true,
        pairs_share_ports: false,
        errata: &[Erratum::MadOverlap, Erratum::TrapFallsThrough, Erratum::ScratchCarry, Erratum::FewInputSgprs],
        has_remote_atomics: false,
        getpc_clears_top: false,
        cache_policy: CachePolicy::Glc,
        scratch_offset_limit: 4095,
        instruction_line_bytes: 128,
        prefetched_bytes: 384,
        prefetch_size_bits: 6,
        has_shared_vgprs: true,
        has_round_robin: false,
        architected_scratch: true,
        resource_layout: ResourceLayout::Rdna3,
        architected_ids: false,
        user_sgprs: 16,
        argument_preload: false,
        preload_prologue_bytes: 0,
        fp8: None,
        dot_flushes_denormals: false,
        f32_atomics_flush_denormals: false,
        register_ecc: false,
        has_object_modes: false,
        modes: "",
        has_ieee_mode: true,
        permute_lanes: 32,
        matrix_sums: None,
        dot_sums: Some(DotSums::Rdna3),
        fp8_has_one_nan: false,
        has_vector_captures: true,
        has_true16: true,
        spreads_packed_constants: true,
        wmma_layout: Some(WmmaLayout::Replicated),
        can_release_vgprs: true,
        cycle_counter_bits: 20,
        has_split_hardware_id: true,
        has_barrier_value_packet: false,
        has_f32_constants_for_bf16: false,
        repeats_packed_scalars: false,
        has_unguarded_co_execution: false,
        has_vgpr_msbs: false,
        has_expert_scheduling: false,
        cluster_size: 1,
        named_barriers: 0,
        has_global_scratch: false,
        has_signed_vector_offsets: false,
    };

    /// RDNA4: Radeon RX 9070.
    Gfx1201 = TargetInfo {
        name: "gfx1201",
        has_expert_scheduling: true,
        product: "AMD Radeon RX 9070 XT",
        family: Family::Gfx12,
        generation: Generation::Rdna4,
        tables: "gfx1201",
        generic: Some(Generic { name: "gfx12-generic", elf_machine: 0x59 }),
        pci_device: 0x7550,
        driver_family: 152,
        version: [12, 0, 1],
        elf_machine: 0x4e,
        compute_units: 32,
        scratch_bytes_per_wave: 262_143 << 8,
        dpp_takes_scalars: true,
        pairs_share_ports: true,
        errata: &[Erratum::EarlySystemStore, Erratum::UniformF16Constant],
        has_remote_atomics: true,
        getpc_clears_top: true,
        cache_policy: CachePolicy::Scope,
        scratch_offset_limit: (1 << 23) - 1,
        prefetch_size_bits: 8,
        has_shared_vgprs: false,
        has_round_robin: true,
        resource_layout: ResourceLayout::Rdna4,
        architected_ids: true,
        fp8: Some(Fp8::Ocp),
        has_ieee_mode: false,
        permute_lanes: 64,
        dot_sums: Some(DotSums::Rdna4),
        fp8_has_one_nan: true,
        wmma_layout: Some(WmmaLayout::Spread),
        cycle_counter_bits: 64,
        ..Gfx1100
    };

    /// RDNA3.5: Ryzen AI Max.
    Gfx1151 = TargetInfo {
        name: "gfx1151",
        product: "AMD Radeon 8060S Graphics",
        generation: Generation::Rdna35,
        tables: "gfx1151",
        pci_device: 0x1586,
        driver_family: 150,
        version: [11, 5, 1],
        elf_machine: 0x4a,
        compute_units: 20,
        dpp_takes_scalars: true,
        errata: &[Erratum::ScratchCarry],
        has_vector_captures: false,
        ..Gfx1100
    };

    /// RDNA4: Radeon RX 9060.
    Gfx1200 = TargetInfo {
        name: "gfx1200",
        product: "AMD Radeon RX 9060 XT",
        pci_device: 0x7590,
        version: [12, 0, 0],
        elf_machine: 0x48,
        compute_units: 16,
        has_vector_captures: false,
        ..Gfx1201
    };

    /// CDNA5: MI450.
    Gfx1250 = TargetInfo {
        name: "gfx1250",
        product: "AMD Instinct MI455X",
        family: Family::Gfx125,
        generation: Generation::Cdna5,
        tables: "gfx1250",
        generic: None,
        pci_device: 0x75c1,
        version: [12, 5, 0],
        elf_machine: 0x49,
        has_wave64: false,
        compute_units: 256,
        vgprs_per_simd: 1024,
        vgprs_per_wave: 1024,
        vgpr_granule: 16,
        has_workgroup_processors: false,
        lds_banks: 64,
        lds_bytes: 320 << 10,
        lds_bytes_per_unit: 320 << 10,
        lds_granule: 2048,
        errata: &[],
        getpc_clears_top: false,
        resource_layout: ResourceLayout::Cdna5,
        user_sgprs: 32,
        argument_preload: true,
        preload_prologue_bytes: 0,
        dot_sums: None,
        fp8_has_one_nan: false,
        has_vector_captures: false,
        spreads_packed_constants: false,
        wmma_layout: Some(WmmaLayout::Runs),
        has_f32_constants_for_bf16: true,
        repeats_packed_scalars: true,
        has_unguarded_co_execution: true,
        has_vgpr_msbs: true,
        has_object_modes: true,
        cluster_size: 16,
        named_barriers: 16,
        has_global_scratch: true,
        has_signed_vector_offsets: true,
        ..Gfx1201
    };
}

impl Target {
    /// The GPU that is emulated unless another is named.
    pub const DEFAULT: Self = Self::Gfx950;

    /// The most vector registers that a wave has on any target. Sets of registers take their size from this.
    pub const MOST_VGPRS: u32 = {
        let mut most = 0;
        let mut index = 0;
        while index < Self::ALL.len() {
            let own = Self::ALL[index].info().vgprs_per_wave;
            most = if own > most { own } else { most };
            index += 1;
        }
        most
    };

    /// The sizes that its waves can have, the default first.
    pub fn wave_sizes(self) -> impl Iterator<Item = WaveSize> {
        let info = self.info();
        let has_choice = info.has_wave64 && info.default_wave != WaveSize::Wave64;
        [info.default_wave].into_iter().chain(has_choice.then_some(WaveSize::Wave64))
    }

    /// Whether code for it has to avoid `erratum`.
    pub fn suffers(self, erratum: Erratum) -> bool {
        self.info().errata.contains(&erratum)
    }

    /// The most vector registers, accumulation registers included, that each of `waves` waves on one SIMD can have.
    pub fn vgprs_for_waves(self, wave: WaveSize, waves: u32) -> u32 {
        let info = self.info();
        // A wave of twice the default size takes two of the file's registers for each of its own.
        let file = info.vgprs_per_simd * info.default_wave.lanes() / wave.lanes();
        let granule = info.vgpr_granule * info.default_wave.lanes() / wave.lanes();
        (file / waves / granule * granule).min(info.vgprs_per_wave)
    }

    /// How many waves that have `vgprs` vector registers one SIMD holds.
    pub fn waves_with_vgprs(self, wave: WaveSize, vgprs: u32) -> u32 {
        (1..=self.info().waves_per_simd).rev().find(|&waves| self.vgprs_for_waves(wave, waves) >= vgprs).unwrap_or(0)
    }

    /// Whether the tables that it uses were measured on it, rather than on a target that has the same.
    pub fn has_own_tables(self) -> bool {
        self.info().tables == self.info().name
    }

    /// Whether an instruction that both have has the same bits on both.
    pub fn shares_encodings_with(self, other: Self) -> bool {
        self.info().family == other.info().family
    }

    /// The target that the low byte of a code object's `e_flags` names.
    pub fn from_elf_machine(machine: u8) -> Option<Self> {
        Self::ALL.into_iter().find(|target| target.info().elf_machine == machine)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.info().name)
    }
}

/// A GPU name that wavetank does not know.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown GPU {0:?}; the known ones are {known}", known = Target::ALL.map(|target| target.info().name).join(", "))]
pub struct UnknownTarget(pub String);

impl FromStr for Target {
    type Err = UnknownTarget;

    fn from_str(name: &str) -> Result<Self, UnknownTarget> {
        Self::ALL.into_iter().find(|target| target.info().name == name).ok_or_else(|| UnknownTarget(name.to_owned()))
    }
}
