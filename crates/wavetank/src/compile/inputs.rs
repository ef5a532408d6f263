//! Reading inputs of any kind.

use std::{fs, io, path::Path};

use wavetank_backend::{
    Error, Result,
    assemble::{AssembleOptions, assemble},
    from_json,
    ir::Module,
    lift,
};
use wavetank_isa::WaveSize;
use wavetank_object::{CodeObject, code_objects};

use super::arguments::Arguments;

/// The modules in one input. Its contents say what it is, and its name does not.
pub(super) fn read(path: &Path, arguments: &Arguments) -> Result<Vec<Module>> {
    let (name, bytes) = crate::files::read(path)?;
    if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
        return Err(Error::new(format_args!("{name}: this is UTF-16; save it as UTF-8")));
    } else if bytes.starts_with(b"\x7fELF") || bytes.iter().take(64).any(|&byte| byte == 0) {
        return lift_all(&name, &bytes, arguments);
    }
    let text = String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
    let module = if text.trim_start_matches('\u{feff}').trim_start().starts_with('{') {
        from_json(&name, &text)?
    } else {
        let include = |from: &Path, wanted: &str| {
            let folders =
                from.parent().into_iter().chain(arguments.include_dir.iter().map(AsRef::as_ref)).chain([Path::new("")]);
            let path =
                folders.map(|folder| folder.join(wanted)).find(|path| path.is_file()).ok_or(io::ErrorKind::NotFound)?;
            Ok((path.display().to_string(), String::from_utf8_lossy(&fs::read(&path)?).into_owned()))
        };
        let wave = arguments.wave64.then_some(WaveSize::Wave64);
        assemble(
            &name,
            &text,
            AssembleOptions { target: arguments.gpu, wave, defines: &arguments.define, include: Some(&include) },
        )?
    };
    match arguments
        .gpu
        .filter(|&gpu| gpu != module.target && !wavetank_object::Machine(module.flags as u8).runs_on(gpu))
    {
        Some(gpu) => Err(Error::new(format_args!("{name}: this is for {}, but the GPU is {gpu}", module.target))),
        None => Ok(vec![module]),
    }
}

/// Whether `path` is a file of HIP or C++. Assembly can start a comment with `#`, so its name must say so too.
pub(super) fn is_source_code(path: &Path) -> bool {
    let extension = path.extension().and_then(|extension| extension.to_str());
    let has_sign = |line: &str| line.trim_start().starts_with("#include") || line.contains("__global__");
    let shows_it = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).lines().any(has_sign);
    matches!(extension, Some("hip" | "cu" | "cpp" | "cc" | "cxx" | "c"))
        && path.is_file()
        && fs::read(path).is_ok_and(shows_it)
}

fn lift_all(name: &str, bytes: &[u8], arguments: &Arguments) -> Result<Vec<Module>> {
    let named = |error: wavetank_object::Error| Error::new(format_args!("{name}: {error}"));
    let files = code_objects(bytes).map_err(named)?;
    let mut objects =
        files.iter().map(|file| CodeObject::parse(file)).collect::<std::result::Result<Vec<_>, _>>().map_err(named)?;
    let found: Vec<_> = objects.iter().map(CodeObject::machine).collect();
    if let Some(wanted) = arguments.gpu {
        let has_own = found.iter().any(|machine| machine.0 == wanted.info().elf_machine);
        objects.retain(|object| {
            if has_own { object.machine().0 == wanted.info().elf_machine } else { object.machine().runs_on(wanted) }
        });
        if objects.is_empty() {
            return Err(named(wavetank_object::Error::WrongGpu { wanted, found }));
        }
    } else if found.is_empty() || found.iter().any(|&machine| machine != found[0]) {
        return Err(Error::new(format_args!("{name}: this has code for {} GPUs; choose one with --gpu", found.len())));
    }
    objects.iter().map(|object| lift(name, object, arguments.gpu)).collect()
}
