//! `wavetank hipcc` and `wavetank setup-hip`, and the stand-ins for ROCm's build tools.

use std::{
    ffi::OsString,
    io::{self, Write},
    os::unix::process::CommandExt,
    process::{Command, ExitCode},
};

use anyhow::{Result, bail};
use wavetank_device::Config;
use wavetank_sdk::{Invocation, Toolchain};

use crate::{
    library::{self, Unpacked},
    supervise,
};

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    /// hipcc's arguments. Without --offload-arch, the GPU is the run's, or WAVETANK_GPU, or the default one
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "ARGS")]
    pub arguments: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct SetupArgs {
    /// A mirror of Debian's archive, for a system whose apt has none, such as Ubuntu
    #[arg(long, value_name = "URL")]
    mirror: Option<String>,
}

/// What a build needs.
pub struct Tools {
    /// The GPU that it is for, unless its arguments say otherwise.
    gpu: String,
    unpacked: Unpacked,
    toolchain: Toolchain,
}

impl Tools {
    pub fn find() -> Result<Self> {
        let gpu = Config::from_env()?.target.to_string();
        let unpacked = library::unpack()?;
        let toolchain = Toolchain::find(&gpu, &unpacked.cache)?;
        Ok(Self { gpu, unpacked, toolchain })
    }

    fn become_compiler(&self, mut command: Command) -> ExitCode {
        if std::env::var("HIPCC_VERBOSE").is_ok_and(|level| level != "0") {
            crate::summary::say(&format!("hipcc-cmd: {command:?}\n"));
        }
        let error = command.exec();
        supervise::failure_to_start(command.get_program(), &error)
    }

    pub fn hipcc(&self, arguments: &[OsString]) -> Result<ExitCode> {
        let invocation = Invocation::of_hipcc(arguments, &self.gpu)?;
        if invocation.has_option_like("--version") {
            writeln!(io::stdout(), "HIP version: {}-0", self.toolchain.version()?)?;
        }
        Ok(self.become_compiler(invocation.command(
            &self.toolchain,
            &self.unpacked.stand_in,
            &self.unpacked.libraries(),
        )))
    }

    /// CMake asks this compiler where ROCm is, and looks for its packages there.
    pub fn clang(&self, arguments: &[OsString]) -> ExitCode {
        let invocation = Invocation::of_clang(arguments, &self.gpu, false);
        self.become_compiler(invocation.command(&self.toolchain, &self.unpacked.stand_in, &self.unpacked.libraries()))
    }

    /// Links bitcode that holds its device libraries already into a code object.
    pub fn link_bitcode(&self, arguments: &[OsString]) -> ExitCode {
        let mut clang = Command::new(&self.toolchain.compiler);
        clang.args(["--target=amdgcn-amd-amdhsa", "-nogpulib", "-flto", "-O3", "-Wl,--no-undefined"]);
        clang.arg(format!("-mcpu={}", self.gpu)).args(arguments);
        self.become_compiler(clang)
    }

    /// As AMD's script does, this ends no answer with a newline. The last three questions are for the CMake packages.
    pub fn hipconfig(&self, arguments: &[OsString]) -> Result<ExitCode> {
        let rocm = &self.unpacked.stand_in;
        let headers = self.toolchain.root.join("include");
        let libraries = self.toolchain.libraries.as_ref().unwrap_or(&self.unpacked.folder);
        let mut out = io::stdout();
        for question in arguments.iter().chain(arguments.is_empty().then_some(&"--full".into())) {
            let answer = match &*question.to_string_lossy() {
                "-p" | "--path" | "-R" | "--rocmpath" => rocm.display().to_string(),
                "-l" | "--hipclangpath" => rocm.join("llvm/bin").display().to_string(),
                "-c" | "--compiler" => "clang".to_owned(),
                "-P" | "--platform" => "amd".to_owned(),
                "-r" | "--runtime" => "rocclr".to_owned(),
                "-v" | "--version" => format!("{}-0", self.toolchain.version()?),
                "-C" | "--cpp_config" => format!(" -D__HIP_PLATFORM_AMD__= -I{}", headers.display()),
                "-f" | "--full" => format!("{}\n", describe(&self.toolchain)?),
                "-n" | "--newline" => "\n".to_owned(),
                "--include-folder" => headers.display().to_string(),
                "--library-folder" => libraries.display().to_string(),
                "--rtc-folder" => self.unpacked.libraries().rtc.display().to_string(),
                other => bail!("hipconfig {other} is not supported"),
            };
            out.write_all(answer.as_bytes())?;
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}

pub fn describe(toolchain: &Toolchain) -> Result<String> {
    Ok(format!("HIP {} in {}, with {}", toolchain.version()?, toolchain.root.display(), toolchain.compiler.display()))
}

pub fn run(args: &Args, mut help: clap::Command) -> Result<ExitCode> {
    if args.arguments.is_empty() || args.arguments == ["--help"] || args.arguments == ["-h"] {
        help.build();
        help.find_subcommand_mut("hipcc").expect("it is a command").print_help()?;
        return Ok(ExitCode::SUCCESS);
    }
    Tools::find()?.hipcc(&args.arguments)
}

pub fn set_up(args: &SetupArgs) -> Result<()> {
    let gpu = Config::from_env()?.target.to_string();
    let unpacked = library::unpack()?;
    let toolchain = wavetank_sdk::install(&unpacked.cache, &gpu, args.mirror.clone(), &unpacked.libraries())?;
    Ok(writeln!(io::stdout(), "{}", describe(&toolchain)?)?)
}
