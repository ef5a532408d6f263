//! Measures a table.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
    iter,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
};

use anyhow::{Context, Result, bail, ensure};

use crate::{
    catalogue::Catalogue,
    compile::{Blame, Driver, Failure, scratch_with},
    data::{PREFIX, matches, rows},
    ir::{self, Declaration},
    machine_code::Decoded,
    table::{Cell, FORMAT, Method, Status, Table},
    toolchain::{Toolchain, Tools},
    triton,
};

/// What LLVM knows of a declaration.
struct Known {
    /// With the immediates that it has.
    declaration: Declaration,
    /// LLVM's name for it.
    resolved: Option<String>,
}

/// The instructions of a kernel that calls nothing, or why the target cannot be probed.
type Scaffold = Result<Option<BTreeSet<String>>, Failure>;

/// What reads a module and prints it again.
enum Echo<'a> {
    Opt(PathBuf),
    /// Triton, with this Python, which can print the module between its passes.
    Triton(&'a Path),
}

struct Sweep<'a> {
    driver: Driver<'a>,
    echo: Echo<'a>,
    method: &'a Method,
}

/// Whether the fault may lie with a busy host, so that it deserves a second try alone.
fn is_unsettled<T>(outcome: &Result<T, Failure>) -> bool {
    use Blame::{ArchAbsent, NameAbsent, TargetUnsupported};
    outcome.as_ref().is_err_and(|failure| !matches!(failure.blame, ArchAbsent | NameAbsent | TargetUnsupported))
}

/// Maps `items` in parallel, and then the unsettled ones again, one at a time.
fn measure<T: Sync, R: Send>(
    what: &str,
    items: &[T],
    work: impl Fn(&T) -> Result<R, Failure> + Sync,
) -> Vec<Result<R, Failure>> {
    let done = AtomicUsize::new(0);
    let mut outcomes = wavetank_system::parallel_map(items, |item| {
        let outcome = work(item);
        let done = done.fetch_add(1, Ordering::Relaxed) + 1;
        if done.is_multiple_of(100) || done == items.len() {
            let _ = writeln!(io::stderr(), "probe: {done} of {} {what}", items.len());
        }
        outcome
    });
    let again: Vec<usize> = (0..items.len()).filter(|&index| is_unsettled(&outcomes[index])).collect();
    if !again.is_empty() {
        let _ = writeln!(io::stderr(), "probe: trying {} again, one at a time", again.len());
    }
    for index in again {
        outcomes[index] = work(&items[index]);
    }
    outcomes
}

impl Sweep<'_> {
    /// LLVM gives its attributes to a name that it knows, and removes the declaration of one that it upgrades.
    fn look_up(&self, declared: &Declaration) -> Result<Known, Failure> {
        let scratch = scratch_with(&format!("{declared}\n"))?;
        let echo = match &self.echo {
            Echo::Opt(opt) => self.driver.run(opt, scratch.path(), "-S probe.ll -o -")?,
            Echo::Triton(python) => {
                let mut command = triton::command(python, scratch.path(), Some(triton::any_target()));
                command.env("LLVM_IR_ENABLE_DUMP", "1");
                self.driver.judge(command)?
            }
        };
        let Some(line) = echo.lines().find(|line| line.starts_with("declare ")) else {
            return if echo.contains("source_filename") {
                Ok(Known { declaration: declared.clone(), resolved: None })
            } else {
                Err(Failure { blame: Blame::ProbeError, evidence: "opt printed no module".into() })
            };
        };
        if !line.contains(") #") {
            return Err(Failure { blame: Blame::NameAbsent, evidence: "opt does not know the name".into() });
        }
        let theirs = ir::declarations(line)?.pop().context("opt printed no intrinsic")?;
        let mut known = declared.clone();
        if theirs.parameters.len() == known.parameters.len() {
            for (ours, theirs) in iter::zip(&mut known.parameters, &theirs.parameters) {
                ours.immediate = theirs.immediate;
            }
        }
        Ok(Known { declaration: known, resolved: Some(theirs.name).filter(|name| *name != declared.name) })
    }

    /// The sets of literals to try, in order.
    fn candidates(&self, declaration: &Declaration, all: bool) -> Vec<Vec<Option<u64>>> {
        let short = declaration.name.strip_prefix(PREFIX).unwrap_or_default();
        let hints = rows(include_str!("../data/immediates.txt")).filter(|(pattern, _)| !all && matches(pattern, short));
        let hinted = hints
            .flat_map(|(_, values)| values.split(' '))
            .map(|list| declaration.literals(all, list.split(',').flat_map(str::parse)));
        let uniform = self.method.immediates.iter().map(|&value| declaration.literals(all, iter::repeat(value)));
        let mut seen = BTreeSet::new();
        hinted.chain(uniform).filter(|literals| seen.insert(literals.clone())).collect()
    }

    /// Tries each set of literals until one links.
    fn search(
        &self,
        declaration: &Declaration,
        target: &str,
        all: bool,
    ) -> Result<(Vec<u64>, Option<Decoded>), Failure> {
        let mut verdict: Option<Failure> = None;
        let can_add_literals = !all && self.candidates(declaration, true) != self.candidates(declaration, false);
        for literals in self.candidates(declaration, all) {
            let mut failure = match self.driver.build(&declaration.probe(&literals), target) {
                Ok(decoded) => return Ok((literals.into_iter().flatten().collect(), decoded)),
                Err(failure) => failure,
            };
            failure.blame = match failure.blame {
                Blame::Immediate | Blame::Legalisation if can_add_literals => {
                    return self.search(declaration, target, true);
                }
                Blame::Immediate => Blame::ProbeError,
                Blame::Legalisation => Blame::ArchAbsent,
                other => other,
            };
            match (verdict.as_ref().map(|earlier| earlier.blame), failure.blame) {
                (None, Blame::ProbeError) | (None | Some(Blame::ProbeError), Blame::ArchAbsent) => {
                    verdict = Some(failure)
                }
                // A value that we guessed may make no sense, and that does not undo an answer.
                (Some(_), Blame::ArchAbsent | Blame::ProbeError) | (Some(Blame::ArchAbsent), Blame::Crash) => {}
                _ => return Err(failure),
            }
        }
        Err(verdict.context("the method has no immediates")?)
    }

    fn cell(
        &self,
        Known { declaration, resolved }: &Known,
        target: &str,
        scaffold: &Option<BTreeSet<String>>,
    ) -> Result<Cell, Failure> {
        let (immediates, decoded) = self.search(declaration, target, false)?;
        let mut cell = Cell { immediates, resolved_as: resolved.clone(), ..Cell::new(Status::Ok, None) };
        match decoded.zip(scaffold.as_ref()) {
            Some((Decoded { illegal: Some(why), .. }, _)) => {
                cell.status = Status::IllegalEncoding;
                cell.evidence = Some(why);
            }
            Some((Decoded { instructions, has_refused, .. }, scaffold)) => {
                cell.emulated = Some(!has_refused);
                cell.instructions = Some(instructions.difference(scaffold).cloned().collect());
            }
            None => {}
        }
        Ok(cell)
    }

    fn scaffold(&self, target: &str) -> Scaffold {
        let decoded = self.driver.build(&ir::scaffold(), target).map_err(|failure| match failure.blame {
            // It calls nothing, so this says nothing about any intrinsic.
            Blame::ArchAbsent | Blame::NameAbsent => Failure { blame: Blame::ProbeError, ..failure },
            _ => failure,
        })?;
        // An LLVM that is older than the GPU can emit words that it came to lack. None of its code is then decoded.
        Ok(decoded.filter(|decoded| decoded.illegal.is_none()).map(|decoded| decoded.instructions))
    }
}

