//! One operation on prepared sources, under the wave's float modes and the instruction's output modifiers.

use wavetank_isa::{Family, Field, Inst};
use wavetank_num::{Format, Overflow, Rounding};

use super::{
    compare, convert, cube, division, dot,
    exact::{self, Rounder},
    extremes, float, integer,
    recipe::{B, Denormals, Recipe, rare, rows},
    steps,
};
use crate::{
    FaultKind,
    code::{Arg, Emitter, F16, Kind, Lowered, unsupported},
    wave::{RowId, Slot},
};

const EXCHANGED: [usize; 3] = [1, 0, 2];

/// An operation, ready to be given its sources in the instruction's order.
pub(super) struct Arithmetic<'a> {
    name: &'a str,
    pub recipe: Recipe,
    /// For each of the recipe's sources, its number in the instruction.
    order: [usize; 3],
    clamp: bool,
    omod: i32,
}

impl<'a> Arithmetic<'a> {
    /// The operation `name`, with the output modifiers of `inst`.
    pub fn find(e: &Emitter, inst: &Inst, name: &'a str) -> Lowered<Self> {
        let (name, mut order) = base_operation(name);
        let level = e.level;
        let mut recipe = if let Some((recipe, exchanged)) = compare::recipe(name, level) {
            order = if exchanged { EXCHANGED } else { order };
            recipe
        } else {
            integer::recipe(name, level)
                .or_else(|| float::recipe(name, e))
                .or_else(|| convert::recipe(name, e))
                .or_else(|| cube::recipe(name, e))
                .or_else(|| division::recipe(name, level))
                .map(|recipe| recipe.known_as(name))
                .or_else(|| extremes::recipe(name, e))
                .or_else(|| dot::recipe(name, e))
                .ok_or_else(|| unsupported(inst))?
        };
        let clamp = inst.field(Field::Clamp) == Some(1);
        // A comparison's clamp only signals, and a conversion to one integer saturates anyway.
        if clamp && recipe.output != Kind::None && recipe.output.format().is_none() {
            if let Some(mut saturating) = integer::saturating(name, level) {
                saturating.keeps_other_half = recipe.keeps_other_half;
                recipe = saturating;
            } else if recipe.inputs[0].format().is_none() || recipe.inputs[1] != Kind::None {
                return Err(FaultKind::Unsupported(format!("the clamp modifier of {}", inst.name())));
            }
        }
        Ok(Self { name, recipe, order, clamp, omod: inst.field(Field::Omod).unwrap_or(0) })
    }

    /// The same operation without output modifiers, for a step that is not the instruction's last.
    pub fn unmodified(self) -> Self {
        Self { clamp: false, omod: 0, ..self }
    }

    /// The types of the sources, in the instruction's order.
    pub fn inputs(&self) -> [Kind; 3] {
        // Each order is its own inverse.
        self.order.map(|index| self.recipe.inputs[index])
    }

    pub fn emit(&self, e: &mut Emitter, dst: RowId, flag: Slot, sources: [Arg; 3]) -> Lowered {
        let args = self.flushed_sources(e, sources)?;
        let Some(format) = governed_format(self.recipe.output) else {
            return self.recipe.emit_with_flag(e, dst, flag, &args);
        };
        let scale = self.output_scale(e, format)?;
        let denormals = self.recipe.denormals;
        let flushes = match denormals {
            Denormals::Flushed => true,
            Denormals::Kept | Denormals::OutputKept => false,
            _ => e.mode.flushes_outputs(format),
        };
        let rounder = Rounder {
            format,
            rounding: if is_transcendental(self.name) { Rounding::NearestEven } else { e.mode.rounding(format) },
            overflow: e.mode.overflow(format),
            flushes: flushes || scale.is_some(),
        };

        let result = Arg::Row(dst);
        if let Some(flushing) = self.flushing_recipe(e, rounder) {
            flushing.emit(e, dst, &args)?;
        } else {
            self.emit_rounded(e, dst, flag, args, rounder)?;
            if flushes && denormals != Denormals::QuotientKept {
                steps::flush(e, self.recipe.output).map_or(Ok(()), |flush| flush.emit(e, dst, &[result]))?;
            }
        }
        if let Some(scale) = scale {
            rounder.emit_scaling(e, dst, scale);
        }
        if self.clamp {
            let nan_is_zero = e.mode.clamps_nan_to_zero() || !e.info.has_ieee_mode;
            clamping(e, self.recipe.output).emit(e, dst, &[result, Arg::constant(nan_is_zero.into())])?;
        }
        Ok(())
    }

    /// The sources in the recipe's order, with denormals flushed where they must be.
    fn flushed_sources(&self, e: &mut Emitter, sources: [Arg; 3]) -> Lowered<[Arg; 3]> {
        let mut args = self.order.map(|index| sources[index]);
        for (index, kind) in self.recipe.inputs.into_iter().enumerate() {
            let flushes = match self.recipe.denormals {
                Denormals::Flushed => true,
                Denormals::Kept | Denormals::InputsKept => false,
                Denormals::QuotientKept if index == 2 => false,
                _ => governed_format(kind).is_some_and(|format| e.mode.flushes_inputs(format)),
            };
            if let (true, Some(flush)) = (flushes, steps::flush(e, kind)) {
                args[index] = flush.value(e, &[args[index]])?;
            }
        }
        Ok(args)
    }

