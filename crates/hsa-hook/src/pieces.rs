//! Translates a kernel at its first launch, and loads it into an executable of the hook's own.

use std::{
    collections::HashMap,
    error::Error,
    ptr,
    sync::{Arc, Mutex},
};

use wavetank_object::CodeObject;
use wavetank_system::lock;
use wavetank_translate::{Lazy, Note};

use crate::{
    api::{Api, Handle, SUCCESS, answer},
    code::Substitute,
    kernel::{Frozen, Kernel},
};

const FULL_PROFILE: u32 = 1;
const DEFAULT_ROUNDING: u32 = 0;

/// The kernels of one piece, by their symbols.
pub type Piece = Arc<HashMap<String, Arc<Kernel>>>;

/// The translations of one code object of the program's.
pub struct Pieces {
    lazy: Lazy<Piece>,
    agent: Handle,
    executables: Mutex<Vec<(Handle, Substitute)>>,
}

impl Pieces {
    pub fn new(lazy: Lazy<Piece>, agent: Handle) -> Self {
        Self { lazy, agent, executables: Mutex::default() }
    }

    /// What runs for `shell` in a launch with `lds_bytes` of LDS in all.
    pub fn translation(&self, api: &Api, shell: &Kernel, lds_bytes: u64) -> Result<Arc<Kernel>, String> {
        let symbol = &shell.info.symbol;
        let base = shell.descriptor.wrapping_sub(shell.info.descriptor_address);
        let piece = self.lazy.piece(symbol, lds_bytes, base, &|code| self.load(api, code));
        let kernel = piece.map_err(|error| error.to_string())?.get(symbol).cloned();
        kernel.ok_or_else(|| "its translation is missing".to_owned())
    }

    fn load(&self, api: &Api, code: Vec<u8>) -> Result<Piece, Box<dyn Error>> {
        let object = CodeObject::parse(&code)?;
        let infos = object.kernels()?;
        let note = Arc::new(Note::read(&object)?.ok_or("its translation has no note")?);
        let refusal = |status| format!("ROCr refuses the translation with status {status:#x}");
        let substitute = Substitute::new(api, code)?;
        let reader = substitute.reader;
        // SAFETY: the handles are the hook's own, and ROCr takes null for options and for the loaded object.
        let executable = unsafe {
            let create = |out| (api.executable_create_alt)(FULL_PROFILE, DEFAULT_ROUNDING, ptr::null(), out);
            let executable = answer(0, create).map_err(refusal)?;
            lock(&self.executables).push((executable, substitute));
            let check = |status| if status == SUCCESS { Ok(()) } else { Err(refusal(status)) };
            check((api.executable_load_agent_code_object)(
                executable,
                self.agent,
                reader,
                ptr::null(),
                ptr::null_mut(),
            ))?;
            check((api.executable_freeze)(executable, ptr::null()))?;
            executable
        };
        let frozen = Frozen { api, executable, agent: self.agent };
        let mut kernels = HashMap::new();
        for info in infos {
            let kernel = frozen.translated(&info, &note, true)?;
            kernels.insert(info.symbol, Arc::new(kernel));
        }
        Ok(Arc::new(kernels))
    }

    /// Unloads them all. The program has destroyed the original, so no launch is using one.
    pub fn release(&self, api: &Api) {
        let executables = std::mem::take(&mut *lock(&self.executables));
        for (executable, substitute) in executables {
            // SAFETY: the executable is the hook's own.
            unsafe { (api.executable_destroy)(executable) };
            substitute.release(api);
        }
    }
}
