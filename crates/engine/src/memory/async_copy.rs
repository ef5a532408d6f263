//! CDNA5's copies between global memory and LDS, in which each lane has an address in both. They are done at once.
//!
//! A load for a whole cluster gives each workgroup that asks for it the same bytes, so here each makes its own.

use wavetank_isa::{Inst, Role, buffer::MASKED_LDS_OFFSETS};

use super::{Access, Addressing, Direction, Element, Route, Transfer, announce::Places, fast};
use crate::{
    fault::AccessKind,
    observer::Space,
    ops::{Context, Emitter, Flow, Lowered},
    scalar::copy_pair,
    wave::{Row, RowId, Scalar, Wave, lanes_of, row, slot},
};

/// Hardware drops a lane whose place is beyond the LDS before it fetches anything. Triton masks lanes that way, and any
/// observer hears of the others.
fn lanes_within_lds(wave: &Wave, cx: &mut Context, address: RowId, offset: i32, size: u32) -> u64 {
    let place = |lane: usize| wave.row(address)[lane].wrapping_add_signed(offset);
    let length = cx.lds.len() as u32;
    let within = (0..u32::BITS as usize).fold(0, |lanes, lane| lanes | u64::from(place(lane) < length) << lane);
    if cx.observer.is_some() {
        let beyond = lanes_of(wave.exec() & !within).filter(|&lane| !MASKED_LDS_OFFSETS.contains(&place(lane)));
        let strays = Places {
            space: Space::Lds,
            lanes: beyond.map(|lane| 1 << lane).sum(),
            base: 0,
            offsets: &Row::from_fn(place),
        };
        if strays.lanes != 0 {
            cx.tell_unscripted(wave, |_| {});
            strays.tell(wave, cx, AccessKind::Store, size, row::ZERO, &|_| [0; _]);
        }
    }
    wave.exec() & within
}

pub(super) fn lower(e: &mut Emitter, inst: &Inst, global: Addressing, offset: i32, access: &Access) -> Lowered {
    let address = e.rows_of(inst, Role::Data0, 1)?;
    let element = Element::of(access);
    let data = e.temporary(element.dwords())?;
    let lds = Addressing::Lds { address };
    let step = |addressing, route| Transfer { addressing, offset, element, route, data };
    if access.direction == Direction::Store {
        fast::emit(e, step(lds, Route::Load));
        fast::emit(e, step(global, Route::Store));
        return Ok(());
    }
    let exec = e.temporary_pair();
    let size = access.bytes();
    e.action(move |wave, cx| {
        let kept = lanes_within_lds(wave, cx, address, offset, size);
        wave.set_pair(exec, wave.exec());
        wave.set_pair(slot::EXEC, kept);
        Flow::Next
    });
    e.watch_next();
    fast::emit(e, step(global, Route::Load));
    fast::emit(e, step(lds, Route::Store));
    copy_pair(e, slot::EXEC, Scalar::register(exec));
    e.watch_next();
    Ok(())
}