    /// The power of two by which the output modifier multiplies, if it takes effect.
    ///
    /// Where there is an IEEE mode, it does so only outside that mode, and only if denormal results are off. Some
    /// units do not heed the mode for that.
    fn output_scale(&self, e: &Emitter, format: Format) -> Lowered<Option<i32>> {
        let ignores_mode = self.recipe.denormals == Denormals::Flushed
            || format == Format::F32 && is_transcendental(self.name)
            || self.name.starts_with("v_cube");
        let is_enabled = !e.info.has_ieee_mode || !e.mode.is_ieee() && (ignores_mode || e.mode.flushes_outputs(format));
        if self.omod == 0 || !is_enabled {
            return Ok(None);
        }
        match (self.recipe.output, e.info.family) {
            (Kind::F16Pair, Family::Gfx9) => {
                Err(FaultKind::Unsupported("an output modifier on a packed conversion".into()))
            }
            (Kind::F16Pair, _) => Ok(None),
            _ => Ok(Some(if self.omod == 3 { -1 } else { self.omod })),
        }
    }

    /// A vectorised recipe that also flushes its result, for the usual mode without f32 denormals.
    fn flushing_recipe(&self, e: &Emitter, rounder: Rounder) -> Option<Recipe> {
        let is_usual = rounder.flushes && rounder.rounding == Rounding::NearestEven;
        (is_usual && e.mode.flushes_inputs(Format::F32)).then(|| float::flushing(self.name, e.level)).flatten()
    }

    fn emit_rounded(&self, e: &mut Emitter, dst: RowId, flag: Slot, args: [Arg; 3], rounder: Rounder) -> Lowered {
        let saturates = rounder.overflow == Overflow::Saturate;
        let is_beyond_host = saturates
            || rounder.rounding != Rounding::NearestEven
            || rounder.flushes && exact::can_hide_tininess(self.name);
        if let (true, Some(definition)) = (is_beyond_host, exact::definition(self.name)) {
            exact::emit(e, self.name, &self.recipe, definition, rounder, dst, args);
            Ok(())
        } else if self.name.starts_with("v_div_fmas") {
            division::scaled_fma(e, &self.recipe, dst, args, rounder.format)
        } else if saturates && is_transcendental(self.name) {
            let result = self.recipe.value(e, &args)?;
            finite_if_source_is().emit(e, dst, &[result, args[0]])
        } else {
            self.recipe.emit_with_flag(e, dst, flag, &args)
        }
    }
}

/// The format whose fields of MODE apply to `kind`.
fn governed_format(kind: Kind) -> Option<Format> {
    if kind == Kind::F16Pair { Some(Format::F16) } else { kind.format() }
}

fn is_transcendental(name: &str) -> bool {
    matches!(exact::stem(name), "rcp" | "rsq" | "sqrt" | "exp" | "log" | "sin" | "cos")
}

/// FP16_OVFL for a transcendental. It saturates even the reciprocal and the logarithm of zero.
fn finite_if_source_is() -> Recipe {
    const LARGEST: f32 = 65504.0;
    rare!(|result: F16, source: F16| -> F16 {
        if source.0.is_finite() { F16(result.0.clamp(-LARGEST, LARGEST)) } else { result }
    })
}

/// The operation that an instruction is a spelling of, and the order in which that takes the instruction's sources.
fn base_operation(name: &str) -> (&str, [usize; 3]) {
    let name = match name {
        "v_subrev_f32" => return ("v_sub_f32", EXCHANGED),
        "v_subrev_f16" => return ("v_sub_f16", EXCHANGED),
        "v_subrev_u32" => return ("v_sub_u32", EXCHANGED),
        "v_subrev_u16" => return ("v_sub_u16", EXCHANGED),
        "v_subrev_co_u32" => return ("v_sub_co_u32", EXCHANGED),
        "v_subbrev_co_u32" => return ("v_subb_co_u32", EXCHANGED),
        _ if name.starts_with("v_div_fixup") => return (name, [2, 1, 0]),
        "v_fmac_f32" | "v_fmaak_f32" | "v_fmamk_f32" => "v_fma_f32",
        "v_fmac_f64" => "v_fma_f64",
        "v_fmac_f16" | "v_fmaak_f16" | "v_fmamk_f16" => "v_fma_f16",
        "v_fmac_legacy_f32" => "v_fma_legacy_f32",
        "v_mac_f32" | "v_madak_f32" | "v_madmk_f32" => "v_mad_f32",
        "v_mac_f16" | "v_madak_f16" | "v_madmk_f16" => "v_mad_legacy_f16",
        _ => name,
    };
    (name, [0, 1, 2])
}

/// Clamps to [0, 1]; the second source says whether NaN becomes zero.
fn clamping(e: &Emitter, kind: Kind) -> Recipe {
    macro_rules! clamp {
        ($value:expr, $nan_is_zero:expr) => {
            if ($value <= 0.0) | $value.is_nan() & ($nan_is_zero != 0) { 0.0 } else { $value.clamp(0.0, 1.0) }
        };
    }
    match kind {
        Kind::F16 => rare!(|a: F16, zero: u32| -> F16 { F16(clamp!(a.0, zero)) }),
        Kind::F64 => rare!(|a: f64, zero: u32| -> f64 { clamp!(a, zero) }),
        _ => rows!(e.level, [B] |a: f32, zero: u32| -> f32 { clamp!(a, zero) }),
    }
}
