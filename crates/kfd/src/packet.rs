//! What an AQL packet asks for.

use wavetank_device::Shape;

use crate::ring::Packet;

pub struct Dispatch {
    pub shape: Shape,
    pub dimensions: u16,
    pub scratch_bytes: u32,
    pub lds_bytes: u32,
    pub descriptor: u64,
    pub kernarg: u64,
}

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
    Dispatch(Dispatch),
    All(Vec<Condition>),
    Any(Vec<Condition>),
    /// Runs so many dwords of PM4 commands at an address.
    Commands(u64, usize),
}

/// The request, and its completion signal or 0.
pub fn parse(packet: &Packet) -> Result<(Request, u64), String> {
    const VENDOR: u8 = 0;
    const DISPATCH: u8 = 2;
    const BARRIER_AND: u8 = 3;
    const BARRIER_OR: u8 = 5;
    const INDIRECT_BUFFER: u32 = 0xc002_3f00;
    let dword = |index: usize| (packet[index / 2] >> (index % 2 * 32)) as u32;
    let reaches_zero =
        |&signal: &u64| (signal != 0).then_some(Condition { signal, mask: -1, compare: i64::eq, value: 0 });
    let [kind, _, format, _] = dword(0).to_le_bytes();
    let request = match (kind, format) {
        (DISPATCH, _) => {
            let (items, group) =
                ([3, 4, 5].map(|at| dword(at).into()), [dword(1) & 0xffff, dword(1) >> 16, dword(2) & 0xffff]);
            Request::Dispatch(Dispatch {
                shape: Shape { items, group, dynamic_lds: 0, cooperative: false },
                dimensions: format.into(),
                scratch_bytes: dword(6),
                lds_bytes: dword(7),
                descriptor: packet[4],
                kernarg: packet[5],
            })
        }
        (BARRIER_AND, _) => Request::All(packet[1..6].iter().filter_map(reaches_zero).collect()),
        (BARRIER_OR, _) => Request::Any(packet[1..6].iter().filter_map(reaches_zero).collect()),
        (VENDOR, 1) if dword(1) == INDIRECT_BUFFER => {
            Request::Commands(packet[1] & 0xffff_ffff_fffc, dword(4) as usize & 0xf_ffff)
        }
        (VENDOR, 2) => {
            let comparisons: [fn(&i64, &i64) -> bool; 4] = [i64::eq, i64::ne, i64::lt, i64::ge];
            let compare = *comparisons
                .get(dword(8) as usize)
                .ok_or_else(|| format!("there is no signal condition {}", dword(8)))?;
            let condition = Condition { signal: packet[1], value: packet[2] as i64, mask: packet[3] as i64, compare };
            Request::All((condition.signal != 0).then_some(condition).into_iter().collect())
        }
        (VENDOR, _) => return Err(format!("vendor packets of format {format} are not supported")),
        _ => return Err(format!("packets of type {kind} are not supported")),
    };
    Ok((request, packet[7]))
}

/// Accepts the commands that have nothing to do here: padding, and invalidating caches.
pub fn check_commands(mut dwords: &[[u8; 4]]) -> Result<(), String> {
    const NOP: u32 = 0x10;
    const ACQUIRE_MEM: u32 = 0x58;
    while let Some(&header) = dwords.first() {
        let header = u32::from_le_bytes(header);
        if header >> 30 != 3 || !matches!(header >> 8 & 0xff, NOP | ACQUIRE_MEM) {
            return Err(format!("the PM4 command {header:#010x} is not supported"));
        }
        dwords = dwords.get((header as usize >> 16 & 0x3fff) + 2..).unwrap_or_default();
    }
    Ok(())
}
