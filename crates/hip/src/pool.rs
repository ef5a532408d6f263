//! Memory pools, and allocating and freeing in a stream's order.
//!
//! A pool only keeps the accounts that AMD's would. Each of its buffers is an allocation of its own at a fresh
//! address, so that it has bounds, and a stale pointer faults where a real pool would have handed the memory out again.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
};

use wavetank_device::{Allocation, GpuSet, Lifetime, MemoryKind, Request, Work};
use wavetank_system::lock;

use crate::{
    error::{Code, Result, require},
    graph::{action::Action, capture, memory as graph_memory, restrictions},
    memory,
    runtime::{DeviceRef, device_at, device_in, devices, new_handle, ordinal_of},
    stream,
    types::{AccessDescription, Address, AnyOut, Handle, In, Location, Out},
};

/// `hipMemAllocationTypePinned`.
pub const PINNED: u32 = 1;
const READ_WRITE: u32 = 3;

// `hipMemPoolAttr`. The three before these say when memory may be used again.
const RELEASE_THRESHOLD: u32 = 4;
pub const RESERVED: u32 = 5;
pub const MOST_RESERVED: u32 = 6;
pub const USED: u32 = 7;
pub const MOST_USED: u32 = 8;

/// `hipMemPoolProps`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Properties {
    kind: u32,
    handle_types: u32,
    location: Location,
    security_attributes: Address,
    /// 0 for no limit.
    largest_size: u64,
    reserved: [u8; 56],
}

impl Properties {
    pub fn on(device: DeviceRef) -> Self {
        let location = Location { kind: Location::DEVICE, ordinal: ordinal_of(device) };
        Self { kind: PINNED, handle_types: 0, location, security_attributes: 0, largest_size: 0, reserved: [0; 56] }
    }

    pub fn device(&self) -> Result<DeviceRef> {
        require(self.kind == PINNED)?;
        device_in(self.location)
    }
}

/// A freed buffer that its pool still holds.
struct Spare {
    address: Address,
    size: u64,
}

struct Pool {
    ordinal: i32,
    /// The devices that can read its buffers, and those that can also write them.
    readers: GpuSet,
    writers: GpuSet,
    largest_size: u64,
    reuse_policies: [i32; 3],
    release_threshold: u64,
    used: u64,
    /// Oldest first.
    spare: Vec<Spare>,
    most_used: u64,
    most_reserved: u64,
}

impl Pool {
    fn new(ordinal: i32) -> Self {
        Self {
            ordinal,
            readers: GpuSet::only(ordinal as usize),
            writers: GpuSet::only(ordinal as usize),
            largest_size: 0,
            reuse_policies: [1; 3],
            release_threshold: 0,
            used: 0,
            spare: Vec::new(),
            most_used: 0,
            most_reserved: 0,
        }
    }

    fn reserved(&self) -> u64 {
        self.used + self.spare.iter().map(|spare| spare.size).sum::<u64>()
    }

    fn take(&mut self, size: u64) {
        if let Some(index) = self.spare.iter().position(|spare| spare.size == size) {
            self.spare.remove(index);
        }
        self.used += size;
        self.most_used = self.most_used.max(self.used);
        self.most_reserved = self.most_reserved.max(self.reserved());
    }

    fn trim_to(&mut self, kept: u64) {
        let mut reserved = self.reserved();
        let is_free_queued = |address| device_at(self.ordinal).is_ok_and(|device| device.find(address).is_some());
        self.spare.retain(|&Spare { address, size }| {
            let is_kept = reserved <= kept || is_free_queued(address);
            reserved -= if is_kept { 0 } else { size };
            is_kept
        });
    }
}

/// The pools that a device has from the start, and the one that it uses.
#[derive(Clone, Copy)]
struct Standard {
    default: Handle,
    current: Handle,
    for_graphs: Handle,
}

struct Pools {
    by_handle: BTreeMap<Handle, Pool>,
    /// By the device's ordinal.
    standard: BTreeMap<i32, Standard>,
    /// The pool of each live buffer, by its address.
    owners: BTreeMap<Address, Handle>,
}

fn pools() -> MutexGuard<'static, Pools> {
    static POOLS: Mutex<Pools> =
        Mutex::new(Pools { by_handle: BTreeMap::new(), standard: BTreeMap::new(), owners: BTreeMap::new() });
    lock(&POOLS)
}

impl Pools {
    fn get(&mut self, handle: Handle) -> Result<&mut Pool> {
        Ok(self.by_handle.get_mut(&handle).ok_or(Code::INVALID_VALUE)?)
    }

