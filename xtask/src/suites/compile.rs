//! `wavetank compile` against LLVM, and its code against the corpus's answers.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use super::Session;
use crate::{
    corpus,
    tools::{self, output},
};

const GPUS: [&str; 6] = ["gfx950", "gfx942", "gfx90a", "gfx1100", "gfx1201", "gfx1250"];
const SETTINGS: [&str; 4] =
    ["-O2 --allocator=coloring", "-O0 --allocator=lsa", "-O2 --allocator=lsa", "-O0 --allocator=coloring"];
/// How far the registers and the waits can be from LLVM's.
const TOLERANCE: f64 = 0.1;

fn script(python: &Path, name: &str) -> Command {
    let mut command = Command::new(python);
    command.arg("-B").arg(tools::root().join("xtask/programs").join(name));
    command
}

/// The names of the corpus's cases that have code for `gpu`.
fn cases(corpus: &Path, gpu: &str) -> Result<Vec<String>> {
    let files = tools::files(corpus, "hsaco")?;
    let own = files.iter().filter(|path| path.file_stem().is_some_and(|stem| stem == gpu));
    Ok(own.filter_map(|path| Some(path.parent()?.file_name()?.to_str()?.to_owned())).collect())
}

/// The `.text` of an object.
fn text_of(object: &Path) -> Result<Vec<u8>> {
    let bytes = object.with_extension("text");
    output(Command::new("llvm-objcopy-22").args(["-O", "binary", "-j", ".text"]).arg(object).arg(&bytes))?;
    Ok(fs::read(bytes)?)
}

fn llvm_assembles(source: &Path, gpu: &str, object: &Path) -> Result<()> {
    let mut command = Command::new("llvm-mc-22");
    command
        .args(["-triple=amdgcn-amd-amdhsa", "-filetype=obj", &format!("-mcpu={gpu}")])
        .arg(source)
        .arg("-o")
        .arg(object);
    output(command.args(gpu.starts_with("gfx1").then_some("-mattr=+real-true16"))).map(drop)
}

pub fn assemble(session: &mut Session) -> Result<()> {
    tools::require_llvm()?;
    let wavetank = tools::wavetank()?;
    let folder = tools::cache("assemble")?;
    session.record("the first tier's words", listed_words(&folder));
    session.record("the C interface", through_c(&wavetank, &folder));
    let corpus = corpus::cases()?;
    let python = corpus::python()?;
    let mut random = fastrand::Rng::with_seed(session.seed);
    for gpu in GPUS {
        let mut names = cases(&corpus, gpu)?;
        random.shuffle(&mut names);
        names.truncate(if session.full { usize::MAX } else { 3 });
        output(
            script(&python, "corpus_assembly.py")
                .arg(corpus::sources())
                .arg(&folder)
                .args(names.iter().map(|name| format!("{name}/{gpu}"))),
        )?;
        let mut compare = script(&python, "compile_corpus.py");
        compare.arg("assemble").arg(&wavetank).arg(&folder).args(names.iter().map(|name| format!("{name}-{gpu}")));
        session.record(gpu, output(&mut compare).map(|text| text.trim().to_owned()));
        // These are wave64 on RDNA, which llvm-mc has to be told.
        let objects =
            names.iter().filter(|name| !name.contains("dpp")).map(|name| corpus.join(format!("{name}/{gpu}.hsaco")));
        session.record(format!("{gpu} printed"), printed(&wavetank, &folder, gpu, objects.collect()));
    }
    Ok(())
}

/// The first tier compares the assembler with words that are written in a file. They must be LLVM's.
fn listed_words(folder: &Path) -> Result<String> {
    let source = tools::root().join("crates/wavetank/tests/compile/syntax.s");
    let object = folder.join("syntax.o");
    llvm_assembles(&source, "gfx942", &object)?;
    let text = fs::read_to_string(&source)?;
    let listed: Vec<&str> =
        text.lines().filter_map(|line| line.strip_prefix("; words:")).flat_map(str::split_whitespace).collect();
    let words: Vec<String> =
        text_of(&object)?.as_chunks().0.iter().map(|word| format!("{:08x}", u32::from_le_bytes(*word))).collect();
    ensure!(listed == words, "llvm-mc gives {}", words.join(" "));
    Ok(format!("{} words", words.len()))
}

/// LLVM must make the same code of the assembly that wavetank prints as wavetank does.
fn printed(wavetank: &Path, folder: &Path, gpu: &str, objects: Vec<PathBuf>) -> Result<String> {
    let [source, object, ours, theirs] =
        ["printed.s", "printed.o", "ours.out", "theirs.out"].map(|name| folder.join(name));
    for input in &objects {
        output(Command::new(wavetank).arg("compile").arg(input).arg("-o").arg(&source))?;
        output(Command::new(wavetank).arg("compile").arg(&source).arg("-o").arg(&ours))?;
        llvm_assembles(&source, gpu, &object)?;
        output(Command::new("ld.lld-22").arg("-shared").arg(&object).arg("-o").arg(&theirs))?;
        ensure!(text_of(&ours)? == text_of(&theirs)?, "the code of {} differs", input.display());
    }
    Ok(format!("LLVM assembles {} outputs alike", objects.len()))
}

