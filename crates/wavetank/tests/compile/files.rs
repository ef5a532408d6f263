//! The file tests.
//!
//! Each `.s` file in `files/` starts with `; run:` or `; compile:`, and flags. What the compiler then prints must be
//! the comments that follow `; expect:`, which `WAVETANK_BLESS=1` rewrites. With `run`, the code is also launched before
//! and after each pass, and must give the same results. A line that ends in `; error: TEXT` must get that error.

use std::{env, fs, path::Path};

use crate::{FILES, printed};

const MARK: &str = "; expect:\n";

/// The flags of a test, and what is wrong with its outcome.
fn check(path: &Path) -> (String, Option<String>) {
    let text = fs::read_to_string(path).unwrap();
    let (source, expected) = text.split_once(MARK).unwrap_or((&text, ""));
    let (kind, flags) = source.lines().next().unwrap().split_once(':').unwrap();
    let launch =
        format!("--launch {FILES}/launch.json {}", if kind == "; run" { "--enable-checker-after all" } else { "" });
    let words = format!("{} --gpu gfx942 --emit json -o /dev/null {launch} {flags}", path.display());
    let mut out = Vec::new();
    let error = wavetank::compile(words.split_whitespace(), &mut out)
        .err()
        .map_or_else(String::new, |error| format!("{error}\n"));
    let errors: Vec<&str> = error.lines().filter(|line| line.starts_with(FILES)).collect();
    let marked: Vec<(usize, &str)> =
        source.lines().zip(1..).filter_map(|(line, number)| Some((number, line.split_once("; error: ")?.1))).collect();
    let agrees = |(error, (number, text)): (&&str, &(usize, &str))| {
        error.starts_with(&format!("{}:{number}:", path.display())) && error.contains(text)
    };
    if errors.len() != marked.len() || !errors.iter().zip(&marked).all(agrees) {
        return (flags.to_owned(), Some(format!("the errors are not the marked ones:\n{error}")));
    }
    let said = String::from_utf8(out).unwrap() + if marked.is_empty() { &error } else { "" };
    let found: String = said
        .replace(&format!("{FILES}/"), "")
        .lines()
        .map(|line| format!("; {}", line.replace('\t', "    ")).trim_end().to_owned() + "\n")
        .collect();
    if found != expected && env::var_os("WAVETANK_BLESS").is_some() {
        fs::write(path, format!("{source}{MARK}{found}")).unwrap();
    }
    let is_empty = found.is_empty() && marked.is_empty();
    (flags.to_owned(), (found != expected || is_empty).then(|| format!("it printed:\n{found}")))
}

#[test]
fn each_file_gives_what_it_expects_and_each_pass_has_one() {
    let paths = fs::read_dir(FILES).unwrap().map(|entry| entry.unwrap().path());
    let mut all_flags = String::new();
    let mut failures = Vec::new();
    for path in paths.filter(|path| path.extension().is_some_and(|extension| extension == "s")) {
        let (flags, failure) = check(&path);
        all_flags += &flags;
        failures.extend(failure.map(|failure| format!("{}: {failure}", path.display())));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    let listing = String::from_utf8(printed("--list-passes").unwrap()).unwrap();
    let passes = listing.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let untested: Vec<&str> = passes.filter(|&pass| !all_flags.split([' ', ',']).any(|word| word == pass)).collect();
    assert_eq!(untested, [""; 0]);
}
