//! The C interface. Handles are numbers in a table, so a stale one is an error and not a crash.

use std::{
    collections::BTreeMap,
    ffi::{CStr, c_char},
    slice,
    sync::{Mutex, MutexGuard},
};

use crate::Clang;

type Handle = u64;
type Status = u32;

const SUCCESS: Status = 0;
const FAILURE: Status = 1;
const INVALID_ARGUMENT: Status = 2;

const SOURCE: u32 = 1;
const LOG: u32 = 5;
const BITCODE: u32 = 6;
const RELOCATABLE: u32 = 7;
const EXECUTABLE: u32 = 8;

const GENERATE_CODE: u32 = 4;
const LINK: u32 = 7;
const ASSEMBLE: u32 = 8;
const COMPILE: u32 = 12;

#[derive(Clone)]
struct Data {
    kind: u32,
    bytes: Vec<u8>,
}

enum Object {
    /// An action's settings, of which only the GPU matters.
    Action(String),
    Data(Data),
    Set(Vec<Data>),
}

struct Table {
    objects: BTreeMap<Handle, Object>,
    last: Handle,
}

fn table() -> MutexGuard<'static, Table> {
    static TABLE: Mutex<Table> = Mutex::new(Table { objects: BTreeMap::new(), last: 0 });
    wavetank_system::lock(&TABLE)
}

fn create(object: Object, handle: Option<&mut Handle>) -> Status {
    let Some(handle) = handle else { return INVALID_ARGUMENT };
    let mut table = table();
    table.last += 1;
    *handle = table.last;
    table.objects.insert(*handle, object);
    SUCCESS
}

fn destroy(handle: Handle) -> Status {
    table().objects.remove(&handle).map_or(INVALID_ARGUMENT, |_| SUCCESS)
}

fn exists(handle: Handle) -> Status {
    if table().objects.contains_key(&handle) { SUCCESS } else { INVALID_ARGUMENT }
}

fn member(set: Handle, kind: u32, index: usize) -> Option<Data> {
    match table().objects.get(&set)? {
        Object::Set(members) => members.iter().filter(|data| data.kind == kind).nth(index).cloned(),
        _ => None,
    }
}

fn add(set: Handle, data: Data) -> Status {
    let mut table = table();
    let Some(Object::Set(members)) = table.objects.get_mut(&set) else { return INVALID_ARGUMENT };
    members.push(data);
    SUCCESS
}

/// The kind of data that an action makes, and its bytes.
fn perform(action: u32, gpu: &str, input: Handle) -> Result<Data, String> {
    let (needed, kind) = match action {
        COMPILE => (SOURCE, BITCODE),
        ASSEMBLE => (SOURCE, RELOCATABLE),
        GENERATE_CODE => (BITCODE, RELOCATABLE),
        LINK => (RELOCATABLE, EXECUTABLE),
        _ => return Err(format!("action {action} is not supported")),
    };
    let only = member(input, needed, 0).filter(|_| member(input, needed, 1).is_none());
    let bytes = only.ok_or("an action takes exactly one input")?.bytes;
    let bytes = match action {
        COMPILE => clang_for(gpu)?.compile(gpu, &bytes)?,
        ASSEMBLE => clang_for(gpu)?.assemble(gpu, &bytes)?,
        _ => bytes,
    };
    Ok(Data { kind, bytes })
}

fn clang_for(gpu: &str) -> Result<Clang, String> {
    static FOUND: Mutex<BTreeMap<String, Clang>> = Mutex::new(BTreeMap::new());
    let mut found = wavetank_system::lock(&FOUND);
    if !found.contains_key(gpu) {
        found.insert(gpu.to_owned(), Clang::find(gpu)?);
    }
    Ok(found[gpu].clone())
}

/// Defines C functions. Each `unsafe` block in them relies on the caller passing what comgr's header asks for.
macro_rules! export {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> Status $body
    )*};
}

