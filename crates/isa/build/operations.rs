//! Turns `tables/operations.txt` into the `Opcode` enum and its facts.
//!
//! A word of the table is the name of a variant or a field in `src/operation/`, so the compiler checks every one.

use std::{collections::HashMap, fmt::Write};

use crate::target::Target;

/// Each class's word, and its code. `$0` is the next word of the row, and so on. The words after those are further
/// fields, which go in place of `$fields`.
#[rustfmt::skip]
const CLASSES: &[(&str, &str)] = &[
    ("arithmetic", "Arithmetic(Arithmetic { verb: Verb::$0, result: Element::$1, source: Element::$2, $fields ..Arithmetic::PLAIN })"),
    ("compare", "Compare(Compare { predicate: Predicate::$0, element: Element::$1, $fields ..Compare::PLAIN })"),
    ("small_float", "SmallFloat(SmallFloat { to: Element::$0, from: Element::$1, count: $2, $fields ..SmallFloat::PLAIN })"),
    ("matrix", "Matrix(MatrixShape { result: Element::$0, inputs: [Element::$1, Element::$2], size: $3, depth: $4, blocks: $5, $fields ..MatrixShape::PLAIN })"),
    ("shuffle", "Shuffle(Shuffle::$0)"),
    ("load", "Access(Access { direction: Direction::Load, space: Space::$0, element: Element::$1, count: $2, $fields ..Access::PLAIN })"),
    ("store", "Access(Access { direction: Direction::Store, space: Space::$0, element: Element::$1, count: $2, $fields ..Access::PLAIN })"),
    ("atomic", "Access(Access { direction: Direction::Atomic(Atomic::$3), space: Space::$0, element: Element::$1, count: $2, $fields ..Access::PLAIN })"),
    ("cache", "Cache(Cache::$0)"),
    ("flow", "Flow(Flow::$0)"),
    ("branch", "Flow(Flow::Branch(Condition::$0))"),
    ("wait", "Wait(Wait::$0)"),
    ("wait_for", "Wait(Wait::One(Counter::$0))"),
    ("wait_for_lds_and", "Wait(Wait::WithLds(Counter::$0))"),
    ("barrier", "Barrier(Barrier::$0)"),
    ("message", "Message"),
    ("padding", "Padding"),
    ("hint", "Hint"),
    ("pair", "Pair"),
    ("other", "Other"),
];

/// What stands for "none" in the table.
const NONE: &str = "-";

struct Operation<'a> {
    name: &'a str,
    /// The code for its `OpcodeInfo`.
    info: String,
    /// Its mnemonics where they differ from its name, by the name of a target or a family.
    spellings: HashMap<&'a str, &'a str>,
    is_used: bool,
}

pub struct Operations<'a> {
    rows: Vec<Operation<'a>>,
}

fn camel_case(word: &str) -> String {
    word.split('_').map(|part| part[..1].to_uppercase() + &part[1..]).collect()
}

/// The code for a word such as `is_packed` or `half=high`.
fn field(word: &str) -> String {
    let Some((name, value)) = word.split_once('=') else { return format!("{word}: true,") };
    let value = match name {
        "form" => format!("Form::{}", camel_case(value)),
        "half" => format!("Some(Half::{})", camel_case(value)),
        "exec" => format!("Some(SavedExec::{})", camel_case(value)),
        "indexed" => format!("Some(Indexed::{})", camel_case(value)),
        "src0" | "src1" | "dst" => format!("Some(Part::{})", value.to_uppercase()),
        _ => value.to_owned(),
    };
    format!("{name}: {value},")
}

fn class(name: &str, class: &str, words: &[&str]) -> String {
    let known = CLASSES.iter().find(|(word, _)| *word == class);
    let (_, template) = known.unwrap_or_else(|| panic!("{name} has the unknown class {class}"));
    let mut code = template.to_string();
    let mut fields = String::new();
    for (index, word) in words.iter().enumerate() {
        let place = format!("${index}");
        if code.contains(&place) {
            code = code.replace(&place, &camel_case(word));
        } else {
            assert!(code.contains("$fields"), "{name} has the extra word {word}");
            fields += &field(word);
        }
    }
    code = code.replace("$fields", &fields);
    assert!(!code.contains('$'), "{name} has too few words for its class");
    code
}

