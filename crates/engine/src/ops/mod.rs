//! The form in which code runs: traces of [`Op`]s, each a handler with its operands resolved, and their compiler.
//!
//! Nothing here knows what any instruction does. The families above it emit ops through an [`Emitter`].

mod barriers;
mod builtin;
pub(crate) mod compile;
mod context;
mod detail;
mod emit;
mod kernel;
mod lane;
mod lockstep;
mod nan;
mod observe;
mod op;
pub(crate) mod script;

pub(crate) use barriers::{Barriers, ClusterBarriers, Counted, Membership};
pub use builtin::Builtin;
pub(crate) use builtin::call_builtin;
pub(crate) use context::{Context, MOST_MATRIX_ITEMS, Stop, SyncResource, Workspace};
pub use context::{Excuses, Interrupt};
pub(crate) use emit::{Arg, Emitter, Lowered, required, unsupported};
pub use kernel::{Bounds, Kernel};
pub(crate) use kernel::{TraceKey, WorkgroupKey};
pub(crate) use lane::{Bf16, Bf16Pair, F16, F16Bits, F16Pair, F32Bits, Kind, Lane, Operation, Output, Wide, operation};
pub(crate) use lockstep::{Lockstep, keep_in_step};
pub(crate) use nan::{NanOrder, NanRule};
pub(crate) use observe::{Announcer, Pace, announce};
pub(crate) use op::{
    Action, Body, Flow, Handler, Link, Op, OpPtr, avx2_handler, handler, hot_handler, lane_handler, plain_handler,
    run_as, vector_handler,
};
