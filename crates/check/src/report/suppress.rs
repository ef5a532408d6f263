//! The file of findings that a user has accepted.

use wildmatch::WildMatch;

use super::{Finding, Kind, Located};

/// In place of a kind, this lets loads leave their buffers. It changes what a kernel does, so no wildcard stands for it.
const STRAY_LOAD: &str = "stray-load";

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

    /// Whether it has no place, or that of one of `instructions`.
    fn names_place(&self, instructions: &[Located]) -> bool {
        let Some(place) = &self.place else { return true };
        instructions.iter().any(|instruction| {
            let mut lines = instruction.source.iter().map(ToString::to_string);
            // A path matches from any of its folders on.
            let is_tail = |line: String| line.match_indices('/').any(|(at, _)| place.matches(&line[at + 1..]));
            place.matches(&instruction.symbol) || lines.any(|line| is_tail(format!("/{line}")))
        })
    }
}

/// The loads of one kernel that may leave their buffers.
#[derive(Clone, Debug)]
pub struct StrayLoads(Vec<Rule>);

impl StrayLoads {
    /// Whether `load` is one of them.
    pub fn include(&self, load: Located) -> bool {
        let instructions = [load];
        self.0.iter().any(|rule| rule.names_place(&instructions))
    }
}

/// Lines of `KIND KERNEL [PLACE]`, in which `*` and `?` are wildcards.
#[derive(Clone, Debug, Default)]
pub struct Suppressions {
    rules: Vec<Rule>,
    stray_loads: Vec<Rule>,
    /// What they were read from.
    pub text: String,
}

impl Suppressions {
    /// Reads a file's bytes. The error starts with the number of the line at fault.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text =
            str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or("1: the file is not UTF-8 text")?;
        let mut rules = Vec::new();
        let mut stray_loads = Vec::new();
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
            if kind.eq_ignore_ascii_case(STRAY_LOAD) {
                stray_loads.push(rule);
                continue;
            }
            if !Kind::all().any(|kind| rule.kind.matches(kind.name())) {
                let known: Vec<_> = Kind::all().map(Kind::name).chain([STRAY_LOAD]).collect();
                return Err(format!("{number}: there is no kind {kind:?}; there are {}", known.join(", ")));
            }
            rules.push(rule);
        }
        Ok(Self { rules, stray_loads, text: text.to_owned() })
    }

    /// Whether a line accepts `finding`.
    pub fn cover(&self, finding: &Finding) -> bool {
        self.rules.iter().any(|rule| {
            rule.kind.matches(finding.kind.name())
                && rule.names_kernel(&finding.kernel)
                && rule.names_place(&finding.instructions)
        })
    }

    /// Whether any line is about stray loads.
    pub fn has_stray_loads(&self) -> bool {
        !self.stray_loads.is_empty()
    }

    /// The lines that let loads of `kernel` stray, if there are any.
    pub fn stray_loads(&self, kernel: &str) -> Option<StrayLoads> {
        let rules: Vec<_> = self.stray_loads.iter().filter(|rule| rule.names_kernel(kernel)).cloned().collect();
        (!rules.is_empty()).then_some(StrayLoads(rules))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Located, Source};

    fn covers(text: &str) -> Result<bool, String> {
        let source = vec![Source { file: "/home/me/src/sum.hip".into(), line: 12 }];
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
            let loads = Suppressions::parse(text.as_bytes()).unwrap().stray_loads("sum(float*, int)");
            loads.is_some_and(|loads| loads.include(Located { symbol: "sum+0x40".into(), ..Located::default() }))
        };
        assert!(lets_stray("stray-load sum") && lets_stray("Stray-Load * sum+0x40"));
        assert!(!lets_stray("* *") && !lets_stray("stray-load other") && !lets_stray("stray-load * sum+0x44"));
        assert_eq!(covers("stray-load *"), Ok(false));
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        assert!(covers("\r\nrace sum").unwrap_err().starts_with("2: there is no kind \"race\""));
        assert!(covers("lds-race").unwrap_err().starts_with("1: expected KIND KERNEL"));
    }
}