impl<'a> Operation<'a> {
    fn parse(line: &'a str) -> Self {
        let (facts, spelling_words) = line.split_once('|').unwrap_or((line, ""));
        let mut words: Vec<&str> = facts.split_whitespace().collect();
        let evidence = words.pop_if(|word| word.starts_with("evidence="));
        let evidence = camel_case(evidence.map_or("manual", |word| &word["evidence=".len()..]));
        let [name, unit, raises, class_word, ref rest @ ..] = words[..] else {
            panic!("the row `{line}` is too short")
        };
        let unit = match unit {
            "smem" => "ScalarMemory".to_owned(),
            "vmem" => "VectorMemory".to_owned(),
            _ => camel_case(unit),
        };
        let raises = match raises {
            NONE => "Nothing".to_owned(),
            "result" => "ByResult".to_owned(),
            counter => format!("Always(Counter::{})", camel_case(counter)),
        };
        let class = class(name, class_word, rest);
        let info = format!(
            "OpcodeInfo {{ name: {name:?}, unit: Unit::{unit}, class: Class::{class}, raises: Raises::{raises}, \
             evidence: Evidence::{evidence} }}"
        );
        let mut spellings = HashMap::new();
        for word in spelling_words.split_whitespace() {
            let (owners, mnemonic) = word.split_once('=').unwrap_or_else(|| panic!("{name} has the spelling {word}"));
            for owner in owners.split(',') {
                let is_known = Target::ALL.into_iter().any(|target| owners_of(target).contains(&owner));
                assert!(is_known, "{name} has a spelling for {owner}, which is neither a target nor a family");
                spellings.insert(owner, mnemonic);
            }
        }
        Self { name, info, spellings, is_used: class_word == "pair" }
    }

    fn spelling(&self, target: Target) -> &'a str {
        owners_of(target).iter().find_map(|owner| self.spellings.get(owner).copied()).unwrap_or(self.name)
    }
}

/// The names under which a row can give a spelling for `target`. The first that it has counts.
fn owners_of(target: Target) -> [&'static str; 3] {
    let family = target.info().family;
    [target.info().tables, family.name(), family.base().name()]
}

impl<'a> Operations<'a> {
    pub fn parse(text: &'a str) -> Self {
        let mut lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        assert_eq!(lines.next(), Some(crate::VERSION), "the table of operations has another version");
        Self { rows: lines.map(Operation::parse).collect() }
    }

    /// The number of the operation that each of `mnemonics` stands for on `target`.
    pub fn resolve<'m>(&mut self, target: Target, mnemonics: impl Iterator<Item = &'m str>) -> HashMap<&'m str, usize> {
        let mut claims = HashMap::<&str, Vec<usize>>::new();
        for (index, row) in self.rows.iter().enumerate() {
            claims.entry(row.spelling(target)).or_default().push(index);
        }
        let mut numbers = HashMap::new();
        let mut missing = Vec::new();
        for mnemonic in mnemonics {
            // Half of a VOPD pair is another encoding of the plain operation.
            let plain = mnemonic.replacen("v_dual_", "v_", 1);
            match claims.get(plain.as_str()).map(Vec::as_slice) {
                Some(&[index]) => {
                    self.rows[index].is_used = true;
                    numbers.insert(mnemonic, index);
                }
                Some(_) => panic!("several rows of tables/operations.txt claim {mnemonic} of {target}"),
                None => missing.push(mnemonic),
            }
        }
        missing.dedup();
        assert!(missing.is_empty(), "tables/operations.txt has no row for these of {target}: {}", missing.join(" "));
        numbers
    }

    /// The code for the operation with this number.
    pub fn variant(&self, index: usize) -> String {
        format!("Opcode::{}", camel_case(self.rows[index].name))
    }

    /// The operations that no target has.
    pub fn unused(&self) -> Vec<&str> {
        self.rows.iter().filter(|row| !row.is_used).map(|row| row.name).collect()
    }

    pub fn code(&self) -> String {
        let mut variants = String::new();
        let mut all = String::new();
        let mut infos = String::new();
        for row in &self.rows {
            writeln!(variants, "{},", camel_case(row.name)).unwrap();
            writeln!(all, "Opcode::{},", camel_case(row.name)).unwrap();
            writeln!(infos, "{},", row.info).unwrap();
        }
        let count = self.rows.len();
        format!(
            "/// An operation: a row of `tables/operations.txt`, whose name is the variant's in snake case.
            #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
            #[allow(missing_docs)]
            #[repr(u16)]
            pub enum Opcode {{ {variants} }}
            static ALL: [Opcode; {count}] = [{all}];
            #[allow(clippy::needless_update)]
            static INFOS: [OpcodeInfo; {count}] = [{infos}];"
        )
    }
}
