//! Results must neither depend on the calling thread's rounding and flush modes, nor change them.

/// Holds the default float environment until it is dropped.
pub(super) struct DefaultFloatEnv(u64);

impl DefaultFloatEnv {
    pub fn enter() -> Self {
        Self(swap(DEFAULT))
    }
}

impl Drop for DefaultFloatEnv {
    fn drop(&mut self) {
        swap(self.0);
    }
}

const DEFAULT: u64 = if cfg!(target_arch = "x86_64") { 0x1f80 } else { 0 };

#[cfg(target_arch = "x86_64")]
fn swap(new: u64) -> u64 {
    let mut old = 0u64;
    // SAFETY: this installs either the environment that Rust assumes or the one that the caller had.
    unsafe { std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut old, in(reg) &new, options(nostack)) };
    old
}

#[cfg(target_arch = "aarch64")]
fn swap(new: u64) -> u64 {
    let old;
    // SAFETY: this installs either the environment that Rust assumes or the one that the caller had.
    unsafe { std::arch::asm!("mrs {}, fpcr", "msr fpcr, {}", out(reg) old, in(reg) new, options(nostack)) };
    old
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
compile_error!("wavetank needs an x86-64 or AArch64 host");
