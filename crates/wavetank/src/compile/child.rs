//! The same call in another process: now, under the debugger, or later from a script.

use std::{
    env,
    ffi::{OsStr, OsString},
    io::Write,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use wavetank_system::end_with_parent;

use super::CompileError;

/// Names the `wavetank` command, for a program that is not that command.
const COMMAND_VARIABLE: &str = "WAVETANK_COMMAND";

fn command() -> PathBuf {
    let own = env::current_exe().ok().filter(|path| path.file_name().is_some_and(|name| name == "wavetank"));
    own.or(env::var_os(COMMAND_VARIABLE).map(PathBuf::from)).unwrap_or_else(|| "wavetank".into())
}

/// `words` without `--replay-script` and its value, and without `--isolate` unless `isolates`.
fn repeatable(words: &[OsString], isolates: bool) -> Vec<&OsStr> {
    let mut kept = Vec::new();
    let mut words = words.iter().map(OsString::as_os_str);
    while let Some(word) = words.next() {
        match word.as_bytes() {
            b"--" => kept.extend([word].into_iter().chain(words.by_ref())),
            b"--replay-script" => _ = words.next(),
            b"--isolate" if !isolates => {}
            other if other.starts_with(b"--replay-script=") => {}
            _ => kept.push(word),
        }
    }
    kept
}

pub(super) fn run(words: &[OsString], out: &mut dyn Write) -> Result<(), CompileError> {
    let program = command();
    let mut child = Command::new(&program);
    child.arg("compile").args(repeatable(words, false)).stdin(Stdio::inherit());
    let output = end_with_parent(&mut child).output().map_err(|error| {
        CompileError::new(format_args!(
            "--isolate cannot run {}: {error}; {COMMAND_VARIABLE} can name the command",
            program.display()
        ))
    })?;
    out.write_all(&output.stdout).map_err(CompileError::new)?;
    let said = String::from_utf8_lossy(&output.stderr);
    match output.status.code() {
        Some(0) => Ok(()),
        Some(1) => Err(CompileError::new(said.strip_prefix("wavetank: ").unwrap_or(&said).trim_end())),
        _ => Err(CompileError::new(format_args!(
            "the isolated compiler ended with {}\n{}",
            output.status,
            said.trim_end()
        ))),
    }
}

/// Makes the call under the debugger, which stops at the first instruction of its launch.
pub(super) fn debug(words: &[OsString]) -> Result<(), CompileError> {
    let program = command();
    let mut child = Command::new(&program);
    child.args(["debug", "--quiet", "--ex=start", "--"]).arg(&program).arg("compile").args(repeatable(words, false));
    let problem = match end_with_parent(&mut child).status() {
        Ok(status) if status.success() => return Ok(()),
        Ok(status) => format!("the debugger ended with {status}"),
        Err(error) => {
            format!("--debug-after cannot run {}: {error}; {COMMAND_VARIABLE} can name the command", program.display())
        }
    };
    Err(CompileError::new(problem))
}

fn quoted(word: &OsStr) -> Vec<u8> {
    let parts: Vec<&[u8]> = word.as_bytes().split(|&byte| byte == b'\'').collect();
    [&b"'"[..], &parts.join(&b"'\\''"[..]), b"'"].concat()
}

pub(super) fn write_replay_script(path: &Path, words: &[OsString]) -> Result<(), String> {
    let write = || {
        let call = [command().as_os_str(), "compile".as_ref()]
            .into_iter()
            .chain(repeatable(words, true))
            .map(quoted)
            .collect::<Vec<_>>();
        let script =
            [&b"#!/bin/sh\ncd "[..], &quoted(env::current_dir()?.as_os_str()), b" && exec ", &call.join(&b' '), b"\n"];
        wavetank_system::write_executable(path, &script.concat())
    };
    write().map_err(|error| format!("cannot write {}: {error}", path.display()))
}
