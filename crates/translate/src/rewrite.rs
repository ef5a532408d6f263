//! Replacing every instruction of one function.

use std::fmt::Write;

use wavetank_backend::{
    Error, Problem, Result,
    flow::Liveness,
    ir::{Arg, Block, Class, Function, Kind, Op, RegisterSet, Span, SymbolId, Unit},
};
use wavetank_isa::{Field, Opcode, Role};

use crate::{
    emitter::{Emitter, Item},
    entry,
    mode::{self, Mode},
    operands::{M0, imm, is_scalar},
    rdna, rules,
    scope::{SKIP_FLAG, Scope},
    temporaries::{self, Surroundings},
    virtual_lds::Reach,
    waits::RecentAccesses,
};

/// Labels that a rewrite makes are numbered from here, until the module gives them symbols.
pub(crate) const FIRST_LABEL: u32 = 1 << 31;
const SCC: Span = Span::new(Unit::SCC, 1);
/// An error lists this many instructions of one function.
const MOST_REFUSALS: usize = 20;

/// One function to translate.
pub(crate) struct Task<'a> {
    pub function: &'a Function,
    pub scope: &'a Scope,
    pub lds: Reach,
    /// The mode at the start of each block.
    pub modes: &'a [Mode],
    pub mode_after_calls: Option<Mode>,
    pub explains: bool,
    /// It stands in for a kernel whose LDS the host lacks.
    pub is_stub: bool,
}

pub(crate) struct Rewritten {
    pub function: Function,
    pub labels: u32,
    /// The most vector registers that it saves at a time.
    pub spills: u32,
    pub regroups: bool,
    pub explanation: String,
}

/// Liveness, worked out only if some replacement asks for it.
struct Live<'f> {
    function: &'f Function,
    liveness: Option<Liveness>,
    /// What is live before the instruction at `at`.
    set: RegisterSet,
    at: Option<(usize, usize)>,
}

impl Live<'_> {
    /// What the instruction needs left alone, and whether SCC is live before and after it. Calls go forward only.
    fn around(&mut self, block: usize, index: usize) -> Result<(RegisterSet, [bool; 2])> {
        let liveness = match &mut self.liveness {
            Some(liveness) => liveness,
            empty => empty.insert(Liveness::of(self.function, &self.function.cfg()?)),
        };
        let done = self.at.filter(|&(current, _)| current == block).map(|(_, done)| done).unwrap_or_else(|| {
            self.set = liveness.live_in(block).iter().copied().collect();
            0
        });
        for access in (done..index).flat_map(|earlier| liveness.accesses(block, earlier)) {
            self.set.set(access.unit, access.live_after);
        }
        self.at = Some((block, index));
        let mut busy = self.set;
        let own = liveness.accesses(block, index);
        let scc = self.set.contains(Unit::SCC);
        busy.add_all(&self.function.pinned);
        busy.extend(own.iter().map(|access| access.unit));
        Ok((busy, [scc, own.iter().find(|access| access.unit == Unit::SCC).map_or(scc, |access| access.live_after)]))
    }
}

/// The new blocks.
#[derive(Default)]
struct Output(Vec<Block>);

impl Output {
    fn open(&mut self, is_label: bool) -> &mut Block {
        let last = self.0.last().and_then(|block| block.ops.last());
        if last.is_some_and(|op| is_label || op.kind().ends_block()) {
            self.0.push(Block::default());
        }
        self.0.last_mut().expect("a block has been started")
    }

    fn take(&mut self, e: &mut Emitter) {
        for item in e.items.drain(..) {
            match item {
                Item::Op(op) => self.open(false).ops.push(op),
                Item::Branch(op, label) => self.open(false).ops.push(op.with_target(SymbolId(FIRST_LABEL + label.0))),
                Item::Label(label) => self.open(true).labels.push(SymbolId(FIRST_LABEL + label.0)),
                Item::Saves | Item::Restores => {}
            }
        }
    }
}

fn ops(items: &[Item]) -> impl Iterator<Item = &Op> {
    items.iter().filter_map(|item| if let Item::Op(op) = item { Some(op) } else { None })
}

/// Puts what `write` writes at `position`.
fn insert<T>(e: &mut Emitter, position: usize, write: impl FnOnce(&mut Emitter) -> T) -> T {
    let rest = e.items.split_off(position);
    let result = write(e);
    e.items.extend(rest);
    result
}

