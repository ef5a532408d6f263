//! Translations against the corpus's answers, the untranslated run, the checkers and LLVM's disassembler.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use super::Session;
use crate::{
    corpus,
    report::{self, Report},
    tools::{self, output},
    torch_env,
};

const PAIRS: [(&str, &str); 5] =
    [("gfx950", "gfx942"), ("gfx950", "gfx1201"), ("gfx950", "gfx1100"), ("gfx942", "gfx1201"), ("gfx942", "gfx1100")];

/// `wavetank run`, with a cache of translations that is the suite's own.
fn run(wavetank: &Path, flags: &str) -> Result<Command> {
    let mut command = Command::new(wavetank);
    command
        .env("XDG_CACHE_HOME", tools::cache("translate")?)
        .args(["run", "--timeout=120"])
        .args(flags.split(' '))
        .arg("--");
    Ok(command)
}

/// Fails if LLVM does not know every word of the object's code.
pub fn disassembles(object: &Path, gpu: &str, is_wave64: bool) -> Result<()> {
    let mut command = Command::new("llvm-objdump-22");
    let features = format!("--mattr=+real-true16{}", if is_wave64 { ",+wavefrontsize64" } else { "" });
    command.args(["-d", "--no-leading-addr"]).args(gpu.starts_with("gfx1").then_some(features)).arg(object);
    let text = output(&mut command)?;
    let unknown =
        text.lines().find(|line| ["<unknown>", ".long", "invalid", "Invalid"].iter().any(|mark| line.contains(mark)));
    unknown.map_or(Ok(()), |line| Err(anyhow::anyhow!("LLVM does not know {line} in {}", object.display())))
}

/// Translates `file`, and returns the reason if it is refused. The result may have no finding that `file` lacks.
fn translated(wavetank: &Path, file: &Path, host: &str, out: &Path) -> Result<Option<String>> {
    let ran = Command::new(wavetank).args(["translate", "--to", host]).arg(file).arg("-o").arg(out).output()?;
    if ran.status.code() == Some(1) {
        let text = String::from_utf8_lossy(&ran.stderr);
        return Ok(Some(text.lines().next().and_then(|line| line.rsplit(": ").next()).unwrap_or_default().to_owned()));
    }
    ensure!(ran.status.success(), "translating {} ended with {}", file.display(), ran.status);
    let report = out.with_extension("json");
    let check = |object: &Path| {
        Report::of(Command::new(wavetank).arg("check").arg(object).arg("--report").arg(&report), &report)
    };
    let found = check(out)?;
    if !found.findings.is_empty() {
        let known = check(file)?.findings;
        let gained = found.findings.iter().find(|new| known.iter().all(|old| report::rule(old) != report::rule(new)));
        ensure!(gained.is_none() && found.findings.len() <= known.len(), "{} gains {gained:?}", file.display());
    }
    disassembles(out, host, true)?;
    [out, &report].into_iter().try_for_each(fs::remove_file)?;
    Ok(None)
}

/// Says how many of `files` translate, and why the others do not. At least the share `least` must.
fn statically(wavetank: &Path, files: &[PathBuf], host: &str, least: f64) -> Result<String> {
    let folder = tools::cache("translate")?;
    let each =
        |&(index, file): &(usize, &PathBuf)| translated(wavetank, file, host, &folder.join(format!("{index}.co")));
    let mut refusals = BTreeMap::<String, usize>::new();
    for outcome in tools::parallel(&files.iter().enumerate().collect::<Vec<_>>(), each) {
        outcome?.into_iter().for_each(|reason| *refusals.entry(reason).or_default() += 1);
    }
    let done = files.len() - refusals.values().sum::<usize>();
    let summary =
        format!("{done} of {} translate, gain no finding and disassemble; refused: {refusals:?}", files.len());
    ensure!(done as f64 >= least * files.len() as f64, "{summary}");
    Ok(summary)
}

/// Runs the corpus on `host`. Only cases that have matrix instructions may give other bits than on `guest`.
fn executed(wavetank: &Path, python: &Path, corpus: &Path, (guest, host): (&str, &str)) -> Result<String> {
    let cases =
        |flags: &str| output(run(wavetank, flags)?.arg(python).arg(corpus::runner()).arg(corpus).arg("--digest"));
    let native = cases(&format!("--gpu={guest}"))?;
    let ran = cases(&format!("--gpu={guest} --host={host} --check"))?;
    cases(&format!("--gpu={guest} --host={host} --verify"))?;
    let differing: Vec<&str> =
        ran.lines().filter(|line| !native.contains(line)).filter_map(|line| line.split(' ').nth(1)).collect();
    for name in &differing {
        let code = output(Command::new(wavetank).arg("disasm").arg(corpus.join(format!("{name}/{guest}.hsaco"))))?;
        ensure!(code.contains("v_mfma"), "{name} has no matrix sum, yet its bits differ");
    }
    Ok(format!("{}, checked and verified; other bits in {differing:?}", ran.lines().last().unwrap_or_default()))
}

pub fn translate(session: &mut Session) -> Result<()> {
    tools::require_llvm()?;
    let wavetank = tools::wavetank()?;
    let python = tools::python(&["numpy"])?;
    let aiter = tools::aiter()?.join("aiter_meta/hsa/gfx950");
    for host in ["gfx942", "gfx1201"] {
        let mut command = run(&wavetank, &format!("--gpu=gfx950 --host={host} --verify"))?;
        command.arg(&python).arg(tools::root().join("xtask/programs/aiter_launches.py")).arg(&aiter);
        session.record(format!("aiter verified on {host}"), output(&mut command).map(|text| text.trim().to_owned()));
    }
    let corpus = corpus::cases()?;
    for pair @ (guest, host) in PAIRS {
        session.record(format!("{guest} on {host}"), executed(&wavetank, &python, &corpus, pair));
        let mut files = tools::files(&corpus, "hsaco")?;
        files.retain(|path| path.file_stem().is_some_and(|stem| stem == guest));
        session.record(format!("{guest} to {host}"), statically(&wavetank, &session.sample(files, 8), host, 1.0));
    }
    let files = session.sample(tools::files(&aiter, "co")?, 20);
    session.record("aiter to gfx942", statically(&wavetank, &files, "gfx942", 0.95));
    Ok(())
}

/// The language model must give the same tokens on a host.
pub fn model(session: &mut Session) -> Result<()> {
    let wavetank = tools::wavetank()?;
    let python = torch_env::python()?;
    let tokens = |flags: &str| {
        let mut command = run(&wavetank, flags)?;
        command.arg(&python).arg("-B").arg(tools::root().join("examples/llm/generate.py"));
        output(command.args(["--tokens", if session.full { "16" } else { "4" }]))
    };
    let expected = tokens("--gpu=gfx950").context("the untranslated run failed")?;
    let hosts = if session.full { &["gfx942", "gfx1201", "gfx1100"][..] } else { &["gfx942"] };
    let results: Vec<_> = hosts.iter().map(|host| (host, tokens(&format!("--gpu=gfx950 --host={host}")))).collect();
    for (host, got) in results {
        let same = |got: String| {
            (got == expected)
                .then(|| format!("{:?}", got.trim()))
                .with_context(|| format!("{got:?} is not {expected:?}"))
        };
        session.record(host, got.and_then(same));
    }
    Ok(())
}
