//! RDNA4's sparse matrix instructions. A stores two of every four steps, and an index register says which.

use wavetank_isa::{Family, Field, Inst, MatrixPlace, Role};

use super::wmma::{Element, Line, Place, SIZE, Signature};
use crate::{
    code::{Emitter, Lowered},
    simd::{Portable, Simd},
    wave::RowId,
};

/// The group of lanes that holds four steps of a factor, and how many such fours come before them there.
fn locate(four: usize, fours: usize, groups: usize, bits: u32) -> (usize, usize) {
    let run = if bits == 16 { 2 } else { fours / groups };
    let (turn, within) = (four / run, four % run);
    match bits {
        16 => (turn % groups, turn / groups * run + within),
        _ if groups == 4 => ([0, 2, 1, 3][turn], within),
        _ => (turn, within),
    }
}

/// `name` lacks its `v_swmmac_`.
pub(crate) fn lower(e: &mut Emitter, inst: &Inst, name: &str) -> Lowered {
    let Signature { depth, factors, flips, result, .. } = Signature::of(e, inst, name)?;
    let (bits, fours, groups) = (factors[0].bits(), depth / 4, inst.wave().lanes() as usize / SIZE);
    // A is not spread so thin that a lane would hold less than a register.
    let a_groups = groups.min(fours * 2 * bits as usize / 32);
    let a = e.rows_of(inst, Role::Src0, (fours / a_groups * 2 * bits as usize / 32) as u8)?;
    let b = e.rows_of(inst, Role::Src1, (fours / groups * 4 * bits as usize / 32) as u8)?;
    let dst = e.rows_of(inst, Role::Dst, (SIZE / groups * result.bits() as usize / 32) as u8)?;
    let (indices, wave_size) = (e.rows_of(inst, Role::Src2, 1)?, inst.wave());
    let first_index = inst.field(Field::IndexKey).unwrap_or(0) as usize * 4 * (fours / a_groups) % 32;
    let saturates = inst.field(Field::Clamp) == Some(1);
    e.charge(40 * depth as u32);
    e.effect(move |wave| {
        let line = |factor: usize, first: RowId, group: usize, item: usize| {
            let (place, mut line) = (Place::new(group, item, bits), Line::default());
            factors[factor].widen::<Portable>(wave.row(first + place.register).chunk(group), place.shift, &mut line);
            line.map(|value| value ^ flips[factor][item % 2])
        };
        let places: [_; SIZE] = std::array::from_fn(|row| {
            let MatrixPlace { item, lane } = MatrixPlace::in_wmma_result(Family::Gfx12, wave_size, row);
            Place::new(lane / SIZE, item, result.bits())
        });
        let addends = places.map(|place| result.read(wave.row(dst + place.register).chunk(place.chunk), place.shift));
        let mut sums =
            addends.map(|line| Portable::load(&if matches!(result, Element::Float(_)) { line } else { [0; _] }));
        for four in 0..fours {
            let ((a_group, a_slot), (b_group, b_slot)) =
                (locate(four, fours, a_groups, bits), locate(four, fours, groups, bits));
            let steps = [0, 1, 2, 3].map(|step| Portable::load(&line(1, b, b_group, 4 * b_slot + step)));
            for item in [2 * a_slot, 2 * a_slot + 1] {
                let chosen = wave.row(indices).chunk(a_group);
                for ((sum, value), index) in sums.iter_mut().zip(line(0, a, a_group, item)).zip(chosen) {
                    *sum = Portable::splat(value).fma(steps[(index >> (first_index + 2 * item) & 3) as usize], *sum);
                }
            }
        }
        for ((sum, addend), place) in sums.into_iter().zip(addends).zip(places) {
            let mut line = Line::default();
            sum.canonical().store(&mut line);
            result.add_integers(&mut line, &addend, saturates);
            result.write(wave.row_mut(dst + place.register).chunk_mut(place.chunk), place.shift, &line);
        }
    });
    Ok(())
}
