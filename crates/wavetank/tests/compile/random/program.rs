//! Structured programs over a few variables, and what they mean.

use fastrand::Rng;

/// The last wave is partial.
pub const WORK_ITEMS: usize = 104;
pub const VECTORS: usize = 12;
pub const SCALARS: usize = 8;
/// The buffer has four dwords of input for each work-item, and then a row for each variable's last value.
pub const DWORDS: usize = 128 * (4 + VECTORS + SCALARS);

#[derive(Clone, Copy, Debug)]
pub enum Source {
    Vector(usize),
    Scalar(usize),
    Constant(u32),
}

#[derive(Clone, Copy, Debug)]
pub enum Operator {
    Add,
    Xor,
    Or,
    And,
    Multiply,
    /// The second source, shifted left by the first.
    Shift,
}

#[derive(Clone, Debug)]
pub enum Statement {
    Vector(Operator, usize, Source, Source),
    Scalar(Operator, usize, Source, Source),
    Copy(usize, Source),
    /// Gives the first the lesser of the other two, by a compare and a select.
    Least(usize, usize, usize),
    /// Shifts two variables left as one 64-bit number.
    WideShift(usize, usize, u32),
    /// Loads one of the work-item's own dwords of input.
    Load(usize, usize),
    /// Swaps a variable with one of the work-item's two dwords of LDS.
    Exchange(usize, usize),
    /// Reads one of the first eight lanes, whether it is active or not.
    ReadLane(usize, usize, usize),
    /// Branches on a bit of a variable. Each arm also sets a new register, which is then added to the variable.
    If {
        on: usize,
        bit: u32,
        arms: [Vec<Statement>; 2],
        skips: bool,
    },
    /// Runs from one to four times, by the low bits of a variable.
    While(usize, Vec<Statement>),
    Repeat(u32, Vec<Statement>),
}

pub struct Program(pub Vec<Statement>);

fn statements(random: &mut Rng, depth: u32) -> Vec<Statement> {
    let mut list = Vec::new();
    for _ in 0..if depth == 0 { 24 } else { random.usize(1..7) } {
        let [a, b, c] = [(); 3].map(|()| random.usize(..VECTORS));
        let scalar = random.usize(..SCALARS);
        let operator = [
            Operator::Add,
            Operator::Xor,
            Operator::Add,
            Operator::Or,
            Operator::And,
            Operator::Multiply,
            Operator::Shift,
        ][random.usize(..7)];
        let [x, y, z] = [(); 3].map(|()| match random.u8(..6) {
            0..3 => Source::Scalar(random.usize(..SCALARS)),
            3 | 4 => Source::Constant([0, 1, 2, 8, 1024, u32::MAX][random.usize(..6)]),
            _ => Source::Constant(random.u32(..)),
        });
        match random.u8(..if depth < 3 { 21 } else { 17 }) {
            0..3 => list.push(Statement::Vector(operator, a, Source::Vector(b), Source::Vector(c))),
            3 | 4 => list.push(Statement::Vector(operator, a, x, Source::Vector(b))),
            5 => list.push(Statement::Vector(operator, a, x, Source::Scalar(scalar))),
            6 => list.extend([a, c].map(|to| Statement::Vector(operator, to, y, Source::Vector(b)))),
            7 | 8 => list.push(Statement::Scalar(operator, scalar, Source::Scalar(random.usize(..SCALARS)), z)),
            9 => list.extend([
                Statement::Copy(a, if random.bool() { x } else { Source::Vector(b) }),
                Statement::Vector(Operator::Add, a, Source::Vector(a), Source::Vector(c)),
            ]),
            10 => list.push(Statement::Least(a, b, c)),
            11 => list.push(Statement::WideShift(a, (a + 1) % VECTORS, random.u32(..40))),
            12 => list.extend([Statement::Load(a, scalar % 4), Statement::Load(b, (scalar + 1) % 4)]),
            13 => list.push(Statement::Exchange(a, scalar % 2)),
            14 => list.push(Statement::ReadLane(scalar, a, b % 8)),
            15 => list.push(Statement::Copy(a, Source::Vector(b))),
            16 => list.extend([
                Statement::Vector(Operator::Shift, a, Source::Constant(3), Source::Vector(b)),
                Statement::Vector(Operator::Add, a, Source::Vector(a), Source::Vector(c)),
            ]),
            17 | 18 => list.push(Statement::If {
                on: a,
                bit: random.u32(..8),
                arms: [(); 2].map(|()| statements(random, depth + 1)),
                skips: random.bool(),
            }),
            19 => list.push(Statement::While(a, statements(random, depth + 1))),
            _ => list.push(Statement::Repeat(random.u32(1..9), statements(random, depth + 1))),
        }
    }
    list
}

