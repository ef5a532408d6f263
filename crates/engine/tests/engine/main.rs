//! The engine's tests run assembled code. One binary, because each takes a while to link.

mod arithmetic;
mod atomics;
mod buffers;
mod captured;
mod captured_matrices;
mod compiler;
mod exact_sums;
mod harness;
mod lanes;
mod lockstep;
mod matrix;
mod memory;
mod random;
mod rare;
mod rdna;
mod scheduling;
mod settled;
mod small_floats;
mod whole_workgroups;
mod wmma;
mod writer;
