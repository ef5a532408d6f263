//! Translates code objects as they load, and finds their kernels by address, however the program looked them up.

use std::{
    collections::HashMap,
    ffi::{CString, c_char, c_int},
    fs::File,
    mem::ManuallyDrop,
    os::{fd::FromRawFd, unix::fs::FileExt},
    sync::{Arc, Mutex},
};

use wavetank_object::{CodeObject, KernelInfo};
use wavetank_system::lock;
use wavetank_translate::{Cache, KernelNote, Note, Overflow};

use crate::{
    Hook,
    api::{Api, Handle, INVALID_CODE_OBJECT, Out, Replacements, SUCCESS, Status, answer},
    say, with_hook,
};

// Attributes of a symbol.
const LDS_BYTES: u32 = 13;
const SCRATCH_BYTES: u32 = 14;
const DESCRIPTOR: u32 = 22;

pub struct Kernel {
    /// As it was loaded.
    pub info: KernelInfo,
    pub translation: Option<Translated>,
}

pub struct Translated {
    pub note: Arc<Note>,
    pub own: KernelNote,
    /// The address of the descriptor for virtual LDS, or 0.
    pub second: u64,
    /// The static LDS that the program knows of. HIP reads it from the file that it loaded.
    pub known_lds: u32,
    /// The scratch that it does not know of.
    pub unknown_scratch: u32,
}

/// A code object in an executable.
struct Object {
    agent: Handle,
    kernels: Vec<KernelInfo>,
    note: Option<Arc<Note>>,
    substitute: Option<Substitute>,
}

/// A translation that is loaded in place of the program's code.
struct Substitute {
    reader: Handle,
    /// Debuggers read these for as long as it is loaded.
    _bytes: Vec<u8>,
}

struct Loaded {
    executable: Handle,
    kernel: Arc<Kernel>,
}

#[derive(Default)]
struct State {
    readers: HashMap<Handle, Arc<[u8]>>,
    objects: HashMap<Handle, Vec<Arc<Object>>>,
    /// By descriptor.
    kernels: HashMap<u64, Loaded>,
}

#[derive(Default)]
pub struct Code {
    state: Mutex<State>,
}

impl Code {
    pub fn kernel(&self, descriptor: u64) -> Option<Arc<Kernel>> {
        lock(&self.state).kernels.get(&descriptor).map(|loaded| loaded.kernel.clone())
    }
}

pub fn replace(calls: &mut Replacements) {
    calls.code_object_reader_create_from_file = Some(read_file);
    calls.code_object_reader_create_from_memory = Some(read_memory);
    calls.code_object_reader_destroy = Some(destroy_reader);
    calls.executable_load_agent_code_object = Some(load);
    calls.executable_freeze = Some(freeze);
    calls.executable_destroy = Some(destroy);
    calls.executable_symbol_get_info = Some(symbol_info);
}

unsafe extern "C" fn read_file(descriptor: c_int, reader: *mut Handle) -> Status {
    // SAFETY: the arguments are the program's, and ROCr has accepted them. The file is only borrowed.
    with_hook(|hook| unsafe {
        let status = (hook.api.code_object_reader_create_from_file)(descriptor, reader);
        if status == SUCCESS {
            let file = ManuallyDrop::new(File::from_raw_fd(descriptor));
            let mut bytes = vec![0; file.metadata().map_or(0, |found| found.len() as usize)];
            if file.read_exact_at(&mut bytes, 0).is_ok() {
                lock(&hook.code.state).readers.insert(*reader, bytes.into());
            }
        }
        status
    })
}

unsafe extern "C" fn read_memory(start: *const u8, length: usize, reader: *mut Handle) -> Status {
    // SAFETY: the arguments are the program's, and ROCr has accepted them.
    with_hook(|hook| unsafe {
        let status = (hook.api.code_object_reader_create_from_memory)(start, length, reader);
        if status == SUCCESS {
            lock(&hook.code.state).readers.insert(*reader, std::slice::from_raw_parts(start, length).into());
        }
        status
    })
}

unsafe extern "C" fn destroy_reader(reader: Handle) -> Status {
    with_hook(|hook| {
        lock(&hook.code.state).readers.remove(&reader);
        // SAFETY: the argument is the program's.
        unsafe { (hook.api.code_object_reader_destroy)(reader) }
    })
}

/// `None` if the hook has no business with it.
fn prepare(hook: &Hook, agent: Handle, reader: Handle) -> Result<Option<Object>, String> {
    let bytes = lock(&hook.code.state).readers.get(&reader).cloned();
    let Some(guest) = hook.guests.get(agent) else {
        let kernels =
            bytes.filter(|_| hook.capture.is_some()).and_then(|bytes| CodeObject::parse(&bytes).ok()?.kernels().ok());
        return Ok(kernels.map(|kernels| Object { agent, kernels, note: None, substitute: None }));
    };
    let bytes = bytes.ok_or("a code object that was opened through the loader extension cannot be translated")?;
    let translated =
        Cache::from_env().translate("a code object", &bytes, guest.host).map_err(|error| error.to_string())?;
    let object = CodeObject::parse(&translated).map_err(|error| error.to_string())?;
    let kernels = object.kernels().map_err(|error| error.to_string())?;
    let note = Note::read(&object).map_err(|error| error.to_string())?.map(Arc::new);
    if translated[..] == bytes[..] {
        return Ok(Some(Object { agent, kernels, note, substitute: None }));
    }
    // SAFETY: the bytes are kept with the reader.
    let reader = answer(0, |out| unsafe {
        (hook.api.code_object_reader_create_from_memory)(translated.as_ptr(), translated.len(), out)
    });
    let reader = reader.map_err(|status| format!("ROCr refuses the translation with status {status:#x}"))?;
    Ok(Some(Object { agent, kernels, note, substitute: Some(Substitute { reader, _bytes: translated }) }))
}

