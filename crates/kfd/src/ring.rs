//! The consumer's half of an AQL ring.
//!
//! A producer reserves an index, waits until the read index leaves it room, fills the slot, publishes it by storing the
//! header with a release, and rings the doorbell. Producers can finish, and ring, in any order.

use std::sync::atomic::{
    AtomicU64,
    Ordering::{self, Acquire, Relaxed, Release},
};

pub const PACKET_WORDS: usize = 8;
const INVALID: u8 = wavetank_object::aql::PacketHeader::INVALID;
/// No index is this high.
pub const NOT_RUNG: u64 = u64::MAX;

pub type Packet = [u64; PACKET_WORDS];

/// An atomic word: the machine's, or loom's.
pub trait Word {
    fn load(&self, order: Ordering) -> u64;
    fn swap(&self, value: u64, order: Ordering) -> u64;
}

macro_rules! word {
    ($type:ty) => {
        impl Word for $type {
            fn load(&self, order: Ordering) -> u64 {
                self.load(order)
            }

            fn swap(&self, value: u64, order: Ordering) -> u64 {
                self.swap(value, order)
            }
        }
    };
}

word!(AtomicU64);

/// The words that both sides share.
pub struct Ring<'a, W> {
    pub slots: &'a [W],
    pub write_index: &'a W,
    pub read_index: &'a W,
    pub doorbell: &'a W,
}

/// What only the consumer knows.
#[derive(Default)]
pub struct Cursor {
    pub next: u64,
    /// The write index when the doorbell last rang.
    limit: u64,
}

impl<W: Word> Ring<'_, W> {
    fn slot(&self, index: u64) -> &[W] {
        &self.slots[index as usize % (self.slots.len() / PACKET_WORDS) * PACKET_WORDS..][..PACKET_WORDS]
    }

    /// The next packet, if it has been published and a doorbell has rung since it was reserved.
    pub fn peek(&self, cursor: &mut Cursor) -> Option<Packet> {
        if self.doorbell.load(Relaxed) != NOT_RUNG {
            self.doorbell.swap(NOT_RUNG, Acquire);
            cursor.limit = self.write_index.load(Relaxed);
        }
        let slot = self.slot(cursor.next);
        let header =
            (cursor.next < cursor.limit).then(|| slot[0].load(Acquire)).filter(|&header| header as u8 != INVALID)?;
        Some(std::array::from_fn(|word| if word == 0 { header } else { slot[word].load(Relaxed) }))
    }

    /// Gives the slot of that packet back.
    pub fn retire(&self, cursor: &mut Cursor) {
        self.slot(cursor.next)[0].swap(INVALID.into(), Relaxed);
        cursor.next += 1;
        self.read_index.swap(cursor.next, Release);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use loom::{sync::atomic::AtomicU64, thread};

    use super::*;

    word!(AtomicU64);

    /// The slots, then the write index, the read index and the doorbell.
    fn ring(words: &[AtomicU64]) -> Ring<'_, AtomicU64> {
        let (slots, [write_index, read_index, doorbell]) = words.split_last_chunk().unwrap();
        Ring { slots, write_index, read_index, doorbell }
    }

    fn produce(ring: Ring<AtomicU64>, publication: Ordering) {
        let index = ring.write_index.fetch_add(1, Relaxed);
        while index - ring.read_index.load(Acquire) >= (ring.slots.len() / PACKET_WORDS) as u64 {
            thread::yield_now();
        }
        ring.slot(index)[7].store(100 + index, Relaxed);
        ring.slot(index)[0].swap(2, publication);
        ring.doorbell.swap(index, Release);
    }

    /// Every packet must arrive, once, whole and in order.
    fn check(slots: usize, producers: usize, each: usize, publication: Ordering) {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(2);
        model.check(move || {
            let initial = std::iter::repeat_n(INVALID.into(), slots * PACKET_WORDS).chain([0, 0, NOT_RUNG]);
            let words = Arc::new(initial.map(AtomicU64::new).collect::<Vec<_>>());
            for words in (0..producers).map(|_| words.clone()) {
                thread::spawn(move || (0..each).for_each(|_| produce(ring(&words), publication)));
            }
            let mut cursor = Cursor::default();
            while cursor.next < (producers * each) as u64 {
                match ring(&words).peek(&mut cursor) {
                    Some(packet) => {
                        assert_eq!(packet[7], 100 + cursor.next, "a packet was read before it was whole");
                        ring(&words).retire(&mut cursor);
                    }
                    None => thread::yield_now(),
                }
            }
        });
    }

    #[test]
    fn packets_of_two_producers_arrive_whole() {
        check(2, 2, 1, Release);
    }

    #[test]
    fn a_slot_can_be_used_again() {
        check(1, 1, 2, Release);
    }

    #[test]
    #[should_panic = "before it was whole"]
    fn the_model_notices_a_header_without_a_release() {
        check(2, 1, 2, Relaxed);
    }
}
