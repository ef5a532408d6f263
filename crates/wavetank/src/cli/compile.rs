//! `wavetank compile`. The library reads the arguments, so that the command and the function cannot differ.

use std::{
    ffi::OsString,
    io::{self, Write},
    process::ExitCode,
};

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

/// Standard output, which takes whatever comes once a reader such as `head` has seen enough.
struct Output(io::Stdout);

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .write(bytes)
            .or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(bytes.len()) } else { Err(error) })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let mut out = Output(io::stdout());
    let outcome = wavetank::compile(&args.words, &mut out);
    out.flush()?;
    Ok(outcome.map_or_else(
        |error| {
            crate::summary::complain(&error);
            ExitCode::from(error.exit_code())
        },
        |()| ExitCode::SUCCESS,
    ))
}
