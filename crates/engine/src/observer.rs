//! The one interface through which checkers and tracers watch a launch.
//!
//! An observed launch runs its own pre-decoded copy of the kernel, so an unobserved one pays nothing. That copy has
//! the same handlers, with an op in front of them that tells the observer, so no fast path can hide anything. The
//! registers that an instruction touches follow from its operands.
//!
//! An observer can make that cheaper in two ways. It can take a [`Block`] of instructions at once, which lets the code
//! between the calls be compiled. And it can let one workgroup stand for those that repeat it; see `script`.

use std::sync::{Arc, Mutex};

use wavetank_isa::{Inst, LdsPasses, LdsUse, Target};

use crate::{fault::AccessKind, guest_memory::AddressSpace, wave::Wave};

/// An instruction of a kernel, or of a function that it calls.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    /// Sites are numbered from 0 in each [`Kernel`](crate::Kernel), so that an observer can keep a table of them.
    pub id: u32,
    /// Its guest address.
    pub address: u64,
    /// What stands there.
    pub inst: Inst,
    /// It runs under GPR indexing, so M0 moves its vector operands.
    pub indexes_gprs: bool,
}

/// Instructions that always run together. Only the last can access memory, branch or meet a barrier, and all but the
/// scalar ones have the EXEC of the first.
#[derive(Debug)]
pub struct Block {
    /// Blocks are numbered from 0 in each [`Kernel`](crate::Kernel).
    pub id: u32,
    /// Never empty.
    pub sites: Vec<Site>,
}

/// A kind of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// Guest addresses.
    Global,
    /// Offsets in the workgroup's LDS.
    Lds,
    /// Offsets in each lane's scratch.
    Scratch,
}

/// The bytes of one lane's access. Only a scalar load has more.
pub type LaneBytes = [u8; 16];

/// What some lanes of a wave are about to access. It has not been checked yet, and may be going to fault.
///
/// An instruction makes several if its lanes lie far apart, if it has two addresses, or if it loads into LDS. What a
/// buffer's range check drops does not come.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    /// Load, store or atomic.
    pub kind: AccessKind,
    /// Where the addresses point.
    pub space: Space,
    /// Never empty. The scalar unit counts as lane 0.
    pub lanes: u64,
    /// What each offset is added to.
    pub base: u64,
    /// One for each lane.
    pub offsets: &'a [u32; 64],
    /// The bytes that each lane accesses.
    pub size: u32,
    /// The first vector register that is loaded or stored, if whole registers are moved as they are.
    pub register: Option<u16>,
    pub(crate) stored: &'a dyn Fn(usize) -> LaneBytes,
    /// The workgroup's LDS, as it is before the access.
    pub lds: &'a [u8],
    pub(crate) memory: &'a AddressSpace,
}

impl Access<'_> {
    /// A lane's first byte.
    #[inline]
    pub fn address(&self, lane: usize) -> u64 {
        self.base.wrapping_add(self.offsets[lane].into())
    }

    /// The lowest of its lanes.
    #[inline]
    pub fn first_lane(&self) -> usize {
        self.lanes.trailing_zeros() as usize % 64
    }

    /// The passes that it takes, if it is to LDS.
    pub fn lds_passes(&self, target: Target) -> LdsPasses {
        let usage = match self.kind {
            AccessKind::Load => LdsUse::Load,
            AccessKind::Store => LdsUse::Store,
            AccessKind::Atomic => LdsUse::Atomic,
        };
        target.lds_passes(usage, self.size, self.lanes, |lane| self.address(lane))
    }

    /// What a lane of a store is going to write.
    pub fn stored(&self, lane: usize) -> LaneBytes {
        (self.stored)(lane)
    }

    /// What a lane's bytes of global memory or LDS hold now, with zeros where there are none.
    pub fn present(&self, lane: usize) -> LaneBytes {
        let address = self.address(lane);
        let mut bytes = LaneBytes::default();
        let wanted = &mut bytes[..self.size.min(16) as usize];
        match self.space {
            Space::Global => _ = self.memory.find(address).map(|region| region.read(address, wanted)),
            Space::Lds => {
                wanted.iter_mut().zip(self.lds.iter().skip(address as usize)).for_each(|(to, from)| *to = *from)
            }
            Space::Scratch => {}
        }
        bytes
    }
}

/// The lanes of an access that a raw buffer's range check is about to drop.
#[derive(Clone, Copy)]
pub struct Dropped<'a> {
    /// Load, store or atomic.
    pub kind: AccessKind,
    /// Never empty.
    pub lanes: u64,
    /// What each offset would be added to.
    pub base: u64,
    /// One for each lane.
    pub offsets: &'a [u32; 64],
    /// The bytes from `base` to the end of the resource.
    pub room: u32,
}

/// A barrier that counts arrivals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BarrierId {
    /// One of the workgroup's named barriers.
    Named(u8),
    /// That of the cluster with this number.
    Cluster(u64),
}

