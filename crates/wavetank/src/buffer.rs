use std::{fmt, marker::PhantomData, sync::Arc};

use bytemuck::Pod;
use wavetank_device::{Allocation, Error as Inner};

use crate::{Device, Error, Module};

/// Elements in a device's memory. Dropping the buffer frees them, unless they are a module's variable.
pub struct Buffer<T> {
    device: Device,
    owner: Owner,
    address: u64,
    len: usize,
    element: PhantomData<T>,
}

enum Owner {
    Itself(Arc<Allocation>),
    Module { _kept: Module },
}

impl<T: Pod> Buffer<T> {
    pub(crate) fn allocated(device: Device, allocation: Arc<Allocation>, len: usize) -> Self {
        Self { device, address: allocation.address, owner: Owner::Itself(allocation), len, element: PhantomData }
    }

    pub(crate) fn in_module(module: &Module, address: u64, len: usize) -> Self {
        let owner = Owner::Module { _kept: module.clone() };
        Self { device: module.device.clone(), owner, address, len, element: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The address that kernels see, for pointers inside other arguments or buffers.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The address of element `start`, if `count` elements follow it.
    fn locate(&self, start: usize, count: usize) -> Result<u64, Error> {
        if start.checked_add(count).is_none_or(|end| end > self.len) {
            return Err(Error(Inner::Range(format!("{count} elements at {start} overrun a buffer of {}", self.len))));
        }
        Ok(self.address + (start * size_of::<T>()) as u64)
    }

    /// Copies `values` in, from element `start` on.
    pub fn write(&self, start: usize, values: &[T]) -> Result<(), Error> {
        self.device.inner.write(self.locate(start, values.len())?, bytemuck::cast_slice(values)).map_err(Error)
    }

    /// Fills `values`, from element `start` on.
    pub fn read(&self, start: usize, values: &mut [T]) -> Result<(), Error> {
        self.device.inner.read(self.locate(start, values.len())?, bytemuck::cast_slice_mut(values)).map_err(Error)
    }

    /// Copies every element out.
    pub fn to_vec(&self) -> Vec<T> {
        let mut values = vec![T::zeroed(); self.len];
        self.read(0, &mut values).expect("a buffer's memory lasts as long as the buffer");
        values
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        if let Owner::Itself(allocation) = &self.owner {
            self.device.inner.free(allocation);
        }
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} elements at {:#x})", self.len, self.address)
    }
}
