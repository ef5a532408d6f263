//! Setting memory to a value. `T` is the type of an element, and widths count elements.

use wavetank_device::{Layout, Transfer};

use crate::{
    copy::{Order, corner_of, destination, enqueue},
    error::{Code, Result, require},
    runtime::DeviceRef,
    types::{Address, Extent, Handle, Pitched},
};

/// `None` if there is nothing to fill.
pub fn transfer(
    device: DeviceRef,
    to: Layout,
    pattern: &[u8],
    [width, height, depth]: [u64; 3],
) -> Result<Option<Transfer>> {
    let extent = [width.checked_mul(pattern.len() as u64).ok_or(Code::INVALID_VALUE)?, height, depth];
    require(height <= 1 || to.pitch >= extent[0])?;
    if extent.contains(&0) {
        Ok(None)
    } else {
        Ok(Some(Transfer::fill(destination(device, to, extent, true)?, pattern)))
    }
}

fn fill<T: Into<u64>>(device: DeviceRef, to: Layout, value: T, extent: [u64; 3], order: Order) -> Result {
    order.check(device)?;
    let pattern = &value.into().to_le_bytes()[..size_of::<T>()];
    transfer(device, to, pattern, extent)?.map_or(Ok(()), |transfer| enqueue(device, transfer, None, order))
}

pub fn elements<T: Into<u64>>(device: DeviceRef, to: Address, value: T, count: u64) -> Result {
    fill(device, Layout::linear(to), value, [count, 1, 1], Order::Default)
}

pub fn elements_async<T: Into<u64>>(device: DeviceRef, to: Address, value: T, count: u64, stream: Handle) -> Result {
    fill(device, Layout::linear(to), value, [count, 1, 1], Order::Async(stream))
}

pub fn rows<T: Into<u64>>(device: DeviceRef, to: Address, pitch: u64, value: T, width: u64, height: u64) -> Result {
    fill(device, Layout::rows(to, pitch), value, [width, height, 1], Order::Default)
}

pub fn rows_async<T: Into<u64>>(
    device: DeviceRef,
    to: Address,
    pitch: u64,
    value: T,
    width: u64,
    height: u64,
    stream: Handle,
) -> Result {
    fill(device, Layout::rows(to, pitch), value, [width, height, 1], Order::Async(stream))
}

// The runtime's calls take an `int` and use its low byte.

pub fn bytes(device: DeviceRef, to: Address, value: i32, size: u64) -> Result {
    elements(device, to, value as u8, size)
}

pub fn bytes_async(device: DeviceRef, to: Address, value: i32, size: u64, stream: Handle) -> Result {
    elements_async(device, to, value as u8, size, stream)
}

pub fn byte_rows(device: DeviceRef, to: Address, pitch: u64, value: i32, width: u64, height: u64) -> Result {
    rows(device, to, pitch, value as u8, width, height)
}

pub fn byte_rows_async(
    device: DeviceRef,
    to: Address,
    pitch: u64,
    value: i32,
    width: u64,
    height: u64,
    stream: Handle,
) -> Result {
    rows_async(device, to, pitch, value as u8, width, height, stream)
}

pub fn block(device: DeviceRef, to: Pitched, value: i32, extent: Extent) -> Result {
    fill(device, corner_of(to, Extent([0; 3]))?, value as u8, extent.0, Order::Default)
}

pub fn block_async(device: DeviceRef, to: Pitched, value: i32, extent: Extent, stream: Handle) -> Result {
    fill(device, corner_of(to, Extent([0; 3]))?, value as u8, extent.0, Order::Async(stream))
}
