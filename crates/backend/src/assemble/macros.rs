//! Macros, repetition, conditions and included files.

use std::{path::Path, rc::Rc};

use rustc_hash::FxHashMap;

use super::{
    Assembler, Step, fault,
    instruction::split_operands,
    lines::{split_list, split_name, split_word},
};
use crate::ir::{Location, Source};

/// How deep macros, repetitions and included files can nest.
pub const MAX_NESTING: usize = 64;
/// How many lines they can produce in one input.
pub const MAX_EXPANDED_LINES: u64 = 4_000_000;
/// How much text they can produce in one input.
pub const MAX_EXPANDED_BYTES: usize = 256 << 20;

type Body = Vec<(String, Location)>;

struct Parameter {
    name: String,
    default: String,
    is_required: bool,
    takes_rest: bool,
}

struct Macro {
    parameters: Vec<Parameter>,
    body: Body,
}

/// What becomes of the lines up to the matching end.
enum Purpose {
    Define(String, Vec<Parameter>),
    Repeat(u64),
    ForEach(String, Vec<String>),
}

struct Recording {
    purpose: Purpose,
    start: Location,
    /// How many inner blocks of its sort are open.
    depth: usize,
    body: Body,
}

struct Condition {
    start: Location,
    is_active: bool,
    /// No later branch can be taken.
    is_decided: bool,
    has_else: bool,
}

#[derive(Default)]
pub(super) struct Expander {
    macros: FxHashMap<String, Rc<Macro>>,
    recording: Option<Recording>,
    conditions: Vec<Condition>,
    /// Where each expansion that is under way was asked for, and whether by a macro's name.
    stack: Vec<(Location, bool)>,
    expansions: u64,
    lines: u64,
    bytes: usize,
    is_exiting: bool,
    /// `.altmacro` is in force.
    is_alternate: bool,
    /// A limit was hit, or `.end` was met.
    pub is_stopped: bool,
    /// The start of the YAML that is being collected, and its text so far.
    pub metadata: Option<(Location, String)>,
}

impl Expander {
    pub fn has_macro(&self, name: &str) -> bool {
        !self.macros.is_empty() && self.macros.contains_key(name)
    }

    pub fn is_recording(&self) -> bool {
        self.recording.is_some()
    }

    /// Where the outermost macro was used, as the end of a message.
    pub fn trail(&self, sources: &[Source]) -> String {
        let outermost = self.stack.iter().find(|&&(_, is_expansion)| is_expansion).map(|&(line, _)| line);
        outermost.map_or_else(String::new, |at| {
            format!(" (in a macro used at {})", sources[usize::from(at.file)].describe(at))
        })
    }

    /// What is still open at the end of the input.
    pub fn unfinished(&self) -> Option<(Location, &'static str)> {
        let recording = self.recording.as_ref().map(|recording| match recording.purpose {
            Purpose::Define(..) => (recording.start, "this macro has no .endm"),
            _ => (recording.start, "this repetition has no .endr"),
        });
        let condition = self.conditions.last().map(|open| (open.start, "this condition has no .endif"));
        let metadata = self.metadata.as_ref().map(|&(start, _)| (start, "this metadata has no .end_amdgpu_metadata"));
        recording.or(condition).or(metadata).filter(|_| !self.is_stopped)
    }
}

/// `line` with each `\name` replaced.
fn substitute(line: &str, values: &[(&str, &str)], out: &mut String) {
    let mut rest = line;
    while let Some((before, after)) = rest.split_once('\\').filter(|_| out.len() <= MAX_EXPANDED_BYTES) {
        out.push_str(before);
        let name = if after.starts_with(['@', '+']) { &after[..1] } else { split_word(after).0 };
        rest = match values.iter().find(|&&(known, _)| known == name) {
            Some((_, value)) => {
                out.push_str(value);
                &after[name.len()..]
            }
            None => after.strip_prefix("()").unwrap_or_else(|| {
                out.push('\\');
                after
            }),
        };
    }
    out.push_str(rest);
}

/// The same under `.altmacro`, where a name needs no backslash, and an `&` joins it to what follows.
fn substitute_bare(line: &str, values: &[(&str, &str)], out: &mut String) {
    let mut rest = line;
    while let Some(first) = rest.chars().next().filter(|_| out.len() <= MAX_EXPANDED_BYTES) {
        let is_escaped = first == '\\';
        let from = &rest[usize::from(is_escaped)..];
        let name = if is_escaped && from.starts_with(['@', '+']) { &from[..1] } else { split_word(from).0 };
        let after = &from[name.len()..];
        rest = if let Some((_, value)) = values.iter().find(|&&(known, _)| known == name) {
            out.push_str(value);
            after.strip_prefix('&').unwrap_or(after)
        } else if let Some(after) = rest.strip_prefix("\\()") {
            after
        } else {
            let (copied, after) = rest.split_at((rest.len() - after.len()).max(first.len_utf8()));
            out.push_str(copied);
            after
        };
    }
}

