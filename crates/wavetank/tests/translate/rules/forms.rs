//! Instructions with random operands and modifiers, in few enough registers that they often overlap.

use fastrand::Rng;
use wavetank_isa::{
    BuildError, Element, Encoding, Field, InlineFloat, Inst, Invalid, Operand, Role, Special, Target, Value, WaveSize,
};

use super::program::{ADDRESS, DATA_SGPRS, MEMORY, RESOURCE, SCALAR_OFFSET, WINDOW};

const VCC: Value = Value::Special(Special::VccLo);

struct Form {
    target: Target,
    name: &'static str,
    encoding: Encoding,
    operands: Vec<(Role, Operand)>,
    fields: Vec<(Field, i32)>,
}

impl Form {
    /// Builds it, giving each operand its width. With `guesses`, one that is missing or wrong gets another value.
    fn settle(&mut self, guesses: bool) -> Option<Inst> {
        let values = [Value::Vgpr(0), Value::Sgpr(DATA_SGPRS.start), VCC, Value::Agpr(0), Value::Literal(0x3fa0_3e00)];
        for _ in 0..40 {
            let error = match Inst::build(
                self.target,
                WaveSize::Wave64,
                self.target.opcode_named(self.name).unwrap(),
                self.encoding,
                &self.operands,
                &self.fields,
            ) {
                Ok(inst) => return Some(inst),
                Err(error) => error,
            };
            match error {
                BuildError::Width { role, needed, .. } => self.operand(role)?.dwords = needed,
                BuildError::Invalid(Invalid::Operand { role, .. }) if guesses => match self.operand(role) {
                    Some(known) => known.value = *values.iter().skip_while(|&&value| value != known.value).nth(1)?,
                    None => self.operands.push((role, Operand::new(values[0], 1))),
                },
                _ => return None,
            }
        }
        None
    }

    fn operand(&mut self, role: Role) -> Option<&mut Operand> {
        self.operands.iter_mut().find(|(other, _)| *other == role).map(|(_, operand)| operand)
    }

    /// Makes a change, and undoes it unless the result is legal.
    fn attempt(&mut self, change: impl FnOnce(&mut Self)) {
        let before = (self.operands.clone(), self.fields.clone());
        change(self);
        if self.settle(false).is_none_or(|inst| !wavetank_analysis::illegalities(&inst).is_empty()) {
            (self.operands, self.fields) = before;
        }
    }

    fn set_field(&mut self, field: Field, value: i32) {
        self.fields.retain(|&(other, _)| other != field);
        self.fields.push((field, value));
    }

    fn with_address(mut self, random: &mut Rng) -> Self {
        let address = (Role::Addr, Value::Vgpr(ADDRESS));
        let is_access = self.name.matches('_').count() > 1;
        let operands = match self.encoding {
            Encoding::Buffer if is_access => {
                self.fields = [&[Field::Offen][..], &[Field::Offen], &[Field::Idxen], &[Field::Idxen, Field::Offen]]
                    [random.usize(..4)]
                .iter()
                .map(|&field| (field, 1))
                .collect();
                let offset = random.choice([Value::Int(0), Value::Int(16), Value::Sgpr(SCALAR_OFFSET)]).unwrap();
                vec![address, (Role::Base, Value::Sgpr(RESOURCE)), (Role::ScalarOffset, offset)]
            }
            Encoding::Global if random.bool() => vec![address, (Role::Base, Value::Sgpr(MEMORY))],
            Encoding::Scratch if random.bool() => vec![(Role::Base, Value::Sgpr(SCALAR_OFFSET))],
            Encoding::Global | Encoding::Flat | Encoding::Scratch => vec![address],
            Encoding::Lds if !self.name.contains("addtid") && is_access => vec![address],
            Encoding::ScalarMemory if self.name.contains("load") || self.name.contains("atomic") => {
                let base = (Role::Base, Value::Sgpr(if self.name.contains("buffer") { RESOURCE } else { MEMORY }));
                [base]
                    .into_iter()
                    .chain(random.bool().then_some((Role::ScalarOffset, Value::Sgpr(SCALAR_OFFSET))))
                    .collect()
            }
            _ => vec![],
        };
        self.operands = operands.into_iter().map(|(role, value)| (role, Operand::new(value, 1))).collect();
        self
    }
}

fn value(random: &mut Rng, operand: Operand, is_source: bool) -> Value {
    use InlineFloat::*;
    let last = if operand.dwords > 4 { WINDOW - operand.dwords } else { 2 * operand.dwords + 1 };
    let number = u16::from(random.u8(..=last));
    let scalar = DATA_SGPRS.start + u16::from(random.u8(..4) * operand.dwords.min(4) % 8);
    match random.u8(..if is_source { 16 } else { 11 }) {
        0..6 => Value::Vgpr(number & if operand.dwords > 1 { !1 } else { !0 }),
        6..8 => Value::Agpr(number & !1),
        8..10 => Value::Sgpr(scalar),
        10 => VCC,
        11 | 12 => Value::Int(random.choice([0, 1, 2, 3, 4, 5, 31, 64, -1, -16]).unwrap()),
        13 => Value::Float(random.choice([Half, MinusOne, One, MinusTwo, Four, InvTwoPi]).unwrap()),
        14 => Value::Literal(random.u32(0x1_0000..0xffff_0000)),
        _ => Value::Special(random.choice([Special::M0, Special::ExecLo, Special::Scc]).unwrap()),
    }
}

