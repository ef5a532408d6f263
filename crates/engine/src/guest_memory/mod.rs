//! The global memory that a kernel can reach, and the record of what it did reach.

mod address_space;
mod audience;
mod footprint;
mod regions;
mod touched;

pub use address_space::{AddressSpace, MapError, PRIVATE_APERTURE, Permission, Region, SHARED_APERTURE};
pub(crate) use address_space::{SCRATCH_BACKING, SCRATCH_LANE_SHIFT, own_scratch};
pub use audience::{Audience, GpuSet};
pub(crate) use footprint::Entry as JournalEntry;
pub use footprint::Footprint;
pub(crate) use regions::{RegionCache, Span};
