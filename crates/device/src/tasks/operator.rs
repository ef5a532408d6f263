//! A framework's operator, which the host computes on device memory. As a task, it says which bytes it touches.

use std::{ops::Range, sync::Arc};

use wavetank_check::View;
use wavetank_engine::AccessKind;
use wavetank_trace::{self as trace, Access, TaskKind};

use super::Accesses;
use crate::Allocation;

/// A tensor that an operator reads or writes. It is not empty.
pub struct Operand {
    /// What holds it.
    pub allocation: Arc<Allocation>,
    /// Its elements.
    pub view: View,
    /// Whether the operator uses its values.
    pub is_read: bool,
    /// Whether the operator changes them.
    pub is_written: bool,
}

/// What an operator does, as far as a trace can tell.
pub struct Operator {
    /// Such as `aten::add`.
    pub name: String,
    /// Its arguments, and then its results.
    pub operands: Vec<Operand>,
    /// Whether it may touch only a part of them, as indexing does.
    pub is_conservative: bool,
}

impl Operand {
    /// Its bytes. A tensor can outgrow a storage that was shrunk, so they are cut off at the allocation's end.
    pub(super) fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        let end = self.allocation.address + self.allocation.size;
        self.view.rows().map(move |row| row.start.min(end)..row.end.min(end))
    }
}

impl Operator {
    /// Its arguments are the addresses of its operands.
    pub(super) fn describe(&self) -> trace::Work {
        trace::Work {
            kind: TaskKind::Operator,
            name: self.name.clone(),
            grid: [0; 3],
            workgroup: [0; 3],
            argument_sizes: vec![8; self.operands.len()],
            arguments: self.operands.iter().flat_map(|operand| operand.view.address.to_le_bytes()).collect(),
        }
    }

    pub(super) fn accesses(&self) -> Vec<Access> {
        let mut accesses = Accesses::default();
        for operand in &self.operands {
            if operand.is_read {
                accesses.add(&operand.allocation, AccessKind::Load, operand.ranges());
            }
            if operand.is_written {
                accesses.add(&operand.allocation, AccessKind::Store, operand.ranges());
            }
        }
        let mut accesses = accesses.finish(&self.describe());
        for access in &mut accesses {
            access.is_conservative |= self.is_conservative;
        }
        accesses
    }
}
