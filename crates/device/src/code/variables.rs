//! Holds an access that indexes a `__device__` or `__constant__` variable to that variable.
//!
//! Variables lie side by side, so the allocation's bounds say nothing. The code does show the *root* of such an access:
//! the constant address that it adds an index to. But a compiler folds constants into that, so `table[i - 1]` can have
//! its root in the variable before, and `table[n - i]` at the start of the next. What always holds is that one access
//! serves one variable. So the first that it touches, of those that the root can stand for, is its own from then on.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, OnceLock},
};

use wavetank_analysis::{Code, Program};
use wavetank_engine::Bounds;
use wavetank_object::{CodeObject, KernelInfo, SymbolKind};

/// A root that is the start of one variable is still taken to stand for another that starts this soon after it.
const MOST_FOLDED: u64 = 64;
/// Nothing this small is indexed. Compilers leave such marks in every code object.
const LARGEST_SCALAR: u64 = 8;

/// RCCL's kernel can call many times as many, and to follow them all takes seconds and gigabytes on each GPU.
const MOST_INSTRUCTIONS: usize = 1_000_000;

/// A kernel has over [`MOST_INSTRUCTIONS`].
pub(super) struct TooLarge;

/// How code refers to its variables.
#[derive(Clone, Copy)]
pub(super) enum Roots {
    /// From its own place, in the same object.
    Relative,
    /// By their guest addresses, of which a root is the low half.
    Absolute,
}

/// The guest addresses of a module's variables, in order, and of its whole image.
pub(super) struct Variables {
    ranges: Vec<Range<u64>>,
    image: Range<u64>,
}

impl Variables {
    /// `None` if there is nothing to index.
    pub fn of(object: &CodeObject, base: u64) -> Option<Self> {
        let symbols = object.symbols().ok()?.into_iter();
        let variables = symbols.filter(|it| it.kind == SymbolKind::Object && it.size > 0 && !it.name.ends_with(".kd"));
        let range =
            |address: u64, size: u64| base.wrapping_add(address)..base.wrapping_add(address).saturating_add(size);
        let mut ranges: Vec<_> = variables.map(|symbol| range(symbol.address, symbol.size)).collect();
        ranges.sort_by_key(|range| range.start);
        ranges.dedup();
        // Hand-written code can name the parts of a table as well as the whole.
        let overlap = ranges.windows(2).any(|pair| pair[0].end > pair[1].start);
        let has_array = ranges.iter().any(|range| range.end - range.start > LARGEST_SCALAR);
        let image = range(0, object.image_size().ok()?);
        (has_array && !overlap).then_some(Self { ranges, image })
    }

    fn at(&self, address: u64) -> Option<&Range<u64>> {
        self.ranges.get(self.ranges.partition_point(|range| range.end <= address)).filter(|it| it.contains(&address))
    }

    /// The variable that an access with this root is for, from the first addresses that it touches.
    fn owner(&self, root: u64, addresses: &[u64]) -> Option<Range<u64>> {
        let mut touched = addresses.iter().filter_map(|&address| self.at(address));
        let Some(named) = self.at(root).filter(|variable| variable.start == root) else {
            return touched.next().cloned();
        };
        let may_be_meant = |other: &&Range<u64>| other.end == root || other.start.wrapping_sub(root) <= MOST_FOLDED;
        // Below the root may lie a constant with no symbol, which the code indexes from its end.
        let has_overrun = addresses.iter().any(|address| (root..self.image.end).contains(address));
        let named_first = touched.clone().find(|&other| other == named);
        named_first.or(touched.find(may_be_meant)).or(has_overrun.then_some(named)).cloned()
    }

    /// The bounds of each access of `kernel` that has a root, by its guest address. `object` is at `code_base`.
    pub fn bounds(
        self: &Arc<Self>,
        object: &CodeObject,
        code_base: u64,
        kernel: &KernelInfo,
        roots: Roots,
    ) -> Option<Result<HashMap<u64, Bounds>, TooLarge>> {
        let target = object.target().ok()?;
        let sections: Vec<_> = object.code_sections().ok()?.iter().map(|it| (it.address, it.bytes)).collect();
        let code = Code { target, wave: kernel.descriptor.wave_size(target), sections: &sections, functions: &[] };
        // An instruction has at least four bytes.
        let may_be_large = sections.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() > 4 * MOST_INSTRUCTIONS;
        if may_be_large && Program::exceeds(code, kernel.entry_address(), MOST_INSTRUCTIONS) {
            return Some(Err(TooLarge));
        }
        let base = self.image.start;
        let bound = |(access, root): (u64, u64)| {
            let root = match roots {
                Roots::Relative => root,
                Roots::Absolute => (root as u32).wrapping_sub(base as u32).into(),
            };
            let variables = self.clone();
            let owner = OnceLock::new();
            let bounds: Bounds = Arc::new(move |addresses| {
                if owner.get().is_none() {
                    let _ = owner.set(variables.owner(base.wrapping_add(root), addresses)?);
                }
                owner.get().cloned()
            });
            (code_base.wrapping_add(access), bounds)
        };
        Some(Ok(Program::recover(code, kernel.entry_address()).indexed_roots().into_iter().map(bound).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_root_stands_for_each_variable_that_a_folded_constant_could_lead_to() {
        let [flag, first, second] = [1000..1004, 1016..1416, 1416..1816];
        let variables = Variables { ranges: vec![flag, first.clone(), second.clone()], image: 0..4096 };
        let owner = |root, addresses: &[u64]| variables.owner(root, addresses);
        assert_eq!(owner(1016, &[1016, 1416]), Some(first.clone()), "first[i]");
        assert_eq!(owner(1016, &[1420]), Some(first.clone()), "first[101]");
        assert_eq!(owner(1416, &[1412, 1416]), Some(second.clone()), "second[i - 1], for i from 0");
        assert_eq!(owner(1416, &[1412]), Some(first.clone()), "first[100 - i]");
        assert_eq!(owner(1000, &[1016]), Some(first), "first[i - 4]");
        assert_eq!(owner(1028, &[1416]), Some(second), "second[c - 'a']");
        assert_eq!(owner(1000, &[992]), None, "a constant with no symbol, from its end");
        assert_eq!(owner(900, &[904]), None, "a string");
    }
}
