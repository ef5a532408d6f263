//! The manual's links lead somewhere, and it has every variable.

use std::{fs, path::Path};

use super::{assert_none, source::Source};
use crate::tools;

/// As GitHub makes it from a heading.
fn anchor(heading: &str) -> String {
    let kept = heading
        .trim_start_matches('#')
        .trim()
        .chars()
        .filter(|&letter| letter.is_alphanumeric() || " -_".contains(letter));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (file, heading) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    let has_heading = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == heading);
    if heading.is_empty() { target.exists() } else { fs::read_to_string(target).is_ok_and(has_heading) }
}

#[test]
fn every_link_leads_somewhere() {
    let root = tools::root();
    let top = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md"].map(|name| root.join(name));
    let pages = ["docs", "examples"].into_iter().flat_map(|folder| tools::files(&root.join(folder), "md").unwrap());
    let mut offences = Vec::new();
    for page in pages.chain(top) {
        let text = fs::read_to_string(&page).unwrap();
        let prose: String = text.split("```").step_by(2).collect();
        let links = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        let broken = links.filter(|link| !link.contains("://") && !leads_somewhere(&page, link));
        offences.extend(broken.map(|link| format!("{}: {link}", page.display())));
    }
    assert_none("mend these links", &offences);
}

#[test]
fn every_variable_is_in_the_reference() {
    let page = fs::read_to_string(tools::root().join("docs/reference/commands.md")).unwrap();
    let is_for_users = |name: &&str| {
        let rest = name
            .strip_prefix("WAVETANK_")
            .filter(|rest| rest.chars().all(|letter| letter.is_ascii_uppercase() || letter == '_'));
        rest.is_some_and(|rest| {
            !["INTERNAL_", "TEST_", "BLESS", "TRANSLATOR_BUILD"].iter().any(|own| rest.starts_with(own))
        })
    };
    let sources = Source::all();
    let names =
        sources.iter().flat_map(|source| &source.tokens).filter_map(|token| token.string()).filter(is_for_users);
    let missing: Vec<_> = names.filter(|name| !page.contains(&format!("`{name}`"))).map(str::to_owned).collect();
    assert_none("add these to cli/variables.rs", &missing);
}
