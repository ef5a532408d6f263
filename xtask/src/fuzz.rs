//! Builds the crate in `fuzz/` with coverage counters, links libFuzzer to it, and runs it.

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};

use crate::tools::{self, output};

pub const PARSERS: [&str; 11] = [
    "instructions",
    "objects",
    "bundles",
    "assembly",
    "ir",
    "captures",
    "notes",
    "debugger",
    "variables",
    "suppressions",
    "declarations",
];
const COVERAGE: &str = "-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
                        -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table";
/// With a target named, the flags stay away from build scripts.
const HOST: &str = "x86_64-unknown-linux-gnu";
const LIMITS: &str = "-rss_limit_mb=2048 -timeout=10 -max_len=32768";
/// A child process does the work, so that one finding does not end the run.
const KEEP_GOING: &str = "-fork=1 -ignore_crashes=1 -ignore_timeouts=1 -ignore_ooms=1";

fn build() -> Result<PathBuf> {
    tools::require_llvm()?;
    let runtime = output(Command::new("clang-22").args(["--rtlib=compiler-rt", "-print-libgcc-file-name"]))?;
    if !Path::new(runtime.trim()).exists() {
        tools::apt_install(&["libclang-rt-22-dev"])?;
    }
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(["rustc", "--quiet", "--package=wavetank-fuzz", "--lib", "--crate-type=staticlib", "--profile=fuzz"]);
    output(cargo.args(["--target", HOST]).env("RUSTFLAGS", COVERAGE).current_dir(tools::root()))?;
    let library = tools::target_dir().join(HOST).join("fuzz/libwavetank_fuzz.a");
    let fuzzer = tools::cache("fuzz")?.join("fuzzer");
    let mut link = Command::new("clang++-22");
    link.args(["-fsanitize=fuzzer", "-fuse-ld=lld", "-Wl,--gc-sections,--undefined=LLVMFuzzerInitialize"]);
    output(link.arg(library).arg("-o").arg(&fuzzer))?;
    Ok(fuzzer)
}

/// Returns the inputs that failed.
fn fuzz(fuzzer: &Path, parser: &str, seconds: u32) -> Result<Vec<PathBuf>> {
    let [corpus, found] = ["corpus", "found"].map(|name| tools::cache(&format!("fuzz/{parser}/{name}")));
    let corpus = corpus?;
    let found = found?;
    let log = found.with_file_name("log");
    let mut command = Command::new(fuzzer);
    command.args(LIMITS.split(' ').chain(KEEP_GOING.split(' '))).arg(format!("-max_total_time={seconds}"));
    command.arg(format!("-artifact_prefix={}/", found.display())).arg(&corpus).current_dir(corpus.join(".."));
    command.env("WAVETANK_FUZZ", parser).stderr(File::create(&log)?).status()?;
    let text = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
    let progress = text.lines().rfind(|line| line.starts_with('#') && line.contains("cov:"));
    ensure!(progress.is_some(), "the fuzzer did not start; see {}", log.display());
    println!("{parser}: {}", progress.unwrap_or_default());
    Ok(fs::read_dir(found)?.flatten().map(|entry| entry.path()).collect())
}

pub fn run(names: &[&str], seconds: u32) -> Result<()> {
    let fuzzer = build()?;
    let names = if names.is_empty() { &PARSERS[..] } else { names };
    let found = tools::parallel(names, |parser| fuzz(&fuzzer, parser, seconds));
    let found = found.into_iter().collect::<Result<Vec<_>>>()?.concat();
    found.iter().for_each(|input| println!("failed: {}", input.display()));
    ensure!(
        found.is_empty(),
        "{} inputs fail; fix each kind, and keep one as fuzz/regressions/NAME.PARSER",
        found.len()
    );
    Ok(())
}
