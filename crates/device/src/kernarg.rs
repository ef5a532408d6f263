//! What a launch puts in guest memory: the dispatch packet, the queue structure, the grid barrier and the arguments.

use wavetank_engine::{Dispatch, PRIVATE_APERTURE, SHARED_APERTURE};
use wavetank_object::{ArgumentKind, Hidden};

use crate::{Dispatched, Error, Function, Shape};

/// The largest argument segment.
pub const MAX_KERNARG_SIZE: u32 = 64 << 10;

// Offsets in the block.
pub(crate) const PACKET: u64 = 0;
const GRID_BARRIER: u64 = 64;
pub(crate) const QUEUE: u64 = 128;
pub(crate) const KERNARG: u64 = 384;

/// Compilers widen the load of the last arguments.
const SLACK: usize = 64;

/// The arguments that a caller passes.
#[derive(Clone, Copy)]
pub enum Arguments<'a> {
    /// The bytes of each.
    Each(&'a [&'a [u8]]),
    /// The start of the segment, already laid out.
    Packed(&'a [u8]),
    /// What a runtime above the device has already worked out.
    Dispatched(&'a Dispatched<'a>),
}

/// A block that is being filled, to be mapped at `dispatch.packet_address`.
pub(crate) struct Block<'a> {
    pub function: &'a Function,
    pub shape: &'a Shape,
    pub dispatch: &'a Dispatch,
    pub hostcall_buffer: u64,
}

