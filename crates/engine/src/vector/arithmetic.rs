//! One operation on prepared sources, under the wave's float modes and the instruction's output modifiers.

use wavetank_isa::{Element, Field, Inst, Opcode, Role, Verb};
use wavetank_num::{Format, Overflow, Rounding};

use super::{
    brain, compare, convert, cube, division, dot,
    exact::{self, Rounder},
    extremes, float, float_rules, integer,
    recipe::{B, Denormals, Recipe, rare, rows},
    shortcuts, steps,
};
use crate::{
    fault::FaultKind,
    ops::{Arg, Emitter, F16, Kind, Lowered, unsupported},
    wave::{RowId, Slot},
};

const IN_ORDER: [usize; 3] = [0, 1, 2];
const EXCHANGED: [usize; 3] = [1, 0, 2];
const BACKWARDS: [usize; 3] = [2, 1, 0];

/// What picks the recipe of an arithmetic operation. Its scalar, packed, reversed and accumulating forms share one.
#[derive(Clone, Copy)]
pub(super) struct Signature {
    pub verb: Verb,
    pub result: Element,
    pub source: Element,
    /// Zero times anything is zero.
    pub zero_annuls: bool,
    /// It also gives a carry.
    pub has_carry: bool,
}

impl Signature {
    /// That of the form without a carry.
    pub fn of(opcode: Opcode) -> Option<Self> {
        let facts = opcode.arithmetic()?;
        let zero_annuls = facts.zero_annuls;
        Some(Self { verb: facts.verb, result: facts.result, source: facts.source, zero_annuls, has_carry: false })
    }

    fn recipe(self, e: &Emitter, inst: &Inst) -> Option<Recipe> {
        let float = || {
            let recipe = float::recipe(self, e.level)
                .or_else(|| convert::recipe(self, e))
                .or_else(|| cube::recipe(self.verb, e))
                .or_else(|| division::recipe(self, e.level))?;
            Some(recipe.compiled_if(float_rules::find(self)))
        };
        integer::recipe(self, e.level)
            .or_else(float)
            .or_else(|| extremes::recipe(self, e))
            .or_else(|| dot::recipe(self, inst, e))
            .or_else(|| brain::recipe(self, e))
            .map(|recipe| recipe.with_shortcut(shortcuts::find(self)))
    }
}

/// An operation, and the output modifiers that follow it.
#[derive(Clone, Copy)]
pub(super) struct Arithmetic {
    /// A comparison has none.
    signature: Option<Signature>,
    pub recipe: Recipe,
    /// For each of the recipe's sources, its number in the instruction.
    order: [usize; 3],
    clamp: bool,
    omod: i32,
}

impl Arithmetic {
    /// What `inst` computes in a lane, or in each half of one.
    pub fn of(e: &Emitter, inst: &Inst) -> Lowered<Self> {
        Self::like(e, inst, inst.opcode())
    }

    /// What `opcode` computes, with the output modifiers of `inst`.
    pub fn like(e: &Emitter, inst: &Inst, opcode: Opcode) -> Lowered<Self> {
        let level = e.level;
        let has_carry = inst.operand(Role::CarryOut).is_some();
        let signature = Signature::of(opcode).map(|signature| Signature { has_carry, ..signature });
        let recipe = match opcode.compare() {
            Some(facts) => compare::recipe(facts, level),
            None => signature.and_then(|signature| signature.recipe(e, inst)),
        };
        let mut recipe = recipe.ok_or_else(|| unsupported(inst))?;
        let clamp = inst.field(Field::Clamp) == Some(1);
        // A comparison's clamp only signals, and a conversion to one integer saturates anyway.
        if clamp && !matches!(recipe.output, Kind::None | Kind::Bf16) && recipe.output.format().is_none() {
            if let Some(saturating) = signature.and_then(|signature| integer::saturating(signature, level)) {
                recipe = saturating;
            } else if recipe.inputs[0].format().is_none() || recipe.inputs[1] != Kind::None {
                return Err(FaultKind::Unsupported(format!("the clamp modifier of {}", inst.name())));
            }
        }
        Ok(Self { signature, recipe, order: source_order(opcode), clamp, omod: inst.field(Field::Omod).unwrap_or(0) })
    }

    /// What `opcode` computes, as a step of `inst` to which no output modifier applies.
    pub fn plain(e: &Emitter, inst: &Inst, opcode: Opcode) -> Lowered<Self> {
        let signature = Signature::of(opcode);
        let recipe = signature.and_then(|signature| signature.recipe(e, inst)).ok_or_else(|| unsupported(inst))?;
        Ok(Self { signature, recipe, order: source_order(opcode), clamp: false, omod: 0 })
    }

