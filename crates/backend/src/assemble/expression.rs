//! Expressions, and the symbols that stand for them.

use std::ops::RangeInclusive;

use super::{
    Assembler, Step, fault,
    lines::{split_name, split_word},
};
use crate::ir::{Builtin, Expr, Operator};

/// How deep an expression can be, in brackets or in operators on unknown values.
pub(super) const MAX_DEPTH: usize = 40;

/// What is left of an expression.
struct Cursor<'t> {
    rest: &'t str,
    depth: usize,
    /// What followed a symbol after an `@`.
    variant: Option<&'t str>,
}

impl Cursor<'_> {
    fn eat(&mut self, sign: &str) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, sign: &str) -> Step {
        if self.eat(sign) { Ok(()) } else { Err(fault(self.rest, format_args!("expected `{sign}`"))) }
    }
}

fn integer(word: &str) -> Option<i64> {
    let (radix, digits) = match word.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &word[2..]),
        [b'0', b'b' | b'B', _, ..] => (2, &word[2..]),
        [b'0', _, ..] => (8, word),
        _ => (10, word),
    };
    u64::from_str_radix(digits, radix).ok().map(|bits| bits as i64)
}

impl Assembler<'_> {
    /// All of `text` as an expression, with the variant, such as `rel32@lo`, that a symbol in it has.
    pub(super) fn expr_with_variant<'t>(&mut self, text: &'t str) -> Step<(Expr, Option<&'t str>)> {
        let mut cursor = Cursor { rest: text, depth: 0, variant: None };
        let expr = self.operation(&mut cursor, 0)?;
        match cursor.rest.trim() {
            "" => Ok((expr, cursor.variant)),
            extra => Err(fault(extra, format_args!("unexpected `{extra}`"))),
        }
    }

    pub(super) fn expr(&mut self, text: &str) -> Step<Expr> {
        match self.expr_with_variant(text)? {
            (expr, None) => Ok(expr),
            (_, Some(variant)) => Err(fault(variant, format_args!("@{variant} cannot be used here"))),
        }
    }

    /// The value of an expression that must be known by now.
    pub(super) fn number(&mut self, text: &str) -> Step<i64> {
        let expr = self.expr(text)?;
        expr.number().or_else(|| self.by_distances(&expr)).ok_or_else(|| match expr.symbols().first() {
            Some(&symbol) => fault(text, format_args!("`{}` has no known value here", self.module.name(symbol))),
            None => fault(text, "this has no value"),
        })
    }

    pub(super) fn number_within(&mut self, text: &str, range: RangeInclusive<i64>) -> Step<i64> {
        match self.number(text)? {
            number if range.contains(&number) => Ok(number),
            number if number < *range.start() => Err(fault(text, format_args!("{number} is below {}", range.start()))),
            number => Err(fault(text, format_args!("{number} is above {}", range.end()))),
        }
    }

    pub(super) fn set(&mut self, name: &str, value: &str) -> Step {
        let value = self.expr(value)?;
        let mut symbol = self.symbol(name);
        if self.module.symbols[symbol.index()].value.is_none() {
            self.claim(symbol, name)?;
        } else if self.mentions[symbol.index()].used_at.is_some() {
            // Earlier expressions keep the value that they saw.
            self.module.symbols[symbol.index()].name.insert_str(0, ".L");
            self.names.remove(name);
            symbol = self.symbol(name);
            self.claim(symbol, name)?;
        }
        self.module.symbols[symbol.index()].value = Some(value);
        Ok(())
    }

    /// Operands joined by the operators whose precedence is above `floor`.
    fn operation(&mut self, cursor: &mut Cursor<'_>, floor: u8) -> Step<Expr> {
        let mut left = self.operand_value(cursor)?;
        let depth = cursor.depth;
        loop {
            let here = cursor.rest.trim_ascii_start();
            let found = Operator::SIGNS.iter().find(|&&(_, sign, _)| !here.is_empty() && here.starts_with(sign));
            let Some(&(operator, sign, precedence)) = found.filter(|&&(_, _, precedence)| precedence > floor) else {
                break;
            };
            cursor.rest = &here[sign.len()..];
            let right = self.operation(cursor, precedence)?;
            if matches!(operator, Operator::Divide | Operator::Remainder) && right.number() == Some(0) {
                return Err(fault(here, "division by zero"));
            }
            left = match (operator, right.number()) {
                (Operator::Add, Some(addend)) => left.plus(addend),
                _ => Expr::binary(operator, left, right),
            };
            cursor.depth += usize::from(left.number().is_none());
        }
        cursor.depth = depth;
        Ok(left)
    }

    fn operand_value(&mut self, cursor: &mut Cursor<'_>) -> Step<Expr> {
        cursor.rest = cursor.rest.trim_ascii_start();
        if cursor.depth >= MAX_DEPTH {
            return Err(fault(cursor.rest, format_args!("this expression is more than {MAX_DEPTH} deep")));
        }
        cursor.depth += 1;
        let number = Expr::Number;
        let value = if cursor.eat("(") {
            let inner = self.operation(cursor, 0)?;
            cursor.expect(")")?;
            inner
        } else if cursor.eat("+") {
            self.operand_value(cursor)?
        } else if cursor.eat("-") {
            Expr::binary(Operator::Subtract, number(0), self.operand_value(cursor)?)
        } else if cursor.eat("~") {
            Expr::binary(Operator::Xor, self.operand_value(cursor)?, number(-1))
        } else if cursor.eat("!") {
            Expr::binary(
                Operator::And,
                Expr::binary(Operator::Equal, self.operand_value(cursor)?, number(0)),
                number(1),
            )
        } else if let [b'\'', letter, b'\'', ..] = cursor.rest.as_bytes() {
            cursor.rest = &cursor.rest[3..];
            number((*letter).into())
        } else {
            self.word_value(cursor)?
        };
        cursor.depth -= 1;
        Ok(value)
    }

    fn word_value(&mut self, cursor: &mut Cursor<'_>) -> Step<Expr> {
        let (word, rest) = split_name(cursor.rest);
        let is_number = cursor.rest.starts_with(|letter: char| letter.is_ascii_digit());
        if word.is_empty() {
            return Err(fault(cursor.rest, "expected a number or a symbol"));
        }
        cursor.rest = rest;
        let symbol = if is_number {
            if let Some(number) = integer(word) {
                return Ok(Expr::Number(number));
            }
            let label = word.strip_suffix(['b', 'f']).and_then(|digits| digits.parse().ok());
            let label = label.ok_or_else(|| fault(word, format_args!("`{word}` is not a 64-bit integer")))?;
            self.numeric_label(label, word.ends_with('f'))
        } else if word == "." {
            let here = self.new_label();
            self.claim(here, word)?;
            self.place_label(here);
            here
        } else if cursor.eat("(") {
            return self.call(word, cursor);
        } else if let Some(part) =
            [".amdgcn.gfx_generation_number", ".amdgcn.gfx_generation_minor", ".amdgcn.gfx_generation_stepping"]
                .iter()
                .position(|&name| name == word)
        {
            return Ok(Expr::Number(self.module.target.info().version[part].into()));
        } else if let Some(class) =
            [".amdgcn.next_free_sgpr", ".amdgcn.next_free_vgpr"].iter().position(|&name| name == word)
        {
            return Ok(Expr::Number(self.next_free(crate::ir::Class::ALL[class]).into()));
        } else {
            self.symbol(word)
        };
        if let Some(number) = self.module.symbols[symbol.index()].value.as_ref().and_then(Expr::number)
            && !cursor.rest.starts_with('@')
        {
            return Ok(Expr::Number(number));
        }
        self.mentions[symbol.index()].used_at.get_or_insert(self.at);
        let Some(variant) = cursor.rest.strip_prefix('@') else { return Ok(Expr::Symbol(symbol)) };
        let (kind, after) = split_word(variant);
        let length = kind.len() + after.strip_prefix('@').map_or(0, |half| 1 + split_word(half).0.len());
        cursor.variant = Some(&variant[..length]);
        cursor.rest = &variant[length..];
        Ok(if kind.starts_with("gotpcrel") { Expr::Got(symbol) } else { Expr::Symbol(symbol) })
    }

    fn call(&mut self, name: &str, cursor: &mut Cursor<'_>) -> Step<Expr> {
        let mut arguments = vec![self.operation(cursor, 0)?];
        while cursor.eat(",") {
            arguments.push(self.operation(cursor, 0)?);
        }
        cursor.expect(")")?;
        let target = self.module.target;
        match (name, &arguments[..]) {
            ("instprefsize", [bytes]) => return Ok(crate::descriptor::prefetch_size(target, bytes.clone())),
            ("extrasgprs", [vcc, scratch, xnack]) => {
                return Ok(crate::descriptor::extra_sgprs(target, [vcc, scratch, xnack].map(Expr::clone)));
            }
            _ => {}
        }
        let builtin = Builtin::NAMES.iter().find(|&&(_, spelling)| spelling == name);
        let builtin = builtin.ok_or_else(|| fault(name, format_args!("unknown function {name}")))?.0;
        if builtin.apply(&vec![1; arguments.len()]).is_none() {
            return Err(fault(name, format_args!("{name} does not take {} arguments", arguments.len())));
        }
        Ok(Expr::call(builtin, arguments))
    }
}
