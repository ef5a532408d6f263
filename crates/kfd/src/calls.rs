//! The KFD ioctls.

use std::time::Duration;

use bytemuck::Pod;
use wavetank_device::{PRIVATE_APERTURE, SHARED_APERTURE};

use crate::{
    Result, abi,
    driver::Driver,
    events::{self, Watched},
    memory::VRAM,
    queue::Layout,
    signal::{self, TICKS_PER_SECOND},
};

const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;

/// The caller's bytes: an ioctl's structure, or an array that it points to.
#[derive(Clone, Copy)]
pub struct Arguments {
    start: *mut u8,
    length: usize,
}

impl Arguments {
    /// # Safety
    /// `start` is null, or is `length` writable bytes whose pointers are valid as the call describes them.
    pub unsafe fn new(start: *mut u8, length: usize) -> Self {
        Self { start, length: if start.is_null() { 0 } else { length } }
    }

    /// Where element `index` lies, if the bytes are an array of `T`.
    fn element<T>(self, index: usize) -> Result<*mut T> {
        let is_within = (index + 1) * size_of::<T>() <= self.length;
        if is_within { Ok(self.start.cast::<T>().wrapping_add(index)) } else { Err(libc::EFAULT) }
    }

    pub fn get<T: Pod>(self, index: usize) -> Result<T> {
        // SAFETY: the element lies within the bytes, and any bits are valid.
        self.element::<T>(index).map(|element| unsafe { element.read_unaligned() })
    }

    pub fn set<T: Pod>(self, index: usize, value: T) -> Result {
        // SAFETY: the element lies within the bytes.
        self.element::<T>(index).map(|element| unsafe { element.write_unaligned(value) })
    }

    /// The structure that the bytes start with.
    pub fn read<T: Pod>(self) -> Result<T> {
        self.get(0)
    }

    pub fn write<T: Pod>(self, value: T) -> Result {
        self.set(0, value)
    }

    /// Copies as many of `bytes` as there is room for.
    pub fn copy_in(self, bytes: impl IntoIterator<Item = u8>) -> Result {
        bytes.into_iter().take(self.length).enumerate().try_for_each(|(index, byte)| self.set(index, byte))
    }

    /// The array of `count` times `T` that a pointer in these bytes leads to.
    pub fn array<T>(self, pointer: u64, count: usize) -> Self {
        // SAFETY: the promise made to `new`.
        unsafe { Self::new(pointer as *mut u8, count.saturating_mul(size_of::<T>())) }
    }
}

macro_rules! calls {
    ($($name:ident)*) => {
        /// By the header's names, which messages show.
        #[derive(Clone, Copy, Debug)]
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Call {
            $($name,)*
        }

        /// By number, from 1.
        const CALLS: &[Call] = &[$(Call::$name),*];
    };
}

calls! {
    GET_VERSION CREATE_QUEUE DESTROY_QUEUE SET_MEMORY_POLICY GET_CLOCK_COUNTERS GET_PROCESS_APERTURES UPDATE_QUEUE
    CREATE_EVENT DESTROY_EVENT SET_EVENT RESET_EVENT WAIT_EVENTS DBG_REGISTER DBG_UNREGISTER DBG_ADDRESS_WATCH
    DBG_WAVE_CONTROL SET_SCRATCH_BACKING_VA GET_TILE_CONFIG SET_TRAP_HANDLER GET_PROCESS_APERTURES_NEW ACQUIRE_VM
    ALLOC_MEMORY_OF_GPU FREE_MEMORY_OF_GPU MAP_MEMORY_TO_GPU UNMAP_MEMORY_FROM_GPU SET_CU_MASK GET_QUEUE_WAVE_STATE
    GET_DMABUF_INFO IMPORT_DMABUF ALLOC_QUEUE_GWS SMI_EVENTS SVM SET_XNACK_MODE CRIU_OP AVAILABLE_MEMORY
    EXPORT_DMABUF RUNTIME_ENABLE DBG_TRAP
}

