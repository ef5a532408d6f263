//! A kernel and the code that has been pre-decoded for it so far.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{
        Arc, Mutex, OnceLock, PoisonError,
        atomic::{AtomicU8, Ordering::Relaxed},
    },
};

use wavetank_isa::{DotSums, Inst, Msbs, Target, WaveSize, decode_as_executed};
use wavetank_object::KernelDescriptor;

use super::{
    Builtin, Lockstep, Op, OpPtr, Pace,
    compile::{self, Compiled, HOT, WholeWorkgroup},
};
use crate::{
    fault::{DispatchError, FaultKind},
    guest_memory::AddressSpace,
    mode::Mode,
    observer::{Block, Site},
    simd::VectorLevel,
};

/// Everything that pre-decoding depends on, besides the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TraceKey {
    pub address: u64,
    pub mode: Mode,
    pub lockstep: Lockstep,
    pub observed: crate::observer::Events,
    pub pace: Pace,
    /// The launch keeps a footprint.
    pub is_traced: bool,
}

/// Given the global addresses of an access's lanes, says which variable they must stay in, if that is known.
pub type Bounds = Arc<dyn Fn(&[u64]) -> Option<Range<u64>> + Send + Sync>;

/// Builds a trace.
type Predecode = fn(&Kernel, TraceKey) -> Vec<Op>;

/// An entry point. Its code, and the functions that it calls, are pre-decoded as waves first reach them.
pub struct Kernel {
    pub(crate) target: Target,
    pub(crate) level: VectorLevel,
    pub(crate) memory: Arc<AddressSpace>,
    pub(crate) descriptor: KernelDescriptor,
    pub(crate) entry: u64,
    pub(crate) wave_size: WaveSize,
    /// Vector and accumulation registers together.
    pub(crate) vgprs: u32,
    pub(crate) has_fast_paths: bool,
    pub(crate) has_exact_sums: bool,
    /// How dot products of f16 sum.
    pub(crate) f16_dot_sums: Option<DotSums>,
    /// How often code runs before it is compiled.
    pub(crate) compile_after: Option<u32>,
    pub(crate) compiled: Mutex<Compiled>,
    pub(super) hints: AtomicU8,
    /// The approximate instructions that have run since they were last taken. One may come several times.
    pub(crate) approximations: Mutex<Vec<&'static str>>,
    /// By the address of the access.
    pub(super) bounds: OnceLock<HashMap<u64, Bounds>>,
    /// Each with the address of the instruction that stands for its return.
    pub(super) builtins: Vec<(u64, Arc<dyn Builtin>)>,
    predecode: Predecode,
    traces: Mutex<HashMap<TraceKey, Vec<Op>>>,
    /// The number of each observed site, by its address and what moves its registers.
    sites: Mutex<HashMap<(u64, bool, Msbs), u32>>,
    /// The high bits of register numbers under which each instruction has run, where they were not zero.
    msbs: Mutex<HashMap<u64, Msbs>>,
    /// By their first site and their length.
    blocks: Mutex<HashMap<(u32, usize), Arc<Block>>>,
    whole_workgroups: Mutex<HashMap<WorkgroupKey, Arc<WholeWorkgroup>>>,
}

/// All that the code for a whole workgroup depends on, besides the kernel.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct WorkgroupKey {
    pub entry: TraceKey,
    pub size: [u32; 3],
    pub lds_bytes: usize,
}

impl Kernel {
    /// As [`Self::new`], which supplies the instructions' meanings.
    pub(crate) fn predecoded_by(
        predecode: Predecode,
        target: Target,
        level: VectorLevel,
        memory: Arc<AddressSpace>,
        descriptor: KernelDescriptor,
        descriptor_address: u64,
    ) -> Result<Self, DispatchError> {
        if !level.is_available() {
            return Err(DispatchError::VectorLevel(level.to_string()));
        }
        let kernel = Self {
            predecode,
            target,
            level,
            memory,
            entry: descriptor_address.wrapping_add_signed(descriptor.entry_offset),
            wave_size: descriptor.wave_size(target),
            vgprs: descriptor.vgpr_count(target).clamp(1, Target::MOST_VGPRS),
            descriptor,
            has_fast_paths: true,
            has_exact_sums: false,
            f16_dot_sums: target.info().dot_sums,
            compile_after: None,
            compiled: Mutex::default(),
            hints: AtomicU8::new(0),
            approximations: Mutex::default(),
            bounds: OnceLock::new(),
            builtins: Vec::new(),
            traces: Mutex::default(),
            sites: Mutex::default(),
            msbs: Mutex::default(),
            blocks: Mutex::default(),
            whole_workgroups: Mutex::default(),
        };
        Ok(kernel.compiling_after(Some(HOT)))
    }

    /// Makes every access go lane by lane, which is the definition that tests hold the fast paths to.
    pub fn without_fast_paths(self) -> Self {
        Self { has_fast_paths: false, ..self }
    }

    /// Compiles the code that has run this many times, rather than [`HOT`], or none. That needs AVX2, and changes no result.
    pub fn compiling_after(self, runs: Option<u32>) -> Self {
        let is_possible = compile::vectors(self.level).is_some();
        Self { compile_after: runs.filter(|_| is_possible), ..self }
    }

    /// How many ops have been compiled, and how often compiled code has left its work to the interpreter.
    pub fn compiler_counts(&self) -> (usize, u64) {
        self.compiled.lock().unwrap_or_else(PoisonError::into_inner).counts()
    }

    /// How many workgroups have run as one compiled function.
    pub fn workgroups_run_whole(&self) -> u64 {
        let all = self.whole_workgroups.lock().unwrap_or_else(PoisonError::into_inner);
        all.values().map(|whole| whole.completed.load(Relaxed)).sum()
    }

