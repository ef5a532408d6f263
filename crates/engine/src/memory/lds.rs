//! The `ds_` instructions.

use wavetank_isa::{Atomic, Class, Field, Form, Inst, Opcode, Role};

use super::{
    Access, Addressing, Direction, Element, LaneAccess, Place, Route, Transfer,
    announce::{Places, Run},
    atomic, fast, global_sync, load, store, transpose,
};
use crate::{
    fault::{AccessKind, FaultKind},
    observer::Space,
    ops::{Arg, Emitter, Flow, Lowered, unsupported},
    vector::{lower_lds_permute, steps},
    wave::{Row, RowId, Scalar, lanes_of, row, slot},
};

pub(crate) fn lower(e: &mut Emitter, inst: &Inst) -> Lowered {
    match inst.opcode().class() {
        _ if inst.opcode() == Opcode::DsNop => Ok(()),
        Class::Barrier(_) => global_sync::lower(e, inst),
        _ if inst.field(Field::Gds) == Some(1) => {
            Err(FaultKind::Unsupported(format!("{} on the global data share", inst.name())))
        }
        &Class::Shuffle(shuffle) => lower_lds_permute(e, inst, shuffle),
        Class::Access(facts) => lower_access(e, inst, facts),
        _ => Err(unsupported(inst)),
    }
}

fn lower_access(e: &mut Emitter, inst: &Inst, facts: &Access) -> Lowered {
    let offset = inst.field(Field::Offset).unwrap_or(0);
    match facts.direction {
        Direction::Atomic(Atomic::Append) => return count_lanes(e, inst, offset, true),
        Direction::Atomic(Atomic::Consume) => return count_lanes(e, inst, offset, false),
        Direction::Atomic(Atomic::Graphics) => return Err(unsupported(inst)),
        _ => {}
    }
    let address = if facts.form == Form::ByLane { addresses_by_lane(e)? } else { e.rows_of(inst, Role::Addr, 1)? };
    let addressing = Addressing::Lds { address };
    if let Some(stride) = facts.pair_stride() {
        return pair(e, inst, addressing, facts, stride as i32);
    }
    match (facts.direction, facts.form) {
        (Direction::Load, Form::Transposed) if facts.feeds_wmma => {
            transpose::for_wmma(e, inst, addressing, offset, facts)
        }
        (Direction::Load, Form::Transposed) if facts.item_bits == 6 => {
            transpose::by_table(e, inst, addressing, offset, facts)
        }
        (Direction::Load, Form::Transposed) => transpose::lower(e, inst, addressing, facts.item_bits.into()),
        (Direction::Load, _) => load(e, inst, addressing, offset, facts),
        (Direction::Store, _) => store(e, inst, addressing, offset, facts),
        (Direction::Atomic(Atomic::SwapIfMarked), _) => exchange_if_marked(e, inst, address, offset),
        (Direction::Atomic(_), _) => atomic::lower_lds(e, inst, addressing, offset, facts),
    }
}

/// A dword for each lane, from M0 on.
fn addresses_by_lane(e: &mut Emitter) -> Lowered<RowId> {
    let address = e.temporary(1)?;
    e.effect(move |wave| {
        let base = wave.scalar(slot::M0) & 0xffff;
        *wave.row_mut(address) = Row::from_fn(|lane| base + 4 * lane as u32);
    });
    Ok(address)
}

/// The forms with two offsets, which count in steps of `stride` bytes.
fn pair(e: &mut Emitter, inst: &Inst, addressing: Addressing, facts: &Access, stride: i32) -> Lowered {
    let dwords = (facts.bytes() / 4) as u8;
    let offsets = [Field::Offset0, Field::Offset1].map(|field| stride * inst.field(field).unwrap_or(0));
    let reads = facts.direction == Direction::Load;
    let dst = (facts.direction != Direction::Store).then(|| e.rows_of(inst, Role::Dst, 2 * dwords)).transpose()?;
    let old = match dst {
        Some(dst) if reads => dst,
        Some(_) => e.temporary(2 * dwords)?,
        None => row::ZERO,
    };
    if dst.is_some() {
        let gap = offsets[1] - offsets[0];
        let element =
            if gap == 4 * i32::from(dwords) { Element::Dwords(2 * dwords) } else { Element::Pair { dwords, gap } };
        fast::emit(e, Transfer { addressing, offset: offsets[0], element, route: Route::Load, data: old });
    }
    if reads {
        return Ok(());
    }
    // With equal offsets only the first datum is written.
    for (role, offset) in
        [Role::Data0, Role::Data1].into_iter().zip(offsets).take(1 + usize::from(offsets[0] != offsets[1]))
    {
        let data = e.rows_of(inst, role, dwords)?;
        fast::emit(e, Transfer { addressing, offset, element: Element::Dwords(dwords), route: Route::Store, data });
    }
    dst.map_or(Ok(()), |dst| {
        (0..2 * u16::from(dwords)).try_for_each(|at| steps::copy(e, dst + at, Arg::Row(old + at), 1))
    })
}

/// Adds or subtracts the number of active lanes, once, and gives them all the old count.
fn count_lanes(e: &mut Emitter, inst: &Inst, offset: i32, adds: bool) -> Lowered {
    let dst = e.rows_of(inst, Role::Dst, 1)?;
    let old = e.temporary_pair();
    e.action(move |wave, cx| {
        let address = (wave.scalar(slot::M0) & 0xffff).wrapping_add_signed(offset);
        let place = Place::Lds(address);
        let places = Places::single(Space::Lds, address.into());
        places.tell(wave, cx, AccessKind::Atomic, 4, row::ZERO, &|_| [0; _]);
        let count = if adds { wave.exec().count_ones() } else { wave.exec().count_ones().wrapping_neg() };
        let access = LaneAccess { kind: AccessKind::Atomic, place, size: 4, lane: Some(wave.first_lane() as u32) };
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
    let dst = e.rows_of(inst, Role::Dst, 2)?;
    let data = e.rows_of(inst, Role::Data0, 2)?;
    let aligned = e.temporary(1)?;
    let old = e.temporary(2)?;
    e.effect(move |wave| {
        *wave.row_mut(aligned) = Row::from_fn(|lane| wave.row(address)[lane].wrapping_add_signed(offset) & 0xfff8)
    });
    Run { kind: AccessKind::Atomic, addressing: Addressing::Lds { address: aligned }, offset: 0, size: 8, data }
        .emit(e);
    e.action(move |wave, cx| {
        for (lane, part) in lanes_of(wave.exec()).flat_map(|lane| [(lane, 0), (lane, 1)]) {
            let place = Place::Lds(wave.row(aligned)[lane] + 4 * u32::from(part));
            let new = wave.row(data + part)[lane];
            let access = LaneAccess { kind: AccessKind::Atomic, place, size: 4, lane: Some(lane as u32) };
            match atomic::update(wave, cx, 0, access, |old| if new >> 31 != 0 { (new << 1 >> 1).into() } else { old }) {
                Ok(value) => wave.row_mut(old + part)[lane] = value as u32,
                Err(kind) => return cx.fail(kind, Some(lane)),
            }
        }
        Flow::Next
    });
    steps::copy(e, dst, Arg::Row(old), 2)
}
