//! Asks `llvm-mc` about many instructions at once.

use std::{
    collections::HashSet,
    fmt::Write as _,
    io::Write as _,
    process::{Command, Stdio},
    thread,
};

use anyhow::{Context, Result, ensure};
use wavetank_isa::{
    Target, WaveSize,
    layout::{self, Family},
};

/// Stands between candidates, so that one that LLVM refuses does not shift the others' answers.
const MARKER: (&str, &str) = ("s_nop 0x7e57", "0x57 0x7e 0x80 0xbf");

/// A target in one of its wave sizes.
#[derive(Clone, Copy)]
pub struct Machine {
    pub target: Target,
    pub wave: WaveSize,
}

/// What LLVM made of one instruction.
pub struct Answer {
    pub text: String,
    /// LLVM's own encoding of it, if that was asked for.
    pub bytes: Vec<u8>,
}

impl Answer {
    /// Its bytes as one number.
    pub fn word(&self) -> u128 {
        self.bytes.iter().rev().fold(0, |word, &byte| word << 8 | u128::from(byte))
    }
}

/// The features under which LLVM's syntax is ours.
pub fn features(target: Target) -> &'static str {
    if layout::family(target) == Family::Gfx9 { "" } else { "+real-true16" }
}

impl Machine {
    /// The target in each of its wave sizes, the default first.
    pub fn of(target: Target) -> impl Iterator<Item = Self> {
        target.wave_sizes().map(move |wave| Self { target, wave })
    }

    /// Disassembles the first instruction of each candidate. One with an operand that LLVM marks as invalid is `None`.
    pub fn disassemble(self, candidates: &[Vec<u8>], encode: bool) -> Result<Vec<Option<Answer>>> {
        let line = |bytes: &Vec<u8>| {
            let mut line = String::from("[");
            bytes.iter().for_each(|byte| write!(line, "{byte} ").expect("writing to a string"));
            line + "] [" + MARKER.1 + "]\n"
        };
        let options: &[&str] = if encode { &["--disassemble", "--show-encoding"] } else { &["--disassemble"] };
        self.ask(options, &candidates.iter().map(line).collect::<Vec<_>>())
    }

    /// Assembles each line.
    pub fn assemble(self, lines: &[String]) -> Result<Vec<Option<Answer>>> {
        self.ask(&["--show-encoding"], &lines.iter().map(|line| format!("{line}\n{}\n", MARKER.0)).collect::<Vec<_>>())
    }

    fn ask(self, options: &[&str], questions: &[String]) -> Result<Vec<Option<Answer>>> {
        let mut answers = Vec::with_capacity(questions.len());
        for batch in questions.chunks(20_000) {
            match (self.run(options, &batch.concat())?, batch.len()) {
                (Some(output), count) => {
                    let before = answers.len();
                    answers.extend(split(&output));
                    ensure!(answers.len() == before + count, "llvm-mc-22 {options:?} did not answer every question");
                }
                // Some malformed words crash it. Halving finds them.
                (None, 1) => answers.push(None),
                (None, count) => {
                    for part in batch.chunks(count.div_ceil(4)) {
                        answers.extend(self.ask(options, part)?);
                    }
                }
            }
        }
        Ok(answers)
    }

    /// Those of `names` that the assembler takes for this GPU's mnemonics, although it may want operands.
    pub fn known_mnemonics(self, names: &[String]) -> Result<Vec<&str>> {
        let path = crate::tools::cache("aliases")?.join(format!("{}.s", self.target));
        std::fs::write(&path, names.join("\n") + "\n")?;
        let complaints =
            String::from_utf8(self.command().arg(&path).output().context("cannot run llvm-mc-22")?.stderr)?;
        let refusals =
            complaints.lines().filter(|line| line.contains(": error: ") && !line.contains("too few operands"));
        let refused: HashSet<usize> = refusals.filter_map(|line| line.split(':').nth(1)?.parse().ok()).collect();
        Ok((1..).zip(names).filter(|(line, _)| !refused.contains(line)).map(|(_, name)| name.as_str()).collect())
    }

    fn command(self) -> Command {
        let mut command = Command::new("llvm-mc-22");
        command.args(["--triple=amdgcn-amd-amdhsa", &format!("--mcpu={}", self.target)]);
        command.arg(format!("--mattr=+wavefrontsize{},{}", self.wave.lanes(), features(self.target)));
        command
    }

    /// The output, or `None` after a crash.
    fn run(self, options: &[&str], input: &str) -> Result<Option<String>> {
        let mut child = self
            .command()
            .args(options)
            .env("LLVM_DISABLE_SYMBOLIZATION", "1")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot run llvm-mc-22")?;
        let mut stdin = child.stdin.take().expect("it was piped");
        let output = thread::scope(|scope| {
            // If it stops reading, its status or its count of answers says so.
            scope.spawn(move || stdin.write_all(input.as_bytes()));
            child.wait_with_output()
        })?;
        Ok(output.status.code().map(|_| String::from_utf8_lossy(&output.stdout).into_owned()))
    }
}

/// The first instruction before each marker.
fn split(output: &str) -> Vec<Option<Answer>> {
    let mut answers = Vec::new();
    let mut first = None;
    for line in output.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(['.', ';'])) {
        let (text, encoding) = line.split_once("; encoding: [").unwrap_or((line, ""));
        if text.trim_end() == MARKER.0 {
            answers.push(first.take().filter(|answer: &Answer| !answer.text.contains("/*")));
        } else if first.is_none() {
            let bytes =
                encoding.split([',', ']']).filter_map(|byte| u8::from_str_radix(byte.strip_prefix("0x")?, 16).ok());
            first = Some(Answer { text: text.trim_end().to_owned(), bytes: bytes.collect() });
        }
    }
    answers
}