struct Wave<'a> {
    /// By lane.
    vectors: Vec<[u32; VECTORS]>,
    lds: Vec<[u32; 2]>,
    scalars: [u32; SCALARS],
    input: &'a [u32],
}

fn apply(operator: Operator, a: u32, b: u32) -> u32 {
    match operator {
        Operator::Add => a.wrapping_add(b),
        Operator::Xor => a ^ b,
        Operator::Or => a | b,
        Operator::And => a & b,
        Operator::Multiply => a.wrapping_mul(b),
        Operator::Shift => b.wrapping_shl(a),
    }
}

impl Wave<'_> {
    fn value(&self, source: Source, lane: usize) -> u32 {
        match source {
            Source::Vector(index) => self.vectors[lane][index],
            Source::Scalar(index) => self.scalars[index],
            Source::Constant(value) => value,
        }
    }

    fn run(&mut self, list: &[Statement], active: &[usize]) {
        for statement in list {
            match *statement {
                Statement::Scalar(operator, to, a, b) => {
                    self.scalars[to] = apply(operator, self.value(a, 0), self.value(b, 0))
                }
                Statement::ReadLane(to, from, lane) => self.scalars[to] = self.vectors[lane][from],
                Statement::Repeat(count, ref body) => (0..count).for_each(|_| self.run(body, active)),
                Statement::If { on, bit, ref arms, skips } => {
                    let (set, clear): (Vec<usize>, Vec<usize>) =
                        active.iter().partition(|&&lane| self.vectors[lane][on] >> bit & 1 != 0);
                    [&set, &clear]
                        .into_iter()
                        .zip(arms)
                        .filter(|(lanes, _)| !skips || !lanes.is_empty())
                        .for_each(|(lanes, arm)| self.run(arm, lanes));
                    active.iter().for_each(|lane| {
                        self.vectors[*lane][on] =
                            self.vectors[*lane][on].wrapping_add(if set.contains(lane) { 3 } else { 5 })
                    });
                }
                Statement::While(on, ref body) => {
                    let trips: Vec<u32> = self.vectors.iter().map(|lane| lane[on] % 4 + 1).collect();
                    for trip in 0..active.iter().map(|&lane| trips[lane]).max().unwrap_or(1) {
                        self.run(body, &active.iter().copied().filter(|&lane| trip < trips[lane]).collect::<Vec<_>>());
                    }
                }
                _ => active.iter().for_each(|&lane| self.step(statement, lane)),
            }
        }
    }

    fn step(&mut self, statement: &Statement, lane: usize) {
        let own = self.vectors[lane];
        match *statement {
            Statement::Vector(operator, to, a, b) => {
                self.vectors[lane][to] = apply(operator, self.value(a, lane), self.value(b, lane))
            }
            Statement::Copy(to, from) => self.vectors[lane][to] = self.value(from, lane),
            Statement::Least(to, a, b) => self.vectors[lane][to] = own[a].min(own[b]),
            Statement::WideShift(low, high, count) => {
                let wide = (u64::from(own[high]) << 32 | u64::from(own[low])) << count;
                self.vectors[lane][low] = wide as u32;
                self.vectors[lane][high] = (wide >> 32) as u32;
            }
            Statement::Load(to, dword) => self.vectors[lane][to] = self.input[4 * lane + dword],
            Statement::Exchange(variable, slot) => {
                std::mem::swap(&mut self.vectors[lane][variable], &mut self.lds[lane][slot])
            }
            _ => unreachable!("the whole wave runs {statement:?}"),
        }
    }
}

impl Program {
    pub fn random(random: &mut Rng) -> Self {
        Self(statements(random, 0))
    }

    /// The buffer after a launch. Each vector variable starts as a dword of input, and each scalar one as its index.
    pub fn interpret(&self, input: &[u32], lanes: usize) -> Vec<u32> {
        let mut output = input.to_vec();
        for first in (0..WORK_ITEMS).step_by(lanes) {
            let active = (0..lanes.min(WORK_ITEMS - first)).collect::<Vec<_>>();
            let input = &input[4 * first..];
            let vectors = active
                .iter()
                .map(|lane| std::array::from_fn(|index| input[4 * lane + index % 4].wrapping_add(index as u32)));
            let mut wave = Wave {
                vectors: vectors.collect(),
                lds: vec![[7; 2]; lanes],
                scalars: std::array::from_fn(|index| index as u32),
                input,
            };
            wave.run(&self.0, &active);
            for lane in active {
                let values = wave.vectors[lane].iter().chain(&wave.scalars);
                values.enumerate().for_each(|(row, &value)| output[128 * (4 + row) + first + lane] = value);
            }
        }
        output
    }
}
