//! A stream's wait for a value in memory.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicU32, AtomicU64, Ordering::Acquire},
    },
    time::{Duration, Instant},
};

use crate::{Error, Fault, Place};

/// What the masked value in memory is to be, beside the given one.
#[derive(Clone, Copy, Debug)]
pub enum Comparison {
    /// No less.
    AtLeast,
    /// The same.
    Equal,
    /// With a bit that is set in both.
    And,
    /// With a bit under the mask that is set in neither.
    Nor,
}

/// Holds a stream up until a word of 4 or 8 bytes passes a test.
#[derive(Clone, Debug)]
pub struct ValueWait {
    place: Place,
    comparison: Comparison,
    value: u64,
    mask: u64,
    began: OnceLock<Instant>,
    /// Why it will never end.
    hopeless: Option<String>,
}

impl ValueWait {
    /// `place` is the word.
    pub fn new(place: Place, comparison: Comparison, value: u64, mask: u64) -> Result<Self, Error> {
        let address = place.layout().address;
        match place.extent() {
            [size @ (4 | 8), 1, 1] if address.is_multiple_of(size) => {
                Ok(Self { place, comparison, value, mask, began: OnceLock::new(), hopeless: None })
            }
            _ => Err(Error::Range(format!("the value at {address:#x} is not aligned"))),
        }
    }

    /// The word.
    pub fn place(&self) -> &Place {
        &self.place
    }

    fn read(&self) -> u64 {
        let host = self.place.rows().next().expect("a word is one row");
        // SAFETY: the place keeps the word, which is aligned, and others reach it only through raw pointers.
        unsafe {
            match self.place.extent() {
                [4, ..] => AtomicU32::from_ptr(host.cast()).load(Acquire).into(),
                _ => AtomicU64::from_ptr(host.cast()).load(Acquire),
            }
        }
    }

    /// Whether the word passes the test now.
    pub fn is_over(&self) -> bool {
        let masked = self.read() & self.mask;
        match self.comparison {
            Comparison::AtLeast => masked >= self.value,
            Comparison::Equal => masked == self.value,
            Comparison::And => masked & self.value != 0,
            Comparison::Nor => !(masked | self.value) & self.mask != 0,
        }
    }

    pub(super) fn give_up(&mut self, cause: &str) {
        self.hopeless = Some(cause.to_owned());
    }

    /// The fault of a wait that has been given up, or has lasted for longer than `limit` from the first call.
    pub(super) fn failure(&self, limit: Option<Duration>) -> Option<Fault> {
        let passed = limit.filter(|&limit| self.began.get_or_init(Instant::now).elapsed() > limit);
        let cause = self.hopeless.clone().or(passed.map(|limit| format!("after {} s", limit.as_secs_f64())))?;
        let address = self.place.layout().address;
        let cause = format!("{cause}, the value at {address:#x} is still {:#x}", self.read());
        Some(Fault::of_wait("hipStreamWaitValue", cause))
    }
}
