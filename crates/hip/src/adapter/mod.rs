//! What the Python package needs beyond HIP. Both ship in one executable, so these calls are not a stable interface.

pub mod operators;
pub mod tensors;

use std::{
    cell::RefCell,
    ffi::{CString, c_char},
    sync::OnceLock,
    time::{Duration, Instant},
};

use wavetank_device::{Config, Error as DeviceError, Scope, Task};

use crate::{
    error::{self, Result},
    function,
    runtime::{DeviceRef, console, current_ordinal, existing_devices},
    types::{Address, Handle, In, Out},
};

/// How a thread lets Python's other threads run while it waits.
#[derive(Clone, Copy)]
struct InterpreterLock {
    /// Returns what `acquire` needs.
    release: extern "C" fn() -> Address,
    acquire: extern "C" fn(Address),
}

/// Set once launches block.
static INTERPRETER_LOCK: OnceLock<Option<InterpreterLock>> = OnceLock::new();

thread_local! {
    static LAUNCH_REPORT: RefCell<String> = const { RefCell::new(String::new()) };
    static REPLY: RefCell<CString> = RefCell::default();
}

/// A string that lasts until this thread's next reply.
fn reply(text: String) -> Result<*const c_char> {
    REPLY.set(CString::new(text.replace('\0', "")).unwrap_or_default());
    Ok(REPLY.with_borrow(|reply| reply.as_ptr()))
}

/// From now on a launch ends before its call returns, so that its fault is raised by the line that made it.
pub fn block_launches(release: Option<extern "C" fn() -> Address>, acquire: Option<extern "C" fn(Address)>) -> Result {
    INTERPRETER_LOCK.get_or_init(|| Some(InterpreterLock { release: release?, acquire: acquire? }));
    Ok(())
}

/// With several GPUs, a launch may be waiting for one that the program has yet to make. So it is left to run if it only
/// polls, or takes long in a loop that is not recognised as polling. A later call then returns its fault.
fn wait_for(device: DeviceRef, launch: Task) -> std::result::Result<(), DeviceError> {
    const LONGEST_POLL: Duration = Duration::from_millis(10);
    const LONGEST_WAIT: Duration = Duration::from_secs(5);
    if existing_devices().len() > 1 {
        device.run_while_active(Scope::Task(launch), LONGEST_POLL, Some(Instant::now() + LONGEST_WAIT));
        if !device.is_finished(launch) {
            return Ok(());
        }
    }
    device.wait_unseen(launch)
}

/// Waits for a launch if the program has tensors.
pub fn finish(device: DeviceRef, launch: Task) -> Result {
    let Some(interpreter_lock) = INTERPRETER_LOCK.get() else { return Ok(()) };
    let released = interpreter_lock.map(|lock| (lock.release)());
    let began = Instant::now();
    let outcome = wait_for(device, launch);
    console().spent(|counters| &counters.launching, began.elapsed());
    if let Some((lock, released)) = interpreter_lock.zip(released) {
        (lock.acquire)(released);
    }
    if let Err(DeviceError::Fault(fault)) = &outcome {
        let _ = LAUNCH_REPORT.try_with(|report| report.replace(fault.to_string()));
    }
    Ok(outcome?)
}

/// Why this thread's last failed call failed, if wavetank knows more than the code says. A forked child can ask too.
pub fn last_cause() -> Result<*const c_char> {
    reply(error::take_cause())
}

/// How many launches this process has made. It does not set the device up.
pub fn launch_count(out: Out<u64>) -> Result {
    out.set(existing_devices().iter().map(|device| device.launch_count()).sum())
}

/// The calling thread's ordinal.
pub fn device() -> Result<i32> {
    Ok(current_ordinal())
}

/// How many GPUs this process sees. It does not set them up, since the program may yet choose among them.
pub fn device_count() -> Result<i32> {
    let count = match existing_devices().len() {
        0 => Config::from_env().map_or(1, |config| config.slots_of_hip().len()),
        count => count,
    };
    Ok(count as i32)
}

/// Adds to the run's time in Triton's compiler.
pub fn compiled_for(microseconds: u64) -> Result {
    console().spent(|counters| &counters.compiling, Duration::from_micros(microseconds));
    Ok(())
}

/// Starts or stops the timing model for an autotuner. Gives the nanoseconds of the launches since the last start.
pub fn estimate(is_on: i32, out: Out<f64>) -> Result {
    out.set(console().estimate(is_on != 0))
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

/// `names` has a line for each of the kernel's first arguments: its name, and after a tab its type.
pub fn name_arguments(function: Handle, names: In<c_char>) -> Result {
    let function = function::by_handle(function)?;
    let text = names.text()?;
    let arguments = text.lines().map(|line| line.split_once('\t').unwrap_or((line, "")));
    let (names, types) = arguments.map(|(name, kind)| (name.to_owned(), kind.to_owned())).unzip();
    function.name_arguments(names);
    function.type_arguments(types);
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
