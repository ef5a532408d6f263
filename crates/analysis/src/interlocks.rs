//! Instructions that can overtake earlier ones, where the code has taken over an [`Interlock`].
//!
//! Each interlock has a counter of unfinished instructions. Those go through several pipelines, each of which keeps
//! its order. So a wait for `n` ends an instruction if `n` or more have followed it in its own pipeline: were it not
//! over, neither would they be. For each register that may still be claimed, the state keeps the fewest such
//! followers on any path.

use std::cmp::Reverse;

use wavetank_isa::{
    Cache, Class, Counter, Encoding, Inst, Role, assemble_line,
    hazard::{Interlock, Profile, RegisterRange, Scheduling, Standing, file, kind, usage},
};

use crate::{
    Edit, Graph, Padding,
    dataflow::{Analysis, State, join_by_key},
    graph::Place,
};

/// An instruction that needs a wait before it, on some path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overtaking {
    /// What the wait stands for.
    pub interlock: Interlock,
    /// The instruction that is overtaken.
    pub first: Place,
    /// The one that overtakes it.
    pub second: Place,
    /// The registers that they share.
    pub registers: RegisterRange,
    /// The greatest count that will do.
    pub count: u32,
    /// How much it is to be believed.
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Pipeline {
    Arithmetic,
    Lds,
    Flat,
    VectorMemory,
    /// It keeps no order.
    ScalarMemory,
}

impl Pipeline {
    /// The one in which the counter of `interlock` counts an instruction, if it does.
    fn of(interlock: Interlock, inst: &Inst, profile: &Profile) -> Option<Self> {
        match interlock {
            Interlock::VectorResult => profile.is(kind::VALU).then_some(Self::Arithmetic),
            _ if inst.encoding() == Encoding::Tensor => None,
            Interlock::MemorySource if profile.is(kind::LDS) => Some(Self::Lds),
            Interlock::MemorySource if inst.encoding() == Encoding::Flat => Some(Self::Flat),
            // LLVM does not count an asynchronous copy, nor wait for it.
            Interlock::Translation if inst.goes_through_lds() => None,
            Interlock::Translation if profile.is(kind::SMEM) => Some(Self::ScalarMemory),
            _ if matches!(profile.opcode.class(), Class::Cache(_)) && inst.operands().next().is_none() => None,
            _ => profile.is(kind::VMEM).then_some(Self::VectorMemory),
        }
    }

    /// Whether `counter` counts its instructions too. One that has finished needs its registers no more.
    fn reports_to(self, counter: Counter) -> bool {
        match self {
            Self::Arithmetic => false,
            Self::Lds => counter == Counter::Lds,
            Self::ScalarMemory => counter == Counter::Scalar,
            Self::Flat => counter != Counter::Scalar,
            Self::VectorMemory => !matches!(counter, Counter::Lds | Counter::Scalar | Counter::Tensor),
        }
    }
}

/// A prefetch is never replayed, and a wrong address costs it only time.
fn is_prefetch(profile: &Profile) -> bool {
    *profile.opcode.class() == Class::Cache(Cache::Prefetch)
}

/// Registers that an instruction may not be done with.
#[derive(Clone, Copy)]
struct Claim {
    interlock: Interlock,
    pipeline: Pipeline,
    registers: RegisterRange,
    by: Place,
    followers: u32,
}

impl Claim {
    /// The registers in which the instruction with this profile would overtake it.
    fn overtaken_by(&self, inst: &Inst, profile: &Profile) -> Option<RegisterRange> {
        let touches = match self.interlock {
            _ if is_prefetch(profile) => return None,
            Interlock::VectorResult if profile.is(kind::VMEM | kind::LDS) => usage::READ | usage::WRITE,
            Interlock::VectorResult => return None,
            Interlock::MemorySource if Pipeline::of(self.interlock, inst, profile) == Some(self.pipeline) => {
                return None;
            }
            Interlock::MemorySource | Interlock::Translation => usage::WRITE,
        };
        let shared = profile.registers(touches, !0).find(|touched| touched.overlaps(self.registers))?;
        (!profile.ignores_halves(self.registers, 0)).then(|| shared.intersection(self.registers))
    }

    fn standing(&self) -> Standing {
        match self.interlock {
            Interlock::VectorResult => Standing::Required,
            // LLVM waits, but AMD's hand-written kernels overwrite a store's data with the very next instruction.
            Interlock::MemorySource => Standing::Precaution,
            Interlock::Translation => Standing::UnderXnack,
        }
    }
}

#[derive(Clone, Default)]
struct Claims {
    scheduling: Scheduling,
    claims: Vec<Claim>,
}

impl Claims {
    fn wait(&mut self, interlock: Interlock, count: u32) {
        self.claims.retain(|claim| claim.interlock != interlock || claim.followers < count);
    }

    /// Goes past what an instruction waits for, by name or by itself.
    fn pass_waits(&mut self, inst: &Inst, profile: &Profile) {
        if profile.is(kind::SMEM | kind::VMEM) {
            // Hardware ends the translations of scalar accesses before it starts on vector ones, and the other way round.
            let own = Pipeline::of(Interlock::Translation, inst, profile);
            self.claims.retain(|claim| {
                claim.interlock != Interlock::Translation || own.is_none_or(|own| own == claim.pipeline)
            });
        }
        if !profile.is(kind::SALU) {
            return;
        }
        for interlock in Interlock::ALL {
            if let Some(count) = interlock.left_after(inst) {
                self.wait(interlock, count);
            }
        }
        for (counter, count) in inst.waits() {
            self.claims.retain(|claim| !claim.pipeline.reports_to(counter) || claim.followers < count);
        }
    }

