//! Random C++ expressions over a work-item's state, in the words of `programs/differential/values.h`.

use fastrand::Rng;

const INTEGERS: [&str; 10] = ["u32", "u32", "i32", "i32", "u64", "i64", "u16", "i16", "u8", "i8"];
const FLOATS: [&str; 4] = ["f32", "f32", "f64", "f16"];

/// `A`, `B` and `C` stand for operands of the result's type, `N` for an index, and `P` for a condition.
const OF_ANY_TYPE: [&str; 8] =
    ["A + B", "A - B", "A * B", "-A", "P ? A : B", "lesser(A, B)", "greater(A, B)", "lesser(greater(A, B), C)"];
const OF_INTEGERS: [&str; 18] = [
    "A & B",
    "A | B",
    "A ^ B",
    "~A",
    "A * B + C",
    "(A & B) | C",
    "quotient(A, B)",
    "remainder_of(A, B)",
    "shift_left(A, N)",
    "shift_right(A, N)",
    "shift_right(A, 5) & 0x7ff",
    "high_product(A, B)",
    "short_product(A, B)",
    "__builtin_popcountl(u64(A))",
    "__builtin_clzg(u32(A), 32)",
    "__builtin_elementwise_add_sat(A, B)",
    "__builtin_elementwise_sub_sat(A, B)",
    "__builtin_elementwise_bitreverse(A)",
];
const OF_FLOATS: [&str; 6] = [
    "A / B",
    "__builtin_elementwise_abs(A)",
    "__builtin_elementwise_sqrt(A)",
    "__builtin_elementwise_floor(A)",
    "__builtin_elementwise_trunc(A)",
    "__builtin_elementwise_roundeven(A)",
];
/// The ids make accesses that are regular, and branches that part of a wave or a whole wave takes.
const IDS: [&str; 7] =
    ["s.global", "s.local", "s.group", "m.argument", "s.local / 64", "s.global * 3 + 1", "s.local % 16"];

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub fn any_type(rng: &mut Rng) -> &'static str {
    if rng.u8(..3) == 0 { pick(rng, &FLOATS) } else { pick(rng, &INTEGERS) }
}

fn is_float(ty: &str) -> bool {
    FLOATS.contains(&ty)
}

/// What expressions can name.
pub struct Scope {
    pub rng: Rng,
    /// The type of each variable `s.vN`.
    pub variables: Vec<&'static str>,
    /// How many loops are open. Their counters are `i0`, `i1` and so on.
    pub loops: usize,
}

impl Scope {
    fn constant(&mut self, ty: &str) -> String {
        let rng = &mut self.rng;
        match (is_float(ty), rng.u8(..3)) {
            (true, 0) => pick(rng, &["0.5", "1.0", "-2.0", "4.0", "0.0", "-0.0"]).to_owned(),
            (true, _) => format!("{:?}", f64::from(rng.i16(..)) / 256.0),
            (false, 0) => rng.i32(-17..66).to_string(),
            (false, 1) => format!("{}ul", (1u64 << rng.u32(..64)) - rng.u64(..2)),
            (false, _) => format!("{}ul", rng.u64(..)),
        }
    }

    fn converted(&mut self, to: &str, from: &str, value: &str) -> String {
        match (to, is_float(to), is_float(from)) {
            ("f16", ..) if from != "f16" => format!("narrowed(f32({value}))"),
            (_, false, true) if self.rng.bool() => format!("{to}(bits({value}))"),
            (_, false, true) => format!("{to}(truncated({value}))"),
            _ => format!("{to}({value})"),
        }
    }

    fn leaf(&mut self, ty: &str) -> String {
        match self.rng.u8(..10) {
            0..2 => format!("{ty}({})", self.constant(ty)),
            2 => {
                let id = self.id();
                self.converted(ty, "u32", &id)
            }
            _ => {
                let own = (0..self.variables.len()).filter(|&number| self.variables[number] == ty).collect::<Vec<_>>();
                let any = self.rng.usize(..self.variables.len());
                let number = self.rng.choice(own).unwrap_or(any);
                self.converted(ty, self.variables[number], &format!("s.v{number}"))
            }
        }
    }

    fn id(&mut self) -> String {
        let id = pick(&mut self.rng, &IDS);
        if self.loops > 0 && self.rng.bool() { format!("{id} + i{}", self.rng.usize(..self.loops)) } else { id.into() }
    }

    /// A `u32` that follows either the ids or the data.
    pub fn index(&mut self, depth: u32) -> String {
        if self.rng.bool() { format!("u32({})", self.id()) } else { self.value("u32", depth) }
    }

    pub fn condition(&mut self, depth: u32) -> String {
        match self.rng.u8(..6) {
            0 if depth > 0 => {
                let joint = pick(&mut self.rng, &["&&", "||", "!="]);
                format!("({} {joint} {})", self.condition(depth - 1), self.condition(depth - 1))
            }
            1 | 2 => format!("({} % {} < 2)", self.index(depth), self.rng.u32(3..9)),
            _ => {
                let ty = any_type(&mut self.rng);
                let comparison = pick(&mut self.rng, &["<", "<=", ">", ">=", "==", "!="]);
                format!("({} {comparison} {})", self.value(ty, depth), self.value(ty, depth))
            }
        }
    }

    fn form(&mut self, ty: &str) -> &'static str {
        match (is_float(ty), self.rng.u8(..6)) {
            // The host has no fused multiply-add of its own for f16.
            (true, 0) if ty != "f16" => "__builtin_elementwise_fma(A, B, C)",
            (true, 1) => pick(&mut self.rng, &OF_FLOATS),
            (false, 0..4) => pick(&mut self.rng, &OF_INTEGERS),
            _ => pick(&mut self.rng, &OF_ANY_TYPE),
        }
    }

    /// An expression whose type is exactly `ty`.
    pub fn value(&mut self, ty: &str, depth: u32) -> String {
        let Some(inner) = depth.checked_sub(1) else { return self.leaf(ty) };
        match self.rng.u8(..12) {
            0 => self.leaf(ty),
            1 => format!("load<{ty}>(m, {})", self.index(inner)),
            2 | 3 => {
                let from = any_type(&mut self.rng);
                let value = self.value(from, inner);
                self.converted(ty, from, &value)
            }
            _ => {
                let form = self.form(ty);
                let filled = form.chars().map(|letter| match letter {
                    'A' | 'B' | 'C' => self.value(ty, inner),
                    'N' => self.index(inner),
                    'P' => self.condition(inner),
                    _ => letter.to_string(),
                });
                format!("{ty}({})", filled.collect::<String>())
            }
        }
    }
}
