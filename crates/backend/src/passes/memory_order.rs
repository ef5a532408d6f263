//! The waits that order memory, as against those that guard registers.
//!
//! Nothing in machine code marks a fence. So stripping keeps, for each barrier, atomic, coherent access, cache
//! operation, call and return, the last wait before it; the first wait after an atomic or a coherent load; and the
//! wait between a write and an access that goes through another unit. Where an atomic store has the bits of a plain
//! one, a release is nothing but a wait, so the last wait for zero before each such store stays too. Likewise an
//! acquire can be a plain load and a wait for zero, which stays if an access through another unit follows.
//!
//! A forward pass finds what may be unfinished at each wait, and a backward pass what relies on it. The invariant is
//! that no access can overtake one that the input had made it wait for, unless no correct program could tell.

use wavetank_analysis::wait_instructions;
use wavetank_isa::{Access, Barrier, Cache, Class, Counter, Encoding, Flow, Form, Opcode, Reach, Space};

use crate::{
    Result,
    driver::Context,
    flow::Cfg,
    ir::{Function, Kind, Op},
};

/// A set of counters.
type Counters = u8;

const fn only(counter: Counter) -> Counters {
    1 << counter as u8
}

const VECTOR_MEMORY: Counters = only(Counter::Load) | only(Counter::Store);
const EVERY: Counters = VECTOR_MEMORY | only(Counter::Lds) | only(Counter::Scalar);
/// These count only copies to and from LDS, so no wait for them is there for a register.
const COPIES: Counters = only(Counter::AsyncLoad) | only(Counter::AsyncStore) | only(Counter::Tensor);

fn counters_of(op: &Op) -> Counters {
    if op.kind().is_memory() { op.inst().tickets().fold(0, |all, ticket| all | only(ticket.counter)) } else { 0 }
}

/// The counters that `op` waits to be zero.
fn drained_by(op: &Op) -> Counters {
    if op.kind() == Kind::Wait {
        op.inst().waits().filter(|&(_, count)| count == 0).fold(0, |all, (counter, _)| all | only(counter))
    } else {
        0
    }
}

/// No atomic load or store is wider, or has another form.
fn may_be_atomic(access: &Access) -> bool {
    access.bytes() <= 8 && access.form == Form::Plain
}

/// What may be unfinished at a point.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Unfinished {
    /// Writes that another wave or unit can see.
    writes: Counters,
    /// Reads that may tell of another wave's progress, and invalidations.
    acquires: Counters,
    /// Any read of memory that another wave can write.
    reads: Counters,
    /// Those of them that may be atomic loads, for all that their bits show.
    flag_reads: Counters,
    /// Copies that use LDS by themselves.
    copies: Counters,
}

impl Unfinished {
    const ANYTHING: Self = Self { writes: EVERY, acquires: 0, reads: EVERY, flag_reads: 0, copies: 0 };

    fn drain(&mut self, counters: Counters) {
        self.writes &= !counters;
        self.acquires &= !counters;
        self.reads &= !counters;
        self.flag_reads &= !counters;
        self.copies &= !counters;
    }

    fn pass(&mut self, op: &Op) {
        let counters = if op.inst().encoding() == Encoding::Scratch { 0 } else { counters_of(op) };
        // The scalar cache is not coherent, so scalar loads are only of what does not change.
        if op.opcode().is_load() && !op.opcode().unit().is_scalar() {
            self.reads |= counters;
            if op.opcode().access().is_some_and(may_be_atomic) {
                self.flag_reads |= counters;
            }
        }
        if op.kind() == Kind::LoadToLds || counters & COPIES != 0 {
            self.copies |= counters & (COPIES | only(Counter::Load));
        }
        match op.kind() {
            Kind::Wait => self.drain(drained_by(op)),
            Kind::Load if op.is_coherent() => self.acquires |= counters,
            Kind::Store | Kind::LoadToLds => self.writes |= counters,
            Kind::Atomic if op.arg(wavetank_isa::Role::Dst).is_none() => self.writes |= counters,
            Kind::Atomic => (self.writes, self.acquires) = (self.writes | counters, self.acquires | counters),
            Kind::Cache => self.acquires |= counters | only(Counter::Load),
            Kind::Call => self.writes |= only(Counter::Store),
            _ => {}
        }
    }
}

