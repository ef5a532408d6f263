//! The packets of an HSA queue, as the HSA specification and AMD's extensions lay them out.

#![allow(missing_docs)]

use bytemuck::{Pod, Zeroable};

/// What all packets start with.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct PacketHeader {
    /// One of the constants here.
    pub kind: u8,
    /// [`IN_ORDER`](Self::IN_ORDER), and the scopes of the fences.
    pub flags: u8,
}

impl PacketHeader {
    /// One of AMD's own, which has a format.
    pub const VENDOR: u8 = 0;
    /// A slot that has not been published.
    pub const INVALID: u8 = 1;
    /// A [`DispatchPacket`].
    pub const DISPATCH: u8 = 2;
    /// A [`BarrierPacket`] that waits for all of its signals.
    pub const BARRIER_AND: u8 = 3;
    /// One that waits for any of them.
    pub const BARRIER_OR: u8 = 5;
    /// The flag by which a packet waits for those before it.
    pub const IN_ORDER: u8 = 1;
}

/// A packet whose kind has yet to be looked at.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Packet {
    pub header: PacketHeader,
    /// Which of AMD's packets it is, if it is one.
    pub vendor_format: u8,
    body: [u8; 5],
    more: [u64; 6],
    /// The signal that is decremented when it is done, or 0.
    pub completion: u64,
}

/// A launch.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct DispatchPacket {
    pub header: PacketHeader,
    /// The grid's number of dimensions.
    pub setup: u16,
    pub workgroup: [u16; 3],
    pub reserved: u16,
    /// In work-items.
    pub grid: [u32; 3],
    /// For each work-item.
    pub scratch_bytes: u32,
    /// For each workgroup, static and dynamic together.
    pub lds_bytes: u32,
    pub descriptor: u64,
    pub kernarg: u64,
    pub reserved_too: u64,
    pub completion: u64,
}

impl DispatchPacket {
    /// The header that HIP gives a launch: in order, with an acquire and a release at the scope of the system.
    pub const IN_ORDER_WITH_FENCES: PacketHeader = PacketHeader { kind: PacketHeader::DISPATCH, flags: 0x15 };

    /// The grid, in workgroups.
    pub fn workgroups(&self) -> [u64; 3] {
        [0, 1, 2].map(|axis| u64::from(self.grid[axis]).div_ceil(self.workgroup[axis].max(1).into()))
    }
}

/// A wait for signals to reach zero.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct BarrierPacket {
    pub header: PacketHeader,
    pub reserved: [u8; 6],
    /// Those that are 0 do not count.
    pub signals: [u64; 5],
    pub reserved_too: u64,
    pub completion: u64,
}

/// AMD's wait for a condition on one signal.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct BarrierValuePacket {
    pub header: PacketHeader,
    pub vendor_format: u8,
    pub reserved: [u8; 5],
    pub signal: u64,
    pub value: i64,
    /// What the signal's value is masked with before it is compared.
    pub mask: i64,
    pub condition: u32,
    pub reserved_too: [u32; 5],
    pub completion: u64,
}

impl BarrierValuePacket {
    pub const FORMAT: u8 = 2;
    // The conditions.
    pub const EQUAL: u32 = 0;
    pub const NOT_EQUAL: u32 = 1;
    pub const LESS: u32 = 2;
    pub const NOT_LESS: u32 = 3;
}

/// AMD's call of a buffer of PM4 commands.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CommandsPacket {
    pub header: PacketHeader,
    pub vendor_format: u8,
    pub reserved: u8,
    /// The header of the PM4 command that makes the call.
    pub command: u32,
    pub address: u64,
    /// The number of dwords, under some flags.
    pub control: u32,
    pub reserved_too: [u32; 9],
    pub completion: u64,
}

impl CommandsPacket {
    pub const FORMAT: u8 = 1;
}

const _: () = {
    assert!(size_of::<Packet>() == 64 && size_of::<DispatchPacket>() == 64 && size_of::<BarrierPacket>() == 64);
    assert!(size_of::<BarrierValuePacket>() == 64 && size_of::<CommandsPacket>() == 64);
};
