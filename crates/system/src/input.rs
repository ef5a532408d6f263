//! Inputs, which may be streams that never end.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

const MOST_STREAMED_BYTES: u64 = 1 << 30;

/// All of a pipe or a device, up to a limit.
pub fn read_stream(stream: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut limited = stream.take(MOST_STREAMED_BYTES);
    limited.read_to_end(&mut bytes)?;
    if limited.limit() == 0 && limited.into_inner().read(&mut [0])? > 0 {
        return Err(io::Error::other("at most 1 GiB is read from a pipe or a device"));
    }
    Ok(bytes)
}

/// All of a file of any kind.
pub fn read_whole(path: &Path) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let mut bytes = Vec::new();
    if file.metadata()?.is_file() { file.read_to_end(&mut bytes).map(|_| bytes) } else { read_stream(file) }
}
