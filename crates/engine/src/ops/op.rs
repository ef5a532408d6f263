//! One step of pre-decoded code, and how steps chain.

use std::{
    any::Any,
    ptr::NonNull,
    sync::atomic::{AtomicPtr, Ordering},
};

use super::{Context, Kernel, NanRule, TraceKey, compile::Profile, detail::Detail};
#[cfg(target_arch = "x86_64")]
use crate::simd::{Avx2, Avx512};
use crate::{
    simd::{Level, Portable, Simd, VectorLevel},
    wave::{CHUNKS, RowId, Scalar, Slot, Wave, slot},
};

/// Runs an op and those after it, up to a jump or a stop. Returns where to go on, or none if the wave has stopped.
pub(crate) type Handler = unsafe extern "C-unwind" fn(&mut Wave, OpPtr, &mut Context) -> Option<OpPtr>;

/// The body of an instruction that is too rare to deserve a handler of its own.
pub(crate) type Action = Box<dyn Fn(&mut Wave, &mut Context) -> Flow + Send + Sync>;

/// A handler that can be replaced while waves run.
#[repr(transparent)]
pub(crate) struct Run(AtomicPtr<()>);

impl Run {
    #[inline(always)]
    pub fn get(&self) -> Handler {
        // SAFETY: only handlers are stored.
        unsafe { std::mem::transmute(self.0.load(Ordering::Acquire)) }
    }

    pub fn set(&self, handler: Handler) {
        self.0.store(handler as *mut (), Ordering::Release);
    }
}

/// One step. An instruction is any number of these; the handler gives the fields their meaning.
#[repr(C)]
pub(crate) struct Op {
    /// Compiled code expects this first.
    pub run: Run,
    /// A row, or a scalar slot.
    pub dst: RowId,
    /// Rows, or scalar slots.
    pub src: [RowId; 3],
    /// The constant of each scalar source.
    pub imm: [u32; 3],
    /// Where a lane mask goes, or which remembered allocation a memory access tries first.
    pub aux: Slot,
    /// Bit `n` is set if source `n` is a scalar.
    pub form: u8,
    pub nans: NanRule,
    pub detail: Option<Detail>,
    /// There in code that may be compiled.
    pub profile: Option<Box<Profile>>,
    /// The guest address of the instruction.
    pub address: u64,
}

impl Op {
    pub fn new(run: Handler) -> Self {
        Self {
            run: Run(AtomicPtr::new(run as *mut ())),
            dst: 0,
            src: [slot::ZERO.into(); 3],
            imm: [0; 3],
            aux: slot::SINK,
            form: 0,
            nans: NanRule::default(),
            detail: None,
            profile: None,
            address: 0,
        }
    }

    pub fn with_scalar(mut self, index: usize, source: Scalar) -> Self {
        self.set_scalar(index, source);
        self
    }

    pub fn set_scalar(&mut self, index: usize, source: Scalar) {
        self.src[index] = source.slot.into();
        self.imm[index] = source.constant;
    }

    pub fn with_detail(self, detail: impl Any + Send + Sync) -> Self {
        Self { detail: Some(Detail::new(detail)), ..self }
    }

    #[inline(always)]
    pub fn detail<T: Any>(&self) -> &T {
        self.detail.as_ref().and_then(Detail::get).expect("an op has the detail that its handler reads")
    }

    #[inline(always)]
    pub fn scalar(&self, index: usize) -> Scalar {
        Scalar { slot: self.src[index] as Slot, constant: self.imm[index] }
    }
}

/// Points at an op of a kernel that outlives the pointer: a grid holds its kernel, which never drops a trace.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct OpPtr(NonNull<Op>);

// SAFETY: it is a shared reference to a `Sync` value in all but lifetime.
unsafe impl Send for OpPtr {}
// SAFETY: as above.
unsafe impl Sync for OpPtr {}

impl OpPtr {
    /// `trace` must end in an op that never falls through and is never resumed after.
    pub(super) fn first(trace: &[Op]) -> Self {
        let first = Self(NonNull::from(trace).cast());
        // For `within_trace`.
        first.0.expose_provenance();
        first
    }

    /// The op that a handler was given.
    pub(super) fn within_trace(op: &Op) -> Self {
        // A reference to one op would not reach those after it.
        let pointer = std::ptr::with_exposed_provenance_mut(std::ptr::from_ref(op).addr());
        Self(NonNull::new(pointer).expect("it was a reference"))
    }

    #[inline(always)]
    pub fn get<'a>(self) -> &'a Op {
        // SAFETY: the type's invariant.
        unsafe { self.0.as_ref() }
    }

    /// The op after this one, which is not its trace's last.
    ///
    /// # Safety
    /// After the last, the result must never be read.
    #[inline(always)]
    pub unsafe fn next(self) -> Self {
        // SAFETY: it is at most one past the end.
        Self(unsafe { self.0.add(1) })
    }

    /// Where it is in the host's memory.
    pub fn location(self) -> usize {
        self.0.as_ptr().expose_provenance()
    }

    /// Runs ops from here up to the next jump or stop.
    #[inline(always)]
    pub fn run(self, wave: &mut Wave, cx: &mut Context) -> Option<OpPtr> {
        // SAFETY: a kernel only accepts a vector level that the CPU has.
        unsafe { self.get().run.get()(wave, self, cx) }
    }
}

/// A jump's destination, which is pre-decoded when it is first taken.
pub(crate) struct Link {
    key: TraceKey,
    target: AtomicPtr<Op>,
}

