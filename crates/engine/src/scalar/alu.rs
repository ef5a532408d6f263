//! Scalar arithmetic. A `bool` source is SCC, and a `bool` result is written to it.
//!
//! The frequent operations have a rule for the compiler beside their definition. Tests hold each rule to its definition.

use std::marker::PhantomData;

use wavetank_isa::{Arithmetic, Compare, Element, Field, Inst, Part, Predicate, Role, SavedExec, Verb};
use wavetank_jit::Condition;

use super::{
    immediate,
    rules::{self, Rule},
};
use crate::{
    bits::{leading_sign_bits, position_or_none},
    ops::{
        Body, Context, Emitter, Flow, Handler, Kind, Lane, Lowered, Op, Operation, Output, operation, plain_handler,
        unsupported,
    },
    simd::Simd,
    wave::{Scalar, Slot, Wave, slot},
};

#[inline(always)]
fn read<T: Lane>(wave: &Wave, source: Scalar) -> T {
    T::from_raw(if T::KIND.dwords() == 2 { wave.read_pair(source) } else { wave.read(source).into() })
}

#[inline(always)]
fn write<T: Lane>(wave: &mut Wave, slot: Slot, value: T) {
    match T::KIND.dwords() {
        0 => {}
        1 => wave.set_scalar(slot, value.raw() as u32),
        _ => wave.set_pair(slot, value.raw()),
    }
}

struct Compute<F>(PhantomData<F>);

impl<F: Operation> Body for Compute<F> {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, _: &mut Context) -> Flow {
        let scc = read(wave, Scalar::register(slot::SCC));
        let (value, flag) = F::apply(read(wave, op.scalar(0)), read(wave, op.scalar(1)), scc).split();
        write(wave, op.dst as Slot, value);
        if F::Out::HAS_FLAG {
            wave.set_scalar(slot::SCC, flag.into());
        }
        Flow::Next
    }
}

/// Combines a source with EXEC into EXEC. The destination gets the old EXEC, or the new one.
struct UpdateExec<F, const SAVES_OLD: bool>(PhantomData<F>);

impl<F: Operation, const SAVES_OLD: bool> Body for UpdateExec<F, SAVES_OLD> {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, _: &mut Context) -> Flow {
        let old: F::B = read(wave, Scalar::register(slot::EXEC));
        let (new, any) = F::apply(read(wave, op.scalar(0)), old, F::C::from_raw(0)).split();
        write(wave, op.dst as Slot, if SAVES_OLD { old } else { F::B::from_raw(new.raw()) });
        write(wave, slot::EXEC, new);
        wave.set_scalar(slot::SCC, any.into());
        Flow::Next
    }
}

struct Recipe {
    run: Handler,
    inputs: [Kind; 3],
    output: Kind,
    rule: Option<Rule>,
}

impl Recipe {
    fn new<F: Operation, B: Body>() -> Self {
        Self { run: plain_handler::<B>(), inputs: F::INPUTS, output: F::OUTPUT, rule: None }
    }

    fn compiled_as(self, rule: Rule) -> Self {
        Self { rule: Some(rule), ..self }
    }
}

macro_rules! scalar {
    ($($closure:tt)*) => {{
        operation!(F = $($closure)*);
        Recipe::new::<F, Compute<F>>()
    }};
}

/// A bitwise operation, whose one expression serves the interpreter and the compiler.
macro_rules! logic {
    ($exec:expr, $U:ty, |$a:ident, $b:ident| $value:expr) => {{
        operation!(F = |$a: $U, $b: $U| -> ($U, bool) { tested($value) });
        let rule: Rule = |$a, $b, _| rules::tested($value);
        match $exec {
            None => Recipe::new::<F, Compute<F>>().compiled_as(rule),
            Some(SavedExec::Saved) => Recipe::new::<F, UpdateExec<F, true>>().compiled_as(rule),
            Some(SavedExec::Copied) => Recipe::new::<F, UpdateExec<F, false>>(),
        }
    }};
}

#[inline(always)]
fn tested<T: Default + PartialEq + Copy>(value: T) -> (T, bool) {
    (value, value != T::default())
}

