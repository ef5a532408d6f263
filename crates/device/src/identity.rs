//! What tells a machine's GPUs apart, and which of them a process sees.

use std::env;

use crate::Config;

/// One of the machine's GPUs. Unlike an ordinal, its index is the same in every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub usize);

impl Slot {
    /// The number of its PCI bus.
    pub fn bus(self) -> u32 {
        self.0 as u32 + 1
    }

    /// Its address on the PCI bus, as Linux writes it.
    pub fn pci_address(self) -> String {
        format!("0000:{:02x}:00.0", self.bus())
    }

    /// What the driver calls it, which is its unique id too.
    pub fn id(self) -> u32 {
        0x1001 + self.0 as u32
    }

    /// Its UUID, which is text.
    pub fn uuid(self) -> String {
        format!("wavetank-{:07}", self.0)
    }

    /// As `GPU-` and the start of its UUID, or of the one that AMD's runtime makes of its id.
    fn is_named(self, name: &str) -> bool {
        let uuids = [self.uuid(), format!("{:016x}", self.id())];
        name.strip_prefix("GPU-").is_some_and(|start| uuids.iter().any(|uuid| uuid.starts_with(start)))
    }
}

/// Those of `slots` that `list` names, in its order. It ends at the first item that names none, or one again.
fn select(slots: &[Slot], list: &str) -> Vec<Slot> {
    let mut chosen = Vec::new();
    for item in list.split(',').map(str::trim) {
        let by_index = item.parse().ok().and_then(|index: usize| slots.get(index));
        match by_index.or_else(|| slots.iter().find(|slot| slot.is_named(item))) {
            Some(slot) if !chosen.contains(slot) => chosen.push(*slot),
            _ => break,
        }
    }
    chosen
}

impl Config {
    /// All of the machine's GPUs.
    pub fn slots(&self) -> Vec<Slot> {
        (0..self.gpus.unwrap_or(1)).map(Slot).collect()
    }

    /// Those that the environment shows to ROCr. Without `--gpus`, its variables are taken to be about real GPUs.
    pub fn slots_of_rocr(&self) -> Vec<Slot> {
        let list = self.gpus.and(env::var("ROCR_VISIBLE_DEVICES").ok());
        list.map_or_else(|| self.slots(), |list| select(&self.slots(), &list))
    }

    /// Those of them that it shows to HIP, by ordinal.
    pub fn slots_of_hip(&self) -> Vec<Slot> {
        let variables = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"];
        let list = self.gpus.and(variables.into_iter().find_map(|variable| env::var(variable).ok()));
        list.map_or_else(|| self.slots_of_rocr(), |list| select(&self.slots_of_rocr(), &list))
    }
}
