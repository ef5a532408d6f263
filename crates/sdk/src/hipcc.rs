//! From hipcc's arguments to clang's.

use std::{
    env,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::Toolchain;

/// hipcc takes all of these for HIP.
const HIP_EXTENSIONS: [&str; 7] = ["hip", "cu", "cpp", "cc", "cxx", "C", "c++"];
/// The options whose value is the next argument, and could look like a source file or another option.
const TAKE_A_VALUE: [&str; 15] = [
    "-o",
    "-x",
    "-I",
    "-D",
    "-MF",
    "-MT",
    "-MQ",
    "-include",
    "-isystem",
    "-Xclang",
    "-Xlinker",
    "-mllvm",
    "-Xarch_host",
    "-Xarch_device",
    "-Xoffload-linker",
];
/// With any of these, nothing is linked for the host.
const STOP_EARLY: [&str; 8] =
    ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", "--offload-device-only", "--cuda-device-only"];
/// Where a machine with a GPU is most likely to have AMD's library.
const USUAL_LIBRARIES: &str = "/opt/rocm/lib";

/// The folders of wavetank's own libraries, which a program is linked against where AMD's are not installed.
pub struct Libraries {
    /// Has `libamdhip64.so`.
    pub hip: PathBuf,
    /// Has `libhiprtc.so`.
    pub rtc: PathBuf,
}

/// A call of the compiler, with its arguments as clang spells them.
#[derive(Default)]
pub struct Invocation {
    arguments: Vec<OsString>,
    /// Those of the arguments that are options, and not their values.
    options: Vec<String>,
    has_input: bool,
    /// The last input has a `-x` that the caller did not give, which the next must not inherit.
    has_picked_language: bool,
}

fn words_in(variable: &str) -> Result<Vec<OsString>> {
    let text = env::var(variable).unwrap_or_default();
    let words = shlex::split(&text).with_context(|| format!("{variable} has a quotation that does not end"))?;
    Ok(words.into_iter().map(OsString::from).collect())
}

impl Invocation {
    /// For hipcc, which optimises by default, and reads more arguments from the environment.
    pub fn of_hipcc(given: &[OsString], gpu: &str) -> Result<Self> {
        let mut invocation = Self::of_clang(&[given, &words_in("HIPCC_COMPILE_FLAGS_APPEND")?].concat(), gpu, true);
        if invocation.links() {
            invocation.arguments.extend(words_in("HIPCC_LINK_FLAGS_APPEND")?);
        }
        if !invocation.has_option_like("-O") {
            invocation.arguments.insert(0, "-O3".into());
        }
        Ok(invocation)
    }

    /// For a build system that thinks that it calls clang. With `takes_cpp_for_hip`, C++ files are HIP.
    pub fn of_clang(given: &[OsString], gpu: &str, takes_cpp_for_hip: bool) -> Self {
        let mut invocation = Self::default();
        let mut has_language = false;
        let mut rest = given.iter();
        while let Some(argument) = rest.next() {
            let text = argument.to_string_lossy();
            if TAKE_A_VALUE.contains(&&*text) {
                let value = rest.next();
                if text == "-x" {
                    has_language = value.is_some_and(|language| language != "none");
                }
                invocation.arguments.extend([argument].into_iter().chain(value).cloned());
            } else if text.starts_with('-') && text != "-" {
                has_language |= text.starts_with("-x");
                invocation.add_option(argument, gpu);
            } else {
                invocation.add_input(argument, takes_cpp_for_hip && !has_language);
            }
        }
        if !invocation.has_option_like("--offload-arch=") {
            invocation.arguments.insert(0, format!("--offload-arch={gpu}").into());
        }
        invocation
    }

    fn add_option(&mut self, option: &OsStr, gpu: &str) {
        let text = option.to_string_lossy();
        let named =
            ["--offload-arch=", "--amdgpu-target=", "--cuda-gpu-arch="].iter().find_map(|it| text.strip_prefix(it));
        let respelt = match named {
            Some(list) => {
                let gpus: Vec<_> = list.split(',').map(|name| if name == "native" { gpu } else { name }).collect();
                Some(format!("--offload-arch={}", gpus.join(",")))
            }
            None => (text == "--genco").then(|| "--offload-device-only".to_owned()),
        };
        self.arguments.push(respelt.clone().map_or_else(|| option.to_owned(), OsString::from));
        self.options.push(respelt.unwrap_or_else(|| text.into_owned()));
    }

    fn add_input(&mut self, file: &OsStr, picks_language: bool) {
        self.has_input = true;
        let extension = Path::new(file).extension().filter(|_| picks_language && !file.as_bytes().starts_with(b"@"));
        let language = match extension.and_then(OsStr::to_str) {
            Some("c") => Some("c"),
            Some(extension) if HIP_EXTENSIONS.contains(&extension) => Some("hip"),
            _ => None,
        };
        let reset = (self.has_picked_language && picks_language).then_some("none");
        if let Some(language) = language.or(reset) {
            self.arguments.extend(["-x".into(), language.into()]);
        }
        self.has_picked_language = language.is_some();
        self.arguments.push(file.to_owned());
    }

    /// Whether an option starts with `start`.
    pub fn has_option_like(&self, start: &str) -> bool {
        self.options.iter().any(|option| option.starts_with(start))
    }

    fn links(&self) -> bool {
        self.has_input && !self.options.iter().any(|option| STOP_EARLY.contains(&&**option))
    }

    /// The call itself. `rocm` is the folder that clang is to take for ROCm's, and name when it is asked.
    pub fn command(&self, toolchain: &Toolchain, rocm: &Path, own: &Libraries) -> Command {
        let with_path = |option: &str, path: &Path| [option.as_ref(), path.as_os_str()].join(OsStr::new(""));
        let mut clang = Command::new(&toolchain.compiler);
        clang.args(["--driver-mode=g++", "--start-no-unused-arguments", "-D__HIP_PLATFORM_AMD__"]);
        clang.arg(with_path("--rocm-path=", rocm)).arg(with_path("--rocm-device-lib-path=", &toolchain.bitcode));
        // The system's own folder has to keep its place in the search.
        if toolchain.root != Path::new("/usr") {
            clang.arg("-isystem").arg(toolchain.root.join("include"));
        }
        if !self.options.iter().any(|option| option.starts_with("-g") && !option.starts_with("-gcc")) {
            clang.arg("-gline-tables-only");
        }
        // An old-style run path would apply to what AMD's own libraries load, too.
        clang.args(["-Wl,--enable-new-dtags", "--end-no-unused-arguments"]).args(&self.arguments);
        if self.links() {
            let installed = toolchain.libraries.as_deref();
            clang.args(["--start-no-unused-arguments", "--hip-link", "-no-hip-rt"]);
            clang.args(installed.into_iter().chain([&*own.hip, &*own.rtc]).map(|folder| with_path("-L", folder)));
            // wavetank's own folders stay out of the program, so that it never runs on the emulator unasked.
            clang.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(installed.unwrap_or(Path::new(USUAL_LIBRARIES)));
            clang.args(["-Wl,--allow-shlib-undefined", "-lamdhip64", "--end-no-unused-arguments"]);
        }
        clang
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn respelt(line: &str) -> String {
        let given: Vec<_> = line.split(' ').map(OsString::from).collect();
        Invocation::of_clang(&given, "gfx950", true).arguments.join(OsStr::new(" ")).into_string().unwrap()
    }

    #[test]
    fn sources_are_hip_and_the_values_of_options_are_not() {
        assert_eq!(respelt("a.cpp b.o -o c.cc"), "--offload-arch=gfx950 -x hip a.cpp -x none b.o -o c.cc");
        assert_eq!(respelt("-x c++ a.cpp --offload-arch=gfx942"), "-x c++ a.cpp --offload-arch=gfx942");
        assert_eq!(
            respelt("--genco --amdgpu-target=native,gfx90a"),
            "--offload-device-only --offload-arch=gfx950,gfx90a"
        );
    }
}
