//! `wavetank hipcc` on a machine with no ROCm and no clang, and programs that need full headers.

use std::{env, path::Path};

use anyhow::{Result, ensure};

use super::{Session, Skip, newcomer::Newcomer, rocm::prints};
use crate::{
    rocm::Rocm,
    tools::{self, output},
    torch_env,
};

/// What `features.hip` computes, worked out from its source. 4096 is the granularity of virtual memory.
const FEATURES: &str = "the constructor left 21, as it should\na format in memory: 0.25\nheap: 32256\npool: 2016\n\
                        the pool used 256 bytes\ngraph: 6240\nmappings: 2619904\nacross two blocks: 1023 1024\n\
                        after a value: 8416\n";
const COMPILED: &str = "_Z4stepILi5EEvPi: 640\na broken program: HIPRTC_ERROR_COMPILATION\nits log names the line: 1\n\
                        linked: 192\n";

/// A mode of `features.hip`, the flags of its run, and what the report must say.
const BUGS: [(&str, &str, &[&str]); 11] = [
    ("heap-overrun", "", &["0 bytes past the end of the 4-byte heap block", "in take"]),
    ("heap-stale", "", &["8-byte heap block", "which has been freed"]),
    ("heap-freed-twice", "", &["malloc did not return it, or it has been freed already"]),
    ("pool-overrun", "", &["0 bytes past the end of the 256-byte device buffer"]),
    ("pool-stale", "", &["which has been freed"]),
    ("pool-unordered-free", "--check", &["add_up", "free"]),
    ("graph-stale", "", &["which has been freed"]),
    ("mapping-overrun", "", &["past the end of the 4096-byte mapped range"]),
    ("mapping-read-only", "", &["writes to read-only memory"]),
    ("mapping-stale", "", &["mapped range", "which has been freed"]),
    ("value-never-comes", "--timeout=1", &["hipStreamWaitValue", "is still 0x6"]),
];

impl Newcomer {
    fn prints_exactly(&self, script: &str, expected: &str) -> Result<String> {
        let text = output(&mut self.shell(script))?;
        ensure!(text == expected, "it printed\n{text}");
        Ok(format!("{} lines, as expected", text.lines().count()))
    }

    fn first_steps(&self, session: &mut Session) -> Result<()> {
        let mut without_tools = self.shell("wavetank hipcc saxpy.hip");
        without_tools.env("XDG_CACHE_HOME", self.work.path());
        session.record("with nothing installed", prints(&mut without_tools, false, &["run `wavetank setup-hip`"]));
        session.record("compile, on source", prints(&mut self.shell("wavetank compile saxpy.hip"), false, &["hipcc"]));
        output(&mut self.shell("wavetank setup-hip"))?;
        session.record("doctor", prints(&mut self.shell("wavetank doctor"), true, &["a kernel was built and ran"]));
        let native =
            "wavetank run --gpu gfx1201 -- sh -c 'hipcc --offload-arch=native saxpy.hip -o native && ./native'";
        session.record("hipcc in a run", prints(&mut self.shell(native), true, &["1000 of 1000", "gfx1201"]));
        let stripped = "mkdir headers; ln -s $XDG_CACHE_HOME/wavetank/sdk/rocm/[ai]* headers; ROCM_PATH=headers \
                        wavetank hipcc saxpy.hip -o by-path; wavetank run ./by-path";
        let mut with_clang = self.shell(stripped);
        let path = [self.programs.clone()]
            .into_iter()
            .chain(env::split_paths(&env::var_os("PATH").unwrap_or_default()))
            .collect::<Vec<_>>();
        with_clang.env("PATH", env::join_paths(path)?);
        session.record("ROCM_PATH with no compiler", prints(&mut with_clang, true, &["1000 of 1000"]));
        Ok(())
    }

