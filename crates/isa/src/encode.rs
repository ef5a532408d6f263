//! Building an instruction from its operation, operands and fields.

use crate::{
    decode::Invalid,
    inst::Inst,
    layout::{Bits, Coding, Syntax},
    msb::Msbs,
    operand::{Encoding, Field, Operand, Role, Value},
    operation::Opcode,
    register,
    table::{self, OperandSpec, Row, allow},
    target::{Target, WaveSize},
};

/// Why an instruction cannot be built.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum BuildError {
    #[error("{target} has no instruction {name:?} for waves of {} lanes", wave.lanes())]
    UnknownName { target: Target, wave: WaveSize, name: String },
    #[error("{name} has no {encoding:?} encoding")]
    NoEncoding { name: &'static str, encoding: Encoding },
    #[error("{name} has no {field:?} in the {encoding:?} encoding")]
    NoField { name: &'static str, encoding: Encoding, field: Field },
    #[error("{role:?} of {name} must be {needed} dwords wide, not {given}")]
    Width { name: &'static str, role: Role, needed: u8, given: u8 },
    #[error("{first} and {second} cannot be a pair: {problem}")]
    Pair { first: &'static str, second: &'static str, problem: &'static str },
    #[error(transparent)]
    Invalid(#[from] Invalid),
}

/// The encodings that `opcode` has, plainest first.
pub fn encodings(target: Target, wave: WaveSize, opcode: Opcode) -> impl Iterator<Item = Encoding> + use<> {
    rows_of(target, wave, opcode).iter().map(|row| row.shape().format.encoding)
}

fn rows_of(target: Target, wave: WaveSize, opcode: Opcode) -> &'static [Row] {
    table::table(target, wave).map_or(&[], |table| table.rows_of(opcode))
}

pub(crate) fn rows_named(target: Target, wave: WaveSize, name: &str) -> Result<&'static [Row], BuildError> {
    let rows = table::table(target, wave).map(|table| table.rows_named(name)).filter(|rows| !rows.is_empty());
    rows.ok_or_else(|| BuildError::UnknownName { target, wave, name: name.to_owned() })
}

fn find<K: PartialEq, V: Copy>(pairs: &[(K, V)], key: K) -> Option<V> {
    pairs.iter().find(|(known, _)| *known == key).map(|&(_, value)| value)
}

impl Inst {
    /// The instruction whose [`operands`](Self::operands) and [`fields`](Self::fields) are these.
    ///
    /// A field that is left out has the value that leaving it out of the text gives it. A buffer or scalar atomic's
    /// `Dst` may be left out too. Like decoding, this does not check rules that span operands, such as the
    /// constant bus.
    pub fn build(
        target: Target,
        wave: WaveSize,
        opcode: Opcode,
        encoding: Encoding,
        operands: &[(Role, Operand)],
        fields: &[(Field, i32)],
    ) -> Result<Self, BuildError> {
        let rows = rows_of(target, wave, opcode);
        let Some(plainest) = rows.first() else {
            return Err(BuildError::UnknownName { target, wave, name: opcode.info().name.to_owned() });
        };
        let row = rows.iter().find(|row| row.shape().format.encoding == encoding);
        let row = row.ok_or(BuildError::NoEncoding { name: plainest.name(), encoding })?;
        Self::with_fields(target, wave, row, fields)?.with_operands(operands, fields)
    }

    /// The VOPD pair of a [`Encoding::DualX`] and a [`Encoding::DualY`] instruction.
    pub fn pair(first: Self, second: Self) -> Result<Self, BuildError> {
        let refuse = |problem| Err(BuildError::Pair { first: first.name(), second: second.name(), problem });
        if (first.encoding(), second.encoding()) != (Encoding::DualX, Encoding::DualY) || first.target != second.target
        {
            return refuse("they are not a first and a second half for one GPU");
        }
        if first.shape().format.dwords != second.shape().format.dwords {
            return refuse("only one of them has the encoding with three sources");
        }
        let Some(needed) = first.needed_msbs().with(second.needed_msbs()) else {
            return refuse("their registers need different high bits");
        };
        let own_bits = |half: Self| half.word & !half.shape().ignored & half.shape().format.mask();
        let literals = [first, second].map(|half| (half.literal_dwords() > 0).then(|| half.literal()));
        if matches!(literals, [Some(a), Some(b)] if a != b) {
            return refuse("they need different literals");
        }
        let literal = u128::from(literals[0].or(literals[1]).unwrap_or(0)) << 64;
        let word = own_bits(first) | own_bits(second) | literal;
        let pair = Self { word, second: Some(second.row), msbs: Msbs(needed.bits), ..first }.sized();
        if pair.dual() == Some([first, second]) {
            Ok(pair)
        } else {
            refuse("one destination must be even and the other odd")
        }
    }

    /// The same instruction with other registers or constants, of the same widths and with the same modifiers.
    pub fn with_values(&self, values: &[(Role, Value)]) -> Result<Self, BuildError> {
        let changed = |(role, operand): (Role, Operand)| {
            (role, Operand { value: find(values, role).unwrap_or(operand.value), ..operand })
        };
        if let Some(inst) = self.renumbered(values) {
            return Ok(inst);
        }
        let operands: Vec<_> = self.operands().map(changed).collect();
        let fields: Vec<_> =
            self.fields().filter(|&(field, _)| field != Field::Offset || self.has_immediate_offset()).collect();
        Self::with_fields(self.target, self.wave, self.row, &fields)?.with_operands(&operands, &fields)
    }

    /// The quick way to [`with_values`](Self::with_values), where only the numbers of registers change.
    fn renumbered(&self, values: &[(Role, Value)]) -> Option<Self> {
        let mut inst = *self;
        for &(role, value) in values {
            let spec = self.spec(role)?;
            let old = self.written_operand(spec)?;
            let is_plain = !matches!(spec.slot.coding, Coding::Gfx9ScalarOffset { .. } | Coding::OppositeOf(_));
            let is_register = matches!(value, Value::Sgpr(_) | Value::Vgpr(_) | Value::Agpr(_));
            let new = Operand { value, ..old };
            if !is_plain || !is_register || matches!(old.value, Value::Literal(_) | Value::Literal64(_)) {
                return None;
            }
            inst.word = spec.slot.put(inst.word, register::code(self.target.info().family, value)?);
            if inst.written_operand(spec) != Some(new) || inst.operand_problem(spec, new).is_some() {
                return None;
            }
        }
        Some(inst)
    }

    /// The same instruction with `field` changed.
    pub fn with_field(&self, field: Field, value: i32) -> Result<Self, BuildError> {
        let is_kept = |other: Field| other != field && (other != Field::Offset || self.has_immediate_offset());
        let fields: Vec<_> = self.fields().filter(|&(other, _)| is_kept(other)).chain([(field, value)]).collect();
        let operands: Vec<_> = self.operands().collect();
        Self::with_fields(self.target, self.wave, self.row, &fields)?.with_operands(&operands, &fields)
    }

    /// The same instruction with another value in its literal, if it has one.
    pub fn with_literal(&self, literal: u32) -> Option<Self> {
        let format = self.shape().format;
        let word = self.word & format.mask() | u128::from(literal).checked_shl(32 * u32::from(format.dwords))?;
        (self.size == 4 * (format.dwords + 1)).then_some(Self { word, ..*self })
    }

    /// The same instruction with another value in its 64-bit literal, if it has one.
    pub fn with_wide_literal(&self, literal: u64) -> Option<Self> {
        let format = self.shape().format;
        let word = self.word & format.mask() | u128::from(literal).checked_shl(32 * u32::from(format.dwords))?;
        (self.size == 4 * (format.dwords + 2)).then_some(Self { word, ..*self })
    }

    /// The same instruction with the constant 0, instead of `s0`, in the source fields that RDNA's long encodings leave
    /// unused. LLVMs after 22 write them so.
    pub fn with_constant_in_unused_sources(&self) -> Self {
        use Encoding::*;
        let is_long = matches!(self.encoding(), E64 | E64Dpp16 | E64Dpp8 | Packed | PackedDpp16 | PackedDpp8);
        let fields = [32, 41, 50].map(|low| crate::layout::bits(low, low + 8));
        let unused = fields.into_iter().filter(|field| is_long && self.shape().ignored & field.mask() == field.mask());
        let word = unused.fold(self.word, |word, field| field.put(word, 0x80));
        if self.target.info().family == crate::target::Family::Gfx9 { *self } else { Self { word, ..*self } }
    }

    /// Appends the bytes that [`encode`](Self::encode) gives.
    pub fn encode_into(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.word.to_le_bytes()[..self.size()]);
    }

    /// The first step of building, after which it is known which operands there are. Not yet a valid instruction.
    pub(crate) fn with_fields(
        target: Target,
        wave: WaveSize,
        row: &'static Row,
        fields: &[(Field, i32)],
    ) -> Result<Self, BuildError> {
        let shape = row.shape();
        let mut word = shape.format.opcode.put(shape.template, row.code.into());
        for spec in shape.modifiers.iter().filter(|spec| spec.modifier.syntax != Syntax::Hidden) {
            word = spec.modifier.put(word, spec.modifier.default());
        }
        for &(field, value) in fields {
            let no_field = BuildError::NoField { name: row.name(), encoding: shape.format.encoding, field };
            let spec = shape.modifiers.iter().find(|spec| spec.modifier.field == field).ok_or(no_field)?;
            word = spec.modifier.put(word, value);
        }
        let kept = shape.fixed | shape.ignored;
        Ok(Self { word: word & !kept | shape.template & kept, row, second: None, target, wave, size: 0, msbs: Msbs(0) })
    }

    /// The second step: places `operands`, and reads everything back to see that it fitted.
    pub(crate) fn with_operands(
        mut self,
        operands: &[(Role, Operand)],
        fields: &[(Field, i32)],
    ) -> Result<Self, BuildError> {
        let name = self.name();
        let refuse = |role, problem| Err(Invalid::Operand { name, role, problem }.into());
        if let Some(&(role, _)) = operands.iter().find(|operand| self.spec(operand.0).is_none()) {
            return refuse(role, "does not exist");
        }
        for spec in self.shape().operands.iter().filter(|spec| !spec.allows(allow::ALIAS)) {
            let operand = find(operands, spec.role);
            if let Some(problem) = operand.and_then(|operand| self.operand_problem(spec, operand)) {
                return refuse(spec.role, problem);
            }
            let code = match operand.map(|operand| register::code(self.target.info().family, operand.value)) {
                Some(None) => return refuse(spec.role, "is not a register or inline constant of this GPU"),
                code => code.flatten(),
            };
            self.place_code(spec, code, find(fields, Field::Offset).is_some());
            operand.into_iter().for_each(|operand| self.place_modifiers(spec, operand));
        }
        let inst = self.sized();
        for spec in inst.shape().operands {
            inst.confirm(spec, find(operands, spec.role))?;
        }
        if let Some(&(field, value)) = fields.iter().find(|&&(field, value)| inst.field(field) != Some(value)) {
            return Err(Invalid::Field { name, field, value }.into());
        }
        inst.check()?;
        Ok(inst)
    }

    fn place_code(&mut self, spec: &OperandSpec, code: Option<u16>, offset_given: bool) {
        let slot = spec.slot;
        let word = self.word;
        self.word = match (slot.coding, code) {
            (Coding::Optional(off), None) => slot.put(word, off),
            (Coding::Gfx9ScalarOffset { immediate, .. }, None) => immediate.put(word, 1),
            (Coding::Gfx9ScalarOffset { separate, immediate, .. }, Some(code)) if offset_given => {
                separate.put(immediate.put(slot.put(word, code), 1), 1)
            }
            (Coding::Gfx9ScalarOffset { shared, .. }, Some(code)) => shared.put(word, code.into()),
            // A buffer's count is its `offen` and `idxen`, which are fields.
            (Coding::Counted(count), Some(code)) if count.width() == 1 => count.put(slot.put(word, code), 1),
            (Coding::OppositeOf(other), Some(code)) => other.put(slot.put(word, code), (!code).into()),
            (_, Some(code)) => slot.put(word, code),
            (_, None) => word,
        };
    }

    /// Only sets bits, since operands share some with each other and with fields.
    fn place_modifiers(&mut self, spec: &OperandSpec, operand: Operand) {
        let slot = spec.slot;
        let mut set =
            |wanted: bool, flag, bits: Bits| self.word |= if wanted && spec.allows(flag) { bits.mask() } else { 0 };
        set(operand.neg, allow::NEG, slot.neg);
        set(operand.abs, allow::ABS, slot.abs);
        set(operand.sext, allow::SEXT, slot.sext);
        set(operand.high, allow::HALF, slot.high);
        set(matches!(operand.value, Value::Agpr(_)), allow::V, slot.acc);
        if operand.high && spec.allows(allow::HALF) && slot.high.width() == 0 {
            self.word |= slot.bits.put(0, 0x80);
        }
        let format = self.shape().format;
        let with_literal = |literal: u64| self.word & format.mask() | u128::from(literal) << (32 * format.dwords);
        match operand.value {
            Value::Literal(literal) => self.word = with_literal(literal.into()),
            Value::Literal64([low, high]) => self.word = with_literal(u64::from(high) << 32 | u64::from(low)),
            Value::Vgpr(number @ register::NAMED_VECTORS..) => {
                let high_bits = (number / register::NAMED_VECTORS) as u8;
                self.msbs.0 |= self.msb_shift(spec).map_or(0, |shift| high_bits << shift);
            }
            _ => {}
        }
    }

    /// Checks that the operand of `spec` reads back as `given`.
    fn confirm(&self, spec: &OperandSpec, given: Option<Operand>) -> Result<(), BuildError> {
        let name = self.name();
        let role = spec.role;
        let problem = match (given, self.written_operand(spec)) {
            _ if given == self.written_operand(spec) || given == self.operand(role) => return Ok(()),
            (None, _) if spec.allows(allow::ALIAS) => return Ok(()),
            (None, _) => "is missing",
            (Some(_), None) => "must be off or left out, with these modifiers and operands",
            (Some(given), Some(found)) => match (given.value, found.value) {
                _ if given.dwords != found.dwords => {
                    return Err(BuildError::Width { name, role, needed: found.dwords, given: given.dwords });
                }
                (a @ (Value::Literal(_) | Value::Literal64(_)), b) if a != b => "would be a second literal",
                (Value::Vgpr(_), Value::Agpr(_)) => {
                    "must be an accumulation register, as the operand that it goes with is"
                }
                _ if spec.slot.coding == Coding::Vcc => "must be VCC in this encoding",
                (a, b) if a != b => "cannot be that register in this encoding",
                _ => "cannot have that modifier or half in this encoding",
            },
        };
        Err(Invalid::Operand { name, role, problem }.into())
    }
}
