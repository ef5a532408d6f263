//! torch's operators, which the host computes. Each takes its place in a stream, so that races with it are found.

use std::{
    cell::RefCell,
    ffi::c_char,
    sync::Arc,
    time::{Duration, Instant},
};

use wavetank_device::{Axis, Operand, Operator, OperatorRun, View, Work};

use crate::{
    error::{Code, Result, require},
    graph::{action::Action, capture},
    runtime::DeviceRef,
    stream,
    types::{Address, Handle, In, Out},
};

/// A tensor, as `emulator.h` in the Python package gives it. Strides count elements.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct GivenOperand {
    address: Address,
    element_size: u64,
    lengths: In<u64>,
    strides: In<u64>,
    rank: u32,
    is_read: bool,
    is_written: bool,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct GivenOperator {
    name: In<c_char>,
    operands: In<GivenOperand>,
    operand_count: u32,
    is_conservative: bool,
}

impl GivenOperand {
    /// `None` if it is empty, or in memory that kernels cannot reach.
    fn read(self, device: DeviceRef) -> Result<Option<Operand>> {
        let Self { address, element_size, is_read, is_written, .. } = self;
        let mut axes = Vec::new();
        for index in 0..self.rank as usize {
            // SAFETY: both arrays are as long as the rank says.
            axes.push(unsafe {
                Axis { length: self.lengths.at(index)?, stride: self.strides.at(index)? * element_size }
            });
        }
        let allocation = device.find(address).filter(|_| axes.iter().all(|axis| axis.length > 0));
        let view = || View::new(address, element_size, &axes);
        Ok(allocation.map(|allocation| Operand { allocation, view: view(), is_read, is_written }))
    }
}

fn read_operands(device: DeviceRef, given: In<GivenOperand>, count: u32) -> Result<Vec<Operand>> {
    let mut operands = Vec::new();
    for index in 0..count as usize {
        // SAFETY: the array is as long as the count says.
        operands.extend(unsafe { given.at(index)? }.read(device)?);
    }
    Ok(operands)
}

impl GivenOperator {
    fn read(self, device: DeviceRef) -> Result<Arc<Operator>> {
        let operands = read_operands(device, self.operands, self.operand_count)?;
        Ok(Arc::new(Operator { name: self.name.text()?.into_owned(), operands, is_conservative: self.is_conservative }))
    }
}

thread_local! {
    static VIEWS: RefCell<Vec<View>> = const { RefCell::new(Vec::new()) };
}

/// Says which tensors this thread's launches are given, from now on.
pub fn set_views(device: DeviceRef, tensors: In<GivenOperand>, count: u32) -> Result {
    VIEWS.set(read_operands(device, tensors, count)?.into_iter().map(|operand| operand.view).collect());
    Ok(())
}

pub fn views() -> Vec<View> {
    VIEWS.try_with(|views| views.borrow().clone()).unwrap_or_default()
}

/// Whether anything listens to [`record`] or [`set_views`].
pub fn is_traced(device: DeviceRef, out: Out<bool>) -> Result {
    out.set(device.is_traced())
}

/// Waits until an operator in `stream` may start. On a GPU the host would not wait, so this orders nothing else.
pub fn await_turn(device: DeviceRef, stream: Handle) -> Result {
    let stream = stream::find(device, stream)?;
    Ok(stream.device.await_turn(stream.id)?)
}

/// Adds an operator that has just run, for `nanoseconds`.
pub fn record(device: DeviceRef, stream: Handle, operator: In<GivenOperator>, nanoseconds: u64) -> Result {
    let stream = stream::find(device, stream)?;
    let ended = Instant::now();
    let began = ended.checked_sub(Duration::from_nanos(nanoseconds)).unwrap_or(ended);
    stream.submit(Work::Operator(operator.get()?.read(stream.device)?, OperatorRun::Done(began..ended))).map(drop)
}

/// Adds an operator to the graph that `stream` is capturing. Each launch of the graph calls `function` with `data`.
pub fn capture(
    device: DeviceRef,
    stream: Handle,
    operator: In<GivenOperator>,
    function: Option<extern "C" fn(Address)>,
    data: Address,
) -> Result {
    let stream = stream::find(device, stream)?;
    let function = function.ok_or(Code::INVALID_VALUE)?;
    let operator = operator.get()?.read(stream.device)?;
    require(capture::add(stream.id, || Ok(Action::Operator { operator, function, data }))?)
}
