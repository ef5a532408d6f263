//! The flags that become the back end's [`Settings`].

use clap::{Args, ValueEnum, builder::TypedValueParser};
use wavetank_backend::driver::{self, Settings};

/// The way in which registers are chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Allocator {
    /// Graph colouring, with spills weighted by loop depth
    Coloring,
    /// Linear scan
    Lsa,
}

/// What the exact allocator looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Goal {
    /// The fewest registers of each class
    Fewest,
    /// Few enough vector registers for one more wave on each SIMD
    Occupancy,
}

/// A report on memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum MemoryDump {
    /// What was spilled, and where to
    Spilling,
    /// Where each register is live
    LiveRange,
    /// How much is live at the peak of each block
    MemoryPressure,
}

/// A kind of storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum MemoryType {
    Sgpr,
    Vgpr,
    Agpr,
    Lds,
    Scratch,
}

/// The flags of the driver and the passes.
#[derive(Clone, Debug, Args)]
#[command(about = None, long_about = None)]
pub struct PassFlags {
    /// 0 allocates and lowers; 2 also optimises and schedules
    #[arg(long, short = 'O', default_value = "2", value_parser = clap::builder::PossibleValuesParser::new(["0", "2"]).map(|level| if level == "2" { 2u8 } else { 0 }), help_heading = "Passes")]
    optlevel: u8,
    /// The register allocator
    #[arg(long, default_value = "coloring", help_heading = "Passes")]
    allocator: Allocator,
    /// Allocate with a solver, which finds the best answer and says whether it has proved that
    #[arg(long, value_name = "GOAL", num_args = 0..=1, require_equals = true, default_missing_value = "fewest", conflicts_with = "allocator", help_heading = "Passes")]
    smt_allocation: Option<Goal>,
    /// The most conflicts that the solver may meet in one function
    #[arg(long, value_name = "N", default_value_t = Settings::default().smt_budget, help_heading = "Passes")]
    smt_budget: u64,
    /// Run these passes instead, on all functions
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Passes")]
    pass: Vec<String>,
    /// Run these passes too, each at its usual place
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Passes")]
    add_pass: Vec<String>,
    /// Leave these passes out
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Passes")]
    skip_pass: Vec<String>,
    /// Leave out the passes before this one
    #[arg(long, value_name = "PASS", help_heading = "Passes")]
    start_pass: Option<String>,
    /// Treat assembly with numbered registers like a code object, instead of assembling it as it is
    #[arg(long, help_heading = "Passes")]
    rework: bool,
    /// The most scalar registers that a kernel gets
    #[arg(long, value_name = "N", help_heading = "Passes")]
    max_sgprs: Option<u32>,
    /// The most vector registers that a kernel gets
    #[arg(long, value_name = "N", help_heading = "Passes")]
    max_vgprs: Option<u32>,
    /// The most accumulation registers that a kernel gets
    #[arg(long, value_name = "N", help_heading = "Passes")]
    max_agprs: Option<u32>,
    /// Emit in one walk and fill addresses in afterwards; the bytes are the same
    #[arg(long, help_heading = "Code generation")]
    one_pass: bool,
    /// Do not check the emitted bytes
    #[arg(long, help_heading = "Code generation")]
    emit_only: bool,
    /// Print each engine's count of instructions, and the instructions of these engines
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = ["scalar", "vector", "matrix", "lds", "memory"], help_heading = "Code generation")]
    engine_stream: Vec<String>,
    /// Print the code before these passes
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Debugging")]
    print_before: Vec<String>,
    /// Print the code after these passes
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Debugging")]
    print_after: Vec<String>,
    /// Print the code after every pass
    #[arg(long, help_heading = "Debugging")]
    print_after_all: bool,
    /// Verify the IR after these passes, or `all`; with --launch, also compare results before and after
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Debugging")]
    enable_checker_after: Vec<String>,
    /// Report on registers and memory after these passes
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Debugging")]
    memory_analysis_after: Vec<String>,
    /// What that report holds
    #[arg(
        long,
        value_name = "A,B",
        value_delimiter = ',',
        default_value = "memory-pressure",
        requires = "memory_analysis_after",
        help_heading = "Debugging"
    )]
    memory_analysis_dump: Vec<MemoryDump>,
    /// What that report is about
    #[arg(
        long,
        value_name = "A,B",
        value_delimiter = ',',
        default_value = "sgpr,vgpr,agpr,lds,scratch",
        requires = "memory_analysis_after",
        help_heading = "Debugging"
    )]
    memory_analysis_mem_types: Vec<MemoryType>,
    /// Stop in the kernel of --launch with `wavetank debug`, as its code is after this pass
    #[arg(long, value_name = "PASS", help_heading = "Debugging")]
    pub debug_after: Option<String>,
    /// Fail after this pass, to see how a script takes it or to narrow a fault down
    #[arg(long, value_name = "PASS", help_heading = "Debugging")]
    bugpoint_throw_after: Option<String>,
    /// Fail as soon as there are more instructions than this
    #[arg(long, value_name = "N", help_heading = "Debugging")]
    max_instruction_limit: Option<usize>,
    /// Print the time that each pass took
    #[arg(long, help_heading = "Debugging")]
    time_passes: bool,
}

