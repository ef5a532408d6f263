//! Reads one process's capture into flat tables, and refuses one that does not add up.

use std::{
    collections::HashMap,
    io::{self, BufRead, Read},
    ops::Range,
};

use crate::{
    Buffer, Completion, Event, Label, Measure, Process, Status, Submission, TaskKind, Wait, Weight,
    event::{Message, split_arguments},
    ranges::Run,
    record::{self, Decoder},
    shadow::Touch,
};

/// A place in one of the tables.
pub type Index = u32;

fn slice<'a, T>(table: &'a [T], range: &Range<Index>) -> &'a [T] {
    &table[range.start as usize..range.end as usize]
}

fn append<T>(table: &mut Vec<T>, items: impl IntoIterator<Item = T>) -> Range<Index> {
    let start = table.len() as Index;
    table.extend(items);
    start..table.len() as Index
}

/// Anything that was submitted: a task, or a mark such as an event.
pub struct Node {
    /// Its stream's place in [`Capture::lanes`].
    pub lane: Index,
    pub task: Option<Index>,
    after: Range<Index>,
}

/// What the launches of one kernel in one shape have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Signature {
    pub kind: TaskKind,
    pub name: String,
    pub grid: [u64; 3],
    pub workgroup: [u32; 3],
    argument_sizes: Vec<u32>,
}

/// A kernel, a copy or a fill.
pub struct Task {
    pub node: Index,
    pub signature: Index,
    pub status: Status,
    pub submitted: u64,
    pub start: u64,
    pub end: u64,
    /// In the capture's measure.
    pub cost: u64,
    label: Option<Index>,
    arguments: Range<Index>,
    uses: Range<Index>,
}

/// A task's accesses to one buffer.
pub struct Use {
    pub buffer: Index,
    pub touch: Touch,
    reads: Range<Index>,
    writes: Range<Index>,
}

/// Where tasks run in order: a stream or a queue, or a branch of a graph beside it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane {
    pub stream: u64,
    /// 0 for the stream itself.
    pub branch: u32,
}

/// A wait of the host's.
pub struct HostWait {
    /// How many nodes had been submitted.
    pub nodes_by_then: Index,
    awaited: Range<Index>,
}

#[derive(Default)]
pub struct Capture {
    pub process: Process,
    /// It has no end, and `--partial` let it through.
    pub is_partial: bool,
    pub measure: Measure,
    labels: Vec<Label>,
    pub lanes: Vec<Lane>,
    pub nodes: Vec<Node>,
    pub tasks: Vec<Task>,
    pub signatures: Vec<Signature>,
    pub buffers: Vec<Buffer>,
    pub waits: Vec<HostWait>,
    awaited: Vec<Index>,
    after: Vec<(Index, Wait)>,
    arguments: Vec<u8>,
    uses: Vec<Use>,
    runs: Vec<Run>,
}

impl Capture {
    pub fn after(&self, node: &Node) -> &[(Index, Wait)] {
        slice(&self.after, &node.after)
    }

    pub fn awaited(&self, wait: &HostWait) -> &[Index] {
        slice(&self.awaited, &wait.awaited)
    }

    pub fn signature(&self, task: &Task) -> &Signature {
        &self.signatures[task.signature as usize]
    }

    pub fn lane(&self, task: &Task) -> Index {
        self.nodes[task.node as usize].lane
    }

    pub fn stream(&self, task: &Task) -> u64 {
        self.lanes[self.lane(task) as usize].stream
    }

    pub fn arguments(&self, task: &Task) -> impl Iterator<Item = &[u8]> {
        split_arguments(&self.signature(task).argument_sizes, slice(&self.arguments, &task.arguments))
    }

    /// A capture that is cut short can lack it.
    pub fn label(&self, task: &Task) -> Option<&Label> {
        self.labels.get(task.label? as usize)
    }

    pub fn argument_name(&self, task: &Task, argument: Option<u16>) -> Option<&str> {
        self.label(task)?.arguments.get(usize::from(argument?)).map(String::as_str).filter(|name| !name.is_empty())
    }

    pub fn uses(&self, task: &Task) -> &[Use] {
        slice(&self.uses, &task.uses)
    }

    pub fn reads(&self, of: &Use) -> &[Run] {
        slice(&self.runs, &of.reads)
    }

