//! How many registers a function can have.

use crate::{
    descriptor,
    driver::Settings,
    ir::{Class, Function, Module},
};

/// The most registers of each class, and of the two vector classes together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Limits {
    pub classes: [u32; 3],
    pub total: u32,
}

impl Limits {
    /// The work-items that a workgroup may have, where the metadata does not say.
    pub const USUAL_WORKGROUP: u32 = 256;

    /// What the GPU, the kernel's largest workgroup and the flags allow.
    pub fn of(function: &Function, module: &Module, settings: &Settings) -> Self {
        let info = function.target.info();
        let lanes = function.wave.lanes();
        let declared =
            module.kernel_metadata(function.symbol).and_then(|entry| entry[".max_flat_workgroup_size"].as_u64());
        let waves = declared
            .map_or(Self::USUAL_WORKGROUP, |size| size.clamp(1, 1024) as u32)
            .div_ceil(lanes)
            .div_ceil(info.simds_per_unit);
        let total = info.vgprs_per_simd * info.default_wave.lanes() / lanes / waves / 8 * 8;
        let hardware = [descriptor::sgpr_limit(function.target), 256, if info.has_agprs { 256 } else { 0 }];
        let asked = [settings.max_sgprs, settings.max_vgprs, settings.max_agprs]
            .map(|most| most.filter(|_| function.kernel.is_some()));
        Self { classes: std::array::from_fn(|class| hardware[class].min(asked[class].unwrap_or(u32::MAX))), total }
    }

    /// The limit of `class`, given how many vector registers are wanted and how many accumulation registers are taken.
    pub(super) fn of_class(self, class: Class, vgprs: u32, agprs: u32) -> u32 {
        self.classes[class as usize].min(match class {
            Class::Sgpr => u32::MAX,
            Class::Vgpr => self.total.saturating_sub(agprs) / 4 * 4,
            Class::Agpr => self.total - vgprs.max(1).next_multiple_of(4).min(self.total / 2),
        })
    }
}
