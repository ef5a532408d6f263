//! The calls of ROCr's table that the hook uses, by their offsets in `hsa_api_trace.h`.

use std::ffi::{c_char, c_int, c_void};

use wavetank_object::aql::Packet;

/// An `hsa_status_t`.
pub type Status = u32;
/// An agent, a signal, an executable or the like. Each is a structure of one word.
pub type Handle = u64;
pub type Out = *mut c_void;
pub type Visitor = unsafe extern "C" fn(Handle, *mut c_void) -> Status;
pub type Writer = unsafe extern "C" fn(*const Packet, u64);
pub type Interceptor = unsafe extern "C" fn(*const Packet, u64, u64, *mut c_void, Writer);

pub const SUCCESS: Status = 0;
pub const INVALID_QUEUE_CREATION: Status = 0x1002;
pub const INVALID_CODE_OBJECT: Status = 0x1010;

/// The start of an `hsa_queue_t`.
#[repr(C)]
pub struct QueueHead {
    kind: u32,
    features: u32,
    pub ring: usize,
    doorbell: Handle,
    pub packets: u32,
}

/// An `hsa_amd_pointer_info_t`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct PointerInfo {
    /// Of this structure, which the caller sets.
    pub structure_size: u32,
    /// 0 for memory that ROCr does not know.
    pub kind: u32,
    pub agent_address: u64,
    pub host_address: u64,
    pub size: u64,
    pub rest: [u64; 3],
}

const _: () = assert!(std::mem::offset_of!(QueueHead, packets) == 24 && size_of::<PointerInfo>() == 56);

/// Where the root table points to each of the others.
const CORE: usize = 16;
const AMD: usize = 24;

/// # Safety
/// `root` is ROCr's table.
unsafe fn slot(root: *mut c_void, table: usize, offset: usize) -> Option<*mut *const c_void> {
    // SAFETY: the caller's promise. Each table starts with its major version and its size.
    unsafe {
        let table = *root.byte_add(table).cast::<*mut u32>();
        (!table.is_null() && offset < *table.add(1) as usize).then(|| table.byte_add(offset).cast())
    }
}

macro_rules! calls {
    ($($table:ident $offset:literal $name:ident($($argument:ty),*) -> $output:ty;)*) => {
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> $output,)*
        }

        /// The calls to put in the table.
        #[derive(Default)]
        pub struct Replacements {
            $(pub $name: Option<unsafe extern "C" fn($($argument),*) -> $output>,)*
        }

        impl Api {
            /// # Safety
            /// `root` is ROCr's table.
            pub unsafe fn read(root: *mut c_void) -> Result<Self, String> {
                // SAFETY: the caller's promise, and each slot holds a function of its type or null.
                unsafe {
                    Ok(Self {$(
                        $name: slot(root, $table, $offset)
                            .and_then(|slot| *slot.cast::<Option<_>>())
                            .ok_or(concat!("this ROCr lacks the call ", stringify!($name)))?,
                    )*})
                }
            }
        }

        impl Replacements {
            /// # Safety
            /// `root` is ROCr's table.
            pub unsafe fn install(self, root: *mut c_void) {
                // SAFETY: the caller's promise.
                unsafe {$(
                    if let Some((call, slot)) = self.$name.zip(slot(root, $table, $offset)) {
                        *slot = call as *const c_void;
                    }
                )*}
            }
        }
    };
}

calls! {
    CORE 24 shut_down() -> Status;
    CORE 56 iterate_agents(Visitor, *mut c_void) -> Status;
    CORE 64 agent_get_info(Handle, u32, Out) -> Status;
    CORE 72 queue_create(Handle, u32, u32, usize, usize, u32, u32, *mut usize) -> Status;
    CORE 88 queue_destroy(usize) -> Status;
    CORE 232 agent_iterate_regions(Handle, Visitor, *mut c_void) -> Status;
    CORE 240 region_get_info(Handle, u32, Out) -> Status;
    CORE 280 memory_allocate(Handle, usize, *mut u64) -> Status;
    CORE 288 memory_free(u64) -> Status;
    CORE 312 signal_create(i64, u32, *const Handle, *mut Handle) -> Status;
    CORE 320 signal_destroy(Handle) -> Status;
    CORE 328 signal_load_relaxed(Handle) -> i64;
    CORE 336 signal_load_scacquire(Handle) -> i64;
    CORE 360 signal_wait_relaxed(Handle, u32, i64, u64, u32) -> i64;
    CORE 368 signal_wait_scacquire(Handle, u32, i64, u64, u32) -> i64;
    CORE 600 isa_from_name(*const c_char, *mut Handle) -> Status;
    CORE 688 executable_destroy(Handle) -> Status;
    CORE 704 executable_freeze(Handle, *const c_char) -> Status;
    CORE 760 executable_symbol_get_info(Handle, u32, Out) -> Status;
    CORE 832 signal_silent_store_relaxed(Handle, i64) -> ();
    CORE 880 agent_iterate_isas(Handle, Visitor, *mut c_void) -> Status;
    CORE 936 code_object_reader_create_from_file(c_int, *mut Handle) -> Status;
    CORE 944 code_object_reader_create_from_memory(*const u8, usize, *mut Handle) -> Status;
    CORE 952 code_object_reader_destroy(Handle) -> Status;
    CORE 960 executable_create_alt(u32, u32, *const c_char, *mut Handle) -> Status;
    CORE 976 executable_load_agent_code_object(Handle, Handle, Handle, *const c_char, *mut Handle) -> Status;
    CORE 992 executable_get_symbol_by_name(Handle, *const c_char, *const Handle, *mut Handle) -> Status;
    AMD 104 memory_pool_get_info(Handle, u32, Out) -> Status;
    AMD 112 agent_iterate_memory_pools(Handle, Visitor, *mut c_void) -> Status;
    AMD 120 memory_pool_allocate(Handle, usize, u32, *mut u64) -> Status;
    AMD 128 memory_pool_free(u64) -> Status;
    AMD 240 pointer_info(u64, Out, usize, usize, usize) -> Status;
    AMD 312 queue_intercept_create(Handle, u32, u32, usize, usize, u32, u32, *mut usize) -> Status;
    AMD 320 queue_intercept_register(usize, Interceptor, *mut c_void) -> Status;
}

/// What a call stores through its pointer, if it succeeds.
pub fn answer<T: Copy>(mut blank: T, call: impl FnOnce(*mut T) -> Status) -> Result<T, Status> {
    match call(&raw mut blank) {
        SUCCESS => Ok(blank),
        status => Err(status),
    }
}

/// All that an iterating call gives.
pub fn collect(iterate: impl FnOnce(Visitor, *mut c_void) -> Status) -> Vec<Handle> {
    unsafe extern "C" fn keep(item: Handle, all: *mut c_void) -> Status {
        // SAFETY: it is the vector below.
        unsafe { (*all.cast::<Vec<Handle>>()).push(item) };
        SUCCESS
    }
    let mut all = Vec::new();
    iterate(keep, (&raw mut all).cast());
    all
}
