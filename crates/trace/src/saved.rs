//! One launch, with all that it needs in order to run alone.
//!
//! The file is `wavetank launch\n`, a 32-bit version, a [`SavedLaunch`] in postcard's encoding, and the CRC-32 of that.
//! In version 2 the launch's cluster comes after its other fields. Version 1 has none.

use std::{fs::File, io::Read, path::Path};

use serde::{Deserialize, Serialize};
use wavetank_system::{Occupant, occupant};

use crate::{Error, replay::about};

const MAGIC: &[u8; 16] = b"wavetank launch\n";
const VERSION: u32 = 2;

/// A launch as it was about to start.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct SavedLaunch {
    pub gpu: String,
    pub has_exact_sums: bool,
    #[serde(with = "serde_bytes")]
    pub code: Vec<u8>,
    /// The address at which the code object was loaded.
    pub base: u64,
    pub symbol: String,
    pub items: [u64; 3],
    pub group: [u32; 3],
    #[serde(skip)]
    pub cluster: Option<[u32; 3]>,
    pub dynamic_lds: u64,
    pub is_cooperative: bool,
    /// The scratch of each work-item beyond the kernel's static size, if its stack is dynamic.
    pub stack_size: u32,
    /// The start of the argument segment.
    #[serde(with = "serde_bytes")]
    pub arguments: Vec<u8>,
    pub argument_names: Vec<String>,
    pub buffers: Vec<SavedBuffer>,
}

/// An allocation that the launch could reach.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct SavedBuffer {
    pub address: u64,
    pub kind: String,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// The [checksum](Self::checksum) of what it held afterwards, if the launch ran to its end.
    pub result: Option<u32>,
}

impl SavedBuffer {
    /// What stands for a buffer's contents.
    pub fn checksum(bytes: &[u8]) -> u32 {
        crc32fast::hash(bytes)
    }
}

impl SavedLaunch {
    /// Leaves either the old file or the whole new one. It replaces no file but a saved launch.
    pub fn write(&self, path: &Path) -> Result<(), Error> {
        if occupant(path, |start| start.starts_with(MAGIC)).map_err(about(path))? == Occupant::Foreign {
            return Err(Error::foreign(path));
        }
        let body = postcard::to_stdvec(&(self, self.cluster)).map_err(|error| Error::other(path, error))?;
        let parts = [&MAGIC[..], &VERSION.to_le_bytes(), &body, &crc32fast::hash(&body).to_le_bytes()];
        wavetank_system::replace(path, &parts, 0o666).map_err(about(path))
    }

    /// Whether `path` is a file that starts as a saved launch does.
    pub fn is_at(path: &Path) -> bool {
        let mut start = [0; MAGIC.len()];
        path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *MAGIC
    }

    /// Reads a file that [`write`](Self::write) made.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let bytes = wavetank_system::read_whole(path).map_err(about(path))?;
        let rest = bytes.strip_prefix(MAGIC).ok_or_else(|| Error::other(path, "this is not a saved launch"))?;
        let damaged = || Error::other(path, "the saved launch is truncated or damaged");
        let (version, rest) = rest.split_first_chunk().ok_or_else(damaged)?;
        let version = u32::from_le_bytes(*version);
        if !(1..=VERSION).contains(&version) {
            return Err(Error::other(
                path,
                format!("it has version {version}, and this wavetank reads 1 to {VERSION}"),
            ));
        }
        let body = rest.split_last_chunk().filter(|(body, sum)| crc32fast::hash(body).to_le_bytes() == **sum);
        let (mut launch, rest) =
            postcard::take_from_bytes::<Self>(body.ok_or_else(damaged)?.0).map_err(|_| damaged())?;
        if version >= 2 {
            launch.cluster = postcard::from_bytes(rest).map_err(|_| damaged())?;
        }
        Ok(launch)
    }
}
