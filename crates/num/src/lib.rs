//! Float formats and rounding. Internal to wavetank: no stable interface.
//!
//! [`Format`] is the exact, general and slow way to round. The free functions cover the common cases without
//! branches, so that a loop over lanes vectorises, and give the same bits on every host.

mod convert;
mod dot;
mod format;
mod fused;
mod matrix;
mod narrow;
mod transcendental;

pub use convert::{
    bf16_from_f32, f16_from_f32, f16_to_f32, f32_to_odd, fma_to_odd, i32_from_f32, u32_from_f32, wide_fma_to_odd,
};
pub use dot::Dot;
pub use format::{Format, Overflow, Rounding};
pub use matrix::{aligned_sum, pairwise_sum};
pub use narrow::{Narrowing, Widening};
pub use transcendental::{cos_turns, exp2, exp2_to_odd, log2, log2_to_odd, power_of_two, sin_turns, two_over_pi_bits};
