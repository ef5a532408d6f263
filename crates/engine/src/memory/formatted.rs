//! Buffer loads and stores that convert between a format in memory and whole registers, or halves of them.

use wavetank_isa::{Field, Half, Inst, Role, buffer::ResourceLayout};
use wavetank_num::{Format, Overflow, Rounding};

use super::{Access, Addressing, Element, Route, Transfer, resource};
use crate::{
    fault::FaultKind,
    ops::{Emitter, Flow, Lowered, unsupported},
    wave::{Row, RowId, Wave, lanes_of, slot},
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Number {
    Unorm,
    Snorm,
    Uscaled,
    Sscaled,
    Uint,
    Sint,
    Float,
}

use Number::*;

const NUMBERS: [Number; 7] = [Unorm, Snorm, Uscaled, Sscaled, Uint, Sint, Float];
const FIXED: &[Number] = NUMBERS.split_at(6).0;
const WIDE: &[Number] = NUMBERS.split_at(4).1;

/// The widths of the components, lowest first, in the order of CDNA's data formats. RDNA numbers each with each of
/// its kinds of number in turn.
const LAYOUTS: [(&[u32], &[Number]); 14] = [
    (&[8], FIXED),
    (&[16], &NUMBERS),
    (&[8; 2], FIXED),
    (&[32], WIDE),
    (&[16; 2], &NUMBERS),
    (&[11, 11, 10], &[Float]),
    (&[10, 11, 11], &[Float]),
    (&[2, 10, 10, 10], &[Unorm, Snorm, Uint, Sint]),
    (&[10, 10, 10, 2], FIXED),
    (&[8; 4], FIXED),
    (&[32; 2], WIDE),
    (&[16; 4], &NUMBERS),
    (&[32; 3], WIDE),
    (&[32; 4], WIDE),
];

#[derive(Clone, Copy)]
struct Texel {
    widths: &'static [u32],
    number: Number,
}

impl Texel {
    const DWORD: Self = Self { widths: &[32], number: Uint };

    /// By its code in an instruction: on CDNA, the data format and then the number format.
    fn of(code: u32, has_unified_formats: bool) -> Option<Self> {
        let mut all =
            LAYOUTS.iter().flat_map(|&(widths, numbers)| numbers.iter().map(move |&number| Self { widths, number }));
        if has_unified_formats {
            return all.nth(code.checked_sub(1)? as usize);
        }
        let widths = LAYOUTS.get((code as usize % 16).checked_sub(1)?)?.0;
        let number = *if code >> 4 == 7 { Some(&Float) } else { FIXED.get(code as usize >> 4) }?;
        all.find(|texel| texel.widths == widths && texel.number == number)
    }

    fn element(self) -> Element {
        match self.widths.iter().sum::<u32>() {
            8 => Element::U8,
            16 => Element::U16,
            bits => Element::Dwords((bits / 32) as u8),
        }
    }

    fn is_integer(self) -> bool {
        matches!(self.number, Uint | Sint)
    }

    /// The least and the greatest integer that a component holds.
    fn range(self, width: u32) -> (f64, f64) {
        let half = (1u64 << (width - 1)) as f64;
        if matches!(self.number, Snorm | Sscaled | Sint) { (-half, half - 1.0) } else { (0.0, 2.0 * half - 1.0) }
    }

    fn decode(self, bits: u32, width: u32) -> f64 {
        let (least, most) = self.range(width);
        let integer = if f64::from(bits) > most { f64::from(bits) + 2.0 * least } else { bits.into() };
        match self.number {
            Float if width == 32 => Format::F32.decode(bits.into()),
            // The 10- and 11-bit floats are an f16 with no sign and less fraction.
            Float => Format::F16.decode(u64::from(bits) << 15u32.saturating_sub(width)),
            Unorm | Snorm => (integer / most).max(-1.0),
            _ => integer,
        }
    }

    fn encode(self, value: f64, width: u32) -> u32 {
        let (least, most) = self.range(width);
        match self.number {
            Float if width == 32 => Format::F32.encode(value, Rounding::NearestEven, Overflow::Escape) as u32,
            Float if width < 16 && value <= 0.0 => 0,
            Float => {
                (Format::F16.encode(value, Rounding::TowardZero, Overflow::Escape) >> 15u32.saturating_sub(width))
                    as u32
            }
            Unorm | Snorm => (value * most).round_ties_even().clamp(least.max(-most), most) as i64 as u32,
            _ => value.clamp(least, most) as i64 as u32,
        }
    }
}

/// The components in a lane's registers.
#[derive(Clone, Copy)]
struct Registers {
    first: RowId,
    count: usize,
    bits: u32,
    /// Where the first starts.
    shift: u32,
    clears_rest: bool,
}

impl Registers {
    fn place(self, index: usize) -> (RowId, u32, u32) {
        let offset = self.shift + index as u32 * self.bits;
        (self.first + (offset / 32) as RowId, offset % 32, u32::MAX >> (32 - self.bits))
    }

    fn as_texel(self, memory: Texel) -> Texel {
        Texel { number: if memory.is_integer() { memory.number } else { Float }, ..memory }
    }
}

/// Where each component starts, and its width.
fn fields(texel: Texel) -> impl Iterator<Item = (u32, u32)> {
    texel.widths.iter().scan(0, |next, &width| Some((std::mem::replace(next, *next + width), width)))
}

/// For each register, 0 for zero, 1 for one, or 4 plus the component.
type Choices = [u32; 4];

const ALL_ZERO: Choices = [0; 4];

fn unpack(wave: &mut Wave, lane: usize, raw: RowId, texel: Texel, choices: Choices, to: Registers) {
    for (index, choice) in choices.into_iter().enumerate().take(to.count) {
        let field = choice.checked_sub(4).and_then(|component| fields(texel).nth(component as usize));
        let stored = field.map(|(at, width)| {
            (wave.row(raw + (at / 32) as RowId)[lane] >> (at % 32) & u32::MAX >> (32 - width), width)
        });
        let value = stored.map_or(f64::from(choice == 1), |(bits, width)| texel.decode(bits, width));
        let bits = match stored {
            Some((bits, 32)) if to.bits == 32 => bits,
            _ if texel.is_integer() => value as i64 as u32,
            _ if to.bits == 32 || texel.number == Float => to.as_texel(texel).encode(value, to.bits),
            _ => Format::F16.encode(value, Rounding::NearestEven, Overflow::Escape) as u32,
        };
        let (row, shift, mask) = to.place(index);
        let kept = if to.clears_rest && shift == to.shift { 0 } else { !(mask << shift) };
        wave.row_mut(row)[lane] = wave.row(row)[lane] & kept | (bits & mask) << shift;
    }
}

fn pack(wave: &mut Wave, lane: usize, raw: RowId, texel: Texel, choices: Choices, from: Registers) {
    for (component, (at, width)) in (4..).zip(fields(texel)) {
        // A component that the instruction does not give repeats the first.
        let index = choices.iter().position(|&choice| choice == component).filter(|&index| index < from.count);
        let (row, shift, mask) = from.place(index.unwrap_or(0));
        let given = wave.row(row)[lane] >> shift & mask;
        let bits = if width == 32 && from.bits == 32 {
            given
        } else {
            texel.encode(from.as_texel(texel).decode(given, from.bits), width)
        };
        wave.row_mut(raw + (at / 32) as RowId)[lane] |= (bits & u32::MAX >> (32 - width)) << (at % 32);
    }
}

pub(super) fn lower(e: &mut Emitter, inst: &Inst, access: &Access) -> Lowered {
    let name = inst.name();
    let addressing = Addressing::of_vector(e, inst, access.space)?;
    let Addressing::Buffer { resource, layout, .. } = addressing else { return Err(unsupported(inst)) };
    let is_store = inst.opcode().is_store();
    let has_unified_formats = layout != ResourceLayout::Cdna;
    let count = usize::from(access.count);
    let bits = access.element.bits();
    let first =
        e.rows_of(inst, if is_store { Role::Data0 } else { Role::Dst }, (count as u32 * bits).div_ceil(32) as u8)?;
    let registers = Registers {
        first,
        count,
        bits,
        shift: if access.half == Some(Half::High) { 16 } else { 0 },
        clears_rest: e.info.register_ecc,
    };
    let raw = e.temporary(4)?;
    let offset = inst.field(Field::Offset).unwrap_or(0);
    let own_format = inst.field(Field::Format);
    e.charge(500);
    e.action(move |wave, cx| {
        let resource = resource::read(wave, resource, layout);
        let flags = resource.dwords[3];
        let exec = wave.exec();
        if !resource.is_bound() {
            if !is_store && !resource.is_image() {
                lanes_of(exec).for_each(|lane| unpack(wave, lane, raw, Texel::DWORD, ALL_ZERO, registers));
            }
            return Flow::Next;
        }
        let code = own_format.map_or(resource.format(), |code| code as u32);
        let texel = Texel::of(code, has_unified_formats).filter(|_| has_unified_formats || !resource.adds_lane());
        let Some(texel) = texel else {
            return cx.fail(FaultKind::Unsupported(format!("{name} with the format {code} and this resource")), None);
        };
        let choices = [0, 1, 2, 3].map(|index| if own_format.is_some() { 4 + index } else { flags >> (3 * index) & 7 });
        let element = texel.element();
        (raw..raw + 4).for_each(|row| *wave.row_mut(row) = Row::ZERO);
        if is_store {
            lanes_of(exec).for_each(|lane| pack(wave, lane, raw, texel, choices, registers));
        }
        // The range check takes a texel whole.
        let size = element.part_size() * u32::from(element.dwords());
        let in_range = lanes_of(exec).filter(|&lane| addressing.place(wave, lane, offset, size).is_some());
        wave.set_pair(slot::EXEC, in_range.map(|lane| 1 << lane).sum());
        let route = if is_store { Route::Store } else { Route::Load };
        let flow = Transfer { addressing, offset, element, route, data: raw }.run_announced(wave, cx);
        wave.set_pair(slot::EXEC, exec);
        if !is_store && matches!(flow, Flow::Next) {
            lanes_of(exec).for_each(|lane| unpack(wave, lane, raw, texel, choices, registers));
        }
        flow
    });
    Ok(())
}
