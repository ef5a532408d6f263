//! Looking calls up by name, refusing them, and the few that need no device.

use std::{
    ffi::{CStr, CString, c_char, c_void},
    mem::MaybeUninit,
    ptr,
};

use crate::{
    boundary,
    error::{Code, Result, require},
    runtime::not_supported,
    types::{In, Out},
};

/// Stands behind each call that is not implemented.
pub fn unsupported() -> Result {
    Err(not_supported(""))
}

/// The same, for calls that return a string.
pub fn unsupported_text() -> Result<*const c_char> {
    Err(not_supported(""))
}

/// One of this library's own exports, whatever else the process has loaded.
fn exported(name: &CStr) -> *mut c_void {
    let mut this = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` fills `this` when it succeeds, and the library is never unloaded.
    unsafe {
        if !name.to_bytes().starts_with(b"hip") || libc::dladdr(exported as *const c_void, this.as_mut_ptr()) == 0 {
            return ptr::null_mut();
        }
        libc::dlsym(libc::dlopen(this.assume_init().dli_fname, libc::RTLD_NOW | libc::RTLD_NOLOAD), name.as_ptr())
    }
}

pub fn proc_address(name: In<c_char>, out: Out<*mut c_void>, version: i32, _flags: u64, status: Out<u32>) -> Result {
    // From HIP 6 on, the headers give these two names to the calls with the new layout.
    let function = exported(match name.c_str()? {
        name if version >= 600 && name == c"hipGetDeviceProperties" => c"hipGetDevicePropertiesR0600",
        name if version >= 600 && name == c"hipChooseDevice" => c"hipChooseDeviceR0600",
        name => name,
    });
    out.set(function)?;
    status.set_if_wanted(function.is_null().into());
    if function.is_null() { Err(Code::INVALID_VALUE.into()) } else { Ok(()) }
}

pub fn entry_point(name: In<c_char>, out: Out<*mut c_void>, flags: u64, status: Out<u32>) -> Result {
    const DEFAULT: u64 = 0;
    const PER_THREAD: u64 = 2;
    require(flags <= PER_THREAD)?;
    proc_address(name, out, i32::MAX, flags, status)?;
    if flags == PER_THREAD || flags == DEFAULT && boundary::null_stream_is_per_thread() {
        let twin = CString::new(format!("{}_spt", name.text()?)).map(|twin| exported(&twin));
        twin.into_iter().filter(|twin| !twin.is_null()).try_for_each(|twin| out.set(twin))?;
    }
    Ok(())
}

/// `hipChannelFormatDesc`.
#[repr(C)]
#[derive(Default)]
pub struct ChannelFormat([i32; 5]);

/// The headers call this when a program merely declares a texture.
pub fn channel_format(x: i32, y: i32, z: i32, w: i32, kind: i32) -> Result<ChannelFormat> {
    Ok(ChannelFormat([x, y, z, w, kind]))
}

/// Old compilers call this and [`from_half`] for `_Float16` on the host.
pub fn to_half(value: f32) -> Result<u16> {
    let sign = (value.to_bits() >> 16) as u16 & 0x8000;
    let magnitude = f64::from(value.abs());
    let exponent = ((magnitude.to_bits() >> 52) as i32 - 1023).clamp(-14, 16);
    let steps = (magnitude * 2f64.powi(10 - exponent)).round_ties_even().min(4096.0) as i32;
    Ok(sign | if value.is_nan() { 0x7e00 } else { (((exponent + 14) << 10) + steps).min(0x7c00) as u16 })
}

pub fn from_half(bits: u16) -> Result<f32> {
    let magnitude = match (i32::from(bits >> 10 & 31), f32::from(bits & 0x3ff)) {
        (0, fraction) => fraction * 2f32.powi(-24),
        (31, 0.0) => f32::INFINITY,
        (31, _) => f32::NAN,
        (exponent, fraction) => (1024.0 + fraction) * 2f32.powi(exponent - 25),
    };
    Ok(if bits >> 15 == 1 { -magnitude } else { magnitude })
}
