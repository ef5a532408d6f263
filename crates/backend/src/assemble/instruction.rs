//! Instructions whose operands are expressions, labels or virtual registers.
//!
//! Such a line is rewritten to one with only numbers and physical registers, which the `isa` crate reads.

use std::fmt::Write;

use wavetank_isa::{Field, Flow, Inst, Role, mnemonics};

use super::{
    Assembler, Filling, Step, aliases, fault,
    lines::{split_list, split_word},
};
use crate::{
    error::suggestion,
    ir::{Anchor, Block, Class, Expr, Op, Operator, Reference, Span, Unit, Virtual},
};

/// Stands for a literal that is not known yet. No inline constant has these bits, in any width.
const UNKNOWN_LITERAL: u32 = 0x1234;

/// Splits at commas, and at the spaces that are not inside brackets or next to an operator.
pub(super) fn split_operands(text: &str) -> Vec<&str> {
    let bytes = text.as_bytes();
    let mut parts = Vec::with_capacity(6);
    let mut start = None;
    let mut depth = 0;
    let mut in_bars = false;
    let goes_on = |index: usize| {
        let is_operator = |byte: &u8| b"+-*/&^<>=!~%|:".contains(byte);
        let before = bytes[..index].trim_ascii_end();
        let ends_open =
            before.last().is_some_and(|last| is_operator(last) && (*last != b'|' || before.ends_with(b" |")));
        ends_open
            || match bytes[index..].trim_ascii_start() {
                [b'%' | b'|', next, ..] => next.is_ascii_whitespace(),
                [next, ..] => is_operator(next) && *next != b'~',
                [] => false,
            }
    };
    for (index, &byte) in bytes.iter().enumerate() {
        match byte {
            b'(' | b'[' => depth += 1,
            b')' | b']' => depth -= 1,
            b'|' if in_bars || start.is_none_or(|start| &bytes[start..index] == b"-") => in_bars = !in_bars,
            _ => {}
        }
        let is_space = byte.is_ascii_whitespace();
        if depth <= 0 && !in_bars && (byte == b',' || is_space && start.is_some() && !goes_on(index)) {
            parts.extend(start.take().map(|start| text[start..index].trim_end()));
        } else if !is_space {
            start.get_or_insert(index);
        }
    }
    parts.extend(start.map(|start| text[start..].trim_end()));
    parts
}

/// What is between the brackets of `name(...)`, if that is all of `text`.
fn call_parts(text: &str) -> Option<(&str, &str)> {
    let (name, rest) = split_word(text);
    let inner = rest.trim_start().strip_prefix('(')?.strip_suffix(')')?;
    let mut depth = 0;
    let is_balanced = inner.bytes().all(|byte| {
        depth += i32::from(byte == b'(') - i32::from(byte == b')');
        depth >= 0
    });
    is_balanced.then_some((name, inner))
}

fn is_float(text: &str) -> bool {
    text.contains(['.', 'e'])
        && text.trim_start_matches('-').starts_with(|letter: char| letter.is_ascii_digit())
        && text.parse::<f64>().is_ok()
}

/// Whether `word` is a physical register, or another word of the operand syntax.
fn is_reserved(word: &str) -> bool {
    let numbered = |file| {
        word.strip_prefix(file).is_some_and(|rest: &str| {
            let digits = rest.strip_suffix(".l").or(rest.strip_suffix(".h")).unwrap_or(rest);
            !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
        })
    };
    let stem = word.strip_suffix("_lo").or(word.strip_suffix("_hi")).unwrap_or(word);
    ["v", "s", "a", "acc", "ttmp"].into_iter().any(numbered)
        || ["vcc", "exec", "m0", "null", "off", "flat_scratch", "xnack_mask"].contains(&stem)
        || [
            "scc",
            "vccz",
            "execz",
            "shared_base",
            "shared_limit",
            "private_base",
            "private_limit",
            "pops_exiting_wave_id",
            "flat_scratch_base_lo",
            "flat_scratch_base_hi",
        ]
        .contains(&word.strip_prefix("src_").unwrap_or(word))
}

/// The words that are modifiers by themselves.
const FLAGS: [&str; 20] = [
    "glc",
    "slc",
    "dlc",
    "sc0",
    "sc1",
    "nt",
    "gds",
    "lds",
    "tfe",
    "offen",
    "idxen",
    "clamp",
    "row_mirror",
    "row_half_mirror",
    "nv",
    "addr64",
    "high",
    "scale_offset",
    "matrix_a_reuse",
    "matrix_b_reuse",
];

