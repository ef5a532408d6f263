//! An editor's breakpoints. Each request replaces all those of one kind, or of one file.

use anyhow::{Context, Result};
use dapts::DataBreakpointAccessType;
use serde::Deserialize;
use serde_json::{Value, json};
use wavetank_debuggee::protocol::{Trigger, Use, Watched};

use super::{Adapter, inspecting::address_in};
use crate::breakpoints::trigger_at;

/// As in the protocol, where an offset can be negative.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct InstructionBreakpoint {
    instruction_reference: String,
    #[serde(default)]
    offset: i64,
    condition: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct InstructionBreakpoints {
    breakpoints: Vec<InstructionBreakpoint>,
}

/// One that an editor wants.
struct Wanted {
    text: String,
    trigger: Result<Trigger>,
    condition: Option<String>,
}

impl Adapter<'_> {
    /// A kernel's code is only known once it is launched, so every breakpoint that can be read counts as verified.
    fn replace(
        &mut self,
        is_replaced: impl Fn(&Trigger) -> bool,
        wanted: impl Iterator<Item = Wanted>,
    ) -> Result<Value> {
        self.session.breakpoints.entries.retain(|entry| !is_replaced(&entry.breakpoint.trigger));
        let mut answers = Vec::new();
        for Wanted { text, trigger, condition } in wanted {
            let added = trigger.and_then(|trigger| self.session.breakpoints.add(&text, trigger, condition.as_deref()));
            answers.push(match added.map(|entry| &entry.breakpoint) {
                Ok(breakpoint) => match breakpoint.trigger {
                    Trigger::Line { line, .. } => {
                        json!({"id": breakpoint.id, "verified": true, "line": line - 1 + self.first_line})
                    }
                    _ => json!({"id": breakpoint.id, "verified": true}),
                },
                Err(error) => json!({"verified": false, "message": format!("{error:#}")}),
            });
        }
        self.session.configure();
        Ok(json!({"breakpoints": answers}))
    }

    pub(super) fn set_line_breakpoints(&mut self, arguments: dapts::SetBreakpointsArguments) -> Result<Value> {
        let path = arguments.source.path.context("the source has no path")?;
        let first_line = self.first_line;
        let wanted = arguments.breakpoints.into_iter().flatten().map(|own| {
            let line = own.line.checked_add(1 - first_line).filter(|&line| line > 0).context("there is no such line");
            Wanted {
                text: format!("{path}:{}", own.line),
                trigger: line.map(|line| Trigger::Line { file: path.clone(), line }),
                condition: own.condition,
            }
        });
        self.replace(|trigger| matches!(trigger, Trigger::Line { file, .. } if *file == path), wanted)
    }

    pub(super) fn set_function_breakpoints(
        &mut self,
        arguments: dapts::SetFunctionBreakpointsArguments,
    ) -> Result<Value> {
        let wanted = arguments.breakpoints.into_iter();
        let wanted =
            wanted.map(|own| Wanted { trigger: trigger_at(&own.name, None), text: own.name, condition: own.condition });
        self.replace(|trigger| matches!(trigger, Trigger::Function(_) | Trigger::Instruction { .. }), wanted)
    }

    pub(super) fn set_instruction_breakpoints(&mut self, arguments: InstructionBreakpoints) -> Result<Value> {
        let wanted = arguments.breakpoints.into_iter().map(|own| Wanted {
            trigger: address_in(&own.instruction_reference, own.offset).map(Trigger::Address),
            text: own.instruction_reference,
            condition: own.condition,
        });
        self.replace(|trigger| matches!(trigger, Trigger::Address(_)), wanted)
    }

    /// The id of some data is its name and its bytes, as JSON.
    pub(super) fn describe_data(&mut self, arguments: dapts::DataBreakpointInfoArguments) -> Result<Value> {
        let (focus, expression) = match arguments.variables_reference.filter(|&reference| reference != 0) {
            Some(reference) => self.expression_of(reference, &arguments.name)?,
            None => (self.focus_of(arguments.frame_id)?, arguments.name),
        };
        Ok(match self.session.watchable(focus, &expression) {
            Ok(watched) => json!({
                "dataId": json!((&expression, watched)).to_string(),
                "description": expression,
                "accessTypes": ["write", "read", "readWrite"],
            }),
            Err(error) => json!({"dataId": null, "description": format!("{error:#}")}),
        })
    }

    pub(super) fn set_data_breakpoints(&mut self, arguments: dapts::SetDataBreakpointsArguments) -> Result<Value> {
        let wanted = arguments.breakpoints.into_iter().map(|own| {
            let use_ = match own.access_type {
                Some(DataBreakpointAccessType::Read) => Use::Read,
                Some(DataBreakpointAccessType::ReadWrite) => Use::Any,
                _ => Use::Write,
            };
            let data =
                serde_json::from_str::<(String, Watched)>(&own.data_id).context("that is not the id of any data");
            let text = data.as_ref().map(|(name, _)| name.clone()).unwrap_or_default();
            Wanted { text, trigger: data.map(|(_, watched)| Trigger::Watch(watched, use_)), condition: own.condition }
        });
        self.replace(|trigger| matches!(trigger, Trigger::Watch(..)), wanted)
    }

    /// Moves a breakpoint's mark to the line that has the code.
    pub(super) fn report_bound(&mut self, id: u32, line: Option<u32>) {
        if let Some(line) = line {
            let breakpoint = json!({"id": id, "verified": true, "line": line - 1 + self.first_line});
            self.raise("breakpoint", json!({"reason": "changed", "breakpoint": breakpoint}));
        }
    }
}
