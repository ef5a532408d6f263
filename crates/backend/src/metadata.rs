//! The description of the kernels: YAML in assembly, and MessagePack in a code object.

use std::fmt::Write;

use serde_json::{Map, Value};
use yaml_rust2::{
    parser::{Event, Parser},
    scanner::{Marker, TScalarStyle},
};

const MAX_DEPTH: usize = 32;
/// These keys have text, even where it looks like a number or a truth value.
const TEXTS: [&str; 5] = [".name", ".symbol", ".type_name", ".language", ".vec_type_hint"];

/// A line, a column and what is wrong there.
type Mistake = (u32, u16, String);

fn mistake(at: &Marker, message: &str) -> Mistake {
    (at.line() as u32, (at.col() + 1).min(u16::MAX.into()) as u16, format!("bad metadata: {message}"))
}

fn scalar(text: String) -> Value {
    let hex = text.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
    match text.as_str() {
        _ if let Some(number) = hex.or(text.parse().ok()) => number.into(),
        _ if let Ok(number) = text.parse::<i64>() => number.into(),
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ => text.into(),
    }
}

/// The next node, or `None` at the end of what holds it.
fn node(parser: &mut Parser<std::str::Chars<'_>>, depth: usize, is_text: bool) -> Result<Option<Value>, Mistake> {
    let (event, at) = parser.next_token().map_err(|error| mistake(error.marker(), error.info()))?;
    Ok(Some(match event {
        _ if depth > MAX_DEPTH => return Err(mistake(&at, "it nests too deeply")),
        Event::StreamStart | Event::DocumentStart => return node(parser, depth + 1, is_text),
        Event::Alias(_) => return Err(mistake(&at, "aliases are not supported")),
        Event::Scalar(text, TScalarStyle::Plain, _, None) if !is_text => scalar(text),
        Event::Scalar(text, ..) => text.into(),
        Event::SequenceStart(..) => {
            Value::Array(std::iter::from_fn(|| node(parser, depth + 1, false).transpose()).collect::<Result<_, _>>()?)
        }
        Event::MappingStart(..) => {
            let mut map = Map::new();
            while let Some(key) = node(parser, depth + 1, true)? {
                let Value::String(key) = key else { return Err(mistake(&at, "a key is not text")) };
                let value = node(parser, depth + 1, TEXTS.contains(&key.as_str()))?;
                map.insert(key, value.unwrap_or_default());
            }
            map.into()
        }
        _ => return Ok(None),
    }))
}

pub(crate) fn from_yaml(text: &str) -> Result<Value, Mistake> {
    let root = node(&mut Parser::new_from_str(text), 0, false)?.unwrap_or_default();
    check(&root).map_err(|message| (1, 1, format!("bad metadata: {message}")))?;
    Ok(root)
}

/// Checks the shape that passes rely on.
pub(crate) fn check(root: &Value) -> Result<(), String> {
    let kernels = root.get("amdhsa.kernels").and_then(Value::as_array).ok_or("it has no list `amdhsa.kernels`")?;
    match [".name", ".symbol"].into_iter().find(|key| kernels.iter().any(|kernel| !kernel[key].is_string())) {
        Some(key) => Err(format!("a kernel has no `{key}`")),
        None => Ok(()),
    }
}

/// Adds the entries of `more`. Lists of kernels and of `printf` formats are joined.
pub(crate) fn merge(into: &mut Option<Value>, more: Value) {
    let (Some(Value::Object(ours)), Value::Object(theirs)) = (&mut *into, &more) else {
        *into = Some(more);
        return;
    };
    for (key, value) in theirs.clone() {
        match (ours.get_mut(&key), value) {
            (Some(Value::Array(list)), Value::Array(more)) if key != "amdhsa.version" => list.extend(more),
            (None, value) => _ = ours.insert(key, value),
            _ => {}
        }
    }
}

/// Appends `value` as YAML. The line that it starts on has been begun.
pub(crate) fn write_yaml(out: &mut String, value: &Value, indent: usize, is_item: bool) {
    let begin = |out: &mut String, index| {
        let _ = if index == 0 && is_item { write!(out, " ") } else { write!(out, "\n{:indent$}", "") };
    };
    match value {
        Value::Object(map) if !map.is_empty() => {
            for (index, (key, value)) in map.iter().enumerate() {
                begin(out, index);
                let is_plain = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._".contains(&byte));
                let _ = if is_plain { write!(out, "{key}:") } else { write!(out, "{}:", Value::from(key.as_str())) };
                write_yaml(out, value, indent + 2, false);
            }
        }
        Value::Array(list) if !list.is_empty() => {
            for (index, item) in list.iter().enumerate() {
                begin(out, index);
                out.push('-');
                write_yaml(out, item, indent + 2, true);
            }
        }
        // LLVM takes even quoted text for what it looks like.
        Value::String(text) if text.len() < 4 || !scalar(text.clone()).is_string() => _ = write!(out, " !str {value}"),
        _ => _ = write!(out, " {value}"),
    }
}

pub(crate) fn to_message_pack(value: &Value) -> Vec<u8> {
    fn convert(value: &Value) -> rmpv::Value {
        match value {
            Value::Null => rmpv::Value::Nil,
            Value::Bool(truth) => (*truth).into(),
            Value::Number(number) => {
                let integer = number.as_u64().map(rmpv::Value::from).or(number.as_i64().map(rmpv::Value::from));
                integer.unwrap_or_else(|| number.as_f64().unwrap_or_default().into())
            }
            Value::String(text) => text.as_str().into(),
            Value::Array(list) => list.iter().map(convert).collect(),
            Value::Object(map) => {
                rmpv::Value::Map(map.iter().map(|(key, value)| (key.as_str().into(), convert(value))).collect())
            }
        }
    }
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, &convert(value)).expect("a vector takes any bytes");
    bytes
}

pub(crate) fn from_message_pack(mut bytes: &[u8]) -> Result<Value, String> {
    fn convert(value: rmpv::Value) -> Option<Value> {
        Some(match value {
            rmpv::Value::Nil => Value::Null,
            rmpv::Value::Boolean(truth) => truth.into(),
            rmpv::Value::Integer(number) => number.as_u64().map(Value::from).or(number.as_i64().map(Value::from))?,
            rmpv::Value::F32(_) | rmpv::Value::F64(_) => value.as_f64()?.into(),
            rmpv::Value::String(text) => text.into_str()?.into(),
            rmpv::Value::Array(list) => list.into_iter().map(convert).collect::<Option<_>>()?,
            rmpv::Value::Map(entries) => {
                let entry = |(key, value): (rmpv::Value, _)| Some((key.as_str()?.to_owned(), convert(value)?));
                Value::Object(entries.into_iter().map(entry).collect::<Option<_>>()?)
            }
            rmpv::Value::Binary(_) | rmpv::Value::Ext(..) => return None,
        })
    }
    let value =
        rmpv::decode::read_value_with_max_depth(&mut bytes, 2 * MAX_DEPTH).map_err(|error| error.to_string())?;
    let root = convert(value).ok_or("it has binary data, or a key that is not text")?;
    check(&root).map(|()| root)
}
