//! The product's Rust source as tokens, without its comments and its tests.

use std::fs;

use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};

use crate::tools;

pub struct Token {
    /// A word, a literal with its quotes, a bracket, or a whole operator such as `=>`.
    pub text: String,
    line: usize,
}

impl Token {
    /// What is between the quotes, if it is a plain string.
    pub fn string(&self) -> Option<&str> {
        self.text.strip_prefix('"')?.strip_suffix('"')
    }
}

pub struct Source {
    /// From `crates/` on, such as `engine/src/lib.rs`.
    pub path: String,
    pub tokens: Vec<Token>,
}

impl Source {
    pub fn parse(path: &str, text: &str) -> Self {
        let mut tokens = Vec::new();
        flatten(text.parse().unwrap_or_else(|error| panic!("{path}: {error}")), &mut tokens);
        Self { path: path.to_owned(), tokens }
    }

    /// Every file under a crate's `src`.
    pub fn all() -> Vec<Self> {
        let crates = tools::root().join("crates");
        let mut sources = Vec::new();
        for file in tools::files(&crates, "rs").unwrap() {
            let path = file.strip_prefix(&crates).unwrap().to_str().unwrap();
            if path.split('/').nth(1) == Some("src") && !path.ends_with("/tests.rs") {
                sources.push(Self::parse(path, &fs::read_to_string(&file).unwrap()));
            }
        }
        sources
    }

    pub fn crate_name(&self) -> &str {
        self.path.split('/').next().unwrap_or_default()
    }

    /// The text of the token at `index`, or nothing beyond either end.
    pub fn text(&self, index: usize) -> &str {
        self.tokens.get(index).map_or("", |token| &token.text)
    }

    /// Whether these tokens stand from `index` on.
    pub fn has(&self, index: usize, texts: &[&str]) -> bool {
        texts.iter().enumerate().all(|(distance, text)| self.text(index + distance) == *text)
    }

    /// The index of the bracket that closes the one at `open`.
    pub fn closing(&self, open: usize) -> usize {
        let mut depth = 0;
        let closes = |&index: &usize| {
            match self.text(index) {
                "(" | "[" | "{" => depth += 1,
                ")" | "]" | "}" => depth -= 1,
                _ => {}
            }
            depth == 0
        };
        (open..self.tokens.len()).find(closes).expect("the tokens came from balanced groups")
    }

    /// The places of the tokens for which `offends` holds.
    pub fn offences(&self, offends: impl Fn(&Self, usize) -> bool) -> Vec<String> {
        let describe = |index: usize| format!("{}:{}: {}", self.path, self.tokens[index].line, self.text(index));
        (0..self.tokens.len()).filter(|&index| offends(self, index)).map(describe).collect()
    }
}

fn flatten(stream: TokenStream, tokens: &mut Vec<Token>) {
    let mut continues_operator = false;
    let mut trees = stream.into_iter();
    while let Some(tree) = trees.next() {
        let line = tree.span().start().line;
        let joins = std::mem::take(&mut continues_operator);
        match tree {
            TokenTree::Group(group) if group.to_string().replace(' ', "") == "[cfg(test)]" => {
                // The item ends with its body or a semicolon.
                trees.find(|tree| match tree {
                    TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
                    other => other.to_string() == ";",
                });
            }
            TokenTree::Group(group) if group.stream().to_string().starts_with("doc =") => {}
            TokenTree::Group(group) => {
                let [open, close] = match group.delimiter() {
                    Delimiter::Brace => ["{", "}"],
                    Delimiter::Bracket => ["[", "]"],
                    Delimiter::Parenthesis | Delimiter::None => ["(", ")"],
                };
                tokens.push(Token { text: open.to_owned(), line });
                flatten(group.stream(), tokens);
                tokens.push(Token { text: close.to_owned(), line: group.span().end().line });
            }
            TokenTree::Punct(punct) => {
                continues_operator = punct.spacing() == Spacing::Joint && !matches!(punct.as_char(), '?' | ',');
                match tokens.last_mut() {
                    Some(last) if joins => last.text.push(punct.as_char()),
                    _ => tokens.push(Token { text: punct.to_string(), line }),
                }
            }
            word_or_literal => tokens.push(Token { text: word_or_literal.to_string(), line }),
        }
    }
}
