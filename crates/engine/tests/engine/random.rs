//! Seeded random instructions. The harness requires the same outcome on every path; a debug build also checks every
//! register index.

use std::collections::{BTreeMap, BTreeSet};

use wavetank_engine::*;
use wavetank_isa::{Inst, Operand, Target, Value, WaveSize, decode, mnemonics};

use crate::harness::*;

/// What the CDNA targets have and the engine refuses by name. `docs/engine.md` gives the reasons.
const REFUSED: &[&str] = &[
    "_format_",
    "buffer_store_lds_dword",
    "ds_condxchg32",
    "ds_gws_init",
    "ds_gws_sema",
    "ds_read_b96_tr_b6",
    "s_cbranch_g_fork",
    "s_cbranch_i_fork",
    "s_cbranch_join",
    "s_endpgm_",
    "s_rfe_",
    "s_scratch_",
    "s_sendmsghalt",
    "s_sethalt",
    "s_setkill",
    "v_mfma_ld_scale",
    "v_mqsad_u32_u8",
    "v_screen_partition",
];

/// Random words with runs of zeros, since unused fields must be zero.
fn random_words(rng: &mut fastrand::Rng) -> Vec<u8> {
    let mut bits = rng.u128(..);
    if rng.bool() {
        bits =
            bits & !(0x3f << 26) | [0x2f, 0x30, 0x34, 0x34, 0x34, 0x36, 0x37, 0x38, 0x3a, 0x1f][rng.usize(..10)] << 26;
    }
    if rng.u32(..8) == 0 {
        bits = bits & !0x1ff | [0xf9, 0xfa][rng.usize(..2)];
    }
    for _ in 0..rng.u32(..6) {
        let (first, count) =
            [(0, 8), (8, 8), (11, 4), (9, 8), (17, 8), (32, 8), (40, 8), (41, 18), (48, 8), (50, 9), (56, 8), (59, 5)]
                [rng.usize(..12)];
        bits &= !(((1 << count) - 1) << first);
    }
    bits.to_le_bytes().to_vec()
}

/// The same instruction on the registers that the harness fills and compares.
fn confined(inst: &Inst) -> Option<Inst> {
    let low = |operand: Operand| match operand.value {
        Value::Vgpr(index) => Operand { value: Value::Vgpr(index & 30), ..operand },
        Value::Sgpr(index) => Operand { value: Value::Sgpr(index & 12), ..operand },
        _ => operand,
    };
    let operands: Vec<_> = inst.operands().map(|(role, operand)| (role, low(operand))).collect();
    Inst::build(inst.target(), inst.wave(), inst.name(), inst.encoding(), &operands, &inst.fields().collect::<Vec<_>>())
        .ok()
}

fn samples(target: Target, each: usize) -> Vec<Inst> {
    let mut rng = fastrand::Rng::with_seed(5);
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for _ in 0..1_500_000 {
        let Ok(inst) = decode(target, WaveSize::Wave64, &random_words(&mut rng)) else { continue };
        let same = found.entry((inst.name(), inst.encoding() as u8)).or_default();
        if same.len() < each {
            same.extend(confined(&inst));
        }
    }
    found.into_values().flatten().collect()
}

fn check_every_instruction(target: Target) {
    let mut rng = fastrand::Rng::with_seed(6);
    let mut states = [u64::MAX, rng.u64(..)].map(|exec| State {
        exec,
        vcc: rng.u64(..),
        lds: vec![3; 256],
        scratch_bytes: 64,
        ..State::on(target)
    });
    for state in &mut states {
        state.v.iter_mut().flatten().chain(&mut state.s).for_each(|value| *value = edgy(&mut rng));
    }
    let (mut seen, mut lowered) = (BTreeSet::new(), BTreeSet::new());
    for (index, inst) in samples(target, 2).into_iter().enumerate() {
        let name = inst.name();
        seen.insert(name);
        // These leave the harness's code, wait, or read a clock.
        let escapes = inst.branch_target(0).is_some()
            || name.contains("memtime")
            || name.contains("realtime")
            || name == "ds_gws_barrier";
        let outcome =
            if escapes { Ok(()) } else { states[index % 2].try_code(&inst.encode(), &inst.to_string()).map(drop) };
        if !outcome.is_err_and(|fault| fault.kind == FaultKind::Unsupported(format!("the instruction {name}"))) {
            lowered.insert(name);
        }
    }
    let missing: Vec<_> =
        seen.difference(&lowered).filter(|name| !REFUSED.iter().any(|part| name.contains(part))).collect();
    assert_eq!(missing, [] as [&&str; 0]);
    let unseen: Vec<_> = mnemonics(target).filter(|name| !seen.contains(name) && !name.contains("mfma")).collect();
    assert!(unseen.len() < 10, "the sample lacks {unseen:?}");
}

#[test]
fn gfx950_instructions_agree_on_every_path() {
    check_every_instruction(Target::Gfx950);
}

#[test]
fn gfx90a_instructions_agree_on_every_path() {
    check_every_instruction(Target::Gfx90a);
}

#[test]
fn random_words_end_cleanly_and_write_nothing_outside_their_memory() {
    let mut rng = fastrand::Rng::with_seed(8);
    let mut faults = 0;
    for round in 0..4000 {
        let target = Target::ALL[round % Target::ALL.len()];
        let mut code = Vec::new();
        while code.len() < 64 {
            let words = random_words(&mut rng);
            let size = decode(target, target.info().default_wave, &words)
                .map_or(4 * usize::from(rng.u32(..20) == 0), |inst| inst.size());
            code.extend(&words[..size]);
        }
        let descriptor =
            wavetank_object::KernelDescriptor { properties: 1 << 3 | (round as u16 & 1) << 10, ..descriptor() };
        let machine = Machine::new(target, VectorLevel::detect(), descriptor, &code, &[0; 64]);
        let mut backing = vec![0xa5u8; 3 * 4096];
        // SAFETY: `backing` outlives the launch. Registers start at zero, so address 0 is what most accesses name.
        machine
            .space
            .map(unsafe { Region::new(0, backing.as_mut_ptr().add(4096), 4096, Permission::Write, ()) })
            .unwrap();
        let grid = Grid::new(Dispatch { lds_bytes: 512, scratch_bytes: 16, ..machine.dispatch(1, 64) }).unwrap();
        grid.turn(&mut Worker::default());
        grid.cancel();
        faults += usize::from(matches!(finish(&grid), Outcome::Faulted(fault) if !fault.to_string().is_empty()));
        assert!(backing[..4096].iter().chain(&backing[8192..]).all(|&byte| byte == 0xa5), "{code:x?}");
        assert_eq!(machine.read(CODE), code);
    }
    assert!(faults > 3000);
}
