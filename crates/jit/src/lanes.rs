//! Sixteen lanes of 32 bits, and masks over them. Integer work on lanes that are all alike is done once, as an [`Int`].

use std::ops;

use iced_x86::Code as Opcode;

use crate::{
    Builder, Condition, Int,
    graph::{Class, Id, Instruction, Operation},
    int::{IntOperation, Shortcut, operators},
};

/// A comparison of floats, by its x86 number.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum FloatTest {
    Equal = 0,
    Less = 0x11,
    AtMost = 0x12,
    Unordered = 3,
    NotEqual = 4,
    NotLess = 0x15,
    NotAtMost = 0x16,
    Ordered = 7,
    EqualOrUnordered = 8,
    LessOrGreater = 0xc,
}

/// Sixteen lanes. Where a float operation gives NaN, that is its first NaN source made quiet, or else `0xffc00000`.
#[derive(Clone, Copy)]
pub struct Lanes<'a> {
    builder: &'a Builder,
    pub(crate) id: Id,
}

/// A bit for each of sixteen lanes.
#[derive(Clone, Copy)]
pub struct Mask<'a> {
    builder: &'a Builder,
    pub(crate) id: Id,
}

impl PartialEq for Lanes<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

fn instruction(opcode: Opcode, immediate: Option<u8>) -> Instruction {
    Instruction { opcode, immediate, broadcasts: true }
}

impl Builder {
    /// Constant lanes.
    pub fn table(&self, lane: impl Fn(u32) -> u32) -> Lanes<'_> {
        let table = std::array::from_fn(|index| lane(index as u32));
        if table == [table[0]; 16] {
            return self.word(table[0]).splat();
        }
        Lanes::new(self, self.table_of(table), &[])
    }
}

impl<'a> Int<'a> {
    /// The low word in every lane.
    pub fn splat(self) -> Lanes<'a> {
        let word = self.low();
        match word.constant() {
            Some(value) => Lanes::new(self.builder, Operation::Constant(value), &[]),
            None => Lanes::new(self.builder, Operation::Splat, &[word.id]),
        }
    }

    /// The `index`th sixteen bits.
    pub fn mask(self, index: usize) -> Mask<'a> {
        match self.constant() {
            Some(bits) => Mask::new(self.builder, Operation::Constant(bits >> (16 * index) & 0xffff), &[]),
            None => Mask::new(self.builder, Operation::MaskOf(index as u8), &[self.id]),
        }
    }
}

impl<'a> Lanes<'a> {
    pub(crate) fn new(builder: &'a Builder, operation: Operation, sources: &[Id]) -> Self {
        Self { builder, id: builder.add(operation, Class::Lanes, sources) }
    }

    /// A constant in every lane.
    pub fn like(self, value: u32) -> Self {
        self.builder.word(value).splat()
    }

