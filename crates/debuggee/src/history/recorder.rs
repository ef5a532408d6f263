//! The observer of one time slice. It counts instructions, keeps what they overwrite, and halts where it must.

use std::sync::Arc;

use wavetank_engine::{Access, AccessKind, Dropped, Events, Observer, Phase, Site, Space, Step, Wave, lanes_of};
use wavetank_isa::Opcode;

use super::{History, Moment, Probe, Suspect};
use crate::Subject;

/// Why a time slice was ended early.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Halt {
    /// The time has come that was asked for, or the probe has said so.
    Asked,
    /// The user has changed something at this time.
    Edit,
    /// Something has happened that cannot be repeated.
    Irreversible,
    /// The checks have seen something new, which they tell between time slices.
    Sighting,
}

pub(super) struct Recorder<'a> {
    pub history: &'a mut History,
    pub subject: Arc<Subject>,
    pub probe: &'a mut dyn Probe,
    pub until: u64,
    /// The launch's own observer, and what it has asked for.
    pub checks: Option<(&'a mut dyn Observer, Events)>,
    pub sightings: usize,
    pub halt: Option<Halt>,
    pub thread: u64,
    /// The latest instruction could have interrupted the host.
    pub has_sent: bool,
}

impl Recorder<'_> {
    /// Counts an event. The checks hear of it only the first time that the launch comes to it.
    fn pass_on(&mut self, is_wanted: impl Fn(Events) -> bool, tell: impl FnOnce(&mut dyn Observer)) {
        let History { now, frontier, is_peeking, suspects, .. } = &mut *self.history;
        now.events += 1;
        let Some((checks, events)) = &mut self.checks else { return };
        if now.events <= frontier.events || *is_peeking || !is_wanted(*events) {
            return;
        }
        tell(*checks);
        if std::mem::replace(&mut self.sightings, checks.sightings()) < self.sightings {
            suspects.push(Suspect { time: now.time.saturating_sub(1), position: now.latest });
            self.halt.get_or_insert(Halt::Sighting);
        }
    }

    /// Has the host answer, if a wave has called it.
    pub fn serve(&mut self) {
        let History { now, mailbox, checkpoints, is_peeking, .. } = &mut *self.history;
        let Some(value) = mailbox.take_raised() else { return };
        if *is_peeking && !mailbox.has_answered(now.calls) {
            self.halt = Some(Halt::Asked);
            return;
        }
        mailbox.answer(now.calls, value, self.subject.memory(), &mut checkpoints.last().undo);
        now.calls += 1;
        if !mailbox.can_repeat() {
            self.halt = Some(Halt::Irreversible);
        }
    }

    fn reason_to_halt(&mut self, wave: &Wave, site: &Site, lds: &[u8]) -> Option<Halt> {
        let History { now, edits, is_peeking, probed_from, .. } = &*self.history;
        if edits.get(now.edits).is_some_and(|edit| edit.time == now.time) {
            return Some(Halt::Edit);
        }
        let moment = Moment { time: now.time, thread: self.thread, wave, site, lds };
        let is_asked = now.time >= self.until
            || *is_peeking && self.subject.program.kernel.calls_host_at(site.address)
            || now.time >= *probed_from && self.probe.halts(&moment);
        is_asked.then_some(Halt::Asked)
    }
}

impl Observer for Recorder<'_> {
    fn start(&mut self, workgroup: u64, waves: usize) {
        if self.history.now.time >= self.history.probed_from {
            self.probe.start(workgroup);
        }
        self.pass_on(|_| true, |checks| checks.start(workgroup, waves));
    }

    fn resume(&mut self, workgroup: u64, wave: usize) {
        self.thread = workgroup * self.subject.waves_per_group() + wave as u64 + 1;
        self.pass_on(|_| true, |checks| checks.resume(workgroup, wave));
    }

    fn pause(&mut self) {
        if let Some((checks, _)) = &mut self.checks {
            checks.pause();
        }
    }

    fn halts(&mut self, wave: &Wave, site: &Site, lds: &[u8]) -> bool {
        if std::mem::take(&mut self.has_sent) {
            self.serve();
        }
        if self.halt.is_none() {
            self.halt = self.reason_to_halt(wave, site, lds);
        }
        self.halt.is_some()
    }

    /// About a cycle for each instruction. It has to repeat, and to advance.
    fn clock(&self) -> Option<u64> {
        Some(self.history.clock_start + self.history.now.time)
    }

    fn instruction(&mut self, wave: &Wave, site: &Site) -> Step {
        self.history.now.count(wave, site);
        match site.inst.opcode() {
            Opcode::SSendmsg => self.has_sent = true,
            Opcode::SSetpcB64 if self.subject.program.kernel.calls_host_at(site.address) => {
                self.halt = Some(Halt::Irreversible);
            }
            _ => {}
        }
        // What the checks would like a wave to do is not heeded, as they are not there when it runs again.
        self.pass_on(|events| events.instructions, |checks| _ = checks.instruction(wave, site));
        Step::Continue
    }

    fn access(&mut self, wave: &Wave, access: &Access) {
        let History { now, checkpoints, mailbox, probed_from, .. } = &mut *self.history;
        if access.space == Space::Global && access.kind != AccessKind::Load {
            let undo = &mut checkpoints.last().undo;
            for address in lanes_of(access.lanes).map(|lane| access.address(lane)) {
                undo.save(self.subject.memory(), address, access.size.into());
                mailbox.note_write(address);
            }
        }
        if now.time > *probed_from {
            self.probe.access(now.time - 1, wave, access);
        }
        self.pass_on(|events| events.include(access.kind), |checks| checks.access(wave, access));
    }

    fn dropped(&mut self, wave: &Wave, dropped: &Dropped) {
        self.pass_on(|events| events.include(dropped.kind), |checks| checks.dropped(wave, dropped));
    }

    fn signalled(&mut self, wave: &Wave, phase: Phase) {
        self.pass_on(|_| true, |checks| checks.signalled(wave, phase));
    }

    fn passed(&mut self, wave: &Wave, phase: Phase, is_late: bool) {
        self.pass_on(|_| true, |checks| checks.passed(wave, phase, is_late));
    }
}
