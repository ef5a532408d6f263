//! The immediates that are written among the operands.

use std::fmt::{self, Write};

use super::{arguments, at_most, integer, position, symbol_name, symbol_number, write_decimal, write_hex};
use crate::{
    layout::{Bits, Immediate, bit, bits},
    table::symbols,
    target::{Family, Target},
};

type Counter = (&'static str, Bits);

const GFX9_COUNTS: [Counter; 3] =
    [("vmcnt", bits(0, 3).then(bits(14, 15))), ("expcnt", bits(4, 6)), ("lgkmcnt", bits(8, 11))];
const RDNA_COUNTS: [Counter; 3] = [("vmcnt", bits(10, 15)), ("expcnt", bits(0, 2)), ("lgkmcnt", bits(4, 9))];
const DEPENDENCIES: [Counter; 7] = [
    ("depctr_hold_cnt", bit(7)),
    ("depctr_sa_sdst", bit(0)),
    ("depctr_va_vdst", bits(12, 15)),
    ("depctr_va_sdst", bits(9, 11)),
    ("depctr_va_ssrc", bit(8)),
    ("depctr_va_vcc", bit(1)),
    ("depctr_vm_vsrc", bits(2, 4)),
];

/// The field with this name in the immediate of an `s_wait_alu`.
pub(crate) fn dependency_count(name: &str, immediate: i32) -> Option<u32> {
    let (_, bits) = DEPENDENCIES.iter().find(|(known, _)| *known == name)?;
    Some(bits.get(immediate as u128))
}

const PRODUCERS: &[&str] = &[
    "NO_DEP",
    "VALU_DEP_1",
    "VALU_DEP_2",
    "VALU_DEP_3",
    "VALU_DEP_4",
    "TRANS32_DEP_1",
    "TRANS32_DEP_2",
    "TRANS32_DEP_3",
    "FMA_ACCUM_CYCLE_1",
    "SALU_CYCLE_1",
    "SALU_CYCLE_2",
    "SALU_CYCLE_3",
];
const DELAYS: [(&str, Bits, &[&str]); 3] = [
    ("instid0", bits(0, 3), PRODUCERS),
    ("instskip", bits(4, 6), &["SAME", "NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4"]),
    ("instid1", bits(7, 10), PRODUCERS),
];

const INDEXED: [&str; 4] = ["SRC0", "SRC1", "SRC2", "DST"];
const VERSIONS: &[(u16, &str)] =
    &[(0, "UC_VERSION_GFX7"), (4, "UC_VERSION_GFX10"), (6, "UC_VERSION_GFX11"), (9, "UC_VERSION_GFX12")];
const VERSION_FLAGS: &[(u16, &str)] =
    &[(0x2000, "UC_VERSION_W64_BIT"), (0x4000, "UC_VERSION_W32_BIT"), (0x8000, "UC_VERSION_MDP_BIT")];

/// The register, its first bit, and one less than the number of bits.
const HWREG: [Bits; 3] = [bits(0, 5), bits(6, 10), bits(11, 15)];

fn get(field: Bits, value: i32) -> i32 {
    field.get(value as u128) as i32
}

fn most(field: Bits) -> i32 {
    (1 << field.width()) - 1
}

fn union(fields: impl IntoIterator<Item = Bits>) -> i32 {
    fields.into_iter().fold(0, |mask, field| mask | field.mask() as i32)
}

fn wait_counters(target: Target) -> &'static [Counter] {
    if target.info().family == Family::Gfx9 { &GFX9_COUNTS } else { &RDNA_COUNTS }
}

/// The message, its operation and its stream.
fn message_fields(target: Target) -> [Bits; 3] {
    match target.info().family {
        Family::Gfx9 => [bits(0, 3), bits(4, 6), bits(8, 9)],
        Family::Gfx11 | Family::Gfx12 | Family::Gfx125 => [bits(0, 7), Bits::NONE, Bits::NONE],
    }
}

/// The counters that the immediate of an `s_waitcnt` waits for, under LLVM's names, each with the count that it allows.
pub fn wait_counts(target: Target, simm16: i32) -> impl Iterator<Item = (&'static str, u32)> {
    waiting(wait_counters(target), simm16).map(move |&(name, field)| (name, get(field, simm16) as u32))
}

/// A counter at its greatest value waits for nothing.
fn waiting(counters: &[Counter], value: i32) -> impl Iterator<Item = &Counter> {
    counters.iter().filter(move |&&(_, field)| get(field, value) != most(field))
}

fn write_counters(out: &mut impl Write, counters: &[Counter], value: i32) -> fmt::Result {
    let none = waiting(counters, value).next().is_none();
    for (index, &(name, field)) in waiting(counters, value).chain(counters.iter().filter(|_| none)).enumerate() {
        out.write_str(if index == 0 { "" } else { " " })?;
        out.write_str(name)?;
        out.write_char('(')?;
        write_decimal(out, get(field, value))?;
        out.write_char(')')?;
    }
    Ok(())
}

/// The parts of `name(argument) name(argument)...`, which may also be joined by `&`, `|` or commas.
fn calls(text: &str) -> impl Iterator<Item = Option<(&str, &str)>> {
    text.split_inclusive(')').map(|call| {
        let (name, argument) =
            call.trim_start_matches([' ', '\t', '&', '|', ',']).strip_suffix(')')?.split_once('(')?;
        Some((name.trim_end(), argument))
    })
}

fn read_counters(counters: &[Counter], text: &str) -> Option<i32> {
    calls(text).try_fold(union(counters.iter().map(|&(_, field)| field)), |value, call| {
        let (name, count) = call?;
        let &(_, field) = counters.iter().find(|&&(known, _)| known == name)?;
        Some(field.put(value as u128, at_most(count, most(field))? as u32) as i32)
    })
}

