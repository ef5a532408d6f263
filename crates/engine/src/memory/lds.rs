//! The `ds_` instructions.

use std::sync::PoisonError;

use wavetank_isa::{Field, Inst, Role};

use super::{
    Access, Addressing, Direction, Element, Place, Transfer, announce::Places, atomic, fast, load, store, transpose,
};
use crate::{
    AccessKind, FaultKind, Space,
    code::{Arg, Emitter, Flow, Lowered, TraceKey, unsupported},
    schedule::Stop,
    vector::{lower_lds_permute, steps},
    wave::{Row, Scalar, row, slot},
};

/// `name` lacks its `ds_`.
pub(crate) fn lower(e: &mut Emitter, inst: &Inst, name: &str) -> Lowered {
    let offset = inst.field(Field::Offset).unwrap_or(0);
    match name {
        "nop" => return Ok(()),
        "gws_barrier" => return grid_barrier(e, inst),
        _ if inst.field(Field::Gds) == Some(1) => {
            return Err(FaultKind::Unsupported(format!("{} on the global data share", inst.name())));
        }
        "swizzle_b32" | "permute_b32" | "bpermute_b32" | "bpermute_fi_b32" => return lower_lds_permute(e, inst, name),
        "append" | "consume" => return count_lanes(e, inst, offset, name == "append"),
        _ => {}
    }
    let (verb, rest) = name.split_once('_').ok_or_else(|| unsupported(inst))?;
    let (address, rest) = match rest.strip_prefix("addtid_") {
        Some(rest) => {
            let address = e.temporary(1)?;
            e.effect(move |wave| {
                let base = wave.scalar(slot::M0) & 0xffff;
                *wave.row_mut(address) = Row::from_fn(|lane| base + 4 * lane as u32);
            });
            (address, rest)
        }
        None => (e.rows(inst.operand(Role::Addr).ok_or_else(|| unsupported(inst))?, 1)?, rest),
    };
    let addressing = Addressing::Lds { address };
    match (verb, rest) {
        ("read", "b64_tr_b16") => transpose::lower(e, inst, addressing, 16),
        ("read", "b64_tr_b8") => transpose::lower(e, inst, addressing, 8),
        ("read", "b64_tr_b4") => transpose::lower(e, inst, addressing, 4),
        ("read" | "load", _) => load(e, inst, addressing, offset, rest),
        ("write" | "store", _) => store(e, inst, addressing, offset, rest),
        ("read2" | "read2st64" | "write2" | "write2st64" | "wrxchg2" | "wrxchg2st64", _) => {
            pair(e, inst, addressing, verb)
        }
        _ => atomic::lower_lds(e, inst, addressing, offset, name),
    }
}

/// The forms with two offsets.
fn pair(e: &mut Emitter, inst: &Inst, addressing: Addressing, verb: &str) -> Lowered {
    let dwords = if inst.name().ends_with("b64") { 2 } else { 1 };
    let unit = 4 * i32::from(dwords) * if verb.ends_with("st64") { 64 } else { 1 };
    let offsets = [Field::Offset0, Field::Offset1].map(|field| unit * inst.field(field).unwrap_or(0));
    let reads = verb.starts_with("read");
    let dst = (!verb.starts_with("write")).then(|| e.rows_of(inst, Role::Dst, 2 * dwords)).transpose()?;
    let old = match dst {
        Some(dst) if reads => dst,
        Some(_) => e.temporary(2 * dwords)?,
        None => row::ZERO,
    };
    if dst.is_some() {
        let gap = offsets[1] - offsets[0];
        let element =
            if gap == 4 * i32::from(dwords) { Element::Dwords(2 * dwords) } else { Element::Pair { dwords, gap } };
        fast::emit(e, Transfer { addressing, offset: offsets[0], element, direction: Direction::Load, data: old });
    }
    if reads {
        return Ok(());
    }
    // With equal offsets only the first datum is written.
    for (role, offset) in
        [Role::Data0, Role::Data1].into_iter().zip(offsets).take(1 + usize::from(offsets[0] != offsets[1]))
    {
        let data = e.rows_of(inst, role, dwords)?;
        fast::emit(
            e,
            Transfer { addressing, offset, element: Element::Dwords(dwords), direction: Direction::Store, data },
        );
    }
    dst.map_or(Ok(()), |dst| {
        (0..2 * u16::from(dwords)).try_for_each(|at| steps::copy(e, dst + at, Arg::Row(old + at), 1))
    })
}

/// Adds or subtracts the number of active lanes, once, and gives them all the old count.
fn count_lanes(e: &mut Emitter, inst: &Inst, offset: i32, adds: bool) -> Lowered {
    let (dst, old) = (e.rows_of(inst, Role::Dst, 1)?, e.temporary_pair());
    e.action(move |wave, cx| {
        let address = (wave.scalar(slot::M0) & 0xffff).wrapping_add_signed(offset);
        let (place, places) = (Place::Lds(address), Places::single(Space::Lds, address.into()));
        places.tell(wave, cx, AccessKind::Atomic, 4, row::ZERO, &|_| [0; _]);
        let count = if adds { wave.exec().count_ones() } else { wave.exec().count_ones().wrapping_neg() };
        let access = Access { kind: AccessKind::Atomic, place, size: 4, lane: Some(wave.first_lane() as u32) };
        match atomic::update(wave, cx, 0, access, |old| old.wrapping_add(count.into())) {
            Ok(value) => wave.set_scalar(old, value as u32),
            Err(kind) => return cx.fail(kind, None),
        }
        Flow::Next
    });
    steps::copy(e, dst, Arg::Scalar(Scalar::register(old)), 1)
}

/// The hardware barrier across a cooperative launch.
#[derive(Default)]
pub(crate) struct GlobalSync {
    arrived: u64,
    /// How often it has opened.
    generation: u32,
}

/// The operand is the number of waves that take part, less one.
fn grid_barrier(e: &mut Emitter, inst: &Inst) -> Lowered {
    let count = e.rows_of(inst, Role::Data0, 1).or_else(|_| e.rows_of(inst, Role::Addr, 1))?;
    // A waiting wave runs the instruction again; `awaited` tells that from its arrival.
    e.action(move |wave, cx| {
        let mut sync = cx.global_sync.lock().unwrap_or_else(PoisonError::into_inner);
        let awaited = *wave.polls.awaited.get_or_insert_with(|| {
            sync.arrived += 1;
            sync.generation
        });
        if awaited == sync.generation && sync.arrived > wave.row(count)[wave.first_lane()].into() {
            *sync = GlobalSync { arrived: 0, generation: awaited.wrapping_add(1) };
        }
        if awaited == sync.generation {
            drop(sync);
            return cx.stop(Stop::Polling);
        }
        wave.polls.awaited = None;
        Flow::Next
    });
    let key = TraceKey { address: e.address(), mode: e.mode, observed: e.observed };
    e.action(move |wave, cx| if wave.polls.awaited.is_some() { Flow::Jump(cx.trace(key)) } else { Flow::Next });
    Ok(())
}
