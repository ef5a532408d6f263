//! A device's settings, and their text in flags and the environment.

use std::{env, num::NonZeroUsize, thread, time::Duration};

use wavetank_check::Checks;
use wavetank_engine::{GpuSet, HOT, VectorLevel};
use wavetank_instrument::Request;
use wavetank_isa::Target;

use crate::{Error, physical_memory};

/// The flags of `wavetank run` that have a variable.
pub const SETTINGS: [&str; 15] = [
    "gpu",
    "gpus",
    "host",
    "verify",
    "instrument",
    "at",
    "threads",
    "memory",
    "timeout",
    "vector",
    "engine",
    "matrix",
    "check",
    "stats",
    "schedule-seed",
];
const MOST_THREADS: usize = 1024;

/// A device's settings.
#[derive(Clone, Debug)]
pub struct Config {
    /// The GPU.
    pub target: Target,
    /// How many of them the machine has, if the user has said.
    pub gpus: Option<usize>,
    /// The GPU that runs the code instead, translated.
    pub host: Option<Target>,
    /// Whether each translated launch is also run as it was built, and the two are compared.
    pub verifies: bool,
    /// The probe that is put into each module as it loads.
    pub probes: Option<Request>,
    /// The most threads that run kernels at one time.
    pub threads: NonZeroUsize,
    /// The size of device memory.
    pub memory: u64,
    /// The longest that a launch may run.
    pub timeout: Option<Duration>,
    /// The CPU instructions that the engine uses.
    pub vector: VectorLevel,
    /// How often code runs before it is compiled, if it is at all.
    pub compile_after: Option<u32>,
    /// The first value of the stack size, in bytes per work-item.
    pub stack_size: u32,
    /// Whether matrix instructions sum as the hardware does, where that is known.
    pub has_exact_sums: bool,
    /// The GPU whose sums dot products of f16 give, if not the target's. `--verify` runs the original with the host's.
    pub f16_dots_of: Option<Target>,
    /// What is checked in each launch.
    pub checks: Checks,
    /// Whether launches count what they do.
    pub stats: bool,
    /// Chooses another order for each launch's workgroups and waves.
    pub schedule_seed: Option<u64>,
}

impl Config {
    /// The defaults.
    pub fn new(target: Target) -> Self {
        Self {
            target,
            gpus: None,
            host: None,
            verifies: false,
            probes: None,
            threads: thread::available_parallelism().unwrap_or(NonZeroUsize::MIN),
            memory: physical_memory(),
            timeout: None,
            vector: VectorLevel::detect(),
            stack_size: 1024,
            compile_after: Some(HOT),
            has_exact_sums: false,
            f16_dots_of: None,
            checks: Checks::default(),
            stats: false,
            schedule_seed: None,
        }
    }

    /// The environment variable for a setting.
    pub fn variable(setting: &str) -> String {
        format!("WAVETANK_{}", setting.to_uppercase().replace('-', "_"))
    }

    /// The defaults, changed by the environment.
    pub fn from_env() -> Result<Self, Error> {
        Self::from_settings([])
    }

