//! The process's devices, the handles that it has given out, and what happens at `fork` and at exit.
//!
//! A handler is given its device: by the boundary, by an ordinal among its arguments, or by a stream or an event.

use std::{
    cell::Cell,
    collections::BTreeMap,
    sync::{
        Arc, Mutex, MutexGuard, Once, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use wavetank_device::{Allocation, Config, Console, Device, Scope, Slot};
use wavetank_system::lock;

use crate::{
    boundary,
    error::{Code, Error, Result, require},
    types::{Handle, Location},
};

/// How long the launches that are ended at exit get to say what they accessed.
const GRACE_AT_EXIT: Duration = Duration::from_secs(1);

static CONSOLE: OnceLock<Arc<Console>> = OnceLock::new();
static MACHINE: OnceLock<std::result::Result<Machine, String>> = OnceLock::new();
static CALLS_IN_PROGRESS: AtomicUsize = AtomicUsize::new(0);
static BROKEN_BY_FORK: AtomicBool = AtomicBool::new(false);

/// The GPUs that the process sees, by ordinal.
struct Machine {
    devices: Vec<Device>,
    slots: Vec<Slot>,
}

impl Machine {
    fn from_env() -> std::result::Result<Self, wavetank_device::Error> {
        let config = Config::from_env()?;
        let slots = config.slots_of_hip();
        Ok(Self { devices: Device::machine(vec![config; slots.len()], console().clone())?, slots })
    }
}

pub fn console() -> &'static Arc<Console> {
    CONSOLE.get_or_init(|| Arc::new(Console::from_env()))
}

/// One of the process's devices, which last as long as it does.
pub type DeviceRef = &'static Device;

thread_local! {
    static CURRENT_ORDINAL: Cell<i32> = const { Cell::new(0) };
}

fn machine() -> Result<&'static Machine> {
    let machine = MACHINE.get_or_init(|| {
        // SAFETY: `at_exit` lives as long as the process, since the library is never unloaded.
        unsafe { libc::atexit(at_exit) };
        crate::sysfs::serve_readers();
        Machine::from_env().map_err(|error| error.to_string())
    });
    let machine = machine.as_ref().map_err(|cause| Code::NOT_INITIALIZED.because(cause))?;
    if machine.devices.is_empty() {
        return Err(Code::NO_DEVICE.because("HIP_VISIBLE_DEVICES, or one of its relatives, hides every GPU"));
    }
    Ok(machine)
}

/// The devices by ordinal, which the first call that needs one sets up from the environment.
pub fn devices() -> Result<&'static [Device]> {
    Ok(&machine()?.devices)
}

/// The devices, if a call has set them up.
pub fn existing_devices() -> &'static [Device] {
    MACHINE.get().and_then(|machine| machine.as_ref().ok()).map_or(&[], |machine| &machine.devices)
}

/// Which of the machine's GPUs has this ordinal here.
pub fn slot_at(ordinal: i32) -> Result<Slot> {
    Ok(machine()?.slots[device_at(ordinal)?.ordinal()])
}

/// The device that has made `allocation`.
pub fn owner_of(allocation: &Allocation) -> DeviceRef {
    &existing_devices()[allocation.ordinal]
}

pub fn device_at(ordinal: i32) -> Result<DeviceRef> {
    let index = usize::try_from(ordinal).map_err(|_| Code::INVALID_DEVICE)?;
    Ok(devices()?.get(index).ok_or(Code::INVALID_DEVICE)?)
}

/// The device that a structure names. Anything else is an invalid value.
pub fn device_in(location: Location) -> Result<DeviceRef> {
    require(location.kind == Location::DEVICE)?;
    device_at(location.ordinal).map_err(|error| error.renamed(Code::INVALID_DEVICE, Code::INVALID_VALUE))
}

pub fn ordinal_of(device: DeviceRef) -> i32 {
    device.ordinal() as i32
}

/// The ordinal of the calling thread's device.
pub fn current_ordinal() -> i32 {
    CURRENT_ORDINAL.get()
}

/// `hipSetDevice`.
pub fn choose_device(ordinal: i32) -> Result {
    device_at(ordinal)?;
    CURRENT_ORDINAL.set(ordinal);
    Ok(())
}