pub fn answer(driver: &'static Driver, number: u8, arguments: Arguments) -> Result {
    let Driver { memory, sharing, events, processor, .. } = driver;
    let Some(&call) = CALLS.get(usize::from(number).wrapping_sub(1)) else {
        return Err(driver.unsupported(&format!("KFD call {number:#04x} (unknown)")));
    };
    let id = || arguments.read().map(|abi::ById { id }| id);
    match call {
        Call::GET_VERSION => arguments.write(abi::Version { major: 1, minor: 17 }),
        // There is no cache to configure. The emulator owns scratch and traps, and its results depend on no mask.
        Call::SET_MEMORY_POLICY
        | Call::SET_SCRATCH_BACKING_VA
        | Call::SET_TRAP_HANDLER
        | Call::ACQUIRE_VM
        | Call::SET_CU_MASK => Ok(()),
        Call::ALLOC_QUEUE_GWS => arguments.write(abi::AllocQueueGws { first_gws: 0, ..arguments.read()? }),
        Call::GET_TILE_CONFIG => {
            arguments.write(abi::TileConfig { num_tile_configs: 0, num_macro_tile_configs: 0, ..arguments.read()? })
        }
        Call::GET_CLOCK_COUNTERS => arguments.write(clock_counters()),
        Call::GET_PROCESS_APERTURES_NEW => apertures(driver, arguments),
        Call::SET_XNACK_MODE if arguments.read::<abi::XnackMode>()?.xnack_enabled > 0 => {
            Err(driver.unsupported("XNACK"))
        }
        Call::SET_XNACK_MODE => arguments.write(abi::XnackMode { xnack_enabled: 0 }),
        Call::RUNTIME_ENABLE => {
            const ENABLE: u32 = 1;
            let request: abi::RuntimeEnable = arguments.read()?;
            processor.find_code_through(if request.mode_mask & ENABLE != 0 { request.r_debug } else { 0 });
            arguments.write(abi::RuntimeEnable { capabilities_mask: 0, ..request })
        }
        // ROCr makes these after a fault, to learn more and to dump a core. The fault has been reported.
        Call::SVM | Call::DBG_TRAP if processor.has_faulted() => Err(libc::EPERM),

        Call::AVAILABLE_MEMORY => {
            let request: abi::AvailableMemory = arguments.read()?;
            let available = memory.available(driver.gpu(request.gpu_id)?);
            arguments.write(abi::AvailableMemory { available, ..request })
        }
        Call::ALLOC_MEMORY_OF_GPU => {
            let request: abi::AllocMemory = arguments.read()?;
            arguments.write(memory.allocate(driver.gpu(request.gpu_id)?, request)?)
        }
        Call::FREE_MEMORY_OF_GPU => memory.free(driver, arguments.read::<abi::FreeMemory>()?.handle),
        Call::EXPORT_DMABUF => {
            let request: abi::ExportDmabuf = arguments.read()?;
            arguments.write(abi::ExportDmabuf { dmabuf_fd: sharing.export(driver, request.handle)?, ..request })
        }
        Call::GET_DMABUF_INFO => {
            let request: abi::DmabufInfo = arguments.read()?;
            let block = sharing.block_behind(driver, request.dmabuf_fd)?;
            let size = memory.extent(block)?.size;
            let gpu_id = (block >> 32) as u32;
            arguments.write(abi::DmabufInfo { size, metadata_size: 0, gpu_id, flags: VRAM, ..request })
        }
        Call::IMPORT_DMABUF => {
            let request: abi::ImportDmabuf = arguments.read()?;
            let block = sharing.block_behind(driver, request.dmabuf_fd)?;
            let handle = match request.va_addr {
                0 => memory.share(block).map(|()| block)?,
                address => memory.alias(driver.gpu(request.gpu_id)?, block, address)?,
            };
            arguments.write(abi::ImportDmabuf { handle, ..request })
        }
        Call::MAP_MEMORY_TO_GPU => on_each_gpu(driver, arguments, true),
        Call::UNMAP_MEMORY_FROM_GPU => on_each_gpu(driver, arguments, false),

        Call::CREATE_QUEUE => create_queue(driver, arguments),
        Call::UPDATE_QUEUE => {
            let request: abi::UpdateQueue = arguments.read()?;
            // The percentage shares its word with other fields.
            let is_active = request.ring_base_address != 0 && request.queue_percentage & 0xff != 0;
            processor.set_active(request.queue_id, is_active)
        }
        Call::DESTROY_QUEUE => processor.destroy_queue(id()?),

        Call::CREATE_EVENT => create_event(driver, arguments),
        Call::DESTROY_EVENT => events.destroy(id()?),
        Call::SET_EVENT => events.set(id()?).inspect(|()| processor.wake()),
        Call::RESET_EVENT => events.reset(id()?),
        Call::WAIT_EVENTS => wait(driver, arguments),
        _ => Err(driver.unsupported(&format!("KFD call {number:#04x} ({call:?})"))),
    }
}

