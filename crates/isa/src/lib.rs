//! AMD GPU targets and instructions as data. Internal to wavetank: no stable interface.

mod operand;
mod target;

pub use operand::{Field, InlineFloat, Operand, Role, Special, Value};
pub use target::{Family, Fp8, Target, TargetInfo, UnknownTarget, WaveSize};