/// Tells the user why `call` failed.
pub fn complain(call: &str, cause: &str) {
    let message = format!("{call}: {cause}");
    if BROKEN_BY_FORK.load(SeqCst) { Console::say(&message) } else { console().warn_once(&message) }
}

/// Refuses the current call, or the use of it that `detail` names.
pub fn not_supported(detail: &str) -> Error {
    console().unsupported(format!("{} {detail}", boundary::current_call()).trim_end());
    Code::NOT_SUPPORTED.into()
}

/// A call in progress.
pub struct Entered(());

impl Entered {
    pub fn new() -> Result<Self> {
        static WATCH_FOR_FORK: Once = Once::new();
        /// They take no lock, and a forked child needs them to get as far as saying what went wrong.
        const EXPLANATIONS: [&str; 7] = [
            "wavetankDevice",
            "wavetankDeviceCount",
            "hipGetErrorName",
            "hipGetErrorString",
            "hipDrvGetErrorName",
            "hipDrvGetErrorString",
            "wavetankLastCause",
        ];
        /// Any child may make these calls, as its destructors do, and loses nothing by their failing.
        const ROUTINE: [&str; 4] =
            ["__hipUnregisterFatBinary", "wavetankCompiledFor", "wavetankFind", "wavetankTakeBack"];
        if BROKEN_BY_FORK.load(SeqCst) && !EXPLANATIONS.contains(&boundary::current_call()) {
            let is_routine = ROUTINE.contains(&boundary::current_call());
            let cause = "this process was forked after its parent began to use the GPU; fork earlier, or spawn instead";
            return Err(Error { code: Code::NOT_INITIALIZED, cause: (!is_routine).then(|| cause.to_owned()) });
        }
        CALLS_IN_PROGRESS.fetch_add(1, SeqCst);
        WATCH_FOR_FORK.call_once(|| {
            // SAFETY: `in_child` lives as long as the process, and touches only atomics.
            unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        });
        Ok(Self(()))
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        CALLS_IN_PROGRESS.fetch_sub(1, SeqCst);
    }
}

/// A child has none of its parent's other threads, so their work would never end and their locks never open.
extern "C" fn in_child() {
    let had_threads = existing_devices().iter().any(Device::has_threads);
    if had_threads || CALLS_IN_PROGRESS.load(SeqCst) > 0 {
        BROKEN_BY_FORK.store(true, SeqCst);
    }
}

extern "C" fn at_exit() {
    // Each of these calls is about the whole machine.
    let Some(device) = existing_devices().first().filter(|_| !BROKEN_BY_FORK.load(SeqCst)) else { return };
    device.run_out(Scope::Machine);
    let abandoned = device.abandon();
    device.end_trace(GRACE_AT_EXIT);
    device.note_leaks();
    console().close(abandoned);
}

pub fn this_thread() -> libc::pthread_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

/// Aligned like a pointer, and never the address of anything.
pub fn new_handle() -> Handle {
    static NEXT: AtomicUsize = AtomicUsize::new(0x7a << 48);
    NEXT.fetch_add(16, SeqCst)
}

/// The objects of one kind that the program holds. A stale handle, or one of another kind, is refused.
pub struct Table<T>(Mutex<BTreeMap<Handle, T>>);

impl<T: Clone> Table<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub fn entries(&self) -> MutexGuard<'_, BTreeMap<Handle, T>> {
        lock(&self.0)
    }

    pub fn add(&self, value: T) -> Handle {
        let handle = new_handle();
        self.entries().insert(handle, value);
        handle
    }

    pub fn get(&self, handle: Handle) -> Result<T> {
        Ok(self.entries().get(&handle).ok_or(Code::INVALID_HANDLE)?.clone())
    }

    pub fn update<R>(&self, handle: Handle, change: impl FnOnce(&mut T) -> R) -> Result<R> {
        Ok(change(self.entries().get_mut(&handle).ok_or(Code::INVALID_HANDLE)?))
    }

    pub fn remove(&self, handle: Handle) -> Result<T> {
        Ok(self.entries().remove(&handle).ok_or(Code::INVALID_HANDLE)?)
    }
}
