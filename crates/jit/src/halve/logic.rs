//! Any function of three bits, from the fewest of AVX2's operations on two.

use std::sync::LazyLock;

use super::half::Half;

/// The truth tables of the three sources themselves.
const SOURCES: [u8; 3] = [0xf0, 0xcc, 0xaa];

#[derive(Clone, Copy)]
enum Step {
    And,
    Or,
    Xor,
    Without,
}

/// For each truth table but those of the sources and the constants, the last step and the tables that it combines.
static RECIPES: LazyLock<[Option<(Step, u8, u8)>; 256]> = LazyLock::new(|| {
    let mut recipes = [None; 256];
    let mut by_cost = vec![[&SOURCES[..], &[0, u8::MAX]].concat()];
    while by_cost.iter().map(Vec::len).sum::<usize>() < recipes.len() {
        let mut found = Vec::new();
        for (firsts, seconds) in by_cost.iter().zip(by_cost.iter().rev()) {
            for (a, b) in firsts.iter().flat_map(|&a| seconds.iter().map(move |&b| (a, b))) {
                for (step, table) in
                    [(Step::And, a & b), (Step::Or, a | b), (Step::Xor, a ^ b), (Step::Without, a & !b)]
                {
                    if recipes[usize::from(table)].is_none() && !by_cost[0].contains(&table) {
                        recipes[usize::from(table)] = Some((step, a, b));
                        found.push(table);
                    }
                }
            }
        }
        by_cost.push(found);
    }
    recipes
});

pub(super) fn apply(table: u8, sources: [Half<'_>; 3]) -> Half<'_> {
    let Some((step, a, b)) = RECIPES[usize::from(table)] else {
        let source = SOURCES.iter().position(|&source| source == table);
        return source.map_or_else(|| sources[0].like(table as i8 as u32), |index| sources[index]);
    };
    let a = apply(a, sources);
    let b = apply(b, sources);
    match step {
        Step::And => a & b,
        Step::Or => a | b,
        Step::Xor => a ^ b,
        Step::Without => a.without(b),
    }
}
