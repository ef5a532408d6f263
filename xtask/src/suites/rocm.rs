//! AMD's own runtimes on the emulated driver, with and without the HSA hook.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{Session, Skip, hip::Tools};
use crate::{
    corpus,
    rocm::Rocm,
    tools::{self, output},
};

const ROCM_6_GPUS: [&str; 4] = ["gfx942", "gfx90a", "gfx1100", "gfx1201"];
/// In flags, this joins a guest to the GPU on which the hook shows it.
const HOOKED: &str = " on ";
const ON_MI300: &str = "gfx950 on gfx942";
/// In KiB, over the second half of a long run. HIP's own pools can still be filling, by up to 6 MiB.
const MOST_GROWTH: i64 = 8192;

/// One ROCm, and the programs that are linked against it.
struct Stack<'a> {
    with: &'a Tools,
    rocm: Rocm,
    program: PathBuf,
    queues: PathBuf,
    hook: String,
    scratch: PathBuf,
}

/// Fails unless the command succeeds or fails as expected, and prints all of `parts`.
pub(super) fn prints(command: &mut Command, succeeds: bool, parts: &[&str]) -> Result<String> {
    let result = command.output()?;
    let text = String::from_utf8_lossy(&[result.stdout, result.stderr].concat()).into_owned();
    let is_right = result.status.success() == succeeds && parts.iter().all(|part| text.contains(part));
    ensure!(is_right, "{command:?} ended with {}\n{text}", result.status);
    Ok(format!("{parts:?}"))
}

fn growth(command: &mut Command) -> Result<String> {
    let grown: i64 = output(command)?.trim().parse()?;
    ensure!(grown < MOST_GROWTH, "its memory grew by {grown} KiB");
    Ok(format!("no store lost, and {grown} KiB of growth in the second half"))
}

impl<'a> Stack<'a> {
    fn new(with: &'a Tools, rocm: Rocm, object: &Path, major: &str) -> Result<Self> {
        let program =
            with.link(object, &format!("rocm{major}"), Some(&rocm.libraries.join(format!("libamdhip64.so.{major}"))))?;
        let scratch = tools::cache("rocm/programs")?;
        let hook = output(Command::new(&with.wavetank).arg("hook"))?.trim().to_owned();
        Ok(Self { with, rocm, program, hook, queues: scratch.join("queues"), scratch })
    }

    fn build(&self, name: &str, libraries: &[&str]) -> Result<PathBuf> {
        let mut clang = Command::new("clang++-22");
        let program = self.scratch.join(name);
        clang.args(["-std=c++20", "-O1", "-isystem"]).arg(self.with.sdk.join("include"));
        clang.arg(tools::root().join(format!("xtask/programs/{name}.cpp"))).arg("-Wl,--allow-shlib-undefined");
        output(clang.args(libraries.iter().map(|library| self.rocm.libraries.join(library))).arg("-o").arg(&program))?;
        Ok(program)
    }

    fn run(&self, flags: &str, program: impl AsRef<Path>) -> Command {
        // A queue that stalls would otherwise hang the suite.
        let mut command = Command::new("timeout");
        let (guest, flags) = match flags.split_once(HOOKED) {
            Some((guest, rest)) => (Some(guest), format!("--gpu={rest}")),
            None => (None, flags.to_owned()),
        };
        command.args(["--signal=KILL", "300"]).arg(&self.with.wavetank).args(["run", "--rocm"]).args(flags.split(' '));
        command.arg("--");
        if let Some(guest) = guest {
            command.arg(&self.with.wavetank).args(["hook", "--guest", guest, "--"]);
        }
        command.arg(self.rocm.launcher()).arg(program.as_ref()).current_dir(&self.scratch);
        command
    }

    /// `fixtures/kernels.hip` as a bare code object.
    fn kernels(&self, gpu: &str) -> Result<PathBuf> {
        let bundle = fs::read(tools::root().join("fixtures/kernels.hipfb"))?;
        let path = self.scratch.join(format!("{gpu}.hsaco"));
        fs::write(&path, wavetank_object::select(&bundle, gpu.parse()?)?)?;
        Ok(path)
    }

    fn hsa(&self, flags: &str, gpu: &str, mode: &str) -> Result<Command> {
        let mut command = self.run(flags, &self.queues);
        command.arg(mode).arg(self.kernels(gpu)?);
        Ok(command)
    }

