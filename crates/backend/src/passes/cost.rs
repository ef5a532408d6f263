//! A rough model of time: one wave alone, issuing in order, with a fixed latency for each kind of memory.
//!
//! The figures are guesses of the right size. They rank schedules, and have not been measured on hardware.

use wavetank_isa::{Encoding, Field, Opcode, WaveSize, hazard::Profile};

use crate::ir::{Kind, Op};

/// The cycles for which an instruction holds its wave, and those after which its result can be used.
pub fn issue_and_latency(op: &Op) -> (u32, u32) {
    // A SIMD that runs wave32 takes 32 lanes a cycle, and the others 16.
    let lanes_per_cycle = if op.inst().target().info().default_wave == WaveSize::Wave32 { 32 } else { 16 };
    let vector = op.inst().wave().lanes() / lanes_per_cycle;
    match (op.kind(), op.inst().encoding()) {
        (Kind::Matrix, _) => {
            let cycles = 4 * u32::from(Profile::of(op.inst()).passes).max(4);
            (cycles, cycles)
        }
        (Kind::Vector, _) => (vector, vector.max(4)),
        (Kind::Padding, _) if op.opcode() == Opcode::SNop => {
            (op.inst().field(Field::Simm16).map_or(1, |count| count as u32 % 16 + 1), 0)
        }
        (_, Encoding::Lds) => (vector, 64),
        (_, Encoding::ScalarMemory) => (1, 40),
        (kind, _) if kind.is_memory() => (vector, 400),
        _ => (1, 2),
    }
}

/// The cycles that `ops` take, if all that came before them is ready.
pub fn cycles(ops: &[Op]) -> u64 {
    let mut now = 0;
    let mut ready = rustc_hash::FxHashMap::default();
    for op in ops {
        let (issue, latency) = issue_and_latency(op);
        op.uses(|used| now = used.span.units().filter_map(|unit| ready.get(&unit).copied()).fold(now, u64::max));
        op.uses(|used| {
            ready.extend(used.span.units().filter(|_| used.writes).map(|unit| (unit, now + u64::from(latency))))
        });
        now += u64::from(issue);
    }
    now
}
