//! Scalar arithmetic. A `bool` source is SCC, and a `bool` result is written to it.

use std::marker::PhantomData;

use wavetank_isa::{Field, Inst, Role};

use super::{immediate, rules};
use crate::{
    Wave,
    code::{Body, Emitter, Flow, Handler, Kind, Lane, Lowered, Op, Operation, Output, operation, plain_handler},
    schedule::Context,
    simd::Simd,
    vector::bits::{leading_sign_bits, position_or_none},
    wave::{Scalar, Slot, slot},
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
}

impl Recipe {
    fn new<F: Operation, B: Body>() -> Self {
        Self { run: plain_handler::<B>(), inputs: F::INPUTS, output: F::OUTPUT }
    }
}

macro_rules! scalar {
    ($($closure:tt)*) => {{
        operation!(F = $($closure)*);
        Recipe::new::<F, Compute<F>>()
    }};
}

/// What a bitwise operation writes to.
#[derive(Clone, Copy)]
enum Logic {
    Plain,
    SaveExec,
    WriteExec,
}

macro_rules! logic {
    ($form:expr, $U:ty, |$a:ident, $b:ident| $value:expr) => {{
        operation!(F = |$a: $U, $b: $U| -> ($U, bool) { tested($value) });
        match $form {
            Logic::Plain => Recipe::new::<F, Compute<F>>(),
            Logic::SaveExec => Recipe::new::<F, UpdateExec<F, true>>(),
            Logic::WriteExec => Recipe::new::<F, UpdateExec<F, false>>(),
        }
    }};
}

#[inline(always)]
fn tested<T: Default + PartialEq + Copy>(value: T) -> (T, bool) {
    (value, value != T::default())
}

/// The operations that exist at both widths, given the name without its type.
macro_rules! at_width {
    ($function:ident, $U:ty, $I:ty) => {
        fn $function(stem: &str, signed: bool) -> Option<Recipe> {
            const BITS: u32 = <$U>::BITS;
            /// The bits below `control`'s width field, which may exceed the register's.
            fn field_mask(control: u32) -> $U {
                !<$U>::MAX.unbounded_shl(control >> 16 & 0x7f)
            }
            fn quads(a: $U) -> impl Iterator<Item = u32> {
                (0..BITS / 4).filter(move |quad| a >> (4 * quad) & 15 != 0)
            }
            let (stem, form) = match stem.rsplit_once('_') {
                Some((stem, "saveexec")) => (stem, Logic::SaveExec),
                Some((stem, "wrexec")) => (stem, Logic::WriteExec),
                _ => (stem, Logic::Plain),
            };
            Some(match stem {
                "and" => logic!(form, $U, |a, b| a & b),
                "or" => logic!(form, $U, |a, b| a | b),
                "xor" => logic!(form, $U, |a, b| a ^ b),
                "nand" => logic!(form, $U, |a, b| !(a & b)),
                "nor" => logic!(form, $U, |a, b| !(a | b)),
                "xnor" => logic!(form, $U, |a, b| !(a ^ b)),
                "andn1" => logic!(form, $U, |a, b| !a & b),
                "andn2" => logic!(form, $U, |a, b| a & !b),
                "orn1" => logic!(form, $U, |a, b| !a | b),
                "orn2" => logic!(form, $U, |a, b| a | !b),
                "mov" => scalar!(|a: $U| -> $U { a }),
                "cselect" | "cmov" => scalar!(|a: $U, b: $U, scc: bool| -> $U { if scc { a } else { b } }),
                "not" => scalar!(|a: $U| -> ($U, bool) { tested(!a) }),
                "brev" => scalar!(|a: $U| -> $U { a.reverse_bits() }),
                "lshl" => scalar!(|a: $U, b: u32| -> ($U, bool) { tested(a.wrapping_shl(b)) }),
                "lshr" => scalar!(|a: $U, b: u32| -> ($U, bool) { tested(a.wrapping_shr(b)) }),
                "ashr" => scalar!(|a: $I, b: u32| -> ($I, bool) { tested(a.wrapping_shr(b)) }),
                "bfm" => scalar!(|a: u32, b: u32| -> $U { (!<$U>::MAX.wrapping_shl(a)).wrapping_shl(b) }),
                "bfe" if signed => scalar!(|a: $I, b: u32| -> ($I, bool) {
                    let unused = field_mask(b).leading_zeros();
                    tested(a.wrapping_shr(b).unbounded_shl(unused).unbounded_shr(unused))
                }),
                "bfe" => scalar!(|a: $U, b: u32| -> ($U, bool) { tested(a.wrapping_shr(b) & field_mask(b)) }),
                "bcnt0_i32" => scalar!(|a: $U| -> (u32, bool) { tested(a.count_zeros()) }),
                "bcnt1_i32" => scalar!(|a: $U| -> (u32, bool) { tested(a.count_ones()) }),
                "ff0_i32" => scalar!(|a: $U| -> u32 { position_or_none(a.trailing_ones(), BITS) }),
                "ff1_i32" => scalar!(|a: $U| -> u32 { position_or_none(a.trailing_zeros(), BITS) }),
                "flbit" | "flbit_i32" if signed => scalar!(|a: $I| -> u32 { leading_sign_bits(a.into(), BITS) }),
                "flbit_i32" => scalar!(|a: $U| -> u32 { position_or_none(a.leading_zeros(), BITS) }),
                "bitset0" => scalar!(|bit: u32, old: $U| -> $U { old & !(1 << (bit % BITS)) }),
                "bitset1" => scalar!(|bit: u32, old: $U| -> $U { old | 1 << (bit % BITS) }),
                "bitcmp0" => scalar!(|a: $U, bit: u32| -> bool { a.wrapping_shr(bit) & 1 == 0 }),
                "bitcmp1" => scalar!(|a: $U, bit: u32| -> bool { a.wrapping_shr(bit) & 1 == 1 }),
                "cmp_eq" | "cmpk_eq" => scalar!(|a: $U, b: $U| -> bool { a == b }),
                "cmp_lg" | "cmpk_lg" => scalar!(|a: $U, b: $U| -> bool { a != b }),
                "wqm" => {
                    scalar!(|a: $U| -> ($U, bool) { tested(quads(a).fold(0, |all, quad| all | 15 << (4 * quad))) })
                }
                "quadmask" => scalar!(|a: $U| -> ($U, bool) { tested(quads(a).fold(0, |all, quad| all | 1 << quad)) }),
                _ => return None,
            })
        }
    };
}

