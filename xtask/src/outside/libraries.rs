//! The pytest suites of libraries of Triton kernels and of tinygrad, each from a checkout that the user names.

use std::{
    collections::BTreeMap,
    env,
    fmt::Write as _,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use super::{Choice, MOST_FAILURES_SHOWN};
use crate::{
    sample::{self, Case, Outcome},
    suites::{Session, Skip},
    tools::{self, output},
    torch_env,
};

/// A small case fits in this much device memory, and takes no longer than this.
const MOST_MEMORY: &str = "256M";
const MOST_SECONDS: u32 = 20;
const FEW_CASES: usize = 20;
const FULL_SAMPLE: usize = 200;
const USUAL_GPU: &str = "gfx950";

/// What the libraries and their tests import, besides torch, Triton and transformers.
const PACKAGES: [&str; 10] = [
    "einops",
    "filecheck",
    "hypothesis",
    "pandas",
    "psutil",
    "pybind11",
    "pytest-timeout",
    "rich",
    "scikit-learn",
    "scipy",
];

pub struct Library {
    pub name: &'static str,
    /// Names the checkout.
    variable: &'static str,
    repository: &'static str,
    /// What the checkout must be at.
    commit: &'static str,
    /// For `PYTHONPATH`, within the checkout.
    sources: &'static [&'static str],
    /// pytest's, in the checkout.
    arguments: &'static [&'static str],
    /// What it runs on, unless the user chooses.
    gpu: &'static str,
    settings: &'static [(&'static str, &'static str)],
    own_faults: &'static [OwnFault],
}

/// A kind of failure that is the library's, and would be the same on a GPU with these packages.
struct OwnFault {
    /// What the name or the message of such a case contains.
    symptom: &'static str,
    cause: &'static str,
}

const TRITON: Library = Library {
    name: "outside-triton-kernels",
    variable: "WAVETANK_TEST_TRITON_SOURCE",
    repository: "triton-lang/triton-windows",
    commit: "10f6be363d24",
    sources: &["python/triton_kernels"],
    arguments: &["python/triton_kernels/tests", "--ignore-glob=*distributed*", "--ignore-glob=*roofline*"],
    gpu: USUAL_GPU,
    settings: &[],
    own_faults: &[OwnFault { symptom: "as argument `YFlexActual`", cause: "it takes a maximum with `torch.empty`" }],
};

pub const AITER: Library = Library {
    name: "outside-aiter",
    variable: "WAVETANK_TEST_AITER_SOURCE",
    repository: "ROCm/aiter",
    commit: "e4048607a535",
    sources: &[".", "aiter/jit/utils"],
    arguments: &["op_tests/triton_tests"],
    gpu: USUAL_GPU,
    // The rest of it is compiled with hipcc.
    settings: &[("AITER_TRITON_ONLY", "1")],
    own_faults: &[
        OwnFault { symptom: "module 'aiter' has no attribute", cause: "its reference needs hipcc" },
        OwnFault { symptom: "passed as argument `K_Buffer`", cause: "it reads beyond `K_Buffer`" },
        OwnFault { symptom: "passed as argument `a_scale_ptr`", cause: "it reads beyond `a_scale_ptr`" },
        OwnFault { symptom: "bitmatrix.py:133: error: 4-byte store outside", cause: "it stores beyond a view" },
        OwnFault { symptom: "fp8_mqa_logits.py:14: error: after v_mfma", cause: "LLVM leaves out a wait state" },
    ],
};

/// Each case runs a few instructions on the GPU and on tinygrad's emulator, compares the registers, and asserts some values.
const TINYGRAD: Library = Library {
    name: "outside-tinygrad-rdna3",
    variable: "WAVETANK_TEST_TINYGRAD_SOURCE",
    repository: "tinygrad/tinygrad",
    commit: "a9069c177a",
    sources: &["."],
    arguments: &["-ptinygrad_hardware", "test/amd/hw", "--ignore-glob=*cdna*", "--ignore-glob=*rdna4*"],
    gpu: "gfx1100",
    settings: &[("USE_HW", "1")],
    own_faults: &[
        OwnFault { symptom: "test_v_interp_p10_", cause: "it interpolates, which is for graphics" },
        OwnFault { symptom: "test_row_bcast15_", cause: "it has a DPP control that RDNA lacks" },
    ],
};

