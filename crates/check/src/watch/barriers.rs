//! Barriers that only some of a workgroup's waves or lanes reach. Hardware lets the rest go on: it counts live waves.

use wavetank_engine::{Access, BarrierId, Phase, Position, Wave, lanes_of};

use super::{
    log::{Log, Sighting},
    plan::{Plan, Table},
};
use crate::{Kind, Witness};

#[derive(Clone, Copy, Default)]
struct Count {
    barriers: u64,
    end: u32,
}

/// The first wave to reach a barrier.
#[derive(Clone, Copy, Default)]
struct Arrival {
    /// Counted from one.
    number: u64,
    site: u32,
    wave: usize,
}

#[derive(Default)]
pub struct Tally {
    waves: Vec<Count>,
    /// The first wave to end. None ends with fewer barriers.
    first_out: Option<usize>,
    /// The latest barriers. No wave lags by more than one.
    recent: [Arrival; 2],
    /// The first barrier that an ended wave missed.
    missed: Option<Arrival>,
}

impl Tally {
    pub fn reset(&mut self, waves: usize) {
        self.waves.clear();
        self.waves.resize(waves, Count::default());
        self.first_out = None;
        self.recent = Default::default();
        self.missed = None;
    }

    pub fn arrive(&mut self, wave: usize, plan: &Plan) {
        self.waves[wave].barriers += 1;
        let number = self.waves[wave].barriers;
        if self.recent[number as usize % 2].number < number {
            self.recent[number as usize % 2] = Arrival { number, site: plan.id, wave };
            self.look_for_missed();
        }
    }

    pub fn end(&mut self, wave: usize, plan: &Plan) {
        self.waves[wave].end = plan.id;
        self.first_out.get_or_insert(wave);
        self.look_for_missed();
    }

    fn look_for_missed(&mut self) {
        let Some(absent) = self.first_out else { return };
        let passed = self.waves[absent].barriers;
        let next = self.recent.iter().find(|barrier| barrier.number == passed + 1);
        self.missed = self.missed.or(next.copied());
    }

    /// Reports, once every wave has ended.
    pub fn compare(&self, position: Position, table: &Table, log: &mut Log) {
        let Some(absent) = self.first_out else { return };
        let Some(Arrival { site, wave: present, .. }) = self.missed else { return };
        let Count { barriers: passed, end } = self.waves[absent];
        log.add(Kind::Barrier, [site, end], || {
            let reached = self.waves.iter().filter(|wave| wave.barriers > passed).count();
            let witness = |wave: usize| Some(Witness::new(Position { wave: wave as u32, ..position }, None));
            let message = format!("only {reached} of the workgroup's {} waves reach a barrier", self.waves.len());
            Sighting::new(message, "move the barrier out of the branch, or keep the other waves from ending early")
                .and("barrier", &table[site], witness(present))
                .and("ended", &table[end], witness(absent))
        });
    }
}

/// A wave has one bit for the completion of a named barrier, and one for its cluster's, so it cannot tell two apart.
pub fn report_missed_phase(phase: Phase, plan: &Plan, wave: &Wave, log: &mut Log) {
    log.add(Kind::Barrier, [plan.id; 2], || {
        let barrier = match phase.barrier {
            BarrierId::Named(name) => format!("named barrier {name}"),
            BarrierId::Cluster(_) => "the cluster's barrier".to_owned(),
        };
        let message = format!("{barrier} has completed twice since a wave last waited for it");
        let fix = "check the barrier's count of members, and let each wave that listens to it wait in every phase";
        Sighting::new(message, fix).by("wait", plan, wave, None)
    });
}

/// The lanes that were switched off at a wave's barriers. That is harmless if they have returned, and only their next
/// access shows that they have not.
#[derive(Default)]
pub struct Absentees {
    lanes: u64,
    /// The latest barrier that more of them missed.
    site: u32,
}

impl Absentees {
    #[inline]
    pub fn arrive(&mut self, plan: &Plan, exec: u64) {
        if exec != 0 && !exec & !self.lanes != 0 {
            self.lanes |= !exec;
            self.site = plan.id;
        }
    }

    /// Whether any of `lanes` has missed a barrier.
    #[inline]
    pub fn include(&self, lanes: u64) -> bool {
        self.lanes & lanes != 0
    }

    #[inline]
    pub fn check(&mut self, access: &Access, plan: &Plan, wave: &Wave, table: &Table, log: &mut Log) {
        let Some(lane) = lanes_of(access.lanes & self.lanes).next().filter(|_| !plan.is_scalar) else { return };
        self.lanes &= !access.lanes;
        log.add(Kind::Barrier, [self.site, plan.id], || {
            let message = "some lanes of a wave skip a barrier that others reach, and then go on";
            Sighting::new(message, "move the barrier out of the branch, or run the loop as often in every lane")
                .and("barrier", &table[self.site], None)
                .by("goes on", plan, wave, Some(lane))
        });
    }
}
