//! The description of a launch, and its limits.

use std::sync::Arc;

use crate::{
    fault::{DispatchError, MOST_WORK_ITEMS},
    guest_memory::Footprint,
    mode::Mode,
    observer::{Events, SharedObserver},
    ops::{Excuses, Interrupt, Kernel},
};

/// The workgroups that a launch's observers are shown, if not all.
#[derive(Clone, Debug)]
pub struct Sample {
    /// Their indices, in order.
    pub workgroups: Vec<u64>,
    /// The others do not run at all, so the launch's results are incomplete.
    pub skips_rest: bool,
}

/// One launch of a kernel: what an AQL dispatch packet says.
#[derive(Clone)]
pub struct Dispatch {
    /// What to run.
    pub kernel: Arc<Kernel>,
    /// The grid, in work-items. Where it is no multiple of the workgroup, the last workgroup is smaller.
    pub grid: [u64; 3],
    /// The workgroup, in work-items.
    pub workgroup: [u32; 3],
    /// The cluster, in workgroups, if the launch has clusters.
    pub cluster: Option<[u32; 3]>,
    /// LDS per workgroup, static and dynamic together.
    pub lds_bytes: u32,
    /// Scratch per work-item, fixed and stack together.
    pub scratch_bytes: u32,
    /// The guest address of the arguments, which must be in place when the [`Grid`](crate::Grid) is made.
    pub kernarg_address: u64,
    /// The guest address of the dispatch packet.
    pub packet_address: u64,
    /// The guest address of the queue structure.
    pub queue_address: u64,
    /// The packet's index in its queue.
    pub id: u64,
    /// What `s_sendmsg` interrupts.
    pub interrupt: Option<Interrupt>,
    /// Without this, every stray access but an overhang is a fault.
    pub excuses: Option<Excuses>,
    /// What watches the launch, if anything. Each workgroup is shown to one of these, which must ask for the same events.
    /// A time slice locks one, so no more threads run the launch at once than there are of them.
    pub observers: Vec<SharedObserver>,
    /// The workgroups that are left out of this run the code of an unobserved launch.
    pub sample: Option<Sample>,
    /// It is a debugger's, which brings its own observer to [each time slice](crate::Grid::step_slice).
    pub is_stepped: bool,
    /// Where the bytes that it touches are noted.
    pub footprint: Option<Arc<Footprint>>,
    /// Chooses another order for workgroups and waves.
    pub schedule_seed: Option<u64>,
}

impl Dispatch {
    /// A launch with the descriptor's own LDS and scratch, and no packet, queue, interrupt or observer.
    pub fn new(kernel: Arc<Kernel>, grid: [u64; 3], workgroup: [u32; 3], kernarg_address: u64) -> Self {
        Self {
            lds_bytes: kernel.descriptor.group_segment_size,
            scratch_bytes: kernel.descriptor.private_segment_size,
            kernel,
            grid,
            workgroup,
            cluster: None,
            kernarg_address,
            packet_address: 0,
            queue_address: 0,
            id: 0,
            interrupt: None,
            excuses: None,
            observers: Vec::new(),
            sample: None,
            is_stepped: false,
            footprint: None,
            schedule_seed: None,
        }
    }

    /// What its observers ask for.
    pub(crate) fn events(&self) -> Events {
        if self.is_stepped {
            return Events::STEPPED;
        }
        let Some(observer) = self.observers.first() else { return Events::NONE };
        observer.lock().unwrap_or_else(std::sync::PoisonError::into_inner).events()
    }

    /// How many observers its time slices can have.
    pub(crate) fn seats(&self) -> usize {
        if self.is_stepped { 1 } else { self.observers.len() }
    }

    /// Checks the launch against the target's limits.
    pub fn validate(&self) -> Result<(), DispatchError> {
        let kernel = &self.kernel;
        let info = self.kernel.target.info();
        let items = self.workgroup.iter().fold(1u64, |product, &size| product.saturating_mul(size.into()));
        let scratch_limit = info.scratch_bytes_per_wave / kernel.wave_size.lanes();
        if !(1..=MOST_WORK_ITEMS).contains(&items) {
            Err(DispatchError::WorkgroupSize(self.workgroup))
        } else if self.grid.contains(&0) {
            Err(DispatchError::EmptyGrid(self.grid))
        } else if self.workgroup_count().is_none() {
            Err(DispatchError::GridTooLarge(self.grid))
        } else if let Some(cluster) = self.cluster.filter(|&cluster| !self.is_whole_number_of(cluster)) {
            Err(DispatchError::Cluster { cluster, workgroups: self.workgroups(), limit: info.cluster_size })
        } else if self.lds_bytes > info.lds_bytes {
            Err(DispatchError::TooMuchLds { needed: self.lds_bytes, limit: info.lds_bytes })
        } else if self.scratch_bytes > scratch_limit {
            Err(DispatchError::TooMuchScratch { needed: self.scratch_bytes, limit: scratch_limit })
        } else if kernel.occupancy(self.items(), self.lds_bytes) == 0 {
            Err(DispatchError::TooManyRegisters { items: self.items(), vgprs: kernel.vgprs })
        } else if Mode(kernel.descriptor.mode(kernel.target)).unsupported(kernel.target) != 0 {
            Err(DispatchError::Descriptor("enables a debug mode that is not implemented"))
        } else {
            Ok(())
        }
    }

    fn is_whole_number_of(&self, cluster: [u32; 3]) -> bool {
        let size = cluster.iter().fold(1u32, |product, &size| product.saturating_mul(size));
        let divides = |(count, size): (u64, u32)| count.is_multiple_of(size.into());
        (1..=self.kernel.target.info().cluster_size).contains(&size)
            && self.workgroups().into_iter().zip(cluster).all(divides)
    }

    /// The work-items in a whole workgroup.
    pub fn items(&self) -> u32 {
        self.workgroup.iter().product()
    }

    /// The grid, in workgroups.
    pub fn workgroups(&self) -> [u64; 3] {
        [0, 1, 2].map(|axis| self.grid[axis].div_ceil(self.workgroup[axis].into()))
    }

    pub(super) fn workgroup_count(&self) -> Option<u64> {
        self.workgroups()
            .into_iter()
            .try_fold(1u64, |product, count| product.checked_mul(count).filter(|_| count <= 1 << 32))
    }
}
