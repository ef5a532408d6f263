//! The GPUs, and the facts that tell them apart.

use std::{fmt, str::FromStr};

use crate::buffer::ResourceLayout;

/// A GPU that wavetank knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Target {
    /// CDNA2: MI200.
    Gfx90a,
    /// CDNA3: MI300.
    Gfx942,
    /// CDNA4: MI350.
    Gfx950,
    /// RDNA3: Radeon RX 7900.
    Gfx1100,
    /// RDNA4: Radeon RX 9070.
    Gfx1201,
}

/// Targets that share their instruction formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    /// CDNA.
    Gfx9,
    /// RDNA3.
    Gfx11,
    /// RDNA4.
    Gfx12,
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
    /// The instruction formats.
    pub family: Family,
    /// Major, minor and stepping.
    pub version: [u8; 3],
    /// The low byte of a code object's `e_flags`.
    pub elf_machine: u8,
    /// The wave size that compilers choose.
    pub default_wave: WaveSize,
    /// Compute units, or workgroup processors on RDNA: what HIP calls multiprocessors.
    pub compute_units: u32,
    /// SIMDs in each of those.
    pub simds_per_unit: u32,
    /// The most waves that one SIMD holds.
    pub waves_per_simd: u32,
    /// Vector registers in one SIMD, counted for waves of the default size.
    pub vgprs_per_simd: u32,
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
    /// Hardware sets up scratch; otherwise a kernel gets a buffer resource and a wave offset.
    pub architected_scratch: bool,
    /// What the dwords of a buffer resource mean.
    pub resource_layout: ResourceLayout,
    /// Workgroup and wave ids arrive in trap temporaries.
    pub architected_ids: bool,
    /// Leading kernel arguments can arrive in scalar registers.
    pub argument_preload: bool,
    /// The 8-bit float encodings, if it has any.
    pub fp8: Option<Fp8>,
    /// 16-bit dot and matrix instructions flush denormals whatever the mode.
    pub dot_flushes_denormals: bool,
    /// An f32 atomic add in global memory flushes denormals. This follows LLVM; the CDNA4 manual says that all do.
    pub f32_atomics_flush_denormals: bool,
    /// Registers have ECC, so a load into one half of a register clears the other.
    pub register_ecc: bool,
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
}

const GFX90A: TargetInfo = TargetInfo {
    name: "gfx90a",
    product: "AMD Instinct MI210",
    family: Family::Gfx9,
    version: [9, 0, 10],
    elf_machine: 0x3f,
    default_wave: WaveSize::Wave64,
    compute_units: 104,
    simds_per_unit: 4,
    waves_per_simd: 8,
    vgprs_per_simd: 512,
    lds_bytes: 64 << 10,
    lds_bytes_per_unit: 64 << 10,
    lds_granule: 512,
    scratch_bytes_per_wave: 8191 << 10,
    has_agprs: true,
    architected_scratch: false,
    resource_layout: ResourceLayout::Cdna,
    architected_ids: false,
    argument_preload: true,
    fp8: None,
    dot_flushes_denormals: true,
    f32_atomics_flush_denormals: true,
    register_ecc: true,
    has_ieee_mode: true,
    permute_lanes: 64,
    matrix_sums: Some(MatrixSums::Pairwise),
    dot_sums: None,
    fp8_has_one_nan: false,
};

const GFX942: TargetInfo = TargetInfo {
    name: "gfx942",
    product: "AMD Instinct MI300X",
    version: [9, 4, 2],
    elf_machine: 0x4c,
    compute_units: 304,
    architected_scratch: true,
    fp8: Some(Fp8::Fnuz),
    dot_flushes_denormals: false,
    f32_atomics_flush_denormals: false,
    matrix_sums: Some(MatrixSums::Aligned),
    ..GFX90A
};

const GFX950: TargetInfo = TargetInfo {
    name: "gfx950",
    product: "AMD Instinct MI350X",
    version: [9, 5, 0],
    elf_machine: 0x4f,
    compute_units: 256,
    lds_bytes: 160 << 10,
    lds_bytes_per_unit: 160 << 10,
    lds_granule: 1280,
    fp8: Some(Fp8::Ocp),
    matrix_sums: None,
    ..GFX942
};

const GFX1100: TargetInfo = TargetInfo {
    name: "gfx1100",
    product: "AMD Radeon RX 7900 XTX",
    family: Family::Gfx11,
    version: [11, 0, 0],
    elf_machine: 0x41,
    default_wave: WaveSize::Wave32,
    compute_units: 48,
    simds_per_unit: 4,
    waves_per_simd: 16,
    vgprs_per_simd: 1536,
    lds_bytes: 64 << 10,
    lds_bytes_per_unit: 128 << 10,
    lds_granule: 512,
    scratch_bytes_per_wave: 32767 << 8,
    has_agprs: false,
    architected_scratch: true,
    resource_layout: ResourceLayout::Rdna3,
    architected_ids: false,
    argument_preload: false,
    fp8: None,
    dot_flushes_denormals: false,
    f32_atomics_flush_denormals: false,
    register_ecc: false,
    has_ieee_mode: true,
    permute_lanes: 32,
    matrix_sums: None,
    dot_sums: Some(DotSums::Rdna3),
    fp8_has_one_nan: false,
};

const GFX1201: TargetInfo = TargetInfo {
    name: "gfx1201",
    product: "AMD Radeon RX 9070 XT",
    family: Family::Gfx12,
    version: [12, 0, 1],
    elf_machine: 0x4e,
    compute_units: 32,
    scratch_bytes_per_wave: 262_143 << 8,
    resource_layout: ResourceLayout::Rdna4,
    architected_ids: true,
    fp8: Some(Fp8::Ocp),
    has_ieee_mode: false,
    permute_lanes: 64,
    dot_sums: Some(DotSums::Rdna4),
    fp8_has_one_nan: true,
    ..GFX1100
};

impl Target {
    /// Every target.
    pub const ALL: [Self; 5] = [Self::Gfx90a, Self::Gfx942, Self::Gfx950, Self::Gfx1100, Self::Gfx1201];

    /// The facts about this target.
    pub const fn info(self) -> &'static TargetInfo {
        match self {
            Self::Gfx90a => &GFX90A,
            Self::Gfx942 => &GFX942,
            Self::Gfx950 => &GFX950,
            Self::Gfx1100 => &GFX1100,
            Self::Gfx1201 => &GFX1201,
        }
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
