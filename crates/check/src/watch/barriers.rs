//! Barriers that only some of a workgroup's waves reach. Hardware lets the rest go on, since it counts live waves.

use wavetank_engine::Position;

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
