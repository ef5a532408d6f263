//! An instruction as `llvm-objdump` prints it.

use std::fmt::{self, Write};

use super::{constant, write_decimal, write_hex};
use crate::{
    inst::Inst,
    layout::Syntax,
    operand::{Encoding, Operand, Role, Value},
    register::NAMED_VECTORS,
    table::{ModifierSpec, OperandSpec, allow},
    target::Family,
};

impl fmt::Display for Inst {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        self.write_to(&mut text)?;
        f.pad(&text)
    }
}

impl Inst {
    /// Writes the text that `Display` gives, faster.
    pub fn write_to(&self, out: &mut impl Write) -> fmt::Result {
        if let Some([first, second]) = self.dual() {
            first.write_to(out)?;
            out.write_str(" :: ")?;
            return second.write_to(out);
        }
        self.write_renamed(out, |_| None)
    }

    /// Writes an instruction that is not a pair, with the text that `rename` gives in place of an operand's value.
    pub fn write_renamed<'a>(&self, out: &mut impl Write, rename: impl Fn(Role) -> Option<&'a str>) -> fmt::Result {
        let shape = self.shape();
        out.write_str(self.row.printed_name())?;
        let mut separator = " ";
        let mut modifiers = shape.modifiers.iter().peekable();
        for index in 0..=shape.operands.len() {
            let is_due = |spec: &&ModifierSpec| usize::from(spec.position) == index;
            while let Some(spec) = modifiers.next_if(is_due) {
                self.write_modifier(out, spec, &mut separator)?;
            }
            let Some(spec) = shape.operands.get(index) else { break };
            let operand = self.written_operand(spec);
            let is_offset = spec.role == Role::ScalarOffset && shape.format.encoding == Encoding::ScalarMemory;
            if !(spec.allows(allow::ALIAS) || operand.is_none() && (is_offset || self.omits(spec))) {
                out.write_str(std::mem::replace(&mut separator, ", "))?;
                match operand {
                    Some(operand) => write_operand(out, spec, operand, rename(spec.role))?,
                    None if shape.format.encoding == Encoding::Tensor => out.write_str("null")?,
                    None => out.write_str("off")?,
                }
            }
        }
        Ok(())
    }

    fn write_modifier(&self, out: &mut impl Write, spec: &ModifierSpec, separator: &mut &str) -> fmt::Result {
        let modifier = spec.modifier;
        let value = self.value(spec);
        if !modifier.is_written(value, spec.entries) {
            return Ok(());
        }
        match modifier.syntax {
            Syntax::Positional(_) => out.write_str(std::mem::replace(separator, ", "))?,
            Syntax::ScalarOffset => {
                let omits_zero = value == 0 && self.target.info().family == Family::Gfx11;
                if self.operand(Role::ScalarOffset).is_none() {
                    out.write_str(separator)?;
                    return if omits_zero { out.write_str("null") } else { write_hex(out, value) };
                } else if omits_zero || !self.has_immediate_offset() {
                    return Ok(());
                }
                out.write_char(' ')?;
            }
            _ => out.write_char(' ')?,
        }
        modifier.write(out, self.target, self.word & !self.shape().ignored, spec.entries)
    }
}

fn write_operand(out: &mut impl Write, spec: &OperandSpec, operand: Operand, name: Option<&str>) -> fmt::Result {
    let Operand { value, dwords, neg, abs, sext, high } = operand;
    let is_number = matches!(value, Value::Int(_) | Value::Float(_) | Value::Literal(_) | Value::Literal64(_));
    let (open, close) = match (neg, abs) {
        _ if sext => ("sext(", ")"),
        (false, false) => ("", ""),
        (false, true) => ("|", "|"),
        (true, true) => ("-|", "|"),
        // A minus sign would be read as part of the number.
        (true, false) if is_number && !constant::needs_lit(spec, value) => ("neg(", ")"),
        (true, false) => ("-", ""),
    };
    if !open.is_empty() {
        out.write_str(open)?;
    }
    match value {
        _ if let Some(name) = name => out.write_str(name)?,
        Value::Vgpr(first) => write_range(out, "v", first % NAMED_VECTORS, dwords)?,
        Value::Agpr(first) => write_range(out, "a", first, dwords)?,
        Value::Sgpr(first) => write_range(out, "s", first, dwords)?,
        Value::Ttmp(first) => write_range(out, "ttmp", first, dwords)?,
        Value::Special(special) => out.write_str(special.name(dwords).unwrap_or("?"))?,
        _ => constant::write(out, spec, value)?,
    }
    let half = (matches!(value, Value::Vgpr(_)) && spec.allows(allow::HALF)).then_some(if high { ".h" } else { ".l" });
    half.map_or(Ok(()), |half| out.write_str(half))?;
    // The syntax has only the bits that are encoded. A comment gives the whole number.
    if let (Value::Vgpr(first @ NAMED_VECTORS..), None) = (value, name) {
        out.write_str(" /*")?;
        write_range(out, "v", first, dwords)?;
        write!(out, "{}*/", half.unwrap_or_default())?;
    }
    if close.is_empty() { Ok(()) } else { out.write_str(close) }
}

#[inline]
fn write_range(out: &mut impl Write, file: &str, first: u16, dwords: u8) -> fmt::Result {
    out.write_str(file)?;
    if dwords == 1 {
        return write_decimal(out, first);
    }
    out.write_char('[')?;
    write_decimal(out, first)?;
    out.write_char(':')?;
    write_decimal(out, i64::from(first) + i64::from(dwords) - 1)?;
    out.write_char(']')
}
