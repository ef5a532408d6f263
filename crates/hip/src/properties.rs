//! What the device says about itself: one table behind the attributes and both layouts of `hipDeviceProp_t`.

use std::ffi::c_char;

use wavetank_device::{Device, MAX_GROUP_SIZE, Slot};

use crate::{
    error::{Code, Result},
    runtime::{device_at, slot_at},
    types::Out,
};

/// A fact, with its `hipDeviceAttribute_t`, its size in bytes, and its offsets in the current and the old layout.
struct Fact {
    attribute: Option<u32>,
    size: usize,
    offsets: [Option<usize>; 2],
    value: u64,
}

macro_rules! facts {
    ($($attribute:tt $size:literal $new:tt $old:tt $value:expr;)*) => {
        vec![$(Fact {
            attribute: facts!(@some $attribute),
            size: $size,
            offsets: [facts!(@some $new), facts!(@some $old)],
            value: u64::from($value),
        }),*]
    };
    (@some _) => { None };
    (@some $number:literal) => { Some($number) };
}

/// Whatever is not listed is 0. Clocks, bus and cache are nominal: nothing here models them.
///
/// On RDNA a multiprocessor has the LDS of two compute units, but AMD's runtime reports that of one.
fn facts(device: &Device) -> Vec<Fact> {
    let info = device.target().info();
    let lanes = info.default_wave.lanes();
    let waves = info.simds_per_unit * info.waves_per_simd;
    let registers = info.simds_per_unit * info.vgprs_per_simd * lanes;
    let units = device.config().compute_units();
    let bus = slot_at(device.ordinal() as i32).map_or(0, Slot::bus);
    let largest = i32::MAX as u32;
    let kilohertz = 2_100_000u32;
    facts! {
        84    8 288  256 device.config().memory;   // totalGlobalMem
        74    8 296  264 info.lds_bytes;           // sharedMemPerBlock
        75    8 696  _   info.lds_bytes;           // sharedMemPerBlockOptin
        76    8 640  _   info.lds_bytes;           // sharedMemPerMultiprocessor
        10002 8 1416 376 info.lds_bytes;           // maxSharedMemoryPerMultiProcessor
        71    4 304  272 registers;                // regsPerBlock
        72    4 648  _   registers;                // regsPerMultiprocessor
        87    4 308  276 lanes;                    // warpSize
        58    8 312  712 largest;                  // memPitch
        56    4 320  280 MAX_GROUP_SIZE;           // maxThreadsPerBlock
        26    4 324  284 MAX_GROUP_SIZE;           // maxThreadsDim
        27    4 328  288 MAX_GROUP_SIZE;
        28    4 332  292 MAX_GROUP_SIZE;
        29    4 336  296 largest;                  // maxGridSize
        30    4 340  300 65_536u32;
        31    4 344  304 65_536u32;
        5     4 348  308 kilohertz;                // clockRate
        10000 4 1424 352 kilohertz;                // clockInstructionRate
        10017 4 _    _   100_000u32;               // the rate of wall_clock64()
        83    8 352  320 largest;                  // totalConstMem
        23    4 360  328 info.version[0];          // major
        61    4 364  332 info.version[1];          // minor
        81    8 368  720 256u32;                   // textureAlignment
        82    8 376  728 256u32;                   // texturePitchAlignment
        12    4 384  _   true;                     // deviceOverlap
        63    4 388  336 units;                    // multiProcessorCount
        10015 4 _    _   units;                    // the physical count
        10018 4 _    _   1u32;                     // the number of XCCs
        10019 4 _    _   info.vgprs_per_wave;      // vector registers per thread
        18    4 392  736 device.config().timeout.is_some();   // kernelExecTimeoutEnabled
        3     4 400  388 true;                     // canMapHostMemory
        8     4 576  360 true;                     // concurrentKernels
        67    4 584  368 bus;                      // pciBusID
        2     4 600  _   1u32;                     // asyncEngineCount
        85    4 604  _   true;                     // unifiedAddressing
        60    4 608  312 1_300_000u32;             // memoryClockRate
        59    4 612  316 8192u32;                  // memoryBusWidth
        19    4 616  340 4u32 << 20;               // l2CacheSize
        57    4 624  344 waves * lanes;            // maxThreadsPerMultiProcessor
        25    4 712  _   waves;                    // maxBlocksPerMultiProcessor
        78    4 628  _   true;                     // streamPrioritiesSupported
        24    4 652  772 true;                     // managedMemory
        15    4 664  _   true;                     // hostNativeAtomicSupported
        9     4 676  780 true;                     // concurrentManagedAccess
        4     4 684  _   true;                     // canUseHostPointerForRegisteredMem
        10    4 688  656 true;                     // cooperativeLaunch
        11    4 692  660 true;                     // cooperativeMultiDeviceLaunch
        88    4 744  _   true;                     // memoryPoolsSupported
        _     4 772  _   info.cluster_size > 1;    // clusterLaunch
        89    4 _    _   true;                     // virtual memory management
        10013 4 _    _   true;                     // hipStreamWaitValue
        13    4 708  776 true;                     // directManagedMemAccessFromHost
        90    4 728  _   true;                     // hostRegisterSupported
        10011 4 1464 764 true;                     // isLargeBar
        10016 4 _    _   true;                     // fine-grained memory
        _     4 1428 356 0x97ffu32;                // arch: atomics, doubles, votes, shuffles, system fences, 3-D grids
    }
}

