//! CDNA's wait states, from the manuals' two tables of them and from what `llc` pads.

use super::{
    Link::{Always, OtherOperation, Overlap, Same, Shifted},
    Rule, Side, Standing, any,
    file::{EXEC, HARDWARE, M0, SCALAR, SGPR, VCC, VECTOR},
    kind::*,
    rule,
    usage::{ADDEND, DATA, FIRST, LANE, MASK, READ, RESULT, SOURCE, WRITE, ZERO_TEST},
};

/// Wait states after a first instruction of 2, 4, 8 and 16 passes.
type States = [u8; 4];
/// A rule, and its wait states on gfx90a, gfx942 and gfx950. With none, the target does not have it.
type Row = (Rule, [States; 3]);

const NONE: States = [0; 4];

const fn each(gfx90a: u8, gfx942: u8, gfx950: u8) -> [States; 3] {
    [[gfx90a; 4], [gfx942; 4], [gfx950; 4]]
}

const fn all(states: u8) -> [States; 3] {
    each(states, states, states)
}

/// A vector instruction that the ordinary ALU runs.
const ALU: Side = any(VALU).except(MFMA);
const SETREG_WRITE: Side = any(SETREG).writing(HARDWARE);
const GETREG_READ: Side = any(GETREG).reading(HARDWARE);
const SCALAR_RESULT: Side = any(VALU).writing(SCALAR);
const EXEC_RESULT: Side = any(VALU).writing(EXEC);
const VECTOR_RESULT: Side = any(VALU).writing(VECTOR);
const PLAIN_RESULT: Side = any(VALU).except(MFMA | DOT).writing(VECTOR);
const MFMA_READ: Side = any(MFMA).reading(VECTOR);
const ANY_VECTOR_USE: Side = any(VALU).using(READ | WRITE, VECTOR);
const LANE_ACCESS: u64 = READ_LANE | WRITE_LANE;

#[rustfmt::skip]
const GENERAL: &[Row] = &[
    (rule("setreg-then-getreg", SETREG_WRITE, Overlap, GETREG_READ), all(2)),
    (rule("setreg-then-setreg", SETREG_WRITE, Overlap, SETREG_WRITE), all(2)),
    (rule("setreg-then-rfe", SETREG_WRITE, Overlap, any(RFE).reading(HARDWARE)), all(1)),
    (rule("setvskip-then-getreg", any(SETVSKIP).writing(HARDWARE), Overlap, GETREG_READ).not_in_llvm(), all(2)),
    (rule("setreg-vskip-then-vector", any(SETREG_VSKIP), Always, any(VALU | VMEM | LDS)).not_in_llvm(), all(2)),
    (rule("m0-then-use", any(SALU).writing(M0), Always, any(EARLY_M0)), all(1)),
    (rule("m0-then-buffer-load", any(SALU).writing(M0), Always, any(BUFFER_TO_LDS)).precaution(), all(1)),

    (rule("valu-mask-then-zero-test", SCALAR_RESULT, Overlap, any(VALU).using(ZERO_TEST, SCALAR)).not_in_llvm(), all(5)),
    (rule("valu-sgpr-then-lane-select", SCALAR_RESULT, Overlap, any(LANE_ACCESS).using(LANE, SCALAR)), all(4)),
    (rule("valu-sgpr-then-vmem", any(VALU).writing(SGPR | VCC | M0), Overlap, any(VMEM).reading(SCALAR)), all(5)),
    (rule("valu-sgpr-then-valu", SCALAR_RESULT, Overlap, any(VALU).using(SOURCE | ADDEND, SCALAR)), each(0, 2, 2)),
    (rule("valu-sgpr-then-carry-in", SCALAR_RESULT, Overlap, any(VALU).using(MASK, SCALAR)).precaution(), each(0, 2, 2)),
    (rule("valu-vcc-then-div-fmas", any(VALU).writing(VCC), Always, any(DIV_FMAS)), all(4)),
    (rule("valu-exec-then-vmem", EXEC_RESULT, Always, any(VMEM)).precaution(), all(5)),
    (rule("valu-exec-then-dpp", EXEC_RESULT, Always, any(DPP)), all(5)),
    (rule("valu-exec-then-lane-access", EXEC_RESULT, Always, any(LANE_ACCESS)), each(0, 4, 4)),
    (rule("valu-exec-then-permlane", any(COMPARE).writing(EXEC), Always, any(PERMLANE)), each(0, 0, 4)),

    (rule("valu-then-dpp", VECTOR_RESULT, Overlap, any(DPP).using(FIRST, VECTOR)), all(2)),
    (rule("write-then-dpp-operand", any(ANY).writing(VECTOR), Overlap, any(DPP).using(READ | WRITE, VECTOR)).precaution(), all(2)),
    (rule("valu-then-readlane", VECTOR_RESULT, Overlap, any(READ_LANE).using(FIRST, VECTOR)), each(0, 1, 1)),
    (rule("valu-then-permlane", VECTOR_RESULT, Overlap, any(PERMLANE).reading(VECTOR)), each(0, 0, 2)),
    (rule("trans-then-valu", any(TRANS).writing(VECTOR), Overlap, any(VALU).except(TRANS).reading(VECTOR)), each(0, 1, 1)),
    (rule("partial-result-then-valu", any(PARTIAL_RESULT).writing(VECTOR), Overlap, any(VALU).reading(VECTOR)), each(0, 1, 1)),
    (rule("partial-result-then-write", any(PARTIAL_RESULT).writing(VECTOR), Overlap, VECTOR_RESULT).precaution(), each(0, 1, 1)),
    (rule("packed-then-valu", any(PACKED_HIGH).writing(VECTOR), Overlap, ANY_VECTOR_USE).precaution(), each(0, 1, 1)),
    (rule("wide-store-then-write", any(WIDE_STORE).using(DATA, VECTOR), Overlap, VECTOR_RESULT), each(1, 2, 2)),
];

