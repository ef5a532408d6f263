//! The notations of lane permutations: DPP16 controls and `ds_swizzle_b32` patterns.

use std::fmt::{self, Write};

use super::{arguments, at_most, packed_list, position, write_decimal, write_list};
use crate::target::Family;

/// DPP controls past the quad permutations: a name, the first code, and the arguments that count up from it.
type Control = (&'static str, i32, Option<(i32, i32)>);

const ROW_CONTROLS: &[Control] = &[
    ("row_shl", 0x101, Some((1, 15))),
    ("row_shr", 0x111, Some((1, 15))),
    ("row_ror", 0x121, Some((1, 15))),
    ("row_mirror", 0x140, None),
    ("row_half_mirror", 0x141, None),
];
const GFX9_CONTROLS: &[Control] = &[
    ("wave_shl", 0x130, Some((1, 1))),
    ("wave_rol", 0x134, Some((1, 1))),
    ("wave_shr", 0x138, Some((1, 1))),
    ("wave_ror", 0x13c, Some((1, 1))),
    ("row_bcast", 0x142, Some((15, 15))),
    ("row_bcast", 0x143, Some((31, 31))),
    ("row_newbcast", 0x150, Some((0, 15))),
];
const RDNA_CONTROLS: &[Control] = &[("row_share", 0x150, Some((0, 15))), ("row_xmask", 0x160, Some((0, 15)))];

fn controls(family: Family) -> impl Iterator<Item = Control> {
    ROW_CONTROLS.iter().chain(if family == Family::Gfx9 { GFX9_CONTROLS } else { RDNA_CONTROLS }).copied()
}

/// The name and argument of a control that is not a quad permutation.
fn control(family: Family, code: i32) -> Option<(&'static str, Option<i32>)> {
    controls(family).find_map(|(name, first, range)| {
        let (least, most) = range.unwrap_or((0, 0));
        (first..=first + most - least).contains(&code).then(|| (name, range.map(|_| least + code - first)))
    })
}

pub(super) fn is_control(family: Family, code: i32) -> bool {
    code < 0x100 || control(family, code).is_some()
}

pub(super) fn is_control_keyword(family: Family, keyword: &str) -> bool {
    keyword == "quad_perm" || controls(family).any(|(name, ..)| name == keyword)
}

pub(super) fn write_control(out: &mut impl Write, family: Family, code: i32) -> fmt::Result {
    let Some((name, argument)) = control(family, code) else {
        out.write_str("quad_perm:")?;
        return write_list(out, (0..4).map(|lane| code >> (2 * lane) & 3));
    };
    out.write_str(name)?;
    argument.map_or(Ok(()), |argument| out.write_char(':').and_then(|()| write_decimal(out, argument)))
}

pub(super) fn read_control(family: Family, keyword: &str, argument: Option<&str>) -> Option<i32> {
    if keyword == "quad_perm" {
        return packed_list(argument?, 2).filter(|&(_, count)| count == 4).map(|(list, _)| list);
    }
    controls(family).filter(|&(name, ..)| name == keyword).find_map(|(_, first, range)| match (range, argument) {
        (Some((least, most)), Some(text)) => {
            at_most(text, most).filter(|&number| number >= least).map(|number| first + number - least)
        }
        (None, None) => Some(first),
        _ => None,
    })
}

const QUAD: i32 = 0x8000;
const ROTATE: i32 = 0xc000;
const FFT: i32 = 0xe000;

/// The pattern that reads lane `(lane & and | or) ^ xor`.
fn masks(and: i32, or: i32, xor: i32) -> i32 {
    and | or << 5 | xor << 10
}

pub(super) fn write_swizzle(out: &mut impl Write, pattern: i32) -> fmt::Result {
    let [and, or, xor] = [0, 5, 10].map(|shift| pattern >> shift & 31);
    let group = 32 - and;
    match pattern {
        FFT.. => write!(out, "swizzle(FFT,{and})"),
        ROTATE..FFT => write!(out, "swizzle(ROTATE,{},{or})", xor & 1),
        QUAD..0x8100 => {
            let [a, b, c, d] = [0, 2, 4, 6].map(|shift| pattern >> shift & 3);
            write!(out, "swizzle(QUAD_PERM,{a},{b},{c},{d})")
        }
        0x8100..ROTATE => write_decimal(out, pattern),
        _ if (and, or) == (31, 0) && xor.count_ones() == 1 => write!(out, "swizzle(SWAP,{xor})"),
        _ if (and, or) == (31, 0) && xor > 0 && (xor + 1).count_ones() == 1 => {
            write!(out, "swizzle(REVERSE,{})", xor + 1)
        }
        _ if group > 1 && group.count_ones() == 1 && or < group && xor == 0 => {
            write!(out, "swizzle(BROADCAST,{group},{or})")
        }
        _ => {
            let from_zero = or ^ xor;
            let from_one = (and | or) ^ xor;
            let letter = |bit: i32| ['0', 'p', 'i', '1'][((from_zero >> bit & 1) * 2 + (from_one >> bit & 1)) as usize];
            write!(out, "swizzle(BITMASK_PERM,\"{}\")", (0..5).rev().map(letter).collect::<String>())
        }
    }
}

pub(super) fn read_swizzle(text: &str) -> Option<i32> {
    let power_of_two = |text, least, most| at_most(text, most).filter(|size| size.count_ones() == 1 && *size >= least);
    let (mode, rest) = arguments(text, "swizzle")?.split_once(',')?;
    match (mode.trim(), &rest.split(',').map(str::trim).collect::<Vec<_>>()[..]) {
        ("FFT", [mask]) => Some(FFT | at_most(mask, 31)?),
        ("ROTATE", [direction, count]) => Some(ROTATE | masks(0, at_most(count, 31)?, at_most(direction, 1)?)),
        ("QUAD_PERM", [_, _, _, _]) => Some(QUAD | packed_list(&format!("[{rest}]"), 2)?.0),
        ("SWAP", [size]) => Some(masks(31, 0, power_of_two(size, 1, 16)?)),
        ("REVERSE", [size]) => Some(masks(31, 0, power_of_two(size, 2, 32)? - 1)),
        ("BROADCAST", [size, lane]) => {
            let size = power_of_two(size, 2, 32)?;
            Some(masks(32 - size, at_most(lane, size - 1)?, 0))
        }
        ("BITMASK_PERM", [letters]) => {
            let letters = letters.strip_prefix('"')?.strip_suffix('"').filter(|letters| letters.len() == 5)?;
            (0..5).try_fold(0, |pattern, index| {
                let letter = position(&["0", "1", "p", "i"], letters.get(index..=index)?)?;
                Some(pattern << 1 | [0, masks(0, 1, 0), masks(1, 0, 0), masks(1, 0, 1)][letter as usize])
            })
        }
        _ => None,
    }
}
