//! The calls that add a node of each type, and that read or change what it does.

use std::sync::Arc;

use wavetank_device::{Layout, Shape};

use super::{
    action::{Action, Batch, HostCall},
    exec, graphs, handles,
};
use crate::{
    copy::{self, Description, Driver3D, Request, Runtime3D},
    error::{Code, Result, require},
    event::EVENTS,
    fill,
    function::by_stub,
    launch,
    runtime::DeviceRef,
    stream_value::{Batched, LARGEST_BATCH},
    types::{Address, Dim3, Handle, In, Out},
};

/// An argument that says what a node does.
pub trait Source: Copy {
    fn action(self, device: DeviceRef) -> Result<Action>;
}

/// What a node's action can be read back as, if it is of that type.
pub trait Query: Sized {
    fn of(action: &Action) -> Option<Self>;
}

pub fn add<S: Source>(
    device: DeviceRef,
    out: Out<Handle>,
    graph: Handle,
    parents: In<Handle>,
    count: usize,
    source: S,
) -> Result {
    out.check()?;
    let parents = handles(parents, count)?;
    let action = source.action(device)?;
    out.set(graphs().add(graph, &parents, action)?)
}

pub fn add_empty(device: DeviceRef, out: Out<Handle>, graph: Handle, parents: In<Handle>, count: usize) -> Result {
    add(device, out, graph, parents, count, ())
}

pub fn set<S: Source>(device: DeviceRef, node: Handle, source: S) -> Result {
    let action = source.action(device)?;
    let mut all = graphs();
    if let (Action::Child(old), Action::Child(new)) = (all.node(node)?.action.clone(), &action) {
        all.node(node)?.action = Action::Child(all.duplicate(*new)?);
        return all.destroy(old);
    }
    replace(&mut all.node(node)?.action, action)
}

pub fn set_in_exec<S: Source>(device: DeviceRef, exec: Handle, node: Handle, source: S) -> Result {
    let action = source.action(device)?;
    exec::change_step(exec, node, |step| {
        require(step.action.direction() == action.direction())?;
        replace(&mut step.action, action)
    })
}

pub fn get<Q: Query>(node: Handle, out: Out<Q>) -> Result {
    out.set(Q::of(&graphs().node(node)?.action).ok_or(Code::INVALID_VALUE)?)
}

fn replace(old: &mut Action, new: Action) -> Result {
    require(old.node_type() == new.node_type())?;
    *old = new;
    Ok(())
}

impl Source for () {
    fn action(self, _device: DeviceRef) -> Result<Action> {
        Ok(Action::Empty)
    }
}

/// `hipKernelNodeParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Kernel {
    block: Dim3,
    extra: In<In<u8>>,
    function: Address,
    grid: Dim3,
    parameters: In<In<u8>>,
    lds: u32,
}

impl Source for In<Kernel> {
    fn action(self, device: DeviceRef) -> Result<Action> {
        let Kernel { block, extra, function: name, grid, parameters, lds } = self.get()?;
        let function = by_stub(device, name)?;
        let shape = Shape::new(grid.0, block.0, lds.into());
        launch::with_arguments(&function, parameters, Some(extra), |arguments| {
            Action::kernel(name, &function, shape, arguments)
        })
    }
}

impl Query for Kernel {
    fn of(action: &Action) -> Option<Self> {
        let Action::Kernel(call) = action else { return None };
        let Shape { items, group, dynamic_lds, .. } = call.shape;
        Some(Self {
            block: Dim3(group),
            extra: In::for_caller(std::ptr::null()),
            function: call.name,
            grid: Dim3([0, 1, 2].map(|axis| items[axis].div_ceil(group[axis].into()) as u32)),
            parameters: In::for_caller(call.pointers.as_ptr().cast()),
            lds: dynamic_lds as u32,
        })
    }
}

/// `hipMemsetParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Fill {
    to: Address,
    element_size: u32,
    height: u64,
    pitch: u64,
    value: u32,
    width: u64,
}

impl Source for In<Fill> {
    fn action(self, device: DeviceRef) -> Result<Action> {
        let Fill { to, element_size, height, pitch, value, width } = self.get()?;
        require(matches!(element_size, 1 | 2 | 4))?;
        let pattern = &value.to_le_bytes()[..element_size as usize];
        let transfer = fill::transfer(device, Layout::rows(to, pitch), pattern, [width, height, 1])?;
        Ok(Action::Transfer { transfer: transfer.ok_or(Code::INVALID_VALUE)?, direction: None })
    }
}

impl Query for Fill {
    fn of(action: &Action) -> Option<Self> {
        let Action::Transfer { transfer, .. } = action else { return None };
        let pattern = transfer.pattern()?;
        let layout = transfer.destination().layout();
        let [bytes, height, _] = transfer.destination().extent();
        let value = pattern.iter().rev().fold(0, |value, &byte| value << 8 | u32::from(byte));
        let element_size = pattern.len() as u32;
        let width = bytes / u64::from(element_size);
        Some(Self { to: layout.address, element_size, height, pitch: layout.pitch, value, width })
    }
}

impl Source for Request {
    fn action(self, device: DeviceRef) -> Result<Action> {
        let transfer = self.transfer(device).map_err(|error| error.renamed(Code::INVALID_PITCH, Code::INVALID_VALUE));
        let transfer = transfer?.ok_or(Code::INVALID_VALUE)?;
        Ok(Action::Transfer { transfer, direction: Some(self.kind) })
    }
}

