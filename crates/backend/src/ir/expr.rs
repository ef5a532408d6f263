//! Expressions whose values are known only once everything has its address.

use serde::{Deserialize, Serialize};

use super::SymbolId;

/// A 64-bit value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Expr {
    Number(i64),
    Symbol(SymbolId),
    /// The address of a slot that holds the symbol's address.
    Got(SymbolId),
    Binary(Operator, Box<[Expr; 2]>),
    Call(Builtin, Vec<Expr>),
}

/// A binary operator, as LLVM's assembler defines it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Operator {
    Either,
    Both,
    ShiftLeft,
    ShiftRight,
    Equal,
    Unequal,
    AtMost,
    AtLeast,
    Less,
    Greater,
    Add,
    Subtract,
    Or,
    Xor,
    And,
    Multiply,
    Divide,
    Remainder,
}

impl Operator {
    /// Each operator's sign and precedence. No sign comes after one that it starts with.
    pub const SIGNS: [(Self, &'static str, u8); 19] = [
        (Self::Either, "||", 1),
        (Self::Both, "&&", 2),
        (Self::ShiftLeft, "<<", 6),
        (Self::ShiftRight, ">>", 6),
        (Self::Equal, "==", 3),
        (Self::Unequal, "!=", 3),
        (Self::Unequal, "<>", 3),
        (Self::AtMost, "<=", 3),
        (Self::AtLeast, ">=", 3),
        (Self::Less, "<", 3),
        (Self::Greater, ">", 3),
        (Self::Add, "+", 4),
        (Self::Subtract, "-", 4),
        (Self::Or, "|", 5),
        (Self::Xor, "^", 5),
        (Self::And, "&", 5),
        (Self::Multiply, "*", 6),
        (Self::Divide, "/", 6),
        (Self::Remainder, "%", 6),
    ];

    /// `None` for a division by zero. A comparison that holds gives -1.
    pub fn apply(self, a: i64, b: i64) -> Option<i64> {
        let shift = u32::try_from(b).unwrap_or(u32::MAX);
        Some(match self {
            Self::Either => (a != 0 || b != 0).into(),
            Self::Both => (a != 0 && b != 0).into(),
            Self::ShiftLeft => a.unbounded_shl(shift),
            Self::ShiftRight => (a as u64).unbounded_shr(shift) as i64,
            Self::Equal => -i64::from(a == b),
            Self::Unequal => -i64::from(a != b),
            Self::AtMost => -i64::from(a <= b),
            Self::AtLeast => -i64::from(a >= b),
            Self::Less => -i64::from(a < b),
            Self::Greater => -i64::from(a > b),
            Self::Add => a.wrapping_add(b),
            Self::Subtract => a.wrapping_sub(b),
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::And => a & b,
            Self::Multiply => a.wrapping_mul(b),
            Self::Divide => (b != 0).then(|| a.wrapping_div(b))?,
            Self::Remainder => (b != 0).then(|| a.wrapping_rem(b))?,
        })
    }
}

/// A function that compilers use to work out a kernel's resources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Builtin {
    Max,
    Min,
    Or,
    AlignTo,
    TotalVgprs,
}

impl Builtin {
    /// Each one's name in assembly.
    pub const NAMES: [(Self, &'static str); 5] = [
        (Self::Max, "max"),
        (Self::Min, "min"),
        (Self::Or, "or"),
        (Self::AlignTo, "alignto"),
        (Self::TotalVgprs, "totalnumvgprs"),
    ];

    /// `None` if the arguments do not suit it.
    pub fn apply(self, values: &[i64]) -> Option<i64> {
        let align = |value: i64, to: i64| Some((value as u64).checked_next_multiple_of(to as u64)? as i64);
        match (self, values) {
            (Self::Max, _) => values.iter().copied().max(),
            (Self::Min, _) => values.iter().copied().min(),
            (Self::Or, _) => values.iter().copied().reduce(|a, b| a | b),
            (Self::AlignTo, &[value, to]) => align(value, to),
            (Self::TotalVgprs, &[0, vgprs]) => Some(vgprs),
            (Self::TotalVgprs, &[agprs, vgprs]) => align(vgprs, 4)?.checked_add(agprs),
            _ => None,
        }
    }
}

/// A symbol's address, less another's, plus a number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Terms {
    pub plus: Option<SymbolId>,
    pub minus: Option<SymbolId>,
    pub addend: i64,
}

