//! Whole launches: entry state, forward progress, cancellation and observers.

use std::sync::{Arc, Mutex};

use wavetank_engine::*;
use wavetank_isa::Target;
use wavetank_object::KernelDescriptor;

use crate::harness::*;

/// A kernel with eight vector registers, whose s[0:1] points at `dwords` zeros.
fn machine(code: &str, dwords: usize) -> Machine {
    let small = KernelDescriptor { rsrc1: descriptor().rsrc1 & !63, rsrc3: 1, ..descriptor() };
    Machine::new(Target::Gfx950, VectorLevel::detect(), small, &assemble(Target::Gfx950, code), &vec![0; 4 * dwords])
}

fn finish_on(threads: usize, dispatch: Dispatch) -> Outcome {
    let grid = Grid::new(dispatch).unwrap();
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(|| finish(&grid)))));
    grid.outcome().unwrap()
}

#[test]
fn work_item_ids_are_packed_and_the_last_workgroup_may_be_partial() {
    let machine = machine(
        "v_mov_b32 v1, 0; v_mov_b32 v2, 4; global_atomic_add v1, v1, v2, s[0:1] sc0; global_store_dword v1, v0, s[0:1] offset:4; s_endpgm",
        200,
    );
    assert_eq!(finish_on(1, Dispatch::new(machine.kernel.clone(), [7, 3, 6], [5, 3, 6], DATA)), Outcome::Completed);
    let stored = words(&machine.read(DATA));
    assert_eq!(stored[0], 4 * 7 * 3 * 6);
    assert_eq!(stored[1 + 1 + 2 * 5 + 3 * 15], 0x0030_0801);
    assert_eq!(stored[1 + 90..][..3], [0, 1, 1 << 10]);
}

/// Most of tinygrad's hardware-comparison cases expect this.
#[test]
fn a_wave_starts_with_scc_clear() {
    let machine = machine(
        "s_cselect_b32 s4, 1, 2; s_lshl_b32 s3, s2, 2; v_mov_b32 v1, s3; v_mov_b32 v2, s4
        global_store_dword v1, v2, s[0:1]; s_cmp_eq_u32 0, 0; s_endpgm",
        5000,
    );
    assert_eq!(finish_on(1, machine.dispatch(5000, 128)), Outcome::Completed);
    assert_eq!(words(&machine.read(DATA)), [2; 5000]);
}

#[test]
fn each_workgroup_loads_into_its_own_lds() {
    let machine = machine(
        "s_lshl_b32 s3, s2, 2; v_mov_b32 v1, s3; v_mov_b32 v2, s2; global_store_dword v1, v2, s[0:1]
        s_mov_b32 m0, 0; global_load_lds_dword v1, s[0:1]; s_sleep 1
        v_mov_b32 v3, 0; ds_read_b32 v3, v3; v_add_u32 v3, 7, v3; global_store_dword v1, v3, s[0:1]; s_endpgm",
        300,
    );
    assert_eq!(finish_on(2, Dispatch { lds_bytes: 256, ..machine.dispatch(300, 64) }), Outcome::Completed);
    assert_eq!(words(&machine.read(DATA)), (7..307).collect::<Vec<_>>());
}

/// Every workgroup counts itself in, and then waits for all the others with the given load.
fn rendezvous(load: &str, workgroups: u64) -> Machine {
    let code = format!(
        "v_mov_b32 v1, 0; v_mov_b32 v2, 1; s_mov_b64 exec, 1; global_atomic_add v1, v2, s[0:1]
        wait:; {load}; v_cmp_ne_u32 vcc, {workgroups}, v3; s_cbranch_vccnz @wait; s_endpgm"
    );
    machine(&code, 1)
}

#[test]
fn a_full_gpu_of_spinning_workgroups_finishes() {
    let resident = 256 * 32;
    for (threads, load) in [(1, "global_load_dword v3, v1, s[0:1] sc1"), (2, "global_atomic_or v3, v1, v1, s[0:1] sc0")]
    {
        let machine = rendezvous(load, resident);
        assert_eq!(machine.kernel.occupancy(64, 0), 32);
        assert_eq!(finish_on(threads, machine.dispatch(resident, 64)), Outcome::Completed);
    }
}

#[test]
fn a_spin_that_is_not_recognised_finishes_too() {
    assert_eq!(finish_on(1, rendezvous("global_load_dword v3, v1, s[0:1]", 2).dispatch(2, 64)), Outcome::Completed);
}

#[test]
fn a_wave_may_spin_on_another_of_its_workgroup() {
    let machine = machine(
        "v_mov_b32 v1, 0; v_readfirstlane_b32 s3, v0; s_cmp_eq_u32 s3, 0; s_cbranch_scc1 @wait; ds_write_b32 v1, v0; s_endpgm
        wait:; ds_read_b32 v2, v1; v_cmp_eq_u32 vcc, 0, v2; s_cbranch_vccnz @wait; global_store_dword v1, v2, s[0:1]; s_endpgm",
        1,
    );
    assert_eq!(finish_on(1, Dispatch { lds_bytes: 4, ..machine.dispatch(1, 128) }), Outcome::Completed);
    assert_eq!(words(&machine.read(DATA)), [127]);
}

