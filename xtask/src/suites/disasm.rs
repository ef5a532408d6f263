//! `wavetank disasm` prints what `llvm-objdump` prints, for the corpus and for AMD's hand-written aiter kernels.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use wavetank_isa::Target;

use super::Session;
use crate::{corpus, llvm, tools};

const SAMPLE: usize = 100;
/// The offset of `e_flags` in an ELF file. Its low byte names the GPU.
const MACHINE_BYTE: usize = 48;

/// What compilers do not emit: words that are no instruction, runs of zeros, shared addresses, and a cut-off end.
const ODD_CORNERS: &str = "
    s_nop 0
    .type function,@function
function:
also_here:
    s_branch later
    s_cbranch_scc0 1
    s_call_b64 s[0:1], function
    .long 0xffffffff, 0xbfff0000
    .zero 12
    s_branch 2000
later:
    .long 0
    s_endpgm
    .section .text.more,\"ax\"
    s_branch -5
    .byte 1, 2
";

#[derive(Default)]
struct Tally {
    instructions: usize,
    ours: Duration,
    theirs: Duration,
}

fn timed(command: &mut Command) -> Result<(String, Duration)> {
    let start = Instant::now();
    Ok((tools::output(command)?, start.elapsed()))
}

/// LLVM 22 decodes a block-scaled WMMA only if the unused source of its prefix is v0. Later ones write the constant 0
/// there, so a file that has such products is compared with that field changed.
fn readable_by_llvm(file: &Path) -> Result<PathBuf> {
    const PREFIXES: [u32; 2] = [0xcc35, 0xcc3a];
    const THIRD_SOURCE: u32 = 18;
    let original = fs::read(file)?;
    let mut bytes = original.clone();
    let (words, _) = bytes.as_chunks_mut::<4>();
    for index in 1..words.len() {
        let [first, second] = [words[index - 1], words[index]].map(u32::from_le_bytes);
        if PREFIXES.contains(&(first >> 16)) && second >> THIRD_SOURCE & 0x1ff == 0x80 {
            words[index] = (second + (0x80 << THIRD_SOURCE)).to_le_bytes();
        }
    }
    if bytes == original {
        return Ok(file.to_owned());
    }
    let case = file.parent().and_then(Path::file_name).context("a case has a folder")?;
    let changed = tools::cache("disasm")?.join(case);
    fs::write(&changed, bytes)?;
    Ok(changed)
}

fn compare(wavetank: &Path, file: &Path) -> Result<Tally> {
    let target =
        fs::read(file)?.get(MACHINE_BYTE).and_then(|&byte| Target::from_elf_machine(byte)).context("unknown GPU")?;
    let file = &if target == Target::Gfx1250 { readable_by_llvm(file)? } else { file.to_owned() };
    let features = format!("--mattr={}", llvm::features(target));
    let (expected, theirs) = timed(Command::new("llvm-objdump-22").args(["-d", &features]).arg(file))?;
    let (found, ours) = timed(Command::new(wavetank).arg("disasm").arg(file))?;
    if let Some((expected, found)) = expected.lines().zip(found.lines()).find(|(expected, found)| expected != found) {
        bail!("{}\n  llvm-objdump: {expected}\n  wavetank:     {found}", file.display());
    }
    ensure!(expected == found, "{}: one listing ends before the other", file.display());
    let instructions = found.lines().filter(|line| line.contains("// ") && !line.starts_with("\t.")).count();
    Ok(Tally { instructions, ours, theirs })
}

fn compare_all(wavetank: &Path, files: &[PathBuf]) -> Result<String> {
    let mut total = Tally::default();
    let mut failures = Vec::new();
    for result in tools::parallel(files, |file| compare(wavetank, file)) {
        match result {
            Ok(Tally { instructions, ours, theirs }) => {
                total = Tally {
                    instructions: total.instructions + instructions,
                    ours: total.ours + ours,
                    theirs: total.theirs + theirs,
                };
            }
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    let count = files.len();
    let Tally { instructions, ours, theirs } = total;
    ensure!(
        failures.is_empty(),
        "{} of {count} files differ\n{}",
        failures.len(),
        failures[..failures.len().min(5)].join("\n")
    );
    ensure!(instructions > 0, "there was nothing to compare");
    let ratio = theirs.as_secs_f64() / ours.as_secs_f64();
    Ok(format!(
        "{instructions} instructions in {count} files; {ours:.1?} against llvm-objdump's {theirs:.1?}, {ratio:.1}x"
    ))
}

fn assemble_odd_corners() -> Result<Vec<PathBuf>> {
    let source = tools::cache("disasm")?.join("odd.s");
    fs::write(&source, ODD_CORNERS)?;
    let assemble = |target: Target| {
        let object = source.with_file_name(format!("odd-{target}.o"));
        let options = ["--triple=amdgcn-amd-amdhsa", "--filetype=obj", &format!("--mcpu={target}"), "-o"];
        tools::output(Command::new("llvm-mc-22").args(options).args([&object, &source])).map(|_| object)
    };
    Target::ALL.into_iter().map(assemble).collect()
}

pub fn run(session: &mut Session) -> Result<()> {
    tools::require_llvm()?;
    let wavetank = tools::wavetank()?;
    session.record("odd corners", compare_all(&wavetank, &assemble_odd_corners()?));
    let cases = corpus::cases()?;
    session.record("corpus", compare_all(&wavetank, &tools::files(&cases, "hsaco")?));
    let files = session.sample(tools::files(&tools::aiter()?, "co")?, SAMPLE);
    session.record("aiter", compare_all(&wavetank, &files));
    Ok(())
}
