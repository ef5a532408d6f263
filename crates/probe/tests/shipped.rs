//! The tables inside the binary.

use std::fs;

use clap::Parser;
use serde_json::Value;

fn probe(line: &[&str]) -> String {
    let mut out = String::new();
    let command = wavetank_probe::Command::parse_from(["probe"].iter().chain(line));
    assert!(wavetank_probe::run(&command, &mut out).unwrap(), "{out}");
    out
}

#[test]
fn every_key_has_every_target_and_no_error() {
    for version in [19, 21, 22] {
        let path = format!("tables/llvm-{version}.json");
        // With no tools, drift checks all but the measurements.
        assert!(probe(&["drift", &path, "--llvm-bin", "tables"]).contains(&format!("it needs LLVM {version}.")));
        let table: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        for name in table["declarations"].as_object().unwrap().keys() {
            let targets: Vec<_> = table["keys"][name].as_object().unwrap().keys().collect();
            assert_eq!(targets, ["gfx1100", "gfx1201", "gfx1250", "gfx90a", "gfx942", "gfx950"], "{name}");
        }
    }
}

#[test]
fn queries_need_no_compiler() {
    let answer = probe(&["query", "cvt.scalef32.pk.f32.fp8"]);
    assert!(answer.contains("gfx950   ok                v_cvt_scalef32_pk_f32_fp8"), "{answer}");
    assert!(answer.contains("gfx942   illegal_encoding"), "{answer}");
    assert!(probe(&["diff", "21", "22"]).contains("From LLVM 21.1.8 to 22.1.8"));
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("matrix.html");
    probe(&["matrix", "-o", page.to_str().unwrap()]);
    let page = fs::read_to_string(page).unwrap();
    for part in ["MI300", "MI455X", ">llvm.amdgcn.permlane16.swap<td", "&lt;2 x float&gt;"] {
        assert!(page.contains(part), "{part}");
    }
}

#[test]
fn a_query_takes_builtins_and_mnemonics() {
    for (typed, intrinsic) in [
        ("__builtin_amdgcn_mfma_f32_32x32x8f16", "mfma.f32.32x32x8f16("),
        ("__builtin_amdgcn_mfma_f32_16x16x32_bf16", "mfma.f32.16x16x32.bf16("),
        ("__builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12", "wmma.f32.16x16x16.f16."),
        ("__builtin_amdgcn_rcpf", "rcp.f32("),
        ("v_mfma_f32_32x32x16_bf16", "mfma.f32.32x32x16.bf16("),
        ("V_PERMLANE16_SWAP_B32_e32", "permlane16.swap("),
        ("ds_bpermute_b32", "ds.bpermute("),
    ] {
        let answer = probe(&["query", typed]);
        assert!(answer.contains(&format!("@llvm.amdgcn.{intrinsic}")), "{typed}: {answer}");
    }
}

#[test]
fn a_query_suggests_near_names() {
    for (typed, near) in
        [("__builtin_amdgcn_redfirstlane", "`readfirstlane`"), ("ds_bpermute_b23", "`ds_bpermute_b32`")]
    {
        let command = wavetank_probe::Command::parse_from(["probe", "query", typed]);
        let error = wavetank_probe::run(&command, &mut String::new()).unwrap_err().to_string();
        assert!(error.contains(&format!("did you mean {near}")), "{error}");
    }
}

#[test]
fn what_llvm_selects_is_emulated_or_out_of_scope() {
    let graphics = ["exp.", "interp.", "lds.direct.load", "lds.param.load", "ds.bvh.", ".gs.reg.", ".ordered."];
    let others = ["s.barrier.init", "s.barrier.join", "s.barrier.leave", "s.sendmsghalt", "s.sethalt"];
    for version in [19, 21, 22] {
        let table: Value = serde_json::from_slice(&fs::read(format!("tables/llvm-{version}.json")).unwrap()).unwrap();
        assert_eq!(table["complete"], true);
        for (name, cells) in table["keys"].as_object().unwrap() {
            let is_out_of_scope = graphics.iter().chain(&others).any(|part| name.contains(part));
            for (target, cell) in cells.as_object().unwrap().iter().filter(|&(target, _)| target != "gfx1250") {
                assert!(cell["status"] != "ok" || cell["emulated"] == true || is_out_of_scope, "{name} on {target}");
            }
        }
    }
}