impl Object {
    fn release(&self, api: &Api) {
        if let Some(substitute) = &self.substitute {
            // SAFETY: the reader is the hook's own.
            unsafe { (api.code_object_reader_destroy)(substitute.reader) };
        }
    }
}

unsafe extern "C" fn load(
    executable: Handle,
    agent: Handle,
    reader: Handle,
    options: *const c_char,
    out: *mut Handle,
) -> Status {
    with_hook(|hook| {
        let Ok(object) = prepare(hook, agent, reader).map_err(|cause| say(&cause)) else { return INVALID_CODE_OBJECT };
        let reader = object
            .as_ref()
            .and_then(|object| object.substitute.as_ref())
            .map_or(reader, |substitute| substitute.reader);
        // SAFETY: the arguments are the program's, but for a reader that is as good.
        let status = unsafe { (hook.api.executable_load_agent_code_object)(executable, agent, reader, options, out) };
        match object {
            Some(object) if status == SUCCESS => {
                lock(&hook.code.state).objects.entry(executable).or_default().push(Arc::new(object))
            }
            Some(object) => object.release(&hook.api),
            None => {}
        }
        status
    })
}

fn descriptor_of(api: &Api, symbol: Handle) -> Option<u64> {
    // SAFETY: the answer has the attribute's type.
    answer(0u64, |out| unsafe { (api.executable_symbol_get_info)(symbol, DESCRIPTOR, out.cast()) }).ok()
}

fn index(hook: &Hook, executable: Handle, object: &Object) -> Result<(), String> {
    let find = |symbol: &str| {
        let name = CString::new(format!("{symbol}.kd")).unwrap_or_default();
        // SAFETY: the pointers are to live values.
        let found = answer(0, |out| unsafe {
            (hook.api.executable_get_symbol_by_name)(executable, name.as_ptr(), &object.agent, out)
        });
        found
            .ok()
            .and_then(|found| descriptor_of(&hook.api, found))
            .ok_or(format!("ROCr has lost the kernel `{symbol}`"))
    };
    for info in &object.kernels {
        let translated = |(note, own): (&Arc<Note>, &KernelNote)| {
            let second = if let Overflow::Virtual(symbol) = &own.overflow { find(symbol)? } else { 0 };
            // A program that loads a translation itself has read the translation's sizes.
            let is_hidden = object.substitute.is_some();
            let known_lds = if is_hidden { own.static_lds } else { info.descriptor.group_segment_size };
            let unknown_scratch = if is_hidden { own.added_scratch } else { 0 };
            Ok::<_, String>(Translated { note: note.clone(), own: own.clone(), second, known_lds, unknown_scratch })
        };
        let translation = object
            .note
            .as_ref()
            .and_then(|note| Some((note, note.kernel(&info.symbol)?)))
            .map(translated)
            .transpose()?;
        match find(&info.symbol) {
            Ok(address) => {
                let kernel = Arc::new(Kernel { info: info.clone(), translation });
                lock(&hook.code.state).kernels.insert(address, Loaded { executable, kernel });
            }
            Err(cause) if translation.is_some() => return Err(cause),
            Err(_) => {}
        }
    }
    Ok(())
}

unsafe extern "C" fn freeze(executable: Handle, options: *const c_char) -> Status {
    with_hook(|hook| {
        // SAFETY: the arguments are the program's.
        let status = unsafe { (hook.api.executable_freeze)(executable, options) };
        let objects = lock(&hook.code.state).objects.get(&executable).filter(|_| status == SUCCESS).cloned();
        let indexed = objects.iter().flatten().try_for_each(|object| index(hook, executable, object));
        indexed.map_err(|cause| say(&cause)).map_or(INVALID_CODE_OBJECT, |()| status)
    })
}

unsafe extern "C" fn destroy(executable: Handle) -> Status {
    with_hook(|hook| {
        let mut state = lock(&hook.code.state);
        state.kernels.retain(|_, loaded| loaded.executable != executable);
        let objects = state.objects.remove(&executable);
        drop(state);
        // SAFETY: the argument is the program's.
        let status = unsafe { (hook.api.executable_destroy)(executable) };
        objects.iter().flatten().for_each(|object| object.release(&hook.api));
        status
    })
}

/// Gives the original's sizes, so that a packet means the same whoever made it.
unsafe extern "C" fn symbol_info(symbol: Handle, attribute: u32, out: Out) -> Status {
    // SAFETY: `out` has room for the attribute, since ROCr has just filled it.
    with_hook(|hook| unsafe {
        let status = (hook.api.executable_symbol_get_info)(symbol, attribute, out);
        if let (SUCCESS, LDS_BYTES | SCRATCH_BYTES) = (status, attribute)
            && let Some(kernel) = descriptor_of(&hook.api, symbol).and_then(|address| hook.code.kernel(address))
            && let Some(Translated { known_lds, unknown_scratch, .. }) = kernel.translation
        {
            let size = out.cast::<u32>();
            *size = if attribute == LDS_BYTES { known_lds } else { (*size).saturating_sub(unknown_scratch) };
        }
        status
    })
}
