use fastrand::Rng;
use wavetank_analysis::{Analysis, Block, Graph, Padding, padding_edits, redundant_wait_edits, wait_edits};
use wavetank_isa::{Target, WaveSize, assemble_line};

use crate::kernel;

/// `V` and `S` stand for a few vector and scalar registers.
const COMMON: [&str; 12] = [
    "v_exp_f32 vV, vV",
    "v_add_f32 vV, sS, vV",
    "v_mov_b32 vV, vV row_shr:1",
    "v_readlane_b32 sS, vV, sS",
    "v_cmp_eq_u32 vcc, vV, vV",
    "v_cndmask_b32 vV, vV, vV, vcc",
    "s_mov_b32 sS, sS",
    "s_mov_b64 exec, vcc",
    "s_load_dword sS, s[2:3], 0",
    "global_load_dword vV, vV, s[0:1]",
    "global_store_dwordx4 vV, v[0:3], s[0:1]",
    "ds_read_b32 vV, vV",
];
const CDNA: [&str; 1] = ["v_mfma_f32_16x16x4f32 v[0:3], vV, vV, v[4:7]"];
const RDNA: [&str; 2] = ["v_cmpx_eq_u32 vV, vV", "v_permlanex16_b32 vV, vV, sS, sS"];

fn random_graph(rng: &mut Rng, target: Target) -> Graph {
    let is_cdna = target.info().has_agprs;
    let templates = [&COMMON[..], if is_cdna { &CDNA } else { &RDNA }].concat();
    let line = |rng: &mut Rng| {
        let template = templates[rng.usize(..templates.len())];
        let mut text: String = template.chars().map(|c| if c.is_uppercase() { rng.digit(4) } else { c }).collect();
        if !is_cdna {
            text = text.replace("dwordx4", "b128").replace("dword", "b32").replace("ds_read", "ds_load");
        } else if target != Target::Gfx90a {
            text = text.replace("4f32", "4_f32");
        }
        let wave = if target == Target::Gfx1250 { WaveSize::Wave32 } else { WaveSize::Wave64 };
        if wave == WaveSize::Wave32 {
            text = text.replace("s_mov_b64 exec", "s_mov_b32 exec_lo").replace("vcc", "vcc_lo");
        }
        assemble_line(target, wave, &text).unwrap_or_else(|error| panic!("{text}: {error}"))
    };
    let mut block = |index: usize| {
        let successors = if index < 4 { vec![index + 1, rng.usize(..5)] } else { vec![] };
        Block::new((0..rng.usize(..8)).map(|_| line(rng)).collect(), successors)
    };
    Graph::kernel((0..5).map(&mut block).collect())
}

#[test]
fn repaired_code_has_no_finding() {
    let (mut rng, mut repairs) = (Rng::with_seed(1), 0);
    for target in Target::ALL {
        for _ in 0..100 {
            let mut graph = random_graph(&mut rng, target);
            let before = graph.insts().count();
            graph.apply(wait_edits(&graph));
            graph.apply(redundant_wait_edits(&graph));
            graph.apply(padding_edits(&graph, Padding::default()));
            let analysis = Analysis::new(&graph);
            assert_eq!((analysis.missing_waits(), analysis.hazards(|_| true)), (vec![], vec![]), "{graph:#?}");
            repairs += graph.insts().count() - before;
        }
    }
    assert!(repairs > 1000, "{repairs}");
}

#[test]
fn a_wait_for_nothing_is_dropped() {
    let text = "ds_read_b32 v0, v1; s_waitcnt vmcnt(0) lgkmcnt(0); s_waitcnt lgkmcnt(0)";
    let mut graph = kernel(Target::Gfx942, text).graph;
    graph.apply(redundant_wait_edits(&graph));
    let lines: Vec<_> = graph.insts().map(|(_, inst)| inst.to_string()).collect();
    assert_eq!(lines, ["ds_read_b32 v0, v1", "s_waitcnt lgkmcnt(0)", "s_endpgm"]);
}
