//! Names the host's own accesses to device memory.
//!
//! Under the memory check, the host has nothing at the addresses of device buffers, as with a GPU whose memory it
//! cannot map. An access there raises SIGSEGV. This reports it, and then lets the signal take its course.

use std::{
    ffi::{c_int, c_void},
    mem::MaybeUninit,
    sync::{Arc, OnceLock},
    thread,
};

use wavetank_device::{Check, Device, Kind};

use crate::{
    caller::Stack,
    runtime::{console, existing_devices},
};

/// The bit of an x86 page fault's error code.
const WAS_WRITE: i64 = 2;

static EARLIER: OnceLock<libc::sigaction> = OnceLock::new();

/// Whether the host is to be kept out of device memory. The first yes installs the handler.
pub fn is_watched(device: &Device) -> bool {
    let is_wanted = device.config().checks.has(Check::Memory) && !console().suppresses(Kind::HostAccess);
    if is_wanted {
        EARLIER.get_or_init(|| {
            // SAFETY: zeros are an action with an empty mask, and the handler lives as long as the process.
            unsafe {
                let mut action: libc::sigaction = MaybeUninit::zeroed().assume_init();
                let mut earlier = action;
                action.sa_sigaction = on_fault as *const () as usize;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
                libc::sigaction(libc::SIGSEGV, &action, &mut earlier);
                earlier
            }
        });
    }
    is_wanted
}

fn report(device: &'static Device, address: u64, was_write: bool) {
    let stack = Arc::new(Stack::unwind(0));
    let action = format!("the host {} device memory directly", if was_write { "writes" } else { "reads" });
    let fix = "copy it with hipMemcpy, or allocate it as managed or pinned memory";
    // Naming the frames takes more stack than a signal's own has.
    let report = move || device.report_misuse(Kind::HostAccess, &action, fix, address, Some(stack));
    let _ = thread::Builder::new().spawn(report).map(thread::JoinHandle::join);
}

extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: Linux passes these two to a handler with `SA_SIGINFO`, and an earlier handler has the type of its flags.
    unsafe {
        let is_fault = (*info).si_code > 0;
        let address = (*info).si_addr() as u64;
        let is_hidden = |device: &&Device| {
            device.was_freed(address) || device.find(address).is_some_and(|found| found.kind.is_on_device())
        };
        let device = existing_devices().iter().filter(|_| is_fault).find(is_hidden);
        if let Some(device) = device {
            let error_code = (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs[libc::REG_ERR as usize];
            report(device, address, error_code & WAS_WRITE != 0);
        }
        let earlier = EARLIER.wait();
        match earlier.sa_sigaction {
            // The access is made again once this returns, and then meets the earlier action.
            handler if device.is_some() || [libc::SIG_DFL, libc::SIG_IGN].contains(&handler) => {
                libc::sigaction(signal, earlier, std::ptr::null_mut());
                if !is_fault {
                    libc::raise(signal);
                }
            }
            handler if earlier.sa_flags & libc::SA_SIGINFO != 0 => {
                std::mem::transmute::<usize, extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void)>(handler)(
                    signal, info, context,
                );
            }
            handler => std::mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
        }
    }
}
