//! One of a launch's observers, and the script of the workgroups that are shown to it.

use std::sync::Arc;

use crate::{
    observer::Observer,
    ops::script::{Follower, Part, Recorder, Script},
};

/// With fewer workgroups, a recording costs more than it saves.
pub(super) const FEWEST_FOR_SCRIPTS: u64 = 3;
/// After this many followers in a row have departed, another recording is tried.
const MOST_DEPARTURES: u32 = 2;

#[derive(Default)]
pub(super) struct Seat {
    script: Option<Arc<Script>>,
    /// The followers that have started since one came to its end.
    unfinished: u32,
    /// The workgroups to let pass before the next recording. Each recording doubles that.
    delay: u64,
    recordings: u32,
    /// The workgroup that ran last.
    latest: u64,
}

impl Seat {
    /// Decides on a workgroup's part, and tells the observer of its start unless it is a follower.
    pub fn admit(&mut self, observer: &mut dyn Observer, workgroup: u64, waves: usize, may_repeat: bool) -> Part {
        self.latest = workgroup;
        let script = self.script.as_ref().filter(|script| script.waves == waves);
        let wants_recording = may_repeat && self.delay == 0 && (script.is_none() || self.unfinished >= MOST_DEPARTURES);
        self.delay = self.delay.saturating_sub(1);
        if let Some(script) = script.filter(|_| !wants_recording) {
            self.unfinished += 1;
            return Part::Following(Follower::new(script.clone(), workgroup));
        }
        observer.start(workgroup, waves);
        if !wants_recording {
            return Part::Nothing;
        }
        self.delay = (1 << self.recordings.min(32)) - 1;
        self.recordings += 1;
        if observer.begin_recording() { Part::Recording(Recorder::new(waves)) } else { Part::Nothing }
    }

    /// A workgroup goes on. If another has run since it left off, it can no longer be recorded.
    pub fn resume(&mut self, workgroup: u64, part: &mut Part) {
        if std::mem::replace(&mut self.latest, workgroup) != workgroup && matches!(part, Part::Recording(_)) {
            *part = Part::Nothing;
        }
    }

    /// A workgroup has ended.
    pub fn retire(&mut self, observer: &mut dyn Observer, part: Part) {
        match part {
            Part::Nothing => {}
            Part::Recording(recorder) => {
                if let Some(number) = observer.end_recording() {
                    self.script = Some(recorder.finish(number));
                    self.unfinished = 0;
                }
            }
            Part::Following(Follower { script, workgroup, .. }) => {
                observer.end_repeat(workgroup, script.number);
                self.unfinished = 0;
            }
        }
    }
}
