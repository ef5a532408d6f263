//! The dynamic checks, on small kernels in assembly.

mod cdna5;
mod harness;
mod races;
mod stats;
mod uninit;
mod waits;
mod ways;
