//! Turns `tables/*.txt` into static data, and checks that every bit of every instruction is accounted for.
//!
//! The sweep is built on this crate. If a change to a format stops the old tables from building, cut each down to its
//! `version` line and run `cargo xtask tables`.

#![allow(dead_code, unused_imports)]

#[path = "../src/buffer.rs"]
mod buffer;
#[path = "../src/erratum.rs"]
mod erratum;
#[path = "../src/layout/mod.rs"]
mod layout;
#[path = "../src/operand.rs"]
mod operand;
mod operations;
#[path = "../src/target.rs"]
mod target;

use std::{collections::HashMap, env, fmt::Write, fs, path::Path};

use erratum::Erratum;
use layout::Format;
use operations::Operations;
use target::{Family, Target, WaveSize};

const VERSION: &str = "version 1";

struct Row<'a> {
    name: &'a str,
    printed: &'a str,
    format: usize,
    /// The value of the format's opcode field.
    code: usize,
    /// The number of its row in the table of operations.
    operation: usize,
    shape: usize,
    only: Option<WaveSize>,
}

/// Numbers each distinct piece of generated code, so that it is emitted once.
#[derive(Default)]
struct Pool {
    items: Vec<String>,
    index: HashMap<String, usize>,
}

impl Pool {
    fn add(&mut self, item: String) -> usize {
        *self.index.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() - 1
        })
    }
}

#[derive(Default)]
struct Output {
    operands: Pool,
    modifiers: Pool,
    shapes: Pool,
    names: String,
    name_starts: HashMap<String, usize>,
    tables: String,
    symbols: String,
}

/// The mask that a list such as `0-7,15` names.
fn mask(ranges: &str) -> u128 {
    ranges.split(',').fold(0, |mask, range| {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        (low.parse::<u32>().unwrap()..=high.parse().unwrap()).fold(mask, |mask, bit| mask | 1 << bit)
    })
}

fn union(module: &str, names: impl Iterator<Item = impl ToString>) -> String {
    names.map(|name| format!("{module}::{}", name.to_string().to_uppercase())).collect::<Vec<_>>().join(" | ")
}

/// The code for `Role=slot:kinds:dwords:type:flag...`, and the bits that it uses.
fn operand(path: &str, format: &Format, role: &str, text: &str) -> (String, u128) {
    let parts: Vec<&str> = text.split(':').collect();
    let [slot, kinds, dwords, ty, flags @ ..] = &parts[..] else { panic!("bad operand {text}") };
    let index =
        format.slots.iter().position(|known| known.name == *slot).unwrap_or_else(|| panic!("no slot for {text}"));
    let slot = &format.slots[index];
    let mut used = slot.mask() | if kinds.contains("va") { slot.acc.mask() } else { 0 };
    for (flag, bits) in [("neg", slot.neg), ("abs", slot.abs), ("sext", slot.sext), ("half", slot.high)] {
        used |= if flags.contains(&flag) { bits.mask() } else { 0 };
    }
    let allow = union("allow", kinds.chars().map(String::from).chain(flags.iter().map(|flag| flag.to_string())));
    let (element, packed) = ty.strip_prefix("pk_").map_or((*ty, false), |element| (element, true));
    let element = if element == "mask" { "LaneMask".into() } else { element[..1].to_uppercase() + &element[1..] };
    let dwords = if *dwords == "wave" { "0" } else { dwords };
    let ty = format!("OperandType {{ element: Element::{element}, packed: {packed} }}");
    let slot = format!("&{path}.slots[{index}]");
    (format!("OperandSpec {{ slot: {slot}, role: Role::{role}, allow: {allow}, dwords: {dwords}, ty: {ty} }},"), used)
}

