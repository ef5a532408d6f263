//! The numbers of each calibrated GPU. They stand in `gpus/`, a line each: a name, a value and its source.

use std::sync::LazyLock;

use wavetank_isa::Target;

const FILES: [(&str, &str); 2] =
    [("gfx942", include_str!("../gpus/gfx942.txt")), ("gfx950", include_str!("../gpus/gfx950.txt"))];

macro_rules! parameters {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What the model knows of a GPU. Latencies are in cycles.
        #[derive(Clone, Copy, Debug, Default)]
        pub struct Parameters {
            $($(#[$doc])* pub $name: f64,)*
        }

        impl Parameters {
            /// The one with this name.
            pub fn get_mut(&mut self, name: &str) -> Option<&mut f64> {
                match name {
                    $(stringify!($name) => Some(&mut self.$name),)*
                    _ => None,
                }
            }

            #[cfg(test)]
            const NAMES: &[&str] = &[$(stringify!($name)),*];
        }
    };
}

parameters! {
    /// With the matrix cores idle.
    clock_ghz,
    /// With all of them busy, power limits make a cycle longer by this fraction.
    matrix_slowdown,
    /// What a launch takes besides its waves.
    launch_ns,
    /// The cycles from the end of a workgroup to the start of the next in its place.
    turnover,
    /// The least cycles between the starts of two waves on one unit.
    wave_start,
    /// The cycles lost when a unit first runs 64 bytes of code.
    fetch,
    /// How many L2 caches there are.
    dies,
    /// Of a unit's vector cache.
    l1_bytes,
    /// Of each L2 cache.
    l2_bytes,
    /// Of a hit in the scalar cache.
    scalar_latency,
    /// Of LDS.
    lds_latency,
    /// Of a hit in the vector cache.
    l1_latency,
    /// Of a hit in L2.
    l2_latency,
    /// Of a miss there.
    memory_latency,
    /// What the vector cache delivers.
    l1_bytes_per_cycle,
    /// What one unit can take from L2.
    l2_bytes_per_cycle,
    /// What one unit can take from beyond L2.
    far_bytes_per_cycle,
    /// What all the L2 caches can take from the fabric.
    fabric_gb_per_s,
    /// What memory sustains.
    memory_gb_per_s,
    /// What a copy to or from the host sustains.
    host_gb_per_s,
    /// The cycles for which an atomic holds a cache line.
    atomic,
    /// The median of the model's relative error, on kernels that it was not fitted to.
    median_error,
    /// The 90th percentile of that.
    high_error,
}

/// One GPU's file.
#[derive(Debug)]
pub struct Calibration {
    /// Its values.
    pub parameters: Parameters,
    /// The names of those that come from this GPU's timed kernels.
    pub fitted: Vec<&'static str>,
}

impl Calibration {
    fn parse(text: &'static str) -> Self {
        let mut calibration = Self { parameters: Parameters::default(), fitted: Vec::new() };
        for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let words: Vec<_> = line.split_whitespace().collect();
            let [name, value, ref source @ ..] = words[..] else { panic!("no value in `{line}`") };
            assert!(!source.is_empty(), "no source in `{line}`");
            *calibration.parameters.get_mut(name).expect("a parameter's name") = value.parse().expect("a number");
            if source == ["Fitted"] {
                calibration.fitted.push(name);
            }
        }
        calibration
    }

    /// That of `target`, if it has one.
    pub fn of(target: Target) -> Option<&'static Self> {
        static ALL: LazyLock<[Calibration; FILES.len()]> =
            LazyLock::new(|| FILES.map(|(_, text)| Calibration::parse(text)));
        FILES.iter().position(|&(name, _)| name == target.info().name).map(|index| &ALL[index])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_file_gives_every_parameter() {
        for (gpu, _) in FILES {
            let mut parameters = Calibration::of(gpu.parse().unwrap()).unwrap().parameters;
            for name in Parameters::NAMES {
                assert!(*parameters.get_mut(name).unwrap() > 0.0, "{gpu} lacks {name}");
            }
        }
    }
}
