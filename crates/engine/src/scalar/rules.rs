//! What the compiled forms of scalar operations are made of. `alu` has those forms, each beside its definition.

use wavetank_jit::{Condition, Int};

use crate::{
    ops::{Emitter, Kind},
    wave::{Scalar, Slot, slot},
};

/// From the two sources and SCC, to what an operation writes.
pub(super) type Rule = for<'a> fn(Int<'a>, Int<'a>, Int<'a>) -> Outcome<'a>;

pub(super) struct Outcome<'a> {
    value: Option<Int<'a>>,
    scc: Option<Int<'a>>,
}

pub(super) fn plain(value: Int<'_>) -> Outcome<'_> {
    Outcome { value: Some(value), scc: None }
}

pub(super) fn flag(holds: Int<'_>) -> Outcome<'_> {
    Outcome { value: None, scc: Some(holds) }
}

pub(super) fn flagged<'a>(value: Int<'a>, scc: Int<'a>) -> Outcome<'a> {
    Outcome { value: Some(value), scc: Some(scc) }
}

/// The value, and whether it is other than zero.
pub(super) fn tested(value: Int<'_>) -> Outcome<'_> {
    flagged(value, value.is_set())
}

/// The low word of an exact result, and whether there is more to it.
pub(super) fn carrying(exact: Int<'_>) -> Outcome<'_> {
    flagged(exact.low(), exact.high().is_set())
}

/// `a` if the condition holds and otherwise `b`, and which it was.
pub(super) fn chosen<'a>(a: Int<'a>, condition: Condition, b: Int<'a>) -> Outcome<'a> {
    let first_wins = a.is(condition, b);
    flagged(first_wins.choose(a, b), first_wins)
}

/// An unsigned bit field of a word.
pub(super) fn field<'a>(a: Int<'a>, control: Int<'a>) -> Outcome<'a> {
    let width = control >> 16 & 0x7f;
    let ones = a.like(u64::MAX);
    let mask = width.is(Condition::Below, width.like(32)).choose(!(ones << width), ones);
    tested(a >> control & mask)
}

/// Gives the last op its rule. If it `saves_exec`, EXEC is its second source and takes its result.
pub(super) fn attach(e: &mut Emitter, rule: Rule, inputs: [Kind; 3], saves_exec: bool) {
    let is_wave32 = e.is_wave32();
    e.compile_as(move |segment, op| {
        let dst = op.dst as Slot;
        let written = if saves_exec { slot::EXEC } else { dst };
        // The upper half of a wave32's EXEC is taken to be clear, so what may set it is left to the interpreter.
        let writes_whole_exec = written == slot::EXEC && inputs[0].dwords() == 2;
        if is_wave32 && (dst == slot::EXEC + 1 || writes_whole_exec) {
            return None;
        }
        let mut read =
            |source, kind: Kind| if kind.dwords() == 2 { segment.pair(source) } else { segment.word(source) };
        let a = read(op.scalar(0), inputs[0]);
        let b = read(if saves_exec { Scalar::register(slot::EXEC) } else { op.scalar(1) }, inputs[1]);
        let outcome = rule(a, b, segment.word(Scalar::register(slot::SCC)));
        if saves_exec {
            segment.set(dst, b);
        }
        if let Some(value) = outcome.value {
            segment.set(written, value);
        }
        if let Some(scc) = outcome.scc {
            segment.set(slot::SCC, scc);
        }
        Some(())
    });
}
