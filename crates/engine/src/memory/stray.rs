//! Loads that leave their allocation. They fault, unless the user has accepted them.

use crate::{
    fault::{AccessKind, FaultKind},
    ops::Context,
    wave::Wave,
};

/// What a load of at most a dword gives that is not wholly within one allocation: a fault, or zeros for the missing bytes.
#[cold]
pub(super) fn load(wave: &Wave, cx: &mut Context, address: u64, size: u32) -> Result<u32, FaultKind> {
    if !cx.excuses_stray_load.is_some_and(|excuses| excuses(wave.position.address)) {
        return Err(FaultKind::OutOfBounds { access: AccessKind::Load, address, size });
    }
    let mut bytes = [0; 4];
    for (index, byte) in (0..size.into()).zip(&mut bytes) {
        if let Ok(pointer) = cx.regions.host(0, AccessKind::Load, address.wrapping_add(index), 1) {
            // SAFETY: the byte was just found to be in a held region.
            *byte = unsafe { pointer.read() };
        }
    }
    Ok(u32::from_le_bytes(bytes))
}
