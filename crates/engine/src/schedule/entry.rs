//! The registers that a wave starts with.

use wavetank_object::UserSgpr;

use super::{Dispatch, cluster::ClusterPlace};
use crate::{
    fault::{DispatchError, Position},
    guest_memory::SCRATCH_BACKING,
    mode::Mode,
    ops::{Lockstep, OpPtr, Pace, TraceKey, compile::WaveStart},
    wave::{Arrival, Row, Signals, Slot, Wave, row, slot},
};

const MOST_USER_SGPRS: usize = 32;
/// Which of the system registers has the workgroup's info word.
const INFO: usize = 3;

/// The work-items of one wave.
#[derive(Clone)]
struct WorkItems {
    /// Ten bits for each axis.
    ids: Row,
    exec: u64,
}

/// What the waves of one launch share at their start.
pub(super) struct Entry {
    pub key: TraceKey,
    pub code: OpPtr,
    user: [u32; MOST_USER_SGPRS],
    /// Where the workgroup's ids, its info word and the scratch offset go.
    system: [Slot; 5],
    architected_ids: bool,
    lanes: u32,
    id_dims: u32,
    grid: [u64; 3],
    workgroups: [u64; 3],
    size: [u32; 3],
    cluster: Option<[u32; 3]>,
    /// For each wave of a whole workgroup.
    whole: Vec<WorkItems>,
}

impl Entry {
    pub fn new(dispatch: &Dispatch) -> Result<Self, DispatchError> {
        let kernel = &dispatch.kernel;
        let descriptor = &kernel.descriptor;
        let info = kernel.target.info();
        let mut values = user_values(dispatch);
        if values.len() > descriptor.user_sgpr_count() as usize || values.len() > MOST_USER_SGPRS {
            return Err(DispatchError::Descriptor("enables more user registers than it counts"));
        }
        values.resize(MOST_USER_SGPRS, 0);

        let mut next = descriptor.user_sgpr_count() as Slot;
        let system = kernel.system_sgprs().map(|enabled| {
            next += Slot::from(enabled);
            if enabled { next - 1 } else { slot::SINK }
        });

        let skipped = descriptor.skipped_bytes(kernel.target);
        let mode = Mode(descriptor.mode(kernel.target));
        // A lone wave has none to wait for, and a seed is given in order to see what a race can do.
        let keeps_in_step = dispatch.items() > kernel.wave_size.lanes() && dispatch.schedule_seed.is_none();
        let observed = dispatch.events();
        let key = TraceKey {
            address: kernel.entry.wrapping_add(skipped),
            mode,
            lockstep: Lockstep::at_start(keeps_in_step),
            observed,
            pace: if observed.blocks { Pace::Blocks } else { Pace::Steps },
            is_traced: dispatch.footprint.is_some(),
        };
        let mut entry = Self {
            key,
            code: kernel.trace(key),
            user: std::array::from_fn(|index| values[index]),
            system,
            architected_ids: info.architected_ids,
            lanes: kernel.wave_size.lanes(),
            id_dims: descriptor.workitem_id_dims(),
            grid: dispatch.grid,
            workgroups: dispatch.workgroups(),
            size: dispatch.workgroup,
            cluster: dispatch.cluster,
            whole: Vec::new(),
        };
        entry.whole = entry.work_items(entry.size);
        Ok(entry)
    }

    pub fn most_waves(&self) -> usize {
        self.whole.len()
    }

    fn work_items(&self, [x, y, z]: [u32; 3]) -> Vec<WorkItems> {
        let kept = (1 << (10 * self.id_dims)) - 1;
        let mut waves = vec![WorkItems { ids: Row::ZERO, exec: 0 }; (x * y * z).div_ceil(self.lanes) as usize];
        let ids = (0..z).flat_map(|z| (0..y).flat_map(move |y| (0..x).map(move |x| x | y << 10 | z << 20)));
        let shift = self.lanes.ilog2();
        ids.enumerate().for_each(|(item, id)| {
            let WorkItems { ids, exec } = &mut waves[item >> shift];
            let lane = item & (self.lanes as usize - 1);
            ids[lane] = id & kept;
            *exec |= 1 << lane;
        });
        waves
    }

    /// The ids of the workgroup with this index, and its size in work-items.
    #[inline(always)]
    fn locate(&self, index: u64) -> ([u32; 3], [u32; 3]) {
        let [columns, rows, _] = self.workgroups;
        let id = if index < columns {
            [index, 0, 0]
        } else {
            [index % columns, index / columns % rows, index / columns / rows]
        };
        let size = [0, 1, 2].map(|axis| {
            let whole = u64::from(self.size[axis]);
            (self.grid[axis] - id[axis] * whole).min(whole) as u32
        });
        (id.map(|id| id as u32), size)
    }

