//! CDNA5's copies between global memory and LDS, in which each lane has an address in both. They are done at once.
//!
//! A load for a whole cluster gives each workgroup that asks for it the same bytes, so here each makes its own.

use wavetank_isa::{Inst, Role};

use super::{Access, Addressing, Direction, Element, Route, Transfer, fast};
use crate::{
    ops::{Emitter, Flow, Lowered},
    scalar::copy_pair,
    wave::{Scalar, slot},
};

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
    // Hardware drops a lane whose place is beyond the LDS before it fetches anything. Triton masks lanes that way.
    let exec = e.temporary_pair();
    e.action(move |wave, cx| {
        let size = cx.lds.len() as u32;
        let places = (0..u32::BITS).zip(wave.row(address).0);
        let within = places.fold(0, |lanes, (lane, place)| lanes | u32::from(place.wrapping_add_signed(offset) < size) << lane);
        wave.set_pair(exec, wave.exec());
        wave.set_pair(slot::EXEC, wave.exec() & u64::from(within));
        Flow::Next
    });
    e.watch_next();
    fast::emit(e, step(global, Route::Load));
    fast::emit(e, step(lds, Route::Store));
    copy_pair(e, slot::EXEC, Scalar::register(exec));
    e.watch_next();
    Ok(())
}
