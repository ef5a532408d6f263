//! What a launch puts in guest memory: the dispatch packet, the queue structure, the grid barrier and the arguments.

use std::{
    mem::offset_of,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use bytemuck::{Pod, Zeroable};
use wavetank_engine::{Dispatch, GpuSet, PRIVATE_APERTURE, Permission, Region, SHARED_APERTURE};
use wavetank_object::{ArgumentKind, Hidden, aql::DispatchPacket};

use super::placement::Placement;
use crate::{Device, Dispatched, Error, Function, Shape, memory::Memory};

/// The largest argument segment.
pub const MAX_KERNARG_SIZE: u32 = 64 << 10;

/// Compilers widen the load of the last arguments.
const SLACK: usize = 64;

/// Blocks lie in slots above the host's addresses, which are used in rotation.
const FIRST_SLOT: u64 = 0xe000 << 32;
const SLOT_SIZE: u64 = 1 << 20;
const SLOTS: u64 = 1 << 24;

/// What the device library's `grid.sync()` reads.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct GridBarrier {
    multi_grid_barrier: u64,
    grid_index: u32,
    grids: u32,
    items_in_earlier_grids: u64,
    items_in_all_grids: u64,
    counters: [u32; 2],
    workgroups: u32,
    padding: u32,
    /// What `multi_grid_barrier` points to, if the launch is the only grid that meets there.
    multi_grid_counters: [u32; 4],
}

/// An `amd_queue_t`, of which compiled code reads only the high words of the apertures.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Queue {
    before: [u64; 8],
    shared_aperture: u32,
    private_aperture: u32,
    after: [u64; 23],
}

/// The start of a block. The argument segment follows.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Header {
    packet: DispatchPacket,
    grid_barrier: GridBarrier,
    queue: Queue,
}

const _: () = assert!(size_of::<GridBarrier>() == 64 && offset_of!(GridBarrier, workgroups) == 40);
const _: () = assert!(size_of::<Queue>() == 256 && offset_of!(Queue, shared_aperture) == 64);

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

/// A launch's own part of guest memory. It is no allocation.
pub(crate) struct Block {
    memory: Arc<Memory>,
    region: Arc<Region>,
    /// How much of the argument segment is the caller's to give.
    given_bytes: usize,
}

impl Block {
    /// Puts `contents` in a free slot, and gives `dispatch` its addresses and its id.
    pub(super) fn map(device: &Device, contents: &Contents, dispatch: &mut Dispatch) -> Result<Self, Error> {
        // A slot is still taken only if its launch has outlasted millions of others.
        let region = loop {
            dispatch.id = device.launches_made.fetch_add(1, Relaxed);
            let first_of_gpu = device.ordinal() as u64 * SLOTS / GpuSet::MOST as u64;
            let slot = FIRST_SLOT + (first_of_gpu + dispatch.id) % SLOTS * SLOT_SIZE;
            dispatch.packet_address = slot + offset_of!(Header, packet) as u64;
            dispatch.queue_address = slot + offset_of!(Header, queue) as u64;
            dispatch.kernarg_address = slot + size_of::<Header>() as u64;
            let header = contents.header(dispatch, slot);
            let mut bytes = contents.bytes(&header, slot)?;
            if let Some(lds) = &contents.placement.in_memory {
                // The second descriptor has arguments of its own, which lead to the kernel's.
                dispatch.kernarg_address = slot + bytes.len() as u64;
                bytes.extend(lds.launch.wrapper(bytemuck::cast_ref(&header.packet), lds.backing.allocation.address));
            }
            if let Ok(region) = device.memory.space.map(Region::from_bytes(slot, &bytes, Permission::Write)) {
                break region;
            }
        };
        let ends = contents.function.info().explicit_arguments().map(|argument| argument.range().end);
        let mut given_bytes = ends.max().unwrap_or(0);
        match contents.arguments {
            Arguments::Each(_) => {}
            Arguments::Packed(bytes) => given_bytes = given_bytes.max(bytes.len()),
            Arguments::Dispatched(packet) => dispatch.id = packet.index,
        }
        Ok(Self { memory: device.memory.clone(), region, given_bytes })
    }

    /// The first `length` bytes of the argument segment.
    pub fn segment(&self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.region.read(self.region.start() + size_of::<Header>() as u64, &mut bytes);
        bytes
    }

    /// The arguments that the caller gave, as [`Arguments::Packed`] takes them.
    pub fn given_arguments(&self) -> Vec<u8> {
        self.segment(self.given_bytes)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.memory.space.unmap(self.region.start());
    }
}

/// What goes into a block.
pub(super) struct Contents<'a> {
    pub function: &'a Function,
    pub shape: &'a Shape,
    pub arguments: Arguments<'a>,
    pub placement: &'a Placement<'a>,
    pub services: Services,
}

/// The addresses through which a kernel reaches the host. Those that it has no use for are 0.
pub(super) struct Services {
    pub hostcall_buffer: u64,
    pub heap: u64,
    pub printf_buffer: u64,
    pub multi_grid: Option<super::MultiGrid>,
}

