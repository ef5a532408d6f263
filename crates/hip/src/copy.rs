//! Copies. Every form becomes one of a three-dimensional box.

use wavetank_device::{Kind, Layout, MemoryKind, Place, Scope, Transfer, Variable, Work};

use crate::{
    caller, context,
    error::{Code, Result, require},
    fatbin,
    graph::{action::Action, capture, restrictions},
    pointer,
    runtime::{DeviceRef, not_supported},
    stream,
    types::{Address, Extent, Handle, In, Pitched},
};

const HOST_TO_HOST: u32 = 0;
const HOST_TO_DEVICE: u32 = 1;
const DEVICE_TO_HOST: u32 = 2;
const DEVICE_TO_DEVICE: u32 = 3;
pub const INFERRED: u32 = 4;
const DEVICE_TO_DEVICE_BY_DMA: u32 = 1024;

/// Which stream a transfer goes to, and whether the call waits for it.
#[derive(Clone, Copy)]
pub enum Order {
    /// The null stream. As in HIP, the call waits unless the host cannot see the memory.
    Default,
    Wait(Handle),
    Async(Handle),
    /// Like `Async`, for the calls that AMD's runtime does not capture.
    Uncaptured(Handle),
}

impl Order {
    /// Applies the rules of stream capture, which come before any other check.
    pub fn check(self, device: DeviceRef) -> Result {
        match self {
            Self::Default => restrictions::check_blocking_transfer(),
            Self::Wait(stream) => stream::find_for_wait(device, stream).map(drop),
            Self::Async(_) => Ok(()),
            Self::Uncaptured(stream) => restrictions::warn_if_left_out(stream::find(device, stream)?.id),
        }
    }
}

/// `direction` is a copy's `hipMemcpyKind`.
pub fn enqueue(device: DeviceRef, transfer: Transfer, direction: Option<u32>, order: Order) -> Result {
    let stream = match order {
        Order::Default => stream::find(device, 0)?,
        Order::Wait(stream) | Order::Async(stream) | Order::Uncaptured(stream) => stream::find_live(device, stream)?,
    };
    let must_wait = match order {
        Order::Default => {
            transfer.kinds().any(|kind| !kind.is_some_and(MemoryKind::is_on_device))
                || transfer.allocations().any(|allocation| pointer::has_synchronous_transfers(allocation))
        }
        Order::Wait(_) => true,
        // The caller may reuse pageable memory as soon as the call returns.
        Order::Async(_) | Order::Uncaptured(_) => transfer.kinds().any(|kind| kind.is_none()),
    };
    let node = || Ok(Action::Transfer { transfer: transfer.clone(), direction });
    if matches!(order, Order::Async(_)) && capture::add(stream.id, node)? {
        return Ok(());
    }
    if let Some(absent) = transfer.allocations().find(|used| used.is_retired() && device.is_planned(used)) {
        let action = "a copy or a fill uses a graph's memory while that is not allocated";
        let fix = "use it after the graph's launch, and before it is freed";
        device.report_misuse(Kind::UseAfterFree, action, fix, absent.address, caller::native());
        return Err(Code::INVALID_VALUE.because(action));
    }
    let task = stream.submit(Work::Transfer(transfer))?;
    if must_wait { Ok(stream.device.wait(Scope::Task(task))?) } else { Ok(()) }
}

/// Where a box lies: in an allocation, which must hold all of it, or else in the program's own memory.
pub fn place(device: DeviceRef, layout: Layout, extent: [u64; 3], must_be_allocated: bool) -> Result<Place> {
    let [width, height, depth] = extent;
    let rows_overlap = height > 1 && layout.pitch < width;
    if rows_overlap || depth > 1 && layout.slice < layout.span([width, height, 1])? {
        return Err(Code::INVALID_PITCH.into());
    }
    let placed = device.place(layout, extent).inspect_err(|_| {
        let fix = "check the size, which counts bytes";
        device.report_misuse(
            Kind::OutOfRange,
            "a copy or a fill overruns its buffer",
            fix,
            layout.address,
            caller::native(),
        );
    });
    if let Some(place) = placed? {
        return Ok(place);
    }
    if must_be_allocated || !pointer::is_host_memory(device, layout.address, layout.span(extent)?) {
        if device.was_freed(layout.address) {
            let action = "a copy or a fill uses a buffer that has been freed";
            device.report_misuse(Kind::UseAfterFree, action, "free it later", layout.address, caller::native());
        }
        let what = if must_be_allocated { "in any allocation" } else { "valid memory" };
        return Err(Code::INVALID_VALUE.because(format!("{:#x} is not {what}", layout.address)));
    }
    // SAFETY: HIP's contract says that the box is valid during the call, and `enqueue` waits for such a place.
    // A graph's node needs it whenever the graph runs.
    Ok(unsafe { Place::pageable(layout, extent) })
}