fn failed_cell(Failure { blame, evidence }: Failure) -> Cell {
    let status = match blame {
        Blame::ArchAbsent => Status::ArchAbsent,
        Blame::NameAbsent => Status::NameAbsent,
        Blame::TargetUnsupported => Status::TargetUnsupported,
        Blame::Crash => Status::ToolchainCrash,
        Blame::Timeout => Status::ToolchainTimeout,
        Blame::Immediate | Blame::Legalisation | Blame::Killed | Blame::Host | Blame::ProbeError => Status::ProbeError,
    };
    Cell::new(status, Some(evidence))
}

/// The result may hold `probe_error` cells, which [`refuse_errors`] turns into an error.
pub fn sweep(tools: &Toolchain, catalogue: &Catalogue, targets: &[String], method: &Method) -> Result<Table> {
    ensure!(!targets.is_empty(), "there are no targets");
    const NEED: &str = "without opt, a made-up name cannot be told from a missing feature";
    let echo = match &tools.tools {
        Tools::Clang { .. } => Echo::Opt(tools.beside("opt").context(NEED)?),
        Tools::Triton { python } => Echo::Triton(python),
    };
    let sweep = Sweep { driver: Driver::new(tools, method)?, echo, method };
    let names = measure("names", &catalogue.declarations, |declared| sweep.look_up(declared));
    let scaffolds = measure("targets", targets, |target| sweep.scaffold(target));
    let mut keys = BTreeMap::<String, BTreeMap<String, Cell>>::new();
    let mut record = |name: &str, target: &str, cell| keys.entry(name.into()).or_default().insert(target.into(), cell);
    let mut jobs = Vec::new();
    for (declared, known) in iter::zip(&catalogue.declarations, &names) {
        for (target, scaffold) in iter::zip(targets, &scaffolds) {
            match (known, scaffold) {
                (Ok(known), Ok(scaffold)) => jobs.push((known, target, scaffold)),
                (Err(failure), _) | (_, Err(failure)) => {
                    drop(record(&declared.name, target, failed_cell(failure.clone())))
                }
            }
        }
    }
    let cells = measure("cells", &jobs, |(known, target, scaffold)| sweep.cell(known, target, scaffold));
    for ((known, target, _), cell) in iter::zip(jobs, cells) {
        record(&known.declaration.name, target, cell.unwrap_or_else(failed_cell));
    }
    Ok(Table {
        format: FORMAT,
        compiler: tools.compiler.clone(),
        method: method.clone(),
        targets: targets.to_vec(),
        complete: !catalogue.overloaded.is_empty(),
        overloaded: catalogue.overloaded.clone(),
        left_out: catalogue.left_out.clone(),
        declarations: catalogue
            .declarations
            .iter()
            .map(|declared| (declared.name.clone(), declared.to_string()))
            .collect(),
        keys,
    })
}

pub fn refuse_errors(table: &Table) -> Result<()> {
    let cells =
        table.keys.iter().flat_map(|(name, cells)| cells.iter().map(move |(target, cell)| (name, target, cell)));
    let errors: Vec<String> = cells
        .filter(|(_, _, cell)| cell.status == Status::ProbeError)
        .map(|(name, target, cell)| format!("  {name} on {target}: {}", cell.evidence.as_deref().unwrap_or_default()))
        .collect();
    if !errors.is_empty() {
        bail!(
            "probe_error, which says nothing about the GPU, in {} of the cells:\n{}",
            errors.len(),
            errors.join("\n")
        );
    }
    Ok(())
}
