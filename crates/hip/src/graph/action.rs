//! What a node does. Unlike the device's work, it can be done again and again.

use std::sync::Arc;

use wavetank_device::{
    Allocation, Arguments, Function, Lifetime, Operator, OperatorRun, Origin, Shape, Transfer, Work,
};

use super::memory::Allocating;
use crate::{
    error::Result,
    runtime::{DeviceRef, existing_devices},
    stream_value::{Batched, Operation},
    types::{Address, Handle},
};

#[derive(Clone)]
pub enum Action {
    Kernel(Arc<KernelCall>),
    Transfer {
        transfer: Transfer,
        /// A copy's `hipMemcpyKind`, as the program gave it.
        direction: Option<u32>,
    },
    Host(HostCall),
    /// One of torch's, which `function` computes. The program sees a host node.
    Operator {
        operator: Arc<Operator>,
        function: extern "C" fn(Address),
        data: Address,
    },
    Child(Handle),
    Empty,
    WaitEvent(Handle),
    RecordEvent(Handle),
    Allocate(Arc<Allocating>),
    Free(Arc<Allocation>),
    Batch(Arc<Batch>),
}

/// Waits for values and writes of them, in order.
pub struct Batch {
    /// As the program described them.
    pub given: Vec<Batched>,
    pub context: Handle,
    pub operations: Vec<Operation>,
}

/// `hipHostNodeParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HostCall {
    pub function: Option<extern "C" fn(Address)>,
    pub data: Address,
}

/// A launch with its own copy of the arguments.
pub struct KernelCall {
    /// The stub or the handle that the program named the kernel by.
    pub name: Address,
    pub function: Function,
    pub shape: Shape,
    segment: Vec<u8>,
    /// The address of each argument in the segment.
    pub pointers: Vec<Address>,
}

/// A node's kernel runs on the device that it was added on, whichever stream its graph is launched in.
fn device_of(function: &Function) -> DeviceRef {
    &existing_devices()[function.ordinal()]
}

impl Action {
    pub fn kernel(name: Address, function: &Function, shape: Shape, arguments: Arguments<'_>) -> Result<Self> {
        let segment = device_of(function).lay_out(function, shape, arguments)?;
        let pointers = function
            .info()
            .explicit_arguments()
            .map(|argument| segment.as_ptr() as Address + Address::from(argument.offset));
        let pointers = pointers.collect();
        Ok(Self::Kernel(Arc::new(KernelCall { name, function: function.clone(), shape, segment, pointers })))
    }

    /// Its `hipGraphNodeType`.
    pub fn node_type(&self) -> u32 {
        match self {
            Self::Kernel(_) => 0,
            Self::Transfer { transfer, .. } => 1 + u32::from(transfer.pattern().is_some()),
            Self::Host(_) | Self::Operator { .. } => 3,
            Self::Child(_) => 4,
            Self::Empty => 5,
            Self::WaitEvent(_) => 6,
            Self::RecordEvent(_) => 7,
            Self::Allocate(_) => 10,
            Self::Free(_) => 11,
            Self::Batch(_) => 14,
        }
    }

    /// A copy's `hipMemcpyKind`, which cannot change once its graph is instantiated.
    pub fn direction(&self) -> Option<u32> {
        if let Self::Transfer { direction, .. } = self { *direction } else { None }
    }

    /// The GPU that a kernel runs on, which cannot change either.
    pub fn gpu(&self) -> Option<usize> {
        if let Self::Kernel(call) = self { Some(call.function.ordinal()) } else { None }
    }

    pub fn manages_memory(&self) -> bool {
        matches!(self, Self::Allocate(_) | Self::Free(_))
    }

    /// What it does, in order. There is at least one. Anything to do with events is left to the caller.
    pub fn works(&self, origin: &Origin, is_cooperative: bool) -> Result<Vec<Work>> {
        Ok(vec![match self {
            Self::Kernel(call) => {
                let shape = Shape { cooperative: call.shape.cooperative || is_cooperative, ..call.shape };
                let arguments = Arguments::Packed(&call.segment);
                Work::Launch(device_of(&call.function).prepare(&call.function, shape, arguments, origin.clone())?)
            }
            Self::Transfer { transfer, .. } => Work::Transfer(transfer.clone()),
            &Self::Host(HostCall { function: Some(function), data }) => Work::Host(Box::new(move || function(data))),
            &Self::Operator { ref operator, function, data } => {
                Work::Operator(operator.clone(), OperatorRun::Call(Box::new(move || function(data))))
            }
            Self::Allocate(node) => Work::Lifetime(Lifetime::Begins, node.allocation.clone()),
            Self::Free(allocation) => Work::Lifetime(Lifetime::Ends, allocation.clone()),
            Self::Batch(batch) => return Ok(batch.operations.iter().map(Operation::work).collect()),
            _ => Work::Marker(None),
        }])
    }
}
