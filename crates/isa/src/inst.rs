//! An instruction: its bits, and the row of the tables that says what they mean.

use std::fmt;

use crate::{
    layout::{Coding, Immediate, LITERAL, LITERAL64, Syntax, VECTOR},
    msb::Msbs,
    operand::{Element, Encoding, Field, Operand, OperandType, Role, Value},
    operation::{Class, Form, Opcode, Shuffle},
    register,
    table::{ModifierSpec, OperandSpec, Row, Shape, allow},
    target::{Target, WaveSize},
};

/// The name of a VOPD pair, which has no operands or fields of its own.
pub const DUAL: &str = "v_dual";

/// One valid instruction. Two are equal if they differ only in bits that mean nothing.
#[derive(Clone, Copy)]
pub struct Inst {
    /// The literal, if any, follows the format's dwords.
    pub(crate) word: u128,
    pub(crate) row: &'static Row,
    /// The second half, if this is a pair; `row` is then the first.
    pub(crate) second: Option<&'static Row>,
    pub(crate) target: Target,
    pub(crate) wave: WaveSize,
    pub(crate) size: u8,
    pub(crate) msbs: Msbs,
}

/// See [`Inst::key`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct InstKey(u128, usize, bool, Target, WaveSize, Msbs);

impl Inst {
    /// What it does. A VOPD pair is [`Opcode::VDual`], and each of its [halves](Self::dual) a plain operation.
    #[inline]
    pub fn opcode(&self) -> Opcode {
        if self.second.is_some() { Opcode::VDual } else { self.row.opcode }
    }

