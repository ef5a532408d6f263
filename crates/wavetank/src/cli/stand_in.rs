//! Enough of ROCm for libraries that ask it which GPU there is, and for builds: version files, tools and CMake packages.

use std::{
    env,
    ffi::OsString,
    io::{self, Write},
    path::Path,
    process::{Command, ExitCode},
};

use anyhow::Result;
use clap::ValueEnum;
use wavetank_device::{Config, MAX_GROUP_SIZE};

use crate::hipcc::Tools;

/// The versions are those of the HIP library. clang reads the second.
const TEXTS: [(&str, &str); 7] = [
    (".info/version", "7.2.0\n"),
    ("share/hip/version", "HIP_VERSION_MAJOR=7\nHIP_VERSION_MINOR=2\nHIP_VERSION_PATCH=0\n"),
    ("lib/cmake/hip-common.cmake", include_str!("cmake/hip-common.cmake")),
    ("lib/cmake/hip-lang/hip-lang-config.cmake", include_str!("cmake/hip-lang-config.cmake")),
    ("lib/cmake/hip-lang/hip-lang-config-version.cmake", include_str!("cmake/hip-config-version.cmake")),
    ("lib/cmake/hip/hip-config.cmake", include_str!("cmake/hip-config.cmake")),
    ("lib/cmake/hip/hip-config-version.cmake", include_str!("cmake/hip-config-version.cmake")),
];

#[derive(Clone, Copy, ValueEnum)]
enum Tool {
    Rocminfo,
    #[value(name = "rocm_agent_enumerator")]
    AgentEnumerator,
    AmdgpuArch,
    Hipcc,
    Hipconfig,
    #[value(name = "clang++")]
    Clang,
    /// For wavetank's hiprtc.
    LinkBitcode,
}

impl Tool {
    /// The folder of its script.
    fn folder(self) -> Option<&'static str> {
        match self {
            Self::Clang => Some("llvm/bin"),
            Self::LinkBitcode => None,
            _ => Some("bin"),
        }
    }
}

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    /// The tool
    tool: Tool,
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

#[derive(Hash)]
pub struct File {
    pub path: String,
    pub text: String,
    pub mode: u32,
}

/// What the folder holds. The tools are scripts, because callers resolve links before they run them.
pub fn files() -> Vec<File> {
    let mut files: Vec<_> = TEXTS.map(|(path, text)| File { path: path.into(), text: text.into(), mode: 0o600 }).into();
    for tool in Tool::value_variants() {
        let (Some(folder), Some(value)) = (tool.folder(), tool.to_possible_value()) else { continue };
        let name = value.get_name();
        // A build that was set up in a run can go on outside it.
        let text = format!("#!/bin/sh\nexec \"${{WAVETANK_INTERNAL_COMMAND:-wavetank}}\" stand-in {name} \"$@\"\n");
        files.push(File { path: format!("{folder}/{name}"), text, mode: 0o700 });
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

pub fn run(args: &Args) -> Result<ExitCode> {
    let config = Config::from_env()?;
    let mut out = io::stdout().lock();
    match args.tool {
        Tool::AgentEnumerator | Tool::AmdgpuArch => {
            config.slots_of_rocr().iter().try_for_each(|_| writeln!(out, "{}", config.target))?
        }
        Tool::Rocminfo => describe_agents(&mut out, &config)?,
        Tool::Hipcc => return Tools::find()?.hipcc(&args.arguments),
        Tool::Hipconfig => return Tools::find()?.hipconfig(&args.arguments),
        Tool::Clang => return Ok(Tools::find()?.clang(&args.arguments)),
        Tool::LinkBitcode => return Ok(Tools::find()?.link_bitcode(&args.arguments)),
    }
    Ok(ExitCode::SUCCESS)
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
    let devices = config.slots_of_rocr().into_iter().map(|_| &device);
    for (number, fields) in (1..).zip([&host].into_iter().chain(devices)) {
        writeln!(out, "*******\nAgent {number}\n*******")?;
        for (name, value) in fields {
            writeln!(out, "  {:<25}{value}", format!("{name}:"))?;
        }
        if number > 1 {
            writeln!(out, "  ISA Info:\n    ISA 1\n      {:<25}amdgcn-amd-amdhsa--{}{}", "Name:", gpu.name, gpu.modes)?;
        }
    }
    writeln!(out, "*** Done ***")
}
