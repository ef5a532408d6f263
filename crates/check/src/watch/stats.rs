//! Counters of what kernels do, for each kernel and each of its source lines.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};
use wavetank_engine::{Access, AccessKind, Dispatch, Space};
use wavetank_isa::{Class, Inst, Opcode, Role, Target, Unit};

use super::{log::Scene, plan::Table};
use wavetank_system::{printable, short_name};

use crate::Source;

const LINES_SHOWN: usize = 10;

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Instructions count once for a whole wave, and bytes once for each lane.
        #[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
        struct Counters {
            $($(#[$doc])* $name: u64,)*
        }

        impl Counters {
            fn add(&mut self, other: &Self) {
                $(self.$name += other.$name;)*
            }
        }
    };
}

counters! {
    instructions,
    scalar,
    vector,
    matrix,
    lds,
    memory,
    /// Waits, no-ops, barriers and branches.
    control,
    /// Summed over the vector instructions.
    active_lanes,
    matrix_flops,
    global_bytes_read,
    global_bytes_written,
    lds_bytes_read,
    lds_bytes_written,
    scratch_bytes_read,
    scratch_bytes_written,
    /// The passes that LDS accesses take, and those of them that a spread over all banks would save.
    lds_passes,
    lds_bank_conflicts,
}

/// What a launch uses, and what that leaves room for.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Resources {
    lanes: u32,
    vgprs: u32,
    lds_bytes: u32,
    scratch_bytes: u32,
    waves_per_unit: u32,
    most_waves_per_unit: u32,
}

/// One launch's counters, by site.
pub struct Counts {
    sites: Vec<Counters>,
    target: Target,
    resources: Resources,
}

/// Whether a scalar instruction steers or paces the wave, rather than compute.
fn is_control(inst: &Inst) -> bool {
    let has_operands = inst.operand(Role::Dst).is_some() || inst.operand(Role::Src0).is_some();
    !has_operands
        || matches!(inst.opcode().class(), Class::Flow(_) | Class::Wait(_) | Class::Barrier(_))
        || matches!(inst.opcode(), Opcode::SGetpcB64 | Opcode::SGetBarrierState)
}

impl Counts {
    pub fn new(dispatch: &Dispatch) -> Self {
        let kernel = &dispatch.kernel;
        let items = dispatch.items();
        let target = kernel.target();
        let lanes = kernel.descriptor().wave_size(kernel.target()).lanes();
        let resources = Resources {
            lanes,
            vgprs: kernel.descriptor().vgpr_count(target),
            lds_bytes: dispatch.lds_bytes,
            scratch_bytes: dispatch.scratch_bytes,
            waves_per_unit: kernel.occupancy(items, dispatch.lds_bytes) * items.div_ceil(lanes),
            most_waves_per_unit: target.info().waves_per_simd * target.info().simds_per_unit,
        };
        Self { sites: Vec::new(), target, resources }
    }

    #[inline(never)]
    pub fn instruction(&mut self, site: u32, exec: u64) {
        self.sites.resize(self.sites.len().max(site as usize + 1), Counters::default());
        let counters = &mut self.sites[site as usize];
        counters.instructions += 1;
        counters.active_lanes += u64::from(exec.count_ones());
    }

    #[inline(never)]
    pub fn access(&mut self, site: u32, access: &Access) {
        let counters = &mut self.sites[site as usize];
        let (read, written) = match access.space {
            Space::Global => (&mut counters.global_bytes_read, &mut counters.global_bytes_written),
            Space::Lds => (&mut counters.lds_bytes_read, &mut counters.lds_bytes_written),
            Space::Scratch => (&mut counters.scratch_bytes_read, &mut counters.scratch_bytes_written),
        };
        let bytes = u64::from(access.lanes.count_ones() * access.size);
        *read += if access.kind == AccessKind::Store { 0 } else { bytes };
        *written += if access.kind == AccessKind::Load { 0 } else { bytes };
        if access.space != Space::Lds {
            return;
        }
        let taken = access.lds_passes(self.target);
        counters.lds_passes += u64::from(taken.passes);
        counters.lds_bank_conflicts += u64::from(taken.conflicts);
    }

