//! The Python lines of a call, through the stable part of the interpreter's C interface, if the process has one.
//!
//! Every tensor notes where it was made, and Python finds a line by a search. So what has been learnt of a code object
//! is kept, with a reference that stops its address from being reused.

use std::{
    collections::BTreeMap,
    ffi::{CStr, c_char, c_int, c_long, c_void},
    ops::ControlFlow,
    sync::{Arc, Mutex, OnceLock},
};

use wavetank_device::{CallSite, Source};
use wavetank_system::lock;

const MOST_CODE_REMEMBERED: usize = 4096;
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
    Py_IncRef: fn(Object);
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
    PyLong_AsLong: fn(Object) -> c_long;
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
struct Line(Source);

impl CallSite for Line {
    fn frames(&self) -> Vec<Source> {
        vec![self.0.clone()]
    }
}

#[derive(Debug)]
struct Lines(Vec<Arc<Line>>);

impl CallSite for Lines {
    fn frames(&self) -> Vec<Source> {
        self.0.iter().map(|line| line.0.clone()).collect()
    }
}

/// What a function is to a report.
enum Code {
    Runner,
    PassedOver,
    Programs { file: String, by_instruction: BTreeMap<c_long, Arc<Line>> },
}

impl Code {
    fn in_file(file: String) -> Self {
        if RUNNERS.iter().any(|runner| file.contains(runner)) {
            Self::Runner
        } else if is_passed_over(&file) {
            Self::PassedOver
        } else {
            Self::Programs { file, by_instruction: BTreeMap::new() }
        }
    }
}

/// By address. Its lock is never held while Python code could run, which might allocate a tensor.
static KNOWN_CODE: Mutex<BTreeMap<usize, Code>> = Mutex::new(BTreeMap::new());

/// The caller of each of these holds the interpreter's lock, and no exception is set.
impl Interpreter {
    unsafe fn file_of(&self, code: Object) -> String {
        // SAFETY: the caller's promise. Each new reference is given back, and the text is copied before that.
        unsafe {
            let attribute = (self.PyUnicode_InternFromString)(c"co_filename".as_ptr());
            let name = (self.PyObject_GetAttr)(code, attribute);
            let text = (self.PyUnicode_AsUTF8)(name);
            let file = if text.is_null() {
                (self.PyErr_Clear)();
                String::new()
            } else {
                CStr::from_ptr(text).to_string_lossy().into_owned()
            };
            (self.Py_DecRef)(name);
            (self.Py_DecRef)(attribute);
            file
        }
    }

    unsafe fn instruction_of(&self, frame: Object) -> c_long {
        static ATTRIBUTE: OnceLock<usize> = OnceLock::new();
        // SAFETY: the caller's promise. Every frame has this attribute, which is an integer.
        unsafe {
            let attribute = *ATTRIBUTE.get_or_init(|| (self.PyUnicode_InternFromString)(c"f_lasti".as_ptr()) as usize);
            let number = (self.PyObject_GetAttr)(frame, attribute as Object);
            let instruction = (self.PyLong_AsLong)(number);
            (self.Py_DecRef)(number);
            instruction
        }
    }

    /// Breaks at the test runner, and gives no line for a frame that is passed over.
    unsafe fn line_of(&self, frame: Object) -> ControlFlow<(), Option<Arc<Line>>> {
        // SAFETY: the caller's promise. The frame keeps its code alive, and so does each entry that is made.
        unsafe {
            let code = (self.PyFrame_GetCode)(frame);
            (self.Py_DecRef)(code);
            let mut known = lock(&KNOWN_CODE);
            let entry = known.entry(code.addr()).or_insert_with(|| {
                (self.Py_IncRef)(code);
                Code::in_file(self.file_of(code))
            });
            match entry {
                Code::Runner => ControlFlow::Break(()),
                Code::PassedOver => ControlFlow::Continue(None),
                Code::Programs { file, by_instruction } => {
                    let line = by_instruction.entry(self.instruction_of(frame)).or_insert_with(|| {
                        let line = (self.PyFrame_GetLineNumber)(frame).max(0) as u32;
                        Arc::new(Line(Source { file: file.clone(), line, ..Source::default() }))
                    });
                    ControlFlow::Continue(Some(line.clone()))
                }
            }
        }
    }

    /// A program can generate code without end.
    unsafe fn forget_if_full(&self) {
        let mut known = lock(&KNOWN_CODE);
        if known.len() < MOST_CODE_REMEMBERED {
            return;
        }
        let forgotten = std::mem::take(&mut *known);
        drop(known);
        for address in forgotten.into_keys() {
            // SAFETY: the caller's promise, and the entry held this reference.
            unsafe { (self.Py_DecRef)(address as Object) };
        }
    }

    unsafe fn own_lines(&self, most: usize) -> Vec<Arc<Line>> {
        let mut lines = Vec::new();
        // SAFETY: the caller's promise, and each frame is given back once its caller has been taken.
        unsafe {
            self.forget_if_full();
            let mut frame = (self.PyThreadState_GetFrame)((self.PyGILState_GetThisThreadState)());
            while !frame.is_null() {
                let ControlFlow::Continue(line) = self.line_of(frame) else { break };
                lines.extend(line);
                if lines.len() == most {
                    break;
                }
                let caller = (self.PyFrame_GetBack)(frame);
                (self.Py_DecRef)(std::mem::replace(&mut frame, caller));
            }
            (self.Py_DecRef)(frame);
        }
        lines
    }
}

/// A program can have a folder called `triton` too, so only an installed package counts.
fn is_passed_over(file: &str) -> bool {
    let installed = file.rsplit_once("-packages").or_else(|| file.rsplit_once("/python")).map_or("", |(_, rest)| rest);
    PASSED_OVER.iter().any(|package| installed.starts_with(package))
}

/// The program's innermost `most` lines. `None` on a thread that is not Python's.
pub fn frames(most: usize) -> Option<Arc<dyn CallSite>> {
    let python = interpreter()?;
    // SAFETY: the lock is held in between.
    let lines = unsafe {
        let state = (python.PyGILState_Ensure)();
        let lines = (python.PyErr_Occurred)().is_null().then(|| python.own_lines(most));
        (python.PyGILState_Release)(state);
        lines?
    };
    Some(if let [only] = &lines[..] { only.clone() } else { Arc::new(Lines(lines)) })
}
