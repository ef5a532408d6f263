//! What is counted for each instruction. No model is involved.

use serde::{Deserialize, Serialize};
use wavetank_isa::{Class, Inst, Unit, Verb};

macro_rules! counts {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Sums over the waves that were counted.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(default)]
        pub(crate) struct Counts {
            $($(#[$doc])* #[serde(skip_serializing_if = "is_zero")] pub $name: u64,)*
        }

        impl Counts {
            pub fn add(&mut self, other: &Self) {
                $(self.$name += other.$name;)*
            }
        }
    };
}

counts! {
    instructions,
    /// Of vector instructions.
    active_lanes,
    inactive_lanes,
    flops,
    lds_passes,
    lds_bank_conflicts,
    /// The lines of global memory that each vector access touches, and its different bytes in them.
    cache_lines,
    bytes_used,
    scratch_bytes,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// The floating-point additions and multiplications of one lane.
fn lane_flops(inst: &Inst) -> u64 {
    if let Some(halves) = inst.dual() {
        return halves.iter().map(lane_flops).sum();
    }
    let Some(arithmetic) = inst.opcode().arithmetic().filter(|arithmetic| arithmetic.result.is_float()) else {
        return 0;
    };
    let each = match arithmetic.verb {
        Verb::Add | Verb::Sub | Verb::Mul => 1,
        Verb::Fma | Verb::FmaMix | Verb::Mad => 2,
        Verb::Dot2 => return 4,
        Verb::Dot4 => return 8,
        _ => 0,
    };
    if arithmetic.is_packed { 2 * each } else { each }
}

impl Counts {
    /// Fills in what follows from the instruction, once `active_lanes` has the sum of its EXECs.
    pub fn complete(mut self, inst: &Inst) -> Self {
        let active = std::mem::take(&mut self.active_lanes);
        if let Class::Matrix(shape) = inst.opcode().class() {
            self.flops = self.instructions * shape.flops();
        } else if inst.opcode().unit() == Unit::Vector {
            self.active_lanes = active;
            self.inactive_lanes = self.instructions * u64::from(inst.wave().lanes()) - active;
            self.flops = active * lane_flops(inst);
        } else if inst.opcode().unit() == Unit::ScalarMemory {
            self.cache_lines = 0;
            self.bytes_used = 0;
        }
        self
    }
}
