//! The one walk over the instructions, in its three modes.

use rustc_hash::FxHashMap;
use wavetank_analysis::illegalities;
use wavetank_isa::{Field, Inst, decode};

use super::{Layout, Placement, Tally};
use crate::{
    Error, Problem, Result,
    ir::{Anchor, Engine, Expr, Kind, Module, Op, Reference, stored},
};

/// The emitted instructions are checked whenever this many are queued.
const BATCH: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// Count opcodes and sizes.
    Census,
    EmitAndCheck,
    Emit,
}

/// An instruction's place before the layout is known.
#[derive(Clone, Copy)]
struct Spot {
    function: usize,
    block: usize,
    offset: u64,
}

/// An instruction that has been emitted, with where its bytes start in the stream.
#[derive(Clone, Copy)]
struct Queued<'m> {
    op: &'m Op,
    start: usize,
}

/// What a walk has produced.
pub(super) struct Stream<'m> {
    module: &'m Module,
    mode: Mode,
    /// The bytes of instructions in each block of each function.
    pub sizes: Vec<Vec<u64>>,
    pub opcodes: FxHashMap<&'static str, Tally>,
    /// The instructions, in the order of the walk, with nothing between them.
    bytes: Vec<u8>,
    /// Where each function starts in `bytes`.
    starts: Vec<usize>,
    /// Instructions that wait for the layout, each with its place and that of the last `s_getpc_b64`'s result.
    unresolved: Vec<(Queued<'m>, Spot, Option<Spot>)>,
    queue: Vec<Queued<'m>>,
    problems: Vec<Problem>,
}

/// Goes over the kernels, and then over the other functions.
pub(super) fn walk<'m>(module: &'m Module, mode: Mode, layout: Option<&Layout<'_>>) -> Result<Stream<'m>> {
    let count = module.functions.len();
    let mut stream = Stream {
        module,
        mode,
        sizes: vec![Vec::new(); count],
        opcodes: FxHashMap::default(),
        bytes: Vec::new(),
        starts: vec![0; count],
        unresolved: Vec::new(),
        queue: Vec::new(),
        problems: Vec::new(),
    };
    let mut order: Vec<usize> = (0..count).collect();
    order.sort_by_key(|&index| module.functions[index].kernel.is_none());
    for function in order {
        stream.starts[function] = stream.bytes.len();
        let mut pc = None;
        for (block, contents) in module.functions[function].all_blocks().enumerate() {
            let mut spot = Spot { function, block, offset: 0 };
            for op in &contents.ops {
                stream.visit(op, spot, pc, layout)?;
                spot.offset += op.inst().size() as u64;
                pc = if op.kind() == Kind::GetPc { Some(spot) } else { pc };
            }
            stream.sizes[function].push(spot.offset);
        }
    }
    Ok(stream)
}

impl<'m> Stream<'m> {
    fn visit(&mut self, op: &'m Op, spot: Spot, pc: Option<Spot>, layout: Option<&Layout<'_>>) -> Result {
        if self.mode == Mode::Census {
            let tally = self.opcodes.entry(op.name()).or_default();
            tally.count += 1;
            tally.bytes += op.inst().size() as u64;
            return Ok(());
        } else if op.has_virtuals() {
            return Err(Error::at(op.origin, "this instruction still has a virtual register"));
        }
        let queued = Queued { op, start: self.bytes.len() };
        op.inst().encode_into(&mut self.bytes);
        match (&op.reference, layout) {
            (None, _) => self.enqueue(queued),
            (Some(_), Some(layout)) => self.resolve(queued, spot, pc, layout),
            (Some(_), None) => self.unresolved.push((queued, spot, pc)),
        }
        Ok(())
    }

    fn resolve(&mut self, queued: Queued<'m>, spot: Spot, pc: Option<Spot>, layout: &Layout<'_>) {
        let address = |spot: Spot| layout.block_address(spot.function, spot.block) + spot.offset;
        let is_frozen = self.module.functions[spot.function].frozen;
        match resolved(queued.op, address(spot), pc.map(address), is_frozen, layout) {
            Ok(inst) => {
                self.bytes[queued.start..][..inst.size()].copy_from_slice(&inst.encode());
                self.enqueue(queued);
            }
            Err(message) => self.problems.push(Problem { at: Some(queued.op.origin), message }),
        }
    }

    fn enqueue(&mut self, queued: Queued<'m>) {
        if self.mode == Mode::EmitAndCheck {
            self.queue.push(queued);
            if self.queue.len() == BATCH {
                self.check_queue();
            }
        }
    }