impl Contents<'_> {
    fn grid_barrier(&self, block_address: u64) -> GridBarrier {
        let alone = GridBarrier {
            multi_grid_barrier: block_address + offset_of!(Header, grid_barrier.multi_grid_counters) as u64,
            grids: 1,
            items_in_all_grids: self.shape.work_items(),
            workgroups: self.shape.workgroups() as u32,
            ..GridBarrier::zeroed()
        };
        self.services.multi_grid.as_ref().map_or(alone, |part| GridBarrier {
            multi_grid_barrier: part.barrier_address(),
            grid_index: part.index,
            grids: part.grids,
            items_in_earlier_grids: part.items_before,
            items_in_all_grids: part.items_in_all,
            ..alone
        })
    }

    fn header(&self, dispatch: &Dispatch, block_address: u64) -> Header {
        let shape = self.shape;
        Header {
            packet: DispatchPacket {
                header: DispatchPacket::IN_ORDER_WITH_FENCES,
                setup: if let Arguments::Dispatched(packet) = self.arguments { packet.dimensions } else { 3 },
                workgroup: shape.group.map(|items| items as u16),
                grid: shape.items.map(|items| items as u32),
                scratch_bytes: dispatch.scratch_bytes,
                lds_bytes: dispatch.lds_bytes,
                descriptor: self.function.descriptor_address(),
                kernarg: dispatch.kernarg_address,
                ..DispatchPacket::zeroed()
            },
            grid_barrier: self.grid_barrier(block_address),
            queue: Queue {
                shared_aperture: (SHARED_APERTURE >> 32) as u32,
                private_aperture: (PRIVATE_APERTURE >> 32) as u32,
                ..Queue::zeroed()
            },
        }
    }

    /// The whole block, to be mapped at `address`.
    fn bytes(&self, header: &Header, address: u64) -> Result<Vec<u8>, Error> {
        let packed = match self.arguments {
            Arguments::Packed(bytes) | Arguments::Dispatched(&Dispatched { segment: bytes, .. }) => bytes.len(),
            Arguments::Each(_) => 0,
        };
        let size = packed.max(self.function.info().kernarg_size as usize);
        if size > MAX_KERNARG_SIZE as usize {
            return Err(self.mismatch(format!("has {size} bytes of arguments, and the most is {MAX_KERNARG_SIZE}")));
        }
        let mut block = vec![0; size_of::<Header>() + size.next_multiple_of(SLACK) + SLACK];
        let (start, segment) = block.split_at_mut(size_of::<Header>());
        start.copy_from_slice(bytemuck::bytes_of(header));
        match self.arguments {
            Arguments::Each(values) => self.write_each(segment, values)?,
            Arguments::Packed(bytes) => self.write_packed(segment, bytes)?,
            Arguments::Dispatched(packet) => {
                // Its runtime has filled in the hidden arguments too.
                self.write_packed(segment, packet.segment)?;
                return Ok(block);
            }
        }
        self.write_hidden(segment, address)?;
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

    fn write_each(&self, segment: &mut [u8], values: &[&[u8]]) -> Result<(), Error> {
        let info = self.function.info();
        let count = info.explicit_arguments().count();
        if info.arguments.is_none() && info.kernarg_size > 0 {
            return Err(self.mismatch("has no metadata, so its arguments must come packed in one buffer".to_owned()));
        } else if values.len() != count {
            return Err(self.mismatch(format!("takes {count} arguments, not {}", values.len())));
        }
        for (index, (argument, value)) in info.explicit_arguments().zip(values).enumerate() {
            if value.len() != argument.size as usize {
                let wanted = format!("wants argument {index} to be {} bytes, not {}", argument.size, value.len());
                return Err(self.mismatch(wanted));
            }
            segment[argument.range()].copy_from_slice(value);
        }
        Ok(())
    }

    fn write_hidden(&self, segment: &mut [u8], block_address: u64) -> Result<(), Error> {
        for argument in self.function.info().arguments.iter().flatten() {
            let value = match argument.kind {
                ArgumentKind::Value | ArgumentKind::Buffer => continue,
                ArgumentKind::Hidden(hidden) => self.hidden(hidden, block_address),
                ArgumentKind::Other => {
                    let name = self.function.name();
                    return Err(Error::Unsupported(format!("the {} argument of `{name}`", argument.kind_name)));
                }
            };
            let size = size_of::<u64>().min(argument.size as usize);
            segment[argument.range()][..size].copy_from_slice(&value.to_le_bytes()[..size]);
        }
        Ok(())
    }

    fn hidden(&self, hidden: Hidden, block_address: u64) -> u64 {
        let shape = self.shape;
        match hidden {
            Hidden::BlockCount(axis) => shape.items[axis] / u64::from(shape.group[axis]),
            Hidden::GroupSize(axis) => shape.group[axis].into(),
            Hidden::Remainder(axis) => shape.items[axis] % u64::from(shape.group[axis]),
            Hidden::GridDims => 3,
            Hidden::DynamicLdsSize => shape.dynamic_lds,
            Hidden::HostcallBuffer => self.services.hostcall_buffer,
            Hidden::Heap => self.services.heap,
            Hidden::PrintfBuffer => self.services.printf_buffer,
            Hidden::MultigridSync if shape.cooperative => block_address + offset_of!(Header, grid_barrier) as u64,
            Hidden::PrivateBase => PRIVATE_APERTURE >> 32,
            Hidden::SharedBase => SHARED_APERTURE >> 32,
            Hidden::QueuePtr => block_address + offset_of!(Header, queue) as u64,
            // Any kernel with an indirect call lists these.
            Hidden::DefaultQueue | Hidden::CompletionAction | Hidden::MultigridSync => 0,
            Hidden::GlobalOffset(_) | Hidden::Padding => 0,
        }
    }
}
