//! The grids of a cooperative launch on several GPUs, which can wait for each other.

use std::sync::Arc;

use crate::{Allocation, Device, Error, MemoryKind, Request, Shape, memory::Memory};

const BARRIER_BYTES: u64 = 16;

/// The counters that the grids meet at, which last as long as any of them.
struct Barrier {
    memory: Arc<Memory>,
    counters: Arc<Allocation>,
}

impl Drop for Barrier {
    fn drop(&mut self) {
        self.memory.free(&self.counters);
    }
}

/// One grid's place among them.
#[derive(Clone)]
pub struct MultiGrid {
    barrier: Arc<Barrier>,
    pub(super) index: u32,
    pub(super) grids: u32,
    pub(super) items_before: u64,
    pub(super) items_in_all: u64,
}

impl std::fmt::Debug for MultiGrid {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "grid {} of {}", self.index, self.grids)
    }
}

impl MultiGrid {
    /// One for each of `shapes`.
    pub fn of_all(device: &Device, shapes: &[Shape]) -> Result<Vec<Self>, Error> {
        let counters = device.allocate(Request::new(BARRIER_BYTES, MemoryKind::Runtime))?;
        let barrier = Arc::new(Barrier { memory: device.memory.clone(), counters });
        let items = |shapes: &[Shape]| shapes.iter().map(Shape::work_items).fold(0, u64::saturating_add);
        let part = |index| Self {
            barrier: barrier.clone(),
            index: index as u32,
            grids: shapes.len() as u32,
            items_before: items(&shapes[..index]),
            items_in_all: items(shapes),
        };
        Ok((0..shapes.len()).map(part).collect())
    }

    pub(super) fn barrier_address(&self) -> u64 {
        self.barrier.counters.address
    }
}