fn through_c(wavetank: &Path, folder: &Path) -> Result<&'static str> {
    let root = tools::root();
    let libraries = wavetank.parent().context("the command is in no folder")?;
    let program = folder.join("compile");
    let shared = "rustc --quiet --release -p wavetank-capi --crate-type cdylib".split(' ');
    output(Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into())).args(shared).current_dir(root))?;
    let mut build = Command::new("clang-22");
    build
        .args(["-Wall", "-Werror", "-I"])
        .arg(root.join("crates/capi/include"))
        .arg(root.join("xtask/programs/compile.c"));
    output(build.arg("-L").arg(libraries).args(["-lwavetank_capi", "-o"]).arg(&program))?;
    let call = |program: &Path, flags: &[&str]| {
        let mut command = Command::new(program);
        command.arg("compile").arg(root.join("examples/asm/matmul_bf16.s")).args(["-o", "-"]);
        command.args(flags).env("LD_LIBRARY_PATH", libraries).env("WAVETANK_COMMAND", wavetank).output()
    };
    for (flags, status) in
        [(&["--gpu=gfx950"][..], 0), (&["--gpu=gfx950", "--isolate"], 0), (&[], 1), (&["--gpu=none"], 2)]
    {
        let ours = call(&program, flags)?;
        let command = call(wavetank, flags)?;
        ensure!(ours == command && ours.status.code() == Some(status), "with {flags:?} the function gives {ours:?}");
    }
    let object = folder.join("matmul.hsaco");
    fs::write(&object, call(wavetank, &["--gpu=gfx950"])?.stdout)?;
    for (host, status) in [("gfx942", 0), ("gfx90a", 1)] {
        let call = |program: &Path| {
            let mut command = Command::new(program);
            command.args(["translate", "--to", host, "-", "-o", "-"]).env("LD_LIBRARY_PATH", libraries);
            command
                .stdin(fs::File::open(&object)?)
                .output()
                .map(|ran| (ran.status.code(), ran.stdout, ran.stderr.is_empty()))
        };
        let ours = call(&program)?;
        ensure!(ours == call(wavetank)? && ours.0 == Some(status), "translating to {host} ends with {:?}", ours.0);
    }
    Ok("the same bytes, errors and statuses as the command")
}

pub fn recompile(session: &mut Session) -> Result<()> {
    tools::require_llvm()?;
    let wavetank = tools::wavetank()?;
    let python = tools::python(&["numpy"])?;
    session.record("aiter", hand_written(&wavetank, session));
    let corpus = corpus::cases()?;
    for (index, gpu) in GPUS.into_iter().enumerate() {
        let sample = SETTINGS.iter().cycle().skip((index + session.seed as usize % 4) % 4).take(if session.full {
            4
        } else {
            1
        });
        for flags in sample {
            session.record(format!("{gpu} {flags}"), lifted(&wavetank, &python, &corpus, gpu, flags));
        }
    }
    Ok(())
}

fn lifted(wavetank: &Path, python: &Path, corpus: &Path, gpu: &str, flags: &str) -> Result<String> {
    let folder = tools::cache("recompile")?.join(gpu);
    let mut lift = script(python, "compile_corpus.py");
    lift.arg("lift")
        .arg(wavetank)
        .arg(corpus)
        .arg(&folder)
        .arg(gpu)
        .arg(cases(corpus, gpu)?.join(","))
        .args(flags.split(' '));
    let sums = output(&mut lift)?.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    let ratios = [0, 1, 2].map(|column| sums[column + 3] / sums[column]);
    let mut run = Command::new(wavetank);
    run.args(["run", "--check", "--timeout=60", "--gpu", gpu, "--"]).arg(python).arg(corpus::runner());
    let ran = output(run.arg(corpus).arg("--code-dir").arg(&folder))?;
    let [sgprs, vgprs, waits] = ratios;
    let figures = format!("{sgprs:.2} of LLVM's SGPRs, {vgprs:.2} of its VGPRs and AGPRs, {waits:.2} of its waits");
    ensure!(ratios.iter().all(|&ratio| ratio <= 1.0 + TOLERANCE), "{figures}");
    Ok(format!("{}; {figures}", ran.lines().last().unwrap_or_default()))
}

/// AMD's own kernels cannot be launched here, so their new code is checked statically.
fn hand_written(wavetank: &Path, session: &Session) -> Result<String> {
    let mut files = tools::files(&tools::aiter()?, "co")?;
    fastrand::Rng::with_seed(session.seed).shuffle(&mut files);
    files.truncate(if session.full { usize::MAX } else { 60 });
    let folder = tools::cache("recompile")?;
    let outcomes = tools::parallel(&files.iter().enumerate().collect::<Vec<_>>(), |(index, file)| {
        let out = folder.join(format!("{index}.co"));
        output(Command::new(wavetank).arg("compile").arg(file).args(["--add-pass=check-waits", "-o"]).arg(&out))?;
        anyhow::Ok(fs::remove_file(out)?)
    });
    let failures: Vec<String> = outcomes.into_iter().filter_map(Result::err).map(|error| error.to_string()).collect();
    ensure!(
        failures.is_empty(),
        "{} of {} fail:\n{}",
        failures.len(),
        files.len(),
        failures[..failures.len().min(5)].join("\n")
    );
    Ok(format!("{} objects compile again, with no wait or padding missing", files.len()))
}