    pub fn summarise(self, table: &Table, scene: &dyn Scene, shadow_bytes: u64, touched_bytes: u64) -> KernelStats {
        let kernel = scene.kernel();
        let resources = self.resources;
        let mut stats =
            KernelStats { kernel, launches: 1, resources, shadow_bytes, touched_bytes, ..Default::default() };
        let mut lines: BTreeMap<(String, u32), Counters> = BTreeMap::new();
        for (site, mut counters) in (0..).zip(self.sites).filter(|(_, counters)| counters.instructions > 0) {
            let plan = &table[site];
            let lanes = std::mem::take(&mut counters.active_lanes);
            let flops = plan.inst.opcode().matrix().map(|shape| shape.flops());
            let of_its_unit = match plan.inst.opcode().unit() {
                Unit::Scalar if is_control(&plan.inst) => &mut counters.control,
                Unit::Scalar => &mut counters.scalar,
                Unit::Vector => &mut counters.vector,
                Unit::Matrix => &mut counters.matrix,
                Unit::Lds => &mut counters.lds,
                Unit::ScalarMemory | Unit::VectorMemory => &mut counters.memory,
            };
            *of_its_unit = counters.instructions;
            counters.active_lanes = if counters.vector > 0 { lanes } else { 0 };
            counters.matrix_flops = flops.unwrap_or(0) * counters.instructions;
            stats.total.add(&counters);
            if let Some(Source { file, line, .. }) = scene.locate(plan.address).source.into_iter().next() {
                lines.entry((file, line)).or_default().add(&counters);
            }
        }
        stats.lines = lines
            .into_iter()
            .map(|((file, line), counters)| LineStats { source: Source { file, line, ..Source::default() }, counters })
            .collect();
        stats
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct LineStats {
    #[serde(flatten)]
    source: Source,
    #[serde(flatten)]
    counters: Counters,
}

/// The counters of one kernel, over its launches.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KernelStats {
    kernel: String,
    launches: u64,
    /// Of the launch with the least occupancy.
    #[serde(flatten)]
    resources: Resources,
    #[serde(flatten)]
    total: Counters,
    /// The most that the checks kept about global memory in one launch, and the bytes of the lines that it touched.
    shadow_bytes: u64,
    touched_bytes: u64,
    lines: Vec<LineStats>,
}

/// The counters of a run's kernels, in the order of their first launches.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Stats(Vec<KernelStats>);

impl Stats {
    /// Adds to the kernel of the same name.
    pub fn add(&mut self, new: KernelStats) {
        let Some(old) = self.0.iter_mut().find(|old| old.kernel == new.kernel) else { return self.0.push(new) };
        old.launches += new.launches;
        old.total.add(&new.total);
        old.resources = std::cmp::min_by_key(old.resources, new.resources, |resources| resources.waves_per_unit);
        (old.shadow_bytes, old.touched_bytes) =
            (old.shadow_bytes, old.touched_bytes).max((new.shadow_bytes, new.touched_bytes));
        for line in new.lines {
            match old.lines.binary_search_by_key(&(&line.source.file, line.source.line), |known| {
                (&known.source.file, known.source.line)
            }) {
                Ok(index) => old.lines[index].counters.add(&line.counters),
                Err(index) => old.lines.insert(index, line),
            }
        }
    }

    /// Takes the kernels out.
    pub fn drain(&mut self) -> impl Iterator<Item = KernelStats> {
        self.0.drain(..)
    }
}

impl fmt::Display for KernelStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counters = &self.total;
        let Resources { lanes, vgprs, lds_bytes, scratch_bytes, waves_per_unit, most_waves_per_unit } = self.resources;
        let Counters { instructions, scalar, vector, matrix, lds, memory, control, .. } = counters;
        writeln!(
            f,
            "kernel `{}`, {} launch{}",
            printable(&short_name(&self.kernel)),
            self.launches,
            if self.launches == 1 { "" } else { "es" }
        )?;
        let mut row = |label: &str, text: String| writeln!(f, "  {label:<14} {text}");
        let moved = |read: u64, written: u64| format!("{read} bytes read, {written} written");
        row(
            "instructions",
            format!(
                "{instructions}: {vector} vector, {matrix} matrix, {scalar} scalar, {lds} LDS, {memory} memory, {control} control"
            ),
        )?;
        row(
            "active lanes",
            format!(
                "{:.1} of {lanes} in a vector instruction",
                counters.active_lanes as f64 / counters.vector.max(1) as f64
            ),
        )?;
        row("matrix work", format!("{} flops", counters.matrix_flops))?;
        row("global", moved(counters.global_bytes_read, counters.global_bytes_written))?;
        row(
            "LDS",
            format!(
                "{}; {} of {} passes are bank conflicts",
                moved(counters.lds_bytes_read, counters.lds_bytes_written),
                counters.lds_bank_conflicts,
                counters.lds_passes
            ),
        )?;
        row("spills, stack", moved(counters.scratch_bytes_read, counters.scratch_bytes_written))?;
        row(
            "occupancy",
            format!(
                "{waves_per_unit} of {most_waves_per_unit} waves per compute unit, with {vgprs} VGPRs, {lds_bytes} bytes of LDS and {scratch_bytes} of scratch"
            ),
        )?;
        let mut lines: Vec<_> = self.lines.iter().collect();
        lines.sort_by_key(|line| std::cmp::Reverse(line.counters.instructions));
        if !lines.is_empty() {
            writeln!(
                f,
                "  instructions   matrix flops   global bytes      LDS bytes      conflicts  scratch bytes  line"
            )?;
        }
        lines.into_iter().take(LINES_SHOWN).try_for_each(|LineStats { source, counters }| {
            let global = counters.global_bytes_read + counters.global_bytes_written;
            let lds = counters.lds_bytes_read + counters.lds_bytes_written;
            let columns = [
                counters.instructions,
                counters.matrix_flops,
                global,
                lds,
                counters.lds_bank_conflicts,
                counters.scratch_bytes_read + counters.scratch_bytes_written,
            ];
            writeln!(f, "{} {}", columns.map(|count| format!("{count:>14} ")).concat(), printable(&source.to_string()))
        })
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|kernel| write!(f, "wavetank: {kernel}"))
    }
}
