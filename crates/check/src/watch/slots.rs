//! A table that threads fill as they go, and read without a lock.

use std::{ops::Index, sync::OnceLock};

/// The slots of the first bucket. Each of the others has twice as many as the one before.
const FIRST_BUCKET: u64 = 64;

type Bucket<T> = Box<[OnceLock<Box<T>>]>;

/// Values by their numbers, which should be dense.
pub struct Slots<T>([OnceLock<Bucket<T>>; 27]);

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Self(Default::default())
    }
}

/// The bucket of a number, and its place there.
#[inline(always)]
fn locate(id: u32) -> (usize, usize) {
    let shifted = u64::from(id) + FIRST_BUCKET;
    let bucket = shifted.ilog2() - FIRST_BUCKET.ilog2();
    (bucket as usize, (shifted - (FIRST_BUCKET << bucket)) as usize)
}

impl<T> Slots<T> {
    #[inline(always)]
    fn get(&self, id: u32) -> Option<&T> {
        let (bucket, place) = locate(id);
        Some(self.0.get(bucket)?.get()?.get(place)?.get()?)
    }

    #[inline(always)]
    pub fn get_or_make(&self, id: u32, make: impl FnOnce() -> T) -> &T {
        self.get(id).unwrap_or_else(|| self.make(id, make))
    }

    #[cold]
    fn make(&self, id: u32, make: impl FnOnce() -> T) -> &T {
        let (bucket, place) = locate(id);
        let slots = self.0[bucket].get_or_init(|| (0..FIRST_BUCKET << bucket).map(|_| OnceLock::new()).collect());
        slots[place].get_or_init(|| Box::new(make()))
    }
}

impl<T> Index<u32> for Slots<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, id: u32) -> &T {
        self.get(id).expect("a slot is filled before it is named")
    }
}