    fn standard(&mut self, ordinal: i32) -> &mut Standard {
        self.standard.entry(ordinal).or_insert_with(|| {
            let default = new_handle();
            let for_graphs = new_handle();
            self.by_handle.insert(default, Pool::new(ordinal));
            self.by_handle.insert(for_graphs, Pool { release_threshold: u64::MAX, ..Pool::new(ordinal) });
            Standard { default, current: default, for_graphs }
        })
    }
}

/// The pool that accounts for the memory of a device's graphs.
pub fn for_graphs(ordinal: i32) -> Handle {
    pools().standard(ordinal).for_graphs
}

pub fn note_allocated(handle: Handle, allocation: &Allocation) {
    let mut pools = pools();
    if let Ok(pool) = pools.get(handle) {
        pool.take(allocation.size);
        pools.owners.insert(allocation.address, handle);
    }
}

/// Gives a buffer back to its pool, if it has one.
pub fn note_freed(allocation: &Allocation) {
    let mut pools = pools();
    if let Some(handle) = pools.owners.remove(&allocation.address)
        && let Ok(pool) = pools.get(handle)
    {
        pool.used -= allocation.size;
        pool.spare.push(Spare { address: allocation.address, size: allocation.size });
    }
}

pub fn owner_of(allocation: &Allocation) -> Option<Handle> {
    pools().owners.get(&allocation.address).copied()
}

/// What pools do whenever the host waits.
pub fn release_spare_memory() {
    for pool in pools().by_handle.values_mut() {
        pool.trim_to(pool.release_threshold);
    }
}

pub fn forget_all(device: DeviceRef) {
    let Pools { by_handle, standard, owners } = &mut *pools();
    by_handle.retain(|_, pool| pool.ordinal != ordinal_of(device));
    standard.remove(&ordinal_of(device));
    owners.retain(|_, pool| by_handle.contains_key(pool));
}

pub fn create(out: Out<Handle>, properties: In<Properties>) -> Result {
    out.check()?;
    let properties = properties.get()?;
    let pool = Pool { largest_size: properties.largest_size, ..Pool::new(ordinal_of(properties.device()?)) };
    let handle = new_handle();
    pools().by_handle.insert(handle, pool);
    out.set(handle)
}

/// Its buffers stay until they are freed.
pub fn destroy(handle: Handle) -> Result {
    let mut pools = pools();
    let ordinal = pools.get(handle)?.ordinal;
    let standard = pools.standard(ordinal);
    require(handle != standard.default)?;
    if standard.current == handle {
        standard.current = standard.default;
    }
    pools.by_handle.remove(&handle);
    Ok(())
}

pub fn default_of(out: Out<Handle>, ordinal: i32) -> Result {
    out.check()?;
    device_at(ordinal)?;
    out.set(pools().standard(ordinal).default)
}

pub fn current_of(out: Out<Handle>, ordinal: i32) -> Result {
    device_in(Location { kind: Location::DEVICE, ordinal })?;
    out.set(pools().standard(ordinal).current)
}

pub fn make_current(ordinal: i32, handle: Handle) -> Result {
    device_in(Location { kind: Location::DEVICE, ordinal })?;
    let mut pools = pools();
    if pools.get(handle)?.ordinal != ordinal {
        return Err(Code::INVALID_DEVICE.into());
    }
    pools.standard(ordinal).current = handle;
    Ok(())
}

pub fn trim_to(handle: Handle, kept: u64) -> Result {
    pools().get(handle)?.trim_to(kept);
    Ok(())
}

pub fn attribute(handle: Handle, attribute: u32, out: AnyOut) -> Result {
    let mut pools = pools();
    let pool = pools.get(handle)?;
    match attribute {
        1..RELEASE_THRESHOLD => out.set_as(pool.reuse_policies[attribute as usize - 1]),
        RELEASE_THRESHOLD => out.set_as(pool.release_threshold),
        RESERVED => out.set_as(pool.reserved()),
        MOST_RESERVED => out.set_as(pool.most_reserved),
        USED => out.set_as(pool.used),
        MOST_USED => out.set_as(pool.most_used),
        _ => Err(Code::INVALID_VALUE.into()),
    }
}

