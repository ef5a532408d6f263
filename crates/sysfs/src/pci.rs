//! A GPU as a PCI device and a DRM card.

use std::io;

use wavetank_device::{Config, Slot};

use crate::{FIRST_RENDER_MINOR, Root};

/// Where programs look a GPU up by its address.
pub fn places(slot: Slot) -> [String; 2] {
    [format!("class/pci_bus/0000:{:02x}", slot.bus()), format!("bus/pci/devices/{}", slot.pci_address())]
}

pub fn write(root: &Root, slot: Slot, gpu: &Config) -> io::Result<()> {
    let info = gpu.target.info();
    let bridge = "devices/pci0000:00";
    let device = format!("{bridge}/{}", slot.pci_address());
    let files = [
        ("class", "0x038000".to_owned()),
        ("vendor", "0x1002".to_owned()),
        ("device", format!("{:#06x}", info.pci_device)),
        ("subsystem_vendor", "0x1002".to_owned()),
        ("subsystem_device", format!("{:#06x}", info.pci_device)),
        ("revision", "0x00".to_owned()),
        ("numa_node", "0".to_owned()),
        ("max_link_speed", "32.0 GT/s PCIe".to_owned()),
        ("max_link_width", "16".to_owned()),
        ("unique_id", format!("{:016x}", slot.id())),
        ("product_name", format!("{} (emulated by wavetank)", info.product)),
        ("mem_info_vram_total", gpu.memory.to_string()),
        ("uevent", format!("DRIVER=amdgpu\nPCI_SLOT_NAME={}", slot.pci_address())),
        ("pp_dpm_sclk", "0: 2100Mhz *".to_owned()),
        ("pp_dpm_mclk", "0: 1300Mhz *".to_owned()),
    ];
    files.iter().try_for_each(|(name, value)| root.file(&format!("{device}/{name}"), value))?;

    // The way to a device is two folders up from its bus.
    let [bus, by_address] = places(slot);
    let own_bus = format!("{bridge}/pci_bus/0000:{:02x}", slot.bus());
    root.file(&format!("{own_bus}/cpulistaffinity"), "0")?;
    root.link(&bus, &own_bus)?;
    root.link(&by_address, &device)?;
    for node in [format!("card{}", slot.0), format!("renderD{}", FIRST_RENDER_MINOR + slot.0)] {
        root.link(&format!("{device}/drm/{node}/device"), &device)?;
        root.link(&format!("class/drm/{node}"), &format!("{device}/drm/{node}"))?;
    }
    Ok(())
}