/// The same for a box that is to be written.
pub fn destination(device: DeviceRef, layout: Layout, extent: [u64; 3], must_be_allocated: bool) -> Result<Place> {
    let place = place(device, layout, extent, must_be_allocated)?;
    // The host may write a module's constants, which kernels may not.
    if place.allocations().any(|found| found.kind == MemoryKind::Mapped && !found.is_writable()) {
        return Err(Code::INVALID_VALUE.because(format!("{:#x} is mapped for reading only", layout.address)));
    }
    Ok(place)
}

/// A copy, in whichever form the program described it.
#[derive(Clone, Copy)]
pub struct Request {
    pub to: Layout,
    pub from: Layout,
    pub extent: [u64; 3],
    /// A `hipMemcpyKind`.
    pub kind: u32,
}

impl Request {
    pub fn linear(to: Address, from: Address, size: u64, kind: u32) -> Self {
        Self { to: Layout::linear(to), from: Layout::linear(from), extent: [size, 1, 1], kind }
    }

    /// `None` if there is nothing to copy.
    pub fn transfer(self, device: DeviceRef) -> Result<Option<Transfer>> {
        let Self { to, from, extent, kind } = self;
        let is_allocated = |side: Layout| device.find_or_planned(side.address).is_some();
        let (to_device, from_device) = match kind {
            HOST_TO_HOST | INFERRED => (false, false),
            // AMD's runtime goes by the pointers, so programs get away with swapping these two.
            HOST_TO_DEVICE => (!is_allocated(from), false),
            DEVICE_TO_HOST => (false, !is_allocated(to)),
            DEVICE_TO_DEVICE | DEVICE_TO_DEVICE_BY_DMA => (true, true),
            _ => return Err(Code::INVALID_DIRECTION.into()),
        };
        if extent.contains(&0) {
            return Ok(None);
        }
        Ok(Some(Transfer::copy(destination(device, to, extent, to_device)?, place(device, from, extent, from_device)?)))
    }
}

pub fn copy(device: DeviceRef, request: Request, order: Order) -> Result {
    order.check(device)?;
    request.transfer(device)?.map_or(Ok(()), |transfer| enqueue(device, transfer, Some(request.kind), order))
}

pub fn memcpy(device: DeviceRef, to: Address, from: Address, size: u64, kind: u32) -> Result {
    copy(device, Request::linear(to, from, size, kind), Order::Default)
}

pub fn memcpy_async(device: DeviceRef, to: Address, from: Address, size: u64, kind: u32, stream: Handle) -> Result {
    copy(device, Request::linear(to, from, size, kind), Order::Async(stream))
}

pub fn with_stream(device: DeviceRef, to: Address, from: Address, size: u64, kind: u32, stream: Handle) -> Result {
    copy(device, Request::linear(to, from, size, kind), Order::Wait(stream))
}

/// `hipMemcpyHtoD` and its kin.
pub fn directed<const KIND: u32>(device: DeviceRef, to: Address, from: Address, size: u64) -> Result {
    memcpy(device, to, from, size, KIND)
}

pub fn directed_async<const KIND: u32>(
    device: DeviceRef,
    to: Address,
    from: Address,
    size: u64,
    stream: Handle,
) -> Result {
    memcpy_async(device, to, from, size, KIND, stream)
}

pub fn peer(device: DeviceRef, to: Address, to_ordinal: i32, from: Address, from_ordinal: i32, size: u64) -> Result {
    Order::Default.check(device)?;
    peer_async(device, to, to_ordinal, from, from_ordinal, size, 0)
}

