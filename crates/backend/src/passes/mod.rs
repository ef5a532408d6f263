//! The passes. [`standard`] lists them, and each file says how its own work.

mod allocate;
mod blocks;
mod constants;
mod copies;
pub mod cost;
mod dead_code;
mod debug;
pub mod entry;
mod errata;
mod far_branches;
pub mod frame;
mod inject;
mod inline;
mod lds;
mod legalise;
mod link;
mod memory_order;
mod merge_loads;
mod pairs;
mod peephole;
mod rename;
mod reports;
mod resources;
mod schedule;
mod unroll;
mod value_numbering;
mod waits;

pub use allocate::Limits;
pub(crate) use allocate::Ranges;

use crate::{
    codegen,
    driver::{Group::*, Job, Need, Pass},
};

/// Every pass of the back end.
#[rustfmt::skip]
pub fn standard() -> Vec<Pass> {
    let early = "legalise-operands";
    vec![
        Pass::changing("link", Linking, "Join the inputs, and resolve their symbols", link::run).needing(Need::Nothing),
        Pass::changing("inline", Linking, "Replace direct calls of small leaf functions by their bodies", inline::run).before("strip-waits"),
        Pass::changing("place-lds", Allocation, "Give LDS buffers offsets, overlapping those that a barrier keeps apart", lds::run),
        Pass::changing("tidy-blocks", Optimisation, "Drop code that cannot run and branches to the next block, and join blocks", blocks::run),
        Pass::on_functions("strip-waits", Lowering, "Take out every wait that does not order memory", memory_order::strip_waits),
        Pass::on_functions("strip-padding", Lowering, "Take out hazard padding, clause marks and delay hints", waits::strip_padding),
        Pass::on_functions("split-pairs", Lowering, "Split RDNA's dual-issue pairs, so that their registers can change", pairs::split),
        Pass::on_functions("rename-registers", Allocation, "Give each value a virtual register of its own", rename::run),
        Pass::on_functions("propagate-constants", Optimisation, "Fold scalar arithmetic and branches, and use inline constants", constants::run).before(early),
        Pass::on_functions("unroll", Loops, "Unroll one-block loops whose trip count is known", unroll::run).before(early),
        Pass::on_functions("number-values", Optimisation, "Copy a result that the block has already, instead of computing it", value_numbering::run).before(early),
        Pass::on_functions("peephole", Optimisation, "Simplify single instructions and pairs of them", peephole::run).before(early),
        Pass::on_functions("merge-loads", Optimisation, "Make one load of two from neighbouring addresses", merge_loads::run).before(early),
        Pass::on_functions("remove-copies", Optimisation, "Let the users of a copy read its source", copies::run).before(early),
        Pass::on_functions("dead-code", Optimisation, "Remove instructions whose results nothing needs", dead_code::run).before(early),
        Pass::on_functions("legalise-operands", Lowering, "Move scalar operands that overload the constant bus to vector registers", legalise::run),
        Pass::on_functions("avoid-errata", Lowering, "Replace the forms that the GPU gets wrong, where that takes a temporary", errata::avoid).before("order-memory"),
        Pass::on_functions("order-memory", Lowering, "Wait for memory before barriers and cache operations, in code that has no waits", memory_order::order),
        Pass::on_functions("schedule", Scheduling, "Reorder to hide latency, hoisting loads within a register budget", schedule::early).before("order-memory"),
        Pass::on_functions("allocate-coloring", Allocation, "Colour by priority, spilling what loops use least", allocate::by_coloring),
        Pass::on_functions("allocate-lsa", Allocation, "Allocate by linear scan, spilling what lives longest", allocate::by_linear_scan),
        Pass::changing("allocate-smt", Allocation, "Improve on colouring with a solver, which proves its answer within a budget", allocate::exactly),
        Pass::checking("check-allocation", Allocation, "Prove that every read finds its value in its register", allocate::check).needing(Need::Homes),
        Pass::on_functions("assign-registers", Allocation, "Write the chosen registers into the instructions", allocate::assign).needing(Need::Homes),
        Pass::on_functions("schedule-late", Scheduling, "Reorder again, within the registers that were chosen", schedule::late).needing(Need::Physical).before("insert-waits"),
        Pass::on_functions("make-pairs", Optimisation, "Issue neighbouring vector instructions as a pair, on RDNA", pairs::make).needing(Need::Physical).before("insert-waits"),
        Pass::changing("mend-errata", Lowering, "Work around the GPU's other faults, now that registers are known", errata::mend).needing(Need::Physical).before("insert-waits"),
        Pass::on_functions("set-high-bits", Lowering, "Put s_set_vgpr_msb before the instructions that name registers past v255", |function, _| function.set_high_bits()).needing(Need::Physical).before("pad-hazards"),
        Pass::on_functions("insert-waits", Lowering, "Wait for each memory result just before its registers are needed", waits::insert).needing(Need::Physical),
        Pass::on_functions("drop-redundant-waits", Optimisation, "Remove waits that have nothing to wait for, and join neighbours", waits::drop_redundant).needing(Need::Physical),
        Pass::changing("pad-hazards", Lowering, "Keep apart the instructions that hardware does not", waits::pad).needing(Need::Physical),
        Pass::changing("far-branches", Lowering, "Reach distant labels by hops, which need no register", far_branches::run),
        Pass::changing("set-resources", Packaging, "Write register counts and sizes into descriptors and metadata", resources::set).needing(Need::Physical),
        Pass::checking("check-resources", Analysis, "Check that each descriptor provides what its code uses, within the GPU's limits", resources::check).needing(Need::Physical),
        Pass::checking("check-waits", Analysis, "Check that no wait and no padding is missing", waits::check).needing(Need::Physical),
        Pass::checking("verify", Analysis, "Check the IR's form, and that virtual registers are written before they are read", |job| crate::verify(&mut job.module)),
        Pass::checking("json-round-trip", Analysis, "Check that the IR comes back from JSON as it is", reports::json_round_trip),
        Pass::checking("estimate-cycles", Analysis, "Print a rough static estimate of each function's cycles", reports::estimate),
        Pass::checking("statistics", Analysis, "Print counts of registers, waits, padding and opcodes", reports::statistics),
        Pass::checking("hash", Analysis, "Print a hash of each function's code", reports::hash),
        Pass::checking("dump", Analysis, "Print the code", reports::dump),
        Pass::on_functions("poison-registers", Debugging, "Fill a kernel's registers with NaN as it starts", debug::poison_registers).needing(Need::Physical).before("insert-waits"),
        Pass::changing("poison-lds", Debugging, "Fill a kernel's static LDS with NaN as it starts", debug::poison_lds).before(early),
        Pass::changing("trap-on-nan", Debugging, "Trap as soon as float arithmetic gives a NaN", debug::trap_on_nan).before(early),
        Pass::changing("inject-wrong-result", Debugging, "Change a value that is stored, to see a comparison fire", inject::wrong_result).before(early),
        Pass::changing("inject-clobber", Debugging, "Give two live values one register, to see check-allocation fire", inject::clobber).needing(Need::Homes).before("check-allocation"),
        Pass::changing("inject-missing-wait", Debugging, "Remove a needed wait, to see check-waits fire", inject::missing_wait).needing(Need::Physical).before("far-branches"),
        Pass::changing("inject-hazard", Debugging, "Remove needed padding, to see check-waits fire", inject::hazard).needing(Need::Physical).before("far-branches"),
        Pass::changing("inject-illegal", Debugging, "Add an illegal instruction, to see codegen refuse it", inject::illegal).before("far-branches"),
        Pass::checking("codegen", CodeGeneration, "Lay out and emit the code, and check the emitted bytes", generate).needing(Need::Physical),
        Pass::checking("engine-report", CodeGeneration, "Print each engine's count of instructions", reports::engines).needing(Need::Emitted).before("package"),
        Pass::checking("package", Packaging, "Make the loadable code object, with its line table", package).needing(Need::Emitted),
    ]
}

fn generate(job: &mut Job<'_>) -> crate::Result {
    let options = codegen::CodegenOptions { one_pass: job.settings.one_pass, emit_only: job.settings.emit_only };
    job.emitted = Some(codegen::generate(&job.module, options)?);
    Ok(())
}

fn package(job: &mut Job<'_>) -> crate::Result {
    job.object = job.emitted.as_ref().map(|emitted| codegen::package(&job.module, emitted));
    Ok(())
}