at_width!(at_32, u32, i32);
at_width!(at_64, u64, i64);

/// The operations that exist both signed and unsigned.
macro_rules! ordered {
    ($stem:expr, $T:ty) => {
        match $stem {
            "cmp_gt" | "cmpk_gt" => Some(scalar!(|a: $T, b: $T| -> bool { a > b })),
            "cmp_ge" | "cmpk_ge" => Some(scalar!(|a: $T, b: $T| -> bool { a >= b })),
            "cmp_lt" | "cmpk_lt" => Some(scalar!(|a: $T, b: $T| -> bool { a < b })),
            "cmp_le" | "cmpk_le" => Some(scalar!(|a: $T, b: $T| -> bool { a <= b })),
            "min" => Some(scalar!(|a: $T, b: $T| -> ($T, bool) { (a.min(b), a < b) })),
            "max" => Some(scalar!(|a: $T, b: $T| -> ($T, bool) { (a.max(b), a >= b) })),
            "add" | "addk" => Some(scalar!(|a: $T, b: $T| -> ($T, bool) { a.overflowing_add(b) })),
            "sub" => Some(scalar!(|a: $T, b: $T| -> ($T, bool) { a.overflowing_sub(b) })),
            "mul_hi" => Some(scalar!(|a: $T, b: $T| -> $T { ((i128::from(a) * i128::from(b)) >> 32) as $T })),
            _ => None,
        }
    };
}

fn shift_add(a: u32, shift: u32, b: u32) -> (u32, bool) {
    let sum = (u64::from(a) << shift) + u64::from(b);
    (sum as u32, sum >> 32 != 0)
}

