//! The HIP library: modules, launches and faults.

use std::arch::asm;

use crate::{
    KERNELS, assert_mentions,
    guest::{Kernels, Word, code, download, get, guest, ok, upload},
    source_line,
};

const SMALL: &[u8] = include_bytes!("../../../../fixtures/small-v5.hsaco");

fn peak_memory() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap().trim_end_matches("kB");
    kibibytes.trim().parse::<u64>().unwrap() << 10
}

#[test]
fn refused_loads_and_launches_give_a_code_and_a_cause() {
    let stderr = guest("--gpu gfx942", || {
        let kernels = Kernels::load();
        assert_eq!(code!(hipModuleLoadData(&mut 0u64, SMALL)), 209);
        assert_eq!(code!(hipModuleLoadData(&mut 0u64, c"not a code object")), 200);
        assert_eq!(code!(hipModuleLoad(&mut 0u64, c"tests")), 301);
        assert_eq!(kernels.try_launch("empty", [0, 1, 0], 0, &[]), 1);
        assert_eq!(kernels.try_launch("empty", [1, 1, 65_537], 0, &[]), 1);
        assert_eq!(code!(hipModuleLaunchKernel(kernels.function("add"), 1, 1, 1, 1, 1, 1, 0, 0, 0, 0)), 1);
        let stale = kernels.function("empty");
        ok!(hipModuleUnload(kernels.0));
        assert_eq!(code!(hipModuleLaunchKernel(stale, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0)), 400);
    })
    .exits_with(0);
    assert_mentions(stderr, &["built for gfx950", "tests: Is a directory", "is empty", "LDS", "is null"]);
}

#[test]
fn a_lookup_that_finds_nothing_prints_nothing() {
    let stderr = guest("--quiet", || {
        let kernels = Kernels::load();
        assert_eq!(code!(hipModuleGetFunction(&mut 0u64, kernels.0, c"absent")), 500);
        assert_eq!(code!(hipModuleGetGlobal(&mut 0u64, &mut 0u64, kernels.0, c"absent")), 500);
        assert_eq!(code!(hipModuleLoad(&mut 0u64, c"absent.hsaco")), 301);
        assert_eq!(code!(hipDeviceGetAttribute(&mut 0u64, 9000, 0)), 1);
        assert_eq!(code!(hipGetFuncBySymbol(&mut 0u64, 8)), 98);
        assert_eq!(code!(hipFuncGetAttributes(&mut [0u64; 16], 8)), 13);
    })
    .exits_with(0);
    assert_eq!(stderr, "");
}

/// The values are those of ROCm 7.2.4.
#[test]
fn an_argument_that_a_short_buffer_does_not_hold_whole_is_zero() {
    guest("", || {
        let kernels = Kernels::load();
        let out = upload(&[0; 14]);
        let arguments = [out, 7];
        let launch = |size: u64| {
            let extra = [1, (&arguments).word(), 2, (&size).word(), 3];
            code!(hipModuleLaunchKernel(kernels.function("release"), 1, 1, 1, 1, 1, 1, 0, 0, 0, &extra))
        };
        for (size, stored) in [(12, 7), (11, 0), (8, 0)] {
            ok!(hipMemsetD32(out, 99, 1));
            assert_eq!(launch(size), 0);
            assert_eq!(download(out), [stored], "{size} bytes");
        }
        assert_eq!(launch(0), 1);

        // Hidden arguments follow the missing one here, and the runtime still fills them in.
        ok!(hipMemsetD32(out, 0x0101_0101, 3));
        let extra = [1, (&arguments).word(), 2, (&8u64).word(), 3];
        ok!(hipModuleLaunchKernel(kernels.function("_Z4fillIsEvPT_S0_"), 2, 1, 1, 2, 1, 1, 0, 0, 0, &extra));
        assert_eq!(download(out), [0, 0, 0x0101_0101]);
    })
    .exits_with(0);
}

#[test]
fn an_image_that_ends_at_unreadable_memory_is_refused() {
    guest("", || {
        const PAGES: usize = 8192;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: the mapping is new, and only its readable half is used.
        let readable = unsafe {
            let start = libc::mmap(std::ptr::null_mut(), 2 * PAGES, access, flags, -1, 0);
            assert_eq!(libc::mprotect(start.byte_add(PAGES), PAGES, libc::PROT_NONE), 0);
            std::slice::from_raw_parts_mut(start.cast::<u8>(), PAGES)
        };
        for file in [SMALL, KERNELS] {
            for length in (1..file.len()).step_by(97).chain([file.len()]) {
                let image = &mut readable[PAGES - length..];
                image.copy_from_slice(&file[..length]);
                assert_eq!(code!(hipModuleLoadData(&mut 0u64, image)), if length == file.len() { 0 } else { 200 });
            }
        }
    })
    .exits_with(0);
}

#[test]
fn packed_arguments_dynamic_lds_and_globals_work() {
    guest("", || {
        let kernels = Kernels::load();
        let data = upload(&[1, 2, 3]);
        let extra = [1, (&data).word(), 2, (&8u64).word(), 3];
        ok!(hipModuleLaunchKernel(kernels.function("reverse"), 1, 1, 1, 3, 1, 1, 12, 0, 0, &extra));
        assert_eq!(download(data), [3, 2, 1]);

        let mut size = 0u64;
        ok!(hipMemsetD32(get!(hipModuleGetGlobal(&mut size, kernels.0, c"primes")), 5, 4));
        kernels.launch("use_globals", 0, &[]);
        assert_eq!((size, download(get!(hipModuleGetGlobal(0, kernels.0, c"total")))), (16, [25]));
    })
    .exits_with(0);
}

