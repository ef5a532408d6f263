//! hiprtc's C API. By its contract, each pointer is null or valid for the call, and a handle is one that it gave out.

#![allow(non_snake_case)]

use std::{
    ffi::{CStr, OsStr, c_char},
    fs,
    os::unix::ffi::OsStrExt,
    panic::{self, AssertUnwindSafe},
};

use crate::{
    Error, Result,
    link::Link,
    program::{Header, Program},
};

/// By their codes. That of linking is 100.
const NAMES: [&CStr; 12] = [
    c"HIPRTC_SUCCESS",
    c"HIPRTC_ERROR_OUT_OF_MEMORY",
    c"HIPRTC_ERROR_PROGRAM_CREATION_FAILURE",
    c"HIPRTC_ERROR_INVALID_INPUT",
    c"HIPRTC_ERROR_INVALID_PROGRAM",
    c"HIPRTC_ERROR_INVALID_OPTION",
    c"HIPRTC_ERROR_COMPILATION",
    c"HIPRTC_ERROR_BUILTIN_OPERATION_FAILURE",
    c"HIPRTC_ERROR_NO_NAME_EXPRESSIONS_AFTER_COMPILATION",
    c"HIPRTC_ERROR_NO_LOWERED_NAMES_BEFORE_COMPILATION",
    c"HIPRTC_ERROR_NAME_EXPRESSION_NOT_VALID",
    c"HIPRTC_ERROR_INTERNAL_ERROR",
];

/// A C string, or null.
#[repr(transparent)]
#[derive(Clone, Copy)]
struct Text(*const c_char);

impl Text {
    fn bytes(self) -> Result<Vec<u8>> {
        // SAFETY: see the module's comment.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes().to_vec()).ok_or(Error::InvalidInput)
    }

    fn string(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).into_owned())
    }
}

/// An array of C strings.
#[repr(transparent)]
#[derive(Clone, Copy)]
struct Texts(*const Text);

impl Texts {
    fn first(self, count: i32) -> Result<Vec<Text>> {
        if count < 0 || count > 0 && self.0.is_null() {
            return Err(Error::InvalidInput);
        }
        // SAFETY: the array is as long as the count says.
        Ok((0..count as usize).map(|index| unsafe { self.0.add(index).read() }).collect())
    }
}

/// Where the caller wants a result.
#[repr(transparent)]
struct Out<T>(*mut T);

impl<T: Copy> Out<T> {
    fn set_all(&self, values: &[T]) -> Result {
        if self.0.is_null() {
            return Err(Error::InvalidInput);
        }
        // SAFETY: the caller has room for one value, or for as many as it was told.
        unsafe { self.0.copy_from(values.as_ptr(), values.len()) };
        Ok(())
    }

    fn set(&self, value: T) -> Result {
        self.set_all(&[value])
    }
}

fn reply(body: impl FnOnce() -> Result) -> u32 {
    let result = panic::catch_unwind(AssertUnwindSafe(body)).unwrap_or(Err(Error::Internal));
    result.map_or_else(|error| error as u32, |()| 0)
}

fn with_program(program: Option<&mut Program>, body: impl FnOnce(&mut Program) -> Result) -> u32 {
    reply(|| body(program.ok_or(Error::InvalidProgram)?))
}

