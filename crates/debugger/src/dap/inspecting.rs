//! What an editor shows of a stopped launch: threads, frames, variables and instructions.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use dapts::EvaluateArgumentsContext;
use serde::Deserialize;
use serde_json::{Value, json};
use wavetank_debuggee::protocol::{Focus, Group, Listed, Query, Shown, Source};
use wavetank_system::short_name;

use super::{Adapter, PROGRAM_THREAD};
use crate::prompt::{self, Console, Sort};

const MOST_INSTRUCTIONS: u64 = 1 << 16;
/// The size of the instructions that stand in for those that do not exist.
const WORD: i64 = 4;

/// Each with its name, and whether an editor should wait until the user opens it.
const SCOPES: [(Group, &str, bool); 6] = [
    (Group::Locals, "Locals", false),
    (Group::Arguments, "Arguments", false),
    (Group::Ids, "Ids", false),
    (Group::Accesses, "Loads and stores on this line", true),
    (Group::Scalars, "Scalar registers", true),
    (Group::Vectors, "Vector registers", true),
];

enum Container {
    Group(Group),
    Parts(Vec<Shown>),
}

/// What the numbers stand for that the editor has been given during one stop. Each is an index plus one.
#[derive(Default)]
pub(super) struct Handles {
    frames: Vec<Focus>,
    containers: Vec<(Focus, Container)>,
}

impl Handles {
    fn contain(&mut self, focus: Focus, container: Container) -> usize {
        self.containers.push((focus, container));
        self.containers.len()
    }

    /// 0 for a value with no parts.
    fn parts_of(&mut self, focus: Focus, shown: &Shown) -> usize {
        if shown.parts.is_empty() { 0 } else { self.contain(focus, Container::Parts(shown.parts.clone())) }
    }
}

/// As in the protocol, where the offsets can be negative.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Disassemble {
    memory_reference: String,
    #[serde(default)]
    offset: i64,
    #[serde(default)]
    instruction_offset: i32,
    instruction_count: u64,
}

pub(super) fn address_in(reference: &str, offset: i64) -> Result<u64> {
    let address = reference.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
    Ok(address.with_context(|| format!("`{reference}` is not an address"))?.wrapping_add_signed(offset))
}

fn file_of(source: &Source) -> Value {
    json!({"name": Path::new(&source.file).file_name().map(|name| name.to_string_lossy()), "path": source.file})
}

fn format_of(format: Option<dapts::ValueFormat>) -> &'static str {
    if format.is_some_and(|format| format.hex == Some(true)) { "x" } else { "" }
}

