//! Accesses that are out of place although they do not fault: beyond the LDS, outside a view, or cut off by a range check.

use wavetank_engine::{Access, AccessKind, Dropped, Space, Wave, lanes_of};
use wavetank_isa::buffer::MASKED_OFFSETS;

use super::{Checker, log::Sighting};
use crate::Kind;

impl Checker {
    #[cold]
    pub(super) fn beyond_lds(&mut self, wave: &Wave, access: &Access) {
        let plan = &self.plans.table[self.site];
        let limit = u64::from(self.lds_bytes);
        let is_beyond = |&lane: &usize| {
            let offset = access.address(lane);
            offset + u64::from(access.size) > limit && !plan.switches_off_with(offset, &self.plans)
        };
        let Some(lane) = lanes_of(access.lanes).find(is_beyond) else { return };
        self.log.add(Kind::OutOfRange, [plan.id; 2], || {
            let Access { size, kind, .. } = access;
            let offset = access.address(lane);
            let message = format!("{size}-byte {kind} at LDS offset {offset}, but the workgroup has {limit} bytes");
            let fix = "check the index, and the dynamic LDS that the launch asks for";
            Sighting::new(message, fix).by(kind.to_string(), plan, wave, Some(lane))
        });
    }

    /// Reports a write to a storage, outside all the views of it that the launch was given.
    #[inline]
    pub(super) fn keep_to_views(&mut self, wave: &Wave, access: &Access) {
        let Some(found) = self.buffers.aimed().filter(|found| !found.buffer().views.is_empty()) else { return };
        let buffer = found.buffer();
        let is_outside = |address| buffer.range.contains(&address) && !buffer.views.iter().any(|it| it.holds(address));
        // An 8- or 16-bit atomic is made on its whole dword, so any byte of that will do.
        let strays = |&lane: &usize| {
            let mut bytes = access.address(lane)..access.address(lane) + u64::from(access.size);
            match access.kind {
                AccessKind::Atomic => bytes.all(is_outside),
                _ => is_outside(bytes.start) || is_outside(bytes.end - 1),
            }
        };
        let Some(lane) = lanes_of(access.lanes).find(strays) else { return };
        let plan = &self.plans.table[self.site];
        self.log.add(Kind::BeyondView, [plan.id; 2], || {
            let Access { size, kind, .. } = access;
            let shapes: Vec<_> = buffer.views.iter().map(|view| format!("{:?}", view.shape)).collect();
            let message =
                format!("{size}-byte {kind} outside the view of shape {} that was passed", shapes.join(" and "));
            Sighting::new(message, "check the mask and the strides, or pass the whole tensor")
                .by(kind.to_string(), plan, wave, Some(lane))
                .at(Space::Global, access.address(lane))
        });
    }

    /// Notes a lane that a range check drops although its buffer goes on. That is what a size or an offset does that
    /// has wrapped around, and also how some kernels mask the edge of a tile.
    pub(super) fn note_cut_off(&mut self, wave: &Wave, dropped: &Dropped) {
        const SWITCHED_OFF: u32 = u32::MAX - 0xfff;
        let Dropped { kind, lanes, base, offsets, room } = *dropped;
        let Some(found) = self.buffers.at(base) else { return };
        let is_cut_off = |&lane: &usize| {
            let is_masked = MASKED_OFFSETS.contains(&offsets[lane]) || offsets[lane] >= SWITCHED_OFF;
            !is_masked && found.buffer().range.contains(&(base + u64::from(offsets[lane])))
        };
        let Some(lane) = lanes_of(lanes).find(is_cut_off) else { return };
        let plan = &self.plans.table[self.site];
        self.log.add(Kind::CutOff, [plan.id; 2], || {
            let offset = offsets[lane];
            let message =
                format!("a {kind} at offset {offset} is within its buffer, but its resource has {room} bytes");
            Sighting::new(message, "none if it is a mask; otherwise compute the size and the offset in 64 bits")
                .by(kind.to_string(), plan, wave, Some(lane))
                .at(Space::Global, base + u64::from(offset))
        });
    }
}
