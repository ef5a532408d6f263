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

#[derive(Default)]
pub struct Tally {
    waves: Vec<Count>,
    /// The fewest barriers that a wave has ended with, and that wave.
    first_out: Option<(u64, usize)>,
    /// The latest barriers, as their number, site and first wave. No wave lags by more than one.
    recent: [(u64, u32, usize); 2],
    /// The site and wave of the first barrier that an ended wave missed.
    missed: Option<(u32, usize)>,
}

impl Tally {
    pub fn reset(&mut self, waves: usize) {
        self.waves.clear();
        self.waves.resize(waves, Count::default());
        (self.first_out, self.recent, self.missed) = Default::default();
    }

    pub fn arrive(&mut self, wave: usize, plan: &Plan) {
        self.waves[wave].barriers += 1;
        let number = self.waves[wave].barriers;
        if self.recent[number as usize % 2].0 < number {
            self.recent[number as usize % 2] = (number, plan.id, wave);
            self.look_for_missed();
        }
    }

    pub fn end(&mut self, wave: usize, plan: &Plan) {
        self.waves[wave].end = plan.id;
        self.first_out.get_or_insert((self.waves[wave].barriers, wave));
        self.look_for_missed();
    }

    fn look_for_missed(&mut self) {
        let Some((passed, _)) = self.first_out else { return };
        let next = self.recent.iter().find(|barrier| barrier.0 == passed + 1);
        self.missed = self.missed.or(next.map(|&(_, site, wave)| (site, wave)));
    }

    /// Reports, once every wave has ended.
    pub fn compare(&self, position: Position, table: &Table, log: &mut Log) {
        let (Some((passed, absent)), Some((site, present))) = (self.first_out, self.missed) else { return };
        let end = self.waves[absent].end;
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
