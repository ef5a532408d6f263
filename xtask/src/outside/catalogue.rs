//! The suites: their packages, their GPUs, and which of their cases are sampled.

use std::{fs, sync::Arc};

use anyhow::Result;

use super::{
    program::{Case, Program, Protocol, Setup},
    records::Records,
};

pub struct Suite {
    pub name: &'static str,
    pub packages: &'static [&'static str],
    /// Libraries that it looks for in its working folder.
    pub links: &'static [Link],
    /// Those that Debian builds it for.
    pub gpus: &'static [&'static str],
    /// What `wavetank run` is always given.
    pub flags: &'static [&'static str],
    /// The cases for each GPU, with `--full`.
    pub full_sample: usize,
    /// Other flags of `wavetank run`, under which a part of the sample runs again.
    pub variants: &'static [&'static [&'static str]],
    /// Cases that the summary counts apart.
    pub counted_group: Option<Group>,
    /// Its test programs. One that reads its cases from a file gets a seeded part of it, enough for the given count.
    programs: fn(&Setup, u64, usize) -> Result<Vec<Program>>,
    /// Whether a case is among those that are sampled.
    includes: fn(&str) -> bool,
}

pub struct Link {
    pub name: &'static str,
    pub library: &'static str,
}

pub struct Group {
    pub name: &'static str,
    /// What the names of its cases contain.
    pub marker: &'static str,
}

impl Suite {
    /// `count` cases, or all if there are fewer, in a random order. Their names contain `matching`, if that is given.
    pub fn sample(&self, setup: &Setup, seed: u64, count: usize, matching: Option<&str>) -> Result<Vec<Case>> {
        // A program that reads its cases from a file has to be given many, for enough of them to match.
        let listed = if matching.is_some() { 20 * count } else { count };
        let is_wanted = |name: &String| (self.includes)(name) && matching.is_none_or(|part| name.contains(part));
        let mut cases = Vec::new();
        for program in (self.programs)(setup, seed, listed)?.into_iter().map(Arc::new) {
            let names = program.list(setup)?.into_iter().filter(is_wanted);
            cases.extend(names.enumerate().map(|(position, name)| Case { program: program.clone(), position, name }));
        }
        fastrand::Rng::with_seed(seed).shuffle(&mut cases);
        cases.truncate(count);
        Ok(cases)
    }
}

pub const SUITES: [Suite; 7] = [ROCBLAS, ROCSOLVER, HIPBLASLT, ROCPRIM, ROCWMMA, GGML, RCCL];

const MOST_GPUS: &[&str] = &["gfx942", "gfx90a", "gfx1100", "gfx1201", "gfx1151", "gfx1200"];

pub const ROCBLAS: Suite = Suite {
    name: "outside-rocblas",
    packages: &["librocblas5", "librocblas5-tests", "librocblas5-tests-data"],
    links: &[],
    gpus: MOST_GPUS,
    flags: &[],
    full_sample: 5000,
    variants: &[&["--rocm"], &["--engine=interpreter"]],
    counted_group: Some(Group { name: "of level 3", marker: ".blas3" }),
    programs: |setup, seed, count| {
        let records = Records {
            file: "usr/share/librocblas5-tests/data/rocblas_gtest.data",
            end_of_header: b"ROCblas\0",
            categories: &["quick"],
        };
        // Some records are for other GPUs or types, and make no case.
        let data = records.sample(setup, seed, count + count / 4 + 10)?;
        Ok(vec![Program::with_data(setup.install.path("usr/libexec/rocm/librocblas5-tests/rocblas-test"), &data)])
    },
    includes: |_| true,
};

const ROCSOLVER: Suite = Suite {
    name: "outside-rocsolver",
    packages: &["librocblas5", "librocsolver0", "librocsolver0-tests"],
    programs: |setup, _, _| {
        Ok(vec![Program::google_test(setup.install.path("usr/libexec/rocm/librocsolver0-tests/rocsolver-test"))])
    },
    // The rest are its nightly tests. Debian does not ship the matrices of the sparse ones.
    includes: |name| name.starts_with("checkin_") && !name.contains("/CSRRF_"),
    ..USUAL
};

const HIPBLASLT: Suite = Suite {
    name: "outside-hipblaslt",
    packages: &["libhipblaslt1", "libhipblaslt1-tests", "libhipblaslt1-tests-data"],
    gpus: &["gfx90a", "gfx1100", "gfx1201", "gfx1151", "gfx1200"],
    programs: |setup, seed, _| {
        let records = Records {
            file: "usr/share/hipblaslt/1.1.0/test/hipblaslt_gtest.data",
            end_of_header: b"HIPblaslT\0",
            categories: &["quick", "smoke"],
        };
        // The program has 1,500 cases of its own, which should not crowd out the products.
        let data = records.sample(setup, seed, 10_000)?;
        Ok(vec![Program::with_data(setup.install.path("usr/libexec/rocm/libhipblaslt1-tests/hipblaslt-test"), &data)])
    },
    ..USUAL
};

const ROCPRIM: Suite = Suite {
    name: "outside-rocprim",
    packages: &["librocprim-tests"],
    programs: |setup, _, _| programs_in(setup, "usr/libexec/rocm/librocprim-tests", |name| name.starts_with("test_")),
    ..USUAL
};

const ROCWMMA: Suite = Suite {
    name: "outside-rocwmma",
    packages: &["librocblas5", "librocwmma-tests-validate"],
    gpus: &["gfx950", "gfx942", "gfx90a", "gfx1100", "gfx1201", "gfx1151", "gfx1200"],
    programs: |setup, _, _| programs_in(setup, "usr/libexec/rocm/librocwmma-tests", |name| name.ends_with("-validate")),
    ..USUAL
};

const GGML: Suite = Suite {
    name: "outside-ggml",
    packages: &["librocblas5", "libhipblas2", "libggml0", "libggml0-backend-hip"],
    links: &[
        // It is built against ROCm 6, whose rocBLAS the newer one can stand in for.
        Link { name: "librocblas.so.4", library: "librocblas.so.5" },
        Link { name: "libggml-hip.so", library: "ggml/backends0/libggml-hip.so" },
        Link { name: "libggml-cpu-haswell.so", library: "ggml/backends0/libggml-cpu-haswell.so" },
    ],
    gpus: &["gfx90a", "gfx1100"],
    programs: |setup, _, _| {
        let path = setup.install.path("usr/libexec/x86_64-linux-gnu/ggml/test-backend-ops");
        Ok(vec![Program { path, arguments: Vec::new(), protocol: Protocol::Ggml }])
    },
    ..USUAL
};

const RCCL: Suite = Suite {
    name: "outside-rccl",
    packages: &["librccl1", "librccl1-tests"],
    gpus: &["gfx942"],
    flags: &["--gpus=2"],
    full_sample: 20,
    programs: |setup, _, _| {
        Ok(vec![Program::google_test(setup.install.path("usr/libexec/rocm/librccl1-tests/rccl-UnitTests"))])
    },
    // The others launch nothing, or compare times.
    includes: |name| !["Standalone.", "Recorder.", "Trace"].iter().any(|group| name.contains(group)),
    ..USUAL
};

const USUAL: Suite = Suite { full_sample: 1000, variants: &[], counted_group: None, ..ROCBLAS };

fn programs_in(setup: &Setup, folder: &str, is_test: fn(&str) -> bool) -> Result<Vec<Program>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(setup.install.path(folder))? {
        let entry = entry?;
        if is_test(&entry.file_name().to_string_lossy()) {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths.into_iter().map(Program::google_test).collect())
}
