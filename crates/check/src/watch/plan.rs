//! What the checkers need to know about each instruction, worked out when it first runs.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use wavetank_engine::{Block, Kernel, Site};
use wavetank_isa::{
    Barrier, Class, Counter, Field, Flow, Inst, Opcode, Reach, Register, Role, Shuffle, Space, Target, Ticket,
    buffer::MASKED_LDS_OFFSETS,
};

use super::{
    dependents::{Dependents, Route},
    intent::{self, Habits, Intent},
    proof::Proof,
    registers::{self, Id, Numbering, Set, V0},
    slots::Slots,
    uninit::Rule,
};
use crate::{Scene, report::Wording};

/// The tools whose habits a kernel has.
#[derive(Clone, Copy, Default)]
pub struct Makers {
    /// It owns the LDS, has no structs, and lets spare waves repeat the work of others.
    pub triton: bool,
    /// It learns which lanes are switched off by shuffling from them.
    pub translator: bool,
}

/// What outlasts a kernel's launches.
pub struct Plans {
    pub(super) kernel: Arc<Kernel>,
    pub(super) numbering: Numbering,
    pub(super) makers: Makers,
    /// The registers that hold nothing when a wave starts.
    pub(super) unset: Set,
    habits: OnceLock<Habits>,
    meets_peers: OnceLock<bool>,
    pub(super) table: Table,
    proofs: Slots<Proof>,
}

impl Plans {
    /// Nothing is worked out until a launch needs it.
    pub fn new(kernel: Arc<Kernel>, makers: Makers) -> Self {
        let descriptor = kernel.descriptor();
        let target = kernel.target();
        let numbering = Numbering::of(&kernel);
        let sgprs = kernel.initial_sgprs() as Id..registers::FLAT_SCRATCH;
        let vgprs = V0 + 1..V0 + descriptor.vgpr_count(target).min(Target::MOST_VGPRS) as Id;
        let named = [registers::VCC, registers::VCC + 1, registers::M0, registers::SCC];
        let unset = sgprs.chain(vgprs).chain(named).collect();
        Self {
            kernel,
            numbering,
            makers,
            unset,
            habits: OnceLock::new(),
            meets_peers: OnceLock::new(),
            table: Table::default(),
            proofs: Slots::default(),
        }
    }

    /// Whether its code has anything with which to signal to another GPU, or to wait for one.
    pub fn may_meet_peers(&self) -> bool {
        *self.meets_peers.get_or_init(|| self.habits().global_flags || crate::peers::may_signal(&self.kernel))
    }

    /// Whether what a workgroup does can depend on how far the others have come.
    pub fn may_read_flags(&self) -> bool {
        self.habits().global_flags
    }

    /// Whether the load at `site` is repeated until its value changes.
    pub(crate) fn polls_at(&self, site: &Site) -> bool {
        self.plan(site).polls(self)
    }

    pub(super) fn habits(&self) -> Habits {
        *self.habits.get_or_init(|| intent::habits(&self.kernel))
    }

    #[inline(always)]
    pub(super) fn plan(&self, site: &Site) -> &Plan {
        self.table.get_or_make(site.id, || Plan::new(site, self.numbering))
    }

    #[inline(always)]
    pub(super) fn proof(&self, block: &Block) -> &Proof {
        self.proofs.get_or_make(block.id, || Proof::of(block.sites.iter().map(|site| self.plan(site))))
    }
}

/// The plans of the sites that have run, by their ids.
pub type Table = Slots<Plan>;

/// An instruction's part in synchronisation, apart from its accesses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Event {
    None,
    Barrier,
    /// The halves of a split barrier.
    Signal,
    Await,
    GridBarrier,
    Invalidate,
    WriteBack,
    WriteBackInvalidate,
    End,
}

/// The registers that an instruction touches within one word of a [`Set`].
pub struct Use {
    pub word: u8,
    pub reads: u64,
    pub writes: u64,
}

#[repr(C)]
pub struct Plan {
    pub uses: Box<[Use]>,
    /// It raises a counter, waits, or has an event.
    pub has_effect: bool,
    /// M0 chooses some of its registers, which `uses` leaves out.
    pub is_indexed: bool,
    /// Each lane moves no more than an atomic could.
    pub is_narrow: bool,
    pub is_scalar: bool,
    /// It reads or writes inactive lanes too.
    pub crosses_lanes: bool,
    /// It fetches from other lanes, and gets zero from those that are switched off.
    pub pulls: bool,
    pub event: Event,
    pub reach: Reach,
    /// Its encoding gives its scope, even if it is an update. Triton gives a buffer's updates none, whatever it was asked.
    pub has_scope: bool,
    pub id: u32,
    /// Each with its counter's limit.
    pub tickets: [Option<(Ticket, u8)>; 2],
    pub waits: [Option<u8>; Counter::ALL.len()],
    pub dst: Range<Id>,
    pub address: u64,
    pub inst: Inst,
    pub numbering: Numbering,
    pub indexes_gprs: bool,
    intent: OnceLock<Intent>,
    rule: OnceLock<Rule>,
    /// By [`Route`].
    dependents: [OnceLock<Dependents>; 2],
    wording: OnceLock<Wording>,
    far_constants: OnceLock<Vec<u32>>,
}

