//! Keeping a virtual register elsewhere between its uses.
//!
//! Each use gets a short-lived register of its own. A vector value is saved and restored under the EXEC of the
//! instruction that uses it, so that the place where it is kept has the same lanes as the register would have had.

use rustc_hash::FxHashMap;
use wavetank_isa::{Direction, Opcode, Role, Special, Value};

use crate::{
    Error, Result,
    flow::Liveness,
    ir::{Arg, Class, Function, Op, Span, Spill, Unit, Use, Virtual, Virtuals},
    passes::entry,
};

/// Where one dword is kept.
#[derive(Clone, Copy)]
enum Place {
    Lane(Arg, u32),
    Agpr(Arg),
    Scratch(u32),
}

/// What is handed out over all the rounds of one allocation.
#[derive(Default)]
pub(super) struct Spiller {
    /// A vector register, and its next free lane.
    lanes: Option<(Arg, u32)>,
    /// The next free byte of scratch.
    scratch: Option<u32>,
}

fn resident(virtuals: &mut Virtuals, class: Class, width: u32) -> Arg {
    let span = virtuals.add(Virtual { resident: true, ..Virtual::new(class, width) });
    Arg::registers(span, virtuals)
}

impl Spiller {
    /// Spills the virtual registers with these indices. Up to `agpr_room` dwords go to accumulation registers.
    pub fn spill(
        &mut self,
        function: &mut Function,
        liveness: &Liveness,
        victims: &[usize],
        mut agpr_room: u32,
    ) -> Result {
        let mut places = FxHashMap::default();
        let mut records = Vec::new();
        for &index in victims {
            let (span, Virtual { class, width, resident: false, .. }) =
                (function.virtuals.span(index), &function.virtuals.list[index])
            else {
                continue;
            };
            let class = *class;
            let width = *width;
            let to = if class == Class::Sgpr {
                "lanes"
            } else if width <= agpr_room {
                "agprs"
            } else {
                "scratch"
            };
            agpr_room -= if to == "agprs" { width } else { 0 };
            for unit in span.units() {
                let place = match to {
                    "lanes" => self.next_lane(function),
                    "agprs" => Place::Agpr(function.virtuals.temporary(Class::Agpr, 1)),
                    _ => Place::Scratch(self.scratch.unwrap_or(0)),
                };
                self.scratch = if to == "scratch" { Some(self.scratch.unwrap_or(0) + 4) } else { self.scratch };
                places.insert(unit, place);
            }
            let name = function.virtuals.describe(span.first);
            records.push(Spill { name: name.trim_end_matches("[0]").to_owned(), class, width, to: to.to_owned() });
        }
        let Some(kernel) = &mut function.kernel else { return Ok(()) };
        let is_first_scratch = self.scratch.is_some() && kernel.spills.iter().all(|spill| spill.to != "scratch");
        kernel.spills.append(&mut records);
        if is_first_scratch {
            let base = kernel.descriptor.private_segment_size.min(1 << 30).next_multiple_of(4);
            places.values_mut().for_each(|place| {
                if let Place::Scratch(offset) = place {
                    *offset += base
                }
            });
            self.scratch = self.scratch.map(|next| next + base);
        }
        kernel.descriptor.private_segment_size = self.scratch.unwrap_or(kernel.descriptor.private_segment_size);
        function.rewrite(|block, index, op, virtuals, out| {
            let has_all_lanes = liveness.masks.is_within(liveness.all_lanes, liveness.masks.before(block, index));
            rewrite(op, &places, has_all_lanes, virtuals, out)
        })?;
        if is_first_scratch {
            entry::enable_scratch(function)?;
        }
        Ok(())
    }

    fn next_lane(&mut self, function: &mut Function) -> Place {
        let open = self.lanes.filter(|&(_, taken)| taken < function.wave.lanes());
        let (holder, lane) = open.unwrap_or_else(|| (resident(&mut function.virtuals, Class::Vgpr, 1), 0));
        self.lanes = Some((holder, lane + 1));
        Place::Lane(holder, lane)
    }
}

