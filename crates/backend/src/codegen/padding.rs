//! What fills the gaps in code, and follows its end.

use wavetank_isa::{Opcode, Target};

/// `s_nop 0`, which has these bits on every GPU.
pub const FILLING: u32 = 0xbf80_0000;
/// `s_code_end`, on the GPUs that have it.
const CODE_END: u32 = 0xbf9f_0000;

/// The words after the last instruction, which the prefetcher may read.
pub struct EndPadding {
    /// They go up to a multiple of this many bytes...
    pub alignment: u64,
    /// ...and then there are this many more.
    pub count: u64,
    pub word: u32,
}

impl EndPadding {
    pub fn of(target: Target) -> Self {
        let info = target.info();
        Self {
            alignment: info.instruction_line_bytes.into(),
            count: u64::from(info.prefetched_bytes) / 4,
            word: if target.has(Opcode::SCodeEnd) { CODE_END } else { FILLING },
        }
    }
}
