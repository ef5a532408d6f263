//! Each rule, executed against the instruction that it replaces.
//!
//! `WAVETANK_TEST_SEEDS=0..50` runs more, and `WAVETANK_TEST_ONLY=WORD` only the mnemonics that have that word.

mod data;
mod forms;
mod program;

use std::{collections::BTreeSet, env};

use fastrand::Rng;
use program::{MOST_ACCESSES, Program};
use wavetank::Gpu;
use wavetank_isa::{Inst, Role, Target, WaveSize, encodings, hazard::RegisterRange, mnemonics};
use wavetank_translate::{Treatment, treatment};

use crate::{HOSTS, assemble, checking};

/// Instructions that steer the wave or name a mode. Lines of their own test those that have a rule.
const STEERING: [&str; 18] = [
    "branch",
    "pc_b64",
    "s_call",
    "endpgm",
    "s_trap",
    "s_set",
    "s_getreg",
    "s_sendmsg",
    "s_movrel",
    "s_mem",
    "s_sleep",
    "s_waitcnt",
    "s_nop",
    "perflevel",
    "s_wakeup",
    "s_barrier",
    "ds_gws",
    "v_nop",
];

#[rustfmt::skip]
const LINES: &[&str] = &[
    "s_mov_b32 s20, 2\ns_setvskip s20, 1\nv_add_u32 v0, v1, v2\nv_cvt_pk_bf16_f32 v3, v3, v4\ns_mov_b32 s21, 9\ns_setvskip 0, 0",
    "s_mov_b32 s20, 2\ns_setvskip s20, 0\nv_add_u32 v0, v1, v2\nv_permlane32_swap_b32 v3, v4\ns_setvskip 0, 0",
    "s_setvskip 1, 0\nv_cmp_lt_u32 vcc, v1, v2\nv_bitop3_b32 v0, v1, v2, v3 bitop3:0x16\ns_setvskip 0, 0",
    "s_mov_b32 s20, 3\ns_set_gpr_idx_on s20, gpr_idx(SRC0)\nv_mov_b32 v0, v4\ns_set_gpr_idx_idx 1\nv_add_u32 v1, v5, v5\ns_set_gpr_idx_off",
    "s_set_gpr_idx_on 2, gpr_idx(DST)\nv_mov_b32 v8, v1\ns_set_gpr_idx_mode gpr_idx(SRC1,DST)\nv_sub_u32 v4, v2, v3\ns_set_gpr_idx_off",
    "s_mov_b32 m0, 1\ns_movrels_b32 s20, s22\ns_movreld_b32 s20, s24",
    "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 8), 0x05\nv_cvt_pk_f16_f32 v0, v1, v2\nv_cvt_pk_bf16_f32 v3, v4, v5\nv_cvt_pk_fp8_f32 v6, v7, v8
     s_getreg_b32 s20, hwreg(HW_REG_MODE, 0, 4)\ns_mov_b32 s21, 0xf0\ns_setreg_b32 hwreg(HW_REG_MODE, 0, 8), s21",
    "s_sleep 1\ns_setprio 1\ns_barrier\ns_memrealtime s[20:21]\ns_memtime s[22:23]\ns_mov_b64 s[20:21], 0\ns_mov_b64 s[22:23], 0",
];

const MODES: [&str; 5] = [
    ".amdhsa_float_denorm_mode_32 3",
    ".amdhsa_float_denorm_mode_32 0\n.amdhsa_float_denorm_mode_16_64 0\n.amdhsa_ieee_mode 0",
    ".amdhsa_float_denorm_mode_32 3\n.amdhsa_fp16_overflow 1",
    ".amdhsa_float_denorm_mode_32 1\n.amdhsa_float_round_mode_32 3\n.amdhsa_float_round_mode_16_64 1",
    ".amdhsa_float_denorm_mode_32 2",
];

#[derive(Clone)]
enum Case {
    Single(Inst),
    Lines(&'static str),
}

/// What surrounds the instructions of one kernel.
#[derive(Clone, Copy, Debug)]
struct Setting {
    seed: u64,
    guest: Gpu,
    is_crowded: bool,
    modes: &'static str,
}

#[derive(Default)]
struct Findings {
    failures: Vec<String>,
    executed: BTreeSet<(String, &'static str)>,
}

impl Setting {
    fn of(seed: u64, guest: Gpu) -> Self {
        Self { seed, guest, is_crowded: seed % 2 == 1, modes: MODES[seed as usize / 2 % MODES.len()] }
    }

