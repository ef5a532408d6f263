//! Advice on managed memory, and prefetching. Pages have one home here, so both are only recorded, to be read back.

use std::{collections::BTreeMap, ops::Range, sync::Mutex};

use wavetank_device::{Allocation, MemoryKind};
use wavetank_system::lock;

use crate::{
    error::{Code, Result, require},
    graph::restrictions,
    pointer,
    runtime::{DeviceRef, device_at},
    stream,
    types::{Address, AnyOut, Handle, In, Location},
};

const PAGE: u64 = 4096;
/// What stands for a device's ordinal to mean the host.
const HOST: i32 = -1;
/// The same for no place, or for pages that differ.
const NOWHERE: i32 = -2;

/// What has been said of a page.
#[derive(Clone, Copy)]
struct Page {
    is_read_mostly: bool,
    is_coarse: bool,
    preferred: i32,
    prefetched_to: i32,
    /// A bit for the host, and then one for each device.
    accessed_by: u16,
}

/// By the address of their allocation.
static PAGES: Mutex<BTreeMap<Address, Vec<Page>>> = Mutex::new(BTreeMap::new());

pub fn forget(allocation: &Allocation) {
    lock(&PAGES).remove(&allocation.address);
}

/// Runs `act` on the pages of a range. Memory that HIP has not allocated has none.
fn with_pages<R>(device: DeviceRef, address: Address, size: u64, act: impl FnOnce(&mut [Page]) -> R) -> Result<R> {
    require(size > 0)?;
    let Some(found) = device.find(address) else {
        require(pointer::is_host_memory(device, address, size))?;
        return Ok(act(&mut []));
    };
    let offset = address - found.address;
    require(found.host(offset, size).is_some())?;
    let is_coarse = found.kind.is_on_device() && found.flags == 0;
    let blank = Page { is_read_mostly: false, is_coarse, preferred: NOWHERE, prefetched_to: NOWHERE, accessed_by: 0 };
    let mut all = lock(&PAGES);
    let pages = all.entry(found.address).or_default();
    let range: Range<usize> = (offset / PAGE) as usize..(offset + size).div_ceil(PAGE) as usize;
    pages.resize(pages.len().max(range.end), blank);
    Ok(act(&mut pages[range]))
}

fn check_place(ordinal: i32) -> Result {
    if ordinal == HOST { Ok(()) } else { device_at(ordinal).map(drop) }
}

fn place_of(location: Location) -> Result<i32> {
    const LAST_KIND_OF_HOST: u32 = 4;
    match location.kind {
        Location::DEVICE => device_at(location.ordinal).map(|_| location.ordinal),
        Location::HOST..=LAST_KIND_OF_HOST => Ok(HOST),
        _ => Err(Code::INVALID_VALUE.into()),
    }
}

pub fn advise(device: DeviceRef, address: Address, size: u64, advice: u32, ordinal: i32) -> Result {
    restrictions::check_unsafe_call()?;
    restrictions::check_setting()?;
    // `hipMemoryAdvise` has pairs: one value sets something, and the next clears it.
    const READ_MOSTLY: u32 = 1;
    const PREFERRED_LOCATION: u32 = 3;
    const ACCESSED_BY: u32 = 5;
    const COARSE_GRAIN: u32 = 100;
    let is_either = |&first: &u32| (first..first + 2).contains(&advice);
    let subject = [READ_MOSTLY, PREFERRED_LOCATION, ACCESSED_BY, COARSE_GRAIN].into_iter().find(is_either);
    let subject = subject.ok_or(Code::INVALID_VALUE)?;
    let is_set = advice == subject;
    if subject != READ_MOSTLY {
        check_place(ordinal)?;
    }
    with_pages(device, address, size, |pages| {
        for page in pages {
            match subject {
                READ_MOSTLY => page.is_read_mostly = is_set,
                PREFERRED_LOCATION => page.preferred = if is_set { ordinal } else { NOWHERE },
                ACCESSED_BY if is_set => page.accessed_by |= 1 << (ordinal - HOST),
                ACCESSED_BY => page.accessed_by &= !(1 << (ordinal - HOST)),
                _ => page.is_coarse = is_set,
            }
        }
    })
}

