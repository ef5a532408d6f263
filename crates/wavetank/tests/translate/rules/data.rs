//! Operands' contents: edge cases of each type, and matrices whose sums are exact in any order.

use fastrand::Rng;
use wavetank_isa::{Element, OperandType};

/// The widths of a float's exponent and fraction.
fn float_fields(element: Element) -> Option<(u32, u32)> {
    Some(match element {
        Element::F64 => (11, 52),
        Element::F32 => (8, 23),
        Element::F16 => (5, 10),
        Element::Bf16 => (8, 7),
        Element::Fp8 => (4, 3),
        Element::Bf8 => (5, 2),
        Element::Fp6 => (2, 3),
        Element::Bf6 => (3, 2),
        Element::Fp4 => (2, 1),
        _ => return None,
    })
}

fn bits_of(element: Element) -> u32 {
    use Element::*;
    float_fields(element).map(|(exponent, fraction)| 1 + exponent + fraction).unwrap_or(match element {
        I4 | U4 => 4,
        B8 | I8 | U8 => 8,
        B16 | I16 | U16 => 16,
        B64 | I64 | U64 => 64,
        _ => 32,
    })
}

fn edge(random: &mut Rng, element: Element) -> u64 {
    let Some((exponent_bits, fraction_bits)) = float_fields(element).filter(|_| bits_of(element) > 8) else {
        let top = 1 << (bits_of(element) - 1);
        let edges = [0, 1, u64::MAX, top, top - 1, 0xffff_ffff, random.u64(..70), random.u64(..300).wrapping_neg()];
        return edges.get(random.usize(..16)).copied().unwrap_or(random.u64(..));
    };
    let most = (1 << exponent_bits) - 1;
    let bias = (1 << (exponent_bits - 1)) - 1;
    let near_one = bias - 15.min(bias) + random.u64(..32);
    let exponents =
        [0, 0, 1, most, most, most - 1, bias, bias + 1, bias + 8, near_one, near_one, near_one, random.u64(..)];
    // Few set bits make ties, and one more or less just misses them.
    let sparse = random.u64(..) << random.u32(..=fraction_bits);
    let fractions = [0, 0, 1, u64::MAX, sparse, sparse, sparse + 1, sparse.wrapping_sub(1), random.u64(..)];
    let exponent = random.u64(..2) << exponent_bits | random.choice(exponents).unwrap() & most;
    exponent << fraction_bits | random.choice(fractions).unwrap() & ((1 << fraction_bits) - 1)
}

/// Zero, or plus or minus 1, 1.5, 2 or 3.
fn small(random: &mut Rng, element: Element) -> u64 {
    let Some((exponent_bits, fraction_bits)) = float_fields(element) else { return edge(random, element) };
    let exponent = random.u64(..2) << exponent_bits | ((1 << (exponent_bits - 1)) - 1 + random.u64(..2));
    if random.u8(..8) == 0 { 0 } else { (exponent << 1 | random.u64(..2)) << (fraction_bits - 1) }
}

/// What an operand's elements are like.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Edges,
    /// Seldom a NaN or an infinity, since one spoils a whole row of a product.
    MostlyFinite,
    Small,
    /// One element that is not zero, in each of this many lanes.
    Single(usize),
}

/// The registers of an operand, each with its 64 lanes.
pub fn registers(random: &mut Rng, holds: OperandType, dwords: usize, style: Style) -> Vec<[u32; 64]> {
    let mut registers = vec![[0; 64]; dwords];
    let bits = bits_of(holds.element) as usize;
    let count = (32 * dwords / bits).max(1);
    for lane in 0..64 {
        let chosen = random.usize(..count);
        for item in 0..count {
            let value = match style {
                Style::Edges => edge(random, holds.element),
                Style::MostlyFinite => match edge(random, holds.element) {
                    value if is_beyond(holds.element, value) && random.u8(..40) != 0 => 0,
                    value => value,
                },
                Style::Single(lanes) if lane >= lanes || item != chosen => 0,
                _ => small(random, holds.element),
            };
            let first = item * bits / 32;
            let shifted = (value & u64::MAX >> (64 - bits)) << (item * bits % 32);
            for (register, shift) in registers[first..].iter_mut().zip([0, 32]) {
                register[lane] |= (shifted >> shift) as u32;
            }
        }
    }
    registers
}

/// Whether a float has the greatest exponent, or is the NaN of an 8-bit format.
fn is_beyond(element: Element, value: u64) -> bool {
    match (element, float_fields(element)) {
        (Element::Fp8, _) => value & 0x7f == 0x7f || value as u8 == 0x80,
        (Element::Bf8, _) if value as u8 == 0x80 => true,
        (_, Some((exponent @ 5.., fraction))) => !(value >> fraction) & ((1 << exponent) - 1) == 0,
        _ => false,
    }
}

/// Whether two results are the same, but for which NaNs they are. No manual says which those are.
pub fn are_alike(element: Element, a: u64, b: u64) -> bool {
    let Some((exponent, fraction)) = float_fields(element).filter(|_| bits_of(element) > 8) else { return a == b };
    let bits = bits_of(element);
    let is_nan = |value: u64| value << (65 - bits) >> (65 - bits) > ((1 << exponent) - 1) << fraction;
    (0..64).step_by(bits as usize).all(|at| (a ^ b) >> at << (64 - bits) == 0 || is_nan(a >> at) && is_nan(b >> at))
}
