//! The short way through the checks for a global access of an independent workgroup, which nearly all can take.
//!
//! An access is *quiet* if it has a known shape, lies within one buffer and its views, loads only what has been written,
//! and shares no byte with another wave unless both read or both are atomic. None of that depends on the wave's
//! registers or on its order with the others. So it is all that is left to check of a workgroup that follows a script.

use wavetank_engine::{Access, AccessKind};

use super::{Checker, races::Claim};
use crate::Check;

/// Who makes an access.
#[derive(Clone, Copy)]
pub(super) struct Maker {
    pub workgroup: u64,
    pub wave: usize,
    pub site: u32,
    /// How many operations the wave has issued.
    pub time: u32,
}

impl Checker {
    /// Takes in an access if it is quiet, and says whether it was. What it stores must be defined.
    #[inline]
    pub(super) fn take_if_quiet(&mut self, access: &Access, maker: Maker) -> bool {
        let plan = &self.plans.table[maker.site];
        let recent = self.shapes.of(access, maker.site, maker.wave);
        let Some(shape) = &recent.shape else { return false };
        let span = shape.span(access);
        let Some(known) = self.buffers.even_private_at(span.start) else { return false };
        let buffer = known.buffer();
        if !(span.start..=buffer.range.end).contains(&span.end) {
            return false;
        }
        if access.kind != AccessKind::Load {
            self.stores.add(maker.site, maker.wave);
        }
        if buffer.is_private {
            return true;
        }
        let is_store = access.kind == AccessKind::Store;
        let claim =
            Claim::new(access, plan, maker.workgroup, maker.wave, maker.time).uniform(is_store && shape.is_uniform());
        let is_in_view = |run: &std::ops::Range<u64>| {
            buffer.views.iter().any(|view| view.has_run(span.start + run.start..span.start + run.end))
        };
        let may_leave_views =
            access.kind != AccessKind::Load && !buffer.views.is_empty() && !shape.runs.iter().all(is_in_view);
        if may_leave_views || claim.is_write() && shape.has_collisions {
            return false;
        }

        let tracks_bytes = self.checks.has(Check::Uninit) && buffer.written.as_ref().is_some_and(|it| !it.is_full());
        if let Some(written) = buffer.written.as_ref().filter(|_| tracks_bytes) {
            self.footprint.cover(span.start, &shape.runs);
            if !is_store && self.footprint.pieces.iter().any(|piece| piece.bytes & !written.line(piece.line) != 0) {
                return false;
            }
        }
        if self.races.follows(maker.workgroup)
            && !self.races.postpone(claim, shape, span.start, &mut recent.series, known)
        {
            if !tracks_bytes {
                self.footprint.cover(span.start, &shape.runs);
            }
            if !self.races.enter_alone(claim, &self.footprint.pieces, known, &self.plans, &mut self.log) {
                return false;
            }
        }
        if let Some(written) = known.buffer().written.as_ref().filter(|_| tracks_bytes && is_store) {
            self.footprint.pieces.iter().for_each(|piece| written.update(piece.line, piece.bytes, u64::MAX));
        }
        true
    }
}
