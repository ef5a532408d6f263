//! Compiles a run of ops that follow each other in a trace. The wave is written back whenever a *block* ends.
//!
//! Within a block all guards run before anything is written, so when one fails the wave is exactly as it was at the
//! block's first op, and the interpreter starts there. A guard can depend on a load, so loads must not follow a store to
//! the same space within a block. The block ends there, and a conditional branch ends one too.

use std::{mem::offset_of, sync::atomic::Ordering::Relaxed};

use wavetank_jit::{Builder, Exit, Function};

use super::{
    Profile, Retreat, Segment,
    segment::{Course, in_context, in_wave},
};
use crate::{
    observer::Space,
    ops::{Context, Kernel, Op, OpPtr, Stop},
    wave::Wave,
};

/// More would keep too many values waiting.
const MOST_STORES: usize = 4;
/// A shorter run gains less than its entry and exit cost.
const FEWEST_OPS: usize = 2;

pub(super) struct Run<'a> {
    /// From the first op to the end of the trace.
    ops: &'a [OpPtr],
    /// The op in hand, and the first of its block.
    index: usize,
    block_start: usize,
    /// The spaces that the block stores to.
    stored_to: Vec<Space>,
    retreats: Vec<Box<[Op]>>,
    /// The start of the block that the last of those is for.
    last_guarded_block: Option<usize>,
    exit: Option<Exit>,
}

impl Run<'_> {
    /// Where a guard of this block goes when it fails.
    pub fn retreat(&mut self) -> Exit {
        if self.last_guarded_block != Some(self.block_start) {
            self.last_guarded_block = Some(self.block_start);
            self.retreats.push(Retreat::trace(self.ops[0], self.ops[self.block_start]));
        }
        Exit::Continue(self.retreats[self.retreats.len() - 1].as_ptr().expose_provenance())
    }

    /// Notes an access, and says whether it starts a new block.
    pub fn ends_block_before(&mut self, space: Space, stores: bool) -> bool {
        let must_wait = if stores { self.stored_to.len() >= MOST_STORES } else { self.stored_to.contains(&space) };
        if must_wait {
            self.start_block(self.index);
        }
        self.stored_to.extend(stores.then_some(space));
        must_wait
    }

    /// Starts a block at the op in hand, and says whether there was another.
    pub fn ends_block_here(&mut self) -> bool {
        let is_new = self.block_start != self.index;
        self.start_block(self.index);
        is_new
    }

    fn start_block(&mut self, first: usize) {
        self.block_start = first;
        self.stored_to.clear();
    }

    /// A certain branch ends the run. Any other ends the block, by the exit that this returns.
    pub fn branch(&mut self, target: OpPtr, cost: u32, is_certain: bool) -> Option<Exit> {
        // Elsewhere, handlers that were not tail calls may have frames on the stack, which must not pile up.
        let exit = match target == self.ops[0] {
            true => Exit::Repeat(target.location(), cost),
            false if Profile::of(self.ops[0].get()).is_entry => Exit::Chain(target.location(), cost),
            false => Exit::Return(target.location(), cost),
        };
        if is_certain {
            self.exit = Some(exit);
            return None;
        }
        self.start_block(self.index + 1);
        Some(exit)
    }

    pub fn stop(&mut self, builder: &Builder, reason: Stop, cost: u32) {
        if reason != Stop::Ended {
            let address = self.ops[self.index].get().address;
            let resume = self.ops[self.index + 1].location() as u64;
            builder.put(in_wave(offset_of!(Wave, position.address)), builder.wide(address));
            builder.put(in_context(offset_of!(Context, resume)), builder.wide(resume));
        }
        builder.put(in_context(offset_of!(Context, stopped)), builder.word(reason as u32));
        self.exit = Some(Exit::Return(0, cost));
    }
}

impl<'a> Segment<'a> {
    fn run(&mut self) -> &mut Run<'a> {
        let Course::Run(run) = &mut self.course else { unreachable!("this file only makes runs") };
        run
    }
}

/// What has been made of some ops.
pub(super) struct Translated {
    /// How many had rules that worked.
    pub ops: usize,
    /// None if it is not worthwhile, or could not be made.
    pub function: Option<Function>,
    /// Each is a trace of one op, to which a failed guard jumps.
    pub retreats: Vec<Box<[Op]>>,
}

/// Compiles up to `most` of `ops`, which go on to the end of their trace.
pub(super) fn translate(kernel: &Kernel, ops: &[OpPtr], most: usize) -> Translated {
    let builder = Builder::default();
    let run = Run {
        ops,
        index: 0,
        block_start: 0,
        stored_to: Vec::new(),
        retreats: Vec::new(),
        last_guarded_block: None,
        exit: None,
    };
    let mut segment = Segment::new(&builder, kernel, Course::Run(run));
    let mut count = 0;
    while count < most && segment.run().exit.is_none() && segment.take_in(ops[count].get()).is_some() {
        count += 1;
        segment.run().index = count;
        if ops.get(count).is_some_and(|next| next.get().address != ops[count - 1].get().address) {
            segment.forget_temporaries();
        }
    }
    // A whole trace is worth it whatever its length, since it then jumps straight on to the next.
    if count < FEWEST_OPS && count != ops.len() {
        return Translated { ops: count, function: None, retreats: Vec::new() };
    }
    let exit = segment.run().exit.unwrap_or_else(|| Exit::Continue(ops[count].location()));
    segment.write_back();
    let retreats = std::mem::take(&mut segment.run().retreats);
    for trace in &retreats {
        trace[0].detail::<Retreat>().len.store(count, Relaxed);
    }
    Translated { ops: count, function: segment.function(exit), retreats }
}
