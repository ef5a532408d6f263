//! The Python lines of a call, through the stable part of the interpreter's C interface, if the process has one.

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    sync::{Arc, OnceLock},
};

use wavetank_device::{CallSite, Source};

use super::MOST_FRAMES;

/// Frames in these packages only lead to the call.
const PASSED_OVER: [&str; 3] = ["/wavetank/", "/triton/", "/torch/"];
/// The frames outside these are the test runner's.
const RUNNERS: [&str; 3] = ["/_pytest/", "/unittest/", "<frozen runpy>"];

type Object = *mut c_void;

macro_rules! interface {
    ($($name:ident: fn($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        struct Interpreter {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Interpreter {
            fn find() -> Option<Self> {
                Some(Self {$(
                    // SAFETY: the name is a C string, and this is the type of Python's function of that name.
                    $name: unsafe {
                        let name = concat!(stringify!($name), "\0").as_ptr().cast();
                        type Function = unsafe extern "C" fn($($argument),*) $(-> $result)?;
                        std::mem::transmute::<*mut c_void, Option<Function>>(libc::dlsym(libc::RTLD_DEFAULT, name))?
                    },
                )*})
            }
        }
    };
}

interface! {
    Py_IsInitialized: fn() -> c_int;
    Py_DecRef: fn(Object);
    PyGILState_Check: fn() -> c_int;
    PyGILState_GetThisThreadState: fn() -> Object;
    PyGILState_Ensure: fn() -> c_int;
    PyGILState_Release: fn(c_int);
    PyThreadState_GetFrame: fn(Object) -> Object;
    PyFrame_GetBack: fn(Object) -> Object;
    PyFrame_GetCode: fn(Object) -> Object;
    PyFrame_GetLineNumber: fn(Object) -> c_int;
    PyUnicode_InternFromString: fn(*const c_char) -> Object;
    PyUnicode_AsUTF8: fn(Object) -> *const c_char;
    PyObject_GetAttr: fn(Object, Object) -> Object;
    PyErr_Occurred: fn() -> Object;
    PyErr_Clear: fn();
}

/// The interpreter, if this thread is one of its own.
fn interpreter() -> Option<&'static Interpreter> {
    static FOUND: OnceLock<Option<Interpreter>> = OnceLock::new();
    let python = FOUND.get_or_init(Interpreter::find).as_ref()?;
    // SAFETY: neither needs the interpreter's lock.
    unsafe {
        ((python.Py_IsInitialized)() != 0 && !(python.PyGILState_GetThisThreadState)().is_null()).then_some(python)
    }
}

pub fn holds_lock() -> bool {
    // SAFETY: it may be asked at any time.
    interpreter().is_some_and(|python| unsafe { (python.PyGILState_Check)() } != 0)
}

#[derive(Debug)]
struct Frames(Vec<Source>);

impl CallSite for Frames {
    fn frames(&self) -> Vec<Source> {
        self.0.clone()
    }
}

impl Interpreter {
    /// # Safety
    /// The caller holds the interpreter's lock, and no exception is set.
    unsafe fn file_of(&self, frame: Object) -> String {
        static ATTRIBUTE: OnceLock<usize> = OnceLock::new();
        // SAFETY: the caller's promise. Each new reference is given back, and the text is copied before that.
        unsafe {
            let attribute =
                *ATTRIBUTE.get_or_init(|| (self.PyUnicode_InternFromString)(c"co_filename".as_ptr()) as usize);
            let code = (self.PyFrame_GetCode)(frame);
            let name = (self.PyObject_GetAttr)(code, attribute as Object);
            let text = if name.is_null() { std::ptr::null() } else { (self.PyUnicode_AsUTF8)(name) };
            let file = if text.is_null() {
                (self.PyErr_Clear)();
                String::new()
            } else {
                CStr::from_ptr(text).to_string_lossy().into_owned()
            };
            (self.Py_DecRef)(name);
            (self.Py_DecRef)(code);
            file
        }
    }

    /// # Safety
    /// As above.
    unsafe fn own_frames(&self) -> Vec<Source> {
        let mut frames = Vec::new();
        // SAFETY: the caller's promise, and each frame is given back once its caller has been taken.
        unsafe {
            let mut frame = (self.PyThreadState_GetFrame)((self.PyGILState_GetThisThreadState)());
            while !frame.is_null() && frames.len() < MOST_FRAMES {
                let file = self.file_of(frame);
                if RUNNERS.iter().any(|runner| file.contains(runner)) {
                    break;
                }
                if !is_passed_over(&file) {
                    frames.push(Source {
                        file,
                        line: (self.PyFrame_GetLineNumber)(frame).max(0) as u32,
                        ..Source::default()
                    });
                }
                let caller = (self.PyFrame_GetBack)(frame);
                (self.Py_DecRef)(std::mem::replace(&mut frame, caller));
            }
            (self.Py_DecRef)(frame);
        }
        frames
    }
}

/// A program can have a folder called `triton` too, so only an installed package counts.
fn is_passed_over(file: &str) -> bool {
    let installed = file.rsplit_once("-packages").or_else(|| file.rsplit_once("/python")).map_or("", |(_, rest)| rest);
    PASSED_OVER.iter().any(|package| installed.starts_with(package))
}

/// `None` on a thread that is not Python's.
pub fn frames() -> Option<Arc<dyn CallSite>> {
    let python = interpreter()?;
    // SAFETY: the lock is held in between.
    let frames = unsafe {
        let state = (python.PyGILState_Ensure)();
        let frames = (python.PyErr_Occurred)().is_null().then(|| python.own_frames());
        (python.PyGILState_Release)(state);
        frames
    };
    Some(Arc::new(Frames(frames?)))
}
