//! Enough of ROCm for libraries that ask it which GPU there is: a version file, and three of its tools.

use std::{
    env,
    io::{self, Write},
    path::Path,
    process::Command,
};

use anyhow::Result;
use clap::ValueEnum;
use wavetank_device::{Config, MAX_GROUP_SIZE};

/// That of the HIP library.
const ROCM_VERSION: &str = "7.2.0";

#[derive(Clone, Copy, ValueEnum)]
enum Tool {
    Rocminfo,
    #[value(name = "rocm_agent_enumerator")]
    AgentEnumerator,
    AmdgpuArch,
}

#[derive(clap::Args)]
pub struct Args {
    /// The tool
    tool: Tool,
}

#[derive(Hash)]
pub struct File {
    pub path: String,
    pub text: String,
    pub mode: u32,
}

/// What the folder holds. The tools are scripts, because callers resolve links before they run them.
pub fn files() -> Vec<File> {
    let mut files = vec![File { path: ".info/version".into(), text: format!("{ROCM_VERSION}\n"), mode: 0o600 }];
    for tool in Tool::value_variants().iter().filter_map(Tool::to_possible_value) {
        let name = tool.get_name();
        let text = format!("#!/bin/sh\nexec \"$WAVETANK_INTERNAL_COMMAND\" stand-in {name}\n");
        files.push(File { path: format!("bin/{name}"), text, mode: 0o700 });
    }
    files
}

/// Makes `command` find `folder`, but any real ROCm first.
pub fn arrange(command: &mut Command, folder: &Path) {
    let Some(mut path) = env::var_os("PATH") else { return };
    let is_named = ["ROCM_HOME", "ROCM_PATH"].into_iter().any(|variable| env::var_os(variable).is_some());
    let has_compiler = env::split_paths(&path).any(|entry| entry.join("hipcc").exists());
    if !is_named && !has_compiler && !Path::new("/opt/rocm").exists() {
        // Not ROCM_PATH, where clang would look for headers and device libraries.
        command.env("ROCM_HOME", folder);
    }
    path.push(":");
    path.push(folder.join("bin"));
    command.env("PATH", path);
}

pub fn run(args: &Args) -> Result<()> {
    let config = Config::from_env()?;
    let mut out = io::stdout().lock();
    match args.tool {
        Tool::AgentEnumerator | Tool::AmdgpuArch => writeln!(out, "{}", config.target)?,
        Tool::Rocminfo => describe_agents(&mut out, &config)?,
    }
    Ok(())
}

/// The fields of `rocminfo` that scripts look for, in its layout. The CPU is the first agent, as it is there.
fn describe_agents(out: &mut impl Write, config: &Config) -> io::Result<()> {
    let gpu = config.target.info();
    // An RDNA unit is a workgroup processor, which counts as two here.
    let halves = if gpu.has_workgroup_processors { 2 } else { 1 };
    let host = vec![("Name", "host".to_owned()), ("Device Type", "CPU".to_owned())];
    let device = vec![
        ("Name", gpu.name.to_owned()),
        ("Marketing Name", format!("{} (emulated by wavetank)", gpu.product)),
        ("Vendor Name", "AMD".to_owned()),
        ("Device Type", "GPU".to_owned()),
        ("Compute Unit", (config.compute_units() * halves).to_string()),
        ("SIMDs per CU", (gpu.simds_per_unit / halves).to_string()),
        ("Wavefront Size", gpu.default_wave.lanes().to_string()),
        ("Workgroup Max Size", MAX_GROUP_SIZE.to_string()),
    ];
    writeln!(out, "HSA Agents")?;
    for (number, fields) in (1..).zip([host, device]) {
        writeln!(out, "*******\nAgent {number}\n*******")?;
        for (name, value) in fields {
            writeln!(out, "  {:<25}{value}", format!("{name}:"))?;
        }
    }
    writeln!(out, "  ISA Info:\n    ISA 1\n      {:<25}amdgcn-amd-amdhsa--{}{}", "Name:", gpu.name, gpu.modes)?;
    writeln!(out, "*** Done ***")
}
