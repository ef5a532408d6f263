//! The flags of the driver, and the ways into it.

use std::{fs, process::Command};

use wavetank::{Device, ErrorKind, Gpu};

use crate::{FILES, Scratch, assert_mentions, compile, kernel, printed, run};

const EXAMPLE: &str = "../../examples/asm/matmul_bf16.s";
const COPY: &str = ".vreg x\nglobal_load_dword %x, %at, %out\nv_add_u32 %x, 1, %x\nglobal_store_dword %at, %x, %out";

fn text(words: &str) -> String {
    String::from_utf8(printed(words).unwrap()).unwrap()
}

fn order(flags: &str) -> String {
    text(&format!("--dry-run {flags}")).split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn the_order_follows_the_flags() {
    assert_mentions(
        order(""),
        &["link verify inline", "schedule order-memory allocate-coloring check-allocation", "codegen package"],
    );
    assert!(!order("-O0").contains("schedule") && order("-O0 --allocator lsa").contains(" allocate-lsa "));
    assert_eq!(order("--pass dead-code,peephole,hash -O0"), "dead-code peephole hash codegen package");
    assert_eq!(
        order("--pass dead-code,peephole,hash,dump --skip-pass hash --start-pass peephole --emit asm"),
        "peephole dump"
    );
    assert_eq!(order("--start-pass check-resources --add-pass hash"), "check-resources hash codegen package");
}

#[test]
fn every_flag_that_names_a_pass_checks_it() {
    let flags = "pass add-pass skip-pass start-pass print-before print-after enable-checker-after memory-analysis-after bugpoint-throw-after";
    for flag in flags.split(' ') {
        let error = printed(&format!("--dry-run --{flag} ded-code")).unwrap_err();
        assert_mentions(error, &[&format!("--{flag}: there is no pass `ded-code`; did you mean `dead-code`?")]);
    }
    assert_mentions(printed("--dry-run -O0 --print-after unroll").unwrap_err(), &["not among the passes that run"]);
    for words in ["--dry-run --optlevel 1", "--dry-run --gpu gfx1010", "--dry-run --allocator greedy", "in.s"] {
        assert_eq!(printed(words).unwrap_err().exit_code(), 2, "{words}");
    }
}

#[test]
fn a_pass_whose_needs_are_unmet_is_an_error() {
    let cases = [
        ("--pass insert-waits", "needs allocated registers"),
        ("--skip-pass assign-registers", "needs physical registers"),
        ("--skip-pass codegen", "needs emitted code"),
        ("--skip-pass package", "there is no code object"),
        ("--add-pass simulate", "needs --launch"),
        ("--max-vgprs 1", "needs more vgprs at once"),
        ("--max-instruction-limit 5", "the input has 6 instructions"),
        ("--max-instruction-limit 6", "after insert-waits there are 8"),
        ("--bugpoint-throw-after peephole", "failing after peephole"),
    ];
    for (flags, message) in cases {
        assert_mentions(compile(kernel(COPY), flags).unwrap_err(), &[message]);
    }
}

#[test]
fn any_order_of_passes_gives_an_answer_or_an_error() {
    let listing = text("--list-passes");
    let names: Vec<&str> = listing.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    let source = fs::read(EXAMPLE).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let object = compile(&source, "--gpu gfx942").unwrap();
    let passed = (0..400).filter(|round| {
        let passes: Vec<&str> = (0..5).map(|_| names[random.usize(..names.len())]).collect();
        compile([&source, &object][round % 2], &format!("--gpu gfx942 --emit asm --pass {}", passes.join(","))).is_ok()
    });
    assert!(passed.count() > 50);
}

#[test]
fn the_reports_appear() {
    let scratch = Scratch::new();
    let source = scratch.file("k.s", kernel(COPY));
    let plot = scratch.path("plot.svg");
    let report = |flags: &str| text(&format!("{source} -o /dev/null {flags}"));
    assert_mentions(
        report("--print-before assign-registers --print-after insert-waits"),
        &["; before assign-registers", "%x", "; after insert-waits", "vmcnt(0)"],
    );
    assert_eq!(report("--print-after-all").matches("; after ").count(), order("").split(' ').count());
    assert_mentions(report("--time-passes"), &[" ms  codegen", " ms  all passes"]);
    report(&format!(
        "--memory-analysis-after schedule --memory-analysis-mem-types sgpr,vgpr --memory-analysis-svg {}",
        plot.display()
    ));
    let parts = ["live sgprs", "live vgprs", "limit 102", "8 waves", ">instruction<", "<title>", "k.s:"];
    assert_mentions(fs::read_to_string(plot).unwrap(), &parts);
}

#[test]
fn the_command_the_child_and_the_script_write_the_same_bytes() {
    let scratch = Scratch::new();
    let expected = printed(&format!("{EXAMPLE} --gpu gfx950 -o -")).unwrap();
    let out = scratch.path("it's $a \"name\"");
    let script = scratch.path("again.sh");
    for flags in [&[][..], &["--isolate"], &["--one-pass"], &["--emit-only"]] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wavetank"));
        command
            .args(["compile", EXAMPLE, "--gpu=gfx950", "--replay-script"])
            .arg(&script)
            .arg("-o")
            .arg(&out)
            .args(flags);
        for command in [&mut command, Command::new(&script).current_dir("/")] {
            assert!(command.status().unwrap().success());
            assert!(fs::read(&out).unwrap() == expected, "{command:?}");
            fs::remove_file(&out).unwrap();
        }
    }
    let failures = [&[][..], &["--isolate"]].map(|flags| {
        Command::new(env!("CARGO_BIN_EXE_wavetank")).args(["compile", EXAMPLE, "-o", "-"]).args(flags).output().unwrap()
    });
    assert_eq!(failures[0], failures[1]);
    assert_eq!(failures[0].status.code(), Some(1));
}

