//! The corpus's kernels, each with one wait, barrier or piece of padding taken out, and what the static checks say.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde_json::Value;
use wavetank_analysis::{Analysis, Cover, Layout, Padding, Place, Program, is_barrier, is_wait};
use wavetank_isa::{Barrier, Inst, Target, assemble_line};
use wavetank_object::CodeObject;

/// What is taken out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Wait,
    Barrier,
    Nop,
    WaitAlu,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Wait, Self::Barrier, Self::Nop, Self::WaitAlu];

    fn of(inst: &Inst) -> Option<Self> {
        match inst.name() {
            "s_nop" | "v_nop" => Some(Self::Nop),
            "s_wait_alu" | "s_waitcnt_depctr" => Some(Self::WaitAlu),
            _ if is_barrier(inst) => Some(Self::Barrier),
            _ => is_wait(inst).then_some(Self::Wait),
        }
    }

    pub fn name(self) -> &'static str {
        ["wait", "barrier", "s_nop and v_nop", "s_wait_alu"][self as usize]
    }
}

/// What became of a mutant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    CaughtByCheck,
    CaughtByStrictCheck,
    CaughtByRun,
    Covered,
    NeverExecuted,
    Missed,
}

/// A verdict, and its grounds in words.
pub type Outcome = (Verdict, String);

/// One case of the corpus on one GPU.
pub struct Case {
    pub folder: PathBuf,
    pub target: Target,
    pub manifest: Value,
    pub image: Vec<u8>,
    program: Program,
    /// The rules of `wavetank check`, and those of `--strict`.
    rules: [Padding; 2],
    /// What to add to an address to get its offset in the file.
    file_offset: u64,
}

impl Case {
    /// The case in `folder`, if it has code for `target`.
    pub fn read(folder: &Path, target: Target) -> Result<Option<Self>> {
        let manifest: Value = serde_json::from_slice(&fs::read(folder.join("case.json"))?)?;
        let Some(name) = manifest["targets"][target.info().name]["kernel"].as_str() else { return Ok(None) };
        let image = fs::read(folder.join(format!("{target}.hsaco")))?;
        let object = CodeObject::parse(&image)?;
        let layout = Layout::of(object)?;
        let kernel = layout.kernels().iter().find(|kernel| kernel.name == name).context("a case lacks its kernel")?;
        let (index, program) = layout.kernel_program(kernel)?;
        let section = object
            .code_sections()?
            .into_iter()
            .find(|section| section.index == index)
            .context("section has no code")?;
        let file_offset =
            ((section.bytes.as_ptr().addr() - image.as_ptr().addr()) as u64).wrapping_sub(section.address);
        let rules = [layout.required_padding(), layout.cautious_padding()];
        Ok(Some(Self { folder: folder.to_owned(), target, manifest, image, program, rules, file_offset }))
    }

    /// Every mutant. Padding between functions lies on no path, and gives none.
    pub fn mutants(&self) -> impl Iterator<Item = Mutant<'_>> {
        let insts = self.program.graph.insts();
        insts.filter_map(|(place, inst)| Some(Mutant { case: self, place, kind: Kind::of(inst)? }))
    }

    fn has_one_wave(&self) -> bool {
        let sizes = self.manifest["targets"][self.target.info().name]["block"].as_array();
        let items = sizes.into_iter().flatten().filter_map(Value::as_u64).product::<u64>();
        self.program.graph.insts().next().is_some_and(|(_, inst)| items <= inst.wave().lanes().into())
    }

    fn describe(&self, place: Place) -> String {
        format!("`{}` at {:#x}", self.program.graph[place], self.program.address(place))
    }
}

pub struct Mutant<'a> {
    pub case: &'a Case,
    place: Place,
    pub kind: Kind,
}

