//! What launches hold until they end, and the thread that takes it back.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Condvar, Mutex, PoisonError},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use wavetank_system::lock;
use wavetank_translate::WRAPPER_BYTES;

use crate::{
    Hook,
    agents::Guest,
    api::{Handle, answer},
    capture::Launched,
};

const ARGUMENT_BLOCK: usize = 64 << 10;
const ARGUMENT_SLOT: usize = WRAPPER_BYTES.next_power_of_two();
/// How often the thread looks while something is pending. A capture takes its times from this.
const INTERVAL: Duration = Duration::from_millis(5);
const INTERVAL_WHEN_TRACING: Duration = Duration::from_micros(100);
/// How long the end of a queue, or of the process, waits for launches to be seen to end.
pub const GRACE: Duration = Duration::from_secs(1);

/// GPU memory that stands in for LDS. A queue's launches run in order, so they share one if it is large enough.
struct Backing {
    address: u64,
    bytes: u64,
}

/// What a launch whose LDS is in memory has been lent.
struct Loan {
    argument_slot: u64,
    backing: Arc<Backing>,
}

/// A launch, with the signal of the marker that follows it.
struct Watched {
    signal: Handle,
    pending: Pending,
}

/// What one launch holds.
#[derive(Default)]
pub struct Pending {
    memory: Option<Loan>,
    pub task: Option<Launched>,
    /// How many packets its queue had been given by then.
    pub position: u64,
}

impl Pending {
    pub fn is_needed(&self) -> bool {
        self.memory.is_some() || self.task.is_some()
    }
}

#[derive(Default)]
struct State {
    /// By queue, in order.
    pending: HashMap<u64, VecDeque<Watched>>,
    spare_signals: Vec<Handle>,
    spare_slots: Vec<u64>,
    thread: Option<JoinHandle<()>>,
    deadline: Option<Instant>,
}

#[derive(Default)]
pub struct Reclaimer {
    state: Mutex<State>,
    changed: Condvar,
}

impl State {
    fn release(&mut self, hook: &Hook, Pending { memory, .. }: Pending) {
        let Some(Loan { argument_slot, backing }) = memory else { return };
        self.spare_slots.push(argument_slot);
        if let Some(backing) = Arc::into_inner(backing) {
            // SAFETY: the memory is the hook's own, and this was the last launch to use it.
            unsafe { (hook.api.memory_pool_free)(backing.address) };
        }
    }

    fn sweep(&mut self, hook: &Hook) {
        // SAFETY: the signals are the hook's own.
        let has_ended = |watched: &mut Watched| unsafe { (hook.api.signal_load_scacquire)(watched.signal) } == 0;
        let ended: Vec<_> =
            self.pending.values_mut().flat_map(|queue| std::iter::from_fn(|| queue.pop_front_if(has_ended))).collect();
        self.pending.retain(|_, queue| !queue.is_empty());
        for Watched { signal, mut pending } in ended {
            if let Some((capture, task)) = hook.capture.as_ref().zip(pending.task.take()) {
                capture.finish(task);
            }
            self.spare_signals.push(signal);
            self.release(hook, pending);
        }
    }
}

impl Reclaimer {
    /// Gives a launch `bytes` of backing, and returns the address of its arguments, which `wrapper` makes from that.
    pub fn lend(
        &self,
        hook: &Hook,
        queue: u64,
        guest: Guest,
        bytes: u64,
        wrapper: impl FnOnce(u64) -> [u8; WRAPPER_BYTES],
        pending: &mut Pending,
    ) -> Result<u64, String> {
        let mut state = lock(&self.state);
        let refusal = |what: String| move |status| format!("cannot allocate {what}: status {status:#x}");
        if state.spare_slots.is_empty() {
            // SAFETY: the region is ROCr's.
            let block =
                answer(0, |out| unsafe { (hook.api.memory_allocate)(guest.kernarg_region, ARGUMENT_BLOCK, out) });
            let block = block.map_err(refusal("its arguments".to_owned()))?;
            state.spare_slots.extend((block..block + ARGUMENT_BLOCK as u64).step_by(ARGUMENT_SLOT));
        }
        let latest = state
            .pending
            .get(&queue)
            .and_then(|earlier| earlier.iter().rev().find_map(|watched| watched.pending.memory.as_ref()));
        let backing = match latest.filter(|loan| loan.backing.bytes >= bytes) {
            Some(loan) => loan.backing.clone(),
            None => {
                // SAFETY: the pool is ROCr's.
                let address =
                    answer(0, |out| unsafe { (hook.api.memory_pool_allocate)(guest.pool, bytes as usize, 0, out) });
                let address = address.map_err(refusal(format!("{bytes} bytes to stand in for its LDS")))?;
                Arc::new(Backing { address, bytes })
            }
        };
        let slot = state.spare_slots.pop().expect("a block has just been added if there was none");
        // SAFETY: the slot is host memory that no launch is using.
        unsafe { (slot as *mut [u8; WRAPPER_BYTES]).write(wrapper(backing.address)) };
        pending.memory = Some(Loan { argument_slot: slot, backing });
        Ok(slot)
    }

