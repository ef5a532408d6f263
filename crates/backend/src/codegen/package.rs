//! The file: the image, with a line table for its code.

use wavetank_object::{Image, ImageSection, LineRow, LineTable, SectionKind};

use super::Emitted;
use crate::ir::Module;

/// The loadable code object.
pub fn package(module: &Module, emitted: &Emitted) -> Vec<u8> {
    let mut image = emitted.image.clone();
    let code = image.sections[0].address..image.sections[0].address + image.sections[0].size;
    let mut table = LineTable { files: module.line_files.clone(), rows: Vec::new() };
    let mut last = None;
    for placement in emitted.map.iter().filter(|placement| last.replace(placement.line) != Some(placement.line)) {
        let address = code.start + u64::from(placement.offset);
        let at = placement.line;
        // Code that belongs to no line still needs a file that exists.
        let file = if at.line == 0 { table.rows.last().map_or(1, |row| row.file) } else { at.file.into() };
        if at.line != 0 || !table.rows.is_empty() {
            table.rows.push(LineRow { address, file, line: at.line, column: at.column.into() });
        }
    }
    if let Some(last) = emitted.map.last().filter(|_| !table.rows.is_empty()) {
        if !image.sections.iter().any(|section| section.name == ".debug_info") {
            let [abbreviations, unit] = LineTable::compilation_unit(code.clone());
            append(&mut image, ".debug_abbrev", abbreviations);
            append(&mut image, ".debug_info", unit);
        }
        append(&mut image, ".debug_line", table.program(code.start + u64::from(last.offset) + u64::from(last.size)));
    }
    image.write()
}

fn append(image: &mut Image, name: &str, bytes: Vec<u8>) {
    let index = image.sections.iter().position(|section| section.name == name).unwrap_or_else(|| {
        let kind = SectionKind::Unloaded;
        image.sections.push(ImageSection {
            name: name.to_owned(),
            kind,
            alignment: 1,
            address: 0,
            size: 0,
            bytes: Vec::new(),
        });
        image.sections.len() - 1
    });
    let section = &mut image.sections[index];
    section.size += bytes.len() as u64;
    section.bytes.extend(bytes);
}
