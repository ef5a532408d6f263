//! Pre-decoding: from guest instructions to runs of [`Op`]s, each a handler with its operands resolved.

mod emit;
mod kernel;
mod lane;
mod nan;
mod op;
mod trace;
mod vocabulary;

pub(crate) use emit::{Arg, Emitter, Lowered, required, unsupported};
pub use kernel::Kernel;
pub(crate) use kernel::TraceKey;
pub(crate) use lane::{Bf16, Bf16Pair, F16, F16Bits, F16Pair, F32Bits, Kind, Lane, Operation, Output, Wide, operation};
pub(crate) use nan::{NanOrder, NanRule};
pub(crate) use op::{
    Body, Detail, Flow, Handler, Link, Op, OpPtr, handler, lane_handler, plain_handler, vector_handler,
};
pub use vocabulary::canonical_name;
