//! The ways in which a wave's addresses can be affine in the lane number.

use super::{Addressing, Element, Place, Route, Transfer, resource};
use crate::{
    ops::{Context, Op, compile::Profile},
    wave::Wave,
};

#[derive(Clone, Copy)]
pub(super) struct Pattern {
    /// The bytes from one lane to the next.
    pub stride: u32,
    /// That holds within each sixteen lanes, rather than throughout.
    pub is_by_chunk: bool,
    /// Only this lane is active, and the others are taken to have its address.
    pub lone_lane: Option<usize>,
}

impl Transfer {
    /// The bytes of one run that a lane moves.
    pub(super) fn run_size(&self) -> u32 {
        match self.element {
            Element::Pair { dwords, .. } => 4 * u32::from(dwords),
            element => element.part_size() * u32::from(element.dwords()),
        }
    }

    /// The bytes from a lane's first to its last.
    pub(super) fn reach(&self) -> u32 {
        self.run_size() + if let Element::Pair { gap, .. } = self.element { gap as u32 } else { 0 }
    }

    /// The patterns that can be compiled, best first, each with its number as a fact.
    fn patterns(&self) -> impl Iterator<Item = (usize, Pattern)> {
        let size = self.run_size();
        let loads_dwords = self.route == Route::Load && self.run_size() >= 4;
        let strides = [size.is_power_of_two().then_some(size), loads_dwords.then_some(0), loads_dwords.then_some(4)];
        let all = [false, true].into_iter().flat_map(move |is_by_chunk| strides.map(|stride| (stride, is_by_chunk)));
        all.enumerate().filter_map(|(fact, (stride, is_by_chunk))| {
            Some((fact, Pattern { stride: stride?, is_by_chunk, lone_lane: None }))
        })
    }

    pub(super) fn usual_pattern(&self, op: &Op) -> Option<Pattern> {
        self.patterns().find(|&(fact, _)| Profile::of(op).shows(fact)).map(|(_, pattern)| pattern)
    }
}

/// The patterns that all lanes follow, active or not, provided that all lie within bounds.
pub(super) fn sample(wave: &Wave, op: &Op, cx: &mut Context) -> u8 {
    let transfer: &Transfer = op.detail();
    let Transfer { addressing, offset, .. } = *transfer;
    let (row, is_possible) = match addressing {
        Addressing::Lds { address } | Addressing::Wide { address, .. } => (address, true),
        Addressing::Based { offsets, .. } => (offsets, true),
        Addressing::Buffer { resource, layout, offsets, .. } => {
            (offsets, resource::read(wave, resource, layout).is_raw())
        }
        Addressing::Scratch { .. } => return 0,
    };
    let offsets = &wave.row(row).0[..if wave.is_wave32 { 32 } else { 64 }];
    let follows = |Pattern { stride, is_by_chunk, .. }| {
        let mut runs = offsets.chunks(if is_by_chunk { 16 } else { offsets.len() });
        runs.all(|run| run.windows(2).all(|pair| pair[0].checked_add(stride) == Some(pair[1])))
    };
    let facts = transfer.patterns().filter(|&(_, pattern)| follows(pattern)).map(|(fact, _)| 1 << fact).sum();
    // With any of those patterns, each chunk's ends are its extremes.
    let is_within = |lane: usize| match addressing.place(wave, lane, offset, transfer.reach()) {
        Some(Place::Lds(_)) if matches!(addressing, Addressing::Lds { .. }) => {
            u64::from(offsets[lane]) + offset as u64 + u64::from(transfer.reach()) <= cx.lds.len() as u64
        }
        Some(Place::Global(address)) => {
            let span = cx.regions.span(op.aux, address);
            span.len > 0 && address - span.start + u64::from(transfer.reach()) <= span.len
        }
        _ => false,
    };
    let mut ends = (0..offsets.len()).step_by(16).flat_map(|first| [first, first + 15]);
    if facts != 0 && is_possible && ends.all(is_within) { facts } else { 0 }
}
