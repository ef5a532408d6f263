//! A stream's waits for values in memory, and its writes of them.

use wavetank_device::{Comparison, Layout, Transfer, ValueWait, Work};

use crate::{
    copy::{Order, destination, place},
    error::{Code, Result, require},
    runtime::{DeviceRef, not_supported},
    stream,
    types::{Address, Handle, In},
};

/// By their flags.
const COMPARISONS: [Comparison; 4] = [Comparison::AtLeast, Comparison::Equal, Comparison::And, Comparison::Nor];
pub const LARGEST_BATCH: u32 = 256;

#[derive(Clone)]
pub enum Operation {
    Wait(ValueWait),
    Write(Transfer),
}

impl Operation {
    fn wait(device: DeviceRef, address: Address, size: usize, value: u64, flags: u32, mask: u64) -> Result<Self> {
        let word = place(device, Layout::linear(address), [size as u64, 1, 1], true)?;
        let comparison = *COMPARISONS.get(flags as usize).ok_or(Code::INVALID_VALUE)?;
        Ok(Self::Wait(ValueWait::new(word, comparison, value, mask)?))
    }

    fn write(device: DeviceRef, address: Address, size: usize, value: u64) -> Result<Self> {
        let word = destination(device, Layout::linear(address), [size as u64, 1, 1], true)?;
        Ok(Self::Write(Transfer::fill(word, &value.to_le_bytes()[..size])))
    }

    pub fn work(&self) -> Work {
        match self {
            Self::Wait(wait) => Work::Wait(wait.clone()),
            Self::Write(transfer) => Work::Transfer(transfer.clone()),
        }
    }
}

fn submit(device: DeviceRef, handle: Handle, operations: &[Operation]) -> Result {
    let stream = stream::find_live(device, handle)?;
    Order::Uncaptured(handle).check(device)?;
    operations.iter().try_for_each(|operation| stream.submit(operation.work()).map(drop))
}

pub fn wait<T: Into<u64>>(
    device: DeviceRef,
    stream: Handle,
    address: Address,
    value: T,
    flags: u32,
    mask: T,
) -> Result {
    submit(device, stream, &[Operation::wait(device, address, size_of::<T>(), value.into(), flags, mask.into())?])
}

pub fn write<T: Into<u64>>(device: DeviceRef, stream: Handle, address: Address, value: T) -> Result {
    submit(device, stream, &[Operation::write(device, address, size_of::<T>(), value.into())?])
}

/// `hipStreamBatchMemOpParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Batched {
    kind: u32,
    address: Address,
    value: u64,
    flags: u32,
    unused: [u64; 2],
}

impl Batched {
    pub fn operation(&self, device: DeviceRef) -> Result<Operation> {
        const WAIT_32: u32 = 1;
        const WRITE_32: u32 = 2;
        const WAIT_64: u32 = 4;
        const WRITE_64: u32 = 5;
        let Self { kind, address, value, flags, .. } = *self;
        let low_half = u64::from(u32::MAX);
        match kind {
            WAIT_32 => Operation::wait(device, address, 4, value & low_half, flags, low_half),
            WAIT_64 => Operation::wait(device, address, 8, value, flags, u64::MAX),
            WRITE_32 => Operation::write(device, address, 4, value),
            WRITE_64 => Operation::write(device, address, 8, value),
            _ => Err(not_supported(&format!("for operation {kind}"))),
        }
    }
}

pub fn batch(device: DeviceRef, stream: Handle, count: u32, all: In<Batched>, flags: u32) -> Result {
    require(stream != 0 && flags == 0 && (1..=LARGEST_BATCH).contains(&count))?;
    // SAFETY: the array is as long as the count says.
    let all = unsafe { all.all(count as usize)? };
    submit(device, stream, &all.iter().map(|batched| batched.operation(device)).collect::<Result<Vec<_>>>()?)
}
