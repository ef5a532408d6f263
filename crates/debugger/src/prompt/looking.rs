//! The commands that look at a stopped launch.

use anyhow::{Context, Result, ensure};
use wavetank_debuggee::protocol::{Focus, Frame, Group, Listed, Query, Shown, Source, Thread};
use wavetank_system::short_name;

use super::{Console, commands::Rest};

const LISTED_LINES: u32 = 10;
const INSTRUCTIONS_AROUND: u64 = 12;
const LANES_PER_ROW: usize = 8;
/// How many lanes of an access are shown at its start, besides the chosen one and the last.
const FIRST_LANES: usize = 3;

fn frame_text(frame: &Frame) -> String {
    let place = frame.source.as_ref().map(|source| format!(" at {}", source.short())).unwrap_or_default();
    format!("{}{place}", short_name(&frame.function))
}

fn wave_text(thread: &Thread) -> String {
    let [x, y, z] = thread.workgroup;
    format!("workgroup ({x}, {y}, {z}), wave {}", thread.wave)
}

fn instruction_text(listed: &Listed, is_current: bool) -> String {
    format!("{} +{:<#7x} {}", if is_current { "=>" } else { "  " }, listed.offset, listed.text)
}

/// A line with its number, as gdb shows it. `None` if its file is not here, or is shorter.
fn numbered_line(file: &str, line: u32) -> Option<String> {
    let bytes = Source { file: file.to_owned(), line, ..Source::default() }.text()?;
    let text = String::from_utf8_lossy(&bytes).replace('\t', "    ");
    Some(format!("{line:<6}{}", text.trim_start_matches('\u{feff}')))
}

fn source_text(source: &Source) -> String {
    numbered_line(&source.file, source.line).unwrap_or_else(|| source.to_string())
}

fn number_in<T: std::str::FromStr>(text: &str, noun: &str) -> Result<T> {
    text.parse().ok().with_context(|| format!("`{text}` is not the number of a {noun}"))
}

/// The type that gdb's letters for `x` stand for, or the format as it is.
fn examined_as(format: &str) -> String {
    let size = format.chars().find_map(|letter| "bhwg".find(letter)).map(|index| 8 << index);
    let kind = format
        .chars()
        .find_map(|letter| ["xb", "di", "uu", "ff"].into_iter().find_map(|pair| pair.strip_prefix(letter)));
    size.zip(kind)
        .filter(|_| format.len() == 2)
        .map_or_else(|| format.to_owned(), |(bits, kind)| format!("{kind}{bits}"))
}