    /// The types of the sources, in the instruction's order.
    pub fn inputs(&self) -> [Kind; 3] {
        // Each order is its own inverse.
        self.order.map(|index| self.recipe.inputs[index])
    }

    pub fn emit(&self, e: &mut Emitter, dst: RowId, flag: Slot, sources: [Arg; 3]) -> Lowered {
        let args = self.flushed_sources(e, sources)?;
        let (Some(signature), Some(format)) = (self.signature, governed_format(self.recipe.output)) else {
            self.recipe.emit_with_flag(e, dst, flag, &args)?;
            return match self.recipe.output {
                Kind::Bf16 if self.omod != 0 => Err(FaultKind::Unsupported("an output modifier on bf16".into())),
                Kind::Bf16 if self.clamp => brain::clamping().emit(e, dst, &[Arg::Row(dst)]),
                _ => Ok(()),
            };
        };
        let scale = self.output_scale(e, signature.verb, format)?;
        let denormals = self.recipe.denormals;
        let flushes = match denormals {
            Denormals::Flushed => true,
            Denormals::Kept | Denormals::OutputKept => false,
            _ => e.mode.flushes_outputs(format),
        };
        let rounder = Rounder {
            format,
            rounding: if signature.verb.is_transcendental() { Rounding::NearestEven } else { e.mode.rounding(format) },
            overflow: e.mode.overflow(format),
            flushes: flushes || scale.is_some(),
        };

        let result = Arg::Row(dst);
        if let Some(flushing) = flushing_recipe(e, signature, rounder) {
            flushing.emit(e, dst, &args)?;
        } else {
            self.emit_rounded(e, signature, dst, flag, args, rounder)?;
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
    fn output_scale(&self, e: &Emitter, verb: Verb, format: Format) -> Lowered<Option<i32>> {
        let ignores_mode = self.recipe.denormals == Denormals::Flushed
            || format == Format::F32 && verb.is_transcendental()
            || matches!(verb, Verb::Cubeid | Verb::Cubema | Verb::Cubesc | Verb::Cubetc);
        let is_enabled = !e.info.has_ieee_mode || !e.mode.is_ieee() && (ignores_mode || e.mode.flushes_outputs(format));
        if self.omod == 0 || !is_enabled {
            return Ok(None);
        }
        match self.recipe.output {
            Kind::F16Pair if e.info.has_vector_captures => Ok(None),
            Kind::F16Pair => Err(FaultKind::Unsupported("an output modifier on a packed conversion".into())),
            _ => Ok(Some(if self.omod == 3 { -1 } else { self.omod })),
        }
    }

    fn emit_rounded(
        &self,
        e: &mut Emitter,
        signature: Signature,
        dst: RowId,
        flag: Slot,
        args: [Arg; 3],
        rounder: Rounder,
    ) -> Lowered {
        let saturates = rounder.overflow == Overflow::Saturate;
        let is_beyond_host = saturates
            || rounder.rounding != Rounding::NearestEven
            || rounder.flushes && exact::can_hide_tininess(signature);
        if let (true, Some(definition)) = (is_beyond_host, exact::definition(signature.verb)) {
            exact::emit(e, signature, &self.recipe, definition, rounder, dst, args);
            Ok(())
        } else if signature.verb == Verb::DivFmas {
            division::scaled_fma(e, &self.recipe, dst, args, rounder.format)
        } else if saturates && signature.verb.is_transcendental() {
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

/// A vectorised recipe that also flushes its result, for the usual mode without f32 denormals.
fn flushing_recipe(e: &Emitter, signature: Signature, rounder: Rounder) -> Option<Recipe> {
    let is_usual = rounder.flushes && rounder.rounding == Rounding::NearestEven;
    (is_usual && e.mode.flushes_inputs(Format::F32)).then(|| float::flushing(signature, e.level)).flatten()
}

/// FP16_OVFL for a transcendental. It saturates even the reciprocal and the logarithm of zero.
fn finite_if_source_is() -> Recipe {
    const LARGEST: f32 = 65504.0;
    rare!(|result: F16, source: F16| -> F16 {
        if source.0.is_finite() { F16(result.0.clamp(-LARGEST, LARGEST)) } else { result }
    })
}

/// The order in which an operation's recipe takes the instruction's sources.
fn source_order(opcode: Opcode) -> [usize; 3] {
    let is_mirrored = opcode.compare().is_some_and(|facts| compare::mirrored(facts.predicate).is_some());
    if is_mirrored || opcode.arithmetic().is_some_and(|facts| facts.is_reversed) {
        EXCHANGED
    } else if opcode.verb() == Some(Verb::DivFixup) {
        BACKWARDS
    } else {
        IN_ORDER
    }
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
