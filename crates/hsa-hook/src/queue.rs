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

use wavetank_isa::{Family, Target};
use wavetank_object::{KernelDescriptor, demangle};
use wavetank_system::lock;
use wavetank_translate::{Plan, Request};

use crate::{
    Hook,
    agents::Guest,
    api::{Handle, INVALID_QUEUE_CREATION, Packet, Replacements, SUCCESS, Status, Writer},
    code::Kernel,
    die,
    reclaim::{GRACE, Pending},
    say, with_hook,
};

pub const VENDOR: u8 = 0;
pub const DISPATCH: u8 = 2;
pub const BARRIER_AND: u8 = 3;
/// The vendor's packet that waits for a condition on a signal.
pub const BARRIER_VALUE: u8 = 2;
/// In a header's second byte: the packet waits for those before it.
const IN_ORDER: u8 = 1;
/// The most memory that may stand in for one launch's LDS.
const MOST_BACKING: u64 = 16 << 30;

/// A smaller queue is made this large, since half of it is kept empty.
const FEWEST_PACKETS: u32 = 4096;

// Offsets in a dispatch packet.
const SCRATCH: usize = 24;
const LDS: usize = 28;
pub const DESCRIPTOR: usize = 32;
pub const KERNARG: usize = 40;
pub const COMPLETION: usize = 56;

