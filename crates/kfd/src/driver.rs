//! The process's driver: its GPUs, and what happens at `fork` and at exit.

use std::{
    env, process, ptr,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicPtr, Ordering::SeqCst},
    },
    thread::Thread,
    time::Duration,
};

use wavetank_device::{Config, Console, Device, GpuSet, Slot};
use wavetank_sysfs::Root;

use crate::{Errno, Result, errno_of, events::Events, memory::Memory, processor::Processor, sharing::Sharing};

/// Names the GPU of one more node.
const SECOND_GPU: &str = "WAVETANK_SECOND_GPU";
/// How long the launches that are ended at exit get to say what they accessed.
const GRACE_AT_EXIT: Duration = Duration::from_secs(1);

pub struct Gpu {
    /// What the ioctls call it. Never 0.
    pub id: u32,
    pub device: Device,
    /// Its memory. The device's own count would leave out blocks that are not mapped.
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
    root: OnceLock<Result<Root>>,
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
        let mut configs = vec![first.clone(); first.slots().len()];
        configs.extend(second.transpose()?);
        if configs.len() > GpuSet::MOST {
            return Err(format!("with {SECOND_GPU}, there would be more than {} GPUs", GpuSet::MOST));
        }
        configs.iter_mut().for_each(|config| config.memory = u64::MAX);
        let devices = Device::machine(configs, console.clone()).map_err(|error| error.to_string())?;
        let gpu = |device: Device| Gpu { id: Slot(device.ordinal()).id(), device, capacity: first.memory };
        let gpus = devices.into_iter().map(gpu).collect();
        let memory = Memory::new().map_err(|error| format!("cannot make the GPU's memory: {error}"))?;
        Ok(Self {
            pid: process::id(),
            console,
            gpus,
            memory,
            sharing: Sharing::default(),
            events: Events::default(),
            processor: Processor::new(thread),
            root: OnceLock::new(),
        })
    }

    pub fn gpu(&self, id: u32) -> Result<&Gpu> {
        self.gpus.iter().find(|gpu| gpu.id == id).ok_or(libc::EINVAL)
    }

    /// The files that describe the GPUs.
    pub fn root(&self) -> Result<&Root> {
        let root = self.root.get_or_init(|| {
            let config = |gpu: &Gpu| Config { memory: gpu.capacity, ..gpu.device.config().clone() };
            let complain = |error: &_| Console::say(&format!("cannot describe the GPUs: {error}"));
            Root::create(&self.gpus.iter().map(config).collect::<Vec<_>>()).inspect_err(complain).map_err(errno_of)
        });
        root.as_ref().map_err(|&errno| errno)
    }

    /// A device, for the calls that are about the whole machine.
    pub fn machine(&self) -> &Device {
        &self.gpus[0].device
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
    let abandoned = driver.machine().abandon();
    driver.machine().end_trace(GRACE_AT_EXIT);
    driver.console.close(abandoned);
}
