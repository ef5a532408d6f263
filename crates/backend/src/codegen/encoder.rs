//! What the families write differently.

use wavetank_isa::{Family, Target};

/// The spellings and words of one family. Code that writes instructions asks this, and not which GPU it is.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Encoder {
    /// The prefetcher may read past the last instruction: up to this alignment, and then this many of this word.
    pub end_padding: (u64, u64, u32),
    /// What the names of loads and stores end in, for one to four dwords.
    pub widths: [&'static str; 4],
    /// The greatest immediate offset of a scratch access.
    pub scratch_offset: u32,
    pub add_u32: &'static str,
    pub lds_store: &'static str,
    pub lds_load: &'static str,
    pub lds_load_pair: &'static str,
    /// The instructions of a workgroup barrier.
    pub barrier: &'static [&'static str],
}

impl Encoder {
    /// `s_nop 0`, which is the same in all families, and fills the gaps in code.
    pub const FILLING: u32 = 0xbf80_0000;

    /// The encoder of the target's family.
    pub const fn of(target: Target) -> &'static Self {
        match target.info().family {
            Family::Gfx9 => &GFX9,
            Family::Gfx11 => &GFX11,
            Family::Gfx12 => &GFX12,
        }
    }
}

const GFX9: Encoder = Encoder {
    end_padding: (64, 256, Encoder::FILLING),
    widths: ["dword", "dwordx2", "dwordx3", "dwordx4"],
    scratch_offset: 4095,
    add_u32: "v_add_u32",
    lds_store: "ds_write_b32",
    lds_load: "ds_read_b32",
    lds_load_pair: "ds_read2_b32",
    barrier: &["s_barrier"],
};

const GFX11: Encoder = Encoder {
    end_padding: (128, 96, 0xbf9f_0000),
    widths: ["b32", "b64", "b96", "b128"],
    add_u32: "v_add_nc_u32",
    lds_store: "ds_store_b32",
    lds_load: "ds_load_b32",
    lds_load_pair: "ds_load_2addr_b32",
    ..GFX9
};

const GFX12: Encoder =
    Encoder { scratch_offset: (1 << 23) - 1, barrier: &["s_barrier_signal -1", "s_barrier_wait -1"], ..GFX11 };
