//! gfx950's matrix instructions, as sums of shallower ones on f16, bf16 or i8.

use wavetank_backend::ir::{Arg, Class, Op};
use wavetank_isa::{Element, Encoding, Field, MatrixPlace, MatrixShape, Opcode, Role, Unit, Value};

use super::{
    lanes::{Rows, gathered, pull},
    small_floats::{Format, NAN_SCALE, as_f16, bits_at},
};
use crate::{emitter::Emitter, operands::*};

/// A block scale covers this many steps of the sum.
const SCALE_BLOCK: usize = 32;

pub(crate) fn shape_of(op: &Op) -> MatrixShape {
    op.opcode().mfma().expect("only matrix instructions have these rules")
}

/// Refuses the broadcasts that no instruction with one block has.
pub(crate) fn refuse_broadcast(e: &mut Emitter, op: &Op) {
    if field(op, Field::Cbsz) != 0 {
        e.refuse("it broadcasts a block that does not exist");
    }
}

/// The operand that plays `role`, or a copy of it if writing the result would change it.
pub(crate) fn apart_from_result(e: &mut Emitter, op: &Op, role: Role) -> Arg {
    let source = arg(op, role);
    if overlap(source, arg(op, Role::Dst)) { e.whole_wave(|e| e.copy_of(source)) } else { source }
}

fn product(e: &mut Emitter, shape: MatrixShape, dst: Arg, [a, b, c]: [Arg; 3], fields: &[(Field, i32)]) {
    let Some(opcode) = Opcode::find(Unit::Matrix, wavetank_isa::Class::Matrix(shape)) else {
        return e.refuse("no instruction does a part of its product");
    };
    e.emit(
        opcode,
        Some(Encoding::Packed),
        &[(Role::Dst, dst), (Role::Src0, a), (Role::Src1, b), (Role::Src2, c)],
        fields,
    );
}

/// Each lane's first two registers of A meet the same steps of B as they did, and so do its last two.
pub(super) fn in_halves(e: &mut Emitter, op: &Op) {
    let shape = shape_of(op);
    let half = MatrixShape { depth: shape.depth / 2, ..shape };
    let dst = arg(op, Role::Dst);
    let fields = set_fields(op, &[Field::Blgp]);
    refuse_broadcast(e, op);
    let [a, b] = [Role::Src0, Role::Src1].map(|role| {
        let [first, second] = [0, 2].map(|start| arg(op, role).part(start, 2));
        [first, if overlap(second, dst) { e.whole_wave(|e| e.copy_of(second)) } else { second }]
    });
    product(e, half, dst, [a[0], b[0], arg(op, Role::Src2)], &fields);
    product(e, half, dst, [a[1], b[1], dst], &fields);
    e.regroups |= shape.result == Element::F32;
}

/// A or B.
struct Factor {
    registers: Arg,
    /// The format that it must be widened from.
    small: Option<Format>,
    bits: usize,
}

/// One instruction, cut into steps. In each, every group of `size` lanes holds one run of the sum's steps.
struct Steps {
    shape: MatrixShape,
    factors: [Factor; 2],
    run: usize,
    is_scaled: bool,
}

impl Steps {
    fn groups(&self) -> usize {
        64 / self.shape.size
    }

    fn count(&self) -> usize {
        self.shape.depth / self.groups() / self.run
    }

    /// Where the run of a group starts. A step stays within one scale's block; otherwise it leaves B where it is.
    fn start(&self, step: usize, group: usize) -> usize {
        let own = MatrixPlace { item: step * self.run, lane: group * self.shape.size };
        let mut starts = (0..self.shape.depth).step_by(self.run);
        let in_place = starts.find(|&k| self.shape.input(0, 0, k, self.factors[1].bits) == own);
        in_place.filter(|_| !self.is_scaled).unwrap_or((step * self.groups() + group) * self.run)
    }

