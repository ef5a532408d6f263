//! The hazards that earlier instructions have opened, and that are not yet over at a point.

use wavetank_isa::hazard::{Cure, Link, Primer, Profile, RegisterRange, Rule, Side, UNBOUNDED, file, kind, usage};

use crate::{
    dataflow::{Analysis, State, join_by_key},
    graph::Place,
};

/// Some of a target's rules, indexed by the kinds of their first instructions.
#[derive(Debug)]
pub(crate) struct Rules {
    list: Vec<&'static Rule>,
    /// For each kind, a bit for each rule that admits it.
    by_first_kind: [u64; 64],
}

impl Rules {
    pub fn new(list: Vec<&'static Rule>) -> Self {
        assert!(list.len() <= 64, "each rule needs a bit");
        let admitting = |kind| list.iter().rev().fold(0, |bits, rule| bits << 1 | rule.first.kinds >> kind & 1);
        Self { by_first_kind: std::array::from_fn(admitting), list }
    }

    /// Those that have `profile` as a first instruction, in order.
    fn opened_by<'a>(&'a self, profile: &'a Profile) -> impl Iterator<Item = &'static Rule> + use<'a> {
        let candidates = set_bits(profile.kinds).fold(0, |rules, kind| rules | self.by_first_kind[kind]);
        set_bits(candidates).map(|index| self.list[index]).filter(|rule| rule.first.matches(profile))
    }
}

fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(lowest)
    })
}

/// A rule whose first instruction has been seen.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Open {
    pub rule: &'static Rule,
    pub first: Place,
    pub registers: RegisterRange,
    /// The distance that is still missing.
    pub left: u8,
    /// The halves of a 16-bit result's register that it has.
    halves: u8,
    /// The other result of [`Link::WithLaterResult`], once there is one.
    later: RegisterRange,
    /// Which registers near each of the two results have been written since.
    newer: [u64; 2],
    has_seen_via: bool,
    has_seen_one_ender: bool,
    /// Its rule has nothing but a distance, as most have.
    only_counts: bool,
}

impl Open {
    /// Whether `second` would be the rule's second instruction.
    #[inline]
    pub fn is_hit_by(&self, second: &Profile, analysis: &Analysis<'_>) -> bool {
        self.rule.second.admits(second) && self.is_linked_to(second, analysis)
    }

    fn is_linked_to(&self, second: &Profile, analysis: &Analysis<'_>) -> bool {
        let Rule { second: side, link, via, .. } = self.rule;
        if via.is_some() && !self.has_seen_via || second.ignores_halves(self.registers, self.halves) {
            return false;
        }
        let overlaps = |registers| side.registers(second).any(|used| used.overlaps(registers));
        let is_same = || side.registers(second).any(|used| used == self.registers);
        match link {
            Link::Always => side.matches(second),
            Link::Overlap => overlaps(self.registers),
            Link::Same => is_same(),
            Link::Shifted => overlaps(self.registers) && !is_same(),
            Link::OtherOperation => overlaps(self.registers) && analysis.profile(self.first).opcode != second.opcode,
            Link::WithLaterResult(_) => {
                // Forwarding works by operand, from the last instruction that wrote any part of it.
                let is_forwarded = |(result, newer): (RegisterRange, u64)| {
                    second.vector_inputs().any(|input| input.overlaps(result) && input.bits_near(result) & newer == 0)
                };
                [self.registers, self.later].into_iter().zip(self.newer).all(is_forwarded)
            }
        }
    }

    /// Goes past an instruction, and says whether the hazard is still open.
    #[inline]
    pub fn survives(&mut self, profile: &Profile, enders: u128) -> bool {
        if !self.only_counts && !self.survives_conditions(profile, enders) || self.gives_way_to(profile) {
            return false;
        }
        if self.left != UNBOUNDED && self.rule.counted.admits(profile) {
            self.left = self.left.saturating_sub(profile.wait_states);
        }
        self.left > 0
    }

    fn survives_conditions(&mut self, profile: &Profile, enders: u128) -> bool {
        let rule = self.rule;
        let ends = |side: &Side| match rule.primer {
            Some(_) if side.usage != 0 => side.registers(profile).any(|used| used.scalar_bits() & enders != 0),
            _ => side.matches(profile),
        };
        if matches!(rule.cure, Cure::Drain(counter) if profile.drains(counter)) || rule.ended_by.iter().any(ends) {
            return false;
        }
        if rule.ended_by_two.is_some_and(|side| side.matches(profile))
            && std::mem::replace(&mut self.has_seen_one_ender, true)
        {
            return false;
        }
        if matches!(rule.link, Link::WithLaterResult(_)) {
            for written in rule.first.registers(profile) {
                self.newer[0] |= written.bits_near(self.registers);
                self.newer[1] |= written.bits_near(self.later);
            }
        }
        self.has_seen_via |= rule.via.is_some_and(|side| side.matches(profile));
        true
    }

    /// Lets go of the registers that a newer product replaces, since that has hazards of its own. Says whether it was all.
    #[inline]
    fn gives_way_to(&mut self, profile: &Profile) -> bool {
        let Side { kinds, usage, .. } = self.rule.first;
        if !profile.is(kind::MFMA) || kinds & kind::MFMA == 0 || usage != usage::RESULT {
            return false;
        }
        self.registers = profile.registers(usage::RESULT, file::VECTOR).fold(self.registers, RegisterRange::trimmed_by);
        self.registers.is_empty()
    }
}

