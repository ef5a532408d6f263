//! Suites that the user has built, each in a folder that they name. AMD's HIP under `--rocm` says which cases should pass.

use std::{
    collections::BTreeMap,
    env,
    fmt::Write as _,
    fs,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use super::{
    Choice, FEW_CASES, Install, Verdict,
    program::{Program, Setup},
};
use crate::{
    suites::{Session, Skip},
    tools,
};

/// Unless `--gpu` names the one that the programs are built for.
const GPU: &str = "gfx942";
const FULL_SAMPLE: usize = 1000;
/// A case that takes AMD's HIP longer is left out. Ours gets several times as long.
const MOST_SECONDS: u32 = 5;
const LEAST_PERCENT: usize = 98;
const LEAST_PERCENT_WITH_PEERS: usize = 95;
/// What the names of the calls for textures contain.
const TEXTURE_WORDS: [&str; 6] = ["Tex", "Surface", "Array", "array", "AtoH", "HtoA"];
/// What the names of the cases for several GPUs or processes contain, in lower case and without underscores.
const PEER_WORDS: [&str; 10] =
    ["multidev", "multipledev", "multigpu", "mgpu", "peer", "p2p", "ipc", "diffdev", "contextchange", "devicecontext"];

pub struct Built {
    pub name: &'static str,
    /// Names the folder.
    variable: &'static str,
    repository: &'static str,
    /// Its programs are Catch2's, and each holds many cases. Otherwise a program is a case.
    has_named_cases: bool,
    /// It has two GPUs, and only the cases that are about several.
    has_peers: bool,
}

pub const BUILT: [Built; 3] = [
    Built {
        name: "outside-hip-tests-gpus",
        variable: "WAVETANK_TEST_HIP_TESTS_BUILD",
        repository: "ROCm/hip-tests",
        has_named_cases: true,
        has_peers: true,
    },
    Built {
        name: "outside-hip-tests",
        variable: "WAVETANK_TEST_HIP_TESTS_BUILD",
        repository: "ROCm/hip-tests",
        has_named_cases: true,
        has_peers: false,
    },
    Built {
        name: "outside-rocm-examples",
        variable: "WAVETANK_TEST_ROCM_EXAMPLES_BUILD",
        repository: "ROCm/rocm-examples",
        has_named_cases: false,
        has_peers: false,
    },
];

struct Case {
    program: PathBuf,
    name: Option<String>,
}

/// The programs under `folder`, but not those that CMake has built to learn about the compiler.
fn programs_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))? {
        let entry = entry?;
        let path = entry.path();
        if entry.file_type()?.is_dir() && entry.file_name() != "CMakeFiles" {
            found.extend(programs_in(&path)?);
        } else if path.is_file() && path.extension().is_none() && entry.metadata()?.permissions().mode() & 0o100 != 0 {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}

/// What a program prints, and its verdict.
fn run_program(setup: &Setup, path: &Path, argument: Option<String>, seconds: u32) -> Result<(String, Verdict)> {
    const TIMED_OUT: i32 = 124;
    let inner = Program::google_test(path.to_owned()).command(setup);
    let mut command = Command::new("timeout");
    command
        .args(["--kill-after=2", &seconds.to_string()])
        .arg(inner.get_program())
        .args(inner.get_args())
        .args(argument);
    command.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    // Some cases take all the memory that the device says that it has.
    command.env("WAVETANK_MEMORY", "4G").current_dir(path.parent().context("a file has a folder")?);
    // A failing case can leave children waiting, which would hold a pipe open for ever.
    let log = tempfile::NamedTempFile::new()?;
    command.stdin(Stdio::null()).stdout(log.as_file().try_clone()?).stderr(log.as_file().try_clone()?);
    let mut child = command.process_group(0).spawn()?;
    let status = child.wait()?;
    // SAFETY: it only sends a signal, to what is left of the case's own group.
    unsafe { libc::killpg(child.id().cast_signed(), libc::SIGKILL) };
    let text = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
    let verdict = match status.code() {
        Some(0) if text.contains("HIP_SKIP_THIS_TEST") || text.contains("No tests ran") => Verdict::Skipped,
        Some(0) => Verdict::Passed,
        Some(TIMED_OUT) => Verdict::TooSlow,
        _ => Verdict::Failed,
    };
    Ok((text, verdict))
}

impl Case {
    fn is_about_peers(&self) -> bool {
        let name = self.name.as_deref().unwrap_or_default().to_lowercase().replace('_', "");
        PEER_WORDS.iter().any(|word| name.contains(word))
    }

    fn run(&self, setup: &Setup, seconds: u32) -> Result<(String, Verdict)> {
        let escaped = |name: &String| name.replace(',', "\\,").replace('[', "\\[").replace(']', "\\]");
        run_program(setup, &self.program, self.name.as_ref().map(escaped), seconds)
    }
}

/// Why a case does not pass on our HIP.
fn cause(text: &str, verdict: Verdict) -> String {
    let refused = text.lines().find_map(|line| line.split_once("wavetank: ")?.1.strip_suffix(" is not supported"));
    match (refused, verdict) {
        (Some(call), _) => format!("{call} is refused"),
        (None, Verdict::TooSlow) => "it takes too long".to_owned(),
        (None, Verdict::Skipped) => "it skips itself".to_owned(),
        (None, _) if text.contains(" in kernel `") => "a kernel faults".to_owned(),
        (None, _) => "it gets another answer".to_owned(),
    }
}

impl Built {
    fn cases_of(&self, program: &Path, setup: &Setup) -> Result<Vec<Case>> {
        const LIST: &str = "--list-test-names-only";
        let case = |name| Case { program: program.to_owned(), name };
        if !self.has_named_cases {
            return Ok(vec![case(None)]);
        }
        // The cases start other programs, which know no such flag.
        if !fs::read(program)?.windows(LIST.len()).any(|window| window == LIST.as_bytes()) {
            return Ok(Vec::new());
        }
        let (listing, _) = run_program(setup, program, Some(LIST.to_owned()), MOST_SECONDS)?;
        Ok(listing.lines().filter(|line| line.starts_with("Unit_")).map(|name| case(Some(name.to_owned()))).collect())
    }

    pub fn run(&self, session: &mut Session, choice: &Choice) -> Result<()> {
        let Some(folder) = env::var_os(self.variable) else {
            let advice = format!("set {} to a folder in which {} has been built", self.variable, self.repository);
            session.skip("its sample", Skip::Missing(advice));
            return Ok(());
        };
        let install = Install::with_packages(&["libhiprtc7", "libhiprtc-builtins7"], &[])?;
        let wavetank = choice.wavetank()?;
        let gpu = choice.gpus.first().map_or(GPU, String::as_str);
        let machine: &[&str] = if self.has_peers { &["--gpus=2"] } else { &[] };
        let ours = Setup { wavetank: &wavetank, install: &install, gpu, flags: &[machine, &choice.flags()].concat() };
        let amds = Setup { flags: &[machine, &["--rocm"]].concat(), ..ours };

        let programs = programs_in(&std::path::absolute(folder)?)?;
        let mut cases = Vec::new();
        for listed in tools::parallel(&programs, |program| self.cases_of(program, &ours)) {
            cases.extend(listed?);
        }
        let label = |case: &Case| format!("{} {}", case.program.display(), case.name.as_deref().unwrap_or_default());
        cases.retain(|case| choice.matching.as_ref().is_none_or(|part| label(case).contains(part)));
        cases.retain(|case| !self.has_peers || case.is_about_peers());
        let listed = cases.len();
        fastrand::Rng::with_seed(session.seed).shuffle(&mut cases);
        cases.truncate(choice.cases.unwrap_or(if session.full { FULL_SAMPLE } else { FEW_CASES }));

        let both = |case: &Case| -> Result<_> {
            let (_, verdict) = case.run(&amds, MOST_SECONDS)?;
            Ok((verdict, (verdict == Verdict::Passed).then(|| case.run(&ours, 4 * MOST_SECONDS)).transpose()?))
        };
        let mut log = String::new();
        let mut passed = 0;
        let mut by_cause = BTreeMap::<String, usize>::new();
        for (case, outcome) in cases.iter().zip(tools::parallel(&cases, both)) {
            let (amds, ours) = outcome?;
            writeln!(log, "AMD's {amds:?}, ours {:?}: {}", ours.as_ref().map(|(_, verdict)| verdict), label(case))?;
            match ours {
                Some((_, Verdict::Passed)) => passed += 1,
                Some((text, verdict)) => {
                    *by_cause.entry(cause(&text, verdict)).or_default() += 1;
                    log += &text;
                }
                None => {}
            }
        }
        fs::write(tools::cache("outside/logs")?.join(format!("{}_{gpu}.txt", self.name)), log)?;
        let sample = format!("of {} sampled from {listed}", cases.len());
        session.record(
            ours.label(),
            judge(passed, by_cause, self.has_peers).map(|summary| format!("{sample}, {summary}")),
        );
        Ok(())
    }
}

fn judge(passed: usize, mut by_cause: BTreeMap<String, usize>, has_peers: bool) -> Result<String> {
    let least_percent = if has_peers { LEAST_PERCENT_WITH_PEERS } else { LEAST_PERCENT };
    let is_texture = |cause: &String, _: &mut usize| TEXTURE_WORDS.iter().any(|word| cause.contains(word));
    let textures: usize = by_cause.extract_if(.., is_texture).map(|(_, count)| count).sum();
    let expected = passed + by_cause.values().sum::<usize>();
    let mut summary =
        format!("{expected} pass on AMD's HIP besides {textures} for textures, and {passed} of them on ours");
    for (cause, count) in by_cause {
        write!(summary, "; {count}: {cause}")?;
    }
    ensure!(passed > 0 && 100 * passed >= least_percent * expected, "{summary}");
    Ok(summary)
}
