//! Compiles hot ops to AVX-512 or AVX2.
//!
//! Some ops count their runs and sample their operands. Once one is hot, each *run* of ops with rules that follows
//! it in its trace becomes one function, which replaces the first op's handler. The interpreter runs what lies between.
//!
//! Compiled code assumes what the samples showed, such as consecutive addresses, and guards it. If a guard fails, the
//! interpreter does the work instead, so faults have one source. A run that retreats often is sampled again.
//!
//! A kernel with many short workgroups also gets one function for a whole workgroup.

mod profile;
mod run;
mod segment;
mod workgroup;

use std::sync::atomic::Ordering::Relaxed;

pub(crate) use profile::{Profile, Retreat, Sampler, watch};
pub(crate) use segment::{Compared, Segment, Store};
use wavetank_jit::{Code, Vectors};
pub(crate) use workgroup::{LaneOf, WaveStart, WholeWorkgroup, WorkgroupCode};

use crate::{
    ops::{Handler, Kernel, Op, OpPtr},
    simd::VectorLevel,
};

/// After this many runs, interpreting code has cost about as much as compiling it will.
pub const HOT: u32 = 2000;

/// What a kernel's compiled code needs in order to go on working.
#[derive(Default)]
pub(crate) struct Compiled {
    code: Vec<Code>,
    /// Each is a trace of one op, to which a failed guard jumps.
    retreats: Vec<Box<[Op]>>,
    ops: usize,
}

impl Compiled {
    pub fn counts(&self) -> (usize, u64) {
        let retreats = self.retreats.iter().map(|trace| u64::from(trace[0].detail::<Retreat>().count.load(Relaxed)));
        (self.ops, retreats.sum())
    }
}

/// What code is compiled to at this level, if it can be on this CPU.
pub(crate) fn vectors(level: VectorLevel) -> Option<Vectors> {
    let vectors = match level {
        VectorLevel::Portable => return None,
        VectorLevel::Avx2 => Vectors::Avx2,
        VectorLevel::Avx512 => Vectors::Avx512,
    };
    vectors.is_usable().then_some(vectors)
}

/// The ops from `first` to the end of its trace.
fn onward(first: OpPtr) -> impl Iterator<Item = OpPtr> {
    // SAFETY: this does not go past the last.
    std::iter::successors(Some(first), |op| (!Profile::of(op.get()).is_last).then(|| unsafe { op.next() }))
}

/// Compiles from `first` on, up to code that is cold or has been dealt with.
fn compile(first: OpPtr, kernel: &Kernel, hot: u32) {
    // Another thread that is compiling has probably come to the same code.
    let Ok(mut compiled) = kernel.compiled.try_lock() else { return };
    let ops: Vec<_> = onward(first).collect();
    let wanted = ops.iter().take_while(|op| Profile::of(op.get()).is_worth_compiling(hot)).count();
    let mut entries = Vec::new();
    let mut functions = Vec::new();
    let mut start = 0;
    while start < wanted {
        let translated = run::translate(kernel, &ops[start..], wanted - start);
        if let Some(function) = translated.function {
            entries.push(ops[start]);
            functions.push(function);
            compiled.retreats.extend(translated.retreats);
            compiled.ops += translated.ops;
        }
        start += translated.ops.max(1);
    }
    ops[..wanted].iter().for_each(|op| Profile::settle(op.get()));
    let Some(code) = (!functions.is_empty()).then(|| Code::new(&functions)).flatten() else { return };
    for (op, entry) in entries.into_iter().zip(code.entries()) {
        // SAFETY: the function has a handler's signature, and the kernel keeps it for as long as the op.
        op.get().run.set(unsafe { std::mem::transmute::<*const u8, Handler>(entry) });
    }
    compiled.code.push(code);
}
