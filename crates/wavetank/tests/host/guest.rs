//! Runs part of a test as a HIP program under `wavetank run`, by starting this test binary again.

use std::{
    env,
    ffi::{CStr, CString},
    process::{self, Command, ExitStatus, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use libloading::Library;

const IN_GUEST: &str = "WAVETANK_TEST_GUEST";
pub const TIME_LIMIT: Duration = Duration::from_secs(120);

pub fn wavetank() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wavetank"));
    command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub fn folder() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl From<process::Output> for Outcome {
    fn from(output: process::Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    /// Checks the exit code, and returns stderr.
    #[track_caller]
    pub fn exits_with(self, code: i32) -> String {
        assert_eq!(self.status.code(), Some(code), "{}", self.stderr);
        self.stderr
    }
}

/// The command line that runs `program`, a closure in a test function. In that process, this runs it and exits.
pub fn program<F: FnOnce()>(program: F) -> Vec<String> {
    if env::var_os(IN_GUEST).is_some() {
        // SAFETY: it only arms a timer, which ends a guest that hangs.
        unsafe { libc::alarm(TIME_LIMIT.as_secs() as u32) };
        program();
        println!("the guest ran to its end");
        process::exit(0);
    }
    let path = std::any::type_name::<F>();
    let test = path.split_once("::").unwrap().1.trim_end_matches("::{{closure}}");
    let this = env::current_exe().unwrap().display().to_string();
    ["env", &format!("{IN_GUEST}=1"), &this, "--exact", test, "--nocapture"].map(str::to_owned).into()
}

/// Runs `body` under `wavetank run FLAGS`, and checks that it reached its end.
#[track_caller]
pub fn guest(flags: &str, body: impl FnOnce()) -> Outcome {
    let outcome = Outcome::of(wavetank().arg("run").args(flags.split_whitespace()).arg("--").args(program(body)));
    assert!(outcome.stdout.contains("the guest ran to its end"), "{}\n{}", outcome.status, outcome.stderr);
    outcome
}

/// Something that C takes in an integer register.
pub trait Word {
    fn word(self) -> u64;
}

macro_rules! words {
    ($([$($generic:tt)*] $type:ty: |$value:ident| $word:expr;)*) => {$(
        impl<$($generic)*> Word for $type {
            fn word(self) -> u64 {
                let $value = self;
                $word
            }
        }
    )*};
}

words! {
    [] u64: |value| value;
    [] i32: |value| value as u64;
    [T: ?Sized] &T: |value| std::ptr::from_ref(value).cast::<u8>() as u64;
    [T: ?Sized] &mut T: |value| std::ptr::from_mut(value).cast::<u8>() as u64;
}

pub fn symbol(name: &str) -> u64 {
    // SAFETY: the library is our own.
    static LIBRARY: LazyLock<Library> = LazyLock::new(|| unsafe { Library::new("libamdhip64.so") }.unwrap());
    // SAFETY: only the address is taken.
    unsafe { *LIBRARY.get::<u64>(name).unwrap() }
}

/// Calls a function whose arguments are all integers or pointers. It ignores those that it does not take.
pub fn call(function: u64, arguments: &[u64]) -> u64 {
    type W = u64;
    let [a, b, c, d, e, f, g, h, i, j, k, l, m] = std::array::from_fn(|at| arguments.get(at).copied().unwrap_or(0));
    // SAFETY: each test passes what the call takes.
    let function: extern "C" fn(W, W, W, W, W, W, W, W, W, W, W, W, W) -> W = unsafe { std::mem::transmute(function) };
    function(a, b, c, d, e, f, g, h, i, j, k, l, m)
}

/// Makes a HIP call, and gives its code.
macro_rules! code {
    ($name:ident($($argument:expr),*)) => {
        $crate::guest::call($crate::guest::symbol(stringify!($name)), &[$($crate::guest::Word::word($argument)),*]) as i32
    };
}

/// Makes a HIP call that must succeed.
macro_rules! ok {
    ($name:ident($($argument:expr),*)) => {
        assert_eq!($crate::guest::code!($name($($argument),*)), 0, stringify!($name))
    };
}

/// Makes a HIP call that must succeed, and gives what it stores through its first argument, which is left out.
macro_rules! get {
    ($name:ident($($argument:expr),*)) => {{
        let mut out = 0u64;
        $crate::guest::ok!($name(&mut out $(, $argument)*));
        out
    }};
}

pub(crate) use {code, get, ok};

pub fn text(address: u64) -> String {
    // SAFETY: each test passes a C string.
    unsafe { CStr::from_ptr(address as *const _) }.to_str().unwrap().to_owned()
}

pub fn upload(values: &[u32]) -> u64 {
    let buffer = get!(hipMalloc(size_of_val(values) as u64));
    ok!(hipMemcpyHtoD(buffer, values, size_of_val(values) as u64));
    buffer
}

pub fn download<const N: usize>(buffer: u64) -> [u32; N] {
    let mut values = [0; N];
    ok!(hipMemcpyDtoH(&mut values, buffer, 4 * N as u64));
    values
}

/// A word of pinned memory, which both the host and kernels can watch.
pub fn flag() -> &'static AtomicU32 {
    // SAFETY: the memory is aligned, and is never freed.
    let flag = unsafe { AtomicU32::from_ptr(get!(hipHostMalloc(4, 0)) as *mut u32) };
    flag.store(0, SeqCst);
    flag
}

pub fn wait_until(flag: &AtomicU32, value: u32) {
    while flag.load(SeqCst) != value {
        thread::sleep(Duration::from_millis(1));
    }
}

pub fn non_blocking_stream() -> u64 {
    get!(hipStreamCreateWithFlags(1))
}

/// The kernels of `fixtures/kernels.hip`.
#[derive(Clone, Copy)]
pub struct Kernels(pub u64);

impl Kernels {
    pub fn load() -> Self {
        Self(get!(hipModuleLoadData(crate::KERNELS)))
    }

    pub fn function(self, name: &str) -> u64 {
        get!(hipModuleGetFunction(self.0, &*CString::new(name).unwrap()))
    }

    /// Launches a row of workgroups, and gives the code.
    pub fn try_launch(self, name: &str, [groups, threads, lds]: [u64; 3], stream: u64, arguments: &[u64]) -> i32 {
        let pointers: Vec<&u64> = arguments.iter().collect();
        code!(hipModuleLaunchKernel(self.function(name), groups, 1, 1, threads, 1, 1, lds, stream, &*pointers, 0))
    }

    /// Launches one work-item.
    pub fn launch(self, name: &str, stream: u64, arguments: &[u64]) {
        assert_eq!(self.try_launch(name, [1, 1, 0], stream, arguments), 0);
    }

    /// Starts a kernel that runs until `.0` is set and then sets `.1` to one more, and waits until it is running.
    pub fn start_spinning(self, stream: u64) -> (&'static AtomicU32, &'static AtomicU32) {
        let release = flag();
        let out = flag();
        self.launch("spin", stream, &[release.word(), out.word()]);
        wait_until(out, 1);
        (release, out)
    }
}
