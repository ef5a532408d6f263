//! The HIP library: streams, events, and what a program may do while a kernel runs.

use std::{
    sync::atomic::{AtomicU32, Ordering::SeqCst},
    thread,
    time::Duration,
};

use crate::{
    assert_mentions,
    guest::{Kernels, Word, code, download, flag, get, guest, non_blocking_stream, ok, upload, wait_until},
};

#[test]
fn one_thread_serves_a_kernel_that_spins_on_another_stream() {
    guest("--threads 1", || {
        let kernels = Kernels::load();
        let [first, second] = [(); 2].map(|()| get!(hipStreamCreate()));
        let (release, out) = kernels.start_spinning(first);
        kernels.launch("release", second, &[release.word(), 41]);
        ok!(hipStreamSynchronize(first));
        assert_eq!(out.load(SeqCst), 42);
    })
    .exits_with(0);
}

#[test]
fn events_order_streams() {
    guest("", || {
        let kernels = Kernels::load();
        let [first, second] = [(); 2].map(|()| non_blocking_stream());
        let [start, stop] = [(); 2].map(|()| get!(hipEventCreate()));
        let copy = flag();
        ok!(hipEventRecord(start, first));
        let (release, out) = kernels.start_spinning(first);
        ok!(hipEventRecord(stop, first));
        ok!(hipStreamWaitEvent(second, stop, 0));
        ok!(hipMemcpyAsync(copy, out, 4, 4, second));
        thread::sleep(Duration::from_millis(20));
        let mut elapsed = 0f32;
        let early = [code!(hipEventQuery(stop)), code!(hipStreamQuery(second))];
        assert_eq!((early, code!(hipEventElapsedTime(&mut elapsed, start, stop))), ([600; 2], 600));
        assert_eq!([code!(hipStreamQuery(0)), code!(hipGetLastError())], [0; 2]);

        release.store(8, SeqCst);
        ok!(hipStreamDestroy(first));
        ok!(hipStreamSynchronize(second));
        ok!(hipEventElapsedTime(&mut elapsed, start, stop));
        assert!(copy.load(SeqCst) == 9 && elapsed >= 20.0);
    })
    .exits_with(0);
}

#[test]
fn the_null_stream_waits_for_blocking_streams_and_host_functions_keep_their_place() {
    extern "C" fn double(word: &AtomicU32) {
        thread::sleep(Duration::from_millis(20));
        word.store(2 * word.load(SeqCst), SeqCst);
    }
    guest("", || {
        let kernels = Kernels::load();
        let stream = get!(hipStreamCreate());
        let (release, out) = kernels.start_spinning(stream);
        ok!(hipLaunchHostFunc(0, double as *const () as u64, out));
        kernels.launch("add", stream, &[out.word(); 3]);
        assert_eq!(code!(hipStreamQuery(0)), 600);
        release.store(4, SeqCst);
        assert_eq!(download(out.word()), [20]);
    })
    .exits_with(0);
}

#[test]
fn a_fault_reaches_the_streams_that_depend_on_it_and_no_others() {
    guest("", || {
        let kernels = Kernels::load();
        let [faulty, later, apart] = [(); 3].map(|()| non_blocking_stream());
        let event = get!(hipEventCreate());
        kernels.launch("trap", faulty, &[]);
        ok!(hipEventRecord(event, faulty));
        ok!(hipStreamWaitEvent(later, event, 0));
        ok!(hipFree(upload(&[0])));
        kernels.launch("empty", apart, &[]);
        assert_eq!([apart, later, faulty].map(|stream| code!(hipStreamSynchronize(stream))), [0, 719, 0]);
    })
    .exits_with(1);
}

#[test]
fn a_running_kernel_reaches_memory_that_was_allocated_after_its_launch() {
    guest("", || {
        let kernels = Kernels::load();
        let state = flag();
        let mailbox = get!(hipHostMalloc(8, 0));
        kernels.launch("follow", non_blocking_stream(), &[state.word(), mailbox]);
        wait_until(state, 1);
        let late = upload(&[0]);
        ok!(hipMemcpy(mailbox, &late, 8, 0));
        state.store(2, SeqCst);
        ok!(hipDeviceSynchronize());
        assert_eq!(download(late), [77]);
    })
    .exits_with(0);
}

#[test]
fn freeing_and_unloading_leave_a_running_launch_whole() {
    guest("", || {
        let kernels = Kernels::load();
        let stream = non_blocking_stream();
        let doomed = upload(&[21]);
        let (release, out) = kernels.start_spinning(stream);
        kernels.launch("add", stream, &[out.word(), doomed, doomed]);
        ok!(hipModuleUnload(kernels.0));
        thread::spawn(|| {
            thread::sleep(Duration::from_millis(50));
            release.store(1, SeqCst);
        });
        ok!(hipFree(doomed));
        assert_eq!(out.load(SeqCst), 42);
    })
    .exits_with(0);
}

#[test]
fn a_launch_that_only_polls_is_ended_at_exit() {
    let stderr = guest("", || _ = Kernels::load().start_spinning(0)).exits_with(0);
    assert_mentions(stderr, &["1 launch, 0 faults", "1 launch was still polling at exit"]);
}

#[test]
fn a_launch_that_never_ran_fails_the_run() {
    let stderr = guest("", || {
        let kernels = Kernels::load();
        kernels.start_spinning(0);
        kernels.launch("empty", 0, &[]);
    })
    .exits_with(1);
    assert_mentions(stderr, &["2 launches, 0 faults", "1 launch was left unfinished"]);
}

#[test]
fn many_threads_share_the_device() {
    guest("--threads 2", || {
        let kernels = Kernels::load();
        let count = upload(&[0; 2]);
        let work = |thread: u32| {
            for round in 0..100 {
                let stream = get!(hipStreamCreateWithFlags(round as i32 % 2));
                let data = upload(&[thread + round]);
                kernels.launch("add", stream, &[data; 3]);
                assert_eq!(kernels.try_launch("count_groups", [3, 64, 0], stream, &[count]), 0);
                ok!(hipStreamSynchronize(stream));
                assert_eq!(download(data), [2 * (thread + round)]);
                ok!(hipFreeAsync(data, stream));
                ok!(hipStreamDestroy(stream));
            }
        };
        thread::scope(|scope| (0..8).for_each(|thread| _ = scope.spawn(move || work(thread))));
        assert_eq!(download(count), [8 * 100 * 3, 0]);
    })
    .exits_with(0);
}
