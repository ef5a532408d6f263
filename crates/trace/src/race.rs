//! A data edge that nothing orders, in words.

use crate::{
    Buffer, TaskKind,
    event::{gpu_of, within_gpu},
    shadow::{Conflict, Hazard, Overlap, Touch},
};

/// How sure it is that a [`Race`] is a bug.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Certainty {
    /// Both tasks touched the bytes.
    Certain,
    /// One of them may not have.
    Conservative,
    /// Both change the buffer only with atomics.
    Atomic,
}

impl Certainty {
    pub(crate) fn of(earlier: Touch, later: Touch) -> Self {
        match earlier.is_conservative || later.is_conservative {
            true => Self::Conservative,
            false if earlier.is_atomic && later.is_atomic => Self::Atomic,
            false => Self::Certain,
        }
    }
}

/// Two tasks that touch the same bytes, one of them writing, in no order.
#[derive(Clone, Debug)]
pub struct Race {
    /// Whether it is a bug.
    pub certainty: Certainty,
    /// The name of the one that was submitted later.
    pub name: String,
    /// One sentence, which is the same each time that these two kernels race in this way.
    pub message: String,
    /// The bytes, the arguments and the streams.
    pub memory: String,
}

pub(crate) struct Party<'a> {
    pub kind: TaskKind,
    pub name: &'a str,
    pub stream: u64,
    pub touch: Touch,
}

impl Race {
    pub(crate) fn new(parties: [Party; 2], conflict: &Conflict, buffer: &Buffer, has_queues: bool) -> Self {
        let (verb, other_verb) = match conflict.hazard {
            Hazard::Raw => ("reads", "writes"),
            Hazard::War => ("overwrites", "reads"),
            Hazard::Waw => ("overwrites", "writes"),
        };
        let [earlier, later] = parties.each_ref().map(|party| format!("{} `{}`", party.kind.name(), party.name));
        let names_gpus = parties.iter().any(|party| gpu_of(party.stream) != 0);
        let [there, here] = parties.each_ref().map(|party| {
            let argument = party.touch.argument.map(|index| format!("argument {index} of ")).unwrap_or_default();
            let lane = if has_queues { "queue" } else { "stream" };
            let gpu = if names_gpus { format!(" of GPU {}", gpu_of(party.stream)) } else { String::new() };
            format!("{argument}task {} in {lane} {}{gpu}", party.touch.task, within_gpu(party.stream))
        });
        let Overlap { bytes, start, .. } = conflict.overlap;
        let Buffer { address, size, kind, .. } = buffer;
        Self {
            certainty: Certainty::of(parties[0].touch, parties[1].touch),
            name: parties[1].name.to_owned(),
            message: format!("{later} {verb} what {earlier} {other_verb}, and nothing orders them"),
            memory: format!(
                "{bytes} bytes from byte {start} of the {size}-byte {kind} at {address:#x}: {here}, and {there}"
            ),
        }
    }
}
