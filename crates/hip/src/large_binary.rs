//! Unpacks a large compressed fat binary once for a whole run.
//!
//! RCCL's holds over a gigabyte. Each device of each process would spend seconds on it, and together they would need more
//! memory than the machine has.

use std::{
    env,
    fs::{self, File},
    io,
    path::Path,
};

use wavetank_device::RunLog;

use crate::{
    error::Result,
    module::{image_at, image_length, read},
    runtime::DeviceRef,
    types::Address,
};

const SMALLEST: u64 = 16 << 20;
/// The header has the sizes and a hash of the contents.
const HEADER_BYTES: usize = 32;

/// Holds a lock while it looks for `path`, and writes it if that is missing. `None` if `make` gives nothing.
fn shared(path: &Path, make: impl FnOnce() -> Option<Vec<u8>>) -> io::Result<Option<Vec<u8>>> {
    let lock = File::create(path.with_extension("lock"))?;
    lock.lock()?;
    if let Ok(stored) = fs::read(path) {
        return Ok(Some(stored));
    }
    // If it cannot be written, the next device unpacks it again.
    Ok(make().inspect(|code| _ = wavetank_system::replace(path, &[code], 0o600)))
}

/// The image at `address`, or just the part of it that `device` needs.
pub fn image_for(device: DeviceRef, address: Address) -> Result<Vec<u8>> {
    let mut header = [0; HEADER_BYTES];
    let is_large = image_length(address)? >= SMALLEST && read(address, &mut header) && header.starts_with(b"CCOB");
    let Some(folder) = env::var_os(RunLog::SCRAP).filter(|_| is_large) else { return image_at(address) };
    let name: String = header.iter().map(|byte| format!("{byte:02x}")).collect();
    let path = Path::new(&folder).join(format!("{name}-{}", device.target()));
    let select = || Some(wavetank_object::select(&image_at(address).ok()?, device.target()).ok()?.into_owned());
    // Whatever has gone wrong is found again, and named, when the whole image is loaded.
    shared(&path, select).ok().flatten().map_or_else(|| image_at(address), Ok)
}
