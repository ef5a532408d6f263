//! Reads declarations from LLVM's text form, and writes the kernels that probe them.

use std::{collections::BTreeMap, fmt};

use anyhow::{Context, Result, ensure};

/// An intrinsic's name and signature, without attributes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Declaration {
    pub name: String,
    pub result: String,
    pub parameters: Vec<Parameter>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    pub ty: String,
    pub immediate: bool,
}

impl fmt::Display for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let types: Vec<_> = self.parameters.iter().map(|parameter| parameter.ty.as_str()).collect();
        write!(f, "declare {} @{}({})", self.result, self.name, types.join(", "))
    }
}

/// Splits at the separators that are outside all brackets.
fn split_outside(text: &str, is_separator: impl Fn(char) -> bool) -> Vec<&str> {
    let mut depth = 0;
    let parts = text.split(|c| {
        depth += i32::from("(<[{".contains(c)) - i32::from(")>]}".contains(c));
        depth == 0 && is_separator(c)
    });
    parts.map(str::trim).filter(|part| !part.is_empty()).collect()
}

fn integer_bits(ty: &str) -> Option<u32> {
    ty.strip_prefix('i')?.parse().ok()
}

/// The type among attributes and a name.
fn type_in(text: &str) -> Result<String> {
    const NAMED: [&str; 9] = ["void", "half", "bfloat", "float", "double", "ptr", "metadata", "token", "..."];
    let words = split_outside(text, char::is_whitespace);
    let is_type =
        |word: &str| word.starts_with(['<', '{', '[']) || integer_bits(word).is_some() || NAMED.contains(&word);
    ensure!(!text.contains('*'), "`{}` is a typed pointer; write `ptr`", text.trim());
    let at = words.iter().position(|word| is_type(word)).with_context(|| format!("no type in `{}`", text.trim()))?;
    let count = 1 + usize::from(words.get(at + 1).is_some_and(|word| word.starts_with("addrspace")));
    Ok(words[at..at + count].join(" ").split_whitespace().collect::<Vec<_>>().join(" "))
}

/// Parses what follows `declare`. It gives `None` for a function that is not an intrinsic.
fn declaration(text: &str) -> Result<Option<Declaration>> {
    let (result, rest) = text.split_once('@').context("the declaration has no name")?;
    let open = rest.find('(').context("the declaration has no parameter list")?;
    let name = rest[..open].trim().trim_matches('"');
    if !name.starts_with("llvm.") {
        return Ok(None);
    }
    ensure!(name.chars().all(|c| c.is_ascii_alphanumeric() || "._-$".contains(c)), "`{name}` is not a name");
    let mut depth = 0;
    let close = rest[open..].find(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0
    });
    let list = &rest[open + 1..open + close.context("the parameter list is not closed")?];
    let parameter = |text: &str| {
        Ok(Parameter { ty: type_in(text)?, immediate: text.split_whitespace().any(|word| word == "immarg") })
    };
    let parameters = split_outside(list, |c| c == ',').into_iter().map(parameter).collect::<Result<_>>()?;
    Ok(Some(Declaration { name: name.into(), result: type_in(result)?, parameters }))
}

/// A line without its comment and the contents of its strings, except quoted names.
fn code(line: &str) -> String {
    let mut kept = String::new();
    let mut is_name = false;
    for (index, part) in line.split('"').enumerate() {
        if index % 2 == 1 {
            kept += if is_name { part } else { "" };
        } else if let Some((before, _)) = part.split_once(';') {
            return kept + before;
        } else {
            kept += part;
            is_name = part.ends_with('@');
        }
    }
    kept
}

/// The intrinsics that a module declares, sorted by name.
pub fn declarations(module: &str) -> Result<Vec<Declaration>> {
    let text = module.lines().map(code).collect::<Vec<_>>().join("\n");
    let is_keyword = |at: &usize| {
        text[..*at].chars().next_back().is_none_or(char::is_whitespace)
            && text[at + "declare".len()..].chars().next().is_none_or(|c| c.is_whitespace() || "<{".contains(c))
    };
    let starts: Vec<usize> = text.match_indices("declare").map(|(start, _)| start).filter(is_keyword).collect();
    let mut found = BTreeMap::new();
    for (index, &start) in starts.iter().enumerate() {
        let line = || format!("line {}", text[..start].matches('\n').count() + 1);
        let end = starts.get(index + 1).copied().unwrap_or(text.len());
        let Some(new) = declaration(&text[start + "declare".len()..end]).with_context(line)? else { continue };
        let old = found.entry(new.name.clone()).or_insert_with(|| new.clone());
        ensure!(old.to_string() == new.to_string(), "{}: {} is declared with two signatures", line(), new.name);
    }
    Ok(found.into_values().collect())
}