impl Output {
    /// Adds the shape that `words` describe, and returns its number.
    fn shape(&mut self, family: Family, format_index: usize, words: &[&str]) -> usize {
        let format = layout::formats(family)[format_index];
        let path = format!("layout::formats(Family::{family:?})[{format_index}]");
        let mut operands = String::new();
        let mut modifiers = String::new();
        let mut position = 0;
        let mut used = format.pattern.mask | format.opcode.mask();
        let mut fixed = 0;
        let mut ignored = 0;
        let mut ones = 0;
        let mut reads = "0".to_owned();
        let mut writes = "0".to_owned();
        for word in words {
            match word.split_once('=') {
                Some(("fixed", ranges)) => fixed = mask(ranges),
                Some(("ignored", ranges)) => ignored = mask(ranges),
                Some(("ones", ranges)) => ones = mask(ranges),
                Some(("reads", state)) => reads = union("implicit", state.split(',')),
                Some(("writes", state)) => writes = union("implicit", state.split(',')),
                Some((role, text)) => {
                    let (code, bits) = operand(&path, format, role, text);
                    operands += &code;
                    used |= bits;
                    position += 1;
                }
                None => {
                    let (name, entries) = word.split_once('*').unwrap_or((word, "0"));
                    let index = format.modifiers.iter().position(|modifier| modifier.name == name);
                    let index = index.unwrap_or_else(|| panic!("{} has no modifier {name}", format.name));
                    used |= format.modifiers[index].bits.mask();
                    let modifier = format!("&{path}.modifiers[{index}]");
                    modifiers +=
                        &format!("ModifierSpec {{ modifier: {modifier}, entries: {entries}, position: {position} }},");
                }
            }
        }
        assert_eq!(used | fixed | ignored, format.mask(), "{} {words:?} leaves bits unexplained", format.name);
        let operands = self.operands.add(operands);
        let modifiers = self.modifiers.add(modifiers);
        let template = format.pattern.value | ones;
        self.shapes.add(format!(
            "Shape {{ format: {path}, operands: OPERANDS_{operands}, modifiers: MODIFIERS_{modifiers}, \
             fixed: {fixed:#x}, ignored: {ignored:#x}, template: {template:#x}, reads: {reads}, writes: {writes} }},\n"
        ))
    }

    /// Adds the tables that `targets` share.
    fn targets(&mut self, targets: &[Target], text: &str, operations: &mut Operations) {
        let target = targets[0];
        let pattern = targets.iter().map(|target| format!("Target::{target:?}")).collect::<Vec<_>>().join(" | ");
        let family = target.info().family;
        let formats = layout::formats(family);
        let mut lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        assert_eq!(lines.next(), Some(VERSION), "the table of {target} has another version");
        let mut rows = Vec::new();
        let mut symbols = HashMap::<&str, String>::new();
        let mut format = 0;
        let mut shape = 0;
        let mut only = None;
        for line in lines {
            match &line.split_whitespace().collect::<Vec<_>>()[..] {
                ["symbol", kind, number, name @ ..] => {
                    write!(symbols.entry(kind).or_default(), "({number}, {:?}),", name.join(" ")).unwrap();
                }
                [code, printed] if line.starts_with(' ') => {
                    let suffixes = ["_e32", "_e64_dpp", "_e64", "_sdwa", "_dpp"];
                    let name = suffixes.iter().find_map(|suffix| printed.strip_suffix(suffix)).unwrap_or(printed);
                    rows.push(Row { name, printed, format, code: code.parse().unwrap(), operation: 0, shape, only });
                }
                [heading, words @ ..] => {
                    let (name, wave) = heading.split_once('/').unwrap_or((heading, ""));
                    only =
                        [WaveSize::Wave32, WaveSize::Wave64].into_iter().find(|size| size.lanes().to_string() == wave);
                    format =
                        formats.iter().position(|format| format.name == name).unwrap_or_else(|| panic!("no {name}"));
                    shape = self.shape(family, format, words);
                }
                [] => {}
            }
        }
        let numbers = operations.resolve(target, rows.iter().map(|row| row.name));
        for row in &mut rows {
            row.operation = numbers[row.name];
        }
        rows.sort_by_key(|row| (row.operation, formats[row.format].encoding as u8));
        for wave in target.wave_sizes() {
            let rows: Vec<&Row> = rows.iter().filter(|row| row.only.is_none_or(|only| only == wave)).collect();
            let table = self.table(family, &rows, operations);
            writeln!(self.tables, "({pattern}, WaveSize::{wave:?}) => {{ {table} Some(&TABLE) }}").unwrap();
        }
        let list = |kind| format!("{kind}: &[{}]", symbols.get(kind).map_or("", String::as_str));
        let lists = ["hwreg", "sendmsg", "format"].map(list).join(", ");
        writeln!(self.symbols, "{pattern} => &Symbols {{ {lists} }},").unwrap();
    }

