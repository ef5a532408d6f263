//! What a debugger needs of a wave that is not running: to copy it, and to read and change its state.

use super::{Call, LANES, Row, Wave, row, slot};

impl Clone for Wave {
    fn clone(&self) -> Self {
        let mut copy = Self::new(self.vgpr_count(), self.scratch.len() / LANES, self.is_wave32);
        copy.rows.copy_from_slice(&self.rows);
        copy.scratch.copy_from_slice(&self.scratch);
        // The addresses of its own buffers stay.
        Self {
            scalars: self.scalars,
            arrival: self.arrival,
            signals: self.signals,
            branch_depth: self.branch_depth,
            position: self.position,
            polls: self.polls.clone(),
            calls: self.calls.clone(),
            ..copy
        }
    }
}

impl Wave {
    /// The memory that it takes.
    pub(crate) fn bytes(&self) -> usize {
        size_of::<Self>() + self.rows.len() * size_of::<Row>() + self.scratch.len() * 4
    }

    /// The calls that have not returned, innermost first.
    pub fn call_stack(&self) -> impl Iterator<Item = Call> {
        self.calls.iter()
    }

    /// Changes a register that [`sgpr`](Self::sgpr) reads. A wave32 has no upper half of EXEC to change.
    pub fn set_sgpr(&mut self, code: u8, value: u32) {
        if code < slot::ZERO && !(self.is_wave32 && code == slot::EXEC + 1) {
            self.set_scalar(code, value);
        }
    }

    /// Changes the scalar condition.
    pub fn set_scc(&mut self, is_set: bool) {
        self.set_scalar(slot::SCC, is_set.into());
    }

    /// A register that [`vgpr`](Self::vgpr) reads.
    pub fn vgpr_mut(&mut self, index: u16) -> Option<&mut [u32; 64]> {
        self.rows.get_mut(usize::from(row::V0) + usize::from(index)).map(|row| &mut row.0)
    }

    /// A byte of one lane's scratch.
    pub fn scratch_byte(&self, lane: usize, offset: u32) -> Option<u8> {
        let dword = self.scratch.get(offset as usize / 4 * LANES + lane % LANES)?;
        Some(dword.to_le_bytes()[offset as usize % 4])
    }

    /// The same, to change it.
    pub fn scratch_byte_mut(&mut self, lane: usize, offset: u32) -> Option<&mut u8> {
        let dword = self.scratch.get_mut(offset as usize / 4 * LANES + lane % LANES)?;
        Some(&mut bytemuck::bytes_of_mut(dword)[offset as usize % 4])
    }
}