pub fn set_attribute(handle: Handle, attribute: u32, value: AnyOut) -> Result {
    let mut pools = pools();
    let pool = pools.get(handle)?;
    // A high-water mark can only be reset.
    let reset = || require(value.cast::<u64>().get()? == 0).map(|()| 0);
    match attribute {
        1..RELEASE_THRESHOLD => pool.reuse_policies[attribute as usize - 1] = value.cast().get()?,
        RELEASE_THRESHOLD => pool.release_threshold = value.cast().get()?,
        MOST_RESERVED => pool.most_reserved = reset()?,
        MOST_USED => pool.most_used = reset()?,
        _ => return Err(Code::INVALID_VALUE.into()),
    }
    Ok(())
}

/// A pool's own device can always read and write.
pub fn set_access(handle: Handle, descriptions: In<AccessDescription>, count: usize) -> Result {
    let mut pools = pools();
    let pool = pools.get(handle)?;
    require(!descriptions.is_null())?;
    if count > devices()?.len() {
        return Err(Code::INVALID_DEVICE.into());
    }
    let &mut Pool { ordinal, mut readers, mut writers, .. } = pool;
    // SAFETY: the array is as long as the count says.
    for AccessDescription { location, flags } in unsafe { descriptions.all(count)? } {
        require(location.kind == Location::DEVICE)?;
        let accessor = device_at(location.ordinal)?.ordinal();
        if flags == 0 && location.ordinal == ordinal {
            return Err(Code::INVALID_DEVICE.because("a pool's own device cannot lose its access"));
        }
        require(flags <= READ_WRITE)?;
        if location.ordinal != ordinal {
            readers = readers.with(accessor, flags != 0);
            writers = writers.with(accessor, flags == READ_WRITE);
        }
    }
    pool.readers = readers;
    pool.writers = writers;
    let device = device_at(ordinal)?;
    let buffers = pools.owners.iter().filter(|&(_, &owner)| owner == handle);
    buffers.filter_map(|(&address, _)| device.find(address)).for_each(|buffer| buffer.open_to(readers, writers));
    Ok(())
}

pub fn access(out: Out<u32>, handle: Handle, location: In<Location>) -> Result {
    const READ: u32 = 1;
    let &mut Pool { readers, writers, .. } = pools().get(handle)?;
    let accessor = device_in(location.get()?)?.ordinal();
    out.set(if writers.has(accessor) { READ_WRITE } else { READ * u32::from(readers.has(accessor)) })
}

pub fn malloc(device: DeviceRef, out: Out<Address>, size: u64, stream: Handle) -> Result {
    let ordinal = ordinal_of(stream::find(device, stream)?.device);
    let current = pools().standard(ordinal).current;
    malloc_from(device, out, size, current, stream)
}

pub fn malloc_from(device: DeviceRef, out: Out<Address>, size: u64, handle: Handle, stream: Handle) -> Result {
    out.set(0)?;
    let &mut Pool { ordinal, readers, writers, largest_size, used, .. } = pools().get(handle)?;
    let stream = stream::find(device, stream)?;
    let owner = device_at(ordinal)?;
    if size == 0 {
        return Ok(());
    }
    let request = Request { gpus: Some(readers), ..memory::request(owner, size, MemoryKind::Device, 0) };
    let node = || {
        let allocation = owner.plan(request.clone())?;
        out.set(allocation.address)?;
        Ok(graph_memory::allocating(allocation, Properties::on(owner)))
    };
    if capture::add(stream.id, node)? {
        return Ok(());
    }
    restrictions::check_ordered_allocation()?;
    if largest_size > 0 && size > largest_size.saturating_sub(used) {
        return Err(Code::OUT_OF_MEMORY.because(format!("the pool has at most {largest_size} bytes")));
    }
    let allocation = owner.allocate(request)?;
    allocation.open_to(readers, writers);
    note_allocated(handle, &allocation);
    out.set(allocation.address)?;
    stream.submit(Work::Lifetime(Lifetime::Begins, allocation)).map(drop)
}

pub fn free(device: DeviceRef, address: Address, stream: Handle) -> Result {
    let stream = stream::find(device, stream)?;
    if address != 0 && capture::add(stream.id, || Ok(Action::Free(owned_at(device, address)?)))? {
        return Ok(());
    }
    restrictions::check_ordered_allocation()?;
    if address != 0 {
        stream.submit(Work::Lifetime(Lifetime::Ends, memory::claim(device, address)?))?;
    }
    Ok(())
}

/// The program's allocation that starts at `address`, for a graph to free.
pub fn owned_at(device: DeviceRef, address: Address) -> Result<Arc<Allocation>> {
    let found = device.find_or_planned(address).filter(|found| found.is_owned() && found.address == address);
    found.ok_or_else(|| Code::INVALID_VALUE.because(format!("{address:#x} is not the start of an allocation")))
}
