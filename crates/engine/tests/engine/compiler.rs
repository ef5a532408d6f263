//! Seeded random programs give the interpreter's bits when they are compiled. Each workgroup has other data, and some
//! break the patterns that earlier ones showed.

use std::{collections::BTreeSet, sync::Arc};

use fastrand::Rng;
use wavetank_engine::*;
use wavetank_isa::{Opcode, Target, WaveSize};
use wavetank_object::KernelDescriptor;

use crate::{
    harness::*,
    writer::{ARITHMETIC, Writer, ordinary},
};

/// A workgroup's memory holds its scalars, then its rows, then what its program loads and stores.
const BLOCK: usize = 32 << 10;
const ROWS: usize = 64;
const BUFFER: usize = 20 << 10;
const WORKGROUPS: usize = 24;
/// The bytes from lane to lane in the address registers, from v48 on, and from one sixteen lanes to the next.
const STRIDES: [(u32, u32); 10] =
    [(4, 64), (4, 200), (0, 0), (0, 36), (8, 128), (16, 256), (16, 0), (2, 32), (1, 16), (12, 192)];

impl Writer {
    fn access(&mut self) -> String {
        let pattern = self.rng.usize(..STRIDES.len());
        let offset = self.rng.u32(..40);
        let data = self.rng.u32(..8) * 4;
        // Mostly the size that makes the pattern dense.
        let size = Some(STRIDES[pattern].0).filter(|&size| size > 0 && self.rng.u32(..4) > 0);
        let size = size.unwrap_or_else(|| 4 << self.rng.u32(..3));
        let address = format!("v{}", 48 + pattern);
        let stores = self.rng.bool();
        let registers =
            |count: u32| if count > 1 { format!("v[{data}:{}]", data + count - 1) } else { format!("v{data}") };
        let data = registers(size / 4);
        let sign = self.rng.choice(["u", "i"]).unwrap();
        let sized = format!("{}{}", if size < 4 && !stores { sign } else { "b" }, 8 * size);
        let name = match (size, stores, sign) {
            _ if self.is_rdna() => sized.clone(),
            (4, ..) => "dword".into(),
            (8.., ..) => format!("dwordx{}", size / 4),
            (_, _, sign) => {
                let sign = if stores { "" } else { &sign.replace('i', "s") };
                format!("{sign}{}", ["byte", "short"][size as usize - 1])
            }
        };
        let (verb, lds_verb) = match (stores, self.is_rdna()) {
            (true, is_rdna) => ("store", if is_rdna { "store" } else { "write" }),
            (false, is_rdna) => ("load", if is_rdna { "load" } else { "read" }),
        };
        let both = |address: &str| if stores { format!("{address}, {data}") } else { format!("{data}, {address}") };
        match self.rng.u32(..8) {
            0 => format!("global_{verb}_{name} {}, s[16:17] offset:{}", both(&address), offset as i32 - 8),
            1 => format!("buffer_{verb}_{name} {data}, {address}, s[44:47], s20 offen offset:{offset}"),
            2 => {
                let carry = self.sized("s22", "s[22:23]");
                let add = ["v_addc_co_u32", "v_add_co_ci_u32"];
                format!(
                    "v_add_co_u32 v60, {carry}, s16, {address}; v_mov_b32 v61, s17; \
                     {} v61, {carry}, 0, v61, {carry}; global_{verb}_{name} {}, off offset:{offset}",
                    add[usize::from(self.is_rdna())],
                    both("v[60:61]")
                )
            }
            3 => {
                let name = if self.is_rdna() { "ds_load_2addr_b32" } else { "ds_read2_b32" };
                format!("{name} {}, {address} offset0:{} offset1:{offset}", registers(2), offset % 3)
            }
            4 => {
                format!("s_load_{} s[8:11], s[16:17], {}", if self.is_rdna() { "b128" } else { "dwordx4" }, 4 * offset)
            }
            5 => format!("scratch_{verb}_{name} {}, s20 offset:{}", both("off"), offset % 9 * 4 + offset / 39),
            _ => format!("ds_{lds_verb}_{sized} {} offset:{offset}", both(&address)),
        }
    }