pub const LIBRARIES: [Library; 12] = [
    Library {
        name: "outside-fla",
        variable: "WAVETANK_TEST_FLA_SOURCE",
        repository: "fla-org/flash-linear-attention",
        commit: "bc3b101dcb71",
        sources: &["."],
        arguments: &["tests/ops", "tests/modules"],
        gpu: USUAL_GPU,
        settings: &[],
        own_faults: &[
            OwnFault { symptom: "Got tf32x3", cause: "it asks for NVIDIA's tf32x3" },
            OwnFault { symptom: "failed to translate module to LLVM IR", cause: "Triton cannot compile it" },
            OwnFault { symptom: "passed as argument `level_scales`", cause: "it reads beyond `level_scales`" },
            OwnFault { symptom: "test_attnres[L1-", cause: "it expects an exact 0, and Triton fuses a product" },
        ],
    },
    AITER,
    Library {
        name: "outside-liger",
        variable: "WAVETANK_TEST_LIGER_SOURCE",
        repository: "linkedin/Liger-Kernel",
        commit: "ead96b618e5c",
        sources: &["src", "."],
        arguments: &["test/transformers", "--ignore-glob=*monkey_patch*", "--ignore-glob=*cutile*", "-o", "addopts="],
        gpu: USUAL_GPU,
        settings: &[("USE_HUB_KERNELS", "0"), ("HF_HUB_OFFLINE", "1")],
        own_faults: &[
            OwnFault { symptom: "unexpected keyword argument 'device'", cause: "it is for an older transformers" },
            OwnFault { symptom: "passed as argument `DLOSS`", cause: "it reads beyond `DLOSS`" },
            OwnFault { symptom: "fused_moe_kernels.py:123: error: global atomic races", cause: "it lacks a barrier" },
            OwnFault { symptom: "mlp.py:375: error: LDS read races", cause: "LLVM drops a barrier's wait" },
        ],
    },
    Library {
        name: "outside-helion",
        variable: "WAVETANK_TEST_HELION_SOURCE",
        repository: "pytorch/helion",
        commit: "ef091f416a50",
        sources: &["."],
        // These start other processes, or call a language model.
        arguments: &[
            "test",
            "--ignore-glob=*dist*",
            "--ignore-glob=*llm*",
            "--ignore-glob=*autotun*",
            "--ignore-glob=*remote*",
            "--ignore-glob=*benchmark*",
        ],
        gpu: USUAL_GPU,
        settings: &[("HELION_AUTOTUNE_EFFORT", "none")],
        own_faults: &[
            OwnFault { symptom: "No module named 'jax'", cause: "it is for a TPU" },
            OwnFault { symptom: "_during_autotuning", cause: "it needs the autotuner, which the sample turns off" },
            OwnFault { symptom: "[global-race] kernel _helion_backward_kernel", cause: "it races on a carried tensor" },
        ],
    },
    Library {
        name: "outside-flaggems",
        variable: "WAVETANK_TEST_FLAGGEMS_SOURCE",
        repository: "FlagOpen/FlagGems",
        commit: "532ff438c703",
        sources: &["src"],
        arguments: &["tests", "--mode=quick", "--ref=cpu"],
        gpu: USUAL_GPU,
        settings: &[("GEMS_VENDOR", "amd")],
        own_faults: &[
            OwnFault { symptom: "object has no attribute 'element_ty'", cause: "it is for an older Triton" },
            OwnFault { symptom: "Implicit conversion of CUDA __nv_", cause: "it calls NVIDIA's maths library" },
            OwnFault { symptom: "conv3d.py:189: error: LDS read races", cause: "LLVM drops a barrier's wait" },
            OwnFault { symptom: "test_sdpa_legacy[", cause: "Triton's code for gfx950 races on LDS" },
        ],
    },
    TRITON,
    Library { name: "outside-gluon", sources: &[], arguments: &["python/test/gluon/test_lowerings.py"], ..TRITON },
    Library {
        name: "outside-triton-gfx1250",
        sources: &[],
        arguments: &["python/test/unit/language/test_core.py", "python/test/unit/language/test_tensor_descriptor.py"],
        gpu: "gfx1250",
        own_faults: &[
            OwnFault { symptom: "PassManager::run failed", cause: "Triton 3.8 cannot compile it" },
            OwnFault { symptom: "test_tensor_descriptor_padding", cause: "Triton 3.8 leaves out padding with NaN" },
            OwnFault {
                symptom: "test_scan2d[roll-bfloat16",
                cause: "Triton 3.8 takes the wrong half of a bf16 constant",
            },
        ],
        ..TRITON
    },
    Library {
        name: "outside-gluon-gfx1250",
        sources: &[],
        arguments: &[
            "third_party/amd/python/test/test_gluon_gfx1250.py",
            "third_party/amd/python/test/test_tdm_copy.py",
            "third_party/amd/python/test/test_f16_gemm_tdm.py",
            "third_party/amd/python/test/test_mxfp_gemm_tdm.py",
            "-k",
            "not test_compile",
        ],
        gpu: "gfx1250",
        own_faults: &[
            OwnFault { symptom: "test_runtime_tdm_gather_multi_cta[16-16-", cause: "it ignores its column offset" },
            OwnFault { symptom: "test_runtime_scaled_upcast_fp", cause: "Triton 3.8 picks other lanes' scales" },
        ],
        ..TRITON
    },
    TINYGRAD,
    Library {
        name: "outside-tinygrad-rdna4",
        arguments: &["-ptinygrad_hardware", "test/amd/hw/test_rdna4_permlane_var.py"],
        gpu: "gfx1201",
        ..TINYGRAD
    },
    Library {
        name: "outside-tinygrad-cdna",
        arguments: &["-ptinygrad_hardware", "test/amd/hw/test_cdna_sdwa.py", "test/amd/hw/test_cdna_vop3.py"],
        gpu: "gfx950",
        ..TINYGRAD
    },
];