const fn result_of(kinds: u64) -> Side {
    any(kinds).using(RESULT, VECTOR)
}

const fn addend_of(kinds: u64) -> Side {
    any(kinds).using(ADDEND, VECTOR)
}

const FACTOR: Side = any(MFMA).using(SOURCE, VECTOR);
/// Anything but a matrix instruction that can touch vector registers.
const OTHER: Side = any(VALU | VMEM | LDS).except(MFMA);
const OTHER_READ: Side = OTHER.reading(VECTOR);
const OTHER_WRITE: Side = OTHER.writing(VECTOR);
const MEMORY_READ: Side = any(VMEM | LDS).using(SOURCE, VECTOR);

/// Until the result is in the registers.
const XDL_RESULT: [States; 3] = [[5, 0, 11, 19], [5, 7, 11, 19], [5, 8, 12, 20]];
const SGEMM_RESULT: [States; 3] = [NONE, [4, 6, 10, 18], [4, 6, 10, 18]];

#[rustfmt::skip]
const MATRIX: &[Row] = &[
    // An MFMA in between counts as one wait state, but holds up the next for its passes. Tensile's kernels rely on that.
    (Rule { ended_by: &[any(MFMA)], ..rule("valu-then-mfma", PLAIN_RESULT, Overlap, MFMA_READ) }, all(2)),
    (Rule { via: Some(any(MFMA)), ..rule("valu-then-later-mfma", PLAIN_RESULT, Overlap, MFMA_READ).precaution() }, all(2)),
    (rule("valu-exec-then-mfma", ALU.writing(EXEC), Always, any(MFMA)), all(4)),
    (rule("dot-then-dot-factor", result_of(DOT), Overlap, any(DOT).using(SOURCE, VECTOR)), all(3)),
    (rule("dot-then-other", result_of(DOT), OtherOperation, OTHER.using(READ | WRITE, VECTOR)), all(3)),
    (rule("dot-then-mfma", result_of(DOT), Overlap, any(MFMA).reading(VECTOR)).precaution().not_in_llvm(), all(3)),

    (rule("mfma-then-same-addend", result_of(XDL | SGEMM), Same, addend_of(MFMA)), [NONE, [2, 0, 0, 0], [2, 0, 0, 0]]),
    (rule("xdl-then-xdl-addend", result_of(XDL), Shifted, addend_of(XDL)), [[2, 0, 8, 16], [3, 5, 9, 17], [4, 6, 10, 18]]),
    (rule("xdl-then-gemm-addend", result_of(XDL), Shifted, addend_of(SGEMM | DGEMM)), [[3, 0, 9, 17], [3, 5, 9, 17], [3, 6, 10, 18]]),
    (rule("xdl-then-factor", result_of(XDL), Overlap, FACTOR), XDL_RESULT),
    (rule("xdl-then-read", result_of(XDL), Overlap, OTHER_READ), XDL_RESULT),
    (rule("xdl-then-write", result_of(XDL), Overlap, OTHER_WRITE), XDL_RESULT),
    (rule("xdl-addend-then-write", addend_of(XDL), Overlap, ALU.writing(VECTOR)), [[1, 3, 7, 15]; 3]),
    (rule("xdl-addend-then-load", addend_of(XDL), Overlap, any(VMEM | LDS).writing(VECTOR)).precaution(), [[1, 3, 7, 15]; 3]),

    (rule("sgemm-then-gemm-addend", result_of(SGEMM), Shifted, addend_of(SGEMM | DGEMM)), [NONE, [2, 4, 8, 16], [2, 4, 8, 16]]),
    (rule("sgemm-then-xdl-addend", result_of(SGEMM), Shifted, addend_of(XDL)).precaution().not_in_llvm(), [NONE, [2, 4, 8, 16], NONE]),
    (rule("sgemm-then-factor", result_of(SGEMM), Overlap, FACTOR), SGEMM_RESULT),
    (rule("sgemm-then-read", result_of(SGEMM), Overlap, OTHER_READ), SGEMM_RESULT),
    (rule("sgemm-then-write", result_of(SGEMM), Overlap, OTHER_WRITE), SGEMM_RESULT),

    // The 4x4 f64 product takes 4 passes. The 16x16 one takes 8, or 16 on gfx950.
    (rule("dgemm-then-same-addend", result_of(DGEMM_4), Same, addend_of(DGEMM_4)), all(4)),
    (rule("dgemm-then-gemm-addend", result_of(DGEMM), Shifted, addend_of(SGEMM | DGEMM)), [[0, 4, 9, 17]; 3]),
    (rule("dgemm-then-factor", result_of(DGEMM), Overlap, FACTOR), [[0, 6, 11, 19]; 3]),
    (rule("dgemm-then-valu-read", result_of(DGEMM), Overlap, ALU.reading(VECTOR)), [[0, 6, 11, 19]; 3]),
    (rule("dgemm-then-memory-read", result_of(DGEMM), Overlap, MEMORY_READ), [[0, 9, 18, 18]; 3]),
    (rule("dgemm-then-write", result_of(DGEMM), Overlap, OTHER_WRITE), [[0, 6, 11, 11]; 3]),
    (rule("dgemm-then-late-write", result_of(DGEMM_16), Overlap, ALU.writing(VECTOR)).precaution().not_in_llvm(), each(0, 0, 19)),
    (rule("dgemm-then-fma-f64", any(DGEMM), Always, any(FMA_F64)), all(2)),
    (Rule { via: Some(any(DGEMM)), ..rule("valu-dgemm-then-memory", VECTOR_RESULT, Overlap, MEMORY_READ) }, each(2, 0, 0)),
];

