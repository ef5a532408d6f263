//! Who wrote a value. Copies are followed, through memory and between lanes and waves, to the instruction that computed it.

use rustc_hash::FxHashMap;
use wavetank_engine::{Access, AccessKind, Grid, Position, Space, Wave, lanes_of};
use wavetank_isa::{Inst, Register, Role, Shuffle, Unit};
use wavetank_num::Format;

use super::inputs::{self, Cell, Input, Lead};
use crate::{
    Result, Subject,
    history::{History, Moment, Probe},
    protocol::Source,
    subject::resolve,
    values::{Number, Scope, is_vector},
};

const MOST_COPIES: usize = 24;

/// An instruction that has written a value.
struct Write {
    time: u64,
    position: Position,
    /// Unless the scalar unit ran it.
    lane: Option<usize>,
    inst: Inst,
    inputs: Vec<Input>,
}

/// Finds the last write to a lead's cell.
struct LastWrite<'a> {
    subject: &'a Subject,
    lead: &'a Lead,
    found: Option<Write>,
    /// The cell's workgroup has started, so nothing earlier can have written it.
    has_started: bool,
    /// The time of the wave's last write to a register that M0 chooses.
    indexed_write: Option<u64>,
    /// The instruction that is running.
    running: Option<(u64, Inst)>,
    /// For each site, the part of its instruction that writes the cell, if it is a register.
    writers: FxHashMap<u32, Option<Inst>>,
    /// What the running instruction has read to write it to another memory, by lane and offset.
    in_transit: Vec<(usize, u64, Lead)>,
}

impl LastWrite<'_> {
    fn is_private(&self) -> bool {
        !matches!(self.lead.cell, Cell::Memory(address) if resolve(address).0 == Space::Global)
    }

    /// Whether `inst` changes the lead's lane of `register`.
    fn reaches_lane(&self, scope: &Scope, inst: &Inst, register: Register, exec: u64) -> bool {
        let lane = self.lead.lane;
        let is_active = exec >> lane & 1 != 0;
        let is_destination =
            || inputs::written_operand(inst, register).is_some_and(|(role, _)| role == Some(Role::Dst));
        match inst.opcode().shuffle() {
            _ if !is_vector(register) || inst.opcode().unit() == Unit::Matrix => true,
            Some(Shuffle::Write) => {
                inputs::operand_value(scope, inst, Role::Src1, 0) as usize % self.subject.lanes() == lane
            }
            Some(Shuffle::SwapRows) => is_active && (lane & 16 != 0) == is_destination(),
            Some(Shuffle::SwapHalves) => is_active && (lane & 32 != 0) == is_destination(),
            _ => is_active,
        }
    }

    fn write(&self, time: u64, wave: &Wave, lane: usize, inputs: Vec<Input>) -> Option<Write> {
        let (address, inst) = self.running?;
        let lane = (!inst.opcode().unit().is_scalar()).then_some(lane);
        Some(Write { time, position: Position { address, ..wave.position() }, lane, inst, inputs })
    }

    fn look_at_store(&mut self, time: u64, wave: &Wave, access: &Access, cell: u64) -> Option<()> {
        let (address, inst) = self.running?;
        let (space, byte) = resolve(cell);
        let thread = self.subject.thread_of(wave.position());
        let scope = Scope::new(self.subject, wave, address, access.lds);
        let owners_lanes = match space {
            Space::Global => u64::MAX,
            Space::Lds => (self.subject.workgroup_of(thread) == self.subject.workgroup_of(self.lead.thread?))
                .then_some(u64::MAX)?,
            Space::Scratch => (self.lead.thread == Some(thread)).then_some(1 << self.lead.lane)?,
        };
        if access.kind == AccessKind::Load {
            if inst.goes_through_lds() && access.space != space {
                self.in_transit = inputs::copied_inputs(&scope, time, access);
            }
            return None;
        }
        let offset_in = |lane: usize| byte.wrapping_sub(access.address(lane));
        let covers = |&lane: &usize| access.space == space && offset_in(lane) < access.size.into();
        let lane = lanes_of(access.lanes & owners_lanes).filter(covers).last()?;
        let scope = scope.in_lane(lane % self.subject.lanes());
        let mut inputs = inputs::stored_inputs(&scope, time, &inst, access, offset_in(lane));
        let is_source = |(own, offset, lead): &&(usize, u64, Lead)| {
            lead.time == time && *own == lane && *offset == offset_in(lane) / 4 * 4
        };
        let source = self.in_transit.iter().find(is_source);
        inputs.splice(0..0, source.map(|(.., lead)| Input::copied(lead.clone())));
        self.found = self.write(time, wave, lane, inputs);
        Some(())
    }

    fn look_at_load(&mut self, time: u64, wave: &Wave, access: &Access, register: Register) -> Option<()> {
        let write = self.found.as_mut().filter(|write| write.time == time)?;
        let scope = Scope::new(self.subject, wave, write.position.address, access.lds).in_lane(self.lead.lane);
        write.inputs.insert(0, inputs::loaded_input(&scope, time, &write.inst, register, access)?);
        Some(())
    }
}

