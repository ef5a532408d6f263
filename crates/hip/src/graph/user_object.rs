//! User objects: a count of references, and a function of the program's to call when it reaches zero.

use std::collections::BTreeMap;

use super::graphs;
use crate::{
    error::{Code, Result, require},
    runtime::Table,
    types::{Address, Handle, Out},
};

#[derive(Clone)]
struct Object {
    destroy: extern "C" fn(Address),
    data: Address,
    references: u64,
}

static OBJECTS: Table<Object> = Table::new();

/// As in AMD's runtime, an object that has gone is passed over.
fn add_references(object: Handle, count: u64) {
    let _ = OBJECTS.update(object, |object| object.references += count);
}

/// As in AMD's runtime, so is a count of more references than there are.
fn drop_references(handle: Handle, count: u64) {
    let mut objects = OBJECTS.entries();
    let Some(object) = objects.get_mut(&handle).filter(|object| object.references >= count) else { return };
    object.references -= count;
    if let Object { references: 0, destroy, data } = *object {
        objects.remove(&handle);
        drop(objects);
        destroy(data);
    }
}

/// How many references a graph has to each object. A clone has one to each.
#[derive(Default)]
pub struct References(BTreeMap<Handle, u64>);

impl References {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes a reference to each object of `other`.
    pub fn share(&mut self, other: &Self) {
        for &object in other.0.keys() {
            add_references(object, 1);
            *self.0.entry(object).or_default() += 1;
        }
    }
}

impl Drop for References {
    fn drop(&mut self) {
        self.0.iter().for_each(|(&object, &count)| drop_references(object, count));
    }
}

fn checked(object: Handle, count: u32) -> Result<u64> {
    require(object != 0 && (1..=i32::MAX as u32).contains(&count))?;
    Ok(count.into())
}

pub fn create(
    out: Out<Handle>,
    data: Address,
    destroy: Option<extern "C" fn(Address)>,
    count: u32,
    flags: u32,
) -> Result {
    const NO_DESTRUCTOR_SYNC: u32 = 1;
    out.check()?;
    require(flags == NO_DESTRUCTOR_SYNC && (1..=i32::MAX as u32).contains(&count))?;
    out.set(OBJECTS.add(Object { destroy: destroy.ok_or(Code::INVALID_VALUE)?, data, references: count.into() }))
}

pub fn retain(object: Handle, count: u32) -> Result {
    add_references(object, checked(object, count)?);
    Ok(())
}

pub fn release(object: Handle, count: u32) -> Result {
    drop_references(object, checked(object, count)?);
    Ok(())
}

pub fn retain_in(graph: Handle, object: Handle, count: u32, flags: u32) -> Result {
    /// The graph takes over references of the caller's.
    const MOVE: u32 = 1;
    let count = checked(object, count)?;
    require(flags <= MOVE)?;
    *graphs().references(graph)?.0.entry(object).or_default() += count;
    if flags != MOVE {
        add_references(object, count);
    }
    Ok(())
}

pub fn release_in(graph: Handle, object: Handle, count: u32) -> Result {
    let count = checked(object, count)?;
    let mut all = graphs();
    let References(held) = all.references(graph)?;
    let Some(own) = held.get_mut(&object) else { return Ok(()) };
    let released = count.min(*own);
    *own -= released;
    held.retain(|_, count| *count > 0);
    drop(all);
    drop_references(object, released);
    Ok(())
}
