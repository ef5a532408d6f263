//! The `ds_` instructions.

use wavetank_isa::{Field, Inst, Role};

use super::{
    Access, Addressing, Direction, Element, Place, Transfer,
    announce::{Places, Run},
    atomic, fast, global_sync, load, store, transpose,
};
use crate::{
    AccessKind, FaultKind, Space,
    code::{Arg, Emitter, Flow, Lowered, unsupported},
    vector::{lower_lds_permute, steps},
    wave::{Row, RowId, Scalar, lanes_of, row, slot},
};

/// `name` lacks its `ds_`.
pub(crate) fn lower(e: &mut Emitter, inst: &Inst, name: &str) -> Lowered {
    let offset = inst.field(Field::Offset).unwrap_or(0);
    match name {
        "nop" => return Ok(()),
        _ if name.starts_with("gws_") => return global_sync::lower(e, inst, &name["gws_".len()..]),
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
        ("read", "b96_tr_b6") => transpose::lower_six_bits(e, inst, addressing, offset),
        ("condxchg32", _) => exchange_if_marked(e, inst, address, offset),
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

/// Exchanges each of two dwords whose new value has its top bit set. That bit is not stored.
fn exchange_if_marked(e: &mut Emitter, inst: &Inst, address: RowId, offset: i32) -> Lowered {
    let (dst, data, aligned, old) =
        (e.rows_of(inst, Role::Dst, 2)?, e.rows_of(inst, Role::Data0, 2)?, e.temporary(1)?, e.temporary(2)?);
    e.effect(move |wave| {
        *wave.row_mut(aligned) = Row::from_fn(|lane| wave.row(address)[lane].wrapping_add_signed(offset) & 0xfff8)
    });
    Run { kind: AccessKind::Atomic, addressing: Addressing::Lds { address: aligned }, offset: 0, size: 8, data }
        .emit(e);
    e.action(move |wave, cx| {
        for (lane, part) in lanes_of(wave.exec()).flat_map(|lane| [(lane, 0), (lane, 1)]) {
            let (place, new) = (Place::Lds(wave.row(aligned)[lane] + 4 * u32::from(part)), wave.row(data + part)[lane]);
            let access = Access { kind: AccessKind::Atomic, place, size: 4, lane: Some(lane as u32) };
            match atomic::update(wave, cx, 0, access, |old| if new >> 31 != 0 { (new << 1 >> 1).into() } else { old }) {
                Ok(value) => wave.row_mut(old + part)[lane] = value as u32,
                Err(kind) => return cx.fail(kind, Some(lane)),
            }
        }
        Flow::Next
    });
    steps::copy(e, dst, Arg::Row(old), 2)
}
