//! The examples in each command's help, and completions for shells.

use std::io::{self, Write};

use anyhow::Result;
use clap_complete::Shell;
use wavetank_isa::Target;
use wavetank_translate::check_pair;

/// Each starts with the names of its command.
const EXAMPLES: [&str; 29] = [
    "run --gpu gfx942 -- python my_kernel.py",
    "run --check --report findings.json -- ./my_hip_program",
    "run --gpu gfx950 --host gfx942 -- ./my_hip_program",
    "debug --gpu gfx942 -- python my_kernel.py",
    "debug --batch -ex start -ex next -ex disassemble -- ./my_hip_program",
    "debug attention-4711-1.launch",
    "hipcc saxpy.hip -o saxpy",
    "hipcc --offload-arch=gfx942,gfx950 -O2 -c kernels.hip",
    "setup-hip",
    "replay trace/",
    "check kernel.hsaco",
    "compile kernel.s --gpu gfx950 -o kernel.hsaco",
    "translate --to gfx942 kernel.hsaco -o for-mi300.hsaco",
    "instrument kernel.hsaco -o counted.hsaco --probe counts",
    "disasm kernel.hsaco",
    "info kernel.hsaco",
    "isa --gpu gfx1201 wmma",
    "probe query mfma.f32.16x16x32.bf16",
    "probe diff 21 22",
    "probe matrix -o intrinsics.html",
    "probe sweep --decls used.ll --targets gfx942,gfx950 -o table.json",
    "probe drift table.json",
    "probe gate kernel.ll --targets gfx942 --strict",
    "hook --guest gfx950 -- ./my_hip_program",
    "probe gate kernel.ll --triton",
    "doctor",
    "completions bash > ~/.local/share/bash-completion/completions/wavetank",
    "completions fish > ~/.config/fish/completions/wavetank.fish",
    "completions zsh > ~/.zfunc/_wavetank",
];

/// Adds examples to the subcommands of `command`, which is reached by the words in `path`.
pub fn with_examples(command: clap::Command, path: &str) -> clap::Command {
    command.mut_subcommands(|command| {
        let path = format!("{path}{} ", command.get_name());
        let examples = EXAMPLES.iter().filter(|example| format!("{example} ").starts_with(&path));
        let text: String = examples.map(|example| format!("\n  wavetank {example}")).collect();
        with_examples(command.after_help(format!("Examples:{text}")), &path)
    })
}

#[derive(clap::Args)]
pub struct Args {
    /// The shell
    shell: Shell,
}

pub fn completions(args: &Args, mut command: clap::Command) -> Result<()> {
    // The generator panics if its output fails.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "wavetank", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// The names of the GPUs that pass `test`, as a sentence lists them.
fn gpus_where(test: impl Fn(Target) -> bool) -> String {
    let names: Vec<_> = Target::ALL.into_iter().filter(|&gpu| test(gpu)).map(|gpu| gpu.info().name).collect();
    match names.split_last() {
        Some((last, others @ [_, ..])) => format!("{} or {last}", others.join(", ")),
        _ => names.concat(),
    }
}

/// The help for a flag that takes any GPU.
pub fn any_gpu(purpose: &str) -> String {
    format!("{purpose}: {} [default: {}]", gpus_where(|_| true), Target::DEFAULT)
}

/// The help for a flag that takes a GPU that code can be translated for.
pub fn any_host(purpose: &str) -> String {
    let is_host = |host| Target::ALL.into_iter().any(|guest| guest != host && check_pair(guest, host).is_ok());
    format!("{purpose}: {}", gpus_where(is_host))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_command_has_an_example_that_parses() {
        let root = crate::command();
        let commands = root.get_subcommands().flat_map(|command| command.get_subcommands().chain([command]));
        for command in commands.filter(|command| !command.is_hide_set()) {
            assert!(command.get_after_help().unwrap().to_string().contains("wavetank"), "{}", command.get_name());
        }
        for example in super::EXAMPLES {
            let words = example.split(" > ").next().unwrap().split(' ');
            let words = crate::debug::with_long_flags(["wavetank"].into_iter().chain(words).map(Into::into));
            root.clone().try_get_matches_from(words).unwrap();
        }
    }
}
