//! Measures one instruction, by changing its specimen a field or a bit at a time and seeing what LLVM prints.

use std::collections::BTreeMap;

use wavetank_isa::{
    Encoding, Field,
    layout::{self, Bits, Coding, Family, Immediate, LITERAL, LITERAL64, Modifier, NULL, Slot, Syntax, VECTOR},
};

use super::{
    discover::{Specimen, other_half},
    probe::{self, Listing, Oracle, Pending, register},
};

pub struct Operand {
    pub slot: &'static Slot,
    /// A letter for each kind of value that it accepts.
    pub kinds: String,
    pub dwords: u16,
    pub flags: Vec<&'static str>,
}

/// Something that is printed among the operands.
pub enum Position {
    Operand(Operand),
    Immediate(&'static Modifier),
}

pub struct Measured {
    pub positions: Vec<Position>,
    /// Each with the number of entries in its list.
    pub modifiers: Vec<(&'static Modifier, u8)>,
    pub fixed: u128,
    pub ignored: u128,
    pub ones: u128,
    /// Fixed bits that LLVM prints in a way that the format does not describe.
    pub unexplained: u128,
}

/// The listings, where valid, with one bit of the specimen flipped.
type Flips<'a> = BTreeMap<u128, Option<&'a Listing>>;

struct Probe<'a> {
    oracle: &'a Oracle,
    word: u128,
    base: &'a Listing,
}

fn single_bits(mask: u128) -> impl Iterator<Item = u128> + Clone {
    (0..128).map(|bit| 1 << bit).filter(move |bit| mask & bit != 0)
}

/// Runs every step, so that all their questions go into one batch.
fn all<T>(steps: impl Iterator<Item = Result<T, Pending>>) -> Result<Vec<T>, Pending> {
    steps.collect::<Vec<_>>().into_iter().collect()
}

/// DPP's controls, which every instruction of a DPP format has in full.
fn is_permutation(modifier: &Modifier) -> bool {
    matches!(modifier.syntax, Syntax::DppCtrl | Syntax::Mask | Syntax::Dpp8 | Syntax::Dpp8Fetch)
}

impl<'a> Probe<'a> {
    /// The listings of `words`, where they are still this instruction.
    fn ask(&self, words: impl IntoIterator<Item = u128>) -> Result<Vec<Option<&'a Listing>>, Pending> {
        let answers = self.oracle.ask(words)?.into_iter();
        Ok(answers.map(|answer| answer.filter(|listing| listing.mnemonic == self.base.mnemonic)).collect())
    }

    /// The printed operand that moves by eight registers when `slot` does.
    fn position_of(&self, slot: &Slot) -> Result<Option<usize>, Pending> {
        let Some(code) = slot.get(self.word).filter(|_| slot.bits.width() > 0) else { return Ok(None) };
        let off = if let Coding::Optional(off) = slot.coding { off } else { code + 8 };
        let [Some(moved), off] = self.ask([code + 8, off].map(|code| slot.put(self.word, code)))?[..] else {
            return Ok(None);
        };
        let position = moved.operands.iter().zip(&self.base.operands).position(|(after, before)| {
            let is_moved = |(file, first, _)| (file == 's') == (code < VECTOR) && first == (code + 8) % VECTOR;
            after != before && register(after).is_some_and(is_moved)
        });
        // A slot whose absence is printed as `null` has a plain twin, except in a tensor's descriptor.
        let off = off.filter(|_| self.oracle.format.encoding != Encoding::Tensor);
        Ok(position.filter(|&at| off.is_none_or(|off| off.operands.get(at).is_none_or(|text| text != "null"))))
    }

