//! The operands of a matrix instruction, as matrices.

use wavetank_isa::{Element, Field, Inst, MatrixPlace, MatrixShape, Register, Role, WmmaLayout};

use crate::{
    Result,
    values::{Number, Place, Scope, bits_at, registers_named},
};

const OPERANDS: [(Role, &str); 4] = [(Role::Src0, "A"), (Role::Src1, "B"), (Role::Src2, "C"), (Role::Dst, "D")];

struct Operand<'a> {
    inst: &'a Inst,
    shape: MatrixShape,
    role: Role,
}

fn field(inst: &Inst, field: Field) -> usize {
    inst.field(field).unwrap_or(0) as usize
}

impl Operand<'_> {
    /// 0 for A and 1 for B.
    fn side(&self) -> Option<usize> {
        [Role::Src0, Role::Src1].iter().position(|&role| role == self.role)
    }

    fn number(&self) -> Option<Number> {
        let inst = self.inst;
        let element = match self.side() {
            None if self.role == Role::Dst && self.shape.narrows_result => Element::Bf16,
            None => self.shape.result,
            Some(side) => match (self.shape.inputs[side], field(inst, Field::NegLo) >> side & 1 != 0) {
                (Element::F8f6f4, _) => *Element::F8F6F4.get(field(inst, [Field::Cbsz, Field::Blgp][side]))?,
                (Element::Iu8, is_signed) => [Element::U8, Element::I8][usize::from(is_signed)],
                (Element::Iu4, is_signed) => [Element::U4, Element::I4][usize::from(is_signed)],
                (element, _) => element,
            },
        };
        Number::of_element(element, inst.target())
    }

    fn rows_and_columns(&self) -> [usize; 2] {
        let MatrixShape { size, depth, .. } = self.shape;
        match self.side() {
            Some(0) => [size, depth],
            Some(_) => [depth, size],
            None => [size, size],
        }
    }

    /// The blocks of a WMMA share their B.
    fn blocks(&self) -> usize {
        if self.shape.is_wmma && self.role == Role::Src1 { 1 } else { self.shape.blocks }
    }

    /// The lane that has an element, and its first bit there.
    fn place(&self, block: usize, row: usize, column: usize, bits: usize) -> (usize, usize) {
        let shape = &self.shape;
        let (index, step) = if self.role == Role::Src0 { (row, column) } else { (column, row) };
        let Some(layout) = self.inst.target().info().wmma_layout.filter(|_| shape.is_wmma) else {
            let place = if self.side().is_some() {
                shape.input(block, index, step, bits)
            } else {
                shape.result(block, row, column)
            };
            return (place.lane, place.item * bits);
        };
        let wave = self.inst.wave();
        let block_bits =
            32 * self.inst.operand(self.role).map_or(0, |operand| usize::from(operand.dwords)) / self.blocks();
        let first = match self.side() {
            Some(_) => MatrixPlace::in_wmma_input(layout, wave, shape, step, bits),
            None => MatrixPlace::in_wmma_result(layout, wave, row),
        };
        // There, a result of 16 bits has a register to itself, and `op_sel` picks the half.
        let is_unpacked = layout == WmmaLayout::Replicated && self.side().is_none() && bits == 16;
        let bit =
            if is_unpacked { 32 * first.item + 4 * (field(self.inst, Field::OpSel) & 4) } else { first.item * bits };
        (first.lane + index, block * block_bits + bit)
    }

    fn lines(&self, scope: &Scope, letter: &str) -> Result<Vec<String>> {
        let operand = self.inst.operand(self.role).ok_or("the instruction has no such operand")?;
        let Some(first) = Register::named_by(operand.value) else { return Ok(vec![format!("{letter} is a constant")]) };
        if self.shape.is_sparse && self.side().is_some() {
            return Ok(vec![format!("{letter} is a factor of a sparse product, which is not shown as a matrix")]);
        }
        let number = self.number().ok_or("its format is not known")?;
        let registers: Vec<_> = (0..operand.dwords.into()).map(|index| first.plus(index)).collect();
        let size = 4 * registers.len() as u64;
        let read_lane = |lane| scope.read(&Place::registers(registers.clone(), lane), size);
        let lanes = (0..scope.subject.lanes()).map(read_lane).collect::<Result<Vec<_>>>()?;
        let [rows, columns] = self.rows_and_columns();
        let mut lines = Vec::new();
        for block in 0..self.blocks() {
            let of_block = if self.blocks() > 1 { format!(", block {block}") } else { String::new() };
            lines.push(format!("{letter}{of_block}: {rows} x {columns} {number}"));
            let text = |element: usize| {
                let (lane, bit) = self.place(block, element / columns, element % columns, number.bits() as usize);
                number.show(bits_at(&lanes[lane % lanes.len()], bit, number.bits()))
            };
            let texts: Vec<_> = (0..rows * columns).map(text).collect();
            let width = 1 + texts.iter().map(String::len).max().unwrap_or(0);
            lines.extend(
                texts.chunks(columns).map(|row| row.iter().map(|text| format!("{text:>width$}")).collect::<String>()),
            );
        }
        Ok(lines)
    }
}

/// The operand that starts at the register `name` in the nearest matrix instruction that has one, or all of the nearest's.
pub(crate) fn matrices(scope: &Scope, name: &str) -> Result<Vec<String>> {
    let program = &scope.subject.program;
    let wanted = registers_named(name.trim_start_matches('$'), scope.subject.lanes()).map(|registers| registers[0]);
    if wanted.is_none() && !name.is_empty() {
        return Err(format!("`{name}` is not a register"));
    }
    let is_wanted = |inst: &Inst, role| {
        inst.operand(role).is_some_and(|operand| wanted.is_none() || Register::named_by(operand.value) == wanted)
    };
    scope.wave()?;
    let (instructions, _) = program.around(scope.address).unwrap_or_default();
    let products = instructions.iter().filter(|own| own.inst.is_some_and(|inst| inst.opcode().matrix().is_some()));
    let products = products.filter_map(|own| Some((own.address, program.kernel.instruction_as_run(own.address)?)));
    let suitable = products.filter(|(_, inst)| OPERANDS.iter().any(|&(role, _)| is_wanted(inst, role)));
    let nearest = suitable.min_by_key(|(address, _)| address.abs_diff(scope.address));
    let (address, inst) = nearest.ok_or("no matrix instruction here has such an operand")?;
    let shape = inst.opcode().matrix().ok_or("that is no matrix instruction")?;

    // Before it runs, its result is not there, and afterwards its addend may not be.
    let hidden = if address >= scope.address && !shape.is_sparse { Role::Dst } else { Role::Src2 };
    let mut operands: Vec<_> = OPERANDS.iter().filter(|&&(role, _)| is_wanted(&inst, role)).collect();
    if operands.len() > 1 {
        operands.retain(|&&(role, _)| role != hidden);
    }
    let mut lines = vec![inst.to_string()];
    for &&(role, letter) in &operands {
        lines.extend(Operand { inst: &inst, shape, role }.lines(scope, letter)?);
    }
    Ok(lines)
}
