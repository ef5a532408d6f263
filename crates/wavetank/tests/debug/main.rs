//! Tests of `wavetank debug` and `--check=nans`. Each test's program is the test itself, started again under the debugger.

mod adapter;
mod failures;
mod history;
mod matrices;
mod nans;
mod source;

use std::{
    env, fs,
    process::{Command, Stdio},
    thread,
};

use wavetank::{Device, Gpu};

const IN_PROGRAM: &str = "WAVETANK_TEST_IN_PROGRAM";
const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures");

fn wavetank() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wavetank"));
    command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")).env(IN_PROGRAM, "1").current_dir(FIXTURES);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The GPU of the run that this process is in.
fn gpu() -> Gpu {
    env::var("WAVETANK_INTERNAL_GPU").unwrap().parse().unwrap()
}

/// The command that runs `body`. Within that, this runs it and does not return.
fn program(body: impl FnOnce()) -> Vec<String> {
    if env::var_os(IN_PROGRAM).is_some() {
        body();
        std::process::exit(0);
    }
    let test = thread::current().name().unwrap().to_owned();
    vec![env::current_exe().unwrap().to_str().unwrap().to_owned(), "--exact".into(), test, "--nocapture".into()]
}

/// What each command of a batch has printed, errors included.
struct Transcript(Vec<(String, String)>);

impl Transcript {
    /// The commands are the lines of `script`. Each is followed by one that fails, which marks its end.
    fn of(flags: &str, program: &[String], script: &str) -> Self {
        const MARK: &str = "error: there is no command `zzz`; `help` lists them\n";
        let commands: Vec<_> = script.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut command = wavetank();
        command.args(["debug", "--batch", "--quiet"]).args(flags.split_whitespace());
        command.args(commands.iter().flat_map(|&line| ["-ex", line, "-ex", "zzz"])).arg("--").args(program);
        command
            .stdout(file.as_file().try_clone().unwrap())
            .stderr(file.as_file().try_clone().unwrap())
            .status()
            .unwrap();
        let text = fs::read_to_string(file.path()).unwrap();
        assert_eq!(text.matches(MARK).count(), commands.len(), "{text}");
        Self(commands.into_iter().map(str::to_owned).zip(text.split(MARK).map(str::to_owned)).collect())
    }

    /// What the next command that starts with `start` has printed.
    #[track_caller]
    fn next(&mut self, start: &str) -> String {
        let index =
            self.0.iter().position(|(command, _)| command.starts_with(start)).expect("there is no such command");
        self.0.drain(..=index).next_back().unwrap().1
    }
}

/// Runs a script in which `=>` follows a command with texts that it must print, apart by `|`.
#[track_caller]
fn expect(flags: &str, program: &[String], script: &str) {
    let lines: Vec<_> = script
        .lines()
        .filter(|line| !line.trim().is_empty())
        .map(|line| line.split_once(" => ").unwrap_or((line, "")))
        .collect();
    let commands: Vec<_> = lines.iter().map(|(command, _)| *command).collect();
    let Transcript(outputs) = Transcript::of(flags, program, &commands.join("\n"));
    for ((command, output), (_, expected)) in outputs.iter().zip(lines) {
        let has_failed = output.contains("error: ") && !expected.contains("error: ");
        let is_as_expected = expected.split(" | ").all(|part| output.contains(&part.replace("\\n", "\n")));
        assert!(
            is_as_expected && !has_failed,
            "with {flags}, `{command}` was to print {expected:?}:\n{output}\n{outputs:#?}"
        );
    }
}

/// The kernel `k` of `lines`, which find a buffer in `%out` and their own dword's offset in `%at`.
/// They start at line 5 of `k.s`, and the registers that they name from v8 and s20 on stay as they are.
fn assembly(lines: &str) -> String {
    let macros = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/compile/files/kernel.inc");
    format!(".include \"{macros}\"\nbegin\n.pin v[8:63]\n.pin s[20:25]\n{}\nend 1024\n", lines.replace("; ", "\n"))
}

fn assembled(gpu: Gpu, lines: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("k.s");
    fs::write(&source, assembly(lines)).unwrap();
    let mut object = Vec::new();
    wavetank::compile([source.to_str().unwrap(), "--gpu", &gpu.to_string(), "-o", "-"], &mut object).unwrap();
    object
}

/// Launches `lines` on a buffer of 1,024 zeros, and prints its first two dwords.
fn launch(lines: &str, workgroups: u32, work_items: u32) {
    let device = Device::new(gpu()).unwrap();
    let buffer = device.zeroed::<u32>(1024).unwrap();
    let kernel = device.load(&assembled(gpu(), lines)).unwrap().kernel("k").unwrap();
    let outcome = kernel.launch([workgroups, 1, 1], [work_items, 1, 1]).buffer(&buffer).run();
    println!("{:?}, with {:?}", outcome.map_err(|error| error.kind()), &buffer.to_vec()[..2]);
}

/// Such a launch as a file. Its replay has the run's settings, which a device of the library does not.
fn saved_launch(gpu: Gpu, lines: &str, workgroups: u64, work_items: u32) -> tempfile::NamedTempFile {
    const BUFFER: u64 = 0x3000_0000_0000;
    let saved = wavetank_trace::SavedLaunch {
        gpu: gpu.to_string(),
        has_exact_sums: false,
        code: assembled(gpu, lines),
        base: 0x2000_0000_0000,
        symbol: "k".into(),
        items: [workgroups * u64::from(work_items), 1, 1],
        group: [work_items, 1, 1],
        cluster: None,
        dynamic_lds: 0,
        is_cooperative: false,
        stack_size: 0,
        arguments: BUFFER.to_le_bytes().into(),
        argument_names: vec!["out".into()],
        buffers: vec![wavetank_trace::SavedBuffer {
            address: BUFFER,
            kind: "device".into(),
            bytes: vec![0; 4096],
            result: None,
        }],
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::remove_file(file.path()).unwrap();
    saved.write(file.path()).unwrap();
    file
}

fn words(file: &tempfile::NamedTempFile) -> [String; 1] {
    [file.path().to_str().unwrap().to_owned()]
}
