//! A kernel that runs some instructions one by one, and stores all that each leaves.

use std::{fmt::Write, ops::Range};

use fastrand::Rng;
use wavetank::{Device, Error};
use wavetank_isa::{Element, Encoding, Field, Inst, Operand, OperandType, Role, Value};

use super::data::{self, Style};

/// The vector and accumulation registers that instructions name.
pub const WINDOW: u8 = 48;
pub const DATA_SGPRS: Range<u16> = 20..44;
/// A pair of vector registers.
pub const ADDRESS: u16 = 50;
pub const RESOURCE: u16 = 8;
pub const MEMORY: u16 = 12;
pub const SCALAR_OFFSET: u16 = 14;
/// Each access has this many bytes of memory, and of LDS, to itself.
const REGION: usize = 4096;
pub const MOST_ACCESSES: usize = 12;
const BYTES: usize = REGION * MOST_ACCESSES;
const SCRATCH_DWORDS: usize = 16;

/// What one row of the output holds.
struct Row {
    case: usize,
    what: String,
    element: Element,
}

#[derive(Default)]
pub struct Program {
    text: String,
    input: Vec<u32>,
    memory: Vec<u32>,
    rows: Vec<Row>,
    /// For each region, the case that uses it and what it holds.
    regions: Vec<(usize, Element)>,
    cases: Vec<String>,
    /// The vector, accumulation and scalar registers that are live throughout.
    live: [u32; 3],
}

/// The output rows, and then memory and LDS.
pub struct Results([Vec<u32>; 3]);

macro_rules! line {
    ($program:expr, $($format:tt)*) => { writeln!($program.text, $($format)*).unwrap() };
}

/// RDNA's own instruction stands in for these, and its last bits differ.
fn is_f16_dot(text: &str) -> bool {
    text.starts_with("v_dot2_f32_f16") || text.starts_with("v_dot2c_f32_f16")
}

/// Within a few places of the larger of an f32 result and its terms, which are below 16.
fn are_close(a: u64, b: u64) -> bool {
    let [a, b] = [a, b].map(|bits| f32::from_bits(bits as u32));
    (a - b).abs() <= 4.0 * f32::EPSILON * a.abs().max(16.0)
}

fn name(value: Value, index: u8) -> String {
    match value {
        Value::Vgpr(first) => format!("v{}", first + u16::from(index)),
        Value::Agpr(first) => format!("a{}", first + u16::from(index)),
        Value::Sgpr(first) => format!("s{}", first + u16::from(index)),
        _ => unreachable!("{value:?} is not numbered"),
    }
}

impl Program {
    /// If it `is_crowded`, no vector or scalar register is free.
    pub fn new(is_crowded: bool) -> Self {
        let live = if is_crowded { [256, WINDOW.into(), 102] } else { [52, WINDOW.into(), DATA_SGPRS.end.into()] };
        let mut this = Self { live, memory: vec![0; BYTES / 4], ..Self::default() };
        this.text += "s_load_dwordx4 s[4:7], s[0:1], 0\ns_load_dwordx4 s[8:11], s[0:1], 16\ns_mov_b64 s[12:13], s[8:9]
            s_mov_b64 s[16:17], s[10:11]\ns_mov_b32 s11, 0x27000\ns_mov_b32 s14, 32\ns_mov_b64 s[18:19], 0\nv_lshlrev_b32 v48, 2, v0\n";
        for number in (0..live[0]).filter(|&number| number != 48) {
            line!(this, "v_add_u32 v{number}, {}, v48", number << 16);
        }
        (0..live[1]).for_each(|number| line!(this, "v_accvgpr_write_b32 a{number}, v{}", number % 48));
        (DATA_SGPRS.start.into()..live[2]).for_each(|number| line!(this, "s_movk_i32 s{number}, {}", 77 * number));
        (0..SCRATCH_DWORDS).for_each(|at| line!(this, "scratch_store_dword off, v{at}, off offset:{}", 4 * at));
        this
    }

    /// Copies a region between memory and LDS.
    fn move_region(&mut self, region: usize, is_inward: bool) {
        line!(self, "v_lshlrev_b32 v49, 4, v48\nv_add_u32 v49, {}, v49", region * REGION);
        for offset in (0..64).step_by(8) {
            if is_inward {
                line!(
                    self,
                    "global_load_dwordx2 v[50:51], v49, s[12:13] offset:{offset}\nds_write_b64 v49, v[50:51] offset:{offset}"
                );
            } else {
                line!(
                    self,
                    "ds_read_b64 v[50:51], v49 offset:{offset}\nglobal_store_dwordx2 v49, v[50:51], s[16:17] offset:{offset}"
                );
            }
        }
    }

