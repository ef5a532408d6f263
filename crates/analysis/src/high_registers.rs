//! Gives recovered instructions their whole register numbers, on a GPU that keeps the high bits in MODE.
//!
//! Which registers an instruction names then depends on the path to it. So a block gets a copy for each setting that it
//! can be entered with, as far as the setting matters to it. Compilers set the bits so that one copy is enough.
//! A value of MODE that comes from a register is taken to leave the bits as they are.

use std::collections::HashMap;

use wavetank_isa::Msbs;

use crate::{Block, Program};

/// The bits that `block` uses, or hands on, as it finds them.
fn inherited_bits(block: &Block) -> u8 {
    let mut used = 0;
    for inst in &block.insts {
        if inst.msbs_after(None).is_some() {
            return used;
        }
        used |= inst.needed_msbs().mask;
    }
    u8::MAX
}

impl Program {
    pub(crate) fn resolve_high_registers(&mut self) {
        let shared = &self.graph.blocks;
        if self.graph.insts().filter_map(|(_, inst)| inst.msbs_after(None)).all(|msbs| msbs == Msbs::default()) {
            return;
        }
        let inherited: Vec<u8> = shared.iter().map(inherited_bits).collect();
        let mut copies = vec![(0, Msbs::default())];
        let mut numbers = HashMap::from([(copies[0], 0)]);
        let mut blocks = Vec::new();
        while let Some(&(original, mut msbs)) = copies.get(blocks.len()) {
            let mut block = shared[original].clone();
            for inst in &mut block.insts {
                *inst = inst.under(msbs);
                msbs = inst.msbs_after(Some(msbs)).unwrap_or(msbs);
            }
            for next in block.successors.iter_mut().chain(&mut block.after_call) {
                let copy = (*next, Msbs(msbs.0 & inherited[*next]));
                *next = *numbers.entry(copy).or_insert_with(|| {
                    copies.push(copy);
                    copies.len() - 1
                });
            }
            blocks.push(block);
        }
        self.addresses = copies.iter().map(|&(original, _)| self.addresses[original].clone()).collect();
        self.is_certain = copies.iter().map(|&(original, _)| self.is_certain[original]).collect();
        self.graph.blocks = blocks;
    }
}
