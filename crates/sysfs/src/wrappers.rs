//! libc's functions that take a path. Whatever is not about the GPUs goes on to libc, with no lock taken.
//!
//! Some are variadic. On x86-64 their last argument arrives in a register, as a fixed one would.

use std::{
    ffi::{CStr, CString, c_char, c_int, c_void},
    panic::{self, AssertUnwindSafe},
    sync::atomic::{AtomicPtr, Ordering::Relaxed},
};

/// libc's own function of this name, which is looked up once and kept in `found`.
pub fn next_function(found: &AtomicPtr<c_void>, name: &CStr) -> *mut c_void {
    if found.load(Relaxed).is_null() {
        // SAFETY: the names are C strings.
        let function = unsafe {
            // Otherwise glibc can give an older one, which cannot allocate its result.
            if name == c"realpath" {
                libc::dlvsym(libc::RTLD_NEXT, name.as_ptr(), c"GLIBC_2.3".as_ptr())
            } else {
                libc::dlsym(libc::RTLD_NEXT, name.as_ptr())
            }
        };
        found.store(function, Relaxed);
    }
    found.load(Relaxed)
}

/// Calls `pass` with `path`, or with the one that `stand_in` gives for it. If that gives an error number, the call fails.
///
/// # Safety
/// `path` is null or a C string.
pub unsafe fn redirect<T>(
    path: *const c_char,
    stand_in: impl FnOnce(&[u8]) -> Option<Result<Vec<u8>, c_int>>,
    failure: T,
    pass: impl FnOnce(*const c_char) -> T,
) -> T {
    // SAFETY: the caller's promise.
    let name = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) }.to_bytes());
    let other = panic::catch_unwind(AssertUnwindSafe(|| name.and_then(stand_in))).unwrap_or(Some(Err(libc::EIO)));
    match other.map(|other| CString::new(other?).map_err(|_| libc::EINVAL)) {
        None => pass(path),
        Some(Ok(other)) => pass(other.as_ptr()),
        Some(Err(errno)) => {
            // SAFETY: it is this thread's own.
            unsafe { *libc::__errno_location() = errno };
            failure
        }
    }
}

/// Defines a wrapper with `attribute` for each function, and `wrappers`, which lists them by name.
///
/// `stand_in` is given a path, and whether the call opens a file. It answers as for [`redirect`].
#[macro_export]
macro_rules! wrap_path_functions {
    (#[$attribute:meta] $stand_in:path) => {
        use std::ffi::{c_char, c_int, c_uint, c_void};

        $crate::wrap_path_functions! {
            @each #[$attribute] $stand_in;
            true [open open64] ([] path, flags: c_int, mode: c_uint) -> c_int = -1;
            true [__open_2 __open64_2] ([] path, flags: c_int) -> c_int = -1;
            true [openat openat64] ([folder: c_int] path, flags: c_int, mode: c_uint) -> c_int = -1;
            true [fopen fopen64] ([] path, mode: *const c_char) -> *mut c_void = std::ptr::null_mut();
            false [opendir] ([] path) -> *mut c_void = std::ptr::null_mut();
            false [stat stat64 lstat lstat64] ([] path, found: *mut c_void) -> c_int = -1;
            false [access] ([] path, mode: c_int) -> c_int = -1;
            false [readlink] ([] path, target: *mut c_char, room: usize) -> isize = -1;
            false [realpath] ([] path, whole: *mut c_char) -> *mut c_char = std::ptr::null_mut();
        }
    };
    (@each #[$attribute:meta] $stand_in:path;
        $($opens:literal [$($name:ident)+] $signature:tt -> $output:ty = $failure:expr;)*) => {
        $($($crate::wrap_path_functions!(@one #[$attribute] $stand_in, $opens $name $signature $output, $failure);)+)*

        /// Each function's name, and its wrapper.
        #[allow(dead_code)]
        fn wrappers() -> Vec<(&'static str, *const ())> {
            vec![$($((stringify!($name), $name as *const ())),+),*]
        }
    };
    (@one #[$attribute:meta] $stand_in:path, $opens:literal $name:ident
        ([$($before:ident: $before_type:ty)?] path $(, $after:ident: $after_type:ty)*) $output:ty, $failure:expr) => {
        #[$attribute]
        unsafe extern "C" fn $name($($before: $before_type,)? path: *const c_char $(, $after: $after_type)*) -> $output {
            type Function = unsafe extern "C" fn($($before_type,)? *const c_char $(, $after_type)*) -> $output;
            static FOUND: std::sync::atomic::AtomicPtr<c_void> = std::sync::atomic::AtomicPtr::new(std::ptr::null_mut());
            // SAFETY: the name ends with its only zero, the arguments are as libc's function wants them, and that is its type.
            unsafe {
                let name = std::ffi::CStr::from_bytes_with_nul_unchecked(concat!(stringify!($name), "\0").as_bytes());
                let next = std::mem::transmute::<*mut c_void, Function>($crate::next_function(&FOUND, name));
                $crate::redirect(path, |path| $stand_in(path, $opens), $failure, |path| next($($before,)? path $(, $after)*))
            }
        }
    };
}
