//! What the hook knows of a kernel that ROCr has loaded.

use std::{ffi::CString, sync::Arc};

use wavetank_object::KernelInfo;
use wavetank_translate::{KernelNote, Note, Overflow};

use crate::{
    api::{Api, Handle, answer},
    pieces::Pieces,
};

/// The attribute of a symbol that is its descriptor's address.
const DESCRIPTOR: u32 = 22;

pub struct Kernel {
    /// As it was loaded.
    pub info: KernelInfo,
    /// The address of its descriptor.
    pub descriptor: u64,
    pub form: Form,
}

pub enum Form {
    /// The GPU's own code.
    Native,
    Translated(Translated),
    /// Only its descriptor is loaded. These have its translation, or will make it.
    Shell(Arc<Pieces>),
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

pub fn descriptor_of(api: &Api, symbol: Handle) -> Option<u64> {
    // SAFETY: the answer has the attribute's type.
    answer(0u64, |out| unsafe { (api.executable_symbol_get_info)(symbol, DESCRIPTOR, out.cast()) }).ok()
}

/// Where kernels are looked up: a frozen executable, and the GPU that they were loaded for.
#[derive(Clone, Copy)]
pub struct Frozen<'a> {
    pub api: &'a Api,
    pub executable: Handle,
    pub agent: Handle,
}

impl Frozen<'_> {
    fn descriptor(self, symbol: &str) -> Result<u64, String> {
        let name = CString::new(format!("{symbol}.kd")).unwrap_or_default();
        // SAFETY: the pointers are to live values.
        let found = answer(0, |out| unsafe {
            (self.api.executable_get_symbol_by_name)(self.executable, name.as_ptr(), &self.agent, out)
        });
        let address = found.ok().and_then(|found| descriptor_of(self.api, found));
        address.ok_or_else(|| format!("ROCr has lost the kernel `{symbol}`"))
    }

    pub fn kernel(self, info: &KernelInfo, form: Form) -> Result<Kernel, String> {
        Ok(Kernel { info: info.clone(), descriptor: self.descriptor(&info.symbol)?, form })
    }

    /// A kernel of the translation that has `note`. If that `is_hidden`, the program has read the original's sizes.
    pub fn translated(self, info: &KernelInfo, note: &Arc<Note>, is_hidden: bool) -> Result<Kernel, String> {
        // A second descriptor has no entry of its own.
        let Some(own) = note.kernel(&info.symbol) else { return self.kernel(info, Form::Native) };
        let translated = Translated {
            note: note.clone(),
            own: own.clone(),
            second: if let Overflow::Virtual(symbol) = &own.overflow { self.descriptor(symbol)? } else { 0 },
            known_lds: if is_hidden { own.static_lds } else { info.descriptor.group_segment_size },
            unknown_scratch: if is_hidden { own.added_scratch } else { 0 },
        };
        self.kernel(info, Form::Translated(translated))
    }
}