/// The hazards that are open, under some of a target's rules.
#[derive(Clone, Debug)]
pub(crate) struct OpenHazards<'a> {
    rules: &'a Rules,
    primer: Option<Primer>,
    pub open: Vec<Open>,
    /// A bit for each scalar register that the rules' primer has touched. A target has only one primer.
    primed: u128,
    has_crossed_call: bool,
}

impl<'a> OpenHazards<'a> {
    pub fn at_entry(analysis: &Analysis<'_>, rules: &'a Rules) -> Self {
        let primer = rules.list.iter().find_map(|rule| rule.primer);
        let mut state = Self { rules, primer, open: Vec::new(), primed: 0, has_crossed_call: false };
        if analysis.graph.is_function {
            state.meet_unknown_code();
        }
        state
    }

    /// Code outside the graph may have read any register.
    pub fn meet_unknown_code(&mut self) {
        self.primed = u128::MAX;
        self.cross_call();
    }

    /// LLVM takes a read that affects only the next write to end with its function.
    pub fn cross_call(&mut self) {
        self.has_crossed_call = true;
        if self.primer.is_some_and(|primer| primer.once) {
            self.primed = 0;
        }
    }

    /// The scalar registers whose use can end a hazard. LLVM trusts only primed ones, but after a call all are, to it.
    pub fn enders(&self) -> u128 {
        if self.has_crossed_call { u128::MAX } else { self.primed }
    }

    /// Goes past an instruction that is at `place`, or is inserted there.
    pub fn pass(&mut self, profile: &Profile, place: Place) {
        let with_later = self.pair_with_later_results(profile);
        let enders = self.enders();
        self.open.retain_mut(|open| open.survives(profile, enders));
        self.open.extend(with_later);

        let primer = self.primer;
        let bits = |side: Side| side.registers(profile).fold(0, |bits, used| bits | used.scalar_bits());
        let read =
            primer.map_or(0, |primer| if primer.in_pairs { in_pairs(bits(primer.read)) } else { bits(primer.read) });
        let is_once = primer.is_some_and(|primer| primer.once);
        if !is_once {
            self.primed |= read;
        }
        for rule in self.rules.opened_by(profile) {
            self.start(rule, profile, place);
        }
        if is_once {
            self.primed = self.primed & !profile.renewed_scalars() | read;
        }
    }

    fn start(&mut self, rule: &'static Rule, profile: &Profile, first: Place) {
        let left = rule.distance(profile);
        let none = RegisterRange::default();
        if left == 0 {
            return;
        }
        let open = Open {
            rule,
            first,
            registers: none,
            left,
            halves: profile.halves_written,
            later: none,
            newer: [0; 2],
            has_seen_via: false,
            has_seen_one_ender: false,
            only_counts: rule.cure == Cure::WaitStates
                && rule.ended_by.is_empty()
                && rule.ended_by_two.or(rule.via).is_none()
                && !matches!(rule.link, Link::WithLaterResult(_)),
        };
        if rule.first.usage == 0 {
            self.open.push(open);
        }
        for registers in rule.first.registers(profile) {
            if rule.primer.is_some() {
                if registers.scalar_bits() & self.primed == 0 {
                    continue;
                }
                self.open.retain(|open| !std::ptr::eq(open.rule, rule) || open.registers != registers);
            }
            self.open.push(Open { registers, ..open });
        }
    }

    /// The hazards that begin when `profile` writes the later result of a [`Link::WithLaterResult`].
    fn pair_with_later_results(&self, profile: &Profile) -> Vec<Open> {
        let mut paired = Vec::new();
        for open in self.open.iter().filter(|open| open.has_seen_via && open.later.is_empty()) {
            if let Link::WithLaterResult(left) = open.rule.link {
                let results = open.rule.first.registers(profile).filter(|later| !later.contains(open.registers));
                paired.extend(results.map(|later| Open {
                    later,
                    left,
                    newer: [open.newer[0] | later.bits_near(open.registers), 0],
                    ..*open
                }));
            }
        }
        paired
    }
}

fn in_pairs(bits: u128) -> u128 {
    const EVEN: u128 = u128::MAX / 3;
    bits | (bits & EVEN) << 1 | (bits & !EVEN) >> 1
}

impl State for OpenHazards<'_> {
    fn join(&mut self, other: &Self) -> bool {
        let key = |open: &Open| {
            // Which instruction it was matters only where its operation does. The rules lie in one slice.
            let first = (open.rule.link == Link::OtherOperation).then_some(open.first);
            (
                std::ptr::from_ref(open.rule),
                open.registers,
                open.halves,
                open.later,
                open.newer,
                open.has_seen_via,
                open.has_seen_one_ender,
                first,
            )
        };
        let is_changed = join_by_key(&mut self.open, &other.open, key, |open| open.left);
        let grows = other.primed & !self.primed != 0;
        self.primed |= other.primed;
        self.has_crossed_call.join(&other.has_crossed_call) || is_changed || grows
    }
}