    /// The value of every lane, if they are known to be alike.
    pub fn uniform(self) -> Option<Int<'a>> {
        let node = self.builder.node(self.id);
        match node.operation {
            Operation::Constant(value) => Some(self.builder.word(value as u32)),
            Operation::Splat => Some(Int::of(self.builder, node.sources[0])),
            _ => None,
        }
    }

    /// The value of every lane, if that is known.
    pub fn constant(self) -> Option<u32> {
        self.uniform()?.constant().map(|value| value as u32)
    }

    /// The value of each lane, if all are known.
    pub fn known(self) -> Option<[u32; 16]> {
        match self.builder.node(self.id).operation {
            Operation::Constant(value) => Some([value as u32; 16]),
            Operation::Table(index) => Some(self.builder.0.borrow().tables[index as usize]),
            _ => None,
        }
    }

    /// `operation` on each lane of two sources, if those are known.
    fn folded(self, other: Self, operation: impl Fn(u32, u32) -> u32) -> Option<Self> {
        let [a, b] = [self.known()?, other.known()?];
        Some(self.builder.table(|lane| operation(a[lane as usize], b[lane as usize])))
    }

    /// The same for a test.
    fn folded_test(self, other: Self, test: impl Fn(u32, u32) -> bool) -> Option<Mask<'a>> {
        let [a, b] = [self.known()?, other.known()?];
        Some(self.builder.word((0..16).map(|lane| u32::from(test(a[lane], b[lane])) << lane).sum()).mask(0))
    }

    /// The first lane.
    pub fn first(self) -> Int<'a> {
        let known = self.uniform().or_else(|| Some(self.builder.word(self.known()?[0])));
        known.unwrap_or_else(|| Int::new(self.builder, Operation::FirstLane, false, &[self.id]))
    }

    /// The first lane in every lane.
    pub fn splat_first(self) -> Self {
        if self.uniform().is_some() || self.known().is_some() {
            return self.first().splat();
        }
        Self::new(self.builder, Operation::SplatFirst, &[self.id])
    }

    fn unary(self, opcode: Opcode, immediate: Option<u8>) -> Self {
        Self::new(self.builder, Operation::Vector(instruction(opcode, immediate)), &[self.id])
    }

    fn binary(self, opcode: Opcode, other: Self) -> Self {
        Self::new(self.builder, Operation::Vector(instruction(opcode, None)), &[self.id, other.id])
    }

    fn accumulate(self, opcode: Opcode, immediate: Option<u8>, second: Self, third: Self) -> Self {
        Self::new(self.builder, Operation::Accumulate(instruction(opcode, immediate)), &[self.id, second.id, third.id])
    }

    fn test(self, opcode: Opcode, immediate: Option<u8>, other: Self) -> Mask<'a> {
        Mask::new(self.builder, Operation::Vector(instruction(opcode, immediate)), &[self.id, other.id])
    }

    fn combine(self, operation: IntOperation, other: Self) -> Self {
        if let (Some(a), Some(b)) = (self.uniform(), other.uniform()) {
            return a.combine(operation, b).splat();
        }
        if let Some(known) = self.folded(other, |a, b| operation.apply(a.into(), b.into(), 32) as u32) {
            return known;
        }
        let (a, b) = if operation.commutes() && self.uniform().is_some() { (other, self) } else { (self, other) };
        match operation.shortcut(a.constant().map(u64::from), b.constant().map(u64::from), 32) {
            Some(Shortcut::First) => return a,
            Some(Shortcut::Second) => return b,
            None => {}
        }
        let shift = |by_constant, by_lane| match b.constant() {
            Some(count) => a.unary(by_constant, Some(count as u8 % 32)),
            None => a.binary(by_lane, b & 31),
        };
        match operation {
            IntOperation::Add => a.binary(Opcode::EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32, b),
            IntOperation::Subtract => a.binary(Opcode::EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32, b),
            IntOperation::Multiply => a.binary(Opcode::EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32, b),
            IntOperation::And => a.binary(Opcode::EVEX_Vpandd_zmm_k1z_zmm_zmmm512b32, b),
            IntOperation::Or => a.binary(Opcode::EVEX_Vpord_zmm_k1z_zmm_zmmm512b32, b),
            IntOperation::Xor => a.binary(Opcode::EVEX_Vpxord_zmm_k1z_zmm_zmmm512b32, b),
            IntOperation::ShiftLeft => {
                shift(Opcode::EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8, Opcode::EVEX_Vpsllvd_zmm_k1z_zmm_zmmm512b32)
            }
            IntOperation::ShiftRight => {
                shift(Opcode::EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8, Opcode::EVEX_Vpsrlvd_zmm_k1z_zmm_zmmm512b32)
            }
            IntOperation::ShiftRightSigned => {
                shift(Opcode::EVEX_Vpsrad_zmm_k1z_zmmm512b32_imm8, Opcode::EVEX_Vpsravd_zmm_k1z_zmm_zmmm512b32)
            }
            IntOperation::Deposit => unreachable!("lanes have no such operator"),
        }
    }

    /// Shifts right, filling with the sign.
    pub fn shift_signed(self, count: Self) -> Self {
        self.combine(IntOperation::ShiftRightSigned, count)
    }

    /// Any function of three bits. This is the top bit of the index into `table`.
    pub fn logic(self, second: Self, third: Self, table: u8) -> Self {
        if let [Some(a), Some(b), Some(c)] = [self, second, third].map(Self::known) {
            return self.builder.table(|lane| {
                let literal =
                    |values: [u32; 16], is_set: u8| values[lane as usize] ^ u32::from(is_set & 1).wrapping_sub(1);
                let terms = (0..8).filter(|row| table >> row & 1 != 0);
                terms.fold(0, |all, row| all | literal(a, row >> 2) & literal(b, row >> 1) & literal(c, row))
            });
        }
        self.accumulate(Opcode::EVEX_Vpternlogd_zmm_k1z_zmm_zmmm512b32_imm8, Some(table), second, third)
    }

    /// The lesser or the greater integer.
    pub fn extreme(self, other: Self, is_greater: bool, is_signed: bool) -> Self {
        let is_less = |a: u32, b: u32| if is_signed { (a as i32) < b as i32 } else { a < b };
        if let Some(known) = self.folded(other, |a, b| if is_less(a, b) == is_greater { b } else { a }) {
            return known;
        }
        let opcodes = [
            [Opcode::EVEX_Vpminud_zmm_k1z_zmm_zmmm512b32, Opcode::EVEX_Vpminsd_zmm_k1z_zmm_zmmm512b32],
            [Opcode::EVEX_Vpmaxud_zmm_k1z_zmm_zmmm512b32, Opcode::EVEX_Vpmaxsd_zmm_k1z_zmm_zmmm512b32],
        ];
        self.binary(opcodes[usize::from(is_greater)][usize::from(is_signed)], other)
    }

    /// The high word of the product.
    pub fn multiply_high(self, other: Self, is_signed: bool) -> Self {
        const ODD_LANES: u8 = 0xf5;
        let opcodes = [Opcode::EVEX_Vpmuludq_zmm_k1z_zmm_zmmm512b64, Opcode::EVEX_Vpmuldq_zmm_k1z_zmm_zmmm512b64];
        let multiply = Instruction { broadcasts: false, ..instruction(opcodes[usize::from(is_signed)], None) };
        let product = |a: Self, b: Self| Self::new(self.builder, Operation::Vector(multiply), &[a.id, b.id]);
        let odd = |lanes: Self| match lanes.uniform() {
            Some(_) => lanes,
            None => lanes.unary(Opcode::EVEX_Vpshufd_zmm_k1z_zmmm512b32_imm8, Some(ODD_LANES)),
        };
        product(self, other).pick(product(odd(self), odd(other)), |lane| lane % 2 * 16 + (lane | 1))
    }

    /// For each lane, the one that `source` names among these and then `high`.
    pub fn pick(self, high: Self, source: impl Fn(u32) -> u32) -> Self {
        self.pick_by(high, self.builder.table(source))
    }

    /// The same, by the low five bits of `sources`.
    pub fn pick_by(self, high: Self, sources: Self) -> Self {
        if self == high && self.uniform().is_some() {
            return self;
        }
        if let [Some(low), Some(high), Some(sources)] = [self, high, sources].map(Self::known) {
            return self.builder.table(|lane| [low, high].as_flattened()[sources[lane as usize] as usize % 32]);
        }
        self.accumulate(Opcode::EVEX_Vpermt2d_zmm_k1z_zmm_zmmm512b32, None, sources, high)
    }

    /// For each byte of `places`, the byte of the same lane with that number, or zero if its top bit is set.
    pub fn bytes_at(self, places: Self) -> Self {
        let shuffle = Instruction { broadcasts: false, ..instruction(Opcode::EVEX_Vpshufb_zmm_k1z_zmm_zmmm512, None) };
        let in_four_lanes = places | self.builder.table(|lane| lane % 4 * 0x0404_0404);
        Self::new(self.builder, Operation::Vector(shuffle), &[self.id, in_four_lanes.id])
    }

    /// Compares integers.
    pub fn is(self, condition: Condition, other: Self) -> Mask<'a> {
        let [a, b] = if self == other { [self.like(0); 2] } else { [self, other] };
        if let Some(known) = a.folded_test(b, |a, b| condition.holds(a.into(), b.into(), false)) {
            return known;
        }
        let opcode = if condition as u8 >= Condition::Less as u8 {
            Opcode::EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8
        } else {
            Opcode::EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8
        };
        self.test(opcode, Some([0, 4, 1, 5, 6, 2, 1, 5, 6, 2][condition as usize]), other)
    }

    /// The lanes that share no bit with `bits`.
    pub fn lacks(self, bits: u32) -> Mask<'a> {
        match self.known() {
            Some(_) => (self & bits).is(Condition::Equal, self.like(0)),
            None => self.test(Opcode::EVEX_Vptestnmd_kr_k1_zmm_zmmm512b32, None, self.like(bits)),
        }
    }

    /// Compares floats.
    pub fn float_is(self, test: FloatTest, other: Self) -> Mask<'a> {
        self.test(Opcode::EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae, Some(test as u8), other)
    }

    /// What it is in the lanes of `mask`.
    pub fn within(self, mask: Mask<'a>) -> Self {
        self.blended_by(mask, 1)
    }

    /// Two values among whose lanes each of its own is, if it only moves lanes.
    pub fn chosen_from(self) -> Option<[Self; 2]> {
        let node = self.builder.node(self.id);
        let sources = match node.operation {
            Operation::Blend => [1, 2],
            Operation::Accumulate(it) if it.opcode == Opcode::EVEX_Vpermt2d_zmm_k1z_zmm_zmmm512b32 => [0, 2],
            _ => return None,
        };
        Some(sources.map(|source| Self { id: node.sources[source], ..self }))
    }

    fn blended_by(self, mask: Mask<'a>, source: usize) -> Self {
        let node = self.builder.node(self.id);
        let is_blend = node.operation == Operation::Blend && node.sources[0] == mask.id;
        if is_blend { Self { id: node.sources[source], ..self } } else { self }
    }
}