fn marketing_name(device: &Device) -> String {
    format!("{} (emulated by wavetank)", device.target().info().product)
}

/// `layout` is an index into [`Fact::offsets`].
fn structure<const SIZE: usize>(device: &Device, layout: usize, arch_name_offset: usize) -> [u8; SIZE] {
    let mut bytes = [0; SIZE];
    let mut put = |at: usize, value: &[u8]| bytes[at..at + value.len()].copy_from_slice(value);
    put(0, marketing_name(device).as_bytes());
    // rocBLAS picks its code objects by the modes, but tinygrad does not know a name that has them.
    let info = device.target().info();
    let modes = if std::env::var_os("WAVETANK_BARE_GPU_NAME").is_some() { "" } else { info.modes };
    put(arch_name_offset, [info.name, modes].concat().as_bytes());
    for fact in facts(device) {
        if let Some(at) = fact.offsets[layout] {
            put(at, &fact.value.to_le_bytes()[..fact.size]);
        }
    }
    bytes
}

pub fn current_layout(out: Out<[u8; 1472]>, ordinal: i32) -> Result {
    let mut bytes = structure(device_at(ordinal)?, 0, 1160);
    bytes[256..272].copy_from_slice(slot_at(ordinal)?.uuid().as_bytes());
    out.set(bytes)
}

pub fn old_layout(out: Out<[u8; 792]>, ordinal: i32) -> Result {
    out.set(structure(device_at(ordinal)?, 1, 396))
}

pub fn attribute(out: Out<i32>, attribute: u32, ordinal: i32) -> Result {
    let facts = facts(device_at(ordinal)?);
    match (facts.iter().find(|fact| fact.attribute == Some(attribute)), attribute) {
        (Some(fact), _) => out.set(fact.value.try_into().unwrap_or(i32::MAX)),
        (None, 0..=92 | 10_000..=10_020) => out.set(0),
        (None, _) => Err(Code::INVALID_VALUE.into()),
    }
}

pub fn name(out: Out<c_char>, capacity: i32, ordinal: i32) -> Result {
    out.set_text(&marketing_name(device_at(ordinal)?), capacity)
}

pub fn uuid(out: Out<[u8; 16]>, ordinal: i32) -> Result {
    out.set(slot_at(ordinal)?.uuid().into_bytes().try_into().expect("a UUID has 16 bytes"))
}

pub fn total_memory(out: Out<u64>, ordinal: i32) -> Result {
    out.set(device_at(ordinal)?.config().memory)
}

pub fn compute_capability(major: Out<i32>, minor: Out<i32>, ordinal: i32) -> Result {
    let [major_version, minor_version, _] = device_at(ordinal)?.target().info().version;
    major.set(major_version.into())?;
    minor.set(minor_version.into())
}
