//! `wavetank run --check`: its reports, their files, and the exit status. What it finds is tested in `check`.

use std::{fs, os::unix::process::ExitStatusExt, path::Path, sync::atomic::Ordering::SeqCst, thread, time::Duration};

use serde_json::{Value, json};
use wavetank::{Device, Gpu};

use crate::{
    KERNELS, assert_mentions,
    guest::{Kernels, Outcome, code, download, get, guest, ok, program, upload, wavetank},
    source_line,
};

/// Three workgroups store one value to one place, and then five launches add an unwritten buffer.
fn misbehave() {
    let kernels = Kernels::load();
    let data = upload(&[0; 4]);
    let unwritten = get!(hipMalloc(4));
    assert_eq!(kernels.try_launch("poke", [3, 1, 0], 0, &[data, 0, 7]), 0);
    (0..5).for_each(|_| kernels.launch("add", 0, &[data, data, unwritten]));
    ok!(hipDeviceSynchronize());
}

fn folder() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn read(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn kinds(report: &Value, list: &str) -> Vec<String> {
    report[list].as_array().unwrap().iter().map(|finding| finding["kind"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_site_is_reported_once_with_its_count() {
    let folder = folder();
    let [json, sarif] = ["report.json", "report.sarif"].map(|name| folder.path().join(name));
    let flags = format!("--check --stats --report {} --sarif {}", json.display(), sarif.display());
    let stderr = guest(&flags, || {
        misbehave();
    })
    .exits_with(1);
    let loaded_at = source_line("the second load");
    assert_mentions(&stderr, &[&loaded_at, "passed as argument 2", "1 finding, 2 notes", "kernel `add`, 5 launches"]);
    assert_eq!(stderr.matches("  fix  ").count(), 1, "{stderr}");

    let report = read(&json);
    assert_eq!(
        [kinds(&report, "findings"), kinds(&report, "notes")],
        [&["uninitialised"][..], &["same-value", "leak"]]
    );
    assert_eq!([&report["findings"][0]["count"], &report["notes"][0]["count"]], [5, 2]);
    let add = &report["stats"][1];
    assert_eq!([&add["kernel"], &add["global_bytes_written"]], [&json!("add"), &json!(20)]);
    assert_eq!(read(&sarif)["runs"][0]["results"][1]["ruleId"], "uninitialised");
}

/// RCCL sets its flags like this.
#[test]
fn fine_grained_memory_that_the_host_has_written_is_set() {
    let outcome = guest("--check", || {
        const FINE_GRAINED: u64 = 1;
        const UNCACHED: u64 = 3;
        let kernels = Kernels::load();
        let sum = upload(&[1]);
        for flags in [FINE_GRAINED, UNCACHED] {
            let addend = get!(hipExtMallocWithFlags(4, flags));
            // SAFETY: the host can reach such memory, and no kernel runs.
            unsafe { (addend as *mut u32).write(10) };
            kernels.launch("add", 0, &[sum, sum, addend]);
        }
        assert_eq!(download::<1>(sum), [21]);
    });
    assert_mentions(outcome.exits_with(0), &["0 findings"]);
}

#[test]
fn notes_and_checks_that_are_off_fail_nothing() {
    assert_mentions(
        guest("--check=races,waits", || {
            misbehave();
        })
        .exits_with(0),
        &["0 findings, 1 note"],
    );
}

#[test]
fn a_suppressed_finding_fails_nothing() {
    let folder = folder();
    let file = folder.path().join("accepted");
    fs::write(&file, "\u{feff}# known\r\nuninitialised add kernels.hip:*\r\n").unwrap();
    let stderr = guest(&format!("--check --suppressions {}", file.display()), || {
        misbehave();
    })
    .exits_with(0);
    assert_mentions(stderr, &["0 findings, 2 notes"]);
}

#[test]
fn a_suppressed_stray_load_reads_zeros_and_is_noted() {
    let program = program(|| {
        let kernels = Kernels::load();
        let sums = upload(&[0; 2]);
        let whole = upload(&[1, 2]);
        let short = upload(&[10]);
        assert_eq!(kernels.try_launch("add", [1, 2, 0], 0, &[sums, whole, short]), 0);
        if code!(hipDeviceSynchronize()) == 0 {
            assert_eq!(download::<2>(sums), [11, 2]);
        }
    });
    let folder = folder();
    let file = folder.path().join("accepted");
    let run = |flags: &[&str], line: &str| {
        fs::write(&file, line).unwrap();
        Outcome::of(wavetank().arg("run").args(flags).arg("--suppressions").arg(&file).arg("--").args(&program))
    };
    for flags in [&[][..], &["--check"]] {
        let stderr = run(flags, "stray-load add").exits_with(0);
        assert_mentions(stderr, &["0 faults", "a suppressed load left its buffer", &source_line("the second load")]);
    }
    for line in ["* *", "stray-load add kernels.hip:1"] {
        assert_mentions(run(&[], line).exits_with(1), &["memory fault in kernel `add`"]);
    }
}

#[test]
fn an_unknown_check_is_named() {
    let stderr = Outcome::of(wavetank().args(["run", "--check=race", "true"])).exits_with(1);
    assert_mentions(stderr, &["\"race\"", "races"]);
}

#[test]
fn the_report_outlives_a_killed_program_and_an_inner_run() {
    let program = program(|| {
        misbehave();
        // SAFETY: it only ends this process.
        unsafe { libc::raise(libc::SIGKILL) };
    });
    let folder = folder();
    let mut run = wavetank();
    let report = folder.path().join("report.json");
    run.args(["run", "--check", "--report"]).arg(&report).args([env!("CARGO_BIN_EXE_wavetank"), "run", "--"]);
    assert_eq!(Outcome::of(run.args(program)).status.signal(), Some(libc::SIGKILL));
    assert_eq!(kinds(&read(&report), "findings"), ["uninitialised"]);
}

#[test]
fn a_timeout_says_what_the_waves_wait_for() {
    let folder = folder();
    let report = folder.path().join("report.json");
    let outcome = guest(&format!("--check --timeout 0.2 --report {}", report.display()), || {
        Kernels::load().launch("spin", 0, &[upload(&[0]), upload(&[0])]);
        assert_ne!(code!(hipDeviceSynchronize()), 0);
    });
    assert_mentions(
        outcome.exits_with(1),
        &["waiting for a change to byte 0 of the 4-byte device buffer", "argument 0"],
    );
    assert_eq!(kinds(&read(&report), "findings"), ["hang"]);
}

#[test]
fn a_long_wait_for_the_host_is_no_hang() {
    let outcome = guest("--check", || {
        let (release, _) = Kernels::load().start_spinning(0);
        thread::spawn(|| {
            thread::sleep(Duration::from_secs(6));
            release.store(1, SeqCst);
        });
        ok!(hipDeviceSynchronize());
    });
    assert_mentions(outcome.exits_with(0), &["0 findings"]);
}

#[test]
fn a_copy_keeps_unwritten_bytes_unwritten() {
    let outcome = guest("--check=uninit", || {
        let kernels = Kernels::load();
        let data = upload(&[0; 2]);
        let half = upload(&[0; 2]);
        let unwritten = get!(hipMalloc(8));
        ok!(hipMemcpyDtoD(half + 4, unwritten, 4));
        kernels.launch("add", 0, &[data, data, half]);
        kernels.launch("add", 0, &[data, half + 4, data]);
        ok!(hipMemset(half + 4, 0, 4));
        kernels.launch("add", 0, &[data, data, half + 4]);
        ok!(hipDeviceSynchronize());
    });
    assert_mentions(outcome.exits_with(1), &["byte 4 of the 8-byte device buffer", "argument 1", "in `add`\n"]);
}

#[test]
fn the_library_keeps_findings_until_they_are_taken() {
    let device = Device::builder(Gpu::Gfx950).check().schedule_seed(1).build().unwrap();
    let data = device.zeroed::<u32>(512).unwrap();
    let run = |code: &[u8], name: &str, lds| {
        let kernel = device.load(code).unwrap().kernel(name).unwrap();
        kernel.launch([1; 3], [256, 1, 1]).dynamic_lds(lds).buffer(&data).run().unwrap();
        device.take_findings()
    };
    let short = run(KERNELS, "reverse", 1020);
    assert_eq!(
        short.iter().map(|finding| (finding.kind(), finding.is_note(), finding.count())).collect::<Vec<_>>(),
        [("out-of-range", false, 1); 2]
    );
    assert_mentions(&short[0], &["store at LDS offset 1020", &source_line("staged[lane()] =")]);
    assert!(run(KERNELS, "reverse", 1024).is_empty());
}
