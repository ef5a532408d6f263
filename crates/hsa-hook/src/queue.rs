//! Intercepts the guest's queues, and rewrites their packets for the host.

use std::{
    collections::HashMap,
    ffi::c_void,
    ops::Range,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bytemuck::Zeroable;
use wavetank_object::{
    aql::{BarrierPacket, BarrierValuePacket, DispatchPacket, Packet, PacketHeader},
    demangle,
};
use wavetank_system::lock;

use crate::{
    Hook,
    agents::Guest,
    api::{Handle, INVALID_QUEUE_CREATION, QueueHead, Replacements, SUCCESS, Status, Writer, answer},
    die,
    launch::plan,
    reclaim::{GRACE, Pending},
    say, with_hook,
};

/// The type of queue whose launches are resident all at once.
const COOPERATIVE: u32 = 2;

/// A smaller queue is made this large, since half of it is kept empty.
const FEWEST_PACKETS: u32 = 4096;

pub struct Queue {
    pub number: u64,
    pub guest: Option<Guest>,
    pub is_cooperative: bool,
    /// The addresses of the ring that the program writes to.
    ring: Range<usize>,
    /// The packets given to the GPU, in all and up to the hook's last marker.
    written: AtomicU64,
    marked: AtomicU64,
}

impl Queue {
    fn packets(&self) -> u64 {
        (self.ring.len() / size_of::<Packet>()) as u64
    }
}

/// By ROCr's address for each. The interceptor is given that too, so one that comes late finds nothing.
#[derive(Default)]
pub struct Queues {
    all: Mutex<HashMap<usize, Arc<Queue>>>,
    made: AtomicU64,
    /// By GPU.
    cooperative: Mutex<HashMap<Handle, Cooperative>>,
}

/// ROCr shares one cooperative queue between all who ask, and an intercepting queue would delete that when it is
/// destroyed. So the hook shares one too, and never destroys it.
struct Cooperative {
    address: usize,
    users: usize,
}

pub fn replace(calls: &mut Replacements) {
    calls.queue_create = Some(create);
    calls.queue_destroy = Some(destroy);
    calls.shut_down = Some(shut_down);
}

#[allow(clippy::too_many_arguments)]
unsafe extern "C" fn create(
    agent: Handle,
    size: u32,
    kind: u32,
    on_error: usize,
    data: usize,
    scratch: u32,
    lds: u32,
    out: *mut usize,
) -> Status {
    // SAFETY: the arguments are the program's, and `out` is read only once ROCr has filled it.
    with_hook(|hook| unsafe {
        let guest = hook.guests.get(agent);
        if guest.is_none() && hook.capture.is_none() {
            return (hook.api.queue_create)(agent, size, kind, on_error, data, scratch, lds, out);
        }
        let mut shared = (kind == COOPERATIVE).then(|| lock(&hook.queues.cooperative));
        if let Some(queue) = shared.as_mut().and_then(|shared| shared.get_mut(&agent)).filter(|_| !out.is_null()) {
            queue.users += 1;
            *out = queue.address;
            return SUCCESS;
        }
        let room = if size.is_power_of_two() { size.max(FEWEST_PACKETS) } else { size };
        let mut status = (hook.api.queue_intercept_create)(agent, room, kind, on_error, data, scratch, lds, out);
        if status == SUCCESS && (hook.api.queue_intercept_register)(*out, intercept, *out as *mut c_void) != SUCCESS {
            (hook.api.queue_destroy)(*out);
            status = INVALID_QUEUE_CREATION;
        }
        if status == SUCCESS {
            let head = &*(*out as *const QueueHead);
            let queue = Queue {
                number: hook.queues.made.fetch_add(1, Relaxed) + 1,
                guest,
                is_cooperative: kind == COOPERATIVE,
                ring: head.ring..head.ring + head.packets as usize * size_of::<Packet>(),
                written: AtomicU64::new(0),
                marked: AtomicU64::new(0),
            };
            lock(&hook.queues.all).insert(*out, Arc::new(queue));
            if let Some(shared) = &mut shared {
                shared.insert(agent, Cooperative { address: *out, users: 1 });
            }
        } else {
            say(&format!(
                "hsa_queue_create: a queue of {size} packets and type {kind} cannot be intercepted: status {status:#x}"
            ));
        }
        status
    })
}

unsafe extern "C" fn destroy(address: usize) -> Status {
    with_hook(|hook| {
        let queue = lock(&hook.queues.all).get(&address).cloned();
        // The hook's own last marker comes after whatever the program has waited for.
        if let Some(queue) = &queue {
            hook.reclaimer.wait_for(hook, queue.number, u64::MAX, Some(GRACE));
        }
        if let Some(shared) = lock(&hook.queues.cooperative).values_mut().find(|shared| shared.address == address) {
            shared.users = shared.users.saturating_sub(1);
            return SUCCESS;
        }
        // SAFETY: the argument is the program's.
        let status = unsafe { (hook.api.queue_destroy)(address) };
        if let Some(queue) = queue {
            // Another thread's new queue may have the address by now.
            lock(&hook.queues.all).retain(|_, other| other.number != queue.number);
            hook.reclaimer.abandon(hook, queue.number);
        }
        status
    })
}

/// First gives back each cooperative queue that has no user, since ROCr 7 crashes if it shuts down with one.
unsafe extern "C" fn shut_down() -> Status {
    // SAFETY: asking again gives the queue itself, which then has this reference and the intercepting queue's.
    with_hook(|hook| unsafe {
        let api = &hook.api;
        for (agent, _) in lock(&hook.queues.cooperative).extract_if(|_, shared| shared.users == 0) {
            let ask = |out| (api.queue_create)(agent, FEWEST_PACKETS, COOPERATIVE, 0, 0, u32::MAX, u32::MAX, out);
            if let Ok(queue) = answer(0, ask) {
                (api.queue_destroy)(queue);
                (api.queue_destroy)(queue);
            }
        }
        (api.shut_down)()
    })
}

unsafe extern "C" fn intercept(packets: *const Packet, count: u64, _index: u64, address: *mut c_void, write: Writer) {
    with_hook(|hook| {
        let queue = lock(&hook.queues.all).get(&address.addr()).cloned();
        let queue = queue.unwrap_or_else(|| die("a packet was sent to a queue that has been destroyed"));
        let Range { start, end } = queue.ring;
        let mut rewritten = Vec::new();
        for index in 0..count as usize {
            // ROCr 7 gives a run of its ring even where that wraps around.
            let at = packets.wrapping_add(index);
            let at = if (start..end).contains(&packets.addr()) {
                at.map_addr(|at| start + (at - start) % (end - start))
            } else {
                at
            };
            // It also mishandles a full queue, so the program is held up here before that can happen.
            hook.reclaimer.wait_for(
                hook,
                queue.number,
                queue.written.load(Relaxed).saturating_sub(queue.packets() / 2),
                None,
            );
            rewritten.clear();
            // SAFETY: it is one of the packets that ROCr gave, and the pointer and length are a slice's.
            unsafe {
                rewrite(hook, &queue, at.read_unaligned(), &mut rewritten).unwrap_or_else(|cause| die(&cause));
                write(rewritten.as_ptr(), rewritten.len() as u64);
            }
        }
    });
}

fn barrier(flags: u8, after: u64, completion: u64) -> Packet {
    let header = PacketHeader { kind: PacketHeader::BARRIER_AND, flags };
    bytemuck::cast(BarrierPacket { header, signals: [after, 0, 0, 0, 0], completion, ..BarrierPacket::zeroed() })
}

/// Adds the packets that the GPU gets for `original` to `out`.
///
/// What a launch holds must be given back when it ends, but the hook cannot use the launch's own signal: there may be
/// none, and the program may reuse one. So it adds a marker, which is a barrier with a signal of its own. Markers also
/// come at least every eighth of the ring, which is how the hook knows that the ring has room.
fn rewrite(hook: &Arc<Hook>, queue: &Queue, original: Packet, out: &mut Vec<Packet>) -> Result<(), String> {
    let dispatch = (original.header.kind == PacketHeader::DISPATCH).then(|| bytemuck::cast(original));
    let kernel = dispatch.and_then(|dispatch: DispatchPacket| hook.code.kernel(dispatch.descriptor));
    let is_barrier_value =
        original.header.kind == PacketHeader::VENDOR && original.vendor_format == BarrierValuePacket::FORMAT;
    let mut pending = Pending::default();
    let packet = match (queue.guest, dispatch) {
        (Some(guest), Some(dispatch)) => {
            let planned = plan(hook, queue, guest, kernel.as_deref(), dispatch, &mut pending).map_err(|cause| {
                let name = kernel.as_ref().map_or("(unnamed)".into(), |kernel| demangle(&kernel.info.name));
                format!("kernel `{name}` cannot be launched on {}: {cause}", guest.host)
            });
            bytemuck::cast(planned?)
        }
        (Some(guest), None) if is_barrier_value && !guest.host.info().has_barrier_value_packet => {
            plain_barrier(bytemuck::cast(original))?
        }
        _ => original,
    };
    out.push(packet);
    pending.task =
        hook.capture.as_ref().and_then(|capture| capture.submit(&hook.api, queue.number, original, kernel.as_deref()));
    pending.position = queue.written.fetch_add(1, Relaxed) + 1;
    if pending.is_needed() || pending.position - queue.marked.load(Relaxed) >= queue.packets() / 8 {
        queue.marked.store(queue.written.fetch_add(1, Relaxed) + 1, Relaxed);
        out.push(barrier(PacketHeader::IN_ORDER, 0, hook.reclaimer.watch(hook, queue.number, pending)?));
    }
    Ok(())
}

/// HIP sends these to a GPU that it takes for CDNA. It waits with them for a signal to fall below 1.
fn plain_barrier(packet: BarrierValuePacket) -> Result<Packet, String> {
    let is_unmasked = packet.mask == -1 || packet.mask == i64::MAX;
    let awaits_zero = packet.condition == BarrierValuePacket::LESS && packet.value == 1 && is_unmasked;
    if packet.signal != 0 && !awaits_zero {
        return Err("a barrier on a signal's value is not supported on an RDNA host".to_owned());
    }
    Ok(barrier(packet.header.flags, packet.signal, packet.completion))
}
