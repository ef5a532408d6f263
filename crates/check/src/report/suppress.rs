//! The file of findings that a user has accepted.

use std::path::Path;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::{Finding, Kind, Located, Source};

/// In place of a kind, each of these words lifts a fault. They change what a kernel does, so no wildcard stands for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Leniency {
    /// A load may leave its buffer or its variable.
    StrayLoad,
    /// A lane of Triton's may be dropped by a range check although it was not masked.
    DroppedAccess,
    /// An access may leave its `__device__` or `__constant__` variable.
    VariableOverrun,
    /// Under a driver, buffers last to the end of their pages.
    PagePadding,
}

impl Leniency {
    const ALL: [Self; 4] = [Self::StrayLoad, Self::DroppedAccess, Self::VariableOverrun, Self::PagePadding];

    /// How a suppression spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::StrayLoad => "stray-load",
            Self::DroppedAccess => "dropped-access",
            Self::VariableOverrun => "variable-overrun",
            Self::PagePadding => "page-padding",
        }
    }
}

#[derive(Clone, Debug)]
struct Rule {
    kind: WildMatch,
    kernel: WildMatch,
    place: Option<WildMatch>,
}

impl Rule {
    fn names_kernel(&self, kernel: &str) -> bool {
        let bare_name = kernel.split('(').next().unwrap_or_default();
        self.kernel.matches(kernel) || self.kernel.matches(bare_name)
    }

    /// Whether it has no place, or that of one of `instructions` or of the host's `calls`.
    fn names_place(&self, instructions: &[Located], calls: &[Source]) -> bool {
        let Some(place) = &self.place else { return true };
        let lines = instructions.iter().flat_map(|instruction| &instruction.source).chain(calls);
        // A path matches from any of its folders on.
        let is_tail = |line: String| line.match_indices('/').any(|(at, _)| place.matches(&line[at + 1..]));
        instructions.iter().any(|instruction| place.matches(&instruction.symbol))
            || lines.map(|line| format!("/{line}")).any(is_tail)
    }
}

/// `text` as one word of a line, which matches that text.
fn word(text: &str) -> String {
    let is_kept = |letter: char| !letter.is_whitespace() && !letter.is_control() && !"*#".contains(letter);
    match text {
        "" => "*".to_owned(),
        _ => text.chars().map(|letter| if is_kept(letter) { letter } else { '?' }).collect(),
    }
}

/// Lines of `KIND KERNEL [PLACE]`, in which `*` and `?` are wildcards.
#[derive(Clone, Debug, Default)]
pub struct Suppressions {
    rules: Vec<Rule>,
    leniencies: Vec<(Leniency, Rule)>,
    /// What they were read from.
    pub text: String,
}