    pub fn writes(&self, of: &Use) -> &[Run] {
        slice(&self.runs, &of.writes)
    }

    /// An error is the number of the record at fault, of which the header is 0, and what is wrong with it.
    pub fn read(mut file: impl BufRead, accepts_partial: bool) -> Result<Self, (u64, String)> {
        let mut reader = Reader::default();
        let mut decoder = Decoder::default();
        let mut bytes = Vec::new();
        let mut number = 0;
        loop {
            let fail = |cause: String| (number, cause);
            bytes.clear();
            file.by_ref()
                .take(record::SIZE as u64)
                .read_to_end(&mut bytes)
                .map_err(|error: io::Error| fail(error.to_string()))?;
            if number == 0 {
                record::check_header(&bytes).map_err(fail)?;
            } else if reader.has_ended && !bytes.is_empty() {
                return Err(fail("it comes after the end of the capture".to_owned()));
            }
            let Some(record) = bytes.first_chunk() else { break };
            if number > 0
                && let Some(message) = decoder.take(record).map_err(fail)?
            {
                reader.take(message, &decoder.messages).map_err(fail)?;
            }
            number += 1;
        }
        if !reader.has_ended && !accepts_partial {
            let cause = "the file is cut short here, as when a process is killed or skips its exit handlers; \
                         `wavetank replay --partial` recovers the records before this one";
            return Err((number, cause.to_owned()));
        }
        reader.capture.is_partial = !reader.has_ended;
        reader.capture.settle_times();
        reader.capture.sort_buffers();
        Ok(reader.capture)
    }

    /// Puts buffers in the order of their allocation, which unlike that of their first use is the same in each run.
    fn sort_buffers(&mut self) {
        let ids: Vec<_> = self.buffers.iter().map(|buffer| buffer.id).collect();
        self.buffers.sort_unstable_by_key(|buffer| buffer.id);
        let places: Vec<_> =
            ids.iter().map(|&id| self.buffers.partition_point(|buffer| buffer.id < id) as Index).collect();
        self.uses.iter_mut().for_each(|each| each.buffer = places[each.buffer as usize]);
    }

    /// Gives each task a stretch of its lane, even if it never ran or was too quick for the clock.
    fn settle_times(&mut self) {
        let mut free_from = vec![self.process.began; self.lanes.len()];
        for task in &mut self.tasks {
            let free_from = &mut free_from[self.nodes[task.node as usize].lane as usize];
            task.start = task.start.max(*free_from);
            task.end = task.end.max(task.start.saturating_add(2));
            *free_from = task.end;
            task.cost = if self.measure == Measure::Time { task.end - task.start } else { task.cost.max(1) };
        }
    }
}

#[derive(Default)]
struct Reader {
    capture: Capture,
    has_begun: bool,
    has_ended: bool,
    lanes: HashMap<Lane, Index>,
    signatures: HashMap<Signature, Index>,
    buffers: HashMap<u64, Index>,
    /// Ends that overtook their submissions, in another queue.
    early: HashMap<u64, (Completion, Option<Weight>)>,
}

impl Reader {
    fn take(&mut self, message: Message, counted: &[u64]) -> Result<(), String> {
        let Capture { after, awaited, arguments, runs, .. } = &self.capture;
        if [after.len(), awaited.len(), arguments.len(), runs.len()].iter().any(|&length| length >= 1 << 31) {
            return Err("the capture is too large to replay".to_owned());
        }
        match (message, std::mem::replace(&mut self.has_begun, true)) {
            (Message::Begin(process), false) => self.capture.process = process,
            (Message::Begin(_), true) | (_, false) => return Err("a capture begins once, at its start".to_owned()),
            (Message::Event(Event::Submitted(submission)), _) => self.submit(submission)?,
            (Message::Event(Event::Finished(completion)), _) => self.finish(completion, None)?,
            (Message::Event(Event::Weighed(completion, weight)), _) => self.finish(completion, Some(weight))?,
            (Message::Event(Event::Label(label)), _) => self.capture.labels.push(label),
            (Message::Event(Event::Awaited(numbers)), _) => {
                let nodes = numbers.into_iter().map(|number| self.node(number)).collect::<Result<Vec<_>, _>>()?;
                let range = append(&mut self.capture.awaited, nodes);
                self.capture.waits.push(HostWait { nodes_by_then: self.capture.nodes.len() as Index, awaited: range });
            }
            (Message::End { mut messages, tasks }, _) => {
                // The count leaves out this message, which came through the first queue.
                if let Some(count) = messages.first_mut() {
                    *count = count.saturating_add(1);
                }
                let found = self.capture.nodes.len() as u64;
                if messages != counted {
                    return Err(format!("the queues took {messages:?} messages, but the file has {counted:?}"));
                } else if tasks != found {
                    return Err(format!("the device counted {tasks} tasks, but the file has {found}"));
                } else if let Some(number) = self.early.keys().min() {
                    return Err(format!("task {number} has an end, but was never submitted"));
                }
                self.has_ended = true;
            }
        }
        Ok(())
    }