impl Expr {
    /// `a` and `b` under `operator`, worked out if both are numbers.
    pub fn binary(operator: Operator, a: Self, b: Self) -> Self {
        let value = a.number().zip(b.number()).and_then(|(a, b)| operator.apply(a, b));
        value.map_or_else(|| Self::Binary(operator, Box::new([a, b])), Self::Number)
    }

    /// A call, worked out if every argument is a number.
    pub fn call(builtin: Builtin, arguments: Vec<Self>) -> Self {
        let values: Option<Vec<i64>> = arguments.iter().map(Self::number).collect();
        values.and_then(|values| builtin.apply(&values)).map_or(Self::Call(builtin, arguments), Self::Number)
    }

    /// This with `addend` added.
    pub fn plus(self, addend: i64) -> Self {
        match self {
            _ if addend == 0 => self,
            Self::Binary(Operator::Add, parts) if let Some(number) = parts[1].number() => {
                let [base, _] = *parts;
                base.plus(number.wrapping_add(addend))
            }
            _ => Self::binary(Operator::Add, self, Self::Number(addend)),
        }
    }

    /// Its value, if it is a plain number.
    pub fn number(&self) -> Option<i64> {
        if let Self::Number(number) = *self { Some(number) } else { None }
    }

    /// The expression with what `replace` gives in place of each symbol.
    pub fn substituted<E>(&self, replace: &mut impl FnMut(SymbolId) -> Result<Self, E>) -> Result<Self, E> {
        Ok(match self {
            Self::Number(_) | Self::Got(_) => self.clone(),
            Self::Symbol(symbol) => replace(*symbol)?,
            Self::Binary(operator, parts) => {
                Self::binary(*operator, parts[0].substituted(replace)?, parts[1].substituted(replace)?)
            }
            Self::Call(builtin, arguments) => Self::call(
                *builtin,
                arguments.iter().map(|argument| argument.substituted(replace)).collect::<Result<_, E>>()?,
            ),
        })
    }

    /// Calls `visit` on each part, the whole first.
    pub fn walk(&self, visit: &mut impl FnMut(&Self)) {
        visit(self);
        match self {
            Self::Binary(_, parts) => parts.iter().for_each(|part| part.walk(visit)),
            Self::Call(_, arguments) => arguments.iter().for_each(|argument| argument.walk(visit)),
            _ => {}
        }
    }

    /// The symbols that it names.
    pub fn symbols(&self) -> Vec<SymbolId> {
        let mut symbols = Vec::new();
        self.walk(&mut |part| {
            if let Self::Symbol(symbol) | Self::Got(symbol) = *part {
                symbols.push(symbol);
            }
        });
        symbols
    }

    /// Calls `visit` on each symbol that it names, to change it.
    pub fn visit_symbols(&mut self, visit: &mut impl FnMut(&mut SymbolId)) {
        match self {
            Self::Number(_) => {}
            Self::Symbol(symbol) | Self::Got(symbol) => visit(symbol),
            Self::Binary(_, parts) => parts.iter_mut().for_each(|part| part.visit_symbols(visit)),
            Self::Call(_, arguments) => arguments.iter_mut().for_each(|argument| argument.visit_symbols(visit)),
        }
    }

    /// The expression as a sum, if it is one.
    pub fn terms(&self) -> Option<Terms> {
        match self {
            Self::Number(addend) => Some(Terms { addend: *addend, ..Terms::default() }),
            Self::Symbol(symbol) => Some(Terms { plus: Some(*symbol), ..Terms::default() }),
            Self::Binary(operator @ (Operator::Add | Operator::Subtract), parts) => {
                let a = parts[0].terms()?;
                let mut b = parts[1].terms()?;
                if *operator == Operator::Subtract {
                    b = Terms { plus: b.minus, minus: b.plus, addend: b.addend.wrapping_neg() };
                }
                let sum = Terms {
                    plus: a.plus.or(b.plus),
                    minus: a.minus.or(b.minus),
                    addend: a.addend.wrapping_add(b.addend),
                };
                (a.plus.and(b.plus).is_none() && a.minus.and(b.minus).is_none()).then_some(sum)
            }
            _ => None,
        }
    }
}

/// The `size` bytes that hold `value`, as a signed or an unsigned number.
pub fn stored(value: i64, size: u8) -> Result<Vec<u8>, String> {
    let fits = size >= 8 || (-1 << (8 * size - 1)..1 << (8 * size)).contains(&value);
    fits.then(|| value.to_le_bytes()[..size.into()].to_vec())
        .ok_or_else(|| format!("{value} does not fit in {} bits", 8 * size))
}