    /// LLVM's mnemonic, without an encoding suffix, for showing to people. A VOPD pair is [`DUAL`].
    #[inline]
    pub fn name(&self) -> &'static str {
        if self.second.is_some() { DUAL } else { self.row.name() }
    }

    /// The length in bytes, literal included. Each half of a pair has the pair's.
    pub fn size(&self) -> usize {
        self.size.into()
    }

    /// The GPU that it is for.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The wave size that it was decoded or built for.
    pub fn wave(&self) -> WaveSize {
        self.wave
    }

    /// How it is encoded.
    pub fn encoding(&self) -> Encoding {
        if self.second.is_some() { Encoding::Dual } else { self.shape().format.encoding }
    }

    /// The two halves of a VOPD pair.
    pub fn dual(&self) -> Option<[Self; 2]> {
        Some([self.row, self.second?].map(|row| Self { row, second: None, ..*self }))
    }

    /// The operand that plays `role`, unless there is none or it is `off`.
    pub fn operand(&self, role: Role) -> Option<Operand> {
        self.operand_of(self.spec(role)?)
    }

    #[inline]
    fn operand_of(&self, spec: &OperandSpec) -> Option<Operand> {
        let operand = self.written_operand(spec)?;
        // The mix instructions' signs are written on their sources, but are fields like any packed instruction's.
        let in_fields = (operand.neg || operand.abs) && self.field(Field::NegLo).is_some();
        Some(if in_fields { Operand { neg: false, abs: false, ..operand } } else { operand })
    }

    /// Every operand, in printed order.
    pub fn operands(&self) -> impl Iterator<Item = (Role, Operand)> {
        let specs = if self.second.is_none() { self.shape().operands } else { &[] };
        specs.iter().filter_map(|spec| Some((spec.role, self.operand_of(spec)?)))
    }

    /// What the operand that plays `role` holds.
    pub fn operand_type(&self, role: Role) -> Option<OperandType> {
        self.spec(role).filter(|spec| self.code(spec).is_some()).map(|spec| spec.ty)
    }

    /// The value of `field`, if this instruction has it in this encoding.
    pub fn field(&self, field: Field) -> Option<i32> {
        self.shape().modifiers.iter().find(|spec| spec.modifier.field == field).map(|spec| self.value(spec))
    }

    /// Every field, in printed order.
    pub fn fields(&self) -> impl Iterator<Item = (Field, i32)> {
        self.shape().modifiers.iter().map(|spec| (spec.modifier.field, self.value(spec)))
    }

    /// Where a relative branch or call goes, if the instruction is one and stands at `address`.
    pub fn branch_target(&self, address: u64) -> Option<u64> {
        if self.opcode() == Opcode::SAddPcI64 {
            let distance = match self.operand(Role::Src0)?.value {
                Value::Int(bytes) => bytes.into(),
                Value::Literal(bytes) => (bytes as i32).into(),
                Value::Literal64([low, high]) => i64::from(high) << 32 | i64::from(low),
                _ => return None,
            };
            return Some(address.wrapping_add(self.size.into()).wrapping_add_signed(distance));
        }
        let spec = self.shape().modifiers.first()?;
        let distance = || 4 + 4 * i64::from(self.value(spec) as i16);
        (spec.modifier.syntax == Syntax::Positional(Immediate::Branch)).then(|| address.wrapping_add_signed(distance()))
    }

    /// Whether it has DPP, so that its first source comes from another lane.
    pub fn has_dpp(&self) -> bool {
        use Encoding::*;
        matches!(self.encoding(), Dpp16 | Dpp8 | E64Dpp16 | E64Dpp8 | PackedDpp16 | PackedDpp8)
    }

    /// Whether it can read or write vector lanes that EXEC leaves out. `v_readfirstlane_b32` does not count, although
    /// it reads lane 0 if no lane is active.
    pub fn reaches_inactive_lanes(&self) -> bool {
        use Shuffle::*;
        match self.opcode().class() {
            Class::Matrix(_) | Class::Shuffle(Read | Write | PullInactive | OtherHalf | SwapRows | SwapHalves) => true,
            Class::Shuffle(shuffle) if shuffle.is_in_groups() => true,
            Class::SmallFloat(conversion) if conversion.has_block_scale => true,
            Class::Access(access) => access.form == Form::Transposed,
            _ => self.is_set(Field::FetchInactive),
        }
    }

    /// Whether it has a range of vector registers that must start at an even one.
    pub fn has_aligned_vectors(&self) -> bool {
        self.shape().operands.iter().any(|spec| spec.allows(allow::EVEN) && self.dwords(spec) > 1)
    }

    /// Whether it names any vector register by halves, as in `v0.l`.
    pub fn names_halves(&self) -> bool {
        self.shape().operands.iter().any(|spec| spec.allows(allow::HALF))
    }

    /// Whether it is the message that gives up the wave's vector registers.
    pub fn releases_vgprs(&self) -> bool {
        const DEALLOC_VGPRS: i32 = 3;
        self.opcode() == Opcode::SSendmsg
            && self.target.info().can_release_vgprs
            && self.field(Field::Simm16) == Some(DEALLOC_VGPRS)
    }

    /// Whether it is the trap that `llvm.trap` becomes, which does not return. Nothing need follow it.
    pub fn is_fatal_trap(&self) -> bool {
        const LLVM_TRAP: i32 = 2;
        self.opcode() == Opcode::STrap && self.field(Field::Simm16) == Some(LLVM_TRAP)
    }

    /// Whether it is a pair, or half of one, in the encoding that has room for three sources.
    pub fn is_long_pair(&self) -> bool {
        matches!(self.shape().format.encoding, Encoding::DualX | Encoding::DualY) && self.shape().format.dwords == 3
    }

    /// The barrier that it signals or waits for, unless M0 names that.
    pub fn barrier_id(&self) -> Option<i32> {
        match self.operand(Role::Src0).map(|id| id.value) {
            Some(Value::Int(id)) => Some(id.into()),
            Some(_) => None,
            None => self.field(Field::Simm16).map(|id| (id as i16).into()),
        }
    }

    /// Whether it is a load to LDS or a store from there, with no data in registers.
    pub fn goes_through_lds(&self) -> bool {
        let is_copy = |form| matches!(form, Form::ThroughLds | Form::AsyncCopy | Form::Tensor);
        self.opcode().access().is_some_and(|access| is_copy(access.form) || self.is_set(Field::Lds))
    }

    /// The instruction's bytes: for a decoded one, those that it was decoded from.
    pub fn encode(&self) -> Vec<u8> {
        self.word.to_le_bytes()[..self.size()].to_vec()
    }

    /// A cheap key for remembering what has been worked out about it. Equal instructions can have different ones.
    #[inline]
    pub fn key(&self) -> InstKey {
        InstKey(
            self.word,
            std::ptr::from_ref(self.row).addr(),
            self.second.is_some(),
            self.target,
            self.wave,
            self.msbs,
        )
    }

    #[inline]
    pub(crate) fn shape(&self) -> &'static Shape {
        self.row.shape()
    }

    pub(crate) fn spec(&self, role: Role) -> Option<&'static OperandSpec> {
        self.shape().operands.iter().find(|spec| spec.role == role && self.second.is_none())
    }

    #[inline]
    pub(crate) fn value(&self, spec: &ModifierSpec) -> i32 {
        if spec.modifier.syntax == Syntax::ScalarOffset && !self.has_immediate_offset() {
            return 0;
        }
        spec.modifier.get(self.word & !self.shape().ignored)
    }

    /// Whether a scalar access's offset bits are a number, which on gfx9 they need not be.
    pub(crate) fn has_immediate_offset(&self) -> bool {
        match self.spec(Role::ScalarOffset).map(|spec| spec.slot.coding) {
            Some(Coding::Gfx9ScalarOffset { immediate, .. }) => immediate.get(self.word) != 0,
            _ => true,
        }
    }

    pub(crate) fn is_set(&self, field: Field) -> bool {
        self.field(field).is_some_and(|value| value != 0)
    }

    fn has_base(&self) -> bool {
        self.spec(Role::Base).is_some_and(|spec| spec.slot.get(self.word).is_some())
    }

    /// Whether `spec` is absent, and not even `off` is written for it.
    #[inline]
    pub(crate) fn omits(&self, spec: &OperandSpec) -> bool {
        let format = self.shape().format;
        match (spec.role, format.encoding) {
            (Role::Dst, _) if spec.allows(allow::RETURNED) => format.returns.get(self.word) == 0,
            (Role::Dst, Encoding::Buffer | Encoding::Global | Encoding::Scratch) => self.is_set(Field::Lds),
            (Role::Base, Encoding::Flat) => !self.has_base(),
            (Role::Src1 | Role::Src2, Encoding::Tensor) => {
                format.slots[2..].iter().all(|slot| slot.get(self.word).is_none())
            }
            _ => false,
        }
    }

    /// The operand code of `spec`, if there is an operand.
    #[inline]
    pub(crate) fn code(&self, spec: &OperandSpec) -> Option<u16> {
        let absent = self.omits(spec) || matches!(spec.slot.coding, Coding::UnlessBase) && self.has_base();
        spec.slot.get(self.word).filter(|_| !absent)
    }

    /// The length of its literal: 0, 1 or 2.
    #[inline]
    pub(crate) fn literal_dwords(&self) -> u8 {
        let dwords = |spec: &OperandSpec| match spec.allows(allow::L | allow::W).then(|| spec.slot.get(self.word)) {
            Some(Some(LITERAL)) => 1,
            Some(Some(LITERAL64)) if spec.allows(allow::W) => 2,
            _ => 0,
        };
        self.shape().operands.iter().map(dwords).max().unwrap_or(0)
    }

    #[inline]
    pub(crate) fn literal(&self) -> u64 {
        self.word.checked_shr(32 * u32::from(self.shape().format.dwords)).unwrap_or(0) as u64
    }

    #[inline]
    pub(crate) fn dwords(&self, spec: &OperandSpec) -> u8 {
        match spec.slot.coding {
            _ if spec.dwords == 0 => (self.wave.lanes() / 32) as u8,
            Coding::Counted(count) => count.get(self.word).count_ones() as u8,
            Coding::GlobalAddress => 2 - u8::from(self.has_base()),
            _ if spec.ty.element == Element::F8f6f4 => {
                match self.field(if spec.role == Role::Src0 { Field::Cbsz } else { Field::Blgp }) {
                    Some(2 | 3) => spec.dwords * 3 / 4,
                    Some(4) => spec.dwords / 2,
                    _ => spec.dwords,
                }
            }
            // The status of the fetch follows the data.
            Coding::Vector if self.shape().format.encoding == Encoding::Buffer => {
                spec.dwords + u8::from(self.is_set(Field::Tfe))
            }
            _ => spec.dwords,
        }
    }

    /// The operand as it is printed. `None` if it is absent, or if its code is reserved, which decoding refuses.
    #[inline]
    pub(crate) fn written_operand(&self, spec: &OperandSpec) -> Option<Operand> {
        let slot = spec.slot;
        let mut code = self.code(spec)?;
        let is_set = |flag, bits: crate::layout::Bits| spec.allows(flag) && bits.get(self.word) != 0;
        let mut high = false;
        if spec.allows(allow::HALF) && code >= VECTOR {
            (code, high) = match slot.high.width() {
                0 => (code & !0x80, code & 0x80 != 0),
                _ => (code, slot.high.get(self.word) != 0),
            };
        }
        let value = match register::value(self.target.info().family, code, self.literal())? {
            Value::Vgpr(number) if spec.allow & (allow::V | allow::A) == allow::A => Value::Agpr(number),
            Value::Vgpr(number) if is_set(allow::A, slot.acc) => Value::Agpr(number),
            Value::Vgpr(number) if self.msbs.0 != 0 => {
                let high_bits = self.msb_shift(spec).map_or(0, |shift| self.msbs.0 >> shift & 3);
                Value::Vgpr(number + register::NAMED_VECTORS * u16::from(high_bits))
            }
            value => value,
        };
        let neg = is_set(allow::NEG, slot.neg);
        let abs = is_set(allow::ABS, slot.abs);
        let sext = is_set(allow::SEXT, slot.sext);
        Some(Operand { value, dwords: self.dwords(spec), neg, abs, sext, high })
    }
}

impl PartialEq for Inst {
    fn eq(&self, other: &Self) -> bool {
        self.target == other.target
            && self.wave == other.wave
            && self.opcode() == other.opcode()
            && self.encoding() == other.encoding()
            && self.dual() == other.dual()
            && self.operands().eq(other.operands())
            && self.fields().eq(other.fields())
    }
}

impl Eq for Inst {}

impl fmt::Debug for Inst {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Inst({}: {self})", self.target)
    }
}
