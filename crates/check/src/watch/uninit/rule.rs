//! From an instruction to the way in which undefined bits pass through it.

use std::ops::Range;

use wavetank_engine::canonical_name;
use wavetank_isa::{Element, Encoding, Family, Field, InlineFloat, Inst, Operand, Role, Value};

use super::{
    bits::{self, Details, LENIENT, MOVE, Operation, STRICT},
    lanes::Shuffle,
    matrix::Product,
};
use crate::watch::registers::{EXEC, Id, M0, Numbering, SCC, VCC};

const SOURCES: [Role; 3] = [Role::Src0, Role::Src1, Role::Src2];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    Constant(u64),
    Register(Id),
    /// The lane's own bit of a pair of scalars.
    Mask(Id),
}

/// Some bits of one or two registers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Part {
    pub holder: Holder,
    pub shift: u32,
    pub width: u32,
    pub is_signed: bool,
}

impl Part {
    const ZERO: Self = Self::whole(Holder::Constant(0), 32);

    const fn whole(holder: Holder, width: u32) -> Self {
        Self { holder, shift: 0, width, is_signed: false }
    }

    fn register(id: Id, width: u32) -> Self {
        Self::whole(Holder::Register(id), width)
    }

    fn field(self, shift: u32, width: u32) -> Self {
        Self { shift: self.shift + shift, width, ..self }
    }

    /// One of two equal parts.
    fn half(self, is_high: bool, width: u32) -> Self {
        self.field(width * u32::from(is_high), width)
    }
}

/// How a second result follows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flag {
    /// It depends on every bit of the sources.
    Carry,
    NotZero,
}

/// One operation, done in each lane.
#[derive(Clone, Copy)]
pub struct Formula {
    pub operation: Operation,
    pub details: Details,
    pub sources: [Part; 3],
    pub dst: Part,
    /// The destination's other bits are written too.
    pub fills: bool,
    pub flag: Option<(Flag, Part)>,
}

/// The registers that a memory instruction depends on.
pub struct Transfer {
    pub address: Vec<Id>,
    pub data: Range<Id>,
    /// Where in its register a narrow value lies, and whether a load leaves the other half alone.
    pub shift: u32,
    pub keeps_half: bool,
    /// The width of the elements that it transposes.
    pub transposes: Option<u32>,
}

pub enum Rule {
    /// The results are defined, whatever the sources.
    Defines,
    /// All are worked out before any is written.
    Formulas(Vec<Formula>),
    Shuffle(Shuffle),
    Product(Box<Product>),
    Transfer(Transfer),
    /// The way that the wave takes depends on this, or only on whether it is zero.
    Branch(Part, bool),
}

struct Reader<'a> {
    inst: &'a Inst,
    numbering: Numbering,
    is_scalar: bool,
    lanes: u32,
}

