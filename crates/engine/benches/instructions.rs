//! Times each instruction of each GPU on ordinary data, and lists the slowest. Arguments name GPUs, or parts of mnemonics.
//!
//! A wave runs a loop over a few copies of the instruction, with all lanes active and side by side in memory. An
//! instruction's *cost* is its time over that of `v_fma_f32`, for each register that it reads or writes.

use std::{sync::Arc, time::Instant};

use wavetank_engine::{AddressSpace, Dispatch, Grid, Kernel, Outcome, Permission, Region, VectorLevel, Worker};
use wavetank_isa::{
    BuildError, Class, Field, Inst, Invalid, Opcode, Operand, Role, Space, Special, Target, Value, assemble_line,
    encodings,
};
use wavetank_object::KernelDescriptor;

const CODE: u64 = 0x10_0000;
const DATA: u64 = 0x20_0000;
const DATA_BYTES: u32 = 64 << 10;
const COPIES: u16 = 4;
const ITERATIONS: u32 = 2500;
/// A greater cost is a cliff.
const MOST_COST: f64 = 20.0;
const SLOWEST_PRODUCTS: usize = 5;

/// The registers that an operand may be, in the order in which they are tried. Each copy has its own.
fn candidates(role: Role, dwords: u8, copy: u16) -> [Value; 3] {
    let step = if dwords <= 8 { copy * u16::from(dwords) } else { 0 };
    let (vector, scalar) = match role {
        Role::Dst => (32 + step, 64 + step),
        Role::Src0 | Role::Data0 => (64 + step, 32 + step % 16),
        Role::Src1 | Role::Data1 => (96, 48),
        Role::Src2 => (128, 52),
        Role::ScaleA | Role::ScaleB => (6, 12),
        Role::CarryOut => (0, 56),
        Role::Addr => (if dwords == 2 { 2 } else { 4 }, 0),
        Role::Base => (0, 8),
        Role::ScalarOffset => (0, 12),
    };
    [Value::Vgpr(vector), Value::Sgpr(scalar), Value::Special(Special::VccLo)]
}

/// The plainest form of `opcode`, found by mending what the encoder objects to.
fn example(target: Target, opcode: Opcode, copy: u16) -> Option<Inst> {
    let wave = target.info().default_wave;
    let encoding = encodings(target, wave, opcode).next()?;
    let space = opcode.access().filter(|_| !opcode.unit().is_scalar()).map(|access| access.space);
    let fields: &[_] = if space == Some(Space::Buffer) { &[(Field::Offen, 1)] } else { &[] };
    let mut guesses = Vec::from_iter((space == Some(Space::Scratch)).then_some(Guess::new(Role::Addr)));
    loop {
        let operands: Option<Vec<_>> = guesses.iter().map(|guess| guess.operand(copy)).collect();
        match Inst::build(target, wave, opcode, encoding, &operands?, fields) {
            Ok(inst) => return Some(inst),
            Err(BuildError::Width { role, needed, .. }) => {
                guesses.iter_mut().find(|guess| guess.role == role && guess.dwords != needed)?.dwords = needed;
            }
            Err(BuildError::Invalid(Invalid::Operand { role, .. })) => {
                match guesses.iter_mut().find(|guess| guess.role == role) {
                    Some(guess) => guess.candidate += 1,
                    None => guesses.push(Guess::new(role)),
                }
            }
            Err(_) => return None,
        }
    }
}

struct Guess {
    role: Role,
    dwords: u8,
    candidate: usize,
}

impl Guess {
    fn new(role: Role) -> Self {
        Self { role, dwords: 1, candidate: 0 }
    }

    fn operand(&self, copy: u16) -> Option<(Role, Operand)> {
        let value = *candidates(self.role, self.dwords, copy).get(self.candidate)?;
        Some((self.role, Operand::new(value, self.dwords)))
    }
}

/// Lines that start with an operation, whatever this GPU calls it.
fn assemble(target: Target, lines: &[(Opcode, String)]) -> Vec<u8> {
    let encode = |(opcode, operands): &(Opcode, String)| {
        let line = format!("{} {operands}", target.spell(*opcode).expect("every GPU has it"));
        assemble_line(target, target.info().default_wave, &line).expect("it is valid").encode()
    };
    lines.iter().flat_map(encode).collect()
}

/// Fills the registers, and makes addresses that lie `stride` bytes apart.
fn prologue(target: Target, stride: u32) -> Vec<u8> {
    let resource_flags = if target.info().has_workgroup_processors { 0x3001_6fac } else { 0x2_7fac };
    let mut lines = vec![(Opcode::VLshlrevB32, "v1, 2, v0".to_owned())];
    lines.extend((32..160).map(|index| (Opcode::GlobalLoadB32, format!("v{index}, v1, s[0:1] offset:{}", 8 * index))));
    lines.extend((32..64).map(|index| (Opcode::VReadfirstlaneB32, format!("s{index}, v{index}"))));
    let scalars = [DATA as u32, 0, DATA_BYTES, resource_flags, 0, ITERATIONS];
    lines.extend((8..).zip(scalars).map(|(index, value)| (Opcode::SMovB32, format!("s{index}, {value:#x}"))));
    lines.extend([
        (Opcode::SMovB32, "m0, 0".to_owned()),
        (Opcode::VMulU32U24, format!("v4, {stride}, v0")),
        (Opcode::VOrB32, "v2, s8, v4".to_owned()),
        (Opcode::VMovB32, "v3, 0".to_owned()),
        (Opcode::VMovB32, "v6, 0x7f7f7f7f".to_owned()),
    ]);
    assemble(target, &lines)
}

