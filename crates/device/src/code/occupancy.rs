//! Occupancy, as AMD's HIP runtime reckons it.
//!
//! Programs size their grids by these answers, so they are ROCm 7.2.4's even where the hardware holds more or fewer
//! workgroups. The runtime gives a multiprocessor the LDS of one compute unit, also on RDNA where it has two. It does
//! not round LDS up to the unit of allocation, and it ignores a kernel's launch bounds.

use crate::{Function, MAX_GROUP_SIZE};

/// The unit in which scalar registers are allocated, where they set a limit.
const SGPR_GRANULE: u32 = 16;

/// How many workgroups of one kernel can be resident.
#[derive(Clone, Copy, Debug, Default)]
pub struct Occupancy {
    /// In one multiprocessor. For a kernel in RDNA's CU mode, that is a compute unit.
    pub groups_per_unit: u32,
    /// In the whole device.
    pub groups: u32,
}

impl Function {
    /// Into how many units each multiprocessor falls for this kernel.
    fn units_per_multiprocessor(&self) -> u32 {
        let target = self.module.target();
        let is_in_cu_mode = target.info().has_workgroup_processors && !self.info().descriptor.splits_workgroups(target);
        if is_in_cu_mode { 2 } else { 1 }
    }

    /// The work-items that one unit has registers for.
    fn items_per_unit(&self) -> u32 {
        let target = self.module.target();
        let gpu = target.info();
        let info = self.info();
        // A wave of twice the default size takes two of the file's registers for each of its own.
        let width = self.lanes() / gpu.default_wave.lanes();
        let file = gpu.vgprs_per_simd / width;
        let granule = gpu.vgpr_granule / width;
        let vgprs = info.vgprs.unwrap_or(info.descriptor.vgpr_count(target)).clamp(1, file);
        // The runtime rounds with a mask, although RDNA's granules are no powers of two.
        let allocated = (vgprs + granule - 1) & !(granule - 1);
        let mut waves = gpu.waves_per_simd.min(file / allocated);
        if let Some(sgprs_per_simd) = gpu.sgprs_per_simd {
            let sgprs = info.sgprs.unwrap_or(0).clamp(1, sgprs_per_simd);
            waves = waves.min(sgprs_per_simd / sgprs.next_multiple_of(SGPR_GRANULE));
        }
        waves * gpu.simds_per_unit / self.units_per_multiprocessor() * self.lanes()
    }

    /// The occupancy of workgroups of `items` work-items.
    pub fn occupancy(&self, items: u32, dynamic_lds: u64) -> Occupancy {
        let gpu = self.module.target().info();
        if self.translation().is_some() {
            // The program must be able to launch what it is told, on the GPU that the translation runs on.
            let groups_per_unit = self.resident_groups_per_unit(items, dynamic_lds);
            return Occupancy { groups_per_unit, groups: groups_per_unit * gpu.compute_units };
        } else if !(1..=MAX_GROUP_SIZE).contains(&items) {
            return Occupancy::default();
        }
        let by_registers = self.items_per_unit() / items.next_multiple_of(self.lanes());
        let lds = dynamic_lds.saturating_add(self.static_lds().into());
        let by_lds = u64::from(gpu.lds_bytes).checked_div(lds).map_or(u32::MAX, |groups| groups as u32);
        let groups_per_unit = by_registers.min(by_lds);
        Occupancy { groups_per_unit, groups: groups_per_unit * gpu.compute_units * self.units_per_multiprocessor() }
    }

    /// The largest workgroup that the registers allow, in whole waves, for a program that wants at most `limit` items.
    pub fn best_group_size(&self, limit: u32) -> u32 {
        let most = if self.translation().is_some() { self.max_group_size() } else { MAX_GROUP_SIZE };
        limit.min(MAX_GROUP_SIZE).next_multiple_of(self.lanes()).min(most).min(self.items_per_unit())
    }

    /// The most workgroups in a cooperative launch: what the runtime allows, if the hardware can hold them too.
    pub(crate) fn most_cooperating_groups(&self, items: u32, dynamic_lds: u64) -> u32 {
        let resident = self.resident_groups_per_unit(items, dynamic_lds) * self.module.target().info().compute_units;
        self.occupancy(items, dynamic_lds).groups.min(resident)
    }
}