    /// Code with branches, changes of EXEC and barriers, nested `depth` deep.
    fn body(&mut self, depth: u32, labels: &mut u32) -> String {
        let mut text = String::new();
        let width = self.sized("b32", "b64");
        let exec = self.sized("exec_lo", "exec");
        for _ in 0..self.rng.u32(1..40 >> depth) {
            *labels += 1;
            let label = *labels;
            let counter = 24 + 2 * depth;
            let saved = self.sized(&format!("s{counter}"), &format!("s[{counter}:{}]", counter + 1));
            let line = match self.rng.u32(if depth < 2 { 0..50 } else { 4..50 }) {
                0 => {
                    let test = self.rng.choice(["scc0", "scc1", "vccz", "vccnz", "execz"]).unwrap();
                    format!("s_cbranch_{test} @{label}; {} {label}:", self.body(depth + 1, labels))
                }
                1 => format!(
                    "s_mov_b32 s{counter}, 3; {label}:; {} s_sub_u32 s{counter}, s{counter}, 1; s_cbranch_scc0 @{label}",
                    self.body(depth + 1, labels)
                ),
                2 | 3 => {
                    let logic = self.rng.choice(["and", "and", "or", "xor"]).unwrap();
                    let mask = self.operand("m");
                    let inner = self.body(depth + 1, labels);
                    format!("s_{logic}_saveexec_{width} {saved}, {mask}; {inner} s_mov_{width} {exec}, {saved}")
                }
                4 => self.barrier().into(),
                5..14 => self.access(),
                14 => {
                    let mask = if self.is_rdna() { "" } else { "vcc," };
                    let compare = format!("v_cmpx_le_u32 {mask} {}, {}", self.operand("x"), self.operand("v"));
                    let kept = self.sized("s30", "s[30:31]");
                    let inner = self.arithmetic();
                    format!("s_mov_{width} {kept}, {exec}; {compare}; {inner}; s_mov_{width} {exec}, {kept}")
                }
                _ => self.arithmetic(),
            };
            text += &format!("{line};");
        }
        text.replace("s_sub_u32", self.target.spell(Opcode::SSubU32).unwrap())
    }

    fn program(&mut self) -> String {
        let id = if self.target.info().architected_ids { "ttmp9" } else { "s2" };
        let width = self.sized("b32", "b64");
        let exec = self.sized("exec_lo", "exec");
        let vcc = self.sized("vcc_lo", "vcc");
        let each_row = |access: &dyn Fn(usize) -> String| -> String {
            let step = |row| format!("v_add_u32 v70, {}, v71; {}, s[40:41];", 256 * (row + 1), access(row));
            (0..ROWS).map(step).collect()
        };
        let in_lds = |access: &dyn Fn(usize) -> String| -> String {
            (0..16).map(|row| format!("{} offset:{};", access(row), row * 4 * self.wave.lanes() as usize)).collect()
        };
        let start = format!(
            "s_mul_i32 s3, {id}, {BLOCK}; s_add_u32 s40, s0, s3; s_addc_u32 s41, s1, 0; v_lshlrev_b32 v71, 2, v0; {} {}\
             s_load_dwordx16 s[0:15], s[40:41], 0; s_load_dwordx8 s[16:23], s[40:41], 64; \
             s_mov_b64 s[44:45], s[16:17]; s_mov_b64 s[46:47], s[18:19]; s_and_b32 s17, s17, 0xffff; \
             s_mov_{width} {vcc}, {}; s_mov_{width} {exec}, {};",
            each_row(&|row| format!("global_load_dword v{row}, v70")),
            in_lds(&|row| format!("ds_write_b32 v71, v{row}")),
            self.sized("s12", "s[12:13]"),
            self.sized("s14", "s[14:15]"),
        );
        let scalars: String = (0..16).map(|index| format!("v_writelane_b32 v72, s{index}, {index};")).collect();
        let end = format!(
            "s_cselect_b32 s15, 1, 0; s_mov_b32 s14, exec_lo; s_mov_b64 s[12:13], vcc; s_mov_{width} {exec}, -1; \
             v_mov_b32 v72, 0; {scalars} global_store_dword v71, v72, s[40:41]; {} {} {} s_endpgm",
            in_lds(&|row| format!("ds_read_b32 v{}, v71", 80 + row)),
            (0..16).map(|row| format!("v_xor_b32 v{0}, v{0}, v{1};", 48 + row, 80 + row)).collect::<String>(),
            each_row(&|row| format!("global_store_dword v70, v{row}")),
        );
        [start, end].map(|text| self.respelt(&text)).join(&self.body(0, &mut 0))
    }

    /// The first workgroups keep to the patterns, and have all lanes active if `starts_whole`.
    fn block(&mut self, workgroup: usize, starts_whole: bool, is_ordinary: bool) -> Vec<u32> {
        let is_rdna = self.is_rdna();
        let rng = &mut self.rng;
        let value = |at: usize| if is_ordinary { ordinary(rng, at / 64 + 3, workgroup > 3) } else { edgy(rng) };
        let mut block: Vec<_> = (0..BLOCK / 4).map(value).collect();
        let mut strays = || workgroup > 3 && rng.u32(..12) == 0;
        if starts_whole && !strays() {
            block[14..16].fill(u32::MAX);
        }
        let buffer = DATA + (BLOCK * workgroup + BUFFER) as u64;
        let records = if strays() { 200 } else { 8192 };
        let flags = if is_rdna { 3 << 28 } else { 0 };
        let format = if strays() { 0 } else { 0x27000 };
        let idle_swizzle = (workgroup as u32 % 4) << 30;
        let high = (buffer >> 32) as u32 | idle_swizzle;
        block[16..21].copy_from_slice(&[buffer as u32, high, records, flags | format, 24]);
        for (index, (stride, pitch)) in STRIDES.into_iter().enumerate() {
            // The second start lies beyond the LDS.
            let stray = strays().then_some(7 * workgroup as u32 % 64);
            let start = if strays() { 4000 } else { 16 };
            let offset =
                |lane: u32| start + lane / 16 * pitch + lane % 16 * stride + 4 * u32::from(stray == Some(lane));
            block[64 * (49 + index)..][..64].copy_from_slice(&row(offset));
        }
        block
    }
}

