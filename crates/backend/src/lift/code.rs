//! Finding the instructions that can run, and cutting them into functions and blocks.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use wavetank_isa::{Flow, Inst, Opcode, Role, Value, WaveSize, decode};
use wavetank_object::{CodeObject, Location as Place, Relocation, SectionKind, SymbolKind};

use super::{
    Lifter,
    address::{Addition, Computation, refusal, replacement},
    at,
};
use crate::{
    Error, Result,
    ir::{Anchor, Arg, Block, Expr, Function, Kernel, Kind, Location, Op, Piece, Reference, Symbol, SymbolId},
};

/// What is known of a function before its code is followed.
struct Start {
    wave: WaveSize,
    /// As its symbol gives it.
    end: u64,
}

/// What the constant of an addition becomes.
enum Part {
    /// A part of the distance to a label.
    Distance(Reference),
    /// A part of the address itself, for data that does not move.
    Absolute(u64),
}

/// The state of the search.
#[derive(Default)]
struct Search {
    /// The functions, by their addresses.
    starts: BTreeMap<u64, Start>,
    waiting: Vec<(u64, WaveSize)>,
    /// Hand-written functions that may lie in the middle of their caller. They are followed after all other code.
    subroutines: Vec<(u64, WaveSize)>,
    /// The subroutine that each instruction of one belongs to, by their addresses.
    homes: FxHashMap<u64, u64>,
    /// For each section, whether an instruction starts at each dword.
    is_decoded: Vec<Vec<bool>>,
    ops: Vec<(u64, Op)>,
    /// The parts of addresses, by the address of the addition that holds each.
    parts: FxHashMap<u64, (Addition, Part)>,
    /// Whether each branch that a computation of an address has decided is taken.
    decided: FxHashMap<u64, bool>,
    /// The instructions of those computations, which no other branch may enter, and where the other branches go.
    in_computations: Vec<u64>,
    branch_targets: FxHashSet<u64>,
    /// Where each instruction ended before it was given a literal.
    ends: FxHashMap<u64, u64>,
    /// The relocations in code, by address.
    relocations: FxHashMap<u64, Relocation>,
}

impl Search {
    fn note_function(&mut self, address: u64, wave: WaveSize, size: u64) {
        let start = self.starts.entry(address).or_insert(Start { wave, end: address });
        start.end = address.saturating_add(size).max(start.end);
    }

    /// Notes a function, and has its code followed.
    fn add_function(&mut self, address: u64, wave: WaveSize, size: u64) {
        self.note_function(address, wave, size);
        self.waiting.push((address, self.starts[&address].wave));
    }
}

/// What takes the place of `op`, which is `addition`.
fn rebuilt(mut op: Op, addition: Addition, part: Part) -> Result<Op> {
    let is_whole = op.literal_bytes() == 8;
    let literal = |bits: u64| match is_whole {
        true => Arg::value(Value::Literal64([bits as u32, (bits >> 32) as u32]), 2),
        false => Arg::value(Value::Literal(bits as u32), 1),
    };
    let kept = |role| op.arg(role).map(|arg| (role, arg));
    let (args, reference): (Vec<_>, _) = match part {
        Part::Absolute(bits) => {
            let sources = [(Role::Src0, Arg::number(0)), (Role::Src1, literal(bits))];
            (kept(Role::Dst).into_iter().chain(sources).collect(), None)
        }
        Part::Distance(reference) => {
            let other = if addition.role == Role::Src0 { Role::Src1 } else { Role::Src0 };
            let registers = [Role::Dst, other].into_iter().filter_map(kept);
            (registers.chain([(addition.role, literal(0x1234))]).collect(), Some(Box::new(reference)))
        }
    };
    if addition.subtracts {
        let opcode = if op.opcode() == Opcode::SSubU32 { Opcode::SAddU32 } else { Opcode::SAddcU32 };
        op = replacement(op.inst(), addition.address, opcode, "s0, s0, s0")?;
    }
    op.set_args(&args).map_err(|error| Error::at(op.origin, error))?;
    op.reference = reference;
    Ok(op)
}

