//! Events, which are how the driver wakes the runtime's threads.
//!
//! An event that resets itself can be set and reset before a waiter looks, and several threads can wait for one. So a
//! waiter does not watch the flag. Each event has an age that rises whenever it is set, and it has come for a waiter
//! when its age differs from the one at the start of the wait, or from the one that the caller says it saw last.

use std::{
    collections::BTreeMap,
    sync::{Condvar, Mutex, PoisonError},
    time::{Duration, Instant},
};

use wavetank_system::lock;

use crate::{Result, abi};

pub const SIGNAL: u32 = 0;
const MEMORY: u32 = 8;
/// A signal event's id is also its slot in the page of mailboxes.
const SLOTS: u32 = 4096;

struct Event {
    kind: u32,
    resets_itself: bool,
    is_set: bool,
    /// Rises each time that it is set.
    age: u64,
    waiters: usize,
    /// What a memory event tells its waiter.
    fault: [u64; 4],
}

/// One of the events in a wait.
pub struct Watched {
    id: u32,
    /// The age that the caller saw last, or 0 if it keeps none.
    known_age: u64,
    /// What the caller is to be told, once the event has come.
    pub reply: Option<[u64; 4]>,
}

impl Watched {
    pub fn new(id: u32, known_age: u64) -> Self {
        Self { id, known_age, reply: None }
    }
}

#[derive(Default)]
pub struct Events {
    all: Mutex<BTreeMap<u32, Event>>,
    changed: Condvar,
}

impl Events {
    pub fn create(&self, kind: u32, resets_itself: bool) -> Result<u32> {
        let mut all = lock(&self.all);
        let mut ids = if kind == SIGNAL { 1..SLOTS } else { 1 << 31..u32::MAX };
        let mut taken = all.range(ids.clone()).map(|(&id, _)| id);
        let id = ids.find(|&id| taken.next() != Some(id)).ok_or(libc::ENOSPC)?;
        all.insert(id, Event { kind, resets_itself, is_set: false, age: 1, waiters: 0, fault: [0; 4] });
        Ok(id)
    }

    pub fn destroy(&self, id: u32) -> Result {
        lock(&self.all).remove(&id).ok_or(libc::EINVAL).map(|_| self.changed.notify_all())
    }

    fn raise(&self, event: &mut Event) {
        event.is_set = !event.resets_itself || event.waiters == 0;
        event.age += 1;
        if event.waiters > 0 {
            self.changed.notify_all();
        }
    }

    pub fn set(&self, id: u32) -> Result {
        lock(&self.all).get_mut(&id).map(|event| self.raise(event)).ok_or(libc::EINVAL)
    }

    pub fn reset(&self, id: u32) -> Result {
        lock(&self.all).get_mut(&id).map(|event| event.is_set = false).ok_or(libc::EINVAL)
    }

    /// Says that a kernel has touched a page that is not there.
    pub fn memory_fault(&self, gpu: u32, address: u64) {
        let exception =
            abi::MemoryException { not_present: 1, other_failures: [0; 3], va: address, gpu_id: gpu, error_type: 0 };
        for event in lock(&self.all).values_mut().filter(|event| event.kind == MEMORY) {
            event.fault = bytemuck::cast(exception);
            self.raise(event);
        }
    }

    /// Says whether the events came in time.
    pub fn wait(&self, watched: &mut [Watched], for_all: bool, limit: Option<Duration>) -> Result<bool> {
        let mut all = lock(&self.all);
        let deadline = limit.map(|limit| Instant::now() + limit);
        watched.iter().try_for_each(|each| all.get(&each.id).map(drop).ok_or(libc::EINVAL))?;
        // For each, an age that it has left behind once it has come.
        let mut marks = Vec::with_capacity(watched.len());
        for Watched { id, known_age, .. } in &*watched {
            let Some(event) = all.get_mut(id) else { continue };
            let has_come = event.is_set || event.kind == SIGNAL && ![0, event.age].contains(known_age);
            marks.push(if has_come { 0 } else { event.age });
            event.is_set &= !event.resets_itself;
            event.waiters += 1;
        }
        let outcome = loop {
            let mut is_any_gone = false;
            for (each, &mark) in watched.iter_mut().zip(&marks) {
                let event = all.get(&each.id);
                is_any_gone |= event.is_none();
                each.reply = event.filter(|event| event.age != mark).map(|event| match event.kind {
                    SIGNAL => [if each.known_age == 0 { 0 } else { event.age }, 0, 0, 0],
                    _ => event.fault,
                });
            }
            let come = watched.iter().filter(|each| each.reply.is_some()).count();
            let left = deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
            if come == watched.len() || come > 0 && !for_all {
                break Ok(true);
            } else if is_any_gone || left.is_zero() {
                break if is_any_gone { Err(libc::EIO) } else { Ok(false) };
            }
            (all, _) = self.changed.wait_timeout(all, left).unwrap_or_else(PoisonError::into_inner);
        };
        for each in watched {
            all.entry(each.id).and_modify(|event| event.waiters = event.waiters.saturating_sub(1));
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_waiter_that_keeps_the_age_misses_nothing() {
        let events = Events::default();
        let id = events.create(SIGNAL, true).unwrap();
        let poll = |age| {
            let mut watched = [Watched::new(id, age)];
            events.wait(&mut watched, true, Some(Duration::ZERO)).map(|_| watched[0].reply.map(|reply| reply[0]))
        };
        assert_eq!(poll(1), Ok(None));
        events.set(id).unwrap();
        // The first wait resets the event, so only its age tells a second waiter.
        assert_eq!([poll(0), poll(0), poll(1), poll(2)], [Ok(Some(0)), Ok(None), Ok(Some(2)), Ok(None)]);
        events.destroy(id).unwrap();
        assert_eq!((poll(0), events.create(SIGNAL, true)), (Err(libc::EINVAL), Ok(id)));
    }
}
