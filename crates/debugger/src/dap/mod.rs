//! The debugger in an editor: the Debug Adapter Protocol, on standard input and output.
//!
//! Waves are threads. The protocol has no word for lanes, origins or matrices, so the editor's console takes the prompt's
//! commands as well as expressions.

mod breakpoints;
mod inspecting;
mod wire;

use std::{
    collections::HashMap, ffi::OsString, io, os::unix::process::ExitStatusExt, path::PathBuf, sync::mpsc, thread,
};

use anyhow::{Context, Result, bail, ensure};
use dapts::{Capabilities, SteppingGranularity};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use wavetank_debuggee::protocol::{Cause, Distance, Focus, Motion, Stop};

use self::inspecting::Handles;
use crate::{
    Program,
    prompt::State,
    session::{News, RunEvent, Session},
    signals,
};

/// The thread that stands for the program while no wave is stopped. Waves count from 1.
const PROGRAM_THREAD: u64 = i32::MAX as u64;

enum Input {
    Message(Vec<u8>),
    /// The editor has gone, or what it sends can no longer be read.
    End(io::Result<()>),
    Run(RunEvent),
}

impl From<RunEvent> for Input {
    fn from(event: RunEvent) -> Self {
        Self::Run(event)
    }
}

/// The arguments of `launch`, which are each adapter's own.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Launch {
    /// A program, a Python script, or a saved launch.
    program: String,
    #[serde(default)]
    args: Vec<String>,
    gpu: Option<String>,
    /// More flags of `wavetank run`.
    #[serde(default)]
    flags: Vec<String>,
    /// The interpreter of a script.
    python: Option<String>,
    cwd: Option<PathBuf>,
    #[serde(default)]
    env: HashMap<String, String>,
    #[serde(default)]
    stop_on_entry: bool,
}

/// Makes the arguments of `wavetank` from the flags of `run`, and a program with its arguments.
pub type Commander<'a> = &'a dyn Fn(Vec<OsString>, Vec<OsString>) -> Result<Vec<OsString>>;

struct Adapter<'a> {
    session: Session,
    state: State,
    commander: Commander<'a>,
    handles: Handles,
    /// The events that follow the response in hand.
    events: Vec<dapts::Event>,
    /// There once `launch` has come, and until the program starts: whether to stop at once.
    pending_launch: Option<bool>,
    is_configured: bool,
    /// The number that the editor gives a file's first line.
    first_line: u32,
}

fn parse<T: DeserializeOwned>(arguments: Value) -> Result<T> {
    serde_json::from_value(arguments).context("its arguments are not valid")
}

fn capabilities() -> Capabilities {
    let yes = Some(true);
    Capabilities {
        supports_completions_request: yes,
        supports_conditional_breakpoints: yes,
        supports_configuration_done_request: yes,
        supports_data_breakpoints: yes,
        supports_disassemble_request: yes,
        supports_evaluate_for_hovers: yes,
        supports_function_breakpoints: yes,
        supports_instruction_breakpoints: yes,
        supports_set_expression: yes,
        supports_set_variable: yes,
        supports_step_back: yes,
        supports_stepping_granularity: yes,
        supports_terminate_request: yes,
        supports_value_formatting_options: yes,
        ..Capabilities::default()
    }
}

impl<'a> Adapter<'a> {
    fn new(session: Session, commander: Commander<'a>) -> Self {
        Self {
            session,
            state: State::default(),
            commander,
            handles: Handles::default(),
            events: Vec::new(),
            pending_launch: None,
            is_configured: false,
            first_line: 1,
        }
    }

    fn raise(&mut self, name: &str, body: Value) {
        self.events.push(dapts::Event::new(0, name.to_owned(), body));
    }

    fn say(&mut self, category: &str, text: &str) {
        self.raise("output", json!({"category": category, "output": text}));
    }

