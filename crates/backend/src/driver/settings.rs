//! What the driver and the passes can be told.

use clap::{Args, Parser, ValueEnum, builder::TypedValueParser};

/// The way in which registers are chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Allocator {
    /// Graph colouring, with spills weighted by loop depth
    Coloring,
    /// Linear scan
    Lsa,
}

/// A report on memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum MemoryDump {
    /// What was spilled, and where to
    Spilling,
    /// Where each register is live
    LiveRange,
    /// How much is live at the peak of each block
    MemoryPressure,
}

/// A kind of storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[allow(missing_docs)]
pub enum MemoryType {
    Sgpr,
    Vgpr,
    Agpr,
    Lds,
    Scratch,
}

/// The flags of the driver and the passes.
#[derive(Clone, Debug, Args)]
#[command(about = None, long_about = None)]
pub struct Settings {
    /// 0 allocates and lowers; 2 also optimises and schedules
    #[arg(long, short = 'O', default_value = "2", value_parser = clap::builder::PossibleValuesParser::new(["0", "2"]).map(|it| u8::from(it == "2") * 2), help_heading = "Passes")]
    pub optlevel: u8,
    /// The register allocator
    #[arg(long, default_value = "coloring", help_heading = "Passes")]
    pub allocator: Allocator,
    /// Run these passes instead, on all functions
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Passes")]
    pub pass: Vec<String>,
    /// Run these passes too, each at its usual place
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Passes")]
    pub add_pass: Vec<String>,
    /// Leave these passes out
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Passes")]
    pub skip_pass: Vec<String>,
    /// Leave out the passes before this one
    #[arg(long, value_name = "PASS", help_heading = "Passes")]
    pub start_pass: Option<String>,
    /// Treat assembly with numbered registers like a code object, instead of assembling it as it is
    #[arg(long, help_heading = "Passes")]
    pub rework: bool,
    /// The most scalar registers that a kernel gets
    #[arg(long, value_name = "N", help_heading = "Passes")]
    pub max_sgprs: Option<u32>,
    /// The most vector registers that a kernel gets
    #[arg(long, value_name = "N", help_heading = "Passes")]
    pub max_vgprs: Option<u32>,
    /// The most accumulation registers that a kernel gets
    #[arg(long, value_name = "N", help_heading = "Passes")]
    pub max_agprs: Option<u32>,
    /// Emit in one walk and fill addresses in afterwards; the bytes are the same
    #[arg(long, help_heading = "Code generation")]
    pub one_pass: bool,
    /// Do not check the emitted bytes
    #[arg(long, help_heading = "Code generation")]
    pub emit_only: bool,
    /// Print each engine's count of instructions, and the instructions of these engines
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = ["scalar", "vector", "matrix", "lds", "memory"], help_heading = "Code generation")]
    pub engine_stream: Vec<String>,
    /// Print the code before these passes
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Debugging")]
    pub print_before: Vec<String>,
    /// Print the code after these passes
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Debugging")]
    pub print_after: Vec<String>,
    /// Print the code after every pass
    #[arg(long, help_heading = "Debugging")]
    pub print_after_all: bool,
    /// Verify the IR after these passes, or `all`; with --launch, also compare results before and after
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Debugging")]
    pub enable_checker_after: Vec<String>,
    /// Report on registers and memory after these passes
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Debugging")]
    pub memory_analysis_after: Vec<String>,
    /// What that report holds
    #[arg(
        long,
        value_name = "A,B",
        value_delimiter = ',',
        default_value = "memory-pressure",
        requires = "memory_analysis_after",
        help_heading = "Debugging"
    )]
    pub memory_analysis_dump: Vec<MemoryDump>,
    /// What that report is about
    #[arg(
        long,
        value_name = "A,B",
        value_delimiter = ',',
        default_value = "sgpr,vgpr,agpr,lds,scratch",
        requires = "memory_analysis_after",
        help_heading = "Debugging"
    )]
    pub memory_analysis_mem_types: Vec<MemoryType>,
    /// Fail after this pass, to see how a script takes it or to narrow a fault down
    #[arg(long, value_name = "PASS", help_heading = "Debugging")]
    pub bugpoint_throw_after: Option<String>,
    /// Fail as soon as there are more instructions than this
    #[arg(long, value_name = "N", help_heading = "Debugging")]
    pub max_instruction_limit: Option<usize>,
    /// Print the time that each pass took
    #[arg(long, help_heading = "Debugging")]
    pub time_passes: bool,
}

#[derive(Parser)]
struct Alone {
    #[command(flatten)]
    settings: Settings,
}

impl Settings {
    /// The settings that these flags give.
    pub fn from_flags<'a>(flags: impl IntoIterator<Item = &'a str>) -> crate::Result<Self> {
        Ok(Alone::try_parse_from(["wavetank"].into_iter().chain(flags)).map_err(crate::Error::new)?.settings)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::from_flags([]).expect("every flag has a default")
    }
}
