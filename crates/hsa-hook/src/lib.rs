//! A library for `HSA_TOOLS_LIB`. Internal to wavetank: its interface is ROCr's table of calls.
//!
//! It shows a GPU as a newer one, translates kernels as they are launched, and rewrites launches. It can also record them.
//!
//! Locks are taken in this order: ROCr's own for a queue, a piece's or the reclaimer's, and then one of the others. The
//! capture's locks and the code's are never held during a call to ROCr, and no thread is joined under any lock.

mod agents;
mod api;
mod capture;
mod code;
mod kernel;
mod launch;
mod pieces;
mod queue;
mod reclaim;

use std::{
    env,
    ffi::c_void,
    fs,
    io::Write,
    panic::{self, AssertUnwindSafe},
    sync::{Arc, Once, PoisonError, RwLock},
};

use agents::Guests;
use api::{Api, Replacements};

/// Names the GPU to show.
const GUEST: &str = "WAVETANK_GUEST";
/// Names the file through which `wavetank hook` learns that the hook has loaded.
const MARKER: &str = "WAVETANK_INTERNAL_HOOK_MARKER";

/// What lasts from `OnLoad` to `OnUnload`.
struct Hook {
    /// The calls as they were.
    api: Api,
    guests: Guests,
    code: code::Code,
    queues: queue::Queues,
    reclaimer: reclaim::Reclaimer,
    capture: Option<capture::Capture>,
    pid: u32,
}

/// It stays after `OnUnload`, because ROCr goes on using the table while it shuts down.
static HOOK: RwLock<Option<Arc<Hook>>> = RwLock::new(None);

fn say(message: &str) {
    let _ = std::io::stderr().write_all(format!("wavetank: {message}\n").as_bytes());
}

/// For what has no caller to return an error to. Exit handlers would wait for the launch that was not made.
fn die(message: &str) -> ! {
    say(message);
    // SAFETY: neither has preconditions.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(1)
    }
}

fn current() -> Option<Arc<Hook>> {
    HOOK.read().unwrap_or_else(PoisonError::into_inner).clone()
}

/// Runs the body of a call from ROCr. No panic gets out.
fn with_hook<R>(body: impl FnOnce(&Arc<Hook>) -> R) -> R {
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| current().map(|hook| body(&hook))));
    outcome.ok().flatten().unwrap_or_else(|| die("internal error in the HSA hook; this is a bug in wavetank"))
}

fn load(api: Api) -> Result<Replacements, String> {
    let setting = |name| env::var_os(name).filter(|value| !value.is_empty());
    if let Some(marker) = setting(MARKER) {
        // A process can outlive the command that started it, and then nobody is left to tell.
        let _ = fs::OpenOptions::new().write(true).open(marker).and_then(|mut file| file.write_all(b"loaded"));
    }
    let guest = setting(GUEST)
        .map(|name| name.to_string_lossy().parse().map_err(|error| format!("{GUEST}: {error}")))
        .transpose()?;
    let folder = setting(wavetank_trace::FOLDER_VARIABLE);
    if guest.is_none() && folder.is_none() {
        return Err(format!("set {GUEST} to the GPU to show, or {} to a folder", wavetank_trace::FOLDER_VARIABLE));
    }
    let guests = Guests::find(&api, guest)?;
    let capture = folder.map(|folder| capture::Capture::create(folder.as_ref(), &guests.first_name)).transpose()?;
    let mut replacements = Replacements::default();
    agents::replace(&mut replacements);
    code::replace(&mut replacements);
    queue::replace(&mut replacements);
    if capture.is_some() {
        capture::replace(&mut replacements);
    }
    let hook = Hook {
        api,
        guests,
        code: code::Code::default(),
        queues: queue::Queues::default(),
        reclaimer: reclaim::Reclaimer::default(),
        capture,
        pid: std::process::id(),
    };
    *HOOK.write().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(hook));
    Ok(replacements)
}

/// ROCr calls this within `hsa_init`. It would go on without a hook that fails, so a failure ends the process.
#[unsafe(no_mangle)]
unsafe extern "C" fn OnLoad(table: *mut c_void) -> bool {
    static AT_EXIT: Once = Once::new();
    // SAFETY: the table is ROCr's, and the library is never unloaded.
    let loaded = panic::catch_unwind(|| unsafe {
        load(Api::read(table)?).map(|replacements| replacements.install(table))?;
        AT_EXIT.call_once(|| _ = libc::atexit(at_exit));
        Ok(true)
    });
    loaded
        .unwrap_or(Err("internal error".to_owned()))
        .unwrap_or_else(|cause| die(&format!("the HSA hook cannot start: {cause}")))
}

/// ROCr calls this within the last `hsa_shut_down`, and then frees all that the hook has allocated.
#[unsafe(no_mangle)]
extern "C" fn OnUnload() {
    at_exit();
}

/// HIP never shuts ROCr down.
extern "C" fn at_exit() {
    if current().is_some_and(|hook| hook.pid == std::process::id()) {
        with_hook(|hook| {
            hook.reclaimer.stop();
            if let Some(capture) = &hook.capture {
                capture.close();
            }
        });
    }
}