/// What may be unfinished at the start of each block.
fn solve(function: &Function, cfg: &Cfg, step: impl Fn(&mut Unfinished, &[Op])) -> Vec<Unfinished> {
    let mut states = vec![Unfinished::default(); function.blocks.len()];
    states[0] = if function.kernel.is_some() { Unfinished::default() } else { Unfinished::ANYTHING };
    let mut repeats = true;
    while std::mem::take(&mut repeats) {
        for &block in &cfg.order {
            let mut state = states[block];
            let ops = &function.blocks[block].ops;
            (0..ops.len()).for_each(|index| step(&mut state, &ops[..=index]));
            for &next in &cfg.successors[block] {
                let old = states[next];
                states[next] = Unfinished {
                    writes: old.writes | state.writes,
                    acquires: old.acquires | state.acquires,
                    reads: old.reads | state.reads,
                    flag_reads: old.flag_reads | state.flag_reads,
                    copies: old.copies | state.copies,
                };
                repeats |= states[next] != old && cfg.ranks[next] <= cfg.ranks[block];
            }
        }
    }
    states
}

/// The counters whose last wait something further on relies on.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Wanted {
    always: Counters,
    /// Only if a write is unfinished, or if it is a wait for zero and the read of a flag may be.
    across_units: Counters,
    /// Only if it is a wait for zero, and a read or a write is unfinished.
    before_release: Counters,
}

/// What a function's code shows about its fences.
struct Fences {
    has_scalar_writes: bool,
    /// The counters that a release waits for, before a store to global memory with no cache policy.
    global_release: Counters,
    /// The same for a store to LDS.
    lds_release: Counters,
}

impl Fences {
    fn of(function: &Function) -> Self {
        let target = function.target;
        let is_split = function.kernel.as_ref().map(|kernel| kernel.descriptor.splits_workgroups(target));
        let has_plain_atomics = target.caches(is_split.unwrap_or(false)).plain_stores > Reach::Wave;
        // One compute unit keeps its accesses in order, so only a workgroup on several needs to wait for them.
        let may_be_split = is_split == Some(true) || target.info().has_workgroup_processors;
        Self {
            has_scalar_writes: function
                .ops()
                .any(|op| op.inst().encoding() == Encoding::ScalarMemory && op.kind() != Kind::Load),
            global_release: if has_plain_atomics { VECTOR_MEMORY | only(Counter::Lds) } else { 0 },
            lds_release: if may_be_split { VECTOR_MEMORY } else { 0 },
        }
    }

    /// The counters that a release waits for, if `op` may be the store that follows one.
    fn released_by(&self, op: &Op) -> Counters {
        let Some(store) = op.opcode().access().filter(|_| op.kind() == Kind::Store) else { return 0 };
        match store.space {
            _ if !may_be_atomic(store) => 0,
            Space::Global | Space::Buffer => self.global_release,
            Space::Lds => self.lds_release,
            Space::Flat => self.global_release | self.lds_release,
            Space::Scratch => 0,
        }
    }
}

impl Wanted {
    fn union(self, other: Self) -> Self {
        Self {
            always: self.always | other.always,
            across_units: self.across_units | other.across_units,
            before_release: self.before_release | other.before_release,
        }
    }

    /// Goes back past `op`, and returns the counters of it that must stay if it is a wait.
    fn pass(&mut self, op: &Op, before: Unfinished, fences: &Fences) -> Counters {
        let fenced = if fences.has_scalar_writes { EVERY } else { EVERY & !only(Counter::Scalar) };
        self.before_release |= fences.released_by(op);
        match op.kind() {
            Kind::Wait => {
                let drained = drained_by(op);
                let writes = (self.always | self.across_units) & before.writes;
                let release = self.before_release & drained & (before.reads | before.writes);
                let acquire = self.across_units & drained & before.flag_reads;
                let kept = before.acquires | writes | release | acquire | self.always & (drained | only(Counter::Lds));
                let done = kept & drained;
                self.always &= !done;
                self.across_units &= !done;
                self.before_release &= !done;
                return kept;
            }
            Kind::Barrier | Kind::Atomic | Kind::Cache | Kind::Call => self.always |= fenced,
            Kind::SetPc if op.target().is_none() => self.always |= fenced,
            Kind::Effect if matches!(op.opcode().class(), Class::Message | Class::Flow(Flow::Trap)) => {
                self.always |= fenced
            }
            _ if op.is_coherent() => self.always |= fenced,
            _ if op.inst().goes_through_lds() => self.always |= only(Counter::Lds),
            Kind::Load | Kind::Store if op.inst().encoding() != Encoding::Scratch => {
                self.across_units |= match op.inst().encoding() {
                    Encoding::Lds => VECTOR_MEMORY,
                    Encoding::Buffer | Encoding::Global => EVERY & !VECTOR_MEMORY,
                    _ => EVERY,
                }
            }
            _ => {}
        }
        0
    }
}

