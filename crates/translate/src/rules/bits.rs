//! gfx950's new integer instructions.

use std::sync::LazyLock;

use wavetank_backend::ir::{Arg, Op};
use wavetank_isa::{Field, Role};

use crate::{emitter::Emitter, operands::*};

/// The truth tables of the three sources themselves.
const LEAVES: [u8; 3] = [0xf0, 0xcc, 0xaa];

type Operation = (&'static str, usize, fn([u8; 3]) -> u8);

const OPERATIONS: [Operation; 8] = [
    ("v_not_b32", 1, |[a, ..]| !a),
    ("v_and_b32", 2, |[a, b, _]| a & b),
    ("v_or_b32", 2, |[a, b, _]| a | b),
    ("v_xor_b32", 2, |[a, b, _]| a ^ b),
    ("v_xnor_b32", 2, |[a, b, _]| !(a ^ b)),
    ("v_bfi_b32", 3, |[a, b, c]| a & b | !a & c),
    ("v_and_or_b32", 3, |[a, b, c]| a & b | c),
    ("v_or3_b32", 3, |[a, b, c]| a | b | c),
];

/// An instruction, and the truth tables of its sources.
type Step = (&'static str, Vec<u8>);

/// For each truth table, the last step of a shortest chain in which each step has one earlier result among its sources.
static CHAINS: LazyLock<Vec<Option<Step>>> = LazyLock::new(|| {
    let given: Vec<u8> = LEAVES.into_iter().chain([0, u8::MAX]).collect();
    let (mut steps, mut found, mut next) = (vec![None; 256], given.clone(), 0);
    while let Some(&table) = found.get(next) {
        for (name, count, compute) in OPERATIONS {
            for (position, others) in (0..count).flat_map(|at| (0..25).map(move |others| (at, others))) {
                let mut sources = [table, given[others % 5], given[others / 5]];
                sources.swap(0, position);
                let result = compute(sources);
                if steps[usize::from(result)].is_none() && !given.contains(&result) {
                    steps[usize::from(result)] = Some((name, sources[..count].to_vec()));
                    found.push(result);
                }
            }
        }
        next += 1;
    }
    steps
});

/// The value of `table`. It is computed into `dst`, if there is one and it needs computing.
fn compute(e: &mut Emitter, table: u8, leaves: [Arg; 3], dst: Option<Arg>) -> Arg {
    let Some((name, tables)) = &CHAINS[usize::from(table)] else {
        return LEAVES.iter().position(|&it| it == table).map_or(imm(table as i8 as u32), |index| leaves[index]);
    };
    let sources: Vec<Arg> = tables.iter().map(|&table| compute(e, table, leaves, None)).collect();
    let dst = dst.unwrap_or_else(|| e.vgprs(1));
    e.set(dst, name, &sources);
    dst
}

pub(super) fn truth_table(e: &mut Emitter, op: &Op) {
    let (leaves, table) = (SOURCES.map(|role| e.source(op, role)), field(op, Field::BitOp3) as u8);
    if op.name().ends_with("16") {
        let value = compute(e, table, leaves, None);
        let value = e.in_vgprs(value);
        e.write_half(op, value);
    } else {
        let value = compute(e, table, leaves, op.arg(Role::Dst));
        e.copy(arg(op, Role::Dst), value);
    }
}

/// One step of the shift register behind `v_prng_b32` and stochastic rounding.
pub(super) fn next_random(e: &mut Emitter, dst: Arg, state: Arg) {
    let (top, shifted) = (e.value("v_ashrrev_i32", &[imm(31), state]), e.value("v_lshlrev_b32", &[imm(1), state]));
    let taps = e.value("v_and_b32", &[imm(197), top]);
    e.set(dst, "v_xor_b32", &[shifted, taps]);
}

pub(super) fn random(e: &mut Emitter, op: &Op) {
    let state = e.bits_of(op, Role::Src0);
    next_random(e, arg(op, Role::Dst), state);
}

pub(super) fn shift_and_pack(e: &mut Emitter, op: &Op) {
    let (least, most) = if op.name().contains("_i8_") { (-128, 127) } else { (0, 255) };
    let shift = e.bits_of(op, Role::Src2);
    let [low, high] = [Role::Src0, Role::Src1].map(|role| {
        let source = e.bits_of(op, role);
        let shifted = e.value("v_ashrrev_i32", &[shift, source]);
        e.value("v_med3_i32", &[shifted, Arg::number(least), Arg::number(most)])
    });
    let packed = e.value("v_perm_b32", &[high, low, imm(0x0c0c_0400)]);
    e.write_half(op, packed);
}
