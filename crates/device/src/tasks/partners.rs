//! Ends the waits that other processes will never answer.
//!
//! A kernel may poll shared memory for as long as a live *partner*, a process that shares memory with this one directly
//! or through others, could still write it. So each process tells the run when it has *stalled*: its program waits, and
//! its GPUs only poll. A wait is hopeless if some partner has ended and the rest have stalled. A live partner may also be
//! waiting in some way that cannot be seen, so after a longer time one that has ended is enough.

use std::time::{Duration, Instant};

use crate::Listener;

const STALLED_AFTER: Duration = Duration::from_secs(5);
const HOPELESS_AFTER: Duration = Duration::from_secs(30);
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);

/// What has become of a process's partners.
#[derive(Default)]
pub struct Partners {
    /// The ids of those that have ended.
    pub ended: Vec<u32>,
    /// How many have stalled.
    pub stalled: usize,
    /// How many others there are.
    pub working: usize,
}

/// A stretch of time in which every job has only polled.
struct Lull {
    since: Instant,
    /// The pool's count of activity, and when that last changed.
    activity: (u64, Instant),
    next_look: Instant,
}

#[derive(Default)]
pub(super) struct Watch {
    lull: Option<Lull>,
    is_stalled: bool,
}

impl Watch {
    /// Takes a job that has ended, and says why the launches should be stopped, if they should.
    pub fn after_job(
        &mut self,
        has_polled: bool,
        activity: u64,
        reports_deadlocks: bool,
        listener: &dyn Listener,
    ) -> Option<String> {
        if !has_polled {
            self.lull = None;
            self.tell(false, listener);
            return None;
        }
        let now = Instant::now();
        let lull =
            self.lull.get_or_insert(Lull { since: now, activity: (activity, now), next_look: now + STALLED_AFTER });
        if lull.activity.0 != activity {
            lull.activity = (activity, now);
        }
        if now < lull.next_look {
            return None;
        }
        lull.next_look = now + BETWEEN_LOOKS;
        let waited = now - lull.since;
        let is_stalled = now - lull.activity.1 >= STALLED_AFTER;
        self.tell(is_stalled, listener);

        let Partners { ended, stalled, working } = listener.partners();
        let start = format!("the GPUs have only been waiting for {} s, and", waited.as_secs());
        match ended.last() {
            Some(process) if working == 0 || waited >= HOPELESS_AFTER => {
                Some(format!("{start} process {process}, which shared memory with this one, has ended"))
            }
            None if reports_deadlocks && is_stalled && stalled > 0 && working == 0 => {
                Some(format!("{start} so have those of the processes that share memory with this one"))
            }
            _ => None,
        }
    }

    fn tell(&mut self, is_stalled: bool, listener: &dyn Listener) {
        if std::mem::replace(&mut self.is_stalled, is_stalled) != is_stalled {
            listener.stalled(is_stalled);
        }
    }
}