fn field_value(random: &mut Rng, inst: &Inst, field: Field) -> Option<i32> {
    let name = inst.name();
    Some(match field {
        Field::Gds | Field::Offen | Field::Idxen => return None,
        Field::Simm16 => random.u16(..).into(),
        Field::Offset if name.contains("swizzle") => random.u16(..).into(),
        Field::Offset if name.contains("permute") => 4 * random.i32(0..80),
        Field::Offset if inst.encoding() == Encoding::Scratch => 4 * random.i32(0..4),
        Field::Offset => 16 * random.i32(0..32),
        // Lanes must not exchange with each other.
        Field::Offset0 | Field::Offset1 if name.contains("xchg2st64") => {
            random.i32(0..2) * if name.ends_with("32") { 8 } else { 4 }
        }
        Field::Offset0 | Field::Offset1 => random.i32(0..4),
        Field::BitOp3 => random.i32(0..256),
        Field::DppCtrl => {
            let in_row = random.i32(0x101..0x130);
            random.choice([
                random.clone().i32(0..256),
                in_row,
                in_row,
                0x130,
                0x134,
                0x138,
                0x13c,
                0x140,
                0x141,
                0x142,
                0x143,
                0x153,
            ])?
        }
        Field::DstSel | Field::Src0Sel | Field::Src1Sel => random.i32(0..7),
        Field::DstUnused => random.i32(0..3),
        Field::Cbsz | Field::Blgp if name.contains("f8f6f4") => random.i32(0..5),
        Field::Cbsz => random.i32(0..2) * random.i32(0..3),
        Field::Abid => random.i32(0..4),
        Field::Clamp | Field::Omod if random.u8(..3) != 0 => return None,
        Field::OpSel | Field::RowMask | Field::BankMask => random.i32(0..16),
        Field::OpSelHi | Field::NegLo | Field::NegHi | Field::Blgp => random.i32(0..8) >> random.u8(..2),
        Field::Omod => random.i32(0..4),
        _ => random.i32(0..2),
    })
}

/// A form of the instruction `name`. If it `is_plain`, it has no modifier and its operands are registers.
pub fn random_form(random: &mut Rng, target: Target, name: &'static str, encoding: Encoding, is_plain: bool) -> Inst {
    let mut form = Form { target, name, encoding, operands: Vec::new(), fields: Vec::new() }.with_address(random);
    let fixed: Vec<Role> = form.operands.iter().map(|&(role, _)| role).collect();
    match encoding {
        Encoding::Dpp16 => form.fields.push((Field::DppCtrl, 0x152)),
        Encoding::Buffer | Encoding::Global | Encoding::Flat if name.contains("atomic") => {
            form.fields.push((Field::Sc0, random.i32(0..2)))
        }
        _ => {}
    }
    let first = form.settle(true).unwrap_or_else(|| panic!("no form of {name} in {encoding:?} was found"));
    if first.operand_type(Role::Src2).is_some_and(|ty| ty.element == Element::LaneMask) {
        form.operand(Role::Src2).unwrap().value = VCC;
    }
    if name.contains("qsad") {
        form.operand(Role::Dst).unwrap().value = Value::Vgpr(8);
    }
    for (field, _) in first.fields().filter(|&(field, _)| !is_plain || field == Field::BitOp3) {
        if let Some(value) = field_value(random, &first, field).filter(|_| random.u8(..4) != 0) {
            form.attempt(|form| {
                form.set_field(field, value);
                form.operands.retain(|&(role, _)| (field, value, role) != (Field::Lds, 1, Role::Dst));
            });
        }
    }
    let roles: Vec<Role> = form.operands.iter().map(|&(role, _)| role).filter(|role| !fixed.contains(role)).collect();
    if random.u8(..3) == 0 {
        // These share one bit that says which file they are in.
        let together = [Role::Dst, Role::Src2, Role::Data0, Role::Data1];
        form.attempt(|form| {
            form.operands
                .iter_mut()
                .filter(|(role, _)| together.contains(role))
                .for_each(|(_, operand)| operand.value = Value::Agpr(0))
        });
    }
    for &role in roles.iter().cycle().take(3 * roles.len()) {
        let is_mask = first.operand_type(role).is_some_and(|ty| ty.element == Element::LaneMask);
        let is_source = !is_plain && !is_mask && !matches!(role, Role::Dst | Role::CarryOut);
        form.attempt(|form| {
            form.operand(role).into_iter().for_each(|operand| operand.value = value(random, *operand, is_source))
        });
        let modify: fn(&mut Operand) = match random.u8(..12) {
            0 => |operand| operand.neg = true,
            1 => |operand| operand.abs = true,
            2 | 3 => |operand| operand.sext = true,
            _ => continue,
        };
        form.attempt(|form| form.operand(role).into_iter().filter(|_| is_source).for_each(modify));
    }
    form.settle(false).expect("each change was tried")
}
