//! Runs the commands of the README and the guides, as a new user with torch would.
//!
//! A page's blocks run in order, in a folder that has a copy of `examples`.
//!
//! | A block of | Is |
//! |---|---|
//! | `sh` | Run. It must succeed |
//! | `console` | Run, a command for each `$`. Each line that is shown must be in the output, where `...` is any text |
//! | any language, with `title="NAME"` | Saved as that file |

use std::{env, fs, os::unix::fs::symlink, path::Path, process::Command};

use anyhow::{Result, ensure};

use super::{Session, newcomer::Newcomer};
use crate::{
    tools::{self, output},
    torch_env,
};

/// The suites `install` and `install-git` run the first kind, and `.ci/run` the second.
const RUN_ELSEWHERE: [&str; 2] = ["pip install ", "cargo test "];

/// Whether `line` has the parts of `shown` in their order.
fn is_as_shown(line: &str, shown: &str) -> bool {
    let mut rest = line;
    shown.trim().split("...").all(|part| rest.split_once(part).map(|(_, after)| rest = after).is_some())
}

struct Reader<'a> {
    newcomer: Newcomer,
    python: &'a Path,
    commands: usize,
}

impl Reader<'_> {
    fn shell(&self, script: &str) -> Result<Command> {
        let mut shell = self.newcomer.shell(script);
        let path = env::join_paths([self.python.with_file_name(""), self.newcomer.programs.clone()])?;
        shell.env("PATH", path).envs(torch_env::caches()?);
        shell.env("PYTHONPATH", tools::cache("manual")?);
        Ok(shell)
    }

    fn run_script(&mut self, block: &str) -> Result<()> {
        let is_ours = |line: &&str| !RUN_ELSEWHERE.iter().any(|start| line.starts_with(start));
        let lines: Vec<_> = block.lines().filter(is_ours).collect();
        self.commands += lines.len();
        output(&mut self.shell(&lines.join("\n"))?).map(drop)
    }

    fn run_transcript(&mut self, block: &str) -> Result<()> {
        for exchange in format!("\n{block}").split("\n$ ").skip(1) {
            let (command, shown) = exchange.split_once('\n').unwrap_or((exchange, ""));
            let ran = self.shell(&format!("exec 2>&1; {command}"))?.output()?;
            let text = String::from_utf8_lossy(&ran.stdout);
            let missing = shown.lines().find(|shown| !text.lines().any(|line| is_as_shown(line, shown)));
            ensure!(missing.is_none(), "`{command}` does not print {missing:?}:\n{text}");
            let shows_failure = shown.contains("error: ") || shown.contains("fault in kernel");
            ensure!(ran.status.success() != shows_failure, "`{command}` ended with {}:\n{text}", ran.status);
            self.commands += 1;
        }
        Ok(())
    }

    fn follow(&mut self, page: &Path) -> Result<String> {
        output(self.newcomer.shell("cp -r \"$0\" .").arg(tools::root().join("examples")))?;
        for block in fs::read_to_string(page)?.split("```").skip(1).step_by(2) {
            let (kind, text) = block.split_once('\n').unwrap_or_default();
            match kind.split('"').collect::<Vec<_>>()[..] {
                ["sh"] => self.run_script(text)?,
                ["console"] => self.run_transcript(text)?,
                [_, name, _] => fs::write(self.newcomer.work.path().join(name), text)?,
                _ => {}
            }
        }
        ensure!(self.commands > 0, "it has no command");
        Ok(format!("{} commands do as it says", self.commands))
    }
}

/// Lays the plugin out as pip would. pip itself would replace the command while other suites run it.
fn install_plugin() -> Result<()> {
    symlink(tools::root().join("python/wavetank"), tools::emptied("manual")?.join("wavetank"))?;
    let metadata = tools::cache("manual/wavetank-0.dist-info")?;
    fs::write(metadata.join("METADATA"), "Name: wavetank\nVersion: 0\n")?;
    Ok(fs::write(metadata.join("entry_points.txt"), "[pytest11]\nwavetank = wavetank.pytest_plugin\n")?)
}

pub fn run(session: &mut Session) -> Result<()> {
    let wavetank = tools::wavetank()?;
    let python = torch_env::wheel(torch_env::WHEELS[0])?;
    install_plugin()?;
    let guides = tools::files(&tools::root().join("docs/guides"), "md")?;
    for page in [tools::root().join("README.md")].into_iter().chain(guides) {
        let mut reader = Reader { newcomer: Newcomer::new(&wavetank)?, python: &python, commands: 0 };
        session.record(page.strip_prefix(tools::root())?.display(), reader.follow(&page));
    }
    Ok(())
}

#[test]
fn dots_stand_for_any_text() {
    assert!(is_as_shown("a: 1 launch, 0.3 s", "  a: 1 launch, ... s"));
    assert!(!is_as_shown("a: 2 launches, 0.3 s", "a: 1 launch, ... s") && !is_as_shown("b a", "a...b"));
}