/// The operations that exist at both widths.
macro_rules! at_width {
    ($function:ident, $U:ty, $I:ty) => {
        #[rustfmt::skip]
        fn $function(facts: &Arithmetic) -> Option<Recipe> {
            const BITS: u32 = <$U>::BITS;
            /// The bits below `control`'s width field, which may exceed the register's.
            fn field_mask(control: u32) -> $U {
                !<$U>::MAX.unbounded_shl(control >> 16 & 0x7f)
            }
            fn quads(a: $U) -> impl Iterator<Item = u32> {
                (0..BITS / 4).filter(move |quad| a >> (4 * quad) & 15 != 0)
            }
            let is_signed = facts.source.is_signed();
            Some(match facts.verb {
                Verb::And => logic!(facts.exec, $U, |a, b| a & b),
                Verb::Or => logic!(facts.exec, $U, |a, b| a | b),
                Verb::Xor => logic!(facts.exec, $U, |a, b| a ^ b),
                Verb::Nand => logic!(facts.exec, $U, |a, b| !(a & b)),
                Verb::Nor => logic!(facts.exec, $U, |a, b| !(a | b)),
                Verb::Xnor => logic!(facts.exec, $U, |a, b| !(a ^ b)),
                Verb::Andn1 => logic!(facts.exec, $U, |a, b| !a & b),
                Verb::Andn2 => logic!(facts.exec, $U, |a, b| a & !b),
                Verb::Orn1 => logic!(facts.exec, $U, |a, b| !a | b),
                Verb::Orn2 => logic!(facts.exec, $U, |a, b| a | !b),
                Verb::Mov => scalar!(|a: $U| -> $U { a }).compiled_as(|a, _, _| rules::plain(a)),
                Verb::Cselect | Verb::Cmov => scalar!(|a: $U, b: $U, scc: bool| -> $U { if scc { a } else { b } })
                    .compiled_as(|a, b, scc| rules::plain(scc.choose(a, b))),
                Verb::Not => scalar!(|a: $U| -> ($U, bool) { tested(!a) }).compiled_as(|a, _, _| rules::tested(!a)),
                Verb::Brev => scalar!(|a: $U| -> $U { a.reverse_bits() }),
                Verb::Lshl => scalar!(|a: $U, b: u32| -> ($U, bool) { tested(a.wrapping_shl(b)) })
                    .compiled_as(|a, b, _| rules::tested(a << b)),
                Verb::Lshr => scalar!(|a: $U, b: u32| -> ($U, bool) { tested(a.wrapping_shr(b)) })
                    .compiled_as(|a, b, _| rules::tested(a >> b)),
                Verb::Ashr => scalar!(|a: $I, b: u32| -> ($I, bool) { tested(a.wrapping_shr(b)) })
                    .compiled_as(|a, b, _| rules::tested(a.shift_signed(b))),
                Verb::Bfm => scalar!(|a: u32, b: u32| -> $U { (!<$U>::MAX.wrapping_shl(a)).wrapping_shl(b) }),
                Verb::Bfe if is_signed => scalar!(|a: $I, b: u32| -> ($I, bool) {
                    let unused = field_mask(b).leading_zeros();
                    tested(a.wrapping_shr(b).unbounded_shl(unused).unbounded_shr(unused))
                }),
                Verb::Bfe => {
                    let recipe = scalar!(|a: $U, b: u32| -> ($U, bool) { tested(a.wrapping_shr(b) & field_mask(b)) });
                    if BITS == 32 { recipe.compiled_as(|a, b, _| rules::field(a, b)) } else { recipe }
                }
                Verb::Bcnt0 => scalar!(|a: $U| -> (u32, bool) { tested(a.count_zeros()) }),
                Verb::Bcnt1 => scalar!(|a: $U| -> (u32, bool) { tested(a.count_ones()) }),
                Verb::Ff0 => scalar!(|a: $U| -> u32 { position_or_none(a.trailing_ones(), BITS) }),
                Verb::Ffbl => scalar!(|a: $U| -> u32 { position_or_none(a.trailing_zeros(), BITS) }),
                Verb::Ffbh if is_signed => scalar!(|a: $I| -> u32 { leading_sign_bits(a.into(), BITS) }),
                Verb::Ffbh => scalar!(|a: $U| -> u32 { position_or_none(a.leading_zeros(), BITS) }),
                Verb::Bitset0 => scalar!(|bit: u32, old: $U| -> $U { old & !(1 << (bit % BITS)) }),
                Verb::Bitset1 => scalar!(|bit: u32, old: $U| -> $U { old | 1 << (bit % BITS) }),
                Verb::Bitcmp0 => scalar!(|a: $U, bit: u32| -> bool { a.wrapping_shr(bit) & 1 == 0 })
                    .compiled_as(|a, bit, _| rules::flag((a >> bit & 1).is_zero())),
                Verb::Bitcmp1 => scalar!(|a: $U, bit: u32| -> bool { a.wrapping_shr(bit) & 1 == 1 })
                    .compiled_as(|a, bit, _| rules::flag((a >> bit & 1).is_set())),
                Verb::Mul => scalar!(|a: $U, b: $U| -> $U { a.wrapping_mul(b) }).compiled_as(|a, b, _| rules::plain(a * b)),
                Verb::Wqm => scalar!(|a: $U| -> ($U, bool) { tested(quads(a).fold(0, |all, quad| all | 15 << (4 * quad))) }),
                Verb::Quadmask => scalar!(|a: $U| -> ($U, bool) { tested(quads(a).fold(0, |all, quad| all | 1 << quad)) }),
                _ => return None,
            })
        }
    };
}