    pub(crate) fn whole_workgroup(&self, key: WorkgroupKey) -> Arc<WholeWorkgroup> {
        self.whole_workgroups.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone()
    }

    /// Makes matrix instructions sum as the hardware does, where that is known. It is much slower.
    pub fn with_exact_sums(self, has_exact_sums: bool) -> Self {
        Self { has_exact_sums, ..self }
    }

    /// Makes dot products of f16 sum as `other` does, so that a translation for it can be compared bit for bit.
    pub fn with_f16_dots_of(self, other: Target) -> Self {
        Self { f16_dot_sums: other.info().dot_sums, ..self }
    }

    /// Holds some accesses, by their guest addresses, to narrower bounds than their allocations. Only the first call
    /// counts, and it must come before the first launch.
    pub fn bound_accesses(&self, find: impl FnOnce() -> HashMap<u64, Bounds>) {
        self.bounds.get_or_init(find);
    }

    /// The approximate instructions that have run for the first time since the last call.
    pub fn take_approximations(&self) -> Vec<&'static str> {
        std::mem::take(&mut self.approximations.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The GPU that it is for.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The guest address of its first instruction.
    pub fn entry(&self) -> u64 {
        self.entry
    }

    /// The descriptor that it was made from.
    pub fn descriptor(&self) -> &KernelDescriptor {
        &self.descriptor
    }

    /// Which of these follow the user registers: the workgroup's three ids, its info word, and the scratch offset.
    pub(crate) fn system_sgprs(&self) -> [bool; 5] {
        let descriptor = &self.descriptor;
        let info = self.target.info();
        let id = |axis| descriptor.workgroup_id_enabled(axis) && !info.architected_ids;
        let offset = descriptor.private_segment_enabled() && !info.architected_scratch;
        [id(0), id(1), id(2), descriptor.workgroup_info_enabled(), offset]
    }

    /// How many scalar registers hold something when a wave starts.
    pub fn initial_sgprs(&self) -> u32 {
        self.descriptor.user_sgpr_count() + self.system_sgprs().into_iter().map(u32::from).sum::<u32>()
    }

    /// How many workgroups of `items` work-items and `lds_bytes` of LDS one compute unit holds at once.
    pub fn occupancy(&self, items: u32, lds_bytes: u32) -> u32 {
        let info = self.target.info();
        let registers = info.vgprs_per_simd * info.default_wave.lanes() / self.wave_size.lanes();
        let waves = (registers / self.vgprs).min(info.waves_per_simd) * info.simds_per_unit;
        let by_lds = (info.lds_bytes_per_unit / info.lds_granule).checked_div(lds_bytes.div_ceil(info.lds_granule));
        (waves / items.div_ceil(self.wave_size.lanes()).max(1)).min(by_lds.unwrap_or(u32::MAX))
    }

    /// The instruction at a guest address.
    pub fn instruction_at(&self, address: u64) -> Result<Inst, FaultKind> {
        if self.builtin_at(address).is_some() {
            return Ok(self.return_instruction());
        }
        let region = self.memory.find(address).filter(|region| region.is_executable() && address.is_multiple_of(4));
        let mut bytes = [0; 20];
        let count = region.ok_or(FaultKind::NoCode { address })?.read(address, &mut bytes);
        decode_as_executed(self.target, self.wave_size, &bytes[..count])
            .map_err(|error| FaultKind::IllegalInstruction(error.to_string()))
    }

    pub(crate) fn site(&self, address: u64, inst: Inst, mode: Mode) -> Site {
        let mut sites = self.sites.lock().unwrap_or_else(PoisonError::into_inner);
        let indexes_gprs = mode.indexes_gprs();
        let next = sites.len() as u32;
        Site { id: *sites.entry((address, indexes_gprs, mode.msbs())).or_insert(next), address, inst, indexes_gprs }
    }

    /// The instruction at `address`, which is about to run in `mode`.
    pub(crate) fn instruction_in(&self, mode: Mode, address: u64) -> Result<Inst, FaultKind> {
        if mode.msbs() != Msbs::default() {
            self.msbs.lock().unwrap_or_else(PoisonError::into_inner).insert(address, mode.msbs());
        }
        Ok(self.instruction_at(address)?.under(mode.msbs()))
    }

    /// The instruction at `address`, with the registers that it had when it ran.
    pub fn instruction_as_run(&self, address: u64) -> Option<Inst> {
        let msbs = self.msbs.lock().unwrap_or_else(PoisonError::into_inner).get(&address).copied();
        Some(self.instruction_at(address).ok()?.under(msbs.unwrap_or_default()))
    }

    /// Its text.
    pub fn text_at(&self, address: u64) -> Option<String> {
        self.instruction_as_run(address).map(|inst| inst.to_string())
    }

    /// The memory that it runs in.
    pub fn memory(&self) -> &Arc<AddressSpace> {
        &self.memory
    }

    /// The block of these sites, of which there is at least one.
    pub(crate) fn block(&self, sites: Vec<Site>) -> Arc<Block> {
        let mut blocks = self.blocks.lock().unwrap_or_else(PoisonError::into_inner);
        let id = blocks.len() as u32;
        blocks.entry((sites[0].id, sites.len())).or_insert_with(|| Arc::new(Block { id, sites })).clone()
    }

    pub(crate) fn trace(&self, key: TraceKey) -> OpPtr {
        let mut traces = self.traces.lock().unwrap_or_else(PoisonError::into_inner);
        OpPtr::first(traces.entry(key).or_insert_with(|| (self.predecode)(self, key)))
    }
}
