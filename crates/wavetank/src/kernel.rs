use std::{fmt, sync::Arc};

use bytemuck::Pod;
use wavetank_device::{Arguments, Error as Inner, Function, Origin, Shape};

use crate::{Buffer, Device, Error};

/// A loaded code object. It stays loaded while any clone, kernel or variable of it lives.
#[derive(Clone)]
pub struct Module {
    pub(crate) device: Device,
    pub(crate) inner: Arc<wavetank_device::Module>,
}

impl Module {
    /// The symbol names of its kernels, which for C++ are mangled.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.inner.kernel_names()
    }

    /// The kernel with this symbol name.
    pub fn kernel(&self, name: &str) -> Result<Kernel, Error> {
        Ok(Kernel { device: self.device.clone(), function: self.inner.function(name).map_err(Error)? })
    }

    /// The `__device__` or `__constant__` variable with this symbol name, as elements of `T`.
    pub fn variable<T: Pod>(&self, name: &str) -> Result<Buffer<T>, Error> {
        let variable = self.inner.variable(name).map_err(Error)?;
        let size = variable.size as usize;
        let element = size_of::<T>();
        if size.checked_rem(element) != Some(0) {
            return Err(Error(Inner::Range(format!("`{name}` has {size} bytes, not a multiple of {element}"))));
        }
        Ok(Buffer::in_module(self, variable.address, size / element))
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Module").field(&self.kernel_names().collect::<Vec<_>>()).finish()
    }
}

/// A kernel in a [`Module`].
#[derive(Clone)]
pub struct Kernel {
    device: Device,
    function: Function,
}

impl Kernel {
    /// Begins a launch of `grid` workgroups, each of `block` work-items.
    pub fn launch(&self, grid: [u32; 3], block: [u32; 3]) -> Launch<'_> {
        Launch { kernel: self, shape: Shape::new(grid, block, 0), arguments: Vec::new() }
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.function.info().name).finish()
    }
}

/// A launch that is being described. Add the kernel's arguments in order, then [`run`](Self::run) it.
#[derive(Clone, Debug)]
#[must_use = "nothing happens until `run`"]
pub struct Launch<'a> {
    kernel: &'a Kernel,
    shape: Shape,
    arguments: Vec<Vec<u8>>,
}

impl<'a> Launch<'a> {
    /// Passes a pointer to `buffer`.
    pub fn buffer<T: Pod>(self, buffer: &'a Buffer<T>) -> Self {
        self.value(buffer.address())
    }

    /// Passes `value`, which must be as large as the kernel's parameter. A null pointer is `0u64`.
    pub fn value<T: Pod>(self, value: T) -> Self {
        self.bytes(bytemuck::bytes_of(&value).to_vec())
    }

    pub(crate) fn bytes(mut self, value: Vec<u8>) -> Self {
        self.arguments.push(value);
        self
    }

    /// Gives each workgroup this much LDS beyond what the kernel declares.
    pub fn dynamic_lds(mut self, bytes: u32) -> Self {
        self.shape.dynamic_lds = bytes.into();
        self
    }

    /// Groups the workgroups into clusters of this many. Without it, the kernel gets those that it was compiled for, if any.
    pub fn cluster(mut self, workgroups: [u32; 3]) -> Self {
        self.shape.cluster = Some(workgroups);
        self
    }

    /// Runs the kernel to its end. Launches from several threads run at the same time.
    pub fn run(&self) -> Result<(), Error> {
        let device = &self.kernel.device.inner;
        let function = &self.kernel.function;
        let values: Vec<&[u8]> = self.arguments.iter().map(Vec::as_slice).collect();
        device
            .prepare(function, self.shape, Arguments::Each(&values), Origin::default())
            .and_then(|ready| device.run(ready))
            .map_err(Error)
    }
}
