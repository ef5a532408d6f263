//! Runs a few instructions on a given state: at every vector level, and observed on the general paths.

use std::sync::{Arc, Mutex};

use wavetank_engine::*;
use wavetank_isa::{Opcode, Target, WaveSize, assemble_line};
use wavetank_object::KernelDescriptor;

pub const CODE: u64 = 0x10_0000;
const STATE: u64 = 0x20_0000;
/// The guest address of [`State::memory`]. A long one straddles a multiple of 4 GiB.
pub const DATA: u64 = 0x7_ffff_f000;
pub const MARKER: u32 = 0xdead_beef;
const VGPRS: usize = 64;
const AGPRS: usize = 16;

pub type Touched = Vec<(AccessKind, std::ops::Range<u64>)>;
pub type Row = [u32; 64];

pub fn row(lane: impl Fn(u32) -> u32) -> Row {
    std::array::from_fn(|index| lane(index as u32))
}

pub fn bytes(words: impl IntoIterator<Item = u32>) -> Vec<u8> {
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

pub fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

/// Instructions, separated by newlines or semicolons. A branch may name a `label:`.
pub fn assemble(target: Target, text: &str) -> Vec<u8> {
    assemble_for(target, WaveSize::Wave64, text)
}

pub fn assemble_for(target: Target, wave: WaveSize, text: &str) -> Vec<u8> {
    let lines: Vec<_> = text.split(['\n', ';']).map(str::trim).filter(|line| !line.is_empty()).collect();
    let encode =
        |line: &str| assemble_line(target, wave, line).unwrap_or_else(|error| panic!("{line}: {error}")).encode();
    let label = |line: &str| line.split_once(" @").map(|(_, label)| format!("{label}:"));
    let size = |line: &&str| {
        if line.ends_with(':') {
            0
        } else if label(line).is_some() {
            4
        } else {
            encode(line).len() as i32
        }
    };
    let mut code = Vec::new();
    for line in lines.iter().filter(|line| !line.ends_with(':')) {
        code.extend(match label(line) {
            Some(label) => {
                let destination: i32 = lines.iter().take_while(|line| **line != label).map(size).sum();
                let dwords = (destination - code.len() as i32) / 4 - 1;
                encode(&format!("{} {}", line.split_once(" @").unwrap().0, dwords as u16))
            }
            None => encode(line),
        });
    }
    code
}

/// 256 registers of each kind, denormals kept, IEEE mode, the argument pointer in s[0:1] and the workgroup id in s2.
pub fn descriptor() -> KernelDescriptor {
    let rsrc1 = 63 | 0xf0 << 12 | 1 << 21 | 1 << 23;
    let rsrc2 = 2 << 1 | 1 << 7 | 2 << 11;
    KernelDescriptor { rsrc1, rsrc2, rsrc3: 63, properties: 1 << 3, ..Default::default() }
}

pub struct Machine {
    pub space: Arc<AddressSpace>,
    pub kernel: Arc<Kernel>,
}

impl Machine {
    pub fn new(target: Target, level: VectorLevel, descriptor: KernelDescriptor, code: &[u8], memory: &[u8]) -> Self {
        let space = Arc::new(AddressSpace::default());
        space.map(Region::from_bytes(CODE, code, Permission::Execute)).unwrap();
        space.map(Region::from_bytes(DATA, memory, Permission::Write)).unwrap();
        Self { kernel: Arc::new(Kernel::new(target, level, space.clone(), descriptor, CODE).unwrap()), space }
    }

    fn with_kernel(self, change: impl FnOnce(Kernel) -> Kernel) -> Self {
        let kernel = change(Arc::into_inner(self.kernel).unwrap());
        Self { kernel: Arc::new(kernel), ..self }
    }

    /// The kernel's argument pointer is [`DATA`].
    pub fn dispatch(&self, workgroups: u64, items: u32) -> Dispatch {
        Dispatch::new(self.kernel.clone(), [workgroups * u64::from(items), 1, 1], [items, 1, 1], DATA)
    }

    pub fn read(&self, address: u64) -> Vec<u8> {
        let region = self.space.find(address).unwrap();
        let mut bytes = vec![0; (region.end() - address) as usize];
        region.read(address, &mut bytes);
        bytes
    }
}

pub fn finish(grid: &Grid) -> Outcome {
    let mut worker = Worker::default();
    while grid.outcome().is_none() {
        grid.run_slice(&mut worker);
    }
    grid.outcome().unwrap()
}

/// Suspends the wave before every instruction.
struct Stepper;

impl Observer for Stepper {
    fn instruction(&mut self, _: &Wave, _: &Site) -> Step {
        Step::Suspend
    }

    fn access(&mut self, _: &Wave, _: &Access) {}
}

#[derive(Clone, Debug, PartialEq)]
pub struct State {
    pub target: Target,
    /// A wave32 leaves the upper half of each row alone, and has no LDS here.
    pub wave: WaveSize,
    pub v: Vec<Row>,
    pub a: Vec<Row>,
    pub s: [u32; 32],
    pub vcc: u64,
    pub exec: u64,
    pub m0: u32,
    pub scc: bool,
    pub memory: Vec<u8>,
    /// A multiple of 256 bytes.
    pub lds: Vec<u8>,
    pub scratch_bytes: u32,
    pub has_exact_sums: bool,
    /// Code is compiled as soon as it has run.
    pub compiles: bool,
}

impl State {
    pub fn on(target: Target) -> Self {
        let v = vec![[MARKER; 64]; VGPRS];
        let a = vec![[MARKER; 64]; AGPRS];
        let s = [MARKER; 32];
        Self {
            target,
            wave: WaveSize::Wave64,
            v,
            a,
            s,
            vcc: 0,
            exec: u64::MAX,
            m0: 0,
            scc: false,
            memory: vec![0; 8],
            lds: vec![],
            scratch_bytes: 0,
            has_exact_sums: false,
            compiles: false,
        }
    }

    pub fn wave32(target: Target) -> Self {
        Self { wave: WaveSize::Wave32, exec: u32::MAX.into(), ..Self::on(target) }
    }

    pub fn new() -> Self {
        Self::on(Target::Gfx950)
    }

    pub fn with(mut self, index: usize, lane: impl Fn(u32) -> u32) -> Self {
        self.v[index] = row(lane);
        self
    }

    /// Gives the registers from v0 on one value in every lane.
    pub fn uniform(self, values: &[u32]) -> Self {
        values.iter().enumerate().fold(self, |state, (index, &value)| state.with(index, |_| value))
    }

    /// Puts a raw buffer resource for the first `size` bytes of memory in s[0:3]. Its base also serves as an address.
    pub fn with_buffer(mut self, memory: Vec<u8>, size: u32) -> Self {
        self.s[..4].copy_from_slice(&[DATA as u32, (DATA >> 32) as u32, size, 0x27000]);
        Self { memory, ..self }
    }

    pub fn wide(&self, index: usize, lane: usize) -> u64 {
        u64::from(self.v[index][lane]) | u64::from(self.v[index + 1][lane]) << 32
    }

    pub fn run(&self, text: &str) -> Self {
        self.try_run(text).unwrap_or_else(|fault| panic!("{text}: {fault:?}"))
    }

    pub fn try_run(&self, text: &str) -> Result<Self, Box<Fault>> {
        self.try_code(&assemble_for(self.target, self.wave, text), text)
    }

    pub fn try_code(&self, code: &[u8], label: &str) -> Result<Self, Box<Fault>> {
        let code = [&self.frame(false), code, &self.frame(true)].concat();
        let (reference, touched) = self.run_at(&code, VectorLevel::Portable, true);
        for level in VectorLevel::ALL.into_iter().filter(|level| level.is_available()) {
            match (self.run_at(&code, level, false), &reference) {
                ((Ok(got), footprint), Ok(reference)) => {
                    got.assert_same(reference, &format!("{label} at {level}"));
                    assert_eq!(footprint, touched, "{label} at {level}");
                }
                ((got, _), _) => assert_eq!(got.err(), reference.clone().err(), "{label} at {level}"),
            }
        }
        reference
    }

    pub fn assert_same(&self, other: &Self, label: &str) {
        for (index, (ours, theirs)) in self.v.iter().chain(&self.a).zip(other.v.iter().chain(&other.a)).enumerate() {
            assert!(ours == theirs, "{label}: register {index} is\n{ours:x?}, not\n{theirs:x?}");
        }
        assert!(self.memory == other.memory && self.lds == other.lds, "{label}: memory or LDS differs");
        let scalars = |state: &Self| (state.s, state.vcc, state.exec, state.m0, state.scc);
        assert_eq!(scalars(self), scalars(other), "{label}");
    }

    /// The code that loads the state, or that stores it and ends. The block holds scalars, then rows, then LDS.
    fn frame(&self, stores: bool) -> Vec<u8> {
        type Key = (Target, WaveSize, usize, bool);
        static BUILT: Mutex<Vec<(Key, Vec<u8>)>> = Mutex::new(Vec::new());
        let key = (self.target, self.wave, self.lds.len(), stores);
        let mut built = BUILT.lock().unwrap();
        if let Some((_, code)) = built.iter().find(|(known, _)| *known == key) {
            return code.clone();
        }
        let mut text = String::new();
        if stores {
            text += "s_cselect_b32 s37, 1, 0; s_mov_b64 s[32:33], vcc; s_mov_b64 s[34:35], exec; s_mov_b32 s36, m0; s_set_gpr_idx_off;";
        }
        text += &format!("s_mov_b64 exec, -1; s_mov_b64 s[96:97], {STATE};");
        text += "v_mbcnt_lo_u32_b32 v255, -1, 0; v_mbcnt_hi_u32_b32 v255, -1, v255; v_lshlrev_b32 v255, 2, v255; v_mov_b32 v253, v255;";
        let mut transfer = |before: &str, register: &str, after: &str| {
            let access = if stores {
                format!("global_store_dword v255, {register}")
            } else {
                format!("global_load_dword {register}, v255")
            };
            let (before, after) = if stores { (before, "") } else { ("", after) };
            text += &format!("{before}; {access}, s[96:97]; {after}; v_add_u32 v255, 0x100, v255;");
        };
        for (register, scalars) in [("v251", 0..32), ("v252", 32..38)] {
            let gather: String = scalars.map(|at| format!("v_writelane_b32 {register}, s{at}, {};", at % 32)).collect();
            transfer(&gather, register, "");
        }
        (0..VGPRS).for_each(|index| transfer("", &format!("v{index}"), ""));
        let letter = if self.target.info().has_agprs { 'a' } else { 'v' };
        let first = if self.target.info().has_agprs { 0 } else { VGPRS };
        (first..first + AGPRS).for_each(|index| transfer("", &format!("{letter}{index}"), ""));
        for offset in (0..self.lds.len()).step_by(256) {
            transfer(
                &format!("ds_read_b32 v254, v253 offset:{offset}"),
                "v254",
                &format!("ds_write_b32 v253, v254 offset:{offset}"),
            );
        }
        if stores {
            text += "s_endpgm";
        } else {
            text.extend(
                (0..38).map(|index| format!("v_readlane_b32 s{index}, v{}, {};", 251 + index / 32, index % 32)),
            );
            text += "s_mov_b64 vcc, s[32:33]; s_mov_b64 exec, s[34:35]; s_mov_b32 m0, s36; s_cmp_lg_u32 s37, 0";
        }
        if !self.target.has(Opcode::SSetGprIdxOff) {
            for (old, new) in [
                ("_dword", "_b32"),
                ("v_add_u32", "v_add_nc_u32"),
                ("ds_read", "ds_load"),
                ("ds_write", "ds_store"),
                ("s_set_gpr_idx_off", ""),
            ] {
                text = text.replace(old, new);
            }
        }
        built.push((key, assemble_for(self.target, self.wave, &text)));
        built.last().unwrap().1.clone()
    }

    /// The ranges of [`State::memory`] that `text` touches.
    pub fn footprint(&self, text: &str) -> Touched {
        let code = [self.frame(false), assemble_for(self.target, self.wave, text), self.frame(true)].concat();
        self.run_at(&code, VectorLevel::detect(), false).1
    }

    fn run_at(&self, code: &[u8], level: VectorLevel, observed: bool) -> (Result<Self, Box<Fault>>, Touched) {
        let footprint = Arc::new(Footprint::default());
        let mut touched = Vec::new();
        let outcome = self.run_with(code, level, observed, footprint.clone());
        footprint.drain(|region, kind, ranges| {
            let ranges = ranges.filter(|_| region.start() == DATA);
            touched.extend(ranges.map(|range| (kind, range.start - DATA..range.end - DATA)));
        });
        (outcome, touched)
    }

    fn run_with(
        &self,
        code: &[u8],
        level: VectorLevel,
        observed: bool,
        footprint: Arc<Footprint>,
    ) -> Result<Self, Box<Fault>> {
        let properties = descriptor().properties | u16::from(self.wave == WaveSize::Wave32) << 10;
        let machine =
            Machine::new(self.target, level, KernelDescriptor { properties, ..descriptor() }, code, &self.memory);
        let machine = machine.with_kernel(|kernel| {
            let kernel = if self.compiles { kernel.compiling_after(Some(1)) } else { kernel };
            if observed { kernel.without_fast_paths() } else { kernel }.with_exact_sums(self.has_exact_sums)
        });
        let mut scalars = self.s.to_vec();
        scalars.resize(64, 0);
        scalars.extend([
            self.vcc as u32,
            (self.vcc >> 32) as u32,
            self.exec as u32,
            (self.exec >> 32) as u32,
            self.m0,
            self.scc.into(),
        ]);
        scalars.resize(128, 0);
        let block = [&bytes(scalars)[..], &bytes(self.v.iter().chain(&self.a).flatten().copied()), &self.lds].concat();
        machine.space.map(Region::from_bytes(STATE, &block, Permission::Write)).unwrap();
        let observers = Vec::from_iter(observed.then(|| Arc::new(Mutex::new(Stepper)) as SharedObserver));
        let dispatch = Dispatch {
            lds_bytes: self.lds.len() as u32,
            scratch_bytes: self.scratch_bytes,
            observers,
            footprint: Some(footprint),
            ..machine.dispatch(1, self.wave.lanes())
        };
        if let Outcome::Faulted(fault) = finish(&Grid::new(dispatch).unwrap()) {
            return Err(fault);
        }
        let block = machine.read(STATE);
        let all = words(&block);
        let rows = all.as_chunks::<64>().0;
        let pair = |index: usize| u64::from(all[index]) | u64::from(all[index + 1]) << 32;
        Ok(Self {
            v: rows[2..][..VGPRS].to_vec(),
            a: rows[2 + VGPRS..][..AGPRS].to_vec(),
            s: all[..32].try_into().unwrap(),
            vcc: pair(64),
            exec: pair(66),
            m0: all[68],
            scc: all[69] != 0,
            memory: machine.read(DATA),
            lds: block[256 * (2 + VGPRS + AGPRS)..].to_vec(),
            ..*self
        })
    }
}

/// Random bits that favour the values at which arithmetic goes wrong, as integers and as floats of each width.
pub fn edgy(rng: &mut fastrand::Rng) -> u32 {
    const EDGES: [u32; 14] = [
        0,
        1,
        0x7fff_ffff,
        0x7f80_0000,
        0x7fc0_0001,
        0x7f80_0001,
        0x0080_0000,
        0x007f_ffff,
        0x3f80_0000,
        0x7c00_7e01,
        0x7d00_0001,
        0x3c00_8000,
        0x7ff0_0000,
        0x7f7f_ffff,
    ];
    match rng.u32(..6) {
        0 | 1 => EDGES[rng.usize(..EDGES.len())] ^ rng.u32(..2) << 31,
        2 => rng.i32(-70..70) as u32,
        3 => (rng.f32() * 20.0 - 10.0).to_bits(),
        _ => rng.u32(..),
    }
}