impl Plan {
    fn new(site: &Site, numbering: Numbering) -> Self {
        let inst = site.inst;
        let opcode = inst.opcode();
        let effects = inst.effects();
        let is_indexed =
            effects.reads_indexed || effects.writes_indexed || site.indexes_gprs && opcode.unit().is_vector_alu();
        let set = |registers: &[Register]| -> Set {
            registers.iter().filter_map(|&register| numbering.id(register)).filter(|_| !is_indexed).collect()
        };
        let reads = set(&effects.reads);
        let writes = set(&effects.writes);
        let uses = (0..Set::WORDS).map(|word| Use { word, reads: reads.word(word), writes: writes.word(word) });
        // EXEC alone is never undefined, and hardly ever loaded.
        let matters = |part: &Use| part.writes != 0 || part.reads & !(u64::from(part.word == 1) * (3 << 62)) != 0;

        let mut tickets = inst.tickets().map(|ticket| (ticket, ticket.counter.limit(inst.target()) as u8));
        let tickets = [tickets.next(), tickets.next()];
        let mut waits = [None; _];
        inst.waits().for_each(|(counter, count)| waits[counter as usize] = Some(count as u8));
        let event = match opcode.class() {
            Class::Barrier(Barrier::Whole) => Event::Barrier,
            // The engine tells of the other barriers, since it counts their signals.
            Class::Barrier(Barrier::Signal) if inst.barrier_id() == Some(Barrier::WORKGROUP_ID) => Event::Signal,
            Class::Barrier(Barrier::Wait) if inst.barrier_id() == Some(Barrier::WORKGROUP_ID) => Event::Await,
            Class::Barrier(Barrier::Grid) => Event::GridBarrier,
            Class::Flow(Flow::End) => Event::End,
            _ if inst.invalidates() && inst.writes_back() => Event::WriteBackInvalidate,
            _ if inst.invalidates() => Event::Invalidate,
            _ if inst.writes_back() => Event::WriteBack,
            _ => Event::None,
        };
        Self {
            uses: uses.filter(matters).collect(),
            has_effect: event != Event::None || tickets[0].is_some() || waits.iter().any(Option::is_some),
            is_indexed,
            is_narrow: intent::is_narrow(&inst),
            is_scalar: opcode.unit().is_scalar(),
            // With no active lane, `v_readfirstlane_b32` reads lane 0.
            crosses_lanes: inst.reaches_inactive_lanes() || opcode.shuffle() == Some(Shuffle::ReadFirst),
            pulls: matches!(opcode.shuffle(), Some(Shuffle::Pull | Shuffle::Swizzle)),
            event,
            reach: inst.reach(),
            has_scope: inst.field(Field::Scope).is_some()
                && inst.opcode().access().is_some_and(|access| access.space != Space::Buffer),
            id: site.id,
            tickets,
            waits,
            dst: inst.operand(Role::Dst).map_or(0..0, |dst| numbering.range(dst)),
            address: site.address,
            inst,
            numbering,
            indexes_gprs: site.indexes_gprs,
            intent: OnceLock::new(),
            rule: OnceLock::new(),
            dependents: Default::default(),
            wording: OnceLock::new(),
            far_constants: OnceLock::new(),
        }
    }

    /// Its counter, if that is one of asynchronous copies.
    #[inline(always)]
    pub fn copy_counter(&self) -> Option<Counter> {
        self.tickets[0].map(|(ticket, _)| ticket.counter).filter(|counter| counter.counts_copies())
    }

    pub fn intent(&self, plans: &Plans) -> Intent {
        *self.intent.get_or_init(|| intent::of(&plans.kernel, self.address, &self.inst))
    }

    pub fn polls(&self, plans: &Plans) -> bool {
        self.intent(plans) == Intent::Polls
    }

    /// What can become of the value that it loads.
    pub fn dependents(&self, plans: &Plans, route: Route) -> &Dependents {
        self.dependents[route as usize].get_or_init(|| Dependents::of(self, plans, route))
    }

    pub(crate) fn wording(&self, scene: &dyn Scene) -> Wording {
        let read = || scene.locate(self.address).source.first().map_or(Wording::Unknown, |source| source.wording());
        *self.wording.get_or_init(read)
    }

    /// Whether its code names `offset`, which is beyond any LDS, as the way to switch a lane off.
    pub fn switches_off_with(&self, offset: u64, plans: &Plans) -> bool {
        let constants =
            self.far_constants.get_or_init(|| intent::far_constants(&plans.kernel, self.address, &self.inst));
        let copies_to_lds = self.inst.target().has(Opcode::GlobalLoadAsyncToLdsB32);
        let is_masked = copies_to_lds && u32::try_from(offset).is_ok_and(|it| MASKED_LDS_OFFSETS.contains(&it));
        is_masked
            || constants.iter().any(|&constant| offset.wrapping_sub(constant.into()) <= intent::MOST_LDS_IMMEDIATE)
    }

    pub fn rule(&self) -> &Rule {
        self.rule.get_or_init(|| Rule::new(&self.inst, self.numbering))
    }
}
