//! The HIP library: the device, memory and errors.

use std::sync::atomic::Ordering::SeqCst;

use crate::{
    assert_mentions,
    guest::{Kernels, Word, call, code, download, flag, get, guest, ok, symbol, text, upload},
};

#[test]
fn both_layouts_of_the_properties_agree_with_the_attributes() {
    let stderr = guest("--gpu gfx942 --memory 6G", || {
        let field = |bytes: &[u8], at: usize| u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap());
        let mut new = [0xffu8; 1473];
        let mut old = [0xffu8; 793];
        let by_name = {
            let mut function = 0u64;
            ok!(hipGetProcAddress(c"hipGetDeviceProperties", &mut function, 70_200_000, 0, 0));
            function
        };
        assert_eq!(call(by_name, &[(&mut new).word(), 0]) as i32, 0);
        ok!(hipGetDeviceProperties(&mut old, 0));
        assert_eq!((new[1472], old[792]), (0xff, 0xff));
        assert_eq!([text((&new[1160]).word()), text((&old[396]).word())], ["gfx942:sramecc+:xnack-"; 2]);
        for (attribute, in_new, in_old, expected) in [(74, 296, 264, 65_536), (87, 308, 276, 64), (63, 388, 336, 304)] {
            let all = [get!(hipDeviceGetAttribute(attribute, 0)) as u32, field(&new, in_new), field(&old, in_old)];
            assert_eq!(all, [expected; 3]);
        }
        assert_eq!(get!(hipDeviceTotalMem(0)), 6 << 30);
        assert_eq!(code!(hipSetDevice(1)), 101);
    })
    .exits_with(0);
    assert_mentions(stderr, &["launched no kernel"]);
}

#[test]
fn errors_are_kept_until_read_and_unsupported_calls_are_named() {
    let stderr = guest("", || {
        assert_eq!(code!(hipMemPoolExportPointer(&mut 0u64, 0)), 801);
        assert_eq!(code!(hipMemPoolExportPointer(&mut 0u64, 0)), 801);
        ok!(hipInit(0));
        assert_eq!([code!(hipPeekAtLastError()), code!(hipGetLastError()), code!(hipGetLastError())], [801, 801, 0]);
        assert_eq!(text(call(symbol("hipGetErrorName"), &[700])), "hipErrorIllegalAddress");
        assert_eq!(code!(hipMalloc(0, 4)), 1);
        assert_eq!(code!(hipStreamSynchronize(get!(hipEventCreate()))), 400);
    })
    .exits_with(0);
    assert_eq!(stderr.matches("hipMemPoolExportPointer is not supported").count(), 1);
    assert_mentions(stderr, &["refused as not supported: hipMemPoolExportPointer"]);
}

#[test]
fn every_name_of_the_library_is_one_device() {
    guest("", || {
        for name in ["libamdhip64.so.6", "libamdhip64.so.7"] {
            // SAFETY: the library is our own, and only an address is taken.
            let malloc = unsafe { *libloading::Library::new(name).unwrap().get::<u64>("hipMalloc").unwrap() };
            assert_eq!(malloc, symbol("hipMalloc"));
        }
    })
    .exits_with(0);
}

#[test]
fn the_device_stays_usable_after_it_runs_out_of_memory() {
    let stderr = guest("--memory 1M", || {
        let first = get!(hipMalloc(1 << 19));
        let mut second = 1u64;
        assert_eq!((code!(hipMalloc(&mut second, 1 << 20)), second), (2, 0));
        assert_eq!(code!(hipMalloc(&mut second, u64::MAX)), 2);
        assert_eq!(get!(hipMemGetInfo(0)), 1 << 19);
        ok!(hipFreeAsync(first, 0));
        assert_eq!(code!(hipFree(first)), 1);
        ok!(hipFree(get!(hipMalloc(1 << 20))));
        assert_eq!(download(upload(&[1, 2])), [1, 2]);
    })
    .exits_with(0);
    assert_mentions(stderr, &["hipMalloc: out of memory: 1048576 bytes", "already freed"]);
}

#[test]
fn copies_and_fills_stay_inside_their_allocations() {
    let stderr = guest("", || {
        let buffer = upload(&[0; 8]);
        ok!(hipMemsetD16(buffer, 0x1234, 4));
        ok!(hipMemset2D(buffer + 16, 8, 0x1ff, 2, 2));
        ok!(hipMemcpy2D(buffer + 12, 8, &[7u32, 8, 9], 4, 4, 3, 4));
        ok!(hipMemcpyAsync(buffer + 8, buffer + 12, 4, 3, 0));
        let expected = [0x1234_1234, 0x1234_1234, 7, 7, 0xffff, 8, 0xffff, 9];
        assert_eq!(download(buffer), expected);

        assert_eq!(code!(hipMemset(buffer + 4, 0, 29)), 1);
        assert_eq!(code!(hipMemset2D(buffer, u64::MAX / 2, 0, 4, 4)), 1);
        assert_eq!(code!(hipMemcpyHtoD(buffer + 64, &0u32, 4)), 1);
        assert_eq!(code!(hipMemcpy(buffer, 0, 4, 1)), 1);
        assert_eq!(code!(hipMemcpy2D(buffer, 2, &[0u32; 2], 4, 4, 2, 1)), 12);
        assert_eq!(code!(hipMemcpy(buffer, &0u32, 4, 9)), 21);
        assert_eq!(code!(hipFree(buffer + 4)), 1);
        assert_eq!(download(buffer), expected);
    })
    .exits_with(0);
    assert_mentions(stderr, &["hipMemset: 29 bytes at offset 4 overrun the 32-byte allocation"]);
}

