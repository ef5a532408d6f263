//! What can be known about GPU code without running it. Internal to wavetank: no stable interface.
//!
//! Everything works on a [`Graph`] of blocks of instructions. A compiler builds one itself; [`Program::recover`]
//! builds one from bytes. The same dataflow both finds what is missing and inserts it.
//!
//! | To find | To repair |
//! |---|---|
//! | [`Analysis::missing_waits`] | [`wait_edits`], and [`redundant_wait_edits`] for the opposite |
//! | [`Analysis::overtakings`] | [`interlock_edits`] |
//! | [`Analysis::hazards`] | [`padding_edits`], last of all, since every instruction counts as padding |
//! | [`illegalities`], [`RegisterUse::mismatches`], [`Program::errata`] | |
//!
//! ```
//! use wavetank_analysis::{Block, Graph, Padding, padding_edits, wait_edits};
//! use wavetank_isa::{Target, WaveSize, assemble_line};
//!
//! let lines = ["global_load_dword v0, v[2:3], off", "v_exp_f32 v1, v0", "v_add_f32 v1, v1, v1"];
//! let insts = lines.map(|line| assemble_line(Target::Gfx942, WaveSize::Wave64, line).unwrap());
//! let mut graph = Graph::kernel(vec![Block::new(insts.to_vec(), vec![])]);
//! graph.apply(wait_edits(&graph));
//! graph.apply(padding_edits(&graph, Padding::default()));
//! assert_eq!(graph.blocks[0].insts[1].to_string(), "s_waitcnt vmcnt(0)");
//! assert_eq!(graph.blocks[0].insts[3].to_string(), "s_nop 0");
//! ```

mod callers;
mod cfg;
mod constants;
mod cover;
mod dataflow;
pub mod errata;
mod exec;
mod graph;
mod hazards;
mod high_registers;
mod in_flight;
mod interlocks;
mod layout;
mod legality;
mod open_hazards;
mod program;
mod provenance;
mod resources;
mod waits;

pub use cfg::Cfg;
pub use constants::{Constants, Known};
pub use cover::{Cover, is_barrier};
pub use dataflow::Analysis;
pub use exec::ExecChange;
pub use graph::{Block, Edit, Graph, Place};
pub use hazards::{Hazard, Padding, is_padding, padding_edits};
pub use interlocks::{Overtaking, interlock_edits};
pub use layout::Layout;
pub use legality::{Illegal, illegalities};
pub use program::{Code, Gap, Program};
pub use resources::{Mismatch, RegisterUse};
pub use waits::{MissingWait, is_wait, redundant_wait_edits, wait_edits, wait_instructions};
