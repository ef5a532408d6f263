//! Variables and their types, from DWARF. What cannot be read is left out, or has no location.

use std::{ops::Range, sync::Arc};

use rustc_hash::FxHashMap;
use wavetank_num::Format;
use wavetank_object::{
    CodeObject, DebugBytes,
    gimli::{self, AttributeValue, DwAt, UnitOffset, UnitRef},
};

use super::location::Location;
use crate::values::{Member, Number, Record, Type};

/// How deep scopes and types are followed, since a file can make circles of them.
const MOST_DEPTH: u32 = 48;

type Entry<'a> = gimli::DebuggingInformationEntry<DebugBytes<'a>>;

#[derive(Clone)]
pub(crate) struct Variable {
    pub name: String,
    pub ty: Type,
    pub is_parameter: bool,
    /// Where it is at the address that was asked about.
    pub location: Option<Location>,
}

impl Variable {
    pub(super) fn untyped(name: &str, address: u64, size: u64) -> Self {
        Self {
            name: name.to_owned(),
            ty: Type::untyped(size),
            is_parameter: false,
            location: Some(Location::at(address)),
        }
    }
}

/// The variables of a function, or of an inlined one. Those of inner blocks come later.
#[derive(Default)]
pub(crate) struct Level {
    pub variables: Vec<Variable>,
}

struct Reader<'a, 'b> {
    unit: UnitRef<'b, DebugBytes<'a>>,
    /// The address in the file that locations are wanted for.
    address: u64,
    frame_base: Option<gimli::Register>,
    records: FxHashMap<UnitOffset, Arc<Record>>,
}

/// The first answer that `look` gives for one of the object's units.
fn search<'a, T>(object: &'a CodeObject, address: u64, mut look: impl FnMut(Reader<'a, '_>) -> Option<T>) -> Option<T> {
    let dwarf = object.debug_sections().ok()?;
    let mut headers = dwarf.units();
    while let Some(header) = headers.next().ok()? {
        let unit = dwarf.unit(header).ok()?;
        let found =
            look(Reader { unit: unit.unit_ref(&dwarf), address, frame_base: None, records: FxHashMap::default() });
        if found.is_some() {
            return found;
        }
    }
    None
}

/// The first address in `range` that the compiler marks as coming after a prologue.
pub(super) fn prologue_end(object: &CodeObject, range: Range<u64>) -> Option<u64> {
    search(object, 0, |reader| {
        let mut rows = reader.unit.line_program.clone()?.rows();
        while let Some((_, row)) = rows.next_row().ok()? {
            if row.prologue_end() && range.contains(&row.address()) {
                return Some(row.address());
            }
        }
        None
    })
}

/// Innermost first.
pub(super) fn levels_at(object: &CodeObject, address: u64) -> Option<Vec<Level>> {
    search(object, address, |mut reader| {
        let function = reader.find(|reader, entry| entry.tag() == gimli::DW_TAG_subprogram && reader.covers(entry))?;
        reader.frame_base = reader.register_of(&function, gimli::DW_AT_frame_base);
        let mut levels = vec![Level::default()];
        reader.add_variables(&function, &mut levels, 0);
        levels.reverse();
        Some(levels)
    })
}

/// The names and types of the variables at an address in the file. It is for the fuzzer.
pub fn variables_in_scope(object: &CodeObject, address: u64) -> Vec<String> {
    let levels = levels_at(object, address).unwrap_or_default();
    let described = |variable: &Variable| {
        let members = if let Type::Record(record) = &variable.ty { record.named_members().len() } else { 0 };
        format!("{} {}: {} bytes, {members} members", variable.ty, variable.name, variable.ty.size())
    };
    levels.iter().flat_map(|level| &level.variables).map(described).collect()
}

pub(super) fn global(object: &CodeObject, name: &str) -> Option<Variable> {
    search(object, 0, |mut reader| {
        let entry = reader.find(|reader, entry| {
            entry.tag() == gimli::DW_TAG_variable
                && reader.name(entry).as_deref() == Some(name)
                && reader.location(entry).is_some_and(|location| location.is_static())
        })?;
        reader.variable(&entry)
    })
}