#[test]
fn every_illegal_instruction_is_reported_in_order_and_nothing_is_written() {
    let scratch = Scratch::new();
    let illegal = "v_add_f32 v0, s0, s1\n";
    let source = scratch.file("k.s", format!("{illegal}.rept 25000\ns_nop 0\n.endr\n{illegal}{illegal}"));
    let out = scratch.file("out", "old");
    for flags in ["", "--one-pass"] {
        let error = printed(&format!("{source} --gpu gfx942 -o {out} {flags}")).unwrap_err().to_string();
        let lines: Vec<&str> = error.lines().filter_map(|line| line.strip_prefix(&source)?.split(':').nth(1)).collect();
        assert_eq!(lines, ["1", "5", "6"]);
        assert_eq!(fs::read(&out).unwrap(), b"old");
    }
    printed(&format!("{source} --gpu gfx942 -o {out} --emit-only")).unwrap();
}

#[test]
fn the_checker_names_the_first_pass_that_changes_a_result() {
    let flags = format!("--launch {FILES}/launch.json --enable-checker-after all --add-pass inject-wrong-result");
    assert_mentions(compile(kernel(COPY), &flags).unwrap_err(), &["the pass inject-wrong-result changes a result"]);
}

#[test]
fn json_of_another_version_is_refused() {
    let json = String::from_utf8(compile(kernel(COPY), "--emit json").unwrap()).unwrap();
    assert_mentions(compile(json.replace("\"version\":1", "\"version\":2"), "").unwrap_err(), &["version 2"]);
}

#[test]
fn poison_shows_what_was_never_written() {
    let lines = ".vreg x\nds_read_b32 %x, %at offset:256\nglobal_store_dword %at, %x, %out\nglobal_store_dword %at, v9, %out offset:4\n.pin v9";
    let source = kernel(lines).replace("\nend", "\nend 260");
    assert_eq!(
        run(Gpu::Gfx942, &compile(source, "--add-pass poison-lds,poison-registers").unwrap(), 1, &[0; 2]),
        [0x7ffd_7fed; 2]
    );
}

#[test]
fn a_nan_traps_where_it_arises() {
    let object = compile(
        kernel(".vreg x\nglobal_load_dword %x, %at, %out\nv_sqrt_f32 %x, %x\nglobal_store_dword %at, %x, %out"),
        "--add-pass trap-on-nan",
    )
    .unwrap();
    assert_eq!(run(Gpu::Gfx942, &object, 1, &[4f32.to_bits()]), [2f32.to_bits()]);
    let device = Device::new(Gpu::Gfx942).unwrap();
    let kernel = device.load(&object).unwrap().kernel("k").unwrap();
    let data = device.upload(&[4f32, -1.0]).unwrap();
    let error = kernel.launch([1; 3], [2, 1, 1]).buffer(&data).run().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Trap);
    assert_mentions(error, &["in.s:6"]);
}
