//! Every non-image intrinsic that an LLVM knows, read from its own `Intrinsics.td`.

use std::{collections::BTreeMap, fs, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{
    data::{PREFIX, matches, read_text, rows},
    ir::{self, Declaration, Parameter},
    process::{self, End},
    table::Table,
    toolchain::Toolchain,
};

/// What a sweep is to probe.
#[derive(Default)]
pub struct Catalogue {
    pub declarations: Vec<Declaration>,
    /// Only for a whole LLVM: the names that take a suffix of types, and those that are not probed.
    pub overloaded: Vec<String>,
    pub left_out: BTreeMap<String, String>,
}

/// The type that a suffix such as `v8f16` or `p3` stands for.
fn type_of(suffix: &str) -> String {
    if let Some(rest) = suffix.strip_prefix('v')
        && let Some(at) = rest.find(|c: char| !c.is_ascii_digit())
    {
        return format!("<{} x {}>", &rest[..at], type_of(&rest[at..]));
    }
    match suffix {
        "f16" => "half".into(),
        "bf16" => "bfloat".into(),
        "f32" => "float".into(),
        "f64" => "double".into(),
        "p0" => "ptr".into(),
        "MetadataVT" => "metadata".into(),
        "isVoid" => "...".into(),
        _ => suffix.strip_prefix('p').map_or(suffix.into(), |space| format!("ptr addrspace({space})")),
    }
}

fn value_type(record: &Value) -> &str {
    record["VT"]["def"].as_str().unwrap_or_default()
}

/// The usual choice for a type that is overloaded.
fn default_choice(record: &Value) -> Option<&'static str> {
    match value_type(record) {
        "iAny" | "Any" => Some("i32"),
        "fAny" => Some("f32"),
        "vAny" => Some("v8i32"),
        "pAny" | "iPTRAny" => Some("p1"),
        _ => None,
    }
}

fn declare(name: &str, types: &[&Value], results: usize, choice: &[&str]) -> Result<Declaration> {
    let mut next = choice.iter();
    let mut resolve = |record: &&Value| {
        Some(match (default_choice(record), record["Number"].as_u64(), value_type(record)) {
            (Some(_), ..) => type_of(next.next()?),
            (_, Some(number), _) => type_of(choice.get(number as usize)?),
            (_, _, "iPTR") => type_of(&format!("p{}", record["Sig"][1].as_u64().unwrap_or(0))),
            (_, _, plain) => type_of(plain),
        })
    };
    let types: Vec<String> =
        types.iter().map(&mut resolve).collect::<Option<_>>().with_context(|| format!("{name} has an unknown type"))?;
    let result = match &types[..results] {
        [] => "void".into(),
        [one] => one.clone(),
        many => format!("{{ {} }}", many.join(", ")),
    };
    let parameters = types[results..].iter().map(|ty| Parameter { ty: ty.clone(), immediate: false }).collect();
    Ok(Declaration { name: [&[name], choice].concat().join("."), result, parameters })
}

impl Catalogue {
    /// The intrinsics that a user's file declares.
    pub fn read(path: &Path) -> Result<Self> {
        let declarations = ir::declarations(&read_text(path)?).with_context(|| path.display().to_string())?;
        ensure!(!declarations.is_empty(), "{} declares no `llvm.` intrinsic", path.display());
        Ok(Self { declarations, ..Self::default() })
    }

    /// The intrinsics that a table was made from.
    pub fn in_table(table: &Table) -> Result<Self> {
        let text: String = table.declarations.values().map(|line| format!("{line}\n")).collect();
        Ok(Self { declarations: ir::declarations(&text)?, ..Self::default() })
    }

    /// All that `tools` know. Triton cannot list its intrinsics, so it is asked about those of the newest built-in table.
    pub fn of(tools: &Toolchain) -> Result<Self> {
        if tools.is_tritons() {
            return Self::in_table(Table::shipped()?.last().context("there is no built-in table")?);
        }
        const NEED: &str = "listing every intrinsic needs LLVM's development files; install them, or give --decls";
        let tblgen = tools.beside("llvm-tblgen").context(NEED)?;
        let include = fs::canonicalize(&tblgen)?.ancestors().nth(2).context(NEED)?.join("include");
        let source = include.join("llvm/IR/Intrinsics.td");
        ensure!(source.is_file(), "{NEED}: there is no {}", source.display());
        let scratch = tempfile::tempdir()?;
        let mut command = process::command(&tblgen, scratch.path());
        command.args(["--dump-json", "-o", "records.json", "-I"]).arg(include).arg(source);
        let (end, output) = process::run(command, Duration::from_secs(300))?;
        ensure!(end == End::Success, "llvm-tblgen failed: {output}");
        Self::from_records(&serde_json::from_slice(&fs::read(scratch.path().join("records.json"))?)?)
    }

    fn from_records(records: &Value) -> Result<Self> {
        let mut catalogue = Self::default();
        for (key, record) in records.as_object().context("llvm-tblgen gave no records")? {
            let Some(short) = key.strip_prefix("int_amdgcn_").map(|rest| rest.replace('_', ".")) else { continue };
            let name = format!("{PREFIX}{short}");
            if short.starts_with("image.") {
                continue;
            }
            if let Some((_, why)) = rows(include_str!("../data/left-out.txt")).find(|&(name, _)| name == short) {
                catalogue.left_out.insert(name, why.into());
                continue;
            }
            let list = |field: &str| -> Vec<&Value> {
                let items = record[field].as_array().into_iter().flatten();
                items.map(|item| &records[item["def"].as_str().unwrap_or_default()]).collect()
            };
            let types = [list("RetTypes"), list("ParamTypes")].concat();
            let usual: Vec<&str> = types.iter().copied().filter_map(default_choice).collect();
            let choices = rows(include_str!("../data/overloads.txt"))
                .filter(|(pattern, _)| matches(pattern, &short))
                .map(|(_, choices)| {
                    choices.split(' ').map(|choice| choice.split('.').collect()).collect::<Vec<Vec<_>>>()
                })
                .find(|choices| choices[0].len() == usual.len());
            if !usual.is_empty() {
                catalogue.overloaded.push(name.clone());
            }
            for choice in choices.unwrap_or(vec![usual]) {
                catalogue.declarations.push(declare(&name, &types, list("RetTypes").len(), &choice)?);
            }
        }
        ensure!(!catalogue.declarations.is_empty(), "this LLVM has no AMD GPU intrinsics");
        catalogue.declarations.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(catalogue)
    }
}

#[test]
fn records_become_one_declaration_for_each_chosen_overload() {
    let of = |name: &str| serde_json::json!({"def": name});
    let catalogue = Catalogue::from_records(&serde_json::json!({
        "any": {"VT": of("iAny")},
        "same": {"VT": of("OtherVT"), "Number": 0},
        "local": {"VT": of("iPTR"), "Sig": [24, 3]},
        "pair": {"VT": of("v2bf16")},
        "int_amdgcn_ballot": {"RetTypes": [of("any"), of("pair")], "ParamTypes": [of("same"), of("local")]},
        "int_amdgcn_image_load": {},
        "int_amdgcn_cs_chain": {},
    }))
    .unwrap();
    let expected = ["i32", "i64"]
        .map(|ty| format!("declare {{ {ty}, <2 x bfloat> }} @llvm.amdgcn.ballot.{ty}({ty}, ptr addrspace(3))"));
    assert_eq!(catalogue.declarations.iter().map(ToString::to_string).collect::<Vec<_>>(), expected);
    assert!(catalogue.left_out.contains_key("llvm.amdgcn.cs.chain"));
}