    /// Compares `cases` on `host`. Those that the engine or the translator refuses by name are left out.
    fn compare(self, host: Gpu, mut cases: Vec<Case>, findings: &mut Findings) {
        while !cases.is_empty() {
            let mut program = Program::new(self.is_crowded);
            let random = &mut Rng::with_seed(self.seed);
            cases.iter().for_each(|case| match case {
                Case::Single(inst) => program.add(random, inst),
                Case::Lines(lines) => program.add_lines(random, lines),
            });
            let object = assemble(self.guest, &program.finish(self.modes));
            let Err(error) = self.run(host, &program, &object, &cases, findings) else {
                let names = cases
                    .iter()
                    .filter_map(|case| if let Case::Single(inst) = case { Some(inst.name()) } else { None });
                return findings.executed.extend(names.map(|name| (host.to_string(), name)));
            };
            let text = error.to_string();
            let count = cases.len();
            let is_named = |inst: &Inst| text.contains(&format!("`{inst}`")) || text.contains(&format!("{inst}  ;"));
            cases.retain(|case| !matches!(case, Case::Single(inst) if is_named(inst)));
            if cases.len() == count {
                return findings.failures.push(format!("{host}, {self:?}: {text}"));
            } else if env::var_os("WAVETANK_TEST_ONLY").is_some() {
                println!("left out: {text}");
            }
        }
    }

