//! Turns an [`Operation`] on one lane into handlers over whole rows.

use std::marker::PhantomData;

use wavetank_num::Format;

use super::{
    rules::{General, Rule, Words},
    shortcuts::{self, Shortcut},
};
use crate::{
    ops::{
        Arg, Body, Context, Emitter, Flow, Handler, Kind, Lane, Lowered, NanOrder, NanRule, Op, Operation, Output,
        avx2_handler, hot_handler, lane_handler, plain_handler, vector_handler,
    },
    simd::{Level, Simd, VectorLevel, has_nan, mask_to_row, nan_lanes, row_to_mask, store_row},
    wave::{Row, RowId, Slot, Wave, lanes_of, slot},
};

/// A form says which sources a handler takes from scalars. These are its bits.
pub(super) const A: u8 = 1;
pub(super) const B: u8 = 2;
pub(super) const C: u8 = 4;

/// One source, as rows or as a scalar.
struct Source<'a> {
    low: &'a Row,
    high: &'a Row,
    scalar: u64,
}

impl<'a> Source<'a> {
    #[inline(always)]
    fn new<T: Lane>(wave: &'a Wave, op: &Op, index: usize, is_scalar: bool) -> Self {
        let zero = &Row::ZERO;
        let dwords = T::KIND.dwords();
        if is_scalar || matches!(T::KIND, Kind::None | Kind::Mask) {
            let wide = dwords == 2 || matches!(T::KIND, Kind::Mask);
            let scalar = if wide { wave.read_pair(op.scalar(index)) } else { wave.read(op.scalar(index)).into() };
            return Self { low: zero, high: zero, scalar };
        }
        let high = if dwords == 2 { wave.row(op.src[index] + 1) } else { zero };
        Self { low: wave.row(op.src[index]), high, scalar: 0 }
    }

    #[inline(always)]
    fn lane<T: Lane>(&self, lane: usize, is_scalar: bool) -> T {
        if is_scalar { T::from_raw(self.scalar) } else { T::from_words(self.low[lane], self.high[lane]) }
    }
}

struct WholeRows<F, const FORM: u8>(PhantomData<F>);

impl<F: Operation, const FORM: u8> Body for WholeRows<F, FORM> {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, _: &mut Context) -> Flow {
        let exec = wave.exec();
        let a = Source::new::<F::A>(wave, op, 0, FORM & A != 0);
        let b = Source::new::<F::B>(wave, op, 1, FORM & B != 0);
        let c = Source::new::<F::C>(wave, op, 2, FORM & C != 0);
        let mask;
        let c = if const { matches!(F::C::KIND, Kind::Mask) } {
            mask = mask_to_row::<V>(c.scalar);
            Source { low: &mask, ..c }
        } else {
            c
        };
        let mut low = Row::ZERO;
        let mut high = Row::ZERO;
        let mut flags = Row::ZERO;
        let mut nans = Row::ZERO;
        for lane in 0..V::LANES {
            let a = a.lane(lane, FORM & A != 0);
            let b = b.lane(lane, FORM & B != 0);
            let c = c.lane(lane, FORM & C != 0);
            let (value, flag) = F::apply(a, b, c).split();
            [low[lane], high[lane]] = value.words();
            flags[lane] = u32::from(flag).wrapping_neg();
            nans[lane] = u32::from(value.is_nan()).wrapping_neg();
        }
        let made_nan = match F::OUTPUT {
            Kind::F32 => has_nan::<V>(&low) && nan_lanes::<V>(&low) & exec != 0,
            Kind::F16 | Kind::F64 => row_to_mask::<V>(&nans) & exec != 0,
            _ => false,
        };
        if made_nan {
            by_lane::<F>(wave, op);
            return Flow::Next;
        }
        if const { F::OUTPUT.dwords() >= 1 } {
            store_row::<V>(wave.row_mut(op.dst), &low, exec);
        }
        if const { F::OUTPUT.dwords() == 2 } {
            store_row::<V>(wave.row_mut(op.dst + 1), &high, exec);
        }
        if F::Out::HAS_FLAG {
            wave.set_mask(op.aux, row_to_mask::<V>(&flags) & exec);
        }
        Flow::Next
    }
}

struct ByLane<F>(PhantomData<F>);

impl<F: Operation> Body for ByLane<F> {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, _: &mut Context) -> Flow {
        by_lane::<F>(wave, op);
        Flow::Next
    }
}

