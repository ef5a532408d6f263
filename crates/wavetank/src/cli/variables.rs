//! The environment variables that users can set, for `--help` and the manual.

use wavetank_device::{Config, SETTINGS};

/// Those that stand for no flag.
const OTHERS: [(&str, &str); 7] = [
    ("WAVETANK_AUTOTUNE", "What Triton's autotuner runs: once, first, model or timed [default: once]"),
    ("WAVETANK_CLANG", "The clang for hipcc, hiprtc and tinygrad"),
    ("WAVETANK_COMMAND", "The wavetank that the libraries start for compile --isolate"),
    ("WAVETANK_BARE_GPU_NAME", "If set, gcnArchName leaves out :sramecc+:xnack-"),
    ("WAVETANK_SECOND_GPU", "Under --rocm, one more GPU, of this kind"),
    ("WAVETANK_GUEST", "For the hook, the GPU that the program was built for"),
    ("WAVETANK_TRACE", "For the hook, the folder for a capture"),
];

/// Each variable, and its meaning.
pub fn all() -> impl Iterator<Item = (String, String)> {
    let for_flags = SETTINGS.into_iter().map(|flag| (Config::variable(flag), format!("As --{flag}")));
    for_flags.chain(OTHERS.map(|(name, meaning)| (name.to_owned(), meaning.to_owned())))
}

pub fn help() -> String {
    let lines: String = all().map(|(name, meaning)| format!("\n  {name:<24}{meaning}")).collect();
    format!("Environment:{lines}")
}