    /// Brings each group the `bits` bits of `registers` that `locate` finds for the start of its run: a bit and a lane.
    fn collect(
        &self,
        e: &mut Emitter,
        step: usize,
        registers: Arg,
        bits: usize,
        locate: impl Fn(usize) -> (usize, usize),
    ) -> Arg {
        let rows_per_group = self.shape.size / 16;
        let mut aligned = Vec::<(usize, Arg)>::new();
        let places = [0, 1, 2, 3].map(|row| locate(self.start(step, row / rows_per_group)));
        let mut word_at = |first: usize, bits: usize| {
            aligned.iter().find(|&&(original, _)| original == first).map(|&(_, copy)| copy).unwrap_or_else(|| {
                let (mut word, offset) = bits_at(e, registers, first as u32, bits as u32);
                if offset != 0 {
                    word = e.in_vgprs(word);
                    word = e.value(Opcode::VLshrrevB32, &[imm(offset), word]);
                }
                aligned.push((first, word));
                word
            })
        };
        let wanted: Vec<Rows> = (0..bits)
            .step_by(32)
            .map(|done| {
                std::array::from_fn(|row| {
                    let (first, lane) = places[row];
                    Some((word_at(first + done, (bits - done).min(32)), (lane / 16 + row % rows_per_group) as u8))
                })
            })
            .collect();
        gathered(e, &wanted)
    }

    /// One step's part of A or B, as the shallower instruction takes it.
    fn factor(&self, e: &mut Emitter, step: usize, index: usize) -> Arg {
        let Factor { registers, small, bits } = &self.factors[index];
        let is_sparse = self.shape.is_sparse && index == 0;
        let count = if is_sparse { self.run / 2 } else { self.run };
        let raw = self.collect(e, step, *registers, count * bits, |k| {
            let place = if is_sparse { self.shape.sparse_input(0, k) } else { self.shape.input(0, 0, k, *bits) };
            (place.item * bits, place.lane)
        });
        small.map_or(raw, |format| as_f16(e, format, raw, count as u32))
    }

    /// The product that does one step.
    fn step_shape(&self) -> MatrixShape {
        let inputs = if self.factors[0].small.is_some() { [Element::F16; 2] } else { self.shape.inputs };
        MatrixShape { depth: self.groups() * self.run, inputs, is_scaled: false, ..self.shape }
    }

    fn dense(&self, e: &mut Emitter, dst: Arg, mut addend: Arg, fields: &[(Field, i32)]) {
        for step in 0..self.count() {
            let [a, b] = [0, 1].map(|index| self.factor(e, step, index));
            product(e, self.step_shape(), dst, [a, b, addend], fields);
            addend = dst;
        }
    }

    fn sparse(&self, e: &mut Emitter, op: &Op) {
        let indices = apart_from_result(e, op, Role::Src2);
        let all_bits = self.shape.input_items();
        let set = if field(op, Field::Cbsz) & 3 == 0 { field(op, Field::Abid) as usize % (32 / all_bits) } else { 0 };
        for step in 0..self.count() {
            let [a, b] = [0, 1].map(|index| self.factor(e, step, index));
            let own = self.collect(e, step, indices, self.run, |k| {
                let place = self.shape.sparse_input(0, k);
                (set * all_bits + 2 * place.item, place.lane)
            });
            product(e, self.step_shape(), arg(op, Role::Dst), [a, b, own], &[]);
        }
    }

