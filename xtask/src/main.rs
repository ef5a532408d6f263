//! wavetank's development tasks. Run `cargo xtask --help`.

mod bench;
mod corpus;
mod differential;
mod fuzz;
mod llvm;
mod outside;
mod report;
mod rocm;
mod sample;
mod setup;
mod suites;
mod tables;
#[cfg(test)]
mod tidy;
mod tools;
mod torch_env;
mod wheel;

use std::{path::PathBuf, process::ExitCode};

use clap::{Arg, ArgAction, Command, value_parser};

fn command() -> Command {
    let flag = |name: &'static str, help: &'static str| Arg::new(name).long(name).action(ArgAction::SetTrue).help(help);
    let tables = Command::new("tables")
        .about("Measure the instruction tables with llvm-mc, and write them to crates/isa/tables")
        .arg(flag("check", "Write nothing, and fail if the committed tables differ"))
        .arg(Arg::new("gpu").long("gpu").help("Measure only this GPU's table, as is needed for a new one"));
    let test = Command::new("test")
        .about("Run the tests that need LLVM, Python or a download, installing what is missing")
        .arg(
            Arg::new("suite")
                .num_args(0..)
                .value_parser(suites::names())
                .help("The suites to run [default: all but those of `outside`, the third tier]"),
        )
        .arg(
            Arg::new("seed").long("seed").value_parser(value_parser!(u64)).default_value("1").help("Seeds the samples"),
        )
        .arg(flag("full", "Test everything rather than a sample, or in the third tier a large sample"))
        .arg(flag("ci", "Fail if a test is skipped for a reason that is not on the short list"))
        .arg(flag("check", "Third tier: run under --check, and fail for any finding that is not known to be true"))
        .arg(Arg::new("cases").long("cases").value_parser(value_parser!(usize)).help("Third tier: cases for each GPU"))
        .arg(Arg::new("gpu").long("gpu").value_delimiter(',').help("Third tier: only these GPUs"))
        .arg(Arg::new("host").long("host").help("Third tier: translate for this GPU"))
        .arg(
            Arg::new("matching")
                .long("matching")
                .help("Third tier: only AMD's and ggml's cases with this in their names"),
        )
        .arg(
            Arg::new("wavetank")
                .long("wavetank")
                .value_parser(value_parser!(PathBuf))
                .help("Third tier: test this build"),
        );
    let bench = Command::new("bench").about("Time wavetank beside native code, PoCL, Oclgrind and llvm-mc").arg(
        Arg::new("part")
            .value_parser([
                "run",
                "layers",
                "instructions",
                "triton",
                "torch",
                "compile",
                "trace",
                "translate",
                "debug",
                "gpus",
                "profile",
                "timing",
            ])
            .help("The part to run [default: all]"),
    );
    let bench = bench.arg(
        Arg::new("fit")
            .long("fit")
            .action(ArgAction::SetTrue)
            .help("Fit the timing model again, and print its parameters"),
    );
    let fuzz = Command::new("fuzz")
        .about("Fuzz the parsers with libFuzzer, under a memory cap")
        .arg(Arg::new("parser").num_args(0..).value_parser(fuzz::PARSERS).help("The parsers to fuzz [default: all]"))
        .arg(
            Arg::new("seconds").long("seconds").value_parser(value_parser!(u32)).default_value("600").help("For each"),
        );
    let number = |name: &'static str, default: &'static str, help: &'static str| {
        Arg::new(name).long(name).value_parser(value_parser!(u64)).default_value(default).help(help)
    };
    let differential = Command::new("differential")
        .about("Compare random HIP kernels with the host's CPU, across GPUs, engines, translation and reallocation")
        .arg(number("seed", "1", "The first program"))
        .arg(number("minutes", "60", "How long to go on; 0 tries one program"))
        .arg(Arg::new("wavetank").long("wavetank").value_parser(value_parser!(PathBuf)).help("Test this build"));
    let rocm = Command::new("rocm").about("Install the ROCm 6 and 7 that the tests use, under target/xtask");
    let wheel = Command::new("wheel").about("Build and audit the manylinux wheel, in target/xtask/dist");
    let setup = Command::new("setup").about("Do the large downloads and the release build ahead of `test`");
    Command::new("cargo xtask").subcommand_required(true).arg_required_else_help(true).subcommands([
        tables,
        setup,
        test,
        bench,
        fuzz,
        differential,
        rocm,
        wheel,
    ])
}

fn main() -> ExitCode {
    let result = match command().get_matches().subcommand() {
        Some(("tables", matches)) => match matches.get_one::<String>("gpu") {
            Some(gpu) => tables::run_for(gpu),
            None => tables::run(matches.get_flag("check")),
        },
        Some(("test", matches)) => {
            let names: Vec<&str> =
                matches.get_many::<String>("suite").into_iter().flatten().map(String::as_str).collect();
            let seed = *matches.get_one("seed").expect("it has a default");
            let gpus = matches.get_many("gpu").into_iter().flatten().cloned().collect();
            let choice = outside::Choice {
                cases: matches.get_one("cases").copied(),
                gpus,
                is_checked: matches.get_flag("check"),
                host: matches.get_one("host").cloned(),
                matching: matches.get_one("matching").cloned(),
                wavetank: matches.get_one("wavetank").cloned(),
            };
            let session = suites::Session::new(seed, matches.get_flag("full"), matches.get_flag("ci"));
            suites::run(&names, &session, &choice)
        }
        Some(("bench", matches)) => {
            bench::run(matches.get_one::<String>("part").map(String::as_str), matches.get_flag("fit"))
        }
        Some(("fuzz", matches)) => {
            let names = matches.get_many::<String>("parser").into_iter().flatten().map(String::as_str);
            fuzz::run(&names.collect::<Vec<_>>(), *matches.get_one("seconds").expect("it has a default"))
        }
        Some(("differential", matches)) => {
            let number = |name| *matches.get_one(name).expect("it has a default");
            differential::run(matches.get_one("wavetank").cloned(), number("seed"), number("minutes"))
        }
        Some(("setup", _)) => setup::run(),
        Some(("wheel", _)) => wheel::run(),
        Some(("rocm", _)) => rocm::install(),
        _ => unreachable!("clap accepts only the subcommands above"),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