/// Each intrinsic that a module uses, with the line of its first use.
pub fn calls(module: &str) -> BTreeMap<String, usize> {
    let mut found = BTreeMap::new();
    for (line, number) in
        module.lines().map(code).zip(1..).filter(|(line, _)| !line.trim_start().starts_with("declare"))
    {
        for (name, _) in line.split('@').skip(1).filter_map(|rest| rest.split_once('(')) {
            if name.starts_with("llvm.") && !name.trim().contains(' ') {
                found.entry(name.trim().to_owned()).or_insert(number);
            }
        }
    }
    found
}

const LANE_ID: &str = "llvm.amdgcn.workitem.id.x";

/// A kernel in which `%at` is the lane's own place in memory, so that nothing loaded from it is uniform.
fn kernel(body: &str, after: &str) -> String {
    format!(
        "target triple = \"amdgcn-amd-amdhsa\"\n\
         define amdgpu_kernel void @probe(ptr addrspace(1) %base) {{\n\
         %lane = call i32 @{LANE_ID}()\n\
         %at = getelementptr [256 x i8], ptr addrspace(1) %base, i32 %lane\n\
         {body}ret void\n}}\n\
         declare i32 @{LANE_ID}()\n{after}\n"
    )
}

/// A kernel that only loads and stores, as every probe does around its call.
pub fn scaffold() -> String {
    let copy = |(index, ty)| {
        format!(
            "%v{index} = load volatile {ty}, ptr addrspace(1) %at\nstore volatile {ty} %v{index}, ptr addrspace(1) %at\n"
        )
    };
    let types = ["i1", "i16", "i32", "i64", "<3 x i32>", "<32 x float>"];
    kernel(&types.into_iter().enumerate().map(copy).collect::<String>(), "")
}

impl Declaration {
    /// A literal for each immediate, or for each integer if `all`. The values are used in order.
    pub fn literals(&self, all: bool, mut values: impl Iterator<Item = u64>) -> Vec<Option<u64>> {
        let literal = |parameter: &Parameter| {
            let bits = integer_bits(&parameter.ty).filter(|_| all || parameter.immediate)?;
            Some(values.next().unwrap_or(0) & 1u64.checked_shl(bits).map_or(u64::MAX, |limit| limit - 1))
        };
        self.parameters.iter().map(literal).collect()
    }

    /// A kernel that calls it once. Operands that have no literal are loaded.
    pub fn probe(&self, literals: &[Option<u64>]) -> String {
        let mut body = String::new();
        let mut operands = Vec::new();
        for (index, (Parameter { ty, immediate }, literal)) in self.parameters.iter().zip(literals).enumerate() {
            operands.push(match (ty.as_str(), literal) {
                ("...", _) => continue,
                ("metadata", _) => "metadata !{!\"agent\"}".into(),
                (_, Some(value)) => format!("{ty} {value}"),
                _ if *immediate => format!("{ty} zeroinitializer"),
                _ => {
                    body += &format!("%v{index} = load volatile {ty}, ptr addrspace(1) %at\n");
                    format!("{ty} %v{index}")
                }
            });
        }
        let call = format!("call {} @{}({})", self.result, self.name, operands.join(", "));
        body += &match self.result.as_str() {
            "void" | "token" => format!("{call}\n"),
            ty => format!("%result = {call}\nstore volatile {ty} %result, ptr addrspace(1) %at\n"),
        };
        kernel(&body, &if self.name == LANE_ID { String::new() } else { self.to_string() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attributes_names_comments_and_line_breaks_are_dropped() {
        let text = "; declare void @llvm.no()\ndeclare float @sinf(float)\n\
                    declare noundef range(i32 0, 9) { i32, i1 } @\"llvm.a\"(ptr addrspace(8) captures(none) %p, ; why\n\
                    \t<2 x  half>, i32 immarg range(i32 0, 4)) #1";
        let [found] = &declarations(text).unwrap()[..] else { panic!("not one declaration") };
        assert_eq!(found.to_string(), "declare { i32, i1 } @llvm.a(ptr addrspace(8), <2 x half>, i32)");
        assert_eq!(found.literals(false, [4].into_iter()), [None, None, Some(4)]);
    }

    #[test]
    fn a_damaged_declaration_is_refused_with_its_line() {
        for bad in ["declare i32 @llvm.b(i32", "declare @llvm.b()", "declare i32 @llvm.a()", "declare"] {
            let error = declarations(&format!("declare void @llvm.a()\n{bad}")).unwrap_err();
            assert!(format!("{error:#}").starts_with("line 2: "), "{error:#}");
        }
    }
}
