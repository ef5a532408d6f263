//! What a stream capture forbids. The codes are those of ROCm 7.2.4, with which the `rocm` suite compares many more.

use std::thread;

use crate::{
    assert_mentions,
    guest::{Kernels, code, download, get, guest, non_blocking_stream, ok, upload},
};

const GLOBAL: u64 = 0;
const THREAD_LOCAL: u64 = 1;
const RELAXED: u64 = 2;

// The code of a call, and then that of the capture's end.
const ALLOWED: [i32; 2] = [0, 0];
const UNSUPPORTED: [i32; 2] = [900, 901];
const IMPLICIT: [i32; 2] = [906, 901];

/// Makes `call` while a blocking stream is captured, once in each mode.
fn in_each_mode(call: impl Fn(u64) -> i32) -> [[i32; 2]; 3] {
    [GLOBAL, THREAD_LOCAL, RELAXED].map(|mode| {
        let stream = get!(hipStreamCreate());
        ok!(hipStreamBeginCapture(stream, mode));
        [call(stream), code!(hipStreamEndCapture(stream, &mut 0u64))]
    })
}

fn from_another_thread(call: impl Fn() -> i32 + Sync) -> [[i32; 2]; 3] {
    in_each_mode(|_| thread::scope(|scope| scope.spawn(&call).join().unwrap()))
}

#[test]
fn the_mode_and_the_thread_decide_whether_a_wait_or_an_allocation_is_allowed() {
    guest("", || {
        let other = non_blocking_stream();
        let event = get!(hipEventCreate());
        let page = [0u8; 64];
        let calls: [&(dyn Fn() -> i32 + Sync); 6] = [
            &|| code!(hipStreamSynchronize(other)),
            &|| code!(hipStreamQuery(other)),
            &|| code!(hipEventSynchronize(event)),
            &|| code!(hipEventQuery(event)),
            &|| code!(hipHostRegister(&page, 64, 0)),
            &|| code!(hipMalloc(&mut 0u64, 4)),
        ];
        for call in calls {
            assert_eq!(in_each_mode(|_| call()), [UNSUPPORTED, UNSUPPORTED, ALLOWED]);
            assert_eq!(from_another_thread(call), [UNSUPPORTED, ALLOWED, ALLOWED]);
        }
        ok!(hipThreadExchangeStreamCaptureMode(&mut { RELAXED }));
        for call in calls {
            assert_eq!(in_each_mode(|_| call()), [ALLOWED; 3]);
        }
    })
    .exits_with(0);
}

#[test]
fn no_mode_allows_a_blocking_copy_or_a_wait_for_the_device() {
    guest("", || {
        let data = upload(&[0]);
        assert_eq!(from_another_thread(|| code!(hipMemcpy(data, &0u32, 4, 1))), [IMPLICIT; 3]);
        assert_eq!(from_another_thread(|| code!(hipMemset(data, 0, 4))), [IMPLICIT; 3]);
        assert_eq!(from_another_thread(|| code!(hipDeviceSynchronize())), [UNSUPPORTED; 3]);
    })
    .exits_with(0);
}

#[test]
fn the_null_stream_and_earlier_events_stay_usable() {
    let stderr = guest("", || {
        let kernels = Kernels::load();
        let data = upload(&[1, 0]);
        let earlier = get!(hipEventCreate());
        ok!(hipEventRecord(earlier, non_blocking_stream()));
        assert_eq!(in_each_mode(|stream| code!(hipStreamWaitEvent(stream, earlier, 0))), [ALLOWED; 3]);
        assert_eq!(in_each_mode(|_| kernels.try_launch("add", [1, 1, 0], 0, &[data; 3])), [ALLOWED; 3]);
        assert_eq!(in_each_mode(|stream| code!(hipStreamWriteValue32(stream, data + 4, 5, 0))), [ALLOWED; 3]);
        assert_eq!(download(data), [8, 5], "no graph was launched");
    })
    .exits_with(0);
    assert_mentions(stderr, &["hipStreamWriteValue32", "not part of the captured graph"]);
}

#[test]
fn a_stream_takes_no_work_after_a_failed_capture_until_it_begins_another() {
    guest("", || {
        let stream = non_blocking_stream();
        let data = upload(&[0]);
        ok!(hipStreamBeginCapture(stream, GLOBAL));
        assert_eq!(code!(hipDeviceSynchronize()), 900);
        assert_eq!(code!(hipStreamEndCapture(stream, &mut 0u64)), 901);
        assert_eq!(code!(hipMemsetAsync(data, 0, 4, stream)), 901);
        ok!(hipStreamBeginCapture(stream, GLOBAL));
        ok!(hipStreamEndCapture(stream, &mut 0u64));
        ok!(hipMemsetAsync(data, 0, 4, stream));
    })
    .exits_with(0);
}

#[test]
fn a_copy_cannot_change_its_direction_once_it_is_instantiated() {
    guest("", || {
        const TO_DEVICE: u64 = 1;
        const TO_HOST: u64 = 2;
        let data = upload(&[0]);
        let host = get!(hipHostMalloc(4, 0));
        let [up, down] = [(); 2].map(|()| get!(hipGraphCreate(0)));
        let upward = get!(hipGraphAddMemcpyNode1D(up, 0, 0, data, host, 4, TO_DEVICE));
        let downward = get!(hipGraphAddMemcpyNode1D(down, 0, 0, host, data, 4, TO_HOST));
        let exec = get!(hipGraphInstantiateWithFlags(up, 0));
        let mut blamed = 0u64;
        let mut verdict = 0u32;
        assert_eq!(code!(hipGraphExecUpdate(exec, down, &mut blamed, &mut verdict)), 910);
        assert_eq!((blamed, verdict), (downward, 5));
        assert_eq!(code!(hipGraphExecMemcpyNodeSetParams1D(exec, upward, host, data, 4, TO_HOST)), 1);
        ok!(hipGraphExecUpdate(exec, up, &mut blamed, &mut verdict));
    })
    .exits_with(0);
}
