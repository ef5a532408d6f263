//! The graph of a kernel and the functions that it calls, recovered from their bytes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use wavetank_isa::{DecodeError, Flow, Inst, Opcode, Operand, Role, Target, Value, WaveSize, decode};

use crate::{
    constants::Constants,
    errata::trap_falls_through,
    graph::{Block, Graph, Place},
};

/// Machine code.
#[derive(Clone, Copy, Debug)]
pub struct Code<'a> {
    /// What it is for.
    pub target: Target,
    /// The wave size that it runs with.
    pub wave: WaveSize,
    /// Each run of bytes, with its address.
    pub sections: &'a [(u64, &'a [u8])],
    /// The addresses of the functions that are not kernels. A call through a pointer may reach any of them.
    pub functions: &'a [u64],
}

/// Why a path cannot be followed further.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Gap {
    #[error(transparent)]
    Undecodable(DecodeError),
    #[error("execution goes on at {0:#x}, where there is no code")]
    LeavesCode(u64),
    #[error("execution goes on past the end of the function")]
    LeavesFunction,
    #[error("where this jump goes is known only at run time")]
    UnknownJump,
}

/// All the code that can be reached from one entry.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// Where it starts, unless it has no code at all.
    pub entry: Option<u64>,
    /// Calls lead into their functions, and returns lead to after every call of theirs.
    pub graph: Graph,
    /// The address of each instruction of each block.
    pub addresses: Vec<Vec<u64>>,
    /// For each block, whether it can be reached without guessing where a pointer leads.
    pub is_certain: Vec<bool>,
    /// Where paths were lost, by the address of the last instruction or of the word that is none.
    pub gaps: Vec<(u64, Gap)>,
    /// The fatal traps that the GPU may pass over, with no code after them that halts the wave. Paths end at these too.
    pub(crate) open_traps: Vec<u64>,
}

/// How execution goes on after an instruction.
#[derive(Clone, Debug, Default)]
struct Onward {
    /// The next instruction can run, at once or after a return.
    continues: bool,
    target: Option<u64>,
    /// The registers that hold the target, if it is not certain.
    pointer: Option<Operand>,
    /// The registers that a call leaves its return address in.
    link: Option<Operand>,
}

impl Onward {
    fn is_plain(&self) -> bool {
        self.continues && self.target.is_none() && self.pointer.is_none()
    }
}

/// The instructions that have been found so far.
struct Search<'a> {
    code: Code<'a>,
    /// The registers that hold the address to return to, if the entry is a function's.
    entry_link: Option<Operand>,
    /// Where functions and kernels end, sorted. Execution does not go on into the next one.
    ends: &'a [u64],
    insts: BTreeMap<u64, Inst>,
    /// For the instructions that do anything but go on to the next.
    flows: BTreeMap<u64, Onward>,
    /// The addresses that something jumps to.
    targets: BTreeSet<u64>,
    /// Each jump whose address was worked out, with where that work began.
    computed: Vec<(u64, u64)>,
    /// Each branch of such a computation that was followed only one way, with where the work on its condition began.
    decided: Vec<(u64, u64)>,
    /// Those that another path turned out to lead to, which are followed both ways.
    undecidable: &'a BTreeSet<u64>,
    gaps: Vec<(u64, Gap)>,
    open_traps: Vec<u64>,
}

impl<'a> Search<'a> {
    fn new(code: Code<'a>, ends: &'a [u64], is_function: bool, undecidable: &'a BTreeSet<u64>) -> Self {
        Self {
            code,
            entry_link: is_function.then_some(Operand::new(Value::Sgpr(30), 2)),
            ends,
            insts: BTreeMap::new(),
            flows: BTreeMap::new(),
            targets: BTreeSet::new(),
            computed: Vec::new(),
            decided: Vec::new(),
            undecidable,
            gaps: Vec::new(),
            open_traps: Vec::new(),
        }
    }

    fn of(code: Code<'a>, ends: &'a [u64], entry: u64, is_function: bool, undecidable: &'a BTreeSet<u64>) -> Self {
        let mut search = Self::new(code, ends, is_function, undecidable);
        search.explore(entry);
        search.doubt_computed_jumps();
        if search.needs_guess() {
            code.functions.iter().for_each(|&function| search.explore(function));
            search.doubt_computed_jumps();
        }
        search
    }

    fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        self.code.sections.iter().find_map(|&(start, bytes)| {
            bytes.get(usize::try_from(address.checked_sub(start)?).ok()?..).filter(|rest| !rest.is_empty())
        })
    }

    /// Decodes all that `entry` leads to by known addresses.
    fn explore(&mut self, entry: u64) {
        self.explore_at_most(entry, usize::MAX);
    }

    /// The same, until it has more than `most` instructions.
    fn explore_at_most(&mut self, entry: u64, most: usize) {
        let mut waiting = vec![(entry, entry, Constants::default())];
        while let Some((mut from, mut address, mut constants)) = waiting.pop() {
            if self.insts.len() > most {
                return;
            }
            self.targets.insert(address);
            while !self.insts.contains_key(&address) {
                let Some(inst) = self.decode(from, address) else { break };
                self.insts.insert(address, inst);
                let mut flow = self.flow(&inst, address, &constants);
                let next = address.wrapping_add(inst.size() as u64);
                if flow.continues && self.ends.binary_search(&next).is_ok() {
                    // LLVM puts nothing after a call that does not return, or a loop that does not end.
                    self.gaps.extend(flow.is_plain().then_some((address, Gap::LeavesFunction)));
                    flow.continues = false;
                }
                constants.pass(&inst, address);
                if let Some(target) = flow.target {
                    let is_decided = self.decided.last().is_some_and(|&(branch, _)| branch == address);
                    waiting.push((address, target, if is_decided { constants.clone() } else { Constants::default() }));
                }
                if !flow.is_plain() {
                    self.flows.insert(address, flow.clone());
                }
                if !flow.continues {
                    break;
                }
                from = address;
                address = next;
                if self.insts.contains_key(&address) {
                    self.targets.insert(address);
                }
            }
        }
    }

    fn decode(&mut self, from: u64, address: u64) -> Option<Inst> {
        let gap = match self.bytes_at(address).map(|bytes| decode(self.code.target, self.code.wave, bytes)) {
            Some(Ok(inst)) if inst.opcode() != Opcode::SCodeEnd => return Some(inst),
            Some(Err(error)) => (address, Gap::Undecodable(error)),
            _ => (from, Gap::LeavesCode(address)),
        };
        self.gaps.push(gap);
        None
    }

    /// The instructions that lie from `address` on.
    fn run_from(&self, mut address: u64) -> impl Iterator<Item = Inst> {
        std::iter::from_fn(move || {
            let inst = decode(self.code.target, self.code.wave, self.bytes_at(address)?).ok()?;
            address = address.wrapping_add(inst.size() as u64);
            Some(inst)
        })
    }

    fn flow(&mut self, inst: &Inst, address: u64, constants: &Constants) -> Onward {
        let link = || inst.operand(Role::Dst);
        match inst.opcode().flow() {
            Some(Flow::Jump) => Onward { target: inst.branch_target(address), ..Onward::default() },
            Some(Flow::JumpBy) => {
                let target = inst.branch_target(address);
                self.gaps.extend(target.is_none().then_some((address, Gap::UnknownJump)));
                Onward { target, ..Onward::default() }
            }
            Some(Flow::Call) => {
                Onward { continues: true, target: inst.branch_target(address), pointer: None, link: link() }
            }
            Some(Flow::JumpIndirect | Flow::CallIndirect) => {
                let known = constants.operand(inst, Role::Src0, address);
                // In an object that is not linked yet, the offset is still zero.
                let known = known.filter(|known| !(known.since..=address).contains(&known.value));
                self.computed.extend(known.map(|known| (address, known.since)));
                let pointer = inst.operand(Role::Src0).filter(|_| known.is_none());
                Onward { continues: link().is_some(), target: known.map(|known| known.value), pointer, link: link() }
            }
            Some(Flow::ForkIndirect | Flow::Join) => {
                self.gaps.push((address, Gap::UnknownJump));
                Onward { continues: true, ..Onward::default() }
            }
            Some(Flow::End | Flow::ReturnFromTrap) => Onward::default(),
            _ if inst.is_fatal_trap() => {
                if trap_falls_through(inst, self.run_from(address.wrapping_add(inst.size() as u64))) {
                    self.open_traps.push(address);
                }
                Onward::default()
            }
            // Tensile's far jumps test the sign of a constant distance, and have code for either sign.
            Some(Flow::Branch(_))
                if let Some(is_taken) = constants.takes(inst)
                    && let Some(since) = constants.building_address_since()
                    && !self.undecidable.contains(&address) =>
            {
                self.decided.push((address, since));
                let target = inst.branch_target(address).filter(|_| is_taken);
                Onward { continues: !is_taken, target, ..Onward::default() }
            }
            _ => Onward { continues: true, target: inst.branch_target(address), ..Onward::default() },
        }
    }

    /// Whether a path other than the computation's own enters it, between its start at `since` and `end`.
    fn is_entered(&self, since: u64, end: u64) -> bool {
        let is_own = |target: u64| {
            let mut sources = self.flows.iter().filter(|(_, flow)| flow.target == Some(target)).peekable();
            let is_own_branch = |source: u64| (since..end).contains(&source) && !self.flows[&source].continues;
            let is_reached_from_above = self.insts.range(..target).next_back().is_some_and(|(&above, inst)| {
                above + inst.size() as u64 == target && self.flows.get(&above).is_none_or(|flow| flow.continues)
            });
            !is_reached_from_above && sources.peek().is_some() && sources.all(|(&source, _)| is_own_branch(source))
        };
        since <= end && self.targets.range(since..=end).any(|&target| target != since && !is_own(target))
    }

    /// A computed address is not the only one if another path enters the computation half way.
    fn doubt_computed_jumps(&mut self) {
        for &(jump, since) in &self.computed {
            if since > jump || self.is_entered(since, jump) {
                let pointer = self.insts[&jump].operand(Role::Src0);
                self.flows.entry(jump).and_modify(|flow| flow.pointer = pointer);
            }
        }
    }

    /// Whether some jump goes through a pointer that is not a return address.
    fn needs_guess(&self) -> bool {
        self.flows.values().any(|flow| flow.pointer.is_some() && !self.is_return(flow))
    }

    fn is_return(&self, jump: &Onward) -> bool {
        let is_pointer_only = jump.link.is_none() && jump.target.is_none() && jump.pointer.is_some();
        is_pointer_only
            && (self.entry_link == jump.pointer || self.flows.values().any(|flow| flow.link == jump.pointer))
    }
}