    /// Each block's sum is scaled by itself, since a scale can take an element out of any format's range although its
    /// products stay in f32's.
    fn scaled(&self, e: &mut Emitter, op: &Op) {
        let size = self.shape.size;
        let dst = arg(op, Role::Dst);
        let scales = [(0, Role::ScaleA), (1, Role::ScaleB)].map(|(index, role)| {
            let byte =
                u32::from(field_bit(op, Field::OpSel, index)) + 2 * u32::from(field_bit(op, Field::OpSelHi, index));
            let first = if matches!(arg(op, role).operand.value, Value::Float(_)) { 23 } else { 8 * byte };
            let source = constant_bits(arg(op, role), Element::F32).map_or(arg(op, role), |bits| imm(bits as u32));
            e.value(Opcode::VBfeU32, &[source, imm(first), imm(8)])
        });
        let are_nan = scales.map(|scale| e.mask(Opcode::VCmpEqU32, &[imm(NAN_SCALE), scale]));
        e.set(scales[1], Opcode::VSubrevU32, &[imm(2 * 127), scales[1]]);
        let addend = arg(op, Role::Src2);
        e.copy(dst, constant_bits(addend, Element::F32).map_or(addend, |bits| imm(bits as u32)));
        let per_block = SCALE_BLOCK / self.groups() / self.run;
        for block in 0..self.count() / per_block {
            let sums = e.vgprs(width(dst));
            for step in block * per_block..(block + 1) * per_block {
                let [a, b] = [0, 1].map(|index| self.factor(e, step, index));
                // A NaN scale spoils its whole row or column, and so does one NaN element of it.
                for (factor, is_nan) in [a, b].into_iter().zip(are_nan).filter(|_| step == 0) {
                    e.set(dword(factor, 0), Opcode::VCndmaskB32, &[dword(factor, 0), imm(u32::MAX), is_nan]);
                }
                product(
                    e,
                    self.step_shape(),
                    sums,
                    [a, b, if step % per_block == 0 { wide(0, width(dst)) } else { sums }],
                    &[],
                );
            }
            let of_column = pull(e, scales[1], |lane| lane % size + size * block);
            for (item, (total, sum)) in dwords(dst).zip(dwords(sums)).enumerate() {
                let row = |lane: usize| (item / 4 * 64 + lane) / size * 4 + item % 4;
                let exponent = pull(e, scales[0], |lane| row(lane) + size * block);
                e.set(exponent, Opcode::VAddU32, &[exponent, of_column]);
                e.set(sum, Opcode::VLdexpF32, &[sum, exponent]);
                let earlier = e.in_vgprs(total);
                let is_in_place = class(total) == Some(Class::Vgpr);
                e.set(if is_in_place { total } else { sum }, Opcode::VAddF32, &[earlier, sum]);
                if !is_in_place {
                    e.copy(total, sum);
                }
            }
        }
    }
}

pub(super) fn in_steps(e: &mut Emitter, op: &Op) {
    let shape = shape_of(op);
    let fp8 = e.scope.guest_fp8;
    let picks_formats = shape.inputs[0] == Element::F8f6f4;
    if !picks_formats && !shape.is_sparse {
        refuse_broadcast(e, op);
    }
    e.regroups |= shape.result == Element::F32;
    // Matrix instructions ignore EXEC.
    e.whole_wave(|e| {
        let factors = [(0, Field::Cbsz), (1, Field::Blgp)].map(|(index, code)| {
            let chosen = Element::F8F6F4.get(field(op, code) as usize).copied();
            if picks_formats && chosen.is_none() {
                e.refuse("it names a format that does not exist");
            }

            let format =
                Format::of(if picks_formats { chosen.unwrap_or(Element::Fp8) } else { shape.inputs[index] }, fp8);
            let registers = apart_from_result(e, op, SOURCES[index]);
            let bits = format.map_or(8, |format| format.bits as usize);
            Factor { registers, small: format.filter(|_| bits < 16), bits }
        });
        let run = if shape.result == Element::I32 { 16 } else { 8 };
        let steps = Steps { shape, factors, run, is_scaled: op.arg(Role::ScaleA).is_some() };
        e.with_denormals(|e| match (shape.is_sparse, steps.is_scaled) {
            (true, _) => steps.sparse(e, op),
            (_, true) => steps.scaled(e, op),
            _ => {
                let fields = set_fields(op, if picks_formats { &[] } else { &[Field::Blgp] });
                steps.dense(e, arg(op, Role::Dst), arg(op, Role::Src2), &fields);
            }
        });
    });
}