impl Reader<'_> {
    fn bit(&self, field: Field, index: usize) -> bool {
        self.inst.field(field).is_some_and(|bits| bits >> index & 1 != 0)
    }

    fn holder(&self, operand: Operand) -> Holder {
        use InlineFloat::*;
        self.numbering.first(operand.value).map(Holder::Register).unwrap_or(Holder::Constant(match operand.value {
            Value::Int(value) => value as u64,
            Value::Literal(bits) => bits.into(),
            Value::Float(InvTwoPi) => 0x3e22_f983,
            Value::Float(value) => {
                let index =
                    [Half, MinusHalf, One, MinusOne, Two, MinusTwo, Four, MinusFour].iter().position(|&it| it == value);
                index.map_or(0, |index| (0x3f00_0000 + (index as u64 / 2) * 0x80_0000) | (index as u64 % 2) << 31)
            }
            _ => 0,
        }))
    }

    /// An operand's registers, whatever it selects of them.
    fn whole(&self, role: Role) -> Option<Part> {
        self.inst.operand(role).map(|operand| Part::whole(self.holder(operand), 32 * u32::from(operand.dwords.min(2))))
    }

    fn mask(&self, id: Id) -> Part {
        Part::whole(Holder::Mask(id), 1)
    }

    /// The bits of an operand that its type and the modifiers select. `index` is its bit in `op_sel`.
    fn part(&self, role: Role, index: usize) -> Option<Part> {
        use Element::*;
        let (operand, ty, mut part) = (self.inst.operand(role)?, self.inst.operand_type(role)?, self.whole(role)?);
        if let (LaneMask, Holder::Register(id), false) = (ty.element, part.holder, self.is_scalar) {
            return Some(self.mask(id));
        }
        let selection = [Some(Field::Src0Sel), Some(Field::Src1Sel), None, Some(Field::DstSel)][index];
        match selection.and_then(|field| self.inst.field(field)) {
            Some(byte @ 0..4) => part = Part { is_signed: operand.sext, ..part.field(8 * byte as u32, 8) },
            Some(word @ 4..6) => part = Part { is_signed: operand.sext, ..part.half(word == 5, 16) },
            _ if ty.packed => {}
            _ if matches!(ty.element, B16 | I16 | U16 | F16 | Bf16) => {
                part = part.half(operand.high || self.bit(Field::OpSel, index), 16);
            }
            _ if matches!(ty.element, I24 | U24) => part = Part { is_signed: ty.element == I24, ..part.field(0, 24) },
            _ => {}
        }
        Some(part)
    }

    fn formula(&self, stem: &str, suffix: &str, sources: [Part; 3], dst: Part) -> Formula {
        let is_float = matches!(suffix, "f16" | "bf16" | "f32" | "f64");
        let is_exact = !is_float && self.inst.field(Field::Clamp).unwrap_or(0) == 0;
        let [a, b, c] = sources;
        let is_reversed = stem.contains("rev") && !matches!(stem, "brev" | "bfrev");
        let (stem, mut sources) =
            if is_reversed { (stem.replace("rev", ""), [b, a, c]) } else { (stem.to_owned(), sources) };
        // The usual ways to make a constant without one.
        let cancels =
            ["xor", "xnor", "sub", "sub_co", "subb", "subb_co", "cmp_eq", "cmp_ne", "cmp_lg"].contains(&&*stem);
        if a == b && cancels && !is_float && self.inst.field(Field::DppCtrl).or(self.inst.field(Field::Dpp8)).is_none()
        {
            sources[..2].fill(Part::ZERO);
        }
        let constant = match stem.strip_prefix("lshl").and_then(|rest| rest.strip_suffix("_add")?.parse().ok()) {
            Some(shift) => shift,
            None => self.inst.field(Field::BitOp3).map_or(a.width, |table| table as u32),
        };
        let width = if self.inst.field(Field::DstSel).is_some() {
            if suffix.ends_with("16") { 16 } else { 32 }
        } else {
            dst.width
        };
        Formula {
            operation: bits::integer(&stem, self.is_scalar).filter(|_| is_exact).unwrap_or(STRICT),
            details: Details { width, is_signed: suffix.starts_with('i'), constant },
            sources,
            dst,
            fills: false,
            flag: None,
        }
    }

    fn scalar(&self, name: &str) -> Rule {
        let mask = |id| Part::register(id, self.lanes);
        let (stem, suffix) = name.rsplit_once('_').unwrap_or((name, ""));
        let (scc, dst) = (Part::register(SCC, 1), self.part(Role::Dst, 3));
        let [a, b] = [0, 1].map(|index| self.part(SOURCES[index], index));
        let (or_zero, old) = (|part: Option<Part>| part.unwrap_or(Part::ZERO), dst.unwrap_or(Part::ZERO));
        match (stem, suffix) {
            ("cbranch", "scc0" | "scc1") => return Rule::Branch(scc, true),
            ("cbranch", "vccz" | "vccnz") => return Rule::Branch(mask(VCC), true),
            ("setpc" | "swappc", _) => return Rule::Branch(or_zero(a), false),
            _ => {}
        }
        if let Some((logic, form @ ("saveexec" | "wrexec"))) = stem.rsplit_once('_') {
            let exec = Part::register(EXEC, old.width);
            let new = Formula {
                flag: Some((Flag::NotZero, scc)),
                ..self.formula(logic, suffix, [or_zero(a), exec, Part::ZERO], exec)
            };
            let saved = Formula {
                dst: old,
                flag: None,
                ..if form == "wrexec" { new } else { self.formula("mov", suffix, [exec; 3], old) }
            };
            return Rule::Formulas(vec![saved, new]);
        }
        if let Some(&[low, high, ..]) = stem.strip_prefix("pack_").map(str::as_bytes) {
            let whole = |role| or_zero(self.whole(role));
            let halves = [(Role::Src0, low, false), (Role::Src1, high, true)];
            let half = |(role, letter, is_high)| {
                self.formula(
                    "mov",
                    "b16",
                    [whole(role).half(letter == b'h', 16); 3],
                    whole(Role::Dst).half(is_high, 16),
                )
            };
            return Rule::Formulas(halves.map(half).into());
        }
        let sources = match stem {
            "sext_i32" => {
                [Part { is_signed: true, shift: 0, width: if suffix == "i8" { 8 } else { 16 }, ..or_zero(a) }; 3]
            }
            "cvt_hi_f32" => [or_zero(self.whole(Role::Src0)).half(true, 16); 3],
            "cselect" | "addc" | "subb" => [or_zero(a), or_zero(b), scc],
            "cmov" | "cmovk" => [or_zero(a), old, scc],
            "bitset0" | "bitset1" | "addk" | "mulk" => [or_zero(a), old, Part::ZERO],
            "fmac" => [or_zero(a), or_zero(b), old],
            _ => [or_zero(a), or_zero(b), or_zero(self.part(Role::Src2, 2))],
        };
        let writes_scc = self.inst.effects().writes.contains(&wavetank_isa::Register::Scc);
        let Some(target) = dst.or(writes_scc.then_some(scc)) else { return Rule::Defines };
        let carries = ["add", "sub", "min", "max"].iter().any(|part| stem.contains(part));
        let flag = (writes_scc && dst.is_some()).then_some((if carries { Flag::Carry } else { Flag::NotZero }, scc));
        let formula = self.formula(if stem == "cmovk" { "cmov" } else { stem }, suffix, sources, target);
        Rule::Formulas(vec![Formula { flag, fills: true, ..formula }])
    }

    /// The two results of a `v_pk_` instruction. `name` lacks that prefix.
    fn packed(&self, stem: &str, suffix: &str, dst: Part) -> Vec<Formula> {
        let width = dst.width / 2;
        let half = |is_high: bool| {
            let source = |index: usize| {
                let takes_high = match (is_high, self.inst.field(Field::OpSelHi)) {
                    (false, _) => self.bit(Field::OpSel, index),
                    (true, bits) => bits.is_none_or(|bits| bits >> index & 1 != 0),
                };
                let whole = self.whole(SOURCES[index]).or((index == 2 && stem == "fmac").then_some(dst));
                whole.map_or(Part::ZERO, |whole| whole.half(takes_high, width))
            };
            let own = usize::from(is_high);
            let moved = self
                .whole(SOURCES[own])
                .filter(|_| stem == "mov")
                .map(|whole| [whole.half(self.bit(Field::OpSel, own), 32); 3]);
            self.formula(stem, suffix, moved.unwrap_or([0, 1, 2].map(source)), dst.half(is_high, width))
        };
        vec![half(false), half(true)]
    }

    fn vector(&self, name: &str) -> Vec<Formula> {
        let (stem, suffix) = name.rsplit_once('_').unwrap_or((name, ""));
        let mut sources = [0, 1, 2].map(|index| self.part(SOURCES[index], index).unwrap_or(Part::ZERO));
        if stem.starts_with("cmp") {
            let targets = [self.part(Role::Dst, 3), stem.starts_with("cmpx").then(|| self.mask(EXEC))];
            let sources = if stem.ends_with("_f") || stem.ends_with("_t") || stem.ends_with("_tru") {
                [Part::ZERO; 3]
            } else {
                sources
            };
            return targets.into_iter().flatten().map(|dst| self.formula(stem, suffix, sources, dst)).collect();
        }
        let (Some(mut dst), Some(whole)) = (self.part(Role::Dst, 3), self.whole(Role::Dst)) else { return Vec::new() };
        let is_small = ["fp8", "bf8", "fp6", "bf6", "fp4", "_sr_", "cvt_pk_u8", "cvt_pkaccum", "ashr_pk", "sad_"]
            .iter()
            .any(|part| name.contains(part));
        if is_small {
            let first = self.whole(Role::Src0).unwrap_or(Part::ZERO);
            return vec![Formula {
                operation: LENIENT,
                ..self.formula("", "", [first, Part::ZERO, Part::ZERO], whole)
            }];
        } else if let Some(stem) = stem.strip_prefix("pk_") {
            return self.packed(stem, suffix, whole);
        } else if stem.starts_with("cvt_pk") || stem == "pack_b32" {
            let half = |index: usize| self.formula("", "", [sources[index]; 3], whole.half(index == 1, 16));
            return vec![half(0), half(1)];
        } else if let Some(byte) = suffix.strip_prefix("ubyte").and_then(|digit| digit.parse::<u32>().ok()) {
            let first =
                if self.inst.field(Field::Src0Sel).is_some() { Some(sources[0]) } else { self.whole(Role::Src0) };
            sources[0] = first.unwrap_or(Part::ZERO).field(8 * byte, 8);
        } else if stem.starts_with("fma_mix") {
            for (index, source) in sources.iter_mut().enumerate() {
                let whole = self.whole(SOURCES[index]).unwrap_or(Part::ZERO);
                *source =
                    if self.bit(Field::OpSelHi, index) { whole.half(self.bit(Field::OpSel, index), 16) } else { whole };
            }
            dst = if stem == "fma_mix" { whole } else { whole.half(stem == "fma_mixhi", 16) };
        } else if self.inst.operand(Role::Src2).is_none() && (stem.contains("mac") || stem.starts_with("dot")) {
            sources[2] = dst;
        }
        const PRESERVE: i32 = 2;
        let keeps_half =
            self.inst.target().info().family != Family::Gfx9 || dst.shift > 0 || stem.starts_with("fma_mix");
        let fills = self
            .inst
            .field(Field::DstUnused)
            .map_or(!keeps_half, |unused| unused != PRESERVE || self.inst.field(Field::DstSel) == Some(6));
        let flag = self.part(Role::CarryOut, 2).map(|carry| (Flag::Carry, carry));
        let formula = Formula { flag, fills, ..self.formula(stem, suffix, sources, dst) };
        if stem == "swap" || stem == "swaprel" {
            let forth = Formula { operation: MOVE, ..formula };
            return vec![forth, Formula { sources: [dst; 3], dst: sources[0], ..forth }];
        }
        vec![formula]
    }

    fn transfer(&self, name: &str) -> Transfer {
        let range = |role| self.inst.operand(role).map_or(0..0, |operand| self.numbering.range(operand));
        let mut address: Vec<_> = [Role::Addr, Role::Base, Role::ScalarOffset].into_iter().flat_map(range).collect();
        let uses_m0 = name.contains("addtid") && name.starts_with("ds_")
            || name.contains("load") && range(Role::Dst).is_empty() && !self.is_scalar;
        address.extend(uses_m0.then_some(M0));
        Transfer {
            address,
            data: range(Role::Data0),
            shift: if name.contains("d16_hi") { 16 } else { 0 },
            keeps_half: name.contains("d16") && !self.inst.target().info().register_ecc,
            transposes: name.strip_prefix("ds_read_b64_tr_b").and_then(|bits| bits.parse().ok()),
        }
    }
}

impl Rule {
    pub fn new(inst: &Inst, numbering: Numbering) -> Self {
        let is_scalar = matches!(inst.encoding(), Encoding::Scalar | Encoding::ScalarMemory);
        let reader = |inst| Reader { inst, numbering, is_scalar, lanes: inst.wave().lanes() };
        if let Some(halves) = inst.dual() {
            let of_half = |half| Reader { inst: half, ..reader(inst) }.vector(&canonical_name(half)["v_".len()..]);
            return Self::Formulas(halves.iter().flat_map(of_half).collect());
        }
        let name = &*canonical_name(inst);
        if let Some(rule) =
            Shuffle::of(inst, name).map(Self::Shuffle).or_else(|| Product::of(inst, numbering).map(Self::Product))
        {
            return rule;
        }
        match name.split_once('_') {
            Some(("s", rest)) if inst.encoding() == Encoding::Scalar => reader(inst).scalar(rest),
            Some(("v", rest)) => Self::Formulas(reader(inst).vector(rest.strip_prefix("s_").unwrap_or(rest))),
            _ => Self::Transfer(reader(inst).transfer(name)),
        }
    }
}
