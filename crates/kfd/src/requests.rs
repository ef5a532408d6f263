//! What HIP asks of ROCr's memory pools. The driver alone would see only whole pages, side by side and reused at once.
//!
//! While a thread is in `hsa_amd_memory_pool_allocate`, the size that it asked for is kept here. The block that ROCr
//! then requests gets that size, and the addresses that it reserves come from the device, which spaces them out.

use std::{
    cell::Cell,
    ffi::{c_int, c_void},
    sync::OnceLock,
};

use wavetank_device::{Leniency, Listener};

use crate::driver::Driver;

/// `HSA_STATUS_ERROR_NOT_INITIALIZED`.
const NOT_INITIALIZED: u32 = 0x100b;
const GUARD_BYTES: u64 = 4096;

thread_local! {
    static WANTED: Cell<Option<u64>> = const { Cell::new(None) };
}

/// How much of a new block of `size` bytes the program has asked for.
pub fn take_size(size: u64) -> u64 {
    let wanted = WANTED.get().filter(|wanted| (1..=size).contains(wanted));
    wanted.inspect(|_| WANTED.set(None)).unwrap_or(size)
}

type Allocate = unsafe extern "C" fn(u64, usize, u32, *mut *mut c_void) -> u32;

/// ROCr's own function. It may have been loaded privately, where `RTLD_NEXT` would not look.
fn real_allocate() -> Option<Allocate> {
    static FOUND: OnceLock<Option<Allocate>> = OnceLock::new();
    // SAFETY: the names are C strings, nothing is loaded, and that is the function's type.
    *FOUND.get_or_init(|| unsafe {
        let library = libc::dlopen(c"libhsa-runtime64.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let scope = if library.is_null() { libc::RTLD_NEXT } else { library };
        std::mem::transmute::<*mut c_void, Option<Allocate>>(libc::dlsym(
            scope,
            c"hsa_amd_memory_pool_allocate".as_ptr(),
        ))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_amd_memory_pool_allocate(pool: u64, size: usize, flags: u32, out: *mut *mut c_void) -> u32 {
    let Some(allocate) = real_allocate() else { return NOT_INITIALIZED };
    let is_exact = Driver::existing().is_some_and(|driver| !driver.console.lifts(Leniency::PagePadding, "", &[]));
    let outer = WANTED.replace(is_exact.then_some(size as u64));
    // SAFETY: the arguments are as ROCr's function wants them.
    let status = unsafe { allocate(pool, size, flags, out) };
    WANTED.set(outer);
    status
}

/// This calls Linux itself, since looking for libc's function can allocate, and allocators call this one.
#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    place: *mut c_void,
    size: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> *mut c_void {
    let is_reservation = place.is_null() && protection == libc::PROT_NONE && flags & libc::MAP_ANONYMOUS != 0;
    let is_for_request = is_reservation && WANTED.get().is_some_and(|wanted| wanted <= size as u64);
    // ROCr puts a guard page first. It shares a block that is not whole pages only if that is aligned to 2 MiB.
    let spare = || Some(Driver::existing()?.machine().spare_address(size as u64)? - GUARD_BYTES);
    let place = is_for_request.then(spare).flatten().map_or(place, |address| address as *mut c_void);
    // SAFETY: the arguments are the caller's, and without `MAP_FIXED` a place is only a wish.
    unsafe {
        libc::syscall(libc::SYS_mmap, place, size, protection as i64, flags as i64, file as i64, offset) as *mut c_void
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap64(
    place: *mut c_void,
    size: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> *mut c_void {
    // SAFETY: on x86-64 the two are one function.
    unsafe { mmap(place, size, protection, flags, file, offset) }
}
