//! What each target's caches need before one wave's access is ordered with another's.

use crate::{
    inst::Inst,
    operand::Field,
    operation::Opcode,
    target::{Family, Generation, Target},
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
    /// A workgroup's waves share a cache, and so see each other's accesses in the order of their issue.
    pub keeps_order: bool,
}

impl Target {
    /// Its caches. `is_split` says that a workgroup's waves can be on different compute units.
    pub fn caches(self, is_split: bool) -> Caches {
        let unit = if is_split { Reach::Wave } else { Reach::Workgroup };
        match self.info().generation {
            Generation::Cdna2 => Caches {
                write_back: None,
                invalidate: "buffer_wbinvl1_vol",
                plain_loads: unit,
                plain_stores: Reach::Device,
                keeps_order: !is_split,
            },
            Generation::Cdna3 | Generation::Cdna4 => Caches {
                write_back: Some("buffer_wbl2 sc1"),
                invalidate: "buffer_inv sc1",
                plain_loads: Reach::Wave,
                plain_stores: Reach::Wave,
                keeps_order: !is_split,
            },
            Generation::Rdna3 | Generation::Rdna35 => Caches {
                write_back: None,
                invalidate: "buffer_gl1_inv and buffer_gl0_inv",
                plain_loads: unit,
                plain_stores: Reach::Device,
                keeps_order: !is_split,
            },
            // Its cache has two ports, with no order between them.
            Generation::Cdna5 => Caches {
                write_back: Some("global_wb scope:SCOPE_DEV"),
                invalidate: "global_inv scope:SCOPE_DEV",
                plain_loads: Reach::Workgroup,
                plain_stores: Reach::Workgroup,
                keeps_order: false,
            },
            Generation::Rdna4 => Caches {
                write_back: None,
                invalidate: "global_inv scope:SCOPE_DEV",
                plain_loads: unit,
                plain_stores: unit,
                keeps_order: !is_split,
            },
        }
    }
}

/// What a target's code needs before another GPU sees its accesses.
#[derive(Clone, Copy, Debug)]
pub struct SystemCaches {
    /// A release has an instruction that writes plain stores back.
    pub needs_write_back: bool,
    /// An access's encoding tells the system's scope from the device's.
    pub marks_accesses: bool,
}

impl Target {
    /// Its caches, as other GPUs meet them.
    pub fn system_caches(self) -> SystemCaches {
        let generation = self.info().generation;
        SystemCaches {
            needs_write_back: !matches!(generation, Generation::Rdna3 | Generation::Rdna35),
            marks_accesses: self.caches(false).plain_stores < Reach::Device,
        }
    }
}

impl Inst {
    /// Whether an access or a cache operation asks for the scope of the whole system, if its encoding says.
    pub fn has_system_scope(&self) -> Option<bool> {
        const SYSTEM: i32 = 3;
        if let Some(scope) = self.field(Field::Scope) {
            return Some(scope == SYSTEM);
        }
        // In an update, `sc0` asks for the old value.
        let has_low_bit = self.is_set(Field::Sc0) || self.opcode().atomic().is_some();
        self.field(Field::Sc1).map(|high_bit| high_bit != 0 && has_low_bit)
    }

    /// Whether it brings plain stores to the other GPUs.
    pub fn writes_back_to_system(&self) -> bool {
        matches!(self.opcode(), Opcode::BufferWbl2 | Opcode::GlobalWb | Opcode::GlobalWbinv)
            && self.has_system_scope() != Some(false)
    }

    /// Whether it keeps later plain loads from seeing stale data of other GPUs.
    pub fn invalidates_for_system(&self) -> bool {
        match self.opcode() {
            Opcode::BufferInv | Opcode::GlobalInv | Opcode::GlobalWbinv => self.has_system_scope() == Some(true),
            opcode => matches!(opcode, Opcode::BufferInvl2 | Opcode::BufferGl1Inv),
        }
    }

    /// The scope that a load, a store or a cache operation asks for. That of a cluster counts as the device's.
    pub fn reach(&self) -> Reach {
        let scope = self.field(Field::Scope).unwrap_or(0);
        // CDNA2 sets `glc` with `slc` for a non-temporal access.
        let is_streaming =
            self.is_set(Field::Nt) || self.is_set(Field::Slc) && self.target.info().family == Family::Gfx9;
        let first_wide_scope = if self.target.info().cluster_size > 1 { 1 } else { 2 };
        if self.is_set(Field::Sc1) || scope >= first_wide_scope || self.is_set(Field::Glc) && !is_streaming {
            Reach::Device
        } else if scope == 1 || self.is_set(Field::Sc0) && !is_streaming {
            Reach::Workgroup
        } else {
            Reach::Wave
        }
    }

    /// Whether it is [`Caches::invalidate`], or something stronger.
    pub fn invalidates(&self) -> bool {
        match self.opcode() {
            Opcode::BufferInv | Opcode::GlobalInv | Opcode::GlobalWbinv => self.reach() == Reach::Device,
            Opcode::BufferWbinvl1 | Opcode::BufferWbinvl1Vol | Opcode::BufferGl1Inv => true,
            _ => false,
        }
    }

    /// Whether it is [`Caches::write_back`], or something stronger.
    pub fn writes_back(&self) -> bool {
        match self.opcode() {
            Opcode::BufferWbl2 => self.is_set(Field::Sc1),
            Opcode::GlobalWb | Opcode::GlobalWbinv => {
                self.reach() == Reach::Device && self.target.caches(false).write_back.is_some()
            }
            _ => false,
        }
    }
}