    fn features(&self, session: &mut Session) -> Result<()> {
        self.copy("xtask/programs/features.hip")?;
        let build =
            "wavetank hipcc -w -fgpu-allow-device-init -mprintf-kind=buffered features.hip -lhiprtc -o features";
        output(&mut self.shell(build))?;
        // A translation runs the device library's own allocator.
        for flags in ["", "--check", "--host gfx942"] {
            let ran = self.prints_exactly(&format!("wavetank run {flags} -- ./features"), FEATURES);
            session.record(format!("heap, pools, mappings and waits {flags}"), ran);
        }
        session.record("hiprtc", self.prints_exactly("wavetank run -- ./features hiprtc", COMPILED));
        for (bug, flags, report) in BUGS {
            let script = format!("wavetank run {flags} -- ./features {bug}");
            session.record(bug, prints(&mut self.shell(&script), false, report));
        }
        match Rocm::seven() {
            Ok(rocm) => {
                // Its host code crashes on a constructor, and on buffered printf with a format that is no constant. With
                // its four queues, the two streams around the wait would share one, and so never end.
                let script = format!(
                    "wavetank hipcc -w -DFOR_AMDS_HIP features.hip -lhiprtc -o for-amd
                     rtc=$(dirname $(wavetank run --quiet printenv TRITON_LIBHIP_PATH))/../rtc
                     GPU_MAX_HW_QUEUES=8 wavetank run --rocm --timeout=60 -- \
                     {0}/ld-linux-x86-64.so.2 --library-path {0}:$rtc ./for-amd",
                    rocm.libraries.display()
                );
                session.record("the same on AMD's HIP", self.prints_exactly(&script, FEATURES));
            }
            Err(error) => session.skip("the same on AMD's HIP", Skip::Missing(format!("{error:#}"))),
        }
        Ok(())
    }

    fn own_runtimes(&self, session: &mut Session) -> Result<()> {
        let libraries = Rocm::six()?.libraries;
        let folder = libraries.display();
        let linked = format!(
            "wavetank hipcc --offload-arch=gfx942 -c saxpy.hip; g++ saxpy.o {folder}/libamdhip64.so.6 -o own \
             -Wl,--disable-new-dtags,-rpath,{folder},--allow-shlib-undefined; readelf -d own; wavetank run --gpu gfx942 ./own"
        );
        let parts = ["(RPATH)", "libamdhip64.so.6", "1000 of 1000", "1 launch"];
        session.record("a DT_RPATH that leads to AMD's library", prints(&mut self.shell(&linked), true, &parts));
        let open = |library: &str, then: &str| {
            self.shell(&format!(
                "wavetank run python3 -c \"import ctypes as c; l = c.CDLL('{folder}/{library}'); {then}\""
            ))
        };
        let ask = "n = c.create_string_buffer(99); l.hipDeviceGetName(n, 99, 0); print(n.value)";
        session.record("the same by its path", prints(&mut open("libamdhip64.so.6", ask), true, &["by wavetank"]));
        session.record("HSA with no --rocm", prints(&mut open("libhsa-runtime64.so.1", ""), true, &["with --rocm"]));
        Ok(())
    }

    fn torch_extension(&self) -> Result<String> {
        self.copy("xtask/programs/extension.py")?;
        let python = torch_env::with_packages(&["ninja"])?;
        let script =
            format!("PATH={}:$PATH wavetank run --check -- python extension.py", python.with_file_name("").display());
        prints(self.shell(&script).env("TORCH_EXTENSIONS_DIR", self.work.path()), true, &["True", "1 launch"])
    }
}

/// Does the downloads of `wavetank setup-hip`.
pub fn set_up(wavetank: &Path) -> Result<()> {
    output(&mut Newcomer::new(wavetank)?.shell("wavetank setup-hip")).map(drop)
}

pub fn run(session: &mut Session) -> Result<()> {
    tools::require_llvm()?;
    let newcomer = Newcomer::new(&tools::wavetank()?)?;
    newcomer.copy("examples/hip/saxpy.hip")?;
    newcomer.first_steps(session)?;
    newcomer.features(session)?;
    newcomer.own_runtimes(session)?;
    if session.full {
        session.record("torch's load_inline", newcomer.torch_extension());
    }
    Ok(())
}
