//! How LDS accesses are compiled as part of a whole workgroup, where their lanes and addresses are constants.
//!
//! A store only notes which lane of which value each dword now is, and a load picks those lanes out again.

use wavetank_jit::{Builder, Lanes};

use super::{Element, Route, Transfer};
use crate::{
    ops::compile::{LaneOf, Segment},
    wave::{LANES, RowId, lanes_of},
};

/// Sixteen lanes from wherever they are. Those that are nowhere can be anything.
fn gather<'a>(builder: &'a Builder, lanes: &[Option<LaneOf<'a>>]) -> Lanes<'a> {
    let mut values = Vec::new();
    for wanted in lanes.iter().flatten() {
        if !values.contains(&wanted.value) {
            values.push(wanted.value);
        }
    }
    let is_in_place = (0..).zip(lanes).all(|(lane, wanted)| wanted.is_none_or(|wanted| wanted.lane == lane));
    if let ([only], true) = (&values[..], is_in_place) {
        return *only;
    }
    let mut gathered = None;
    for pair in values.chunks(2) {
        let source = |lane: u32| {
            let wanted = lanes[lane as usize]?;
            Some(16 * pair.iter().position(|&value| value == wanted.value)? as u32 + wanted.lane)
        };
        let picked = pair[0].pick(pair[pair.len() - 1], |lane| source(lane).unwrap_or(lane));
        let served = builder.word((0..16).filter(|&lane| source(lane).is_some()).map(|lane| 1 << lane).sum());
        gathered = Some(gathered.map_or(picked, |earlier| served.mask(0).choose(picked, earlier)));
    }
    gathered.unwrap_or_else(|| builder.word(0).splat())
}

pub(super) fn transfer(segment: &mut Segment, transfer: Transfer, address: RowId) -> Option<()> {
    if !matches!(transfer.element, Element::Dwords(_) | Element::Pair { .. }) {
        return None;
    }
    let builder = segment.builder;
    let exec = segment.exec();
    let active = exec.constant()?;
    let mut offsets = [0; LANES];
    for chunk in (0..segment.chunks).filter(|&chunk| exec.mask(chunk).constant() != Some(0)) {
        offsets[16 * chunk..][..16].copy_from_slice(&segment.lanes(address, exec, chunk).known()?);
    }
    if lanes_of(active).any(|lane| offsets[lane].wrapping_add_signed(transfer.offset) % 4 != 0) {
        return None;
    }
    let parts = 0..transfer.element.dwords();
    let dword = |lane: usize, part: u8| {
        offsets[lane].wrapping_add_signed(transfer.offset + transfer.element.part_offset(part)) as usize / 4
    };
    if transfer.route == Route::Store {
        for (lane, part) in lanes_of(active).flat_map(|lane| parts.clone().map(move |part| (lane, part))) {
            let value = segment.lanes(transfer.data + RowId::from(part), exec, lane / 16);
            // Beyond the LDS, writes are dropped.
            if let Some(held) = segment.workgroup()?.lds.get_mut(dword(lane, part)) {
                *held = Some(LaneOf { value, lane: lane as u32 % 16 });
            }
        }
        return Some(());
    }
    let zero = LaneOf { value: builder.word(0).splat(), lane: 0 };
    for part in parts {
        let lds = &segment.workgroup()?.lds;
        let mut lanes = [None; LANES];
        for lane in lanes_of(active) {
            lanes[lane] = Some(lds.get(dword(lane, part)).copied().flatten().unwrap_or(zero));
        }
        segment.set_lanes(transfer.data + RowId::from(part), |chunk| gather(builder, &lanes[16 * chunk..][..16]));
    }
    Some(())
}