fn with_link(link: Option<&mut Link>, body: impl FnOnce(&mut Link) -> Result) -> u32 {
    reply(|| body(link.ok_or(Error::InvalidInput)?))
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcGetErrorString(code: u32) -> *const c_char {
    let other = if code == Error::Linking as u32 { c"HIPRTC_ERROR_LINKING" } else { c"Invalid HIPRTC error code" };
    NAMES.get(code as usize).unwrap_or(&other).as_ptr()
}

/// The version that AMD's library gives, which is not ROCm's.
#[unsafe(no_mangle)]
extern "C" fn hiprtcVersion(major: Out<i32>, minor: Out<i32>) -> u32 {
    reply(|| major.set(9).and(minor.set(0)))
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcCreateProgram(
    out: Option<&mut *mut Program>,
    source: Text,
    name: Text,
    count: i32,
    texts: Texts,
    names: Texts,
) -> u32 {
    reply(|| {
        let out = out.ok_or(Error::InvalidProgram)?;
        let header = |(name, text): (Text, Text)| Ok(Header { name: name.string()?, text: text.bytes()? });
        let headers = names.first(count)?.into_iter().zip(texts.first(count)?).map(header).collect::<Result<_>>()?;
        let name = name.string().ok().filter(|name| !name.is_empty()).unwrap_or_else(|| "CompileSource".to_owned());
        *out = Box::into_raw(Box::new(Program::new(name, source.bytes()?, headers)?));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcDestroyProgram(program: Option<&mut Option<Box<Program>>>) -> u32 {
    reply(|| program.and_then(Option::take).map(drop).ok_or(Error::InvalidInput))
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcAddNameExpression(program: Option<&mut Program>, expression: Text) -> u32 {
    with_program(program, |program| program.add_expression(expression.string()?))
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcCompileProgram(program: Option<&mut Program>, count: i32, options: Texts) -> u32 {
    with_program(program, |program| {
        program.compile(&options.first(count)?.into_iter().map(Text::string).collect::<Result<Vec<_>>>()?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcGetLoweredName(program: Option<&mut Program>, expression: Text, out: Out<*const c_char>) -> u32 {
    with_program(program, |program| out.set(program.symbol_of(&expression.string()?)?.as_ptr()))
}

/// As in AMD's library, the log has no closing zero, and its size counts none.
#[unsafe(no_mangle)]
extern "C" fn hiprtcGetProgramLog(program: Option<&mut Program>, out: Out<u8>) -> u32 {
    with_program(program, |program| out.set_all(program.log.as_bytes()))
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcGetProgramLogSize(program: Option<&mut Program>, out: Out<usize>) -> u32 {
    with_program(program, |program| out.set(program.log.len()))
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcGetCode(program: Option<&mut Program>, out: Out<u8>) -> u32 {
    with_program(program, |program| out.set_all(&program.code))
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcGetCodeSize(program: Option<&mut Program>, out: Out<usize>) -> u32 {
    with_program(program, |program| out.set(program.code.len()))
}

fn bitcode_of(program: &Program) -> Result<&[u8]> {
    Some(&program.bitcode[..]).filter(|bitcode| !bitcode.is_empty()).ok_or(Error::InvalidProgram)
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcGetBitcode(program: Option<&mut Program>, out: Out<u8>) -> u32 {
    with_program(program, |program| out.set_all(&[]).and_then(|()| out.set_all(bitcode_of(program)?)))
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcGetBitcodeSize(program: Option<&mut Program>, out: Out<usize>) -> u32 {
    with_program(program, |program| out.set(0).and_then(|()| out.set(bitcode_of(program)?.len())))
}

/// The options tune the optimiser, and are passed over.
#[unsafe(no_mangle)]
extern "C" fn hiprtcLinkCreate(count: u32, options: usize, values: usize, out: Option<&mut *mut Link>) -> u32 {
    reply(|| {
        let out = out.filter(|_| count == 0 || options != 0 && values != 0).ok_or(Error::InvalidInput)?;
        *out = Box::into_raw(Box::default());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcLinkAddFile(link: Option<&mut Link>, kind: u32, path: Text) -> u32 {
    with_link(link, |link| link.add(kind, fs::read(OsStr::from_bytes(&path.bytes()?)).map_err(|_| Error::Creation)?))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hiprtcLinkAddData(link: Option<&mut Link>, kind: u32, start: *const u8, size: usize) -> u32 {
    // SAFETY: the caller gives `size` bytes.
    let bytes = if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, size) } };
    with_link(link, |link| link.add(kind, bytes.to_vec()))
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcLinkComplete(link: Option<&mut Link>, start: Out<*const u8>, size: Out<usize>) -> u32 {
    with_link(link, |link| {
        start.set(std::ptr::null()).and(size.set(0))?;
        let code = link.complete()?;
        start.set(code.as_ptr()).and(size.set(code.len()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcLinkDestroy(link: Option<Box<Link>>) -> u32 {
    reply(|| link.map(drop).ok_or(Error::InvalidInput))
}
