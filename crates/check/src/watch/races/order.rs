//! How barriers, flags and cache operations order waves.

use wavetank_engine::{BarrierId, Phase};
use wavetank_isa::Counter;

use super::{
    Races,
    clock::{Class, Foreign, Stamp, View, join_all},
    flags::{Flags, Release},
    history::{Fate, History, Line},
};
use crate::watch::{WaveState, plan::Event, waits::InFlight};

/// The place that stands for the hardware's grid barrier among the flags.
const GRID_BARRIER: &[u64] = &[u64::MAX];

/// Those that stand for a named barrier or a cluster's. A wave can signal the next phase before another leaves this one.
fn place_of(phase: Phase) -> u64 {
    let barrier = match phase.barrier {
        BarrierId::Named(name) => name.into(),
        BarrierId::Cluster(cluster) => cluster,
    };
    u64::MAX - 1 - (2 * barrier + u64::from(phase.number % 2))
}

/// What passes a wave's order on to others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Carrier {
    /// A write to LDS. With a counter, it is made when the copies on that are over.
    Lds(Option<Counter>),
    /// A write to global memory.
    Global,
    NamedBarrier,
    ClusterBarrier,
}

#[derive(Default)]
pub struct GroupOrder {
    pub index: u32,
    pub lines: Vec<Line>,
    pub history: History,
    pub flags: Flags,
    /// What the waves bring to a barrier, and take from it. A wave can be one barrier ahead of another.
    meetings: [View; 2],
    arrivals: [usize; 2],
    /// How many barriers have opened.
    opened: u32,
    running: usize,
    has_released: bool,
}

impl GroupOrder {
    fn open_if_complete(&mut self) {
        let phase = self.opened as usize % 2;
        if self.arrivals[phase] >= self.running.max(1) {
            self.arrivals[phase] = 0;
            self.opened = self.opened.wrapping_add(1);
        }
    }
}

#[derive(Default)]
pub struct WaveOrder {
    pub view: View,
    /// The barriers that it has arrived at, and whether it has yet to leave the last.
    arrived: u32,
    is_waiting: bool,
    has_signalled: bool,
    /// It knows something that it did not get from a barrier.
    has_news: bool,
    acquired: Acquired,
    write_back: Option<WriteBack>,
}

/// A wave's last acquire from another workgroup.
#[derive(Default)]
struct Acquired {
    time: u32,
    known_before: Foreign,
}

/// A write-back that has not finished.
struct WriteBack {
    time: u32,
    counter: Counter,
    /// How far each wave's stores had come.
    stores: Vec<u32>,
}

impl WaveOrder {
    pub fn reset(&mut self, group: &GroupOrder) {
        self.view.reset(group.running);
        self.arrived = 0;
        self.is_waiting = false;
        self.has_signalled = false;
        self.has_news = false;
        self.acquired = Acquired::default();
        self.write_back = None;
    }

    /// Leaves the barrier that the wave waits at, if that has opened.
    #[inline]
    pub fn resume(&mut self, group: &mut GroupOrder) {
        if self.is_waiting && self.arrived == group.opened {
            self.view.join(&group.meetings[self.arrived.wrapping_sub(1) as usize % 2]);
            self.is_waiting = false;
            self.has_signalled = false;
        }
    }

    fn finish_write_back(&mut self, in_flight: &InFlight) {
        if let Some(finished) = self.write_back.take_if(|pending| pending.time <= in_flight.finished(pending.counter)) {
            for (peer, time) in self.view.peers.iter_mut().zip(finished.stores) {
                peer.raise(Class::Flushed, time);
            }
            self.has_news = true;
        }
    }

    /// After the grid's barrier. AMD's library invalidates before that barrier, and reads no data in between.
    pub fn trust(&mut self) {
        self.view.fresh.join(&self.view.ordered);
    }

    pub fn acquire(&mut self, release: &Release, group: u32, levels: u32, time: u32) {
        self.has_news = true;
        match &release.near {
            Some((writer, view)) if *writer == group => self.view.join(view),
            _ => join_all(&mut self.view.peers, release.far.group(levels, group)),
        }
        let before = self.view.ordered.clone();
        self.view.ordered.join(&release.far);
        if !before.is(&self.view.ordered) {
            self.acquired = Acquired { time, known_before: before };
        }
    }
}

impl Races {
    pub fn start(&mut self, group: &mut GroupOrder, index: u64, waves: usize, lds_bytes: u32) {
        group.meetings.iter_mut().for_each(|view| view.reset(waves));
        group.index = index.min(u32::MAX.into()) as u32;
        group.running = waves;
        group.arrivals = [0; 2];
        group.opened = 0;
        group.has_released = false;
        group.history.clear();
        group.lines.clear();
        group.lines.resize(lds_bytes.div_ceil(64) as usize, Line::EMPTY);
        if !group.flags.is_empty() {
            group.flags = Flags::default();
        }
    }

    /// How far a wave's own operations have come, for its workgroup or for the others.
    #[inline]
    fn stamp(&self, in_flight: &InFlight, is_near: bool) -> Stamp {
        let issued = in_flight.issued;
        let loads = in_flight.finished(Counter::Load);
        let [load, store] = if is_near && self.caches.keeps_order {
            [issued; 2]
        } else {
            [loads, in_flight.finished(self.store_counter)]
        };
        let flushed = if self.caches.write_back.is_some() { 0 } else { store };
        let mut stamp = Stamp::default();
        stamp.0[..7].copy_from_slice(&[in_flight.finished(Counter::Lds), loads, load, store, store, issued, flushed]);
        if self.has_copies {
            for class in [Class::AsyncLoad, Class::AsyncStore, Class::Tensor] {
                stamp.raise(class, in_flight.finished(class.counter()));
            }
        }
        stamp
    }

