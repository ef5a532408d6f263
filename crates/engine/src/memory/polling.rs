//! Recognises a wave that spins: it keeps reading the same values from the same places. This only decides who runs
//! next, so a wrong guess costs time and nothing else.

use wavetank_isa::{Inst, Role};

use crate::{
    ops::{Arg, Emitter, Flow, Kind, Lowered, Stop},
    wave::Wave,
};

fn digest(wave: &Wave, seed: u64, parts: &[Arg]) -> u64 {
    parts
        .iter()
        .fold(seed, |sum, part| (sum ^ part.lane(wave, wave.first_lane(), 1)).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// Emits `access`, and makes the wave give way if what that returns shows it to be spinning.
pub(super) fn watch(e: &mut Emitter, inst: &Inst, access: impl FnOnce(&mut Emitter) -> Lowered) -> Lowered {
    let Some(dst) = inst.operand(Role::Dst) else { return access(e) };
    let operands = [Role::Addr, Role::Base, Role::ScalarOffset].into_iter().filter_map(|role| inst.operand(role));
    let address = operands.map(|operand| e.source(operand, Kind::Int32)).collect::<Lowered<Vec<_>>>()?;
    let value = e.source(dst, Kind::Int32)?;
    let held = e.temporary_pair();
    let seed = e.address();
    e.effect(move |wave| wave.set_pair(held, digest(wave, seed, &address)));
    access(e)?;
    e.action(move |wave, cx| {
        let digest = digest(wave, wave.pair(held), &[value]);
        if wave.polls.is_spinning_on(digest) { cx.stop(Stop::Polling) } else { Flow::Next }
    });
    Ok(())
}
