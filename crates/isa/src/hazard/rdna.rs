//! RDNA's hazards. The manuals give those of WMMA and of RDNA4's scalar registers; the rest are what `llc` cures.

use super::{
    AluCounter::{self, SaSdst, VaSdst, VaVcc, VaVdst},
    Cure,
    Link::{Always, Overlap, WithLaterResult},
    Primer, Rule, Side, any,
    file::{EXEC, SGPR, VCC, VECTOR},
    kind::*,
    rule,
    usage::{MASK, RESULT, SOURCE},
};
use crate::target::WaveSize;

pub(super) const CMPX_THEN_PERMLANE: Rule = Rule {
    distances: [1; 4],
    counted: any(VALU).except(V_NOP),
    cure: Cure::VectorMove,
    ..rule("cmpx-then-permlane", any(COMPARE).writing(EXEC), Always, any(PERMLANE))
};

pub(super) const WMMA_THEN_FACTOR: Rule = Rule {
    distances: [1; 4],
    counted: any(VALU),
    cure: Cure::VectorNop,
    ..rule("wmma-then-factor", any(WMMA).using(RESULT, VECTOR), Overlap, any(WMMA).using(SOURCE, VECTOR))
};

const BOTH: &[Rule] = &[
    CMPX_THEN_PERMLANE,
    WMMA_THEN_FACTOR,
    // LLVM adds this `s_nop` together with the message, not in its hazard passes.
    Rule { distances: [1; 4], ..rule("nop-before-dealloc", any(ANY).except(S_NOP), Always, any(DEALLOC)) }
        .not_in_llvm(),
];

/// These wait by themselves until every vector result is written.
const VECTOR_MEMORY: &[Side] = &[any(VMEM | LDS)];
const VECTOR_SOURCE: Side = any(VALU).reading(VECTOR);

const TRANS_USE: Rule = Rule {
    distances: [6; 4],
    counted: any(VALU),
    ended_by: VECTOR_MEMORY,
    ended_by_two: Some(any(TRANS)),
    cure: Cure::Drain(VaVdst),
    ..rule("trans-then-valu", any(TRANS).writing(VECTOR), Overlap, VECTOR_SOURCE)
};

/// A wave64 runs as two halves, and forwarding loses track of them when EXEC changes between two results.
const PARTIAL_FORWARDING: Rule = Rule {
    distances: [3; 4],
    counted: any(VALU),
    ended_by: VECTOR_MEMORY,
    via: Some(any(SALU).writing(EXEC)),
    cure: Cure::Drain(VaVdst),
    ..rule("results-across-exec-write", any(VALU).writing(VECTOR), WithLaterResult(5), VECTOR_SOURCE)
};

/// A write of a scalar register that the vector unit has read before, and then a read of the new value.
const fn rewrite(
    name: &'static str,
    primer: Primer,
    counter: AluCounter,
    files: u8,
    ended_by: &'static [Side],
) -> Rule {
    let (writer, readers) = if matches!(counter, SaSdst) { (SALU, SALU | VALU) } else { (VALU, VALU) };
    Rule {
        primer: Some(primer),
        ended_by,
        cure: Cure::Drain(counter),
        ..rule(name, any(writer).writing(files), Overlap, any(readers).reading(files))
    }
}

const MASK_READ: Primer = Primer { read: any(VALU).using(MASK, SGPR | VCC), in_pairs: false, once: true };

const MASK_REWRITES: &[Rule] = &[
    rewrite("mask-rewritten-by-salu", MASK_READ, SaSdst, SGPR | VCC, &[]),
    rewrite("mask-rewritten-by-valu", MASK_READ, VaSdst, SGPR, &[]),
    rewrite("vcc-mask-rewritten-by-valu", MASK_READ, VaVcc, VCC, &[]),
];

const PAIR_READ: Primer = Primer { read: any(VALU).reading(SGPR | VCC), in_pairs: true, once: false };
/// These wait by themselves until every scalar result is written.
const SCALAR_READERS: Side = any(SMEM | BUFFER);

const SGPR_REWRITES: &[Rule] = &[
    rewrite("sgpr-rewritten-by-salu", PAIR_READ, SaSdst, SGPR, &[SCALAR_READERS]),
    rewrite("sgpr-rewritten-by-valu", PAIR_READ, VaSdst, SGPR, &[SCALAR_READERS, any(SALU).reading(SGPR)]),
    rewrite("vcc-rewritten-by-salu", PAIR_READ, SaSdst, VCC, &[SCALAR_READERS, any(VALU).writing(VCC)]),
    rewrite(
        "vcc-rewritten-by-valu",
        PAIR_READ,
        VaVcc,
        VCC,
        &[SCALAR_READERS, any(SALU).reading(VCC), any(SALU).writing(VCC)],
    ),
];

pub(super) fn rdna3_rules(wave: WaveSize) -> Vec<Rule> {
    match wave {
        WaveSize::Wave32 => [BOTH, &[TRANS_USE]].concat(),
        WaveSize::Wave64 => [BOTH, &[TRANS_USE, PARTIAL_FORWARDING], MASK_REWRITES].concat(),
    }
}

/// RDNA3's, but hardware waits for a transcendental's result.
pub(super) fn rdna35_rules(wave: WaveSize) -> Vec<Rule> {
    match wave {
        WaveSize::Wave32 => BOTH.to_vec(),
        WaveSize::Wave64 => [BOTH, &[PARTIAL_FORWARDING], MASK_REWRITES].concat(),
    }
}

pub(super) fn rdna4_rules() -> Vec<Rule> {
    [BOTH, SGPR_REWRITES].concat()
}
