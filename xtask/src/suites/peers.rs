//! Several GPUs and processes: HIP's calls on our library and on AMD's, and the check of races between GPUs.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};

use super::{Session, hip::Tools, rocm::prints};
use crate::{
    rocm::Rocm,
    tools::{self, output},
};

const GPU: &str = "gfx942";
/// One of each kind of cache. Only the first two, and gfx1250, tell an access of the device's scope from the system's.
const GPUS: [&str; 5] = ["gfx950", "gfx1201", "gfx1250", "gfx90a", "gfx1100"];
const MARKING_GPUS: usize = 3;

const RIGHT_SCENES: [&str; 4] = ["one-process", "grids", "two-processes", "shared-event"];
const FAILING_SCENES: [(&str, &[&str]); 4] = [
    ("without-access", &["memory fault", "is in memory of GPU 0, to which GPU 1 has no access"]),
    ("overrun-of-shared", &["0 bytes past the end of the 12-byte imported buffer"]),
    ("partner-dies", &["hang in kernel `take_turns", "which shared memory with this one, has ended"]),
    ("stale-handle", &["hipIpcOpenMemHandle"]),
];

const RIGHT_WAYS: [&str; 7] =
    ["right", "event", "flag-between-launches", "written-flag", "counter", "atomics", "uncached"];
/// Each with a part of its report, and how many of [`GPUS`] have other code for it than for the right way.
const WRONG_WAYS: [(&str, &str, usize); 10] = [
    ("no-event", "and nothing orders them", GPUS.len()),
    ("copy-without-event", "copy `device to device` on GPU 1", GPUS.len()),
    ("half-counted", "[peer-race]", GPUS.len()),
    ("no-barrier", "[peer-race]", GPUS.len()),
    ("no-acquire", "no acquire at system scope", GPUS.len()),
    ("narrow-acquire", "no acquire at system scope", GPUS.len() - 1),
    ("narrow-release", "no release at system scope", GPUS.len() - 1),
    ("narrow-load", "reads what kernel `void send", MARKING_GPUS),
    ("narrow-store", "writes what kernel `void receive", MARKING_GPUS),
    ("narrow-atomics", "a scope that ends at its own GPU", MARKING_GPUS),
];

struct Programs {
    with: Tools,
    rocm: Rocm,
}

impl Programs {
    fn build(&self, source: &str, gpus: &[&str]) -> Result<PathBuf> {
        let name = format!("peers-{}", Path::new(source).file_stem().unwrap_or_default().display());
        let object = self.with.compile(&tools::root().join(source).to_string_lossy(), &name, gpus, &[])?;
        self.with.link(&object, &name, None)
    }

    /// Two GPUs, unless the flags say otherwise.
    fn run(&self, gpu: &str, flags: &[&str], program: &Path, argument: &str) -> Command {
        let mut command = Command::new("timeout");
        command.args(["--signal=KILL", "120"]).arg(&self.with.wavetank).args(["run", "--gpu", gpu]).args(flags);
        command.arg("--").args(flags.contains(&"--rocm").then(|| self.rocm.launcher())).arg(program).arg(argument);
        command.env("WAVETANK_GPUS", "2");
        command
    }

    fn same_as_amds(&self, calls: &Path, scene: &str, variables: &[(&str, &str)]) -> Result<String> {
        let printed = |flags: &[&str]| output(self.run(GPU, flags, calls, scene).envs(variables.iter().copied()));
        let ours = printed(&[])?;
        let amds = printed(&["--rocm"])?;
        ensure!(ours == amds && !ours.is_empty(), "ours prints\n{ours}and AMD's\n{amds}");
        Ok(format!("{} lines are those of AMD's HIP", ours.lines().count()))
    }