/// The nanoseconds that one copy takes, unless it faults.
fn time(target: Target, copies: &[Inst]) -> Option<f64> {
    let stride = copies[0].opcode().access().map_or(4, |access| access.bytes().next_power_of_two());
    let mut body: Vec<u8> = copies.iter().flat_map(Inst::encode).collect();
    body.extend(assemble(target, &[(Opcode::SSubU32, "s13, s13, 1".to_owned())]));
    let back = -(body.len() as i16 / 4 + 1);
    let end = [(Opcode::SCbranchScc0, (back as u16).to_string()), (Opcode::SEndpgm, String::new())];
    let code = [prologue(target, stride), body, assemble(target, &end)].concat();

    // Such bytes make an ordinary number in every float format.
    let mut rng = fastrand::Rng::with_seed(1);
    let data: Vec<u8> = (0..DATA_BYTES).map(|_| rng.u8(0x3b..0x40)).collect();
    let space = Arc::new(AddressSpace::default());
    space.map(Region::from_bytes(CODE, &code, Permission::Execute)).ok()?;
    space.map(Region::from_bytes(DATA, &data, Permission::Write)).ok()?;

    let lanes = target.info().default_wave.lanes();
    let descriptor = KernelDescriptor {
        // 256 registers, denormals kept and IEEE mode.
        rsrc1: 31 | 0xf0 << 12 | 1 << 21 | 1 << 23,
        rsrc2: 2 << 1,
        rsrc3: 63,
        properties: 1 << 3 | u16::from(lanes == 32) << 10,
        ..Default::default()
    };
    let kernel = Arc::new(Kernel::new(target, VectorLevel::detect(), space, descriptor, CODE).ok()?);
    let dispatch = Dispatch::new(kernel, [lanes.into(), 1, 1], [lanes, 1, 1], DATA);
    let mut worker = Worker::default();
    let mut best = f64::INFINITY;
    for _ in 0..3 {
        let grid = Grid::new(Dispatch { lds_bytes: 8192, scratch_bytes: 2048, ..dispatch.clone() }).ok()?;
        let start = Instant::now();
        while grid.outcome().is_none() {
            grid.run_slice(&mut worker);
        }
        best = best.min(start.elapsed().as_secs_f64());
        grid.outcome().filter(|outcome| *outcome == Outcome::Completed)?;
    }
    Some(best * 1e9 / f64::from(ITERATIONS * u32::from(COPIES)))
}

struct Timing {
    inst: Inst,
    nanoseconds: f64,
}

impl Timing {
    fn of(target: Target, opcode: Opcode) -> Option<Self> {
        let copies: Vec<_> = (0..COPIES).map(|copy| example(target, opcode, copy)).collect::<Option<_>>()?;
        Some(Self { inst: copies[0], nanoseconds: time(target, &copies)? })
    }

    fn registers(&self) -> f64 {
        let named: u8 = self.inst.operands().map(|(_, operand)| operand.dwords).sum();
        f64::from(named.max(1) + u8::from(self.inst.opcode().accumulates()))
    }

    /// For a matrix instruction, the time for a wave's worth of multiply-adds.
    fn per_product(&self) -> Option<f64> {
        let Class::Matrix(shape) = self.inst.opcode().class() else { return None };
        let products = shape.size * shape.size * shape.depth * shape.blocks / if shape.is_sparse { 2 } else { 1 };
        Some(self.nanoseconds * f64::from(self.inst.wave().lanes()) / products as f64)
    }
}

/// Whether a loop over it would measure something.
fn is_work(target: Target, opcode: Opcode) -> bool {
    let computes = matches!(
        opcode.class(),
        Class::Arithmetic(_) | Class::Compare(_) | Class::SmallFloat(_) | Class::Shuffle(_) | Class::Matrix(_)
    );
    (computes || opcode.access().is_some()) && !target.fidelity(opcode, false).0.is_refused()
}

fn report(target: Target, parts: &[String]) {
    let is_named = |opcode: &Opcode| parts.iter().any(|part| target.spell(*opcode).is_some_and(|it| it.contains(part)));
    let opcodes: Vec<_> =
        target.opcodes().filter(|&opcode| is_work(target, opcode) && (parts.is_empty() || is_named(&opcode))).collect();
    let timings: Vec<_> = opcodes.iter().filter_map(|&opcode| Timing::of(target, opcode)).collect();
    let unit = (0..5).filter_map(|_| Timing::of(target, Opcode::VFmaF32)).map(|fma| fma.nanoseconds);
    let unit = unit.fold(f64::INFINITY, f64::min);
    println!("{target}: {} of {} instructions timed; v_fma_f32 takes {unit:.2} ns", timings.len(), opcodes.len());

    let (mut products, mut others): (Vec<_>, Vec<_>) = timings.iter().partition(|it| it.per_product().is_some());
    let cost = |timing: &Timing| timing.per_product().unwrap_or(timing.nanoseconds / timing.registers()) / unit;
    others.sort_by(|a, b| cost(b).total_cmp(&cost(a)));
    products.sort_by(|a, b| cost(b).total_cmp(&cost(a)));
    if parts.is_empty() {
        others.retain(|timing| cost(timing) > MOST_COST);
        products.truncate(SLOWEST_PRODUCTS);
    }
    for (timings, unit) in [(others, "register"), (products, "wave of products")] {
        for timing in timings {
            let name = timing.inst.name();
            println!("  {name:40}{:8.0} ns{:8.1} for each {unit}", timing.nanoseconds, cost(timing));
        }
    }
}

fn main() {
    let arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let (gpus, parts): (Vec<_>, Vec<_>) = arguments.partition(|argument| argument.starts_with("gfx"));
    for target in Target::ALL.into_iter().filter(|target| gpus.is_empty() || gpus.contains(&target.to_string())) {
        report(target, &parts);
    }
}
