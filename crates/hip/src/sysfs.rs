//! Shows the GPUs to the libraries that read sysfs beside calling HIP: RCCL and ROCm SMI.
//!
//! Nothing is preloaded under this library, so it changes those libraries' own tables of imported functions.

use std::{collections::BTreeSet, process, sync::Mutex};

use plt_rs::{DynamicLibrary, LoadedLibrary};
use wavetank_device::{Config, Console};
use wavetank_sysfs::Root;
use wavetank_system::lock;

const READERS: [&str; 3] = ["/librccl", "/librocm_smi", "/libamd_smi"];
/// They also read through its streams.
const CPP_LIBRARY: &str = "/libstdc++";
const PAGE: usize = 4096;

wavetank_sysfs::wrap_path_functions!(
    #[inline(never)]
    stand_in
);

fn describe() -> Result<Root, String> {
    let config = Config::from_env().map_err(|error| error.to_string())?;
    Root::create(&vec![config.clone(); config.slots().len()]).map_err(|error| error.to_string())
}

fn stand_in(path: &[u8], _opens: bool) -> Option<Result<Vec<u8>, c_int>> {
    /// With the process that wrote it, since a forked child can have other settings.
    static ROOT: Mutex<Option<(u32, Root)>> = Mutex::new(None);
    if !wavetank_sysfs::is_described(path) {
        return None;
    }
    let mut root = lock(&ROOT);
    if root.as_ref().is_none_or(|(writer, _)| *writer != process::id()) {
        let described = describe().inspect_err(|cause| Console::say(&format!("cannot describe the GPUs: {cause}")));
        *root = described.ok().map(|root| (process::id(), root));
    }
    Some(root.as_ref().map(|(_, root)| root.stand_in(path)).ok_or(libc::ENOENT))
}

fn wrap_imports(library: LoadedLibrary) {
    let Ok(library) = DynamicLibrary::initialize(library) else { return };
    for (name, wrapper) in wrappers() {
        let Some(relocation) = library.try_find_function(name) else { continue };
        let entry = library.base_addr() + relocation.r_offset as usize;
        // SAFETY: the entry is a word of the library's table, and the wrapper has the type of what it holds. The page stays
        // writable, since it can hold entries that are bound later.
        unsafe {
            if libc::mprotect((entry / PAGE * PAGE) as *mut c_void, PAGE, libc::PROT_READ | libc::PROT_WRITE) == 0 {
                (entry as *mut *const ()).write_volatile(wrapper);
            }
        }
    }
}

/// Looks for such libraries among those that are loaded now.
pub fn serve_readers() {
    /// The addresses of the libraries that have been changed.
    static SERVED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());
    let is_reader = |library: &LoadedLibrary| READERS.iter().any(|name| library.name().contains(name));
    let libraries = plt_rs::collect_modules();
    if libraries.iter().any(is_reader) {
        let mut served = lock(&SERVED);
        let wanted = libraries.into_iter().filter(|library| is_reader(library) || library.name().contains(CPP_LIBRARY));
        wanted.filter(|library| served.insert(library.addr())).for_each(wrap_imports);
    }
}