impl Console<'_> {
    fn own_thread(&self) -> Result<Thread> {
        let threads = self.session.threads()?;
        threads
            .into_iter()
            .find(|thread| Some(thread.number) == self.session.focus.thread)
            .context("no wave is running")
    }

    /// Shows the chosen frame's line. With `is_whole`, or if they have changed, it names the wave and the function too.
    pub(super) fn show_place(&mut self, is_whole: bool, shows_instruction: bool) -> Result<()> {
        let Focus { thread, lane, .. } = self.session.focus;
        let frame = self.session.frame()?;
        let place = Some((thread, frame.function.clone()));
        if std::mem::replace(&mut self.state.last_place, place.clone()) != place || is_whole {
            let own = self.own_thread()?;
            let off = if own.exec >> lane & 1 == 0 { " (off)" } else { "" };
            self.say(format!(
                "{}, in {}, lane {lane}{off} (thread {})",
                frame_text(&frame),
                wave_text(&own),
                own.number
            ));
        }
        self.state.said.extend(frame.source.as_ref().map(source_text));
        if shows_instruction || frame.source.is_none() {
            let listed = self.session.disassemble(frame.address, 0, 1).unwrap_or_default();
            self.state.said.extend(listed.iter().map(|listed| instruction_text(listed, true)));
        }
        self.state.listing =
            frame.source.map(|source| Source { line: source.line.saturating_sub(LISTED_LINES / 2).max(1), ..source });
        Ok(())
    }

    /// The names of the frame's variables and of the registers, for completion.
    pub fn names(&self) -> Vec<String> {
        let groups = [Group::Arguments, Group::Locals, Group::Ids];
        let values =
            groups.into_iter().flat_map(|group| self.session.values(self.session.focus, group, "").unwrap_or_default());
        let others = ["$exec", "$vcc", "$scc", "$pc", "$lds", "$scratch", "blockIdx", "workgroup"].map(String::from);
        values.map(|shown| shown.name).chain(others).collect()
    }

    fn say_lines(&mut self, query: Query) -> Result<()> {
        let lines = self.session.lines(self.session.focus, query)?;
        self.state.said.extend(lines);
        Ok(())
    }

    pub(super) fn print(&mut self, rest: Rest) -> Result<()> {
        let shown = self.session.evaluate(self.session.focus, rest.text, rest.format, false)?;
        self.state.printed += 1;
        self.say(format!("${} = {}", self.state.printed, shown.value));
        Ok(())
    }

    /// In rows that start with the number of a lane. The value of one that is switched off stands in parentheses.
    fn say_lanes(&mut self, shown: &Shown) {
        let text =
            |part: &Shown| if part.name.ends_with("(off)") { format!("({})", part.value) } else { part.value.clone() };
        let texts: Vec<_> = shown.parts.iter().map(text).collect();
        let width = texts.iter().map(String::len).max().unwrap_or(0);
        let per_row = if width > 14 { LANES_PER_ROW / 2 } else { LANES_PER_ROW };
        for (row, texts) in texts.chunks(per_row).enumerate() {
            let values: String = texts.iter().map(|text| format!(" {text:>width$}")).collect();
            self.say(format!("{:>4}:{values}", row * per_row));
        }
    }

    pub(super) fn print_lanes(&mut self, rest: Rest) -> Result<()> {
        let shown = self.session.evaluate(self.session.focus, rest.text, rest.format, true)?;
        self.say_lanes(&shown);
        Ok(())
    }

    pub(super) fn examine(&mut self, rest: Rest) -> Result<()> {
        let format = rest.format.trim_start_matches(|letter: char| letter.is_ascii_digit());
        let digits = &rest.format[..rest.format.len() - format.len()];
        let count = if digits.is_empty() { 1 } else { number_in(digits, "values")? };
        if format == "i" {
            let address = self
                .session
                .evaluate(self.session.focus, &format!("(u64)({})", rest.text), "", false)?
                .value
                .parse()?;
            return self.say_instructions(&self.session.disassemble(address, 0, count)?);
        }
        self.say_lines(Query::Examine { expression: rest.text.to_owned(), count, format: examined_as(format) })
    }

    pub(super) fn assign(&mut self, text: &str) -> Result<()> {
        let (target, value) = text.split_once('=').context("write `set TARGET = VALUE`")?;
        self.say_lines(Query::Assign { target: target.to_owned(), value: value.to_owned() })
    }

    pub(super) fn origin(&mut self, text: &str) -> Result<()> {
        self.say_lines(Query::Origin(text.to_owned()))
    }

    pub(super) fn matrix(&mut self, register: &str) -> Result<()> {
        self.say_lines(Query::Matrix(register.to_owned()))
    }

    pub(super) fn show_group(&mut self, group: Group, format: &str) -> Result<()> {
        let values = self.session.values(self.session.focus, group, format)?;
        if values.is_empty() {
            self.say("The compiler has described none. `info accesses` shows what the line loads and stores.");
        }
        self.state.said.extend(values.iter().map(|shown| format!("{} = {}", shown.name, shown.value)));
        Ok(())
    }

    fn say_register(&mut self, shown: &Shown) {
        let name = shown.name.trim_start_matches('$');
        if shown.parts.first().is_some_and(|part| !part.name.starts_with('[')) {
            self.say(name);
            self.say_lanes(shown);
        } else {
            self.say(format!("{name:<8}{}", shown.value));
        }
    }

    pub(super) fn registers(&mut self, rest: Rest) -> Result<()> {
        let focus = self.session.focus;
        let named = |name: &str| {
            self.session.evaluate(focus, &format!("${}", name.trim_start_matches('$')), rest.format, false)
        };
        let values = match rest.text {
            "" => self.session.values(focus, Group::Scalars, rest.format)?,
            names => names.split_whitespace().map(named).collect::<Result<_>>()?,
        };
        values.iter().for_each(|shown| self.say_register(shown));
        Ok(())
    }

    pub(super) fn all_registers(&mut self, format: &str) -> Result<()> {
        for group in [Group::Scalars, Group::Vectors] {
            self.session.values(self.session.focus, group, format)?.iter().for_each(|shown| self.say_register(shown));
        }
        Ok(())
    }

    pub(super) fn accesses(&mut self, rest: Rest) -> Result<()> {
        let accesses = self.session.values(self.session.focus, Group::Accesses, rest.format)?;
        if accesses.is_empty() {
            self.say("The wave makes no load or store on this line.");
        }
        let chosen = format!("lane {}", self.session.focus.lane);
        for access in accesses {
            self.say(access.name);
            self.say(format!("  {}", access.value));
            let mut is_after_gap = false;
            for (index, lane) in access.parts.iter().enumerate() {
                let is_shown =
                    rest.text == "all" || index < FIRST_LANES || index + 1 == access.parts.len() || lane.name == chosen;
                if is_shown {
                    self.say(format!("  {:<8} {}", lane.name, lane.value));
                } else if !is_after_gap {
                    self.say("  ...");
                }
                is_after_gap = !is_shown;
            }
        }
        Ok(())
    }

    pub(super) fn backtrace(&mut self) -> Result<()> {
        let frames = self.session.frames(self.session.focus)?;
        self.state
            .said
            .extend(frames.iter().enumerate().map(|(index, frame)| format!("#{index:<2} {}", frame_text(frame))));
        Ok(())
    }

    /// Looks at something else, if it is there.
    fn refocus(&mut self, focus: Focus) -> Result<()> {
        ensure!(focus.frame < self.session.frames(focus)?.len(), "there is no frame {}", focus.frame);
        self.session.focus = focus;
        self.show_place(true, false)
    }

    pub(super) fn choose_frame(&mut self, text: &str) -> Result<()> {
        let focus = self.session.focus;
        self.refocus(if text.is_empty() { focus } else { Focus { frame: number_in(text, "frame")?, ..focus } })
    }

    pub(super) fn move_frame(&mut self, outwards: isize) -> Result<()> {
        let focus = self.session.focus;
        self.refocus(Focus {
            frame: focus.frame.checked_add_signed(outwards).context("this is the innermost frame")?,
            ..focus
        })
    }

    pub(super) fn choose_thread(&mut self, text: &str) -> Result<()> {
        let focus = self.session.focus;
        self.refocus(if text.is_empty() {
            focus
        } else {
            Focus { thread: Some(number_in(text, "thread")?), frame: 0, ..focus }
        })
    }

    pub(super) fn choose_lane(&mut self, text: &str) -> Result<()> {
        let focus = self.session.focus;
        self.refocus(if text.is_empty() { focus } else { Focus { lane: number_in(text, "lane")?, ..focus } })
    }

    pub(super) fn list_threads(&mut self) -> Result<()> {
        let threads = self.session.threads()?;
        if threads.is_empty() {
            self.say("No wave is running.");
        }
        for thread in threads {
            let mark = if Some(thread.number) == self.session.focus.thread { '*' } else { ' ' };
            let waits = if thread.waits.is_empty() { String::new() } else { format!(", {}", thread.waits) };
            self.say(format!(
                "{mark} {:<4} {}, exec {:#x}{waits}: {}",
                thread.number,
                wave_text(&thread),
                thread.exec,
                frame_text(&thread.frame)
            ));
        }
        Ok(())
    }

    pub(super) fn list(&mut self, text: &str) -> Result<()> {
        let (file, line) = text.rsplit_once(':').map_or((None, text), |(file, line)| (Some(file), line));
        let known = self.state.listing.clone();
        let file =
            file.or(known.as_ref().map(|known| known.file.as_str())).context("give a file and a line")?.to_owned();
        let first = match (line, &known) {
            ("", Some(known)) => known.line,
            _ => number_in::<u32>(line, "line")?.saturating_sub(LISTED_LINES / 2).max(1),
        };
        let end = first.saturating_add(LISTED_LINES);
        let lines: Vec<_> = (first..end).map_while(|line| numbered_line(&file, line)).collect();
        ensure!(!lines.is_empty(), "cannot read line {first} of {file}");
        self.state.said.extend(lines);
        self.state.listing = Some(Source { file, line: end, ..Source::default() });
        Ok(())
    }

    /// Each run of instructions comes under its line.
    fn say_instructions(&mut self, instructions: &[Listed]) -> Result<()> {
        let current = self.session.frame().ok().map(|frame| frame.address);
        let mut last_line = None;
        for listed in instructions {
            let line = listed.source.as_ref().map(source_text);
            if line.is_some() && line != last_line {
                self.state.said.extend(line.clone());
                last_line = line;
            }
            self.say(instruction_text(listed, Some(listed.address) == current));
        }
        Ok(())
    }

    pub(super) fn disassemble(&mut self, text: &str) -> Result<()> {
        ensure!(
            matches!(text, "" | "all" | "/s" | "/m"),
            "`disassemble` shows the code around the wave, or with `all` its whole function"
        );
        let around = if text == "all" { u64::from(u32::MAX) } else { INSTRUCTIONS_AROUND };
        let frame = self.session.frame()?;
        let instructions = self.session.disassemble(frame.address, -(around as i64), 2 * around + 1)?;
        self.state.said.extend(instructions.first().map(|first| format!("{}:", short_name(&first.function))));
        self.say_instructions(&instructions)
    }
}
