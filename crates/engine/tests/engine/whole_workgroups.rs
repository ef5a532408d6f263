//! Seeded random programs of several waves give the interpreter's bits when each workgroup is compiled as a whole.
//!
//! They set every register and every dword of LDS that they read. Some workgroups take other branches than the rest.

use std::{collections::BTreeSet, sync::Arc};

use fastrand::Rng;
use wavetank_engine::*;
use wavetank_isa::{Target, WaveSize};
use wavetank_object::KernelDescriptor;

use crate::{
    harness::*,
    writer::{Writer, ordinary},
};

const VGPRS: u32 = 6;
/// A workgroup's memory has rows of this many bytes: its scalars, a row for each register, and two to spare.
const ROW: u32 = 1024;
const BLOCK: u32 = (VGPRS + 3) * ROW;
const WORKGROUPS: u32 = 40;
const LDS_BYTES: u32 = 2 * ROW;

struct Program {
    writer: Writer,
    labels: u32,
    items: u32,
}

impl Program {
    /// An address in v51 that depends on the work-item alone.
    fn lds_address(&mut self) -> String {
        let rng = &mut self.writer.rng;
        match rng.u32(..3) {
            0 => format!("v_xor_b32 v51, {}, v50", 4 << rng.u32(..8)),
            1 => format!("v_and_b32 v51, {}, v50", 4 * rng.u32(..256)),
            _ => "v_mov_b32 v51, v50".to_owned(),
        }
    }

    fn access(&mut self) -> String {
        let data = self.writer.operand("v");
        let pair = self.writer.operand("V");
        let row = ROW * self.writer.rng.u32(..3);
        let offset = 4 * self.writer.rng.u32(..8);
        let text = match self.writer.rng.u32(..8) {
            0 | 1 => format!("{}; ds_write_b32 v51, {data} offset:{offset}", self.lds_address()),
            2 | 3 => format!("{}; ds_read_b32 {data}, v51 offset:{offset}", self.lds_address()),
            4 => format!("v_lshlrev_b32 v51, 1, v50; ds_write_b64 v51, {pair}"),
            5 => format!("global_store_dword v50, {data}, s[42:43] offset:{row}"),
            _ => format!("global_load_dword {data}, v50, s[42:43] offset:{}", row + offset),
        };
        self.writer.respelt(&text)
    }

    fn body(&mut self, depth: u32) -> String {
        let width = self.writer.sized("b32", "b64");
        let exec = self.writer.sized("exec_lo", "exec");
        let vcc = self.writer.sized("vcc_lo", "vcc");
        let saved =
            self.writer.sized(&format!("s{}", 24 + 2 * depth), &format!("s[{}:{}]", 24 + 2 * depth, 25 + 2 * depth));
        let mut text = String::new();
        for _ in 0..self.writer.rng.u32(1..20 >> depth) {
            self.labels += 1;
            let label = self.labels;
            let line = match self.writer.rng.u32(if depth < 2 { 0..20 } else { 4..20 }) {
                0 | 1 => {
                    let few = self.writer.rng.choice([1, 1, 2, 16, 32, 64, 100]).unwrap();
                    format!(
                        "v_cmp_gt_u32 {vcc}, {}, v50; s_and_saveexec_{width} {saved}, {vcc}; s_cbranch_execz @{label}
                        {} {label}:; s_mov_{width} {exec}, {saved}",
                        4 * few,
                        self.body(depth + 1)
                    )
                }
                2 => format!("s_cmp_eq_u32 s16, 0; s_cbranch_scc1 @{label}; {} {label}:", self.body(depth + 1)),
                3 => {
                    let mask = self.writer.operand("m");
                    let inner = self.writer.arithmetic();
                    format!("s_and_saveexec_{width} {saved}, {mask}; {inner}; s_mov_{width} {exec}, {saved}")
                }
                4 | 5 => self.writer.barrier().to_owned(),
                6..11 => self.access(),
                _ => self.writer.arithmetic(),
            };
            text += &format!("{line};");
        }
        text
    }