    fn basics(&self, session: &mut Session, flags: &str, gpu: &str) -> Result<()> {
        let lds = if gpu == "gfx950" { 160 } else { 64 };
        let expected = format!("{gpu}\nlane 0 has 28\nlane 1 has 34\n{lds} KiB of LDS\n");
        let mut checked = format!("{flags} --check");
        // ROCm 6 builds its own kernels with an LLVM that does not yet wait for gfx12's SGPR hazards.
        if gpu == "gfx1201" && self.rocm.version.starts_with("6.") {
            let found = ["sgpr-rewritten-by-salu", "[hazard] in `__amd_rocclr_fillBufferAligned`"];
            session.record(
                "the runtime's own hazards",
                prints(self.run(&checked, &self.program).arg("basics"), false, &found),
            );
            fs::write(self.scratch.join("runtime.txt"), "hazard __amd_rocclr_*\n")?;
            checked += " --suppressions=runtime.txt";
        }
        for flags in [flags.to_owned(), checked] {
            session.record(
                format!("HIP program, {flags}"),
                prints(self.run(&flags, &self.program).arg("basics"), true, &[&expected]),
            );
        }
        let corpus = corpus::cases()?;
        let cases = output(self.run(flags, tools::python(&["numpy"])?).arg(corpus::runner()).arg(&corpus));
        session
            .record(format!("corpus, {flags}"), cases.map(|text| text.lines().last().unwrap_or_default().to_owned()));
        Ok(())
    }

    /// The tests that mean the same on the bare driver and under the hook.
    fn endurance(&self, session: &mut Session, flags: &str, gpu: &str) -> Result<()> {
        let queues = if session.full { "1000" } else { "100" };
        let launches = "100000";
        session.record(
            format!("8 threads, {queues} queues each, {flags}"),
            growth(self.hsa(flags, gpu, "stress")?.arg(queues)),
        );
        session.record(
            format!("{launches} launches, {flags}"),
            growth(self.run(flags, &self.program).args(["launches", launches])),
        );
        session.record(
            format!("shutting down and starting again, {flags}"),
            prints(&mut self.hsa(flags, gpu, "reload")?, true, &[gpu]),
        );
        session.record(
            format!("a child process, {flags}"),
            prints(self.hsa(flags, gpu, "fork")?.arg(self.rocm.launcher()), true, &["0 faults"]),
        );
        let refusal =
            prints(self.hsa(flags, gpu, "invalid")?.arg("999999"), false, &["kernel `count_groups`", "999999"]);
        session.record(format!("a launch that cannot be made, {flags}"), refusal);
        let mut two = self.hsa(flags, gpu, "two")?;
        two.arg(self.kernels("gfx90a")?).env("WAVETANK_SECOND_GPU", "gfx90a");
        session.record(format!("beside a second GPU, {flags}"), prints(&mut two, true, &[&format!("{gpu} gfx90a")]));
        Ok(())
    }

    fn faults(&self, session: &mut Session, flags: &str) {
        let run = |arguments: &[&str], succeeds, parts: &[&str]| {
            prints(self.run(flags, &self.program).args(arguments), succeeds, parts)
        };
        let report =
            ["memory fault in kernel `poke(int*, long)` at ", "0 bytes past the end of the 400-byte device buffer"];
        session.record("an overrun within the page", run(&["poke", "100"], false, &report));
        let file = self.scratch.join("padding.suppressions");
        let lifted = fs::write(&file, "page-padding *").map_err(Into::into).and_then(|()| {
            let flags = format!("{flags} --suppressions=padding.suppressions");
            prints(self.run(&flags, &self.program).args(["poke", "100"]), true, &["0 faults"])
        });
        session.record("the same, with its suppression", lifted);
        session.record("an offset that wraps", run(&["poke", "1073741824"], false, &["memory fault"]));
        session.record("a use after free", run(&["stale"], false, &["which has been freed"]));
        session.record("a trap", run(&["trap"], false, &["trap in kernel `trap()`"]));
        // The run's summary shows that the program did not hang.
        let report = ["stack overflow in kernel `overflow(int*, long)`", "1 fault"];
        session.record("a stack overflow", run(&["overflow", "1000"], false, &report));
    }

