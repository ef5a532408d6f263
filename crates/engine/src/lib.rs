//! The vectorised wave interpreter, and the compiler of its hot code. Internal to wavetank: no stable interface.
//!
//! Map memory into an [`AddressSpace`], make a [`Kernel`] of a descriptor and its code there, and describe a launch
//! in a [`Dispatch`]. Its [`Grid`] then advances whenever some thread gives it a [turn](Grid::turn). The engine owns
//! no threads and does no I/O.

mod address_space;
mod code;
mod compile;
mod fault;
mod matrix;
mod memory;
mod mode;
mod observer;
mod scalar;
mod schedule;
mod simd;
mod vector;
mod wave;

pub use address_space::{AddressSpace, MapError, PRIVATE_APERTURE, Permission, Region, SHARED_APERTURE};
pub use code::{Kernel, canonical_name};
pub use compile::HOT;
pub use fault::{AccessKind, Fault, FaultKind, Position};
pub use memory::Footprint;
pub use observer::{Access, Events, LaneBytes, Observer, Site, Space, Step};
pub use schedule::{Dispatch, DispatchError, Grid, Interrupt, Outcome, StrayLoadExcuse, Turn, WaveState, Worker};
pub use simd::VectorLevel;
pub use vector::{dpp_source, swizzle_source};
pub use wave::{Wave, lanes_of};
