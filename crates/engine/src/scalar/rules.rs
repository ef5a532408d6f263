//! How the frequent scalar operations are compiled. `alu` defines them, and tests hold these to it.

use wavetank_jit::{Condition, Int};

use crate::{
    code::{Emitter, Kind},
    wave::{Scalar, Slot, slot},
};

/// From the two sources and SCC, to the result and the new SCC.
type Rule = for<'a> fn(Int<'a>, Int<'a>, Int<'a>) -> Outcome<'a>;
type Outcome<'a> = (Option<Int<'a>>, Option<Int<'a>>);

fn plain(value: Int<'_>) -> Outcome<'_> {
    (Some(value), None)
}

fn tested(value: Int<'_>) -> Outcome<'_> {
    (Some(value), Some(value.is_set()))
}

fn flag(holds: Int<'_>) -> Outcome<'_> {
    (None, Some(holds))
}

/// The low word of an exact result, and whether there is more to it.
fn carrying(exact: Int<'_>) -> Outcome<'_> {
    (Some(exact.low()), Some(exact.high().is_set()))
}

fn chosen<'a>(first_wins: Int<'a>, a: Int<'a>, b: Int<'a>) -> Outcome<'a> {
    (Some(first_wins.choose(a, b)), Some(first_wins))
}

fn field<'a>(a: Int<'a>, control: Int<'a>) -> Outcome<'a> {
    let width = control >> 16 & 0x7f;
    let mask = width.is(Condition::Below, width.like(32)).choose(!(a.like(u64::MAX) << width), a.like(u64::MAX));
    tested(a >> control & mask)
}

fn find(stem: &str, type_name: &str) -> Option<Rule> {
    use Condition::*;
    Some(match (stem.trim_end_matches('k'), type_name) {
        ("and", _) => |a, b, _| tested(a & b),
        ("or", _) => |a, b, _| tested(a | b),
        ("xor", _) => |a, b, _| tested(a ^ b),
        ("nand", _) => |a, b, _| tested(!(a & b)),
        ("nor", _) => |a, b, _| tested(!(a | b)),
        ("xnor", _) => |a, b, _| tested(!(a ^ b)),
        ("andn1", _) => |a, b, _| tested(!a & b),
        ("andn2", _) => |a, b, _| tested(a & !b),
        ("orn1", _) => |a, b, _| tested(!a | b),
        ("orn2", _) => |a, b, _| tested(a | !b),
        ("not", _) => |a, _, _| tested(!a),
        ("mov", _) => |a, _, _| plain(a),
        ("cselect" | "cmov", _) => |a, b, scc| plain(scc.choose(a, b)),
        ("lshl", _) => |a, b, _| tested(a << b),
        ("lshr", _) => |a, b, _| tested(a >> b),
        ("ashr", _) => |a, b, _| tested(a.shift_signed(b)),
        ("bfe", "u32") => |a, b, _| field(a, b),
        ("bitcmp0", _) => |a, b, _| flag((a >> b & 1).is_zero()),
        ("bitcmp1", _) => |a, b, _| flag((a >> b & 1).is_set()),
        ("add", "u64") => |a, b, _| plain(a + b),
        ("sub", "u64") => |a, b, _| plain(a - b),
        ("mul", _) => |a, b, _| plain(a * b),
        ("add", "u32") => |a, b, _| (Some(a + b), Some((a + b).is(Below, a))),
        ("sub", "u32") => |a, b, _| (Some(a - b), Some(a.is(Below, b))),
        ("add", "i32") => |a, b, _| (Some(a + b), Some(((a ^ (a + b)) & (b ^ (a + b))) >> 31)),
        ("sub", "i32") => |a, b, _| (Some(a - b), Some(((a ^ b) & (a ^ (a - b))) >> 31)),
        ("addc", _) => |a, b, scc| carrying(a.widened() + b + scc),
        ("subb", _) => |a, b, scc| carrying(a.widened() - b - scc),
        ("lshl1_add", _) => |a, b, _| carrying((a.widened() << 1) + b),
        ("lshl2_add", _) => |a, b, _| carrying((a.widened() << 2) + b),
        ("lshl3_add", _) => |a, b, _| carrying((a.widened() << 3) + b),
        ("lshl4_add", _) => |a, b, _| carrying((a.widened() << 4) + b),
        ("mul_hi", "u32") => |a, b, _| plain((a.widened() * b).high()),
        ("mul_hi", "i32") => |a, b, _| plain((a.sign_extended() * b.sign_extended()).high()),
        ("min", "u32") => |a, b, _| chosen(a.is(Below, b), a, b),
        ("min", "i32") => |a, b, _| chosen(a.is(Less, b), a, b),
        ("max", "u32") => |a, b, _| chosen(a.is(NotBelow, b), a, b),
        ("max", "i32") => |a, b, _| chosen(a.is(NotLess, b), a, b),
        _ => match (stem.strip_prefix("cmp_").or(stem.strip_prefix("cmpk_"))?, type_name.starts_with('i')) {
            ("eq", _) => |a, b, _| flag(a.is(Equal, b)),
            ("lg", _) => |a, b, _| flag(a.is(NotEqual, b)),
            ("lt", false) => |a, b, _| flag(a.is(Below, b)),
            ("le", false) => |a, b, _| flag(a.is(NotAbove, b)),
            ("gt", false) => |a, b, _| flag(a.is(Above, b)),
            ("ge", false) => |a, b, _| flag(a.is(NotBelow, b)),
            ("lt", true) => |a, b, _| flag(a.is(Less, b)),
            ("le", true) => |a, b, _| flag(a.is(NotGreater, b)),
            ("gt", true) => |a, b, _| flag(a.is(Greater, b)),
            ("ge", true) => |a, b, _| flag(a.is(NotLess, b)),
            _ => return None,
        },
    })
}

/// Gives the last op its rule, if `name` has one.
pub(super) fn attach(e: &mut Emitter, name: &str, inputs: [Kind; 3]) {
    let Some((stem, type_name)) = name["s_".len()..].rsplit_once('_') else { return };
    let (stem, saves_exec) = stem.strip_suffix("_saveexec").map_or((stem, false), |stem| (stem, true));
    let Some(rule) = find(stem, type_name) else { return };
    let is_wave32 = e.is_wave32();
    e.compile_as(move |segment, op| {
        let (dst, second) = (op.dst as Slot, if saves_exec { Scalar::register(slot::EXEC) } else { op.scalar(1) });
        // The upper half of a wave32's EXEC is taken to be clear, so what may set it is left to the interpreter.
        if is_wave32 && (dst == slot::EXEC + 1 || inputs[0].dwords() == 2 && (saves_exec || dst == slot::EXEC)) {
            return None;
        }
        let [a, b] = [(op.scalar(0), inputs[0]), (second, inputs[1])]
            .map(|(source, kind)| if kind.dwords() == 2 { segment.pair(source) } else { segment.word(source) });
        let (value, flag) = rule(a, b, segment.word(Scalar::register(slot::SCC)));
        if saves_exec {
            segment.set(dst, b);
        }
        value.inspect(|&value| segment.set(if saves_exec { slot::EXEC } else { dst }, value));
        flag.inspect(|&flag| segment.set(slot::SCC, flag));
        Some(())
    });
}
