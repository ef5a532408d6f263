//! RDNA4's sparse matrix instructions. A stores two of every four steps, and an index register says which.

use wavetank_isa::{Field, Inst, MatrixPlace, MatrixShape, Role, WmmaLayout};

use super::{
    stepwise::Stepwise,
    wmma::{Element, Line, Place, SIZE, Signature},
};
use crate::{
    ops::{Body, Context, Emitter, Flow, Lowered, Op, handler},
    simd::Simd,
    wave::{RowId, Wave},
};

const MOST_DEPTH: usize = 64;

/// The group of lanes that holds four steps of a factor, and how many such fours come before them there.
fn locate(four: usize, fours: usize, groups: usize, bits: u32) -> (usize, usize) {
    let run = if bits == 16 { 2 } else { fours / groups };
    let turn = four / run;
    let within = four % run;
    match bits {
        16 => (turn % groups, turn / groups * run + within),
        _ if groups == 4 => ([0, 2, 1, 3][turn], within),
        _ => (turn, within),
    }
}

/// One stored column of A, and for each row the step of B that it multiplies.
#[derive(Clone, Copy, Default)]
struct Column {
    values: Line,
    steps: [u8; SIZE],
}

struct SparseProduct {
    signature: Signature,
    stepwise: Option<Stepwise>,
    a: RowId,
    b: RowId,
    indices: RowId,
    dst: RowId,
    /// How many groups of 16 lanes hold A, and B.
    a_groups: usize,
    b_groups: usize,
    /// The bit of the index register at which this instruction's indices start.
    first_index: usize,
    /// Where each row of the result lies.
    places: [Place; SIZE],
}

impl SparseProduct {
    #[inline(always)]
    fn run<V: Simd>(&self, wave: &mut Wave) {
        let Signature { depth, result, .. } = self.signature;
        let mut columns = [Column::default(); MOST_DEPTH / 2];
        let mut b = [Line::default(); MOST_DEPTH];
        self.read_factors::<V>(wave, &mut columns, &mut b);
        let columns = &columns[..depth / 2];
        for (row, place) in self.places.into_iter().enumerate() {
            let words = wave.row_mut(self.dst + place.register).chunk_mut(place.chunk);
            let addends = self.signature.addends(words, place.shift);
            if let Some(stepwise) = self.stepwise.filter(|stepwise| stepwise.matters(&addends)) {
                let sums = std::array::from_fn(|lane| {
                    let term = |column: &Column| [column.values[row], b[usize::from(column.steps[row])][lane]];
                    let terms: Vec<_> = columns.iter().map(|column| term(column).map(f32::from_bits)).collect();
                    stepwise.sum(addends[lane], &terms)
                });
                result.write_bits(words, place.shift, &sums);
                continue;
            }
            let is_float = matches!(result, Element::Float(_));
            let mut sum = V::load(&if is_float { result.read(&addends, 0) } else { Line::default() });
            for column in columns {
                sum = V::splat(column.values[row]).fma(V::load(&b[usize::from(column.steps[row]) % MOST_DEPTH]), sum);
            }
            let mut line = Line::default();
            sum.canonical().store(&mut line);
            result.add_integers(&mut line, &addends);
            result.write(words, place.shift, &line);
        }
    }

    /// Widens both factors to f32. Negation goes by the stored column for B too, so A takes both signs.
    #[inline(always)]
    fn read_factors<V: Simd>(&self, wave: &Wave, columns: &mut [Column], b: &mut [Line]) {
        let Signature { depth, factors, flips, .. } = self.signature;
        let bits = factors[0].bits();
        for (step, line) in b[..depth].iter_mut().enumerate() {
            let (group, slot) = locate(step / 4, depth / 4, self.b_groups, bits);
            let place = Place::new(group, 4 * slot + step % 4, bits);
            factors[1].widen::<V>(wave.row(self.b + place.register).chunk(group), place.shift, line);
        }
        for (stored, column) in columns[..depth / 2].iter_mut().enumerate() {
            let (group, slot) = locate(stored / 2, depth / 4, self.a_groups, bits);
            let item = 2 * slot + stored % 2;
            let flip = flips[0][stored % 2] ^ flips[1][stored % 2];
            let place = Place::new(group, item, bits);
            factors[0].widen::<V>(wave.row(self.a + place.register).chunk(group), place.shift, &mut column.values);
            V::load(&column.values).xor(V::splat(flip)).store(&mut column.values);
            let step = |indices: u32| (stored / 2 * 4) as u8 + (indices >> (self.first_index + 2 * item) & 3) as u8;
            column.steps = wave.row(self.indices).chunk(group).map(step);
        }
    }
}

struct Multiply;

impl Body for Multiply {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, _: &mut Context) -> Flow {
        op.detail::<SparseProduct>().run::<V>(wave);
        Flow::Next
    }
}

pub(super) fn lower(e: &mut Emitter, inst: &Inst, shape: MatrixShape) -> Lowered {
    let signature = Signature::of(e, inst, shape)?;
    let bits = signature.factors[0].bits() as usize;
    let result_bits = signature.result.bits();
    let fours = signature.depth / 4;
    let b_groups = inst.wave().lanes() as usize / SIZE;
    // A is not spread so thin that a lane would hold less than a register.
    let a_groups = b_groups.min(fours * 2 * bits / 32);
    let product = SparseProduct {
        signature,
        stepwise: Stepwise::of(e, inst, &signature),
        a: e.rows_of(inst, Role::Src0, (fours / a_groups * 2 * bits / 32) as u8)?,
        b: e.rows_of(inst, Role::Src1, (fours / b_groups * 4 * bits / 32) as u8)?,
        indices: e.rows_of(inst, Role::Src2, 1)?,
        dst: e.rows_of(inst, Role::Dst, (SIZE / b_groups * result_bits as usize / 32) as u8)?,
        a_groups,
        b_groups,
        first_index: inst.field(Field::IndexKey).unwrap_or(0) as usize * 4 * (fours / a_groups) % 32,
        places: std::array::from_fn(|row| {
            let MatrixPlace { item, lane } = MatrixPlace::in_wmma_result(WmmaLayout::Spread, inst.wave(), row);
            Place::new(lane / SIZE, item, result_bits)
        }),
    };
    e.charge(8 * signature.depth as u32);
    e.push(Op::new(handler::<Multiply>(e.level)).with_detail(product));
    Ok(())
}
