//! The `hipLibrary` calls that `hipModule` has no twin of. A library is a module, and a kernel one of its functions.

use std::ffi::c_char;

use crate::{
    error::{Code, Result},
    function,
    module::{MODULES, module},
    runtime::DeviceRef,
    types::{Address, Handle, Out},
};

pub fn kernels(out: Out<Handle>, room: u32, library: Handle) -> Result {
    out.check()?;
    for (index, name) in module(library)?.kernel_names().take(room as usize).enumerate() {
        let kernel = MODULES.update(library, |loaded| loaded.function(name))??;
        // SAFETY: the array has `room` elements.
        unsafe { out.at(index) }.set(kernel)?;
    }
    Ok(())
}

pub fn of_kernel(out: Out<Handle>, kernel: Handle) -> Result {
    out.check()?;
    let modules = MODULES.entries();
    let (&library, _) = modules.iter().find(|(_, loaded)| loaded.has_function(kernel)).ok_or(Code::INVALID_HANDLE)?;
    out.set(library)
}

pub fn kernel_name(device: DeviceRef, out: Out<*const c_char>, kernel: Handle) -> Result {
    function::by_handle(kernel)?;
    out.set(function::name(device, kernel as Address)?.0)
}
