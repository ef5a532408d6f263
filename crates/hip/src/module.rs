//! Modules that the program loads itself.

use std::{
    collections::HashMap,
    ffi::{OsStr, c_char},
    fs, io,
    os::unix::ffi::OsStrExt,
    sync::Arc,
};

use wavetank_device::{Allocation, Error as DeviceError, MemoryKind, Module, Request, Scope, Variable};
use wavetank_object::CodeObject;

use crate::{
    error::{Code, Result, require},
    function::{self, FUNCTIONS},
    pointer,
    runtime::{DeviceRef, Table, console},
    types::{Address, Handle, In, Out},
};

/// A module, and the handles of the functions that have been looked up in it.
#[derive(Clone)]
pub struct Loaded {
    device: DeviceRef,
    pub module: Arc<Module>,
    functions: HashMap<String, Handle>,
    /// The storage of its `__managed__` variables, unless a fat binary has registered them.
    managed: HashMap<String, Arc<Allocation>>,
}

pub static MODULES: Table<Loaded> = Table::new();

impl Loaded {
    pub fn new(device: DeviceRef, image: &[u8]) -> Result<Self> {
        let module = match wavetank_object::select(image, device.target()) {
            Ok(code) => {
                CodeObject::parse(&code).and_then(|object| object.check_modes()).map_err(DeviceError::Object)?;
                device.load(&code)?
            }
            // It may hold an earlier translation. If not, the device says what is wrong.
            Err(_) => device.load(image)?,
        };
        Ok(Self { device, module, functions: HashMap::new(), managed: HashMap::new() })
    }

    /// A `__managed__` variable `x` is a pointer, which is to lead to a copy of the variable `x.managed`.
    fn with_managed_variables(mut self) -> Result<Self> {
        for name in self.module.variable_names() {
            let Some(pointer) = name.strip_suffix(".managed") else { continue };
            let Variable { address, size } = self.module.variable(name)?;
            let mut initial = vec![0; size as usize];
            self.device.read(address, &mut initial)?;
            let storage = self.device.allocate(Request::new(size.max(1), MemoryKind::Managed))?;
            // Only the module may free it.
            storage.retire();
            self.device.write(storage.address, &initial)?;
            self.device.write(self.module.variable(pointer)?.address, &storage.address.to_le_bytes())?;
            self.managed.insert(pointer.to_owned(), storage);
        }
        Ok(self)
    }

    pub fn has_function(&self, handle: Handle) -> bool {
        self.functions.values().any(|&own| own == handle)
    }

    pub fn function(&mut self, name: &str) -> Result<Handle> {
        if let Some(&handle) = self.functions.get(name) {
            return Ok(handle);
        }
        let handle = function::add(self.module.function(name)?);
        self.functions.insert(name.to_owned(), handle);
        Ok(handle)
    }

    /// Launches that are under way keep the module until they end.
    pub fn unload(self) {
        if let Err(error) = self.device.finalise(&self.module) {
            console().warn_once(&format!("a module's destructors failed: {error}"));
        }
        if !self.managed.is_empty() {
            self.device.settle(Scope::Device);
        }
        self.managed.values().for_each(|storage| self.device.free(storage));
        for handle in self.functions.values() {
            FUNCTIONS.entries().remove(handle);
        }
    }
}

/// Copies the program's memory, or returns false if some of it cannot be read.
pub fn read(address: Address, into: &mut [u8]) -> bool {
    let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: into.len() };
    // SAFETY: the kernel checks `remote`, and `local` is `into`.
    let copied = unsafe { libc::process_vm_readv(libc::getpid(), &local, 1, &remote, 1, 0) };
    if copied >= 0 || io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT) {
        return copied == into.len() as isize;
    }
    // Some sandboxes forbid that call.
    let is_mapped = pointer::is_mapped(address, into.len() as u64);
    if is_mapped {
        // SAFETY: the range is mapped, and the caller has offered it for reading.
        unsafe { std::ptr::copy(address as *const u8, into.as_mut_ptr(), into.len()) };
    }
    is_mapped
}

pub fn image_length(address: Address) -> Result<u64> {
    require(address != 0)?;
    let length = wavetank_object::image_length(|at, into| read(address.wrapping_add(at), into));
    Ok(length.map_err(DeviceError::Object)?)
}

/// The code object or fat binary at `address`. HIP gives no length, so a damaged header can point anywhere.
pub fn image_at(address: Address) -> Result<Vec<u8>> {
    const STEP: u64 = 16 << 20;
    let length = image_length(address)?;
    let mut image = Vec::new();
    for at in (0..length).step_by(STEP as usize) {
        image.resize(length.min(at + STEP) as usize, 0);
        if !read(address.wrapping_add(at), &mut image[at as usize..]) {
            return Err(Code::INVALID_IMAGE.because(format!("damaged code object: it is not {length} bytes long")));
        }
    }
    Ok(image)
}

pub fn load_data(device: DeviceRef, out: Out<Handle>, image: Address) -> Result {
    out.check()?;
    out.set(MODULES.add(Loaded::new(device, &image_at(image)?)?.with_managed_variables()?))
}

pub fn load_file(device: DeviceRef, out: Out<Handle>, path: In<c_char>) -> Result {
    out.check()?;
    let name = path.text()?;
    require(!name.is_empty())?;
    let image = fs::read(OsStr::from_bytes(path.c_str()?.to_bytes()));
    let image = image.map_err(|error| match error.kind() {
        // rocBLAS tries several names for one file.
        io::ErrorKind::NotFound => Code::FILE_NOT_FOUND.into(),
        _ => Code::FILE_NOT_FOUND.because(format!("{name}: {error}")),
    })?;
    out.set(MODULES.add(Loaded::new(device, &image)?.with_managed_variables()?))
}

pub fn unload(handle: Handle) -> Result {
    let stale = if handle == 0 { Code::INVALID_HANDLE } else { Code::NOT_FOUND };
    MODULES.remove(handle).map(Loaded::unload).map_err(|error| error.renamed(Code::INVALID_HANDLE, stale))
}

pub fn unload_all(device: DeviceRef) {
    let own: Vec<_> =
        MODULES.entries().extract_if(.., |_, loaded| loaded.device.ordinal() == device.ordinal()).collect();
    own.into_iter().for_each(|(_, loaded)| loaded.unload());
}

pub fn module(handle: Handle) -> Result<Arc<Module>> {
    MODULES.update(handle, |loaded| loaded.module.clone())
}

pub fn get_function(out: Out<Handle>, handle: Handle, name: In<c_char>) -> Result {
    let name = name.text()?;
    let found = MODULES.update(handle, |loaded| loaded.function(&name))?;
    out.set(found.map_err(|error| error.quiet_if(Code::NOT_FOUND))?)
}

pub fn function_count(out: Out<u32>, handle: Handle) -> Result {
    out.set(module(handle)?.kernel_names().count() as u32)
}

pub fn get_global(address: Out<Address>, size: Out<u64>, handle: Handle, name: In<c_char>) -> Result {
    let name = name.text()?;
    require(!name.is_empty() && address.check().or(size.check()).is_ok())?;
    let find = |loaded: &mut Loaded| match loaded.managed.get(&*name) {
        Some(storage) => Some(Variable { address: storage.address, size: storage.size }),
        None => loaded.module.variable(&name).ok(),
    };
    let variable = MODULES.update(handle, find)?.ok_or(Code::NOT_FOUND)?;
    address.set_if_wanted(variable.address);
    size.set_if_wanted(variable.size);
    Ok(())
}