#[test]
fn the_grid_barrier_holds_every_workgroup() {
    let code = "s_mov_b64 exec, 1; v_mov_b32 v0, 9; v_mov_b32 v1, 0; v_mov_b32 v2, 1; s_mov_b32 m0, 0
        global_atomic_add v1, v2, s[0:1]; ds_gws_barrier v0 gds; global_load_dword v3, v1, s[0:1]; ds_gws_barrier v0 gds
        global_atomic_add v1, v3, s[0:1]; s_endpgm";
    let machine =
        Machine::new(Target::Gfx90a, VectorLevel::detect(), descriptor(), &assemble(Target::Gfx90a, code), &[0; 4]);
    assert_eq!(finish_on(2, machine.dispatch(10, 64)), Outcome::Completed);
    assert_eq!(words(&machine.read(DATA)), [110]);
}

#[test]
fn a_cancelled_hang_says_where_its_waves_are() {
    let machine = machine(
        "v_readfirstlane_b32 s3, v0; s_cmp_eq_u32 s3, 0; s_cbranch_scc1 @spin; s_barrier; s_endpgm; spin:; s_branch @spin",
        1,
    );
    let grid = Grid::new(machine.dispatch(1, 128)).unwrap();
    assert_eq!(grid.run_slice(&mut Worker::default()), SliceEnd::Worked);
    grid.cancel();
    let at = |wave, offset| Position { workgroup: [0; 3], wave, address: CODE + offset };
    assert_eq!(
        finish(&grid),
        Outcome::Cancelled(vec![(at(0, 20), WaveState::Running), (at(1, 12), WaveState::AtBarrier)])
    );
}

#[test]
fn limits_are_named() {
    let machine = machine("v_mov_b32 v8, 0", 1);
    let refusal = |dispatch: Dispatch| Grid::new(dispatch).err().map(|error| error.to_string()).unwrap_or_default();
    assert!(refusal(machine.dispatch(0, 64)).contains("grid is empty"));
    assert!(refusal(machine.dispatch(1, 1025)).contains("1 to 1024 work-items"));
    assert!(refusal(Dispatch { lds_bytes: 163_841, ..machine.dispatch(1, 64) }).contains("163841 bytes of LDS"));
    assert!(refusal(Dispatch { scratch_bytes: 1 << 20, ..machine.dispatch(1, 64) }).contains("bytes of scratch"));
    let Outcome::Faulted(fault) = finish_on(1, machine.dispatch(1, 64)) else { panic!("v8 is out of range") };
    assert_eq!(fault.kind, FaultKind::RegisterOutOfRange { register: "v8".into(), allotted: 8 });
}

#[cfg(target_arch = "x86_64")]
#[test]
#[allow(deprecated)]
fn the_callers_float_modes_are_ignored_and_preserved() {
    use std::arch::x86_64::{_mm_getcsr, _mm_setcsr};
    const FLUSH_AND_ROUND_UP: u32 = 0x1f80 | 0x8040 | 0x4000;
    let machine = machine(
        "v_mov_b32 v1, 0; v_mov_b32 v2, 1; v_add_f32 v3, 1.0, v2; v_add_f32 v2, v2, v2; global_store_dwordx2 v1, v[2:3], s[0:1]; s_endpgm",
        2,
    );
    let grid = Grid::new(machine.dispatch(1, 64)).unwrap();
    // SAFETY: no float arithmetic of the test's own runs under the changed modes.
    let after = unsafe {
        _mm_setcsr(FLUSH_AND_ROUND_UP);
        finish(&grid);
        let after = _mm_getcsr();
        _mm_setcsr(0x1f80);
        after
    };
    assert_eq!((words(&machine.read(DATA)), after), (vec![2, 1f32.to_bits()], FLUSH_AND_ROUND_UP));
}

#[derive(Default)]
struct Log(Vec<String>);

impl Observer for Log {
    fn instruction(&mut self, wave: &Wave, Site { inst, .. }: &Site) -> Step {
        self.0.push(format!("{} {}", wave.position().wave, inst.name()));
        if inst.name() == "s_waitcnt" { Step::Suspend } else { Step::Continue }
    }

    fn access(&mut self, _: &Wave, access: &Access) {
        let places = lanes_of(access.lanes).map(|lane| format!("{lane}:{:x}", access.address(lane)));
        self.0.push(format!("{} {:?} {}", access.kind, access.space, places.collect::<String>()));
    }
}

#[test]
fn an_observer_sees_every_instruction_and_access_and_can_suspend() {
    let machine = machine("s_mov_b64 exec, 2; s_waitcnt 0; global_load_ubyte v1, v0, s[0:1]; s_endpgm", 32);
    let log = Arc::new(Mutex::new(Log::default()));
    assert_eq!(finish_on(1, Dispatch { observers: vec![log.clone()], ..machine.dispatch(1, 128) }), Outcome::Completed);
    assert_eq!(
        log.lock().unwrap().0.join("; "),
        "0 s_mov_b64; 0 s_waitcnt; 1 s_mov_b64; 1 s_waitcnt; 0 global_load_ubyte; load Global 1:7fffff001; 0 s_endpgm; \
         1 global_load_ubyte; load Global 1:7fffff041; 1 s_endpgm"
    );
}

