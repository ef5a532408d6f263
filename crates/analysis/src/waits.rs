//! Waits for memory: those that are missing, and those that wait for nothing.

use wavetank_isa::{
    Class, Counter, Inst, Opcode, Target, WaveSize, assemble_line,
    hazard::{RegisterRange, kind},
};

use crate::{
    callers::ByCaller,
    dataflow::Analysis,
    graph::{Boundary, Edit, Graph, Place},
    in_flight::InFlight,
};

/// An instruction that uses a register which, on some path, a memory operation has yet to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MissingWait {
    /// The instruction.
    pub at: Place,
    /// The operation, or `None` for one that a caller left unfinished.
    pub operation: Option<Place>,
    /// The registers.
    pub registers: RegisterRange,
    /// Whether they are read, and not only overwritten.
    pub is_read: bool,
    /// The counter to wait for.
    pub counter: Counter,
    /// The greatest count that will do.
    pub count: u32,
}

/// For each counter, the count to wait for.
type Counts = [Option<u32>; Counter::ALL.len()];

fn tighten(counts: &mut Counts, (counter, count): (Counter, u32)) {
    counts[counter as usize] = Some(counts[counter as usize].map_or(count, |known| known.min(count)));
}

fn listed(counts: Counts) -> impl Iterator<Item = (Counter, u32)> {
    Counter::ALL.into_iter().zip(counts).filter_map(|(counter, count)| Some((counter, count?)))
}

/// Whether `inst` does nothing but wait for memory counters.
pub fn is_wait(inst: &Inst) -> bool {
    // `s_wait_idle` waits for the ALUs too.
    matches!(inst.opcode().class(), Class::Wait(_)) && inst.opcode() != Opcode::SWaitIdle
}

/// The fewest instructions that wait until each counter is at most its count.
pub fn wait_instructions(target: Target, wave: WaveSize, waits: impl IntoIterator<Item = (Counter, u32)>) -> Vec<Inst> {
    let mut counts = Counts::default();
    for (counter, count) in waits.into_iter().filter(|&(counter, count)| count < counter.limit(target)) {
        tighten(&mut counts, (counter.shared_as(target), count));
    }
    let mut lines = Vec::new();
    let partner = [Counter::Load, Counter::Store].into_iter().find(|&counter| counts[counter as usize].is_some());
    if let Some(partner) = partner
        && let Some(count) = counts[partner as usize]
        && let Some(lds) = counts[Counter::Lds as usize]
        && let Some(line) = partner.wait_text_with_lds(target, count, lds)
    {
        lines.push(line);
        counts[partner as usize] = None;
        counts[Counter::Lds as usize] = None;
    }
    lines.extend(listed(counts).map(|(counter, count)| counter.wait_text(target, count)));
    lines.iter().map(|line| assemble_line(target, wave, line).expect("a target can wait for its counters")).collect()
}

impl Analysis<'_> {
    /// Every use of a register that a memory operation may still own, at most one for each instruction and counter.
    /// After each, the check goes on as if the wait were there.
    pub fn missing_waits(&self) -> Vec<MissingWait> {
        let found = self.missing_on_any_path();
        let Some(by_caller) = (!found.is_empty()).then(|| ByCaller::new(self.graph)).flatten() else { return found };
        let mut found = Analysis::new(&by_caller.graph).missing_on_any_path();
        for wait in &mut found {
            wait.at = by_caller.original(wait.at);
            wait.operation = wait.operation.map(|place| by_caller.original(place));
        }
        found.sort_by_key(|wait| (wait.at, wait.counter, wait.count));
        found.dedup_by_key(|wait| (wait.at, wait.counter));
        found
    }

    fn missing_on_any_path(&self) -> Vec<MissingWait> {
        self.run(InFlight::at_entry(self, false), |state, place, found| {
            if state.may_conflict(self, place) {
                let missing = self.missing_at(state, place);
                missing.iter().for_each(|missing| state.wait((missing.counter, missing.count)));
                found.extend(missing);
            }
            state.pass(self, place);
        })
    }

    fn missing_at(&self, state: &InFlight, at: Place) -> Vec<MissingWait> {
        let mut missing: Vec<_> = (state.conflicts(self, at))
            .map(|(pending, registers, is_read)| {
                let operation = pending.operation;
                let counter = pending.ticket.counter;
                let count = pending.count();
                MissingWait { at, operation, registers, is_read, counter, count }
            })
            .collect();
        missing.sort_by_key(|wait| (wait.counter, wait.count, !wait.is_read));
        missing.dedup_by_key(|wait| wait.counter);
        missing
    }
}