/// The definition of every operation.
#[cold]
#[inline(never)]
fn by_lane<F: Operation>(wave: &mut Wave, op: &Op) {
    each_lane(wave, op, F::INPUTS, F::OUTPUT, F::Out::HAS_FLAG, |[a, b, c]| {
        let (value, flag) = F::apply(Lane::from_raw(a), Lane::from_raw(b), Lane::from_raw(c)).split();
        ((!value.is_nan()).then(|| value.raw()), flag)
    });
}

/// From the bits of the sources to those of the result, unless it is a NaN, and the flag.
type OnBits = fn([u64; 3]) -> (Option<u64>, bool);

#[inline(never)]
fn each_lane(wave: &mut Wave, op: &Op, inputs: [Kind; 3], output: Kind, has_flag: bool, apply: OnBits) {
    let mut flags = 0;
    for lane in lanes_of(wave.exec()) {
        let raw = [0, 1, 2].map(|index| match inputs[index] {
            Kind::None => 0,
            Kind::Mask => wave.read_pair(op.scalar(index)) >> lane & 1,
            _ if op.form >> index & 1 != 0 => wave.read_pair(op.scalar(index)),
            kind => wave.lane(op.src[index], lane, kind.dwords()),
        });
        let (bits, flag) = apply(raw);
        if output != Kind::None {
            let nan = || op.nans.result(inputs, raw, output.format().unwrap_or(Format::F32));
            wave.set_lane(op.dst, lane, output.dwords(), bits.unwrap_or_else(nan));
        }
        flags |= u64::from(flag) << lane;
    }
    if has_flag {
        wave.set_mask(op.aux, flags);
    }
}

/// How an operation treats denormals.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Denormals {
    ByMode,
    Flushed,
    Kept,
    InputsKept,
    /// The result is one of the sources, so only they are flushed.
    OutputKept,
    /// Only the first two sources are flushed.
    QuotientKept,
}

/// The handlers of one operation, and its signature.
#[derive(Clone, Copy)]
pub(super) struct Recipe {
    /// Indexed by form.
    forms: [Option<Handler>; 8],
    /// For a rare operation, whose forms go lane by lane: a handler of whole rows, which needs AVX2.
    with_avx2: Option<Handler>,
    cost: u32,
    pub inputs: [Kind; 3],
    pub output: Kind,
    pub has_flag: bool,
    pub denormals: Denormals,
    nan_order: NanOrder,
    /// A signalling NaN is made quiet even outside IEEE mode.
    always_quiets: bool,
    rule: Option<Rule>,
    shortcut: Option<Shortcut>,
}

impl Recipe {
    #[inline(never)]
    fn new(run: Handler, is_by_lane: bool, inputs: [Kind; 3], output: Kind, has_flag: bool) -> Self {
        let mut forms = [is_by_lane.then_some(run); 8];
        forms[0] = Some(run);
        let cost = if is_by_lane { 20 } else { 1 };
        Self {
            forms,
            with_avx2: None,
            cost,
            inputs,
            output,
            has_flag,
            denormals: Denormals::ByMode,
            nan_order: NanOrder::Sources,
            always_quiets: false,
            rule: None,
            shortcut: None,
        }
    }

    pub fn whole_rows<F: Operation>(level: Level) -> Self {
        Self::new(lane_handler::<WholeRows<F, 0>>(level), false, F::INPUTS, F::OUTPUT, F::Out::HAS_FLAG)
    }

    /// For a costly operation that has no rule for the compiler.
    pub fn hot<F: Operation>(level: Level) -> Self {
        Self::new(hot_handler::<WholeRows<F, 0>>(level), false, F::INPUTS, F::OUTPUT, F::Out::HAS_FLAG)
    }

    pub fn rare<F: Operation>() -> Self {
        let by_lane = Self::new(plain_handler::<ByLane<F>>(), true, F::INPUTS, F::OUTPUT, F::Out::HAS_FLAG);
        Self { with_avx2: avx2_handler::<WholeRows<F, 0>>(), ..by_lane }
    }

    pub fn with_form<F: Operation, const FORM: u8>(mut self, level: Level) -> Self {
        self.forms[usize::from(FORM)] = vector_handler::<WholeRows<F, FORM>>(level);
        self
    }

    /// A move, which takes a scalar at every level, because it is what spreads scalars for the other operations.
    pub fn spreading<F: Operation>(level: Level) -> Self {
        let mut recipe = Self::whole_rows::<F>(level);
        recipe.forms[usize::from(A)] = Some(lane_handler::<WholeRows<F, A>>(level));
        recipe
    }

    pub fn denormals(self, denormals: Denormals) -> Self {
        Self { denormals, ..self }
    }

    pub fn nan_order(self, nan_order: NanOrder) -> Self {
        Self { nan_order, ..self }
    }