fn recipe(name: &str) -> Option<Recipe> {
    Some(match name {
        "s_movk_i32" => return recipe("s_mov_b32"),
        "s_cmovk_i32" => return recipe("s_cmov_b32"),
        "s_addc_u32" => scalar!(|a: u32, b: u32, scc: bool| -> (u32, bool) { a.carrying_add(b, scc) }),
        "s_subb_u32" => scalar!(|a: u32, b: u32, scc: bool| -> (u32, bool) { a.borrowing_sub(b, scc) }),
        "s_mul_i32" | "s_mulk_i32" => scalar!(|a: u32, b: u32| -> u32 { a.wrapping_mul(b) }),
        "s_add_u64" => scalar!(|a: u64, b: u64| -> u64 { a.wrapping_add(b) }),
        "s_sub_u64" => scalar!(|a: u64, b: u64| -> u64 { a.wrapping_sub(b) }),
        "s_mul_u64" => scalar!(|a: u64, b: u64| -> u64 { a.wrapping_mul(b) }),
        "s_abs_i32" => scalar!(|a: i32| -> (i32, bool) { tested(a.wrapping_abs()) }),
        "s_absdiff_i32" => scalar!(|a: i32, b: i32| -> (i32, bool) { tested(a.wrapping_sub(b).wrapping_abs()) }),
        "s_lshl1_add_u32" => scalar!(|a: u32, b: u32| -> (u32, bool) { shift_add(a, 1, b) }),
        "s_lshl2_add_u32" => scalar!(|a: u32, b: u32| -> (u32, bool) { shift_add(a, 2, b) }),
        "s_lshl3_add_u32" => scalar!(|a: u32, b: u32| -> (u32, bool) { shift_add(a, 3, b) }),
        "s_lshl4_add_u32" => scalar!(|a: u32, b: u32| -> (u32, bool) { shift_add(a, 4, b) }),
        "s_pack_ll_b32_b16" => scalar!(|a: u32, b: u32| -> u32 { a & 0xffff | b << 16 }),
        "s_pack_lh_b32_b16" => scalar!(|a: u32, b: u32| -> u32 { a & 0xffff | b & 0xffff_0000 }),
        "s_pack_hl_b32_b16" => scalar!(|a: u32, b: u32| -> u32 { a >> 16 | b << 16 }),
        "s_pack_hh_b32_b16" => scalar!(|a: u32, b: u32| -> u32 { a >> 16 | b & 0xffff_0000 }),
        "s_sext_i32_i8" => scalar!(|a: u32| -> i32 { (a as i8).into() }),
        "s_sext_i32_i16" => scalar!(|a: u32| -> i32 { (a as i16).into() }),
        "s_bitreplicate_b64_b32" => {
            scalar!(|a: u32| -> u64 { (0..32).map(|bit| u64::from(a >> bit & 1) * (3 << (2 * bit))).sum() })
        }
        _ => {
            let (stem, type_name) = name.strip_prefix("s_")?.rsplit_once('_')?;
            return match type_name {
                "b32" => at_32(stem, false),
                "u32" => ordered!(stem, u32).or_else(|| at_32(stem, false)),
                "i32" => ordered!(stem, i32).or_else(|| at_32(stem, true)),
                "b64" | "u64" => at_64(stem, false),
                "i64" => at_64(stem, true),
                _ => None,
            };
        }
    })
}

/// Says whether `name` is scalar arithmetic.
pub(super) fn lower(e: &mut Emitter, inst: &Inst, name: &str) -> Lowered<bool> {
    let Some(Recipe { run, inputs, output }) = recipe(name) else { return Ok(false) };
    let mut op = Op::new(run);
    if output != Kind::None {
        op.dst = e.slots_of(inst, Role::Dst, output.dwords())?.into();
    }
    // Sources that are not spelt out are the immediate, and then the destination's old value.
    let mut constant = inst.field(Field::Simm16).map(|_| match immediate(inst) {
        bits if name.ends_with("u32") => Scalar::constant(bits.into()),
        bits => Scalar::constant(bits as i16 as u32),
    });
    for (index, role) in [Role::Src0, Role::Src1].into_iter().enumerate() {
        let source = match inst.operand(role) {
            Some(operand) => e.scalar(operand, inputs[index])?,
            None => constant.take().unwrap_or(Scalar::register(op.dst as Slot)),
        };
        op = op.with_scalar(index, source);
    }
    let writes_exec = op.dst as Slot & !1 == slot::EXEC || name.contains("exec_");
    e.push(op);
    rules::attach(e, name, inputs);
    if writes_exec {
        e.watch_next();
    }
    Ok(true)
}

/// Copies 64 bits, leaving SCC alone.
pub(crate) fn copy_pair(e: &mut Emitter, to: Slot, from: Scalar) {
    let Recipe { run, .. } = scalar!(|a: u64| -> u64 { a });
    e.push(Op { dst: to.into(), ..Op::new(run) }.with_scalar(0, from));
    rules::attach(e, "s_mov_b64", [Kind::Uint64, Kind::None, Kind::None]);
}
