//! The process's driver: its GPUs, and what happens at `fork` and at exit.

use std::{
    env,
    ffi::OsStr,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::PathBuf,
    process, ptr,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicPtr, Ordering::SeqCst},
    },
    thread::Thread,
    time::Duration,
};

use wavetank_device::{Config, Console, Device, Listener, RunLog};

use crate::{
    Errno, Result, errno_of, events::Events, memory::Memory, processor::Processor, sharing::Sharing, topology,
};

/// Names the GPU of a second node.
const SECOND_GPU: &str = "WAVETANK_SECOND_GPU";
/// How long the launches that are ended at exit get to say what they accessed.
const GRACE_AT_EXIT: Duration = Duration::from_secs(1);

pub struct Gpu {
    /// What the ioctls call it. Never 0.
    pub id: u32,
    pub device: Device,
    /// Its memory. The device's own count would take in what other GPUs share with it.
    pub capacity: u64,
}

pub struct Driver {
    pid: u32,
    pub console: Arc<Console>,
    pub gpus: Vec<Gpu>,
    pub memory: Memory,
    pub sharing: Sharing,
    pub events: Events,
    pub processor: Processor,
    topology: OnceLock<Result<PathBuf>>,
}

/// A forked child finds its parent's here, and makes its own, as it would have to with the real driver.
static DRIVER: AtomicPtr<Driver> = AtomicPtr::new(ptr::null_mut());

impl Driver {
    pub fn existing() -> Option<&'static Self> {
        // SAFETY: no driver is ever freed once it is here.
        unsafe { DRIVER.load(SeqCst).as_ref() }.filter(|driver| driver.pid == process::id())
    }

    pub fn current() -> Result<&'static Self> {
        let before = DRIVER.load(SeqCst);
        if Self::existing().is_none() {
            let new = Self::new().map_err(|cause| Console::say(&cause)).map_err(|()| libc::ENODEV)?;
            if DRIVER.compare_exchange(before, Box::leak(Box::new(new)), SeqCst, SeqCst).is_ok() && before.is_null() {
                // SAFETY: a preloaded library is never unloaded.
                unsafe { libc::atexit(at_exit) };
            }
        }
        Self::existing().ok_or(libc::ENODEV)
    }

    fn new() -> std::result::Result<Self, String> {
        let first = Config::from_env().map_err(|error| error.to_string())?;
        let second = env::var(SECOND_GPU).ok().filter(|name| !name.is_empty()).map(|name| {
            name.parse()
                .map(|target| Config { target, ..first.clone() })
                .map_err(|error| format!("{SECOND_GPU}: {error}"))
        });
        let thread = Arc::new(OnceLock::<Thread>::new());
        let waker = thread.clone();
        let console = Arc::new(Console::from_env().for_queues(move || {
            if let Some(thread) = waker.get() {
                thread.unpark();
            }
        }));
        let gpu = |(config, id): (Config, u32)| {
            let capacity = config.memory;
            let listener: Arc<dyn Listener> = console.clone();
            let device =
                Device::new(Config { memory: u64::MAX, ..config }, listener).map_err(|error| error.to_string())?;
            Ok(Gpu { id, device, capacity })
        };
        let gpus = [first]
            .into_iter()
            .chain(second.transpose()?)
            .zip(0x1001..)
            .map(gpu)
            .collect::<std::result::Result<_, String>>()?;
        let memory = Memory::new().map_err(|error| format!("cannot make the GPU's memory: {error}"))?;
        Ok(Self {
            pid: process::id(),
            console,
            gpus,
            memory,
            sharing: Sharing::default(),
            events: Events::default(),
            processor: Processor::new(thread),
            topology: OnceLock::new(),
        })
    }

    pub fn gpu(&self, id: u32) -> Result<&Gpu> {
        self.gpus.iter().find(|gpu| gpu.id == id).ok_or(libc::EINVAL)
    }

    /// The path of the file that stands in for one of the driver's.
    pub fn stand_in(&self, path: &[u8]) -> Result<Vec<u8>> {
        if topology::is_node(path, self.gpus.len()) {
            return Ok(self.memory.path().into_bytes());
        }
        let folder = self.topology.get_or_init(|| {
            let folder = PathBuf::from(env::var_os(RunLog::SCRAP).ok_or(libc::ENOENT)?).join(self.pid.to_string());
            let complain = |error: &_| Console::say(&format!("cannot write {}: {error}", folder.display()));
            topology::write(&folder, &self.gpus).inspect_err(complain).map_err(errno_of).map(|()| folder)
        });
        Ok(folder
            .clone()?
            .join(OsStr::from_bytes(topology::within(path).ok_or(libc::ENOENT)?))
            .into_os_string()
            .into_vec())
    }

    /// Names what the driver lacks.
    pub fn unsupported(&self, what: &str) -> Errno {
        self.console.unsupported(what);
        libc::EOPNOTSUPP
    }
}

/// The runtime's own exit handlers can come later and still use the queues, so those go on.
extern "C" fn at_exit() {
    let Some(driver) = Driver::existing() else { return };
    driver.processor.run_out(driver);
    let abandoned: Vec<_> = driver.gpus.iter().map(|gpu| gpu.device.abandon()).collect();
    driver.gpus.iter().for_each(|gpu| gpu.device.end_trace(GRACE_AT_EXIT));
    driver.console.close(&abandoned);
}
