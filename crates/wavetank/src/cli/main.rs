//! The `wavetank` command.

mod check;
mod compile;
mod debug;
mod disasm;
mod doctor;
#[path = "../files.rs"]
mod files;
mod help;
mod hipcc;
mod hook;
mod info;
mod instrument;
mod isa;
mod library;
mod probe;
mod profile;
mod python;
#[cfg(test)]
mod reference;
mod replay;
mod report;
mod rocm;
mod run;
mod stand_in;
mod summary;
mod supervise;
mod trace;
mod translate;
mod variables;

use std::{io, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser};

/// Run AMD GPU programs on a machine with no GPU.
#[derive(Parser)]
#[command(name = "wavetank", version)]
enum Command {
    /// Run a Triton, PyTorch or HIP program on an emulated GPU
    Run(run::Args),
    /// Step through kernels, forwards and backwards, at a prompt or from an editor
    Debug(debug::Args),
    /// Build a HIP program as hipcc would, for the emulated GPU by default
    Hipcc(hipcc::Args),
    /// Put HIP's headers, the device libraries and, if need be, a compiler into your cache
    SetupHip(hipcc::SetupArgs),
    /// Build the dependency graph of a traced run, or run a saved launch again
    Replay(replay::Args),
    /// Look for hazards, missing waits and illegal code in a file, without running it
    Check(check::Args),
    /// Assemble, allocate, schedule and validate kernels, with no LLVM
    Compile(compile::Args),
    /// Rewrite a code object or a fat binary for another GPU
    Translate(translate::Args),
    /// Insert calls to a probe into a code object or a fat binary
    Instrument(instrument::Args),
    /// List a file's kernels, with their arguments and resources
    Info(info::Args),
    /// Print a file's machine code in LLVM's syntax
    Disasm(disasm::Args),
    /// List a GPU's instructions by how far their emulation can be trusted
    Isa(isa::Args),
    /// Ask an installed LLVM which intrinsics it can lower for each GPU
    Probe(probe::Args),
    /// Run a program that was built for another GPU on a real one, or print the library that does so
    Hook(hook::Args),
    /// Say what this machine has, and what to do about anything missing
    Doctor(doctor::Args),
    /// Print a script that completes wavetank's commands in a shell
    Completions(help::Args),
    /// Answer as one of ROCm's tools would
    #[command(hide = true)]
    StandIn(stand_in::Args),
}

fn command() -> clap::Command {
    help::with_examples(Command::command(), "").after_help(variables::help())
}

fn main() -> ExitCode {
    let matches = command().get_matches_from(debug::with_long_flags(std::env::args_os()));
    let outcome = match Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()) {
        Command::Completions(args) => help::completions(&args, command()).map(|()| ExitCode::SUCCESS),
        Command::Disasm(args) => disasm::run(&args).map(|()| ExitCode::SUCCESS),
        Command::Doctor(args) => doctor::run(&args),
        Command::Run(args) => run::run(&args),
        Command::Debug(args) => debug::run(&args, matches.subcommand().map_or(&matches, |(_, own)| own)),
        Command::Replay(args) => replay::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Compile(args) => compile::run(&args),
        Command::Translate(args) => translate::run(&args).map(|()| ExitCode::SUCCESS),
        Command::Instrument(args) => instrument::run(&args).map(|()| ExitCode::SUCCESS),
        Command::Probe(args) => probe::run(&args),
        Command::Hook(args) => hook::run(&args),
        Command::Isa(args) => isa::run(&args).map(|()| ExitCode::SUCCESS),
        Command::StandIn(args) => stand_in::run(&args),
        Command::Hipcc(args) => hipcc::run(&args, command()),
        Command::SetupHip(args) => hipcc::set_up(&args).map(|()| ExitCode::SUCCESS),
        Command::Info(args) => info::run(&args).map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        // A reader such as `head` has seen enough.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        summary::complain(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}
