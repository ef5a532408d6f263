//! Short programs whose cycles AMD states or others have measured.

use wavetank_isa::{Target, WaveSize, assemble_line};
use wavetank_timing::{Calibration, Cause, Estimate, Line, Placed, Recording, Step, WaveTrace, WorkgroupTrace};

/// One workgroup, each of whose `waves` runs `code` once. Every access is to one line.
fn estimate(target: Target, code: &[&str], waves: usize) -> Estimate {
    let mut sites = Vec::new();
    let mut wave = WaveTrace::default();
    for (site, text) in (0..).zip(code) {
        let inst = assemble_line(target, WaveSize::Wave64, text).unwrap();
        let lines = u16::from(inst.opcode().access().is_some());
        // They all lie in one fetch.
        sites.push(Placed { address: 0, inst });
        wave.steps.push(Step { site, lines, bytes: 128 * lines, lanes: 64, ..Step::default() });
        wave.lines.extend((lines > 0).then_some(Line { buffer: 1, number: 0 }));
    }
    let sample = vec![WorkgroupTrace { waves: vec![wave; waves], omitted: 0 }];
    let recording = Recording { target, sites, sample, workgroups: 1, resident: 1 };
    Estimate::of(&recording, &Calibration::of(target).unwrap().parameters).unwrap()
}

fn cycles_each(target: Target, text: &str, waves: usize) -> f64 {
    (estimate(target, &[text; 200], waves).cycles - estimate(target, &[text; 100], waves).cycles) / 100.0
}

#[test]
fn instructions_take_the_cycles_of_amds_tables_and_traces() {
    let scaled =
        "v_mfma_scale_f32_32x32x64_f8f6f4 a[0:15], v[0:3], v[0:3], a[0:15], v4, v5 op_sel_hi:[0,0,0] cbsz:4 blgp:4";
    let cases = [
        (Target::Gfx942, "v_add_f32 v0, v1, v2", 4.0),
        (Target::Gfx942, "s_add_u32 s0, s1, s2", 4.0),
        (Target::Gfx942, "v_mfma_f32_16x16x16_f16 a[0:3], v[0:1], v[2:3], a[0:3]", 16.0),
        (Target::Gfx942, "v_mfma_f32_32x32x8_f16 a[0:15], v[0:1], v[2:3], a[0:15]", 32.0),
        (Target::Gfx942, "v_mfma_f32_16x16x4_f32 a[0:3], v0, v1, a[0:3]", 32.0),
        (Target::Gfx950, "s_nop 1", 8.0),
        (Target::Gfx950, scaled, 32.0),
    ];
    for (target, text, cycles) in cases {
        assert_eq!(cycles_each(target, text, 1), cycles, "{text}");
    }
}

#[test]
fn a_unit_has_four_simds() {
    assert_eq!([4, 8, 16].map(|waves| cycles_each(Target::Gfx942, "v_add_f32 v0, v1, v2", waves)), [4.0, 8.0, 16.0]);
}

#[test]
fn a_wait_is_charged_to_its_load() {
    let load = "global_load_dword v0, v1, s[0:1]";
    let wait = "s_waitcnt vmcnt(0)";
    let stalls = estimate(Target::Gfx942, &[load, wait, load, wait], 1).stalls;
    // mt4g measures 900 cycles for memory and 116 for a hit. The load's own issue hides a few.
    for (site, measured) in [(0, 900.0), (2, 116.0)] {
        assert!((stalls.awaited[&(site + 1, site)] / measured - 1.0).abs() < 0.05, "{:?}", stalls.awaited);
        assert_eq!(stalls.caused[site as usize].worst(), Some(Cause::MemoryLatency));
    }
}
