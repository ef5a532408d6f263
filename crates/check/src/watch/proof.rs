//! Checks the waits and the definedness of a whole block at once.
//!
//! A block is cut into *stretches*, each of which ends at an instruction that waits, counts or synchronises. Within one,
//! no load finishes and EXEC does not change. So if it touches no register that is awaited, and reads nothing undefined
//! before writing it, then no instruction in it has anything to report, and all that it writes is defined.
//!
//! If a stretch fails that test, the whole block is gone through instruction by instruction. What the stretches before
//! it have done is then done again, to no further effect: only the last instruction of a block issues anything.

use super::{
    plan::Plan,
    registers::{Set, V0},
};

/// What a stretch does to the registers in one word of a [`Set`].
pub struct Touch {
    pub word: u8,
    pub reads_or_writes: u64,
    /// Those that it reads before it writes them.
    pub exposed: u64,
    /// The vector registers of which it reads inactive lanes too.
    pub crossed: u64,
    pub writes: u64,
}

pub struct Stretch {
    pub touches: Box<[Touch]>,
    /// Its last instruction, and whether that waits, counts or synchronises.
    pub last: u32,
    pub has_effect: bool,
}

pub struct Proof {
    pub stretches: Box<[Stretch]>,
    /// M0 chooses some of its registers, so nothing is proved.
    pub is_indexed: bool,
    /// It takes values from other lanes, which matters unless all are active.
    pub pulls: bool,
    /// It only computes, in its own lanes.
    pub only_computes: bool,
}

/// Blocks that only compute, and whose registers the running wave has all defined and does not await. Until the wave
/// does something else, they have nothing to check. That is the whole of most inner loops.
#[derive(Default)]
pub struct Idle([Option<u32>; 8]);

impl Idle {
    #[inline(always)]
    pub fn has(&self, block: u32) -> bool {
        self.0[block as usize % self.0.len()] == Some(block)
    }

    #[inline(always)]
    pub fn add(&mut self, block: u32) {
        self.0[block as usize % self.0.len()] = Some(block);
    }
}

#[derive(Default)]
struct Sets {
    reads: Set,
    exposed: Set,
    crossed: Set,
    writes: Set,
}

impl Sets {
    fn add(&mut self, plan: &Plan) {
        for part in &plan.uses {
            let crosses = plan.crosses_lanes && u16::from(part.word) >= V0 / 64;
            *self.reads.word_mut(part.word) |= part.reads;
            *self.exposed.word_mut(part.word) |= part.reads & !self.writes.word(part.word);
            *self.crossed.word_mut(part.word) |= if crosses { part.reads } else { 0 };
            *self.writes.word_mut(part.word) |= part.writes;
        }
    }

    fn touches(self) -> Box<[Touch]> {
        let touch = |word| Touch {
            word,
            reads_or_writes: self.reads.word(word) | self.writes.word(word),
            exposed: self.exposed.word(word),
            crossed: self.crossed.word(word),
            writes: self.writes.word(word),
        };
        (0..Set::WORDS).map(touch).filter(|touch| touch.reads_or_writes != 0).collect()
    }
}

impl Proof {
    pub fn of<'a>(plans: impl Iterator<Item = &'a Plan>) -> Self {
        let plans: Vec<_> = plans.collect();
        let stretch = |plans: &[&Plan]| {
            let mut sets = Sets::default();
            plans.iter().for_each(|plan| sets.add(plan));
            let last = plans[plans.len() - 1];
            Stretch { touches: sets.touches(), last: last.id, has_effect: last.has_effect }
        };
        Self {
            stretches: plans.split_inclusive(|plan| plan.has_effect).map(stretch).collect(),
            is_indexed: plans.iter().any(|plan| plan.is_indexed),
            only_computes: plans
                .iter()
                .all(|plan| !plan.has_effect && !plan.pulls && plan.inst.opcode().access().is_none()),
            pulls: plans.iter().any(|plan| plan.pulls),
        }
    }
}
