//! How a test program is started, lists its cases, and reports on them.

use std::{
    collections::HashSet,
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use anyhow::Result;

use super::{Install, Verdict};
use crate::tools::output;

/// The names of a batch go into one argument, and Linux allows one 128 KiB.
const MOST_NAME_BYTES: usize = 50_000;

/// The first line of a program's output starts with this, and ends with its process id.
pub const PID_LINE: &str = "process ";

/// The packages need their own C library, so its loader starts them. wavetank's HIP library stays first on the path.
const LAUNCHER: &str = r#"echo "process $$" && exec "$0/ld-linux-x86-64.so.2" --library-path "${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$MORE" "$@""#;

/// Where and how programs run.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub wavetank: &'a Path,
    pub install: &'a Install,
    pub gpu: &'a str,
    /// For `wavetank run`.
    pub flags: &'a [&'a str],
}

impl Setup<'_> {
    pub fn label(&self) -> String {
        [&[self.gpu], self.flags].concat().join(" ")
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    GoogleTest,
    /// ggml's `test-backend-ops`.
    Ggml,
}

pub struct Program {
    pub path: PathBuf,
    pub arguments: Vec<OsString>,
    pub protocol: Protocol,
}

#[derive(Clone)]
pub struct Case {
    pub program: Arc<Program>,
    /// Its place in the order in which the program runs its cases.
    pub position: usize,
    pub name: String,
}

/// Cases that one process runs, in its own order.
pub struct Batch {
    pub program: Arc<Program>,
    pub names: Vec<String>,
}

impl Batch {
    pub fn group(cases: &[Case]) -> Vec<Self> {
        let mut cases = cases.to_vec();
        cases.sort_by_key(|case| (case.program.path.clone(), case.position));
        let mut batches: Vec<Self> = Vec::new();
        let mut name_bytes = 0;
        for Case { program, name, .. } in cases {
            let is_same_program = batches.last().is_some_and(|batch| Arc::ptr_eq(&batch.program, &program));
            if !is_same_program || name_bytes > MOST_NAME_BYTES {
                batches.push(Self { program, names: Vec::new() });
                name_bytes = 0;
            }
            name_bytes += name.len();
            batches.last_mut().expect("one has been added").names.push(name);
        }
        batches
    }
}

impl Program {
    pub fn google_test(path: PathBuf) -> Self {
        Self { path, arguments: Vec::new(), protocol: Protocol::GoogleTest }
    }

    /// One that reads its cases from `data`.
    pub fn with_data(path: PathBuf, data: &Path) -> Self {
        Self { arguments: vec!["--data".into(), data.into()], ..Self::google_test(path) }
    }

    pub fn file_name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn command(&self, setup: &Setup) -> Command {
        let Install { libraries, work, .. } = setup.install;
        let mut command = Command::new(setup.wavetank);
        command.args(["run", "--threads=2", "--gpu", setup.gpu]).args(setup.flags);
        command.arg("--suppressions").arg(super::suppressions());
        command.args(["--", "sh", "-c", LAUNCHER]).arg(libraries).arg(&self.path).args(&self.arguments);

        let own_folder = self.path.parent().unwrap_or(work);
        let more = [libraries, &libraries.join("openblas-serial"), work, own_folder]
            .map(|folder| folder.as_os_str().to_owned());
        command.env("MORE", more.join(":".as_ref()));
        command.env("ROCBLAS_TENSILE_LIBPATH", libraries.join("rocblas/5/library"));
        command.env("HIPBLASLT_TENSILE_LIBPATH", libraries.join("hipblaslt/library"));
        // The reference results are computed on one thread, since batches already run side by side.
        command.env("OMP_NUM_THREADS", "1");
        // Otherwise rocBLAS names only the cases that fail.
        command.env("GTEST_LISTENER", "PASS_LINE_IN_LOG");
        // rocPRIM repeats each case with fresh random data, unless it is told how often.
        command.env("ROCPRIM_TEST_RUNS", "1");
        command.env("GGML_NO_BACKTRACE", "1");
        // RCCL stays on loopback. Its tests leave out a single GPU, and wait for as long as an emulator takes.
        command.envs([("NCCL_SOCKET_IFNAME", "lo"), ("NCCL_IB_DISABLE", "1"), ("NCCL_MAX_NCHANNELS", "4")]);
        command.envs([("UT_MIN_GPUS", "2"), ("UT_TIMEOUT_US", "300000000")]);
        command.current_dir(work);
        command
    }

    /// The command that runs just these cases.
    pub fn running(&self, setup: &Setup, names: &[String]) -> Command {
        let mut command = self.command(setup);
        match self.protocol {
            Protocol::GoogleTest => command.arg(format!("--gtest_filter={}", names.join(":"))),
            Protocol::Ggml => command.args(["test", "-b", "ROCm0", "-o", &names.join(",")]),
        };
        command
    }

    /// Its cases, in the order in which it runs them.
    pub fn list(&self, setup: &Setup) -> Result<Vec<String>> {
        let mut command = self.command(setup);
        let mut names = match self.protocol {
            Protocol::GoogleTest => google_test_names(&output(command.arg("--gtest_list_tests"))?),
            Protocol::Ggml => ggml_names(&output(command.args(["support", "-b", "ROCm0", "--output", "csv"]))?),
        };
        let mut seen = HashSet::new();
        names.retain(|name| seen.insert(name.clone()));
        Ok(names)
    }

    /// The case whose end this line of its output reports.
    pub fn result_in<'a>(&self, line: &'a str) -> Option<(&'a str, Verdict)> {
        match self.protocol {
            Protocol::GoogleTest => {
                let marks = [
                    ("[       OK ] ", Verdict::Passed),
                    ("[  FAILED  ] ", Verdict::Failed),
                    ("[  SKIPPED ] ", Verdict::Skipped),
                ];
                marks.into_iter().find_map(|(mark, verdict)| {
                    let name = line.split_once(mark)?.1.split([' ', ',']).next()?;
                    Some((name, verdict))
                })
            }
            Protocol::Ggml => {
                let (start, outcome) = line.rsplit_once(": ")?;
                let name = start.rsplit("  ").next().filter(|name| name.ends_with(')'))?;
                let marks = [("OK", Verdict::Passed), ("FAIL", Verdict::Failed), ("not supported", Verdict::Skipped)];
                marks.into_iter().find(|(mark, _)| outcome.contains(mark)).map(|(_, verdict)| (name, verdict))
            }
        }
    }
}

/// A line that ends in a dot names a group, and the indented ones below it are its cases. Either can have a comment.
fn google_test_names(listing: &str) -> Vec<String> {
    let mut names = Vec::new();
    let mut group = None;
    for line in listing.lines() {
        let text = line.split("  # ").next().unwrap_or(line);
        match text.strip_prefix("  ") {
            Some(case) => names.extend(group.map(|group| format!("{group}{case}"))),
            None => group = Some(text).filter(|text| text.ends_with('.') && !text.contains(' ')),
        }
    }
    names.retain(|name| !name.contains("DISABLED_"));
    names
}

/// The operations that the back end says that it supports.
fn ggml_names(table: &str) -> Vec<String> {
    let name_of = |row: &str| match row.split("\",\"").collect::<Vec<_>>()[..] {
        [_, operation, parameters, _, "1", ..] => Some(format!("{operation}({parameters})")),
        _ => None,
    };
    table.lines().filter_map(name_of).collect()
}
