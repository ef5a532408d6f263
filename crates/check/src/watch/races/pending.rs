//! Stores that other threads have recorded, and may not have made yet.
//!
//! Two stores in no order are harmless if the later leaves memory as it is. But a store is recorded just before it is
//! made, so another thread can find the record and still see the old value. Before a thread calls two such stores
//! different, it therefore waits until every other has gone on from the store that it is at. Two threads can come to that
//! at once. So one that waits shows what it is about to store, and is not waited for.

use std::sync::{
    Mutex,
    atomic::{
        AtomicU64,
        Ordering::{Acquire, Release},
    },
};

use wavetank_engine::{Access, LaneBytes, lanes_of};
use wavetank_system::lock;

/// The values of [`Thread::store`] that stand for no store, and for one that is shown.
const NONE: u64 = 0;
const SHOWN: u64 = u64::MAX;

struct LaneStore {
    address: u64,
    size: usize,
    bytes: LaneBytes,
}

/// On a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct Thread {
    /// The number of the store that it is at.
    store: AtomicU64,
    /// The last store at which it waited.
    shown: Mutex<Vec<LaneStore>>,
}

pub struct PendingStores(Box<[Thread]>);

impl PendingStores {
    pub fn new(threads: usize) -> Self {
        Self((0..threads).map(|_| Thread::default()).collect())
    }

    /// Says that a thread's earlier stores have been made, and which it is at now, if any. They count from 1.
    #[inline]
    pub fn advance(&self, thread: usize, store: Option<u64>) {
        self.0[thread].store.store(store.unwrap_or(NONE), Release);
    }

    /// Waits until the others have made or shown the stores that they are at. `access` is this thread's own.
    #[cold]
    pub fn await_others(&self, thread: usize, access: &Access) {
        let size = access.size as usize;
        let lanes = lanes_of(access.lanes).map(|lane| LaneStore {
            address: access.address(lane),
            size,
            bytes: access.stored(lane),
        });
        *lock(&self.0[thread].shown) = lanes.collect();
        self.0[thread].store.store(SHOWN, Release);
        for other in &self.0 {
            let store = other.store.load(Acquire);
            while store != NONE && store != SHOWN && other.store.load(Acquire) == store {
                std::thread::yield_now();
            }
        }
    }

    /// Whether another thread has shown that it stores these bytes there.
    pub fn is_shown_by_other(&self, thread: usize, address: u64, bytes: &[u8]) -> bool {
        let is_same = |lane: &LaneStore| lane.address == address && lane.bytes[..lane.size] == *bytes;
        let mut others = self.0.iter().enumerate().filter(|&(number, _)| number != thread);
        others.any(|(_, other)| lock(&other.shown).iter().any(is_same))
    }
}