/// A block, before calls and returns are tied together.
#[derive(Default)]
struct Exits {
    next: Option<usize>,
    known: Option<usize>,
    guessed: Vec<usize>,
    is_call: bool,
    is_return: bool,
}

impl Exits {
    fn destinations(&self) -> impl Iterator<Item = usize> {
        self.known.into_iter().chain(self.guessed.iter().copied())
    }
}

impl Program {
    /// Follows every path from a kernel's `entry`.
    pub fn recover(code: Code<'_>, entry: u64) -> Self {
        Self::follow(code, &[], entry, false)
    }

    /// Whether a kernel's `entry` leads to more than `most` instructions. It looks at no more than that.
    pub fn exceeds(code: Code<'_>, entry: u64, most: usize) -> bool {
        let undecidable = BTreeSet::new();
        let mut search = Search::new(code, &[], false, &undecidable);
        search.explore_at_most(entry, most);
        search.insts.len() > most
    }

    /// A function is taken to keep to LLVM's calling convention.
    pub(crate) fn follow(code: Code<'_>, ends: &[u64], entry: u64, is_function: bool) -> Self {
        let mut undecidable = BTreeSet::new();
        loop {
            let search = Search::of(code, ends, entry, is_function, &undecidable);
            let is_doubtful = |&&(branch, since): &&(u64, u64)| since > branch || search.is_entered(since, branch);
            let doubtful: Vec<u64> = search.decided.iter().filter(is_doubtful).map(|&(branch, _)| branch).collect();
            if doubtful.is_empty() {
                return Self::from_search(search, entry, is_function);
            }
            undecidable.extend(doubtful);
        }
    }

    fn from_search(mut search: Search<'_>, entry: u64, is_function: bool) -> Self {
        let (mut blocks, addresses) = split(&search, entry);
        let exits = exits(&mut search, &addresses);
        tie(&mut blocks, &exits);
        let certain = reachable(exits.len(), 0, |block| exits[block].next.into_iter().chain(exits[block].known));
        let mut is_certain = vec![false; blocks.len()];
        certain.into_iter().for_each(|block| is_certain[block] = true);
        search.gaps.sort_by_key(|gap| gap.0);
        search.gaps.dedup();
        let Search { gaps, open_traps, .. } = search;
        let graph = Graph { blocks, is_function };
        let mut program = Self { entry: Some(entry), graph, addresses, is_certain, gaps, open_traps };
        if search.code.target.info().has_vgpr_msbs {
            program.resolve_high_registers();
        }
        program
    }

