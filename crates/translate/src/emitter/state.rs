//! Changing EXEC and MODE for a part of a replacement.

use wavetank_backend::ir::Arg;
use wavetank_isa::{Opcode, Role, Value};

use super::{Emitter, Known};
use crate::{mode, operands::*};

impl Emitter<'_> {
    pub fn set_exec(&mut self, mask: Arg) {
        self.known.retain(|known| matches!(known.0, Known::Scalar(_)));
        self.set(EXEC, Opcode::SMovB64, &[mask]);
    }

    /// Writes `body`, which is given the present EXEC and may change it, and then restores EXEC.
    pub fn keeping_exec<T>(&mut self, body: impl FnOnce(&mut Self, Arg) -> T) -> T {
        let saved = self.mask(Opcode::SMovB64, &[EXEC]);
        let was_whole = std::mem::take(&mut self.is_whole_wave);
        let result = body(self, saved);
        self.set_exec(saved);
        self.is_whole_wave = was_whole;
        result
    }

    /// Writes `body` for all 64 lanes.
    pub fn whole_wave<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        if self.is_whole_wave {
            return body(self);
        }
        self.keeping_exec(|e, _| {
            e.set_exec(wide(-1, 2));
            e.knowing_whole_wave(body)
        })
    }

    /// Writes `body` where all lanes are known to be active.
    pub fn knowing_whole_wave<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        let was_whole = std::mem::replace(&mut self.is_whole_wave, true);
        let result = body(self);
        self.is_whole_wave = was_whole;
        result
    }

    pub fn is_whole_wave(&self) -> bool {
        self.is_whole_wave
    }

    /// A bit of MODE that decides what to write.
    pub fn mode_bit(&mut self, index: u32) -> bool {
        self.mode.bit(index).unwrap_or_else(|| {
            self.refuse(format_args!("it depends on bit {index} of MODE, which is known only at run time"));
            false
        })
    }

    fn with_mode<T>(&mut self, bits: u32, value: u32, body: impl FnOnce(&mut Self) -> T) -> T {
        if self.mode.field(0, bits) == Some(value) {
            return body(self);
        }
        let before = self.mode;
        let saved = self.sgprs(1);
        let which = [mode::field_immediate(0, bits)];
        self.native(Opcode::SGetregB32, None, &[(Role::Dst, saved)], &which);
        self.native(Opcode::SSetregImm32B32, None, &[(Role::Src0, Arg::value(Value::Literal(value), 1))], &which);
        self.mode.set(0, bits, Some(value));
        let result = body(self);
        self.native(Opcode::SSetregB32, None, &[(Role::Src0, saved)], &which);
        self.mode = before;
        result
    }

    /// Writes `body` with rounding to nearest.
    pub fn rounding_to_nearest<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        self.with_mode(4, 0, body)
    }

    /// Writes `body` with rounding to nearest, and with denormals.
    pub fn with_denormals<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        self.with_mode(8, 0xf0, body)
    }

    /// An f32, or the zero of its sign if it is denormal and the mode bit `keeps` is clear.
    pub fn flushed_unless(&mut self, keeps: bool, value: Arg) -> Arg {
        if keeps {
            return value;
        }
        let exponent = self.value(Opcode::VAndB32, &[imm(0x7f80_0000), value]);
        let is_tiny = self.mask(Opcode::VCmpEqU32, &[imm(0), exponent]);
        let zero = self.value(Opcode::VAndB32, &[imm(1 << 31), value]);
        self.select(is_tiny, zero, value)
    }
}