/// Runs the chosen libraries side by side, each on one core.
pub fn run(session: &mut Session, chosen: &[&Library], choice: &Choice) {
    let size = choice.cases.unwrap_or(if session.full { FULL_SAMPLE } else { FEW_CASES });
    let blank = session.blank();
    let run_one = |library: &&Library| {
        let mut own = blank.clone();
        own.run_suite(library.name, |own| library.run(own, size, choice));
        own
    };
    tools::parallel(chosen, run_one).iter().for_each(|part| session.add(part));
}

impl Library {
    /// Its folder. Without one, a skip is recorded.
    pub fn checkout(&self, session: &mut Session) -> Result<Option<PathBuf>> {
        let Some(checkout) = env::var_os(self.variable).map(PathBuf::from) else {
            let advice = format!("set {} to a checkout of {} at {}", self.variable, self.repository, self.commit);
            session.skip("its sample", Skip::Missing(advice));
            return Ok(None);
        };
        let checkout = checkout.canonicalize().with_context(|| format!("{}={}", self.variable, checkout.display()))?;
        let head = output(Command::new("git").arg("-C").arg(&checkout).args(["rev-parse", "HEAD"]))?;
        ensure!(head.starts_with(self.commit), "{} is not at commit {}", checkout.display(), self.commit);
        Ok(Some(checkout))
    }

    fn run(&self, session: &mut Session, size: usize, choice: &Choice) -> Result<()> {
        let Some(checkout) = self.checkout(session)? else { return Ok(()) };
        let gpus = if choice.gpus.is_empty() { &[self.gpu.to_owned()][..] } else { &choice.gpus };
        for gpu in gpus {
            let results = tools::cache("outside/logs")?.join(format!("{}_{gpu}.tsv", self.name));
            let cases = sample::run(&mut self.pytest(&checkout, gpu, choice)?, &results, size, session.seed)?;
            session.record(gpu, self.judge(&cases, &results));
        }
        Ok(())
    }

    fn pytest(&self, checkout: &Path, gpu: &str, choice: &Choice) -> Result<Command> {
        let mut command = Command::new(choice.wavetank()?);
        command.args(["run", "--threads=1", "--gpu", gpu, "--memory", MOST_MEMORY]).args(choice.flags());
        command.arg("--suppressions").arg(super::suppressions());
        command.arg(format!("--timeout={MOST_SECONDS}")).arg("--").arg(torch_env::with_packages(&PACKAGES)?);
        command.args(["-B", "-m", "pytest", "--continue-on-collection-errors"]).args(self.arguments);
        command.arg(format!("--sample-seconds={MOST_SECONDS}")).current_dir(checkout);
        let folders = self.sources.iter().map(|folder| checkout.join(folder));
        command.env("PYTHONPATH", env::join_paths(folders.chain([tools::root().join("xtask/programs")]))?);
        command.envs([
            ("WAVETANK_AUTOTUNE", "first"),
            ("OMP_NUM_THREADS", "1"),
            ("TORCHINDUCTOR_COMPILE_THREADS", "1"),
        ]);
        command.envs(torch_env::caches()?).envs(self.settings.iter().copied());
        Ok(command)
    }

    fn judge(&self, cases: &[Case], results: &Path) -> Result<String> {
        let with = |outcome| cases.iter().filter(move |case| case.outcome == outcome);
        let [busy, idle, failed] = [Outcome::Passed, Outcome::Idle, Outcome::Failed].map(|each| with(each).count());
        let mut summary = format!("{} of {} passed, {idle} of them with no launch", busy + idle, busy + idle + failed);

        let mut by_cause = BTreeMap::<_, usize>::new();
        let mut surprises = Vec::new();
        for case in with(Outcome::Failed) {
            let line = format!("{}: {}", case.name, case.reason);
            match self.own_faults.iter().find(|fault| line.contains(fault.symptom)) {
                Some(fault) => *by_cause.entry(fault.cause).or_default() += 1,
                None => surprises.push(line),
            }
        }
        for (cause, count) in by_cause {
            write!(summary, "; {count} failed as {cause}")?;
        }
        let [large, skipped, unloaded] =
            [Outcome::Large, Outcome::Skipped, Outcome::Unloaded].map(|each| with(each).count());
        write!(
            summary,
            "; left out {large} too large, {skipped} skipped and {unloaded} files that cannot be imported"
        )?;

        let shown = surprises[..surprises.len().min(MOST_FAILURES_SHOWN)].join("\n");
        ensure!(surprises.is_empty(), "{summary}; {} unexpected, see {}\n{shown}", surprises.len(), results.display());
        ensure!(busy > 0, "{summary}");
        Ok(summary)
    }
}
