//! `wavetank debug`: a program under `wavetank run`, or a saved launch under `wavetank replay`, with the debugger.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Result, anyhow, ensure};
use clap::{ArgMatches, Args as _, FromArgMatches};
use wavetank_debugger::{
    Program, dap,
    prompt::{self, Startup},
};
use wavetank_trace::SavedLaunch;

use crate::run;

/// The flags that are the debugger's own and take a value.
const WITH_VALUES: [&str; 3] = ["--ex", "--command", "-x"];

#[derive(clap::Args)]
#[group(skip)]
#[command(mut_arg("command", |program| {
    program.required(false).required_unless_present("dap").help("The program and its arguments, or a saved launch")
}))]
pub struct Args {
    /// Run this command first; it can be given several times, and be written -ex as in gdb
    #[arg(long, value_name = "COMMAND", help_heading = "Debugger")]
    ex: Vec<String>,
    /// Run the commands in this file first
    #[arg(short = 'x', long = "command", value_name = "FILE", help_heading = "Debugger")]
    script: Vec<PathBuf>,
    /// Leave after those commands, with the status 1 if one has failed
    #[arg(long, help_heading = "Debugger")]
    batch: bool,
    /// Serve an editor with the Debug Adapter Protocol, on standard input and output
    #[arg(long, exclusive = true, help_heading = "Debugger")]
    dap: bool,
    #[command(flatten)]
    run: run::Args,
}

/// The command's words, with gdb's `-ex` and `-batch` spelt as clap needs them.
pub fn with_long_flags(words: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut words: Vec<_> = words.collect();
    if words.get(1).is_some_and(|word| word == "debug") {
        for word in words.iter_mut().take_while(|word| *word != "--").filter(|word| *word == "-ex" || *word == "-batch")
        {
            *word = format!("-{}", word.display()).into();
        }
    }
    words
}

/// `flags`, less the debugger's own.
fn flags_of_run(flags: &[OsString]) -> Vec<OsString> {
    let mut kept = Vec::new();
    let mut flags = flags.iter();
    while let Some(flag) = flags.next() {
        let text = flag.to_string_lossy();
        if WITH_VALUES.contains(&&*text) {
            flags.next();
        } else if !["--ex=", "--command=", "-x", "--batch"].iter().any(|own| text.starts_with(own)) && text != "--" {
            kept.push(flag.clone());
        }
    }
    kept
}

/// The arguments of the `wavetank` that runs `program`. What it would refuse is refused now.
fn runner(flags: Vec<OsString>, program: Vec<OsString>) -> Result<Vec<OsString>> {
    let is_saved = matches!(&program[..], [file] if SavedLaunch::is_at(Path::new(file)));
    let name = if is_saved { "replay" } else { "run" };
    let words: Vec<_> = [name.into()].into_iter().chain(flags).chain(["--".into()]).chain(program).collect();
    let command = clap::Command::new(name);
    let command = if is_saved { crate::replay::Args::augment_args(command) } else { run::Args::augment_args(command) };
    let refusal = |error: clap::Error| {
        anyhow!("{}", error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "))
    };
    let matches = command.try_get_matches_from(&words).map_err(refusal)?;
    if !is_saved {
        run::Args::from_arg_matches(&matches)?.config()?;
    }
    Ok(words)
}

/// The commands and the files of them, in the order in which they were given.
fn startup(args: &Args, matches: &ArgMatches) -> Vec<Startup> {
    let places = |id| matches.indices_of(id).into_iter().flatten();
    let commands = places("ex").zip(args.ex.iter().cloned().map(Startup::Command));
    let mut all: Vec<_> =
        commands.chain(places("script").zip(args.script.iter().cloned().map(Startup::Script))).collect();
    all.sort_by_key(|(place, _)| *place);
    all.into_iter().map(|(_, item)| item).collect()
}

pub fn run(args: &Args, matches: &ArgMatches) -> Result<ExitCode> {
    ensure!(
        env::var_os(wavetank_debuggee::protocol::SOCKET_VARIABLE).is_none(),
        "this program is being debugged already"
    );
    if args.dap {
        return dap::run(&runner).map(|()| ExitCode::SUCCESS);
    }
    let words = with_long_flags(env::args_os());
    let flags = flags_of_run(&words[2..words.len() - args.run.command.len()]);
    let program = Program { arguments: runner(flags, args.run.command.clone())?, ..Program::default() };
    prompt::run(program, &startup(args, matches), args.batch)
}