impl Suppressions {
    /// Reads a file's bytes. The error starts with the number of the line at fault.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text =
            str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or("1: the file is not UTF-8 text")?;
        let mut rules = Vec::new();
        let mut leniencies = Vec::new();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").split(['\n', '\r'])) {
            let words: Vec<_> = line.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
            let (kind, kernel, place) = match words[..] {
                [] => continue,
                [kind, kernel] => (kind, kernel, None),
                [kind, kernel, place] => (kind, kernel, Some(place)),
                _ => return Err(format!("{number}: expected KIND KERNEL [PLACE]; write a space in a name as `?`")),
            };
            let rule = Rule {
                kind: WildMatch::new(&kind.to_lowercase()),
                kernel: WildMatch::new(kernel),
                place: place.map(WildMatch::new),
            };
            if let Some(leniency) = Leniency::ALL.into_iter().find(|word| kind.eq_ignore_ascii_case(word.name())) {
                leniencies.push((leniency, rule));
                continue;
            }
            if !Kind::all().any(|kind| rule.kind.matches(kind.name())) {
                let known: Vec<_> = Kind::all().map(Kind::name).chain(Leniency::ALL.map(Leniency::name)).collect();
                return Err(format!("{number}: there is no kind {kind:?}; there are {}", known.join(", ")));
            }
            rules.push(rule);
        }
        Ok(Self { rules, leniencies, text: text.to_owned() })
    }

    /// Whether a line accepts `finding`.
    pub fn cover(&self, finding: &Finding) -> bool {
        self.rules.iter().any(|rule| {
            rule.kind.matches(finding.kind.name())
                && rule.names_kernel(&finding.kernel)
                && rule.names_place(&finding.instructions, &finding.called_at)
        })
    }

    /// Whether a line lifts the fault of `instruction` in `kernel`.
    pub fn lift(&self, leniency: Leniency, kernel: &str, instruction: &[Located]) -> bool {
        let mut rules = self.leniencies.iter().filter(|(word, _)| *word == leniency);
        rules.any(|(_, rule)| rule.names_kernel(kernel) && rule.names_place(instruction, &[]))
    }

    /// The line that accepts `finding`, unless it is a fault that nothing lifts. A file is named from `folder` on, or
    /// else by its name alone, so that the line holds in another checkout.
    pub fn line_for(finding: &Finding, folder: &Path) -> Option<String> {
        let kind = if finding.is_fault { finding.lifted_by?.name() } else { finding.kind.name() };
        let instruction = finding.instructions.first();
        let line = finding.own_source().and_then(|frame| {
            let path = Path::new(&frame.file);
            let short = path.strip_prefix(folder).ok().or(path.file_name().map(Path::new))?;
            Some(format!("{}:{}", short.display(), frame.line))
        });
        let place = line.or(instruction.map(|instruction| instruction.symbol.clone()));
        // Memory is hidden from the host for the whole run, or not at all.
        let place = place.filter(|_| finding.kind != Kind::HostAccess);
        let words = [Some(kind.to_owned()), Some(word(&finding.kernel)), place.as_deref().map(word)];
        Some(words.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(text: &str) -> Result<bool, String> {
        let source = vec![Source { file: "/home/me/src/sum.hip".into(), line: 12, ..Source::default() }];
        let instructions = vec![Located { symbol: "sum+0x40".into(), source, ..Located::default() }];
        let finding = Finding { instructions, ..Finding::new(Kind::LdsRace, "sum(float*, int)", "", "") };
        Ok(Suppressions::parse(text.as_bytes())?.cover(&finding))
    }

    #[test]
    fn a_line_names_a_kind_a_kernel_and_a_place() {
        for text in [
            "lds-race sum",
            "*-race s*  # why",
            "\u{feff}# why\r\n* * sum.hip:12 \r\n",
            "* * src/sum.hip:*",
            "* * sum+0x40",
        ] {
            assert_eq!(covers(text), Ok(true), "{text}");
        }
        for text in ["", "global-race sum", "* su", "* * sum.hip:1", "* * um.hip:12"] {
            assert_eq!(covers(text), Ok(false), "{text}");
        }
    }

    #[test]
    fn only_its_own_word_lets_a_load_stray() {
        let lets_stray = |text: &str| {
            let load = Located { symbol: "sum+0x40".into(), ..Located::default() };
            Suppressions::parse(text.as_bytes()).unwrap().lift(Leniency::StrayLoad, "sum(float*, int)", &[load])
        };
        assert!(lets_stray("stray-load sum") && lets_stray("Stray-Load * sum+0x40"));
        assert!(!lets_stray("* *") && !lets_stray("stray-load other") && !lets_stray("stray-load * sum+0x44"));
        assert_eq!(covers("stray-load *"), Ok(false));
    }

    #[test]
    fn a_written_line_covers_its_finding_and_not_the_next_line() {
        let at = |line| {
            let source = vec![Source { file: "/my project/#1/a b.hip".into(), line, ..Source::default() }];
            let instructions = vec![Located { source, ..Located::default() }];
            Finding { instructions, ..Finding::new(Kind::LdsRace, "void sum<1, 2>(float*, int)", "", "") }
        };
        for folder in ["/my project", "/elsewhere"] {
            let line = Suppressions::line_for(&at(12), Path::new(folder)).unwrap();
            let written = Suppressions::parse(line.as_bytes()).unwrap();
            assert!(written.cover(&at(12)) && !written.cover(&at(13)) && !line.contains("project"), "{line}");
        }
        assert_eq!(Suppressions::line_for(&Finding { is_fault: true, ..at(12) }, Path::new("/")), None);
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        assert!(covers("\r\nrace sum").unwrap_err().starts_with("2: there is no kind \"race\""));
        assert!(covers("lds-race").unwrap_err().starts_with("1: expected KIND KERNEL"));
    }
}
