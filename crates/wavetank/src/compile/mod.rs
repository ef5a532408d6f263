//! `wavetank compile`, as a function.

mod arguments;
mod child;
mod inputs;
mod launch;
mod pass_flags;

use std::{
    ffi::OsString,
    fmt,
    io::{self, Write},
    sync::Arc,
};

use clap::Parser;
use wavetank_backend::{
    Error as Inner, Printer,
    driver::{self, Job, Registry},
    to_json,
};

use crate::files;
use arguments::{Arguments, Format};
use launch::Description;

/// Why [`compile`] failed. Its text has every problem, each with its place and its line.
#[derive(Clone, PartialEq, Eq)]
pub struct CompileError {
    text: String,
    is_usage: bool,
}

impl CompileError {
    /// The status that the command exits with: 2 if the arguments cannot be read, and otherwise 1.
    pub fn exit_code(&self) -> u8 {
        1 + u8::from(self.is_usage)
    }

    fn new(problem: impl fmt::Display) -> Self {
        Self { text: problem.to_string(), is_usage: false }
    }
}

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Shows the text, so that `unwrap` and `main` give a readable report.
impl fmt::Debug for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for CompileError {}

/// Does what `wavetank compile` does with these arguments. What the command would print goes to `out`.
///
/// With `-o -`, the result goes to `out` too. No output file is written unless all went well.
///
/// ```
/// let mut object = Vec::new();
/// wavetank::compile(["../../examples/asm/scale.s", "--gpu", "gfx942", "-o", "-"], &mut object)?;
///
/// let device = wavetank::Device::new(wavetank::Gpu::Gfx942)?;
/// let data = device.upload(&[1.0f32, 2.0, 3.0])?;
/// device.load(&object)?.kernel("scale")?.launch([1, 1, 1], [3, 1, 1]).buffer(&data).value(2.5f32).run()?;
/// assert_eq!(data.to_vec(), [2.5, 5.0, 7.5]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn compile(
    arguments: impl IntoIterator<Item = impl Into<OsString>>,
    out: &mut impl Write,
) -> Result<(), CompileError> {
    run(&arguments.into_iter().map(Into::into).collect::<Vec<_>>(), out)
}

fn run(words: &[OsString], out: &mut dyn Write) -> Result<(), CompileError> {
    if let Some(source) = words.iter().find(|word| inputs::is_source_code(word.as_ref())) {
        let name = source.display();
        return Err(CompileError::new(format_args!("{name}: this is source code, not assembly; use `wavetank hipcc`")));
    }
    let arguments = match Arguments::try_parse_from(words) {
        Ok(arguments) => arguments,
        Err(help) if !help.use_stderr() => return write!(out, "{help}").map_err(CompileError::new),
        Err(error) => {
            let text = error.to_string();
            return Err(CompileError {
                text: text.trim_start_matches("error: ").trim_end().to_owned(),
                is_usage: true,
            });
        }
    };
    if let Some(script) = &arguments.replay_script {
        child::write_replay_script(script, words).map_err(CompileError::new)?;
    }
    let is_debugged = std::env::var_os(wavetank_debuggee::protocol::SOCKET_VARIABLE).is_some();
    if arguments.passes.debug_after.is_some() && !is_debugged {
        return child::debug(words);
    }
    if arguments.isolate { child::run(words, out) } else { body(&arguments, out).map_err(CompileError::new) }
}

fn body(arguments: &Arguments, out: &mut dyn Write) -> Result<(), Inner> {
    let description = arguments.launch.as_deref().map(Description::read).transpose()?.map(Arc::new);
    let mut registry = Registry::default();
    launch::passes(description.as_ref()).into_iter().for_each(|pass| registry.add(pass));
    if arguments.list_passes {
        return out.write_all(registry.listing().as_bytes()).map_err(Inner::new);
    }
    let format = arguments.format();
    let settings = arguments.passes.clone().into();
    let order = registry.plan(&settings, format == Format::Object)?;
    if arguments.dry_run {
        return order.iter().try_for_each(|pass| writeln!(out, "{}", pass.name)).map_err(Inner::new);
    }
    let mut modules = Vec::new();
    let mut problems = Vec::new();
    for input in wavetank_system::parallel_map(&arguments.inputs, |path| inputs::read(path, arguments)) {
        match input {
            Ok(more) => modules.extend(more),
            Err(error) => problems.extend(error.0),
        }
    }
    Inner::unless_empty(problems)?;
    if modules.iter().all(|module| module.functions.is_empty() && module.sections.is_empty()) {
        return Err(Inner::new(format_args!("{} has no code and no data", arguments.inputs[0].display())));
    }
    let mut job = Job::new(&settings, modules)?;
    let target = job.module.target;
    let emulator =
        description.as_ref().map(|description| move |object: &[u8]| Ok(description.run(target, object, false)?.0));
    let outcome = driver::run(&mut job, &order, emulator.as_ref().map(|emulator| emulator as _), out);
    if let (Some(path), Some(plot)) = (&arguments.memory_analysis_svg, &job.plot) {
        files::write(path, plot.as_bytes(), out)?;
    }
    outcome?;
    let remarks = wavetank_system::printable_lines(&job.remarks);
    // They must not end up in the result.
    let is_piped = arguments.output.as_deref().is_some_and(files::is_standard);
    let said = if is_piped { io::stderr().write_all(remarks.as_bytes()) } else { out.write_all(remarks.as_bytes()) };
    said.map_err(Inner::new)?;
    let bytes = match format {
        _ if !job.unlinked.is_empty() => {
            return Err(Inner::new("several inputs make one output only if the pass link runs"));
        }
        Format::Object => job.object.ok_or_else(|| {
            Inner::new("there is no code object, unless codegen and package run after the last change")
        })?,
        Format::Asm => Printer::new(&job.module).module().into_bytes(),
        Format::Json => to_json(&job.module).into_bytes(),
    };
    arguments.output.iter().try_for_each(|path| files::write(path, &bytes, out))
}
