//! wavetank's C interface, as `include/wavetank.h` declares it. No panic crosses it.

use std::{
    ffi::{CStr, OsStr, c_char, c_int},
    os::unix::ffi::OsStrExt,
    panic::{AssertUnwindSafe, catch_unwind},
    ptr,
};

// The statuses, which are those of the command.
const SUCCESS: c_int = 0;
const FAILURE: c_int = 1;
const BAD_CALL: c_int = 2;

/// A copy of `bytes` from `malloc`, with a zero after it.
fn for_c(bytes: &[u8]) -> *mut c_char {
    // SAFETY: the copy goes into a new allocation that is large enough, if there is one.
    unsafe {
        let copy = libc::calloc(bytes.len() + 1, 1).cast::<u8>();
        if !copy.is_null() {
            ptr::copy_nonoverlapping(bytes.as_ptr(), copy, bytes.len());
        }
        copy.cast()
    }
}

/// See `include/wavetank.h`.
///
/// # Safety
///
/// `arguments` points to `count` C strings. Each of the other pointers is null, or can be written through.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetank_compile(
    count: c_int,
    arguments: *const *const c_char,
    output: *mut *mut c_char,
    size: *mut usize,
    error: *mut *mut c_char,
) -> c_int {
    let word = |index| {
        // SAFETY: the caller has promised `count` strings; a null pointer is refused.
        unsafe {
            arguments
                .as_ref()
                .and_then(|_| arguments.add(index).read().as_ref())
                .map(|start| OsStr::from_bytes(CStr::from_ptr(start).to_bytes()))
        }
    };
    let words = usize::try_from(count).ok().and_then(|count| (0..count).map(word).collect::<Option<Vec<_>>>());
    let mut printed = Vec::new();
    let (status, text) =
        match words.map(|words| catch_unwind(AssertUnwindSafe(|| wavetank::compile(words, &mut printed)))) {
            Some(Ok(Ok(()))) => (SUCCESS, None),
            Some(Ok(Err(failure))) => (failure.exit_code().into(), Some(failure.to_string())),
            Some(Err(_)) => (FAILURE, Some("the compiler has a bug, and stopped".to_owned())),
            None => (BAD_CALL, Some("the count is negative, or an argument is null".to_owned())),
        };
    // SAFETY: the caller's promise.
    unsafe { hand_over(&printed, text, output, size, error) };
    status
}

/// See `include/wavetank.h`.
///
/// # Safety
///
/// `code` is null or points to `length` bytes, and `host` is null or a C string. Each of the other pointers is null, or
/// can be written through.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetank_translate(
    code: *const u8,
    length: usize,
    host: *const c_char,
    output: *mut *mut c_char,
    size: *mut usize,
    error: *mut *mut c_char,
) -> c_int {
    let translate = || {
        if code.is_null() || host.is_null() {
            return Err((BAD_CALL, "the code or the host is null".to_owned()));
        }
        // SAFETY: the caller's promise.
        let (code, host) = unsafe { (std::slice::from_raw_parts(code, length), CStr::from_ptr(host)) };
        let host = host.to_string_lossy().parse().map_err(|error: wavetank::Error| (BAD_CALL, error.to_string()))?;
        wavetank::translate(code, host).map_err(|error| (FAILURE, error.to_string()))
    };
    let outcome =
        catch_unwind(translate).unwrap_or_else(|_| Err((FAILURE, "the translator has a bug, and stopped".to_owned())));
    let (status, bytes, text) = match outcome {
        Ok(bytes) => (SUCCESS, bytes, None),
        Err((status, text)) => (status, Vec::new(), Some(text)),
    };
    // SAFETY: the caller's promise.
    unsafe { hand_over(&bytes, text, output, size, error) };
    status
}

/// # Safety
///
/// Each pointer is null, or can be written through.
unsafe fn hand_over(
    printed: &[u8],
    text: Option<String>,
    output: *mut *mut c_char,
    size: *mut usize,
    error: *mut *mut c_char,
) {
    // SAFETY: the caller's promise.
    unsafe {
        if let Some(output) = output.as_mut() {
            *output = for_c(printed);
        }
        if let Some(size) = size.as_mut() {
            *size = printed.len();
        }
        if let Some(error) = error.as_mut() {
            *error = text.map_or(ptr::null_mut(), |text| for_c(text.as_bytes()));
        }
    }
}