    fn visibility(&self, calls: &Path) -> Result<&'static str> {
        let settings: [&[(&str, &str)]; 6] = [
            &[("HIP_VISIBLE_DEVICES", "3,1")],
            &[("CUDA_VISIBLE_DEVICES", "2,7,0")],
            &[("HIP_VISIBLE_DEVICES", "1"), ("CUDA_VISIBLE_DEVICES", "2")],
            &[("ROCR_VISIBLE_DEVICES", "3,2,1"), ("HIP_VISIBLE_DEVICES", "2,0")],
            &[("HIP_VISIBLE_DEVICES", "-1")],
            &[("HIP_VISIBLE_DEVICES", "")],
        ];
        for variables in settings {
            self.same_as_amds(calls, "buses", &[variables, &[("WAVETANK_GPUS", "4")]].concat())?;
        }
        Ok("six settings show the GPUs that they show on AMD's HIP")
    }

    fn orderings(&self, program: &Path, gpu_index: usize) -> Result<String> {
        let run = |way| self.run(GPUS[gpu_index], &["--check"], program, way);
        for way in RIGHT_WAYS {
            prints(&mut run(way), true, &["0 findings"])?;
        }
        let wrong: Vec<_> = WRONG_WAYS.iter().filter(|(.., gpus)| gpu_index < *gpus).collect();
        for (way, report, _) in &wrong {
            prints(&mut run(way), false, &[report, "0 faults"])?;
        }
        Ok(format!("{} right ways pass, and {} wrong ones are reported", RIGHT_WAYS.len(), wrong.len()))
    }

    fn example(&self, program: &Path) -> Result<&'static str> {
        let trace = format!("--trace={}", tools::cache("hip")?.join("peers-trace").display());
        for flags in [&["--gpus=8", "--check"][..], &["--check", "--threads=1"], &["--check", "--rocm"], &[&trace]] {
            prints(&mut self.run(GPU, flags, program, "system"), true, &["0 wrong sums", "0 findings"])?;
        }
        prints(&mut self.run(GPU, &["--check"], program, "device"), false, &["0 wrong sums", "[narrow-scope]"])?;
        Ok("it is right and clean, and its twin is reported")
    }
}

pub fn run(session: &mut Session) -> Result<()> {
    let programs = Programs { with: Tools::install()?, rocm: Rocm::seven()? };
    let calls = programs.build("xtask/programs/peers/calls.hip", &[GPU])?;
    session.record("return codes", programs.same_as_amds(&calls, "codes", &[]));
    session.record("visible devices", programs.visibility(&calls));
    for flag in ["--threads=1", "--check", "--rocm"] {
        for scene in RIGHT_SCENES {
            let outcome = prints(&mut programs.run(GPU, &[flag], &calls, scene), true, &["0 faults"]);
            session.record(format!("{scene} with {flag}"), outcome);
        }
    }
    for flag in ["--threads=2", "--rocm"] {
        for (scene, parts) in FAILING_SCENES {
            session.record(
                format!("{scene} with {flag}"),
                prints(&mut programs.run(GPU, &[flag], &calls, scene), false, parts),
            );
        }
    }
    session.record(
        "a pool's access",
        prints(&mut programs.run(GPU, &[], &calls, "pool"), false, &["as expected", "2 faults"]),
    );

    let ordering = programs.build("xtask/programs/peers/ordering.hip", &GPUS)?;
    for (index, gpu) in GPUS.into_iter().enumerate() {
        session.record(format!("ordering on {gpu}"), programs.orderings(&ordering, index));
    }
    let mut uncached = programs.run(GPUS[0], &["--check", "--rocm"], &ordering, "uncached");
    session.record("uncached memory with --rocm", prints(&mut uncached, true, &["0 findings"]));
    let example = programs.build("examples/peers/all_reduce.hip", &[GPU])?;
    session.record("the all-reduce example", programs.example(&example));
    let sources =
        ["examples/peers/all_reduce.hip", "xtask/programs/peers/calls.hip", "xtask/programs/peers/ordering.hip"];
    session.record("clang-tidy", programs.with.tidy(&sources).map(|()| "it finds nothing"));
    Ok(())
}
