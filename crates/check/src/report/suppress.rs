//! The file of findings that a user has accepted.

use wildmatch::WildMatch;

use super::{Finding, Kind};

#[derive(Clone, Debug)]
struct Rule {
    kind: WildMatch,
    kernel: WildMatch,
    place: Option<WildMatch>,
}

/// Lines of `KIND KERNEL [PLACE]`, in which `*` and `?` are wildcards.
#[derive(Clone, Debug, Default)]
pub struct Suppressions {
    rules: Vec<Rule>,
    /// What they were read from.
    pub text: String,
}

impl Suppressions {
    /// Reads a file's bytes. The error starts with the number of the line at fault.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text =
            str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or("1: the file is not UTF-8 text")?;
        let mut rules = Vec::new();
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
            if !Kind::all().any(|kind| rule.kind.matches(kind.name())) {
                let known: Vec<_> = Kind::all().map(Kind::name).collect();
                return Err(format!("{number}: there is no kind {kind:?}; there are {}", known.join(", ")));
            }
            rules.push(rule);
        }
        Ok(Self { rules, text: text.to_owned() })
    }

    /// Whether a line accepts `finding`.
    pub fn cover(&self, finding: &Finding) -> bool {
        let bare_name = finding.kernel.split('(').next().unwrap_or_default();
        let is_at = |place: &WildMatch| {
            finding.instructions.iter().any(|instruction| {
                let mut lines = instruction.source.iter().map(ToString::to_string);
                // A path matches from any of its folders on.
                let is_tail = |line: String| line.match_indices('/').any(|(at, _)| place.matches(&line[at + 1..]));
                place.matches(&instruction.symbol) || lines.any(|line| is_tail(format!("/{line}")))
            })
        };
        self.rules.iter().any(|Rule { kind, kernel, place }| {
            kind.matches(finding.kind.name())
                && (kernel.matches(&finding.kernel) || kernel.matches(bare_name))
                && place.as_ref().is_none_or(is_at)
        })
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
    fn a_mistake_is_named_with_its_line() {
        assert!(covers("\r\nrace sum").unwrap_err().starts_with("2: there is no kind \"race\""));
        assert!(covers("lds-race").unwrap_err().starts_with("1: expected KIND KERNEL"));
    }
}
