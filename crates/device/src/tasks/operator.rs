//! A framework's operator, which the host computes on device memory. As a task, it says which bytes it touches.

use std::{ops::Range, sync::Arc};

use wavetank_engine::AccessKind;
use wavetank_trace::{self as trace, Access, TaskKind};

use super::Accesses;
use crate::Allocation;

/// One axis of a tensor.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    /// Its elements.
    pub length: u64,
    /// The bytes from one to the next.
    pub stride: u64,
}

/// A tensor that an operator reads or writes. It is not empty.
pub struct Operand {
    /// What holds it.
    pub allocation: Arc<Allocation>,
    /// Its first element.
    pub address: u64,
    /// In bytes.
    pub element_size: u64,
    /// In any order.
    pub axes: Vec<Axis>,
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

/// The bytes of a strided tensor, as offsets from its first element. Axes that leave no holes merge into one row.
fn rows(element_size: u64, axes: &[Axis]) -> impl Iterator<Item = Range<u64>> + use<> {
    let mut by_stride = axes.to_vec();
    by_stride.sort_unstable_by_key(|axis| axis.stride);
    let mut width = element_size;
    let mut outer = Vec::new();
    for axis in by_stride {
        if axis.stride <= width {
            width += (axis.length - 1) * axis.stride;
        } else {
            outer.push(axis);
        }
    }
    let count: u64 = outer.iter().map(|axis| axis.length).product();
    (0..count).map(move |mut index| {
        let mut start = 0;
        for axis in &outer {
            start += index % axis.length * axis.stride;
            index /= axis.length;
        }
        start..start + width
    })
}

impl Operand {
    /// Its bytes. A tensor can outgrow a storage that was shrunk, so they are cut off at the allocation's end.
    fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        let end = self.allocation.address + self.allocation.size;
        let place = move |offset: u64| (self.address + offset).min(end);
        rows(self.element_size, &self.axes).map(move |row| place(row.start)..place(row.end))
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
            arguments: self.operands.iter().flat_map(|operand| operand.address.to_le_bytes()).collect(),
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn rows_cover_the_bytes_of_each_element_and_no_others() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let element_size = 1 << random.u32(0..3);
            let rank = random.usize(0..4);
            let axis = |_| Axis { length: random.u64(1..5), stride: element_size * random.u64(0..9) };
            let axes: Vec<_> = (0..rank).map(axis).collect();
            let mut expected: BTreeSet<u64> = (0..element_size).collect();
            for axis in &axes {
                let steps = |byte| (0..axis.length).map(move |index| byte + index * axis.stride);
                expected = expected.into_iter().flat_map(steps).collect();
            }
            assert_eq!(rows(element_size, &axes).flatten().collect::<BTreeSet<_>>(), expected, "{axes:?}");
        }
    }
}
