//! One operation on prepared sources, under the wave's float modes and the instruction's output modifiers.

use wavetank_isa::{Field, Inst};
use wavetank_num::{Format, Overflow, Rounding};

use super::{
    compare, convert, division, dot, extremes, float, integer,
    recipe::{B, Denormals, Recipe, rare, rows},
    steps,
};
use crate::{
    FaultKind,
    code::{Arg, Emitter, F16, Kind, Lowered, unsupported},
    wave::{RowId, Slot, lanes_of, slot},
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
                .or_else(|| convert::recipe(name, level))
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
        let (recipe, mode) = (&self.recipe, e.mode);
        let format_of = |kind: Kind| if kind == Kind::F16Pair { Some(Format::F16) } else { kind.format() };
        let mut args = self.order.map(|index| sources[index]);
        for (arg, kind) in args.iter_mut().zip(recipe.inputs) {
            let by_mode =
                recipe.denormals == Denormals::ByMode && format_of(kind).is_some_and(|f| mode.flushes_inputs(f));
            if let (true, Some(flush)) = (by_mode || recipe.denormals == Denormals::Flushed, steps::flush(e, kind)) {
                *arg = flush.value(e, &[*arg])?;
            }
        }

        let Some(format) = format_of(recipe.output) else { return recipe.emit_with_flag(e, dst, flag, &args) };
        let (rounding, overflow) = (mode.rounding(format), mode.overflow(format));
        if (rounding, overflow) != (Rounding::NearestEven, Overflow::Escape) && rounds(self.name) {
            self.emit_directed(e, dst, args, format)?;
        } else if self.name.starts_with("v_div_fmas") {
            division::scaled_fma(e, recipe, dst, args, format)?;
        } else {
            recipe.emit_with_flag(e, dst, flag, &args)?;
        }

        let result = Arg::Row(dst);
        // Where there is an IEEE mode, the output modifier only works if the result need not be IEEE's.
        let scales = self.omod != 0 && (!e.info.has_ieee_mode || !mode.is_ieee() && mode.flushes_outputs(format));
        if scales {
            let factor = [1.0f32, 2.0, 4.0, 0.5][self.omod as usize % 4];
            scaling(recipe.output)?.emit(e, dst, &[result, Arg::constant(factor.to_bits())])?;
        }
        let by_mode = recipe.denormals != Denormals::Kept && mode.flushes_outputs(format);
        let flushes = by_mode || scales || recipe.denormals == Denormals::Flushed;
        if let (true, Some(flush)) = (flushes, steps::flush(e, recipe.output)) {
            flush.emit(e, dst, &[result])?;
        }
        if self.clamp {
            let nan_is_zero = mode.clamps_nan_to_zero() || !e.info.has_ieee_mode;
            clamping(e, recipe.output).emit(e, dst, &[result, Arg::constant(nan_is_zero.into())])?;
        }
        Ok(())
    }

    /// Rounds in a direction, or saturates, by way of the exact multiply-add.
    fn emit_directed(&self, e: &mut Emitter, dst: RowId, args: [Arg; 3], format: Format) -> Lowered {
        let (rounding, overflow) = (e.mode.rounding(format), e.mode.overflow(format));
        let (stem, is_legacy) = (stem(self.name), self.name.ends_with("_legacy_f32") || self.name == "v_mullit_f32");
        let compute: fn([f64; 3], Directed) -> u64 = match stem {
            "add" => |[a, b, _], it| it.fused([a, 1.0, b], 0),
            "sub" => |[a, b, _], it| it.fused([a, 1.0, if b.is_nan() { b } else { -b }], 0),
            "mul" => |[a, b, _], it| it.product(a, b, 0),
            "mullit" => |[a, b, c], it| {
                if b > f32::MIN.into() && c > 0.0 { it.product(a, b, 0) } else { f32::MIN.to_bits().into() }
            },
            "fma" => |[a, b, c], it| {
                if it.is_legacy && (a == 0.0 || b == 0.0) {
                    it.fused([c, 1.0, it.nothing()], 0)
                } else {
                    it.fused([a, b, c], 0)
                }
            },
            "mad" => |[a, b, c], it| it.fused([it.format.decode(it.format.flush(it.product(a, b, 0))), 1.0, c], 0),
            "div" => {
                |terms, it| it.fused(terms, if it.is_flagged { division::scale_back(it.format, terms[2]) } else { 0 })
            }
            "fract" => |[a, ..], it| match it.fused([a, 1.0, -a.floor()], 0) {
                bits if it.format.decode(bits) >= 1.0 => bits - 1,
                bits => bits,
            },
            "ldexp" => |[a, b, _], it| it.product(a, 1.0, b as i32),
            _ => |[a, ..], it| it.product(a, 1.0, 0),
        };
        let (kinds, dwords) = (self.recipe.inputs, self.recipe.output.dwords());
        let unsigned = self.name.ends_with("_u32") || self.name.ends_with("_u16");
        e.charge(500);
        e.effect(move |wave| {
            for lane in lanes_of(wave.exec()) {
                let values = [0, 1, 2].map(|index| {
                    let bits = args[index].lane(wave, lane, kinds[index].dwords());
                    match (kinds[index], unsigned) {
                        (Kind::Int16, true) => (bits as u16).into(),
                        (Kind::Int16, false) => (bits as i16).into(),
                        (Kind::Int32, true) => (bits as u32).into(),
                        (kind, _) => kind.format().map_or((bits as i32).into(), |format| format.decode(bits)),
                    }
                });
                let is_flagged = wave.pair(slot::VCC) >> lane & 1 != 0;
                wave.set_lane(
                    dst,
                    lane,
                    dwords,
                    compute(values, Directed { format, rounding, overflow, is_legacy, is_flagged }),
                );
            }
        });
        Ok(())
    }
}

