//! The table of commands, and finding one by what the user has typed.

use anyhow::{Result, bail};
use wavetank_debuggee::protocol::{
    Cause,
    Distance::{Continue, Finish, Next, NextInstruction, Step, StepInstruction},
    Group,
    Motion::{self, Backward, Forward},
    Source, Stop, Use,
};

use crate::session::Session;

/// What the commands remember.
#[derive(Default)]
pub(crate) struct State {
    /// The lines that have yet to be shown.
    pub said: Vec<String>,
    pub is_done: bool,
    /// The last motion, and how often it is still to be made.
    pub(super) repeats: Option<(Motion, u64)>,
    /// The next line for `list`.
    pub(super) listing: Option<Source>,
    /// How many values `print` has shown.
    pub(super) printed: u64,
    /// The thread and the function of the last stop.
    pub(super) last_place: Option<(Option<u64>, String)>,
}

impl State {
    /// The motion to make again, if the last has ended as it was meant to.
    pub fn next_repeat(&mut self, stop: Option<&Stop>) -> Option<Motion> {
        let (motion, left) = self.repeats.take().filter(|&(_, left)| left > 0)?;
        let is_continue = matches!(motion, Forward(Continue) | Backward(Continue));
        let goes_on = if is_continue {
            matches!(stop?.cause, Cause::Breakpoint(_) | Cause::Watchpoint(_))
        } else {
            stop?.cause == Cause::Step
        };
        self.repeats = goes_on.then_some((motion, left - 1));
        goes_on.then_some(motion)
    }
}

/// What a command works on.
pub(crate) struct Console<'a> {
    pub session: &'a mut Session,
    pub state: &'a mut State,
}

impl Console<'_> {
    pub fn say(&mut self, line: impl Into<String>) {
        self.state.said.push(line.into());
    }
}

/// What follows a command's name.
#[derive(Clone, Copy)]
pub(super) struct Rest<'a> {
    /// What follows a slash, as in `print/x`.
    pub format: &'a str,
    pub text: &'a str,
}

enum Action {
    Move(Motion),
    /// It starts or ends the program.
    Control(fn(&mut Console, Rest) -> Result<()>),
    Other(fn(&mut Console, Rest) -> Result<()>),
}

struct Command {
    /// Its name, and then its other names. The start of a name will do, if no other has it.
    names: &'static [&'static str],
    arguments: &'static str,
    help: &'static str,
    action: Action,
}

const fn other(
    names: &'static [&'static str],
    arguments: &'static str,
    help: &'static str,
    run: fn(&mut Console, Rest) -> Result<()>,
) -> Command {
    Command { names, arguments, help, action: Action::Other(run) }
}

const fn control(
    names: &'static [&'static str],
    arguments: &'static str,
    help: &'static str,
    run: fn(&mut Console, Rest) -> Result<()>,
) -> Command {
    Command { names, arguments, help, action: Action::Control(run) }
}

const fn motion(names: &'static [&'static str], help: &'static str, motion: Motion) -> Command {
    Command { names, arguments: "[N]", help, action: Action::Move(motion) }
}

