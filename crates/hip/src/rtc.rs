//! The calls that hiprtc answers: `hipLink`, and the `hiprtc` ones that ROCm 6 has in this library.

use std::ffi::{CString, c_void};

use crate::{
    boundary,
    error::{Code, Result},
};

/// Every call of hiprtc's takes at most eight integers or pointers, and returns one.
type Call = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize, usize) -> usize;

/// Calls `name` in AMD's library, or in the one that `wavetank run` supplies where that is not installed.
fn call(name: &str, [a, b, c, d, e, f, g, h]: [usize; 8]) -> Result<usize> {
    let symbol = CString::new(name).map_err(|_| Code::INVALID_VALUE)?;
    // SAFETY: the names are C strings, the library is never closed, and the arguments are the program's own for that
    // call. A function that takes fewer ignores the rest.
    unsafe {
        let library = libc::dlopen(c"libhiprtc.so.7".as_ptr(), libc::RTLD_NOW);
        let found = if library.is_null() { library } else { libc::dlsym(library, symbol.as_ptr()) };
        let function = std::mem::transmute::<*mut c_void, Option<Call>>(found);
        let function = function.ok_or_else(|| Code::NOT_SUPPORTED.because("libhiprtc.so.7 cannot be loaded"))?;
        Ok(function(a, b, c, d, e, f, g, h))
    }
}

pub fn forward(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize, h: usize) -> Result<Forwarded> {
    call(boundary::current_call(), [a, b, c, d, e, f, g, h]).map(Forwarded)
}

/// What hiprtc returned: a code, or a string.
#[repr(transparent)]
pub struct Forwarded(pub usize);

impl Forwarded {
    /// `HIPRTC_ERROR_INTERNAL_ERROR`.
    pub const FAILED: Self = Self(11);
}

/// Each `hipLink` call has a twin in hiprtc, with the same arguments.
pub fn link(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize, h: usize) -> Result {
    const INVALID_INPUT: u32 = 3;
    const INVALID_OPTION: u32 = 5;
    match call(&boundary::current_call().replacen("hip", "hiprtc", 1), [a, b, c, d, e, f, g, h])? as u32 {
        0 => Ok(()),
        INVALID_INPUT | INVALID_OPTION => Err(Code::INVALID_VALUE.into()),
        code => Err(Code::INVALID_CONFIGURATION.because(format!("hiprtc failed with code {code}"))),
    }
}