    fn fill(&mut self, first: Value, registers: &[[u32; 64]]) {
        for (index, lanes) in (0..).zip(registers) {
            if let Value::Sgpr(_) = first {
                line!(self, "s_mov_b32 {}, {:#x}", name(first, index), lanes[0]);
            } else {
                line!(
                    self,
                    "v_add_u32 v49, {}, v48\nglobal_load_dword {}, v49, s[4:5]",
                    4 * self.input.len(),
                    name(first, index)
                );
                self.input.extend(lanes);
            }
        }
    }

    fn store(&mut self, register: &str, what: String, element: Element) {
        line!(self, "v_add_u32 v51, {}, v48\nglobal_store_dword v51, {register}, s[6:7]", 256 * self.rows.len());
        self.rows.push(Row { case: self.cases.len() - 1, what, element });
    }

    /// Gives an access a region, and its lanes distinct places there. Some are out of range, where that is allowed.
    fn set_address(&mut self, random: &mut Rng, inst: &Inst) {
        let element = inst.operand_type(Role::Data0).map_or(Element::B32, |ty| ty.element);
        let region = self.regions.len();
        let encoding = inst.encoding();
        let contents = data::registers(random, OperandType { element, packed: true }, REGION / 256, Style::Edges);
        let words = (0..64).flat_map(|lane| contents.iter().map(move |register| register[lane]));
        self.memory.splice(region * REGION / 4..(region + 1) * REGION / 4, words);
        self.regions.push((self.cases.len() - 1, element));
        self.move_region(region, true);
        let start = (region * REGION) as u32;
        let is_indexed = inst.field(Field::Idxen) == Some(1);
        let mut places: [u32; 64] = std::array::from_fn(|lane| start + 32 * lane as u32);
        random.shuffle(&mut places);
        match encoding {
            Encoding::Scratch => places = places.map(|_| 4 * random.u32(..8)),
            Encoding::Lds if inst.name().contains("permute") => places = places.map(|_| random.u32(..)),
            Encoding::Lds if !inst.name().contains("condxchg") => places[random.usize(..64)] = 0x4_0000,
            Encoding::Buffer if is_indexed => places = places.map(|place| place / 32),
            Encoding::Buffer => places[random.usize(..64)] = 0x4_0000,
            _ => {}
        }
        self.fill(Value::Vgpr(ADDRESS), &[places, [16; 64]]);
        let (stride, records) = if is_indexed { (32, start / 32 + 60) } else { (0, start + 2000) };
        line!(
            self,
            "s_or_b32 s9, s13, {:#x}\ns_mov_b32 s10, {records}\ns_mov_b32 m0, {}",
            stride << 16 | random.u32(..2) << 30,
            start + 512
        );
        if matches!(encoding, Encoding::Flat | Encoding::Global) && inst.operand(Role::Base).is_none() {
            // Some lanes of a flat access go to LDS.
            let in_memory = if encoding == Encoding::Flat { 0x3355_0ff0_u32 } else { u32::MAX };
            line!(self, "s_mov_b64 vcc, src_shared_base\nv_mov_b32 v51, vcc_hi\ns_mov_b32 exec_lo, {in_memory:#x}");
            line!(
                self,
                "v_mov_b32 v51, s13\nv_add_co_u32 v50, vcc, s12, v50\nv_addc_co_u32 v51, vcc, 0, v51, vcc\ns_mov_b64 exec, -1"
            );
        }
    }