    fn operand(&self, slot: &'static Slot, at: usize) -> Result<Position, Pending> {
        let text = &self.base.operands[at];
        let dwords = register(text).map_or(1, |register| register.2);
        let is_gfx9 = layout::family(self.oracle.machine.target) == Family::Gfx9;
        let is_gfx125 = layout::family(self.oracle.machine.target) == Family::Gfx125;
        let aligns_vectors = is_gfx9 || is_gfx125;
        let candidates = [
            ('v', VECTOR + 8 + u16::from(matches!(slot.coding, Coding::OppositeOf(_))), true),
            ('u', VECTOR + 1, dwords > 1 && aligns_vectors),
            ('s', 8, true),
            ('m', if is_gfx9 { 124 } else { 125 }, dwords == 1),
            ('e', 126, dwords <= 2),
            ('h', 127, dwords == 1),
            ('n', NULL, !is_gfx9),
            ('x', 253, dwords <= 2),
            ('i', 129, true),
            ('l', LITERAL, self.oracle.format.literal),
            ('w', LITERAL64, is_gfx125 && self.oracle.format.literal && self.oracle.format.dwords == 1),
        ];
        let fits = |code| slot.get(slot.put(self.word, code)) == Some(code);
        let candidates: Vec<_> = candidates.into_iter().filter(|&(_, code, apt)| apt && fits(code)).collect();
        let answers = self.ask(candidates.iter().map(|candidate| slot.put(self.word, candidate.1)))?;
        let (mut kinds, mut flags) = (String::new(), Vec::new());
        for (&(kind, ..), answer) in candidates.iter().zip(answers) {
            match (kind, answer.and_then(|listing| listing.operands.get(at))) {
                ('v', Some(text)) => {
                    kinds += &text[..1];
                    flags.extend(text.ends_with(".l").then_some("half"));
                }
                ('u', None) => flags.push("even"),
                ('u', Some(_)) | (_, None) => {}
                ('i', Some(text)) if text != "1" => {}
                (_, Some(_)) => kinds.push(kind),
            }
        }
        flags.extend(self.notation(slot, at, &kinds)?);
        // These are one register wide in the specimen, but can be two.
        if aligns_vectors && matches!(slot.coding, Coding::Counted(_) | Coding::GlobalAddress) && dwords == 1 {
            flags.push("even");
        }
        Ok(Position::Operand(Operand { slot, kinds, dwords, flags }))
    }

