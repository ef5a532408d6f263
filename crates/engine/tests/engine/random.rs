//! Seeded random instructions. The harness requires the same outcome on every path; a debug build also checks every
//! register index.

use std::collections::{BTreeMap, BTreeSet};

use wavetank_engine::*;
use wavetank_isa::{
    Inst, Operand, Target, Value, WaveSize, decode,
    layout::{self, Family},
    mnemonics,
};

use crate::harness::*;

/// Random words with runs of zeros, since unused fields must be zero.
fn random_words(rng: &mut fastrand::Rng, target: Target) -> Vec<u8> {
    let mut bits = rng.u128(..);
    let encodings = match layout::family(target) {
        Family::Gfx9 => [0x2f, 0x30, 0x34, 0x34, 0x34, 0x36, 0x37, 0x38, 0x3a, 0x1f],
        Family::Gfx11 => [0x2f, 0x32, 0x33, 0x35, 0x35, 0x36, 0x37, 0x38, 0x3d, 0x1f],
        Family::Gfx12 => [0x2f, 0x32, 0x33, 0x35, 0x35, 0x36, 0x3b, 0x31, 0x3d, 0x1f],
        Family::Gfx125 => [0x2f, 0x32, 0x33, 0x35, 0x34, 0x36, 0x3b, 0x31, 0x3d, 0x1f],
    };
    if rng.bool() {
        bits = bits & !(0x3f << 26) | encodings[rng.usize(..10)] << 26;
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
    // gfx12's flat instructions need a null scalar base.
    if layout::family(target).base() == Family::Gfx12 && rng.u32(..8) == 0 {
        bits = bits & !0xff | 0x7c;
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
    Inst::build(
        inst.target(),
        inst.wave(),
        inst.opcode(),
        inst.encoding(),
        &operands,
        &inst.fields().collect::<Vec<_>>(),
    )
    .ok()
}

fn samples(target: Target, wave: WaveSize, each: usize) -> Vec<Inst> {
    let mut rng = fastrand::Rng::with_seed(5);
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for _ in 0..1_500_000 {
        let Ok(inst) = decode(target, wave, &random_words(&mut rng, target)) else { continue };
        let same = found.entry((inst.name(), inst.encoding() as u8)).or_default();
        if same.len() < each {
            same.extend(confined(&inst));
        }
    }
    found.into_values().flatten().collect()
}

/// Runs `each` of every instruction that the sample finds, and returns the mnemonics that it lacks.
fn check_instructions(blank: State, each: usize) -> Vec<&'static str> {
    let target = blank.target;
    let mut rng = fastrand::Rng::with_seed(6);
    let mut states = [u64::MAX, rng.u64(..)].map(|exec| State {
        exec: exec & blank.exec,
        vcc: rng.u64(..),
        lds: vec![3; 256],
        scratch_bytes: 64,
        ..blank.clone()
    });
    for state in &mut states {
        state.v.iter_mut().flatten().chain(&mut state.s).for_each(|value| *value = edgy(&mut rng));
    }
    let mut seen = BTreeSet::new();
    let mut lowered = BTreeSet::new();
    for (index, inst) in samples(target, blank.wave, each).into_iter().enumerate() {
        let name = inst.name();
        seen.insert(name);
        // These leave the harness's code, wait, or read a clock.
        let escapes = inst.branch_target(0).is_some()
            || name.contains("memtime")
            || name.contains("realtime")
            || name.starts_with("ds_gws_")
            || name.starts_with("s_cbranch_")
            || name.starts_with("s_sendmsg_rtn")
            || inst.to_string().contains("CYCLES");
        let outcome =
            if escapes { Ok(()) } else { states[index % 2].try_code(&inst.encode(), &inst.to_string()).map(drop) };
        if !outcome.is_err_and(|fault| fault.kind == FaultKind::Unsupported(format!("the instruction {name}"))) {
            lowered.insert(name);
        }
    }
    let missing: Vec<_> = seen
        .difference(&lowered)
        .filter(|name| !target.fidelity(target.opcode_named(name).unwrap(), false).0.is_refused())
        .collect();
    assert_eq!(missing, [] as [&&str; 0]);
    let is_wanted = |name: &&'static str| {
        !name.contains("mfma") && !target.fidelity(target.opcode_named(name).unwrap(), false).0.is_refused()
    };
    mnemonics(target).filter(|name| !seen.contains(name)).filter(is_wanted).collect()
}

#[test]
fn cdna_instructions_agree_on_every_path() {
    for target in [Target::Gfx950, Target::Gfx90a] {
        let unseen = check_instructions(State::on(target), 2);
        assert!(unseen.len() < 10, "the sample lacks {unseen:?}");
    }
}

#[test]
fn rdna_instructions_agree_on_every_path() {
    for blank in [State::on(Target::Gfx1100), State::wave32(Target::Gfx1201)] {
        let unseen = check_instructions(blank, 1);
        // A dual instruction cannot be moved to other registers as one.
        let unseen: Vec<_> = unseen.into_iter().filter(|name| !name.starts_with("v_dual_")).collect();
        assert!(unseen.len() < 40, "the sample lacks {unseen:?}");
    }
}

#[test]
fn random_words_end_cleanly_and_write_nothing_outside_their_memory() {
    let mut rng = fastrand::Rng::with_seed(8);
    let mut faults = 0;
    for round in 0..4000 {
        let target = Target::ALL[round % Target::ALL.len()];
        let mut code = Vec::new();
        while code.len() < 64 {
            let words = random_words(&mut rng, target);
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
        grid.run_slice(&mut Worker::default());
        grid.cancel();
        faults += usize::from(matches!(finish(&grid), Outcome::Faulted(fault) if !fault.to_string().is_empty()));
        assert!(backing[..4096].iter().chain(&backing[8192..]).all(|&byte| byte == 0xa5), "{code:x?}");
        assert_eq!(machine.read(CODE), code);
    }
    assert!(faults > 3000);
}
