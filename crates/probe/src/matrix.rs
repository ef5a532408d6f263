//! The tables as one page that needs no other file: a row for each intrinsic, and each GPU's versions side by side.

use std::collections::BTreeSet;

use html_escape::encode_quoted_attribute as escaped;
use wavetank_isa::Target;

use crate::{
    data::rows,
    table::{Status, Table},
};

fn product(target: &str) -> &str {
    let emulated = target.parse::<Target>().ok().map(|target| target.info().product);
    let listed = || rows(include_str!("../data/products.txt")).find(|&(name, _)| name == target).map(|row| row.1);
    emulated.or_else(listed).unwrap_or_default()
}

/// One cell. Its tooltip has the status and the evidence, and the search reads that too.
fn cell(table: &Table, name: &str, target: &str, is_first: bool) -> String {
    let status = table.status(name, target);
    let (class, mark) = match status {
        Some(Status::Ok) => ("ok", "✓"),
        Some(Status::ArchAbsent) => ("absent", "✗"),
        Some(Status::NameAbsent) => ("absent", "–"),
        Some(Status::IllegalEncoding) => ("illegal", "!"),
        _ => ("unknown", "?"),
    };
    let measured = table.keys.get(name).and_then(|cells| cells.get(target));
    let detail =
        measured.and_then(|cell| cell.evidence.clone().or_else(|| Some(cell.instructions.as_ref()?.join(" "))));
    let status = status.map_or_else(|| "not measured".to_owned(), |status| status.to_string());
    let tip = format!("{status}\n{}", detail.unwrap_or_default());
    let edge = if is_first { " first" } else { "" };
    format!(r#"<td class="{class}{edge}" title="{}">{mark}"#, escaped(tip.trim_end()))
}

pub fn page(tables: &[Table]) -> String {
    let mut seen = BTreeSet::new();
    let targets: Vec<_> =
        tables.iter().flat_map(|table| &table.targets).filter(|&target| seen.insert(target)).collect();
    let mut gpus = String::new();
    let mut versions = String::new();
    for target in &targets {
        let columns = tables.len();
        let product = escaped(product(target));
        gpus += &format!(r#"<th class="first" colspan="{columns}">{}<br><small>{product}</small>"#, escaped(target));
        for (index, table) in tables.iter().enumerate() {
            let major = table.compiler.version.as_deref().and_then(|version| version.split('.').next()).unwrap_or("?");
            let class = if index == 0 { "first" } else { "" };
            versions +=
                &format!(r#"<th class="{class}" title="{}">{}"#, escaped(&table.compiler.build), escaped(major));
        }
    }
    let mut matrix = format!("<thead><tr><th>GPU{gpus}\n<tr><th>LLVM{versions}\n<tbody>");
    for name in tables.iter().flat_map(|table| table.keys.keys()).collect::<BTreeSet<_>>() {
        let declaration = tables.iter().rev().find_map(|table| table.declarations.get(name)).unwrap_or(name);
        matrix += &format!("\n<tr><td title=\"{}\">{}", escaped(declaration), escaped(name));
        for target in &targets {
            matrix.extend(tables.iter().enumerate().map(|(index, table)| cell(table, name, target, index == 0)));
        }
    }
    include_str!("../data/matrix.html").replace("MATRIX", &matrix)
}
