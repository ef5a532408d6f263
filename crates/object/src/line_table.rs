//! Whole line tables: reading one, and writing one for code that has moved.

use std::ops::Range;

use addr2line::gimli::{self, constants as dwarf};

use crate::CodeObject;

/// The source of the code from `address` up to the next row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct LineRow {
    pub address: u64,
    /// An index into the table's files. DWARF 4 has no file 0.
    pub file: u32,
    /// Zero for code that belongs to no line.
    pub line: u32,
    pub column: u32,
}

/// The line table of one run of code.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct LineTable {
    pub files: Vec<String>,
    /// In rising order.
    pub rows: Vec<LineRow>,
}

impl CodeObject<'_> {
    /// The source of all the code in `range`. Empty if there is no usable DWARF.
    pub fn line_table(&self, range: Range<u64>) -> LineTable {
        self.read_line_table(range).unwrap_or_default()
    }

    fn read_line_table(&self, range: Range<u64>) -> gimli::Result<LineTable> {
        let context = self.dwarf()?;
        let mut table = LineTable::default();
        for (address, length, location) in context.find_location_range(range.start, range.end)? {
            let Some(name) = location.file else { continue };
            let file = table.files.iter().position(|known| known == name).unwrap_or_else(|| {
                table.files.push(name.to_owned());
                table.files.len() - 1
            });
            let row = LineRow { address, file: file as u32, line: 0, column: 0 };
            table.rows.pop_if(|last| last.address == address);
            table.rows.push(LineRow { line: location.line.unwrap_or(0), column: location.column.unwrap_or(0), ..row });
            table.rows.push(LineRow { address: address.saturating_add(length), ..row });
        }
        table.rows.sort_by_key(|row| (row.address, row.line));
        Ok(table)
    }
}

/// Appends `value` as LEB128.
pub fn write_leb128(out: &mut Vec<u8>, mut value: i64, signed: bool) {
    loop {
        let byte = value as u8 & 0x7f;
        value = if signed { value >> 7 } else { (value as u64 >> 7) as i64 };
        let is_last = value == if signed && byte & 0x40 != 0 { -1 } else { 0 };
        out.push(if is_last { byte } else { byte | 0x80 });
        if is_last {
            return;
        }
    }
}

fn with_length(contents: &[u8]) -> Vec<u8> {
    [&(contents.len() as u32).to_le_bytes(), contents].concat()
}

const LINE_BASE: i64 = -5;
const LINE_RANGE: i64 = 14;
const FIRST_SPECIAL: i64 = 13;
const STANDARD_OPERANDS: [u8; 12] = [0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1];

impl LineTable {
    /// The contents of `.debug_line`, for code that ends at `end`. It is DWARF 5 if file 0 has a name, or else DWARF 4.
    pub fn program(&self, end: u64) -> Vec<u8> {
        let is_version_5 = self.files.first().is_some_and(|name| !name.is_empty());
        let mut header = vec![1, 1, 1, LINE_BASE as u8, LINE_RANGE as u8, FIRST_SPECIAL as u8];
        header.extend(STANDARD_OPERANDS);
        let path_only = [1, dwarf::DW_LNCT_path.0 as u8, dwarf::DW_FORM_string.0 as u8];
        if is_version_5 {
            header.extend(path_only.into_iter().chain([1, 0]).chain(path_only));
            write_leb128(&mut header, self.files.len() as i64, false);
        } else {
            header.push(0);
        }
        for name in self.files.iter().skip(usize::from(!is_version_5)) {
            header.extend(if name.is_empty() { "<unknown>" } else { name }.bytes().chain([0]));
            header.extend(if is_version_5 { &[][..] } else { &[0, 0, 0] });
        }
        header.extend((!is_version_5).then_some(0));

        let mut unit = if is_version_5 { vec![5, 0, 8, 0] } else { vec![4, 0] };
        unit.extend(with_length(&header));
        self.write_rows(&mut unit, end);
        with_length(&unit)
    }

    fn write_rows(&self, out: &mut Vec<u8>, end: u64) {
        let Some(first) = self.rows.first() else { return };
        out.extend([0, 9, dwarf::DW_LNE_set_address.0]);
        out.extend(first.address.to_le_bytes());
        let mut last = LineRow { file: 1, line: 1, column: 0, ..*first };
        let command = |out: &mut Vec<u8>, opcode: dwarf::DwLns, value: i64| {
            out.push(opcode.0);
            write_leb128(out, value, opcode == dwarf::DW_LNS_advance_line);
        };
        for &row in &self.rows {
            if row.file != last.file {
                command(out, dwarf::DW_LNS_set_file, row.file.into());
            }
            if row.column != last.column {
                command(out, dwarf::DW_LNS_set_column, row.column.into());
            }
            let mut lines = i64::from(row.line) - i64::from(last.line);
            let mut bytes = (row.address - last.address) as i64;
            if !(LINE_BASE..LINE_BASE + LINE_RANGE).contains(&lines) {
                command(out, dwarf::DW_LNS_advance_line, std::mem::take(&mut lines));
            }
            if bytes > 16 {
                command(out, dwarf::DW_LNS_advance_pc, std::mem::take(&mut bytes));
            }
            out.push((FIRST_SPECIAL + lines - LINE_BASE + LINE_RANGE * bytes) as u8);
            last = row;
        }
        command(out, dwarf::DW_LNS_advance_pc, (end - last.address) as i64);
        out.extend([0, 1, dwarf::DW_LNE_end_sequence.0]);
    }

    /// The contents of `.debug_abbrev` and `.debug_info` for the least compilation unit that leads readers to a table.
    pub fn compilation_unit(code: Range<u64>) -> [Vec<u8>; 2] {
        let attributes = [
            (dwarf::DW_AT_stmt_list, dwarf::DW_FORM_sec_offset),
            (dwarf::DW_AT_low_pc, dwarf::DW_FORM_addr),
            (dwarf::DW_AT_high_pc, dwarf::DW_FORM_addr),
        ];
        let mut abbreviations = vec![1, dwarf::DW_TAG_compile_unit.0 as u8, 0];
        abbreviations.extend(attributes.into_iter().flat_map(|(name, form)| [name.0 as u8, form.0 as u8]));
        abbreviations.extend([0, 0, 0]);
        // The version, the abbreviations' offset, the size of an address, and the one entry with its table's offset.
        let mut unit = vec![4, 0, 0, 0, 0, 0, 8, 1, 0, 0, 0, 0];
        unit.extend([code.start, code.end].into_iter().flat_map(u64::to_le_bytes));
        [abbreviations, with_length(&unit)]
    }
}
