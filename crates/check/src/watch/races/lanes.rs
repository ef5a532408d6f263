//! Lanes of one wave that store to the same place. Hardware keeps one of their values.

use wavetank_engine::{Access, Space, lanes_of};

use super::{
    Lines, Visit,
    history::{History, List},
};
use crate::{
    Kind,
    watch::{
        Seen,
        dependents::Route,
        footprint::LINE,
        log::{Log, Sighting},
    },
};

/// Two lanes with one address.
#[derive(Clone, Copy)]
pub struct Collision {
    pub address: u64,
    first: usize,
    second: usize,
}

/// For each place that several lanes share, the first two, or two whose values differ.
#[inline]
pub fn collisions(access: &Access) -> Vec<Collision> {
    let mut last = None;
    let ascends = lanes_of(access.lanes).all(|lane| last.replace(access.offsets[lane]) < Some(access.offsets[lane]));
    if ascends { Vec::new() } else { search(access) }
}

fn search(access: &Access) -> Vec<Collision> {
    const NOBODY: u8 = u8::MAX;
    // Lanes by the hash of their offsets, each in the next free slot.
    let mut table = [NOBODY; 256];
    let mut found: Vec<Collision> = Vec::new();
    for second in lanes_of(access.lanes) {
        let offset = access.offsets[second];
        let mut slot = (offset.wrapping_mul(0x9e37_79b9) >> 24) as u8;
        while table[usize::from(slot)] != NOBODY && access.offsets[usize::from(table[usize::from(slot)])] != offset {
            slot = slot.wrapping_add(1);
        }
        let holder = &mut table[usize::from(slot)];
        if *holder == NOBODY {
            *holder = second as u8;
            continue;
        }
        let collision = Collision { address: access.address(second), first: usize::from(*holder), second };
        match found.iter_mut().find(|earlier| earlier.first == collision.first) {
            Some(earlier) if collision.differs(access) => *earlier = collision,
            Some(_) => {}
            None => found.push(collision),
        }
    }
    found
}

impl Collision {
    fn differs(self, access: &Access) -> bool {
        let size = access.size as usize;
        access.stored(self.first)[..size] != access.stored(self.second)[..size]
    }

    fn changes_memory(self, access: &Access) -> bool {
        let size = access.size as usize;
        self.differs(access) || access.stored(self.first)[..size] != access.present(self.first)[..size]
    }
}

impl Visit<'_> {
    /// It is an error if the lanes computed their values from what was there, since all but one update is lost.
    #[cold]
    pub(super) fn judge_lanes(
        &self,
        collision: Collision,
        lines: &mut (impl Lines + ?Sized),
        history: &History,
        log: &mut Log,
    ) {
        let Seen { access, plan, wave, table, plans, footprint } = *self.seen;
        let Collision { address, first, second } = collision;
        log.depends_on_data = true;
        let byte = 1 << (address % LINE);
        // What lies beyond the LDS has been cut from the footprint.
        if !footprint.pieces.iter().any(|piece| piece.line == address / LINE && piece.bytes & byte != 0) {
            return;
        }
        let reads = history.iter(lines.line(address / LINE), List::Reads);
        let own_reads = reads.filter(|read| read.who == self.record.who && read.bytes & byte != 0);
        let mut loads = own_reads.map(|read| &table[read.site()]);
        let load = loads.find(|load| load.dependents(plans, Route::WithinLane).stores.contains(&plan.address));
        let memory = if access.space == Space::Lds { "LDS" } else { "global memory" };
        let sighting =
            |message, fix| Sighting::new(message, fix).by("write", plan, wave, Some(second)).at(access.space, address);
        match load {
            Some(load) if collision.changes_memory(access) => log.add(Kind::LaneRace, [plan.id, load.id], || {
                let message = format!("lanes {first} and {second} each load, change and store one place in {memory}");
                sighting(message, "use an atomic, or let one lane make the update").and("read", load, None)
            }),
            _ if collision.differs(access) => log.add(Kind::LaneConflict, [plan.id; 2], || {
                let message = format!("lanes {first} and {second} store different values to one place in {memory}");
                sighting(message, "none if any of the values will do")
            }),
            _ => {}
        }
    }
}
