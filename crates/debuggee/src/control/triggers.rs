//! The breakpoints and watchpoints that can hit in one launch.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetank_engine::{Access, AccessKind, Space, Wave, lanes_of};

use super::Reason;
use crate::{
    Agent, Result, Subject,
    history::Moment,
    protocol::{Cause, Setup, Trigger, Use, Watched},
    subject::{flat, resolve},
    values::{Expression, Number, Place, Scope, parse},
};

struct Point {
    id: u32,
    condition: Option<Result<Expression>>,
}

struct Watch {
    point: Point,
    watched: Watched,
    use_: Use,
}

pub(crate) struct Triggers {
    pub subject: Arc<Subject>,
    /// What they were made from.
    pub setup: Arc<Setup>,
    breakpoints: Vec<Point>,
    /// The indices of the breakpoints at each guest address.
    by_address: FxHashMap<u64, Vec<usize>>,
    watches: Vec<Watch>,
}

/// An access that a watchpoint covers. Its condition is tested once the access has been made.
struct Hit {
    time: u64,
    thread: u64,
    watch: usize,
    lanes: u64,
    kind: AccessKind,
    /// The first watched number that the first of those lanes touches, and its text before.
    address: u64,
    old: String,
    instruction: u64,
}

impl Point {
    /// Why to stop, if the condition holds in one of `lanes`, or cannot be tested.
    fn test(&self, cause: Cause, scope: &Scope, lanes: u64) -> Option<Reason> {
        let reason = || Reason { thread: scope.thread().ok(), ..Reason::new(cause.clone()) };
        let Some(condition) = &self.condition else { return Some(reason()) };
        // With no active lane, a condition on the wave can still hold.
        for lane in lanes_of(lanes.max(1)) {
            let own = scope.in_lane(lane);
            match condition.as_ref().map_err(String::clone).and_then(|condition| own.holds(condition)) {
                Ok(true) => return Some(Reason { lane: own.has_used_lane.get().then_some(lane), ..reason() }),
                Ok(false) if own.has_used_lane.get() => {}
                Ok(false) => break,
                Err(problem) => return Some(reason().noting(format!("Its condition cannot be tested: {problem}"))),
            }
        }
        None
    }
}

impl Watch {
    fn element(&self) -> Number {
        Number::named(&self.watched.element).unwrap_or(Number::Bits(8))
    }

    /// The lanes of an access that touch its bytes.
    fn lanes_in(&self, subject: &Subject, thread: u64, access: &Access) -> u64 {
        let (space, start) = resolve(self.watched.address);
        let is_use = match self.use_ {
            Use::Write => access.kind != AccessKind::Load,
            Use::Read => access.kind != AccessKind::Store,
            Use::Any => true,
        };
        let owners_lanes = match (space, self.watched.owner) {
            _ if space != access.space || !is_use => return 0,
            (Space::Lds, Some(owner)) if subject.workgroup_of(owner.thread) != subject.workgroup_of(thread) => {
                return 0;
            }
            (Space::Scratch, Some(owner)) => u64::from(owner.thread == thread) << owner.lane,
            _ => u64::MAX,
        };
        let touches = |&lane: &usize| {
            let address = access.address(lane);
            address < start.saturating_add(self.watched.size) && start < address.saturating_add(access.size.into())
        };
        lanes_of(access.lanes & owners_lanes).filter(touches).map(|lane| 1 << lane).sum()
    }

    fn text_at(&self, scope: &Scope, address: u64) -> String {
        let element = self.element();
        scope
            .read(&Place::Memory(address), element.bytes())
            .map_or_else(|_| "?".to_owned(), |bytes| element.show_all(&bytes))
    }
}

impl Triggers {
    /// Finds the code of each breakpoint, and tells the debugger of those that have some.
    pub fn new(agent: &Agent, subject: &Arc<Subject>, launch: u64) -> Self {
        let setup = agent.setup();
        let mut breakpoints = Vec::new();
        let mut by_address: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
        let mut watches = Vec::new();
        for breakpoint in &setup.breakpoints {
            let point = || Point { id: breakpoint.id, condition: breakpoint.condition.as_deref().map(parse) };
            if let Trigger::Watch(watched, use_) = &breakpoint.trigger {
                let is_here = watched.owner.is_none_or(|owner| owner.launch == launch);
                watches.extend(is_here.then(|| Watch { point: point(), watched: watched.clone(), use_: *use_ }));
                continue;
            }
            let (addresses, line) = subject.program.known_places(&breakpoint.trigger);
            if !addresses.is_empty() {
                agent.tell_bound(breakpoint.id, line);
                addresses.iter().for_each(|&address| by_address.entry(address).or_default().push(breakpoints.len()));
                breakpoints.push(point());
            }
        }
        Self { subject: subject.clone(), setup, breakpoints, by_address, watches }
    }