#[allow(missing_docs)]
impl Lanes<'_> {
    pub fn float_add(self, other: Self) -> Self {
        self.binary(Opcode::EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er, other)
    }

    pub fn float_subtract(self, other: Self) -> Self {
        self.binary(Opcode::EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er, other)
    }

    pub fn float_multiply(self, other: Self) -> Self {
        self.binary(Opcode::EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er, other)
    }

    pub fn float_divide(self, other: Self) -> Self {
        self.binary(Opcode::EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er, other)
    }

    pub fn multiply_add(self, factor: Self, addend: Self) -> Self {
        addend.accumulate(Opcode::EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er, None, self, factor)
    }

    /// Times two to the power of a whole float.
    pub fn scale(self, exponent: Self) -> Self {
        self.binary(Opcode::EVEX_Vscalefps_zmm_k1z_zmm_zmmm512b32_er, exponent)
    }

    pub fn square_root(self) -> Self {
        self.unary(Opcode::EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er, None)
    }

    /// To a whole number: 0 is to the nearest, 1 down, 2 up and 3 toward zero.
    pub fn round(self, direction: u8) -> Self {
        self.unary(Opcode::EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae, Some(direction))
    }

    /// IEEE 754-2008's minimum or maximum, with -0 below +0. Which NaN it gives is not specified.
    pub fn float_extreme(self, other: Self, is_greater: bool) -> Self {
        let range = instruction(Opcode::EVEX_Vrangeps_zmm_k1z_zmm_zmmm512b32_imm8_sae, Some(4 | u8::from(is_greater)));
        Self::new(self.builder, Operation::Vector(range), &[self.id, other.id])
    }

    /// The same where neither is a NaN, which is quicker in AVX2.
    pub fn number_extreme(self, other: Self, is_greater: bool) -> Self {
        let opcodes = [Opcode::EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae, Opcode::EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae];
        let opcode = opcodes[usize::from(is_greater)];
        // Of two zeros, these instructions give the second.
        match is_greater {
            _ if self == other => self,
            true => self.binary(opcode, other) & other.binary(opcode, self),
            false => self.binary(opcode, other) | other.binary(opcode, self),
        }
    }

    pub fn to_float(self, is_signed: bool) -> Self {
        let opcodes = [Opcode::EVEX_Vcvtudq2ps_zmm_k1z_zmmm512b32_er, Opcode::EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er];
        self.unary(opcodes[usize::from(is_signed)], None)
    }

    /// Toward zero. What does not fit gives the least signed or the greatest unsigned integer.
    pub fn to_integer(self, is_signed: bool) -> Self {
        let opcodes = [Opcode::EVEX_Vcvttps2udq_zmm_k1z_zmmm512b32_sae, Opcode::EVEX_Vcvttps2dq_zmm_k1z_zmmm512b32_sae];
        self.unary(opcodes[usize::from(is_signed)], None)
    }

    /// Rounds to f16, in the low half of each lane.
    pub fn to_halves(self) -> Self {
        Self::new(self.builder, Operation::ToHalves, &[self.id])
    }

    pub fn halves_widened(self) -> Self {
        Self::new(self.builder, Operation::FromHalves, &[self.id])
    }
}

