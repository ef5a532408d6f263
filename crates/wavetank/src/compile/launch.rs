//! A launch that is described in a file, and the passes that run it on the emulator.

use std::{
    fmt::Write,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use serde::Deserialize;
use wavetank_backend::{
    Error, Result,
    driver::{self, Group, Job, Outputs, Pass},
};
use wavetank_isa::Target;

use crate::{Device, Finding};

const VERSION: u32 = 1;
const MOST_BYTES: usize = 1 << 32;

/// A kernel's argument: the first four are buffers.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Argument {
    Zeros(usize),
    RandomBytes(usize),
    RandomF32(usize),
    File(PathBuf),
    U32(u32),
    I32(i32),
    U64(u64),
    F32(f32),
    F64(f64),
    Bytes(Vec<u8>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Description {
    version: u32,
    kernel: String,
    grid: Vec<u32>,
    block: Vec<u32>,
    #[serde(default)]
    dynamic_lds: u32,
    timeout_seconds: Option<u32>,
    args: Vec<Argument>,
}

impl Description {
    pub fn read(path: &Path) -> Result<Self> {
        let refuse = |problem: &dyn std::fmt::Display| Error::new(format_args!("{}: {problem}", path.display()));
        let text = wavetank_system::read_whole(path).map_err(|error| refuse(&error))?;
        let text = String::from_utf8(text).map_err(|_| refuse(&"this is not UTF-8 text; save it as that"))?;
        let mut description: Self =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| refuse(&error))?;
        if description.version != VERSION {
            return Err(refuse(&format_args!("this is version {}, and not {VERSION}", description.version)));
        } else if description.grid.len().max(description.block.len()) > 3 {
            return Err(refuse(&"a grid or a block has at most three sizes"));
        }
        for argument in &mut description.args {
            match argument {
                Argument::File(file) => *file = path.parent().unwrap_or(path).join(&file),
                Argument::Zeros(count) | Argument::RandomBytes(count) | Argument::RandomF32(count)
                    if *count > MOST_BYTES / 4 =>
                {
                    return Err(refuse(&format_args!("a buffer can have at most {} elements", MOST_BYTES / 4)));
                }
                _ => {}
            }
        }
        Ok(description)
    }

    /// Runs the launch on one thread, so that it repeats bit for bit.
    pub fn run(&self, target: Target, object: &[u8], checks: bool) -> Result<(Outputs, Vec<Finding>)> {
        let timeout = Duration::from_secs(self.timeout_seconds.unwrap_or(60).into());
        let builder = Device::builder(crate::Gpu::of(target)).threads(NonZeroUsize::MIN).timeout(timeout);
        let device = if checks { builder.check() } else { builder }.build().map_err(Error::new)?;
        let kernel = device.load(object).and_then(|module| module.kernel(&self.kernel)).map_err(Error::new)?;
        let sizes = |given: &[u32]| std::array::from_fn(|axis| given.get(axis).copied().unwrap_or(1));
        let mut launch = kernel.launch(sizes(&self.grid), sizes(&self.block)).dynamic_lds(self.dynamic_lds);
        let mut buffers = Vec::new();
        for (index, argument) in self.args.iter().enumerate() {
            let mut random = fastrand::Rng::with_seed(index as u64);
            let (is_buffer, mut bytes) = match argument {
                Argument::Zeros(count) => (true, vec![0; *count]),
                Argument::RandomBytes(count) => (true, (0..*count).map(|_| random.u8(..)).collect()),
                Argument::RandomF32(count) => {
                    (true, (0..*count).flat_map(|_| (2.0 * random.f32() - 1.0).to_le_bytes()).collect())
                }
                Argument::File(path) => (
                    true,
                    wavetank_system::read_whole(path)
                        .map_err(|error| Error::new(format_args!("cannot read {}: {error}", path.display())))?,
                ),
                Argument::U32(value) => (false, value.to_le_bytes().to_vec()),
                Argument::I32(value) => (false, value.to_le_bytes().to_vec()),
                Argument::U64(value) => (false, value.to_le_bytes().to_vec()),
                Argument::F32(value) => (false, value.to_le_bytes().to_vec()),
                Argument::F64(value) => (false, value.to_le_bytes().to_vec()),
                Argument::Bytes(bytes) => (false, bytes.clone()),
            };
            if is_buffer {
                let buffer = device.upload(&bytes).map_err(Error::new)?;
                bytes = buffer.address().to_le_bytes().to_vec();
                buffers.push((format!("argument {index}"), buffer));
            }
            launch = launch.bytes(bytes);
        }
        launch.run().map_err(Error::new)?;
        Ok((buffers.into_iter().map(|(name, buffer)| (name, buffer.to_vec())).collect(), device.take_findings()))
    }
}

/// The passes that the back end cannot have, since it does not depend on the emulator.
pub(super) fn passes(description: Option<&Arc<Description>>) -> [Pass; 2] {
    let runner = |name: &'static str, checks| {
        let description = description.cloned();
        move |job: &Job<'_>| {
            let description =
                description.as_ref().ok_or_else(|| Error::new(format_args!("the pass {name} needs --launch")))?;
            description.run(job.module.target, &driver::finish(job, false)?, checks).map_err(|error| error.within(name))
        }
    };
    let simulate = runner("simulate", false);
    let check = runner("race-check", true);
    [
        Pass::checking(
            "simulate",
            Group::Analysis,
            "Run the launch on the emulator, and print how each buffer starts",
            move |job| {
                let (outputs, _) = simulate(job)?;
                for (name, bytes) in outputs {
                    let words: String = bytes
                        .as_chunks()
                        .0
                        .iter()
                        .take(8)
                        .map(|word| format!(" {:08x}", u32::from_le_bytes(*word)))
                        .collect();
                    let _ = writeln!(job.log, "{name}: {} bytes:{words}", bytes.len());
                }
                Ok(())
            },
        ),
        Pass::checking(
            "race-check",
            Group::Analysis,
            "Run the launch with every check of `wavetank run --check`, and fail on a finding",
            move |job| {
                let (_, findings) = check(job)?;
                Error::unless_empty(findings.iter().flat_map(|finding| Error::new(finding).0).collect())
            },
        ),
    ]
}