/// The text between angle brackets at the start of `text`, in which `!` escapes a letter, and what follows it.
fn bracketed(text: &str) -> Option<(String, &str)> {
    let mut letters = text.strip_prefix('<')?.chars();
    let mut inside = String::new();
    loop {
        match letters.next()? {
            '>' => return Some((inside, letters.as_str())),
            '!' => inside.push(letters.next()?),
            letter => inside.push(letter),
        }
    }
}

fn parameter(text: &str) -> Step<Parameter> {
    let (head, default) = text.split_once('=').unwrap_or((text, ""));
    let (name, qualifier) = head.trim().split_once(':').unwrap_or((head.trim(), ""));
    if name.is_empty() || split_word(name).0 != name || !["", "req", "vararg"].contains(&qualifier) {
        return Err(fault(text, format_args!("`{text}` is not a parameter")));
    }
    let name = name.to_owned();
    let default = unquoted(default.trim()).to_owned();
    Ok(Parameter { name, default, is_required: qualifier == "req", takes_rest: qualifier == "vararg" })
}

fn unquoted(text: &str) -> &str {
    text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(text)
}

/// Arguments are separated by commas, or by spaces that are not next to an operator. One can be empty.
fn split_arguments(text: &str) -> Vec<&str> {
    let parts = |part| if str::is_empty(part) || part.starts_with('"') { vec![part] } else { split_operands(part) };
    split_list(text).into_iter().flat_map(parts).collect()
}