    fn set_operands(&mut self, random: &mut Rng, inst: &Inst) {
        let shape = inst.opcode().mfma();
        let wild = random.choice([None, Some(Role::Src0), Some(Role::Src1)]).unwrap();
        for (role, operand) in
            inst.operands().filter(|(role, _)| !matches!(role, Role::Addr | Role::Base | Role::ScalarOffset))
        {
            let mut holds = inst.operand_type(role).unwrap();
            if holds.element == Element::F8f6f4 {
                let format = inst.field(if role == Role::Src0 { Field::Cbsz } else { Field::Blgp }).unwrap();
                holds.element = [Element::Fp8, Element::Bf8, Element::Fp6, Element::Bf6, Element::Fp4][format as usize];
            }
            // With one product in each sum, any values give the same result in any order.
            let style = match (shape, role) {
                _ if is_f16_dot(inst.name()) => Style::Small,
                (None, _) => Style::Edges,
                _ if wild.is_none() => Style::Small,
                _ if wild == Some(role) => Style::MostlyFinite,
                (Some(shape), Role::Src0 | Role::Src1) => Style::Single(shape.size * shape.blocks),
                _ if holds.element == Element::F32 => Style::Single(0),
                _ => Style::Edges,
            };
            let mut contents = data::registers(random, holds, operand.dwords.into(), style);
            if matches!(role, Role::ScaleA | Role::ScaleB) && wild.is_none() {
                contents[0] = contents[0].map(|_| 0x7e7e_7e7e + (random.u32(..) & 0x0303_0303));
            }
            if matches!(operand.value, Value::Sgpr(_) | Value::Vgpr(_) | Value::Agpr(_)) {
                self.fill(operand.value, &contents);
            }
        }
    }

    /// Adds `inst`, with contents that suit its operands.
    pub fn add(&mut self, random: &mut Rng, inst: &Inst) {
        self.cases.push(inst.to_string());
        line!(self, "s_mov_b32 m0, {}", random.u32(..64));
        if inst.tickets().next().is_some() {
            self.set_address(random, inst);
        }
        self.set_operands(random, inst);
        let written = [Role::Dst, Role::CarryOut, Role::Src0]
            .into_iter()
            .filter(|&role| role != Role::Src0 || inst.name().contains("swap"));
        let results = written.filter_map(|role| Some((inst.operand(role)?, inst.operand_type(role)?.element)));
        self.run(random, &inst.to_string(), !inst.name().contains("_tr_"), &results.collect::<Vec<_>>());
    }

    /// Adds lines that find random bits in the first 16 vector registers, and leave their results there.
    pub fn add_lines(&mut self, random: &mut Rng, lines: &str) {
        self.cases.push(lines.to_owned());
        let holds = OperandType { element: Element::B32, packed: false };
        let all = Operand::new(Value::Vgpr(0), 16);
        self.fill(all.value, &data::registers(random, holds, 16, Style::Edges));
        line!(self, "s_mov_b32 m0, {}", random.u32(..));
        self.run(
            random,
            lines,
            true,
            &[(all, Element::B32), (Operand::new(Value::Sgpr(DATA_SGPRS.start), 4), Element::B32)],
        );
    }

    fn run(&mut self, random: &mut Rng, lines: &str, can_be_sparse: bool, results: &[(Operand, Element)]) {
        let masks = [
            u64::MAX,
            u64::MAX,
            random.u64(..),
            random.u64(..),
            random.u64(..) & random.u64(..),
            1 << random.u32(..64),
            0,
        ];
        let exec = if can_be_sparse { random.choice(masks).unwrap() } else { u64::MAX };
        line!(
            self,
            "s_mov_b32 vcc_lo, {:#x}\ns_mov_b32 vcc_hi, {:#x}\ns_cmp_eq_u32 1, {}",
            random.u32(..),
            random.u32(..),
            random.u8(..2)
        );
        line!(self, "s_mov_b32 exec_lo, {:#x}\ns_mov_b32 exec_hi, {:#x}\n{lines}", exec as u32, exec >> 32);
        line!(
            self,
            "s_cselect_b32 s2, 1, 0\ns_mov_b64 s[0:1], exec\ns_mov_b64 exec, -1\ns_waitcnt 0\ns_getreg_b32 s3, hwreg(HW_REG_MODE, 0, 8)\nv_mov_b32 v49, 0"
        );
        let each = |is_scalar: bool| {
            let is_wanted = move |(operand, _): &&(Operand, Element)| match operand.value {
                Value::Sgpr(_) => is_scalar,
                value => !is_scalar && matches!(value, Value::Vgpr(_) | Value::Agpr(_)),
            };
            results
                .iter()
                .filter(is_wanted)
                .flat_map(|&(operand, element)| (0..operand.dwords).map(move |at| (name(operand.value, at), element)))
        };
        let scalars = ["s0", "s1", "vcc_lo", "vcc_hi", "m0", "s2", "s3"]
            .map(str::to_owned)
            .into_iter()
            .chain(each(true).map(|(name, _)| name));
        scalars.enumerate().for_each(|(lane, scalar)| line!(self, "v_writelane_b32 v49, {scalar}, {lane}"));
        self.store("v49", format!("EXEC {exec:#x}: EXEC, VCC, M0, SCC, MODE and scalar results"), Element::B32);
        each(false)
            .for_each(|(register, element)| self.store(&register, format!("EXEC {exec:#x}: {register}"), element));
        for (register, _) in each(false) {
            line!(
                self,
                "{} {register}, 0",
                if register.starts_with('a') { "v_accvgpr_write_b32" } else { "v_mov_b32" }
            );
        }
    }