#[rustfmt::skip]
const COMMANDS: &[Command] = &[
    control(&["run", "r"], "[< FILE]", "Start the program, or start it again", |console, rest| console.start(rest.text, false)),
    control(&["start", "starti"], "[< FILE]", "The same, and stop at the first instruction of its first kernel", |console, rest| console.start(rest.text, true)),
    other(&["break", "b"], "PLACE [if CONDITION]", "Stop at FILE:LINE, a kernel, a function, or *KERNEL+OFFSET", |console, rest| console.set_breakpoint(rest.text, false)),
    other(&["tbreak"], "PLACE [if CONDITION]", "The same, once", |console, rest| console.set_breakpoint(rest.text, true)),
    other(&["watch"], "VALUE [if CONDITION]", "Stop after a write to a value in memory, LDS or scratch", |console, rest| console.set_watchpoint(rest.text, Use::Write)),
    other(&["rwatch"], "VALUE [if CONDITION]", "The same for a read", |console, rest| console.set_watchpoint(rest.text, Use::Read)),
    other(&["awatch"], "VALUE [if CONDITION]", "The same for either", |console, rest| console.set_watchpoint(rest.text, Use::Any)),
    other(&["condition"], "N [CONDITION]", "Change or remove a breakpoint's condition", |console, rest| console.set_condition(rest.text)),
    other(&["delete", "d"], "[N...]", "Delete these breakpoints, or all", |console, rest| console.delete(rest.text)),
    other(&["disable"], "[N...]", "Switch them off", |console, rest| console.enable(rest.text, false)),
    other(&["enable"], "[N...]", "Switch them on", |console, rest| console.enable(rest.text, true)),
    motion(&["continue", "c"], "Run to the next breakpoint", Forward(Continue)),
    motion(&["step", "s"], "Run the wave to its next line, into calls", Forward(Step)),
    motion(&["next", "n"], "The same, over calls", Forward(Next)),
    motion(&["stepi", "si"], "Run one instruction of the wave", Forward(StepInstruction)),
    motion(&["nexti", "ni"], "The same, over calls", Forward(NextInstruction)),
    motion(&["finish", "fin"], "Run until the frame returns; in the kernel's own, to the end of the launch", Forward(Finish)),
    motion(&["reverse-continue", "rc"], "Go back to the last breakpoint, or to the start of the launch", Backward(Continue)),
    motion(&["reverse-step", "rs"], "Go back one line, into calls", Backward(Step)),
    motion(&["reverse-next", "rn"], "The same, over calls", Backward(Next)),
    motion(&["reverse-stepi", "rsi"], "Go back one instruction of the wave", Backward(StepInstruction)),
    motion(&["reverse-nexti", "rni"], "The same, over calls", Backward(NextInstruction)),
    motion(&["reverse-finish"], "Go back to where the frame was called", Backward(Finish)),
    other(&["goto"], "N", "Go to instruction N of the launch, as `origin` numbers them", |console, rest| console.go_to(rest.text)),
    other(&["record"], "[KERNEL]", "Record the launches of a kernel, or all, although they have no breakpoint", |console, rest| console.record(rest.text)),
    other(&["print", "p"], "[/FORMAT] VALUE", "Show a value. A format is x, t, d, u, f, or a type such as bf16", |console, rest| console.print(rest)),
    other(&["lanes"], "[/FORMAT] VALUE", "Show a value in every lane", |console, rest| console.print_lanes(rest)),
    other(&["x"], "[/COUNT FORMAT] POINTER", "Show memory, as in `x/8f out` or `x/16bf16 $lds+64`", |console, rest| console.examine(rest)),
    other(&["set", "set variable", "set var"], "TARGET = VALUE", "Change a variable, a register or memory", |console, rest| console.assign(rest.text)),
    other(&["origin"], "VALUE | #N", "Say who wrote a register or memory, and from what; or follow input N further", |console, rest| console.origin(rest.text)),
    other(&["matrix"], "[REGISTER]", "Show the operands of the nearest matrix instruction, or one of them", |console, rest| console.matrix(rest.text)),
    other(&["backtrace", "bt", "where"], "", "Show the wave's calls", |console, _| console.backtrace()),
    other(&["frame", "f"], "[N]", "Show or choose a frame", |console, rest| console.choose_frame(rest.text)),
    other(&["up"], "", "Choose the caller's frame", |console, _| console.move_frame(1)),
    other(&["down"], "", "Choose the callee's frame", |console, _| console.move_frame(-1)),
    other(&["thread", "t"], "[N]", "Show or choose a wave, by its number in `info threads`", |console, rest| console.choose_thread(rest.text)),
    other(&["lane"], "[N]", "Show or choose a lane", |console, rest| console.choose_lane(rest.text)),
    other(&["list", "l"], "[[FILE:]LINE]", "Show source", |console, rest| console.list(rest.text)),
    other(&["disassemble"], "[all]", "Show the instructions around the wave's, with their source", |console, rest| console.disassemble(rest.text)),
    other(&["info accesses"], "[/FORMAT] [all]", "Show the addresses, mask and values of each load and store on the line", |console, rest| console.accesses(rest)),
    other(&["info args"], "[/FORMAT]", "Show the frame's arguments", |console, rest| console.show_group(Group::Arguments, rest.format)),
    other(&["info locals"], "[/FORMAT]", "Show its variables", |console, rest| console.show_group(Group::Locals, rest.format)),
    other(&["info ids"], "", "Show the ids of the workgroup and the work-item", |console, _| console.show_group(Group::Ids, "")),
    other(&["info registers"], "[/FORMAT] [NAME...]", "Show the scalar registers, or those that are named", |console, rest| console.registers(rest)),
    other(&["info all-registers"], "[/FORMAT]", "Show the vector registers too", |console, rest| console.all_registers(rest.format)),
    other(&["info threads"], "", "List the resident waves", |console, _| console.list_threads()),
    other(&["info breakpoints", "info watchpoints"], "", "List the breakpoints and watchpoints", |console, _| console.list_breakpoints()),
    control(&["kill"], "", "End the program", |console, _| console.kill()),
    other(&["help", "h"], "[COMMAND]", "List the commands", |console, rest| help(console, rest.text)),
    control(&["quit", "q", "exit"], "", "End the program, and leave", |console, _| console.quit()),
];

