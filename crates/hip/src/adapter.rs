//! What the Python package needs beyond HIP. Both ship in one executable, so these calls are not a stable interface.

use std::{
    cell::RefCell,
    ffi::{CString, c_char},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use wavetank_device::{Error as DeviceError, MemoryKind, Scope, Task};

use crate::{
    error::{self, Code, Result, require},
    function,
    runtime::{DeviceRef, console, existing_devices},
    types::{Address, Handle, In, Out},
};

static LAUNCHES_BLOCK: AtomicBool = AtomicBool::new(false);

thread_local! {
    static LAUNCH_REPORT: RefCell<String> = const { RefCell::new(String::new()) };
    static REPLY: RefCell<CString> = RefCell::default();
}

/// A string that lasts until this thread's next reply.
fn reply(text: String) -> Result<*const c_char> {
    REPLY.set(CString::new(text.replace('\0', "")).unwrap_or_default());
    Ok(REPLY.with_borrow(|reply| reply.as_ptr()))
}

/// Shows a tensor's storage to kernels, at a device address of its own.
pub fn lend(device: DeviceRef, out: Out<Address>, host: Address, size: u64) -> Result {
    out.check()?;
    require(size > 0 && host != 0)?;
    // SAFETY: the adapter takes the storage back before it moves or dies.
    out.set(unsafe { device.lend(host as *mut u8, size)? }.address)
}

pub fn take_back(device: DeviceRef, address: Address) -> Result {
    let found = device.find(address).filter(|found| found.kind == MemoryKind::Tensor);
    device.free(&*found.ok_or(Code::INVALID_VALUE)?);
    Ok(())
}

/// torch works on tensors in no order with any stream, so from now on a launch ends before its call returns.
pub fn block_launches() -> Result {
    LAUNCHES_BLOCK.store(true, Relaxed);
    Ok(())
}

/// Waits for a launch if the program has tensors.
pub fn finish(device: DeviceRef, launch: Task) -> Result {
    if !LAUNCHES_BLOCK.load(Relaxed) {
        return Ok(());
    }
    let outcome = device.wait(Scope::Task(launch));
    if let Err(DeviceError::Fault(fault)) = &outcome {
        let _ = LAUNCH_REPORT.try_with(|report| report.replace(fault.to_string()));
    }
    Ok(outcome?)
}

/// The report on the fault that this thread's last launch returned, once.
pub fn launch_report() -> Result<*const c_char> {
    reply(LAUNCH_REPORT.take())
}

/// Waits for all work and forgets its errors, so that no later call returns them. It does not set the device up.
pub fn settle() -> Result {
    for device in existing_devices() {
        let _ = device.wait(Scope::Device);
    }
    error::take_last().map(drop)
}

/// The oldest report of any thread that has not been taken, or an empty string.
pub fn next_report() -> Result<*const c_char> {
    reply(console().take_report().unwrap_or_default())
}

/// Keeps faults that a test has asked for from failing the run.
pub fn excuse(faults: u64) -> Result {
    console().excuse(faults);
    Ok(())
}

/// `names` has a line for each of the kernel's first arguments.
pub fn name_arguments(function: Handle, names: In<c_char>) -> Result {
    function::by_handle(function)?.name_arguments(names.text()?.lines().map(str::to_owned).collect());
    Ok(())
}

pub fn remark(text: In<c_char>) -> Result {
    console().remark(&text.text()?);
    Ok(())
}

/// Whether the device has matrix instructions of a form that tinygrad writes: WMMA, or the MFMA that came with fp8.
pub fn has_recent_matrix_unit(device: DeviceRef, out: Out<i32>) -> Result {
    let gpu = device.target().info();
    out.set((gpu.wmma_layout.is_some() || gpu.fp8.is_some()).into())
}
