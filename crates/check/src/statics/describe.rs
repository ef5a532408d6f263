//! The words of each static finding.

use wavetank_analysis::{Gap, Hazard, Illegal, Layout, Mismatch, MissingWait, Overtaking, Place, Program};
use wavetank_isa::{
    Erratum, Inst,
    hazard::{Cure, Interlock, Standing, UNBOUNDED},
};

use crate::{Finding, Kind, Located, Source};

/// Describes what is found in one kernel's code.
pub(super) struct Describer<'a> {
    layout: &'a Layout<'a>,
    section: usize,
    kernel: &'a str,
    pub program: &'a Program,
}

fn counted(count: u8, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn remark(standing: Standing) -> &'static str {
    match standing {
        Standing::Required => "",
        Standing::UnderXnack => ", with XNACK on",
        Standing::Precaution => ", a precaution",
    }
}

/// What goes wrong, and what to do about it.
fn words_for(erratum: Erratum) -> (&'static str, &'static str) {
    match erratum {
        Erratum::MadOverlap => {
            ("a 64-bit multiply-add can overwrite a factor before it reads it", "give the result registers of its own")
        }
        Erratum::TrapFallsThrough => (
            "s_trap 2 can do nothing, and no code after this one halts the wave",
            "after it, interrupt the queue and loop on s_sethalt, as `wavetank compile --rework` does",
        ),
        Erratum::ScratchCarry => (
            "a scratch access goes astray if the low bits of its vector and scalar addresses carry, as these can",
            "add the scalar address and the offset to the vector address first",
        ),
        Erratum::FewInputSgprs => (
            "a wave32 must start with at least 16 user and system SGPRs, or they can hold wrong values",
            "raise .amdhsa_user_sgpr_count, and read the workgroup's ids after that many registers",
        ),
        Erratum::ShiftCountLast => (
            "a 64-bit shift misreads a count that is in the wave's last register",
            "move the count to another register, or raise .amdhsa_next_free_vgpr",
        ),
        Erratum::PlainFp8Conversion => {
            ("the plain form of this conversion is unreliable", "use its SDWA form, with src0_sel:BYTE_0")
        }
        Erratum::NegativeScratchOffset => (
            "a scratch access with a scalar address faults if its offset is negative",
            "add the offset to the address first",
        ),
        Erratum::EarlySystemStore => (
            "a store at system scope must not start while earlier accesses are unfinished",
            "put s_wait_loadcnt 0, s_wait_storecnt 0 and s_wait_kmcnt 0 before it",
        ),
        Erratum::StaleVccz => (
            "this branch reads VCCZ, which a write to half of VCC has not updated",
            "put `s_mov_b64 vcc, vcc` before the branch",
        ),
        Erratum::UniformF16Constant => {
            ("this instruction misreads an inline constant", "put the constant in a scalar register")
        }
    }
}

impl<'a> Describer<'a> {
    pub fn new(layout: &'a Layout<'a>, section: usize, kernel: &'a str, program: &'a Program) -> Self {
        Self { layout, section, kernel, program }
    }

    fn locate_address(&self, role: &str, address: u64, text: String) -> Located {
        let symbol = self.layout.name(self.section, address);
        let source = self.layout.source(address).into_iter().map(Source::from).collect();
        Located { role: role.to_owned(), text, symbol, source, ..Located::default() }
    }

    fn locate(&self, role: &str, place: Place) -> Located {
        self.locate_address(role, self.program.address(place), self.program.graph[place].to_string())
    }

    fn finding(&self, kind: Kind, message: String, fix: &str, instructions: Vec<Located>) -> Finding {
        Finding { instructions, ..Finding::new(kind, self.kernel, message, fix) }
    }