pub fn peer_async(
    device: DeviceRef,
    to: Address,
    to_ordinal: i32,
    from: Address,
    from_ordinal: i32,
    size: u64,
    stream: Handle,
) -> Result {
    context::check_device(to_ordinal)?;
    context::check_device(from_ordinal)?;
    copy(device, Request::linear(to, from, size, DEVICE_TO_DEVICE), Order::Uncaptured(stream))
}

pub fn within(device: DeviceRef, symbol: Address, offset: u64, size: u64) -> Result<Address> {
    let Variable { address, size: whole } = fatbin::variable(device, symbol)?;
    if offset.checked_add(size).is_none_or(|end| end > whole) {
        return Err(Code::INVALID_VALUE.because(format!("{size} bytes at {offset} overrun a {whole}-byte variable")));
    }
    Ok(address + offset)
}

/// A symbol is on the device, whatever the pointers say.
fn other_than(wrong: u32, kind: u32) -> Result<u32> {
    if kind == wrong || kind == HOST_TO_HOST { Err(Code::INVALID_DIRECTION.into()) } else { Ok(kind) }
}

pub fn to_symbol(device: DeviceRef, symbol: Address, from: Address, size: u64, offset: u64, kind: u32) -> Result {
    memcpy(device, within(device, symbol, offset, size)?, from, size, other_than(DEVICE_TO_HOST, kind)?)
}

pub fn to_symbol_async(
    device: DeviceRef,
    symbol: Address,
    from: Address,
    size: u64,
    offset: u64,
    kind: u32,
    stream: Handle,
) -> Result {
    memcpy_async(device, within(device, symbol, offset, size)?, from, size, other_than(DEVICE_TO_HOST, kind)?, stream)
}

pub fn from_symbol(device: DeviceRef, to: Address, symbol: Address, size: u64, offset: u64, kind: u32) -> Result {
    memcpy(device, to, within(device, symbol, offset, size)?, size, other_than(HOST_TO_DEVICE, kind)?)
}

pub fn from_symbol_async(
    device: DeviceRef,
    to: Address,
    symbol: Address,
    size: u64,
    offset: u64,
    kind: u32,
    stream: Handle,
) -> Result {
    memcpy_async(device, to, within(device, symbol, offset, size)?, size, other_than(HOST_TO_DEVICE, kind)?, stream)
}

pub fn rows(
    device: DeviceRef,
    to: Address,
    to_pitch: u64,
    from: Address,
    from_pitch: u64,
    width: u64,
    height: u64,
    kind: u32,
) -> Result {
    let to = Layout::rows(to, to_pitch);
    let from = Layout::rows(from, from_pitch);
    copy(device, Request { to, from, extent: [width, height, 1], kind }, Order::Default)
}

pub fn rows_async(
    device: DeviceRef,
    to: Address,
    to_pitch: u64,
    from: Address,
    from_pitch: u64,
    width: u64,
    height: u64,
    kind: u32,
    stream: Handle,
) -> Result {
    let to = Layout::rows(to, to_pitch);
    let from = Layout::rows(from, from_pitch);
    copy(device, Request { to, from, extent: [width, height, 1], kind }, Order::Async(stream))
}

/// The box that starts at `corner` of a pitched block.
pub fn corner_of(block: Pitched, Extent(corner): Extent) -> Result<Layout> {
    let whole = Layout { address: block.address, pitch: block.pitch, slice: block.pitch.saturating_mul(block.height) };
    let offset = whole.offset(corner).and_then(|offset| offset.checked_add(block.address));
    Ok(Layout { address: offset.ok_or(Code::INVALID_VALUE)?, ..whole })
}

/// One of HIP's three structures that describe a copy.
pub trait Description: Copy {
    fn request(self) -> Result<Request>;
}

pub fn described<D: Description>(device: DeviceRef, description: In<D>) -> Result {
    copy(device, description.get()?.request()?, Order::Default)
}

/// Unlike `hipMemcpyParam2D`, AMD's runtime allows this one during a capture.
pub fn unaligned_rows(device: DeviceRef, description: In<Driver2D>) -> Result {
    copy(device, description.get()?.request()?, Order::Wait(0))
}