/// The weakest and latest waits that keep every instruction from the registers of unfinished memory operations, and
/// that the calling convention asks for. Waits that are there stay, and one that is just before is tightened.
///
/// These do not order memory. For a barrier or a fence, first put in the waits that it needs, or waits for everything
/// and then [`redundant_wait_edits`].
pub fn wait_edits(graph: &Graph) -> Vec<Edit> {
    let analysis = Analysis::cautious(graph);
    let needs = analysis.run(InFlight::at_entry(&analysis, false), |state, place, needs| {
        let mut counts = Counts::default();
        if state.may_conflict(&analysis, place) {
            for (pending, ..) in state.conflicts(&analysis, place) {
                tighten(&mut counts, (pending.ticket.counter, pending.count()));
            }
        }
        if analysis.boundary(place) == Some(Boundary::Return) {
            let drained = [Counter::Load, Counter::Lds, Counter::Scalar].map(|counter| (counter, 0));
            drained.into_iter().filter(|&wait| state.may_exceed(wait)).for_each(|wait| tighten(&mut counts, wait));
        }
        if counts != Counts::default() {
            listed(counts).for_each(|wait| state.wait(wait));
            needs.push((place, counts));
        }
        state.pass(&analysis, place);
    });
    needs.into_iter().map(|(place, counts)| insertion(&analysis, place, counts)).collect()
}

fn insertion(analysis: &Analysis<'_>, at: Place, counts: Counts) -> Edit {
    let build = |waits: Vec<_>| wait_instructions(analysis.target, analysis.wave, waits);
    let inserts = build(listed(counts).collect());
    let before = at.index.checked_sub(1).map(|index| Place { index, ..at });
    if let Some(before) = before.filter(|&before| is_plain_wait(&analysis.graph[before])) {
        let merged = build(listed(counts).chain(analysis.graph[before].waits()).collect());
        if merged.len() <= inserts.len() {
            return Edit { at: before, inserts: merged, removes: true };
        }
    }
    Edit { at, inserts, removes: false }
}

/// Whether [`Inst::waits`] says all that `inst` does, so that it can be rewritten.
fn is_plain_wait(inst: &Inst) -> bool {
    let has_count_register = inst.operands().any(|(_, operand)| RegisterRange::of_operand(operand).is_some());
    is_wait(inst) && !has_count_register && inst.waits().next().is_some()
}

/// Takes out each wait, or part of one, whose counter cannot be above its count on any path.
pub fn redundant_wait_edits(graph: &Graph) -> Vec<Edit> {
    let analysis = Analysis::new(graph);
    let shortened = analysis.run(InFlight::at_entry(&analysis, false), |state, at, shortened| {
        if analysis.profile(at).is(kind::SALU) && is_plain_wait(&graph[at]) {
            let useful: Vec<_> = graph[at].waits().filter(|&wait| state.may_exceed(wait)).collect();
            if useful.len() < graph[at].waits().count() {
                shortened.push((at, useful));
            }
        }
        state.pass(&analysis, at);
    });
    let edit =
        |(at, useful)| Edit { at, inserts: wait_instructions(analysis.target, analysis.wave, useful), removes: true };
    shortened.into_iter().map(edit).collect()
}