    /// The code for a static called `TABLE`.
    fn table(&mut self, family: Family, rows: &[&Row], operations: &Operations) -> String {
        let mut by_code = vec![Vec::new(); layout::formats(family).len()];
        let mut list = String::new();
        for (index, &&Row { name, printed, format, code, operation, shape, .. }) in rows.iter().enumerate() {
            let start = *self.name_starts.entry(printed.to_owned()).or_insert_with(|| {
                self.names += printed;
                self.names.len() - printed.len()
            });
            let place = format!("name_start: {start}, name_len: {}, printed_len: {}", name.len(), printed.len());
            let opcode = operations.variant(operation);
            writeln!(list, "Row {{ {place}, code: {code}, opcode: {opcode}, shape: {shape} }},").unwrap();
            let codes = &mut by_code[format];
            codes.resize(codes.len().max(code + 1), u16::MAX);
            codes[code] = index as u16;
        }
        let by_code: String = by_code.iter().map(|codes| format!("&{codes:?},")).collect();
        format!("static TABLE: Table = Table {{ rows: &[{list}], by_code: &[{by_code}], by_name: OnceLock::new() }};")
    }

    fn finish(self) -> String {
        let mut code = format!("static NAMES: &str = {:?};\n", self.names);
        for (name, ty, pool) in [("OPERANDS", "Operand", self.operands), ("MODIFIERS", "Modifier", self.modifiers)] {
            for (index, items) in pool.items.iter().enumerate() {
                writeln!(code, "static {name}_{index}: &[{ty}Spec] = &[{items}];").unwrap();
            }
        }
        let shapes = self.shapes.items.concat();
        let tables = self.tables;
        let symbols = self.symbols;
        code + &format!(
            "static SHAPES: &[Shape] = &[{shapes}];
            pub(crate) fn table(target: Target, wave: WaveSize) -> Option<&'static Table> {{
                match (target, wave) {{ {tables} _ => None }}
            }}
            pub(crate) fn symbols(target: Target) -> &'static Symbols {{ match target {{ {symbols} }} }}"
        )
    }
}

fn main() {
    println!("cargo::rerun-if-changed=tables");
    let read = |name: &str| fs::read_to_string(format!("tables/{name}.txt")).expect("a table for each target");
    let operations_text = read("operations");
    let mut operations = Operations::parse(&operations_text);
    let mut output = Output::default();
    let mut is_complete = true;
    for owner in Target::ALL.into_iter().filter(|target| target.has_own_tables()) {
        let name = owner.info().name;
        let sharers: Vec<Target> = Target::ALL.into_iter().filter(|target| target.info().tables == name).collect();
        let text = read(name);
        is_complete &= text.lines().any(|line| line.starts_with(' '));
        output.targets(&sharers, &text, &mut operations);
    }
    // While a table is cut down, the operations that only its target has are of no use.
    let unused = operations.unused();
    assert!(unused.is_empty() || !is_complete, "no target has these operations: {}", unused.join(" "));
    let folder = env::var_os("OUT_DIR").unwrap();
    fs::write(Path::new(&folder).join("operations.rs"), operations.code()).unwrap();
    fs::write(Path::new(&folder).join("tables.rs"), output.finish()).unwrap();
}