#[test]
fn a_pointer_beside_a_buffer_or_into_a_freed_one_is_not_host_memory() {
    const INFERRED: i32 = 4;
    guest("", || {
        let mut word = 0u32;
        for size in [36u64, 3 << 20] {
            let buffers = [get!(hipMalloc(size)), get!(hipHostMalloc(size, 0)), get!(hipMallocManaged(size, 1))];
            for buffer in buffers {
                ok!(hipMemcpy(buffer + size - 4, &word, 4, INFERRED));
                for stray in [buffer + size, buffer + size + 8192] {
                    assert_eq!(code!(hipMemcpy(stray, &word, 4, INFERRED)), 1);
                    assert_eq!(code!(hipMemcpy(&mut word, stray, 4, INFERRED)), 1);
                }
                ok!(hipFree(buffer));
                assert_eq!(code!(hipMemcpy(buffer, &word, 4, INFERRED)), 1);
            }
        }
    })
    .exits_with(0);
}

#[test]
fn copies_and_fills_reach_past_four_gibibytes() {
    guest("--memory 8G", || {
        let buffer = get!(hipMalloc(5u64 << 30));
        let far = 1u64 << 32;
        ok!(hipMemset2D(buffer, far, 1, 4, 2));
        ok!(hipMemcpyHtoD(buffer + far + 4, &5u32, 4));
        assert_eq!([download(buffer), download(buffer + far)], [[0x0101_0101, 0], [0x0101_0101, 5]]);
        assert_eq!(code!(hipMemset(buffer + far, 0, far + 1)), 1);
    })
    .exits_with(0);
}

#[test]
fn kernels_reach_managed_pinned_and_registered_memory() {
    let stderr = guest("", || {
        let kernels = Kernels::load();
        let managed = get!(hipMallocManaged(4, 1));
        let pinned = flag();
        let own = &*Box::leak(Box::new(0u32.into()));
        let own: &std::sync::atomic::AtomicU32 = own;
        ok!(hipHostRegister(own, 4, 0));
        assert_eq!([code!(hipHostRegister(own, 4, 0)), code!(hipHostRegister(own, 2, 0))], [0, 712]);
        for address in [managed, pinned.word(), get!(hipHostGetDevicePointer(own, 0))] {
            kernels.launch("release", 0, &[address, 6]);
        }
        let memory_types = [upload(&[0]), managed, pinned.word()].map(|at| get!(hipPointerGetAttribute(2, at)));
        assert_eq!(memory_types, [2, 3, 1]);
        ok!(hipHostUnregister(own));
        assert_eq!([download::<1>(managed)[0], pinned.load(SeqCst), own.load(SeqCst)], [6; 3]);

        assert_eq!(code!(hipPointerGetAttribute(&mut 0u64, 3, own)), 1);
        kernels.launch("release", 0, &[own.word(), 7]);
        assert_eq!((code!(hipDeviceSynchronize()), own.load(SeqCst)), (700, 6));
    })
    .exits_with(1);
    assert_mentions(stderr, &["4 launches, 1 fault"]);
}

#[test]
fn a_reset_frees_everything() {
    guest("--memory 1M", || {
        let kernels = Kernels::load();
        let stream = get!(hipStreamCreate());
        kernels.launch("release", stream, &[get!(hipMalloc(1 << 19)), 1]);
        ok!(hipDeviceReset());
        assert_eq!(get!(hipMemGetInfo(0)), 1 << 20);
        assert_eq!([code!(hipStreamQuery(stream)), code!(hipModuleUnload(kernels.0))], [400, 500]);
        Kernels::load().launch("empty", 0, &[]);
        ok!(hipDeviceSynchronize());
    })
    .exits_with(0);
}

#[test]
fn half_conversions_round_to_nearest_even() {
    guest("", || {
        // SAFETY: these are the two functions' signatures.
        let (narrow, widen): (extern "C" fn(f32) -> u16, extern "C" fn(u16) -> f32) =
            unsafe { std::mem::transmute((symbol("__gnu_f2h_ieee"), symbol("__gnu_h2f_ieee"))) };
        let values = [1.0, -2.5, 2049.0, 2051.0, 65_504.0, 65_520.0, 6e-8, f32::NEG_INFINITY];
        assert_eq!(values.map(|value| narrow(value)), [0x3c00, 0xc100, 0x6800, 0x6802, 0x7bff, 0x7c00, 1, 0xfc00]);
        assert_eq!([widen(0xc100), widen(1)], [-2.5, 1.0 / 16_777_216.0]);
    })
    .exits_with(0);
}

/// AMD's tests of HIP expect these codes.
#[test]
fn device_and_pinned_memory_have_no_range_attribute_but_coherency() {
    guest("", || {
        const READ_MOSTLY: u64 = 1;
        const COHERENCY_MODE: u64 = 100;
        let buffers = [get!(hipMallocManaged(4096, 1)), get!(hipMalloc(4096)), get!(hipHostMalloc(4096, 0))];
        let ask = |attribute: u64, buffer: u64| code!(hipMemRangeGetAttribute(&mut 0u32, 4, attribute, buffer, 4096));
        assert_eq!(buffers.map(|buffer| ask(READ_MOSTLY, buffer)), [0, 1, 1]);
        assert_eq!(buffers.map(|buffer| ask(COHERENCY_MODE, buffer)), [0, 0, 0]);
    })
    .exits_with(0);
}