    fn node(&self, number: u64) -> Result<Index, String> {
        let is_known = (1..=self.capture.nodes.len() as u64).contains(&number);
        is_known.then(|| number as Index - 1).ok_or_else(|| format!("it names task {number}, which is not before it"))
    }

    fn submit(&mut self, Submission { number, stream, branch, time, after, work }: Submission) -> Result<(), String> {
        let node = self.capture.nodes.len() as Index;
        if number != u64::from(node) + 1 {
            return Err(format!("it submits task {number}, where {} is due", node + 1));
        }
        let first = self.capture.after.len() as Index;
        for (number, wait) in after {
            let earlier = self.node(number)?;
            self.capture.after.push((earlier, wait));
        }
        let capture = &mut self.capture;
        let after = first..capture.after.len() as Index;
        let lane = *self
            .lanes
            .entry(Lane { stream, branch })
            .or_insert_with(|| append(&mut capture.lanes, [Lane { stream, branch }]).start);
        let task = work.map(|crate::Work { kind, name, grid, workgroup, argument_sizes, arguments }| {
            let entry = self.signatures.entry(Signature { kind, name, grid, workgroup, argument_sizes });
            let signature = *entry.or_insert_with_key(|new| append(&mut capture.signatures, [new.clone()]).start);
            let arguments = append(&mut capture.arguments, arguments);
            let status = Status::Unfinished;
            let task = Task {
                node,
                signature,
                status,
                submitted: time,
                start: time,
                end: time,
                cost: 0,
                label: None,
                arguments,
                uses: 0..0,
            };
            append(&mut capture.tasks, [task]).start
        });
        capture.nodes.push(Node { lane, task, after });
        self.early.remove(&number).map_or(Ok(()), |(completion, weight)| self.finish(completion, weight))
    }

    fn finish(&mut self, completion: Completion, weight: Option<Weight>) -> Result<(), String> {
        let number = completion.number;
        let twice = || format!("task {number} ends twice, or has no work to end");
        let Ok(node) = self.node(number) else {
            return self.early.insert(number, (completion, weight)).map_or(Ok(()), |_| Err(twice()));
        };
        let Capture { nodes, tasks, buffers, uses, runs, .. } = &mut self.capture;
        let index = nodes[node as usize].task.filter(|&task| tasks[task as usize].status == Status::Unfinished);
        let index = index.ok_or_else(twice)?;
        let first = uses.len();
        for access in completion.accesses {
            let touch = Touch::new(index, &access);
            let &Buffer { id, address, size, .. } = &access.buffer;
            let buffer = *self.buffers.entry(id).or_insert_with(|| append(buffers, [access.buffer.clone()]).start);
            let fits = address.checked_add(size).is_some() && buffers[buffer as usize] == access.buffer;
            if !(fits && access.reads.is_valid(size) && access.writes.is_valid(size)) {
                return Err(format!("task {number} has ranges that do not fit buffer {id}"));
            }
            let reads = append(runs, access.reads.0);
            let writes = append(runs, access.writes.0);
            uses.push(Use { buffer, touch, reads, writes });
        }
        uses[first..].sort_unstable_by_key(|each| buffers[each.buffer as usize].id);
        if uses[first..].windows(2).any(|pair| pair[0].buffer == pair[1].buffer) {
            return Err(format!("task {number} lists a buffer twice"));
        }
        let task = &mut tasks[index as usize];
        task.start = completion.start;
        task.end = completion.end;
        task.status = completion.status;
        task.uses = first as Index..uses.len() as Index;
        if let Some(Weight { cost, measure, label }) = weight {
            task.cost = cost;
            task.label = label;
            self.capture.measure = measure;
        }
        Ok(())
    }
}