fn save_scc(e: &mut Emitter) -> Arg {
    e.scalar(Opcode::SCselectB32, &[imm(1), imm(0)])
}

/// Saves SCC and M0 around the items, if these change them and `op` does not.
fn keep_implicit_state(e: &mut Emitter, op: &Op, scc_is_live: bool) {
    let is_lost = |e: &Emitter, state| {
        !op.writes(state)
            && ops(&e.items)
                .any(|emitted| matches!(emitted.kind(), Kind::Scalar | Kind::Effect) && emitted.writes(state))
    };
    if is_lost(e, Span::new(Unit::M0, 1)) {
        let saved = insert(e, 0, |e| e.scalar(Opcode::SMovB32, &[M0]));
        e.copy(M0, saved);
    }
    if scc_is_live && is_lost(e, SCC) {
        let saved = insert(e, 0, save_scc);
        e.compare(Opcode::SCmpLgU32, saved, imm(0));
    }
}

/// Keeps the modes that govern vector instructions away from the items, and skips them all where VSKIP would.
fn leave_vector_modes(e: &mut Emitter, op: &Op, scc_is_live: bool) {
    if e.mode.may_have(mode::INDEXES) && e.host.has(Opcode::SSetGprIdxOn) {
        match (e.mode.bit(mode::INDEXES), e.mode.field(mode::INDEXED_OPERANDS, 4)) {
            (Some(true), Some(operands)) if !op.opcode().unit().is_vector_alu() => {
                insert(e, 0, |e| e.native(Opcode::SSetGprIdxOff, None, &[], &[]));
                e.native(Opcode::SSetGprIdxOn, None, &[(Role::Src0, M0)], &[(Field::Simm16, operands as i32)]);
            }
            _ => e.refuse("it must be expanded, and its registers may be indexed"),
        }
    }
    if !e.mode.may_have(mode::SKIPS) {
        return;
    } else if is_scalar(op) {
        // Only RDNA expands scalar instructions, and it has no such mode.
        return;
    } else if op.reads(SCC) {
        e.refuse("it reads SCC, and may be skipped");
    }
    let end = e.label();
    let saved = insert(e, 0, |e| {
        let saved = scc_is_live.then(|| save_scc(e));
        let has_mode = e.host.has(Opcode::SSetvskip);
        let flag = if has_mode { e.sgprs(1) } else { e.fixed_sgprs(SKIP_FLAG, 1) };
        if has_mode {
            e.native(Opcode::SGetregB32, None, &[(Role::Dst, flag)], &[mode::field_immediate(mode::SKIPS, 1)]);
        }
        e.compare(Opcode::SCmpLgU32, flag, imm(0));
        e.branch(Opcode::SCbranchScc1, end);
        saved
    });
    e.place(end);
    saved.into_iter().for_each(|saved| e.compare(Opcode::SCmpLgU32, saved, imm(0)));
}

/// Whether the items can stand as they are, whatever is live.
fn is_self_contained(e: &Emitter, op: &Op) -> bool {
    let is_skipped_here = e.mode.may_have(mode::SKIPS) && !e.host.has(Opcode::SSetvskip) && !is_scalar(op);
    let is_alone = match &e.items[..] {
        [] => return true,
        [Item::Op(only)] => only.kind() == op.kind() && only.opcode() == op.opcode(),
        items => op.kind() == Kind::Wait && ops(items).all(|emitted| emitted.kind() == Kind::Wait),
    };
    let is_modal = e.mode.may_have(mode::SKIPS) || e.mode.may_have(mode::INDEXES);
    e.virtuals.list.is_empty()
        && !is_skipped_here
        && (is_alone
            || !is_modal && ops(&e.items).all(|emitted| !matches!(emitted.kind(), Kind::Scalar | Kind::Effect)))
}

fn explain(text: &mut String, op: &Op, items: &[Item]) {
    let before = op.inst().to_string();
    let lines: Vec<String> = items
        .iter()
        .filter_map(|item| match item {
            Item::Op(op) => Some(op.inst().to_string()),
            Item::Branch(op, label) => Some(format!("{} .L{}", op.name(), label.0)),
            Item::Label(label) => Some(format!(".L{}:", label.0)),
            Item::Saves | Item::Restores => None,
        })
        .collect();
    if lines != [before.as_str()] {
        let mut head = format!("{:8x}  {before}", op.origin.line);
        for line in lines.iter().map(String::as_str).chain(lines.is_empty().then_some("(nothing)")) {
            let _ = writeln!(text, "{:72} | {line}", std::mem::take(&mut head));
        }
    }
}