export! {
    fn amd_comgr_get_version(major: Option<&mut usize>, minor: Option<&mut usize>) {
        let (Some(major), Some(minor)) = (major, minor) else { return INVALID_ARGUMENT };
        *major = 3;
        *minor = 0;
        SUCCESS
    }

    fn amd_comgr_status_string(status: Status, text: Option<&mut *const c_char>) {
        let (Some(text), Some(name)) = (text, [c"success", c"error", c"invalid argument"].get(status as usize)) else {
            return INVALID_ARGUMENT;
        };
        *text = name.as_ptr();
        SUCCESS
    }

    fn amd_comgr_create_action_info(info: Option<&mut Handle>) { create(Object::Action(String::new()), info) }
    fn amd_comgr_create_data_set(set: Option<&mut Handle>) { create(Object::Set(Vec::new()), set) }
    fn amd_comgr_create_data(kind: u32, data: Option<&mut Handle>) { create(Object::Data(Data { kind, bytes: Vec::new() }), data) }
    fn amd_comgr_destroy_action_info(info: Handle) { destroy(info) }
    fn amd_comgr_destroy_data_set(set: Handle) { destroy(set) }
    fn amd_comgr_release_data(data: Handle) { destroy(data) }

    // tinygrad always asks for the same things here, and `Clang` has its own spelling of them.
    fn amd_comgr_action_info_set_language(info: Handle, _language: u32) { exists(info) }
    fn amd_comgr_action_info_set_logging(info: Handle, _logging: bool) { exists(info) }
    fn amd_comgr_set_data_name(data: Handle, _name: *const c_char) { exists(data) }

    fn amd_comgr_action_info_set_option_list(info: Handle, options: *const *const c_char, count: usize) {
        if options.is_null() && count > 0 {
            return INVALID_ARGUMENT;
        }
        for index in 0..count {
            // SAFETY: see `export`.
            let option = unsafe { CStr::from_ptr(*options.add(index)) }.to_string_lossy();
            if !Clang::honours(&option) {
                eprintln!("wavetank: its compiler library does not support the option {option:?}");
                return INVALID_ARGUMENT;
            }
        }
        exists(info)
    }

    fn amd_comgr_action_info_set_isa_name(info: Handle, name: *const c_char) {
        let mut table = table();
        let Some(Object::Action(gpu)) = table.objects.get_mut(&info) else { return INVALID_ARGUMENT };
        if name.is_null() {
            return INVALID_ARGUMENT;
        }
        // SAFETY: see `export`.
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
        *gpu = name.trim_start_matches("amdgcn-amd-amdhsa--").to_owned();
        SUCCESS
    }

    fn amd_comgr_set_data(data: Handle, size: usize, bytes: *const u8) {
        let mut table = table();
        let Some(Object::Data(data)) = table.objects.get_mut(&data) else { return INVALID_ARGUMENT };
        if bytes.is_null() {
            return INVALID_ARGUMENT;
        }
        // SAFETY: see `export`.
        data.bytes = unsafe { slice::from_raw_parts(bytes, size) }.to_vec();
        SUCCESS
    }

    fn amd_comgr_get_data(data: Handle, size: Option<&mut usize>, bytes: *mut u8) {
        let table = table();
        let Some(Object::Data(data)) = table.objects.get(&data) else { return INVALID_ARGUMENT };
        let Some(size) = size else { return INVALID_ARGUMENT };
        if bytes.is_null() {
            *size = data.bytes.len();
        } else {
            // SAFETY: see `export`.
            unsafe { bytes.copy_from(data.bytes.as_ptr(), data.bytes.len().min(*size)) };
        }
        SUCCESS
    }

    fn amd_comgr_data_set_add(set: Handle, data: Handle) {
        let data = match table().objects.get(&data) {
            Some(Object::Data(data)) => data.clone(),
            _ => return INVALID_ARGUMENT,
        };
        add(set, data)
    }

    fn amd_comgr_action_data_get_data(set: Handle, kind: u32, index: usize, data: Option<&mut Handle>) {
        member(set, kind, index).map_or(INVALID_ARGUMENT, |found| create(Object::Data(found), data))
    }

    fn amd_comgr_do_action(action: u32, info: Handle, input: Handle, output: Handle) {
        let gpu = match table().objects.get(&info) {
            Some(Object::Action(gpu)) => gpu.clone(),
            _ => return INVALID_ARGUMENT,
        };
        match perform(action, &gpu, input) {
            Ok(data) => add(output, data),
            Err(log) => add(output, Data { kind: LOG, bytes: format!("wavetank: {log}").into() }).max(FAILURE),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_that_would_be_ignored_is_refused() {
        let mut info = 0;
        assert_eq!(create(Object::Action(String::new()), Some(&mut info)), SUCCESS);
        for (option, expected) in [(c"-O3", SUCCESS), (c"-ffast-math", INVALID_ARGUMENT), (c"-DN=4", INVALID_ARGUMENT)]
        {
            // SAFETY: the list has one string.
            assert_eq!(unsafe { amd_comgr_action_info_set_option_list(info, &option.as_ptr(), 1) }, expected);
        }
    }
}
