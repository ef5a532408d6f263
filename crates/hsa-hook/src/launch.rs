//! From the dispatch packet that a program made for the guest, to the one that the host runs.

use std::sync::Arc;

use wavetank_isa::Target;
use wavetank_object::{
    KernelDescriptor,
    aql::{DispatchPacket, PacketHeader},
};
use wavetank_translate::{Plan, Request};

use crate::{
    Hook,
    agents::Guest,
    kernel::{Form, Kernel},
    queue::Queue,
    reclaim::Pending,
};

/// The most memory that may stand in for one launch's LDS.
const MOST_BACKING: u64 = 16 << 30;

/// How many workgroups one compute unit holds. On RDNA that is half of a workgroup processor.
fn groups_per_unit(host: Target, descriptor: &KernelDescriptor, items: u32, lds_bytes: u32) -> u32 {
    let info = host.info();
    let wave = descriptor.wave_size(host);
    let simds = if info.has_workgroup_processors { info.simds_per_unit / 2 } else { info.simds_per_unit };
    let waves = simds * host.waves_with_vgprs(wave, descriptor.vgpr_count(host));
    let by_lds = info.lds_bytes.checked_div(lds_bytes.next_multiple_of(info.lds_granule));
    by_lds.unwrap_or(u32::MAX).min(waves / items.div_ceil(wave.lanes()))
}

/// The LDS that a packet asks for beyond the static part, which the program knows as `known`.
fn dynamic_lds(packet: &DispatchPacket, known: u32) -> u64 {
    // A smaller size is from a program that has read the loaded descriptor.
    packet.lds_bytes.checked_sub(known).unwrap_or(packet.lds_bytes).into()
}

/// The launch that the host runs for the guest's `original`.
pub fn plan(
    hook: &Arc<Hook>,
    queue: &Queue,
    guest: Guest,
    kernel: Option<&Kernel>,
    original: DispatchPacket,
    pending: &mut Pending,
) -> Result<DispatchPacket, String> {
    let host = guest.host.info();
    let items = original.workgroup.into_iter().map(u32::from).fold(1, u32::saturating_mul);
    if !(1..=1024).contains(&items) {
        return Err(format!("a workgroup has 1 to 1024 work-items, not {:?}", original.workgroup));
    }
    let (Kernel { info, descriptor, .. }, translated) = match kernel.map(|kernel| (kernel, &kernel.form)) {
        Some((kernel, Form::Translated(translated))) => (kernel, translated),
        Some((shell, Form::Shell(pieces))) => {
            let static_lds = shell.info.descriptor.group_segment_size;
            let lds_bytes = dynamic_lds(&original, static_lds) + u64::from(static_lds);
            let translation = pieces.translation(&hook.api, shell, lds_bytes)?;
            return plan(hook, queue, guest, Some(&translation), original, pending);
        }
        _ if original.lds_bytes > host.lds_bytes => {
            let lds = original.lds_bytes;
            return Err(format!("it is the host's own code, and needs {lds} of {} bytes of LDS", host.lds_bytes));
        }
        _ => return Ok(original),
    };
    let scratch = (u64::from(original.scratch_bytes) + u64::from(translated.unknown_scratch))
        .max(info.descriptor.private_segment_size.into());
    if scratch * u64::from(info.descriptor.wave_size(guest.host).lanes()) > host.scratch_bytes_per_wave.into() {
        return Err(format!("it needs {scratch} bytes of scratch for each work-item"));
    }
    let mut packet = DispatchPacket { scratch_bytes: scratch as u32, descriptor: *descriptor, ..original };
    // HIP launches its own kernels with more work-items than they declare, which a GPU allows if they fit.
    let fits = groups_per_unit(guest.host, &info.descriptor, items, 0) > 0;
    let request = Request {
        groups: original.workgroups(),
        items: if fits { items.min(translated.own.most_items) } else { items },
        dynamic_lds: dynamic_lds(&original, translated.known_lds),
        most_backing: MOST_BACKING,
    };
    match translated.own.plan(&translated.note, request).map_err(|rejection| rejection.to_string())? {
        Plan::Keep { lds_bytes } => packet.lds_bytes = lds_bytes,
        Plan::Virtual(launch) => {
            let wrapper = |backing| launch.wrapper(bytemuck::cast_ref(&original), backing);
            packet.kernarg = hook.reclaimer.lend(hook, queue.number, guest, launch.backing_bytes, wrapper, pending)?;
            packet.lds_bytes = 0;
            packet.descriptor = translated.second;
            // The queue's launches share their backing.
            packet.header.flags |= PacketHeader::IN_ORDER;
        }
    }
    let wanted = request.groups.into_iter().fold(1, u64::saturating_mul);
    let resident = groups_per_unit(guest.host, &info.descriptor, items, packet.lds_bytes) * guest.compute_units;
    if queue.is_cooperative && wanted > resident.into() {
        return Err(format!("a cooperative launch needs all its {wanted} workgroups resident, and {resident} fit"));
    }
    Ok(packet)
}