    /// The flag for how the constants of the operand at `at` are printed, unless that is as 32-bit values.
    fn notation(&self, slot: &Slot, at: usize, kinds: &str) -> Result<Option<&'static str>, Pending> {
        const INV_TWO_PI: u16 = 248;
        let tests = [
            ("bits", INV_TWO_PI, 0, "0x3118"),
            ("long", INV_TWO_PI, 0, "0.15915494309189532"),
            ("short", LITERAL, 0x1234_5678, "0x5678"),
            ("f16", LITERAL, 0x3c00, "lit(0x3c00)"),
            ("low_bf16", LITERAL, 0x1234_3f80, "lit(0x12343f80)"),
            ("bf16", LITERAL, 0x3f80, "lit(0x3f80)"),
            ("twice", LITERAL, 0x3c00_3c00, "lit(0x3c003c00)"),
        ];
        let tests = &tests[..if kinds.contains('l') { tests.len() } else { 2 * usize::from(kinds.contains('i')) }];
        let shift = 32 * u32::from(self.oracle.format.dwords);
        let word = |code, literal: u128| slot.put(self.word, code) | literal.unbounded_shl(shift);
        let answers = self.ask(tests.iter().map(|test| word(test.1, test.2)))?;
        let holds =
            |(test, answer): &(&(_, _, _, &str), Option<&Listing>)| answer.is_some_and(|it| it.operands[at] == test.3);
        Ok(tests.iter().zip(answers).find(holds).map(|(test, _)| test.0))
    }

    /// Whether `modifier` is what is printed at `at`.
    fn is_immediate(&self, modifier: &Modifier, at: usize) -> Result<bool, Pending> {
        let words = [1, 0, 4, 65, -16].map(|value| modifier.put(self.word, value));
        let texts: Vec<_> =
            self.ask(words)?.iter().map(|it| Some((*it)?.operands.get(at).map_or("", String::as_str))).collect();
        Ok(match modifier.syntax {
            // Their names come from the tables, which must not depend on themselves.
            Syntax::Positional(Immediate::HardwareRegister | Immediate::Message) => {
                texts[0] != texts[2] && texts[0].is_some_and(|text| text.starts_with(modifier.name))
            }
            _ => {
                let agrees = |(word, text): (u128, &Option<&str>)| {
                    text.is_none_or(|text| text == modifier.text(self.oracle.machine.target, word, 0))
                };
                texts[0].is_some() && words.into_iter().zip(&texts).all(agrees)
            }
        })
    }

    /// What is printed at `at`, although no slot moves it.
    fn unmoved(&self, at: usize) -> Result<Position, Pending> {
        let (format, text) = (self.oracle.format, self.base.operands[at].as_str());
        let known = match text {
            "vcc" | "vcc_lo" => Some((Coding::Vcc, "s")),
            "off" => Some((Coding::UnlessBase, "v")),
            _ if text == format!("{0:#x}{0:x}", probe::LITERAL) => Some((Coding::Literal64, "w")),
            _ if text.ends_with(&format!("{:x}", probe::LITERAL as u16)) => Some((Coding::Literal, "l")),
            _ => None,
        };
        if let Some((coding, kinds)) = known
            && let Some(slot) = format.slots.iter().find(|slot| slot.coding == coding)
        {
            let dwords = if coding == Coding::Literal64 { 2 } else { 1 };
            return Ok(Position::Operand(Operand { slot, kinds: kinds.to_owned(), dwords, flags: Vec::new() }));
        }
        let candidates = format.modifiers.iter().filter(|modifier| matches!(modifier.syntax, Syntax::Positional(_)));
        let verdicts = all(candidates.map(|modifier| Ok(self.is_immediate(modifier, at)?.then_some(modifier))))?;
        let found = verdicts.into_iter().flatten().next();
        Ok(Position::Immediate(
            found.unwrap_or_else(|| panic!("{} does not describe {text} of {}", format.name, self.base.mnemonic)),
        ))
    }

    /// The length of the list with which `modifier` prints as LLVM does, if the instruction has it.
    fn entries(&self, modifier: &Modifier, flips: &Flips, ignored: u128) -> Option<u8> {
        let target = self.oracle.machine.target;
        let changed = single_bits(modifier.bits.mask() & !ignored)
            .filter_map(|bit| Some((self.word ^ bit, (*flips.get(&bit)?)?)));
        let token =
            |listing: &Listing| listing.modifiers.iter().find(|token| modifier.answers_to(target, token)).cloned();
        let seen: Vec<_> =
            changed.chain([(self.word, self.base)]).map(|(word, listing)| (word & !ignored, token(listing))).collect();
        if seen.iter().all(|seen| seen.1.is_none()) || modifier.name == "from_lds" && seen.len() > 1 {
            return None;
        }
        let agrees = |entries| {
            seen.iter().all(|(word, token)| token.as_deref().unwrap_or("") == modifier.text(target, *word, entries))
        };
        (0..=4).find(|&entries| modifier.syntax == Syntax::BufferFormat || agrees(entries))
    }
}

impl Operand {
    /// Notes which of the slot's modifier bits change the operand at `at`, and returns them.
    fn learn_modifiers(&mut self, at: usize, flips: &Flips) -> u128 {
        let shows = |bits: Bits, start: &str| {
            let listing = flips.get(&bits.mask()).copied().flatten();
            listing.and_then(|listing| listing.operands.get(at)).is_some_and(|text| text.starts_with(start))
        };
        let slot = self.slot;
        let mut explained = if self.flags.contains(&"half") { slot.high.mask() } else { 0 };
        for (flag, bits, start) in [("neg", slot.neg, "-"), ("abs", slot.abs, "|"), ("sext", slot.sext, "sext")] {
            if shows(bits, start) {
                self.flags.push(flag);
                explained |= bits.mask();
            }
        }
        if self.kinds.starts_with('v') && shows(slot.acc, "a") {
            self.kinds.insert(1, 'a');
            explained |= slot.acc.mask();
        }
        explained
    }
}

/// Fields whose bits are printed as something else, but which callers ask for by their own names.
fn has_hidden(modifier: &Modifier, name: &str, positions: &[Position]) -> bool {
    let any_has =
        |flag| positions.iter().any(|it| matches!(it, Position::Operand(operand) if operand.flags.contains(&flag)));
    match modifier.field {
        Field::NegLo | Field::NegHi => any_has("neg"),
        Field::OpSel => any_has("half"),
        _ => name.starts_with("v_permlane") && name.contains("16") && !name.contains("swap"),
    }
}