impl Link {
    pub fn new(key: TraceKey) -> Self {
        Self { key, target: AtomicPtr::default() }
    }

    #[inline(always)]
    pub fn follow(&self, kernel: &Kernel) -> OpPtr {
        NonNull::new(self.target.load(Ordering::Acquire)).map_or_else(|| self.resolve(kernel), OpPtr)
    }

    #[cold]
    fn resolve(&self, kernel: &Kernel) -> OpPtr {
        let target = kernel.trace(self.key);
        self.target.store(target.0.as_ptr(), Ordering::Release);
        target
    }
}

/// Where a wave goes after an op.
#[must_use]
pub(crate) enum Flow {
    Next,
    Jump(OpPtr),
    /// The reason is in the context. If the wave can resume, it does so at the next op.
    Stop,
}

/// What a handler does, written once for every vector level. `run` must be `#[inline(always)]`.
pub(crate) trait Body {
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context) -> Flow;
}

#[inline(always)]
fn step<B: Body, V: Simd>(wave: &mut Wave, op: OpPtr, cx: &mut Context) -> Option<OpPtr> {
    // SAFETY: see `OpPtr::first`.
    let next = unsafe { op.next() };
    match B::run::<V>(wave, op.get(), cx) {
        // The optimiser makes this a jump. Where it does not, a trace's length bounds the depth.
        Flow::Next if !cfg!(debug_assertions) => next.run(wave, cx),
        Flow::Next => Some(next),
        Flow::Jump(target) => Some(target),
        Flow::Stop => {
            wave.position.address = op.get().address;
            cx.resume = Some(next);
            None
        }
    }
}

extern "C-unwind" fn portable<B: Body>(wave: &mut Wave, op: OpPtr, cx: &mut Context) -> Option<OpPtr> {
    step::<B, Portable>(wave, op, cx)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt")]
extern "C-unwind" fn avx2<B: Body, const CHUNKS: usize>(wave: &mut Wave, op: OpPtr, cx: &mut Context) -> Option<OpPtr> {
    step::<B, Avx2<CHUNKS>>(wave, op, cx)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512bw,avx512cd,avx512dq,avx512vl,bmi1,bmi2,lzcnt,popcnt")]
extern "C-unwind" fn avx512<B: Body, const CHUNKS: usize>(
    wave: &mut Wave,
    op: OpPtr,
    cx: &mut Context,
) -> Option<OpPtr> {
    step::<B, Avx512<CHUNKS>>(wave, op, cx)
}

fn for_whole_rows<B: Body>(level: Level) -> Option<Handler> {
    match level.vector {
        #[cfg(target_arch = "x86_64")]
        VectorLevel::Avx512 => Some(avx512::<B, CHUNKS>),
        #[cfg(target_arch = "x86_64")]
        VectorLevel::Avx2 => Some(avx2::<B, CHUNKS>),
        _ => None,
    }
}

/// `B`, compiled for `level`.
pub(crate) fn handler<B: Body>(level: Level) -> Handler {
    for_whole_rows::<B>(level).unwrap_or(portable::<B>)
}

/// The same for a body that keeps to `Simd::CHUNKS`, so that a wave32 pays for half a row. To save build time, that is
/// only done with AVX-512, and the portable level has none.
pub(crate) fn vector_handler<B: Body>(level: Level) -> Option<Handler> {
    match level {
        #[cfg(target_arch = "x86_64")]
        Level { vector: VectorLevel::Avx512, is_wave32: true } => Some(avx512::<B, 2>),
        _ => for_whole_rows::<B>(level),
    }
}

/// Does the work of `op` as `B` does, from another handler, and says whether the wave goes on.
pub(crate) fn run_as<B: Body>(wave: &mut Wave, op: &Op, cx: &mut Context) -> bool {
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt")]
    fn with_avx2<B: Body>(wave: &mut Wave, op: &Op, cx: &mut Context) -> bool {
        matches!(B::run::<Avx2<CHUNKS>>(wave, op, cx), Flow::Next)
    }
    #[cfg(target_arch = "x86_64")]
    if cx.kernel.level >= VectorLevel::Avx2 {
        // SAFETY: a kernel only accepts a vector level that the CPU has.
        return unsafe { with_avx2::<B>(wave, op, cx) };
    }
    matches!(B::run::<Portable>(wave, op, cx), Flow::Next)
}

/// [`vector_handler`], at every level.
pub(crate) fn lane_handler<B: Body>(level: Level) -> Handler {
    vector_handler::<B>(level).unwrap_or(portable::<B>)
}

/// The same, with half rows in AVX2 too. It is for the bodies that hot loops run and compiled code does not replace.
pub(crate) fn hot_handler<B: Body>(level: Level) -> Handler {
    match level {
        #[cfg(target_arch = "x86_64")]
        Level { vector: VectorLevel::Avx2, is_wave32: true } => avx2::<B, 2>,
        _ => lane_handler::<B>(level),
    }
}

/// `B`, compiled for AVX2 alone, where a body is too rare for the build to spend more on it.
pub(crate) fn avx2_handler<B: Body>() -> Option<Handler> {
    #[cfg(target_arch = "x86_64")]
    return Some(avx2::<B, CHUNKS>);
    #[cfg(not(target_arch = "x86_64"))]
    None
}

/// `B`, compiled once, for a body that gains nothing from vectors.
pub(crate) fn plain_handler<B: Body>() -> Handler {
    portable::<B>
}
