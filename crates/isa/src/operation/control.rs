//! The facts about operations that steer, stall or synchronise a wave.

use crate::counter::Counter;

/// Where a wave goes on. [`Inst::branch_target`](crate::Inst::branch_target) gives the address that a relative one names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flow {
    /// At a relative address.
    Jump,
    /// At a relative address if the condition holds.
    Branch(Condition),
    /// At the address in its source: a return, a tail call or a far jump.
    JumpIndirect,
    /// As many bytes after the next instruction as its source says. Only a constant makes that a branch's target.
    JumpBy,
    /// At a relative address, saving that of the next instruction.
    Call,
    /// At the address in its source, likewise.
    CallIndirect,
    /// Some lanes at a relative address and the others at the next instruction, one set after the other.
    Fork,
    /// Likewise, with the address in its second source.
    ForkIndirect,
    /// With the lanes that a fork put off, or else at the next instruction.
    Join,
    /// In the trap handler, which comes back from some traps.
    Trap,
    /// Where the trap was raised.
    ReturnFromTrap,
    /// Nowhere: the wave is over.
    End,
    /// Nowhere: this fills the space after the code, and must not run.
    CodeEnd,
}

/// When a branch is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Condition {
    Scc0,
    Scc1,
    Vccz,
    Vccnz,
    Execz,
    Execnz,
    /// A debugger has asked for it.
    Debugger,
    /// One half of a wave64 is still to run, or has no active lane.
    Subvector,
}

/// Which counters a wait is about. [`Inst::waits`](crate::Inst::waits) gives the counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Wait {
    /// Its immediate has a field for each of several.
    Fields,
    /// Its immediate is the count of this one.
    One(Counter),
    /// Its immediate has this one's count in the high byte, and that of LDS in the low.
    WithLds(Counter),
    /// Its immediate is the count of asynchronous loads and stores.
    Async,
    /// Its immediate counts the accesses whose addresses are not yet translated.
    Translation,
    /// Every counter must be zero.
    All,
    /// One that only exports and images raise.
    Graphics,
}

/// An operation's part in a barrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Barrier {
    /// It arrives at the workgroup's barrier, and waits for the other waves.
    Whole,
    /// It only arrives.
    Signal,
    /// It only waits.
    Wait,
    /// It sets up, joins or leaves a named barrier.
    Named,
    /// It works on a barrier or semaphore that the whole grid shares.
    Grid,
}

impl Barrier {
    /// The [id](crate::Inst::barrier_id) of the barrier that a whole workgroup shares. Named ones count from 1.
    pub const WORKGROUP_ID: i32 = -1;
    /// That of a cluster's.
    pub const CLUSTER_ID: i32 = -3;
}
