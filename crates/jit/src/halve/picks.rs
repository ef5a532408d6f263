//! Eight lanes picked from among 32, with shuffles that reach only eight or sixteen.

use std::array;

use iced_x86::Code::*;

use super::{LANES, half::Half};

/// For each lane, the one among `halves` that the low five bits of `sources` name.
pub(super) fn pick<'a>(halves: [Half<'a>; 4], sources: Half<'a>) -> Half<'a> {
    let Some(known) = sources.constant() else {
        let [a, b, c, d] = halves.map(|half| half.permuted(sources));
        let [odd, upper] = [28, 27].map(|to_sign| sources.with_immediate(VEX_Vpslld_ymm_ymm_imm8, to_sign));
        return upper.choose(odd.choose(d, c), odd.choose(b, a));
    };
    let wanted = known.map(|source| (halves[source as usize / LANES % 4], source as usize % LANES));
    alternate(wanted).or_else(|| zipped(wanted)).unwrap_or_else(|| blended(wanted))
}

/// A half and a lane of it, for each lane of the result.
type Wanted<'a> = [(Half<'a>, usize); LANES];

fn follows<'a>(wanted: Wanted<'a>, pattern: impl Fn(usize) -> (Half<'a>, usize)) -> bool {
    wanted.iter().enumerate().all(|(lane, &(half, from))| (half.id, from) == (pattern(lane).0.id, pattern(lane).1))
}

/// The even or the odd lanes of one half, and then of another.
fn alternate(wanted: Wanted<'_>) -> Option<Half<'_>> {
    const QUARTERS_IN_ORDER: u8 = 0xd8;
    let pair = [wanted[0].0, wanted[4].0];
    let parity = wanted[0].1 % 2;
    follows(wanted, |lane| (pair[lane / 4], lane % 4 * 2 + parity)).then(|| {
        let mixed = pair[0].apply(VEX_Vshufps_ymm_ymm_ymmm256_imm8, Some(pair[1]), Some([0x88, 0xdd][parity]));
        mixed.with_immediate(VEX_Vpermq_ymm_ymmm256_imm8, QUARTERS_IN_ORDER)
    })
}

/// The first or the last four lanes of two halves, in turns. Those two results share their first steps.
fn zipped(wanted: Wanted<'_>) -> Option<Half<'_>> {
    let pair = [wanted[0].0, wanted[1].0];
    let side = wanted[0].1 / 4;
    follows(wanted, |lane| (pair[lane % 2], 4 * side + lane / 2)).then(|| {
        let steps = [VEX_Vpunpckldq_ymm_ymm_ymmm256, VEX_Vpunpckhdq_ymm_ymm_ymmm256];
        let [low, high] = steps.map(|step| pair[0].binary(step, pair[1]));
        low.apply(VEX_Vperm2i128_ymm_ymm_ymmm256_imm8, Some(high), Some([0x20, 0x31][side]))
    })
}

/// Moves the lanes of each half that takes part, and blends them.
fn blended(wanted: Wanted<'_>) -> Half<'_> {
    let mut result = wanted[0].0;
    let mut done = 0u8;
    while done != u8::MAX {
        let half = wanted[done.trailing_ones() as usize].0;
        let sources = wanted.map(|(own, lane)| (own.id == half.id).then_some(lane));
        let lanes = (0..LANES).map(|lane| u8::from(sources[lane].is_some()) << lane).sum();
        result = if done == 0 { moved(half, sources) } else { result.blended(moved(half, sources), lanes) };
        done |= lanes;
    }
    result
}

/// A lane with no source can get anything.
fn moved(half: Half<'_>, sources: [Option<usize>; LANES]) -> Half<'_> {
    let fits =
        |from: &dyn Fn(usize) -> usize| (0..LANES).all(|lane| sources[lane].is_none_or(|source| source == from(lane)));
    let in_four: [usize; 4] = array::from_fn(|lane| sources[lane].or(sources[lane + 4]).unwrap_or(lane) % 4);
    if fits(&|lane| lane) {
        half
    } else if fits(&|lane| lane & 4 | in_four[lane % 4]) {
        half.with_immediate(VEX_Vpshufd_ymm_ymmm256_imm8, (0..4).map(|lane| (in_four[lane] << (2 * lane)) as u8).sum())
    } else {
        half.permuted(Half::table(half.builder, |lane| sources[lane].unwrap_or(lane) as u32))
    }
}
