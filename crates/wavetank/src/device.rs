use std::{
    fmt,
    num::NonZeroUsize,
    str::FromStr,
    sync::{Arc, Mutex},
    time::Duration,
};

use bytemuck::Pod;
use wavetank_check::{Checks, Findings};
use wavetank_device::{Config, Error as Inner, Listener, MemoryKind, Output, Request};
use wavetank_isa::Target;
use wavetank_system::lock;

use crate::{Buffer, Error, Finding, Module};

/// Makes the public [`Gpu`] from the internal list of targets, so that a new target needs nothing here.
macro_rules! gpus {
    ($($(#[$doc:meta])* $name:ident)*) => {
        /// A GPU to emulate. Its text is LLVM's name, such as `gfx950`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Gpu {
            $($(#[$doc])* $name,)*
        }

        impl Gpu {
            pub(crate) fn target(self) -> Target {
                match self {
                    $(Self::$name => Target::$name,)*
                }
            }

            pub(crate) fn of(target: Target) -> Self {
                match target {
                    $(Target::$name => Self::$name,)*
                }
            }
        }
    };
}

wavetank_isa::with_targets!(gpus);

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.target().fmt(f)
    }
}

impl FromStr for Gpu {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        name.parse::<Target>().map(Self::of).map_err(|error| Error(Inner::Config(error.to_string())))
    }
}

/// The settings of a [`Device`] that is yet to be made.
#[derive(Clone, Debug)]
#[must_use]
pub struct DeviceBuilder(Config);

impl DeviceBuilder {
    /// How many threads run kernels. The default is one for each core. With one, runs repeat bit for bit.
    pub fn threads(self, threads: NonZeroUsize) -> Self {
        Self(Config { threads, ..self.0 })
    }

    /// The size of the device's memory. The default is the machine's.
    pub fn memory(self, bytes: u64) -> Self {
        Self(Config { memory: bytes, ..self.0 })
    }

    /// Ends any launch that runs for longer than this. By default there is no limit.
    pub fn timeout(self, limit: Duration) -> Self {
        Self(Config { timeout: Some(limit), ..self.0 })
    }

    /// The stack, in bytes per work-item, of kernels that recurse or call through pointers. The default is 1,024.
    ///
    /// As in HIP, it includes a kernel's static scratch, and a kernel that has more of that gets no more.
    pub fn stack_size(self, bytes: u32) -> Self {
        Self(Config { stack_size: bytes, ..self.0 })
    }

    /// Makes matrix instructions give the bits of a gfx90a or gfx942, much more slowly. No model is known for the others.
    pub fn exact_matrix_sums(self) -> Self {
        Self(Config { has_exact_sums: true, ..self.0 })
    }

    /// Checks every launch, as `wavetank run --check` does. See [`Device::take_findings`].
    pub fn check(self) -> Self {
        Self(Config { checks: Checks::ALL, ..self.0 })
    }

    /// Runs workgroups and waves in another order, which is the same for the same seed.
    pub fn schedule_seed(self, seed: u64) -> Self {
        Self(Config { schedule_seed: Some(seed), ..self.0 })
    }

    /// Translates each module as it loads, and runs it as `host`. The device still shows itself as its own GPU.
    pub fn host(self, host: Gpu) -> Self {
        Self(Config { host: Some(host.target()), ..self.0 })
    }

    /// With a [host](Self::host), also runs each launch as it was built, and fails it if the two store unlike values.
    pub fn verify(self) -> Self {
        Self(Config { verifies: true, ..self.0 })
    }

    /// Makes the device.
    pub fn build(self) -> Result<Device, Error> {
        let printer = Arc::new(Printer::default());
        let inner = wavetank_device::Device::new(self.0, printer.clone()).map_err(Error)?;
        Ok(Device { inner: Arc::new(inner), printer })
    }
}

/// Faults come back as errors, and findings are kept, so only what kernels print is shown.
#[derive(Default)]
struct Printer(Mutex<Findings>);

impl Listener for Printer {
    fn finding(&self, finding: wavetank_check::Finding) {
        lock(&self.0).add(finding);
    }

    fn print(&self, output: Output, text: &[u8]) {
        match output {
            Output::Stdout => print!("{}", String::from_utf8_lossy(text)),
            Output::Stderr => eprint!("{}", String::from_utf8_lossy(text)),
        }
    }
}

/// An emulated GPU. Clones share it, and it lasts until they and all of its buffers and kernels are dropped.
#[derive(Clone)]
pub struct Device {
    pub(crate) inner: Arc<wavetank_device::Device>,
    printer: Arc<Printer>,
}

impl Device {
    /// A device with the default settings.
    pub fn new(gpu: Gpu) -> Result<Self, Error> {
        Self::builder(gpu).build()
    }

    /// Starts from the default settings.
    pub fn builder(gpu: Gpu) -> DeviceBuilder {
        DeviceBuilder(Config::new(gpu.target()))
    }

    /// Loads a code object, or the code for this GPU in a fat binary.
    pub fn load(&self, code: &[u8]) -> Result<Module, Error> {
        Ok(Module { device: self.clone(), inner: self.inner.load(code).map_err(Error)? })
    }

    /// Allocates `len` elements, all zero.
    pub fn zeroed<T: Pod>(&self, len: usize) -> Result<Buffer<T>, Error> {
        let size = (len as u64).saturating_mul(size_of::<T>() as u64);
        let allocation = self.inner.allocate(Request::new(size, MemoryKind::Device)).map_err(Error)?;
        allocation.mark_written();
        Ok(Buffer::allocated(self.clone(), allocation, len))
    }

    /// Allocates a copy of `values`.
    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Buffer<T>, Error> {
        let buffer = self.zeroed(values.len())?;
        buffer.write(0, values)?;
        Ok(buffer)
    }

    /// What the [checks](DeviceBuilder::check) have found since the last call, one for each site. A finding does not
    /// make its launch fail.
    pub fn take_findings(&self) -> Vec<Finding> {
        let findings = std::mem::take(&mut *lock(&self.printer.0));
        findings.iter().cloned().map(Finding).collect()
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.inner.target()).finish()
    }
}
