//! The debugger in a terminal, in gdb's words.

mod commands;
mod editor;
mod looking;
mod running;
mod stopping;

use std::{
    io::{self, BufRead, IsTerminal, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    sync::mpsc::{self, Receiver},
};

use anyhow::{Context, Result};
use wavetank_system::{printable, printable_lines};

pub(crate) use self::commands::{Console, Sort, State, completions, execute, sort_of};
use crate::{
    Program,
    session::{News, RunEvent, Session},
    signals,
};

/// What to do first.
pub enum Startup {
    /// A command.
    Command(String),
    /// The commands in a file.
    Script(PathBuf),
}

struct Prompt {
    session: Session,
    events: Receiver<RunEvent>,
    state: commands::State,
    has_failed: bool,
}

impl Prompt {
    /// Prints what has been said. A reader that has gone ends the session.
    fn flush(&mut self) {
        let text: String = self.state.said.drain(..).map(|line| line + "\n").collect();
        let written = io::stdout().write_all(printable_lines(&text).as_bytes()).and_then(|()| io::stdout().flush());
        let Err(error) = written else { return };
        self.state.is_done = true;
        if error.kind() != io::ErrorKind::BrokenPipe {
            self.has_failed = true;
            _ = writeln!(io::stderr(), "error: cannot write the standard output: {error}");
        }
    }

    fn report(&mut self, news: &News) {
        let mut console = Console { session: &mut self.session, state: &mut self.state };
        console.report(news);
        self.flush();
    }

    /// Waits until a launch has stopped or the program has ended.
    fn wait(&mut self) {
        while self.session.has_program() && self.session.stop().is_none() {
            let news = self.session.next_stop().or_else(|| self.session.handle(self.events.recv().ok()?));
            news.iter().for_each(|news| self.report(news));
        }
    }

    fn run_line(&mut self, line: &str) {
        // The program may have been killed from outside.
        while let Ok(event) = self.events.try_recv() {
            self.session.handle(event).iter().for_each(|news| self.report(news));
        }
        let outcome = self.execute_and_wait(line);
        self.flush();
        if let Err(error) = outcome {
            self.has_failed = true;
            _ = writeln!(io::stderr(), "error: {}", printable(&format!("{error:#}")));
        }
    }

    fn execute_and_wait(&mut self, line: &str) -> Result<()> {
        execute(&mut Console { session: &mut self.session, state: &mut self.state }, line)?;
        self.flush();
        self.wait();
        while let Some(motion) = self.state.next_repeat(self.session.stop()) {
            self.session.resume(motion)?;
            self.wait();
        }
        Ok(())
    }

    fn run_lines(&mut self, lines: impl Iterator<Item = String>) {
        for line in lines {
            self.run_line(line.trim_start_matches('\u{feff}'));
            if self.state.is_done {
                return;
            }
        }
    }
}

fn read_script(path: &Path) -> Result<Vec<String>> {
    let bytes = wavetank_system::read_whole(path).with_context(|| format!("cannot read {}", path.display()))?;
    let text = String::from_utf8(bytes)
        .ok()
        .with_context(|| format!("{} is not UTF-8 text; save it as that", path.display()))?;
    Ok(text.split(['\n', '\r']).map(str::to_owned).collect())
}

/// Runs the commands of `startup`, and then, unless `is_batch`, those of the standard input. In a batch, the status is
/// 1 if a command has failed.
pub fn run(program: Program, startup: &[Startup], is_batch: bool) -> Result<ExitCode> {
    let mut lines = Vec::new();
    for item in startup {
        match item {
            Startup::Command(line) => lines.push(line.clone()),
            Startup::Script(path) => lines.extend(read_script(path)?),
        }
    }
    let (sender, events) = mpsc::channel();
    let session = Session::new(program, false, sender);
    signals::handle(session.current_run.clone(), true)?;
    let mut prompt = Prompt { session, events, state: commands::State::default(), has_failed: false };
    prompt.run_lines(lines.into_iter());
    if is_batch || prompt.state.is_done {
        return Ok(ExitCode::from(u8::from(is_batch && prompt.has_failed)));
    }
    if io::stdin().is_terminal() {
        editor::converse(&mut prompt)?;
    } else {
        let lines = io::stdin().lock().split(b'\n').map_while(Result::ok);
        prompt.run_lines(lines.map(|line| String::from_utf8_lossy(&line).into_owned()));
    }
    Ok(ExitCode::SUCCESS)
}
