//! The memory of torch's tensors. torch allocates it, and lends it to the device.

use std::{ffi::c_char, sync::Arc};

use wavetank_device::{Lent, MemoryKind, Pedigree, Request, TensorType};

use crate::{
    caller,
    error::{Code, Result, require},
    runtime::DeviceRef,
    types::{Address, In, Out},
};

/// Tells the lender when the device has finished with its memory, which can be after it was taken back.
struct Loan {
    release: extern "C" fn(Address),
    context: Address,
}

impl Drop for Loan {
    fn drop(&mut self) {
        (self.release)(self.context);
    }
}

/// A storage, as `emulator.h` in the Python package gives it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct GivenStorage {
    host: Address,
    size: u64,
    /// The type of the tensor that it is made for, or null.
    element: In<c_char>,
    lengths: In<u64>,
    rank: u32,
    is_pinned: bool,
    /// Its bytes hold no value yet.
    is_unset: bool,
}

impl GivenStorage {
    fn tensor(self) -> Result<Option<Arc<TensorType>>> {
        if self.element.is_null() {
            return Ok(None);
        }
        // SAFETY: the array is as long as the rank says.
        let shape = (0..self.rank as usize).map(|index| unsafe { self.lengths.at(index) }).collect::<Result<_>>()?;
        Ok(Some(Arc::new(TensorType { element: self.element.text()?.into_owned(), shape })))
    }
}

/// Shows host memory to kernels: pinned memory where it is, and a tensor's storage at a device address of its own.
///
/// `release` is called once with `context`, on any thread, even if this fails.
pub fn lend(
    device: DeviceRef,
    out: Out<Address>,
    storage: In<GivenStorage>,
    release: Option<extern "C" fn(Address)>,
    context: Address,
) -> Result {
    let loan = Box::new(release.map(|release| Loan { release, context }));
    out.check()?;
    let storage @ GivenStorage { host, size, is_pinned, is_unset, .. } = storage.get()?;
    require(size > 0 && host != 0)?;
    let kind = if is_pinned { MemoryKind::Registered } else { MemoryKind::Tensor };
    let pedigree = Pedigree { call: caller::python_call_site(), tensor: storage.tensor()? };
    let request = Request { is_hidden: !is_pinned, pedigree, ..Request::new(size, kind) };
    // SAFETY: the adapter keeps the memory until the loan is dropped.
    out.set(unsafe { device.lend(request, Lent { host: host as *mut u8, is_unset, loan })? }.address)
}

pub fn take_back(device: DeviceRef, address: Address) -> Result {
    let found = device.find(address).filter(|found| matches!(found.kind, MemoryKind::Tensor | MemoryKind::Registered));
    device.free(&*found.ok_or(Code::INVALID_VALUE)?);
    Ok(())
}

/// What lies at an address that kernels can reach.
#[repr(C)]
#[derive(Default)]
pub struct Found {
    /// Where the host finds it, or 0 if nothing lies there.
    host: Address,
    /// The bytes from there to the end of its allocation.
    size: u64,
    is_on_device: u32,
}

pub fn find(device: DeviceRef, out: Out<Found>, address: Address) -> Result {
    let Some(allocation) = device.find(address) else { return out.set(Found::default()) };
    let offset = address - allocation.address;
    let host = allocation.host(offset, 0).ok_or(Code::INVALID_VALUE)?;
    let is_on_device = allocation.kind.is_on_device().into();
    out.set(Found { host: host as Address, size: allocation.size - offset, is_on_device })
}

/// The device memory that is free. Unlike `hipMemGetInfo`, it can be asked at any time.
pub fn available(device: DeviceRef, out: Out<u64>) -> Result {
    out.set(device.available())
}
