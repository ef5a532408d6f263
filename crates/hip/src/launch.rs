//! Every way to launch a kernel on one device.

use std::sync::Mutex;

use wavetank_device::{Arguments, Function, MultiGrid, Origin, Shape, Work};
use wavetank_system::lock;

use crate::{
    adapter, caller,
    error::{Code, Result, require},
    event,
    function::{by_handle, by_stub, handle_of},
    graph::{action::Action, capture},
    runtime::{DeviceRef, not_supported, this_thread},
    stream::{self, Stream},
    types::{Address, Dim3, Handle, In, Out},
};

/// One pointer for each of the kernel's explicit arguments.
pub type Parameters = In<In<u8>>;

/// `extra`: pairs of a key and a pointer, then an end mark.
type Extra = In<In<u8>>;

fn unpack<'a>(extra: Extra) -> Result<&'a [u8]> {
    const BUFFER: Address = 1;
    const SIZE: Address = 2;
    const END: Address = 3;
    let mut buffer = None;
    let mut size = None;
    for index in (0..=4).step_by(2) {
        // SAFETY: a value follows each key, the list has an end mark, and the buffer is as large as its size says.
        unsafe {
            match (extra.at(index)?.address(), buffer, size) {
                (BUFFER, ..) => buffer = Some(extra.at(index + 1)?),
                (SIZE, ..) => size = Some(extra.at(index + 1)?.cast::<usize>().get()?),
                (END, _, Some(0)) => return Ok(&[]),
                (END, Some(buffer), Some(size)) => return In::bytes(buffer, size),
                _ => break,
            }
        }
    }
    Err(Code::INVALID_VALUE.because("`extra` must hold a buffer, its size and the end mark"))
}

/// The function of a host stub, on the device that `stream` belongs to.
pub fn on_stream(device: DeviceRef, stub: Address, stream: Handle) -> Result<Function> {
    by_stub(stream::find(device, stream).map_or(device, |stream| stream.device), stub)
}

/// `current` is the GPU for which the launch is made.
pub fn submit(
    current: DeviceRef,
    stream: Stream,
    function: &Function,
    shape: Shape,
    arguments: Arguments<'_>,
    multi_grid: Option<MultiGrid>,
) -> Result {
    if capture::add(stream.id, || Action::kernel(handle_of(function), function, shape, arguments))? {
        return Ok(());
    }
    let owner = stream.device.ordinal();
    let current = current.ordinal();
    if owner != current {
        let cause = format!("the stream is GPU {owner}'s, but GPU {current} is current; call hipSetDevice first");
        return Err(Code::INVALID_HANDLE.because(cause));
    }
    let origin = Origin { call: caller::call_site(), views: adapter::operators::views(), multi_grid };
    let launch = stream.device.prepare(function, shape, arguments, origin)?;
    adapter::finish(stream.device, stream.submit(Work::Launch(launch))?)
}

fn launch(
    device: DeviceRef,
    function: &Function,
    shape: Shape,
    parameters: Parameters,
    extra: Option<Extra>,
    stream: Handle,
) -> Result {
    with_arguments(function, parameters, extra, |arguments| {
        submit(device, stream::find(device, stream)?, function, shape, arguments, None)
    })
}

/// Reads the arguments from whichever of the two forms was given.
pub fn with_arguments<R>(
    function: &Function,
    parameters: Parameters,
    extra: Option<Extra>,
    take: impl FnOnce(Arguments<'_>) -> Result<R>,
) -> Result<R> {
    if let Some(extra) = extra.filter(|extra| !extra.is_null()) {
        require(parameters.is_null())?;
        return take(Arguments::Packed(unpack(extra)?));
    }
    let values = function.info().explicit_arguments().enumerate().map(|(index, argument)| {
        // SAFETY: there is a pointer for each argument, to a value of that argument's type.
        let value = unsafe { parameters.at(index).and_then(|value| value.bytes(argument.size as usize)) };
        value.map_err(|_| Code::INVALID_VALUE.because(format!("the pointer to argument {index} is null")))
    });
    take(Arguments::Each(&values.collect::<Result<Vec<_>>>()?))
}

fn cooperative(shape: Shape) -> Shape {
    Shape { cooperative: true, ..shape }
}

/// Runs `work` between two optional events.
fn timed(device: DeviceRef, start: Handle, stop: Handle, stream: Handle, work: impl FnOnce() -> Result) -> Result {
    let record = |event| if event == 0 { Ok(()) } else { event::record(device, event, stream) };
    record(start)?;
    work()?;
    record(stop)
}

pub fn kernel(
    device: DeviceRef,
    stub: Address,
    grid: Dim3,
    block: Dim3,
    parameters: Parameters,
    lds: u64,
    stream: Handle,
) -> Result {
    launch(device, &on_stream(device, stub, stream)?, Shape::new(grid.0, block.0, lds), parameters, None, stream)
}

pub fn kernel_timed(
    device: DeviceRef,
    stub: Address,
    grid: Dim3,
    block: Dim3,
    parameters: Parameters,
    lds: u64,
    stream: Handle,
    start: Handle,
    stop: Handle,
) -> Result {
    timed(device, start, stop, stream, || kernel(device, stub, grid, block, parameters, lds, stream))
}

pub fn kernel_cooperative(
    device: DeviceRef,
    stub: Address,
    grid: Dim3,
    block: Dim3,
    values: Parameters,
    lds: u32,
    on: Handle,
) -> Result {
    launch(
        device,
        &on_stream(device, stub, on)?,
        cooperative(Shape::new(grid.0, block.0, lds.into())),
        values,
        None,
        on,
    )
}

#[rustfmt::skip]
pub fn module_kernel(
    device: DeviceRef, function: Handle, x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32, lds: u32,
    stream: Handle, parameters: Parameters, extra: Extra,
) -> Result {
    let shape = Shape::new([x, y, z], [width, height, depth], lds.into());
    launch(device, &by_handle(function)?, shape, parameters, Some(extra), stream)
        .map_err(|error| error.renamed(Code::INVALID_CONFIGURATION, Code::INVALID_VALUE))
}

#[rustfmt::skip]
pub fn module_cooperative(
    device: DeviceRef, function: Handle, x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32, lds: u32,
    stream: Handle, parameters: Parameters,
) -> Result {
    let shape = cooperative(Shape::new([x, y, z], [width, height, depth], lds.into()));
    launch(device, &by_handle(function)?, shape, parameters, None, stream)
}

/// Here the grid counts work-items, so the last workgroup of a row can be partial.
#[rustfmt::skip]
pub fn module_items(
    device: DeviceRef, function: Handle, x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32, lds: u64,
    stream: Handle, parameters: Parameters, extra: Extra, start: Handle, stop: Handle,
) -> Result {
    let shape = Shape { items: [x, y, z].map(u64::from), ..Shape::new([0; 3], [width, height, depth], lds) };
    timed(device, start, stop, stream, || launch(device, &by_handle(function)?, shape, parameters, Some(extra), stream))
}

/// `hipLaunchAttribute`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Attribute {
    id: u32,
    value: [u64; 8],
}

