//! A stream's mask of compute units, and its attributes. They change only how fast a GPU is, so they are only recorded.

use std::{collections::BTreeMap, sync::Mutex};

use wavetank_device::StreamId;
use wavetank_system::lock;

use crate::{
    error::{Code, Result, require},
    runtime::DeviceRef,
    stream,
    types::{Handle, In, Out},
};

// `hipLaunchAttributeID`.
const SYNCHRONISATION_POLICY: u32 = 3;
const PRIORITY: u32 = 8;
/// `hipSynchronizationPolicy`, of which the first is the default.
const POLICIES: std::ops::RangeInclusive<i32> = 1..=4;

#[derive(Clone, Default)]
struct Attributes {
    /// Empty for every compute unit.
    mask: Vec<u32>,
    policy: Option<i32>,
}

static ATTRIBUTES: Mutex<BTreeMap<StreamId, Attributes>> = Mutex::new(BTreeMap::new());

fn of(stream: StreamId) -> Attributes {
    lock(&ATTRIBUTES).get(&stream).cloned().unwrap_or_default()
}

pub fn forget(stream: StreamId) {
    lock(&ATTRIBUTES).remove(&stream);
}

pub fn create_with_mask(device: DeviceRef, out: Out<Handle>, length: u32, mask: In<u32>) -> Result {
    require(length > 0)?;
    // SAFETY: the array is as long as the length says.
    let mask = unsafe { mask.all(length as usize)? };
    stream::create(device, out)?;
    lock(&ATTRIBUTES).insert(stream::find(device, out.get()?)?.id, Attributes { mask, policy: None });
    Ok(())
}

pub fn mask(device: DeviceRef, handle: Handle, room: u32, out: Out<u32>) -> Result {
    let stream = stream::find(device, handle)?;
    let units = stream.device.config().compute_units();
    let length = units.div_ceil(u32::BITS);
    out.check()?;
    require(room >= length)?;
    let all = (0..length).map(|index| u32::MAX >> u32::BITS.saturating_sub(units - index * u32::BITS));
    let given = of(stream.id).mask.into_iter().chain(std::iter::repeat(0));
    let chosen: Vec<_> = all.clone().zip(given).map(|(all, given)| all & given).collect();
    // A mask with no unit stands for all of them.
    let words = if chosen.iter().all(|&word| word == 0) { all.collect() } else { chosen };
    // SAFETY: the array has `room` elements.
    words.into_iter().enumerate().try_for_each(|(index, word)| unsafe { out.at(index) }.set(word))
}

pub fn get(device: DeviceRef, handle: Handle, attribute: u32, out: Out<i32>) -> Result {
    match attribute {
        SYNCHRONISATION_POLICY => out.set(of(stream::find(device, handle)?.id).policy.unwrap_or(*POLICIES.start())),
        PRIORITY => stream::priority(device, handle, out),
        _ => Err(Code::INVALID_VALUE.into()),
    }
}

pub fn set(device: DeviceRef, handle: Handle, attribute: u32, value: In<i32>) -> Result {
    let stream = stream::find(device, handle)?;
    let policy = value.get()?;
    require(attribute == SYNCHRONISATION_POLICY && POLICIES.contains(&policy))?;
    lock(&ATTRIBUTES).entry(stream.id).or_default().policy = Some(policy);
    Ok(())
}

pub fn copy(device: DeviceRef, to: Handle, from: Handle) -> Result {
    let policy = of(stream::find(device, from)?.id).policy;
    lock(&ATTRIBUTES).entry(stream::find(device, to)?.id).or_default().policy = policy;
    Ok(())
}
