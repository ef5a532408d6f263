//! The capture file: a header, and then records of 64 bytes.
//!
//! A message is a head record, followed at once by as many overflow records as its bytes need.
//!
//! | Bytes | Field |
//! |---|---|
//! | 0..4 | CRC-32 of the other 60 |
//! | 4 | 1 for a head, 2 for an overflow record |
//! | 5 | The queue that carried it |
//! | 6 | How much of the payload is used |
//! | 8..12 | The message's number in its queue |
//! | 12..16 | How many overflow records follow |
//! | 16..64 | Payload |

use crate::event::Message;

pub const SIZE: usize = 64;
pub const QUEUES: usize = 8;
pub const EXTENSION: &str = "capture";
const MAGIC: &[u8] = b"wavetank capture";
const VERSION: u32 = 1;
const PAYLOAD: usize = 16;
const HEAD: u8 = 1;
const OVERFLOW: u8 = 2;

pub type Record = [u8; SIZE];

pub fn header() -> Record {
    let mut header = [0; SIZE];
    header[..MAGIC.len()].copy_from_slice(MAGIC);
    header[MAGIC.len()..][..4].copy_from_slice(&VERSION.to_le_bytes());
    header
}

/// Whether a file with these first bytes is a capture of any version. A killed process can leave less than a header.
pub fn is_capture(start: &[u8]) -> bool {
    start.starts_with(MAGIC) || MAGIC.starts_with(start)
}

/// `start` is the first bytes of a file, and may be less than a header.
pub fn check_header(start: &[u8]) -> Result<(), String> {
    match start.strip_prefix(MAGIC).and_then(|rest| rest.first_chunk()) {
        _ if header().starts_with(start) => Ok(()),
        Some(&version) if u32::from_le_bytes(version) != VERSION => {
            Err(format!("it has version {}, and this wavetank reads {VERSION}", u32::from_le_bytes(version)))
        }
        _ => Err("it is not a wavetank capture".to_owned()),
    }
}

/// The records of one message.
pub fn encode(message: &Message, queue: usize, number: u64) -> Vec<Record> {
    let bytes = postcard::to_extend(message, Vec::with_capacity(256)).expect("a vector has room");
    let count = bytes.len().div_ceil(SIZE - PAYLOAD);
    let record = |(index, payload): (usize, &[u8])| {
        let mut record = [0; SIZE];
        record[4..7].copy_from_slice(&[if index == 0 { HEAD } else { OVERFLOW }, queue as u8, payload.len() as u8]);
        record[8..12].copy_from_slice(&(number as u32).to_le_bytes());
        record[12..16].copy_from_slice(&((count - 1 - index) as u32).to_le_bytes());
        record[PAYLOAD..][..payload.len()].copy_from_slice(payload);
        let checksum = crc32fast::hash(&record[4..]);
        record[..4].copy_from_slice(&checksum.to_le_bytes());
        record
    };
    bytes.chunks(SIZE - PAYLOAD).enumerate().map(record).collect()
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
        let word = |index: usize| u32::from_le_bytes(record.as_chunks().0[index]);
        let (kind, queue, used, number, following) = (record[4], record[5].into(), record[6].into(), word(2), word(3));
        let mut hasher = self.hasher.clone();
        hasher.update(&record[4..]);
        let payload = record[PAYLOAD..].get(..used).filter(|_| hasher.finalize() == word(0) && queue < QUEUES);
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
