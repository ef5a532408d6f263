//! Locks, and spreading independent work over this process's share of the machine.

use std::{
    fs,
    num::NonZero,
    path::Path,
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
    thread,
};

/// Deep enough for the assembler's nesting limit, in a build without optimisation.
const STACK_BYTES: usize = 16 << 20;

/// Locks `mutex`, even if a holder has panicked. That panic is reported where it is caught, and the program that has
/// loaded us must still be able to end in good order.
pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

/// The CPUs that a control group's quota and period, such as `150000 100000`, keep busy.
fn quota_cpus(text: &str) -> Option<usize> {
    let mut numbers = text.split_whitespace().map(|word| word.parse::<NonZero<usize>>().ok());
    let quota = numbers.next()??;
    let period = numbers.next()??;
    Some(quota.get().div_ceil(period.get()))
}

/// The CPUs in the process's affinity mask.
fn allowed_cpus() -> Option<usize> {
    let status = read("/proc/self/status");
    let mask = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed:"))?;
    Some(mask.chars().filter_map(|digit| digit.to_digit(16)).map(|bits| bits.count_ones() as usize).sum())
}

/// The CPUs that this process can keep busy. The standard library's count rounds a quota down, which wastes a part.
fn usable_cpus() -> usize {
    let Some(mut cpus) = allowed_cpus() else { return thread::available_parallelism().map_or(1, NonZero::get) };
    let memberships = read("/proc/self/cgroup");
    for path in memberships.lines().filter_map(|line| line.splitn(3, ':').nth(2)) {
        for group in Path::new(path.trim_start_matches('/')).ancestors() {
            let version_2 = read(Path::new("/sys/fs/cgroup").join(group).join("cpu.max"));
            let folder = Path::new("/sys/fs/cgroup/cpu").join(group);
            let version_1 = read(folder.join("cpu.cfs_quota_us")) + &read(folder.join("cpu.cfs_period_us"));
            cpus = [version_2, version_1].iter().filter_map(|text| quota_cpus(text)).fold(cpus, usize::min);
        }
    }
    cpus.max(1)
}

/// Maps `items` on all usable CPUs, keeping their order.
pub fn parallel_map<T: Send, R: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    static CPUS: LazyLock<usize> = LazyLock::new(usable_cpus);
    let items: Vec<T> = items.into_iter().collect();
    if items.len() < 2 {
        return items.into_iter().map(work).collect();
    }
    let other_threads = items.len().min(*CPUS) - 1;
    let queue = Mutex::new(items.into_iter().enumerate());
    let take_next = || lock(&queue).next();
    let drain = || std::iter::from_fn(take_next).map(|(index, item)| (index, work(item))).collect::<Vec<_>>();
    let mut results = thread::scope(|scope| {
        // Where no thread can be started, this one does it all.
        let spawn = |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, drain).ok();
        let threads: Vec<_> = (0..other_threads).filter_map(spawn).collect();
        let mut results = drain();
        for thread in threads {
            results.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quota_is_rounded_up() {
        let quotas = ["150000 100000", "50000\n100000\n", "max 100000", "-1\n100000\n", ""];
        assert_eq!(quotas.map(quota_cpus), [Some(2), Some(1), None, None, None]);
    }

    #[test]
    fn results_keep_the_order_of_their_items() {
        for count in [0, 1, 2, 1000] {
            assert!(parallel_map(0..count, |number| number * 3).into_iter().eq((0..count).map(|number| number * 3)));
        }
    }
}
