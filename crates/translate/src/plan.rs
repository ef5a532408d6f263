//! The one function that decides how a translated kernel is launched.

use crate::{KernelNote, Note, Overflow};

/// The size of the arguments of a second descriptor. They must be aligned to 16 bytes.
pub const WRAPPER_BYTES: usize = 96;

/// Offsets in the wrapper, which starts with the dispatch packet that the program made.
pub(crate) mod wrapper {
    pub const KERNARG: i32 = 40;
    /// The base, the bytes of a slice that are LDS, the stride along x, and then the strides along y and z.
    pub const SLICES: i32 = 64;
}

/// No two slices share a cache line.
const SLICE_ALIGNMENT: u64 = 256;
/// Where ids arrive in trap temporaries, those along y and z have 16 bits each.
const MOST_PACKED_IDS: u64 = 1 << 16;

/// A launch, as the program asked for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// The grid, in workgroups, partial ones included.
    pub groups: [u64; 3],
    /// The work-items in a whole workgroup.
    pub items: u32,
    /// LDS beyond the kernel's own: a packet's size, less that of the descriptor which it names.
    pub dynamic_lds: u64,
    /// The most memory that may stand in for LDS.
    pub most_backing: u64,
}

/// How to make a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plan<'a> {
    /// With the kernel's own descriptor and arguments, and this much LDS in all.
    #[allow(missing_docs)]
    Keep { lds_bytes: u32 },
    /// With its second descriptor. If any step of that fails, so does the launch.
    Virtual(VirtualLaunch<'a>),
}

/// A launch with no real LDS, and the same scratch as the kernel's own descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VirtualLaunch<'a> {
    /// The second descriptor's symbol, without `.kd`.
    pub symbol: &'a str,
    /// The device memory to allocate until the launch ends, aligned to 256 bytes. It need not be cleared.
    pub backing_bytes: u64,
    /// The LDS that the program asked for in all.
    lds_bytes: u32,
    /// That, as the guest would have rounded it up.
    allotted: u32,
    strides: [u64; 3],
}

/// Why a launch cannot be made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Rejection {
    #[error("it needs {wanted} bytes of LDS, and {guest} has {most}")]
    TooMuchLds { wanted: u64, guest: &'static str, most: u32 },
    #[error("it needs {wanted} bytes of LDS, more than {host} has, and its LDS cannot be put in memory: {reason}")]
    NoVirtualLds { wanted: u64, host: &'static str, reason: String },
    #[error("{workgroups} workgroups need {wanted} bytes of memory to stand in for their LDS, and the most is {most}")]
    TooMuchBacking { workgroups: u128, wanted: u128, most: u64 },
    #[error("on {host} its workgroups can have {most} work-items, not {items}")]
    TooManyItems { host: &'static str, items: u32, most: u32 },
    #[error("{host} numbers at most 65536 workgroups along y and z, not {groups}")]
    TooManyGroups { host: &'static str, groups: u64 },
}

impl KernelNote {
    /// Plans a launch of this kernel, which is one of `note`'s.
    pub fn plan(&self, note: &Note, request: Request) -> Result<Plan<'_>, Rejection> {
        let guest = note.guest.info();
        let host = note.host.info();
        let [x, y, z] = request.groups;
        let wanted = request.dynamic_lds.saturating_add(self.static_lds.into());
        if wanted > guest.lds_bytes.into() {
            return Err(Rejection::TooMuchLds { wanted, guest: guest.name, most: guest.lds_bytes });
        } else if request.items > self.most_items {
            return Err(Rejection::TooManyItems { host: host.name, items: request.items, most: self.most_items });
        } else if host.architected_ids && y.max(z) > MOST_PACKED_IDS {
            return Err(Rejection::TooManyGroups { host: host.name, groups: y.max(z) });
        }
        let lds_bytes = wanted as u32;
        let symbol = match &self.overflow {
            _ if lds_bytes <= host.lds_bytes => return Ok(Plan::Keep { lds_bytes }),
            Overflow::Unused => return Ok(Plan::Keep { lds_bytes: host.lds_bytes }),
            Overflow::Refused(reason) => {
                return Err(Rejection::NoVirtualLds { wanted, host: host.name, reason: reason.clone() });
            }
            Overflow::Virtual(symbol) => symbol,
        };
        let allotted = lds_bytes.next_multiple_of(guest.lds_granule);
        let stride = u64::from(allotted).next_multiple_of(SLICE_ALIGNMENT);
        let workgroups = [x, y, z].into_iter().fold(1u128, |all, count| all.saturating_mul(count.max(1).into()));
        match workgroups.saturating_mul(stride.into()) {
            wanted if wanted > request.most_backing.into() => {
                Err(Rejection::TooMuchBacking { workgroups, wanted, most: request.most_backing })
            }
            bytes => {
                let backing_bytes = bytes as u64;
                let strides = [stride, stride * x, stride * x * y];
                Ok(Plan::Virtual(VirtualLaunch { symbol, backing_bytes, lds_bytes, allotted, strides }))
            }
        }
    }
}

impl VirtualLaunch<'_> {
    /// The arguments of the second descriptor. `packet` is the AQL dispatch packet as the program made it, whose own
    /// arguments must stay where they are. `backing` is the address of the memory.
    pub fn wrapper(&self, packet: &[u8; 64], backing: u64) -> [u8; WRAPPER_BYTES] {
        let mut bytes = [0; WRAPPER_BYTES];
        bytes[..64].copy_from_slice(packet);
        bytes[28..32].copy_from_slice(&self.lds_bytes.to_le_bytes());
        let slices = [backing, u64::from(self.allotted) | self.strides[0] << 32, self.strides[1], self.strides[2]];
        bytes[wrapper::SLICES as usize..].copy_from_slice(slices.map(u64::to_le_bytes).as_flattened());
        bytes
    }
}
