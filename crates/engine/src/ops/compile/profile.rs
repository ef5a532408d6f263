//! What is learnt about ops while they are interpreted. Threads may lose each other's counts, which does no harm.

use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicUsize, Ordering::Relaxed};

use super::{Segment, compile, onward};
use crate::{
    ops::{Context, Handler, Op, OpPtr},
    wave::Wave,
};

/// Prime, so that the samples do not keep to one wave of a workgroup or one phase of a loop.
const SAMPLE_EVERY: u32 = 61;
/// The facts that a sampler can tell of. The one after them is that all lanes are active.
const FACTS: usize = 7;

/// Gives a bit for each fact that holds just before the op runs.
pub(crate) type Sampler = fn(&Wave, &Op, &mut Context) -> u8;
type Rule = dyn Fn(&mut Segment, &Op) -> Option<()> + Send + Sync;

pub(crate) struct Profile {
    /// The interpreter's handler.
    plain: Handler,
    pub rule: Option<Box<Rule>>,
    pub sampler: Option<Sampler>,
    is_watched: bool,
    /// Waves come to it from the scheduler or from a jump, with no handler's frame on the stack.
    pub(super) is_entry: bool,
    pub(super) is_last: bool,
    /// The compiler has been over it.
    is_settled: AtomicBool,
    runs: AtomicU32,
    samples: AtomicU8,
    votes: [AtomicU8; FACTS + 1],
    /// How often the segment that starts here has been given up.
    attempts: AtomicU8,
}

impl Profile {
    pub fn new(plain: Handler, is_watched: bool, is_entry: bool) -> Box<Self> {
        Box::new(Self {
            plain,
            rule: None,
            sampler: None,
            is_watched,
            is_entry,
            is_last: false,
            is_settled: false.into(),
            runs: 0.into(),
            samples: 0.into(),
            votes: Default::default(),
            attempts: 0.into(),
        })
    }

    pub fn of(op: &Op) -> &Self {
        op.profile.as_deref().expect("every op of a trace that may be compiled has a profile")
    }

    /// Whether nearly every sample showed this fact.
    pub fn shows(&self, fact: usize) -> bool {
        let samples = self.samples.load(Relaxed);
        samples > 0 && self.votes[fact].load(Relaxed) >= samples - samples / 32
    }

    pub(super) fn shows_all_lanes(&self) -> bool {
        self.shows(FACTS)
    }

    pub(super) fn is_worth_compiling(&self, hot: u32) -> bool {
        !self.is_settled.load(Relaxed) && (!self.is_watched || self.runs.load(Relaxed) >= hot.div_ceil(8))
    }

    pub(super) fn settle(op: &Op) {
        Self::of(op).is_settled.store(true, Relaxed);
        op.run.set(Self::of(op).plain);
    }

    /// Forgets what was seen, and starts to count.
    fn restart(op: &Op, is_entry: bool) {
        let profile = Self::of(op);
        profile.is_settled.store(false, Relaxed);
        profile.runs.store(0, Relaxed);
        profile.votes.iter().chain([&profile.samples]).for_each(|count| count.store(0, Relaxed));
        op.run.set(if profile.is_watched || is_entry { count } else { profile.plain });
    }
}

/// Starts to profile a new trace, if it may be compiled.
pub(crate) fn watch(trace: &mut [Op]) {
    let last = trace.len() - 1;
    for (index, op) in trace.iter_mut().enumerate() {
        let Some(profile) = &mut op.profile else { return };
        profile.is_watched |= profile.sampler.is_some() || index == 0;
        profile.is_last = index == last;
        Profile::restart(op, false);
    }
}

extern "C-unwind" fn count(wave: &mut Wave, op: OpPtr, cx: &mut Context) -> Option<OpPtr> {
    let profile = Profile::of(op.get());
    let runs = profile.runs.load(Relaxed);
    let hot = cx.kernel.compile_after.unwrap_or(u32::MAX);
    profile.runs.store(runs.wrapping_add(1), Relaxed);
    if runs >= hot || runs.is_multiple_of(SAMPLE_EVERY) {
        attend(wave, op, cx, (runs >= hot).then_some(hot));
    }
    // SAFETY: this is the op's own handler.
    unsafe { (profile.plain)(wave, op, cx) }
}

#[cold]
#[inline(never)]
fn attend(wave: &Wave, op: OpPtr, cx: &mut Context, hot: Option<u32>) {
    let profile = Profile::of(op.get());
    if let Some(hot) = hot {
        return compile(op, cx.kernel, hot);
    }
    let all_lanes = wave.has_all_lanes();
    let facts = profile.sampler.map_or(0, |sample| sample(wave, op.get(), cx)) | u8::from(all_lanes) << FACTS;
    let add = |count: &AtomicU8, amount: u8| count.store(count.load(Relaxed).saturating_add(amount), Relaxed);
    add(&profile.samples, 1);
    profile.votes.iter().enumerate().for_each(|(fact, votes)| add(votes, facts >> fact & 1));
}

/// Where compiled code goes when a guard fails.
pub(crate) struct Retreat {
    /// The segment's first op.
    entry: OpPtr,
    /// How many ops the segment has. That is known only once it is finished.
    pub(super) len: AtomicUsize,
    /// The first op of the block that failed.
    resume: OpPtr,
    pub(super) count: AtomicU32,
}

impl Retreat {
    pub(super) fn trace(entry: OpPtr, resume: OpPtr) -> Box<[Op]> {
        let detail = Self { entry, len: 0.into(), resume, count: 0.into() };
        Box::new([Op::new(retreat).with_detail(detail)])
    }
}

extern "C-unwind" fn retreat(wave: &mut Wave, op: OpPtr, cx: &mut Context) -> Option<OpPtr> {
    let Retreat { entry, len, resume, count } = op.get().detail();
    // The threshold grows fourfold each time, so that sampling and compiling again stay a small part of a long run.
    let attempts = &Profile::of(entry.get()).attempts;
    let threshold = u64::from(cx.kernel.compile_after.unwrap_or(0).max(8)) << (2 * attempts.load(Relaxed));
    let failures = count.load(Relaxed).saturating_add(1);
    count.store(failures, Relaxed);
    if u64::from(failures) == threshold {
        attempts.store(attempts.load(Relaxed) + 1, Relaxed);
        onward(*entry).take(len.load(Relaxed)).for_each(|op| Profile::restart(op.get(), op == *entry));
    }
    // SAFETY: this is the op's own handler, and the code left the wave as it was before that op.
    unsafe { (Profile::of(resume.get()).plain)(wave, *resume, cx) }
}
