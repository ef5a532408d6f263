//! What happens between a C caller and a handler: no panic gets out, and errors become codes.

use std::{
    cell::Cell,
    ffi::c_char,
    panic::{self, AssertUnwindSafe},
    ptr,
};

use crate::{
    error::{self, Code, Result},
    runtime::{self, DeviceRef, Entered},
};

/// One exported name.
pub trait Export {
    const NAME: &'static str;
    /// In HIP's `_spt` calls, the null stream means the calling thread's own.
    const PER_THREAD: bool = matches!(Self::NAME.as_bytes(), [.., b'_', b's', b'p', b't']);
}

#[derive(Clone, Copy)]
struct Call {
    name: &'static str,
    null_stream_is_per_thread: bool,
}

thread_local! {
    static CURRENT: Cell<Call> = const { Cell::new(Call { name: "", null_stream_is_per_thread: false }) };
}

/// The exported name that this thread is in.
pub fn current_call() -> &'static str {
    CURRENT.get().name
}

pub fn null_stream_is_per_thread() -> bool {
    CURRENT.get().null_stream_is_per_thread
}

/// What a handler can return, and what C sees of it.
pub trait Reply: Sized {
    type C;
    fn to_c(result: std::result::Result<Self, Code>) -> Self::C;
}

impl Reply for () {
    type C = Code;
    fn to_c(result: std::result::Result<(), Code>) -> Code {
        result.err().unwrap_or(Code::SUCCESS)
    }
}

/// Returned as it is; the closure gives what stands for a failure.
macro_rules! plain_reply {
    ($($type:ty => $failure:expr),* $(,)?) => {$(
        impl Reply for $type {
            type C = Self;
            fn to_c(result: std::result::Result<Self, Code>) -> Self {
                result.unwrap_or_else($failure)
            }
        }
    )*};
}

plain_reply! {
    Code => |code| code,
    *const c_char => |_| c"".as_ptr(),
    crate::function::Name => |_| crate::function::Name(ptr::null()),
    crate::rtc::Forwarded => |_| crate::rtc::Forwarded::FAILED,
    usize => |_| 0,
    i32 => |_| -1,
    u16 => |_| 0,
    f32 => |_| f32::NAN,
    crate::misc::ChannelFormat => |_| Default::default(),
}

/// Runs `handler` as the call `name`. It is not generic, so that each export stays small.
fn guard(name: &'static str, per_thread: bool, handler: &mut dyn FnMut() -> Result) -> std::result::Result<(), Code> {
    let outer = CURRENT.replace(Call { name, null_stream_is_per_thread: per_thread });
    let result = Entered::new().and_then(|_entered| {
        panic::catch_unwind(AssertUnwindSafe(handler))
            .unwrap_or_else(|_| Err(Code::UNKNOWN.because("internal error; this is a bug in wavetank")))
    });
    CURRENT.set(outer);
    result.map_err(|error| {
        if let Some(cause) = &error.cause {
            runtime::complain(name, cause);
        }
        let code = error.code;
        error::remember(error);
        code
    })
}

/// The address of an `extern "C"` function.
#[repr(transparent)]
pub struct Entry(*const ());

// SAFETY: it points to code.
unsafe impl Sync for Entry {}

/// A function that can stand behind the export `E`.
pub trait Handler<E, Arguments> {
    const ENTRY: Entry;
}

/// A handler whose first argument is the calling thread's device.
pub struct OnDevice<F>(pub F);

/// The C entry point that calls `handler` as the export `E`.
pub const fn entry<E, Arguments, F: Handler<E, Arguments>>(_handler: &F) -> Entry {
    F::ENTRY
}

macro_rules! handlers {
    () => { handlers!(@arity); };
    ($first:ident $($rest:ident)*) => {
        handlers!(@arity $first $($rest)*);
        handlers!($($rest)*);
    };
    (@arity $($argument:ident)*) => {
        handlers!(@kind F, [] [] $($argument)*);
        handlers!(@kind OnDevice<F>, [DeviceRef,] [runtime::device_at(runtime::current_ordinal())?,] $($argument)*);
    };
    (@kind $handler:ty, [$($given_type:tt)*] [$($given:tt)*] $($argument:ident)*) => {
        impl<E: Export, F, R: Reply, $($argument: Copy),*> Handler<E, ($($argument,)*)> for $handler
        where
            F: Fn($($given_type)* $($argument),*) -> Result<R> + Copy,
        {
            const ENTRY: Entry = {
                #[allow(non_snake_case)]
                extern "C" fn shim<E: Export, F, R: Reply, $($argument: Copy),*>($($argument: $argument),*) -> R::C
                where
                    F: Fn($($given_type)* $($argument),*) -> Result<R> + Copy,
                {
                    const { assert!(size_of::<F>() == 0) };
                    // SAFETY: `F` is a function item: it has no bytes, it is `Copy`, and `entry` was shown one.
                    let handler: F = unsafe { ptr::dangling::<F>().read() };
                    let mut reply = None;
                    let status = guard(E::NAME, E::PER_THREAD, &mut || {
                        reply = Some(handler($($given)* $($argument),*)?);
                        Ok(())
                    });
                    R::to_c(status.and_then(|()| reply.ok_or(Code::UNKNOWN)))
                }
                Entry(shim::<E, F, R, $($argument),*> as *const ())
            };
        }
    };
}

handlers!(A0 A1 A2 A3 A4 A5 A6 A7 A8 A9 A10 A11 A12 A13);
