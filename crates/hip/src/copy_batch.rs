//! Batches of copies, and three-dimensional copies between devices.

use wavetank_device::Layout;

use crate::{
    context,
    copy::{Block, Description, INFERRED, Order, Request, copy},
    error::{Result, require},
    runtime::{DeviceRef, not_supported},
    types::{Address, Extent, Handle, In, Location, Out},
};

/// `hipMemcpy3DPeerParms`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Peer3D {
    from: Block,
    from_ordinal: i32,
    to: Block,
    to_ordinal: i32,
    extent: Extent,
}

impl Description for Peer3D {
    fn request(self) -> Result<Request> {
        context::check_device(self.from_ordinal)?;
        context::check_device(self.to_ordinal)?;
        Ok(Request { to: self.to.layout()?, from: self.from.layout()?, extent: self.extent.0, kind: INFERRED })
    }
}

/// `hipMemcpy3DOperand`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Operand {
    kind: u32,
    address: Address,
    /// 0 if rows, or slices, lie side by side.
    row_length: u64,
    layer_height: u64,
    hint: Location,
}

/// `hipMemcpy3DBatchOp`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Batched3D {
    from: Operand,
    to: Operand,
    extent: Extent,
    source_order: u32,
    flags: u32,
}

const _: () = assert!(size_of::<Peer3D>() == 168 && size_of::<Batched3D>() == 112);

impl Description for Batched3D {
    fn request(self) -> Result<Request> {
        const POINTER: u32 = 1;
        let Extent(extent @ [width, height, _]) = self.extent;
        let layout = |Operand { kind, address, row_length, layer_height, .. }| {
            let pitch = if row_length == 0 { width } else { row_length };
            let rows = if layer_height == 0 { height } else { layer_height };
            let layout = Layout { address, pitch, slice: pitch.saturating_mul(rows) };
            if kind == POINTER { Ok(layout) } else { Err(not_supported("for an array")) }
        };
        Ok(Request { to: layout(self.to)?, from: layout(self.from)?, extent, kind: INFERRED })
    }
}

/// Queues each of `count` copies, and says which one failed.
fn each(
    device: DeviceRef,
    count: usize,
    failed: Out<usize>,
    stream: Handle,
    request: impl Fn(usize) -> Result<Request>,
) -> Result {
    require(count > 0)?;
    failed.set_if_wanted(usize::MAX);
    for index in 0..count {
        let queued = request(index).and_then(|request| copy(device, request, Order::Async(stream)));
        queued.inspect_err(|_| failed.set_if_wanted(index))?;
    }
    Ok(())
}

/// The attributes only allow a copy to read its source sooner, or are hints.
#[rustfmt::skip]
pub fn linear(
    device: DeviceRef, to: In<Address>, from: In<Address>, sizes: In<u64>, count: usize,
    _attributes: Address, _attribute_indices: Address, _attribute_count: usize, failed: Out<usize>, stream: Handle,
) -> Result {
    // SAFETY: each array is as long as the count says.
    let request = |index| unsafe { Ok(Request::linear(to.at(index)?, from.at(index)?, sizes.at(index)?, INFERRED)) };
    each(device, count, failed, stream, request)
}

pub fn boxes(
    device: DeviceRef,
    count: usize,
    all: In<Batched3D>,
    failed: Out<usize>,
    flags: u64,
    on: Handle,
) -> Result {
    require(flags == 0)?;
    // SAFETY: the array is as long as the count says.
    each(device, count, failed, on, |index| unsafe { all.at(index) }?.request())
}
