//! Loads and stores whose lanes all lie within their scratch, each within a dword or on whole ones.

use super::{Addressing, Element, Route, Transfer, resource};
use crate::{
    guest_memory::PRIVATE_APERTURE,
    ops::{Body, Context, Flow, Op},
    simd::{Simd, row_to_mask, store_row},
    wave::{LANES, Row, RowId, Wave, lanes_of},
};

impl Transfer {
    /// Each lane's offset in its scratch, if that is where the active lanes are.
    #[inline(always)]
    fn scratch_offsets<V: Simd>(&self, wave: &Wave) -> Option<Row> {
        let (row, start) = match self.addressing {
            Addressing::Scratch { base, offsets } => (offsets, wave.read(base)),
            Addressing::Buffer { resource, layout, scalar_offset, offsets, .. } => {
                (offsets, resource::scratch_offset(resource::read(wave, resource, layout), wave.read(scalar_offset))?)
            }
            Addressing::Wide { address, is_flat: true } => {
                let mut elsewhere = *wave.row(address + 1);
                for high in &mut elsewhere.0 {
                    *high = u32::from(*high != (PRIVATE_APERTURE >> 32) as u32) << 31;
                }
                (row_to_mask::<V>(&elsewhere) & wave.exec() == 0).then_some((address, 0))?
            }
            _ => return None,
        };
        let mut offsets = *wave.row(row);
        for offset in &mut offsets.0 {
            *offset = offset.wrapping_add(start).wrapping_add_signed(self.offset);
        }
        Some(offsets)
    }

    /// Says whether it was such an access. If not, nothing has changed.
    #[inline(always)]
    fn move_scratch<V: Simd>(&self, wave: &mut Wave) -> bool {
        let Some(offsets) = self.scratch_offsets::<V>(wave).filter(|_| self.route != Route::ToLds) else {
            return false;
        };
        let exec = wave.exec();
        let part_size = self.element.part_size();
        let scratch_bytes = (wave.scratch.len() / LANES * 4) as u32;
        let Some(last) = scratch_bytes.checked_sub(self.run_size()) else { return false };
        let first = offsets[wave.first_lane()];
        let mut unfit = Row::ZERO;
        let mut differing = Row::ZERO;
        for lane in 0..LANES {
            unfit[lane] = u32::from((offsets[lane] > last) | (offsets[lane] & (part_size - 1) != 0)) << 31;
            differing[lane] = u32::from(offsets[lane] != first) << 31;
        }
        if row_to_mask::<V>(&unfit) & exec != 0 {
            return false;
        }
        let is_uniform = row_to_mask::<V>(&differing) & exec == 0;
        let field = u32::MAX >> (32 - 8 * part_size);
        let sign = if matches!(self.element, Element::I8 | Element::I16) { field / 2 + 1 } else { 0 };
        for part in 0..usize::from(self.element.dwords()) {
            let place = |offset: u32| (offset as usize / 4 + part) * LANES;
            let mut held = Row::ZERO;
            if is_uniform {
                held.0.copy_from_slice(&wave.scratch[place(first)..][..LANES]);
            } else {
                lanes_of(exec).for_each(|lane| held[lane] = wave.scratch[place(offsets[lane]) + lane]);
            }
            let register = wave.row_mut(self.data + part as RowId);
            let mut changed = Row::ZERO;
            if self.route == Route::Load {
                for lane in 0..LANES {
                    changed[lane] = (held[lane] >> (offsets[lane] % 4 * 8) & field ^ sign).wrapping_sub(sign);
                }
                store_row::<V>(register, &changed, exec);
                continue;
            }
            for lane in 0..LANES {
                let shift = offsets[lane] % 4 * 8;
                changed[lane] = held[lane] & !(field << shift) | (register[lane] & field) << shift;
            }
            if is_uniform {
                store_row::<V>(&mut held, &changed, exec);
                wave.scratch[place(first)..][..LANES].copy_from_slice(&held.0);
            } else {
                lanes_of(exec).for_each(|lane| wave.scratch[place(offsets[lane]) + lane] = changed[lane]);
            }
        }
        true
    }
}

/// Tries scratch, and then goes lane by lane.
pub(super) struct ScratchOrGeneral;

impl Body for ScratchOrGeneral {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        let transfer: &Transfer = op.detail();
        if wave.exec() == 0 || cx.kernel.has_fast_paths && transfer.move_scratch::<V>(wave) {
            return Flow::Next;
        }
        wave.position.address = op.address;
        transfer.run(wave, cx, op.aux)
    }
}