    /// Sets the scalars that all the waves of a workgroup have.
    #[inline(always)]
    fn set_common_scalars(&self, wave: &mut Wave, [x, y, z]: [u32; 3]) {
        wave.scalars[..MOST_USER_SGPRS].copy_from_slice(&self.user);
        for (slot, value) in self.system.into_iter().zip([x, y, z, 0, 0]) {
            wave.set_scalar(slot, value);
        }
        let ClusterPlace { id: [x, y, z], shape, status } = ClusterPlace::of([x, y, z], self.cluster);
        let temporaries =
            if self.architected_ids { [shape, z << 16 | y & 0xffff, 0, x, 0, 0] } else { [0, 0, x, y, z, 0] };
        wave.scalars[usize::from(slot::TTMP) + 6..][..6].copy_from_slice(&temporaries);
        wave.set_scalar(slot::CLUSTER, status);
        // Registers keep what an earlier wave left, but SCC is a status bit, which a GPU clears.
        wave.set_scalar(slot::SCC, 0);
    }

    /// The scalars that tell wave `number` of `count` from the others, besides EXEC.
    #[inline(always)]
    fn own_scalars(&self, number: u32, count: usize) -> [(Slot, u32); 2] {
        let info = u32::from(number == 0) << 31 | number << 20 | count as u32;
        let temporary = if self.architected_ids { (slot::TTMP + 8, number << 25) } else { (slot::TTMP + 11, number) };
        [(self.system[INFO], info), temporary]
    }

    /// What the compiler needs to know of the waves of a whole workgroup.
    pub fn wave_starts(&self) -> Vec<WaveStart> {
        let start = |(&WorkItems { ids, exec }, number)| {
            let mut scalars = self.own_scalars(number, self.whole.len()).to_vec();
            scalars.extend([(slot::EXEC, exec as u32), (slot::EXEC + 1, (exec >> 32) as u32)]);
            WaveStart { ids, scalars }
        };
        self.whole.iter().zip(0..).map(start).collect()
    }

    /// Gives `wave` what the code for a whole workgroup reads, and says whether the one with this index is whole.
    #[inline(always)]
    pub fn start_whole(&self, index: u64, wave: &mut Wave) -> bool {
        let (workgroup, size) = self.locate(index);
        self.set_common_scalars(wave, workgroup);
        size == self.size
    }

    /// Starts the waves of the workgroup with this index, and says how many it has.
    pub fn start(&self, index: u64, waves: &mut [Wave]) -> usize {
        let (workgroup, size) = self.locate(index);
        let partial;
        let items = if size == self.size {
            &self.whole
        } else {
            partial = self.work_items(size);
            &partial
        };
        for ((wave, WorkItems { ids, exec }), number) in waves.iter_mut().zip(items).zip(0..) {
            self.set_common_scalars(wave, workgroup);
            for (slot, value) in self.own_scalars(number, items.len()) {
                wave.set_scalar(slot, value);
            }
            wave.set_pair(slot::EXEC, *exec);
            *wave.row_mut(row::V0) = *ids;
            wave.arrival = Arrival::None;
            wave.signals = Signals::default();
            wave.branch_depth = 0;
            wave.calls.clear();
            wave.position = Position { workgroup, wave: number, address: self.key.address };
            wave.polls.reset();
        }
        items.len()
    }
}

fn user_values(dispatch: &Dispatch) -> Vec<u32> {
    let kernel = &dispatch.kernel;
    let pair = |value: u64| [value as u32, (value >> 32) as u32];
    let mut values = Vec::with_capacity(MOST_USER_SGPRS);
    for register in kernel.descriptor.user_sgprs() {
        match register {
            UserSgpr::PrivateSegmentBuffer => {
                // Swizzled by dwords over 64 lanes, with the lane number as the index.
                values.extend(pair(SCRATCH_BACKING | 1 << 63).into_iter().chain([u32::MAX, 0x00ea_4fac]));
            }
            UserSgpr::DispatchPtr => values.extend(pair(dispatch.packet_address)),
            UserSgpr::QueuePtr => values.extend(pair(dispatch.queue_address)),
            UserSgpr::KernargSegmentPtr => values.extend(pair(dispatch.kernarg_address)),
            UserSgpr::DispatchId => values.extend(pair(dispatch.id)),
            UserSgpr::FlatScratchInit => values.extend(pair(SCRATCH_BACKING)),
            UserSgpr::PrivateSegmentSize => values.push(dispatch.scratch_bytes.next_multiple_of(4)),
        }
    }
    let arguments = kernel.memory.find(dispatch.kernarg_address);
    for dword in kernel.descriptor.preload_dwords() {
        // Compilers preload past the end of a short argument block.
        let mut bytes = [0; 4];
        if let Some(arguments) = &arguments {
            arguments.read(dispatch.kernarg_address + 4 * u64::from(dword), &mut bytes);
        }
        values.push(u32::from_le_bytes(bytes));
    }
    values
}
