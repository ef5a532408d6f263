//! A random program, as the text of `program.h`.
//!
//! A program is a list of steps. In one kind each work-item runs random statements by itself, and in the others the
//! work-items exchange values. `kernel.hip` takes the steps for one work-item, and `host.cpp` for a whole workgroup in
//! turn. No result depends on the order of work-items: each stores only to its own slots, and atomics commute.

use fastrand::Rng;

use super::expression::{Scope, any_type, pick};

const PARAMETERS: &str = "(State &s, Memory &m)";
/// With more workgroups than this, the engine compiles a short kernel as a whole.
const MANY_GROUPS: u32 = 8500;

struct Generator {
    scope: Scope,
    /// The functions that have been written so far.
    functions: usize,
    /// How deep statements nest.
    nesting: u32,
}

impl Generator {
    fn below(&mut self, limit: usize) -> usize {
        self.scope.rng.usize(..limit)
    }

    fn variable(&mut self) -> (String, &'static str) {
        let number = self.below(self.scope.variables.len());
        (format!("s.v{number}"), self.scope.variables[number])
    }

    fn block(&mut self, depth: u32) -> String {
        let statements: String = (0..=self.below(4)).map(|_| self.statement(depth) + "\n").collect();
        format!("{{\n{statements}}}")
    }

    fn counted_loop(&mut self, depth: u32) -> String {
        let counter = format!("i{}", self.scope.loops);
        let bound = self.scope.index(1);
        let most = 2 + self.below(8);
        self.scope.loops += 1;
        let body = self.block(depth);
        self.scope.loops -= 1;
        format!("for (u32 {counter} = 0, end = {bound} % {most}; {counter} < end; {counter}++) {body}")
    }

    fn atomic(&mut self) -> String {
        let kinds = [
            ("add", "sums", "u64"),
            ("add", "small_sums", "u32"),
            ("xor", "parities", "u32"),
            ("max", "maxima", "i32"),
        ];
        let (operation, cells, ty) = pick(&mut self.scope.rng, &kinds);
        let cell = format!("&m.cells->{cells}[{} % CELLS]", self.scope.index(1));
        format!("__atomic_fetch_{operation}({cell}, {}, __ATOMIC_RELAXED);", self.scope.value(ty, 1))
    }

    fn statement(&mut self, depth: u32) -> String {
        let (variable, ty) = self.variable();
        let inner = depth.saturating_sub(1);
        match self.below(24) {
            0 | 1 if depth > 0 => format!("if {} {}", self.scope.condition(1), self.block(inner)),
            2 | 3 if depth > 0 => {
                format!("if {} {} else {}", self.scope.condition(1), self.block(inner), self.block(inner))
            }
            4..7 if depth > 0 => self.counted_loop(inner),
            7 if depth > 0 => {
                let cases: String = (0..3).map(|case| format!("case {case}: {} break;\n", self.block(inner))).collect();
                format!("switch ({} % 5) {{\n{cases}}}", self.scope.index(1))
            }
            8 | 9 if self.scope.loops > 0 => {
                let jump = pick(&mut self.scope.rng, &["break", "continue", "return"]);
                format!("if {} {jump};", self.scope.condition(1))
            }
            10 if self.functions > 0 => format!("function{}(s, m);", self.below(self.functions)),
            11 if self.nesting > 0 => self.atomic(),
            12 => format!(
                "m.slots[s.global * SLOTS + {} % SLOTS] ^= {};",
                self.scope.index(1),
                self.scope.value("u32", 2)
            ),
            13 if self.nesting > 0 => format!("s.array[{} % 6] = {};", self.scope.index(1), self.scope.value("u32", 2)),
            14 if self.nesting > 0 => format!("{variable} += {ty}(i8(s.array[{} % 6]));", self.scope.index(1)),
            _ => format!("{variable} = {};", self.scope.value(ty, 3)),
        }
    }

    fn giving(&mut self, ty: &str) -> String {
        format!("[]{PARAMETERS} {{ return {}; }}", self.scope.value(ty, 1))
    }