/// `hipLaunchConfig_t` if `Size` is `u64`, and `HIP_LAUNCH_CONFIG` if it is `u32`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Config<Size> {
    grid: Dim3,
    block: Dim3,
    lds: Size,
    stream: Handle,
    attributes: In<Attribute>,
    attribute_count: u32,
}

impl<Size: Into<u64> + Copy> Config<Size> {
    fn shape(&self) -> Result<Shape> {
        const COOPERATIVE: u32 = 2;
        const CLUSTER: u32 = 4;
        const PRIORITY: u32 = 8;
        let mut shape = Shape::new(self.grid.0, self.block.0, self.lds.into());
        for index in 0..self.attribute_count as usize {
            // SAFETY: the array is as long as the count says.
            match unsafe { self.attributes.at(index)? } {
                Attribute { id: COOPERATIVE, value } => shape.cooperative = value[0] as u32 != 0,
                Attribute { id: CLUSTER, value: [x_and_y, z, ..] } => {
                    shape.cluster = Some([x_and_y, x_and_y >> 32, z].map(|size| size as u32));
                }
                Attribute { id: PRIORITY, .. } => {}
                Attribute { id, .. } => return Err(not_supported(&format!("with attribute {id}"))),
            }
        }
        Ok(shape)
    }
}

pub fn kernel_configured(device: DeviceRef, config: In<Config<u64>>, stub: Address, parameters: Parameters) -> Result {
    let config = config.get()?;
    launch(device, &on_stream(device, stub, config.stream)?, config.shape()?, parameters, None, config.stream)
}

pub fn module_configured(
    device: DeviceRef,
    config: In<Config<u32>>,
    function: Handle,
    parameters: Parameters,
    extra: Extra,
) -> Result {
    let config = config.get()?;
    launch(device, &by_handle(function)?, config.shape()?, parameters, Some(extra), config.stream)
}

/// What stands between `<<<` and `>>>`, until the kernel's stub takes it.
struct Pending {
    thread: libc::pthread_t,
    grid: Dim3,
    block: Dim3,
    lds: u64,
    stream: Handle,
    arguments: Vec<u8>,
}

/// Not thread-local, because destructors launch kernels after thread-local storage is gone.
static PENDING: Mutex<Vec<Pending>> = Mutex::new(Vec::new());

fn take_pending() -> Result<Pending> {
    let mut pending = lock(&PENDING);
    let latest = pending.iter().rposition(|entry| entry.thread == this_thread());
    Ok(pending.remove(latest.ok_or(Code::MISSING_CONFIGURATION)?))
}

pub fn push_configuration(grid: Dim3, block: Dim3, lds: u64, stream: Handle) -> Result {
    lock(&PENDING).push(Pending { thread: this_thread(), grid, block, lds, stream, arguments: Vec::new() });
    Ok(())
}

pub fn pop_configuration(grid: Out<Dim3>, block: Out<Dim3>, lds: Out<u64>, stream: Out<Handle>) -> Result {
    let pending = take_pending()?;
    grid.set(pending.grid)?;
    block.set(pending.block)?;
    lds.set(pending.lds)?;
    stream.set(pending.stream)
}

pub fn setup_argument(value: In<u8>, size: usize, offset: usize) -> Result {
    let end = offset.checked_add(size).filter(|&end| end <= wavetank_device::MAX_KERNARG_SIZE as usize);
    let end = end.ok_or(Code::INVALID_VALUE)?;
    // SAFETY: the value is as large as `size` says.
    let value = unsafe { value.bytes(size)? };
    let mut pending = take_pending()?;
    pending.arguments.resize(end.max(pending.arguments.len()), 0);
    pending.arguments[offset..end].copy_from_slice(value);
    lock(&PENDING).push(pending);
    Ok(())
}

pub fn by_pointer(device: DeviceRef, stub: Address) -> Result {
    let Pending { grid, block, lds, stream, arguments, .. } = take_pending()?;
    let function = on_stream(device, stub, stream)?;
    submit(
        device,
        stream::find(device, stream)?,
        &function,
        Shape::new(grid.0, block.0, lds),
        Arguments::Packed(&arguments),
        None,
    )
}
