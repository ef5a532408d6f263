//! `libamdhip64.so` over the emulated device. Internal to wavetank: its interface is HIP's C API.
//!
//! Each HIP call is an ordinary function that returns a `Result`. The table in `exports` gives it its C names and
//! symbol versions, and `boundary` turns errors and panics into HIP's codes.

// The signatures are HIP's.
#![allow(clippy::too_many_arguments)]

mod adapter;
mod advice;
mod boundary;
mod caller;
mod context;
mod copy;
mod copy_batch;
mod error;
mod event;
mod exports;
mod fatbin;
mod fill;
mod function;
mod graph;
mod host_access;
mod ipc;
mod large_binary;
mod launch;
mod library;
mod memory;
mod misc;
mod module;
mod multi_launch;
mod peer;
mod pointer;
mod pool;
mod properties;
mod rtc;
mod runtime;
mod stream;
mod stream_attributes;
mod stream_value;
mod sysfs;
mod types;
mod virtual_memory;

#[global_allocator]
static ALLOCATOR: wavetank_system::NamingAllocator = wavetank_system::NamingAllocator;
