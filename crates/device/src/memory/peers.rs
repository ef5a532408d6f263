//! One GPU's access to another's memory.

use wavetank_engine::GpuSet;
use wavetank_system::lock;

use super::{Allocation, Memory};
use crate::Device;

impl Allocation {
    /// Takes up the access that GPUs have to its own, unless it was given an audience.
    pub(super) fn follow(&self, peers: &[GpuSet]) {
        if self.follows_peers {
            self.audience.set(peers[self.ordinal], peers[self.ordinal]);
        }
    }

    /// The GPUs whose kernels reach it.
    pub fn readers(&self) -> GpuSet {
        self.audience.readers()
    }

    /// Changes those of one that was given its own. Only `writers` may write.
    pub fn open_to(&self, readers: GpuSet, writers: GpuSet) {
        self.audience.set(readers, writers);
    }
}

impl Memory {
    /// Words that say which GPU has `allocation`, where there are several.
    pub fn home_of(&self, allocation: &Allocation) -> String {
        let has_home = self.gpus() > 1 && allocation.kind.is_on_device();
        if has_home { format!(", on GPU {}", allocation.ordinal) } else { String::new() }
    }
}

impl Device {
    /// Lets its kernels reach the memory of `peer`, or stops them. Says whether that changes anything.
    pub fn set_access_to(&self, peer: &Device, has_access: bool) -> bool {
        let mut peers = lock(&self.memory.common.peers);
        let before = peers[peer.ordinal()];
        peers[peer.ordinal()] = before.with(self.ordinal(), has_access);
        self.memory.allocations().for_each(|allocation| allocation.follow(&peers));
        before.has(self.ordinal()) != has_access
    }
}
