//! Compiles straight-line dataflow to x86-64 with AVX-512 or AVX2. Internal to wavetank: no stable interface.
//!
//! A [`Builder`] collects *blocks*. In each, all guards run first, while nothing has changed, so a guard that fails has
//! nothing to undo or to write back. Then the block writes its state, then its stores, and then it may leave.
//!
//! The code is a System V function of a wave, a step and a context. A step starts with the address of another such
//! function, and the code leaves by jumping to that or by returning the step. Nothing here knows of GPUs.

mod assembler;
mod code;
mod emit;
mod graph;
mod halve;
mod int;
mod lanes;
mod registers;
mod schedule;

pub use code::{Code, Function, Vectors};
pub use graph::{Base, Builder, Exit, Frame, Place, SPILL_BYTES, Shape};
pub use int::{Condition, Int};
pub use lanes::{FloatTest, Lanes, Mask};