    pub fn hazard(&self, hazard: &Hazard) -> Finding {
        let Hazard { rule, first, second, registers, needed, missing } = *hazard;
        let graph = &self.program.graph;
        let gap = match rule.cure {
            Cure::WaitStates => format!("{}, and has {}", counted(needed, "wait state"), needed - missing),
            Cure::Drain(counter) if needed == UNBOUNDED => format!("a wait for {}", counter.name()),
            Cure::Drain(counter) => format!("a wait for {}, or more vector instructions", counter.name()),
            Cure::VectorNop if needed > 1 => {
                format!("{needed} other vector instructions, and has {}", needed - missing)
            }
            Cure::VectorNop | Cure::VectorMove => "another vector instruction".to_owned(),
        };
        let shared = if registers.is_empty() { String::new() } else { format!(" of {registers}") };
        let standing = remark(rule.standing);
        let earlier = graph[first].name();
        let later = graph[second].name();
        let message = format!("after {earlier}{shared}, {later} needs {gap} (rule {}{standing})", rule.name);
        let cure = Cure::instructions(&[(rule.cure, missing)], &graph[second]);
        let words = |same: &[Inst]| match same {
            [inst] => format!("`{inst}`"),
            _ => format!("{} times `{}`", same.len(), same[0]),
        };
        let cure: Vec<_> = cure.chunk_by(Inst::eq).map(words).collect();
        let instructions = vec![self.locate("too soon", second), self.locate("after", first)];
        self.finding(Kind::Hazard, message, &format!("put {} before the {later}", cure.join(" and ")), instructions)
    }

    pub fn overtaking(&self, overtaking: &Overtaking) -> Finding {
        let Overtaking { interlock, first, second, registers, count, standing } = *overtaking;
        let earlier = self.program.graph[first].name();
        let later = self.program.graph[second].name();
        let danger = match interlock {
            Interlock::VectorResult => {
                format!("under expert scheduling, {later} can use {registers} before {earlier} writes it")
            }
            Interlock::MemorySource => {
                format!("under expert scheduling, {later} can overwrite {registers} before {earlier} reads it")
            }
            Interlock::Translation => {
                format!("{later} overwrites {registers}, which {earlier} needs if it is replayed")
            }
        };
        let message = format!("{danger} (rule {}{})", interlock.counter(), remark(standing));
        let fix = format!("put `{}` before the {later}", interlock.wait_text(count));
        self.finding(Kind::Hazard, message, &fix, vec![self.locate("too soon", second), self.locate("after", first)])
    }

    pub fn missing_wait(&self, missing: &MissingWait) -> Finding {
        let MissingWait { at, operation, registers, is_read, counter, count } = *missing;
        let graph = &self.program.graph;
        let (role, verb) = if is_read { ("read", "read") } else { ("write", "overwritten") };
        let owner = operation.map_or("a caller's load", |operation| graph[operation].name());
        let message = format!("{registers} is {verb} while {owner} may still be going to write it");
        let fix = format!("put `{}` before the {role}", counter.wait_text(self.layout.target(), count));
        let places = [Some((role, at)), operation.map(|operation| ("unfinished", operation))];
        let instructions = places.into_iter().flatten().map(|(role, place)| self.locate(role, place)).collect();
        self.finding(Kind::MissingWait, message, &fix, instructions)
    }

    pub fn illegal(&self, illegal: &Illegal, place: Place) -> Finding {
        let message = format!("{} is illegal: {illegal} (rule {})", self.program.graph[place].name(), illegal.rule());
        self.finding(Kind::IllegalInstruction, message, illegal.fix(), vec![self.locate("instruction", place)])
    }

    pub fn erratum(&self, erratum: Erratum, place: Place) -> Finding {
        let (fault, fix) = words_for(erratum);
        let standing = if erratum.is_precaution() { ", a precaution" } else { "" };
        let message = format!("on {}, {fault} (rule {}{standing})", self.layout.target(), erratum.name());
        self.finding(Kind::Erratum, message, fix, vec![self.locate("instruction", place)])
    }

    pub fn mismatch(&self, mismatch: &Mismatch, place: Option<Place>) -> Finding {
        let instructions = place.map(|place| self.locate("use", place)).into_iter().collect();
        self.finding(Kind::Descriptor, format!("{mismatch} (rule {})", mismatch.rule()), mismatch.fix(), instructions)
    }

    pub fn broken_path(&self, address: u64, gap: &Gap) -> Finding {
        let (instruction, fix) = match self.program.place(address) {
            Some(place) => (self.locate("last", place), "end the path with s_endpgm, or mend the branch"),
            None => (
                self.locate_address("word", address, "(no instruction)".to_owned()),
                "assemble the code for this GPU, and keep data off its paths",
            ),
        };
        self.finding(Kind::IllegalInstruction, gap.to_string(), fix, vec![instruction])
    }

    /// `places` is not empty.
    pub fn unfollowed(&self, places: &[u64], gap: &Gap) -> String {
        let first = self.layout.name(self.section, places[0]);
        match places.len() {
            1 => format!("a path is not followed from {first}: {gap}"),
            count => format!("{count} paths are not followed, the first from {first}: {gap}"),
        }
    }
}
