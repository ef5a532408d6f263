//! A wave's unfinished memory operations, and the registers that they own.

use std::{collections::VecDeque, ops::Range};

use wavetank_engine::{Wave, lanes_of};
use wavetank_isa::{Counter, Role};

use super::{
    log::{Log, Sighting},
    plan::{Plan, Table},
    registers::{COUNT, Id, Set},
};
use crate::Kind;

struct Operation {
    site: u32,
    time: u32,
    lanes: u64,
    dst: Range<Id>,
    is_scalar: bool,
}

#[derive(Default)]
struct Queue {
    in_order: VecDeque<Operation>,
    /// Only a wait for zero says anything about these.
    loose: Vec<Operation>,
}

pub struct InFlight {
    pub owned: Set,
    /// The wave's clock: how many operations it has issued.
    pub issued: u32,
    queues: [Queue; Counter::ALL.len()],
    owners: [u16; COUNT],
}

impl Default for InFlight {
    fn default() -> Self {
        Self { owned: Set::default(), issued: 0, queues: Default::default(), owners: [0; _] }
    }
}

impl InFlight {
    #[inline]
    pub fn execute(&mut self, plan: &Plan, exec: u64) {
        if plan.tickets[0].is_none() {
            for (counter, count) in plan.waits.iter().enumerate() {
                count.map(|count| self.wait(counter, count.into()));
            }
            return;
        }
        self.issued = self.issued.saturating_add(1);
        for &(ticket, limit) in plan.tickets.iter().flatten() {
            let counter = ticket.counter as usize;
            let is_scalar = plan.is_scalar;
            let lanes = if is_scalar { u64::MAX } else { exec };
            let operation = Operation { site: plan.id, time: self.issued, lanes, dst: plan.dst.clone(), is_scalar };
            let queue = &mut self.queues[counter];
            if ticket.in_order {
                queue.in_order.push_back(operation);
            } else if let Some(same) = queue.loose.iter_mut().find(|earlier| earlier.site == plan.id) {
                // A loop that never waits would otherwise fill the list.
                same.lanes |= lanes;
                continue;
            } else {
                queue.loose.push(operation);
            }
            let is_full = queue.in_order.len() > limit.into();
            for id in plan.dst.clone() {
                self.owners[usize::from(id)] += 1;
                self.owned.set(id, true);
            }
            if is_full {
                self.wait(counter, limit.into());
            }
        }
    }

    #[inline]
    fn wait(&mut self, counter: usize, count: usize) {
        let Self { owned, owners, queues, .. } = self;
        let mut retire = |operation: Operation| {
            for id in operation.dst {
                owners[usize::from(id)] -= 1;
                owned.set(id, owners[usize::from(id)] > 0);
            }
        };
        let Queue { in_order, loose } = &mut queues[counter];
        while in_order.len() > count {
            in_order.pop_front().map(&mut retire);
        }
        while let Some(operation) = loose.pop_if(|_| count == 0) {
            retire(operation);
        }
    }

    /// Lets everything finish.
    pub fn drain(&mut self) {
        (0..self.queues.len()).for_each(|counter| self.wait(counter, 0));
    }

    /// The time up to which every vector or LDS operation on `counter` is over.
    pub fn finished(&self, counter: Counter) -> u32 {
        let Queue { in_order, loose } = &self.queues[counter as usize];
        let oldest = in_order.front().into_iter().chain(loose.iter().find(|operation| !operation.is_scalar));
        oldest.map(|operation| operation.time - 1).min().unwrap_or(self.issued)
    }

    /// The count to wait for, so that the operation issued at `time` is over.
    pub fn count_after(&self, counter: Counter, time: u32) -> u32 {
        let in_order = &self.queues[counter as usize].in_order;
        in_order.iter().rev().position(|operation| operation.time == time).unwrap_or(0) as u32
    }

    /// Reports each operation that owns a register which `plan` touches.
    #[cold]
    pub fn blame(&self, plan: &Plan, wave: &Wave, table: &Table, log: &mut Log) {
        let lanes = if plan.is_scalar || plan.crosses_lanes { u64::MAX } else { wave.exec() };
        let touches = |id: Id, bits: fn(&super::plan::Use) -> u64| {
            plan.uses.iter().any(|part| Id::from(part.word) == id / 64 && bits(part) >> (id % 64) & 1 != 0)
        };
        // A load into half of a register counts as reading it, but the merge happens when the data arrive.
        let is_source = |id: Id| {
            let mut sources = plan.inst.operands().filter(|operand| operand.0 != Role::Dst);
            plan.tickets[0].is_none()
                || !plan.dst.contains(&id)
                || sources.any(|(_, source)| plan.numbering.range(source).contains(&id))
        };
        for (counter, queue) in Counter::ALL.into_iter().zip(&self.queues) {
            for operation in queue.in_order.iter().chain(&queue.loose).filter(|operation| operation.lanes & lanes != 0)
            {
                let earlier = &table[operation.site];
                let read = operation.dst.clone().find(|&id| touches(id, |part| part.reads) && is_source(id));
                let written = operation.dst.clone().find(|&id| touches(id, |part| part.writes));
                let mut tickets = earlier.inst.tickets().filter(|ticket| ticket.counter == counter);
                let written = written.filter(|_| !tickets.all(|ticket| plan.inst.overwrites_in_order_on(ticket)));
                let Some(id) = read.or(written).filter(|_| !plan.inst.keeps_off_half_loaded_by(&earlier.inst)) else {
                    continue;
                };
                log.add(Kind::MissingWait, [plan.id, earlier.id], || {
                    let (role, verb) = if read.is_some() { ("read", "read") } else { ("write", "overwritten") };
                    let wait = counter.wait_text(plan.inst.target(), self.count_after(counter, operation.time));
                    let message = format!("{} is {verb} before the load into it has finished", plan.numbering.name(id));
                    Sighting::new(message, format!("put `{wait}` before the {role}"))
                        .by(role, plan, wave, lanes_of(operation.lanes & lanes).next())
                        .and("load", earlier, None)
                });
            }
        }
    }
}