impl Lifter<'_> {
    pub(super) fn read_code(&mut self, object: &CodeObject<'_>) -> Result {
        let image = self.image;
        let target = self.module.target;
        let is_code = |section: usize| image.sections[section].kind == SectionKind::Code;
        let usual_wave =
            self.descriptors.first().map_or(self.library_wave, |descriptor| descriptor.contents.wave_size(target));
        let mut search = Search {
            is_decoded: image.sections.iter().map(|section| vec![false; section.bytes.len().div_ceil(4)]).collect(),
            ..Search::default()
        };
        let in_code = image.relocations.iter().filter(|relocation| is_code(relocation.section));
        search.relocations = in_code
            .map(|relocation| (image.sections[relocation.section].address.wrapping_add(relocation.offset), *relocation))
            .collect();
        for descriptor in &self.descriptors {
            let wave = descriptor.contents.wave_size(target);
            search.add_function(descriptor.entry, wave, 0);
            search.waiting.push((descriptor.entry.wrapping_add(descriptor.contents.skipped_bytes(target)), wave));
        }
        for symbol in image.symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Function) {
            if let Place::At(section, offset) = symbol.location
                && is_code(section)
            {
                let address = image.sections[section].address + offset;
                match self.data_base {
                    None => search.add_function(address, usual_wave, symbol.size),
                    // An excerpt has only what its kernels reach.
                    Some(_) => search.note_function(address, usual_wave, symbol.size),
                }
            }
        }
        self.follow_all(&mut search, usual_wave)?;
        while let Some((address, wave)) = search.subroutines.pop() {
            let known = search.ops.len();
            search.add_function(address, wave, 0);
            self.follow_all(&mut search, usual_wave)?;
            search.homes.extend(search.ops[known..].iter().map(|&(own, _)| (own, address)));
        }
        if let Some(&address) = search.in_computations.iter().find(|address| search.branch_targets.contains(address)) {
            let why = "a branch enters the computation of an address here, so the code cannot be moved";
            return Err(Error::at(at(address), why));
        }
        search.ops.sort_by_key(|op| op.0);
        let is_used = |address: u64| {
            let after = search.ops.partition_point(|op| op.0 <= address);
            after > 0 && address < search.ops[after - 1].0 + search.ops[after - 1].1.inst().size() as u64
        };
        if let Some((&address, relocation)) =
            search.relocations.iter().filter(|&(address, _)| is_used(*address)).min_by_key(|&(address, _)| address)
        {
            return Err(Error::at(
                at(address),
                format_args!("relocation type {} in code is not supported here", relocation.kind),
            ));
        }
        self.attach_lines(object, &mut search.ops);
        let end_of =
            |(address, op): &(u64, Op)| search.ends.get(address).copied().unwrap_or(address + op.inst().size() as u64);
        if let Some([_, (_, op)]) = search.ops.array_windows().find(|[first, second]| second.0 < end_of(first)) {
            return Err(Error::at(op.origin, "a branch goes into the middle of an instruction"));
        }
        search.ops.sort_by_key(|(address, _)| search.homes.get(address).copied());
        self.cut(search)
    }

    /// Follows the code that is waiting, and all that it leads to.
    fn follow_all(&mut self, search: &mut Search, usual_wave: WaveSize) -> Result {
        loop {
            if let Some((address, wave)) = search.waiting.pop() {
                self.follow(search, address, wave)?;
            } else if let Some(address) = self.taken.pop() {
                match search.starts.range(..=address).next_back().filter(|(_, start)| address < start.end) {
                    Some((_, start)) => search.waiting.push((address, start.wave)),
                    None => search.add_function(address, usual_wave, 0),
                }
            } else {
                return Ok(());
            }
        }
    }

    pub(super) fn decode_at(&self, address: u64, wave: WaveSize) -> Result<(usize, u64, Inst)> {
        let place = self
            .image
            .locate(address)
            .filter(|&(section, offset)| self.image.sections[section].kind == SectionKind::Code && offset % 4 == 0);
        let (section, offset) =
            place.ok_or_else(|| Error::at(at(address), "execution goes on here, where there is no code"))?;
        let bytes = self.image.sections[section].bytes.get(offset as usize..).unwrap_or_default();
        Ok((section, offset, decode(self.module.target, wave, bytes).map_err(|error| Error::at(at(address), error))?))
    }

    /// Decodes one straight run.
    fn follow(&mut self, search: &mut Search, mut address: u64, wave: WaveSize) -> Result {
        let owner = search.starts.range(..=address).next_back().map(|(_, start)| start.end);
        let next_function = search.starts.range(address.saturating_add(1)..).next().map(|(start, _)| *start);
        loop {
            let (section, offset, inst) = self.decode_at(address, wave)?;
            if std::mem::replace(&mut search.is_decoded[section][offset as usize / 4], true) {
                return Ok(());
            }
            let mut op = Op::new(inst, at(address));
            let next = address + inst.size() as u64;
            let decided = search.decided.get(&address).copied();
            if decided == Some(false) {
                op = replacement(&inst, address, Opcode::SNop, "0")?;
            } else if let Some(target) = inst.branch_target(address) {
                match decided {
                    Some(_) => op = replacement(&inst, address, Opcode::SBranch, "0")?,
                    None => _ = search.branch_targets.insert(target),
                }
                if inst.opcode().flow() == Some(Flow::JumpBy) {
                    op = replacement(&inst, address, Opcode::SBranch, "0")?;
                }
                let (section, offset, _) = self.decode_at(target, wave)?;
                op = op.with_target(self.label(section, offset));
                if op.kind() == Kind::Call {
                    search.add_function(target, wave, 0)
                } else {
                    search.waiting.push((target, wave))
                }
            } else if op.kind() == Kind::GetPc {
                self.read_address(search, &op, next)?;
            } else if let Some((addition, part)) = search.parts.remove(&address) {
                op = rebuilt(op, addition, part)?;
                search.ends.insert(address, next);
            } else if op.kind() == Kind::Branch
                || matches!(op.opcode().flow(), Some(Flow::ReturnFromTrap | Flow::JumpBy))
            {
                return Err(Error::at(op.origin, format_args!("where {} goes cannot be known", op.name())));
            }
            let may_not_return = op.kind() == Kind::Call || inst.is_fatal_trap();
            let is_at_end = Some(next) == next_function
                || may_not_return && (Some(next) == owner || self.decode_at(next, wave).is_err());
            let leaves = matches!(op.kind(), Kind::Jump | Kind::End | Kind::SetPc);
            search.ops.push((address, op));
            if is_at_end && !leaves && !may_not_return {
                // It runs on into the next function, which an excerpt might not have had.
                search.waiting.push((next, wave));
            }
            if leaves || is_at_end {
                return Ok(());
            }
            address = next;
        }
    }

    /// Decides what becomes of the additions that turn `pc`, the result of `getpc`, into an address.
    fn read_address(&mut self, search: &mut Search, getpc: &Op, pc: u64) -> Result {
        let computation = self.computation(getpc, pc)?;
        let address = pc.wrapping_add(computation.distance());
        let place = self.image.locate(address);
        let is_code = place.is_some_and(|(section, _)| self.image.sections[section].kind == SectionKind::Code);
        let parts = match self.data_base.filter(|_| !is_code) {
            Some(base) => {
                self.has_data_address = true;
                let address = base.wrapping_add(address);
                [address, address >> 32].map(Part::Absolute)
            }
            None => {
                let target = self.labelled_target(search, getpc, pc, &computation)?;
                [false, true]
                    .map(|high| Part::Distance(Reference::Distance { target: target.clone(), high, from: Anchor::Pc }))
            }
        };
        for (addition, part) in std::iter::once(computation.low).chain(computation.high).zip(parts) {
            search.parts.insert(addition.address, (addition, part));
        }
        search.decided.extend(computation.decided.iter().map(|branch| (branch.address, branch.is_taken)));
        search.in_computations.extend(computation.path);
        Ok(())
    }

    /// What `computation` gives, in terms of a label.
    fn labelled_target(&mut self, search: &mut Search, getpc: &Op, pc: u64, computation: &Computation) -> Result<Expr> {
        let wave = getpc.inst().wave();
        let low = computation.low;
        let relocation = low.is_literal.then(|| search.relocations.remove(&(low.address + 4))).flatten();
        if let (Some(_), Some(high)) = (relocation, computation.high) {
            search.relocations.remove(&(high.address + 4));
        }
        let known = self.taken.len();
        let target = match relocation {
            None => self.address(pc.wrapping_add(computation.distance())),
            Some(_) if low.subtracts => None,
            Some(Relocation { kind, symbol, addend, .. }) => {
                let addend = addend.wrapping_sub((low.address + 4).wrapping_sub(pc) as i64);
                match kind {
                    Relocation::REL32_LO | Relocation::REL64 => self.symbol_plus(symbol, addend),
                    Relocation::GOTPCREL32_LO | Relocation::GOTPCREL => {
                        symbol.and_then(|index| self.symbols[index]).map(|id| Expr::Got(id).plus(addend))
                    }
                    _ => None,
                }
            }
        };
        let target = target.ok_or_else(|| {
            Error::at(getpc.origin, "the address that is built here is outside the object's sections")
        })?;
        let user = self.kind_after_padding(computation.end, wave);
        if user == Some(Kind::SetPc) {
            // A far branch's target is no function, whatever the symbols say.
            search.waiting.extend(self.taken.drain(known..).map(|target| (target, wave)));
        } else if self.taken.len() > known && user != Some(Kind::Call) && !computation.is_compilers() {
            // Hand-written code also indexes tables of code, whose entries would no longer be evenly spaced.
            if !self.is_only_called(getpc, computation.end) {
                return Err(refusal(getpc, "gives an address of code that is kept for later"));
            }
            search.subroutines.extend(self.taken.drain(known..).map(|target| (target, wave)));
        }
        Ok(target)
    }

    fn attach_lines(&mut self, object: &CodeObject<'_>, ops: &mut [(u64, Op)]) {
        let (Some(first), Some(last), true) = (ops.first(), ops.last(), self.image.linked) else { return };
        let table = object.line_table(first.0..last.0 + 4);
        let mut rows = table.rows.iter().peekable();
        let mut line = Location::default();
        for (address, op) in ops {
            while let Some(row) = rows.next_if(|row| row.address <= *address) {
                let place = u16::try_from(row.file + 1).ok().filter(|_| row.line != 0);
                line = place.map_or_else(Location::default, |file| Location {
                    file,
                    line: row.line,
                    column: row.column as u16,
                });
            }
            op.line = line;
        }
        self.module.line_files.extend(table.files);
    }

    fn start_function(&mut self, address: u64, wave: WaveSize, names: &mut Vec<SymbolId>) -> Result {
        let mut descriptors = self.descriptors.iter().filter(|descriptor| descriptor.entry == address);
        let descriptor = descriptors.next();
        if let Some(other) = descriptors.next() {
            return Err(Error::at(at(address), format_args!("`{}` shares its code with another kernel", other.name)));
        }
        let symbol_of = |name: &SymbolId| &self.module.symbols[name.index()];
        let own = names.iter().position(|name| {
            descriptor.map_or(symbol_of(name).kind == SymbolKind::Function, |descriptor| {
                descriptor.name == symbol_of(name).name
            })
        });
        let symbol = match (own, descriptor) {
            (Some(position), _) => names.remove(position),
            (None, Some(descriptor)) => self.module.add_symbol(Symbol::new(&descriptor.name)),
            (None, None) if !names.is_empty() => names.remove(0),
            (None, None) => self.module.new_label(),
        };
        self.module.symbols[symbol.index()].kind = SymbolKind::Function;
        let mut function = Function::new(symbol, at(address), self.module.target, wave);
        function.kernel =
            descriptor.map(|descriptor| Kernel { descriptor: descriptor.contents.clone(), ..Kernel::default() });
        function.alignment = if descriptor.is_some() { 256 } else { 4 };
        function.ordered = true;
        self.module.functions.push(function);
        Ok(())
    }

    fn cut(&mut self, search: Search) -> Result {
        let mut body = None;
        let in_code = self.labels.iter().filter(|(place, _)| self.image.sections[place.0].kind == SectionKind::Code);
        let mut labels = in_code
            .map(|(&(section, offset), names)| (self.image.sections[section].address + offset, names.clone()))
            .collect::<FxHashMap<_, _>>();
        for (address, op) in search.ops {
            let mut names = labels.remove(&address).unwrap_or_default();
            if let Some(&Start { wave, .. }) = search.starts.get(&address) {
                self.start_function(address, wave, &mut names)?;
                let descriptor = self.descriptors.iter().find(|descriptor| descriptor.entry == address);
                let skipped = descriptor.map_or(0, |descriptor| descriptor.contents.skipped_bytes(self.module.target));
                body = (skipped != 0).then_some(address + skipped);
            }
            let prologue_bytes = self.module.target.info().preload_prologue_bytes;
            let function =
                self.module.functions.last_mut().ok_or_else(|| Error::at(op.origin, "this code is in no function"))?;
            let last = function.blocks.last_mut().expect("a function starts with a block");
            last.tail.extend((body == Some(address)).then(|| Piece::align(prologue_bytes)));
            if last
                .ops
                .last()
                .is_some_and(|last| last.kind().ends_block() || !names.is_empty() || body == Some(address))
            {
                function.blocks.push(Block::default());
            }
            let block = function.blocks.last_mut().expect("a function starts with a block");
            block.labels.extend(names);
            block.ops.push(op);
        }
        Ok(())
    }
}