impl Adapter<'_> {
    /// That of a frame, in the lane that is chosen now. With no frame, it is that of the stop.
    pub(super) fn focus_of(&self, frame_id: Option<u64>) -> Result<Focus> {
        let Some(id) = frame_id else { return Ok(self.session.focus) };
        let focus = self.handles.frames.get((id as usize).wrapping_sub(1)).context("there is no such frame now")?;
        Ok(Focus { lane: self.session.focus.lane, ..*focus })
    }

    pub(super) fn threads(&mut self) -> Result<Value> {
        let waves = if self.session.stop().is_some() { self.session.threads()? } else { Vec::new() };
        let thread = |thread: &wavetank_debuggee::protocol::Thread| {
            let [x, y, z] = thread.workgroup;
            let name = format!("workgroup ({x}, {y}, {z}), wave {} {}", thread.wave, thread.waits);
            dapts::Thread { id: thread.number, name: name.trim_end().to_owned() }
        };
        let program = waves.is_empty().then(|| dapts::Thread { id: PROGRAM_THREAD, name: "program".to_owned() });
        Ok(json!({"threads": waves.iter().map(thread).chain(program).collect::<Vec<_>>()}))
    }

    pub(super) fn stack_trace(&mut self, arguments: dapts::StackTraceArguments) -> Result<Value> {
        let focus = self.focus_on(arguments.thread_id);
        let mut frames = Vec::new();
        if focus.thread.is_none() {
            // A launch that has ended gets one frame, through which its arguments can be seen.
            let name = self.session.stop().map(|stop| format!("the end of {}", short_name(&stop.kernel)));
            frames.extend(name.map(|name| json!({"name": name, "line": 0, "column": 0})));
        } else {
            for frame in self.session.frames(focus)? {
                let mut shown = json!({"name": short_name(&frame.function), "line": 0, "column": 0});
                shown["instructionPointerReference"] = format!("{:#x}", frame.address).into();
                if let Some(source) = &frame.source {
                    shown["source"] = file_of(source);
                    shown["line"] = (source.line.saturating_sub(1) + self.first_line).into();
                    shown["column"] = source.column.unwrap_or(1).into();
                }
                frames.push(shown);
            }
        }
        for (frame, shown) in frames.iter_mut().enumerate() {
            self.handles.frames.push(Focus { frame, ..focus });
            shown["id"] = self.handles.frames.len().into();
        }
        let total = frames.len();
        let levels = arguments.levels.filter(|&levels| levels > 0).map_or(total, |levels| levels as usize);
        let wanted: Vec<_> =
            frames.into_iter().skip(arguments.start_frame.unwrap_or(0) as usize).take(levels).collect();
        Ok(json!({"stackFrames": wanted, "totalFrames": total}))
    }

    pub(super) fn scopes(&mut self, arguments: dapts::ScopesArguments) -> Result<Value> {
        let focus = self.focus_of(Some(arguments.frame_id))?;
        let mut scopes = Vec::new();
        for (group, name, is_expensive) in SCOPES {
            let is_empty =
                group == Group::Locals && self.session.values(focus, group, "").is_ok_and(|values| values.is_empty());
            if (focus.thread.is_some() || group == Group::Arguments) && !is_empty {
                let name =
                    if group == Group::Locals { format!("{name}, lane {}", focus.lane) } else { name.to_owned() };
                let reference = self.handles.contain(focus, Container::Group(group));
                scopes.push(json!({"name": name, "variablesReference": reference, "expensive": is_expensive}));
            }
        }
        Ok(json!({"scopes": scopes}))
    }

    fn contents(&self, reference: u32, format: &str) -> Result<(Focus, Vec<Shown>)> {
        let (focus, container) = self
            .handles
            .containers
            .get((reference as usize).wrapping_sub(1))
            .context("there is no such variable now")?;
        let values = match container {
            Container::Group(group) => self.session.values(*focus, *group, format)?,
            Container::Parts(parts) => parts.clone(),
        };
        Ok((*focus, values))
    }

    /// What names one of a container's values.
    pub(super) fn expression_of(&self, reference: u32, name: &str) -> Result<(Focus, String)> {
        let (focus, values) = self.contents(reference, "")?;
        let expression = values.into_iter().find(|shown| shown.name == name).and_then(|shown| shown.expression);
        Ok((focus, expression.with_context(|| format!("`{name}` is neither in a register nor in memory"))?))
    }

    pub(super) fn variables(&mut self, arguments: dapts::VariablesArguments) -> Result<Value> {
        let (focus, values) = self.contents(arguments.variables_reference, format_of(arguments.format))?;
        let variable = |shown: &Shown| {
            let reference = self.handles.parts_of(focus, shown);
            let mut variable = json!({"name": shown.name, "value": shown.value, "type": shown.type_name, "variablesReference": reference});
            shown.expression.iter().for_each(|expression| variable["evaluateName"] = expression.as_str().into());
            variable
        };
        Ok(json!({"variables": values.iter().map(variable).collect::<Vec<_>>()}))
    }

    fn refresh_variables(&mut self) {
        self.raise("invalidated", json!({"areas": ["variables"]}));
    }

    fn assign(&mut self, focus: Focus, target: String, value: String) -> Result<Value> {
        for note in self.session.lines(focus, Query::Assign { target: target.clone(), value })? {
            self.say("console", &format!("{note}\n"));
        }
        self.refresh_variables();
        Ok(json!({"value": self.session.evaluate(focus, &target, "", false)?.value}))
    }

    pub(super) fn set_variable(&mut self, arguments: dapts::SetVariableArguments) -> Result<Value> {
        let (focus, target) = self.expression_of(arguments.variables_reference, &arguments.name)?;
        self.assign(focus, target, arguments.value)
    }

    pub(super) fn set_expression(&mut self, arguments: dapts::SetExpressionArguments) -> Result<Value> {
        self.assign(self.focus_of(arguments.frame_id)?, arguments.expression, arguments.value)
    }

    /// Runs one of the prompt's commands.
    fn command(&mut self, focus: Focus, line: &str, sort: Sort) -> Result<String> {
        let stopped = self.session.stop().is_some();
        ensure!(sort != Sort::Control, "use the editor to start and end the program");
        self.session.focus = focus;
        let outcome = prompt::execute(&mut Console { session: &mut self.session, state: &mut self.state }, line);
        let said = self.state.said.drain(..).collect::<Vec<_>>().join("\n");
        if stopped && self.session.stop().is_none() {
            self.handles = Handles::default();
            self.raise(
                "continued",
                json!({"threadId": focus.thread.unwrap_or(PROGRAM_THREAD), "allThreadsContinued": true}),
            );
        } else if self.session.focus != focus || line.trim_start().starts_with("set") {
            self.refresh_variables();
        }
        outcome.map(|()| said)
    }

    /// In the console, a line is a command unless it is the expression of a value: `x` and `n` can be either.
    pub(super) fn evaluate(&mut self, arguments: dapts::EvaluateArguments) -> Result<Value> {
        let focus = self.focus_of(arguments.frame_id)?;
        let text = &arguments.expression;
        let is_typed = matches!(arguments.context, Some(EvaluateArgumentsContext::Repl) | None);
        let evaluated = self.session.evaluate(focus, text, format_of(arguments.format), false);
        match (evaluated, prompt::sort_of(text).filter(|_| is_typed)) {
            (Err(_), Some(sort)) => Ok(json!({"result": self.command(focus, text, sort)?, "variablesReference": 0})),
            (evaluated, _) => {
                let shown = evaluated?;
                Ok(
                    json!({"result": shown.value, "type": shown.type_name, "variablesReference": self.handles.parts_of(focus, &shown)}),
                )
            }
        }
    }

    pub(super) fn complete(&mut self, arguments: dapts::CompletionsArguments) -> Result<Value> {
        let typed: String = arguments.text.chars().take(arguments.column.saturating_sub(1) as usize).collect();
        let names = Console { session: &mut self.session, state: &mut self.state }.names();
        let (start, labels) = prompt::completions(&typed, &names);
        let length = typed[start..].chars().count();
        let targets: Vec<_> = labels.iter().map(|label| json!({"label": label, "length": length})).collect();
        Ok(json!({"targets": targets}))
    }

    fn instruction(&self, listed: &Listed) -> Value {
        let mut shown = json!({"address": format!("{:#x}", listed.address), "instruction": listed.text, "symbol": short_name(&listed.function)});
        if let Some(source) = &listed.source {
            shown["location"] = file_of(source);
            shown["line"] = (source.line.saturating_sub(1) + self.first_line).into();
        }
        shown
    }

    /// The protocol wants exactly as many instructions as it asks for, so words beyond the function are marked as invalid.
    pub(super) fn disassemble(&mut self, arguments: Disassemble) -> Result<Value> {
        ensure!(
            arguments.instruction_count <= MOST_INSTRUCTIONS,
            "at most {MOST_INSTRUCTIONS} instructions can be shown at once"
        );
        let address = address_in(&arguments.memory_reference, arguments.offset)?;
        let all = self.session.disassemble(address, -i64::from(u32::MAX), u64::MAX)?;
        let first =
            all.partition_point(|listed| listed.address < address) as i64 + i64::from(arguments.instruction_offset);
        let [start, end] = [all.first(), all.last()].map(|listed| listed.map_or(address, |listed| listed.address));
        let at_index = |index: i64| {
            if let Some(listed) = usize::try_from(index).ok().and_then(|index| all.get(index)) {
                return self.instruction(listed);
            }
            let address = if index < 0 {
                start.wrapping_add_signed(WORD * index)
            } else {
                end.wrapping_add_signed(WORD * (index + 1 - all.len() as i64))
            };
            json!({"address": format!("{address:#x}"), "instruction": "", "presentationHint": "invalid"})
        };
        Ok(
            json!({"instructions": (first..).take(arguments.instruction_count as usize).map(at_index).collect::<Vec<_>>()}),
        )
    }
}
