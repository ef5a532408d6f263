//! Changes code objects as they load, and finds their kernels by address, however the program looked them up.
//!
//! Most guests' objects load as a shell, whose kernels are translated when they are launched. The rest are translated
//! whole.

use std::{
    collections::HashMap,
    error::Error,
    ffi::{c_char, c_int},
    fs::File,
    mem::ManuallyDrop,
    os::{fd::FromRawFd, unix::fs::FileExt},
    sync::{Arc, Mutex},
};

use wavetank_object::{CodeObject, KernelInfo};
use wavetank_system::lock;
use wavetank_translate::{Cache, Lazy, Note};

use crate::{
    Hook,
    api::{Api, Handle, INVALID_CODE_OBJECT, Out, Replacements, SUCCESS, Status, answer},
    kernel::{Form, Frozen, Kernel, Translated, descriptor_of},
    pieces::Pieces,
    say, with_hook,
};

// Attributes of a symbol.
const LDS_BYTES: u32 = 13;
const SCRATCH_BYTES: u32 = 14;

/// What messages call a code object that is being translated.
const NAME: &str = "a code object";

/// A code object in an executable.
#[derive(Default)]
struct Object {
    agent: Handle,
    kernels: Vec<KernelInfo>,
    note: Option<Arc<Note>>,
    substitute: Option<Substitute>,
    pieces: Option<Arc<Pieces>>,
}

/// Code that the hook has made, for ROCr to load.
pub struct Substitute {
    pub reader: Handle,
    /// Debuggers read these for as long as it is loaded.
    _bytes: Vec<u8>,
}

impl Substitute {
    pub fn new(api: &Api, bytes: Vec<u8>) -> Result<Self, String> {
        // SAFETY: the bytes are kept with the reader.
        let reader =
            answer(0, |out| unsafe { (api.code_object_reader_create_from_memory)(bytes.as_ptr(), bytes.len(), out) });
        let reader = reader.map_err(|status| format!("ROCr cannot read the translation: status {status:#x}"))?;
        Ok(Self { reader, _bytes: bytes })
    }

    pub fn release(&self, api: &Api) {
        // SAFETY: the reader is the hook's own.
        unsafe { (api.code_object_reader_destroy)(self.reader) };
    }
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
fn prepare(hook: &Hook, agent: Handle, reader: Handle) -> Result<Option<Object>, Box<dyn Error>> {
    let bytes = lock(&hook.code.state).readers.get(&reader).cloned();
    let Some(guest) = hook.guests.get(agent) else {
        let kernels =
            bytes.filter(|_| hook.capture.is_some()).and_then(|bytes| CodeObject::parse(&bytes).ok()?.kernels().ok());
        return Ok(kernels.map(|kernels| Object { agent, kernels, ..Object::default() }));
    };
    let bytes = bytes.ok_or("a code object that was opened through the loader extension cannot be translated")?;
    if let Some(lazy) = Lazy::open(NAME, &bytes, guest.host, Cache::from_env())? {
        let kernels = CodeObject::parse(&bytes)?.kernels()?;
        let substitute = Some(Substitute::new(&hook.api, lazy.shell()?)?);
        let pieces = Some(Arc::new(Pieces::new(lazy, agent)));
        return Ok(Some(Object { agent, kernels, note: None, substitute, pieces }));
    }
    let translated = Cache::from_env().translate(NAME, &bytes, guest.host)?;
    let object = CodeObject::parse(&translated)?;
    let kernels = object.kernels()?;
    let note = Note::read(&object)?.map(Arc::new);
    let is_changed = translated[..] != bytes[..];
    let substitute = is_changed.then(|| Substitute::new(&hook.api, translated)).transpose()?;
    Ok(Some(Object { agent, kernels, note, substitute, pieces: None }))
}

impl Object {
    fn release(&self, api: &Api) {
        self.pieces.iter().for_each(|pieces| pieces.release(api));
        self.substitute.iter().for_each(|substitute| substitute.release(api));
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
        let Ok(object) = prepare(hook, agent, reader).map_err(|cause| say(&cause.to_string())) else {
            return INVALID_CODE_OBJECT;
        };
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

fn index(hook: &Hook, executable: Handle, object: &Object) -> Result<(), String> {
    let frozen = Frozen { api: &hook.api, executable, agent: object.agent };
    for info in &object.kernels {
        let kernel = match (&object.pieces, &object.note) {
            (Some(pieces), _) => frozen.kernel(info, Form::Shell(pieces.clone()))?,
            (_, Some(note)) => frozen.translated(info, note, object.substitute.is_some())?,
            // The GPU's own kernel runs whether or not the hook knows its name.
            _ => match frozen.kernel(info, Form::Native) {
                Ok(kernel) => kernel,
                Err(_) => continue,
            },
        };
        lock(&hook.code.state).kernels.insert(kernel.descriptor, Loaded { executable, kernel: Arc::new(kernel) });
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
            && let Form::Translated(Translated { known_lds, unknown_scratch, .. }) = kernel.form
        {
            let size = out.cast::<u32>();
            *size = if attribute == LDS_BYTES { known_lds } else { (*size).saturating_sub(unknown_scratch) };
        }
        status
    })
}
