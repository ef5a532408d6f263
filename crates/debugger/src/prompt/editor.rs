//! Reading commands in a terminal, with history and completion.

use anyhow::Result;
use rustyline::{
    CompletionType, Config, Context, Editor, Helper, completion::Completer, error::ReadlineError,
    highlight::Highlighter, hint::Hinter, history::FileHistory, validate::Validator,
};

use super::{Console, Prompt, Sort, completions, sort_of};

const PROMPT: &str = "(wavetank) ";

/// The names that the stopped launch has.
#[derive(Default)]
struct Names(Vec<String>);

impl Completer for Names {
    type Candidate = String;

    fn complete(&self, line: &str, position: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(completions(&line[..position], &self.0))
    }
}

impl Hinter for Names {
    type Hint = String;
}

impl Highlighter for Names {}
impl Validator for Names {}
impl Helper for Names {}

pub(super) fn converse(prompt: &mut Prompt) -> Result<()> {
    let config = Config::builder().completion_type(CompletionType::List).auto_add_history(true).build();
    let mut editor: Editor<Names, FileHistory> = Editor::with_config(config)?;
    let (chosen, mut usual) = wavetank_system::cache_folders();
    let folder = chosen.or_else(|| usual.next()).filter(|folder| wavetank_system::make_private(folder).is_ok());
    let history = folder.map(|folder| folder.join("debug-history"));
    // The history is a convenience, and its file need not exist.
    _ = history.as_ref().map(|path| editor.load_history(path));
    println!("Set a breakpoint with `break FILE:LINE` or `break KERNEL`, and then `run`. `help` lists the commands.");
    let mut previous = String::new();
    while !prompt.state.is_done {
        editor.set_helper(Some(Names(Console { session: &mut prompt.session, state: &mut prompt.state }.names())));
        match editor.readline(PROMPT) {
            // As in gdb, an empty line steps again.
            Ok(line) if line.trim().is_empty() && sort_of(&previous) == Some(Sort::Step) => prompt.run_line(&previous),
            Ok(line) => {
                prompt.run_line(&line);
                previous = line;
            }
            Err(ReadlineError::Interrupted) => {}
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(error.into()),
        }
    }
    _ = history.as_ref().map(|path| editor.append_history(path));
    Ok(())
}
