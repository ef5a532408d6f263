//! The files in sysfs that describe the GPUs. They are written to a folder, and paths are turned to it.

use std::{fs, io, num::NonZero, path::Path, thread};

use wavetank_device::physical_memory;

use crate::driver::Gpu;

const FOLDERS: [(&str, &str); 3] =
    [("/sys/devices/virtual/kfd/kfd/", ""), ("/sys/class/kfd/kfd/", ""), ("/sys/module/amdgpu/", "initstate")];
const RENDER_NODE: &str = "/dev/dri/renderD";
const FIRST_MINOR: usize = 128;
/// 64-bit doorbells, and the trap debug support under which ROCr says where its list of code objects is. SVM is left
/// out, so that all memory comes through the allocation call.
const CAPABILITY: u64 = 0x2000_2280;
const SRAM_ECC: u64 = 1 << 26;

/// Where a path lies in the folder that [`write`] fills.
pub fn within(path: &[u8]) -> Option<&[u8]> {
    FOLDERS.iter().find_map(|(folder, only)| {
        path.strip_prefix(folder.as_bytes()).filter(|rest| rest.starts_with(only.as_bytes()))
    })
}

pub fn is_ours(path: &[u8]) -> bool {
    is_node(path, 2) || within(path).is_some()
}

/// Whether it is the driver's device node, or the render node of one of so many GPUs.
pub fn is_node(path: &[u8], gpus: usize) -> bool {
    let minor = path.strip_prefix(RENDER_NODE.as_bytes()).and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
    path == b"/dev/kfd" || minor.is_some_and(|minor| (FIRST_MINOR..FIRST_MINOR + gpus).contains(&minor))
}

fn gpu_properties(gpu: &Gpu, index: usize) -> Vec<(&'static str, u64)> {
    let info = gpu.device.target().info();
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
        ("io_links_count", 1),
        ("simd_id_base", first_simd(index)),
        ("vendor_id", 0x1002),
        ("device_id", info.pci_device.into()),
        ("location_id", (index as u64 + 1) << 8),
        ("unique_id", gpu.id.into()),
        ("drm_render_minor", (FIRST_MINOR + index) as u64),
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

fn first_simd(index: usize) -> u64 {
    0x8000_0000 + 0x1000 * index as u64
}

pub fn write(folder: &Path, gpus: &[Gpu]) -> io::Result<()> {
    let file = |path: &str, text: String| {
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| fs::write(path, text))
    };
    let lines = |pairs: &[(&str, u64)]| pairs.iter().map(|(name, value)| format!("{name} {value}\n")).collect();
    let properties =
        |path: String, pairs: &[(&str, u64)]| file(&format!("topology/nodes/{path}/properties"), lines(pairs));
    let node = |node: u64, id: u32, name: &str, heap: u64, bytes: u64| {
        file(&format!("topology/nodes/{node}/gpu_id"), format!("{id}\n"))?;
        file(&format!("topology/nodes/{node}/name"), format!("{name}\n"))?;
        let bank = [("heap_type", heap), ("size_in_bytes", bytes), ("flags", 0), ("width", 64), ("mem_clk_max", 1000)];
        properties(format!("{node}/mem_banks/0"), &bank)
    };
    let link = |from: u64, index: usize, to: u64| {
        let pairs = [("type", 2), ("node_from", from), ("node_to", to), ("weight", 20), ("flags", 1)];
        properties(format!("{from}/io_links/{index}"), &pairs)
    };
    // An earlier process may have had this one's id.
    let _ = fs::remove_dir_all(folder);
    file("initstate", "live\n".to_owned())?;
    file("topology/generation_id", "1\n".to_owned())?;
    file("topology/system_properties", lines(&[("platform_oem", 0), ("platform_id", 0), ("platform_rev", 0)]))?;
    node(0, 0, "", 0, physical_memory())?;
    let cores = thread::available_parallelism().map_or(1, NonZero::get) as u64;
    let counts =
        [("cpu_cores_count", cores), ("simd_count", 0), ("mem_banks_count", 1), ("io_links_count", gpus.len() as u64)];
    properties("0".to_owned(), &counts)?;
    for ((index, gpu), number) in gpus.iter().enumerate().zip(1..) {
        node(number, gpu.id, gpu.device.target().info().name, 1, gpu.capacity)?;
        properties(number.to_string(), &gpu_properties(gpu, index))?;
        link(0, index, number).and_then(|()| link(number, 0, 0))?;
        for (level, kib) in [(1, 32), (2, 4096)] {
            let cache = [
                ("processor_id_low", first_simd(index)),
                ("level", level),
                ("size", kib),
                ("cache_line_size", 128),
                ("type", 9),
            ];
            properties(format!("{number}/caches/{}", level - 1), &cache)?;
        }
    }
    Ok(())
}
