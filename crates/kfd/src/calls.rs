//! The KFD ioctls. Offsets are those of the structures in Linux's `kfd_ioctl.h`.

use std::time::Duration;

use wavetank_device::{PRIVATE_APERTURE, SHARED_APERTURE};

use crate::{
    Result,
    driver::Driver,
    events::{self, Watched},
    queue::Layout,
    signal::{self, TICKS_PER_SECOND},
};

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

    fn field<T>(self, at: usize) -> Result<*mut T> {
        if at + size_of::<T>() <= self.length { Ok(self.start.wrapping_add(at).cast()) } else { Err(libc::EFAULT) }
    }

    /// `T` is made of integers.
    pub fn get<T: Copy>(self, at: usize) -> Result<T> {
        // SAFETY: the field lies within the bytes.
        self.field::<T>(at).map(|field| unsafe { field.read_unaligned() })
    }

    pub fn set<T: Copy>(self, at: usize, value: T) -> Result {
        // SAFETY: as above.
        self.field::<T>(at).map(|field| unsafe { field.write_unaligned(value) })
    }

    pub fn clear(self) {
        (0..self.length).for_each(|at| _ = self.set(at, 0u8));
    }

    /// The array that the pointer at `at` leads to.
    pub fn array(self, at: usize, length: usize) -> Result<Self> {
        // SAFETY: the promise made to `new`.
        Ok(unsafe { Self::new(self.get(at)?, length) })
    }
}

/// By number, from 1.
const NAMES: &str = "GET_VERSION CREATE_QUEUE DESTROY_QUEUE SET_MEMORY_POLICY GET_CLOCK_COUNTERS GET_PROCESS_APERTURES \
    UPDATE_QUEUE CREATE_EVENT DESTROY_EVENT SET_EVENT RESET_EVENT WAIT_EVENTS DBG_REGISTER DBG_UNREGISTER \
    DBG_ADDRESS_WATCH DBG_WAVE_CONTROL SET_SCRATCH_BACKING_VA GET_TILE_CONFIG SET_TRAP_HANDLER \
    GET_PROCESS_APERTURES_NEW ACQUIRE_VM ALLOC_MEMORY_OF_GPU FREE_MEMORY_OF_GPU MAP_MEMORY_TO_GPU \
    UNMAP_MEMORY_FROM_GPU SET_CU_MASK GET_QUEUE_WAVE_STATE GET_DMABUF_INFO IMPORT_DMABUF ALLOC_QUEUE_GWS SMI_EVENTS SVM \
    SET_XNACK_MODE CRIU_OP AVAILABLE_MEMORY EXPORT_DMABUF RUNTIME_ENABLE DBG_TRAP";

fn name(number: u8) -> &'static str {
    static LIST: std::sync::LazyLock<Vec<&str>> = std::sync::LazyLock::new(|| NAMES.split(' ').collect());
    LIST.get(usize::from(number).wrapping_sub(1)).unwrap_or(&"unknown")
}