impl From<Allocator> for driver::Allocator {
    fn from(flag: Allocator) -> Self {
        match flag {
            Allocator::Coloring => Self::Coloring,
            Allocator::Lsa => Self::Lsa,
        }
    }
}

impl From<Goal> for driver::Goal {
    fn from(flag: Goal) -> Self {
        match flag {
            Goal::Fewest => Self::Fewest,
            Goal::Occupancy => Self::Occupancy,
        }
    }
}

impl From<MemoryDump> for driver::MemoryDump {
    fn from(flag: MemoryDump) -> Self {
        match flag {
            MemoryDump::Spilling => Self::Spilling,
            MemoryDump::LiveRange => Self::LiveRange,
            MemoryDump::MemoryPressure => Self::MemoryPressure,
        }
    }
}

impl From<MemoryType> for driver::MemoryType {
    fn from(flag: MemoryType) -> Self {
        match flag {
            MemoryType::Sgpr => Self::Sgpr,
            MemoryType::Vgpr => Self::Vgpr,
            MemoryType::Agpr => Self::Agpr,
            MemoryType::Lds => Self::Lds,
            MemoryType::Scratch => Self::Scratch,
        }
    }
}

impl From<PassFlags> for Settings {
    fn from(flags: PassFlags) -> Self {
        Self {
            optlevel: flags.optlevel,
            allocator: flags.allocator.into(),
            smt_allocation: flags.smt_allocation.map(Into::into),
            smt_budget: flags.smt_budget,
            pass: flags.pass,
            add_pass: flags.add_pass,
            skip_pass: flags.skip_pass,
            start_pass: flags.start_pass,
            rework: flags.rework,
            max_sgprs: flags.max_sgprs,
            max_vgprs: flags.max_vgprs,
            max_agprs: flags.max_agprs,
            one_pass: flags.one_pass,
            emit_only: flags.emit_only,
            engine_stream: flags.engine_stream,
            print_before: flags.print_before,
            print_after: flags.print_after,
            print_after_all: flags.print_after_all,
            enable_checker_after: flags.enable_checker_after,
            memory_analysis_after: flags.memory_analysis_after,
            memory_analysis_dump: flags.memory_analysis_dump.into_iter().map(Into::into).collect(),
            memory_analysis_mem_types: flags.memory_analysis_mem_types.into_iter().map(Into::into).collect(),
            debug_after: flags.debug_after,
            bugpoint_throw_after: flags.bugpoint_throw_after,
            max_instruction_limit: flags.max_instruction_limit,
            time_passes: flags.time_passes,
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[test]
    fn no_flags_give_the_back_ends_defaults() {
        #[derive(Parser)]
        struct Alone {
            #[command(flatten)]
            flags: PassFlags,
        }
        assert_eq!(Settings::from(Alone::parse_from(["wavetank"]).flags), Settings::default());
    }
}
