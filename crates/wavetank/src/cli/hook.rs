//! `wavetank hook`: a program on a real GPU, under the library that translates its kernels.

use std::{
    ffi::OsString,
    io::{self, Write},
    process::{Command, ExitCode},
};

use anyhow::{Result, ensure};
use wavetank_isa::Target;
use wavetank_translate::PAIRS;

use crate::{library, rocm, summary, supervise};

const NEVER_LOADED: &str = "the hook never loaded, so nothing was translated. The program did not start AMD's HSA \
                            runtime, or started it without the HSA_TOOLS_LIB that it was given";

#[derive(clap::Args)]
pub struct Args {
    /// The GPU that the program was built for, and is shown
    #[arg(long, value_name = "GPU", requires = "command")]
    guest: Option<Target>,
    /// The program and its arguments [default: print the library's path, for HSA_TOOLS_LIB]
    #[arg(last = true, value_name = "PROGRAM", requires = "guest")]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let library = library::unpack()?;
    let hook = library.hook()?;
    let (Some(guest), [program, arguments @ ..]) = (args.guest, &args.command[..]) else {
        writeln!(io::stdout(), "{}", hook.display())?;
        return Ok(ExitCode::SUCCESS);
    };
    let guests = PAIRS.map(|(guest, _)| guest);
    let known = guests.map(|guest| guest.to_string()).join(" and ");
    ensure!(guests.contains(&guest), "there is no translation from {guest}; there is from {known}");
    let name = hook.to_string_lossy();
    ensure!(!name.contains(' '), "HSA_TOOLS_LIB cannot hold {name}; set XDG_CACHE_HOME to a folder without spaces");
    let marker = tempfile::Builder::new().prefix("run-").tempfile_in(library.folder.join(".."))?;

    let mut command = Command::new(program);
    command.args(arguments).env("WAVETANK_GUEST", guest.to_string());
    command.env("WAVETANK_INTERNAL_HOOK_MARKER", marker.path());
    rocm::prepend(&mut command, "HSA_TOOLS_LIB", &hook);
    // Once a profiler has registered, as ROCm's PyTorch does, ROCr would pass over HSA_TOOLS_LIB.
    command.env("HSA_TOOLS_DISABLE_REGISTER", "1");
    let status = match supervise::run(command, || ()) {
        Ok(status) => status,
        Err(error) => return Ok(supervise::failure_to_start(program, &error)),
    };
    let has_loaded = marker.as_file().metadata()?.len() > 0;
    // Ending by the program's signal runs no destructor.
    drop(marker);
    if !has_loaded {
        summary::complain(NEVER_LOADED);
    }
    Ok(if status.success() && !has_loaded { ExitCode::FAILURE } else { supervise::mirror(status) })
}
