//! The commands that start, move and end the program, and what is said when it stops.

use std::{os::unix::process::ExitStatusExt, process::ExitStatus};

use anyhow::{Context, Result, ensure};
use wavetank_debuggee::protocol::{Cause, Distance, Motion, Stop};
use wavetank_system::short_name;

use super::Console;
use crate::session::News;

fn ending(status: ExitStatus) -> String {
    match (status.code(), status.signal()) {
        (Some(0), _) => "The program has exited normally.".to_owned(),
        (Some(code), _) => format!("The program has exited with status {code}."),
        (_, signal) => format!("The program was ended by signal {}.", signal.unwrap_or(0)),
    }
}

impl Console<'_> {
    pub(super) fn start(&mut self, text: &str, stops_at_once: bool) -> Result<()> {
        let input = text.strip_prefix('<').map(str::trim);
        ensure!(text.is_empty() || input.is_some(), "give the program's arguments to `wavetank debug`, after its name");
        self.session.program.input = input.map(Into::into);
        self.state.last_place = None;
        self.state.repeats = None;
        self.session.start(stops_at_once)
    }

    pub(super) fn make_motion(&mut self, motion: Motion, count: &str) -> Result<()> {
        let times = if count.is_empty() { Some(1) } else { count.parse::<u64>().ok().filter(|&times| times > 0) };
        let times = times.with_context(|| format!("`{count}` is not a number of times"))?;
        self.session.resume(motion)?;
        self.state.repeats = Some((motion, times - 1));
        Ok(())
    }

    pub(super) fn go_to(&mut self, time: &str) -> Result<()> {
        let time = time.parse().ok().context("give the number of an instruction of the launch")?;
        self.make_motion(Motion::To(time), "")
    }

    pub(super) fn record(&mut self, pattern: &str) -> Result<()> {
        self.session.recorded.push(if pattern.is_empty() { "*" } else { pattern }.to_owned());
        self.session.configure();
        Ok(())
    }

    pub(super) fn kill(&mut self) -> Result<()> {
        ensure!(self.session.kill(), "the program is not running");
        self.say("The program has been killed.");
        Ok(())
    }

    pub(super) fn quit(&mut self) -> Result<()> {
        self.state.is_done = true;
        Ok(())
    }

    pub(super) fn report(&mut self, news: &News) {
        match news {
            News::Stopped => self.session.stop().cloned().iter().for_each(|stop| self.report_stop(stop)),
            News::Lost => self.say("The process that was stopped has ended."),
            News::Exited(status) => {
                self.say(ending(*status));
                let unbound =
                    self.session.breakpoints.entries.iter().filter(|entry| entry.is_enabled && !entry.is_bound);
                let lines: Vec<_> = unbound
                    .map(|entry| {
                        format!(
                            "No kernel that ran has code for breakpoint {}, {}. Lines need -g.",
                            entry.breakpoint.id, entry.text
                        )
                    })
                    .collect();
                self.state.said.extend(lines);
            }
            News::Bound { .. } | News::Output { .. } => {}
        }
    }

    fn report_stop(&mut self, stop: &Stop) {
        let kernel = short_name(&stop.kernel);
        let heading = match stop.cause {
            Cause::Breakpoint(id) => Some(format!("Breakpoint {id}")),
            Cause::Watchpoint(id) => {
                let text = self.session.breakpoints.get(id).map(|entry| entry.text.clone()).unwrap_or_default();
                Some(format!("Watchpoint {id}: {text}"))
            }
            Cause::Step => None,
            Cause::Pause => Some("Paused".to_owned()),
            Cause::Fault => Some("Fault".to_owned()),
            Cause::Finding => Some("Finding".to_owned()),
            Cause::EndOfLaunch => {
                Some(format!("The launch of {kernel} has ended, after {} instructions.", stop.time.unwrap_or(0)))
            }
            Cause::StartOfHistory => Some("There is no more history.".to_owned()),
        };
        // The steps of a count before its last are not shown.
        let repeats = self.state.repeats;
        if self.state.next_repeat(Some(stop)).is_some() {
            self.state.repeats = repeats;
            return;
        }
        let is_plain_step = heading.is_none() && stop.notes.is_empty();
        self.state.said.extend(heading.into_iter().chain(stop.notes.iter().map(|note| format!("  {note}"))));
        if stop.time.is_none() {
            self.say("  This launch ran at full speed, so it has no history. `run` starts again, and records it.");
        }
        let by_instructions = |(motion, _)| match motion {
            Motion::Forward(distance) | Motion::Backward(distance) => {
                matches!(distance, Distance::StepInstruction | Distance::NextInstruction)
            }
            Motion::To(_) => true,
        };
        let shows_instruction =
            !matches!(stop.cause, Cause::Step | Cause::Breakpoint(_)) || repeats.is_some_and(by_instructions);
        if stop.focus.thread.is_some() {
            // If the process has just ended, the next event says so.
            _ = self.show_place(!is_plain_step, shows_instruction);
        }
    }
}