at_width!(at_32, u32, i32);
at_width!(at_64, u64, i64);

/// `(a << $shift) + b`, with the carry.
macro_rules! scale_add {
    ($shift:literal) => {
        scalar!(|a: u32, b: u32| -> (u32, bool) {
            let sum = (u64::from(a) << $shift) + u64::from(b);
            (sum as u32, sum >> 32 != 0)
        })
        .compiled_as(|a, b, _| rules::carrying((a.widened() << $shift) + b))
    };
}

#[rustfmt::skip]
fn arithmetic(inst: &Inst, facts: &Arithmetic) -> Option<Recipe> {
    use Element::*;
    let takes_high = |index| inst.source(index).is_some_and(|source| source.part == Part::HIGH);
    Some(match (facts.verb, facts.source) {
        (Verb::Add, U32) => scalar!(|a: u32, b: u32| -> (u32, bool) { a.overflowing_add(b) })
            .compiled_as(|a, b, _| rules::flagged(a + b, (a + b).is(Condition::Below, a))),
        (Verb::Sub, U32) => scalar!(|a: u32, b: u32| -> (u32, bool) { a.overflowing_sub(b) })
            .compiled_as(|a, b, _| rules::flagged(a - b, a.is(Condition::Below, b))),
        (Verb::Add, I32) => scalar!(|a: i32, b: i32| -> (i32, bool) { a.overflowing_add(b) })
            .compiled_as(|a, b, _| rules::flagged(a + b, ((a ^ (a + b)) & (b ^ (a + b))) >> 31)),
        (Verb::Sub, I32) => scalar!(|a: i32, b: i32| -> (i32, bool) { a.overflowing_sub(b) })
            .compiled_as(|a, b, _| rules::flagged(a - b, ((a ^ b) & (a ^ (a - b))) >> 31)),
        (Verb::Add, U64) => scalar!(|a: u64, b: u64| -> u64 { a.wrapping_add(b) }).compiled_as(|a, b, _| rules::plain(a + b)),
        (Verb::Sub, U64) => scalar!(|a: u64, b: u64| -> u64 { a.wrapping_sub(b) }).compiled_as(|a, b, _| rules::plain(a - b)),
        (Verb::Addc, U32) => scalar!(|a: u32, b: u32, scc: bool| -> (u32, bool) { a.carrying_add(b, scc) })
            .compiled_as(|a, b, scc| rules::carrying(a.widened() + b + scc)),
        (Verb::Subb, U32) => scalar!(|a: u32, b: u32, scc: bool| -> (u32, bool) { a.borrowing_sub(b, scc) })
            .compiled_as(|a, b, scc| rules::carrying(a.widened() - b - scc)),
        (Verb::MulHi, U32) => scalar!(|a: u32, b: u32| -> u32 { ((u64::from(a) * u64::from(b)) >> 32) as u32 })
            .compiled_as(|a, b, _| rules::plain((a.widened() * b).high())),
        (Verb::MulHi, I32) => scalar!(|a: i32, b: i32| -> i32 { ((i64::from(a) * i64::from(b)) >> 32) as i32 })
            .compiled_as(|a, b, _| rules::plain((a.sign_extended() * b.sign_extended()).high())),
        (Verb::Min, U32) => scalar!(|a: u32, b: u32| -> (u32, bool) { (a.min(b), a < b) })
            .compiled_as(|a, b, _| rules::chosen(a, Condition::Below, b)),
        (Verb::Min, I32) => scalar!(|a: i32, b: i32| -> (i32, bool) { (a.min(b), a < b) })
            .compiled_as(|a, b, _| rules::chosen(a, Condition::Less, b)),
        (Verb::Max, U32) => scalar!(|a: u32, b: u32| -> (u32, bool) { (a.max(b), a >= b) })
            .compiled_as(|a, b, _| rules::chosen(a, Condition::NotBelow, b)),
        (Verb::Max, I32) => scalar!(|a: i32, b: i32| -> (i32, bool) { (a.max(b), a >= b) })
            .compiled_as(|a, b, _| rules::chosen(a, Condition::NotLess, b)),
        (Verb::Abs, I32) => scalar!(|a: i32| -> (i32, bool) { tested(a.wrapping_abs()) }),
        (Verb::Absdiff, I32) => scalar!(|a: i32, b: i32| -> (i32, bool) { tested(a.wrapping_sub(b).wrapping_abs()) }),
        (Verb::ScaleAdd, U32) => match facts.shift {
            1 => scale_add!(1),
            2 => scale_add!(2),
            3 => scale_add!(3),
            4 => scale_add!(4),
            _ => return None,
        },
        (Verb::Pack, B16) => match [0, 1].map(takes_high) {
            [false, false] => scalar!(|a: u32, b: u32| -> u32 { a & 0xffff | b << 16 }),
            [false, true] => scalar!(|a: u32, b: u32| -> u32 { a & 0xffff | b & 0xffff_0000 }),
            [true, false] => scalar!(|a: u32, b: u32| -> u32 { a >> 16 | b << 16 }),
            [true, true] => scalar!(|a: u32, b: u32| -> u32 { a >> 16 | b & 0xffff_0000 }),
        },
        (Verb::Sext, I8) => scalar!(|a: u32| -> i32 { (a as i8).into() }),
        (Verb::Sext, I16) => scalar!(|a: u32| -> i32 { (a as i16).into() }),
        (Verb::Bitreplicate, B32) => scalar!(|a: u32| -> u64 { (0..32).map(|bit| u64::from(a >> bit & 1) * (3 << (2 * bit))).sum() }),
        (_, B32 | U32 | I32) => return at_32(facts),
        (_, B64 | U64 | I64) => return at_64(facts),
        _ => return None,
    })
}