    /// Keeps `pending` until the signal that this returns has reached zero.
    pub fn watch(&self, hook: &Arc<Hook>, queue: u64, pending: Pending) -> Result<Handle, String> {
        let mut state = lock(&self.state);
        if state.thread.is_none() && state.deadline.is_none() {
            let hook = hook.clone();
            let thread = thread::Builder::new().name("wavetank-hook".into()).spawn(move || hook.reclaimer.run(&hook));
            state.thread = Some(thread.map_err(|error| format!("cannot start a thread: {error}"))?);
        }
        // SAFETY: the signal is the hook's own, and no packet refers to it.
        let signal = unsafe {
            let new = || answer(0, |out| (hook.api.signal_create)(1, 0, std::ptr::null(), out));
            let signal = state
                .spare_signals
                .pop()
                .map_or_else(new, Ok)
                .map_err(|status| format!("cannot make a signal: status {status:#x}"))?;
            (hook.api.signal_silent_store_relaxed)(signal, 1);
            signal
        };
        if state.pending.is_empty() {
            self.changed.notify_all();
        }
        state.pending.entry(queue).or_default().push_back(Watched { signal, pending });
        Ok(signal)
    }

    fn run(&self, hook: &Hook) {
        let mut state = lock(&self.state);
        while state.deadline.is_none_or(|deadline| !state.pending.is_empty() && Instant::now() < deadline) {
            let interval = if hook.capture.is_some() { INTERVAL_WHEN_TRACING } else { INTERVAL };
            let nap = if state.pending.is_empty() { Duration::MAX } else { interval };
            (state, _) = self.changed.wait_timeout(state, nap).unwrap_or_else(PoisonError::into_inner);
            state.sweep(hook);
        }
        // SAFETY: the signals are the hook's own, and no packet refers to them.
        state.spare_signals.drain(..).for_each(|signal| _ = unsafe { (hook.api.signal_destroy)(signal) });
    }

    /// Waits until a queue has passed the markers before `position`.
    pub fn wait_for(&self, hook: &Hook, queue: u64, position: u64, limit: Option<Duration>) {
        let began = Instant::now();
        while limit.is_none_or(|limit| began.elapsed() < limit) {
            let mut state = lock(&self.state);
            if state
                .pending
                .get(&queue)
                .and_then(VecDeque::front)
                .is_none_or(|oldest| oldest.pending.position >= position)
            {
                return;
            }
            state.sweep(hook);
            drop(state);
            thread::sleep(INTERVAL_WHEN_TRACING);
        }
    }

    /// The queue has been destroyed, so its launches will never end.
    pub fn abandon(&self, hook: &Hook, queue: u64) {
        let mut state = lock(&self.state);
        for Watched { signal, pending } in state.pending.remove(&queue).unwrap_or_default() {
            state.spare_signals.push(signal);
            state.release(hook, pending);
        }
    }

    pub fn stop(&self) {
        let mut state = lock(&self.state);
        state.deadline = Some(Instant::now() + GRACE);
        let thread = state.thread.take();
        drop(state);
        self.changed.notify_all();
        if let Some(thread) = thread {
            let _ = thread.join();
        }
    }
}