fn rewrite(
    mut op: Op,
    places: &FxHashMap<Unit, Place>,
    has_all_lanes: bool,
    virtuals: &mut Virtuals,
    out: &mut Vec<Op>,
) -> Result {
    if !op.virtual_units().any(|unit| places.contains_key(&unit)) {
        out.push(op);
        return Ok(());
    }
    let mut uses: Vec<Use> = Vec::new();
    op.uses(|used| uses.extend(places.contains_key(&used.span.first).then_some(used)));
    uses.sort_by_key(|used| (used.span.first, std::cmp::Reverse(used.span.count)));
    let mut stores = Vec::new();
    let mut rest = &uses[..];
    while let Some(first) = rest.first() {
        // Operands that overlap must go on overlapping.
        let mut hull = first.span;
        let sharers = rest.iter().take_while(|used| {
            let overlaps = used.span.overlaps(hull);
            hull.count =
                if overlaps { hull.count.max(used.span.first.0 + used.span.count - hull.first.0) } else { hull.count };
            overlaps
        });
        let group;
        (group, rest) = rest.split_at(sharers.count());
        let class = virtuals.of(hull.first).class;
        let temporary = resident(virtuals, class, hull.count);
        let mut loaded = None;
        for used in group {
            let part = temporary.part(used.span.first.0 - hull.first.0, used.span.count);
            op.set_virtual(used.role.unwrap_or(Role::Dst), part.unit.unwrap_or(used.span.first));
            let ignores_exec = op.picks_lane() || !has_all_lanes;
            let is_whole_wave = class != Class::Sgpr && op.crosses_lanes() && ignores_exec;
            let mut transfer = |is_store, is_whole_wave| {
                Transfer { op: &op, places, is_store }.ops(used.span, part, is_whole_wave, virtuals)
            };
            if used.reads && loaded.replace(used.span) != Some(used.span) {
                out.extend(transfer(false, is_whole_wave)?);
            }
            if used.writes {
                stores.extend(transfer(true, is_whole_wave && (used.reads || op.opcode().mfma().is_some()))?);
            }
        }
    }
    out.push(op);
    out.append(&mut stores);
    Ok(())
}

/// Saving or restoring for one instruction.
struct Transfer<'a> {
    op: &'a Op,
    places: &'a FxHashMap<Unit, Place>,
    is_store: bool,
}

impl Transfer<'_> {
    fn ops(&self, span: Span, registers: Arg, is_whole_wave: bool, virtuals: &mut Virtuals) -> Result<Vec<Op>> {
        let op = self.op;
        let mut ops = Vec::new();
        let mut done = 0;
        while done < span.count {
            let place = *self
                .places
                .get(&span.first.plus(done))
                .ok_or_else(|| Error::at(op.origin, "a spilled register has no place"))?;
            let count = if matches!(place, Place::Scratch(_)) { (span.count - done).min(4) } else { 1 };
            let part = registers.part(done, count);
            match place {
                Place::Lane(holder, lane) if self.is_store => {
                    ops.push(op.expand(Opcode::VWritelaneB32, &format!("%0, %1, {lane}"), &[holder, part])?)
                }
                Place::Lane(holder, lane) => {
                    ops.push(op.expand(Opcode::VReadlaneB32, &format!("%0, %1, {lane}"), &[part, holder])?)
                }
                Place::Agpr(agpr) => {
                    ops.push(if self.is_store { op.build_move(agpr, part) } else { op.build_move(part, agpr) }?)
                }
                Place::Scratch(offset) => self.scratch(part, offset, virtuals, &mut ops)?,
            }
            done += count;
        }
        if is_whole_wave {
            let width = op.inst().wave().lanes() / 32;
            let exec = Arg::value(Value::Special(Special::ExecLo), width);
            let saved = resident(virtuals, Class::Sgpr, width);
            ops.splice(0..0, [op.build_move(saved, exec)?, op.build_move(exec, Arg::value(Value::Int(-1), width))?]);
            ops.push(op.build_move(exec, saved)?);
        }
        Ok(ops)
    }

    fn scratch(&self, registers: Arg, mut offset: u32, virtuals: &mut Virtuals, ops: &mut Vec<Op>) -> Result {
        let info = self.op.inst().target().info();
        let mut base = None;
        // Where hardware does not set scratch up, an access must have a register for its address.
        if offset > info.scratch_offset_limit || !info.architected_scratch {
            let register = resident(virtuals, Class::Sgpr, 1);
            ops.push(self.op.build_move(register, Arg::number(offset as i32))?);
            base = Some(register);
            offset = 0;
        }
        let direction = if self.is_store { Direction::Store } else { Direction::Load };
        ops.push(self.op.build_scratch_access(direction, registers, base, offset)?);
        Ok(())
    }
}
