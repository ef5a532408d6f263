//! MFMA on RDNA: WMMA on tiles of 16 by 16 where the types allow, and otherwise vector code.

use wavetank_backend::ir::{Arg, Op};
use wavetank_isa::{Element, Encoding, Field, MatrixPlace, MatrixShape, Opcode, Operand, Role, WaveSize, WmmaLayout};

use super::lanes::permuted;
use crate::{
    emitter::Emitter,
    mode,
    operands::*,
    rules::{
        lanes::{Rows, gather_into, gathered, pull},
        matrix::{apart_from_result, refuse_broadcast, shape_of},
    },
};

/// The lane whose B a lane reads, under the instruction's lane-group pattern.
fn lane_of_b(op: &Op, lane: usize) -> usize {
    match field(op, Field::Blgp) as usize {
        0 => lane,
        half @ (1 | 2) => lane % 32 + 32 * (half - 1),
        3 => (lane + 16) % 64,
        row => lane % 16 + 16 * (row % 4),
    }
}

/// Four steps of the sum, for 16 rows of A or columns of B: their registers, and the row of lanes that holds them.
type Quarter = (Arg, u8);

/// One WMMA's A or B. Any order of the steps will do, so long as it is the same for both. Missing quarters are zeros.
fn factor(e: &mut Emitter, quarters: &[Quarter]) -> Arg {
    let word = |quarter: usize, index| quarters.get(quarter).map(|&(registers, row)| (dword(registers, index), row));
    let indices = 0..width(quarters[0].0);
    let wanted: Vec<Rows> = match e.host.info().wmma_layout {
        // Every row of lanes holds all the steps.
        Some(WmmaLayout::Replicated) => {
            (0..4).flat_map(|quarter| indices.clone().map(move |index| [word(quarter, index); 4])).collect()
        }
        _ => indices.map(|index| [0, 1, 2, 3].map(|quarter| word(quarter, index))).collect(),
    };
    gathered(e, &wanted)
}

pub(crate) fn by_wmma(e: &mut Emitter, op: &Op) {
    let MatrixShape { size, result, inputs: [input, _], .. } = shape_of(op);
    let dst = arg(op, Role::Dst);
    const BOTH_SIGNED: (Field, i32) = (Field::NegLo, 3);
    let opcode = match input {
        Element::I8 => Opcode::VWmmaI3216x16x16Iu8,
        Element::F16 => Opcode::VWmmaF3216x16x16F16,
        _ => Opcode::VWmmaF3216x16x16Bf16,
    };
    let fields = if input == Element::I8 { &[BOTH_SIGNED][..] } else { &[] };
    // The registers that hold four steps of the sum.
    let quarter = 4 * input.bits() / 32;
    refuse_broadcast(e, op);
    e.regroups |= result == Element::F32;
    let tiles = size / 16;
    let layout = e.host.info().wmma_layout.unwrap_or(WmmaLayout::Spread);
    e.whole_wave(|e| {
        // WMMA lays a tile's rows out otherwise than MFMA. A's rows are shuffled so that the result's come out right.
        let a = e.vgprs(width(arg(op, Role::Src0)));
        for (to, from) in dwords(a).zip(dwords(arg(op, Role::Src0))) {
            let shuffled = permuted(e, from, false, |row| {
                let MatrixPlace { item, lane } = MatrixPlace::in_wmma_result(layout, WaveSize::Wave64, row as usize);
                (lane / 16 * 4 + item) as u32
            });
            e.copy(to, shuffled);
        }
        let b = apart_from_result(e, op, Role::Src1);
        let mut addend = arg(op, Role::Src2);
        if addend != dst {
            addend = apart_from_result(e, op, Role::Src2);
        }
        let quarters = |registers: Arg, tile: usize, row_of: &dyn Fn(usize) -> usize| -> Vec<Quarter> {
            let parts = (0..width(registers)).step_by(quarter as usize).map(|first| registers.part(first, quarter));
            parts.flat_map(|part| (tile..4).step_by(tiles).map(move |row| (part, row_of(row) as u8))).collect()
        };
        for down in 0..tiles {
            // Of a 32 by 32 result, each eight registers hold two tiles side by side.
            let band = |registers: Arg| registers.part(8 * down as u32, 8);
            let sums = if tiles == 1 { dst } else { e.vgprs(8) };
            if tiles == 2 && !is_constant(addend) {
                let rows = |at: u32| {
                    [0, 1, 2, 3]
                        .map(|row| Some((dword(band(addend), row / 2 * 4 + at % 4), (row % 2 * 2 + at / 4) as u8)))
                };
                gather_into(e, sums, &(0..8).map(rows).collect::<Vec<_>>());
            }
            for (step, of_a) in quarters(a, down, &|row| row).chunks(4).enumerate() {
                let of_a = factor(e, of_a);
                for across in 0..tiles {
                    let of_b = quarters(b, across, &|row| lane_of_b(op, 16 * row) / 16);
                    let of_b = factor(e, &of_b[4 * step..of_b.len().min(4 * step + 4)]);
                    let sum = sums.part(4 * across as u32, 4);
                    let c = if step == 0 && (tiles == 1 || is_constant(addend)) { addend.part(0, 4) } else { sum };
                    let args = [(Role::Dst, sum), (Role::Src0, of_a), (Role::Src1, of_b), (Role::Src2, c)];
                    e.native(opcode, Some(Encoding::Packed), &args, fields);
                }
            }
            if tiles == 2 {
                let rows = |at: u32| {
                    [0, 1, 2, 3].map(|row| Some((dword(sums, row % 2 * 4 + at % 4), (at / 4 * 2 + row / 2) as u8)))
                };
                gather_into(e, band(dst), &(0..8).map(rows).collect::<Vec<_>>());
            }
        }
    });
}

