//! Types, expressions, and reading and showing what they name.

mod evaluate;
mod names;
mod number;
mod parse;
mod registers;
mod scope;
mod show;
mod types;

pub(crate) use evaluate::Value;
pub(crate) use number::{Number, Scalar, bits_at};
pub use parse::check_syntax;
pub(crate) use parse::{Expression, parse};
pub(crate) use registers::{all_registers, is_vector, register_at_row, register_name, registers_named};
pub(crate) use scope::{Place, Scope, write_in_wave};
pub(crate) use show::Style;
pub(crate) use types::{Member, Record, Type};
