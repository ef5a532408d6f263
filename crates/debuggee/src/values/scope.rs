//! What one lane of one wave can see, and reading it.

use std::cell::Cell;

use wavetank_engine::{Kernel, Space, Wave};
use wavetank_isa::Register;

use super::{is_vector, register_name, registers};
use crate::{Result, Subject, code::StackFrame, subject::resolve};

const MOST_BYTES_READ: u64 = 1 << 24;

/// Where a value is.
#[derive(Clone, Debug)]
pub(crate) enum Place {
    /// Nowhere: it has been computed.
    Bytes(Vec<u8>),
    /// At a flat address.
    Memory(u64),
    /// So many bytes into some registers of a lane.
    Registers { registers: Vec<Register>, lane: usize, offset: usize },
}

impl Place {
    pub fn registers(registers: Vec<Register>, lane: usize) -> Self {
        Self::Registers { registers, lane, offset: 0 }
    }

    /// The place so many bytes further on.
    pub fn plus(&self, bytes: u64) -> Self {
        match self {
            Self::Bytes(all) => Self::Bytes(all.get(bytes as usize..).unwrap_or_default().to_vec()),
            Self::Memory(address) => Self::Memory(address.wrapping_add(bytes)),
            Self::Registers { registers, lane, offset } => Self::Registers {
                registers: registers.clone(),
                lane: *lane,
                offset: offset.saturating_add(bytes as usize),
            },
        }
    }
}

/// A point of view. Once a launch has ended there is no wave, and only global memory can be seen.
#[derive(Clone)]
pub(crate) struct Scope<'a> {
    pub subject: &'a Subject,
    wave: Option<&'a Wave>,
    /// The instruction that the wave is at.
    pub address: u64,
    lds: &'a [u8],
    lane: usize,
    pub frame: usize,
    /// Whether anything has been read that can differ between lanes.
    pub has_used_lane: Cell<bool>,
}

impl<'a> Scope<'a> {
    pub fn without_wave(subject: &'a Subject) -> Self {
        Self { subject, wave: None, address: 0, lds: &[], lane: 0, frame: 0, has_used_lane: Cell::new(false) }
    }

    pub fn new(subject: &'a Subject, wave: &'a Wave, address: u64, lds: &'a [u8]) -> Self {
        Self { wave: Some(wave), address, lds, ..Self::without_wave(subject) }
    }

    pub fn in_lane(&self, lane: usize) -> Self {
        Self { lane, ..self.clone() }
    }

    pub fn in_frame(self, frame: usize) -> Self {
        Self { frame, ..self }
    }

    pub fn lane(&self) -> usize {
        self.has_used_lane.set(true);
        self.lane
    }

    pub fn wave(&self) -> Result<&'a Wave> {
        Ok(self.wave.ok_or("no wave is running")?)
    }

    pub fn thread(&self) -> Result<u64> {
        Ok(self.subject.thread_of(self.wave()?.position()))
    }

    pub fn frames(&self) -> Result<Vec<StackFrame<'a>>> {
        Ok(self.subject.program.frames(self.wave()?, self.address))
    }

    /// The chosen one.
    pub fn own_frame(&self) -> Result<StackFrame<'a>> {
        self.frames()?.into_iter().nth(self.frame).ok_or_else(|| format!("there is no frame {}", self.frame))
    }

    pub fn register(&self, register: Register, lane: usize) -> Result<u32> {
        let value = registers::read(&self.subject.program.kernel, self.wave()?, register, lane);
        value.ok_or_else(|| format!("the kernel has no register {}", register_name(register)))
    }

    /// The place of some registers, in this lane if they have lanes.
    pub fn place_of(&self, registers: Vec<Register>) -> Place {
        let lane = if registers.iter().copied().any(is_vector) { self.lane() } else { 0 };
        Place::registers(registers, lane)
    }

    pub fn read(&self, place: &Place, size: u64) -> Result<Vec<u8>> {
        if size > MOST_BYTES_READ {
            return Err(format!("a value of {size} bytes is too large"));
        }
        let size = size as usize;
        let part = |bytes: &[u8], offset| Some(bytes.get(offset..)?.get(..size)?.to_vec());
        let beyond = || "that is beyond the end of the value".to_owned();
        match place {
            Place::Bytes(bytes) => part(bytes, 0).ok_or_else(beyond),
            Place::Memory(address) => self.read_memory(*address, size),
            Place::Registers { registers, lane, offset } => {
                let dwords = registers.iter().map(|&register| self.register(register, *lane).map(u32::to_le_bytes));
                part(dwords.collect::<Result<Vec<_>>>()?.as_flattened(), *offset).ok_or_else(beyond)
            }
        }
    }

    fn read_memory(&self, address: u64, size: usize) -> Result<Vec<u8>> {
        match resolve(address) {
            (Space::Global, _) => {
                let mut bytes = vec![0; size];
                let read = self.subject.memory().find(address).map_or(0, |region| region.read(address, &mut bytes));
                let stray = address.wrapping_add(read as u64);
                if read == size { Ok(bytes) } else { Err(format!("{stray:#x} is not within an allocation")) }
            }
            (Space::Lds, offset) => {
                self.wave()?;
                let bytes = self.lds.get(offset as usize..offset as usize + size);
                bytes.map(<[u8]>::to_vec).ok_or_else(|| format!("the workgroup has {} bytes of LDS", self.lds.len()))
            }
            (Space::Scratch, offset) => {
                let wave = self.wave()?;
                let bytes =
                    (offset..offset + size as u64).map(|at| wave.scratch_byte(self.lane(), u32::try_from(at).ok()?));
                bytes.collect::<Option<_>>().ok_or_else(|| format!("byte {offset} is beyond the lane's scratch"))
            }
        }
    }
}

/// Changes bytes of registers, LDS or scratch, as `lane` sees them. They have been read before, so they exist.
pub(crate) fn write_in_wave(
    kernel: &Kernel,
    wave: &mut Wave,
    lds: &mut [u8],
    lane: usize,
    place: &Place,
    bytes: &[u8],
) {
    let mut write_byte = |index: usize, byte: u8| {
        match place {
            Place::Bytes(_) => {}
            Place::Registers { registers, lane, offset } => {
                let register = *registers.get((offset + index) / 4)?;
                let mut dword = registers::read(kernel, wave, register, *lane)?.to_le_bytes();
                dword[(offset + index) % 4] = byte;
                registers::write(kernel, wave, register, *lane, u32::from_le_bytes(dword))?;
            }
            Place::Memory(address) => match resolve(address + index as u64) {
                (Space::Lds, offset) => *lds.get_mut(offset as usize)? = byte,
                (Space::Scratch, offset) => *wave.scratch_byte_mut(lane, offset as u32)? = byte,
                (Space::Global, _) => {}
            },
        }
        Some(())
    };
    for (index, &byte) in bytes.iter().enumerate() {
        write_byte(index, byte);
    }
}