pub(super) fn strip_waits(function: &mut Function, _: &Context) -> Result {
    if !function.ordered {
        return Ok(());
    }
    let cfg = function.cfg()?;
    let states = solve(function, &cfg, |state, ops| ops.last().into_iter().for_each(|op| state.pass(op)));
    let fences = Fences::of(function);
    let mut kept: Vec<Vec<Counters>> = function.blocks.iter().map(|block| vec![0; block.ops.len()]).collect();
    let mut wanted = vec![Wanted::default(); function.blocks.len()];
    let mut repeats = true;
    while std::mem::take(&mut repeats) {
        for &block in cfg.order.iter().rev() {
            let ops = &function.blocks[block].ops;
            let mut state = states[block];
            let mut before = Vec::with_capacity(ops.len());
            for op in ops {
                before.push(state);
                state.pass(op);
            }
            let later = cfg.successors[block].iter().map(|&next| wanted[next]);
            let mut here = later.fold(Wanted::default(), Wanted::union);
            for (index, op) in ops.iter().enumerate().rev() {
                kept[block][index] |= here.pass(op, before[index], &fences);
            }
            let grown = here.union(wanted[block]);
            repeats |= std::mem::replace(&mut wanted[block], grown) != grown
                && cfg.predecessors[block].iter().any(|&earlier| cfg.ranks[earlier] >= cfg.ranks[block]);
        }
    }
    let target = function.target;
    let wave = function.wave;
    function.rewrite(|block, index, op, _, out| {
        // Compilers also wait for translations around an atomic, which must not be replayed.
        let stays_whole = op.opcode() == Opcode::SWaitXcnt || op.args().any(|(_, arg)| arg.span().is_some());
        if op.kind() != Kind::Wait || stays_whole {
            out.push(op);
        } else {
            let waits = op.inst().waits().filter(|wait| (kept[block][index] | COPIES) & only(wait.0) != 0);
            out.extend(wait_instructions(target, wave, waits).into_iter().map(|inst| op.sibling(inst)));
        }
        Ok(())
    })
}

/// What must have ended before the last of `ops`, in code that has no waits of its own.
fn fence_before(state: Unfinished, ops: &[Op]) -> Counters {
    let [earlier @ .., op] = ops else { return 0 };
    // As in LLVM's code, loads stay in flight across a barrier where one cache serves the whole workgroup.
    let loads = if op.inst().target().info().has_workgroup_processors { only(Counter::Load) } else { 0 };
    let is_write_back =
        |op: &Op| matches!(op.opcode().class(), Class::Cache(Cache::WriteBack | Cache::WriteBackInvalidate));
    match op.kind() {
        _ if earlier.last().is_some_and(|previous| previous.kind() == Kind::Wait) => 0,
        Kind::Barrier if *op.opcode().class() != Class::Barrier(Barrier::Wait) => {
            state.writes | state.acquires | loads | only(Counter::Lds)
        }
        Kind::Cache => EVERY,
        Kind::LoadToLds => only(Counter::Lds),
        Kind::Store if op.inst().goes_through_lds() => only(Counter::Lds) | state.copies,
        Kind::Load | Kind::Store | Kind::Atomic
            if state.copies != 0 && matches!(op.inst().encoding(), Encoding::Lds | Encoding::Flat) =>
        {
            state.copies
        }
        Kind::Call if state.copies != 0 => state.copies,
        _ if earlier.last().is_some_and(is_write_back) => EVERY,
        _ => 0,
    }
}

pub(super) fn order(function: &mut Function, _: &Context) -> Result {
    if std::mem::replace(&mut function.ordered, true) {
        return Ok(());
    }
    let step = |state: &mut Unfinished, ops: &[Op]| {
        let fence = fence_before(*state, ops);
        state.drain(fence);
        ops.last().into_iter().for_each(|op| state.pass(op));
        fence
    };
    let mut states = solve(function, &function.cfg()?, |state, ops| _ = step(state, ops));
    let target = function.target;
    let wave = function.wave;
    function.rewrite(|block, _, op, _, out| {
        out.push(op);
        let fence = step(&mut states[block], out);
        let last = out.len() - 1;
        if fence != 0 {
            let is_own = |counter: &Counter| {
                fence & only(*counter) != 0 && (*counter == counter.shared_as(target) || only(*counter) & COPIES != 0)
            };
            let waits =
                wait_instructions(target, wave, Counter::ALL.into_iter().filter(is_own).map(|counter| (counter, 0)));
            let waits: Vec<Op> = waits.into_iter().map(|inst| out[last].sibling(inst)).collect();
            out.splice(last..last, waits);
        }
        Ok(())
    })
}
