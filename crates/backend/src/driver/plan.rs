//! The passes by name, and the order that the flags ask for.

use std::fmt::Write;

use super::{Allocator, Pass, Settings};
use crate::{Error, Result, error::suggestion, passes};

/// Stands for the pass of the chosen allocator.
const ALLOCATE: &str = "allocate";

/// The usual order, with the least `--optlevel` that runs each pass.
const ORDER: &[(&str, u8)] = &[
    ("link", 0),
    ("verify", 0),
    ("inline", 2),
    ("tidy-blocks", 0),
    ("place-lds", 0),
    ("strip-waits", 0),
    ("strip-padding", 0),
    ("split-pairs", 0),
    ("rename-registers", 0),
    ("propagate-constants", 2),
    ("unroll", 2),
    ("tidy-blocks", 2),
    ("propagate-constants", 2),
    ("number-values", 2),
    ("peephole", 2),
    ("merge-loads", 2),
    ("remove-copies", 2),
    ("dead-code", 2),
    ("rename-registers", 2),
    ("legalise-operands", 0),
    ("avoid-errata", 0),
    ("schedule", 2),
    ("order-memory", 0),
    (ALLOCATE, 0),
    ("check-allocation", 0),
    ("assign-registers", 0),
    ("schedule-late", 2),
    ("make-pairs", 2),
    ("mend-errata", 0),
    ("insert-waits", 0),
    ("drop-redundant-waits", 0),
    ("set-high-bits", 0),
    ("pad-hazards", 0),
    ("far-branches", 0),
    ("set-resources", 0),
    ("check-resources", 0),
    ("codegen", 0),
    ("package", 0),
];

/// Every pass that a name can stand for.
pub struct Registry(Vec<Pass>);

impl Default for Registry {
    /// The back end's own passes.
    fn default() -> Self {
        Self(passes::standard())
    }
}

impl Registry {
    /// Adds a pass from outside, in place of any that has its name.
    pub fn add(&mut self, pass: Pass) {
        self.0.retain(|known| known.name != pass.name);
        self.0.push(pass);
    }

    /// The passes, in the order in which they were added.
    pub fn passes(&self) -> &[Pass] {
        &self.0
    }

    /// The pass called `name`.
    pub fn find(&self, name: &str) -> Result<&Pass> {
        self.0.iter().find(|pass| pass.name == name).ok_or_else(|| {
            let near = suggestion(name, self.0.iter().map(|pass| pass.name));
            Error::new(format_args!(
                "there is no pass `{name}`{}",
                if near.is_empty() { "; --list-passes lists them" } else { &near }
            ))
        })
    }

    /// A table of the passes, by group.
    pub fn listing(&self) -> String {
        let mut passes: Vec<&Pass> = self.0.iter().collect();
        passes.sort_by_key(|pass| pass.group);
        let mut text = String::new();
        for group in passes.chunk_by(|a, b| a.group == b.group) {
            text += &format!("{:?}\n", group[0].group).replace("CodeG", "Code g");
            group.iter().for_each(|pass| _ = writeln!(text, "  {:22}{}", pass.name, pass.summary));
        }
        text
    }

    /// The passes that `settings` ask for, in order. With `makes_object`, the order ends in a code object.
    pub fn plan(&self, settings: &Settings, makes_object: bool) -> Result<Vec<&Pass>> {
        let allocate = match settings.allocator {
            _ if settings.smt_allocation.is_some() => "allocate-smt",
            Allocator::Coloring => "allocate-coloring",
            Allocator::Lsa => "allocate-lsa",
        };
        let usual =
            ORDER.iter().filter(|&&(name, level)| level <= settings.optlevel && (makes_object || name != "package"));
        let mut names: Vec<&str> = match &settings.pass[..] {
            [] => usual.map(|&(name, _)| if name == ALLOCATE { allocate } else { name }).collect(),
            given => given.iter().map(String::as_str).collect(),
        };
        let reports_engines = !settings.engine_stream.is_empty()
            && !settings.add_pass.iter().chain(&settings.pass).any(|name| name == "engine-report");
        for last in ["codegen", "package"].into_iter().filter(|_| makes_object) {
            if !names.contains(&last) {
                names.push(last);
            }
        }
        let mut order = names
            .into_iter()
            .map(|name| self.find(name).map_err(|error| error.within("--pass")))
            .collect::<Result<Vec<_>>>()?;
        for name in settings.add_pass.iter().map(String::as_str).chain(reports_engines.then_some("engine-report")) {
            let pass = self.find(name).map_err(|error| error.within("--add-pass"))?;
            let position = |name| order.iter().position(|pass| pass.name == name);
            order.insert(
                position(pass.place).or(position("codegen").filter(|_| pass.place != "package")).unwrap_or(order.len()),
                pass,
            );
        }
        for name in &settings.skip_pass {
            self.find(name).map_err(|error| error.within("--skip-pass"))?;
            order.retain(|pass| pass.name != name);
        }
        let position = |order: &[&Pass], flag: &str, name: &str| {
            self.find(name).map_err(|error| error.within(flag))?;
            order.iter().position(|pass| pass.name == name).ok_or_else(|| {
                Error::new(format_args!("{flag}: `{name}` is not among the passes that run; --dry-run prints them"))
            })
        };
        if let Some(name) = &settings.start_pass {
            order.drain(..position(&order, "--start-pass", name)?);
        }
        let watched = [
            ("--print-before", &settings.print_before[..]),
            ("--print-after", &settings.print_after),
            ("--enable-checker-after", &settings.enable_checker_after),
            ("--memory-analysis-after", &settings.memory_analysis_after),
            ("--debug-after", settings.debug_after.as_slice()),
            ("--bugpoint-throw-after", settings.bugpoint_throw_after.as_slice()),
        ];
        for (flag, names) in watched {
            let mut names = names.iter().filter(|&name| (flag, name.as_str()) != ("--enable-checker-after", "all"));
            names.try_for_each(|name| position(&order, flag, name).map(drop))?;
        }
        Ok(order)
    }
}
