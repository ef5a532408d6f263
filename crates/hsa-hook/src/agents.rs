//! Which GPUs are shown as the guest, and what programs are told about them.

use std::{
    ffi::{CString, c_void},
    ptr,
};

use wavetank_isa::Target;
use wavetank_translate::check_pair;

use crate::{
    Hook,
    api::{Api, Handle, Out, Replacements, SUCCESS, Status, Visitor, answer, collect},
    say, with_hook,
};

// Attributes of an agent.
const NAME: u32 = 0;
const WAVEFRONT_SIZE: u32 = 6;
const DEVICE: u32 = 17;
const ISA: u32 = 19;
const EXTENSIONS: u32 = 20;
const COMPUTE_UNITS: u32 = 0xa002;
const COOPERATIVE_COMPUTE_UNITS: u32 = 0xa014;
/// The value of [`DEVICE`] for a GPU.
const GPU: u32 = 1;
/// The bit for images, in the first byte of [`EXTENSIONS`].
const IMAGES: u8 = 1 << 1;

// Attributes of a pool or a region, and the segment that is LDS.
const SEGMENT: u32 = 0;
const SIZE: u32 = 2;
const POOL_OF_LDS: u32 = 3;

/// A GPU that stands in for another.
#[derive(Clone, Copy)]
pub struct Guest {
    pub agent: Handle,
    pub shown: Target,
    pub host: Target,
    /// The host's. An RDNA workgroup processor counts as two.
    pub compute_units: u32,
    /// The guest's, if this ROCr knows it.
    isa: Option<Handle>,
    /// The GPU's own memory.
    pub pool: Handle,
    /// Host memory for arguments.
    pub kernarg_region: Handle,
    /// ROCr's pool and its region for LDS are one object.
    lds: Option<Handle>,
}

pub struct Guests {
    all: Vec<Guest>,
    /// The first GPU's own name.
    pub first_name: String,
}

/// The ISA of a CDNA GPU with XNACK on or off, if this ROCr knows it.
fn isa_of(api: &Api, target: Target, has_xnack: bool) -> Option<Handle> {
    let xnack = if has_xnack { '+' } else { '-' };
    let name = CString::new(format!("amdgcn-amd-amdhsa--{target}:sramecc+:xnack{xnack}")).ok()?;
    // SAFETY: the pointers are to live values.
    answer(0, |out| unsafe { (api.isa_from_name)(name.as_ptr(), out) }).ok()
}

impl Guest {
    fn new(api: &Api, agent: Handle, shown: Target, host: Target) -> Result<Self, String> {
        const FLAGS: u32 = 1;
        const KERNARG: u32 = 1;
        const COARSE_GRAINED: u32 = 4;
        // SAFETY: each answer has the attribute's type.
        unsafe {
            let with_flag = |all: Vec<Handle>, get: unsafe extern "C" fn(Handle, u32, Out) -> Status, flag: u32| {
                let has_flag = |&memory: &Handle| {
                    answer(0u32, |out| get(memory, FLAGS, out.cast())).is_ok_and(|flags| flags & flag != 0)
                };
                all.into_iter().find(has_flag).ok_or(format!("the {host} has no memory with flag {flag}"))
            };
            let pools = collect(|visit, data| (api.agent_iterate_memory_pools)(agent, visit, data));
            let regions = collect(|visit, data| (api.agent_iterate_regions)(agent, visit, data));
            // A translation keeps its original's XNACK mode, so programs must choose code for the host's.
            let host_isa = answer(0, |out: *mut Handle| (api.agent_get_info)(agent, ISA, out.cast())).ok();
            let has_xnack = host_isa.is_some() && host_isa == isa_of(api, host, true);
            let isa = isa_of(api, shown, has_xnack);
            let segment_of = |pool| answer(0u32, |out| (api.memory_pool_get_info)(pool, SEGMENT, out.cast()));
            let lds = pools.iter().copied().find(|&pool| segment_of(pool) == Ok(POOL_OF_LDS));
            if isa.is_none() {
                say(&format!("warning: this ROCr does not know {shown}, so HIP will see a {host}; ROCm 7 knows it"));
            }
            let pool = with_flag(pools, api.memory_pool_get_info, COARSE_GRAINED)?;
            let compute_units = answer(0u32, |out| (api.agent_get_info)(agent, COMPUTE_UNITS, out.cast()));
            Ok(Self {
                compute_units: compute_units.map_err(|_| format!("the {host} does not say how large it is"))?,
                agent,
                shown,
                host,
                isa,
                pool,
                lds,
                kernarg_region: with_flag(regions, api.region_get_info, KERNARG)?,
            })
        }
    }
}