    fn run(
        self,
        host: Gpu,
        program: &Program,
        object: &[u8],
        cases: &[Case],
        findings: &mut Findings,
    ) -> Result<(), wavetank::Error> {
        let translated = wavetank::translate(object, host)?;
        let has_accesses =
            cases.iter().any(|case| matches!(case, Case::Single(inst) if inst.tickets().next().is_some()));
        // A multiple of both granules, and then more than any host has.
        for lds_bytes in [51_200].into_iter().chain((has_accesses && self.guest == Gpu::Gfx950).then_some(102_400)) {
            let [guest, device] = [self.guest, host].map(|gpu| checking(gpu).build().unwrap());
            let expected = program.launch(&guest, object, lds_bytes)?;
            let mut failures = match program.launch(&device, &translated, lds_bytes) {
                Ok(got) => program.differences(&expected, &got),
                Err(error) => vec![error.to_string()],
            };
            let known: Vec<_> = guest.take_findings().iter().map(wavetank::Finding::kind).collect();
            failures.extend(
                device
                    .take_findings()
                    .iter()
                    .filter(|finding| !known.contains(&finding.kind()))
                    .map(ToString::to_string),
            );
            findings.failures.extend(
                failures.iter().map(|failure| format!("{host}, seed {}, {lds_bytes} of LDS: {failure}", self.seed)),
            );
        }
        Ok(())
    }
}

/// Whether a matrix instruction's operands can each hold what suits them. Only its result may overlap others.
fn has_distinct_inputs(inst: &Inst) -> bool {
    let is_sparse = inst.opcode().mfma().is_some_and(|shape| shape.is_sparse);
    let inputs = inst.operands().filter(|&(role, _)| role != Role::Dst || is_sparse);
    let ranges: Vec<_> = inputs.filter_map(|(_, operand)| RegisterRange::of_operand(operand)).collect();
    let is_odd = |(role, operand): (Role, wavetank_isa::Operand)| {
        role != Role::Src2 && RegisterRange::of_operand(operand).is_none()
            || operand.value == wavetank_isa::Value::Float(wavetank_isa::InlineFloat::InvTwoPi)
    };
    !inst.operands().any(is_odd)
        && ranges.iter().enumerate().all(|(at, a)| ranges[..at].iter().all(|b| !a.overlaps(*b)))
}

fn seeds(usual: std::ops::Range<u64>) -> std::ops::Range<u64> {
    let given = env::var("WAVETANK_TEST_SEEDS").ok();
    given.map_or(usual, |text| text.split_once("..").map(|(a, b)| a.parse().unwrap()..b.parse().unwrap()).unwrap())
}

/// Runs every encoding of each mnemonic that `is_wanted` picks by its name and its treatment on gfx942.
fn check_all(guest: Gpu, usual: std::ops::Range<u64>, is_wanted: impl Fn(&str, Treatment) -> bool) {
    let (target, only): (Target, _) =
        (guest.to_string().parse().unwrap(), env::var("WAVETANK_TEST_ONLY").unwrap_or_default());
    let mut findings = Findings::default();
    let mut owed = BTreeSet::new();
    for (seed, host) in
        seeds(usual.clone()).flat_map(|seed| HOSTS.map(|host| (seed, host))).filter(|&(_, host)| host != guest)
    {
        let random = &mut Rng::with_seed(seed);
        let mut insts = Vec::new();
        for name in
            mnemonics(target).filter(|name| name.contains(&only) && !STEERING.iter().any(|part| name.contains(part)))
        {
            let opcode = target.opcode_named(name).unwrap();
            let [on_cdna, on_host] =
                [Gpu::Gfx942, host].map(|gpu| treatment(opcode, gpu.to_string().parse().unwrap()).unwrap());
            let can_reach_lds = ["ds_", "flat_", "buffer_load", "global_load_lds", "scratch_load_lds"]
                .iter()
                .any(|prefix| name.starts_with(prefix));
            let is_copied = on_host == Treatment::Same && (!can_reach_lds || name.contains("format"));
            if !is_wanted(name, on_cdna) || is_copied || matches!(on_host, Treatment::Refused(_)) {
                continue;
            }
            owed.insert((host.to_string(), name));
            for encoding in encodings(target, WaveSize::Wave64, opcode) {
                for is_plain in
                    [true, false].into_iter().filter(|&is_plain| !is_plain || seed == seeds(usual.clone()).start)
                {
                    let mut forms =
                        std::iter::repeat_with(|| forms::random_form(random, target, name, encoding, is_plain));
                    insts.extend(
                        forms.by_ref().take(2000).find(|form| !name.contains("mfma") || has_distinct_inputs(form)),
                    );
                }
            }
        }
        // Unless more are asked for, the seeds after the first take a sample.
        insts.retain(|_| seed == usual.start || seeds(usual.clone()) != usual || random.u8(..5) == 0);
        let (accesses, others): (Vec<_>, Vec<_>) = insts.into_iter().partition(|inst| inst.tickets().next().is_some());
        for batch in accesses.chunks(MOST_ACCESSES).chain(others.chunks(60)) {
            Setting::of(seed, guest).compare(host, batch.iter().copied().map(Case::Single).collect(), &mut findings);
        }
    }
    assert!(findings.failures.is_empty(), "{} differ:\n{}", findings.failures.len(), findings.failures.join("\n"));
    assert_eq!(
        owed.difference(&findings.executed).collect::<Vec<_>>(),
        Vec::<&(String, &str)>::new(),
        "these never ran"
    );
}

#[test]
fn what_gfx950_adds_or_changes_is_the_same_on_every_host() {
    check_all(Gpu::Gfx950, 0..10, |_, on_cdna| on_cdna != Treatment::Same);
}

#[test]
fn accesses_are_the_same_on_every_host_with_real_and_virtual_lds() {
    check_all(Gpu::Gfx950, 0..2, |name, on_cdna| {
        on_cdna == Treatment::Same && !name.starts_with("v_") && !name.starts_with("s_")
    });
}

#[test]
fn arithmetic_is_the_same_on_rdna() {
    check_all(Gpu::Gfx950, 0..2, |name, on_cdna| {
        on_cdna == Treatment::Same && (name.starts_with("v_") || name.starts_with("s_"))
    });
}

#[test]
fn what_gfx942_means_otherwise_is_the_same_on_rdna() {
    check_all(Gpu::Gfx942, 0..2, |name, _| ["fp8", "bf8", "xf32"].iter().any(|word| name.contains(word)));
}

#[test]
fn modes_that_skip_index_and_round_are_the_same_on_every_host() {
    let mut findings = Findings::default();
    for (seed, host, lines) in
        (0..4).flat_map(|seed| HOSTS.into_iter().flat_map(move |host| LINES.iter().map(move |line| (seed, host, line))))
    {
        // RDNA refuses to index registers when some are in scratch, and VSKIP cannot be read into no register.
        let can_be_crowded = !lines.contains("gpr_idx") && !lines.contains("vskip");
        let setting = Setting {
            is_crowded: seed == 1 && can_be_crowded,
            ..Setting::of(seed % 2 * 10 + seed / 2 * 20, Gpu::Gfx950)
        };
        setting.compare(host, vec![Case::Lines(lines)], &mut findings);
    }
    assert!(findings.failures.is_empty(), "{}", findings.failures.join("\n"));
}