/// After a page fault, a run of memory instructions of one kind is replayed from its start. So nothing in the run may
/// change what another part of it reads. Any other instruction ends the run.
fn clause_rules(names: [&'static str; 4], unit: u64) -> [Rule; 4] {
    let others = (SALU | VALU | LDS | SMEM | VMEM) & !unit;
    let member = any(unit);
    let load = any(unit).using(RESULT, SCALAR | VECTOR);
    let overwriter = any(OVERWRITES_SOURCE).except(others);
    let sides = [
        (any(RETURNS).except(others).using(SOURCE, SCALAR | VECTOR), Overlap, load),
        (load, Always, overwriter),
        (overwriter, Always, member),
        (load, Always, any(STORE).except(others)),
    ];
    std::array::from_fn(|index| {
        let (first, link, second) = sides[index];
        let base = rule(names[index], first, link, second);
        Rule { distances: [1; 4], counted: any(others), standing: Standing::UnderXnack, ..base }
    })
}

const SMEM_CLAUSE: [&str; 4] =
    ["smem-clause-source", "smem-clause-own-source", "smem-clause-after-own-source", "smem-clause-store"];
const VMEM_CLAUSE: [&str; 4] =
    ["vmem-clause-source", "vmem-clause-own-source", "vmem-clause-after-own-source", "vmem-clause-store"];

/// The rules by this column of each [`Row`].
pub(super) fn rules(column: usize) -> Vec<Rule> {
    let rows = GENERAL.iter().chain(MATRIX).map(|&(rule, states)| Rule { distances: states[column], ..rule });
    let clauses = [clause_rules(SMEM_CLAUSE, SMEM), clause_rules(VMEM_CLAUSE, VMEM)];
    rows.filter(|rule| rule.distances != NONE).chain(clauses.into_iter().flatten()).collect()
}
