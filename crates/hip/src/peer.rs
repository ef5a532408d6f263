//! One device's access to another's memory. Each pair has a link of its own, as in a node of Instinct GPUs.

use crate::{
    error::{Code, Result, require},
    runtime::{DeviceRef, device_at, ordinal_of},
    types::Out,
};

/// `HSA_AMD_LINK_INFO_TYPE_XGMI`.
const XGMI: u32 = 4;

/// A device is not its own peer.
fn peer_of(ordinal: i32, peer: i32) -> Result<DeviceRef> {
    device_at(ordinal)?;
    if ordinal == peer { Err(Code::INVALID_DEVICE.into()) } else { device_at(peer) }
}

pub fn can_access(out: Out<i32>, ordinal: i32, peer: i32) -> Result {
    out.check()?;
    device_at(ordinal)?;
    device_at(peer)?;
    out.set((ordinal != peer).into())
}

pub fn enable(device: DeviceRef, peer: i32, flags: u32) -> Result {
    require(flags == 0)?;
    let is_new = device.set_access_to(peer_of(ordinal_of(device), peer)?, true);
    if is_new { Ok(()) } else { Err(Code::PEER_ALREADY_ENABLED.into()) }
}

pub fn disable(device: DeviceRef, peer: i32) -> Result {
    let had_access = device.set_access_to(peer_of(ordinal_of(device), peer)?, false);
    if had_access { Ok(()) } else { Err(Code::PEER_NOT_ENABLED.into()) }
}

pub fn attribute(out: Out<i32>, attribute: u32, ordinal: i32, peer: i32) -> Result {
    // `hipDeviceP2PAttr`.
    const PERFORMANCE_RANK: u32 = 0;
    const HAS_ACCESS: u32 = 1;
    const HAS_ATOMICS: u32 = 2;
    const HAS_ARRAYS: u32 = 3;
    out.check()?;
    peer_of(ordinal, peer)?;
    match attribute {
        PERFORMANCE_RANK => out.set(XGMI as i32),
        HAS_ACCESS | HAS_ATOMICS => out.set(1),
        HAS_ARRAYS => out.set(0),
        _ => Err(Code::INVALID_VALUE.into()),
    }
}

pub fn link_type(ordinal: i32, peer: i32, kind: Out<u32>, hops: Out<u32>) -> Result {
    kind.check()?;
    hops.check()?;
    require(ordinal != peer && ordinal >= 0 && peer >= 0)?;
    peer_of(ordinal, peer)?;
    kind.set(XGMI)?;
    hops.set(1)
}
