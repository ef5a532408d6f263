//! Bad commands, and the death of either side.

use std::{
    io::{BufRead, BufReader, Read, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::{Child, ChildStdout, Stdio},
    thread,
    time::{Duration, Instant},
};

use crate::{Transcript, expect, launch, program, source::trade, wavetank};

const ENDLESS: &str = ".Lagain:; s_add_u32 s20, s20, 1; s_branch .Lagain";

#[test]
fn a_bad_command_is_named_and_changes_nothing() {
    let program = program(trade);
    let script = "
        next => error: the program is not running
        re => error: `re` could be
        break => error: give a place
        break 12 => error: give the file too
        break trade if (1 + => error: expected a value at the end
        delete 7 => error: there is no breakpoint 7
        break trade if nothing > 1
        run => cannot be tested: there is no `nothing` here
        print 1 / 0 => error: division by zero
        print *(int*)8 => error: 0x8 is not within an allocation
        print (data + 300)[0]@99999999999 => error: | is not within an allocation
        print weights.far => error: `far` is neither a member of Weights nor a type
        print/q 1 => error: there is no format `q`
        print é ? => error: an expression cannot have `?`
        x/9999999999 data => error: at most
        set weights = 1 => error: that cannot be given
        set *$pc = 1 => error: that memory is read-only
        thread 99 => error: thread 99 is not resident
        lane 64 => error: a wave has 64 lanes
        frame 3 => error: there is no frame 3
        goto 99999999 => error: the history goes from
        next 0 => error: `0` is not a number of times
        matrix => error: no matrix instruction
        reverse-finish => error: the kernel has no caller
        delete
        continue => data[130] is 1518";
    expect("", &program, script);
}

#[test]
fn no_expression_ends_the_program() {
    let program = program(trade);
    let pieces = [
        "data",
        "weights",
        "own",
        "$v1",
        "$s[0:3]",
        "$lds",
        "$scratch",
        ".near",
        ".steps",
        ".f64",
        ".u8",
        "[",
        "]",
        "[-1]",
        "[70]",
        "(",
        ")",
        "(float*)",
        "(i8)",
        "*",
        "&",
        "-",
        "+",
        "/",
        "<<",
        "@",
        "~",
        "0",
        "1e400",
        "0xffffffffffffffff",
        "3",
        "nan",
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    let mut command = || {
        let expression: String = (0..rng.usize(1..6)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        format!("{} {expression}\n", ["print", "print/bf16", "lanes", "x/3", "origin", "set own ="][rng.usize(..6)])
    };
    let script = format!("tbreak stepping.hip:26\nrun\n{}kill", (0..3000).map(|_| command()).collect::<String>());
    assert_eq!(Transcript::of("", &program, &script).next("kill"), "The program has been killed.\n");
}

/// A debugger whose program has said its process id and its socket, and is about to launch.
struct Running {
    debugger: Child,
    output: BufReader<ChildStdout>,
    process: libc::pid_t,
    socket: String,
}

fn announce() {
    println!(
        "\nprocess {} {}",
        std::process::id(),
        std::env::var(wavetank_debuggee::protocol::SOCKET_VARIABLE).unwrap()
    );
}

fn signal(process: u32, signal: libc::c_int) {
    // SAFETY: it takes no pointer.
    unsafe { libc::kill(process as libc::pid_t, signal) };
}

impl Running {
    /// The shell stands between, so that the program is not a child of `wavetank run`.
    fn new(program: &[String], command: &str) -> Self {
        let mut debugger = wavetank();
        debugger.args(["debug", "--quiet", "-ex", command, "--", "sh", "-c", "\"$@\"; exit", "sh"]).args(program);
        let mut debugger = debugger.stdin(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(debugger.stdout.take().unwrap());
        let mut running = Self { debugger, output, process: 0, socket: String::new() };
        let line = running.line_with("process ");
        let words: Vec<_> = line.split_whitespace().collect();
        Self { process: words[1].parse().unwrap(), socket: words[2].to_owned(), ..running }
    }

    fn line_with(&mut self, text: &str) -> String {
        self.output.by_ref().lines().map(Result::unwrap).find(|line| line.contains(text)).expect(text)
    }

    fn say(&mut self, command: &str) {
        writeln!(self.debugger.stdin.as_ref().unwrap(), "{command}").unwrap();
    }

    fn assert_program_ends(&self) {
        let start = Instant::now();
        let is_alive =
            || std::fs::read_to_string(format!("/proc/{}/stat", self.process)).is_ok_and(|stat| !stat.contains(") Z "));
        while is_alive() {
            assert!(start.elapsed() < Duration::from_secs(20), "the program is left behind");
            thread::sleep(Duration::from_millis(10));
        }
    }
}

#[test]
fn the_program_ends_with_its_debugger() {
    let program = program(|| {
        announce();
        launch(ENDLESS, 1, 64);
    });
    for number in [libc::SIGKILL, libc::SIGTERM] {
        let mut running = Running::new(&program, "start");
        running.line_with("Paused");
        let folder = Path::new(&running.socket).parent().unwrap().to_owned();
        assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
        signal(running.debugger.id(), number);
        running.debugger.wait().unwrap();
        running.assert_program_ends();
        // Nothing can tidy up after SIGKILL.
        assert_eq!(std::fs::remove_dir_all(folder).is_ok(), number == libc::SIGKILL);
    }
}

#[test]
fn the_debugger_outlives_a_program_that_is_killed_while_it_is_stopped() {
    let program = program(|| {
        announce();
        launch(ENDLESS, 1, 64);
    });
    let mut running = Running::new(&program, "start");
    running.line_with("Paused");
    signal(running.process as u32, libc::SIGKILL);
    running.assert_program_ends();
    running.say("print 1\nstart");
    running.line_with("Paused");
    running.say("quit");
    assert!(running.debugger.wait().unwrap().success());
}

#[test]
fn ctrl_c_stops_a_kernel_that_never_ends() {
    let program = program(|| {
        announce();
        launch(ENDLESS, 1, 64);
    });
    let mut running = Running::new(&program, "run");
    thread::sleep(Duration::from_millis(300));
    signal(running.debugger.id(), libc::SIGINT);
    running.line_with("Paused");
    running.say("info threads");
    running.line_with("* 1    workgroup (0, 0, 0), wave 0");
    drop(running.debugger.stdin.take());
    assert!(running.debugger.wait().unwrap().success());
    running.assert_program_ends();
}