fn put(bytes: &mut [u8], at: u64, size: usize, value: u64) {
    let size = size.min(8);
    bytes[at as usize..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
}

impl Block<'_> {
    pub fn bytes(&self, arguments: Arguments<'_>) -> Result<Vec<u8>, Error> {
        let packed = match arguments {
            Arguments::Packed(bytes) | Arguments::Dispatched(&Dispatched { segment: bytes, .. }) => bytes.len(),
            Arguments::Each(_) => 0,
        };
        let size = packed.max(self.function.info().kernarg_size as usize);
        if size > MAX_KERNARG_SIZE as usize {
            return Err(self.mismatch(format!("has {size} bytes of arguments, and the most is {MAX_KERNARG_SIZE}")));
        }
        let mut block = vec![0; KERNARG as usize + size.next_multiple_of(SLACK) + SLACK];
        self.write_runtime_structures(&mut block);
        let segment = &mut block[KERNARG as usize..];
        self.write_explicit(segment, arguments)?;
        if let Arguments::Dispatched(packet) = arguments {
            put(&mut block, PACKET + 2, 2, packet.dimensions.into());
            return Ok(block);
        }
        for argument in self.function.info().arguments.iter().flatten() {
            let value = match argument.kind {
                ArgumentKind::Value | ArgumentKind::Buffer => continue,
                ArgumentKind::Hidden(hidden) => self.hidden(hidden),
                ArgumentKind::Other => None,
            };
            let refusal = || format!("the {} argument of `{}`", argument.kind_name, self.function.name());
            let value = value.ok_or_else(|| Error::Unsupported(refusal()))?;
            put(segment, argument.offset.into(), argument.size as usize, value);
        }
        Ok(block)
    }

    fn mismatch(&self, what: String) -> Error {
        Error::Arguments(format!("kernel `{}` {what}", self.function.name()))
    }

    /// The buffer may be shorter than the arguments, as some of rocBLAS's are. As in AMD's HIP, an argument that it
    /// does not hold whole is zero, and nothing beyond its end is read.
    fn write_packed(&self, segment: &mut [u8], bytes: &[u8]) -> Result<(), Error> {
        let mut explicit = self.function.info().explicit_arguments().peekable();
        if bytes.is_empty() && explicit.peek().is_some() {
            return Err(self.mismatch("takes arguments, but their buffer is empty".to_owned()));
        }
        segment[..bytes.len()].copy_from_slice(bytes);
        for argument in explicit.filter(|argument| argument.range().end > bytes.len()) {
            segment[argument.range()].fill(0);
        }
        Ok(())
    }

    fn write_explicit(&self, segment: &mut [u8], arguments: Arguments<'_>) -> Result<(), Error> {
        let info = self.function.info();
        let values = match arguments {
            Arguments::Each(values) => values,
            Arguments::Packed(bytes) | Arguments::Dispatched(&Dispatched { segment: bytes, .. }) => {
                return self.write_packed(segment, bytes);
            }
        };
        let count = info.explicit_arguments().count();
        if info.arguments.is_none() && info.kernarg_size > 0 {
            return Err(self.mismatch("has no metadata, so its arguments must come packed in one buffer".to_owned()));
        } else if values.len() != count {
            return Err(self.mismatch(format!("takes {count} arguments, not {}", values.len())));
        }
        for (index, (argument, value)) in info.explicit_arguments().zip(values).enumerate() {
            if value.len() != argument.size as usize {
                let (wanted, got) = (argument.size, value.len());
                return Err(self.mismatch(format!("wants argument {index} to be {wanted} bytes, not {got}")));
            }
            segment[argument.range()].copy_from_slice(value);
        }
        Ok(())
    }

    /// `None` for what wavetank cannot supply.
    fn hidden(&self, hidden: Hidden) -> Option<u64> {
        let Self { shape, dispatch, .. } = self;
        Some(match hidden {
            Hidden::BlockCount(axis) => shape.items[axis] / u64::from(shape.group[axis]),
            Hidden::GroupSize(axis) => shape.group[axis].into(),
            Hidden::Remainder(axis) => shape.items[axis] % u64::from(shape.group[axis]),
            Hidden::GridDims => 3,
            Hidden::DynamicLdsSize => shape.dynamic_lds,
            Hidden::HostcallBuffer => self.hostcall_buffer,
            Hidden::MultigridSync if shape.cooperative => dispatch.packet_address + GRID_BARRIER,
            Hidden::PrivateBase => PRIVATE_APERTURE >> 32,
            Hidden::SharedBase => SHARED_APERTURE >> 32,
            Hidden::QueuePtr => dispatch.queue_address,
            // Any kernel with an indirect call lists these. One that does use the heap faults, with a hint.
            Hidden::Heap | Hidden::DefaultQueue | Hidden::CompletionAction | Hidden::MultigridSync => 0,
            Hidden::GlobalOffset(_) | Hidden::Padding => 0,
            Hidden::PrintfBuffer => return None,
        })
    }

    fn write_runtime_structures(&self, block: &mut [u8]) {
        const DISPATCH_WITH_BARRIER_AND_FENCES: u64 = 0x1502;
        let Self { shape, dispatch, .. } = self;
        let mut put = |at, size, value| put(block, at, size, value);
        put(PACKET, 2, DISPATCH_WITH_BARRIER_AND_FENCES);
        put(PACKET + 2, 2, 3);
        for axis in 0..3 {
            put(PACKET + 4 + 2 * axis, 2, shape.group[axis as usize].into());
            put(PACKET + 12 + 4 * axis, 4, shape.items[axis as usize]);
        }
        put(PACKET + 24, 4, dispatch.scratch_bytes.into());
        put(PACKET + 28, 4, dispatch.lds_bytes.into());
        put(PACKET + 32, 8, self.function.descriptor_address());
        put(PACKET + 40, 8, dispatch.kernarg_address);

        put(QUEUE + 64, 4, SHARED_APERTURE >> 32);
        put(QUEUE + 68, 4, PRIVATE_APERTURE >> 32);

        // The device library's `grid.sync()` reads the number of grids, of work-items and of workgroups.
        put(GRID_BARRIER + 12, 4, 1);
        put(GRID_BARRIER + 24, 8, shape.items.into_iter().fold(1, u64::saturating_mul));
        put(GRID_BARRIER + 40, 4, shape.workgroups());
    }
}
