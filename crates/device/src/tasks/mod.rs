//! Work that has been submitted: what each task waits for, and the threads that run it.

mod branches;
mod graph;
mod host_checks;
mod operator;
mod partners;
mod pool;
mod schedule;
mod tracer;
mod value_wait;
mod weights;

pub use branches::GraphNode;
pub use graph::{Dependency, Reason, Scope, StreamId, Task};
pub(crate) use host_checks::HostChecks;
pub use operator::{Operand, Operator};
pub use partners::Partners;
pub use pool::without_signals;
pub(crate) use pool::{Guard, Pool};
pub use schedule::{Lifetime, OperatorRun, Work};
pub(crate) use tracer::{Accesses, Tracer};
pub use tracer::{Tracing, race_finding};
pub use value_wait::{Comparison, ValueWait};
pub(crate) use weights::Effort;