    /// The defaults, changed by pairs of a flag's name and its value, and otherwise by the environment.
    pub fn from_settings<'a>(flags: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self, Error> {
        let flags: Vec<_> = flags.into_iter().collect();
        let mut config = Self::new(Target::DEFAULT);
        for setting in SETTINGS {
            let variable = Self::variable(setting);
            let (source, value) = match (flags.iter().find(|(name, _)| *name == setting), env::var_os(&variable)) {
                (Some(&(_, value)), _) => (format!("--{setting} "), value.to_owned()),
                (None, Some(value)) if !value.is_empty() => (variable + "=", value.to_string_lossy().into_owned()),
                _ => continue,
            };
            config.set(setting, &value).map_err(|cause| Error::Config(format!("{source}{value}: {cause}")))?;
        }
        config.check().map(|()| config)
    }

    fn set(&mut self, setting: &str, value: &str) -> Result<(), String> {
        match setting {
            "gpu" => self.target = parse(value)?,
            "gpus" => {
                let count = value.parse().ok().filter(|count| (1..=GpuSet::MOST).contains(count));
                self.gpus = Some(count.ok_or_else(|| format!("expected a number from 1 to {}", GpuSet::MOST))?);
            }
            "host" => self.host = Some(parse(value)?),
            "verify" => self.verifies = parse_switch(value)?,
            "instrument" => self.probes = Some(Request { probe: parse(value)?, at: Vec::new() }),
            "at" => {
                self.probes.as_mut().ok_or("this needs --instrument")?.at =
                    value.split(',').map(parse).collect::<Result<_, _>>()?
            }
            "threads" => self.threads = value.parse().map_err(|_| "expected a whole number, 1 or more")?,
            "memory" => self.memory = parse_size(value).ok_or("expected a size such as 512M or 16G")?,
            "timeout" => self.timeout = Some(parse_seconds(value).ok_or("expected a positive number of seconds")?),
            "engine" => {
                self.compile_after = match value {
                    "compiler" => Some(HOT),
                    "interpreter" => None,
                    "eager" => Some(1),
                    _ => return Err("expected compiler, interpreter or eager".to_owned()),
                }
            }
            "matrix" if !matches!(value, "fast" | "exact") => return Err("expected fast or exact".to_owned()),
            "matrix" => self.has_exact_sums = value == "exact",
            "check" => self.checks = value.parse()?,
            "stats" => self.stats = parse_switch(value)?,
            "schedule-seed" => self.schedule_seed = Some(value.parse().map_err(|_| "expected a whole number")?),
            "vector" => self.vector = value.parse().map_err(|_| "expected avx512, avx2 or portable")?,
            _ => return Err("there is no such setting".to_owned()),
        }
        Ok(())
    }

    /// The host, unless that is the GPU itself.
    pub fn translates_for(&self) -> Option<Target> {
        self.host.filter(|&host| host != self.target)
    }

    /// The multiprocessors that programs are told of. A grid that they size by this must be resident on the host.
    pub fn compute_units(&self) -> u32 {
        self.target.info().compute_units.min(self.host.unwrap_or(self.target).info().compute_units)
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let pair = self.translates_for().map(|host| wavetank_translate::check_pair(self.target, host));
        if let Some(Err(error)) = pair {
            Err(Error::Config(error.to_string()))
        } else if self.verifies && pair.is_none() {
            Err(Error::Config("--verify compares a translation with its original, and so needs --host".to_owned()))
        } else if self.probes.is_some() && self.verifies {
            Err(Error::Config("--instrument does not work with --verify".to_owned()))
        } else if self.threads.get() > MOST_THREADS {
            Err(Error::Config(format!("a device has at most {MOST_THREADS} threads, not {}", self.threads)))
        } else if !self.vector.is_available() {
            Err(Error::Config(format!("this CPU cannot run the {} vector level", self.vector)))
        } else {
            Ok(())
        }
    }
}

fn parse<T: std::str::FromStr<Err: ToString>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error: T::Err| error.to_string())
}

fn parse_switch(text: &str) -> Result<bool, &'static str> {
    Ok(text.parse::<u8>().ok().filter(|&on| on <= 1).ok_or("expected 0 or 1")? == 1)
}

fn parse_seconds(text: &str) -> Option<Duration> {
    let seconds = text.strip_suffix('s').unwrap_or(text).parse().ok()?;
    Duration::try_from_secs_f64(seconds).ok().filter(|limit| !limit.is_zero())
}

/// A whole number of bytes, or of K, M, G or T, which are powers of 1024 however they are spelt.
fn parse_size(text: &str) -> Option<u64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = text[number.len()..].to_uppercase();
    let unit = unit.strip_suffix("IB").or(unit.strip_suffix('B')).unwrap_or(&unit);
    let power = ["", "K", "M", "G", "T"].iter().position(|&known| known == unit)?;
    number.trim_end().parse::<u64>().ok()?.checked_mul(1 << (10 * power))
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_have_binary_units() {
        let sizes = ["7", "2k", "3 MiB", "16GB", "1T", "1.5G", "G", "4X"].map(super::parse_size);
        assert_eq!(sizes, [Some(7), Some(2048), Some(3 << 20), Some(16 << 30), Some(1 << 40), None, None, None]);
    }
}