    pub fn is_empty(&self) -> bool {
        self.breakpoints.is_empty() && self.watches.is_empty()
    }

    fn scope<'a>(&'a self, moment: &Moment<'a>) -> Scope<'a> {
        Scope::new(&self.subject, moment.wave, moment.site.address, moment.lds)
    }

    /// Why to stop before this instruction, if a breakpoint says so.
    #[inline]
    pub fn breakpoint_at(&self, moment: &Moment) -> Option<Reason> {
        let indices = self.by_address.get(&moment.site.address)?;
        let exec = moment.wave.exec();
        // A wave runs through code that none of its lanes takes. Only a breakpoint on an instruction is for that.
        let counts = |point: &&Point| {
            let own = self.setup.breakpoints.iter().find(|breakpoint| breakpoint.id == point.id);
            exec != 0 || own.is_some_and(|own| matches!(own.trigger, Trigger::Instruction { .. } | Trigger::Address(_)))
        };
        let mut points = indices.iter().map(|&index| &self.breakpoints[index]).filter(counts);
        points.find_map(|point| point.test(Cause::Breakpoint(point.id), &self.scope(moment), exec))
    }

    /// The first watchpoint that covers an access of the instruction at `address`.
    #[inline]
    fn watchpoint_on(&self, time: u64, wave: &Wave, address: u64, access: &Access) -> Option<Hit> {
        self.watches.iter().enumerate().find_map(|(index, watch)| {
            let thread = self.subject.thread_of(wave.position());
            let lanes = watch.lanes_in(&self.subject, thread, access);
            let lane = lanes_of(lanes).next()?;
            let (space, start) = resolve(watch.watched.address);
            let size = watch.element().bytes();
            let touched = flat(space, start + access.address(lane).saturating_sub(start) / size * size);
            let old = watch.text_at(&Scope::new(&self.subject, wave, address, access.lds).in_lane(lane), touched);
            Some(Hit {
                time,
                thread,
                watch: index,
                lanes,
                kind: access.kind,
                address: touched,
                old,
                instruction: address,
            })
        })
    }

    /// Why to stop for `hit`, if its condition holds at the next instruction of its wave.
    fn confirm(&self, hit: &Hit, moment: &Moment) -> Option<Reason> {
        let watch = &self.watches[hit.watch];
        let scope = self.scope(moment);
        let reason = watch.point.test(Cause::Watchpoint(watch.point.id), &scope, hit.lanes)?;
        let lane = reason.lane.or(lanes_of(hit.lanes).next())?;
        let (name, _) = self.subject.describe(hit.address);
        let instruction = self.subject.program.listed(hit.instruction);
        let line = instruction.source.map(|source| format!(" at {}", source.short())).unwrap_or_default();
        let reason = Reason { lane: Some(lane), ..reason }
            .noting(format!("{} of {name} by `{}`{line}", hit.kind, instruction.text));
        Some(if hit.kind == AccessKind::Load {
            reason.noting(format!("Value = {}", hit.old))
        } else {
            let new = watch.text_at(&scope.in_lane(lane), hit.address);
            reason.noting(format!("Old value = {}", hit.old)).noting(format!("New value = {new}"))
        })
    }
}

/// The accesses that have hit, and whose waves have yet to come to their next instruction.
#[derive(Default)]
pub(crate) struct Watcher {
    /// The instruction that is running.
    address: u64,
    hits: Vec<Hit>,
}

impl Watcher {
    pub fn access(&mut self, triggers: &Triggers, time: u64, wave: &Wave, access: &Access) {
        self.hits.extend(triggers.watchpoint_on(time, wave, self.address, access));
    }

    /// Comes before each instruction. It gives the time of an access of the same wave that is to be stopped for.
    #[inline]
    pub fn confirmed(&mut self, triggers: &Triggers, moment: &Moment) -> Option<(u64, Reason)> {
        self.address = moment.site.address;
        if self.hits.is_empty() {
            return None;
        }
        let own: Vec<_> = self.hits.extract_if(.., |hit| hit.thread == moment.thread).collect();
        own.iter().find_map(|hit| Some((hit.time, triggers.confirm(hit, moment)?)))
    }
}
