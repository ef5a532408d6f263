//! The libc functions that this library replaces. Whatever is not the driver's goes on to libc, with no lock taken.
//!
//! Some are variadic. On x86-64 their last argument arrives in a register, as a fixed one would.

use std::{
    ffi::{CStr, CString, c_char, c_int, c_ulong, c_void},
    panic::{self, AssertUnwindSafe},
    ptr,
    sync::atomic::{AtomicPtr, Ordering::Relaxed},
};

use crate::{Result, calls, driver::Driver, drm, topology};

/// libc's own function of this name.
macro_rules! next {
    ($name:ident: $type:ty) => {{
        static FOUND: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
        if FOUND.load(Relaxed).is_null() {
            FOUND.store(libc::dlsym(libc::RTLD_NEXT, concat!(stringify!($name), "\0").as_ptr().cast()), Relaxed);
        }
        std::mem::transmute::<*mut c_void, $type>(FOUND.load(Relaxed))
    }};
}

fn guard<T>(failure: T, call: impl FnOnce() -> Result<T>) -> T {
    panic::catch_unwind(AssertUnwindSafe(call)).unwrap_or(Err(libc::EIO)).unwrap_or_else(|errno| {
        // SAFETY: it is this thread's own.
        unsafe { *libc::__errno_location() = errno };
        failure
    })
}

/// Calls `pass` with `path`, or with the file that stands in for it.
///
/// # Safety
/// `path` is null or a C string.
unsafe fn redirect<T>(path: *const c_char, failure: T, pass: impl FnOnce(*const c_char) -> T) -> T {
    // SAFETY: the caller's promise.
    let name = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) }.to_bytes());
    let Some(name) = name.filter(|name| topology::is_ours(name)) else { return pass(path) };
    guard(failure, || Ok(pass(CString::new(Driver::current()?.stand_in(name)?).map_err(|_| libc::EINVAL)?.as_ptr())))
}

macro_rules! by_path {
    ($(fn [$($name:ident)+] $signature:tt -> $output:ty = $failure:expr;)*) => {$($(
        by_path!(@one $name $signature $output, $failure);
    )+)*};
    (@one $name:ident ([$($before:ident: $before_type:ty)?] path $(, $after:ident: $after_type:ty)*) $output:ty, $failure:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($before: $before_type,)? path: *const c_char $(, $after: $after_type)*) -> $output {
            // SAFETY: the arguments are as libc's function wants them, and that is its type.
            unsafe {
                let next = next!($name: unsafe extern "C" fn($($before_type,)? *const c_char $(, $after_type)*) -> $output);
                redirect(path, $failure, |path| next($($before,)? path $(, $after)*))
            }
        }
    };
}

by_path! {
    fn [open open64] ([] path, flags: c_int, mode: libc::mode_t) -> c_int = -1;
    fn [__open_2 __open64_2] ([] path, flags: c_int) -> c_int = -1;
    fn [openat openat64] ([folder: c_int] path, flags: c_int, mode: libc::mode_t) -> c_int = -1;
    fn [fopen fopen64] ([] path, mode: *const c_char) -> *mut libc::FILE = ptr::null_mut();
    fn [opendir] ([] path) -> *mut libc::DIR = ptr::null_mut();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(descriptor: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    let [number, family, ..] = (request as u32).to_le_bytes();
    let driver =
        Driver::existing().filter(|driver| matches!(family, b'K' | b'd') && driver.memory.is_behind(descriptor));
    // SAFETY: the argument is as large as the request says, and otherwise is as libc's function wants it.
    unsafe {
        let Some(driver) = driver else {
            return next!(ioctl: unsafe extern "C" fn(c_int, c_ulong, *mut c_void) -> c_int)(
                descriptor, request, argument,
            );
        };
        let arguments = calls::Arguments::new(argument.cast(), request as usize >> 16 & 0x3fff);
        guard(-1, || {
            if family == b'K' {
                calls::answer(driver, number, arguments)
            } else {
                drm::answer(driver, number, arguments)
            }
            .map(|()| 0)
        })
    }
}
