//! `wavetank run` with descendants, forks and signals.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    os::{fd::FromRawFd, unix::process::ExitStatusExt},
    process::Child,
    ptr,
};

use crate::{
    assert_mentions,
    guest::{Kernels, Outcome, code, download, get, guest, ok, program, upload, wavetank},
};

/// Runs `child` in a forked process, which leaves through its exit handlers, and gives its exit code.
fn forked(child: impl FnOnce() -> i32) -> i32 {
    let mut status = 0;
    // SAFETY: the other threads of a guest hold no lock of Rust's, and the library must cope with its own.
    unsafe {
        match libc::fork() {
            0 => libc::exit(child()),
            pid => libc::waitpid(pid, &mut status, 0),
        };
    }
    assert!(libc::WIFEXITED(status));
    libc::WEXITSTATUS(status)
}

/// Sends `signal` to `wavetank` alone, once its program has printed "ready".
fn signal_when_ready(mut run: Child, signal: i32) -> Outcome {
    let mut lines = BufReader::new(run.stdout.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with("ready")));
    // SAFETY: the process is our own child, and has not been waited for.
    assert_eq!(unsafe { libc::kill(run.id() as i32, signal) }, 0);
    run.wait_with_output().unwrap().into()
}

#[test]
fn a_child_forked_before_any_work_can_use_the_gpu() {
    let stderr = guest("", || {
        assert_eq!(get!(hipGetDeviceCount()), 1);
        let double = || {
            let data = upload(&[21]);
            Kernels::load().launch("add", 0, &[data; 3]);
            download::<1>(data)[0] as i32
        };
        assert_eq!([forked(double), double()], [42; 2]);
    })
    .exits_with(0);
    assert_mentions(stderr, &["2 launches, 0 faults"]);
}

#[test]
fn a_child_forked_during_a_launch_gets_a_named_error() {
    let stderr = guest("", || {
        let (release, _) = Kernels::load().start_spinning(0);
        assert_eq!(forked(|| code!(hipDeviceSynchronize())), 3);
        release.store(1, std::sync::atomic::Ordering::SeqCst);
        ok!(hipDeviceSynchronize());
    })
    .exits_with(0);
    assert_mentions(stderr, &["hipDeviceSynchronize: this process was forked"]);
}

#[test]
fn faults_of_all_descendants_reach_one_summary_and_status() {
    let program = program(|| Kernels::load().launch("poke", 0, &[0, 0, 0]));
    let script = r#""$@" 2>/dev/null & sh -c '"$@"' sh "$@" 2>/dev/null; wait; true"#;
    let stderr = Outcome::of(wavetank().args(["run", "--", "sh", "-c", script, "sh"]).args(program)).exits_with(1);
    assert_mentions(stderr, &["2 launches, 2 faults", "`poke`"]);
}

#[test]
fn signals_reach_the_program_and_its_death_is_mirrored() {
    let start = |script| wavetank().args(["run", "--", "sh", "-c", script]).spawn().unwrap();
    signal_when_ready(start("trap 'exit 7' USR1; echo ready; while :; do sleep 0.02; done"), libc::SIGUSR1)
        .exits_with(7);
    let killed = signal_when_ready(start("echo ready; exec sleep 100"), libc::SIGTERM);
    assert_eq!(killed.status.signal(), Some(libc::SIGTERM));
    assert_mentions(killed.stderr, &["0 launches"]);
}

#[test]
fn ctrl_c_ends_a_launch_even_if_the_program_only_notes_the_signal() {
    extern "C" fn as_python_does(_: i32) {}
    let program = program(|| {
        // SAFETY: the handler does nothing.
        unsafe { libc::signal(libc::SIGINT, as_python_does as *const () as usize) };
        Kernels::load().start_spinning(0);
        println!("ready");
        assert_eq!(code!(hipDeviceSynchronize()), 719);
        std::process::exit(130);
    });
    let run = wavetank().args(["run", "--"]).args(program).spawn().unwrap();
    assert_mentions(signal_when_ready(run, libc::SIGINT).exits_with(130), &["interrupt", "`spin`"]);
}

#[test]
fn a_long_launch_shows_progress_on_a_terminal() {
    let program = program(|| {
        Kernels::load().start_spinning(0);
        ok!(hipDeviceSynchronize());
    });
    let mut ours = 0;
    let mut theirs = 0;
    // SAFETY: `openpty` gives two new descriptors.
    let [mut terminal, stderr] = unsafe {
        assert_eq!(libc::openpty(&mut ours, &mut theirs, ptr::null_mut(), ptr::null(), ptr::null()), 0);
        [ours, theirs].map(|descriptor| File::from_raw_fd(descriptor))
    };
    let mut run = wavetank().args(["run", "--"]).args(program).stderr(stderr).spawn().unwrap();
    let mut shown = [0; 100];
    let length = terminal.read(&mut shown).unwrap();
    run.kill().and_then(|()| run.wait()).unwrap();
    assert_mentions(String::from_utf8_lossy(&shown[..length]), &["spin: 0 of 1 workgroups"]);
}
