//! Makes glibc's dynamic loader choose wavetank's HIP library. Internal to wavetank: its interface is `rtld-audit(7)`.
//!
//! `LD_LIBRARY_PATH` loses to a program's `DT_RPATH`, and does nothing for a library that is opened by its full path.
//! An auditor sees each path that the loader tries, and can put another in its place. It leaves bare names alone,
//! since the loader later looks a library up by the name that was asked for.

use std::{
    env,
    ffi::{CStr, CString, OsStr, c_char, c_long, c_uint, c_void},
    fs::OpenOptions,
    io::Write,
    mem::MaybeUninit,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::Path,
    sync::OnceLock,
};

/// This library's file, and those that it offers, within the folder that `wavetank` unpacks.
pub const OWN_FILE: &str = "loader/libwavetank_loader.so";
/// wavetank's HIP library.
pub const HIP_FILE: &str = "lib/libamdhip64.so.7";
/// wavetank's hiprtc, which serves only where AMD's is not found.
pub const RTC_FILE: &str = "rtc/libhiprtc.so.7";
/// Names a file to which a process adds [`HIP`] or [`HSA`] when it loads that runtime.
pub const RUNTIME_LIST: &str = "WAVETANK_INTERNAL_RUNTIME_LIST";
/// What the name of HIP's library starts with.
pub const HIP: &str = "libamdhip64";
/// The same for AMD's HSA runtime.
pub const HSA: &str = "libhsa-runtime64";

/// `LA_SER_DEFAULT`: the path is in one of the system's folders, which are searched last.
const IN_DEFAULT_FOLDER: c_uint = 0x40;

/// Whether a file is a release of `library` whose interface wavetank has. Wheels put a hash into such names.
fn is_release_of(library: &str, file_name: &str) -> bool {
    let Some((stem, version)) = file_name.split_once(".so") else { return false };
    let major = version.split('.').nth(1);
    stem.split('-').next() == Some(library) && (version.is_empty() || matches!(major, Some("6" | "7")))
}

/// The path of a file in wavetank's folder.
fn unpacked(file: &str) -> Option<CString> {
    let mut own = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` fills `own` when it succeeds, with a name that lasts while this library is loaded.
    let own_path = unsafe {
        let is_found = libc::dladdr(unpacked as *const c_void, own.as_mut_ptr()) != 0;
        is_found.then(|| CStr::from_ptr(own.assume_init().dli_fname))?
    };
    let folder = Path::new(OsStr::from_bytes(own_path.to_bytes())).parent()?.parent()?;
    CString::new(folder.join(file).into_os_string().into_vec()).ok()
}

fn replacement(path: &Path, flag: c_uint) -> Option<&'static CStr> {
    static HIP_PATH: OnceLock<Option<CString>> = OnceLock::new();
    static RTC_PATH: OnceLock<Option<CString>> = OnceLock::new();
    let is_bare = path.parent().is_some_and(|folder| folder.as_os_str().is_empty());
    let file_name = path.file_name().filter(|_| !is_bare)?.to_str()?;
    if is_release_of(HIP, file_name) {
        HIP_PATH.get_or_init(|| unpacked(HIP_FILE)).as_deref()
    } else if flag == IN_DEFAULT_FOLDER && is_release_of("libhiprtc", file_name) && !file_name.contains('-') {
        RTC_PATH.get_or_init(|| unpacked(RTC_FILE)).as_deref().filter(|_| !path.exists())
    } else {
        None
    }
}

/// The loader offers its own version of the interface. What is used here is the same in all of them.
#[unsafe(no_mangle)]
extern "C" fn la_version(version: c_uint) -> c_uint {
    version
}

#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(name: *const c_char, _cookie: *mut usize, flag: c_uint) -> *const c_char {
    // SAFETY: the loader passes a C string.
    let path = Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes()));
    replacement(path, flag).map_or(name, CStr::as_ptr)
}

/// The start of a `link_map`.
#[repr(C)]
struct LinkMap {
    base: usize,
    name: *const c_char,
}

/// Returns which of the object's bindings are to be audited: none.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objopen(map: &LinkMap, _namespace: c_long, _cookie: *mut usize) -> c_uint {
    // SAFETY: a loaded object's name is a C string.
    let name = unsafe { CStr::from_ptr(map.name) }.to_string_lossy();
    if let Some(runtime) = [HIP, HSA].into_iter().find(|runtime| name.contains(runtime))
        && let Some(list) = env::var_os(RUNTIME_LIST)
    {
        // It only serves a hint.
        let _ = OpenOptions::new().append(true).open(list).and_then(|mut list| list.write_all(runtime.as_bytes()));
    }
    0
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_releases_that_are_served_are_replaced() {
        let is_replaced = |name| super::is_release_of("libamdhip64", name);
        let served = ["libamdhip64.so", "libamdhip64.so.6", "libamdhip64.so.7.2.53211", "libamdhip64-1a2b3c4d.so.7"];
        assert!(served.into_iter().all(is_replaced));
        assert!(!["libamdhip64.so.5", "libamdhip64.so.70", "libamdhip64_tools.so"].into_iter().any(is_replaced));
    }
}