/// One use of such a barrier, from its first signal until it completes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Phase {
    /// Which barrier.
    pub barrier: BarrierId,
    /// How often it had completed before.
    pub number: u32,
}

/// What a wave does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Run the instruction.
    Continue,
    /// Let the other waves run first.
    Suspend,
    /// The same, and the wave is waiting for memory to change.
    Poll,
}

/// What an [`Observer`] is to be told of. The launch's code has no op for the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Events {
    /// Each instruction.
    pub instructions: bool,
    /// Instructions are offered a block at a time first.
    pub blocks: bool,
    /// Each load.
    pub loads: bool,
    /// Each store and each atomic.
    pub writes: bool,
    /// It is asked before each instruction whether to halt there.
    pub halts: bool,
}

impl Events {
    /// Only the starts of workgroups and waves, which every observer is told of.
    pub const NONE: Self = Self { instructions: false, blocks: false, loads: false, writes: false, halts: false };
    /// Everything, one instruction at a time.
    pub const ALL: Self = Self { instructions: true, blocks: false, loads: true, writes: true, halts: false };
    /// What the observer of a [stepped](crate::Dispatch::is_stepped) launch is told of.
    pub const STEPPED: Self = Self { halts: true, ..Self::ALL };

    /// What either asks for, one instruction at a time.
    pub fn union(self, other: Self) -> Self {
        Self {
            instructions: self.instructions || other.instructions,
            blocks: false,
            loads: self.loads || other.loads,
            writes: self.writes || other.writes,
            halts: self.halts || other.halts,
        }
    }

    /// Whether accesses of this kind are asked for.
    pub fn include(self, kind: AccessKind) -> bool {
        if kind == AccessKind::Load { self.loads } else { self.writes }
    }
}

/// Watches the waves of a launch. A workgroup is named by its index in the grid, in which x varies fastest.
pub trait Observer: Send {
    /// The calls that it wants. The answer must not change during a launch.
    fn events(&self) -> Events {
        Events::ALL
    }

    /// A workgroup of `waves` waves is admitted.
    fn start(&mut self, _workgroup: u64, _waves: usize) {}

    /// A wave is about to run. The calls that follow are about it, until the next one of these.
    fn resume(&mut self, _workgroup: u64, _wave: usize) {}

    /// The time slice is over.
    fn pause(&mut self) {}

    /// Comes before a block. With `None`, each of its instructions comes too.
    fn block(&mut self, _wave: &Wave, _block: &Block) -> Option<Step> {
        None
    }

    /// Whether the time slice is to end before this instruction. The next one starts with the same question.
    fn halts(&mut self, _wave: &Wave, _site: &Site, _lds: &[u8]) -> bool {
        false
    }

    /// The nanoseconds that a wave is to read from a clock, in place of the host's.
    fn clock(&self) -> Option<u64> {
        None
    }

    /// How many different things it has found wrong so far.
    fn sightings(&self) -> usize {
        0
    }

    /// Comes before each instruction, waits and no-ops included.
    fn instruction(&mut self, wave: &Wave, site: &Site) -> Step;

    /// Comes before the wave's current instruction accesses memory.
    fn access(&mut self, wave: &Wave, access: &Access);

    /// Comes after that, if the instruction has lanes that access nothing. Triton's masked lanes do not come.
    fn dropped(&mut self, _wave: &Wave, _dropped: &Dropped) {}

    /// The wave has signalled a named barrier or its cluster's.
    fn signalled(&mut self, _wave: &Wave, _phase: Phase) {}

    /// The wave's wait for such a barrier is over. It is late if a further phase has completed too.
    fn passed(&mut self, _wave: &Wave, _phase: Phase, _is_late: bool) {}

    /// The workgroup that has just started could stand for later ones. Says whether to record it for that.
    fn begin_recording(&mut self) -> bool {
        false
    }

    /// Comes after each global access of a recorded workgroup, and is handed back for the same access of the others.
    fn bookmark(&self) -> u64 {
        0
    }

    /// The recorded workgroup has ended, and no other has run meanwhile. Returns a number for it, if all that the
    /// observer made of it follows from its blocks, its EXECs, and its addresses in LDS and scratch.
    fn end_recording(&mut self) -> Option<u32> {
        None
    }

    /// The only call about a workgroup for as long as it repeats a recording. Says whether that can go on.
    ///
    /// If it cannot, or once the workgroup does something else, the observer is told of all that it has missed: the
    /// start, the blocks, and the accesses that are not global. Those come with waves that hold nothing but EXEC.
    fn repeat_access(&mut self, _workgroup: u64, _wave: &Wave, _access: &Access, _bookmark: u64) -> bool {
        false
    }

    /// A workgroup has repeated the whole of the recording with this number.
    fn end_repeat(&mut self, _workgroup: u64, _recording: u32) {}
}

/// An observer, as a launch holds it.
pub type SharedObserver = Arc<Mutex<dyn Observer>>;
