//! gfx950's new integer instructions.

use std::sync::LazyLock;

use wavetank_backend::ir::{Arg, Op};
use wavetank_isa::{Field, Opcode, Role};

use crate::{emitter::Emitter, operands::*};

/// The truth tables of the three sources themselves.
const LEAVES: [u8; 3] = [0xf0, 0xcc, 0xaa];

type Operation = (Opcode, usize, fn([u8; 3]) -> u8);

const OPERATIONS: [Operation; 8] = [
    (Opcode::VNotB32, 1, |[a, ..]| !a),
    (Opcode::VAndB32, 2, |[a, b, _]| a & b),
    (Opcode::VOrB32, 2, |[a, b, _]| a | b),
    (Opcode::VXorB32, 2, |[a, b, _]| a ^ b),
    (Opcode::VXnorB32, 2, |[a, b, _]| !(a ^ b)),
    (Opcode::VBfiB32, 3, |[a, b, c]| a & b | !a & c),
    (Opcode::VAndOrB32, 3, |[a, b, c]| a & b | c),
    (Opcode::VOr3B32, 3, |[a, b, c]| a | b | c),
];

/// An instruction, and the truth tables of its sources.
type Step = (Opcode, Vec<u8>);

/// For each truth table, the last step of a shortest chain in which each step has one earlier result among its sources.
static CHAINS: LazyLock<Vec<Option<Step>>> = LazyLock::new(|| {
    let given: Vec<u8> = LEAVES.into_iter().chain([0, u8::MAX]).collect();
    let mut steps = vec![None; 256];
    let mut found = given.clone();
    let mut next = 0;
    while let Some(&table) = found.get(next) {
        for (opcode, count, compute) in OPERATIONS {
            for (position, others) in (0..count).flat_map(|at| (0..25).map(move |others| (at, others))) {
                let mut sources = [table, given[others % 5], given[others / 5]];
                sources.swap(0, position);
                let result = compute(sources);
                if steps[usize::from(result)].is_none() && !given.contains(&result) {
                    steps[usize::from(result)] = Some((opcode, sources[..count].to_vec()));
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
    let Some((opcode, tables)) = &CHAINS[usize::from(table)] else {
        return LEAVES.iter().position(|&leaf| leaf == table).map_or(imm(table as i8 as u32), |index| leaves[index]);
    };
    let sources: Vec<Arg> = tables.iter().map(|&table| compute(e, table, leaves, None)).collect();
    let dst = dst.unwrap_or_else(|| e.vgprs(1));
    e.set(dst, *opcode, &sources);
    dst
}

pub(super) fn truth_table(e: &mut Emitter, op: &Op) {
    let leaves = SOURCES.map(|role| e.source(op, role));
    let table = field(op, Field::BitOp3) as u8;
    if op.opcode() == Opcode::VBitop3B16 {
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
    let top = e.value(Opcode::VAshrrevI32, &[imm(31), state]);
    let shifted = e.value(Opcode::VLshlrevB32, &[imm(1), state]);
    let taps = e.value(Opcode::VAndB32, &[imm(197), top]);
    e.set(dst, Opcode::VXorB32, &[shifted, taps]);
}

pub(super) fn random(e: &mut Emitter, op: &Op) {
    let state = e.bits_of(op, Role::Src0);
    next_random(e, arg(op, Role::Dst), state);
}

pub(super) fn shift_and_pack(e: &mut Emitter, op: &Op) {
    let (least, most) = if op.opcode() == Opcode::VAshrPkI8I32 { (-128, 127) } else { (0, 255) };
    let shift = e.bits_of(op, Role::Src2);
    let [low, high] = [Role::Src0, Role::Src1].map(|role| {
        let source = e.bits_of(op, role);
        let shifted = e.value(Opcode::VAshrrevI32, &[shift, source]);
        e.value(Opcode::VMed3I32, &[shifted, Arg::number(least), Arg::number(most)])
    });
    let packed = e.value(Opcode::VPermB32, &[high, low, imm(0x0c0c_0400)]);
    e.write_half(op, packed);
}
