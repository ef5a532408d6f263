//! A flaw between two GPUs, in words.

use super::access::{Flaw, Mark, Record};
use crate::{Finding, Located};

fn verb(record: &Record) -> &'static str {
    if record.is_write { "writes" } else { "reads" }
}

fn located(record: &Record) -> Option<Located> {
    let step = record.step?;
    let locate = record.actor.locate.as_ref()?;
    let role = format!("GPU {} {}", record.actor.task.gpu, verb(record));
    Some(Located { role, witness: Some(step.witness), ..locate(step.address) })
}

/// `buffer` says where the bytes are.
pub(super) fn finding(flaw: Flaw, later: &Record, earlier: &Record, buffer: String) -> Finding {
    let blames_earlier = flaw == Flaw::NarrowFlag && later.mark != Mark::Narrow;
    let [first, second] = if blames_earlier { [earlier, later] } else { [later, earlier] };
    let [one, other] = [first, second].map(|record| format!("{} on GPU {}", record.actor.title, record.actor.task.gpu));
    let meeting = format!("{one} {} what {other} {}", verb(first), verb(second));
    let (problem, fix) = match flaw {
        Flaw::Unordered => (
            "and nothing orders them",
            "make one stream wait for an event of the other, or use a flag with a release and an acquire at system scope",
        ),
        Flaw::NarrowFlag => ("with a scope that ends at its own GPU", "make both accesses atomic at system scope"),
        Flaw::NotReleased => (
            "but no release at system scope comes between that write and its flag",
            "give the flag's store release order at system scope, or call __threadfence_system before it",
        ),
        Flaw::NotAcquired => (
            "but no acquire at system scope comes between the flag and this read",
            "give the flag's load acquire order at system scope, or call __threadfence_system after it",
        ),
    };
    Finding {
        instructions: [first, second].into_iter().filter_map(located).collect(),
        buffer: Some(buffer),
        launched_at: (first.actor.launched_at)(),
        other_launched_at: (second.actor.launched_at)(),
        ..Finding::new(flaw.kind([first, second]), &first.actor.name, format!("{meeting}, {problem}"), fix)
    }
}
