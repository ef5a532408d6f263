//! The syntax of expressions: C's, less its side effects, with gdb's `@` and names for registers.

use super::{Number, Scalar, Type};
use crate::Result;

/// It bounds the depth of an expression, and so of every recursion over one.
const MOST_TOKENS: usize = 200;

/// From the loosest binding to the tightest.
const BINARY: [&[&str]; 11] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", "<=", ">", ">="],
    &["<<", ">>"],
    &["@"],
    &["+", "-"],
    &["*", "/", "%"],
];
const UNARY: [&str; 5] = ["-", "!", "~", "*", "&"];
/// Each comes before any that it starts with.
const SYMBOLS: [&str; 27] = [
    "||", "&&", "==", "!=", "<=", ">=", "<<", ">>", "->", "|", "^", "&", "<", ">", "@", "+", "-", "*", "/", "%", "!",
    "~", "(", ")", "[", "]", ".",
];

#[derive(Clone)]
pub(crate) enum Expression {
    Literal(Scalar),
    Name(String),
    Unary(&'static str, Box<Expression>),
    Binary(&'static str, Box<Expression>, Box<Expression>),
    Cast(Type, Box<Expression>),
    Index(Box<Expression>, Box<Expression>),
    /// A member, or the same bytes as another type.
    Field(Box<Expression>, String),
}

#[derive(Clone, Copy, PartialEq)]
enum Token<'a> {
    Number(&'a str),
    Name(&'a str),
    Symbol(&'static str),
}

fn word_length(text: &str) -> usize {
    text.find(|letter: char| !letter.is_alphanumeric() && letter != '_' && letter != '$').unwrap_or(text.len())
}

fn number_length(text: &str) -> usize {
    let is_hexadecimal = text.starts_with("0x");
    let mut previous = ' ';
    let is_part = |letter: char| {
        let is_exponents_sign = !is_hexadecimal && matches!(previous, 'e' | 'E') && matches!(letter, '+' | '-');
        previous = letter;
        letter.is_ascii_alphanumeric() || letter == '.' || is_exponents_sign
    };
    text.chars().map(is_part).take_while(|&is_part| is_part).count()
}

/// A range of registers, such as `v[0:1]`, is one name.
fn name_length(text: &str) -> usize {
    let word = word_length(text);
    let range = text[word..].strip_prefix('[').and_then(|rest| rest.split_once(']')).map(|(inside, _)| inside);
    word + range.filter(|inside| inside.contains(':')).map_or(0, |inside| inside.len() + 2)
}

fn tokens(text: &str) -> Result<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let (token, length) = if first.is_ascii_digit() {
            let length = number_length(rest);
            (Token::Number(&rest[..length]), length)
        } else if word_length(rest) > 0 {
            let length = name_length(rest);
            (Token::Name(&rest[..length]), length)
        } else {
            let symbol = SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol));
            let symbol = symbol.ok_or_else(|| format!("an expression cannot have `{first}`"))?;
            (Token::Symbol(symbol), symbol.len())
        };
        tokens.push(token);
        rest = rest[length..].trim_start();
    }
    if tokens.len() > MOST_TOKENS { Err("the expression is too long".to_owned()) } else { Ok(tokens) }
}

fn literal(text: &str) -> Result<Scalar> {
    let integer = match text.split_at_checked(2) {
        Some(("0x", digits)) => u64::from_str_radix(digits, 16).ok(),
        Some(("0b", digits)) => u64::from_str_radix(digits, 2).ok(),
        _ => text.parse().ok(),
    };
    let single = text.strip_suffix('f').and_then(|digits| digits.parse::<f32>().ok()).map(f64::from);
    let float = single.or(text.parse().ok()).map(Scalar::Float);
    integer.map(|value| Scalar::Integer(value.into())).or(float).ok_or_else(|| format!("`{text}` is not a number"))
}

struct Parser<'a> {
    rest: &'a [Token<'a>],
}

impl<'a> Parser<'a> {
    fn take(&mut self) -> Option<Token<'a>> {
        self.rest.split_off_first().copied()
    }

    fn take_symbol(&mut self, among: &[&str]) -> Option<&'static str> {
        let &Token::Symbol(symbol) = self.rest.first()? else { return None };
        among.contains(&symbol).then(|| self.take())?;
        Some(symbol)
    }

    fn unexpected(&self, wanted: &str) -> String {
        match self.rest.first() {
            Some(Token::Number(text) | Token::Name(text) | Token::Symbol(text)) => {
                format!("expected {wanted}, not `{text}`")
            }
            None => format!("expected {wanted} at the end"),
        }
    }

    fn expect(&mut self, symbol: &str) -> Result<()> {
        self.take_symbol(&[symbol]).map(drop).ok_or_else(|| self.unexpected(&format!("`{symbol}`")))
    }

    fn binary(&mut self, level: usize) -> Result<Expression> {
        let Some(operators) = BINARY.get(level) else { return self.unary() };
        let mut left = self.binary(level + 1)?;
        while let Some(operator) = self.take_symbol(operators) {
            left = Expression::Binary(operator, Box::new(left), Box::new(self.binary(level + 1)?));
        }
        Ok(left)
    }

    /// Takes a type in parentheses, if one is next.
    fn cast(&mut self) -> Option<Type> {
        let [Token::Symbol("("), Token::Name(name), rest @ ..] = self.rest else { return None };
        let named = if *name == "void" { Type::Void } else { Type::Number(Number::named(name)?) };
        let stars = rest.iter().take_while(|&&token| token == Token::Symbol("*")).count();
        self.rest = rest[stars..].strip_prefix(&[Token::Symbol(")")])?;
        Some((0..stars).fold(named, |ty, _| Type::pointer_to(ty)))
    }

    fn unary(&mut self) -> Result<Expression> {
        if let Some(operator) = self.take_symbol(&UNARY) {
            return Ok(Expression::Unary(operator, Box::new(self.unary()?)));
        }
        if let Some(ty) = self.cast() {
            return Ok(Expression::Cast(ty, Box::new(self.unary()?)));
        }
        let mut expression = self.primary()?;
        while let Some(symbol) = self.take_symbol(&["[", ".", "->"]) {
            if symbol == "[" {
                expression = Expression::Index(Box::new(expression), Box::new(self.binary(0)?));
                self.expect("]")?;
                continue;
            }
            let Some(&Token::Name(name)) = self.rest.first() else { return Err(self.unexpected("a member or a type")) };
            self.take();
            let owner = if symbol == "->" { Expression::Unary("*", Box::new(expression)) } else { expression };
            expression = Expression::Field(Box::new(owner), name.to_owned());
        }
        Ok(expression)
    }

    fn primary(&mut self) -> Result<Expression> {
        let problem = self.unexpected("a value");
        match self.take() {
            Some(Token::Number(text)) => literal(text).map(Expression::Literal),
            Some(Token::Name(name)) => Ok(Expression::Name(name.to_owned())),
            Some(Token::Symbol("(")) => {
                let inner = self.binary(0)?;
                self.expect(")").map(|()| inner)
            }
            _ => Err(problem),
        }
    }
}

pub(crate) fn parse(text: &str) -> Result<Expression> {
    let tokens = tokens(text)?;
    let mut parser = Parser { rest: &tokens };
    let expression = parser.binary(0)?;
    if parser.rest.is_empty() { Ok(expression) } else { Err(parser.unexpected("an operator")) }
}

/// Says what is wrong with the syntax of an expression, if anything is.
pub fn check_syntax(text: &str) -> Result<(), String> {
    parse(text).map(drop)
}