impl<'a> Reader<'a, '_> {
    fn find(&self, is_wanted: impl Fn(&Self, &Entry<'a>) -> bool) -> Option<Entry<'a>> {
        let mut entries = self.unit.entries();
        while let Some(entry) = entries.next_dfs().ok()? {
            if is_wanted(self, entry) {
                return Some(entry.clone());
            }
        }
        None
    }

    fn children(&self, parent: &Entry<'a>) -> Vec<Entry<'a>> {
        let read = || {
            let mut tree = self.unit.entries_tree(Some(parent.offset()))?;
            let mut nodes = tree.root()?.children();
            let mut children = Vec::new();
            while let Some(node) = nodes.next()? {
                children.push(node.entry().clone());
            }
            gimli::Result::Ok(children)
        };
        read().unwrap_or_default()
    }

    fn covers(&self, entry: &Entry<'a>) -> bool {
        let Ok(mut ranges) = self.unit.die_ranges(entry) else { return false };
        std::iter::from_fn(|| ranges.next().ok()?).any(|range| (range.begin..range.end).contains(&self.address))
    }

    fn referred(&self, value: AttributeValue<DebugBytes<'a>>) -> Option<Entry<'a>> {
        let AttributeValue::UnitRef(offset) = value else { return None };
        self.unit.entry(offset).ok()
    }

    /// An attribute of `entry`, or of the declaration that it is an instance of.
    fn attribute(&self, entry: &Entry<'a>, name: DwAt) -> Option<AttributeValue<DebugBytes<'a>>> {
        entry.attr_value(name).or_else(|| {
            let origin =
                entry.attr_value(gimli::DW_AT_abstract_origin).or(entry.attr_value(gimli::DW_AT_specification));
            self.referred(origin?)?.attr_value(name)
        })
    }

    fn name(&self, entry: &Entry<'a>) -> Option<String> {
        let text = self.unit.attr_string(self.attribute(entry, gimli::DW_AT_name)?).ok()?;
        Some(text.to_string_lossy().into_owned())
    }

    fn number(&self, entry: &Entry<'a>, name: DwAt) -> Option<u64> {
        entry.attr_value(name)?.udata_value()
    }

    fn register_of(&self, entry: &Entry<'a>, name: DwAt) -> Option<gimli::Register> {
        let mut operations = entry.attr_value(name)?.exprloc_value()?.operations(self.unit.encoding());
        let gimli::Operation::Register { register } = operations.next().ok()?? else { return None };
        Some(register)
    }

    fn add_variables(&mut self, scope: &Entry<'a>, levels: &mut Vec<Level>, depth: u32) {
        let children = self.children(scope);
        let is_variable =
            |entry: &&Entry| matches!(entry.tag(), gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter);
        let own: Vec<_> = children.iter().filter(is_variable).filter_map(|entry| self.variable(entry)).collect();
        levels.last_mut().into_iter().for_each(|level| level.variables.extend(own.iter().cloned()));
        let is_scope =
            |entry: &&Entry| matches!(entry.tag(), gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine);
        let inner = children.iter().filter(is_scope).find(|entry| self.covers(entry));
        if let Some(inner) = inner.filter(|_| depth < MOST_DEPTH) {
            levels.extend((inner.tag() == gimli::DW_TAG_inlined_subroutine).then(Level::default));
            self.add_variables(inner, levels, depth + 1);
        }
    }

    fn variable(&mut self, entry: &Entry<'a>) -> Option<Variable> {
        let declared = self.referred(self.attribute(entry, gimli::DW_AT_type)?)?;
        let mut location = self.location(entry);
        // A reference stands for what it refers to.
        if matches!(declared.tag(), gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type) {
            location = location.map(Location::through_pointer);
            let ty = self.type_of(&declared, 0);
            return Some(Variable { name: self.name(entry)?, ty, is_parameter: is_parameter(entry), location });
        }
        Some(Variable {
            name: self.name(entry)?,
            ty: self.read_type(&declared, 0),
            is_parameter: is_parameter(entry),
            location,
        })
    }

    fn location(&self, entry: &Entry<'a>) -> Option<Location> {
        if let Some(constant) = entry.attr_value(gimli::DW_AT_const_value) {
            let bits = constant.udata_value().or(constant.sdata_value().map(|signed| signed as u64))?;
            return Some(Location::constant(bits));
        }
        let value = entry.attr_value(gimli::DW_AT_location)?;
        let expression = value.exprloc_value().or_else(|| {
            let mut list = self.unit.attr_locations(value).ok()??;
            let is_here = |own: &gimli::LocationListEntry<_>| (own.range.begin..own.range.end).contains(&self.address);
            std::iter::from_fn(|| list.next().ok()?).find(is_here).map(|own| own.data)
        })?;
        Location::read(self.unit, expression, self.frame_base)
    }

    /// The type that `entry` has, or is made from.
    fn type_of(&mut self, entry: &Entry<'a>, depth: u32) -> Type {
        let declared = self.attribute(entry, gimli::DW_AT_type).and_then(|value| self.referred(value));
        declared.filter(|_| depth < MOST_DEPTH).map_or(Type::Void, |declared| self.read_type(&declared, depth + 1))
    }

    fn read_type(&mut self, entry: &Entry<'a>, depth: u32) -> Type {
        let size = self.number(entry, gimli::DW_AT_byte_size);
        match entry.tag() {
            gimli::DW_TAG_base_type => self.base_type(entry, size.unwrap_or(0)),
            gimli::DW_TAG_enumeration_type if entry.attr_value(gimli::DW_AT_type).is_none() => {
                Type::untyped(size.unwrap_or(0))
            }
            // A pointer that is declared to be to LDS or scratch has 32 bits.
            gimli::DW_TAG_pointer_type if size == Some(4) => Type::untyped(4),
            gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
                Type::pointer_to(self.type_of(entry, depth))
            }
            gimli::DW_TAG_array_type => {
                let element = self.type_of(entry, depth);
                let axes = self.children(entry);
                let lengths = axes.iter().rev().map(|axis| self.number(axis, gimli::DW_AT_count).unwrap_or(0));
                lengths.take(MOST_DEPTH as usize).fold(element, Type::array_of)
            }
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type => {
                Type::Record(self.record(entry, size.unwrap_or(0), depth))
            }
            _ => self.type_of(entry, depth),
        }
    }

    fn base_type(&self, entry: &Entry<'a>, size: u64) -> Type {
        let Some(AttributeValue::Encoding(encoding)) = entry.attr_value(gimli::DW_AT_encoding) else {
            return Type::Void;
        };
        let bits = 8 * size.min(16) as u32;
        Type::Number(match (encoding, size) {
            (gimli::DW_ATE_float, 2) if self.name(entry).as_deref() == Some("__bf16") => Number::Float(Format::BF16),
            (gimli::DW_ATE_float, 2) => Number::Float(Format::F16),
            (gimli::DW_ATE_float, 4) => Number::Float(Format::F32),
            (gimli::DW_ATE_float, 8) => Number::Float(Format::F64),
            (gimli::DW_ATE_boolean, 1) => Number::Bool,
            (gimli::DW_ATE_signed | gimli::DW_ATE_signed_char, 1 | 2 | 4 | 8) => Number::Signed(bits),
            (gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char, 1 | 2 | 4 | 8) => Number::Unsigned(bits),
            _ => return Type::untyped(size),
        })
    }

    /// It is known before its members are, since they can point to it.
    fn record(&mut self, entry: &Entry<'a>, size: u64, depth: u32) -> Arc<Record> {
        if let Some(known) = self.records.get(&entry.offset()) {
            return known.clone();
        }
        let record = Arc::new(Record { name: self.name(entry).unwrap_or_default(), size, members: Default::default() });
        self.records.insert(entry.offset(), record.clone());
        let mut members = Vec::new();
        for child in self.children(entry) {
            let is_part = matches!(child.tag(), gimli::DW_TAG_member | gimli::DW_TAG_inheritance);
            // Static members and bit fields have no such offset.
            if let Some(offset) = self.number(&child, gimli::DW_AT_data_member_location).filter(|_| is_part) {
                members.push(Member { name: self.name(&child), offset, ty: self.type_of(&child, depth) });
            }
        }
        record.members.get_or_init(|| members);
        record
    }
}

fn is_parameter(entry: &Entry) -> bool {
    entry.tag() == gimli::DW_TAG_formal_parameter
}