impl Probe for LastWrite<'_> {
    fn start(&mut self, workgroup: u64) {
        self.has_started |=
            self.is_private() && self.lead.thread.is_some_and(|thread| self.subject.workgroup_of(thread) == workgroup);
    }

    fn halts(&mut self, moment: &Moment) -> bool {
        let Moment { time, wave, site, lds, .. } = *moment;
        self.running = Some((site.address, site.inst));
        let Cell::Register(register) = self.lead.cell else { return false };
        if self.lead.thread != Some(moment.thread) {
            return false;
        }
        if site.indexes_gprs || site.inst.opcode().arithmetic().is_some_and(|facts| facts.indexed.is_some()) {
            self.indexed_write = self.indexed_write.max(Some(time));
        }
        let halves = site.inst.dual().unwrap_or([site.inst; 2]);
        let writer = || halves.into_iter().find(|half| inputs::written_operand(half, register).is_some());
        let Some(inst) = *self.writers.entry(site.id).or_insert_with(writer) else { return false };
        let scope = Scope::new(self.subject, wave, site.address, lds).in_lane(self.lead.lane);
        if self.reaches_lane(&scope, &inst, register, wave.exec()) {
            self.found =
                self.write(time, wave, self.lead.lane, inputs::register_inputs(&scope, time, &inst, Some(register)));
        }
        false
    }

    fn access(&mut self, time: u64, wave: &Wave, access: &Access) {
        match self.lead.cell {
            Cell::Memory(address) => self.look_at_store(time, wave, access, address),
            Cell::Register(register) => self.look_at_load(time, wave, access, register),
        };
    }
}

/// A lead's value. Bits of no known type also show what they would be as the type of what they became.
fn value_of(lead: &Lead, later_type: Option<Number>) -> String {
    let fits = |number: &Number| (8 * lead.bytes.len() as u32).is_multiple_of(number.bits());
    if let Some(number) = lead.number.or(later_type).filter(fits) {
        return number.show_all(&lead.bytes);
    }
    let width = if lead.bytes.len() == 8 { 64 } else { 8 * lead.bytes.len().min(4) as u32 };
    let bits = Number::Bits(width).show_all(&lead.bytes);
    // Such an exponent is far more likely a float's than an integer's.
    let float = Number::Float(Format::F32);
    let is_likely_float = lead.bytes.len() == 4 && (1e-20..1e20).contains(&float.decode(&lead.bytes).as_float().abs());
    if is_likely_float { format!("{bits} ({})", float.show_all(&lead.bytes)) } else { bits }
}

