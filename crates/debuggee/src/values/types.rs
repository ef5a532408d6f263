//! The types of values.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use super::Number;

/// How deep base classes and anonymous members are searched, since a file can make circles of them.
const MOST_NESTING: u32 = 8;

#[derive(Clone)]
pub(crate) enum Type {
    Void,
    Number(Number),
    /// It holds a flat address.
    Pointer(Arc<Type>),
    Array(Arc<Type>, u64),
    Record(Arc<Record>),
}

/// A struct, a class or a union.
pub(crate) struct Record {
    pub name: String,
    pub size: u64,
    pub members: OnceLock<Vec<Member>>,
}

#[derive(Clone)]
pub(crate) struct Member {
    /// A base class has none, and nor has an anonymous struct or union.
    pub name: Option<String>,
    pub offset: u64,
    pub ty: Type,
}

impl Record {
    /// Its named members, with those of its base classes and its anonymous members.
    pub fn named_members(&self) -> Vec<Member> {
        let mut found = Vec::new();
        self.add_named(0, 0, &mut found);
        found
    }

    fn add_named(&self, start: u64, nesting: u32, found: &mut Vec<Member>) {
        for member in self.members.get().into_iter().flatten() {
            let offset = start.wrapping_add(member.offset);
            match (&member.name, &member.ty) {
                (Some(_), _) => found.push(Member { offset, ..member.clone() }),
                (None, Type::Record(inner)) if nesting < MOST_NESTING => inner.add_named(offset, nesting + 1, found),
                _ => {}
            }
        }
    }
}

impl Type {
    pub fn pointer_to(target: Self) -> Self {
        Self::Pointer(Arc::new(target))
    }

    pub fn array_of(element: Self, length: u64) -> Self {
        Self::Array(Arc::new(element), length)
    }

    /// For `size` bytes of which nothing else is known.
    pub fn untyped(size: u64) -> Self {
        match size {
            1 | 2 | 4 | 8 => Self::Number(Number::Bits(8 * size as u32)),
            _ if size.is_multiple_of(4) => Self::array_of(Self::untyped(4), size / 4),
            _ => Self::array_of(Self::untyped(1), size),
        }
    }

    /// In bytes. As in GNU C, a pointer to `void` counts bytes.
    pub fn size(&self) -> u64 {
        match self {
            Self::Void => 1,
            Self::Number(number) => number.bytes(),
            Self::Pointer(_) => 8,
            Self::Array(element, length) => element.size().saturating_mul(*length),
            Self::Record(record) => record.size,
        }
    }

    /// The number that it is, or is an array of.
    pub fn element(&self) -> Option<Number> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Pointer(_) => Some(Number::Bits(64)),
            Self::Array(element, _) => element.element(),
            Self::Void | Self::Record(_) => None,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Void => f.write_str("void"),
            Self::Number(number) => number.fmt(f),
            Self::Pointer(target) => write!(f, "{target}*"),
            Self::Array(element, length) => write!(f, "{element}[{length}]"),
            Self::Record(record) => f.write_str(if record.name.is_empty() { "struct" } else { &record.name }),
        }
    }
}
