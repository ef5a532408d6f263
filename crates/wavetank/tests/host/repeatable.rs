//! With one thread, work gives the same bits each time, however it races with itself.

use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
    time::Duration,
};

use crate::{
    guest::{Kernels, download, folder, get, guest, non_blocking_stream, ok, upload},
    trace::chain,
};

const STREAMS: usize = 3;
const GROUPS: usize = 4;
const ITEMS: usize = 128;
const ROUNDS: usize = 2000;
/// The dwords that one launch stores: a hash and a last ticket for each work-item.
const RESULTS: usize = 2 * GROUPS * ITEMS;

/// Each work-item takes tickets with an atomic, and adds them to a shared word with none. It hashes all that it sees.
const RACE: &str = "
race:
    .sreg shared[2], out[2], round
    .vreg zero, one, ticket, seen, hash, place
    s_load_dwordx2 %shared, s[0:1], 0
    s_load_dwordx2 %out, s[0:1], 8
    s_load_dword %round, s[0:1], 16
    v_lshl_add_u32 %place, s2, 7, v0
    v_lshlrev_b32 %place, 3, %place
    v_mov_b32 %zero, 0
    v_mov_b32 %one, 1
    v_mov_b32 %hash, 0
.Lagain:
    global_atomic_add %ticket, %zero, %one, %shared sc0
    global_load_dword %seen, %zero, %shared offset:4
    v_add_u32 %seen, %seen, %ticket
    global_store_dword %zero, %seen, %shared offset:4
    v_mul_lo_u32 %hash, %hash, 31
    v_add_u32 %hash, %hash, %seen
    s_sub_u32 %round, %round, 1
    s_cmp_lg_u32 %round, 0
    s_cbranch_scc1 .Lagain
    global_store_dword %place, %hash, %out
    global_store_dword %place, %ticket, %out offset:4
    s_endpgm

.amdhsa_kernel race
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
.end_amdhsa_kernel

.amdgpu_metadata
amdhsa.kernels:
  - .name: race
    .symbol: race.kd
    .args:
      - {.offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}
      - {.offset: 8, .size: 8, .value_kind: global_buffer, .address_space: global}
      - {.offset: 16, .size: 4, .value_kind: by_value}
.end_amdgpu_metadata
";

fn racing_kernels() -> Kernels {
    let folder = folder();
    let source = folder.path().join("race.s");
    fs::write(&source, RACE).unwrap();
    let mut object = Vec::new();
    wavetank::compile([source.to_str().unwrap(), "--gpu=gfx950", "-o", "-"], &mut object).unwrap();
    Kernels(get!(hipModuleLoadData(&object[..])))
}

static IS_SUBMITTED: AtomicBool = AtomicBool::new(false);

extern "C" fn wait_until_submitted() {
    while !IS_SUBMITTED.swap(false, SeqCst) {
        thread::sleep(Duration::from_millis(1));
    }
}

/// Lets launches of several streams race, all held back until the last is submitted. The host then takes `pause` before
/// it waits, which changes which threads run them.
fn race(kernels: Kernels, pause: Duration) -> Vec<[u32; RESULTS]> {
    let shared = upload(&[0, 0]);
    let outputs = [(); STREAMS].map(|()| upload(&[0; RESULTS]));
    let gate = non_blocking_stream();
    ok!(hipLaunchHostFunc(gate, wait_until_submitted as *const () as u64, 0));
    for out in outputs {
        let stream = non_blocking_stream();
        chain(gate, stream);
        let shape = [GROUPS as u64, ITEMS as u64, 0];
        assert_eq!(kernels.try_launch("race", shape, stream, &[shared, out, ROUNDS as u64]), 0);
    }
    IS_SUBMITTED.store(true, SeqCst);
    thread::sleep(pause);
    ok!(hipDeviceSynchronize());
    assert_eq!(download::<1>(shared), [(STREAMS * GROUPS * ITEMS * ROUNDS) as u32]);
    outputs.map(download).into()
}

#[test]
fn racing_launches_on_several_streams_repeat_with_one_thread() {
    let results_of_a_process = || {
        let outcome = guest("--threads 1", || {
            let kernels = racing_kernels();
            let first = race(kernels, Duration::ZERO);
            assert!(first == race(racing_kernels(), Duration::from_millis(20)), "the host's timing changes the bits");
            assert!(first == race(kernels, Duration::ZERO), "compiling the kernel changes the bits");
            // Had the launches run one after another, the first would have had only the first third of the tickets.
            let last_ticket = first[0].iter().skip(1).step_by(2).max().unwrap();
            assert!(*last_ticket as usize > 2 * GROUPS * ITEMS * ROUNDS, "the launches did not race");
            println!("results {first:?}");
        });
        let results = outcome.stdout.split_once("results ").unwrap().1.to_owned();
        outcome.exits_with(0);
        results
    };
    assert!(results_of_a_process() == results_of_a_process());
}

#[test]
fn a_probe_loses_no_access_of_launches_that_overlap() {
    const LAUNCHES: u64 = 40;
    const FEW_ROUNDS: u64 = 20;
    let outcome = guest("--threads 2 --instrument trace --at atomic", || {
        let kernels = racing_kernels();
        let shared = upload(&[0, 0]);
        let out = upload(&[0; RESULTS]);
        let streams = [(); STREAMS].map(|()| non_blocking_stream());
        for &stream in streams.iter().cycle().take(LAUNCHES as usize) {
            assert_eq!(kernels.try_launch("race", [1, ITEMS as u64, 0], stream, &[shared, out, FEW_ROUNDS]), 0);
        }
        ok!(hipDeviceSynchronize());
    });
    let accesses = LAUNCHES * ITEMS as u64 * FEW_ROUNDS;
    crate::assert_mentions(outcome.exits_with(0), &[&format!(" {accesses} ")]);
}
