//! The tensor data mover. Its descriptors are in [`wavetank_isa::tensor`]. A copy is done at once.
//!
//! A load for a whole cluster gives each workgroup that asks for it the same bytes, so here each makes its own.

use wavetank_isa::{
    Inst, Register, Role,
    tensor::{self, Descriptor, GROUP_STARTS, Piece},
};

use super::{LaneAccess, Place, announce::Places, atomic, stray::is_excused};
use crate::{
    fault::{AccessKind, FaultKind, Stray},
    observer::{LaneBytes, Space},
    ops::{Context, Emitter, Flow, Lowered},
    wave::{Row, Wave, row},
};

/// More than this cannot fit in any LDS, even if iterations overlap. It keeps a wild descriptor from running for ever.
const MOST_BYTES: u64 = 64 << 20;
/// How many accesses an observer is told of at once.
const BATCH: usize = 32;

/// The part of a piece that lies within the LDS.
fn in_lds(lds: &mut [u8], piece: Piece) -> &mut [u8] {
    let length = lds.len() as u64;
    &mut lds[piece.lds.min(length) as usize..(piece.lds + u64::from(piece.bytes)).min(length) as usize]
}

/// A piece that is not within one allocation. It may go on in the next, or be excused for straying.
#[cold]
fn copy_by_bytes(wave: &Wave, cx: &mut Context, hint: u8, kind: AccessKind, piece: Piece) -> Result<(), FaultKind> {
    for done in 0..u64::from(piece.bytes) {
        let global = piece.global.map(|address| address.wrapping_add(done));
        let byte = Piece { global, lds: piece.lds + done, bytes: 1 };
        match copy(cx, hint, kind, byte) {
            Err(FaultKind::OutOfBounds { .. }) if kind == AccessKind::Load && is_excused(wave, cx, Stray::Load) => {
                in_lds(&mut cx.lds, byte).fill(0);
            }
            Err(FaultKind::OutOfBounds { access, address, .. }) => {
                return Err(FaultKind::OutOfBounds { access, address, size: piece.bytes - done as u32 });
            }
            other => other?,
        }
    }
    Ok(())
}

fn copy(cx: &mut Context, hint: u8, kind: AccessKind, piece: Piece) -> Result<(), FaultKind> {
    let Some(address) = piece.global else {
        if kind == AccessKind::Load {
            in_lds(&mut cx.lds, piece).fill(0);
        }
        return Ok(());
    };
    let global = cx.regions.host(hint, kind, address, piece.bytes)?;
    cx.regions.mark(kind, address, piece.bytes);
    let local = in_lds(&mut cx.lds, piece);
    // SAFETY: the piece's bytes were just found to be in a held region that allows this access.
    unsafe {
        if kind == AccessKind::Load {
            global.copy_to_nonoverlapping(local.as_mut_ptr(), local.len());
        } else {
            global.copy_from_nonoverlapping(local.as_ptr(), local.len());
            // Beyond the LDS, reads give zero.
            global.add(local.len()).write_bytes(0, piece.bytes as usize - local.len());
        }
    }
    Ok(())
}

/// Tells the observer of units of one size that lie near each other, as if each were a lane's.
fn announce_units(wave: &Wave, cx: &mut Context, is_load: bool, units: &[Piece]) {
    let first = units[0];
    let lanes = u64::MAX >> (64 - units.len());
    let base = first.global.map_or(0, |address| address >> 32 << 32);
    let mut global_offsets = Row::ZERO;
    let mut lds_offsets = Row::ZERO;
    let mut data = [LaneBytes::default(); BATCH];
    for (lane, &unit) in units.iter().enumerate() {
        global_offsets[lane] = unit.global.unwrap_or(0) as u32;
        lds_offsets[lane] = unit.lds as u32;
        let bytes = &mut data[lane][..unit.bytes as usize];
        if !is_load {
            bytes.iter_mut().zip(in_lds(&mut cx.lds, unit)).for_each(|(to, from)| *to = *from);
        } else if let Some(address) = unit.global {
            cx.kernel.memory.find(address).map(|region| region.read(address, bytes));
        }
    }
    let global = first.global.map(|_| Places { space: Space::Global, lanes, base, offsets: &global_offsets });
    let lds = Some(Places { space: Space::Lds, lanes, base: 0, offsets: &lds_offsets });
    let [from, to] = if is_load { [global, lds] } else { [lds, global] };
    for (places, kind) in [(from, AccessKind::Load), (to, AccessKind::Store)] {
        places.into_iter().for_each(|places| places.tell(wave, cx, kind, first.bytes, row::ZERO, &|lane| data[lane]));
    }
}

