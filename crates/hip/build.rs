//! Gives the shared library HIP's soname and symbol versions. The versions need LLD, which is rustup's default linker.

use std::{env, fs, io, path::PathBuf};

const VERSIONS: [&str; 17] = [
    "4.2", "4.3", "4.4", "4.5", "5.0", "5.1", "5.2", "5.3", "5.5", "5.6", "6.0", "6.1", "6.2", "6.4", "6.5", "7.1",
    "7.2",
];

fn main() -> io::Result<()> {
    // glibc binds a reference that has no version to the first one, even if it is hidden. So the first is left empty.
    let mut script = "wavetank {};\n".to_owned();
    script.extend(VERSIONS.map(|version| format!("hip_{version} {{}};\n")));
    let path = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR")).join("versions.map");
    fs::write(&path, script)?;
    // Worker threads outlive any `dlclose`, so the library must stay loaded.
    for argument in [&format!("--version-script={}", path.display()), "-soname=libamdhip64.so.7", "-znodelete"] {
        println!("cargo::rustc-link-arg-cdylib=-Xlinker");
        println!("cargo::rustc-link-arg-cdylib={argument}");
    }
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
