//! Hazards along any path: finding them, and padding them.

use wavetank_isa::{
    Inst, Opcode,
    hazard::{self, Cure, Profile, RegisterRange, Rule, Standing, UNBOUNDED},
};

use crate::{
    dataflow::Analysis,
    graph::{Boundary, Edit, Graph, Place},
    open_hazards::{Open, OpenHazards, Rules},
};

/// Which rules count besides the required ones. By default all do, as they do for LLVM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Padding {
    /// The code may run with XNACK on.
    pub xnack: bool,
    /// The rules that only one of LLVM and the manuals has.
    pub precautions: bool,
}

impl Default for Padding {
    fn default() -> Self {
        Self { xnack: true, precautions: true }
    }
}

impl Padding {
    /// Whether `rule` counts.
    pub fn includes(self, rule: &Rule) -> bool {
        self.admits(rule.standing)
    }

    pub(crate) fn admits(self, standing: Standing) -> bool {
        match standing {
            Standing::Required => true,
            Standing::UnderXnack => self.xnack,
            Standing::Precaution => self.precautions,
        }
    }
}

/// Two instructions that are too close on some path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hazard {
    /// The rule that they break.
    pub rule: &'static Rule,
    /// The earlier one.
    pub first: Place,
    /// The later one.
    pub second: Place,
    /// The first's registers that the rule is about. Empty if it is about none.
    pub registers: RegisterRange,
    /// The distance that the rule asks for, or [`UNBOUNDED`].
    pub needed: u8,
    /// How much of that is missing.
    pub missing: u8,
}

/// Whether `inst` does nothing but keep other instructions apart.
pub fn is_padding(inst: &Inst) -> bool {
    matches!(inst.opcode(), Opcode::SNop | Opcode::VNop | Opcode::SWaitAlu)
}

impl Analysis<'_> {
    pub(crate) fn rules(&self, include: impl Fn(&Rule) -> bool) -> Rules {
        Rules::new(hazard::rules(self.target, self.wave).iter().filter(|rule| include(rule)).collect())
    }

    /// Every hazard under the rules that `include` picks, in the order of their second instructions. A first
    /// instruction is blamed only for the nearest second one on each path.
    pub fn hazards(&self, include: impl Fn(&Rule) -> bool) -> Vec<Hazard> {
        self.run(OpenHazards::at_entry(self, &self.rules(include)), |state, second, found| {
            let profile = self.profile(second);
            state.open.retain(|open| {
                let is_hit = open.is_hit_by(profile, self);
                if is_hit {
                    let Open { rule, first, registers, left, .. } = *open;
                    let needed = rule.distance(self.profile(first)).max(left);
                    found.push(Hazard { rule, first, second, registers, needed, missing: left });
                }
                !is_hit
            });
            self.pass_hazards(state, second);
        })
    }

    /// Goes past the instruction at `place`. Like LLVM, this takes a call or a return to outlast any distance.
    pub(crate) fn pass_hazards(&self, state: &mut OpenHazards<'_>, place: Place) {
        state.pass(self.profile(place), place);
        match self.boundary(place) {
            // LLVM's functions return through the link registers without waiting for the call that wrote them.
            Some(Boundary::Followed) => {
                state.open.retain(|open| open.left == UNBOUNDED && open.first != place);
                state.cross_call();
            }
            Some(Boundary::Call | Boundary::Return) => {
                state.open.retain(|open| open.left == UNBOUNDED && open.first == place);
                state.meet_unknown_code();
            }
            None => {}
        }
    }

    /// Passes the padding that `inst` needs, and adds it to `inserts`.
    fn pad(&self, state: &mut OpenHazards<'_>, at: Place, inst: &Inst, profile: &Profile, inserts: &mut Vec<Inst>) {
        // Nothing is known of the code on the other side of a call, so nothing is left open for it.
        let is_leaving =
            std::ptr::eq(inst, &self.graph[at]) && matches!(self.boundary(at), Some(Boundary::Call | Boundary::Return));
        loop {
            let mut cures = Vec::new();
            for open in &state.open {
                if open.is_hit_by(profile, self) {
                    cures.push((open.rule.cure, open.left));
                } else if is_leaving && is_kept_from_unknown_code(open.rule) {
                    let mut after = *open;
                    cures.extend(after.survives(profile, 0).then_some((open.rule.cure, after.left)));
                }
            }
            if cures.is_empty() {
                return;
            }
            for cure in Cure::instructions(&cures, inst) {
                let profile = Profile::of(&cure);
                if !is_padding(&cure) {
                    self.pad(state, at, &cure, &profile, inserts);
                }
                state.pass(&profile, at);
                inserts.push(cure);
            }
        }
    }
}

/// Whether the first instruction alone is reason to pad before a call or a return.
fn is_kept_from_unknown_code(rule: &Rule) -> bool {
    rule.standing == Standing::Required && rule.via.is_none() && rule.first.usage != 0
}

/// The least padding that ends every hazard, each piece just before the instruction that needs it.
///
/// On RDNA that can be inside a sequence that starts with `s_getpc_b64`, so fix addresses afterwards.
pub fn padding_edits(graph: &Graph, padding: Padding) -> Vec<Edit> {
    let analysis = Analysis::cautious(graph);
    let rules = analysis.rules(|rule| padding.includes(rule));
    analysis.run(OpenHazards::at_entry(&analysis, &rules), |state, at, edits| {
        let mut inserts = Vec::new();
        analysis.pad(state, at, &graph[at], analysis.profile(at), &mut inserts);
        analysis.pass_hazards(state, at);
        if !inserts.is_empty() {
            edits.push(Edit { at, inserts, removes: false });
        }
    })
}
