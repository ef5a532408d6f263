//! Writes `crates/isa/tables`. Encodings are measured; roles, types and implicit operands follow from names, by rules.

mod aliases;
mod amendments;
mod discover;
mod implicit;
mod meaning;
mod measure;
mod probe;

use std::{
    collections::HashSet,
    fmt::Write,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use wavetank_isa::{
    Role, Target,
    layout::{self, Bits, Family, Format, bits},
};

use self::{
    measure::{Measured, Position},
    probe::Oracle,
};
use crate::{llvm::Machine, tools};

/// An opcode, its mnemonic as LLVM prints it, and the description of its shape.
type Row = (u32, String, String);

/// Whether `name` matches one of the space-separated `patterns`, in which `*` stands for anything.
fn matches(patterns: &str, name: &str) -> bool {
    fn glob(pattern: &str, name: &str) -> bool {
        let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
        name.strip_prefix(start).is_some_and(|tail| (0..=tail.len()).any(|at| glob(rest, &tail[at..])))
    }
    patterns.split_whitespace().any(|pattern| glob(pattern, name))
}

/// `mask` as a list such as `0-7,15`.
fn ranges(mut mask: u128) -> String {
    let mut ranges = Vec::new();
    while mask != 0 {
        let low = mask.trailing_zeros();
        let high = low + (mask >> low).trailing_ones() - 1;
        ranges.push(if low == high { low.to_string() } else { format!("{low}-{high}") });
        mask &= u128::MAX << high << 1;
    }
    ranges.join(",")
}

fn describe(target: Target, format: &Format, mnemonic: &str, measured: &Measured) -> String {
    let name = ["_dpp", "_e32", "_e64", "_sdwa"].iter().fold(mnemonic, |name, suffix| name.trim_end_matches(suffix));
    let operands =
        measured.positions.iter().filter_map(|it| if let Position::Operand(it) = it { Some(it) } else { None });
    let roles = meaning::roles(format, name, &operands.map(|operand| operand.slot).collect::<Vec<_>>());
    let returns = name.contains("atomic") && format.returns.width() > 0;
    let (mut words, mut next_role) = (Vec::new(), roles.iter().copied());
    for position in &measured.positions {
        let operand = match position {
            Position::Operand(operand) => operand,
            Position::Immediate(modifier) => {
                words.push(modifier.name.to_owned());
                continue;
            }
        };
        let mut add = |role: Role, dwords: u16, extra: &[&str]| {
            let ty = meaning::operand_type(format, name, role, dwords);
            let width = if ty == "mask" { "wave".to_owned() } else { dwords.to_string() };
            let parts = [&[operand.slot.name, &operand.kinds, &width, &ty], &operand.flags[..], extra].concat();
            words.push(format!("{role:?}={}", parts.join(":")));
        };
        let role = next_role.next().expect("one role for each operand");
        add(role, operand.dwords, if returns && role == Role::Dst { &["returned"] } else { &[] });
        if returns && role == Role::Data0 && !roles.contains(&Role::Dst) && meaning::returns_in_place(format) {
            add(Role::Dst, operand.dwords >> u8::from(name.contains("cmpswap")), &["returned", "alias"]);
        }
    }
    // LLVM does not print the selector of this one, but a role means the same in every encoding.
    let hides_selector = name == "v_dual_cndmask_b32" && !roles.contains(&Role::Src2);
    words.extend(hides_selector.then(|| "Src2=vcc:s:wave:mask:alias".to_owned()));
    words.extend(measured.modifiers.iter().map(|&(modifier, entries)| match entries {
        0 => modifier.name.to_owned(),
        _ => format!("{}*{entries}", modifier.name),
    }));
    let [reads, writes] = implicit::effects(target, format, name);
    let masks = [("fixed", measured.fixed), ("ignored", measured.ignored), ("ones", measured.ones)];
    let lists = [("reads", reads), ("writes", writes)].into_iter().chain(masks.map(|(key, mask)| (key, ranges(mask))));
    words.extend(lists.filter(|list| !list.1.is_empty()).map(|(key, list)| format!("{key}={list}")));
    words.join(" ")
}

/// The bits of `format` that we ignore although LLVM does not.
pub fn amended_bits(format: &Format) -> u128 {
    amendments::of(format).fold(0, |bits, amendment| bits | amendment.ignored)
}

fn sweep(machine: Machine, format: &'static Format) -> Result<Vec<Row>> {
    let mut oracle = Oracle::new(machine, format);
    let (mut waiting, mut rows) = (discover::specimens(&oracle)?, Vec::new());
    while !waiting.is_empty() {
        waiting.retain(|specimen| {
            let Ok(mut measured) = measure::measure(&oracle, specimen) else { return true };
            let own = amendments::of(format).filter(|amendment| specimen.listing.mnemonic.ends_with(amendment.suffix));
            let amended = own.fold(0, |bits, amendment| bits | amendment.ignored);
            measured.ignored |= amended;
            measured.fixed &= !amended;
            measured.unexplained &= !amended;
            let mnemonic = &specimen.listing.mnemonic;
            if measured.unexplained != 0 {
                let (target, bits) = (machine.target, ranges(measured.unexplained));
                eprintln!(
                    "warning: {target} {} does not describe bits {bits} of {mnemonic}, so they are refused",
                    format.name
                );
            }
            rows.push((specimen.opcode, mnemonic.clone(), describe(machine.target, format, mnemonic, &measured)));
            false
        });
        oracle.flush()?;
    }
    rows.sort();
    Ok(rows)
}

/// One valid word for each instruction that LLVM has in `format`.
pub fn specimens(machine: Machine, format: &'static Format) -> Result<Vec<u128>> {
    Ok(discover::specimens(&Oracle::new(machine, format))?.iter().map(|specimen| specimen.word).collect())
}

/// The rows of one format, under a heading for each shape.
fn section(target: Target, format: &'static Format) -> Result<String> {
    let machines: Vec<Machine> = Machine::of(target).collect();
    let sweeps = machines.iter().map(|&machine| sweep(machine, format)).collect::<Result<Vec<_>>>()?;
    // Only a wave32 mask can be M0 or `exec_hi`. Widths keep those out of wave64, so one row can serve both.
    let essence = |(opcode, mnemonic, shape): &Row| {
        let word = |word: &str| if word.contains(":wave:") { word.replace(['m', 'h'], "") } else { word.to_owned() };
        (*opcode, mnemonic.clone(), shape.split(' ').map(word).collect::<String>())
    };
    let essences: Vec<HashSet<Row>> = sweeps.iter().map(|rows| rows.iter().map(essence).collect()).collect();
    let mut groups: Vec<(String, String)> = Vec::new();
    for (index, rows) in sweeps.iter().enumerate() {
        for row @ (opcode, mnemonic, shape) in rows {
            let heading = match (essences.iter().all(|rows| rows.contains(&essence(row))), index) {
                (true, 0) => format!("{} {shape}", format.name),
                (true, _) => continue,
                (false, _) => format!("{}/{} {shape}", format.name, machines[index].wave.lanes()),
            };
            let at = groups.iter().position(|group| group.0 == heading).unwrap_or_else(|| {
                groups.push((heading, String::new()));
                groups.len() - 1
            });
            writeln!(groups[at].1, "  {opcode:4} {mnemonic}")?;
        }
    }
    let note = |it: &amendments::Amendment| {
        let rows = if it.suffix.is_empty() { String::new() } else { format!(" for *{}", it.suffix) };
        format!("\n# Bits {} of {} are ignored{rows}: {}.", ranges(it.ignored), format.name, it.source)
    };
    let notes = amendments::of(format).map(note);
    Ok(notes.chain(groups.iter().map(|(heading, rows)| format!("\n{}\n{rows}", heading.trim_end()))).collect())
}

/// The names of hardware registers, messages and buffer formats.
fn symbols(target: Target) -> Result<String> {
    let machine = Machine { target, wave: target.info().default_wave };
    let is_gfx9 = layout::family(target) == Family::Gfx9;
    let formats = layout::formats(layout::family(target)).iter();
    let typed = formats.flat_map(|it| it.modifiers).find(|it| it.keyword == "format");
    let messages = (0..1024).filter(|number| number & if is_gfx9 { 0x80 } else { 0x300 } == 0).collect();
    let mut kinds: Vec<(&str, &str, Vec<u32>, Bits)> = vec![
        ("hwreg", "s_getreg_b32 s0, hwreg(0)", (0..64).collect(), bits(0, 5)),
        ("sendmsg", "s_sendmsg 0", messages, bits(0, 15)),
    ];
    kinds.extend(
        typed.map(|typed| ("format", "tbuffer_load_format_x v0, off, s[0:3], s0", (0..128).collect(), typed.bits)),
    );
    let mut text = String::from("\n");
    for (kind, line, numbers, field) in kinds {
        let answer = machine.assemble(&[line.to_owned()])?.pop().flatten();
        let answer = answer.with_context(|| format!("LLVM refuses {line}"))?;
        let (word, length) = (answer.word(), answer.bytes.len());
        let words: Vec<_> =
            numbers.iter().map(|&number| field.put(word, number).to_le_bytes()[..length].to_vec()).collect();
        for (number, answer) in numbers.iter().zip(machine.disassemble(&words, false)?) {
            let Some(answer) = answer else { continue };
            let name = answer.text.split_once(&format!(" {kind}")).map(|parts| parts.1.trim_matches(['(', ')', ':']));
            let name = name.filter(|name| !name.starts_with(|letter: char| letter.is_ascii_digit()));
            name.into_iter().try_for_each(|name| writeln!(text, "symbol {kind} {number} {name}"))?;
        }
    }
    Ok(text)
}

pub fn path(target: Target) -> PathBuf {
    tools::root().join(format!("crates/isa/tables/{}.txt", target.info().tables))
}

/// The table of `target`, as it should be.
pub fn generate(target: Target) -> Result<String> {
    let sections = tools::parallel(layout::formats(layout::family(target)), |format| section(target, format));
    let owner = target.info().tables;
    let heading = format!(
        "# The instructions of {owner}, measured with llvm-mc-22. Do not edit: run `cargo xtask tables`.\n\
         # docs/internals/instruction-set.md explains the notation.\nversion 1\n"
    );
    Ok(heading + &sections.into_iter().collect::<Result<String>>()? + &symbols(target)?)
}

/// Fails, naming the first difference, unless the committed table of `target` is as it should be. A target that
/// shares a table is measured too, which shows that it may.
pub fn check(target: Target) -> Result<()> {
    compare(&path(target), &generate(target)?)
}

/// The same for the table of other spellings.
pub fn check_aliases() -> Result<()> {
    compare(&aliases::path(), &aliases::generate()?)
}

fn compare(path: &Path, fresh: &str) -> Result<()> {
    let committed = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    if committed != fresh {
        let same = committed.lines().zip(fresh.lines()).take_while(|(old, new)| old == new).count();
        let [old, new] = [&committed, fresh].map(|text| text.lines().nth(same).unwrap_or("(the end)"));
        bail!("{}:{} has drifted; refresh it with `cargo xtask tables`\n- {old}\n+ {new}", path.display(), same + 1);
    }
    Ok(())
}

pub fn run(only_check: bool) -> Result<()> {
    tools::require_llvm()?;
    if only_check {
        Target::ALL.into_iter().try_for_each(check)?;
        return check_aliases();
    }
    // Measure everything first, so that a failure leaves no table half refreshed.
    let owners: Vec<Target> = Target::ALL.into_iter().filter(|target| target.has_own_tables()).collect();
    let tables = owners.iter().copied().map(generate).collect::<Result<Vec<_>>>()?;
    fs::write(aliases::path(), aliases::generate()?)?;
    owners.into_iter().zip(tables).try_for_each(|(target, text)| Ok(fs::write(path(target), text)?))
}

pub fn run_for(gpu: &str) -> Result<()> {
    let target = gpu.parse()?;
    tools::require_llvm()?;
    Ok(fs::write(path(target), generate(target)?)?)
}
