//! The calls that take a node of any type, through `hipGraphNodeParams`.

use super::{
    action::{Action, HostCall},
    exec,
    memory::{Freed, Parameters},
    parameters::{self, Child, Fill, Kernel, RecordEvent, Source, WaitEvent},
};
use crate::{
    copy::Runtime3D,
    error::{Code, Result},
    runtime::{DeviceRef, not_supported},
    types::{AnyOut, Handle, In, Out},
};

// `hipGraphNodeType`.
const KERNEL: u32 = 0;
const COPY: u32 = 1;
const FILL: u32 = 2;
const HOST: u32 = 3;
const CHILD: u32 = 4;
const EMPTY: u32 = 5;
const WAIT_EVENT: u32 = 6;
const RECORD_EVENT: u32 = 7;
const SIGNAL_SEMAPHORE: u32 = 8;
const WAIT_SEMAPHORE: u32 = 9;
const ALLOCATE: u32 = 10;
const FREE: u32 = 11;

/// A pointer to a `hipGraphNodeParams`: the type, and after some padding, the parameters of that type.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct AnyNode(AnyOut);

/// How far a node's parameters are from its type. A copy's have as much padding again.
const PADDED_TYPE: usize = 16;

impl AnyNode {
    fn kind(self) -> Result<u32> {
        self.0.cast().get()
    }

    fn at<T>(self, offset: usize) -> Out<T> {
        // SAFETY: the structure has 256 bytes, which hold the parameters of any type.
        unsafe { self.0.cast::<u8>().at(offset).erased().cast() }
    }

    fn parameters<T: Copy>(self) -> In<T> {
        self.at(PADDED_TYPE).as_input()
    }
}

impl Source for AnyNode {
    fn action(self, device: DeviceRef) -> Result<Action> {
        match self.kind()? {
            KERNEL => self.parameters::<Kernel>().action(device),
            COPY => self.at::<Runtime3D>(2 * PADDED_TYPE).as_input().action(device),
            FILL => self.parameters::<Fill>().action(device),
            HOST => self.parameters::<HostCall>().action(device),
            CHILD => self.parameters::<Child>().get()?.action(device),
            EMPTY => Ok(Action::Empty),
            WAIT_EVENT => self.parameters::<WaitEvent>().get()?.action(device),
            RECORD_EVENT => self.parameters::<RecordEvent>().get()?.action(device),
            ALLOCATE => self.at::<Parameters>(PADDED_TYPE).action(device),
            FREE => self.parameters::<Freed>().get()?.action(device),
            SIGNAL_SEMAPHORE | WAIT_SEMAPHORE => Err(not_supported("for an external semaphore")),
            _ => Err(Code::INVALID_VALUE.into()),
        }
    }
}

fn check_changeable(new: AnyNode) -> Result {
    match new.kind()? {
        ALLOCATE | FREE => Err(Code::NOT_SUPPORTED.because("a node that allocates or frees cannot be changed")),
        _ => Ok(()),
    }
}

pub fn set(device: DeviceRef, node: Handle, new: AnyNode) -> Result {
    check_changeable(new)?;
    parameters::set(device, node, new)
}

pub fn set_in_exec(device: DeviceRef, exec: Handle, node: Handle, new: AnyNode) -> Result {
    check_changeable(new)?;
    match new.kind()? {
        CHILD => exec::set_child(exec, node, new.parameters().get()?),
        _ => parameters::set_in_exec(device, exec, node, new),
    }
}