/// Each item of A or B in registers of its own, in the type of the sum.
fn widened(e: &mut Emitter, registers: Arg, input: Element, count: u32, keeps_denormals: bool) -> Vec<Arg> {
    let item = |index: u32| match input {
        Element::F64 => e.copy_of(registers),
        Element::F32 => {
            let copy = e.copy_of(dword(registers, index));
            e.flushed_unless(keeps_denormals, copy)
        }
        Element::Xf32 => {
            let value = dword(registers, index);
            let is_nan = e.mask(Opcode::VCmpUF32, &[value, value]);
            let short = e.value(Opcode::VAndB32, &[imm(u32::MAX << 13), value]);
            e.select(is_nan, value, short)
        }
        Element::I8 => e.value(Opcode::VBfeI32, &[registers, imm(8 * index), imm(8)]),
        _ => {
            let half = e.value(Opcode::VLshrrevB32, &[imm(16 * (index % 2)), dword(registers, index / 2)]);
            if input == Element::F16 {
                e.value(Opcode::VCvtF32F16, &[half])
            } else {
                e.value(Opcode::VLshlrevB32, &[imm(16), half])
            }
        }
    };
    (0..count).map(item).collect()
}

/// Each element of the result is a chain of fused multiply-adds, as the guest's is for f32 and f64.
pub(crate) fn by_elements(e: &mut Emitter, op: &Op) {
    let shape = shape_of(op);
    let dst = arg(op, Role::Dst);
    let MatrixShape { size, blocks, inputs: [input, _], .. } = shape;
    let is_double = shape.result == Element::F64;
    let (cbsz, abid) = if is_double { (0, 0) } else { (field(op, Field::Cbsz), field(op, Field::Abid) as usize) };
    if 1 << cbsz > blocks || cbsz > 0 && abid >= 1 << cbsz {
        return e.refuse("it broadcasts a block that does not exist");
    }
    e.regroups |= !matches!(input, Element::F32 | Element::F64 | Element::I8);
    let mut owners = vec![[(0, 0, 0); 64]; shape.result_items()];
    for (block, row, column) in (0..blocks * size * size).map(|at| (at / size / size, at / size % size, at % size)) {
        let MatrixPlace { item, lane } = shape.result(block, row, column);
        owners[item][lane] = (block, row, column);
    }
    let (count, multiply_add) = match shape.result {
        Element::F64 => (2, Opcode::VFmaF64),
        Element::I32 => (1, Opcode::VMadI32I24),
        _ => (1, Opcode::VFmaF32),
    };
    // For f64, the lane-group pattern's bits negate A, B and C.
    let signed = |index, value: Arg| Arg {
        operand: Operand { neg: is_double && field_bit(op, Field::Blgp, index), ..value.operand },
        ..value
    };
    let keeps_denormals = input != Element::F32 || e.mode_bit(mode::F32_DENORMAL_INPUTS);
    e.whole_wave(|e| {
        e.with_denormals(|e| {
            let [a, b] = [Role::Src0, Role::Src1]
                .map(|role| widened(e, arg(op, role), input, shape.input_items() as u32, keeps_denormals));
            let addend = if arg(op, Role::Src2) == dst { dst } else { apart_from_result(e, op, Role::Src2) };
            let fetch = |e: &mut Emitter, value: Arg, source: &dyn Fn(usize) -> usize| match count {
                1 => pull(e, value, source),
                _ => {
                    let pair = e.vgprs(2);
                    dwords(pair).zip(dwords(value)).for_each(|(to, half)| {
                        let half = pull(e, half, source);
                        e.copy(to, half);
                    });
                    pair
                }
            };
            for k in 0..shape.depth {
                let place = |block, index| shape.input(block, index, k, 32);
                let mut last_b: Option<([usize; 64], Arg)> = None;
                for (item, owners) in (0..).zip(&owners) {
                    let of_a = fetch(e, a[place(0, 0).item], &|lane| {
                        let (block, row, _) = owners[lane];
                        place(if cbsz == 0 { block } else { block >> cbsz << cbsz | abid }, row).lane
                    });
                    let lanes = owners.map(|(block, _, column)| place(block, column).lane);
                    let known = last_b.filter(|&(source, _)| source == lanes).map(|(_, gathered)| gathered);
                    let of_b = known.unwrap_or_else(|| {
                        fetch(e, b[place(0, 0).item], &|lane| {
                            if is_double { lanes[lane] } else { lane_of_b(op, lanes[lane]) }
                        })
                    });
                    last_b = Some((lanes, of_b));
                    let sum = dst.part(item * count, count);
                    let c = if k == 0 { signed(2, addend.part(item * count, count)) } else { sum };
                    e.set(sum, multiply_add, &[signed(0, of_a), signed(1, of_b), c]);
                }
            }
        });
    });
}
