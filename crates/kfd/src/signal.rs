//! HSA signals, which lie in memory that the GPU can reach.

use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use crate::{driver::Gpu, events::Events, memory::Words};

pub const TICKS_PER_SECOND: u64 = 100_000_000;

// The fields of an `amd_signal_t`, by word.
const VALUE: usize = 1;
const MAILBOX: usize = 2;
const EVENT: usize = 3;
const START: usize = 4;
const END: usize = 5;

/// The GPU's clock.
pub fn ticks() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live value. The runtime compares this clock with the driver's.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    time.tv_sec as u64 * TICKS_PER_SECOND + time.tv_nsec as u64 / (1_000_000_000 / TICKS_PER_SECOND)
}

pub struct Signal(Words);

impl Signal {
    pub fn find(gpu: &Gpu, handle: u64) -> Result<Self, String> {
        Words::at(gpu, handle, END + 1)
            .map(Self)
            .ok_or_else(|| format!("its signal {handle:#x} is not in the GPU's memory"))
    }

    pub fn value(&self) -> i64 {
        self.0[VALUE].load(Acquire) as i64
    }

    /// Says that its packet has run, from tick `start` until now.
    pub fn complete(&self, gpu: &Gpu, events: &Events, start: u64) {
        // Once the value has changed, the runtime may destroy the signal.
        let mailbox = self.0[MAILBOX].load(Relaxed);
        let event = self.0[EVENT].load(Relaxed) as u32;
        self.0[START].store(start, Relaxed);
        self.0[END].store(ticks().max(start + 1), Relaxed);
        if let Some(mailbox) = Words::at(gpu, mailbox, 1) {
            mailbox[0].store(event.into(), Relaxed);
        }
        self.0[VALUE].fetch_sub(1, SeqCst);
        if mailbox != 0 {
            let _ = events.set(event);
        }
    }
}