#[test]
fn a_grid_in_work_items_can_end_in_a_partial_workgroup() {
    guest("", || {
        let kernels = Kernels::load();
        let out = upload(&[0; 14]);
        ok!(hipExtModuleLaunchKernel(kernels.function("describe"), 70, 1, 1, 64, 1, 1, 0, 0, &[&out], 0, 0, 0));
        let out: [u32; 14] = download(out);
        assert_eq!((out[0], out[4] >> 16, out[9]), (1, 6, 70), "whole workgroups, remainder and work-items");
    })
    .exits_with(0);
}

#[test]
fn a_fault_is_reported_once_and_fails_the_run_even_if_ignored() {
    let stderr = guest("--quiet", || {
        let kernels = Kernels::load();
        let good = upload(&[3]);
        kernels.launch("add", 0, &[good, good, good + 4]);
        assert_eq!([code!(hipDeviceSynchronize()), code!(hipDeviceSynchronize())], [700, 0]);
        kernels.launch("add", 0, &[good, good, good]);
        assert_eq!(download(good), [6]);
        kernels.launch("trap", 0, &[]);
    })
    .exits_with(1);
    assert_mentions(&stderr, &["`add`", &source_line("// the second load"), "`trap`"]);
    assert!(!stderr.contains("3 launches"), "{stderr}");
    assert_mentions(&stderr, &["allocated at", "guest::upload", "launched at", "try_launch"]);
}

#[test]
fn neighbouring_tensors_are_far_apart_and_their_launches_block() {
    let stderr = guest("", || {
        let kernels = Kernels::load();
        let mut host = [3u32, 4];
        let mut homes = host.each_mut().map(std::ptr::from_mut);
        // Where the address is kept, and a size, with no type and no flags.
        let storages = homes.each_mut().map(|home| [std::ptr::from_mut(home) as u64, 4, 0, 0, 0]);
        let [first, second] = storages.each_ref().map(|storage| get!(wavetankLend(storage.as_ptr() as u64, 0, 0)));
        ok!(wavetankBlockLaunches(0, 0));
        ok!(wavetankNameArguments(kernels.function("add"), c"sum\nleft\nright"));
        kernels.launch("add", 0, &[first, second, second]);
        assert_eq!(*std::hint::black_box(&mut host), [8, 4]);
        assert_eq!(kernels.try_launch("add", [1, 1, 0], 0, &[second, second, first + 4]), 700);
        ok!(wavetankTakeBack(first));
        assert_eq!(kernels.try_launch("add", [1, 1, 0], 0, &[second, second, first]), 700);
        ok!(wavetankExcuse(2));
    })
    .exits_with(0);
    assert_mentions(stderr, &["4-byte tensor storage", "argument `right`", "has been freed", "2 faults (2 expected)"]);
}

#[test]
fn a_timeout_ends_a_hang() {
    let stderr = guest("--timeout 0.3", || {
        Kernels::load().start_spinning(0);
        assert_eq!(code!(hipDeviceSynchronize()), 702);
    })
    .exits_with(1);
    assert_mentions(stderr, &["timeout", "`spin`", &source_line("// the spin")]);
}

#[test]
fn a_cooperative_launch_takes_as_many_workgroups_as_are_resident() {
    guest("--gpu gfx90a", || {
        let meet = Kernels::load().function("meet");
        let arrived = upload(&[0]);
        let per_unit = get!(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(meet, 256, 16 << 10));
        assert_eq!(per_unit, 4, "64 KiB of LDS hold four of these");
        let most = per_unit * get!(hipDeviceGetAttribute(63, 0));
        let launch = |groups: u64| {
            code!(hipModuleLaunchCooperativeKernel(meet, groups, 1, 1, 256, 1, 1, 16 << 10, 0, &[&arrived, &groups]))
        };
        assert_eq!([launch(most + 1), launch(most)], [720, 0]);
        assert_eq!(download(arrived), [most as u32]);
    })
    .exits_with(0);
}

#[test]
fn results_ignore_and_preserve_the_callers_rounding_and_flush_modes() {
    guest("--threads 1", || {
        const TOWARD_ZERO_AND_FLUSH: u32 = 0x1f80 | 0x6000 | 0x8040;
        let kernels = Kernels::load();
        let out = upload(&[0; 2]);
        let mut after = 0u32;
        // SAFETY: no Rust floating point runs on this thread afterwards.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &TOWARD_ZERO_AND_FLUSH) };
        kernels.launch("divide", 0, &[out, 0x3f80_0000, 0x4040_0000]);
        kernels.launch("divide", 0, &[out + 4, 0x0080_0000, 0x4000_0000]);
        assert_eq!(download(out), [0x3eaa_aaab, 0x0040_0000], "1 / 3, and the smallest normal / 2");
        // SAFETY: it stores four bytes.
        unsafe { asm!("stmxcsr [{}]", in(reg) &mut after) };
        assert_eq!(after & !0x3f, TOWARD_ZERO_AND_FLUSH);
    })
    .exits_with(0);
}

#[test]
fn memory_does_not_grow_with_workgroups_or_with_launches() {
    guest("", || {
        let kernels = Kernels::load();
        let count = upload(&[0; 2]);
        assert_eq!(kernels.try_launch("count_groups", [1000, 64, 0], 0, &[count]), 0);
        ok!(hipDeviceSynchronize());
        let before = peak_memory();
        assert_eq!(kernels.try_launch("count_groups", [1_000_000, 64, 0], 0, &[count]), 0);
        let function = kernels.function("count_groups");
        for _ in 0..60_000 {
            ok!(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, &[&count], 0));
        }
        assert_eq!(download(count), [1_061_000, 0]);
        assert!(peak_memory() - before < 24 << 20, "grew by {} bytes", peak_memory() - before);
    })
    .exits_with(0);
}
