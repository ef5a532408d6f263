//! What a node does. Unlike the device's work, it can be done again and again.

use std::sync::Arc;

use wavetank_device::{Arguments, Function, Operator, OperatorRun, Origin, Shape, Transfer, Work};

use crate::{
    error::{Code, Result},
    runtime::DeviceRef,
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

impl Action {
    pub fn kernel(
        device: DeviceRef,
        name: Address,
        function: &Function,
        shape: Shape,
        arguments: Arguments<'_>,
    ) -> Result<Self> {
        let segment = device.lay_out(function, shape, arguments)?;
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
        }
    }

    /// A copy's `hipMemcpyKind`, which cannot change once its graph is instantiated.
    pub fn direction(&self) -> Option<u32> {
        if let Self::Transfer { direction, .. } = self { *direction } else { None }
    }

    /// Anything to do with events is left to the caller.
    pub fn work(&self, device: DeviceRef, origin: &Origin) -> Result<Work> {
        Ok(match self {
            Self::Kernel(call) => {
                let arguments = Arguments::Packed(&call.segment);
                Work::Launch(device.prepare(&call.function, call.shape, arguments, origin.clone())?)
            }
            Self::Transfer { transfer, .. } => {
                let mut used = transfer
                    .source()
                    .into_iter()
                    .chain([transfer.destination()])
                    .filter_map(|place| place.allocation());
                if let Some(freed) = used.find(|used| device.find(used.address).is_none_or(|found| found.id != used.id))
                {
                    let cause = format!("a node uses the buffer at {:#x}, which has been freed", freed.address);
                    return Err(Code::INVALID_VALUE.because(cause));
                }
                Work::Transfer(transfer.clone())
            }
            &Self::Host(HostCall { function: Some(function), data }) => Work::Host(Box::new(move || function(data))),
            &Self::Operator { ref operator, function, data } => {
                Work::Operator(operator.clone(), OperatorRun::Call(Box::new(move || function(data))))
            }
            _ => Work::Marker(None),
        })
    }
}
