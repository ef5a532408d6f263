//! The guest's waits, as waits of the host's that leave no more unfinished.
//!
//! They order memory, so all are kept. Each access of the guest's becomes at least one on the same counter, which keeps a
//! count true. Waits for registers are added afterwards, by the back end.

use wavetank_backend::ir::{Kind, Op};
use wavetank_isa::{Counter, Encoding};

use crate::{emitter::Emitter, mode, virtual_lds::Reach};

/// For each vector memory instruction of the block so far, whether it is certain to count as a load on RDNA.
#[derive(Default)]
pub(crate) struct RecentAccesses(Vec<bool>);

impl RecentAccesses {
    pub fn forget(&mut self) {
        self.0.clear();
    }

    pub fn pass(&mut self, e: &Emitter, op: &Op) {
        match (op.kind(), op.inst().encoding()) {
            (Kind::Call, _) => self.forget(),
            (kind, encoding @ (Encoding::Buffer | Encoding::Global | Encoding::Scratch | Encoding::Flat)) => {
                let is_load = matches!(kind, Kind::Load | Kind::LoadToLds) && encoding != Encoding::Flat;
                self.0.push(is_load && !e.mode.may_have(mode::SKIPS));
            }
            _ => {}
        }
    }

    /// Writes what stands for the wait `op`.
    pub fn wait(&self, e: &mut Emitter, op: &Op) {
        let is_lds_in_memory = e.lds != Reach::Real && op.inst().waits().any(|wait| wait.0 == Counter::Lds);
        if !e.reencodes() && !is_lds_in_memory {
            return e.keep(op);
        }
        let mut counts = if is_lds_in_memory { vec![(Counter::Load, 0), (Counter::Store, 0)] } else { Vec::new() };
        for (counter, count) in op.inst().waits() {
            match counter {
                // RDNA counts stores apart, so only the loads among the last few may stay unfinished.
                Counter::Load => {
                    let loads = self.0.iter().rev().take(count as usize).filter(|&&is_load| is_load).count();
                    counts.extend([(Counter::Load, loads as u32), (Counter::Store, 0)]);
                }
                _ if count == 0 || is_lds_in_memory => counts.extend([(Counter::Lds, 0), (Counter::Scalar, 0)]),
                _ => counts.push((Counter::Lds, count)),
            }
        }
        e.wait(counts);
    }
}
