//! Where a visit to a line, or to an inlined call, starts.
//!
//! Optimised code scatters a line, and stopping at each piece would stop many times for one execution. So a piece starts
//! a visit only if a wave can come to it without having passed the last that does: if some branch leads to a place between
//! the two, from before the first or from further on. That gives one stop in each turn of a loop, and one in each arm
//! of a condition. Scalar instructions are often hoisted far from their line, so they count only if it has no others.
//!
//! Small parts of a line are hoisted too, above the lines whose results it uses. So within straight-line code the start
//! then moves on to the line's main piece: the first that accesses memory, or else the longest.

use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};
use wavetank_isa::{Inst, Register, Unit};

use super::program::Instruction;

/// A run of instructions with the same key.
#[derive(Clone, Copy)]
struct Piece {
    start: usize,
    /// Where the key is among those of its first instruction.
    level: usize,
    last: usize,
    length: usize,
    accesses_memory: bool,
}

struct Visit {
    /// The straight-line code that it starts in.
    block: usize,
    main: Piece,
    latest: Piece,
}

impl Visit {
    /// `piece` is a single instruction, and `previous` the last one before it that has lanes.
    fn add(&mut self, piece: Piece, previous: Option<usize>) {
        if previous == Some(self.latest.last) {
            self.latest.last = piece.last;
            self.latest.length += 1;
            self.latest.accesses_memory |= piece.accesses_memory;
        } else {
            self.latest = piece;
        }
        if !self.main.accesses_memory && (self.latest.accesses_memory || self.latest.length > self.main.length) {
            self.main = self.latest;
        }
    }
}

/// For each branch target, the branches that lead to it.
fn branches_by_target(instructions: &[Instruction]) -> FxHashMap<u64, Vec<u64>> {
    let mut branches: FxHashMap<u64, Vec<u64>> = FxHashMap::default();
    for Instruction { address, inst, .. } in instructions {
        if let Some(target) = inst.and_then(|inst| inst.branch_target(*address)) {
            branches.entry(target).or_default().push(*address);
        }
    }
    branches
}

fn is_scalar(instruction: &Instruction) -> bool {
    instruction.inst.is_none_or(|inst| inst.opcode().unit().is_scalar())
}

/// Whether other lanes, or none, can run the next instruction.
fn ends_block(inst: Inst) -> bool {
    let mut writes_exec = false;
    inst.touches(|touch| writes_exec |= touch.writes && touch.first == Register::ExecLo);
    writes_exec || inst.opcode().flow().is_some()
}

/// For each instruction, the index of the first of its `keys` whose visit it starts. A key stands for a line or a call.
pub(super) fn visit_starts<'a, K: Hash + Eq>(
    instructions: &'a [Instruction],
    keys: impl Fn(&'a Instruction) -> Vec<K>,
) -> Vec<Option<usize>> {
    let branches_to = branches_by_target(instructions);
    let with_lanes: FxHashSet<K> =
        instructions.iter().filter(|own| !is_scalar(own) && !own.is_prologue).flat_map(&keys).collect();
    let mut visits: Vec<Visit> = Vec::new();
    // The address at which each key's visit was first seen, and its index.
    let mut passed: FxHashMap<K, (u64, usize)> = FxHashMap::default();
    let mut block = 0;
    let mut previous = None;
    for (index, instruction) in instructions.iter().enumerate() {
        let here = instruction.address;
        if let Some(branches) = branches_to.get(&here) {
            passed.retain(|_, &mut (last, _)| branches.iter().all(|from| (last..here).contains(from)));
            block += 1;
        }
        let unit = instruction.inst.map(|inst| inst.opcode().unit());
        let accesses_memory = matches!(unit, Some(Unit::Lds | Unit::VectorMemory));
        for (level, key) in keys(instruction).into_iter().enumerate().filter(|_| !instruction.is_prologue) {
            if is_scalar(instruction) && with_lanes.contains(&key) {
                continue;
            }
            let piece = Piece { start: index, level, last: index, length: 1, accesses_memory };
            let (_, visit) = *passed.entry(key).or_insert((here, visits.len()));
            match visits.get_mut(visit) {
                None => visits.push(Visit { block, main: piece, latest: piece }),
                Some(visit) if visit.block == block => visit.add(piece, previous),
                Some(_) => {}
            }
        }
        if !is_scalar(instruction) {
            previous = Some(index);
        }
        block += usize::from(instruction.inst.is_none_or(ends_block));
    }
    let mut starts = vec![None; instructions.len()];
    for Visit { main, .. } in visits {
        starts[main.start] = Some(main.level.min(starts[main.start].unwrap_or(usize::MAX)));
    }
    starts
}