    pub fn always_quieting(self) -> Self {
        Self { always_quiets: true, ..self }
    }

    /// Which NaN it gives in the current mode.
    pub fn nan_rule(&self, e: &Emitter) -> NanRule {
        NanRule { order: self.nan_order, keeps_signalling: !self.always_quiets && !e.quiets_nans() }
    }

    /// The same, with a rule for the compiler that makes a dword of dwords.
    pub fn compiled_as(self, rule: Words) -> Self {
        self.with_rule(Rule::Words(rule))
    }

    /// The same, if there is a rule.
    pub fn compiled_if(self, rule: Option<Words>) -> Self {
        rule.map_or(self, |rule| self.compiled_as(rule))
    }

    /// The same, with a rule that sees 64-bit sources and lane masks.
    pub fn compiled_wide(self, rule: General) -> Self {
        self.with_rule(Rule::General(rule))
    }

    pub fn with_shortcut(self, shortcut: Option<Shortcut>) -> Self {
        Self { shortcut, ..self }
    }

    pub fn with_rule(self, rule: Rule) -> Self {
        Self { rule: Some(rule), ..self }
    }

    /// Computes the active lanes of `dst`, and any flag into `flag`. No mode or modifier applies.
    pub fn emit_with_flag(&self, e: &mut Emitter, dst: RowId, flag: Slot, args: &[Arg]) -> Lowered {
        let is_data = |index: usize| !matches!(self.inputs[index], Kind::None | Kind::Mask);
        let is_scalar = |index: usize| is_data(index) && matches!(args[index], Arg::Scalar(_));
        let scalars: u8 = (0..args.len()).filter(|&index| is_scalar(index)).map(|index| 1 << index).sum();
        let forms = match self.with_avx2.filter(|_| e.level.vector >= VectorLevel::Avx2) {
            Some(whole_rows) => std::array::from_fn(|form| (form == 0).then_some(whole_rows)),
            None => self.forms,
        };
        let (form, run) = (0..8u8)
            .filter_map(|form| Some((form, forms[usize::from(form)].filter(|_| form & !scalars == 0)?)))
            .max_by_key(|(form, _)| form.count_ones())
            .expect("every recipe takes rows");
        let mut op = Op { dst, aux: flag, form, nans: self.nan_rule(e), ..Op::new(run) };
        for (index, &arg) in args.iter().enumerate() {
            match arg {
                Arg::Scalar(scalar) if !is_data(index) || form >> index & 1 != 0 => op = op.with_scalar(index, scalar),
                _ => op.src[index] = super::steps::in_rows(e, arg, self.inputs[index].dwords())?,
            }
        }
        e.charge(self.cost);
        let Self { rule, shortcut, inputs, output, .. } = *self;
        match shortcut {
            Some(shortcut) => {
                e.push(op.with_detail(shortcut.domains));
                e.sample_with(shortcuts::sample);
            }
            None => e.push(op),
        }
        if rule.is_some() || shortcut.is_some() {
            e.compile_as(move |segment, op| Rule::apply(rule, shortcut, segment, op, inputs, output));
        }
        if flag == slot::EXEC {
            e.watch_next();
        }
        Ok(())
    }

    pub fn emit(&self, e: &mut Emitter, dst: RowId, args: &[Arg]) -> Lowered {
        self.emit_with_flag(e, dst, slot::SINK, args)
    }

    /// Computes into a temporary.
    pub fn value(&self, e: &mut Emitter, args: &[Arg]) -> Lowered<Arg> {
        let dst = e.temporary(self.output.dwords())?;
        self.emit(e, dst, args).map(|()| Arg::Row(dst))
    }
}

/// A vectorised [`Recipe`]. The brackets list the forms that are frequent enough for a handler of their own; for the
/// others, scalars are first spread over a row.
macro_rules! rows {
    ($level:expr, [$($form:expr),*] $($closure:tt)*) => {{
        $crate::ops::operation!(F = $($closure)*);
        $crate::vector::recipe::Recipe::whole_rows::<F>($level)$(.with_form::<F, { $form }>($level))*
    }};
    ($level:expr, $($closure:tt)*) => {
        $crate::vector::recipe::rows!($level, [] $($closure)*)
    };
}

/// A [`Recipe`] for a rare operation. To save build time, it is vectorised for one level and one form.
macro_rules! rare {
    ($($closure:tt)*) => {{
        $crate::ops::operation!(F = $($closure)*);
        $crate::vector::recipe::Recipe::rare::<F>()
    }};
}

pub(super) use {rare, rows};