impl<D: Description> Source for In<D> {
    fn action(self, device: DeviceRef) -> Result<Action> {
        self.get()?.request()?.action(device)
    }
}

impl Query for Runtime3D {
    fn of(action: &Action) -> Option<Self> {
        let Action::Transfer { transfer, direction } = action else { return None };
        Some(Self::between(transfer.destination(), transfer.source()?, (*direction)?))
    }
}

impl Query for Driver3D {
    fn of(action: &Action) -> Option<Self> {
        let Action::Transfer { transfer, .. } = action else { return None };
        Some(Self::between(transfer.destination(), transfer.source()?))
    }
}

/// `hipBatchMemOpNodeParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct BatchParameters {
    context: Handle,
    count: u32,
    operations: In<Batched>,
    flags: u32,
}

impl Source for In<BatchParameters> {
    fn action(self, device: DeviceRef) -> Result<Action> {
        let BatchParameters { context, count, operations, flags } = self.get()?;
        require(context != 0 && flags == 0 && (1..=LARGEST_BATCH).contains(&count))?;
        // SAFETY: the array is as long as the count says.
        let given = unsafe { operations.all(count as usize)? };
        let operations = given.iter().map(|batched| batched.operation(device)).collect::<Result<_>>()?;
        Ok(Action::Batch(Arc::new(Batch { given, context, operations })))
    }
}

impl Query for BatchParameters {
    fn of(action: &Action) -> Option<Self> {
        let Action::Batch(batch) = action else { return None };
        let operations = In::for_caller(batch.given.as_ptr());
        Some(Self { context: batch.context, count: batch.given.len() as u32, operations, flags: 0 })
    }
}

/// The symbol is the destination if `TO` is set, and otherwise the source.
fn symbolic<const TO: bool>(
    device: DeviceRef,
    to: Address,
    from: Address,
    size: u64,
    offset: u64,
    kind: u32,
) -> Result<Request> {
    let within = |symbol| copy::within(device, symbol, offset, size);
    Ok(if TO { Request::linear(within(to)?, from, size, kind) } else { Request::linear(to, within(from)?, size, kind) })
}

#[rustfmt::skip]
pub fn add_linear(
    device: DeviceRef, out: Out<Handle>, graph: Handle, parents: In<Handle>, count: usize, to: Address, from: Address, size: u64, kind: u32,
) -> Result {
    add(device, out, graph, parents, count, Request::linear(to, from, size, kind))
}

pub fn set_linear(device: DeviceRef, node: Handle, to: Address, from: Address, size: u64, kind: u32) -> Result {
    require(to != from)?;
    set(device, node, Request::linear(to, from, size, kind))
}

pub fn set_linear_in_exec(
    device: DeviceRef,
    exec: Handle,
    node: Handle,
    to: Address,
    from: Address,
    size: u64,
    kind: u32,
) -> Result {
    require(to != from)?;
    set_in_exec(device, exec, node, Request::linear(to, from, size, kind))
}

#[rustfmt::skip]
pub fn add_symbolic<const TO: bool>(
    device: DeviceRef, out: Out<Handle>, graph: Handle, parents: In<Handle>, count: usize,
    to: Address, from: Address, size: u64, offset: u64, kind: u32,
) -> Result {
    add(device, out, graph, parents, count, symbolic::<TO>(device, to, from, size, offset, kind)?)
}

pub fn set_symbolic<const TO: bool>(
    device: DeviceRef,
    node: Handle,
    to: Address,
    from: Address,
    size: u64,
    at: u64,
    kind: u32,
) -> Result {
    set(device, node, symbolic::<TO>(device, to, from, size, at, kind)?)
}

#[rustfmt::skip]
pub fn set_symbolic_in_exec<const TO: bool>(
    device: DeviceRef, exec: Handle, node: Handle, to: Address, from: Address, size: u64, offset: u64, kind: u32,
) -> Result {
    set_in_exec(device, exec, node, symbolic::<TO>(device, to, from, size, offset, kind)?)
}

impl Source for In<HostCall> {
    fn action(self, _device: DeviceRef) -> Result<Action> {
        Ok(Action::Host(Some(self.get()?).filter(|call| call.function.is_some()).ok_or(Code::INVALID_VALUE)?))
    }
}

impl Query for HostCall {
    fn of(action: &Action) -> Option<Self> {
        if let &Action::Host(call) = action { Some(call) } else { None }
    }
}

/// A handle that stands for a node of one type.
macro_rules! by_handle {
    ($($name:ident: $check:expr;)*) => {$(
        #[repr(transparent)]
        #[derive(Clone, Copy)]
        pub struct $name(Handle);

        impl Source for $name {
            fn action(self, _device: DeviceRef) -> Result<Action> {
                Ok($check(self.0).map(|_| Action::$name(self.0)).map_err(|_| Code::INVALID_VALUE)?)
            }
        }

        impl Query for $name {
            fn of(action: &Action) -> Option<Self> {
                if let &Action::$name(handle) = action { Some(Self(handle)) } else { None }
            }
        }
    )*};
}

by_handle! {
    Child: |graph| graphs().check_members(graph, &[]);
    WaitEvent: |event| EVENTS.get(event);
    RecordEvent: |event| EVENTS.get(event);
}
