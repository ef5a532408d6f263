//! Records the launches in a GPU's queues. The GPU may be real, so a launch counts as reading and writing all of every
//! buffer that an argument points into.

use std::{collections::HashMap, fs, path::Path, sync::Mutex};

use wavetank_object::demangle;
use wavetank_system::lock;
use wavetank_trace::{
    Access, Buffer, Completion, Event, Process, RangesBuilder, Recorder, Status, Submission, Wait, Work, now,
};

use crate::{
    api::{self, Api, Handle, Packet, Replacements, answer},
    code::Kernel,
    queue::{BARRIER_AND, BARRIER_VALUE, COMPLETION, DISPATCH, KERNARG, VENDOR, field, shape},
    say, with_hook,
};

/// A launch that has yet to be seen to end.
pub struct Launched(Completion);

#[derive(Default)]
struct State {
    tasks: u64,
    last_in_queue: HashMap<u64, u64>,
    /// The last task that completes each signal, and whether the host has seen that.
    signals: HashMap<Handle, (u64, bool)>,
}

#[derive(Default)]
struct Buffers {
    by_address: HashMap<u64, Buffer>,
    made: u64,
}

pub struct Capture {
    recorder: Recorder,
    state: Mutex<State>,
    buffers: Mutex<Buffers>,
}

impl Capture {
    pub fn create(folder: &Path, gpu: &str) -> Result<Self, String> {
        let process = Process { has_queues: true, has_host_times: true, ..Process::current(gpu) };
        let recorder = fs::create_dir_all(folder).and_then(|()| Recorder::create(folder, process));
        let recorder = recorder.map_err(|error| format!("cannot write in {}: {error}", folder.display()))?;
        Ok(Self { recorder, state: Mutex::default(), buffers: Mutex::default() })
    }

    fn buffer(&self, api: &Api, pointer: u64) -> Option<Buffer> {
        // `hsa_amd_pointer_info_t` starts with its size and type, the GPU's address, the host's, and the length.
        // SAFETY: the structure says how large it is.
        let info = answer([56u64, 0, 0, 0, 0, 0, 0], |out| unsafe { (api.pointer_info)(pointer, out.cast(), 0, 0, 0) });
        let [_, address, _, size, ..] =
            info.ok().filter(|info| info[0] >> 32 != 0 && pointer.wrapping_sub(info[1]) < info[3])?;
        let Buffers { by_address, made } = &mut *lock(&self.buffers);
        if by_address.get(&address).is_none_or(|known| known.size != size) {
            *made += 1;
            by_address.insert(address, Buffer { id: *made, address, size, kind: "buffer".into() });
        }
        by_address.get(&address).cloned()
    }

    fn accesses(&self, api: &Api, work: &Work) -> Vec<Access> {
        let mut accesses = Vec::<Access>::new();
        for (argument, buffer) in work.words().filter_map(|(index, word)| Some((Some(index), self.buffer(api, word)?)))
        {
            if accesses.iter().all(|access| access.buffer.id != buffer.id) {
                let (all, _) = RangesBuilder::from_iter(std::iter::once(0..buffer.size)).finish();
                accesses.push(Access {
                    buffer,
                    argument,
                    reads: all.clone(),
                    writes: all,
                    is_atomic: false,
                    is_conservative: true,
                });
            }
        }
        accesses
    }

    pub fn submit(&self, api: &Api, queue: u64, packet: &Packet, kernel: Option<&Kernel>) -> Option<Launched> {
        let work = (packet[0] == DISPATCH).then(|| describe(packet, kernel));
        let accesses = work.as_ref().map(|work| self.accesses(api, work));
        let dependencies = match (packet[0], packet[2]) {
            (BARRIER_AND, _) => 1..6,
            (VENDOR, BARRIER_VALUE) => 1..2,
            _ => 0..0,
        };
        let state = &mut *lock(&self.state);
        state.tasks += 1;
        let (number, time) = (state.tasks, now());
        let previous = state.last_in_queue.insert(queue, number).map(|previous| (previous, Wait::Stream));
        let signals = dependencies.filter_map(|word| state.signals.get(&field(packet, 8 * word, 8)));
        let after = previous.into_iter().chain(signals.map(|signal| (signal.0, Wait::Event))).collect();
        if let signal @ 1.. = field(packet, COMPLETION, 8) {
            state.signals.insert(signal, (number, false));
        }
        self.recorder.record(Event::Submitted(Submission { number, stream: queue, branch: 0, time, after, work }));
        Some(Launched(Completion { number, start: time, end: time, status: Status::Completed, accesses: accesses? }))
    }

    /// Replay moves its start to the end of the launch before it, if that is later.
    pub fn finish(&self, Launched(completion): Launched) {
        self.recorder.record(Event::Finished(Completion { end: now(), ..completion }));
    }

    /// The host has read `value` from a signal.
    fn saw(&self, signal: Handle, value: i64) {
        if value <= 0
            && let Some((number, is_seen @ false)) = lock(&self.state).signals.get_mut(&signal)
        {
            *is_seen = true;
            self.recorder.record(Event::Awaited(vec![*number]));
        }
    }

    pub fn close(&self) {
        let state = lock(&self.state);
        self.recorder.close(state.tasks).unwrap_or_else(|error| say(&format!("cannot write the capture: {error}")));
    }
}

fn describe(packet: &Packet, kernel: Option<&Kernel>) -> Work {
    let ((grid, workgroup), start) = (shape(packet), field(packet, KERNARG, 8) as *const u8);
    let Some(Kernel { info, .. }) =
        kernel.filter(|_| !start.is_null() || kernel.is_some_and(|it| it.info.kernarg_size == 0))
    else {
        return Work::kernel("(unnamed)".to_owned(), grid, workgroup, &[], std::iter::empty());
    };
    let length = info.explicit_arguments().map(|argument| argument.range().end).max();
    // SAFETY: the program has just written the kernel's arguments there.
    let segment = length.map_or(&[][..], |length| unsafe { std::slice::from_raw_parts(start, length) });
    Work::kernel(
        demangle(&info.name).into_owned(),
        grid,
        workgroup,
        segment,
        info.explicit_arguments().map(|it| it.range()),
    )
}

/// Each call goes on to ROCr, and the capture then hears of its first argument and its result.
macro_rules! watched {
    ($($name:ident($($argument:ident: $type:ty),*) -> $output:ty => $tell:expr;)*) => {
        pub fn replace(calls: &mut Replacements) {$(
            unsafe extern "C" fn $name(first: u64 $(, $argument: $type)*) -> $output {
                with_hook(|hook| {
                    // SAFETY: the arguments are the program's.
                    let result = unsafe { (hook.api.$name)(first $(, $argument)*) };
                    hook.capture.as_ref().inspect(|capture| $tell(capture, first, result));
                    result
                })
            }
            calls.$name = Some($name);
        )*}
    };
}

fn freed(capture: &Capture, address: u64, _: api::Status) {
    lock(&capture.buffers).by_address.remove(&address);
}

watched! {
    signal_load_relaxed() -> i64 => Capture::saw;
    signal_load_scacquire() -> i64 => Capture::saw;
    signal_wait_relaxed(condition: u32, value: i64, timeout: u64, manner: u32) -> i64 => Capture::saw;
    signal_wait_scacquire(condition: u32, value: i64, timeout: u64, manner: u32) -> i64 => Capture::saw;
    memory_free() -> api::Status => freed;
    memory_pool_free() -> api::Status => freed;
}
