//! The checks that need no launch: hazards, waits, legality, errata, and descriptors against their code.

mod describe;

use std::{collections::HashSet, mem::discriminant};

use wavetank_analysis::{Analysis, Gap, Layout, Mismatch, Padding, Program, RegisterUse, illegalities};
use wavetank_isa::Invalid;
use wavetank_object::{CodeObject, Error, KernelDescriptor, KernelInfo, demangle};

use self::describe::Describer;
use crate::{Check, Checks, Finding};

const UNLINKED: &str = "calls are not followed, since the object is not linked; each function is checked alone";

/// What came of checking some code.
#[derive(Debug, Default)]
pub struct Checked {
    /// In the order of their checks, with repeats of a site not yet merged.
    pub findings: Vec<Finding>,
    /// A sentence for each reason why some of a kernel's paths could not be followed.
    pub unfollowed: Vec<String>,
    /// How many kernels were checked.
    pub kernels: usize,
    /// How many functions that no kernel calls were checked.
    pub functions: usize,
    /// How many instructions were looked at. A function's count once for each kernel that calls it.
    pub instructions: usize,
}

/// The places at which paths were lost for one kind of reason.
struct LostPaths<'a> {
    reason: &'a Gap,
    places: Vec<u64>,
}

/// A code object that is ready to be checked. Making one reads its symbols, and none of its code.
pub struct Checker<'a> {
    layout: Layout<'a>,
    checks: Checks,
    padding: Padding,
}

impl<'a> Checker<'a> {
    /// Prepares those of `checks` that need no launch.
    pub fn new(object: CodeObject<'a>, checks: Checks) -> Result<Self, Error> {
        let layout = Layout::of(object)?;
        let padding = layout.required_padding();
        Ok(Self { layout, checks, padding })
    }

    /// Also applies the hazard rules and the errata that are only precautions.
    pub fn strict(self) -> Self {
        Self { padding: self.layout.cautious_padding(), ..self }
    }

    /// Checks one kernel, and all that it can call. The work is in proportion to that code, not to the object.
    pub fn kernel(&self, kernel: &KernelInfo) -> Result<Checked, Error> {
        let mut checked = Checked::default();
        self.add_kernel(kernel, &mut checked)?;
        Ok(checked)
    }

    /// Checks every kernel, and every function that none of them calls.
    pub fn all(&self) -> Result<Checked, Error> {
        let mut checked = Checked::default();
        let mut called = HashSet::new();
        for kernel in self.layout.kernels() {
            called.extend(self.add_kernel(kernel, &mut checked)?);
        }
        for function in self.layout.functions() {
            if called.insert((function.section, function.address)) {
                let program = self.layout.function_program(function);
                let name = demangle(&function.name);
                self.add_code(&Describer::new(&self.layout, function.section, &name, &program), None, &mut checked);
                called.extend(block_starts(function.section, &program));
                checked.functions += 1;
            }
        }
        Ok(checked)
    }

    /// Returns where the blocks of its code start.
    fn add_kernel(&self, kernel: &KernelInfo, checked: &mut Checked) -> Result<Vec<(usize, u64)>, Error> {
        let (section, program) = self.layout.kernel_program(kernel)?;
        let name = demangle(&kernel.name);
        let describer = Describer::new(&self.layout, section, &name, &program);
        self.add_code(&describer, Some(&kernel.descriptor), checked);
        if self.checks.has(Check::Legality) {
            // A function that a pointer might lead to may be meant for another kernel, with more registers.
            let used = RegisterUse::of(program.graph.insts().filter(|(place, _)| program.is_certain[place.block]));
            let mismatches = used.mismatches(self.layout.target(), &kernel.descriptor);
            checked.findings.extend(mismatches.iter().map(|(mismatch, at)| describer.mismatch(mismatch, *at)));
            if let Some(mismatch) = program.entry.and_then(Mismatch::of_entry) {
                checked
                    .findings
                    .push(describer.mismatch(&mismatch, program.entry.and_then(|entry| program.place(entry))));
            }
        }
        checked.kernels += 1;
        Ok(block_starts(section, &program).collect())
    }

    fn add_code(&self, describer: &Describer<'_>, descriptor: Option<&KernelDescriptor>, checked: &mut Checked) {
        let program = describer.program;
        let findings = &mut checked.findings;
        checked.instructions += program.addresses.iter().map(Vec::len).sum::<usize>();
        let mut lost = Vec::<LostPaths>::new();
        for (address, gap) in &program.gaps {
            if is_fault(gap) && self.checks.has(Check::Legality) {
                findings.push(describer.broken_path(*address, gap));
            } else if *gap != Gap::UnknownJump || self.layout.is_linked() {
                match lost.iter_mut().find(|paths| discriminant(paths.reason) == discriminant(gap)) {
                    Some(paths) => paths.places.push(*address),
                    None => lost.push(LostPaths { reason: gap, places: vec![*address] }),
                }
            } else if !checked.unfollowed.iter().any(|known| known == UNLINKED) {
                checked.unfollowed.push(UNLINKED.to_owned());
            }
        }
        checked.unfollowed.extend(lost.iter().map(|paths| describer.unfollowed(&paths.places, paths.reason)));
        if self.checks.has(Check::Legality) {
            for (place, inst) in program.graph.insts() {
                findings.extend(illegalities(inst).iter().map(|illegal| describer.illegal(illegal, place)));
            }
            for (erratum, place) in program.errata(descriptor) {
                if self.padding.precautions || !erratum.is_precaution() {
                    findings.push(describer.erratum(erratum, place));
                }
            }
        }
        if !self.checks.has(Check::Waits) && !self.checks.has(Check::Hazards) {
            return;
        }
        let analysis = Analysis::new(&program.graph);
        if self.checks.has(Check::Waits) {
            findings.extend(analysis.missing_waits().iter().map(|missing| describer.missing_wait(missing)));
        }
        if self.checks.has(Check::Hazards) {
            let hazards = analysis.hazards(|rule| self.padding.includes(rule));
            findings.extend(hazards.iter().map(|hazard| describer.hazard(hazard)));
            findings.extend(analysis.overtakings(self.padding).iter().map(|it| describer.overtaking(it)));
        }
    }
}

fn block_starts(section: usize, program: &Program) -> impl Iterator<Item = (usize, u64)> {
    program.addresses.iter().map(move |addresses| (section, addresses[0]))
}

/// Whether the code is at fault for `gap`, and not the checker.
fn is_fault(gap: &Gap) -> bool {
    match gap {
        Gap::Undecodable(error) => !matches!(error.cause, Invalid::Unsupported(_)),
        Gap::LeavesCode(_) => true,
        // LLVM leaves a function open where its source says that no path comes.
        Gap::LeavesFunction | Gap::UnknownJump => false,
    }
}
