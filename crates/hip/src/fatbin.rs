//! The code that a HIP program carries, and registers before `main`. Each fat binary is loaded on a device at its first use there.

use std::{
    collections::BTreeMap,
    ffi::c_char,
    sync::{Arc, Mutex},
};

use wavetank_device::{Allocation, MemoryKind, Request, Variable};
use wavetank_system::lock;

use crate::{
    error::{Code, Result},
    large_binary::image_for,
    module::Loaded,
    runtime::{DeviceRef, Table},
    sysfs,
    types::{Address, Handle, In, Out},
};

/// What clang puts in `.hipFatBinSegment`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Wrapper {
    magic: u32,
    version: u32,
    image: Address,
}

const WRAPPER_MAGIC: u32 = 0x4849_5046;

#[derive(Default)]
struct Binary {
    image: Address,
    /// By the device's ordinal.
    loaded: BTreeMap<usize, Loaded>,
    /// The host addresses that it has put in [`NAMES`].
    registered: Vec<Address>,
    managed: Vec<Managed>,
}

/// A `__managed__` variable.
struct Managed {
    /// The name of the device's pointer to it.
    pointer: String,
    storage: Arc<Allocation>,
}

type Shared = Arc<Mutex<Binary>>;

/// A symbol, and the fat binary that has it.
#[derive(Clone)]
struct Name {
    binary: Shared,
    symbol: Arc<str>,
}

static BINARIES: Table<Shared> = Table::new();

/// The device's name for each host stub or variable. Libraries that share a template register the same address.
static NAMES: Mutex<BTreeMap<Address, Vec<Name>>> = Mutex::new(BTreeMap::new());

impl Binary {
    fn load(&mut self, device: DeviceRef) -> Result<&mut Loaded> {
        let loaded = match self.loaded.remove(&device.ordinal()) {
            Some(loaded) => loaded,
            None => {
                let loaded = Loaded::new(device, &image_for(device, self.image)?)?;
                for Managed { pointer, storage } in &self.managed {
                    device.write(loaded.module.variable(pointer)?.address, &storage.address.to_le_bytes())?;
                }
                loaded
            }
        };
        Ok(self.loaded.entry(device.ordinal()).or_insert(loaded))
    }
}

pub fn register(wrapper: In<Wrapper>) -> Result<Handle> {
    let Wrapper { magic: WRAPPER_MAGIC, version: 1, image } = wrapper.get()? else {
        return Err(Code::INVALID_IMAGE.because("the fat binary's wrapper is of an unknown kind"));
    };
    // A library that has just been loaded registers its code before it does anything else.
    sysfs::serve_readers();
    Ok(BINARIES.add(Arc::new(Mutex::new(Binary { image, ..Binary::default() }))))
}

pub fn unregister(handle: Handle) -> Result {
    let shared = BINARIES.remove(handle)?;
    let binary = std::mem::take(&mut *lock(&shared));
    let mut names = lock(&NAMES);
    for address in &binary.registered {
        names.entry(*address).or_default().retain(|name| !Arc::ptr_eq(&name.binary, &shared));
        if names[address].is_empty() {
            names.remove(address);
        }
    }
    drop(names);
    binary.loaded.into_values().for_each(Loaded::unload);
    Ok(())
}

pub fn unload_all(device: DeviceRef) {
    let binaries: Vec<Shared> = BINARIES.entries().values().cloned().collect();
    binaries.iter().filter_map(|binary| lock(binary).loaded.remove(&device.ordinal())).for_each(Loaded::unload);
}

/// Registers a kernel or a variable: both calls start with these four arguments.
pub fn register_name(handle: Handle, on_host: Address, _host_name: Address, name: In<c_char>) -> Result {
    let binary = BINARIES.get(handle)?;
    lock(&binary).registered.push(on_host);
    lock(&NAMES).entry(on_host).or_default().push(Name { binary, symbol: name.text()?.into() });
    Ok(())
}

pub fn register_managed(
    device: DeviceRef,
    handle: Handle,
    pointer: Out<Address>,
    initial: In<u8>,
    name: In<c_char>,
    size: u64,
) -> Result {
    let binary = BINARIES.get(handle)?;
    let storage = device.allocate(Request::new(size.max(1), MemoryKind::Managed))?;
    // Nothing frees it, not even a reset: destructors can use it after the fat binary has gone.
    storage.retire();
    // SAFETY: the compiler's initial value is as large as the variable.
    device.write(storage.address, unsafe { initial.bytes(size as usize)? })?;
    pointer.set(storage.address)?;
    lock(&binary).managed.push(Managed { pointer: name.text()?.into_owned(), storage });
    Ok(())
}

fn lookup(on_host: Address) -> Option<Name> {
    lock(&NAMES).get(&on_host)?.first().cloned()
}

/// The function behind a kernel's host stub. As in AMD's runtime, a function handle stands for itself.
pub fn function(device: DeviceRef, stub: Address) -> Result<Handle> {
    if let Some(Name { binary, symbol }) = lookup(stub) {
        return lock(&binary).load(device)?.function(&symbol);
    }
    let is_handle = crate::function::FUNCTIONS.entries().contains_key(&(stub as Handle));
    is_handle.then_some(stub as Handle).ok_or_else(|| Code::INVALID_FUNCTION.because(format!("{stub:#x} is no kernel")))
}

/// The device variable whose host shadow is at `symbol`.
pub fn variable(device: DeviceRef, symbol: Address) -> Result<Variable> {
    if let Some(name) = lookup(symbol) {
        return Ok(lock(&name.binary).load(device)?.module.variable(&name.symbol)?);
    }
    let managed = device.find(symbol).filter(|found| found.kind == MemoryKind::Managed && found.address == symbol);
    Ok(Variable { address: symbol, size: managed.ok_or(Code::INVALID_SYMBOL)?.size })
}

pub fn function_by_symbol(device: DeviceRef, out: Out<Handle>, stub: Address) -> Result {
    out.set(function(device, stub).map_err(|error| error.quiet_if(Code::INVALID_FUNCTION))?)
}

pub fn symbol_address(device: DeviceRef, out: Out<Address>, symbol: Address) -> Result {
    out.check()?;
    out.set(variable(device, symbol)?.address)
}

pub fn symbol_size(device: DeviceRef, out: Out<u64>, symbol: Address) -> Result {
    out.check()?;
    out.set(variable(device, symbol)?.size)
}