impl Task<'_> {
    pub fn run(&self) -> Result<Rewritten> {
        let function = self.function;
        let mut e = Emitter::new(self.scope, self.lds);
        let mut new = function.without_code();
        let mut live = Live { function, liveness: None, set: RegisterSet::default(), at: None };
        let mut output = Output::default();
        let mut problems = Vec::new();
        let mut explanation = String::new();
        let mut spills = 0;
        let own = function.kernel.is_none().then(|| function.physical_registers().1);
        // What guards an indexed register cannot be worked out again.
        let keeps_padding =
            e.host.has(Opcode::SSetGprIdxOn) && function.ops().any(|op| op.opcode() == Opcode::SSetGprIdxOn);
        let mut recent = RecentAccesses::default();
        for (number, block) in function.blocks.iter().enumerate() {
            let ops = Vec::with_capacity(block.ops.len());
            output.0.push(Block { labels: block.labels.clone(), ops, tail: Vec::new() });
            if number == 0 && function.kernel.is_some() {
                e.begin(&function.first_op()?, self.modes[0]);
                entry::rebuild(&mut e, &mut new, self.is_stub);
                if let Some(reason) = e.refusal.take() {
                    return Err(Error::at(function.origin, reason));
                }
                output.take(&mut e);
                if self.is_stub {
                    break;
                }
            }
            let mut mode = self.modes[number];
            recent.forget();
            for (index, op) in block.ops.iter().enumerate() {
                e.begin(op, mode);
                match op.kind() {
                    Kind::Padding if !keeps_padding => continue,
                    Kind::Wait => recent.wait(&mut e, op),
                    _ if e.reencodes() => rdna::lower_guest(&mut e, op),
                    _ => rules::lower(&mut e, op),
                }
                mode.pass(op, self.mode_after_calls);
                recent.pass(&e, op);
                if e.refusal.is_none() && !is_self_contained(&e, op) {
                    let (busy, scc) = live.around(number, index)?;
                    keep_implicit_state(&mut e, op, scc[1]);
                    insert(&mut e, 0, |e| e.mark(Item::Saves));
                    e.mark(Item::Restores);
                    leave_vector_modes(&mut e, op, scc[1]);
                    // A device function must leave alone what it never wrote, since its callers may know that.
                    let is_free = |class: Class, number| {
                        let unit = self.scope.guest_unit(class, number);
                        unit.is_none_or(|unit| !busy.contains(unit) && own.is_none_or(|own| own.contains(unit)))
                    };
                    spills = spills.max(temporaries::assign(&mut e, &Surroundings { is_free: &is_free, scc }));
                }
                if let Some(reason) = e.refusal.take() {
                    let message = format!("cannot translate `{}` for {}: {reason}", op.inst(), e.host);
                    problems
                        .extend((problems.len() < MOST_REFUSALS).then_some(Problem { at: Some(op.origin), message }));
                    continue;
                }
                if self.explains {
                    explain(&mut explanation, op, &e.items);
                }
                if keeps_padding && op.opcode() == Opcode::SSetGprIdxOn {
                    // The longest that a matrix instruction takes to write its result.
                    insert(&mut e, 0, |e| {
                        for states in ["15", "3"] {
                            e.native_text(Opcode::SNop, states);
                        }
                    });
                }
                output.take(&mut e);
            }
            output.0.last_mut().into_iter().for_each(|last| last.tail.clone_from(&block.tail));
        }
        Error::unless_empty(problems)?;
        new.blocks = output.0;
        new.target = e.host;
        if self.is_stub {
            new.pinned = Default::default();
            new.taken_labels = Default::default();
        } else if e.reencodes() {
            let is_pinned =
                |class, number| self.scope.guest_unit(class, number).is_some_and(|unit| function.pinned.contains(unit));
            let registers =
                [Class::Sgpr, Class::Vgpr].into_iter().flat_map(|class| (0..256).map(move |number| (class, number)));
            new.pinned = registers
                .filter(|&(class, number)| is_pinned(class, number))
                .map(|(class, number)| class.unit(number))
                .collect();
        }
        Ok(Rewritten { function: new, labels: e.label_count(), spills, regroups: e.regroups, explanation })
    }
}
