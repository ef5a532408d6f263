//! Code objects from LLVM: many sources, for every GPU, wave size and level of optimisation.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use wavetank_isa::{
    Target, WaveSize,
    layout::{self, Family},
};

use crate::{
    corpus,
    llvm::Machine,
    tools::{self, output},
};

/// The parts of ockl that every GPU can compile.
const OCKL_FUNCTIONS: &str = "__ockl_(wf|wg|dm_|printf|hsa_signal|hostcall|get_|add_sat|sub_sat|mul|clz|ctz).*";

#[derive(Clone)]
enum Source {
    /// HIP or OpenCL that needs no headers of AMD's.
    Program(PathBuf),
    /// The functions of a device library that match a pattern.
    Library(PathBuf, &'static str),
    /// What `llvm-stress` makes of this seed.
    Random(u32),
}

/// One build.
pub struct Job {
    source: Source,
    machine: Machine,
    level: u8,
}

fn jobs(sources: impl IntoIterator<Item = Source>, levels: &[u8]) -> Vec<Job> {
    let mut jobs = Vec::new();
    for source in sources {
        for machine in Target::ALL.into_iter().flat_map(Machine::of) {
            jobs.extend(levels.iter().map(|&level| Job { source: source.clone(), machine, level }));
        }
    }
    jobs
}

pub fn programs() -> Result<Vec<Job>> {
    let mut files = Vec::new();
    let folders = ["fixtures", "bench/kernels", "examples/matmul"].map(|folder| tools::root().join(folder));
    for folder in folders.into_iter().chain([corpus::sources()]) {
        files.extend([tools::files(&folder, "hip")?, tools::files(&folder, "cl")?].concat());
    }
    let mut jobs = jobs(files.into_iter().map(Source::Program), &[0, 1, 2, 3]);
    let needs_gfx1250 = |job: &Job| matches!(&job.source, Source::Program(path) if corpus::needs_gfx1250(path));
    jobs.retain(|job| job.machine.target == Target::Gfx1250 || !needs_gfx1250(job));
    Ok(jobs)
}

pub fn device_libraries() -> Result<Vec<Job>> {
    let folder = tools::triton_sdk()?.join("lib");
    let libraries = [("ocml.bc", ".*"), ("ockl.bc", OCKL_FUNCTIONS)];
    Ok(jobs(libraries.map(|(file, functions)| Source::Library(folder.join(file), functions)), &[0, 3]))
}

pub fn random_modules(seed: u64) -> Vec<Job> {
    let mut rng = fastrand::Rng::with_seed(seed);
    jobs((0..12).map(|_| Source::Random(rng.u32(1..1 << 30))), &[0, 2])
}

impl Job {
    /// Builds it, and returns the code object's path.
    pub fn build(&self) -> Result<PathBuf> {
        let name = match &self.source {
            Source::Program(path) | Source::Library(path, _) => {
                path.file_stem().unwrap_or_default().display().to_string()
            }
            Source::Random(seed) => format!("stress{seed}"),
        };
        let Machine { target, wave } = self.machine;
        let object = tools::cache("static")?.join(format!("{name}-{target}-{}-O{}.hsaco", wave.lanes(), self.level));
        let input = match &self.source {
            Source::Program(path) => path.clone(),
            Source::Library(path, functions) => self.extract(path, functions, &object)?,
            Source::Random(seed) => random_module(*seed, &object)?,
        };
        output(self.clang(&input).arg("-o").arg(&object))?;
        Ok(object)
    }

    fn clang(&self, input: &Path) -> Command {
        let Machine { target, wave } = self.machine;
        // With XNACK on, its rules apply too.
        let xnack = if layout::family(target) == Family::Gfx9 && self.level >= 2 { ":xnack+" } else { "" };
        let mut clang = Command::new("clang-22");
        match input.extension().and_then(|extension| extension.to_str()) {
            Some("hip") => clang
                .args(["-x", "hip", "--offload-device-only", "--no-gpu-bundle-output", "-nogpuinc"])
                .arg(format!("--offload-arch={target}{xnack}")),
            _ => clang.args(["--target=amdgcn-amd-amdhsa", "-cl-std=CL2.0"]).arg(format!("-mcpu={target}{xnack}")),
        };
        clang.args((wave == WaveSize::Wave64).then_some("-mwavefrontsize64"));
        clang.args(["-nogpulib", "-w", "-fno-crash-diagnostics", &format!("-O{}", self.level)]).arg(input);
        clang.env("LLVM_DISABLE_SYMBOLIZATION", "1");
        clang
    }

    /// The library's `functions`, with the constants that they ask for and a kernel that shows the wave size.
    fn extract(&self, library: &Path, functions: &str, object: &Path) -> Result<PathBuf> {
        let [major, minor, step] = self.machine.target.info().version.map(u32::from);
        let constants = [
            ("ISA_version", "i32", major * 1000 + minor * 100 + step),
            ("ABI_version", "i32", 600),
            ("wavefrontsize64", "i8", u32::from(self.machine.wave == WaveSize::Wave64)),
            ("wavefrontsize_log2", "i32", self.machine.wave.lanes().ilog2()),
            ("finite_only_opt", "i8", 0),
            ("unsafe_math_opt", "i8", 0),
            ("daz_opt", "i8", 0),
            ("correctly_rounded_sqrt32", "i8", 1),
        ];
        let lines =
            constants.map(|(name, ty, value)| format!("@__oclc_{name} = hidden addrspace(4) constant {ty} {value}\n"));
        let [controls, part, linked] = ["ll", "part.bc", "bc"].map(|extension| object.with_extension(extension));
        fs::write(&controls, lines.concat() + "define amdgpu_kernel void @kernel() { ret void }\n")?;
        let mut extract = Command::new("llvm-extract-22");
        extract.args(["--recursive", "--rglob=.*", &format!("--rfunc={functions}")]);
        output(extract.arg(library).arg("-o").arg(&part))?;
        // The functions have features of their own, to which clang would not add the wave size.
        let mut retarget = Command::new("opt-22");
        retarget.arg(format!("-mattr=+wavefrontsize{}", self.machine.wave.lanes()));
        output(retarget.arg(&part).arg("-o").arg(&part))?;
        output(Command::new("llvm-link-22").args([&part, &controls]).arg("-o").arg(&linked))?;
        Ok(linked)
    }
}

/// Eight random functions, of which every other one is a kernel.
fn random_module(seed: u32, object: &Path) -> Result<PathBuf> {
    let mut module = String::new();
    for index in 0..8 {
        let text = output(Command::new("llvm-stress-22").args(["-size=300", &format!("-seed={}", seed + index)]))?;
        for (number, line) in text.lines().skip_while(|line| !line.starts_with("define")).enumerate() {
            module += &match line.split_once("= alloca") {
                // Its stack is in the wrong address space for a GPU.
                Some((name, _)) => format!("{name}= getelementptr i64, ptr %1, i32 {}\n", 64 * number),
                None if index % 2 == 0 => line.replace("define void", "define amdgpu_kernel void") + "\n",
                None => format!("{line}\n"),
            };
        }
    }
    let path = object.with_extension("ll");
    fs::write(&path, module)?;
    Ok(path)
}
