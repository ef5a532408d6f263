//! The libc functions that this library replaces. Whatever is not the driver's goes on to libc, with no lock taken.

use std::{
    ffi::c_ulong,
    panic::{self, AssertUnwindSafe},
    ptr,
    sync::atomic::AtomicPtr,
};

use wavetank_device::GpuSet;
use wavetank_sysfs::{FIRST_RENDER_MINOR, next_function};

use crate::{Result, calls, driver::Driver, drm};

const RENDER_NODE: &str = "/dev/dri/renderD";

fn guard<T>(failure: T, call: impl FnOnce() -> Result<T>) -> T {
    panic::catch_unwind(AssertUnwindSafe(call)).unwrap_or(Err(libc::EIO)).unwrap_or_else(|errno| {
        // SAFETY: it is this thread's own.
        unsafe { *libc::__errno_location() = errno };
        failure
    })
}

/// Whether it is the driver's device node, or the render node of one of so many GPUs.
fn is_node(path: &[u8], gpus: usize) -> bool {
    let minor = path.strip_prefix(RENDER_NODE.as_bytes()).and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
    path == b"/dev/kfd" || minor.is_some_and(|minor| (FIRST_RENDER_MINOR..FIRST_RENDER_MINOR + gpus).contains(&minor))
}

/// The device nodes can only be opened. Programs that see them go past the runtimes, to calls that the driver lacks.
fn stand_in(path: &[u8], opens: bool) -> Option<Result<Vec<u8>>> {
    if opens && is_node(path, GpuSet::MOST) {
        let driver =
            Driver::current().and_then(|driver| is_node(path, driver.gpus.len()).then_some(driver).ok_or(libc::ENOENT));
        return Some(driver.map(|driver| driver.memory.path().into_bytes()));
    }
    wavetank_sysfs::is_described(path).then(|| Ok(Driver::current()?.root()?.stand_in(path)))
}

wavetank_sysfs::wrap_path_functions!(
    #[unsafe(no_mangle)]
    stand_in
);

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(descriptor: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    type Ioctl = unsafe extern "C" fn(c_int, c_ulong, *mut c_void) -> c_int;
    static FOUND: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
    let [number, family, ..] = (request as u32).to_le_bytes();
    let driver =
        Driver::existing().filter(|driver| matches!(family, b'K' | b'd') && driver.memory.is_behind(descriptor));
    // SAFETY: the argument is as large as the request says, and otherwise is as libc's function wants it.
    unsafe {
        let Some(driver) = driver else {
            let next = std::mem::transmute::<*mut c_void, Ioctl>(next_function(&FOUND, c"ioctl"));
            return next(descriptor, request, argument);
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