fn split_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    text.split_at(text.find(|letter: char| !letter.is_ascii_alphabetic() && letter != '-').unwrap_or(text.len()))
}

fn named(name: &str) -> Result<&'static Command> {
    let has = |test: &dyn Fn(&str) -> bool| {
        COMMANDS.iter().filter(|command| command.names.iter().any(|own| test(own))).collect::<Vec<_>>()
    };
    let words = name.split(' ').count();
    let starts_so = |own: &str| own.starts_with(name) && own.split(' ').count() == words;
    match (&has(&|own| own == name)[..], &has(&starts_so)[..]) {
        ([command], _) | (_, [command]) => Ok(command),
        (_, []) => bail!("there is no command `{name}`; `help` lists them"),
        (_, several) => {
            bail!("`{name}` could be {}", several.iter().map(|command| command.names[0]).collect::<Vec<_>>().join(", "))
        }
    }
}

/// The command that `line` starts with, and the rest of it.
fn split(line: &str) -> Result<(&'static Command, Rest<'_>)> {
    let (first, after_first) = split_word(line);
    let (second, after_second) = split_word(after_first);
    let (command, rest) = match (first, second) {
        ("", _) => bail!("there is no command `{}`; `help` lists them", line.trim()),
        ("i" | "info", _) => {
            (named(&format!("info {}", if second == "r" { "registers" } else { second }))?, after_second)
        }
        ("set", "var" | "variable") if after_second.starts_with(' ') => (named(first)?, after_second),
        _ => (named(first)?, after_first),
    };
    let Some(rest) = rest.trim_start().strip_prefix('/').filter(|_| command.arguments.starts_with("[/")) else {
        return Ok((command, Rest { format: "", text: rest.trim() }));
    };
    let (format, text) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    Ok((command, Rest { format, text: text.trim() }))
}

pub(crate) fn execute(console: &mut Console, line: &str) -> Result<()> {
    if line.trim().is_empty() || line.trim_start().starts_with('#') {
        return Ok(());
    }
    let (command, rest) = split(line)?;
    match command.action {
        Action::Move(motion) => console.make_motion(motion, rest.text),
        Action::Control(run) | Action::Other(run) => run(console, rest),
    }
}

/// What sort of command a line is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sort {
    /// A step, which an empty line repeats.
    Step,
    /// It starts or ends the program, which in an editor is for that to do.
    Control,
    Other,
}

/// `None` if `line` is no command.
pub(crate) fn sort_of(line: &str) -> Option<Sort> {
    Some(match split(line).ok()?.0.action {
        Action::Move(_) => Sort::Step,
        Action::Control(_) => Sort::Control,
        Action::Other(_) => Sort::Other,
    })
}

fn help(console: &mut Console, topic: &str) -> Result<()> {
    let chosen = if topic.is_empty() { COMMANDS } else { std::slice::from_ref(split(topic)?.0) };
    for Command { names, arguments, help, .. } in chosen {
        let short = names
            .get(1)
            .filter(|short| short.len() < names[0].len())
            .map(|short| format!(", {short}"))
            .unwrap_or_default();
        console.say(format!("{:<38}{help}", format!("{}{short} {arguments}", names[0])));
    }
    if topic.is_empty() {
        console.say("");
        console.say(
            "A value is written as in C, with variables, arguments, blockIdx, threadIdx, workgroup, wave and lane.",
        );
        console.say("Registers are $v3, $v3[LANE], $s[0:1] and $exec. `$v3.f32` gives one a type, and `out[0]@8` is eight elements.");
    }
    Ok(())
}

/// Where the word starts that `line` ends in, and what it could become: a command, or else one of `names`.
pub(crate) fn completions(line: &str, names: &[String]) -> (usize, Vec<String>) {
    let typed = line.trim_start();
    let commands = COMMANDS.iter().map(|command| command.names[0]).filter(|name| name.starts_with(typed));
    let commands: Vec<_> = commands.map(str::to_owned).collect();
    if !commands.is_empty() {
        return (line.len() - typed.len(), commands);
    }
    let before = line.trim_end_matches(|letter: char| letter.is_alphanumeric() || letter == '_' || letter == '$');
    let word = &line[before.len()..];
    (before.len(), names.iter().filter(|name| name.starts_with(word)).cloned().collect())
}
