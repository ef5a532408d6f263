//! AMD GPU targets and instructions as data. Internal to wavetank: no stable interface.
//!
//! ```
//! use wavetank_isa::{Role, Target, Value, WaveSize, assemble_line, decode};
//!
//! let inst = decode(Target::Gfx950, WaveSize::Wave64, &[0x01, 0x05, 0x00, 0x02])?;
//! assert_eq!(inst.to_string(), "v_add_f32_e32 v0, v1, v2");
//! assert_eq!(inst.operand(Role::Src1).map(|operand| operand.value), Some(Value::Vgpr(2)));
//! assert_eq!(assemble_line(Target::Gfx950, WaveSize::Wave64, "v_add_f32 v0, v1, v2")?, inst);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod banks;
pub mod buffer;
mod counter;
mod decode;
mod effects;
mod encode;
mod erratum;
mod fidelity;
pub mod hazard;
mod inst;
#[doc(hidden)]
pub mod layout;
mod matrix;
mod memory_use;
mod msb;
mod operand;
mod operation;
mod ordering;
#[cfg(test)]
mod properties;
mod register;
mod selection;
mod syntax;
mod table;
mod target;
pub mod tensor;

pub use banks::{LdsPasses, LdsUse};
pub use counter::{Counter, Ticket};
pub use decode::{DecodeError, Invalid, decode, decode_as_executed};
pub use effects::{Effects, Register, Touch};
pub use encode::{BuildError, encodings};
pub use erratum::Erratum;
pub use fidelity::Fidelity;
pub use inst::{DUAL, Inst, InstKey};
pub use matrix::{MatrixPlace, MatrixShape};
pub use memory_use::{MemoryUse, Traffic};
pub use msb::{Msbs, NeededMsbs};
pub use operand::{Element, Encoding, Field, InlineFloat, Operand, OperandType, Role, Special, Value};
pub use operation::{
    Access, Arithmetic, Atomic, Barrier, Cache, Class, Compare, Condition, Direction, Flow, Form, Half, Indexed, Lanes,
    Opcode, OpcodeInfo, Predicate, SavedExec, Shuffle, SmallFloat, Space, Unit, Verb, Wait,
};
pub use ordering::{Caches, Reach, SystemCaches};
pub use selection::{Destination, Part, Rest, Source};
pub use syntax::{LineReader, ParseError, assemble_line, wait_counts};
pub use table::mnemonics;
pub use target::{
    CachePolicy, DotSums, Fp8, Generic, MatrixSums, Target, TargetInfo, UnknownTarget, WaveSize, WmmaLayout,
};