pub fn measure(oracle: &Oracle, specimen: &Specimen) -> Result<Measured, Pending> {
    let (format, base) = (oracle.format, &specimen.listing);
    let probe = Probe { oracle, word: specimen.word, base };
    let moved = all(format.slots.iter().map(|slot| probe.position_of(slot)))?;
    let mut positions = all((0..base.operands.len()).map(|at| match moved.iter().position(|&it| it == Some(at)) {
        Some(index) => probe.operand(&format.slots[index], at),
        None => probe.unmoved(at),
    }))?;

    let mut known = format.pattern.mask | format.opcode.mask();
    for position in &positions {
        known |= match position {
            // A buffer's `offen` and `idxen` count its address registers, but are modifiers too.
            Position::Operand(Operand { slot: Slot { coding: Coding::Counted(count), bits, .. }, .. })
                if count.width() > 1 =>
            {
                bits.mask()
            }
            Position::Operand(operand) => operand.slot.mask(),
            Position::Immediate(modifier) if modifier.field == Field::Simm16 => modifier.bits.mask(),
            // Some instructions take only part of such a field.
            Position::Immediate(_) => 0,
        };
    }
    known |= format.modifiers.iter().filter(|it| is_permutation(it)).fold(0, |mask, it| mask | it.bits.mask());
    let with_slot = |mask, slot: &Slot| mask | slot.mask() | slot.neg.mask();
    let foreign = other_half(oracle).map_or(0, |other| other.slots.iter().fold(other.opcode.mask(), with_slot));
    let open = single_bits(format.mask() & !known & !foreign);
    // Given an `op_sel` bit for a source that is not there, LLVM drops every half from the text. Refuse that.
    let halves = |listing: &Listing| listing.operands.iter().filter(|text| text.contains('.')).count();
    let listings = probe.ask(open.clone().map(|bit| specimen.word ^ bit))?;
    let flips: Flips = open.zip(listings.into_iter().map(|it| it.filter(|it| halves(it) == halves(base)))).collect();
    let select = |test: &dyn Fn(Option<&Listing>) -> bool| {
        flips.iter().filter(|flip| test(*flip.1)).map(|flip| flip.0).sum::<u128>()
    };
    let (ignored, invalid) = (select(&|it| it == Some(base)), select(&|it| it.is_none()));

    let mut explained = 0;
    for (at, position) in positions.iter_mut().enumerate() {
        explained |= match position {
            Position::Operand(operand) => operand.learn_modifiers(at, &flips),
            Position::Immediate(modifier) => modifier.bits.mask(),
        };
    }
    let mut modifiers: Vec<(&Modifier, u8)> = Vec::new();
    for modifier in format.modifiers {
        let entries = match modifier.syntax {
            _ if modifiers.iter().any(|taken| taken.0.field == modifier.field) => None,
            _ if is_permutation(modifier) => Some(0),
            Syntax::Hidden => has_hidden(modifier, &base.mnemonic, &positions).then_some(0),
            _ => probe.entries(modifier, &flips, ignored),
        };
        modifiers.extend(entries.map(|entries| (modifier, entries)));
        explained |= if entries.is_some() { modifier.bits.mask() } else { 0 };
    }
    let unexplained = select(&|_| true) & !(ignored | invalid | explained);
    let fixed = invalid | unexplained;
    let ones = specimen.word & fixed | specimen.canonical & ignored;
    // LLVM prints two modifiers of later GPUs for gfx12, and signs for an instruction without sources.
    let is_stray = |it: &Listing| {
        it.mnemonic == "v_nop" || it.modifiers.iter().chain(&it.operands).any(|it| it == "nv" || it == "scale_offset")
    };
    let unexplained = unexplained & !select(&|it| it.is_some_and(is_stray));
    Ok(Measured { positions, modifiers, fixed, ignored: ignored | foreign, ones, unexplained })
}