fn describe(subject: &Subject, write: &Write) -> Vec<String> {
    let Position { workgroup: [x, y, z], wave, address } = write.position;
    let listed = subject.program.listed(address);
    let source = subject.program.nearest_with_line(address).and_then(|instruction| instruction.lines.first());
    let place = source.map_or_else(|| format!("{}+{:#x}", listed.function, listed.offset), Source::short);
    let lane = write.lane.map(|lane| format!(", lane {lane}")).unwrap_or_default();
    let thread = subject.thread_of(write.position);
    vec![
        format!("  written by `{}` at {place}", write.inst),
        format!("    in workgroup ({x}, {y}, {z}), wave {wave}{lane} (thread {thread}), as instruction {}", write.time),
    ]
}

/// Why there is no write.
fn describe_absence(history: &History, probe: &LastWrite) -> &'static str {
    match probe.lead.cell {
        _ if !probe.has_started && history.first_time() > 0 => "  written before the history begins",
        Cell::Register(_) => "  not written since its wave started",
        Cell::Memory(_) if probe.is_private() => "  not written since its workgroup started",
        Cell::Memory(_) => "  not written in this launch",
    }
}

/// The story of `first`. The inputs that it numbers are added to `numbered`. The launch is left at some earlier time.
pub(crate) fn origin(
    history: &mut History,
    grid: &Grid,
    subject: &Subject,
    first: Lead,
    numbered: &mut Vec<Lead>,
    may_go_on: &dyn Fn() -> Result<()>,
) -> Result<Vec<String>> {
    let mut lines = vec![format!("{} = {}", first.name, value_of(&first, None))];
    let mut lead = first;
    for copies in 1.. {
        let mut probe = LastWrite {
            subject,
            lead: &lead,
            found: None,
            has_started: false,
            indexed_write: None,
            running: None,
            writers: FxHashMap::default(),
            in_transit: Vec::new(),
        };
        let is_done = |probe: &LastWrite| may_go_on().map(|()| probe.found.is_some() || probe.has_started);
        history.search_back(grid, lead.time, 0, &mut probe, is_done)?;
        if probe.indexed_write > probe.found.as_ref().map(|write| write.time) {
            lines.push("  a later instruction, whose registers M0 chooses, may have changed it".to_owned());
        }
        let Some(write) = probe.found.take() else {
            lines.push(describe_absence(history, &probe).to_owned());
            break;
        };
        lines.extend(describe(subject, &write));
        let next = write.inputs.iter().position(|input| input.is_copied).filter(|_| copies < MOST_COPIES);
        let in_lane = |input: &Lead| match input.cell {
            Cell::Register(register) if is_vector(register) && Some(input.lane) != write.lane => {
                format!(" in lane {}", input.lane)
            }
            _ => String::new(),
        };
        // Where a stack's variable or a spill is says nothing about its value.
        let is_in_scratch = |cell| matches!(cell, Cell::Memory(address) if resolve(address).0 == Space::Scratch);
        let uses_stack =
            next.is_some_and(|index| is_in_scratch(lead.cell) || is_in_scratch(write.inputs[index].lead.cell));
        let others = write.inputs.iter().enumerate().filter(|(index, _)| Some(*index) != next && !uses_stack);
        for (_, Input { lead: input, is_address, .. }) in others {
            numbered.push(input.clone());
            let role = if *is_address { "  (in the address)" } else { "" };
            lines.push(format!(
                "    #{}  {}{} = {}{role}",
                numbered.len(),
                input.name,
                in_lane(input),
                value_of(input, None)
            ));
        }
        if write.inst.opcode().is_load() && next.is_none() && copies < MOST_COPIES {
            lines.push("    its address was out of its buffer's range, which gives zero".to_owned());
        }
        let Some(Input { lead: source, .. }) = next.map(|index| &write.inputs[index]) else { break };
        lines.push(format!("from {}{} = {}", source.name, in_lane(source), value_of(source, lead.number)));
        lead = Lead { number: source.number.or(lead.number), ..source.clone() };
    }
    Ok(lines)
}