/// What one lane's directed rounding depends on.
#[derive(Clone, Copy)]
struct Directed {
    format: Format,
    rounding: Rounding,
    overflow: Overflow,
    /// Zero times anything is zero.
    is_legacy: bool,
    /// The lane's bit of VCC.
    is_flagged: bool,
}

impl Directed {
    fn fused(self, terms: [f64; 3], scale: i32) -> u64 {
        self.format.fused(terms, scale, self.rounding, self.overflow)
    }

    /// Adding this changes nothing, not even the sign of a zero.
    fn nothing(self) -> f64 {
        if self.rounding == Rounding::Down { 0.0 } else { -0.0 }
    }

    fn product(self, a: f64, b: f64, scale: i32) -> u64 {
        if self.is_legacy && (a == 0.0 || b == 0.0) { 0 } else { self.fused([a, b, self.nothing()], scale) }
    }
}

fn stem(name: &str) -> &str {
    name.split('_').nth(1).unwrap_or_default()
}

/// Whether the rounding mode can change the result. Transcendentals, dot products and packed conversions ignore it.
fn rounds(name: &str) -> bool {
    match stem(name) {
        "cvt" => !(name.contains("_ubyte") || name.contains("_off_") || name.contains("_pk")),
        "div" => name.starts_with("v_div_fmas"),
        stem => matches!(stem, "add" | "sub" | "mul" | "mullit" | "fma" | "mad" | "ldexp" | "fract"),
    }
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

/// The output modifier, which also turns -0 into +0.
fn scaling(kind: Kind) -> Lowered<Recipe> {
    Ok(match kind {
        Kind::F16 => rare!(|a: F16, factor: f32| -> F16 { F16(a.0 * factor + 0.0) }),
        Kind::F32 => rare!(|a: f32, factor: f32| -> f32 { a * factor + 0.0 }),
        Kind::F64 => rare!(|a: f64, factor: f32| -> f64 { a * f64::from(factor) + 0.0 }),
        _ => return Err(FaultKind::Unsupported("an output modifier on a packed conversion".into())),
    })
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
