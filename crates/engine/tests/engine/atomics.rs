//! Atomics that go a row at a time give the bits of those that go lane by lane, and lose no update.

use std::{
    sync::atomic::{AtomicU32, Ordering::SeqCst},
    thread,
};

use fastrand::Rng;
use wavetank_engine::*;
use wavetank_isa::{Direction, Opcode, Space, Target, assemble_line};

use crate::harness::*;

/// The line for an atomic whose address is in v0 and whose data start at v2, with its result if it can have one.
fn line(state: &State, opcode: Opcode) -> Option<String> {
    let name = state.target.spell(opcode)?;
    let mut forms = Vec::new();
    for result in ["v8,", "v[8:9],", ""] {
        for data in ["v2", "v[2:3]", "v[2:5]", "v2, v4", "v[2:3], v[4:5]"] {
            let ends = ["", ", s[0:1] sc0", ", s[0:1] glc", ", s[0:1] th:TH_ATOMIC_RETURN", ", s[0:1]"];
            forms.extend(ends.map(|end| format!("{name} {result} v0, {data}{end}")));
        }
    }
    forms.into_iter().find(|form| assemble_line(state.target, state.wave, form).is_ok())
}

#[test]
fn every_atomic_agrees_on_every_path_however_its_lanes_lie() {
    let mut rng = Rng::with_seed(20);
    let mut tried = 0;
    for blank in [State::on(Target::Gfx950), State::on(Target::Gfx1100), State::wave32(Target::Gfx1201)] {
        for opcode in blank.target.opcodes() {
            let Some(access) = opcode.access().filter(|access| matches!(access.direction, Direction::Atomic(_))) else {
                continue;
            };
            let is_wanted = matches!(access.space, Space::Global | Space::Lds) && !opcode.unit().is_scalar();
            let is_refused = blank.target.fidelity(opcode, false).0.is_refused();
            let Some(line) = line(&blank, opcode).filter(|_| is_wanted && !is_refused) else { continue };
            let lds_bytes = if blank.wave.lanes() == 64 { 768 } else { 0 };
            for layout in 0..4 {
                // Few values make comparisons hold, and ordinary floats keep a row on its fastest path.
                let mut value = || match layout {
                    0 => (rng.f32() * 8.0 - 4.0).to_bits(),
                    1 => rng.u32(..3),
                    _ => edgy(&mut rng),
                };
                let memory = bytes((0..192).map(|_| value()));
                let mut state = State { lds: memory[..lds_bytes].to_vec(), ..blank.clone() }.with_buffer(memory, 768);
                state.v[2..6].iter_mut().flatten().for_each(|data| *data = value());
                let size = if line.contains("v[") && !line.contains("v8,") { 8 } else { 4 };
                let start = rng.u32(..8);
                state.v[0] = std::array::from_fn(|lane| match layout {
                    0 | 2 => size * (start + lane as u32),
                    1 => size * (lane as u32 / 5),
                    _ => size * rng.u32(..24),
                });
                state.exec &= if layout < 2 { u64::MAX } else { rng.u64(..) | rng.u64(..) };
                state.run(&line);
            }
            tried += 1;
        }
    }
    assert!(tried > 250, "{tried}");
}

#[test]
fn no_update_is_lost_between_threads_and_the_host() {
    const WORKGROUPS: u32 = 20_000;
    let code = "v_lshlrev_b32 v1, 2, v0; v_mov_b32 v2, 1; global_atomic_add v1, v2, s[0:1]
        v_lshrrev_b32 v1, 3, v0; v_lshlrev_b32 v1, 2, v1; global_atomic_add v1, v2, s[0:1] offset:256; s_endpgm";
    let code = assemble(Target::Gfx950, code);
    let machine = Machine::new(Target::Gfx950, VectorLevel::detect(), descriptor(), &code, &[0; 4 * 72]);
    let region = machine.space.find(DATA).unwrap();
    // SAFETY: the region has this many aligned dwords, which are only updated atomically.
    let counters = unsafe { std::slice::from_raw_parts(region.host().cast::<AtomicU32>(), 72) };
    let grid = Grid::new(machine.dispatch(WORKGROUPS.into(), 64)).unwrap();
    let mut rounds = 0;
    thread::scope(|scope| {
        let workers = [(); 2].map(|()| scope.spawn(|| finish(&grid)));
        while !workers.iter().all(|worker| worker.is_finished()) {
            counters.iter().for_each(|counter| _ = counter.fetch_add(1, SeqCst));
            rounds += 1;
        }
    });
    let expected = [vec![WORKGROUPS + rounds; 64], vec![8 * WORKGROUPS + rounds; 8]].concat();
    assert_eq!(words(&machine.read(DATA)), expected);
}
