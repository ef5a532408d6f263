//! Answers that take some work: where a value came from, what a line accesses, and matrices.

mod accesses;
mod inputs;
mod matrix;
mod origin;

pub(crate) use accesses::accesses;
pub(crate) use inputs::Lead;
pub(crate) use matrix::matrices;
pub(crate) use origin::origin;
