//! The command line.

use std::{fs, io::Write, os::unix::fs::PermissionsExt, path::Path, process::Stdio};

use crate::{
    assert_mentions,
    guest::{Kernels, Outcome, guest, ok, upload, wavetank},
};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures");

#[test]
fn arguments_streams_and_status_pass_through() {
    let script = r#"cat; printf '[%s]' "$@"; echo oops >&2; exit 3"#;
    let arguments = ["run", "--quiet", "--", "sh", "-c", script, "sh", "--gpu", "a b", ""];
    let mut run = wavetank().args(arguments).current_dir("/").stdin(Stdio::piped()).spawn().unwrap();
    run.stdin.take().unwrap().write_all(b"input").unwrap();
    let outcome = Outcome::from(run.wait_with_output().unwrap());
    assert_eq!(outcome.stdout, "input[--gpu][a b][]");
    assert_eq!(outcome.exits_with(3), "oops\n");
}

#[test]
fn bad_settings_and_missing_programs_are_named() {
    let run = |arguments: &str| Outcome::of(wavetank().arg("run").args(arguments.split(' ')));
    for setting in
        ["gpu=gfx1", "threads=0", "memory=lots", "memory=99999999999T", "timeout=-1", "vector=mmx", "engine=v8"]
    {
        let (name, value) = setting.split_once('=').unwrap();
        assert_mentions(run(&format!("--{setting} -- true")).exits_with(1), &[name, value]);
    }
    assert_mentions(run("-- ./absent").exits_with(127), &["cannot run ./absent"]);
}

#[test]
fn the_library_is_unpacked_privately_even_without_a_cache() {
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let library = |cache: &Path| {
        let mut command = wavetank();
        command.env("XDG_CACHE_HOME", cache).env("TMPDIR", home.path());
        let path = Outcome::of(command.args(["run", "printenv", "TRITON_LIBHIP_PATH"])).stdout.trim().to_owned();
        assert!(fs::read(&path).unwrap().starts_with(b"\x7fELF"));
        path
    };
    let cache = home.path().join("cache");
    let first = library(&cache);
    assert!(Path::new(&first).starts_with(&cache));
    fs::write(&first, "cut short").unwrap();
    assert_eq!(library(&cache), first);

    fs::set_permissions(cache.join("wavetank"), fs::Permissions::from_mode(0o777)).unwrap();
    for unusable in [&cache, Path::new("/dev/null")] {
        assert!(library(unusable).starts_with(home.path().join("wavetank-").to_str().unwrap()));
    }
}

#[test]
fn info_lists_kernels_arguments_and_resources() {
    let info = |file| Outcome::of(wavetank().args(["info", file]).current_dir(FIXTURES));
    let parts = [
        "gfx90a, code object version 6",
        "kernel void fill<short>(short*, short)\n  symbol     _Z4fillIsEvPT_S0_\n  wave       64 lanes\n",
        "workgroup  at most 128",
        "offset 8    size 2   by_value",
        "and a dynamic stack",
        "variable primes, 16 bytes",
    ];
    assert_mentions(info("kernels.hipfb").stdout, &parts);
    assert_mentions(info("kernels.hip").exits_with(1), &["kernels.hip: not a code object"]);
}

#[test]
fn isa_gives_each_instruction_a_level() {
    let isa = |arguments: &str| Outcome::of(wavetank().arg("isa").args(arguments.split(' '))).stdout;
    let parts = ["approximate: a transcendental", "\n  v_rcp_f32\n", "graphics: images and ray tracing"];
    assert_mentions(isa("--gpu gfx1201"), &parts);
    assert_mentions(
        isa("--gpu gfx942 v_mfma_f32_16x16x16_f16"),
        &["gfx942: 1 instructions", "unless `--matrix exact`"],
    );
    assert_mentions(isa("--gpu gfx942 --matrix exact v_mfma_f32_16x16x16_f16"), &["captured: by"]);
}

#[test]
fn the_summary_names_what_was_approximate() {
    let outcome = guest("--matrix exact", || {
        Kernels::load().launch("divide", 0, &[upload(&[0]), 0, 0]);
        ok!(hipDeviceSynchronize());
    });
    assert_mentions(outcome.exits_with(0), &["a GPU's: v_rcp_f32\n", "no exact model of gfx950's matrix sums"]);
}