/// A line on its way to the plain form.
#[derive(Default)]
struct Rewritten<'t> {
    text: String,
    /// Each operand or modifier, with where it starts in `text`.
    tokens: Vec<(usize, &'t str)>,
    /// The first unit of each virtual operand, by its position.
    virtuals: Vec<(usize, Unit)>,
    reference: Option<Reference>,
    /// The position of the operand that the reference is for.
    reference_position: usize,
}

impl Rewritten<'_> {
    fn refer(&mut self, part: &str, reference: Reference) -> Step {
        self.reference_position = self.tokens.len() - 1;
        match self.reference.replace(reference) {
            Some(earlier) if Some(&earlier) != self.reference.as_ref() => {
                Err(fault(part, "an instruction can have only one value that is not known yet"))
            }
            _ => Ok(()),
        }
    }
}

impl Assembler<'_> {
    pub(super) fn instruction(&mut self, text: &str, mnemonic: &str, operands: &str) -> Step {
        if !self.has_target {
            self.expander.is_stopped = true;
            return Err(fault(text, "the GPU is not known; give --gpu, or put .amdgcn_target before this"));
        }
        let plain = (!operands.contains('%')).then(|| self.plain_instruction(text).ok());
        let op = match plain.flatten() {
            Some(inst) => self.new_op(inst),
            None => self.symbolic_instruction(text, mnemonic)?,
        };
        self.push_op(op).ok_or_else(|| fault(text, "instructions must be in a code section, such as .text"))
    }

    fn new_op(&self, inst: Inst) -> Op {
        Op::new(if self.is_newer_llvm { inst.with_constant_in_unused_sources() } else { inst }, self.at)
    }

    fn push_op(&mut self, mut op: Op) -> Option<()> {
        let Filling::Code(blocks) = &mut self.sections[self.section].filling else { return None };
        let last = blocks.last()?;
        if !last.tail.is_empty() || last.ops.last().is_some_and(|op| op.kind().ends_block()) {
            blocks.push(Block::default());
        }
        op.line = self.line.unwrap_or_default();
        blocks.last_mut()?.ops.push(op);
        Some(())
    }

    fn symbolic_instruction(&mut self, text: &str, mnemonic: &str) -> Step<Op> {
        let mut line = Rewritten::default();
        for (index, half) in text.splitn(2, "::").enumerate() {
            let (mnemonic, operands) = split_word(half.trim());
            let name = mnemonic.to_ascii_lowercase();
            let name = aliases::respelt(self.module.target, &name).unwrap_or(name);
            line.text.extend([if index == 0 { "" } else { " :: " }, &name]);
            let flow = self.module.target.opcode_named(&name).and_then(|opcode| opcode.flow());
            let is_branch = matches!(flow, Some(Flow::Jump | Flow::Branch(_) | Flow::Call | Flow::Fork));
            for (position, token) in split_operands(operands).into_iter().enumerate() {
                line.text.push_str(if position == 0 { " " } else { ", " });
                line.tokens.push((line.text.len(), token));
                self.rewrite(token, is_branch, &mut line)?;
            }
            if index == 1 && !line.virtuals.is_empty() {
                return Err(fault(text, "a pair cannot have virtual registers; write its halves apart"));
            }
        }
        let wide = self.with_wide_unknown(&line);
        let inst = wide.map_or_else(|| self.plain_instruction(&line.text), Ok).or_else(|error| {
            let blamed = line.tokens.iter().rposition(|token| token.0 <= error.offset);
            self.with_constants_in_registers(&mut line).ok_or_else(|| {
                let name = mnemonic.to_ascii_lowercase();
                let is_unknown = error.message.contains("has no instruction");
                let near = if is_unknown { suggestion(&name, mnemonics(self.module.target)) } else { String::new() };
                fault(blamed.map_or(text, |position| line.tokens[position].1), error.message + &near)
            })
        })?;
        let mut op = self.new_op(inst);
        if !op.set_written_virtuals(&line.virtuals) {
            return Err(fault(text, "a virtual register stands where no register can"));
        }
        let has_literal = op.literal_bytes() == 8 || inst.with_literal(0).is_some();
        match &line.reference {
            Some(Reference::Offset(_)) if inst.field(Field::Offset).is_none() => {
                return Err(fault(text, "this instruction has no offset"));
            }
            Some(Reference::Literal(expr)) if !has_literal && inst.field(Field::Offset).is_some() => {
                line.reference = Some(Reference::Offset(expr.clone()));
            }
            Some(Reference::Literal(expr) | Reference::Distance { target: expr, .. }) if !has_literal => {
                let name = expr.symbols().first().map_or("this", |&symbol| self.module.name(symbol));
                return Err(fault(text, format_args!("`{name}` has no known value here")));
            }
            _ => {}
        }
        op.reference = line.reference.map(Box::new);
        Ok(op)
    }

    fn plain_instruction(&mut self, text: &str) -> Result<Inst, wavetank_isa::ParseError> {
        self.reader.read(self.module.target, self.wave, text)
    }

    /// The line with a 64-bit literal for its unknown value, if that operand can have one. LLVM chooses so too.
    fn with_wide_unknown(&mut self, line: &Rewritten<'_>) -> Option<Inst> {
        let (Reference::Literal(_) | Reference::Distance { .. }) = line.reference.as_ref()? else { return None };
        let (before, after) = line.text.split_at(line.tokens[line.reference_position].0);
        let after = after.strip_prefix(&UNKNOWN_LITERAL.to_string())?;
        self.plain_instruction(&format!("{before}lit64({UNKNOWN_LITERAL}){after}")).ok()
    }

    /// In code with virtual registers, moves the fewest 32-bit constants into new ones that make the line encodable.
    fn with_constants_in_registers(&mut self, line: &mut Rewritten<'_>) -> Option<Inst> {
        let ends = line.tokens.iter().skip(1).map(|token| token.0 - 2).chain([line.text.len()]);
        let places = line.tokens.iter().zip(ends).map(|(token, end)| token.0..end).enumerate();
        let constants: Vec<_> =
            places.filter(|(_, place)| line.text[place.clone()].parse::<f64>().is_ok()).take(3).collect();
        let subsets = [1, 2, 4, 3, 5, 6, 7]
            .into_iter()
            .filter(|subset| subset >> constants.len() == 0 && !line.virtuals.is_empty());
        let (inst, class, moved) =
            subsets.flat_map(|subset| [(subset, Class::Sgpr), (subset, Class::Vgpr)]).find_map(|(subset, class)| {
                let moved: Vec<_> =
                    (0..3).filter(|bit| subset >> bit & 1 != 0).map(|bit| constants[bit].clone()).collect();
                let mut text = line.text.clone();
                moved
                    .iter()
                    .rev()
                    .for_each(|(_, place)| text.replace_range(place.clone(), &format!("{}0", &class.name()[..1])));
                let op = Op::new(self.plain_instruction(&text).ok()?, self.at);
                let is_source = |role| role != Role::Dst && role != Role::CarryOut && op.takes_dword(role);
                moved
                    .iter()
                    .all(|&(position, _)| op.inst().written_roles().nth(position).flatten().is_some_and(is_source))
                    .then_some((*op.inst(), class, moved))
            })?;
        for (position, place) in moved {
            let text = format!("{0}_mov_b32 {0}0, {1}", &class.name()[..1], &line.text[place]);
            let mut copy = Op::new(self.plain_instruction(&text).ok()?, self.at);
            let register = self.virtuals.add(Virtual::new(class, 1));
            copy.set_virtual(Role::Dst, register.first);
            if line.reference_position == position {
                copy.reference =
                    line.reference.take_if(|reference| matches!(reference, Reference::Literal(_))).map(Box::new);
            }
            self.push_op(copy)?;
            line.virtuals.push((position, register.first));
        }
        Some(inst)
    }

    /// Appends the plain form of one operand or modifier.
    fn rewrite(&mut self, token: &str, is_branch: bool, line: &mut Rewritten<'_>) -> Step {
        let mut token = token;
        let mut closing = String::new();
        loop {
            let is_register = |text: &str| {
                let (word, rest) = split_word(text);
                text.starts_with(['%', '|']) || is_reserved(word) || rest.starts_with('[') || word == "abs"
            };
            let (open, inner, close) = match call_parts(token) {
                Some((name @ ("abs" | "neg" | "sext" | "lit" | "lit64"), inner)) => (format!("{name}("), inner, ")"),
                _ if let Some(inner) = token.strip_prefix('|').and_then(|rest| rest.strip_suffix('|')) => {
                    ("|".to_owned(), inner, "|")
                }
                _ if let Some(inner) = token.strip_prefix('-').filter(|inner| is_register(inner)) => {
                    ("-".to_owned(), inner, "")
                }
                _ => break,
            };
            line.text.push_str(&open);
            closing.insert_str(0, close);
            token = inner.trim();
        }
        let (word, rest) = split_word(token);
        if token.starts_with('%') {
            let (span, half) = self.virtual_register(token)?;
            let file = &self.virtuals.of(span.first).class.name()[..1];
            let _ = write!(line.text, "{file}[0:{}]{half}", span.count - 1);
            line.virtuals.push((line.tokens.len() - 1, span.first));
        } else if rest.starts_with('[') && ["v", "s", "a", "acc", "ttmp"].contains(&word) {
            let (first, last, half) = self.register_range(rest)?;
            let _ = write!(line.text, "{word}[{first}:{last}]{half}");
        } else if let Some(list) = token.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            let registers = self.register_list(list)?;
            line.text.push_str(&registers);
        } else if rest.is_empty() && (is_reserved(word) || FLAGS.contains(&word)) || is_float(token) {
            line.text.push_str(token);
        } else if let Some(value) = rest.trim_start().strip_prefix(':') {
            line.text.extend([word, ":"]);
            self.rewrite_modifier(word, value.trim(), line)?;
        } else if rest.starts_with('(')
            && !word.is_empty()
            && !crate::ir::Builtin::NAMES.iter().any(|&(_, name)| name == word)
        {
            self.rewrite_calls(token, line);
        } else {
            self.rewrite_value(token, is_branch, line)?;
        }
        line.text.push_str(&closing);
        Ok(())
    }

    fn rewrite_value(&mut self, token: &str, is_branch: bool, line: &mut Rewritten<'_>) -> Step {
        let (expr, variant) = self.expr_with_variant(token)?;
        let half = |expr, high| match high {
            true => Expr::binary(Operator::ShiftRight, expr, Expr::Number(32)),
            false => Expr::binary(Operator::And, expr, Expr::Number(u32::MAX.into())),
        };
        let reference = match (variant, expr) {
            (None, Expr::Number(number)) => {
                let _ = write!(line.text, "{number}");
                return Ok(());
            }
            (None, Expr::Symbol(label)) if is_branch => {
                line.text.push('0');
                return line.refer(token, Reference::Target(label));
            }
            _ if is_branch => return Err(fault(token, "a branch needs a label or a number")),
            (None | Some("abs64"), expr) => Reference::Literal(expr),
            (Some(variant @ ("abs32@lo" | "abs32@hi")), expr) => {
                Reference::Literal(half(expr, variant.ends_with("hi")))
            }
            (
                Some(variant @ ("rel32@lo" | "rel32@hi" | "gotpcrel32@lo" | "gotpcrel32@hi" | "gotpcrel" | "rel64")),
                target,
            ) => Reference::Distance { target, high: variant.ends_with("hi"), from: Anchor::Literal },
            (Some(variant), _) => return Err(fault(variant, format_args!("@{variant} is not supported"))),
        };
        let _ = write!(line.text, "{UNKNOWN_LITERAL}");
        line.refer(token, reference)
    }

    fn rewrite_modifier(&mut self, keyword: &str, value: &str, line: &mut Rewritten<'_>) -> Step {
        if let Some(list) = value.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            let entries: Vec<String> = split_list(list).into_iter().map(|entry| self.number_or_word(entry)).collect();
            let _ = write!(line.text, "[{}]", entries.join(","));
        } else if value.starts_with("swizzle") {
            self.rewrite_calls(value, line);
        } else if keyword == "offset" {
            let offset = self.expr(value)?;
            let _ = write!(line.text, "{}", offset.number().unwrap_or(0));
            if offset.number().is_none() {
                line.refer(value, Reference::Offset(offset))?;
            }
        } else {
            line.text.push_str(&self.number_or_word(value));
        }
        Ok(())
    }

    /// Appends notations such as `vmcnt(N) & lgkmcnt(0)`, with their arguments worked out.
    fn rewrite_calls(&mut self, token: &str, line: &mut Rewritten<'_>) {
        let mut depth = 0;
        let mut copied = 0;
        for (index, byte) in token.bytes().enumerate() {
            if byte == b'(' && depth == 0 {
                line.text.push_str(&token[copied..=index]);
                copied = index + 1;
            } else if byte == b')' && depth == 1 {
                let arguments: Vec<String> =
                    split_list(&token[copied..index]).into_iter().map(|entry| self.number_or_word(entry)).collect();
                line.text.push_str(&arguments.join(", "));
                copied = index;
            }
            depth += i32::from(byte == b'(') - i32::from(byte == b')');
        }
        line.text.push_str(&token[copied..]);
    }

    /// The value of `text`, unless it is a word of a notation, which is for the `isa` crate to judge.
    fn number_or_word(&mut self, text: &str) -> String {
        let is_unknown_word = split_word(text).1.is_empty() && !self.names.contains_key(text);
        let number = (!is_unknown_word && !text.starts_with('"')).then(|| self.number(text).ok()).flatten();
        number.map_or_else(|| text.to_owned(), |number| number.to_string())
    }

    /// Reads `[first:last]` or `[only]`, and what follows it.
    pub(super) fn register_range<'t>(&mut self, text: &'t str) -> Step<(u32, u32, &'t str)> {
        let parts = text.strip_prefix('[').and_then(|rest| rest.rsplit_once(']'));
        let (range, half) = parts
            .filter(|&(_, half)| ["", ".l", ".h"].contains(&half))
            .ok_or_else(|| fault(text, "expected [first:last]"))?;
        let (first, last) = range.split_once(':').unwrap_or((range, range));
        let first = self.number_within(first, 0..=255)?;
        // Where there are more registers, a range can run on into them.
        let most_last = if self.module.target.info().has_vgpr_msbs { 511 } else { 255 };
        Ok((first as u32, self.number_within(last, first..=most_last)? as u32, half))
    }

    /// The plain form of a list of consecutive registers, such as `s4, s[5]` or `exec_lo, exec_hi`.
    fn register_list(&mut self, list: &str) -> Step<String> {
        let refusal = || fault(list, "a list must have consecutive registers of one kind");
        let entries = split_list(list);
        match entries[..] {
            [low, high] if let Some(pair) = low.strip_suffix("_lo") => {
                return if high.strip_suffix("_hi") == Some(pair) { Ok(pair.to_owned()) } else { Err(refusal()) };
            }
            [only] if is_reserved(only) => return Ok(only.to_owned()),
            _ => {}
        }
        let mut registers = Vec::new();
        for entry in entries {
            let (file, index) =
                entry.split_at(entry.find(|letter: char| !letter.is_ascii_alphabetic()).ok_or_else(refusal)?);
            let number = match index.parse::<u8>() {
                Ok(number) => u32::from(number),
                Err(_)
                    if let (first, last, "") = self.register_range(index)?
                        && first == last =>
                {
                    first
                }
                Err(_) => return Err(refusal()),
            };
            registers.push((file, number));
        }
        let &(file, first) = registers.first().ok_or_else(refusal)?;
        let is_run = registers.iter().zip(first..).all(|(&register, number)| register == (file, number));
        is_run.then(|| format!("{file}[{first}:{}]", first + registers.len() as u32 - 1)).ok_or_else(refusal)
    }

    /// Reads `%name`, `%name[first:last]` or `%name.h`.
    fn virtual_register<'t>(&mut self, token: &'t str) -> Step<(Span, &'t str)> {
        let end = token[1..]
            .find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
            .map_or(token.len(), |end| end + 1);
        let name = &token[1..end];
        let rest = &token[end..];
        let whole = *self.virtual_names.get(name).ok_or_else(|| {
            let mut known: Vec<&str> = self.virtual_names.keys().map(String::as_str).collect();
            known.sort_unstable();
            fault(
                token,
                format_args!("%{name} is not declared by .vreg, .sreg or .areg{}", suggestion(name, known.into_iter())),
            )
        })?;
        if ["", ".l", ".h"].contains(&rest) {
            return Ok((whole, rest));
        }
        let (first, last, half) = self.register_range(rest)?;
        if last >= whole.count {
            return Err(fault(rest, format_args!("%{name} has only {} registers", whole.count)));
        }
        Ok((Span::new(whole.first.plus(first), last - first + 1), half))
    }

    /// Carries out `.vreg`, `.sreg` or `.areg`.
    pub(super) fn declare(&mut self, class: Class, list: &str) -> Step {
        if class == Class::Agpr && !self.module.target.info().has_agprs {
            return Err(fault(list, format_args!("{} has no accumulation registers", self.module.target)));
        }
        for item in split_list(list) {
            let (name, rest) = split_word(item.strip_prefix('%').unwrap_or(item));
            let is_name = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            let width = match rest.trim().strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
                Some(width) if is_name => self.number_within(width, 1..=256)?,
                None if is_name && rest.is_empty() => 1,
                _ => return Err(fault(item, "expected a name, or name[count]")),
            };
            let register = Virtual { name: Some(name.into()), ..Virtual::new(class, width as u32) };
            self.virtual_names.insert(name.to_owned(), self.virtuals.add(register));
        }
        Ok(())
    }

    /// One more than the highest register of `class` that the code so far names.
    pub(super) fn next_free(&self, class: Class) -> u32 {
        let blocks = self
            .sections
            .iter()
            .filter_map(|section| if let Filling::Code(blocks) = &section.filling { Some(blocks) } else { None });
        let mut named = crate::ir::RegisterSet::default();
        for op in blocks.flatten().flat_map(|block| &block.ops) {
            op.uses(|used| named.extend(used.span.units()));
        }
        named.extent(class)
    }
}