impl Immediate {
    pub(super) fn accepts(self, value: i32) -> bool {
        self != Self::Delay || DELAYS.iter().all(|&(_, field, names)| (get(field, value) as usize) < names.len())
    }

    pub(super) fn write(self, out: &mut impl Write, target: Target, value: i32) -> fmt::Result {
        match self {
            Self::Optional if value == 0 => Ok(()),
            Self::Branch | Self::Optional => write_decimal(out, value),
            Self::Small if value <= 64 => write_decimal(out, value),
            Self::WaitCounts => write_counters(out, wait_counters(target), value),
            Self::Dependencies if value & !union(DEPENDENCIES.map(|(_, field)| field)) == 0 => {
                write_counters(out, &DEPENDENCIES, value)
            }
            Self::HardwareRegister => {
                let [register, first, extent] = HWREG.map(|field| get(field, value));
                match symbol_name(symbols(target).hwreg, register) {
                    Some(name) => write!(out, "hwreg({name}")?,
                    None => write!(out, "hwreg({register}")?,
                }
                if (first, extent) == (0, 31) { out.write_char(')') } else { write!(out, ", {first}, {})", extent + 1) }
            }
            Self::Message => {
                let fields = message_fields(target);
                let [message, operation, stream] = fields.map(|field| get(field, value));
                match symbol_name(symbols(target).sendmsg, value & union(fields)) {
                    Some(name) => write!(out, "sendmsg({name})"),
                    None if value & !union(fields) == 0 => write!(out, "sendmsg({message}, {operation}, {stream})"),
                    None => write_decimal(out, value),
                }
            }
            Self::Delay => {
                let mut separator = "";
                for (name, field, names) in DELAYS.into_iter().filter(|&(_, field, _)| get(field, value) != 0) {
                    let argument = names.get(get(field, value) as usize).unwrap_or(&"?");
                    [separator, name, "(", argument, ")"].into_iter().try_for_each(|part| out.write_str(part))?;
                    separator = " | ";
                }
                out.write_str(if separator.is_empty() { "0" } else { "" })
            }
            Self::IndexMode if value < 16 => {
                let names: Vec<&str> = (0..4).filter(|bit| value >> bit & 1 != 0).map(|bit| INDEXED[bit]).collect();
                write!(out, "gpr_idx({})", names.join(","))
            }
            Self::Version if value & 0x1f00 == 0 => {
                let number = value & 0xff;
                let mut text = symbol_name(VERSIONS, number).map_or_else(|| number.to_string(), str::to_owned);
                for (_, flag) in VERSION_FLAGS.iter().filter(|&&(bit, _)| value & i32::from(bit) != 0) {
                    text = if text.contains('|') { format!("({text})|{flag}") } else { format!("{text}|{flag}") };
                }
                out.write_str(&text)
            }
            Self::Hex | Self::Small | Self::Dependencies | Self::IndexMode | Self::Version => write_hex(out, value),
        }
    }

    pub(super) fn read(self, target: Target, text: &str) -> Option<i32> {
        if let Some(number) = integer(text) {
            return number.try_into().ok();
        }
        let list = |name| Some(arguments(text, name)?.split(',').map(str::trim).collect::<Vec<_>>());
        match self {
            Self::Hex | Self::Small | Self::Branch | Self::Optional => None,
            Self::WaitCounts => read_counters(wait_counters(target), text),
            Self::Dependencies => read_counters(&DEPENDENCIES, text),
            Self::HardwareRegister => {
                let (register, first, count) = match list("hwreg")?[..] {
                    [register] => (register, 0, 32),
                    [register, first, count] => (register, at_most(first, 31)?, at_most(count, 32)?),
                    _ => return None,
                };
                let named = |name: &str| symbol_number(symbols(target).hwreg, name);
                // Where the names have gained `WAVE_`, LLVM still takes the older ones.
                let renamed = || named(&register.replacen("HW_REG_", "HW_REG_WAVE_", 1));
                let register = named(register).or_else(renamed).or_else(|| at_most(register, 63))?;
                let parts = HWREG.into_iter().zip([register, first, count - 1]);
                (count > 0).then(|| parts.fold(0, |value, (field, part)| field.put(value, part as u32)) as i32)
            }
            Self::Message => symbol_number(symbols(target).sendmsg, arguments(text, "sendmsg")?).or_else(|| {
                let mut fields = message_fields(target).into_iter();
                list("sendmsg")?.into_iter().try_fold(0, |value, part| {
                    let field = fields.next()?;
                    Some(field.put(value as u128, at_most(part, most(field))? as u32) as i32)
                })
            }),
            Self::Delay => calls(text).try_fold(0, |value, call| {
                let (name, argument) = call?;
                let (_, field, names) = DELAYS.iter().find(|delay| delay.0 == name)?;
                Some(field.put(value as u128, position(names, argument)? as u32) as i32)
            }),
            Self::IndexMode => {
                let mut names = list("gpr_idx")?.into_iter().filter(|name| !name.is_empty());
                names.try_fold(0, |value, name| Some(value | 1 << position(&INDEXED, name)?))
            }
            Self::Version => text.split('|').try_fold(0, |value, part| {
                let part = part.trim_matches(['(', ')', ' ']);
                let named = symbol_number(VERSIONS, part).or_else(|| symbol_number(VERSION_FLAGS, part));
                Some(value | named.or_else(|| at_most(part, 0xffff))?)
            }),
        }
    }
}
