//! The vectorised wave interpreter, and the compiler of its hot code. Internal to wavetank: no stable interface.
//!
//! Map memory into an [`AddressSpace`], make a [`Kernel`] of a descriptor and its code there, and describe a launch
//! in a [`Dispatch`]. Its [`Grid`] then advances whenever some thread gives it a [time slice](Grid::run_slice). The engine owns
//! no threads and does no I/O.

mod bits;
mod fault;
mod guest_memory;
mod matrix;
mod memory;
mod mode;
mod observer;
mod ops;
mod predecode;
mod scalar;
mod schedule;
mod simd;
mod vector;
mod wave;

pub use fault::{AccessKind, DispatchError, Fault, FaultKind, Position, Stray};
pub use guest_memory::{
    AddressSpace, Audience, Footprint, GpuSet, MapError, PRIVATE_APERTURE, Permission, Region, SHARED_APERTURE,
};
pub use observer::{
    Access, BarrierId, Block, Dropped, Events, LaneBytes, Observer, Phase, SharedObserver, Site, Space, Step,
};
pub use ops::{Bounds, Builtin, Excuses, Interrupt, Kernel, compile::HOT};
pub use schedule::{Dispatch, Grid, Outcome, Resident, ResidentWave, Sample, SliceEnd, Snapshot, WaveState, Worker};
pub use simd::VectorLevel;
pub use vector::{dpp_source, group_source, small_float::format_of, source_lane, swizzle_source};
pub use wave::{Call, Wave, lanes_of};
