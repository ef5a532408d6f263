//! The vectorised wave interpreter. Internal to wavetank: no stable interface.
//!
//! The interface is in `address_space.rs`, `fault.rs`, `observer.rs`, `code/kernel.rs`, `schedule/dispatch.rs`,
//! `schedule/grid.rs` and `simd/mod.rs`. Its `pub` items are exported from the crate root once the semantics are in.