    /// What the wave's current instruction carries to whoever reads it.
    pub(super) fn release(
        &self,
        group: &mut GroupOrder,
        state: &mut WaveState,
        wave: usize,
        carrier: Carrier,
    ) -> Release {
        let WaveState { in_flight, order, .. } = state;
        order.finish_write_back(in_flight);
        let signed = |is_near| {
            let mut stamp = self.stamp(in_flight, is_near);
            stamp.raise(
                Class::Flushed,
                if self.caches.write_back.is_some() { order.view.peers[wave].get(Class::Flushed) } else { 0 },
            );
            let followed: &[Class] = match carrier {
                // LDS serves every wave's operations in one order.
                Carrier::Lds(None) => &[Class::Signal, Class::Lds],
                Carrier::Lds(Some(Counter::Tensor)) => &[Class::Lds, Class::Tensor],
                Carrier::Lds(Some(_)) => &[Class::Lds, Class::Tensor, Class::AsyncLoad],
                Carrier::Global => &[Class::Signal],
                Carrier::NamedBarrier | Carrier::ClusterBarrier => &[],
            };
            followed.iter().for_each(|&class| stamp.raise(class, in_flight.issued));
            stamp
        };
        let mut near = order.view.clone();
        let mut far = Foreign::default();
        near.peers[wave].join(&signed(true));
        if matches!(carrier, Carrier::Global | Carrier::ClusterBarrier) && self.habits.across_workgroups {
            let mut stamps = order.view.peers.clone();
            stamps[wave] = signed(false);
            far = Foreign::single(self.levels, group.index, stamps);
            far.join(&order.view.ordered);
            group.has_released = true;
        }
        Release { near: Some((group.index, near)), far }
    }

    #[inline]
    fn arrive(&self, group: &mut GroupOrder, state: &mut WaveState, wave: usize) {
        let WaveState { in_flight, order, .. } = state;
        order.finish_write_back(in_flight);
        let meeting = &mut group.meetings[order.arrived as usize % 2];
        meeting.peers[wave].join(&self.stamp(in_flight, true));
        // What came from a barrier is known to all, and what is older is still in the meeting.
        if std::mem::take(&mut order.has_news) {
            meeting.join(&order.view);
        }
    }

    /// A wave has signalled a named barrier or its cluster's.
    pub fn signal_barrier(&mut self, phase: Phase, group: &mut GroupOrder, state: &mut WaveState, wave: usize) {
        let is_named = matches!(phase.barrier, BarrierId::Named(_));
        let release =
            self.release(group, state, wave, if is_named { Carrier::NamedBarrier } else { Carrier::ClusterBarrier });
        let flags = if is_named { &mut group.flags } else { &mut self.flags };
        flags.publish(Some(&[place_of(phase)]), &release, true);
    }

    /// Its wait there is over.
    pub fn pass_barrier(&self, phase: Phase, group: &GroupOrder, order: &mut WaveOrder) {
        let flags = if matches!(phase.barrier, BarrierId::Named(_)) { &group.flags } else { &self.flags };
        if let Some(release) = flags.at(place_of(phase)) {
            order.acquire(release, group.index, self.levels, 0);
        }
    }

    pub fn synchronise(&mut self, event: Event, group: &mut GroupOrder, state: &mut WaveState, wave: usize) {
        match event {
            Event::None => {}
            Event::Barrier | Event::Signal => {
                self.arrive(group, state, wave);
                group.arrivals[state.order.arrived as usize % 2] += 1;
                state.order.arrived = state.order.arrived.wrapping_add(1);
                state.order.has_signalled = true;
                state.order.is_waiting = event == Event::Barrier;
                group.open_if_complete();
            }
            Event::Await => {
                state.order.is_waiting = true;
                state.order.resume(group);
            }
            Event::End => {
                group.running -= 1;
                if group.running == 0 {
                    return self.retire(group.index, if group.has_released { Fate::Released } else { Fate::Sealed });
                }
                // A barrier opens only when the wave has ended, and so after all that it did.
                if state.order.has_signalled && state.order.arrived != group.opened {
                    group.arrivals[group.opened as usize % 2] -= 1;
                }
                state.order.arrived = group.opened;
                self.arrive(group, state, wave);
                group.open_if_complete();
            }
            Event::GridBarrier => {
                let release = self.release(group, state, wave, Carrier::Global);
                self.flags.publish(Some(GRID_BARRIER), &release, true);
                let releases = self.flags.read(Some(GRID_BARRIER), &[]);
                releases.for_each(|release| state.order.acquire(release, group.index, self.levels, 0));
                state.order.trust();
            }
            Event::Invalidate => {
                let WaveOrder { view, acquired, has_news, .. } = &mut state.order;
                let has_returned = acquired.time <= state.in_flight.finished(Counter::Load);
                let known = if has_returned { &view.ordered } else { &acquired.known_before };
                *has_news |= !view.fresh.is(known);
                view.fresh.join(known);
            }
            Event::WriteBackInvalidate => {
                self.synchronise(Event::WriteBack, group, state, wave);
                self.synchronise(Event::Invalidate, group, state, wave);
            }
            Event::WriteBack => {
                state.order.finish_write_back(&state.in_flight);
                let mut times: Vec<_> = state.order.view.peers.iter().map(|peer| peer.get(Class::Cached)).collect();
                times[wave] = state.in_flight.issued;
                state.order.write_back =
                    Some(WriteBack { time: state.in_flight.issued, counter: self.store_counter, stores: times });
            }
        }
    }
}
