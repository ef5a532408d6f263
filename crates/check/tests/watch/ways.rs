//! Seeded random programs have the same findings step by step, by blocks, compiled, and on several threads.
//!
//! Their workgroups mostly repeat each other, and some leave the pattern part of the way through.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use wavetank_check::{Finding, Kind};

use crate::harness::*;

/// The bytes that the host has filled. Beyond them, each workgroup keeps to a part of its own.
const FILLED: u32 = 32 << 10;
const WORKGROUPS: u32 = 12;

struct Writer {
    rng: Rng,
    labels: u32,
    /// One chance in this many that a wait, a barrier or a workgroup's own place is left out.
    care: u32,
}

impl Writer {
    fn slips(&mut self) -> bool {
        self.rng.u32(..self.care) == 0
    }

    fn wait(&mut self) -> &'static str {
        if self.slips() { "" } else { "s_waitcnt vmcnt(0) lgkmcnt(0)" }
    }

    /// A register for data. v13 starts out undefined.
    fn data(&mut self) -> u32 {
        if self.slips() { 13 } else { self.rng.u32(10..13) }
    }

    /// What is stored to global memory is never what was loaded, so that a race changes no value.
    fn global_access(&mut self) -> String {
        let stride = self.rng.choice([4, 4, 4, 8]).unwrap();
        let is_filled = self.rng.u32(..4) > 0;
        let pitch = if is_filled && self.slips() { self.rng.choice([0, 512, 1024]).unwrap() } else { 2048 };
        let start = if is_filled { 0 } else { FILLED };
        let lanes = if self.slips() { "v_and_b32 v1, 63, v0" } else { "v_mov_b32 v1, v0" };
        let stride = if self.slips() { stride } else { 4 };
        let value = self.rng.choice(["7", "s2", "v0"]).unwrap();
        let data = self.data();
        let access = match self.rng.u32(..8) {
            0..4 => format!("global_load_dword v{data}, v1, s[0:1]; {}", self.wait()),
            4 => "global_atomic_or v1, v2, s[0:1]".to_owned(),
            _ => "global_store_dword v1, v2, s[0:1]".to_owned(),
        };
        // Each site has values of its own, unless it stores the constant.
        let own = if value == "7" { 0 } else { self.labels << 8 };
        format!(
            "s_mul_i32 s3, s2, {pitch}; s_add_u32 s3, s3, {start}; {lanes}; v_mad_u32_u24 v1, v1, {stride}, s3
            v_mov_b32 v2, {value}; v_add_u32 v2, {own}, v2; {access}"
        )
    }

    fn lds_access(&mut self) -> String {
        let swap = self.rng.choice([0, 0, 1, 64]).unwrap();
        let shift = if self.rng.u32(..6) == 0 { "s_lshr_b32 s3, s2, 3" } else { "s_mov_b32 s3, 0" };
        let offset = 1024 * self.rng.u32(..2) + if self.slips() { 6000 } else { 0 };
        let data = self.data();
        let access = match self.rng.bool() {
            true => format!("ds_read_b32 v{data}, v1 offset:{offset}"),
            false => format!("v_add_u32 v2, {}, v0; ds_write_b32 v1, v2 offset:{offset}", self.labels << 8),
        };
        let barrier = if self.slips() { "" } else { "s_barrier" };
        format!("{shift}; v_xor_b32 v1, {swap}, v0; v_add_lshl_u32 v1, v1, s3, 2; {access}; {}; {barrier}", self.wait())
    }

    fn body(&mut self, depth: u32) -> String {
        let mut text = String::new();
        for _ in 0..self.rng.u32(1..12 >> depth) {
            self.labels += 1;
            let label = self.labels;
            let saved = 20 + 2 * depth;
            let workgroup = self.rng.u32(..WORKGROUPS);
            let line = match self.rng.u32(if depth < 2 { 0..16 } else { 3..16 }) {
                0 => {
                    let test = self.rng.choice(["eq", "lg", "lt"]).unwrap();
                    let inner = self.body(depth + 1);
                    format!("s_cmp_{test}_u32 s2, {workgroup}; s_cbranch_scc0 @l{label}; {inner} l{label}: s_nop 0")
                }
                1 => format!(
                    "s_mov_b32 s{saved}, 2; l{label}: s_nop 0; {} s_sub_u32 s{saved}, s{saved}, 1; s_cbranch_scc0 @l{label}",
                    self.body(depth + 1)
                ),
                // The last workgroups have fewer lanes, as at the edge of a tensor.
                2 => format!(
                    "s_mul_i32 s3, s2, 100; v_add_u32 v1, s3, v0; v_cmp_gt_u32 vcc, {}, v1
                    s_and_saveexec_b64 s[{saved}:{high}], vcc; {} s_mov_b64 exec, s[{saved}:{high}]",
                    100 * workgroup + 130,
                    self.body(depth + 1),
                    high = saved + 1,
                ),
                3..7 => self.global_access(),
                7..10 => self.lds_access(),
                10 => format!("v_and_b32 v1, 0, v{}; ds_read_b32 v14, v1; {}", self.data(), self.wait()),
                11 => format!("v_mov_b32_dpp v{}, v{} row_shr:1 row_mask:0xf bank_mask:0xf", self.data(), self.data()),
                12 => format!("v_cmp_gt_u32 vcc, s2, v0; v_cndmask_b32 v{}, v0, v{}, vcc", self.data(), self.data()),
                13 => format!("v_cmp_eq_u32 vcc, 0, v{}; s_cbranch_vccz @l{label}; l{label}: s_nop 0", self.data()),
                _ => format!("v_add_u32 v{}, v{}, v{}", self.data(), self.data(), self.data()),
            };
            text += &format!("{line};");
        }
        text
    }

    fn program(&mut self) -> String {
        let start = "v_mov_b32 v10, 1; v_mov_b32 v11, 2; v_mov_b32 v12, 3; v_lshlrev_b32 v1, 2, v0
            ds_write_b32 v1, v0; s_waitcnt lgkmcnt(0); s_barrier";
        format!("{start}; {}", self.body(0))
    }
}

