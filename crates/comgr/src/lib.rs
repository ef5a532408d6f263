//! The part of AMD's compiler library, comgr 3, that tinygrad calls, over an installed clang.
//! Internal to wavetank: no stable interface.
//!
//! tinygrad asks for three steps: compile, generate code, link. The first does all the work, and the others pass its
//! result on.

mod clang;
mod exports;

pub use clang::Clang;