fn clock_counters() -> abi::ClockCounters {
    let ticks = signal::ticks();
    let nanoseconds = ticks * (NANOSECONDS_PER_SECOND / TICKS_PER_SECOND);
    abi::ClockCounters {
        gpu_clock_counter: ticks,
        cpu_clock_counter: nanoseconds,
        system_clock_counter: nanoseconds,
        system_clock_freq: NANOSECONDS_PER_SECOND,
    }
}

/// A caller that gives no room is asking how much it needs.
fn apertures(driver: &Driver, arguments: Arguments) -> Result {
    let request: abi::ProcessApertures = arguments.read()?;
    let room = request.num_of_nodes as usize;
    let list = arguments.array::<abi::DeviceApertures>(request.apertures_ptr, room);
    let aperture = |start: u64| [start, start + u64::from(u32::MAX)];
    for (index, gpu) in driver.gpus.iter().take(room).enumerate() {
        let apertures = abi::DeviceApertures {
            lds: aperture(SHARED_APERTURE),
            scratch: aperture(PRIVATE_APERTURE),
            gpuvm: [0x10000, (1 << 47) - 1],
            gpu_id: gpu.id,
            pad: 0,
        };
        list.set(index, apertures)?;
    }
    let count = if room == 0 { driver.gpus.len() } else { driver.gpus.len().min(room) };
    arguments.write(abi::ProcessApertures { num_of_nodes: count as u32, ..request })
}

/// Maps or unmaps a block. After a failure, the caller learns for how many GPUs it was done, and can go on from there.
fn on_each_gpu(driver: &Driver, arguments: Arguments, is_mapped: bool) -> Result {
    let request: abi::MapMemory = arguments.read()?;
    let ids = arguments.array::<u32>(request.device_ids_array_ptr, request.n_devices as usize);
    for index in request.n_success..request.n_devices {
        driver.memory.set_mapped(driver, driver.gpu(ids.get(index as usize)?)?, request.handle, is_mapped)?;
        arguments.write(abi::MapMemory { n_success: index + 1, ..request })?;
    }
    Ok(())
}

fn create_queue(driver: &'static Driver, arguments: Arguments) -> Result {
    const PM4: u32 = 0;
    const AQL: u32 = 2;
    let request: abi::CreateQueue = arguments.read()?;
    match request.queue_type {
        AQL => {}
        PM4 => return Err(driver.unsupported("a PM4 queue")),
        _ => return Err(driver.unsupported("an SDMA queue")),
    }
    let layout = Layout {
        ring: request.ring_base_address,
        bytes: request.ring_size,
        write_index: request.write_pointer_address,
        read_index: request.read_pointer_address,
        save_area: request.ctx_save_restore_address,
    };
    let (queue_id, doorbell_offset) = driver.processor.create_queue(driver, driver.gpu(request.gpu_id)?, layout)?;
    arguments.write(abi::CreateQueue { queue_id, doorbell_offset, ..request })
}

fn create_event(driver: &Driver, arguments: Arguments) -> Result {
    let request: abi::CreateEvent = arguments.read()?;
    driver.memory.mark_internal(request.event_page_offset);
    let id = driver.events.create(request.event_type, request.auto_reset != 0)?;
    arguments.write(abi::CreateEvent {
        // Unless this is set, signals get no mailbox.
        event_page_offset: if request.event_type == events::SIGNAL { request.event_page_offset.max(4096) } else { 0 },
        event_trigger_data: id,
        event_id: id,
        event_slot_index: id,
        ..request
    })
}

fn wait(driver: &Driver, arguments: Arguments) -> Result {
    let request: abi::WaitEvents = arguments.read()?;
    let count = request.num_events as usize;
    let list = arguments.array::<abi::EventData>(request.events_ptr, count);
    let watch =
        |index| list.get(index).map(|abi::EventData { event_id, data: [age, ..], .. }| Watched::new(event_id, age));
    let mut watched = (0..count).map(watch).collect::<Result<Vec<_>>>()?;
    // What the caller is about to wait for may still be in a queue.
    driver.processor.wake();
    let limit = (request.timeout != u32::MAX).then(|| Duration::from_millis(request.timeout.into()));
    let is_done = driver.events.wait(&mut watched, request.wait_for_all != 0, limit)?;
    for (index, watched) in watched.iter().enumerate() {
        if is_done && let Some(data) = watched.reply {
            list.set(index, abi::EventData { data, ..list.get(index)? })?;
        }
    }
    arguments.write(abi::WaitEvents { wait_result: u32::from(!is_done), ..request })
}
