//! A program: its source and headers, and what compiling it gives.

use std::{
    ffi::CString,
    fs, io,
    path::{Component, Path},
};

use crate::{Error, Result, build, wavetank};

/// What AMD's library has in every program without being asked. Here that brings some of the host's headers with it.
const PRELUDE: &str = "#include <hip/hip_runtime.h>\n#include <hip/hip_fp16.h>\n#include <hip/hip_bfloat16.h>\n\
                       #include <hip/hip_cooperative_groups.h>\n#include <hip/hip_complex.h>\n\
                       #include <hip/hip_math_constants.h>\n";
/// The variables that point to what the name expressions stand for start with this.
const POINTER: &str = "__hiprtc_expression_";

pub struct Header {
    pub name: String,
    pub text: Vec<u8>,
}

#[derive(Default)]
pub struct Program {
    name: String,
    source: Vec<u8>,
    headers: Vec<Header>,
    expressions: Vec<String>,
    /// The symbol of each expression, once it has been compiled.
    symbols: Option<Vec<CString>>,
    pub log: String,
    pub code: Vec<u8>,
    /// What `-fgpu-rdc` gives in place of code.
    pub bitcode: Vec<u8>,
}

/// An option of hiprtc's as hipcc takes it, unless it would only leave files behind.
fn for_hipcc(option: &str) -> Option<String> {
    match option.strip_prefix("--gpu-architecture=") {
        Some(gpu) => Some(format!("--offload-arch={gpu}")),
        None => (!option.is_empty() && !option.ends_with("-save-temps")).then(|| option.to_owned()),
    }
}

/// The global that the variable `name` points to, in LLVM's IR.
fn pointee(module: &str, name: &str) -> Option<CString> {
    let definition = module.lines().find_map(|line| line.strip_prefix(&format!("@{name} = ")))?;
    let (_, symbol) = definition.split_once('@')?;
    CString::new(symbol.split([' ', ',', ')']).next()?.trim_matches('"')).ok()
}

impl Program {
    pub fn new(name: String, source: Vec<u8>, headers: Vec<Header>) -> Result<Self> {
        // Headers become files, which must stay in their folder.
        let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !headers.iter().all(|header| Path::new(&header.name).components().all(is_plain)) {
            eprintln!("wavetank: hiprtc: a header's name must be a relative path with no `..`");
            return Err(Error::InvalidInput);
        }
        Ok(Self { name, source, headers, ..Self::default() })
    }

    pub fn add_expression(&mut self, expression: String) -> Result {
        if self.symbols.is_some() {
            return Err(Error::NamesAfterCompilation);
        }
        self.expressions.push(expression);
        Ok(())
    }

    pub fn symbol_of(&self, expression: &str) -> Result<&CString> {
        let symbols = self.symbols.as_ref().ok_or(Error::NamesBeforeCompilation)?;
        let index = self.expressions.iter().position(|known| known == expression).ok_or(Error::UnknownName)?;
        Ok(&symbols[index])
    }

    /// Writes the headers into `folder`, and the source to `file`. Taking a template's address instantiates it.
    fn write(&self, folder: &Path, file: &Path) -> io::Result<()> {
        for Header { name, text } in &self.headers {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(path, text)?;
        }
        let name = self.name.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', " ");
        // HIP's headers leave out what they need when they see this macro, so it comes after them.
        let start = format!("{PRELUDE}#define __HIPCC_RTC__ 1\n#line 1 \"{name}\"\n");
        let pointer = |(index, expression)| {
            format!("\nextern \"C\" {{ __device__ const void* {POINTER}{index} = (const void*)({expression}); }}")
        };
        let pointers: String = self.expressions.iter().enumerate().map(pointer).collect();
        let source = self.source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.source);
        fs::write(file, [start.as_bytes(), source, b"\n", pointers.as_bytes()].concat())
    }

    pub fn compile(&mut self, options: &[String]) -> Result {
        self.log.clear();
        let folder = tempfile::tempdir().map_err(|_| Error::Internal)?;
        let headers = folder.path().join("include");
        let source = folder.path().join("program.hip");
        let output = folder.path().join("output");
        self.write(&headers, &source).map_err(|_| Error::Internal)?;
        let hipcc = |flags: &[&str]| {
            let mut command = wavetank(&["hipcc", "--genco", "--no-gpu-bundle-output"]);
            command
                .args(["-std=c++17", "-I"])
                .arg(&headers)
                .args(options.iter().filter_map(|option| for_hipcc(option)));
            command.args(flags).arg(&source);
            command
        };

        let is_relocatable = options.iter().any(|option| option == "-fgpu-rdc");
        let flags: &[&str] = if is_relocatable { &["-c", "-emit-llvm"] } else { &[] };
        let built = build(&mut hipcc(flags), &output, &mut self.log).ok_or(Error::Compilation)?;
        *if is_relocatable { &mut self.bitcode } else { &mut self.code } = built;

        let mut symbols = Vec::new();
        if !self.expressions.is_empty() {
            let front_end = ["-S", "-emit-llvm", "-w", "-Xclang", "-disable-llvm-passes"];
            let module = build(&mut hipcc(&front_end), &output, &mut self.log).ok_or(Error::Compilation)?;
            let module = String::from_utf8_lossy(&module);
            for index in 0..self.expressions.len() {
                symbols.push(pointee(&module, &format!("{POINTER}{index}")).ok_or(Error::UnknownName)?);
            }
        }
        self.symbols = Some(symbols);
        Ok(())
    }
}
