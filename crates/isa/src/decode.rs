//! From bytes to an instruction, refusing whatever has no meaning.

use std::fmt;

use crate::{
    inst::Inst,
    layout::{self, Format},
    msb::Msbs,
    operand::{Element, Encoding, Field, Operand, Role, Special, Value},
    register,
    table::{self, OperandSpec, Row, Table, allow},
    target::{Family, Target, WaveSize},
};

/// Why bytes are not an instruction.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct DecodeError {
    /// The GPU that they were decoded for.
    pub target: Target,
    /// What is wrong.
    pub cause: Invalid,
    word: u128,
    dwords: u8,
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot decode")?;
        (0..self.dwords).try_for_each(|index| write!(f, " {:08X}", (self.word >> (32 * index)) as u32))?;
        write!(f, " for {}: {}", self.target, self.cause)
    }
}

/// What makes an instruction invalid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Invalid {
    #[error("it has no waves of this size")]
    WaveSize,
    #[error("the instruction needs {needed} bytes, and the code ends after {available}")]
    Truncated { needed: u8, available: u8 },
    #[error("no instruction format starts with these bits")]
    Format,
    #[error("{0} instructions are not supported")]
    Unsupported(&'static str),
    #[error("the {format} format has no opcode {opcode}")]
    Opcode { format: &'static str, opcode: u16 },
    #[error("bit {bit} of {name} is reserved, or belongs to a modifier that it does not take")]
    Reserved { name: &'static str, bit: u8 },
    #[error("{role:?} of {name} {problem}")]
    Operand { name: &'static str, role: Role, problem: &'static str },
    #[error("{field:?} of {name} cannot be {value}")]
    Field { name: &'static str, field: Field, value: i32 },
}

/// Decodes the first instruction of `bytes`.
pub fn decode(target: Target, wave: WaveSize, bytes: &[u8]) -> Result<Inst, DecodeError> {
    let available = bytes.len().min(16);
    let word = u128::from_le_bytes(bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..available].copy_from_slice(bytes);
        padded
    }));
    let available = available as u8;
    let error = |cause, dwords: u8| DecodeError { target, cause, word, dwords: dwords.min(available / 4) };
    let table = table::table(target, wave).ok_or_else(|| error(Invalid::WaveSize, 1))?;
    let family = target.info().family;

    let mut unknown = None::<&Format>;
    for (index, _) in layout::formats(family).iter().enumerate().filter(|(_, format)| format.starts(word)) {
        match rows(table, family, index, word) {
            Ok((row, second)) => {
                let inst = Inst { word, row, second, target, wave, size: 0, msbs: Msbs(0) }.sized();
                let needed = inst.size;
                let checked =
                    if needed > available { Err(Invalid::Truncated { needed, available }) } else { inst.check() };
                return checked.map(|()| inst).map_err(|cause| error(cause, needed / 4));
            }
            // Patterns overlap. If no format has the opcode, the one with the longest pattern was meant.
            Err(format) => {
                let length = |format: &Format| (format.pattern.mask as u32).count_ones();
                unknown = unknown.filter(|best| length(best) >= length(format)).or(Some(format));
            }
        }
    }
    let refused = layout::refused(family).iter().find(|(_, pattern)| pattern.matches(word));
    Err(match (refused, unknown) {
        _ if available < 4 => error(Invalid::Truncated { needed: 4, available }, 0),
        (Some((kind, _)), _) => error(Invalid::Unsupported(kind), 2),
        (_, Some(format)) => {
            error(Invalid::Opcode { format: format.name, opcode: format.opcode.get(word) as u16 }, format.dwords)
        }
        _ => error(Invalid::Format, 1),
    })
}

/// [`decode`], but it also passes over some bits that LLVM's disassembler refuses and hardware ignores.
pub fn decode_as_executed(target: Target, wave: WaveSize, bytes: &[u8]) -> Result<Inst, DecodeError> {
    let mut buffer = [0; 16];
    let word = &mut buffer[..bytes.len().min(16)];
    word.copy_from_slice(&bytes[..word.len()]);
    loop {
        match decode(target, wave, word) {
            Err(DecodeError { cause: Invalid::Reserved { name, bit }, .. }) if is_ignored_by_hardware(name, bit) => {
                word[usize::from(bit / 8)] ^= 1 << (bit % 8);
            }
            decoded => return decoded,
        }
    }
}

fn is_ignored_by_hardware(name: &str, bit: u8) -> bool {
    let is = |prefix| name.starts_with(prefix);
    match bit {
        // Register fields that the instruction has no use for, which tinygrad's hardware tests fill.
        56..64 if is("ds_") => true,
        9..17 | 41..49 if is("v_dual_mov_b32") => true,
        // `op_sel`, `op_sel_hi` and `clamp`, in rocjitsu's captures.
        11..16 | 59 | 60 if is("v_wmma_f16_") || is("v_wmma_bf16_") => true,
        // The third bit of `neg_lo`, which rocBLAS sets on gfx1100.
        63 => is("v_wmma_i32_"),
        _ => false,
    }
}

type Rows = (&'static Row, Option<&'static Row>);