impl Mutant<'_> {
    /// What is taken out.
    pub fn inst(&self) -> &Inst {
        &self.case.program.graph[self.place]
    }

    pub fn title(&self) -> String {
        let name = self.case.folder.file_name().unwrap_or_default().display();
        format!("{} {name} {}", self.case.target, self.case.describe(self.place))
    }

    fn assemble(&self, text: &str) -> Result<Inst> {
        Ok(assemble_line(self.case.target, self.case.program.graph[self.place].wave(), text)?)
    }

    /// The code object with `text` in the instruction's place. A workgroup's barrier in two parts loses its signal too.
    pub fn image_with(&self, text: &str) -> Result<Vec<u8>> {
        let Case { program, image, file_offset, .. } = self.case;
        let mut places = vec![self.place];
        if self.inst().name() == "s_barrier_wait" && self.inst().barrier_id() == Some(Barrier::WORKGROUP_ID) {
            let mut earlier = program
                .graph
                .insts()
                .take_while(|&(place, _)| place != self.place)
                .collect::<Vec<_>>()
                .into_iter()
                .rev();
            let signal = earlier.find(|(_, inst)| inst.name().starts_with("s_barrier_signal")).map(|(place, _)| place);
            places.push(signal.with_context(|| format!("{} has no signal before it", self.title()))?);
        }
        let mut image = image.clone();
        let word = self.assemble(text)?.encode();
        for place in places {
            let offset = program.address(place).wrapping_add(*file_offset) as usize;
            image[offset..offset + word.len()].copy_from_slice(&word);
        }
        Ok(image)
    }

    /// Only an `s_nop` goes altogether. The rest leave one behind, so that no mutant is caught for its spacing alone.
    fn program(&self) -> Result<Program> {
        let mut program = self.case.program.clone();
        match self.kind {
            Kind::Nop => program.remove(self.place),
            _ => program.graph.blocks[self.place.block].insts[self.place.index] = self.assemble("s_nop 0")?,
        }
        Ok(program)
    }

    /// The verdict of the static checks. A run may yet overturn a miss.
    pub fn judge(&self) -> Result<Outcome> {
        let program = self.program()?;
        let analysis = Analysis::new(&program.graph);
        if let Some(missing) = analysis.missing_waits().first() {
            return Ok((Verdict::CaughtByCheck, format!("missing wait for {}", missing.registers)));
        }
        let hazards = analysis.hazards(|rule| self.case.rules[1].includes(rule));
        if let Some(hazard) = hazards.iter().find(|hazard| self.case.rules[0].includes(hazard.rule)) {
            return Ok((Verdict::CaughtByCheck, hazard.rule.name.to_owned()));
        }
        for (rules, verdict) in self.case.rules.into_iter().zip([Verdict::CaughtByCheck, Verdict::CaughtByStrictCheck])
        {
            if let Some(overtaking) = analysis.overtakings(rules).first() {
                return Ok((verdict, overtaking.interlock.counter().to_owned()));
            }
        }
        if let Some(hazard) = hazards.first() {
            return Ok((Verdict::CaughtByStrictCheck, hazard.rule.name.to_owned()));
        }
        let is_workgroups = self.inst().barrier_id().is_none_or(|id| id == Barrier::WORKGROUP_ID);
        if self.kind == Kind::Barrier && is_workgroups && self.case.has_one_wave() {
            return Ok((Verdict::Covered, "as the workgroup has one wave".to_owned()));
        }
        let cover = Analysis::new(&self.case.program.graph).cover(self.place, |rule| self.case.rules[1].includes(rule));
        Ok(self.explain(cover.context("a mutant cannot be reached")?))
    }

    fn explain(&self, cover: Cover) -> Outcome {
        let list =
            |places: &[Place]| places.iter().map(|&place| self.case.describe(place)).collect::<Vec<_>>().join(", ");
        match cover {
            Cover::NothingInFlight { since } if since.is_empty() => {
                (Verdict::Missed, "nothing is issued that it could wait for".to_owned())
            }
            Cover::NothingInFlight { since } => (Verdict::Covered, format!("by the earlier {}", list(&since))),
            Cover::LaterWaits { at } => (Verdict::Covered, format!("by the later {}", list(&at))),
            Cover::Barriers { at } if at.is_empty() => (Verdict::Missed, "it separates no accesses".to_owned()),
            Cover::Barriers { at } => (Verdict::Covered, format!("by the neighbouring {}", list(&at))),
            Cover::Spacing { rule, first, ended_at } => {
                (Verdict::Covered, format!("{} after {} ends at {}", rule.name, list(&[first]), list(&ended_at)))
            }
            Cover::NoHazard => (Verdict::Missed, "no rule asks for it".to_owned()),
            Cover::Needed { by } => (Verdict::Missed, format!("{} needs it", list(&[by]))),
            Cover::OrdersMemory { operation, before } => {
                (Verdict::Missed, format!("it orders {} before {}", list(operation.as_slice()), list(&[before])))
            }
        }
    }
}
