//! Running passes, and looking on between them.

use std::{
    fmt::Write as _,
    io::Write,
    time::{Duration, Instant},
};

use wavetank_system::printable_lines;

use super::{Job, Pass, Registry, Settings, memory_analysis};
use crate::{Error, Printer, Result, verify::check_structure};

/// What a launch leaves in each of its buffers, by the buffer's name.
pub type Outputs = Vec<(String, Vec<u8>)>;

/// Runs one launch of a code object. The back end has no emulator of its own.
pub type Emulator<'a> = &'a dyn Fn(&[u8]) -> Result<Outputs>;

/// The least that makes a code object of a module at any stage.
const FINISHING: [&str; 13] = [
    "link",
    "place-lds",
    "legalise-operands",
    "order-memory",
    "allocate-coloring",
    "check-allocation",
    "assign-registers",
    "insert-waits",
    "pad-hazards",
    "far-branches",
    "set-resources",
    "codegen",
    "package",
];

/// The code object that the job would give if no more were done to it than is needed.
///
/// Code that has physical registers keeps the waits and the padding that it has, unless `repairs` is set.
pub fn finish(job: &Job<'_>, repairs: bool) -> Result<Vec<u8>> {
    let registry = Registry::default();
    let mut job = job.clone();
    let keeps = !repairs && job.lack(super::Need::Physical).is_none();
    for name in
        FINISHING.into_iter().filter(|name| !keeps || !["order-memory", "insert-waits", "pad-hazards"].contains(name))
    {
        apply(&mut job, registry.find(name)?).map_err(|error| error.explained(&job.module.sources))?;
    }
    Ok(job.object.unwrap_or_default())
}

fn apply(job: &mut Job<'_>, pass: &Pass) -> Result {
    if let Some(lack) = job.lack(pass.need) {
        return Err(Error::new(format_args!("the pass {} needs {lack}", pass.name)));
    }
    if pass.changes_code {
        job.emitted = None;
        job.object = None;
        if job.module.functions.iter().any(|function| !function.frozen) {
            job.module.drop_debug_sections();
        }
    }
    (pass.body)(job)
}

/// Runs `order`, and writes what is printed to `out`. An error has its places as text already.
pub fn run(job: &mut Job<'_>, order: &[&Pass], emulator: Option<Emulator<'_>>, out: &mut dyn Write) -> Result {
    let mut watcher = Watcher { settings: job.settings, emulator, outputs: None, times: Vec::new() };
    let mut result = watcher.check_size(job, "the input has");
    for pass in order {
        result = result.and_then(|()| watcher.step(job, pass));
        let printed = out.write_all(printable_lines(&std::mem::take(&mut job.log)).as_bytes());
        result = result.and(printed.map_err(|error| Error::new(format_args!("cannot print: {error}"))));
    }
    if job.settings.time_passes {
        let total = ("all passes", watcher.times.iter().map(|&(_, time)| time).sum());
        let table: String = watcher
            .times
            .iter()
            .chain([&total])
            .map(|(name, time)| format!("{:10.3} ms  {name}\n", time.as_secs_f64() * 1e3))
            .collect();
        result = result.and(out.write_all(table.as_bytes()).map_err(Error::new));
    }
    result.map_err(|error| error.explained(&job.module.sources))
}

struct Watcher<'a> {
    settings: &'a Settings,
    emulator: Option<Emulator<'a>>,
    /// What the code gives as it is now, if that is known.
    outputs: Option<Outputs>,
    times: Vec<(&'static str, Duration)>,
}

impl Watcher<'_> {
    fn step(&mut self, job: &mut Job<'_>, pass: &Pass) -> Result {
        let settings = self.settings;
        let name = pass.name;
        let is_among = |names: &[String]| names.iter().any(|listed| listed == name || listed == "all");
        let print =
            |job: &mut Job<'_>, when| _ = write!(job.log, "; {when} {name}\n{}", Printer::new(&job.module).code());
        if is_among(&settings.print_before) {
            print(job, "before");
        }
        let emulator = self.emulator.filter(|_| pass.changes_code && is_among(&settings.enable_checker_after));
        let launch = |job: &Job<'_>, when| {
            emulator
                .map(|run| {
                    finish(job, true)
                        .and_then(|object| run(&object))
                        .map_err(|error| error.within(format_args!("{when} {name}")))
                })
                .transpose()
        };
        let before = match self.outputs.take_if(|_| pass.changes_code) {
            None => launch(job, "before")?,
            known => known,
        };
        // A debug build blames the pass that breaks sound IR. What was broken in the input, or in one that is linked in
        // now, is for the passes to report, as in any build.
        let is_watched = cfg!(debug_assertions) && pass.changes_code && job.unlinked.is_empty();
        let was_sound = is_watched && check_structure(&mut job.module).is_ok();
        let start = Instant::now();
        apply(job, pass)?;
        self.times.push((name, start.elapsed()));
        if was_sound {
            check_structure(&mut job.module)
                .map_err(|error| error.within(format_args!("the pass {name} breaks the IR")))?;
        }
        if settings.print_after_all || is_among(&settings.print_after) {
            print(job, "after");
        }
        self.check_size(job, &format!("after {name} there are"))?;
        if is_among(&settings.enable_checker_after) {
            crate::verify(&mut job.module).map_err(|error| error.within(format_args!("after {name}")))?;
        }
        if let (Some(before), Some(after)) = (before, launch(job, "after")?) {
            compare(&before, &after).map_err(|error| error.within(format_args!("the pass {name} changes a result")))?;
            self.outputs = Some(after);
        }
        if is_among(&settings.memory_analysis_after) {
            memory_analysis::report(job, name)?;
        }
        if let Some(run) = self.emulator.filter(|_| settings.debug_after.as_deref() == Some(name)) {
            run(&finish(job, true)?).map_err(|error| error.within(format_args!("after {name}")))?;
        }
        if settings.bugpoint_throw_after.as_deref() == Some(name) {
            return Err(Error::new(format_args!("failing after {name}, as --bugpoint-throw-after asks")));
        }
        Ok(())
    }

    fn check_size(&self, job: &Job<'_>, subject: &str) -> Result {
        let Some(limit) = self.settings.max_instruction_limit else { return Ok(()) };
        match job.unlinked.iter().chain([&job.module]).map(|module| module.op_count()).sum::<usize>() {
            count if count > limit => {
                Err(Error::new(format_args!("{subject} {count} instructions, and --max-instruction-limit is {limit}")))
            }
            _ => Ok(()),
        }
    }
}

fn compare(before: &Outputs, after: &Outputs) -> Result {
    for ((name, old), (_, new)) in before.iter().zip(after) {
        if let Some(at) = old.iter().zip(new).position(|(old, new)| old != new) {
            return Err(Error::new(format_args!(
                "byte {at} of {name} was {:#04x}, and is now {:#04x}",
                old[at], new[at]
            )));
        }
    }
    Ok(())
}