fn announce(wave: &Wave, cx: &mut Context, descriptor: &Descriptor, is_load: bool) {
    cx.tell_unscripted(wave, |_| {});
    let mut units: Vec<Piece> = Vec::with_capacity(BATCH);
    let region = |unit: &Piece| unit.global.map(|address| address >> 32);
    let _ = descriptor.try_each_piece(is_load, |piece| {
        let mut done = 0;
        while done < piece.bytes && (is_load || piece.global.is_some()) {
            let bytes = 1 << (piece.bytes - done).min(size_of::<LaneBytes>() as u32).ilog2();
            let global = piece.global.map(|address| address.wrapping_add(done.into()));
            let unit = Piece { global, lds: piece.lds + u64::from(done), bytes };
            if units.len() == BATCH
                || units.first().is_some_and(|first| first.bytes != bytes || region(first) != region(&unit))
            {
                announce_units(wave, cx, is_load, &units);
                units.clear();
            }
            units.push(unit);
            done += bytes;
        }
        Ok::<_, ()>(())
    });
    if !units.is_empty() {
        announce_units(wave, cx, is_load, &units);
    }
}

fn run(wave: &mut Wave, cx: &mut Context, hint: u8, descriptor: &Descriptor, is_load: bool) -> Result<(), FaultKind> {
    if descriptor.is_null() {
        return Ok(());
    }
    let is_alone = cx.barriers.as_ref().is_none_or(|barriers| barriers.membership.is_none());
    let problem = match descriptor.problem() {
        _ if descriptor.bytes() > MOST_BYTES => Some("its tile is far larger than the LDS"),
        _ if is_load && is_alone && descriptor.multicast_mask() != 0 => {
            Some("it asks for a multicast outside a cluster")
        }
        problem => problem,
    };
    problem.map_or(Ok(()), |problem| Err(FaultKind::TensorDescriptor(problem)))?;
    if cx.observer.is_some() {
        announce(wave, cx, descriptor, is_load);
    }
    let kind = if is_load { AccessKind::Load } else { AccessKind::Store };
    descriptor.try_each_piece(is_load, |piece| {
        copy(cx, hint, kind, piece).or_else(|_| copy_by_bytes(wave, cx, hint, kind, piece))
    })?;
    cx.budget -= (descriptor.bytes() / 64) as i64;
    if let Some(barrier) = descriptor.barrier() {
        Places::single(Space::Lds, barrier.into()).tell(wave, cx, AccessKind::Atomic, 8, row::ZERO, &|_| [0; _]);
        let access = LaneAccess { kind: AccessKind::Atomic, place: Place::Lds(barrier), size: 8, lane: None };
        atomic::update(wave, cx, hint, access, |old| tensor::arrive(old, 1))?;
        cx.has_signalled = true;
    }
    Ok(())
}

pub(super) fn lower(e: &mut Emitter, inst: &Inst) -> Lowered {
    let mut groups = Vec::new();
    for (role, start) in [Role::Base, Role::Src0, Role::Src1, Role::Src2].into_iter().zip(GROUP_STARTS) {
        let Some(operand) = inst.operand(role).filter(|operand| Register::named_by(operand.value).is_some()) else {
            continue;
        };
        groups.push((start, usize::from(e.slots(operand, operand.dwords)?), usize::from(operand.dwords)));
    }
    let is_load = inst.opcode().is_load();
    let hint = e.new_hint();
    e.action(move |wave, cx| {
        let mut descriptor = Descriptor([0; _]);
        for &(start, first, dwords) in &groups {
            descriptor.0[start..][..dwords].copy_from_slice(&wave.scalars[first..][..dwords]);
        }
        run(wave, cx, hint, &descriptor, is_load).map_or_else(|kind| cx.fail(kind, None), |()| Flow::Next)
    });
    Ok(())
}
