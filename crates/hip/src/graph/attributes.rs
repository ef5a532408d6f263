//! The attributes of a kernel node. Only `cooperative` changes what a launch does.

use super::{Node, action::Action, graphs};
use crate::{
    error::{Code, Result, require},
    stream::PRIORITIES,
    types::{Address, AnyOut, Handle},
};

// `hipLaunchAttributeID`.
const ACCESS_POLICY: u32 = 1;
const COOPERATIVE: u32 = 2;
const PRIORITY: u32 = 8;

/// `hipAccessPolicyWindow`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct AccessPolicy {
    address: Address,
    on_hit: u32,
    hit_ratio: f32,
    on_miss: u32,
    size: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Attributes {
    access_policy: AccessPolicy,
    pub cooperative: i32,
    priority: i32,
}

fn with_attributes<R>(node: Handle, act: impl FnOnce(&mut Attributes) -> Result<R>) -> Result<R> {
    match graphs().node(node)? {
        Node { action: Action::Kernel(_), attributes, .. } => act(attributes),
        _ => Err(Code::INVALID_VALUE.into()),
    }
}

pub fn get(node: Handle, attribute: u32, out: AnyOut) -> Result {
    with_attributes(node, |attributes| match attribute {
        ACCESS_POLICY => out.set_as(attributes.access_policy),
        COOPERATIVE => out.set_as(attributes.cooperative),
        PRIORITY => out.set_as(attributes.priority),
        _ => Err(Code::INVALID_VALUE.into()),
    })
}

pub fn set(node: Handle, attribute: u32, value: AnyOut) -> Result {
    const PERSISTING: u32 = 2;
    with_attributes(node, |attributes| {
        match attribute {
            ACCESS_POLICY => {
                let policy: AccessPolicy = value.cast().get()?;
                // The device says that its largest window has no bytes.
                require((0.0..=1.0).contains(&policy.hit_ratio) && policy.on_miss != PERSISTING && policy.size == 0)?;
                attributes.access_policy = policy;
            }
            COOPERATIVE => attributes.cooperative = value.cast().get()?,
            PRIORITY => {
                let priority = value.cast().get()?;
                require(PRIORITIES.contains(&priority))?;
                attributes.priority = priority;
            }
            _ => return Err(Code::INVALID_VALUE.into()),
        }
        Ok(())
    })
}

pub fn copy(from: Handle, to: Handle) -> Result {
    let copied = with_attributes(from, |attributes| Ok(*attributes))?;
    with_attributes(to, |attributes| {
        *attributes = copied;
        Ok(())
    })
}