pub fn described_async<D: Description>(device: DeviceRef, description: In<D>, stream: Handle) -> Result {
    copy(device, description.get()?.request()?, Order::Async(stream))
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Block {
    array: Handle,
    corner: Extent,
    memory: Pitched,
}

/// `hipMemcpy3DParms`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Runtime3D {
    from: Block,
    to: Block,
    extent: Extent,
    kind: u32,
}

/// The least block that starts with a box.
fn pitched(place: &Place) -> Pitched {
    let [width, rows, _] = place.extent();
    let Layout { address, pitch, slice } = place.layout();
    let pitch = width.max(pitch);
    Pitched { address, pitch, width, height: rows.max(slice / pitch) }
}

impl Runtime3D {
    pub fn between(to: &Place, from: &Place, kind: u32) -> Self {
        let block = |place| Block { array: 0, corner: Extent([0; 3]), memory: pitched(place) };
        Self { from: block(from), to: block(to), extent: Extent(to.extent()), kind }
    }
}

impl Block {
    pub fn layout(self) -> Result<Layout> {
        if self.array == 0 { corner_of(self.memory, self.corner) } else { Err(not_supported("for an array")) }
    }
}

impl Description for Runtime3D {
    fn request(self) -> Result<Request> {
        Ok(Request { to: self.to.layout()?, from: self.from.layout()?, extent: self.extent.0, kind: self.kind })
    }
}

/// The middle of each half of `hip_Memcpy2D` and `HIP_MEMCPY3D`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Typed {
    memory_type: u32,
    on_host: Address,
    on_device: Address,
    array: Handle,
    pitch: u64,
}

impl Typed {
    fn layout(self, height: u64, corner: [u64; 3]) -> Result<Layout> {
        const ARRAY: u32 = 10;
        const UNIFIED: u32 = 11;
        let address = match self.memory_type {
            pointer::HOST => self.on_host,
            pointer::DEVICE | pointer::MANAGED | UNIFIED => self.on_device,
            ARRAY if self.array != 0 => return Err(not_supported("for an array")),
            _ => return Err(Code::INVALID_VALUE.into()),
        };
        require(address != 0)?;
        corner_of(Pitched { address, pitch: self.pitch, width: 0, height }, Extent(corner))
    }
}

/// `hip_Memcpy2D`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Driver2D {
    from: Half2D,
    to: Half2D,
    width: u64,
    height: u64,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Half2D {
    corner: [u64; 2],
    memory: Typed,
}

impl Description for Driver2D {
    fn request(self) -> Result<Request> {
        let [from, to] = [self.from, self.to].map(|Half2D { corner: [x, y], memory }| memory.layout(0, [x, y, 0]));
        Ok(Request { to: to?, from: from?, extent: [self.width, self.height, 1], kind: INFERRED })
    }
}

/// `HIP_MEMCPY3D`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Driver3D {
    from: Half3D,
    to: Half3D,
    extent: [u64; 3],
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Half3D {
    corner: [u64; 3],
    level: u64,
    memory: Typed,
    height: u64,
}

impl Driver3D {
    pub fn between(to: &Place, from: &Place) -> Self {
        let half = |place: &Place| {
            let Pitched { address, pitch, height, .. } = pitched(place);
            let is_on_device = place.allocation().is_some_and(|found| found.kind.is_on_device());
            let memory = match is_on_device {
                true => Typed { memory_type: pointer::DEVICE, on_host: 0, on_device: address, array: 0, pitch },
                false => Typed { memory_type: pointer::HOST, on_host: address, on_device: 0, array: 0, pitch },
            };
            Half3D { corner: [0; 3], level: 0, memory, height }
        };
        Self { from: half(from), to: half(to), extent: to.extent() }
    }
}

impl Description for Driver3D {
    fn request(self) -> Result<Request> {
        // A block with no height is as high as the box.
        let height = |half: Half3D| if half.height == 0 { self.extent[1] } else { half.height };
        let [from, to] = [self.from, self.to].map(|half| half.memory.layout(height(half), half.corner));
        Ok(Request { to: to?, from: from?, extent: self.extent, kind: INFERRED })
    }
}
