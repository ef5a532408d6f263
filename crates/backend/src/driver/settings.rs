//! What the driver and the passes can be told.

/// The way in which registers are chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allocator {
    /// Graph colouring, with spills weighted by loop depth
    Coloring,
    /// Linear scan
    Lsa,
}

/// What the exact allocator looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// The fewest registers of each class
    Fewest,
    /// Few enough vector registers for one more wave on each SIMD
    Occupancy,
}

/// A report on memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryDump {
    /// What was spilled, and where to
    Spilling,
    /// Where each register is live
    LiveRange,
    /// How much is live at the peak of each block
    MemoryPressure,
}

/// A kind of storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum MemoryType {
    Sgpr,
    Vgpr,
    Agpr,
    Lds,
    Scratch,
}

/// The flags of `wavetank compile` that concern the driver and the passes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// 0 allocates and lowers; 2 also optimises and schedules
    pub optlevel: u8,
    /// The register allocator
    pub allocator: Allocator,
    /// Allocate exactly instead, with this goal
    pub smt_allocation: Option<Goal>,
    /// The most conflicts that the exact allocator's solver may meet in one function
    pub smt_budget: u64,
    /// Run these passes instead, on all functions
    pub pass: Vec<String>,
    /// Run these passes too, each at its usual place
    pub add_pass: Vec<String>,
    /// Leave these passes out
    pub skip_pass: Vec<String>,
    /// Leave out the passes before this one
    pub start_pass: Option<String>,
    /// Treat assembly with numbered registers like a code object, instead of assembling it as it is
    pub rework: bool,
    /// The most scalar registers that a kernel gets
    pub max_sgprs: Option<u32>,
    /// The most vector registers that a kernel gets
    pub max_vgprs: Option<u32>,
    /// The most accumulation registers that a kernel gets
    pub max_agprs: Option<u32>,
    /// Emit in one walk and fill addresses in afterwards; the bytes are the same
    pub one_pass: bool,
    /// Do not check the emitted bytes
    pub emit_only: bool,
    /// Print each engine's count of instructions, and the instructions of these engines
    pub engine_stream: Vec<String>,
    /// Print the code before these passes
    pub print_before: Vec<String>,
    /// Print the code after these passes
    pub print_after: Vec<String>,
    /// Print the code after every pass
    pub print_after_all: bool,
    /// Verify the IR after these passes, or `all`; with --launch, also compare results before and after
    pub enable_checker_after: Vec<String>,
    /// Report on registers and memory after these passes
    pub memory_analysis_after: Vec<String>,
    /// What that report holds
    pub memory_analysis_dump: Vec<MemoryDump>,
    /// What that report is about
    pub memory_analysis_mem_types: Vec<MemoryType>,
    /// Fail after this pass, to see how a script takes it or to narrow a fault down
    pub bugpoint_throw_after: Option<String>,
    /// The launch is run after this pass, for a debugger to stop in.
    pub debug_after: Option<String>,
    /// Fail as soon as there are more instructions than this
    pub max_instruction_limit: Option<usize>,
    /// Print the time that each pass took
    pub time_passes: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            optlevel: 2,
            allocator: Allocator::Coloring,
            smt_allocation: None,
            smt_budget: 20_000,
            pass: Vec::new(),
            add_pass: Vec::new(),
            skip_pass: Vec::new(),
            start_pass: None,
            rework: false,
            max_sgprs: None,
            max_vgprs: None,
            max_agprs: None,
            one_pass: false,
            emit_only: false,
            engine_stream: Vec::new(),
            print_before: Vec::new(),
            print_after: Vec::new(),
            print_after_all: false,
            enable_checker_after: Vec::new(),
            memory_analysis_after: Vec::new(),
            memory_analysis_dump: vec![MemoryDump::MemoryPressure],
            memory_analysis_mem_types: vec![
                MemoryType::Sgpr,
                MemoryType::Vgpr,
                MemoryType::Agpr,
                MemoryType::Lds,
                MemoryType::Scratch,
            ],
            bugpoint_throw_after: None,
            debug_after: None,
            max_instruction_limit: None,
            time_passes: false,
        }
    }
}