pub fn answer(driver: &'static Driver, number: u8, call: Arguments) -> Result {
    let Driver { memory, events, processor, .. } = driver;
    match name(number) {
        "GET_VERSION" => call.set(0, [1u32, 17]),
        // There is no cache to configure. The emulator owns scratch and traps, and its results depend on no mask.
        "SET_MEMORY_POLICY" | "SET_SCRATCH_BACKING_VA" | "SET_TRAP_HANDLER" | "ACQUIRE_VM" | "SET_CU_MASK" => Ok(()),
        "ALLOC_QUEUE_GWS" => call.set(8, 0u32),
        "GET_TILE_CONFIG" => call.set(16, [0u32; 2]),
        "GET_CLOCK_COUNTERS" => {
            let (ticks, scale) = (signal::ticks(), 1_000_000_000 / TICKS_PER_SECOND);
            call.set(0, [ticks, ticks * scale, ticks * scale, 1_000_000_000])
        }
        "GET_PROCESS_APERTURES_NEW" => apertures(driver, call),
        "SET_XNACK_MODE" if call.get::<i32>(0)? > 0 => Err(driver.unsupported("XNACK")),
        "SET_XNACK_MODE" => call.set(0, 0u32),
        "RUNTIME_ENABLE" => {
            processor.find_code_through(if call.get::<u32>(8)? & 1 == 1 { call.get(0)? } else { 0 });
            call.set(12, 0u32)
        }
        // ROCr makes these after a fault, to learn more and to dump a core. The fault has been reported.
        "SVM" | "DBG_TRAP" if processor.has_faulted() => Err(libc::EPERM),

        "AVAILABLE_MEMORY" => call.set(0, memory.available(driver.gpu(call.get(8)?)?)),
        "ALLOC_MEMORY_OF_GPU" => {
            let gpu = driver.gpu(call.get(32)?)?;
            call.set(16, memory.allocate(gpu, call.get(0)?, call.get(8)?, call.get(24)?, call.get(36)?)?)
        }
        "FREE_MEMORY_OF_GPU" => memory.free(driver, call.get(0)?),
        verb @ ("MAP_MEMORY_TO_GPU" | "UNMAP_MEMORY_FROM_GPU") => {
            let (handle, count) = (call.get(0)?, call.get::<u32>(16)?);
            let ids = call.array(8, 4 * count as usize)?;
            (call.get(20)?..count).try_for_each(|index| {
                let gpu = driver.gpu(ids.get(4 * index as usize)?)?;
                if verb.starts_with("MAP") { memory.map(gpu, handle) } else { memory.unmap(gpu, handle) }?;
                call.set(20, index + 1)
            })
        }

        "CREATE_QUEUE" => create_queue(driver, call),
        "UPDATE_QUEUE" => {
            processor.set_active(call.get(8)?, call.get::<u64>(0)? != 0 && call.get::<u32>(16)? & 0xff != 0)
        }
        "DESTROY_QUEUE" => processor.destroy_queue(call.get(0)?),

        "CREATE_EVENT" => {
            let (page, kind) = (call.get::<u64>(0)?, call.get(12)?);
            memory.mark_internal(page);
            let id = events.create(kind, call.get::<u32>(16)? != 0)?;
            // Unless this is set, signals get no mailbox.
            call.set(0, if kind == events::SIGNAL { page.max(4096) } else { 0 })?;
            call.set(8, id).and_then(|()| call.set(24, [id, id]))
        }
        "DESTROY_EVENT" => events.destroy(call.get(0)?),
        "SET_EVENT" => events.set(call.get(0)?).inspect(|()| processor.wake()),
        "RESET_EVENT" => events.reset(call.get(0)?),
        "WAIT_EVENTS" => wait(driver, call),
        name => Err(driver.unsupported(&format!("KFD call {number:#04x} ({name})"))),
    }
}

fn apertures(driver: &Driver, call: Arguments) -> Result {
    const SIZE: usize = 56;
    let room = call.get::<u32>(8)? as usize;
    let (list, span) = (call.array(0, SIZE * room)?, u64::from(u32::MAX));
    for (index, gpu) in driver.gpus.iter().take(room).enumerate() {
        let ranges = [
            [SHARED_APERTURE, SHARED_APERTURE + span],
            [PRIVATE_APERTURE, PRIVATE_APERTURE + span],
            [0x10000, (1 << 47) - 1],
        ];
        list.set(SIZE * index, ranges).and_then(|()| list.set(SIZE * index + 48, gpu.id))?;
    }
    call.set(8, if room == 0 { driver.gpus.len() } else { driver.gpus.len().min(room) } as u32)
}

fn create_queue(driver: &'static Driver, call: Arguments) -> Result {
    const AQL: u32 = 2;
    match call.get(40)? {
        AQL => {}
        0 => return Err(driver.unsupported("a PM4 queue")),
        _ => return Err(driver.unsupported("an SDMA queue")),
    }
    let [ring, write_index, read_index] = call.get(0)?;
    let layout = Layout { ring, write_index, read_index, bytes: call.get(32)?, save_area: call.get(72)? };
    let (id, doorbell) = driver.processor.create_queue(driver, driver.gpu(call.get(36)?)?, layout)?;
    call.set(24, doorbell).and_then(|()| call.set(52, id))
}

fn wait(driver: &Driver, call: Arguments) -> Result {
    const SIZE: usize = 48;
    let [count, for_all, timeout] = call.get::<[u32; 3]>(8)?;
    let list = call.array(0, SIZE * count as usize)?;
    let watch = |index| Ok(Watched::new(list.get(SIZE * index + 40)?, list.get(SIZE * index)?));
    let mut watched = (0..count as usize).map(watch).collect::<Result<Vec<_>>>()?;
    // What the caller is about to wait for may still be in a queue.
    driver.processor.wake();
    let limit = (timeout != u32::MAX).then(|| Duration::from_millis(timeout.into()));
    let is_done = driver.events.wait(&mut watched, for_all != 0, limit)?;
    for (index, watched) in watched.iter().enumerate().filter(|_| is_done) {
        watched.reply.map_or(Ok(()), |reply| list.set(SIZE * index, reply))?;
    }
    call.set(20, u32::from(!is_done))
}
