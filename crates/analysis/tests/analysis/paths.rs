use wavetank_analysis::{Analysis, Gap, illegalities};
use wavetank_isa::{Target, WaveSize::Wave64};

use crate::{assemble, kernel, places, recover};

#[test]
fn a_far_branch_is_followed_and_what_it_skips_is_not() {
    let text = "s_getpc_b64 s[0:1]; s_add_u32 s0, s0, 16; s_addc_u32 s1, s1, 0; s_setpc_b64 s[0:1]; v_nop; s_barrier";
    let program = kernel(Target::Gfx942, text);
    assert_eq!((places(&program, "v_nop").len(), places(&program, "s_barrier").len()), (0, 1));
}

#[test]
fn a_lost_path_is_named() {
    let gaps = |text| recover(Target::Gfx942, Wave64, &assemble(Target::Gfx942, Wave64, text)).gaps;
    assert_eq!(gaps("s_nop 0; s_setpc_b64 s[0:1]"), [(4, Gap::UnknownJump)]);
    assert_eq!(gaps("s_nop 0; s_nop 0"), [(4, Gap::LeavesCode(8))]);
    assert!(matches!(recover(Target::Gfx942, Wave64, &[0xff; 8]).gaps[..], [(0, Gap::Undecodable(_))]));
}

#[test]
fn random_words_never_panic() {
    let (mut rng, mut checked) = (fastrand::Rng::with_seed(1), 0);
    for target in Target::ALL {
        let wave = target.info().default_wave;
        for _ in 0..20 {
            let mut bytes = Vec::new();
            while bytes.len() < 400 {
                let word = rng.u128(..) & rng.u128(..) & rng.u128(..) | u128::from(rng.u32(..) & 0xffff_0000);
                let inst = wavetank_isa::decode(target, wave, &word.to_le_bytes());
                bytes.extend(inst.iter().flat_map(|inst| inst.encode()));
            }
            let program = recover(target, wave, &bytes);
            let analysis = Analysis::new(&program.graph);
            let illegal = program.graph.insts().flat_map(|(_, inst)| illegalities(inst)).count();
            checked += analysis.missing_waits().len() + analysis.hazards(|_| true).len() + illegal;
        }
    }
    assert!(checked > 100, "{checked}");
}