    fn launch(&mut self, launch: Launch) -> Result<()> {
        ensure!(self.pending_launch.is_none() && !self.session.has_program(), "a program has been launched already");
        ensure!(launch.cwd.as_ref().is_none_or(|folder| folder.is_dir()), "`cwd` is not a folder");
        let gpu = launch.gpu.map(|gpu| format!("--gpu={gpu}"));
        let is_script = launch.program.ends_with(".py");
        let python = is_script.then(|| launch.python.unwrap_or_else(|| "python3".to_owned()));
        // A program in the folder is meant before one on the PATH.
        let in_folder = launch.cwd.clone().unwrap_or_else(|| ".".into()).join(&launch.program);
        let program =
            if in_folder.is_file() { std::path::absolute(in_folder)?.into() } else { OsString::from(launch.program) };
        let words = python.map(Into::into).into_iter().chain([program]).chain(launch.args.into_iter().map(Into::into));
        let arguments =
            (self.commander)(gpu.into_iter().chain(launch.flags).map(Into::into).collect(), words.collect())?;
        self.session.program = Program { arguments, folder: launch.cwd, environment: launch.env, input: None };
        self.pending_launch = Some(launch.stop_on_entry);
        self.start_if_ready()
    }

    /// The program starts once the editor has both named it and set its breakpoints.
    fn start_if_ready(&mut self) -> Result<()> {
        let stops_at_once = self.pending_launch.take_if(|_| self.is_configured);
        stops_at_once.map_or(Ok(()), |stops_at_once| self.session.start(stops_at_once))
    }

    /// What the user sees of a thread, in the lane that they have chosen.
    fn focus_on(&self, thread: u64) -> Focus {
        Focus {
            thread: Some(thread).filter(|&thread| thread != PROGRAM_THREAD),
            lane: self.session.focus.lane,
            frame: 0,
        }
    }

    /// `distances` are for a step by lines and for one by instructions.
    fn make_motion(
        &mut self,
        arguments: Value,
        direction: fn(Distance) -> Motion,
        distances: [Distance; 2],
    ) -> Result<Value> {
        let dapts::NextArguments { thread_id, granularity, .. } = parse(arguments)?;
        let distance = distances[usize::from(granularity == Some(SteppingGranularity::Instruction))];
        if distance != Distance::Continue {
            self.session.focus = self.focus_on(thread_id);
        }
        self.session.resume(direction(distance))?;
        self.handles = Handles::default();
        Ok(json!({"allThreadsContinued": true}))
    }

    fn end(&mut self) {
        if self.session.kill() {
            self.raise("terminated", json!({}));
        }
    }

    fn serve(&mut self, command: &str, arguments: Value) -> Result<Value> {
        use Distance::{Continue, Finish, Next, NextInstruction, Step, StepInstruction};
        match command {
            "initialize" => {
                self.first_line = (arguments["linesStartAt1"] != false).into();
                self.raise("initialized", json!({}));
                return Ok(json!(capabilities()));
            }
            "launch" => self.launch(parse(arguments)?)?,
            "configurationDone" => {
                self.is_configured = true;
                self.start_if_ready()?;
            }
            "terminate" => self.end(),
            "disconnect" => {
                self.end();
                self.state.is_done = true;
            }
            "pause" => self.session.pause(),
            "continue" => return self.make_motion(arguments, Motion::Forward, [Continue; 2]),
            "next" => return self.make_motion(arguments, Motion::Forward, [Next, NextInstruction]),
            "stepIn" => return self.make_motion(arguments, Motion::Forward, [Step, StepInstruction]),
            "stepOut" => return self.make_motion(arguments, Motion::Forward, [Finish; 2]),
            "stepBack" => return self.make_motion(arguments, Motion::Backward, [Next, StepInstruction]),
            "reverseContinue" => return self.make_motion(arguments, Motion::Backward, [Continue; 2]),
            "setBreakpoints" => return self.set_line_breakpoints(parse(arguments)?),
            "setFunctionBreakpoints" => return self.set_function_breakpoints(parse(arguments)?),
            "setInstructionBreakpoints" => return self.set_instruction_breakpoints(parse(arguments)?),
            "dataBreakpointInfo" => return self.describe_data(parse(arguments)?),
            "setDataBreakpoints" => return self.set_data_breakpoints(parse(arguments)?),
            // A fault or a finding always stops.
            "setExceptionBreakpoints" => {}
            "threads" => return self.threads(),
            "stackTrace" => return self.stack_trace(parse(arguments)?),
            "scopes" => return self.scopes(parse(arguments)?),
            "variables" => return self.variables(parse(arguments)?),
            "setVariable" => return self.set_variable(parse(arguments)?),
            "setExpression" => return self.set_expression(parse(arguments)?),
            "evaluate" => return self.evaluate(parse(arguments)?),
            "completions" => return self.complete(parse(arguments)?),
            "disassemble" => return self.disassemble(parse(arguments)?),
            _ => bail!("the request `{command}` is not supported"),
        }
        Ok(json!({}))
    }

