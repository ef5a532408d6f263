//! Launches on several devices at once.

use wavetank_device::{Function, MultiGrid, Scope, Shape};

use crate::{
    error::{Code, Result, require},
    function::by_handle,
    launch::{Parameters, on_stream, submit, with_arguments},
    runtime::{DeviceRef, devices},
    stream::{self, Stream},
    types::{Address, Dim3, Handle, In},
};

const NO_WAIT_BEFORE: u32 = 1;
const NO_WAIT_AFTER: u32 = 2;

/// `hipLaunchParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct StubPart {
    stub: Address,
    grid: Dim3,
    block: Dim3,
    parameters: Parameters,
    lds: u64,
    stream: Handle,
}

/// `hipFunctionLaunchParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FunctionPart {
    function: Handle,
    grid: Dim3,
    block: Dim3,
    lds: u32,
    stream: Handle,
    parameters: Parameters,
}

/// One device's share.
struct Part {
    function: Function,
    shape: Shape,
    parameters: Parameters,
    stream: Stream,
}

fn read_parts<P: Copy>(given: In<P>, count: u32, flags: u32, read: impl Fn(P) -> Result<Part>) -> Result<Vec<Part>> {
    require(count > 0 && flags <= NO_WAIT_BEFORE | NO_WAIT_AFTER && !given.is_null())?;
    if count as usize > devices()?.len() {
        return Err(Code::INVALID_DEVICE.because(format!("there are fewer than {count} devices")));
    }
    // SAFETY: the array is as long as the count says.
    unsafe { given.all(count as usize)? }.into_iter().map(read).collect()
}

/// Unless the flags say otherwise, the host waits for each stream before and after.
fn launch_all(parts: &[Part], flags: u32) -> Result {
    let first = &parts[0];
    for (index, part) in parts.iter().enumerate() {
        if parts[..index].iter().any(|earlier| earlier.stream.device.ordinal() == part.stream.device.ordinal()) {
            return Err(Code::INVALID_DEVICE.because("two of the streams belong to one device"));
        }
        require(
            !part.shape.cooperative || (part.shape.items, part.shape.group) == (first.shape.items, first.shape.group),
        )?;
        // A grid that began would wait for ever for one that is refused.
        with_arguments(&part.function, part.parameters, None, |arguments| {
            Ok(part.stream.device.lay_out(&part.function, part.shape, arguments)?)
        })?;
    }
    let wait_unless = |flag| {
        let mut streams = parts.iter().map(|part| part.stream).filter(|_| flags & flag == 0);
        streams.try_for_each(|stream| stream::wait(stream.device, Scope::Stream(stream.id)))
    };
    wait_unless(NO_WAIT_BEFORE)?;
    let shapes: Vec<_> = parts.iter().map(|part| part.shape).collect();
    for (part, grid) in parts.iter().zip(MultiGrid::of_all(first.stream.device, &shapes)?) {
        let grid = part.shape.cooperative.then_some(grid);
        with_arguments(&part.function, part.parameters, None, |arguments| {
            submit(part.stream.device, part.stream, &part.function, part.shape, arguments, grid)
        })?;
    }
    wait_unless(NO_WAIT_AFTER)
}

pub fn kernels<const COOPERATIVE: bool>(device: DeviceRef, given: In<StubPart>, count: u32, flags: u32) -> Result {
    let parts = read_parts(given, count, flags, |StubPart { stub, grid, block, parameters, lds, stream }| {
        let shape = Shape { cooperative: COOPERATIVE, ..Shape::new(grid.0, block.0, lds) };
        Ok(Part {
            function: on_stream(device, stub, stream)?,
            shape,
            parameters,
            stream: stream::find(device, stream)?,
        })
    })?;
    launch_all(&parts, flags)
}

pub fn module_kernels(device: DeviceRef, given: In<FunctionPart>, count: u32, flags: u32) -> Result {
    let parts = read_parts(given, count, flags, |FunctionPart { function, grid, block, lds, stream, parameters }| {
        let shape = Shape { cooperative: true, ..Shape::new(grid.0, block.0, lds.into()) };
        Ok(Part { function: by_handle(function)?, shape, parameters, stream: stream::find(device, stream)? })
    })?;
    launch_all(&parts, flags)
}