#[test]
fn an_observer_hears_only_what_it_asks_for() {
    struct Choosy {
        events: Events,
        heard: Vec<String>,
    }
    impl Observer for Choosy {
        fn events(&self) -> Events {
            self.events
        }

        fn instruction(&mut self, _: &Wave, _: &Site) -> Step {
            self.heard.push("i".to_owned());
            Step::Continue
        }

        fn access(&mut self, _: &Wave, access: &Access) {
            self.heard.push(access.kind.to_string());
        }
    }
    let code = "s_mov_b64 exec, 1; s_load_dword s4, s[0:1], 0; global_load_dword v1, v0, s[0:1]; v_add_u32 v1, 3, v1
        global_store_dword v0, v1, s[0:1]; global_atomic_add v0, v1, s[0:1]; s_endpgm";
    for (events, expected) in [
        (Events::NONE, ""),
        (Events { instructions: true, ..Events::NONE }, "i i i i i i i"),
        (Events { loads: true, ..Events::NONE }, "load load"),
        (Events { writes: true, ..Events::NONE }, "store atomic"),
    ] {
        let machine = machine(code, 1);
        let observer = Arc::new(Mutex::new(Choosy { events, heard: Vec::new() }));
        let dispatch = Dispatch { observers: vec![observer.clone()], ..machine.dispatch(1, 64) };
        assert_eq!(finish_on(1, dispatch), Outcome::Completed);
        assert_eq!(observer.lock().unwrap().heard.join(" "), expected);
        assert_eq!(words(&machine.read(DATA)), [6]);
    }
}

#[test]
fn a_seed_chooses_another_order_and_repeats_it() {
    let order = |schedule_seed| {
        let machine = machine(
            "s_mov_b64 exec, 1; v_mov_b32 v1, 0; v_mov_b32 v2, 4; global_atomic_add v1, v1, v2, s[0:1] sc0
            v_lshl_add_u32 v0, s2, 8, v0; global_store_dword v1, v0, s[0:1] offset:4; s_endpgm",
            161,
        );
        assert_eq!(finish_on(1, Dispatch { schedule_seed, ..machine.dispatch(40, 256) }), Outcome::Completed);
        words(&machine.read(DATA))[1..].to_vec()
    };
    let plain = order(None);
    let mut shuffled = order(Some(1));
    assert!(plain.is_sorted() && shuffled != plain && shuffled != order(Some(2)));
    assert_eq!(shuffled, order(Some(1)));
    shuffled.sort();
    assert_eq!(shuffled, plain);
}

#[test]
fn a_semaphore_admits_one_workgroup_at_a_time() {
    let code = "s_mov_b64 exec, 1; v_mov_b32 v0, 0; s_mov_b32 m0, 0; s_cmp_eq_u32 s2, 9; s_cbranch_scc0 @take; ds_gws_sema_v offset:1 gds
        take:; ds_gws_sema_p offset:1 gds; global_load_dword v1, v0, s[0:1]; s_sleep 1; v_add_u32 v1, 1, v1
        global_store_dword v0, v1, s[0:1]; ds_gws_sema_v offset:1 gds; s_endpgm";
    let machine = machine(code, 1);
    assert_eq!(finish_on(2, machine.dispatch(10, 64)), Outcome::Completed);
    assert_eq!(words(&machine.read(DATA)), [10]);
}

#[test]
fn one_wave_is_first_at_each_barrier() {
    let code = "s_mov_b64 exec, 1; v_mov_b32 v1, 0; s_mov_b32 s5, 3
        again:; s_barrier_signal_isfirst -1; s_cselect_b32 s4, 1, 0; v_mov_b32 v2, s4; global_atomic_add_u32 v1, v2, s[0:1]; s_barrier_wait -1
        s_sub_co_u32 s5, s5, 1; s_cbranch_scc0 @again
        s_get_barrier_state s4, -1; v_mov_b32 v2, s4; global_store_b32 v1, v2, s[0:1] offset:4; s_barrier_signal -1; s_barrier_wait -1; s_endpgm";
    let machine =
        Machine::new(Target::Gfx1201, VectorLevel::detect(), descriptor(), &assemble(Target::Gfx1201, code), &[0; 8]);
    assert_eq!(finish_on(1, machine.dispatch(1, 192)), Outcome::Completed);
    assert_eq!(words(&machine.read(DATA)), [4, 3 << 4 | 1]);
}

#[test]
fn only_approximate_instructions_that_ran_are_named() {
    let machine =
        machine("v_rcp_f32 v1, v0; v_add_f32 v1, v0, v0; s_cbranch_execnz @end; v_sin_f32 v1, v0; end:; s_endpgm", 1);
    assert_eq!(finish_on(1, machine.dispatch(3, 64)), Outcome::Completed);
    assert_eq!(machine.kernel.take_approximations(), ["v_rcp_f32"]);
}