macro_rules! comparison {
    ($T:ty, $operator:tt, $condition:ident) => {
        scalar!(|a: $T, b: $T| -> bool { a $operator b }).compiled_as(|a, b, _| rules::flag(a.is(Condition::$condition, b)))
    };
}

fn comparison(facts: &Compare) -> Option<Recipe> {
    use Element::{I32, U32, U64};
    Some(match (facts.predicate, facts.element) {
        (Predicate::Eq, U32 | I32) => comparison!(u32, ==, Equal),
        (Predicate::Ne, U32 | I32) => comparison!(u32, !=, NotEqual),
        (Predicate::Eq, U64) => comparison!(u64, ==, Equal),
        (Predicate::Ne, U64) => comparison!(u64, !=, NotEqual),
        (Predicate::Lt, U32) => comparison!(u32, <, Below),
        (Predicate::Le, U32) => comparison!(u32, <=, NotAbove),
        (Predicate::Gt, U32) => comparison!(u32, >, Above),
        (Predicate::Ge, U32) => comparison!(u32, >=, NotBelow),
        (Predicate::Lt, I32) => comparison!(i32, <, Less),
        (Predicate::Le, I32) => comparison!(i32, <=, NotGreater),
        (Predicate::Gt, I32) => comparison!(i32, >, Greater),
        (Predicate::Ge, I32) => comparison!(i32, >=, NotLess),
        _ => return None,
    })
}

pub(super) fn lower_arithmetic(e: &mut Emitter, inst: &Inst, facts: &Arithmetic) -> Lowered {
    let recipe = arithmetic(inst, facts).ok_or_else(|| unsupported(inst))?;
    emit(e, inst, recipe, facts.source, facts.exec.is_some())
}

pub(super) fn lower_compare(e: &mut Emitter, inst: &Inst, facts: &Compare) -> Lowered {
    let recipe = comparison(facts).ok_or_else(|| unsupported(inst))?;
    emit(e, inst, recipe, facts.element, false)
}

/// `element` is the type of the sources, which says how an immediate is extended.
fn emit(e: &mut Emitter, inst: &Inst, recipe: Recipe, element: Element, updates_exec: bool) -> Lowered {
    let mut op = Op::new(recipe.run);
    if recipe.output != Kind::None {
        op.dst = e.slots_of(inst, Role::Dst, recipe.output.dwords())?.into();
    }
    let bits = immediate(inst);
    let extended = if element.is_signed() { bits as i16 as u32 } else { bits.into() };
    // Sources that are not spelt out are the immediate, and then the destination's old value.
    let mut constant = inst.field(Field::Simm16).map(|_| Scalar::constant(extended));
    for (index, role) in [Role::Src0, Role::Src1].into_iter().enumerate() {
        let source = match inst.operand(role) {
            Some(operand) => e.scalar(operand, recipe.inputs[index])?,
            None => constant.take().unwrap_or(Scalar::register(op.dst as Slot)),
        };
        op = op.with_scalar(index, source);
    }
    let writes_exec = updates_exec || op.dst as Slot & !1 == slot::EXEC;
    e.push(op);
    if let Some(rule) = recipe.rule {
        rules::attach(e, rule, recipe.inputs, updates_exec);
    }
    if writes_exec {
        e.watch_next();
    }
    Ok(())
}

/// Copies 64 bits, leaving SCC alone.
pub(crate) fn copy_pair(e: &mut Emitter, to: Slot, from: Scalar) {
    let recipe = scalar!(|a: u64| -> u64 { a });
    e.push(Op { dst: to.into(), ..Op::new(recipe.run) }.with_scalar(0, from));
    rules::attach(e, |a, _, _| rules::plain(a), recipe.inputs, false);
}