    /// Whether the one `scale` reads what the other writes in order, by the graph in the folder `trace`.
    fn scales(&self, is_ordered: bool, is_conservative: bool) -> Result<String> {
        let graph: Value = serde_json::from_slice(&fs::read(self.scratch.join("trace/deps.json"))?)?;
        let task = |edge: &Value, end: &str| &graph["tasks"][edge[end].as_u64().unwrap_or_default() as usize];
        let is_scale = |edge: &Value, end| task(edge, end)["name"] == "scale(int*, int const*, int)";
        let mut edges = graph["edges"].as_array().into_iter().flatten();
        let edge = edges
            .find(|edge| edge["kind"] == "raw" && is_scale(edge, "pred") && is_scale(edge, "succ"))
            .context("no edge joins them")?;
        let has_queues =
            graph["processes"][0]["lanes"] == "queues" && task(edge, "pred")["stream"] != task(edge, "succ")["stream"];
        ensure!(
            has_queues && edge["ordered"] == is_ordered && (edge["conservative"] == true) == is_conservative,
            "{edge}"
        );
        Ok(format!("ordered is {is_ordered}, and conservative is {is_conservative}"))
    }

    fn traces(&self, session: &mut Session, flags: &str) -> Result<()> {
        for (has_event, argument) in [(true, "1"), (false, "0")] {
            let ran = prints(
                self.run(&format!("{flags} --trace=trace"), &self.program).args(["streams", argument]),
                has_event,
                &[],
            );
            session.record(
                format!("the driver's trace, event: {has_event}"),
                ran.and_then(|_| self.scales(has_event, false)),
            );
            fs::remove_dir_all(self.scratch.join("trace"))?;
            let mut hooked = self.run(flags, &self.program);
            hooked.args(["streams", argument]).env("HSA_TOOLS_LIB", &self.hook).env("WAVETANK_TRACE", "trace");
            let replayed = output(&mut hooked)
                .and_then(|_| output(Command::new(&self.with.wavetank).arg("replay").arg(self.scratch.join("trace"))));
            session.record(
                format!("the hook's trace, event: {has_event}"),
                replayed.and_then(|_| self.scales(has_event, true)),
            );
        }
        Ok(())
    }

    /// Fails unless `program` prints the same on AMD's HIP and on ours.
    fn compare(&self, program: &Path, gpu: &str, arguments: &[PathBuf]) -> Result<String> {
        let theirs = output(self.run(&format!("--gpu={gpu}"), program).args(arguments))?;
        let ours = output(self.with.run(gpu, program).args(arguments))?;
        let differing = theirs.lines().zip(ours.lines()).filter(|(theirs, ours)| theirs != ours);
        let differences: String = differing.map(|(theirs, ours)| format!("\nAMD's {theirs}\n ours {ours}")).collect();
        ensure!(theirs == ours, "they differ:{differences}");
        Ok(format!("{} lines are the same on both", ours.lines().count()))
    }

    /// A code object for gfx950 in each mode that one can ask for.
    fn objects_for_modes(&self) -> Result<Vec<PathBuf>> {
        let build = |mode| {
            let object = self.scratch.join(format!("{mode}.hsaco"));
            let mut clang = Command::new("clang-22");
            clang.args(["-x", "hip", "--offload-device-only", "--no-gpu-bundle-output", "-nogpuinc", "-nogpulib"]);
            clang.arg(format!("--offload-arch=gfx950:{mode}")).arg(tools::root().join("fixtures/small.hip"));
            output(clang.arg("-o").arg(&object)).map(|_| object)
        };
        ["xnack+", "xnack-", "sramecc+", "sramecc-"].into_iter().map(build).collect()
    }

    /// AMD's HIP is the oracle for ours. Only some answers depend on the GPU, and those are also asked of `gpus`.
    fn same_as_ours(&self, session: &mut Session, gpus: &[&str]) -> Result<()> {
        let build = |name: &str, gpus: &[&str]| {
            self.with.link(&self.with.compile(&format!("{name}.hip"), name, gpus, &[])?, name, None)
        };
        session.record("return codes", self.compare(&build("codes", &["gfx950"])?, "gfx950", &[]));
        session.record("calls during a capture", self.compare(&build("captures", &["gfx950"])?, "gfx950", &[]));
        let gpus = [gpus, &["gfx950"]].concat();
        let answers = build("answers", &gpus)?;
        let objects = self.objects_for_modes()?;
        for gpu in gpus {
            session.record(format!("limits and texts on {gpu}"), self.compare(&answers, gpu, &objects));
        }
        Ok(())
    }