impl Assembler<'_> {
    /// Deals with a statement that is being recorded, is skipped or is part of a condition, and says if it was one.
    #[inline]
    pub(super) fn intercept(&mut self, line: &str, text: &str) -> Step<bool> {
        let is_skipped = self.expander.conditions.last().is_some_and(|condition| !condition.is_active);
        let is_taken = is_skipped || self.expander.is_recording();
        if !is_taken && !text.starts_with('.') {
            return Ok(false);
        }
        let (word, rest) = split_word(text);
        if self.expander.is_recording() {
            self.record(line, &word.to_ascii_lowercase())?;
            return Ok(true);
        }
        let may_be_condition = word.len() > 2 && matches!(word.as_bytes()[1], b'i' | b'e' | b'I' | b'E');
        Ok(may_be_condition && !rest.starts_with(':') && self.condition(word, rest.trim(), is_skipped)? || is_skipped)
    }

    fn record(&mut self, line: &str, word: &str) -> Step {
        let Some(mut recording) = self.expander.recording.take() else { return Ok(()) };
        let (opens, closes): (&[&str], &[&str]) = match recording.purpose {
            Purpose::Define(..) => (&[".macro"], &[".endm", ".endmacro"]),
            _ => (&[".rept", ".rep", ".irp", ".irpc"], &[".endr"]),
        };
        if !closes.contains(&word) || recording.depth > 0 {
            recording.depth =
                recording.depth + usize::from(opens.contains(&word)) - usize::from(closes.contains(&word));
            recording.body.push((line.to_owned(), self.at));
            self.expander.recording = Some(recording);
            return Ok(());
        }
        let Recording { purpose, start, body, .. } = recording;
        self.at = start;
        match purpose {
            Purpose::Define(name, parameters) => {
                _ = self.expander.macros.insert(name, Rc::new(Macro { parameters, body }))
            }
            Purpose::Repeat(count) => {
                let is_allowed = self.charge(start, count.saturating_mul(body.len().max(1) as u64), 0);
                for index in (0..count).take_while(|_| is_allowed) {
                    if !self.expand(&body, &[("+", &index.to_string())], start, false) {
                        break;
                    }
                }
            }
            Purpose::ForEach(name, values) => {
                for value in values {
                    if !self.charge(start, body.len() as u64, 0)
                        || !self.expand(&body, &[(&name, &value)], start, false)
                    {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// Counts text that an expansion produces, and says whether that is still within the limits.
    fn charge(&mut self, at: Location, lines: u64, bytes: usize) -> bool {
        let expander = &mut self.expander;
        expander.lines = expander.lines.saturating_add(lines);
        expander.bytes += bytes;
        let excess = match () {
            () if expander.is_stopped => return false,
            () if expander.stack.len() > MAX_NESTING => format!("nest more than {MAX_NESTING} deep"),
            () if expander.lines > MAX_EXPANDED_LINES => format!("produce more than {MAX_EXPANDED_LINES} lines"),
            () if expander.bytes > MAX_EXPANDED_BYTES => format!("produce more than {} MiB", MAX_EXPANDED_BYTES >> 20),
            () => return true,
        };
        expander.is_stopped = true;
        self.report(at, format_args!("macros, repetitions and included files {excess}, which is the limit"));
        false
    }

    /// Feeds `body` once, and says whether to go on.
    fn expand(&mut self, body: &Body, values: &[(&str, &str)], start: Location, is_macro: bool) -> bool {
        let conditions = self.expander.conditions.len();
        let mut text = String::new();
        self.expander.stack.push((start, is_macro));
        for (line, at) in body {
            text.clear();
            if self.expander.is_alternate {
                substitute_bare(line, values, &mut text);
            } else {
                substitute(line, values, &mut text);
            }
            if !self.charge(start, 0, text.len()) || self.is_stopped() || self.expander.is_exiting {
                break;
            }
            self.feed(&text, *at);
        }
        self.expander.stack.pop();
        let is_exiting = std::mem::take(&mut self.expander.is_exiting);
        if is_exiting {
            self.expander.conditions.truncate(conditions);
        }
        !is_exiting && !self.is_stopped()
    }

    /// The arguments of a macro under `.altmacro`, as plain ones: `%EXPRESSION` is its value, and `<TEXT>` is the text.
    fn plain_arguments(&mut self, arguments: &str) -> Step<String> {
        let mut plain = Vec::new();
        let mut rest = arguments.trim();
        while !rest.is_empty() {
            let after = if let Some((text, after)) = bracketed(rest) {
                plain.push(format!("\"{text}\""));
                after
            } else {
                let argument = if rest.starts_with(',') { "" } else { split_arguments(rest)[0] };
                let is_register = |text: &&str| self.virtual_names.contains_key(split_word(text).0);
                plain.push(match argument.strip_prefix('%').filter(|text| !is_register(text)) {
                    Some(expression) => self.number(expression)?.to_string(),
                    None => argument.to_owned(),
                });
                &rest[argument.len()..]
            };
            rest = after.trim_start().strip_prefix(',').unwrap_or(after).trim_start();
        }
        Ok(plain.join(", "))
    }

    pub(super) fn expand_macro(&mut self, name: &str, arguments: &str) -> Step {
        let plain = self.expander.is_alternate.then(|| self.plain_arguments(arguments)).transpose()?;
        let arguments = plain.as_deref().unwrap_or(arguments);
        let definition = Rc::clone(&self.expander.macros[name]);
        let parameters = &definition.parameters;
        let mut values: Vec<(&str, &str)> = parameters.iter().map(|parameter| (parameter.name.as_str(), "")).collect();
        for (position, argument) in split_arguments(arguments).into_iter().enumerate() {
            let named = argument.split_once('=').and_then(|(key, value)| {
                Some((parameters.iter().position(|parameter| parameter.name == key.trim())?, value.trim()))
            });
            let (index, value) = named.filter(|(_, value)| !value.starts_with('=')).unwrap_or((position, argument));
            let Some(parameter) = parameters.get(index) else {
                return Err(fault(argument, format_args!("the macro {name} takes {} arguments", parameters.len())));
            };
            let (_, passed) = &mut values[index];
            if parameter.takes_rest {
                *passed = &arguments[value.as_ptr().addr() - arguments.as_ptr().addr()..];
                break;
            }
            *passed = unquoted(value);
        }
        for (parameter, (_, value)) in parameters.iter().zip(&mut values).filter(|(_, (_, value))| value.is_empty()) {
            if parameter.is_required {
                return Err(fault(name, format_args!("the macro {name} needs a value for `{}`", parameter.name)));
            }
            *value = &parameter.default;
        }
        let serial = self.expander.expansions.to_string();
        values.push(("@", &serial));
        self.expander.expansions += 1;
        if self.charge(self.at, definition.body.len().max(1) as u64, 0) {
            self.expand(&definition.body, &values, self.at, true);
        }
        Ok(())
    }

    fn condition(&mut self, word: &str, rest: &str, is_skipped: bool) -> Step<bool> {
        let name = word.to_ascii_lowercase();
        if let Some(test) = name.strip_prefix(".if") {
            let skipped = Condition { start: self.at, is_active: false, is_decided: true, has_else: false };
            self.expander.conditions.push(skipped);
            if !is_skipped {
                let holds = self.holds(test, word, rest)?;
                self.expander
                    .conditions
                    .last_mut()
                    .into_iter()
                    .for_each(|condition| (condition.is_active, condition.is_decided) = (holds, holds));
            }
            return Ok(true);
        } else if ![".else", ".elseif", ".endif"].contains(&name.as_str()) {
            return Ok(false);
        }
        let mut condition =
            self.expander.conditions.pop().ok_or_else(|| fault(word, format_args!("{word} has no .if")))?;
        if name != ".endif" {
            let holds = match name.as_str() {
                _ if condition.has_else => Err(fault(word, format_args!("{word} follows an .else"))),
                _ if condition.is_decided => Ok(false),
                ".else" => Ok(true),
                _ => self.holds("", word, rest),
            };
            condition.is_active = matches!(holds, Ok(true));
            condition.is_decided |= condition.is_active;
            condition.has_else |= name == ".else";
            self.expander.conditions.push(condition);
            holds?;
        }
        Ok(true)
    }

    /// Whether the condition `.if<test>` holds.
    fn holds(&mut self, test: &str, word: &str, rest: &str) -> Step<bool> {
        Ok(match test {
            "" | "ne" => self.number(rest)? != 0,
            "eq" => self.number(rest)? == 0,
            "lt" => self.number(rest)? < 0,
            "le" => self.number(rest)? <= 0,
            "gt" => self.number(rest)? > 0,
            "ge" => self.number(rest)? >= 0,
            "b" | "nb" => rest.is_empty() == (test == "b"),
            "def" | "ndef" | "notdef" => {
                let is_defined = self.names.get(split_name(rest).0).is_some_and(|id| {
                    self.mentions[id.index()].defined_at.is_some() || self.module.symbols[id.index()].value.is_some()
                });
                is_defined == (test == "def")
            }
            "c" | "nc" | "eqs" | "nes" => match split_list(rest)[..] {
                [a, b] => (a == b) != test.starts_with('n'),
                _ => return Err(fault(rest, format_args!("{word} needs two texts, with a comma between them"))),
            },
            _ => return Err(fault(word, format_args!("unknown directive {word}"))),
        })
    }

    /// Carries out `name` if it is one of the directives of this file, and says whether it is.
    pub(super) fn macro_directive(&mut self, name: &str, word: &str, rest: &str) -> Step<bool> {
        let (first, others) = split_word(rest);
        let others = others.trim_start().strip_prefix(',').unwrap_or(others).trim();
        let mut result = Ok(true);
        let purpose = match name {
            ".macro" if first.is_empty() => return Err(fault(rest, "a macro needs a name")),
            ".macro" => {
                if self.expander.has_macro(first) {
                    result = Err(fault(first, format_args!("the macro {first} is already defined")));
                }
                Purpose::Define(
                    first.to_owned(),
                    split_arguments(others).into_iter().map(parameter).collect::<Step<_>>()?,
                )
            }
            // After a bad count the body is still recorded, so that it gives no further errors.
            ".rept" | ".rep" => Purpose::Repeat(self.number_within(rest, 0..=i64::MAX).unwrap_or_else(|fault| {
                result = Err(fault);
                0
            }) as u64),
            ".irp" => Purpose::ForEach(
                first.to_owned(),
                split_arguments(others).into_iter().map(|value| unquoted(value).to_owned()).collect(),
            ),
            ".irpc" => Purpose::ForEach(first.to_owned(), unquoted(others).chars().map(String::from).collect()),
            ".purgem" => {
                return self
                    .expander
                    .macros
                    .remove(first)
                    .map(|_| true)
                    .ok_or_else(|| fault(first, "there is no such macro"));
            }
            ".exitm" if !self.expander.stack.is_empty() => {
                self.expander.is_exiting = true;
                return result;
            }
            ".endm" | ".endmacro" | ".endr" | ".exitm" => {
                return Err(fault(word, format_args!("{word} has nothing to end")));
            }
            ".altmacro" | ".noaltmacro" => {
                self.expander.is_alternate = name == ".altmacro";
                return result;
            }
            ".include" => return self.include(rest).map(|()| true),
            _ => return Ok(false),
        };
        self.expander.recording = Some(Recording { purpose, start: self.at, depth: 0, body: Vec::new() });
        result
    }

    fn include(&mut self, rest: &str) -> Step {
        let at = self.at;
        let wanted = unquoted(rest);
        let read = self.options.include.ok_or_else(|| fault(rest, "files cannot be included here"))?;
        let found = read(Path::new(&self.module.sources[usize::from(at.file)].name), wanted);
        let (name, text) = found.map_err(|error| fault(rest, format_args!("cannot include {wanted}: {error}")))?;
        self.expander.stack.push((at, false));
        if self.charge(at, text.lines().count() as u64, text.len()) {
            self.read_file(name, &text);
        }
        self.expander.stack.pop();
        Ok(())
    }
}