    /// Stores what is left of every register, and of scratch and LDS, and gives the kernel's source.
    pub fn finish(&mut self, modes: &str) -> String {
        self.cases.push("any of them".to_owned());
        let mix = "v_alignbit_b32 v49, v49, v49, 5\nv_add_u32 v49,";
        for (file, numbers) in [("v", 0..self.live[0]), ("a", 0..self.live[1]), ("s", 0..self.live[2])] {
            line!(self, "v_mov_b32 v49, 0");
            // The rest hold addresses.
            for number in
                numbers.filter(|number| !matches!((file, number), ("v", 49..52) | ("s", 4..=10 | 12..=13 | 15..18)))
            {
                if file == "a" {
                    line!(self, "v_accvgpr_read_b32 v50, a{number}\n{mix} v50, v49")
                } else {
                    line!(self, "{mix} {file}{number}, v49")
                }
            }
            self.store("v49", format!("a hash of all {file} registers"), Element::B32);
        }
        for at in 0..SCRATCH_DWORDS {
            line!(self, "scratch_load_dword v49, off, off offset:{}", 4 * at);
            self.store("v49", format!("dword {at} of scratch"), Element::B32);
        }
        (0..self.regions.len()).for_each(|region| self.move_region(region, false));
        let descriptor = format!(
            ".amdhsa_enable_private_segment 1\n.amdhsa_private_segment_fixed_size {}\n{modes}",
            4 * SCRATCH_DWORDS
        );
        crate::kernel(&(self.text.clone() + "s_endpgm"), &descriptor, 4)
    }

    pub fn launch(&self, device: &Device, object: &[u8], lds_bytes: u32) -> Result<Results, Error> {
        let input = device.upload(&[&self.input[..], &[0]].concat())?;
        let rows = device.zeroed(64 * self.rows.len())?;
        let memory = device.upload(&self.memory)?;
        let lds = device.zeroed(BYTES / 4)?;
        let kernel = device.load(object)?.kernel("k")?;
        kernel
            .launch([1; 3], [64, 1, 1])
            .buffer(&input)
            .buffer(&rows)
            .buffer(&memory)
            .buffer(&lds)
            .dynamic_lds(lds_bytes)
            .run()?;
        Ok(Results([rows, memory, lds].map(|buffer| buffer.to_vec())))
    }

    /// A line for each case whose results differ.
    pub fn differences(&self, Results(expected): &Results, Results(got): &Results) -> Vec<String> {
        let mut found = Vec::<(usize, String)>::new();
        let mut compare = |case: usize, what: &str, element, part: usize, places: [usize; 2], at: usize| {
            let [a, b] = [expected, got]
                .map(|state| u64::from(state[part][places[0]]) | u64::from(state[part][places[1]]) << 32);
            // A sum of zeros can have either sign.
            let is_zero = |bits: u64| element == Element::F32 && self.cases[case].contains("mfma") && bits << 33 == 0;
            let is_dot_error = element == Element::F32 && is_f16_dot(&self.cases[case]) && are_close(a, b);
            if !(data::are_alike(element, a, b) || is_zero(a) && is_zero(b) || is_dot_error)
                && found.last().is_none_or(|last| last.0 != case)
            {
                found.push((case, format!("{}\n    {what}, at {at}: {b:#x} for {a:#x}", self.cases[case])));
            }
        };
        let mut rows = self.rows.iter().enumerate();
        while let Some((first, row)) = rows.next() {
            let second = if row.element == Element::F64 { rows.next().unwrap().0 } else { first };
            (0..64).for_each(|lane| {
                compare(row.case, &row.what, row.element, 0, [first, second].map(|place| 64 * place + lane), lane)
            });
        }
        for (region, &(case, element)) in self.regions.iter().enumerate() {
            for at in (region * REGION / 4..(region + 1) * REGION / 4).step_by(2) {
                compare(case, "memory", element, 1, [at, at + 1], 4 * at);
                compare(case, "LDS", element, 2, [at, at + 1], 4 * at);
            }
        }
        found.into_iter().map(|(_, text)| text).collect()
    }
}