/// The row of `word` in the format with this index, and a pair's second; or else the format that lacks the opcode.
#[inline]
fn rows(table: &Table, family: Family, index: usize, word: u128) -> Result<Rows, &'static Format> {
    let formats = layout::formats(family);
    let row = |index: usize| table.row(index, formats[index].opcode.get(word)).ok_or(formats[index]);
    let is_pair = formats[index].encoding == Encoding::DualX;
    Ok((row(index)?, if is_pair { Some(row(index + 1)?) } else { None }))
}

impl Inst {
    /// With its size worked out, and any bits past that cleared.
    #[inline]
    pub(crate) fn sized(self) -> Self {
        let literal = match self.dual() {
            Some([first, second]) => first.literal_dwords().max(second.literal_dwords()),
            None => self.literal_dwords(),
        };
        let size = 4 * (self.shape().format.dwords + literal);
        Self { size, word: self.word & u128::MAX >> (128 - 8 * u32::from(size)), ..self }
    }

    /// Checks that every bit has a meaning. Rules that span operands, such as the constant bus, are not checked.
    pub(crate) fn check(&self) -> Result<(), Invalid> {
        if let Some(halves) = self.dual() {
            return halves.iter().try_for_each(Self::check);
        }
        let shape = self.shape();
        let wrong = (self.word ^ shape.template) & shape.fixed;
        if wrong != 0 {
            return Err(Invalid::Reserved { name: self.name(), bit: wrong.trailing_zeros() as u8 });
        }
        for spec in shape.modifiers {
            let field = spec.modifier.field;
            let value = self.value(spec);
            if !spec.modifier.accepts(self.target, value) || !self.suits(field, value) {
                return Err(Invalid::Field { name: self.name(), field, value });
            }
        }
        for spec in shape.operands {
            let problem = match self.written_operand(spec) {
                Some(operand) => self.operand_problem(spec, operand),
                None if self.is_set(Field::Lds) && spec.slot.acc.get(self.word) != 0 => {
                    Some("goes to LDS, and so cannot be an accumulation register")
                }
                None => self.code(spec).map(|_| "has a reserved operand code"),
            };
            if let Some(problem) = problem {
                return Err(Invalid::Operand { name: self.name(), role: spec.role, problem });
            }
        }
        Ok(())
    }

    /// Whether a value that the field's notation has also makes sense with these operands.
    #[inline]
    fn suits(&self, field: Field, value: i32) -> bool {
        let operands = self.shape().operands;
        match field {
            // 64-bit operations can only broadcast within a row.
            Field::DppCtrl => value >> 4 == 0x15 || operands.iter().all(|spec| spec.dwords < 2),
            Field::Cbsz | Field::Blgp => value <= 4 || operands.iter().all(|spec| spec.ty.element != Element::F8f6f4),
            _ => true,
        }
    }

    #[inline]
    pub(crate) fn operand_problem(
        &self,
        spec: &OperandSpec,
        Operand { value, dwords, .. }: Operand,
    ) -> Option<&'static str> {
        let range = |first: u16, count: u16, alignment: u16| {
            if first.saturating_add(dwords.into()) > count {
                Some("runs past the last register")
            } else {
                (first & (alignment - 1) != 0).then_some("is a misaligned register range")
            }
        };
        let scalar_alignment = u16::from(dwords).min(4).next_power_of_two();
        let vector_alignment = if spec.allows(allow::EVEN) && dwords > 1 { 2 } else { 1 };
        let (kind, refusal, problem) = match value {
            Value::Vgpr(first) => {
                let count = register::vgprs(self.target.info().family);
                (allow::V, "cannot be a vector register", range(first, count, vector_alignment))
            }
            Value::Agpr(first) => (
                allow::A,
                "cannot be an accumulation register",
                range(first, register::NAMED_VECTORS, vector_alignment),
            ),
            Value::Sgpr(first) => {
                let count = register::sgprs(self.target.info().family);
                (allow::S, "cannot be a scalar register", range(first, count, scalar_alignment))
            }
            Value::Ttmp(first) => {
                (allow::S, "cannot be a scalar register", range(first, register::TTMPS, scalar_alignment))
            }
            Value::Int(_) | Value::Float(_) => (allow::I, "cannot be a constant", None),
            Value::Literal(_) => {
                let is_mixed = self.size > 4 * (self.shape().format.dwords + 1);
                (allow::L, "cannot be a literal", is_mixed.then_some("is a 32-bit literal beside a 64-bit one"))
            }
            Value::Literal64(_) => (allow::W, "cannot be a 64-bit literal", None),
            Value::Special(special) => {
                let problem = special.name(dwords).is_none().then_some("is wider than the named register");
                (kind_of(special), "cannot be that named register", problem)
            }
        };
        if spec.allows(kind) { problem } else { Some(refusal) }
    }
}

fn kind_of(special: Special) -> u32 {
    use Special::*;
    match special {
        VccLo | VccHi | FlatScratchLo | FlatScratchHi | XnackMaskLo | XnackMaskHi => allow::S,
        ExecLo => allow::E,
        ExecHi => allow::H,
        M0 => allow::M,
        Null => allow::N,
        SharedBase | SharedLimit | PrivateBase | PrivateLimit | PopsExitingWaveId | Vccz | Execz | Scc | LdsDirect
        | ScratchBaseLo | ScratchBaseHi => allow::X,
    }
}