pub fn field(packet: &Packet, at: usize, size: usize) -> u64 {
    packet[at..at + size].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn set(packet: &mut Packet, at: usize, size: usize, value: u64) {
    packet[at..at + size].copy_from_slice(&value.to_le_bytes()[..size]);
}

/// A dispatch's grid in workgroups, and its workgroup.
pub fn shape(packet: &Packet) -> ([u64; 3], [u32; 3]) {
    let group = [4, 6, 8].map(|at| field(packet, at, 2));
    ([0, 1, 2].map(|axis| field(packet, 12 + 4 * axis, 4).div_ceil(group[axis].max(1))), group.map(|size| size as u32))
}

pub struct Queue {
    pub number: u64,
    pub guest: Option<Guest>,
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
}

pub fn replace(calls: &mut Replacements) {
    calls.queue_create = Some(create);
    calls.queue_destroy = Some(destroy);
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
        let room = if size.is_power_of_two() { size.max(FEWEST_PACKETS) } else { size };
        let mut status = (hook.api.queue_intercept_create)(agent, room, kind, on_error, data, scratch, lds, out);
        if status == SUCCESS && (hook.api.queue_intercept_register)(*out, intercept, *out as *mut c_void) != SUCCESS {
            (hook.api.queue_destroy)(*out);
            status = INVALID_QUEUE_CREATION;
        }
        if status == SUCCESS {
            // An `hsa_queue_t` has its ring in its second word, and the number of packets in its fourth.
            let [_, start, _, packets] = *(*out as *const [usize; 4]);
            let (number, ring) = (
                hook.queues.made.fetch_add(1, Relaxed) + 1,
                start..start + packets as u32 as usize * size_of::<Packet>(),
            );
            lock(&hook.queues.all)
                .insert(*out, Arc::new(Queue { number, guest, ring, written: 0.into(), marked: 0.into() }));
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
        queue.as_ref().inspect(|queue| hook.reclaimer.wait_for(hook, queue.number, u64::MAX, Some(GRACE)));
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

unsafe extern "C" fn intercept(packets: *const Packet, count: u64, _index: u64, address: *mut c_void, write: Writer) {
    with_hook(|hook| {
        let queue = lock(&hook.queues.all).get(&address.addr()).cloned();
        let queue = queue.unwrap_or_else(|| die("a packet was sent to a queue that has been destroyed"));
        let (Range { start, end }, mut rewritten) = (queue.ring.clone(), Vec::new());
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
                rewrite(hook, &queue, &*at, &mut rewritten).unwrap_or_else(|cause| die(&cause));
                write(rewritten.as_ptr(), rewritten.len() as u64);
            }
        }
    });
}

fn barrier(flags: u8, after: u64, completion: u64) -> Packet {
    let mut packet = [0; 64];
    (packet[0], packet[1]) = (BARRIER_AND, flags);
    set(&mut packet, 8, 8, after);
    set(&mut packet, COMPLETION, 8, completion);
    packet
}

fn rewrite(hook: &Arc<Hook>, queue: &Queue, original: &Packet, out: &mut Vec<Packet>) -> Result<(), String> {
    let kernel = (original[0] == DISPATCH).then(|| hook.code.kernel(field(original, DESCRIPTOR, 8))).flatten();
    let (mut packet, mut pending) = (*original, Pending::default());
    match (queue.guest, original[0], original[2]) {
        (Some(guest), DISPATCH, _) => {
            plan(hook, queue, guest, kernel.as_deref(), &mut packet, &mut pending).map_err(|cause| {
                let name = kernel.as_ref().map_or("(unnamed)".into(), |kernel| demangle(&kernel.info.name));
                format!("kernel `{name}` cannot be launched on {}: {cause}", guest.host)
            })?
        }
        (Some(guest), VENDOR, BARRIER_VALUE) if guest.host.info().family != Family::Gfx9 => {
            packet = plain_barrier(original)?
        }
        _ => {}
    }
    out.push(packet);
    pending.task =
        hook.capture.as_ref().and_then(|capture| capture.submit(&hook.api, queue.number, original, kernel.as_deref()));
    pending.position = queue.written.fetch_add(1, Relaxed) + 1;
    if pending.is_needed() || pending.position - queue.marked.load(Relaxed) >= queue.packets() / 8 {
        queue.marked.store(queue.written.fetch_add(1, Relaxed) + 1, Relaxed);
        // The launch may have no signal, and the program may reuse one that it has.
        out.push(barrier(IN_ORDER, 0, hook.reclaimer.watch(hook, queue.number, pending)?));
    }
    Ok(())
}

/// HIP sends these to a GPU that it takes for CDNA. It waits with them for a signal to fall below 1.
fn plain_barrier(packet: &Packet) -> Result<Packet, String> {
    const BELOW: u64 = 2;
    let (signal, value, mask) = (field(packet, 8, 8), field(packet, 16, 8), field(packet, 24, 8));
    if signal != 0 && !((field(packet, 32, 4), value) == (BELOW, 1) && mask >= i64::MAX as u64) {
        return Err("a barrier on a signal's value is not supported on an RDNA host".to_owned());
    }
    Ok(barrier(packet[1], signal, field(packet, COMPLETION, 8)))
}

/// Whether a workgroup's waves find registers, even if an RDNA host keeps them to half of a unit.
fn fits(host: Target, descriptor: &KernelDescriptor, items: u32) -> bool {
    let (info, lanes) = (host.info(), descriptor.wave_size(host).lanes());
    let simds = if info.family == Family::Gfx9 { info.simds_per_unit } else { info.simds_per_unit / 2 };
    items.div_ceil(lanes).div_ceil(simds) * lanes * descriptor.vgpr_count(host)
        <= info.vgprs_per_simd * info.default_wave.lanes()
}

fn plan(
    hook: &Arc<Hook>,
    queue: &Queue,
    guest: Guest,
    kernel: Option<&Kernel>,
    packet: &mut Packet,
    pending: &mut Pending,
) -> Result<(), String> {
    let ((groups, group), lds, original) = (shape(packet), field(packet, LDS, 4), *packet);
    let items = group.into_iter().fold(1, u32::saturating_mul);
    if !(1..=1024).contains(&items) {
        return Err(format!("a workgroup has 1 to 1024 work-items, not {group:?}"));
    }
    let Some((info, translated)) = kernel.and_then(|kernel| Some((&kernel.info, kernel.translation.as_ref()?))) else {
        let most = guest.host.info().lds_bytes;
        return if lds <= most.into() {
            Ok(())
        } else {
            Err(format!("it is the host's own code, and needs {lds} of {most} bytes of LDS"))
        };
    };
    let scratch = (field(packet, SCRATCH, 4) + u64::from(translated.unknown_scratch))
        .max(info.descriptor.private_segment_size.into());
    if scratch * u64::from(info.descriptor.wave_size(guest.host).lanes())
        > guest.host.info().scratch_bytes_per_wave.into()
    {
        return Err(format!("it needs {scratch} bytes of scratch for each work-item"));
    }
    set(packet, SCRATCH, 4, scratch);
    // A smaller size is from a program that has read the loaded descriptor.
    let dynamic_lds = lds.checked_sub(translated.known_lds.into()).unwrap_or(lds);
    // HIP launches its own kernels with more work-items than they declare, which a GPU allows if they fit.
    let items = if fits(guest.host, &info.descriptor, items) { items.min(translated.own.most_items) } else { items };
    let request = Request { groups, items, dynamic_lds, most_backing: MOST_BACKING };
    match translated.own.plan(&translated.note, request).map_err(|rejection| rejection.to_string())? {
        Plan::Keep { lds_bytes } => set(packet, LDS, 4, lds_bytes.into()),
        Plan::Virtual(launch) => {
            let wrapper = |backing| launch.wrapper(&original, backing);
            let arguments = hook.reclaimer.lend(hook, queue.number, guest, launch.backing_bytes, wrapper, pending)?;
            set(packet, LDS, 4, 0);
            set(packet, DESCRIPTOR, 8, translated.second);
            set(packet, KERNARG, 8, arguments);
            // The queue's launches share their backing.
            packet[1] |= IN_ORDER;
        }
    }
    Ok(())
}