struct Run {
    memory: Vec<u8>,
    outcome: Outcome,
    /// Empty unless it was traced.
    touched: Touched,
    compiled: usize,
    retreats: u64,
}

fn run(writer: &Writer, code: &[u8], memory: &[u8], mode: u32, is_traced: bool, after: Option<u32>) -> Run {
    let properties = descriptor().properties | u16::from(writer.wave == WaveSize::Wave32) << 10;
    let descriptor = KernelDescriptor { properties, rsrc1: descriptor().rsrc1 ^ mode, ..descriptor() };
    let Machine { space, kernel } = Machine::new(writer.target, writer.level, descriptor, code, memory);
    let machine = Machine { space, kernel: Arc::new(Arc::into_inner(kernel).unwrap().compiling_after(after)) };
    let dispatch = machine.dispatch(WORKGROUPS as u64, writer.wave.lanes());
    let footprint = is_traced.then(|| Arc::new(Footprint::default()));
    let dispatch =
        Dispatch { lds_bytes: 64 * writer.wave.lanes(), scratch_bytes: 80, footprint: footprint.clone(), ..dispatch };
    let outcome = finish(&Grid::new(dispatch).unwrap());
    let mut touched = Vec::new();
    if let Some(footprint) = footprint {
        footprint.drain(|_, kind, ranges| touched.extend(ranges.map(|range| (kind, range))));
    }
    let (compiled, retreats) = machine.kernel.compiler_counts();
    Run { memory: machine.read(DATA), outcome, touched, compiled, retreats }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "only x86-64 has a compiler")]
fn compiled_programs_give_the_interpreters_bits() {
    const FLUSHES: u32 = 3 << 16;
    const NOT_IEEE: u32 = 1 << 23;
    let count = std::env::var("WAVETANK_TEST_PROGRAMS").map_or(240, |count| count.parse().unwrap());
    let mut used = BTreeSet::new();
    let mut compiled = 0;
    let mut retreats = 0;
    let mut faults = 0;
    for seed in 0..count {
        use {Target::*, WaveSize::*};
        let (target, wave) = [(Gfx950, Wave64), (Gfx1201, Wave32), (Gfx950, Wave64), (Gfx1100, Wave64)][seed % 4];
        // A CPU with AVX-512 tests both kinds of code.
        let level =
            if seed / 4 % 2 == 0 { VectorLevel::detect() } else { VectorLevel::detect().min(VectorLevel::Avx2) };
        let mut writer =
            Writer { rng: Rng::with_seed(seed as u64), target, wave, level, vgprs: [4, 10, 48][seed % 3], used };
        let text = writer.program();
        let mode = [0, 0, FLUSHES | NOT_IEEE, FLUSHES, NOT_IEEE][seed % 5];
        let mut memory =
            bytes((0..WORKGROUPS).flat_map(|workgroup| writer.block(workgroup, seed % 7 < 4, seed % 7 < 2)));
        // Now and then, the last workgroup's buffer is cut short.
        memory.truncate(memory.len() - if seed % 11 == 0 { BLOCK - BUFFER - 100 } else { 0 });
        let code = assemble_for(target, wave, &text);
        let [interpreted, run] = [None, Some(1)].map(|after| run(&writer, &code, &memory, mode, seed % 13 < 4, after));
        let listing = text.replace(';', "\n");
        assert_eq!(run.outcome, interpreted.outcome, "seed {seed}:\n{listing}");
        assert_eq!(run.touched, interpreted.touched, "seed {seed}:\n{listing}");
        let got = words(&run.memory);
        let expected = words(&interpreted.memory);
        if let Some(at) = (0..got.len()).find(|&at| got[at] != expected[at]) {
            let place =
                format!("workgroup {}, row {}, lane {}", at * 4 / BLOCK, (at % (BLOCK / 4) / 64) as i32 - 1, at % 64);
            panic!("{listing}\nseed {seed}, {place}: {:#x}, not {:#x}", got[at], expected[at]);
        }
        used = writer.used;
        compiled += run.compiled;
        retreats += run.retreats;
        faults += usize::from(run.outcome != Outcome::Completed);
    }
    let unused: Vec<_> = ARITHMETIC.iter().flat_map(|it| it.0.split(' ')).filter(|name| !used.contains(name)).collect();
    assert_eq!(unused, [""; 0]);
    assert!((1..count / 5).contains(&faults), "{faults} programs faulted");
    assert!(
        compiled > 250 * count && retreats > count as u64,
        "{compiled} ops compiled, {retreats} retreats; is there AVX2?"
    );
}
