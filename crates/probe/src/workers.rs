//! Spreads work over this process's share of the machine.

use std::{
    fs,
    path::Path,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

/// The CPUs that a quota such as `150000 100000` keeps busy.
fn quota_cpus(text: &str) -> Option<usize> {
    let mut numbers = text.split_whitespace().map(|word| word.parse::<usize>().ok().filter(|&number| number > 0));
    Some(numbers.next()??.div_ceil(numbers.next()??))
}

/// The standard library's count rounds a quota down, which leaves part of it unused.
fn share() -> usize {
    let read = |path: &Path| fs::read_to_string(path).unwrap_or_default();
    let (status, groups) = (read("/proc/self/status".as_ref()), read("/proc/self/cgroup".as_ref()));
    let Some(mask) = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed:")) else { return 1 };
    let allowed = mask.chars().filter_map(|digit| digit.to_digit(16)).map(|bits| bits.count_ones() as usize).sum();
    let paths = groups.lines().filter_map(|line| line.splitn(3, ':').nth(2));
    let quotas = paths.flat_map(|path| Path::new(path.trim_start_matches('/')).ancestors()).flat_map(|group| {
        let (new, old) = (Path::new("/sys/fs/cgroup").join(group), Path::new("/sys/fs/cgroup/cpu").join(group));
        [read(&new.join("cpu.max")), read(&old.join("cpu.cfs_quota_us")) + &read(&old.join("cpu.cfs_period_us"))]
    });
    quotas.filter_map(|text| quota_cpus(&text)).fold(allowed, usize::min).max(1)
}

/// Maps `items` in parallel, keeping their order.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let worker = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        indices.map_while(|index| Some((index, work(items.get(index)?)))).collect::<Vec<_>>()
    };
    let mut results: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> = (0..share()).map(|_| scope.spawn(worker)).collect();
        threads.into_iter().flat_map(|thread| thread.join().expect("a worker does not panic")).collect()
    });
    results.sort_by_key(|result| result.0);
    results.into_iter().map(|result| result.1).collect()
}

#[test]
fn a_quota_is_rounded_up() {
    let quotas = ["150000 100000", "50000\n100000\n", "max 100000", "-1\n100000\n", ""];
    assert_eq!(quotas.map(quota_cpus), [Some(2), Some(1), None, None, None]);
}
