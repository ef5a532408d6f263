//! CDNA5's hazards. A transcendental or a WMMA goes on beside later vector instructions, and nothing keeps those from
//! its registers. The manual has the rules, and the distances are LLVM's.

use super::{
    Cure,
    Link::{Always, Overlap},
    Rule, Side, any,
    file::{SGPR, VCC, VECTOR},
    kind::*,
    rdna::{CMPX_THEN_PERMLANE, WMMA_THEN_FACTOR},
    rule,
    usage::{RESULT, SOURCE},
};

/// So many vector instructions must stand between two that share a register, by the passes of the first.
const fn apart(name: &'static str, first: Side, second: Side, distances: [u8; 4]) -> Rule {
    Rule { distances, counted: any(VALU), cure: Cure::VectorNop, ..rule(name, first, Overlap, second) }
}

const OPERANDS: u8 = VECTOR | SGPR | VCC;
const BESIDE_TRANS: Side = any(VALU).except(TRANS | PAIR);
const BESIDE_PRODUCT: Side = any(VALU).except(TRANS | WMMA | PAIR);
const FACTOR: Side = any(DENSE_WMMA | SPARSE_WMMA).using(SOURCE, VECTOR);

const DENSE: Side = any(DENSE_WMMA);
const DENSE_DISTANCES: [u8; 4] = [0, 1, 4, 8];
const SPARSE: Side = any(SPARSE_WMMA);
const SPARSE_DISTANCES: [u8; 4] = [0, 0, 2, 4];

const TRANS_THEN_READ: Rule =
    apart("trans-then-read", any(TRANS).using(RESULT, OPERANDS), BESIDE_TRANS.reading(OPERANDS), [1; 4]);
const TRANS_THEN_WRITE: Rule =
    apart("trans-then-write", any(TRANS).using(SOURCE, OPERANDS), BESIDE_TRANS.using(RESULT, OPERANDS), [1; 4]);
const DENSE_THEN_READ: Rule =
    apart("dense-then-read", DENSE.using(RESULT, VECTOR), BESIDE_PRODUCT.reading(VECTOR), DENSE_DISTANCES);
const DENSE_THEN_WRITE: Rule =
    apart("dense-then-write", DENSE.using(RESULT | SOURCE, VECTOR), BESIDE_PRODUCT.writing(VECTOR), DENSE_DISTANCES);
const SPARSE_THEN_READ: Rule =
    apart("sparse-then-read", SPARSE.using(RESULT, VECTOR), BESIDE_PRODUCT.reading(VECTOR), SPARSE_DISTANCES);
const SPARSE_THEN_WRITE: Rule =
    apart("sparse-then-write", SPARSE.using(RESULT | SOURCE, VECTOR), BESIDE_PRODUCT.writing(VECTOR), SPARSE_DISTANCES);

const RULES: &[Rule] = &[
    CMPX_THEN_PERMLANE,
    WMMA_THEN_FACTOR,
    TRANS_THEN_READ,
    TRANS_THEN_WRITE,
    apart("dense-then-factor", DENSE.using(RESULT, VECTOR), FACTOR, [0, 2, 5, 9]),
    DENSE_THEN_READ,
    DENSE_THEN_WRITE,
    apart("sparse-then-factor", SPARSE.using(RESULT, VECTOR), FACTOR, [0, 0, 3, 5]),
    SPARSE_THEN_READ,
    SPARSE_THEN_WRITE,
    // LLVM adds this `s_nop` together with the second instruction, not in its hazard passes.
    Rule { distances: [1; 4], ..rule("setreg-then-msb", any(SETREG_MODE), Always, any(SET_MSBS)) }.not_in_llvm(),
];

/// The same for a dual-issue pair. The manual makes no exception for one, but LLVM 22 does not pad it.
const fn before_pair(name: &'static str, rule: Rule) -> Rule {
    let second = any(PAIR).using(rule.second.usage, rule.second.files);
    Rule { name, second, ..rule }.precaution().not_in_llvm()
}

const BEFORE_PAIRS: &[Rule] = &[
    before_pair("trans-then-pair-read", TRANS_THEN_READ),
    before_pair("trans-then-pair-write", TRANS_THEN_WRITE),
    before_pair("dense-then-pair-read", DENSE_THEN_READ),
    before_pair("dense-then-pair-write", DENSE_THEN_WRITE),
    before_pair("sparse-then-pair-read", SPARSE_THEN_READ),
    before_pair("sparse-then-pair-write", SPARSE_THEN_WRITE),
];

pub(super) fn rules() -> Vec<Rule> {
    [RULES, BEFORE_PAIRS].concat()
}
