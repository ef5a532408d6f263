//! The addresses, mask and values of each load and store on a line. They are what can be shown of Triton's tensors.
//!
//! Some of the line's instructions may have run, and others are still to come. So the wave is watched from a little
//! before the present to a little after. An instruction ahead of it is shown as it will run, and any other as it last did.

use std::collections::BTreeMap;

use wavetank_engine::{Access, AccessKind, Grid, Space, Wave, lanes_of};
use wavetank_isa::{Flow, Unit};

use crate::{
    Result, Subject,
    code::is_same_line,
    history::{History, Moment, Probe},
    protocol::{Focus, Shown},
    subject::flat,
    values::{Number, Place, Scope, Style},
};

/// How many instructions of the launch are looked at on each side of the present.
const REACH: u64 = 2 << 20;

struct LaneAccess {
    lane: usize,
    address: u64,
    /// What is loaded or stored, or for an atomic what was there.
    bytes: Vec<u8>,
}

/// One run of an instruction.
struct Run {
    time: u64,
    lanes: Vec<LaneAccess>,
    kind: Option<AccessKind>,
}

struct Collector<'a> {
    subject: &'a Subject,
    thread: u64,
    now: u64,
    /// The instruction that the wave is at.
    here: u64,
    /// By address.
    runs: BTreeMap<u64, Option<Run>>,
    /// The one that is being collected.
    running: Option<u64>,
}

impl Collector<'_> {
    fn is_settled(&self, address: u64, run: &Option<Run>) -> bool {
        run.as_ref().is_some_and(|run| run.time >= self.now || address < self.here)
    }
}

impl Probe for Collector<'_> {
    fn halts(&mut self, moment: &Moment) -> bool {
        self.running = None;
        let address = moment.site.address;
        let is_ahead = moment.time >= self.now;
        if moment.thread != self.thread {
            return false;
        }
        if is_ahead && self.runs.iter().all(|(&address, run)| self.is_settled(address, run)) {
            return true;
        }
        if self.runs.get(&address).is_some_and(|run| !is_ahead || !self.is_settled(address, run)) {
            self.runs.insert(address, Some(Run { time: moment.time, lanes: Vec::new(), kind: None }));
            self.running = Some(address);
        }
        is_ahead && moment.site.inst.opcode().flow() == Some(Flow::End)
    }

    fn access(&mut self, _time: u64, wave: &Wave, access: &Access) {
        let Some(Some(run)) = self.running.and_then(|address| self.runs.get_mut(&address)) else { return };
        run.kind.get_or_insert(access.kind);
        for lane in lanes_of(access.lanes) {
            let address = flat(access.space, access.address(lane));
            let scope = Scope::new(self.subject, wave, self.here, access.lds).in_lane(lane);
            let bytes = match access.kind {
                AccessKind::Store => access.stored(lane).into_iter().take(access.size as usize).collect(),
                _ => scope.read(&Place::Memory(address), access.size.into()).unwrap_or_default(),
            };
            run.lanes.push(LaneAccess { lane, address, bytes });
        }
    }
}

fn shown_lane(subject: &Subject, access: &LaneAccess, style: Style) -> Shown {
    let (name, number) = subject.describe(access.address);
    let fits = |number: &Number| (8 * access.bytes.len() as u32).is_multiple_of(number.bits());
    let number = number.filter(fits).unwrap_or(Number::Bits(8 * access.bytes.len().clamp(1, 4) as u32));
    let values: Vec<_> = access.bytes.chunks(number.bytes() as usize).map(|bytes| style.show(number, bytes)).collect();
    let value = match values.len() {
        0 => "<not within an allocation>".to_owned(),
        1 => values.concat(),
        _ => format!("{{{}}}", values.join(", ")),
    };
    let is_global = crate::subject::resolve(access.address).0 == Space::Global;
    let address =
        if is_global && !name.starts_with("0x") { format!(" at {:#x}", access.address) } else { String::new() };
    Shown { name: format!("lane {}", access.lane), value: format!("{name}{address} = {value}"), ..Shown::default() }
}

fn shown_run(subject: &Subject, address: u64, run: &Run, now: u64, style: Style) -> Shown {
    let mask = run.lanes.iter().fold(0u64, |mask, access| mask | 1 << access.lane);
    let when = if run.time < now { "has run" } else { "is to come" };
    let is_scalar =
        subject.program.kernel.instruction_at(address).is_ok_and(|inst| inst.opcode().unit() == Unit::ScalarMemory);
    let value = match run.kind {
        None => format!("{when}, with every lane masked"),
        Some(kind) if is_scalar => format!("{kind} for the whole wave, {when}"),
        Some(kind) => format!("{kind} in {} lanes, mask {mask:#x}, {when}", mask.count_ones()),
    };
    let parts = run.lanes.iter().map(|access| shown_lane(subject, access, style)).collect();
    Shown { name: subject.program.listed(address).text, value, parts, ..Shown::default() }
}

/// The memory instructions on the line of the scope's frame, or if it has none, its own.
fn instructions_on_line(scope: &Scope) -> Result<Vec<u64>> {
    let frame = scope.own_frame()?;
    let (instructions, _) = scope.subject.program.around(frame.address).unwrap_or_default();
    let accesses = instructions.iter().filter(|own| own.inst.is_some_and(|inst| inst.opcode().access().is_some()));
    let on_line = accesses.filter(|own| match frame.source {
        Some(line) => own.lines.iter().any(|source| is_same_line(source, line)),
        None => own.address == frame.address,
    });
    Ok(on_line.map(|own| own.address).collect())
}

pub(crate) fn accesses(
    history: &mut History,
    grid: &Grid,
    subject: &Subject,
    focus: Focus,
    style: Style,
) -> Result<Vec<Shown>> {
    let look = |scope: &Scope| Ok((scope.thread()?, scope.own_frame()?.address, instructions_on_line(scope)?));
    let (thread, here, addresses) = subject.with_scope(grid, focus, look)?;
    let now = history.time();
    let runs = addresses.into_iter().map(|address| (address, None)).collect();
    let mut collector = Collector { subject, thread, now, here, runs, running: None };
    history.peek(grid, now.saturating_sub(REACH), now + REACH, &mut collector);
    let reads_arguments = |run: &Run| run.lanes.first().is_some_and(|first| subject.is_argument(first.address));
    let runs = collector.runs.iter().filter_map(|(&address, run)| Some((address, run.as_ref()?)));
    Ok(runs
        .filter(|(_, run)| !reads_arguments(run))
        .map(|(address, run)| shown_run(subject, address, run, now, style))
        .collect())
}
