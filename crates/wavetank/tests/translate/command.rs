//! `wavetank translate`, the cache, and `--verify`.

use std::{fs, path::Path, process::Command};

use wavetank::{ErrorKind, Gpu};
use wavetank_isa::Target;
use wavetank_object::CodeObject;
use wavetank_translate::{Cache, Note};

use crate::{assemble, assert_mentions, checking, kernel, run};

fn object(lines: &str) -> Vec<u8> {
    let body = format!(
        "s_load_dwordx2 s[4:5], s[0:1], 0\nv_lshlrev_b32 v2, 2, v0\n{lines}\nglobal_store_dword v2, v1, s[4:5]\ns_endpgm"
    );
    assemble(Gpu::Gfx950, &kernel(&body, "", 1))
}

/// The status, and all that the command printed.
pub fn wavetank(folder: &Path, words: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wavetank"));
    let output = command
        .current_dir(folder)
        .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
        .args(words.split(' '))
        .output()
        .unwrap();
    (output.status.code().unwrap(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

#[test]
fn the_command_explains_and_writes_only_what_it_could_translate() {
    let folder = tempfile::tempdir().unwrap();
    let good = object("v_cvt_f32_bf16 v1, v0");
    let path = |name| folder.path().join(name);
    fs::write(path("good"), &good).unwrap();
    fs::write(path("bad"), object("v_mfma_ld_scale_b32 v0, v1")).unwrap();
    let (status, text) = wavetank(folder.path(), "translate --to gfx942 good -o out --explain");
    let lines: Vec<String> =
        text.lines().map(|line| line.split_whitespace().skip(1).collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(
        (status, &lines[1..]),
        (0, &["v_cvt_f32_bf16_e32 v1, v0 | v_lshlrev_b32_e32 v1, 16, v0".to_owned()][..])
    );
    let written = fs::read(path("out")).unwrap();
    assert_eq!(written, wavetank::translate(&good, Gpu::Gfx942).unwrap());
    let failures = [
        ("translate --to gfx942 bad -o out", "bad+0x"),
        ("translate --to gfx942 missing -o out", "cannot read missing"),
        ("translate --to gfx1201 out -o out", "translated for gfx942 already"),
        ("translate --to gfx1201 --from gfx942 good -o out", "gfx950"),
        ("run --verify true", "needs --host"),
        ("run --gpu gfx90a --host gfx942 true", "no translation from gfx90a"),
    ];
    for (words, message) in failures {
        let (status, text) = wavetank(folder.path(), words);
        assert_mentions(text, &[message]);
        assert_eq!((status, &fs::read(path("out")).unwrap()), (1, &written), "{words}");
    }
}

#[test]
fn the_cache_is_used_verified_and_done_without() {
    let folder = tempfile::tempdir().unwrap();
    let object = object("v_prng_b32 v1, v0");
    let cache = Cache::new(folder.path());
    let expected = wavetank::translate(&object, Gpu::Gfx942).unwrap();
    let entries = || fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).collect::<Vec<_>>();
    let is_right = |cache: &Cache| assert_eq!(cache.translate("it", &object, Target::Gfx942).unwrap(), expected);
    is_right(&cache);
    let [entry] = &entries()[..] else { panic!("there is not one entry") };
    let whole = fs::read(entry).unwrap();
    let identity = || std::os::unix::fs::MetadataExt::ino(&fs::metadata(entry).unwrap());
    let first = identity();
    is_right(&cache);
    assert_eq!(identity(), first, "the entry was written again");
    cache.translate("it", &object, Target::Gfx1201).unwrap();
    let other = fs::read(entries().into_iter().find(|path| path != entry).unwrap()).unwrap();
    for damaged in [&whole[..whole.len() - 1], &whole[..9], &crate::patched(&whole, b"gfx942", b"G"), &other] {
        fs::write(entry, damaged).unwrap();
        is_right(&cache);
        assert_eq!(fs::read(entry).unwrap(), whole);
    }
    is_right(&Cache::new(entry.join("below a file")));
}

#[test]
fn verifying_runs_from_the_same_memory_and_names_the_first_difference() {
    let device = checking(Gpu::Gfx950).host(Gpu::Gfx942).verify().build().unwrap();
    let adds = object("global_load_dword v1, v2, s[4:5]\nv_prng_b32 v0, v0\nv_add3_u32 v1, v1, v0, 1");
    assert_eq!(run(&device, &adds, [1; 3], 3, 0, 3).unwrap(), [1, 3, 5]);
    // The two runs read other times, which only the second lane on stores.
    let error = run(&device, &object("s_memtime s[6:7]\nv_mul_lo_u32 v1, s6, v0"), [1; 3], 2, 0, 2).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Mistranslated);
    assert_mentions(
        error,
        &["byte 4 of the 8-byte device buffer", "lane 1", "global_store_dword v2, v1", "translation  stores"],
    );
    assert_eq!(run(&device, &adds, [1; 3], 3, 0, 2).unwrap_err().kind(), ErrorKind::MemoryFault);
}

#[test]
fn verifying_and_the_note_allow_for_the_hosts_dot_products() {
    // 1 + 1 - 2, as captured on each host. No share of the guest's 0 would cover gfx1100's result.
    for (host, sum) in [(Gpu::Gfx1100, 0x3400_0000), (Gpu::Gfx1201, 0)] {
        for dot in ["v_dot2_f32_f16 v1, v3, v3, v1", "v_dot2c_f32_f16 v1, v3, v3"] {
            let code = object(&format!("v_mov_b32 v3, 0x3c003c00\nv_mov_b32 v1, -2.0\n{dot}"));
            let device = checking(Gpu::Gfx950).host(host).verify().build().unwrap();
            assert_eq!(run(&device, &code, [1; 3], 1, 0, 1).unwrap(), [sum]);
            let translated = wavetank::translate(&code, host).unwrap();
            let note = Note::read(&CodeObject::parse(&translated).unwrap()).unwrap().unwrap();
            assert!(note.kernels[0].regroups, "{dot} on {host}");
        }
    }
}

#[test]
fn a_host_takes_the_guests_code_or_an_earlier_translation_and_no_other() {
    let device = checking(Gpu::Gfx950).host(Gpu::Gfx942).build().unwrap();
    let original = object("v_prng_b32 v1, v0");
    for code in [wavetank::translate(&original, Gpu::Gfx942).unwrap(), original] {
        assert_eq!(run(&device, &code, [1; 3], 3, 0, 3).unwrap(), [0, 2, 4]);
    }
    assert_eq!(
        device.load(&assemble(Gpu::Gfx942, &kernel("s_endpgm", "", 1))).unwrap_err().kind(),
        ErrorKind::WrongGpu
    );
    let refusal = run(&device, &object("v_mfma_ld_scale_b32 v0, v1"), [1; 3], 3, 0, 3).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Untranslatable);
}