    fn sgemm(&self) -> Result<String> {
        let kernels = self.rocm.rocblas()?;
        let program = self.build("sgemm", &["librocblas.so.5", "libamdhip64.so.7"])?;
        Ok(output(self.run("--gpu=gfx942", program).env("ROCBLAS_TENSILE_LIBPATH", kernels))?.trim().to_owned())
    }
}

pub fn run(session: &mut Session) -> Result<()> {
    let with = Tools::install()?;
    let gpus = [&ROCM_6_GPUS[..1], &session.sample(ROCM_6_GPUS[1..].to_vec(), 1)].concat();
    let object = with.compile("rocm.hip", "rocm", &[&gpus[..], &["gfx950"]].concat(), &["-gline-tables-only"])?;

    let six = Stack::new(&with, Rocm::six()?, &object, "6")?;
    println!("        ROCm {}", six.rocm.version);
    six.build("queues", &["libhsa-runtime64.so.1"])?;
    gpus.iter().try_for_each(|gpu| six.basics(session, &format!("--gpu={gpu}"), gpu))?;
    six.endurance(session, "--gpu=gfx942", "gfx942")?;
    six.faults(session, "--gpu=gfx942");
    six.traces(session, "--gpu=gfx942")?;
    session.record(
        "an unknown call",
        prints(&mut six.hsa("--gpu=gfx942", "gfx942", "unknown")?, true, &["KFD call 0x22 (CRIU_OP) is not supported"]),
    );

    let on_rdna = prints(six.run("gfx942 on gfx1201", &six.program).args(["streams", "1"]), true, &["lane 1 has 34"]);
    session.record("the hook on RDNA", on_rdna);

    // Debian experimental moves, and is not always installable.
    let seven = match Rocm::seven() {
        Ok(rocm) => Stack::new(&with, rocm, &object, "7")?,
        Err(error) => {
            session.skip("ROCm 7: gfx950, rocminfo, translation and return codes", Skip::Missing(format!("{error:#}")));
            return Ok(());
        }
    };
    println!("        ROCm {}", seven.rocm.version);
    let rocminfo = seven.rocm.folder.join("root/usr/bin/rocminfo");
    for gpu in ROCM_6_GPUS.into_iter().chain(["gfx950"]) {
        session.record(
            format!("rocminfo on {gpu}"),
            prints(&mut seven.run(&format!("--gpu={gpu}"), &rocminfo), true, &[&format!("amdhsa--{gpu}"), "Done"]),
        );
    }
    seven.basics(session, "--gpu=gfx950", "gfx950")?;
    seven.faults(session, "--gpu=gfx950");
    seven.same_as_ours(session, &gpus)?;
    seven.basics(session, ON_MI300, "gfx950")?;
    session.record(
        "the guest's occupancy with 96 KiB of LDS",
        prints(seven.run(ON_MI300, &seven.program).args(["occupancy", "98304"]), true, &["occupancy 1"]),
    );
    seven.endurance(session, ON_MI300, "gfx950")?;
    session.record(
        "virtual LDS with no signals",
        growth(seven.hsa(ON_MI300, "gfx950", "reclaim")?.arg(if session.full { "100000" } else { "20000" })),
    );
    session.record(
        "cooperative queues, hooked",
        prints(&mut seven.hsa(ON_MI300, "gfx950", "cooperative")?, true, &["done"]),
    );
    for flags in [ON_MI300, "gfx950 on gfx1201"] {
        let cooperation = prints(seven.run(flags, &seven.program).arg("cooperate"), true, &["all arrived"]);
        session.record(format!("the largest cooperative grid, {flags}"), cooperation);
    }
    session.record("a hook that never loads", prints(&mut seven.run(ON_MI300, "true"), false, &["never loaded"]));
    if session.full {
        session.record("rocBLAS's sgemm", seven.sgemm());
    }
    Ok(())
}
