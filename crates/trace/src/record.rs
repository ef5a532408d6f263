//! The capture file: a header, and then records of 64 bytes.
//!
//! A message is a head record, followed at once by as many overflow records as its bytes need.

use bytemuck::{Pod, Zeroable};

use crate::event::Message;

pub const SIZE: usize = 64;
pub const QUEUES: usize = 8;
pub const EXTENSION: &str = "capture";
const MAGIC: &[u8] = b"wavetank capture";
/// Each version only adds kinds of message, so the earlier ones are read as they are.
const VERSION: u32 = 2;
const PAYLOAD_BYTES: usize = 48;
const HEAD: u8 = 1;
const OVERFLOW: u8 = 2;

pub type Record = [u8; SIZE];

/// What a [`Record`] holds. Numbers are little-endian.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Fields {
    /// The CRC-32 of all that follows.
    checksum: u32,
    /// [`HEAD`] or [`OVERFLOW`].
    kind: u8,
    /// The queue that carried it.
    queue: u8,
    /// How much of the payload is used.
    used: u8,
    reserved: u8,
    /// The message's number in its queue.
    number: u32,
    /// How many overflow records follow.
    following: u32,
    payload: [u8; PAYLOAD_BYTES],
}

const _: () = assert!(size_of::<Fields>() == SIZE && cfg!(target_endian = "little"));

impl Fields {
    fn checked_bytes(&self) -> &[u8] {
        &bytemuck::bytes_of(self)[std::mem::offset_of!(Self, kind)..]
    }
}

pub fn header() -> Record {
    header_of(VERSION)
}

fn header_of(version: u32) -> Record {
    let mut header = [0; SIZE];
    header[..MAGIC.len()].copy_from_slice(MAGIC);
    header[MAGIC.len()..][..4].copy_from_slice(&version.to_le_bytes());
    header
}

/// Whether a file with these first bytes is a capture of any version. A killed process can leave less than a header.
pub fn is_capture(start: &[u8]) -> bool {
    start.starts_with(MAGIC) || MAGIC.starts_with(start)
}

/// `start` is the first bytes of a file, and may be less than a header.
pub fn check_header(start: &[u8]) -> Result<(), String> {
    match start.strip_prefix(MAGIC).and_then(|rest| rest.first_chunk()) {
        _ if (1..=VERSION).any(|version| header_of(version).starts_with(start)) => Ok(()),
        Some(&version) if !(1..=VERSION).contains(&u32::from_le_bytes(version)) => {
            Err(format!("it has version {}, and this wavetank reads 1 to {VERSION}", u32::from_le_bytes(version)))
        }
        _ => Err("it is not a wavetank capture".to_owned()),
    }
}

/// The records of one message.
pub fn encode(message: &Message, queue: usize, number: u64) -> Vec<Record> {
    let bytes = postcard::to_extend(message, Vec::with_capacity(256)).expect("a vector has room");
    let count = bytes.len().div_ceil(PAYLOAD_BYTES);
    let record = |(index, payload): (usize, &[u8])| {
        let mut fields = Fields {
            kind: if index == 0 { HEAD } else { OVERFLOW },
            queue: queue as u8,
            used: payload.len() as u8,
            number: number as u32,
            following: (count - 1 - index) as u32,
            ..Fields::zeroed()
        };
        fields.payload[..payload.len()].copy_from_slice(payload);
        fields.checksum = crc32fast::hash(fields.checked_bytes());
        bytemuck::cast(fields)
    };
    bytes.chunks(PAYLOAD_BYTES).enumerate().map(record).collect()
}

/// Puts records together, and checks that none is damaged, missing or out of place.
#[derive(Default)]
pub struct Decoder {
    /// The whole messages so far, by queue.
    pub messages: [u64; QUEUES],
    bytes: Vec<u8>,
    /// The queue of an unfinished message, and how many records it still needs.
    chain: Option<(usize, u32)>,
    hasher: crc32fast::Hasher,
}

impl Decoder {
    /// Returns a message when it is whole.
    pub fn take(&mut self, record: &Record) -> Result<Option<Message>, String> {
        let fields: Fields = bytemuck::cast(*record);
        let Fields { kind, number, following, .. } = fields;
        let queue = usize::from(fields.queue);
        let mut hasher = self.hasher.clone();
        hasher.update(fields.checked_bytes());
        let is_sound = hasher.finalize() == fields.checksum && queue < QUEUES;
        let payload = fields.payload.get(..fields.used.into()).filter(|_| is_sound);
        let payload = payload.ok_or("it is damaged: its checksum or its header is wrong")?;
        let expected = self.messages[queue] as u32;
        match (kind, self.chain) {
            (HEAD, None) if number == expected => self.bytes.clear(),
            (HEAD, None) => return Err(format!("it is message {number} of queue {queue}, where {expected} is due")),
            (OVERFLOW, Some(chain)) if chain == (queue, following.wrapping_add(1)) && number == expected => {}
            (_, Some((_, needed))) => return Err(format!("an overflow chain breaks here, with {needed} to come")),
            (_, None) => return Err("it is an overflow record with no head".to_owned()),
        }
        self.bytes.extend_from_slice(payload);
        self.chain = (following > 0).then_some((queue, following));
        if following > 0 {
            return Ok(None);
        }
        self.messages[queue] += 1;
        postcard::from_bytes(&self.bytes).map(Some).map_err(|error| format!("its message cannot be read: {error}"))
    }
}
