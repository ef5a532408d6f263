//! Going back and forth in kernels that are written in assembly, and stopping for faults and findings.

use std::fs;

use wavetank::Gpu;

use crate::{Transcript, assembly, expect, launch, program, saved_launch, wavetank, words};

/// Two waves take turns at a word of LDS, and each turn adds it to the buffer's first dword.
const TURNS: &str = "
    .sreg turn; .vreg zero, one, seen
    v_mov_b32 %zero, 0; v_mov_b32 %one, 1; ds_write_b32 %zero, %zero; s_mov_b32 %turn, 0; s_mov_b64 exec, 1; s_barrier
    .Lagain:; ds_add_u32 %zero, %one; s_barrier; ds_read_b32 %seen, %zero; global_atomic_add %zero, %seen, %out
    s_memtime s[20:21]; s_barrier; s_add_u32 %turn, %turn, 1; s_cmp_lt_u32 %turn, 20000; s_cbranch_scc1 .Lagain";

#[test]
fn each_time_has_one_state_whichever_way_it_is_reached() {
    let program = program(|| launch(TURNS, 3, 128));
    let mut rng = fastrand::Rng::with_seed(1);
    let mut times: Vec<u64> = (0..10).map(|_| rng.u64(..1_300_000)).collect();
    let visit =
        |time: &u64| format!("goto {time}\nprint *arg0\nprint/u *$lds\ninfo threads\ninfo registers s20 v1 v2 v3\n");
    let mut script = format!("start\nfinish\n{}", times.iter().map(visit).collect::<String>());
    times.reverse();
    script += &(times.iter().map(visit).collect::<String>() + "continue");
    let mut transcript = Transcript::of("--gpu=gfx942", &program, &script);
    let mut state =
        |_| ["print *", "print/u", "info threads", "info registers"].map(|command| transcript.next(command));
    let without_number = |state: [String; 4]| {
        state.map(|text| text.trim_start_matches(|letter: char| letter == '$' || letter.is_ascii_digit()).to_owned())
    };
    let states: Vec<_> = (0..20).map(&mut state).map(without_number).collect();
    assert!(states.iter().eq(states.iter().rev()), "{states:#?}");
    assert!(
        states[..10].windows(2).all(|pair| pair[0] != pair[1] && !pair[0].concat().contains("error")),
        "{states:#?}"
    );
    // Each of the 3 workgroups' 2 waves adds 2, 4, ... 40,000.
    assert!(transcript.next("continue").contains(&format!("Ok(()), with [{}, 0]", 6u32 * 20000 * 20001)));
}

#[test]
fn an_edit_at_a_barrier_leaves_the_waves_in_step() {
    let program = program(|| launch(&TURNS.replace("20000", "3"), 1, 128));
    let edits = "stepi\nset $s25 = 1\n".repeat(30);
    expect("--gpu=gfx942", &program, &format!("start\n{edits}reverse-continue\ncontinue => with [24, 0]"));
}

#[test]
fn registers_are_shown_and_set_as_any_type() {
    let lines = "v_mov_b32 v8, 0x3f80c000; v_mov_b32 v9, 0; s_mov_b64 exec, 5; s_setprio 1; global_store_dword %at, v8, %out offset:4";
    let program = program(|| launch(lines, 1, 64));
    let script = "
        break k.s:8
        run
        print $exec => = 0x0000000000000005
        print $v8 => = {0x3f80c000, (0x3f80c000), 0x3f80c000, (
        print $v8[1].bf16 => = {-2.0, 1.0}
        print/f16 $v8[0] => = {-2.0, 1.875}
        print/e4m3 $v8[0] => = {0.0, -2.0, -0.0, 1.875}
        print/e2m1 $v8[0] => = {0.0, 0.0, 0.0, -2.0, 0.0, -0.0, -6.0, 1.5}
        print $v8[0].i8 => = {0, -64, -128, 63}
        print $v[8:9][0].u64 => = 1065402368
        print $v8[63].i8[3] * 2 + 0.5 => = 126.5
        print $v8[64] => error: a wave has 64 lanes
        print $v300 => error: the kernel has no register v300
        set $v8 = 2.0
        set $v8.u8[0] = 7
        info registers v8 => 0:   0x40000007 (0x3f80c000)   0x3f80c000
        x/2xw arg0 => 0x00000000  0x00000000
        continue => with [0, 1073741831]";
    expect("--gpu=gfx950", &program, script);
}

#[test]
fn a_value_is_followed_between_lanes() {
    let lines = "v_cvt_f32_u32 v8, v0; v_mul_f32 v8, v8, v8; v_mov_b32_dpp v9, v8 row_shr:2; v_mov_b32 v10, 20
        ds_bpermute_b32 v11, v10, v9; v_readlane_b32 s20, v11, 9; v_mov_b32 v12, s20; global_store_dword %at, v12, %out";
    let program = program(|| launch(lines, 1, 64));
    let script = "start\nfinish\norigin arg0[40].f32 => from s20 = 9.0 | v11 in lane 9 | v9 in lane 5 | v8 in lane 3 | `v_mul_f32 | = 3.0";
    expect("--gpu=gfx942", &program, script);
}

#[test]
fn a_fault_at_full_speed_shows_its_wave_and_the_next_run_has_its_history() {
    let lines = "v_mul_u32_u24 v8, 100, v0; global_load_dword v9, v8, %out; global_store_dword %at, v9, %out";
    let program = program(|| launch(lines, 1, 64));
    let script = "
        run => Fault | lane 41 | global_load_dword | ran at full speed
        print/u $v8[lane] => = 4100
        reverse-stepi => error: this launch ran at full speed
        run => Fault | lane 41
        origin $v8 => v_mul_u32_u24 | = 0x00000029
        reverse-step => k.s:5
        continue => Fault
        continue => Err(MemoryFault)";
    expect("--gpu=gfx950", &program, script);
}

#[test]
fn a_saved_launch_stops_at_each_finding_once() {
    let lines = "v_xor_b32 v8, 256, %at; ds_write_b32 %at, v0; ds_read_b32 v9, v8; global_store_dword %at, v9, %out";
    let file = saved_launch(Gpu::Gfx942, lines, 1, 128);
    let script = "
        run => Finding | [lds-race] | error: 
        bt => #0  k
        reverse-continue => no more history
        print out[0] => = 0x00000000
        continue => exited with status 1";
    expect("--check=races", &words(&file), script);
}

#[test]
fn compile_stops_in_the_code_that_a_pass_has_left() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(
        folder.path().join("k.s"),
        assembly(".vreg sum; v_add_u32 %sum, 5, v0; global_store_dword %at, %sum, %out"),
    )
    .unwrap();
    fs::write(
        folder.path().join("k.json"),
        r#"{"version": 1, "kernel": "k", "grid": [1], "block": [64], "args": [{"zeros": 256}]}"#,
    )
    .unwrap();
    fs::write(folder.path().join("commands"), "\u{feff}finish\r\nprint/u arg0[7]\r\ncontinue\r\n").unwrap();
    let mut command = wavetank();
    command
        .current_dir(folder.path())
        .args("compile k.s --gpu gfx942 --launch k.json --debug-after insert-waits -o k.hsaco".split(' '));
    let output = command.stdin(fs::File::open(folder.path().join("commands")).unwrap()).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && text.contains("$1 = 12\n") && folder.path().join("k.hsaco").exists(),
        "{output:?}"
    );
}