    /// The address of the instruction at `place`.
    pub fn address(&self, place: Place) -> u64 {
        self.addresses[place.block][place.index]
    }

    /// Where the instruction at `address` is, if it can be reached.
    pub fn place(&self, address: u64) -> Option<Place> {
        let mut blocks = self.addresses.iter().enumerate();
        blocks.find_map(|(block, addresses)| Some(Place { block, index: addresses.binary_search(&address).ok()? }))
    }

    /// Takes out the instruction at `place`. The others keep their addresses.
    pub fn remove(&mut self, place: Place) {
        self.graph.blocks[place.block].insts.remove(place.index);
        self.addresses[place.block].remove(place.index);
    }
}

/// Cuts the instructions into blocks: the entry's, and then the others by address.
fn split(search: &Search<'_>, entry: u64) -> (Vec<Block>, Vec<Vec<u64>>) {
    let after_jumps = search.flows.iter().filter(|(_, flow)| flow.continues);
    let mut starts = search.targets.clone();
    starts.extend(after_jumps.map(|(&address, _)| address.wrapping_add(search.insts[&address].size() as u64)));
    let others = starts.iter().copied().filter(|&start| start != entry);
    let starts_of_code = [entry].into_iter().chain(others).filter(|start| search.insts.contains_key(start));
    starts_of_code
        .map(|mut address| {
            let mut block = Block::default();
            let mut addresses = Vec::new();
            while let Some(&inst) = search.insts.get(&address) {
                block.insts.push(inst);
                addresses.push(address);
                let next = address.wrapping_add(inst.size() as u64);
                if search.flows.contains_key(&address) || starts.contains(&next) {
                    break;
                }
                address = next;
            }
            (block, addresses)
        })
        .unzip()
}

fn exits(search: &mut Search<'_>, addresses: &[Vec<u64>]) -> Vec<Exits> {
    let by_start: HashMap<u64, usize> =
        addresses.iter().enumerate().map(|(block, addresses)| (addresses[0], block)).collect();
    let block_at = |address: u64| by_start.get(&address).copied();
    let mut all = Vec::new();
    for &last in addresses.iter().filter_map(|addresses| addresses.last()) {
        let flow = search.flows.get(&last).cloned().unwrap_or(Onward { continues: true, ..Onward::default() });
        let mut exits = Exits {
            next: block_at(last.wrapping_add(search.insts[&last].size() as u64)).filter(|_| flow.continues),
            known: flow.target.and_then(block_at),
            guessed: Vec::new(),
            is_call: flow.link.is_some(),
            is_return: search.is_return(&flow),
        };
        if flow.pointer.is_some() && !exits.is_return {
            exits.guessed = search.code.functions.iter().filter_map(|&function| block_at(function)).collect();
            if exits.destinations().next().is_none() {
                search.gaps.push((last, Gap::UnknownJump));
            }
        }
        all.push(exits);
    }
    all
}

/// Gives the blocks their successors.
fn tie(blocks: &mut [Block], exits: &[Exits]) {
    let mut return_sites: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for (block, exits) in blocks.iter_mut().zip(exits) {
        block.successors = exits.destinations().collect();
        if exits.is_call && !block.successors.is_empty() {
            block.crosses_call = true;
            block.after_call = exits.next;
            exits.destinations().for_each(|function| return_sites.entry(function).or_default().extend(exits.next));
        } else {
            block.successors.extend(exits.next);
        }
    }
    for (function, sites) in return_sites {
        let within = |block: usize| {
            let exits = &exits[block];
            exits.next.into_iter().chain(exits.destinations().filter(|_| !exits.is_call))
        };
        for block in reachable(exits.len(), function, within).into_iter().filter(|&block| exits[block].is_return) {
            blocks[block].successors.extend(&sites);
            blocks[block].crosses_call = true;
        }
    }
    for block in blocks {
        block.successors.sort_unstable();
        block.successors.dedup();
    }
}

pub(crate) fn reachable<I: Iterator<Item = usize>>(
    count: usize,
    start: usize,
    next: impl Fn(usize) -> I,
) -> BTreeSet<usize> {
    let mut found = BTreeSet::new();
    let mut waiting = Vec::from_iter((start < count).then_some(start));
    while let Some(block) = waiting.pop() {
        if found.insert(block) {
            waiting.extend(next(block));
        }
    }
    found
}
