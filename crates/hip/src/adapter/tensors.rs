//! The memory of torch's tensors. torch allocates it, and lends it to the device.

use std::{
    collections::BTreeMap,
    ffi::c_char,
    sync::{Arc, Mutex},
};

use wavetank_device::{Allocation, GpuSet, Lent, MemoryKind, Pedigree, Request, Task, TensorType, Ticket};
use wavetank_system::lock;

use crate::{
    caller,
    error::{Code, Result, require},
    runtime::{DeviceRef, existing_devices, not_supported, owner_of},
    types::{Address, In, Out},
};

/// The `home` of each storage that can move, by its device address.
static HOMES: Mutex<BTreeMap<Address, Address>> = Mutex::new(BTreeMap::new());
/// Storages that have been taken back, with the tasks that were unfinished then.
static IN_USE: Mutex<Vec<(Arc<Allocation>, Vec<Task>)>> = Mutex::new(Vec::new());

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
    /// Where the lender keeps the address of its bytes, until it takes them back. Sharing them changes that.
    home: Out<Address>,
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
    let storage @ GivenStorage { home, size, is_pinned, is_unset, .. } = storage.get()?;
    let host = home.get()?;
    require(size > 0 && host != 0)?;
    let kind = if is_pinned { MemoryKind::Registered } else { MemoryKind::Tensor };
    let pedigree = Pedigree { call: caller::python_call_site(), tensor: storage.tensor()? };
    // torch gives each of its GPUs access to the others.
    let request = Request { is_hidden: !is_pinned, pedigree, gpus: Some(GpuSet::ALL), ..Request::new(size, kind) };
    // SAFETY: the adapter keeps the memory until the loan is dropped.
    let address = unsafe { device.lend(request, Lent { host: host as *mut u8, is_unset, loan })? }.address;
    lock(&HOMES).insert(address, home.as_input().address());
    out.set(address)
}

/// Says that something else holds the host's address of a storage's bytes, so that they cannot move.
pub fn fix(address: Address) -> Result {
    lock(&HOMES).remove(&address);
    Ok(())
}

/// Runs `export`, which moves a storage's bytes, and tells the lender where they have gone.
pub fn moving(storage: &Allocation, export: impl FnOnce() -> Result<Ticket>) -> Result<Ticket> {
    if storage.is_shared() {
        return export();
    }
    let homes = lock(&HOMES);
    let refusal =
        || not_supported("for a tensor that torch.multiprocessing shares, or that an operator in a graph uses");
    let home = *homes.get(&storage.address).ok_or_else(refusal)?;
    let ticket = export()?;
    let moved =
        owner_of(storage).find(storage.address).and_then(|moved| moved.host(0, 0)).ok_or(Code::INVALID_VALUE)?;
    // SAFETY: a storage is among the homes only while its lender keeps that word.
    unsafe { (home as *mut *mut u8).write(moved) };
    Ok(ticket)
}

pub fn take_back(device: DeviceRef, address: Address) -> Result {
    let found = device.find(address).filter(|found| matches!(found.kind, MemoryKind::Tensor | MemoryKind::Registered));
    let found = found.ok_or(Code::INVALID_VALUE)?;
    lock(&HOMES).remove(&address);
    if existing_devices().len() == 1 {
        device.free(&found);
        return Ok(());
    }
    // A launch that was left to run may be using it, as torch's allocator allows.
    let mut in_use = lock(&IN_USE);
    in_use.push((found, device.unfinished()));
    let unused: Vec<_> =
        in_use.extract_if(.., |(_, tasks)| tasks.iter().all(|&task| device.is_finished(task))).collect();
    drop(in_use);
    unused.iter().for_each(|(storage, _)| device.free(storage));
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
    ordinal: i32,
}

pub fn find(device: DeviceRef, out: Out<Found>, address: Address) -> Result {
    let Some(allocation) = device.find(address) else { return out.set(Found::default()) };
    let offset = address - allocation.address;
    let host = allocation.host(offset, 0).ok_or(Code::INVALID_VALUE)?;
    let is_on_device = allocation.kind.is_on_device().into();
    out.set(Found {
        host: host as Address,
        size: allocation.size - offset,
        is_on_device,
        ordinal: allocation.ordinal as i32,
    })
}

/// The device memory that is free. Unlike `hipMemGetInfo`, it can be asked at any time.
pub fn available(device: DeviceRef, out: Out<u64>) -> Result {
    out.set(device.available())
}
