//! The driver's nodes: the CPU, and then the GPUs. Each GPU has a link to the CPU, and one of its own to each other GPU.

use std::{io, num::NonZero, thread};

use wavetank_device::{Config, Slot, physical_memory};

use crate::{FIRST_RENDER_MINOR, Root};

const DRIVER: &str = "devices/virtual/kfd/kfd";
/// 64-bit doorbells, and the trap debug support under which ROCr says where its list of code objects is. SVM is left
/// out, so that all memory comes through the allocation call.
const CAPABILITY: u64 = 0x2000_2280;
const SRAM_ECC: u64 = 1 << 26;

/// What GPUs with links to each other have in common.
const HIVE: u64 = 0x7761_7665;
const CPU_NODE: usize = 0;

fn gpu_properties(gpu: &Config, slot: Slot, gpus: usize) -> Vec<(&'static str, u64)> {
    let info = gpu.target.info();
    let [major, minor, stepping] = info.version.map(u64::from);
    // An RDNA unit is a workgroup processor, which the driver counts as two.
    let halves = if info.has_workgroup_processors { 2 } else { 1 };
    vec![
        ("cpu_cores_count", 0),
        ("simd_count", (info.compute_units * info.simds_per_unit).into()),
        ("simd_per_cu", u64::from(info.simds_per_unit) / halves),
        ("array_count", halves),
        ("simd_arrays_per_engine", halves),
        ("cu_per_simd_array", info.compute_units.into()),
        ("max_waves_per_simd", info.waves_per_simd.into()),
        ("wave_front_size", info.default_wave.lanes().into()),
        ("lds_size_in_kb", (info.lds_bytes >> 10).into()),
        ("max_slots_scratch_cu", 32),
        ("gfx_target_version", major * 10_000 + minor * 100 + stepping),
        ("mem_banks_count", 1),
        ("caches_count", 2),
        ("io_links_count", gpus as u64),
        ("hive_id", if gpus > 1 { HIVE } else { 0 }),
        ("simd_id_base", first_simd(slot)),
        ("vendor_id", 0x1002),
        ("device_id", info.pci_device.into()),
        ("location_id", u64::from(slot.bus()) << 8),
        ("domain", 0),
        ("unique_id", slot.id().into()),
        ("drm_render_minor", (FIRST_RENDER_MINOR + slot.0) as u64),
        // With no copy engine, the runtimes copy with kernels.
        ("num_sdma_engines", 0),
        ("num_cp_queues", 24),
        ("num_gws", 64),
        ("num_xcc", 1),
        ("max_engine_clk_fcompute", 2100),
        // From later firmware, ROCr expects scratch to be reclaimed in the background.
        ("fw_version", 23),
        ("capability", CAPABILITY | if info.register_ecc { SRAM_ECC } else { 0 }),
    ]
}

fn first_simd(slot: Slot) -> u64 {
    0x8000_0000 + 0x1000 * slot.0 as u64
}

struct Node<'a> {
    root: &'a Root,
    number: usize,
}

impl Node<'_> {
    fn file(&self, name: &str, value: impl std::fmt::Display) -> io::Result<()> {
        self.root.file(&format!("{DRIVER}/topology/nodes/{}/{name}", self.number), value)
    }

    fn properties(&self, folder: &str, pairs: &[(&str, u64)]) -> io::Result<()> {
        let lines: Vec<_> = pairs.iter().map(|(name, value)| format!("{name} {value}")).collect();
        self.file(&format!("{folder}/properties"), lines.join("\n"))
    }

    fn identify(&self, id: u32, name: &str, heap: u64, bytes: u64) -> io::Result<()> {
        self.file("gpu_id", id)?;
        self.file("name", name)?;
        let bank = [("heap_type", heap), ("size_in_bytes", bytes), ("flags", 0), ("width", 64), ("mem_clk_max", 1000)];
        self.properties("mem_banks/0", &bank)
    }

    /// Its links to each of the other `nodes`.
    fn link(&self, nodes: usize) -> io::Result<()> {
        const PCI_EXPRESS: u64 = 2;
        const XGMI: u64 = 11;
        const MEGABYTES_PER_SECOND: u64 = 64_000;
        for (index, other) in (0..nodes).filter(|&other| other != self.number).enumerate() {
            let (kind, weight) = if [self.number, other].contains(&CPU_NODE) { (PCI_EXPRESS, 20) } else { (XGMI, 15) };
            let link = [
                ("type", kind),
                ("node_from", self.number as u64),
                ("node_to", other as u64),
                ("weight", weight),
                ("min_bandwidth", MEGABYTES_PER_SECOND),
                ("max_bandwidth", MEGABYTES_PER_SECOND),
                ("flags", 1),
            ];
            self.properties(&format!("io_links/{index}"), &link)?;
        }
        Ok(())
    }
}

pub fn write(root: &Root, gpus: &[Config]) -> io::Result<()> {
    root.file(&format!("{DRIVER}/topology/generation_id"), 1)?;
    root.file(&format!("{DRIVER}/topology/system_properties"), "platform_oem 0\nplatform_id 0\nplatform_rev 0")?;
    root.link("class/kfd/kfd", DRIVER)?;

    let cpu = Node { root, number: CPU_NODE };
    cpu.identify(0, "", 0, physical_memory())?;
    let cores = thread::available_parallelism().map_or(1, NonZero::get) as u64;
    let counts =
        [("cpu_cores_count", cores), ("simd_count", 0), ("mem_banks_count", 1), ("io_links_count", gpus.len() as u64)];
    cpu.properties(".", &counts)?;
    cpu.link(gpus.len() + 1)?;

    for (index, gpu) in gpus.iter().enumerate() {
        let slot = Slot(index);
        let node = Node { root, number: index + 1 };
        node.identify(slot.id(), gpu.target.info().name, 1, gpu.memory)?;
        node.properties(".", &gpu_properties(gpu, slot, gpus.len()))?;
        node.link(gpus.len() + 1)?;
        for (level, kib) in [(1, 32), (2, 4096)] {
            let cache = [
                ("processor_id_low", first_simd(slot)),
                ("level", level),
                ("size", kib),
                ("cache_line_size", 128),
                ("type", 9),
            ];
            node.properties(&format!("caches/{}", level - 1), &cache)?;
        }
    }
    Ok(())
}
