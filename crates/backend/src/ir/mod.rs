//! The IR: a module has functions, which have blocks, which have machine instructions.
//!
//! It is not in SSA form, because a vector write under a partial EXEC merges with the value before it. An operand is a
//! physical register or part of a [`Virtual`] one, and both kinds can be mixed. A physical register is pinned to its
//! number: that is how the entry state, the call convention and whole-wave spills are kept.

mod expr;
mod function;
mod kind;
mod module;
mod normalise;
mod op;
mod unit;

pub use expr::{Builtin, Expr, Operator, Terms, stored};
pub use function::{Block, Convention, Function, Kernel, Spill, Virtual, Virtuals};
pub use kind::{Engine, Kind};
pub use module::{LdsBuffer, Linkage, Location, Module, Piece, Section, Source, Symbol, SymbolId, Visibility};
pub use op::{Anchor, Arg, Op, Reference, Use};
pub use unit::{Class, RegisterSet, Span, Unit};
