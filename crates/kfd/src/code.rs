//! From a packet's kernel address to its name, arguments and source lines.
//!
//! ROCr keeps a list of its code objects for debuggers. It can change at any time and point to freed memory, so it is
//! read through the kernel, and a code object is believed only if it has the descriptor that is in memory.

use std::{
    collections::HashMap,
    env,
    ffi::{CStr, OsStr},
    fs::File,
    os::unix::{ffi::OsStrExt, fs::FileExt},
    path::Path,
    sync::Arc,
};

use wavetank_device::{Allocation, Error, Function, Module};

use crate::{abi, driver::Gpu};

const MOST_OBJECTS: usize = 1 << 16;
const LONGEST_NAME: usize = 16 << 10;
const LARGEST_OBJECT: u64 = 1 << 31;

/// This process's memory, where a bad address is only an error.
pub fn own_memory() -> Option<File> {
    File::options().read(true).write(true).open("/proc/self/mem").ok()
}

pub fn read_at<T: bytemuck::Pod>(memory: &File, address: u64) -> Option<T> {
    let mut value = T::zeroed();
    memory.read_exact_at(bytemuck::bytes_of_mut(&mut value), address).ok()?;
    Some(value)
}

/// ROCr takes the executable for the program, but it is the dynamic loader if the program was started through that.
fn open(path: &Path) -> Option<File> {
    // SAFETY: the auxiliary vector's name is a C string.
    let program = unsafe { CStr::from_ptr(libc::getauxval(libc::AT_EXECFN) as *const _) }.to_bytes();
    let is_loader = env::current_exe().is_ok_and(|own| own == path) && path.to_string_lossy().contains("/ld-");
    File::open(if is_loader { Path::new(OsStr::from_bytes(program)) } else { path }).ok()
}

/// The bytes that a URI such as `memory://1#offset=0x10&size=8` or `file:///path` names.
fn fetch(uri: &str, memory: &File) -> Option<Vec<u8>> {
    let (place, range) = uri.split_once('#').unwrap_or((uri, ""));
    let number = |name| {
        let text = range.split('&').find_map(|part| part.strip_prefix(name))?;
        text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16)).ok()
    };
    let file = match place.strip_prefix("file://") {
        Some(path) => {
            &open(Path::new(OsStr::from_bytes(&percent_encoding::percent_decode_str(path).collect::<Vec<_>>())))?
        }
        None => memory,
    };
    let size = number("size=").or_else(|| Some(file.metadata().ok()?.len())).filter(|&size| size <= LARGEST_OBJECT)?;
    let mut bytes = vec![0; size as usize];
    file.read_exact_at(&mut bytes, number("offset=").unwrap_or(0)).ok().map(|()| bytes)
}

/// The code object that was loaded in `block`, at or below `address`, and its base.
fn look_up(list: u64, block: &Allocation, address: u64) -> Option<(Vec<u8>, u64)> {
    let memory = own_memory()?;
    let entry_at = |address| read_at::<abi::LinkMap>(&memory, address);
    let first = entry_at(read_at::<abi::DebugList>(&memory, list)?.first);
    let entries = std::iter::successors(first, |entry| entry_at(entry.next)).take(MOST_OBJECTS);
    let entry = entries.filter(|&abi::LinkMap { base, .. }| (block.address..=address).contains(&base));
    let entry = entry.max_by_key(|entry| entry.base)?;
    let mut name = vec![0; LONGEST_NAME];
    memory.read_at(&mut name, entry.name).ok()?;
    let uri = CStr::from_bytes_until_nul(&name).ok()?.to_str().ok()?;
    Some((fetch(uri, &memory)?, entry.base))
}

#[derive(Default)]
struct Known {
    address: u64,
    modules: Vec<Arc<Module>>,
    functions: HashMap<u64, Function>,
}

/// The kernels that have been launched, by GPU and block.
#[derive(Default)]
pub struct Code {
    /// The address of ROCr's `r_debug`, or 0.
    pub list: u64,
    blocks: HashMap<(u32, u64), Known>,
}

impl Code {
    pub fn function(&mut self, gpu: &Gpu, address: u64) -> Result<Function, Error> {
        let unmapped = || Error::Range(format!("its kernel at {address:#x} is not in the GPU's memory"));
        let block = gpu.device.find(address).ok_or_else(unmapped)?;
        let known = self.blocks.entry((gpu.id, block.id)).or_insert_with(|| Known { address, ..Known::default() });
        if let Some(function) = known.functions.get(&address) {
            return Ok(function.clone());
        }
        let descriptor = gpu.device.descriptor_at(address)?;
        let within =
            |module: &Arc<Module>| module.function_at(address).filter(|found| found.info().descriptor == descriptor);
        let listed = known.modules.iter().find_map(within).or_else(|| {
            let (file, base) = look_up(self.list, &block, address)?;
            let module = gpu.device.resident_module(file, base).ok()?;
            within(&module).inspect(|_| known.modules.push(module))
        });
        let name = if descriptor.kernarg_size == 0 && !block.kind.is_on_device() {
            Function::RUNTIME_COPY
        } else {
            "(unnamed)"
        };
        let function = listed.map_or_else(|| gpu.device.bare_function(name, address), Ok)?;
        Ok(known.functions.entry(address).or_insert(function).clone())
    }

    /// The instruction caches have been invalidated. A code object has its block to itself, and lasts as long.
    pub fn refresh(&mut self, gpu: &Gpu) {
        self.blocks.retain(|&(id, block), known| {
            id != gpu.id
                || !known.modules.is_empty() && gpu.device.find(known.address).is_some_and(|found| found.id == block)
        });
    }
}