impl Guests {
    /// The first GPU that can stand in for `shown`, and the others of its kind.
    pub fn find(api: &Api, shown: Option<Target>) -> Result<Self, String> {
        let name = |agent| {
            // SAFETY: a name has 64 bytes.
            unsafe { answer([0u8; 64], |out| (api.agent_get_info)(agent, NAME, out.cast())) }.unwrap_or([0; 64])
        };
        // SAFETY: the arguments are those of `collect`.
        let agents = collect(|visit, data| unsafe { (api.iterate_agents)(visit, data) });
        let is_gpu = |&agent: &Handle| {
            // SAFETY: the answer has the attribute's type.
            answer(0u32, |out| unsafe { (api.agent_get_info)(agent, DEVICE, out.cast()) }) == Ok(GPU)
        };
        let agents: Vec<_> = agents.into_iter().filter(is_gpu).collect();
        let text = |&agent| String::from_utf8_lossy(&name(agent)).trim_end_matches('\0').to_owned();
        let names: Vec<String> = agents.iter().map(text).collect();
        let first_name = names.first().cloned().unwrap_or_default();
        let Some(shown) = shown else { return Ok(Self { all: Vec::new(), first_name }) };
        let targets: Vec<Option<Target>> = names.iter().map(|name| name.parse().ok()).collect();
        let all = match targets.iter().flatten().find(|&&host| check_pair(shown, host).is_ok()) {
            Some(&host) => {
                let hosts = agents.iter().zip(&targets).filter(|&(_, &target)| target == Some(host));
                hosts.map(|(&agent, _)| Guest::new(api, agent, shown, host)).collect::<Result<_, _>>()?
            }
            None if targets.contains(&Some(shown)) => Vec::new(),
            None => return Err(format!("no GPU here can stand in for {shown}; there are [{}]", names.join(", "))),
        };
        Ok(Self { all, first_name })
    }

    pub fn get(&self, agent: Handle) -> Option<Guest> {
        self.all.iter().find(|guest| guest.agent == agent).copied()
    }
}

pub fn replace(calls: &mut Replacements) {
    calls.agent_get_info = Some(get_info);
    calls.agent_iterate_isas = Some(iterate_isas);
    calls.memory_pool_get_info = Some(pool_info);
    calls.region_get_info = Some(region_info);
}

/// Shows the guest's size of LDS, from which HIP works out occupancy.
///
/// # Safety
/// ROCr has just stored the attribute through `out`.
unsafe fn show_lds(hook: &Hook, memory: Handle, attribute: u32, out: Out) {
    if attribute == SIZE
        && let Some(guest) = hook.guests.all.iter().find(|guest| guest.lds == Some(memory))
    {
        // SAFETY: the caller's promise, and a size is a `size_t`.
        unsafe { *out.cast() = guest.shown.info().lds_bytes as usize };
    }
}

unsafe extern "C" fn pool_info(pool: Handle, attribute: u32, out: Out) -> Status {
    // SAFETY: the arguments are the program's.
    with_hook(|hook| unsafe {
        let status = (hook.api.memory_pool_get_info)(pool, attribute, out);
        if status == SUCCESS {
            show_lds(hook, pool, attribute, out);
        }
        status
    })
}

unsafe extern "C" fn region_info(region: Handle, attribute: u32, out: Out) -> Status {
    // SAFETY: the arguments are the program's.
    with_hook(|hook| unsafe {
        let status = (hook.api.region_get_info)(region, attribute, out);
        if status == SUCCESS {
            show_lds(hook, region, attribute, out);
        }
        status
    })
}

unsafe extern "C" fn get_info(agent: Handle, attribute: u32, out: Out) -> Status {
    // SAFETY: `out` has room for the attribute, since ROCr has just filled it.
    with_hook(|hook| unsafe {
        let status = (hook.api.agent_get_info)(agent, attribute, out);
        match (attribute, hook.guests.get(agent).filter(|_| status == SUCCESS)) {
            (NAME, Some(Guest { shown, .. })) => {
                out.write_bytes(0, 64);
                ptr::copy(shown.info().name.as_ptr(), out.cast(), shown.info().name.len());
            }
            (WAVEFRONT_SIZE, Some(Guest { shown, .. })) => *out.cast() = shown.info().default_wave.lanes(),
            (ISA, Some(Guest { isa: Some(isa), .. })) => *out.cast() = isa,
            // No guest has images, and HIP would build kernels for them.
            (EXTENSIONS, Some(_)) => *out.cast::<u8>() &= !IMAGES,
            // HIP expects a guest's registers in each unit, and it takes two of RDNA's to hold those.
            (COMPUTE_UNITS | COOPERATIVE_COMPUTE_UNITS, Some(guest)) if guest.host.info().has_workgroup_processors => {
                *out.cast::<u32>() /= 2;
            }
            _ => {}
        }
        status
    })
}

unsafe extern "C" fn iterate_isas(agent: Handle, visit: Visitor, data: *mut c_void) -> Status {
    // SAFETY: the arguments are the program's.
    with_hook(|hook| unsafe {
        match hook.guests.get(agent).and_then(|guest| guest.isa) {
            Some(isa) => visit(isa, data),
            None => (hook.api.agent_iterate_isas)(agent, visit, data),
        }
    })
}
