//! A kernel's attributes and occupancy. Each call takes a function handle or a host stub.

use std::{
    ffi::{CString, c_char},
    sync::Arc,
};

use wavetank_device::Function;

use crate::{
    error::{Code, Result, require},
    fatbin,
    runtime::{DeviceRef, Table},
    types::{Address, Handle, Out},
};

#[derive(Clone)]
pub struct Entry {
    function: Function,
    c_name: Arc<CString>,
    /// What the program has said that it will use at most.
    most_dynamic_lds: Option<i32>,
}

/// A C string that is null if the call fails.
#[repr(transparent)]
pub struct Name(pub *const c_char);

pub static FUNCTIONS: Table<Entry> = Table::new();

pub fn add(function: Function) -> Handle {
    let name = CString::new(function.info().name.as_str()).unwrap_or_default();
    FUNCTIONS.add(Entry { function, c_name: Arc::new(name), most_dynamic_lds: None })
}

pub fn by_handle(handle: Handle) -> Result<Function> {
    FUNCTIONS.update(handle, |entry| entry.function.clone())
}

/// The handle that a function was looked up by, or 0 if its module has since been unloaded.
pub fn handle_of(function: &Function) -> Address {
    let is_same = |other: &Function| std::ptr::eq(other.info(), function.info());
    FUNCTIONS.entries().iter().find(|(_, entry)| is_same(&entry.function)).map_or(0, |(&handle, _)| handle as Address)
}

pub fn by_stub(device: DeviceRef, stub: Address) -> Result<Function> {
    by_handle(fatbin::function(device, stub)?)
}

pub fn name(device: DeviceRef, kernel: Address) -> Result<Name> {
    FUNCTIONS.update(fatbin::function(device, kernel)?, |entry| Name(entry.c_name.as_ptr()))
}

/// `hipFuncAttributes`.
#[repr(C)]
#[derive(Default)]
pub struct Attributes {
    binary_version: i32,
    cache_mode: i32,
    constant_bytes: u64,
    scratch_bytes: u64,
    max_dynamic_lds: i32,
    max_threads: i32,
    registers: i32,
    carveout: i32,
    ptx_version: i32,
    lds_bytes: u64,
}

fn spare_lds(device: DeviceRef, function: &Function) -> u32 {
    device.target().info().lds_bytes.saturating_sub(function.static_lds())
}

fn describe(device: DeviceRef, handle: Handle) -> Result<Attributes> {
    let Entry { function, most_dynamic_lds, .. } = FUNCTIONS.get(handle)?;
    let target = device.target();
    let info = function.info();
    let [major, minor, _] = target.info().version.map(i32::from);
    Ok(Attributes {
        binary_version: major * 10 + minor,
        ptx_version: major * 10 + minor,
        scratch_bytes: info.descriptor.private_segment_size.into(),
        max_dynamic_lds: most_dynamic_lds.unwrap_or(spare_lds(device, &function) as i32),
        max_threads: function.max_group_size() as i32,
        // Callers divide by it.
        registers: info.vgprs.unwrap_or(info.descriptor.vgpr_count(target)).max(1) as i32,
        lds_bytes: function.static_lds().into(),
        ..Attributes::default()
    })
}

pub fn attributes(device: DeviceRef, out: Out<Attributes>, kernel: Address) -> Result {
    let unknown = if kernel == 0 { Code::INVALID_FUNCTION } else { Code::INVALID_SYMBOL };
    let handle = fatbin::function(device, kernel);
    out.set(describe(
        device,
        handle.map_err(|error| error.renamed(Code::INVALID_FUNCTION, unknown).quiet_if(unknown))?,
    )?)
}

pub fn attribute(device: DeviceRef, out: Out<i32>, attribute: u32, handle: Handle) -> Result {
    let all = describe(device, handle)?;
    let in_order = [
        all.max_threads,
        all.lds_bytes as i32,
        all.constant_bytes as i32,
        all.scratch_bytes as i32,
        all.registers,
        all.ptx_version,
        all.binary_version,
        all.cache_mode,
        all.max_dynamic_lds,
        all.carveout,
    ];
    out.set(*in_order.get(attribute as usize).ok_or(Code::INVALID_VALUE)?)
}

/// AMD's GPUs need no leave to use all of their LDS, so no launch is held to this.
pub fn set_attribute(device: DeviceRef, kernel: Address, attribute: u32, value: i32) -> Result {
    const MOST_DYNAMIC_LDS: u32 = 8;
    const CARVEOUT_PERCENT: u32 = 9;
    let handle = fatbin::function(device, kernel)?;
    if attribute != MOST_DYNAMIC_LDS {
        return require(attribute == CARVEOUT_PERCENT && (-1..=100).contains(&value));
    }
    require((0..=spare_lds(device, &by_handle(handle)?) as i32).contains(&value))?;
    FUNCTIONS.update(handle, |entry| entry.most_dynamic_lds = Some(value))
}

/// `LAST` is the last value of the enum.
pub fn accept_hint<const LAST: u32>(device: DeviceRef, kernel: Address, value: u32) -> Result {
    by_stub(device, kernel)?;
    require(value <= LAST)
}

/// The most dynamic LDS with which `blocks` of them fit a multiprocessor.
pub fn available_lds(device: DeviceRef, out: Out<u64>, kernel: Address, blocks: i32, threads: i32) -> Result {
    require(blocks > 0 && threads > 0)?;
    let function = by_stub(device, kernel)?;
    let blocks = function.occupancy(threads as u32, 0).groups_per_unit.clamp(1, blocks as u32);
    out.set((device.target().info().lds_bytes / blocks).saturating_sub(function.static_lds()).into())
}

/// The one flag is about caching, which makes no difference on AMD's GPUs.
const LAST_OCCUPANCY_FLAG: u32 = 1;

pub fn active_blocks_with_flags(
    device: DeviceRef,
    out: Out<i32>,
    kernel: Address,
    threads: i32,
    dynamic_lds: u64,
    flags: u32,
) -> Result {
    require(flags <= LAST_OCCUPANCY_FLAG)?;
    active_blocks(device, out, kernel, threads, dynamic_lds)
}

#[rustfmt::skip]
pub fn best_block_size_with_flags(
    device: DeviceRef, grid: Out<i32>, block: Out<i32>, kernel: Address, dynamic_lds: u64, limit: i32, flags: u32,
) -> Result {
    require(flags <= LAST_OCCUPANCY_FLAG)?;
    best_block_size(device, grid, block, kernel, dynamic_lds, limit)
}

pub fn active_blocks(device: DeviceRef, out: Out<i32>, kernel: Address, threads: i32, dynamic_lds: u64) -> Result {
    require(threads > 0)?;
    out.set(by_stub(device, kernel)?.occupancy(threads as u32, dynamic_lds).groups_per_unit as i32)
}

/// The largest block that the registers allow, and the grid that fills the device with it.
pub fn best_block_size(
    device: DeviceRef,
    grid: Out<i32>,
    block: Out<i32>,
    kernel: Address,
    dynamic_lds: u64,
    limit: i32,
) -> Result {
    let limit = u32::try_from(limit).ok().filter(|&limit| limit > 0).unwrap_or(u32::MAX);
    let function = by_stub(device, kernel)?;
    let best = function.best_group_size(limit);
    grid.set(function.occupancy(best, dynamic_lds).groups as i32)?;
    block.set(best as i32)
}