operators!(Lanes, u32);

impl<'a> Mask<'a> {
    fn new(builder: &'a Builder, operation: Operation, sources: &[Id]) -> Self {
        Self { builder, id: builder.add(operation, Class::Mask, sources) }
    }

    /// Its bits, if they are known.
    pub fn constant(self) -> Option<u16> {
        if let Operation::Constant(bits) = self.builder.node(self.id).operation { Some(bits as u16) } else { None }
    }

    /// `set` in its lanes, and `clear` in the others.
    pub fn choose(self, set: Lanes<'a>, clear: Lanes<'a>) -> Lanes<'a> {
        let set = set.within(self);
        let clear = clear.blended_by(self, 2);
        match self.constant() {
            Some(0) => clear,
            Some(u16::MAX) => set,
            _ if set == clear => set,
            Some(bits) if let (Some(set), Some(clear)) = (set.known(), clear.known()) => {
                self.builder.table(|lane| if bits >> lane & 1 != 0 { set } else { clear }[lane as usize])
            }
            _ => Lanes::new(self.builder, Operation::Blend, &[self.id, set.id, clear.id]),
        }
    }

    /// The bits of one, two or four masks, lowest first. Four make a wide integer.
    pub fn bits(masks: &[Self]) -> Int<'a> {
        let builder = masks[0].builder;
        let is_wide = masks.len() == 4;
        let known = masks.iter().rev().try_fold(0, |bits, mask| Some(bits << 16 | u64::from(mask.constant()?)));
        if let Some(bits) = known {
            return Int::new(builder, Operation::Constant(bits), is_wide, &[]);
        }
        let join = |opcode, low: Self, high: Self| Self::new(builder, Operation::Masks(opcode), &[high.id, low.id]);
        let pair = |first: usize| join(Opcode::VEX_Kunpckwd_kr_kr_kr, masks[first], masks[first + 1]);
        let (opcode, whole) = match masks.len() {
            1 => (Opcode::VEX_Kmovw_r32_kr, masks[0]),
            2 => (Opcode::VEX_Kmovd_r32_kr, pair(0)),
            _ => (Opcode::VEX_Kmovq_r64_kr, join(Opcode::VEX_Kunpckdq_kr_kr_kr, pair(0), pair(2))),
        };
        Int::new(builder, Operation::MaskToInt(opcode), is_wide, &[whole.id])
    }

    /// `neutral` is the constant that leaves the other source as it is.
    fn combine(self, opcode: Opcode, neutral: u16, other: Self) -> Self {
        match (self.constant(), other.constant()) {
            (Some(bits), _) if bits == neutral => other,
            (_, Some(bits)) if bits == neutral => self,
            (Some(a), Some(b)) => self.builder.word(if neutral == 0 { a | b } else { a & b }.into()).mask(0),
            _ => Self::new(self.builder, Operation::Masks(opcode), &[self.id, other.id]),
        }
    }
}

impl ops::BitAnd for Mask<'_> {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        self.combine(Opcode::VEX_Kandw_kr_kr_kr, u16::MAX, other)
    }
}

impl ops::Not for Mask<'_> {
    type Output = Self;

    fn not(self) -> Self {
        if let Some(bits) = self.constant() {
            return self.builder.word((!bits).into()).mask(0);
        }
        Self::new(
            self.builder,
            Operation::Masks(Opcode::VEX_Kxorw_kr_kr_kr),
            &[self.id, self.builder.word(0xffff).mask(0).id],
        )
    }
}

impl ops::BitOr for Mask<'_> {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.combine(Opcode::VEX_Korw_kr_kr_kr, 0, other)
    }
}
