//! Float operations lane by lane, by way of an exact multiply-add. They serve the modes that the host's own arithmetic
//! cannot: rounding in a direction, saturating, and flushing a result that would round up into the normal range.

use wavetank_isa::{Element, Verb};
use wavetank_num::{Format, Overflow, Rounding};

use super::{Signature, cube, division, recipe::Recipe};
use crate::{
    ops::{Arg, Emitter, Kind},
    wave::{RowId, lanes_of, slot},
};

/// How a result is rounded.
#[derive(Clone, Copy)]
pub(super) struct Rounder {
    pub format: Format,
    pub rounding: Rounding,
    pub overflow: Overflow,
    /// A *tiny* result becomes the zero of its sign. That is one which is below the normal range after it has been
    /// rounded to full precision, even if it would round to a normal number as a denormal.
    pub flushes: bool,
}

impl Rounder {
    /// `(a * b + c) * 2^scale`.
    pub fn fused(self, terms: [f64; 3], scale: i32) -> u64 {
        let format = self.format;
        let round = |scale| format.fused(terms, scale, self.rounding, self.overflow);
        // Doubling keeps the full precision of a value just below the normal range.
        let is_tiny = || round(scale.saturating_add(1)) & !format.sign() < 2 << format.fraction_bits();
        if self.flushes && is_tiny() { round(scale) & format.sign() } else { round(scale) }
    }

    /// `a * b * 2^scale`.
    pub fn product(self, a: f64, b: f64, scale: i32) -> u64 {
        // Adding this changes nothing, not even the sign of a zero.
        let nothing = if self.rounding == Rounding::Down { 0.0 } else { -0.0 };
        self.fused([a, b, nothing], scale)
    }

    /// The output modifier, on a result that is already rounded. A zero or a denormal becomes +0.
    fn scaled(self, bits: u64, scale: i32) -> u64 {
        let value = self.format.decode(self.format.flush(bits));
        if value.is_nan() {
            bits
        } else if value == 0.0 {
            0
        } else {
            Self { flushes: true, ..self }.product(value, 1.0, scale)
        }
    }

    /// Applies the output modifier, which multiplies by `2^scale`, to the result in `dst`.
    pub fn emit_scaling(self, e: &mut Emitter, dst: RowId, scale: i32) {
        let dwords = self.format.bits().div_ceil(32) as u8;
        e.charge(500);
        e.effect(move |wave| {
            for lane in lanes_of(wave.exec()) {
                let bits = self.scaled(wave.lane(dst, lane, dwords), scale);
                wave.set_lane(dst, lane, dwords, bits);
            }
        });
    }
}

/// From the sources, and the lane's bit of VCC, to the bits of the result. Any NaN will do.
type Definition = fn([f64; 3], bool, Rounder) -> u64;

/// `None` if the rounding mode cannot change the result. Transcendentals, dot products and packed conversions ignore it.
pub(super) fn definition(verb: Verb) -> Option<Definition> {
    Some(match verb {
        Verb::Add => |[a, b, _], _, rounder| rounder.fused([a, 1.0, b], 0),
        Verb::Sub => |[a, b, _], _, rounder| rounder.fused([a, 1.0, -b], 0),
        Verb::Mul => |[a, b, _], _, rounder| rounder.product(a, b, 0),
        Verb::Mullit => |[a, b, c], _, rounder| {
            let [x, y] = if a == 0.0 || b == 0.0 { [0.0; 2] } else { [a, b] };
            if b > f32::MIN.into() && c > 0.0 { rounder.product(x, y, 0) } else { f32::MIN.to_bits().into() }
        },
        Verb::Fma | Verb::FmaMix => |terms, _, rounder| rounder.fused(terms, 0),
        Verb::Mad => |[a, b, c], _, rounder| {
            let rounder = Rounder { flushes: false, ..rounder };
            let product = rounder.format.flush(rounder.product(a, b, 0));
            rounder.fused([rounder.format.decode(product), 1.0, c], 0)
        },
        Verb::DivFmas => |terms, is_scaled, rounder| {
            let scale = if is_scaled { division::scale_back(rounder.format, terms[2]) } else { 0 };
            Rounder { flushes: false, ..rounder }.fused(terms, scale)
        },
        Verb::DivFixup => |terms, _, rounder| division::fix_rounded(terms, rounder),
        Verb::Fract => |[a, ..], _, rounder| {
            let bits = rounder.fused([a, 1.0, -a.floor()], 0);
            match rounder.format.decode(bits) {
                0.0 => 0,
                1.0 => bits - 1,
                _ => bits,
            }
        },
        Verb::Ldexp => |[a, b, _], _, rounder| rounder.product(a, 1.0, b as i32),
        Verb::Cubema => {
            |[x, y, z], _, rounder| rounder.fused([cube::major_axis(x as f32, y as f32, z as f32).into(), 2.0, 0.0], 0)
        }
        Verb::Cvt => |[a, ..], _, rounder| rounder.product(a, 1.0, 0),
        _ => return None,
    })
}

/// Whether rounding as a denormal can make a tiny result normal. A sum that small is exact.
pub(super) fn can_hide_tininess(signature: Signature) -> bool {
    match signature.verb {
        Verb::Mul | Verb::Mullit | Verb::Fma | Verb::FmaMix | Verb::Ldexp => true,
        Verb::Cvt => signature.source.is_float() && signature.result.bits() < signature.source.bits(),
        _ => false,
    }
}

/// Computes an operation whose operands have the types of `recipe`.
pub(super) fn emit(
    e: &mut Emitter,
    signature: Signature,
    recipe: &Recipe,
    definition: Definition,
    rounder: Rounder,
    dst: RowId,
    args: [Arg; 3],
) {
    let kinds = recipe.inputs;
    let dwords = recipe.output.dwords();
    let nans = recipe.nan_rule(e);
    let is_unsigned = matches!(signature.source, Element::U32 | Element::U16);
    let zero_annuls = signature.zero_annuls;
    let decode = move |kind: Kind, bits: u64| match (kind, is_unsigned) {
        (Kind::Int16, true) => f64::from(bits as u16),
        (Kind::Int16, false) => f64::from(bits as i16),
        (Kind::Int32, true) => f64::from(bits as u32),
        _ => kind.format().map_or(f64::from(bits as i32), |format| format.decode(bits)),
    };
    e.charge(500);
    e.effect(move |wave| {
        for lane in lanes_of(wave.exec()) {
            let mut sources = [0, 1, 2].map(|index| args[index].lane(wave, lane, kinds[index].dwords()));
            if zero_annuls && (0..2).any(|index| decode(kinds[index], sources[index]) == 0.0) {
                sources[..2].fill(0);
            }
            let values = [0, 1, 2].map(|index| decode(kinds[index], sources[index]));
            let mut bits = definition(values, wave.pair(slot::VCC) >> lane & 1 != 0, rounder);
            if rounder.format.is_nan(bits) {
                bits = nans.result(kinds, sources, rounder.format);
            }
            wave.set_lane(dst, lane, dwords, bits);
        }
    });
}