    fn check_queue(&mut self) {
        let check = |&Queued { op, start }: &Queued<'_>| {
            let meant = op.inst();
            let problem = |message| Problem { at: Some(op.origin), message };
            match decode(meant.target(), meant.wave(), &self.bytes[start..][..meant.size()]) {
                Ok(inst) => {
                    let explain = |illegal: wavetank_analysis::Illegal| {
                        problem(format!("`{inst}` is illegal: {illegal}; {}", illegal.fix()))
                    };
                    illegalities(&inst).into_iter().map(explain).collect()
                }
                Err(error) => vec![problem(error.to_string())],
            }
        };
        // Bytes that have been found legal need no second look.
        let check_each = |chunk: &[Queued<'_>]| {
            let mut legal = rustc_hash::FxHashSet::default();
            let mut problems = Vec::new();
            for queued in chunk {
                let meant = queued.op.inst();
                let emitted = (meant.wave(), &self.bytes[queued.start..][..meant.size()]);
                if !legal.contains(&emitted) {
                    let found: Vec<_> = check(queued);
                    legal.extend(found.is_empty().then_some(emitted));
                    problems.extend(found);
                }
            }
            problems
        };
        let found = wavetank_system::parallel_map(self.queue.chunks(BATCH / 4), check_each);
        self.problems.extend(found.into_iter().flatten());
        self.queue.clear();
    }

    /// The bytes of each function's instructions, and the map of them.
    pub fn finish(mut self, layout: &Layout<'_>) -> Result<(Vec<Vec<u8>>, Vec<Placement>)> {
        for (queued, spot, pc) in std::mem::take(&mut self.unresolved) {
            self.resolve(queued, spot, pc, layout);
        }
        self.check_queue();
        self.problems.sort_by_key(|problem| problem.at);
        Error::unless_empty(self.problems)?;
        let mut code = Vec::new();
        let mut map = Vec::with_capacity(self.module.op_count());
        for (index, function) in self.module.functions.iter().enumerate() {
            code.push(self.bytes[self.starts[index]..][..self.sizes[index].iter().sum::<u64>() as usize].to_vec());
            for (block, contents) in function.all_blocks().enumerate() {
                let mut offset = layout.block_offset(index, block) as u32;
                for op in &contents.ops {
                    let size = op.inst().size() as u8;
                    let engine = Engine::of(op.inst());
                    map.push(Placement {
                        function: index as u32,
                        offset,
                        size,
                        engine,
                        origin: op.origin,
                        line: op.line,
                    });
                    offset += u32::from(size);
                }
            }
        }
        Ok((code, map))
    }
}

/// The instruction at `address`, with its reference filled in.
fn resolved(
    op: &Op,
    address: u64,
    pc: Option<u64>,
    is_frozen: bool,
    layout: &Layout<'_>,
) -> std::result::Result<Inst, String> {
    let inst = op.inst();
    let end = (address + inst.size() as u64) as i64;
    let literal_address = end - i64::from(op.literal_bytes());
    let with_literal = |value: i64| {
        let filled = if op.literal_bytes() == 8 {
            inst.with_wide_literal(value as u64)
        } else {
            inst.with_literal(value as u32)
        };
        filled.ok_or_else(|| "it has no literal to fill in".to_owned())
    };
    match op.reference.as_deref() {
        Some(&Reference::Target(label)) if op.kind() != Kind::SetPc => {
            let distance = layout.address_of(&Expr::Symbol(label))? - end;
            let words = i16::try_from(distance / 4).ok().filter(|_| distance % 4 == 0);
            let words = words
                .ok_or_else(|| format!("a branch cannot go {distance} bytes; the pass far-branches makes hops"))?;
            inst.with_field(Field::Simm16, (words as u16).into()).map_err(|error| error.to_string())
        }
        // To LLVM a bare label means its distance from the literal, which is right only while no instruction moves.
        Some(Reference::Literal(expr)) if is_frozen && let Ok(target) = layout.address_of(expr) => {
            with_literal(target.wrapping_sub(literal_address))
        }
        Some(Reference::Literal(expr)) => {
            let value = layout.constant(expr)?;
            stored(value, op.literal_bytes()).and_then(|_| with_literal(value))
        }
        Some(Reference::Offset(expr)) => {
            let value = layout.constant(expr)?;
            inst.with_field(Field::Offset, value.clamp(i32::MIN.into(), i32::MAX.into()) as i32)
                .map_err(|error| error.to_string())
        }
        Some(Reference::Distance { target, high, from }) => {
            let base = if *from == Anchor::Pc {
                pc.ok_or("no s_getpc_b64 comes before this")? as i64
            } else {
                literal_address
            };
            with_literal(layout.address_of(target)?.wrapping_sub(base) >> if *high { 32 } else { 0 })
        }
        _ => Ok(*inst),
    }
}
