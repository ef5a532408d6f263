//! Records the launches in a GPU's queues. The GPU may be real, so a launch counts as reading and writing all of every
//! buffer that an argument points into.

use std::{collections::HashMap, fs, path::Path, sync::Mutex};

use wavetank_object::{
    aql::{BarrierPacket, BarrierValuePacket, DispatchPacket, Packet, PacketHeader},
    demangle,
};
use wavetank_system::lock;
use wavetank_trace::{
    Access, Buffer, Completion, Event, Process, RangesBuilder, Recorder, Status, Submission, Wait, Work, now,
};

use crate::{
    api::{self, Api, Handle, PointerInfo, Replacements, answer},
    kernel::Kernel,
    say, with_hook,
};

/// A launch that has yet to be seen to end.
pub struct Launched(Completion);

#[derive(Default)]
struct State {
    tasks: u64,
    last_in_queue: HashMap<u64, u64>,
    signals: HashMap<Handle, Completer>,
}

/// The last task that completes a signal.
struct Completer {
    task: u64,
    is_seen_by_host: bool,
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
        let blank = PointerInfo { structure_size: size_of::<PointerInfo>() as u32, ..PointerInfo::default() };
        // SAFETY: the structure says how large it is.
        let info = answer(blank, |out| unsafe { (api.pointer_info)(pointer, out.cast(), 0, 0, 0) }).ok()?;
        let PointerInfo { kind, agent_address: address, size, .. } = info;
        if kind == 0 || pointer.wrapping_sub(address) >= size {
            return None;
        }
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

    pub fn submit(&self, api: &Api, queue: u64, packet: Packet, kernel: Option<&Kernel>) -> Option<Launched> {
        let work = (packet.header.kind == PacketHeader::DISPATCH).then(|| describe(bytemuck::cast(packet), kernel));
        let accesses = work.as_ref().map(|work| self.accesses(api, work));
        let state = &mut *lock(&self.state);
        state.tasks += 1;
        let number = state.tasks;
        let time = now();
        let previous = state.last_in_queue.insert(queue, number).map(|previous| (previous, Wait::Stream));
        let completers = awaited_signals(packet).into_iter().filter_map(|signal| state.signals.get(&signal));
        let after = previous.into_iter().chain(completers.map(|completer| (completer.task, Wait::Event))).collect();
        if packet.completion != 0 {
            state.signals.insert(packet.completion, Completer { task: number, is_seen_by_host: false });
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
            && let Some(completer) = lock(&self.state).signals.get_mut(&signal)
            && !completer.is_seen_by_host
        {
            completer.is_seen_by_host = true;
            self.recorder.record(Event::Awaited(vec![completer.task]));
        }
    }

    pub fn close(&self) {
        let state = lock(&self.state);
        self.recorder.close(state.tasks).unwrap_or_else(|error| say(&format!("cannot write the capture: {error}")));
    }
}

fn awaited_signals(packet: Packet) -> Vec<Handle> {
    match (packet.header.kind, packet.vendor_format) {
        (PacketHeader::BARRIER_AND, _) => bytemuck::cast::<_, BarrierPacket>(packet).signals.to_vec(),
        (PacketHeader::VENDOR, BarrierValuePacket::FORMAT) => {
            vec![bytemuck::cast::<_, BarrierValuePacket>(packet).signal]
        }
        _ => Vec::new(),
    }
}

fn describe(packet: DispatchPacket, kernel: Option<&Kernel>) -> Work {
    let grid = packet.workgroups();
    let workgroup = packet.workgroup.map(u32::from);
    let start = packet.kernarg as *const u8;
    let Some(Kernel { info, .. }) = kernel.filter(|kernel| !start.is_null() || kernel.info.kernarg_size == 0) else {
        return Work::kernel("(unnamed)".to_owned(), grid, workgroup, &[], std::iter::empty());
    };
    let arguments = || info.explicit_arguments().map(|argument| argument.range());
    let length = arguments().map(|range| range.end).max();
    // SAFETY: the program has just written the kernel's arguments there.
    let segment = length.map_or(&[][..], |length| unsafe { std::slice::from_raw_parts(start, length) });
    Work::kernel(demangle(&info.name).into_owned(), grid, workgroup, segment, arguments())
}

/// Each call goes on to ROCr, and the capture then hears of its first argument and its result.
macro_rules! watched {
    ($($name:ident($($argument:ident: $type:ty),*) -> $output:ty => $tell:expr;)*) => {
        pub fn replace(calls: &mut Replacements) {$(
            unsafe extern "C" fn $name(first: u64 $(, $argument: $type)*) -> $output {
                with_hook(|hook| {
                    // SAFETY: the arguments are the program's.
                    let result = unsafe { (hook.api.$name)(first $(, $argument)*) };
                    if let Some(capture) = &hook.capture {
                        $tell(capture, first, result);
                    }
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
