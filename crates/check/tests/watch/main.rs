//! The dynamic checks, on small kernels in assembly.

mod harness;
mod races;
mod stats;
mod uninit;
mod waits;
mod ways;