pub fn advise_location(device: DeviceRef, address: Address, size: u64, advice: u32, location: Location) -> Result {
    advise(device, address, size, advice, place_of(location)?)
}

pub fn prefetch(device: DeviceRef, address: Address, size: u64, ordinal: i32, stream: Handle) -> Result {
    restrictions::check_unsafe_call()?;
    stream::find_live(device, stream)?;
    with_pages(device, address, size, |_| ())?;
    check_place(ordinal)?;
    with_pages(device, address, size, |pages| pages.iter_mut().for_each(|page| page.prefetched_to = ordinal))
}

pub fn prefetch_to_location(
    device: DeviceRef,
    address: Address,
    size: u64,
    location: Location,
    flags: u32,
    stream: Handle,
) -> Result {
    require(flags == 0)?;
    prefetch(device, address, size, place_of(location)?, stream)
}

pub fn attach(device: DeviceRef, stream: Handle, address: Address) -> Result {
    stream::find(device, stream)?;
    with_pages(device, address, 1, |_| ())
}

/// The value that all of `pages` have, or else `otherwise`.
fn common(pages: &[Page], value_of: impl Fn(&Page) -> i32, otherwise: i32) -> i32 {
    let first = pages.first().map(&value_of);
    first.filter(|&first| pages.iter().all(|page| value_of(page) == first)).unwrap_or(otherwise)
}

pub fn attribute(device: DeviceRef, out: AnyOut, room: usize, attribute: u32, address: Address, size: u64) -> Result {
    // `hipMemRangeAttribute`.
    const READ_MOSTLY: u32 = 1;
    const PREFERRED_LOCATION: u32 = 2;
    const ACCESSED_BY: u32 = 3;
    const LAST_PREFETCH_LOCATION: u32 = 4;
    const COHERENCY_MODE: u32 = 100;
    const INDETERMINATE: i32 = 2;
    out.check()?;
    require(room > 0 && room.is_multiple_of(4) && (room == 4 || attribute == ACCESSED_BY))?;
    // Memory that never migrates has only a coherency mode.
    let kind = device.find(address).map(|found| found.kind);
    let never_migrates = kind.is_some_and(|kind| kind.is_on_device() || kind == MemoryKind::Host);
    require(attribute == COHERENCY_MODE || !never_migrates)?;
    let pages = with_pages(device, address, size, |pages| pages.to_vec())?;
    require(!pages.is_empty())?;
    let values = match attribute {
        READ_MOSTLY => vec![common(&pages, |page| page.is_read_mostly.into(), 0)],
        PREFERRED_LOCATION => vec![common(&pages, |page| page.preferred, NOWHERE)],
        LAST_PREFETCH_LOCATION => vec![common(&pages, |page| page.prefetched_to, NOWHERE)],
        COHERENCY_MODE => vec![common(&pages, |page| page.is_coarse.into(), INDETERMINATE)],
        ACCESSED_BY => {
            let by_all = pages.iter().fold(u16::MAX, |places, page| places & page.accessed_by);
            (0..u16::BITS as i32).filter(|bit| by_all >> bit & 1 == 1).map(|bit| bit + HOST).collect()
        }
        _ => return Err(Code::INVALID_VALUE.into()),
    };
    for index in 0..room / 4 {
        // SAFETY: the array has `room` bytes.
        unsafe { out.cast().at(index) }.set(values.get(index).copied().unwrap_or(NOWHERE))?;
    }
    Ok(())
}

#[rustfmt::skip]
pub fn several_attributes(
    device: DeviceRef, outs: In<AnyOut>, rooms: In<usize>, attributes: In<u32>, count: usize, address: Address, size: u64,
) -> Result {
    require(count > 0 && device.find(address).is_some_and(|found| !found.kind.is_on_device()))?;
    for index in 0..count {
        // SAFETY: each array is as long as the count says.
        unsafe { attribute(device, outs.at(index)?, rooms.at(index)?, attributes.at(index)?, address, size)? };
    }
    Ok(())
}