    fn text(&mut self) -> String {
        let id = if self.writer.target.info().architected_ids { "ttmp9" } else { "s2" };
        let each_register = |access: &dyn Fn(u32) -> String| -> String {
            (0..VGPRS)
                .map(|index| format!("v_add_u32 v52, {}, v50; {}, s[40:41];", ROW * (index + 1), access(index)))
                .collect()
        };
        let fill_lds: String = (0..LDS_BYTES / 4 / self.items)
            .map(|part| format!("ds_write_b32 v50, v{} offset:{};", part % VGPRS, 4 * self.items * part))
            .collect();
        let start = format!(
            "s_mul_i32 s3, {id}, {BLOCK}; s_add_u32 s40, s0, s3; s_addc_u32 s41, s1, 0; v_lshlrev_b32 v50, 2, v0
            s_add_u32 s42, s40, {}; s_addc_u32 s43, s41, 0; {} s_load_dwordx16 s[0:15], s[40:41], 0
            s_load_dword s16, s[40:41], 64; s_mov_b64 vcc, s[12:13]; {fill_lds} {};",
            (VGPRS - 1) * ROW,
            each_register(&|index| format!("global_load_dword v{index}, v52")),
            self.writer.barrier(),
        );
        let scalars: String = (0..12).map(|index| format!("v_xor_b32 v{0}, s{index}, v{0};", index % VGPRS)).collect();
        let end = format!("{scalars} {} s_endpgm", each_register(&|index| format!("global_store_dword v52, v{index}")));
        [start, end].map(|text| self.writer.respelt(&text)).join(&self.body(0))
    }

    fn memory(&mut self) -> Vec<u8> {
        let rng = &mut self.writer.rng;
        let is_ordinary = rng.bool();
        let value = |byte: u32| match is_ordinary {
            true => ordinary(rng, (byte % BLOCK / ROW + 3) as usize, byte / BLOCK > 8),
            false => edgy(rng),
        };
        let mut memory: Vec<_> = (0..WORKGROUPS * BLOCK).step_by(4).map(value).collect();
        let usual = rng.u32(..2);
        for (workgroup, block) in memory.chunks_mut(BLOCK as usize / 4).enumerate() {
            block[16] = usual ^ u32::from(workgroup > 8 && rng.u32(..12) == 0);
        }
        bytes(memory)
    }

    /// The memory afterwards, and how many workgroups ran as a whole.
    fn run(&self, code: &[u8], memory: &[u8], after: Option<u32>) -> (Vec<u32>, u64) {
        let Writer { target, level, wave, .. } = self.writer;
        let properties = descriptor().properties | u16::from(wave == WaveSize::Wave32) << 10;
        let Machine { space, kernel } =
            Machine::new(target, level, KernelDescriptor { properties, ..descriptor() }, code, memory);
        let machine = Machine { space, kernel: Arc::new(Arc::into_inner(kernel).unwrap().compiling_after(after)) };
        let dispatch = Dispatch { lds_bytes: LDS_BYTES, ..machine.dispatch(WORKGROUPS.into(), self.items) };
        assert_eq!(finish(&Grid::new(dispatch).unwrap()), Outcome::Completed);
        (words(&machine.read(DATA)), machine.kernel.workgroups_run_whole())
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "only x86-64 has a compiler")]
fn whole_workgroups_give_the_interpreters_bits() {
    let count = std::env::var("WAVETANK_TEST_PROGRAMS").map_or(240, |count| count.parse().unwrap());
    let mut compiled = 0;
    for seed in 0..count {
        use {Target::*, WaveSize::*};
        let (target, wave) = [(Gfx950, Wave64), (Gfx1201, Wave32), (Gfx950, Wave64), (Gfx1100, Wave64)][seed % 4];
        let level =
            if seed / 4 % 2 == 0 { VectorLevel::detect() } else { VectorLevel::detect().min(VectorLevel::Avx2) };
        let writer =
            Writer { rng: Rng::with_seed(seed as u64), target, wave, level, vgprs: VGPRS, used: BTreeSet::new() };
        let mut program = Program { writer, labels: 0, items: [64, 128, 256][seed % 3] };
        let text = program.text();
        let memory = program.memory();
        let code = assemble_for(target, wave, &text);
        let (expected, _) = program.run(&code, &memory, None);
        let (got, run_whole) = program.run(&code, &memory, Some(1));
        if let Some(at) = (0..got.len()).find(|&at| got[at] != expected[at]) {
            let byte = 4 * at as u32;
            let place = format!("workgroup {}, row {}, item {}", byte / BLOCK, byte % BLOCK / ROW, byte % ROW / 4);
            panic!("{}\nseed {seed}, {place}: {:#x}, not {:#x}", text.replace(';', "\n"), got[at], expected[at]);
        }
        compiled += usize::from(run_whole > 0);
    }
    assert!(compiled > count / 4, "only {compiled} programs ran as a whole; is there AVX2?");
}