    fn choosing(&mut self) -> String {
        format!("[]{PARAMETERS} {{ return {}; }}", self.scope.index(1))
    }

    fn taking(&mut self) -> String {
        let (variable, ty) = self.variable();
        let taken = if ty.starts_with('f') { "i8(bits(taken) % 251)" } else { "bits(taken)" };
        format!("[](State &s, auto taken) {{ {variable} += {ty}({taken}); }}")
    }

    fn step(&mut self, may_repeat: bool) -> String {
        let ty = any_type(&mut self.scope.rng);
        match self.below(12) {
            0 | 1 => format!("g.through_lds({}, {}, {});", self.giving(ty), self.choosing(), self.taking()),
            2 => format!("g.sum_in_lds({}, {}, {});", self.giving("u32"), self.choosing(), self.taking()),
            3 => format!("g.shuffle({}, {}, {});", self.giving("u32"), self.choosing(), self.taking()),
            4 => format!("g.template shift_row<{}>({}, {});", 1 + self.below(15), self.giving("u32"), self.taking()),
            5 => format!("g.vote([]{PARAMETERS} {{ return {}; }}, {});", self.scope.condition(1), self.taking()),
            6 if may_repeat => {
                let steps = [self.step(false), self.step(false)].join("\n");
                format!("for (u32 round = 0; round <= g.memory.argument % 4; round++) {{\n{steps}\n}}")
            }
            _ => format!("g.each([]{PARAMETERS} {});", self.block(self.nesting)),
        }
    }

    fn function(&mut self) -> String {
        let inlining = pick(&mut self.scope.rng, &["noinline", "always_inline"]);
        let body = self.block(1);
        let name = format!("function{}", self.functions);
        self.functions += 1;
        format!("ANYWHERE __attribute__(({inlining})) inline void {name}{PARAMETERS} {body}\n")
    }
}

pub fn generate(seed: u64) -> String {
    let mut rng = Rng::with_seed(seed);
    let has_many_groups = rng.u8(..8) == 0;
    let (groups, block) = if has_many_groups { (MANY_GROUPS, 64) } else { (rng.u32(1..80), 32 * rng.u32(1..9)) };
    let argument = rng.u32(..);
    let most_variables = pick(&mut rng, &[6, 16, 60]);
    let variables: Vec<_> = (0..rng.usize(3..most_variables)).map(|_| any_type(&mut rng)).collect();
    let for_each_variable = |line: &dyn Fn(usize, &str) -> String| -> String {
        variables.iter().enumerate().map(|(number, ty)| line(number, ty)).collect()
    };
    let members = for_each_variable(&|number, ty| format!("{ty} v{number};\n"));
    let loads = for_each_variable(&|number, ty| format!("s.v{number} = load<{ty}>(m, s.global + {});\n", 67 * number));
    let stores = for_each_variable(&|number, _| {
        format!("m.slots[s.global * SLOTS + {number} % SLOTS] += u32(bits(s.v{number}) ^ bits(s.v{number}) >> 32);\n")
    });

    let nesting = if has_many_groups { 0 } else { rng.u32(1..4) };
    let function_count = if has_many_groups { 0 } else { rng.u32(..5).saturating_sub(2) };
    let step_count = if has_many_groups { 3 } else { rng.u32(3..14) };
    let mut generator = Generator { scope: Scope { rng, variables, loops: 0 }, functions: 0, nesting };
    let functions: String = (0..function_count).map(|_| generator.function()).collect();
    let steps: String = (0..step_count).map(|_| generator.step(true) + "\n").collect();
    format!(
        "constexpr u32 GROUPS = {groups}, BLOCK = {block}, ARGUMENT = {argument};\n\
         struct State : Item {{\n{members}u32 array[6];\n}};\n{functions}\
         template <class Group> ANYWHERE void steps(Group &g) {{\n\
         g.each([]{PARAMETERS} {{\n{loads}}});\n{steps}g.each([]{PARAMETERS} {{\n{stores}}});\n}}\n"
    )
}
