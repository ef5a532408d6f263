//! What an AQL packet asks for.

use wavetank_object::aql::{BarrierPacket, BarrierValuePacket, CommandsPacket, DispatchPacket, Packet, PacketHeader};

/// Something that must be true of a signal's value.
#[derive(Clone, Copy)]
pub struct Condition {
    pub signal: u64,
    mask: i64,
    compare: fn(&i64, &i64) -> bool,
    value: i64,
}

impl Condition {
    pub fn holds_for(&self, value: i64) -> bool {
        (self.compare)(&(value & self.mask), &self.value)
    }
}

pub enum Request {
    Dispatch(DispatchPacket),
    All(Vec<Condition>),
    Any(Vec<Condition>),
    /// Runs a buffer of PM4 commands.
    Commands {
        address: u64,
        dwords: usize,
    },
}

fn signals_reach_zero(packet: BarrierPacket) -> Vec<Condition> {
    let signals = packet.signals.into_iter().filter(|&signal| signal != 0);
    signals.map(|signal| Condition { signal, mask: -1, compare: i64::eq, value: 0 }).collect()
}

fn signal_meets_condition(packet: BarrierValuePacket) -> Result<Vec<Condition>, String> {
    let BarrierValuePacket { signal, mask, value, .. } = packet;
    let compare = match packet.condition {
        BarrierValuePacket::EQUAL => i64::eq,
        BarrierValuePacket::NOT_EQUAL => i64::ne,
        BarrierValuePacket::LESS => i64::lt,
        BarrierValuePacket::NOT_LESS => i64::ge,
        other => return Err(format!("there is no signal condition {other}")),
    };
    Ok(if signal == 0 { Vec::new() } else { vec![Condition { signal, mask, compare, value }] })
}

pub fn parse(packet: Packet) -> Result<Request, String> {
    const INDIRECT_BUFFER: u32 = 0xc002_3f00;
    const ADDRESS_BITS: u64 = 0xffff_ffff_fffc;
    const COUNT_BITS: u32 = 0xf_ffff;
    let commands: CommandsPacket = bytemuck::cast(packet);
    Ok(match (packet.header.kind, packet.vendor_format) {
        (PacketHeader::DISPATCH, _) => Request::Dispatch(bytemuck::cast(packet)),
        (PacketHeader::BARRIER_AND, _) => Request::All(signals_reach_zero(bytemuck::cast(packet))),
        (PacketHeader::BARRIER_OR, _) => Request::Any(signals_reach_zero(bytemuck::cast(packet))),
        (PacketHeader::VENDOR, CommandsPacket::FORMAT) if commands.command == INDIRECT_BUFFER => {
            let dwords = (commands.control & COUNT_BITS) as usize;
            Request::Commands { address: commands.address & ADDRESS_BITS, dwords }
        }
        (PacketHeader::VENDOR, BarrierValuePacket::FORMAT) => {
            Request::All(signal_meets_condition(bytemuck::cast(packet))?)
        }
        (PacketHeader::VENDOR, format) => return Err(format!("vendor packets of format {format} are not supported")),
        (kind, _) => return Err(format!("packets of type {kind} are not supported")),
    })
}

/// Accepts the commands that have nothing to do here: padding, and invalidating caches.
pub fn check_commands(mut dwords: &[[u8; 4]]) -> Result<(), String> {
    const NOP: u32 = 0x10;
    const ACQUIRE_MEM: u32 = 0x58;
    while let Some(&header) = dwords.first() {
        let header = u32::from_le_bytes(header);
        let packet_type = header >> 30;
        let opcode = header >> 8 & 0xff;
        let length = (header >> 16 & 0x3fff) as usize + 2;
        if packet_type != 3 || !matches!(opcode, NOP | ACQUIRE_MEM) {
            return Err(format!("the PM4 command {header:#010x} is not supported"));
        }
        dwords = dwords.get(length..).unwrap_or_default();
    }
    Ok(())
}
