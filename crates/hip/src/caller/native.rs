//! The native stack of a call.
//!
//! Unwinding takes longer than a small launch does, and a program launches from the same few places again and again.
//! So each thread keeps its recent stacks, with the slot in which each return address lay. A call whose own frame is
//! at the same place, and that finds the same addresses in those slots, has the same stack.

use std::{
    cell::RefCell,
    collections::VecDeque,
    ffi::{CStr, c_void},
    mem::MaybeUninit,
    sync::{Arc, OnceLock},
};

use wavetank_device::{CallSite, Source};

use super::MOST_FRAMES;

const DEEPEST: usize = 32;
const MOST_REMEMBERED: usize = 64;

#[derive(Debug)]
struct Frame {
    returns_to: usize,
    /// Where that address lies on the stack.
    slot: usize,
}

#[derive(Debug)]
pub struct Stack {
    /// An address in the frame of [`Stack::current`].
    anchor: usize,
    /// Those above that frame, innermost first.
    frames: Vec<Frame>,
    pub comes_from_ctypes: bool,
    named: OnceLock<Vec<Source>>,
}

thread_local! {
    static RECENT: RefCell<VecDeque<Arc<Stack>>> = const { RefCell::new(VecDeque::new()) };
}

/// The program or library that holds an address, unless it is this one.
fn foreign_file(address: usize) -> Option<String> {
    let look_up = |address: usize| {
        let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
        // SAFETY: any address may be asked about, and zeros are a valid answer.
        unsafe {
            libc::dladdr(address as *const c_void, info.as_mut_ptr());
            info.assume_init()
        }
    };
    let found = look_up(address);
    let is_foreign =
        !found.dli_fname.is_null() && found.dli_fbase != look_up(foreign_file as *const () as usize).dli_fbase;
    // SAFETY: the name is a C string that lasts while its file is loaded.
    is_foreign.then(|| unsafe { CStr::from_ptr(found.dli_fname) }.to_string_lossy().into_owned())
}

impl Stack {
    #[inline(never)]
    pub fn current() -> Arc<Self> {
        let local = 0u8;
        let anchor = std::hint::black_box(&raw const local).addr();
        let known = RECENT.try_with(|recent| recent.borrow().iter().find(|stack| stack.is_current(anchor)).cloned());
        if let Ok(Some(stack)) = known {
            return stack;
        }
        let stack = Arc::new(Self::unwind(anchor));
        let _ = RECENT.try_with(|recent| {
            recent.borrow_mut().truncate(MOST_REMEMBERED - 1);
            recent.borrow_mut().push_front(stack.clone());
        });
        stack
    }

    /// The stack above `anchor`, remembered by nobody.
    pub fn unwind(anchor: usize) -> Self {
        let mut frames = Vec::new();
        backtrace::trace(|frame| {
            let slot = frame.sp().addr().wrapping_sub(size_of::<usize>());
            if slot > anchor && !frame.ip().is_null() {
                frames.push(Frame { returns_to: frame.ip().addr(), slot });
            }
            frames.len() < DEEPEST
        });
        let caller = frames.iter().find_map(|frame| foreign_file(frame.returns_to)).unwrap_or_default();
        let comes_from_ctypes = caller.contains("libffi") || caller.contains("_ctypes");
        Self { anchor, frames, comes_from_ctypes, named: OnceLock::new() }
    }

    fn is_current(&self, anchor: usize) -> bool {
        // SAFETY: each slot is in this thread's stack, in the frame that the matching address before it returns to.
        let is_in_place = |frame: &Frame| unsafe { (frame.slot as *const usize).read_volatile() } == frame.returns_to;
        self.anchor == anchor && self.frames.iter().all(is_in_place)
    }

    fn name_frames(&self) -> Vec<Source> {
        let mut named = Vec::new();
        for frame in &self.frames {
            let Some(file) = foreign_file(frame.returns_to).filter(|file| !file.contains("/libc.so")) else { continue };
            backtrace::resolve(frame.returns_to as *mut c_void, |symbol| {
                let path = symbol.filename().filter(|_| symbol.lineno().is_some_and(|line| line > 0));
                named.push(Source {
                    file: path.map_or_else(|| file.clone(), |path| path.display().to_string()),
                    line: path.and(symbol.lineno()).unwrap_or(0),
                    column: symbol.colno().filter(|&column| column > 0),
                    function: symbol.name().map(|name| wavetank_object::demangle(&format!("{name:#}")).into_owned()),
                });
            });
        }
        let is_glue = |name: &String| name.contains("__device_stub__") || name == "_start";
        named.retain(|frame| !frame.is_in_library() && !frame.function.as_ref().is_some_and(is_glue));
        // A library's frames have no lines, and there can be many before the program's own.
        let with_line = named.iter().position(|frame| frame.line > 0).unwrap_or(0);
        named.drain(..with_line.saturating_sub(1));
        named.truncate(MOST_FRAMES);
        named
    }
}

impl CallSite for Stack {
    fn frames(&self) -> Vec<Source> {
        self.named.get_or_init(|| self.name_frames()).clone()
    }
}
