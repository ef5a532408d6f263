//! What each target's caches need before one wave's access is ordered with another's.

use crate::{
    inst::Inst,
    operand::{Encoding, Field},
    target::{Family, Target},
};

/// The waves that an access is coherent with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Reach {
    Wave,
    Workgroup,
    Device,
}

/// How a target's caches show in its code.
#[derive(Clone, Copy, Debug)]
pub struct Caches {
    /// The instruction that brings plain stores to the other workgroups, where waiting for them does not.
    pub write_back: Option<&'static str>,
    /// The instructions that keep later plain loads from seeing stale data of other workgroups.
    pub invalidate: &'static str,
    /// The widest scope at which an atomic load compiles to a plain one.
    pub plain_loads: Reach,
    /// The same for a store.
    pub plain_stores: Reach,
}

impl Target {
    /// Its caches. `is_split` says that a workgroup's waves can be on different compute units.
    pub fn caches(self, is_split: bool) -> Caches {
        let unit = if is_split { Reach::Wave } else { Reach::Workgroup };
        let (write_back, invalidate, plain_loads, plain_stores) = match self {
            Self::Gfx90a => (None, "buffer_wbinvl1_vol", unit, Reach::Device),
            Self::Gfx942 | Self::Gfx950 => (Some("buffer_wbl2 sc1"), "buffer_inv sc1", Reach::Wave, Reach::Wave),
            Self::Gfx1100 => (None, "buffer_gl1_inv and buffer_gl0_inv", unit, Reach::Device),
            Self::Gfx1201 => (None, "global_inv scope:SCOPE_DEV", unit, unit),
        };
        Caches { write_back, invalidate, plain_loads, plain_stores }
    }

    /// The dword-wide banks that one wave's LDS accesses are spread over.
    pub fn lds_banks(self) -> u32 {
        if self == Self::Gfx950 { 64 } else { 32 }
    }
}

impl Inst {
    /// The scope that a load, a store or a cache operation asks for.
    pub fn reach(&self) -> Reach {
        let scope = self.field(Field::Scope).unwrap_or(0);
        // CDNA2 sets `glc` with `slc` for a non-temporal access.
        let is_streaming =
            self.is_set(Field::Nt) || self.is_set(Field::Slc) && self.target.info().family == Family::Gfx9;
        if self.is_set(Field::Sc1) || scope >= 2 || self.is_set(Field::Glc) && !is_streaming {
            Reach::Device
        } else if scope == 1 || self.is_set(Field::Sc0) && !is_streaming {
            Reach::Workgroup
        } else {
            Reach::Wave
        }
    }

    /// Whether it is [`Caches::invalidate`], or something stronger.
    pub fn invalidates(&self) -> bool {
        match self.name() {
            "buffer_inv" | "global_inv" | "global_wbinv" => self.reach() == Reach::Device,
            name => self.encoding() == Encoding::Buffer && (name.contains("wbinvl1") || name == "buffer_gl1_inv"),
        }
    }

    /// Whether it is [`Caches::write_back`], or something stronger.
    pub fn writes_back(&self) -> bool {
        self.name() == "buffer_wbl2" && self.is_set(Field::Sc1)
    }
}
