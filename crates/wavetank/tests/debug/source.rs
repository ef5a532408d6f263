//! Lines, frames and variables, in `fixtures/stepping.hip`. The values are worked out from its source.

use wavetank::Device;

use crate::{expect, gpu, program};

const GPUS: [&str; 3] = ["--gpu=gfx90a", "--gpu=gfx950", "--gpu=gfx1201"];

/// `data[i]` starts as `i`, so it ends as 3 times 2 times its partner's index.
pub fn trade() {
    let device = Device::new(gpu()).unwrap();
    let kernel = device.load(include_bytes!("../../../../fixtures/stepping.hipfb")).unwrap().kernel("trade").unwrap();
    let data = device.upload(&Vec::from_iter((0..384u16).map(f32::from))).unwrap();
    let weights = [2f32.to_bits(), 9, 3];
    kernel.launch([3, 1, 1], [128, 1, 1]).buffer(&data).value(weights).run().unwrap();
    println!("data[130] is {}", data.to_vec()[130]);
}

#[test]
fn variables_are_read_in_the_lane_that_meets_the_condition() {
    let program = program(trade);
    let script = "
        break stepping.hip:22 if index == 200
        run => Breakpoint 1 | workgroup (1, 0, 0) | staged[own] = weigh
        info args => weights = {near = 2.0, steps = {9, 3}}
        info locals => own = 72 | index = 200
        print threadIdx.x + 1000 * blockIdx.x => = 1072
        print data[index] * weights.near => = 400.0
        print *data@3 => = {762.0, 756.0, 750.0}
        print &data[4] - data => = 4
        print/x weights.near => = 0x40000000
        print launches => = 1
        lane 0
        print own => = 64
        lanes index => 0: 192 193
        step => weigh(float, float) at stepping.hip:13
        bt => #0  weigh | #1  trade at stepping.hip:22
        info args => value = 192.0 | weight = 2.0
        next => return product
        print product => = 384.0
        print own => error: there is no `own` here
        up
        print own => = 64
        down
        finish => trade at stepping.hip:22
        continue => data[130] is 1518 | exited normally";
    GPUS.iter().for_each(|gpu| expect(gpu, &program, script));
}

#[test]
fn steps_go_both_ways_through_a_loop_and_a_barrier() {
    let program = program(trade);
    let script = "
        tbreak stepping.hip:26 if workgroup == 2
        run => float total = 0
        reverse-next 4 => staged[own] = weigh
        next 4 => float total = 0
        info breakpoints => There are no breakpoints
        break 28 if lane == 1 && wave == 0
        continue 3 => total += staged
        print step => = 2
        print total => = 1528.0
        reverse-continue => Breakpoint 2
        print total => = 764.0
        reverse-step => for (int step
        reverse-next 2 => total += staged
        print step => = 0
        delete
        reverse-continue => no more history | workgroup (0, 0, 0)
        print data[130] => = 130.0
        reverse-stepi => no earlier step
        finish => has ended
        print data[130] => = 1518.0
        continue => data[130] is 1518";
    GPUS.iter().for_each(|gpu| expect(gpu, &program, script));
}

#[test]
fn watchpoints_see_memory_lds_and_variables() {
    let program = program(trade);
    let script = "
        break trade if workgroup == 1
        run => int own
        delete
        watch *(float*)($lds + 4 * 125)
        continue => Watchpoint 2 | $lds+500 | New value = 506.0
        print own => = 125
        delete
        rwatch *(float*)($lds + 4 * 125)
        continue => load of $lds+500 | Value = 506.0
        print own => = 2
        delete
        watch total if total > 1000
        continue => Old value = 506.0 | New value = 1012.0
        delete
        watch data[128]@4
        continue => store of data[128] | Old value = 128.0 | New value = 1530.0
        reverse-continue => Watchpoint 5
        print data[128] => = 128.0
        watch $v0 => error: only memory can be watched";
    GPUS.iter().for_each(|gpu| expect(gpu, &program, script));
}

#[test]
fn an_output_is_followed_back_through_lds_to_another_wave() {
    let program = program(trade);
    let script = "
        start
        finish
        origin data[130] => at stepping.hip:30 | lane 2 | `v_add_f32 | #2 | = 1012.0 | #3 | = 506.0
        origin #3 => from $lds+500 | at stepping.hip:22 | lane LANE | `v_mul_f32 | at stepping.hip:13 | = 253.0 | = 2.0
        origin #99 => error: no origin";
    for (gpu, lane) in GPUS.iter().zip(["61", "61", "29"]) {
        expect(gpu, &program, &script.replace("LANE", lane));
    }
}

#[test]
fn a_changed_value_changes_the_result_however_often_it_is_passed() {
    let program = program(trade);
    let script = "
        tbreak weigh if value == 253
        run
        set var weight = 10
        next
        print product => = 2530.0
        reverse-continue => no more history
        finish
        print data[130] => = 7590.0
        set data[130] = 0 => error: the launch is over
        continue => data[130] is 7590";
    GPUS.iter().for_each(|gpu| expect(gpu, &program, script));
}

#[test]
fn the_accesses_of_a_line_have_their_addresses_mask_and_values() {
    let program = program(trade);
    let script = "
        break stepping.hip:30 if workgroup == 1
        break stepping.hip:31 if index == 0
        break stepping.hip:99
        disable 2
        run
        info accesses all => is to come | lane 2   data[130] at 0x | = 1518.0
        print data[130] => = 130.0
        delete 1
        continue => No kernel that ran has code for breakpoint 3";
    expect(GPUS[1], &program, script);
}