    /// The response to a message.
    fn respond(&mut self, message: &[u8]) -> Value {
        let request = serde_json::from_slice::<dapts::Request>(message).context("the message is not a request");
        let (seq, command) =
            request.as_ref().map_or((0, String::new()), |request| (request.seq, request.command.clone()));
        let response = match request.and_then(|request| self.serve(&request.command, request.arguments)) {
            Ok(body) => dapts::Response::success(seq, body),
            Err(error) => dapts::Response::error(seq, Some(format!("{error:#}")), None),
        };
        let mut response = json!(response);
        response["command"] = command.into();
        response
    }

    fn report_stop(&mut self, stop: &Stop) {
        use dapts::StoppedEventReason::{Breakpoint, DataBreakpoint, Entry, Exception, Pause, Step};
        let (reason, description) = match stop.cause {
            Cause::Breakpoint(_) => (Breakpoint, None),
            Cause::Watchpoint(_) => (DataBreakpoint, None),
            Cause::Step => (Step, None),
            Cause::Pause if stop.time == Some(0) => (Entry, None),
            Cause::Pause => (Pause, None),
            Cause::Fault => (Exception, Some("Fault")),
            Cause::Finding => (Exception, Some("Finding")),
            Cause::EndOfLaunch => (Step, Some("The launch has ended")),
            Cause::StartOfHistory => (Step, Some("There is no more history")),
        };
        stop.notes.iter().for_each(|note| self.say("console", &format!("{note}\n")));
        let body = dapts::StoppedEvent {
            all_threads_stopped: Some(true),
            description: description.map(str::to_owned),
            hit_breakpoint_ids: if let Cause::Breakpoint(id) | Cause::Watchpoint(id) = stop.cause {
                Some(vec![id.into()])
            } else {
                None
            },
            preserve_focus_hint: None,
            reason,
            text: stop.notes.first().cloned(),
            thread_id: Some(stop.focus.thread.unwrap_or(PROGRAM_THREAD)),
        };
        self.raise("stopped", json!(body));
    }

    fn report(&mut self, news: News) {
        match news {
            News::Stopped => self.session.stop().cloned().iter().for_each(|stop| self.report_stop(stop)),
            News::Bound { id, line } => self.report_bound(id, line),
            News::Lost => self.raise("continued", json!({"threadId": PROGRAM_THREAD, "allThreadsContinued": true})),
            News::Output { is_error, text } => self.say(if is_error { "stderr" } else { "stdout" }, &text),
            News::Exited(status) => {
                self.raise("exited", json!({"exitCode": status.code().unwrap_or(128 + status.signal().unwrap_or(0))}));
                self.raise("terminated", json!({}));
            }
        }
    }
}

/// Serves one editor, until it disconnects or goes.
pub fn run(commander: Commander) -> Result<()> {
    let (sender, inputs) = mpsc::channel();
    let session = Session::new(Program::default(), true, sender.clone());
    signals::handle(session.current_run.clone(), false)?;
    thread::spawn(move || {
        let mut input = io::stdin().lock();
        let end = loop {
            match wire::read(&mut input) {
                Ok(Some(message)) => _ = sender.send(Input::Message(message)),
                other => break other.map(drop),
            }
        };
        _ = sender.send(Input::End(end));
    });
    let mut adapter = Adapter::new(session, commander);
    let mut writer = wire::Writer::default();
    while !adapter.state.is_done {
        match inputs.recv()? {
            Input::Message(message) => writer.send("response", adapter.respond(&message))?,
            Input::End(end) => return end.context("cannot read the editor's messages"),
            Input::Run(event) => adapter.session.handle(event).into_iter().for_each(|news| adapter.report(news)),
        }
        adapter.session.next_stop().into_iter().for_each(|news| adapter.report(news));
        adapter.events.drain(..).try_for_each(|event| writer.send("event", json!(event)))?;
    }
    Ok(())
}

/// The responses to the messages in `input`, from an adapter that starts no program. It is for the fuzzer.
pub fn responses_to(mut input: &[u8]) -> Vec<Value> {
    let (sender, _events) = mpsc::channel::<Input>();
    let session = Session::new(Program::default(), true, sender);
    let mut adapter = Adapter::new(session, &|_, _| bail!("no program can be started here"));
    let messages = std::iter::from_fn(|| wire::read(&mut input).ok()?);
    messages.map(|message| adapter.respond(&message)).collect()
}