/// What the order of workgroups must not change. It shows in counts, and in whether writes are equal amid a race.
fn sites(findings: &[Finding]) -> BTreeSet<String> {
    let has_race = findings.iter().any(|finding| finding.kind == Kind::GlobalRace);
    let site = |finding: &Finding| match finding.kind {
        Kind::SameValue if has_race => Finding { kind: Kind::GlobalRace, ..finding.clone() }.site(),
        _ => finding.site(),
    };
    findings.iter().map(site).collect()
}

#[test]
fn random_programs_have_the_same_findings_in_every_way() {
    let programs = std::env::var("WAVETANK_TEST_PROGRAMS").map_or(300, |count| count.parse().unwrap());
    let mut kinds = BTreeMap::<_, u64>::new();
    let mut clean = 0;
    for seed in 0..programs {
        let text = Writer { rng: Rng::with_seed(seed), labels: 0, care: [1000, 30, 6][seed as usize % 3] }.program();
        let launch = Launch {
            workgroups: WORKGROUPS.into(),
            waves: 2 + 2 * (seed as u32 % 2),
            filled: FILLED.into(),
            is_triton: seed % 5 == 0,
            asks_for_use: true,
            ..LAUNCH
        };
        let listing = text.replace(';', "\n");
        let findings = launch.run_as(STEPWISE, &text).0;
        let expected = counts(&findings);
        for way in [BY_BLOCKS, COMPILED] {
            assert_eq!(counts(&launch.run_as(way, &text).0), expected, "seed {seed}, {way:?}:\n{listing}");
        }
        assert_eq!(sites(&launch.run_as(PARALLEL, &text).0), sites(&findings), "seed {seed}:\n{listing}");
        for kind in BTreeSet::from_iter(findings.iter().map(|finding| finding.kind.name())) {
            *kinds.entry(kind).or_default() += 1;
        }
        clean += u64::from(findings.is_empty());
    }
    assert!(clean > programs / 10, "only {clean} programs are clean");
    for kind in ["missing-wait", "uninitialised", "lds-race", "global-race", "same-value", "out-of-range", "barrier"] {
        assert!(kinds.get(kind).is_some_and(|&count| count > programs / 100), "{kind} is rare: {kinds:?}");
    }
}
