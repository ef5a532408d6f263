//! What the functions that can call each other agree on: their registers, their scratch, and where they keep the
//! translator's own state. A kernel that calls nothing has a scope to itself.

use wavetank_backend::{
    descriptor::sgpr_limit,
    ir::{Class, Function, Module, RegisterSet, Unit},
    passes::frame,
};
use wavetank_isa::{Fp8, Opcode, Target};

use crate::{temporaries::MOST_SPILLS, virtual_lds::Home};

/// Left for temporaries, once some registers have to live in scratch anyway.
const ROOM_FOR_TEMPORARIES: u32 = 40;
/// RDNA has more scalar registers than any guest. Its last stands for the guest's VSKIP bit.
pub(crate) const SKIP_FLAG: u32 = 105;

/// Offsets in each lane's scratch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame {
    /// Where the translator's part starts.
    pub start: u32,
    pub spills: u32,
    /// The guest's registers that the host has no room for.
    pub homeless: u32,
}

/// Where a guest's vector or accumulation register is on RDNA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Vgpr(u32),
    Scratch(u32),
}

pub(crate) struct Scope {
    pub host: Target,
    pub guest_fp8: Fp8,
    /// One more than the highest register of each class that the guest's code can reach.
    pub extents: [u32; 3],
    pub frame: Frame,
    /// Where the resource of virtual LDS is kept, if any function needs it.
    pub lds_home: Option<Home>,
    pub has_skip_flag: bool,
    /// The largest workgroup whose registers are sure to fit.
    pub most_items: u32,
    vgpr_limit: u32,
    /// On RDNA the two files are one row, of which this many are registers.
    resident: u32,
}

/// The vector registers that each wave can have, if a workgroup of `items` is to fit on one compute unit.
fn vector_budget(host: Target, items: u32) -> u32 {
    let info = host.info();
    let waves = items.clamp(1, 1024).div_ceil(64);
    // The guest is a wave64, which takes two of each register where the default is wave32. It stays on one compute unit.
    let size = 64 / info.default_wave.lanes();
    let simds = if info.has_workgroup_processors { info.simds_per_unit / 2 } else { info.simds_per_unit };
    let granule = info.vgpr_granule / size;
    let nameable = if info.has_agprs { 512 } else { 256 };
    (info.vgprs_per_simd / size / waves.div_ceil(simds) / granule * granule).min(nameable)
}

impl Scope {
    pub fn new(module: &Module, functions: &[&Function], host: Target, has_virtual_lds: bool) -> Self {
        let mut named = RegisterSet::default();
        for function in functions {
            named.add_all(&function.physical_registers().0);
            if function.kernel.is_some() {
                named.add_all(&function.entry_registers());
            }
        }
        let extents @ [_, vgprs, agprs] = Class::ALL.map(|class| named.extent(class));
        let largest_workgroup = |function: &&Function| {
            let declared = module
                .kernel_metadata(function.symbol)
                .and_then(|metadata| metadata[".max_flat_workgroup_size"].as_u64());
            declared.filter(|&items| items > 0).map_or(1024, |items| items.min(1024) as u32)
        };
        let kernels = functions.iter().copied().filter(|function| function.kernel.is_some());
        let mut most_items = kernels.clone().map(|kernel| largest_workgroup(&kernel)).max().unwrap_or(1024);
        let has_one_file = !host.info().has_agprs;
        let row = vgprs.next_multiple_of(2) + agprs;
        // Indexed registers cannot live in scratch or be borrowed, so the largest workgroups have to give way.
        let is_indexed = functions.iter().any(|function| function.pinned.extent(Class::Vgpr) > 0);
        while has_one_file && is_indexed && vector_budget(host, most_items) < (row + ROOM_FOR_TEMPORARIES / 2).min(256)
        {
            most_items = (most_items - 1) / 64 * 64;
        }
        let budget = vector_budget(host, most_items);
        let (vgpr_limit, resident) = match has_one_file {
            true if row > budget => (budget, budget - ROOM_FOR_TEMPORARIES),
            true => (budget, row),
            false => ((budget.saturating_sub(agprs) / 4 * 4).max(vgprs).min(256), 0),
        };
        let has_skip_flag = !host.has(Opcode::SSetvskip)
            && functions.iter().flat_map(|function| function.ops()).any(|op| op.opcode() == Opcode::SSetvskip);
        let lds_home = has_virtual_lds.then(|| Home::choose(&named, sgpr_limit(host).min(SKIP_FLAG)));
        let start = frame::start(kernels);
        let spills = start + if lds_home == Some(Home::Scratch) { 16 } else { 0 };
        Self {
            host,
            guest_fp8: module.target.info().fp8.unwrap_or(Fp8::Ocp),
            extents,
            frame: Frame { start, spills, homeless: spills + 4 * MOST_SPILLS },
            lds_home,
            has_skip_flag,
            most_items,
            vgpr_limit,
            resident,
        }
    }

    /// How many registers of `class` the host's code can have.
    pub fn limit(&self, class: Class) -> u32 {
        if class == Class::Sgpr { sgpr_limit(self.host) } else { self.vgpr_limit }
    }

    /// Whether a register holds the translator's own state.
    pub fn is_reserved(&self, class: Class, number: u32) -> bool {
        class == Class::Sgpr
            && (self.has_skip_flag && number == SKIP_FLAG || self.lds_home.is_some_and(|home| home.takes(number)))
    }

    fn first_agpr(&self) -> u32 {
        self.extents[Class::Vgpr as usize].next_multiple_of(2)
    }

    /// Where a guest's register is on RDNA.
    pub fn place(&self, class: Class, number: u32) -> Place {
        match number + if class == Class::Agpr { self.first_agpr() } else { 0 } {
            position if position < self.resident => Place::Vgpr(position),
            position => Place::Scratch(self.frame.homeless + 4 * (position - self.resident)),
        }
    }

    /// How many of the guest's registers live in scratch.
    pub fn homeless_count(&self) -> u32 {
        let row = self.first_agpr() + self.extents[Class::Agpr as usize];
        if self.host.info().has_agprs { 0 } else { row - self.resident }
    }

    /// The guest's register that a register of the host's holds.
    pub fn guest_unit(&self, class: Class, number: u32) -> Option<Unit> {
        match class {
            Class::Vgpr if !self.host.info().has_agprs && number >= self.resident => None,
            Class::Vgpr if !self.host.info().has_agprs && number >= self.first_agpr() => {
                Some(Class::Agpr.unit(number - self.first_agpr()))
            }
            _ => (number < self.extents[class as usize]).then(|| class.unit(number)),
        }
    }

    /// The end of the scratch that the translation needs, if it saves at most `spills` registers at a time.
    pub fn frame_end(&self, spills: u32) -> u32 {
        match self.homeless_count() {
            0 => self.frame.spills + 4 * spills,
            count => self.frame.homeless + 4 * count,
        }
    }
}