    /// Takes each overtaking by the instruction at `second`, and goes on as if its wait were there.
    fn settle(&mut self, analysis: &Analysis<'_>, second: Place, padding: Padding, found: &mut Vec<Overtaking>) {
        for interlock in Interlock::ALL {
            let claims =
                self.claims.iter().filter(|claim| claim.interlock == interlock && padding.admits(claim.standing()));
            let overtaken = claims.filter_map(|claim| {
                let registers = claim.overtaken_by(&analysis.graph[second], analysis.profile(second))?;
                let standing = claim.standing();
                Some(Overtaking { interlock, first: claim.by, second, registers, count: claim.followers, standing })
            });
            if let Some(overtaking) = overtaken.min_by_key(|overtaking| overtaking.count) {
                self.wait(interlock, overtaking.count);
                // Vector accesses are translated in order, so one of them waits for another by itself.
                let waits_by_itself = interlock == Interlock::Translation && analysis.profile(second).is(kind::VMEM);
                if !waits_by_itself {
                    found.push(overtaking);
                }
            }
        }
    }

    fn issue(&mut self, inst: &Inst, profile: &Profile, by: Place) {
        // A block-scaled product is two instructions to the counter.
        let counted = 1 + u32::from(profile.is(kind::WMMA) && inst.operand(Role::ScaleA).is_some());
        for interlock in Interlock::ALL.into_iter().filter(|&interlock| self.scheduling.leaves(interlock)) {
            let Some(pipeline) = Pipeline::of(interlock, inst, profile) else { continue };
            self.claims.retain_mut(|claim| {
                let is_followed = claim.interlock == interlock && claim.pipeline == pipeline;
                if is_followed && pipeline != Pipeline::ScalarMemory {
                    claim.followers += counted;
                }
                claim.followers < claim.interlock.limit()
            });
            if is_prefetch(profile) {
                continue;
            }
            let claimed = match interlock {
                Interlock::VectorResult => profile.registers(usage::WRITE, file::VECTOR),
                Interlock::MemorySource => profile.registers(usage::SOURCE, file::VECTOR),
                Interlock::Translation if pipeline == Pipeline::ScalarMemory => profile.registers(usage::SOURCE, !0),
                Interlock::Translation => profile.registers(usage::READ, !0),
            };
            for registers in claimed {
                self.claims.retain(|claim| {
                    (claim.interlock, claim.pipeline, claim.registers) != (interlock, pipeline, registers)
                });
                self.claims.push(Claim { interlock, pipeline, registers, by, followers: 0 });
            }
        }
        self.scheduling = self.scheduling.after(inst);
    }
}

impl State for Claims {
    fn join(&mut self, other: &Self) -> bool {
        let key = |claim: &Claim| (claim.interlock, claim.pipeline, claim.registers);
        let urgency = |claim: &Claim| Reverse(claim.followers);
        let has_new_claims = join_by_key(&mut self.claims, &other.claims, key, urgency);
        let becomes_expert = self.scheduling.is_expert.join(&other.scheduling.is_expert);
        let starts_replaying = self.scheduling.replays_groups.join(&other.scheduling.replays_groups);
        has_new_claims || becomes_expert || starts_replaying
    }
}

impl Analysis<'_> {
    /// Every instruction that needs a wait for an interlock. After each, the check goes on as if the wait were there.
    pub fn overtakings(&self, padding: Padding) -> Vec<Overtaking> {
        self.overtakings_from(Scheduling::default(), padding)
    }

    fn overtakings_from(&self, scheduling: Scheduling, padding: Padding) -> Vec<Overtaking> {
        if !takes_over_interlocks(self.graph, scheduling) {
            return Vec::new();
        }
        self.run(Claims { scheduling, claims: Vec::new() }, |state, place, found| {
            let inst = &self.graph[place];
            let profile = self.profile(place);
            state.pass_waits(inst, profile);
            state.settle(self, place, padding, found);
            state.issue(inst, profile, place);
        })
    }
}

fn takes_over_interlocks(graph: &Graph, at_entry: Scheduling) -> bool {
    Scheduling::ever(graph.insts().map(|(_, inst)| inst)) != Scheduling::default() || at_entry != Scheduling::default()
}

/// The waits that keep every instruction from overtaking another, in code that may start under `at_entry`.
pub fn interlock_edits(graph: &Graph, at_entry: Scheduling) -> Vec<Edit> {
    if !takes_over_interlocks(graph, at_entry) {
        return Vec::new();
    }
    let wait = |overtaking: &Overtaking| {
        let second = &graph[overtaking.second];
        let text = overtaking.interlock.wait_text(overtaking.count);
        assemble_line(second.target(), second.wave(), &text).expect("a target can wait for its interlocks")
    };
    let overtakings = Analysis::cautious(graph).overtakings_from(at_entry, Padding { xnack: true, precautions: true });
    let by_place = overtakings.chunk_by(|a, b| a.second == b.second);
    by_place.map(|all| Edit { at: all[0].second, inserts: all.iter().map(wait).collect(), removes: false }).collect()
}
