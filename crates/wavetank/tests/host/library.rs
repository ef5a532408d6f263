//! The Rust API.

use std::{num::NonZeroUsize, thread, time::Duration};

use wavetank::{Device, DeviceBuilder, ErrorKind, Gpu, Kernel};
use wavetank_isa::Target;
use wavetank_object::CodeObject;

use crate::{KERNELS, assert_mentions, source_line};

const CDNA: [Gpu; 3] = [Gpu::Gfx90a, Gpu::Gfx942, Gpu::Gfx950];
const SMALL: &[u8] = include_bytes!("../../../../fixtures/small-v5.hsaco");
const ONE: [u32; 3] = [1; 3];

fn with_threads(count: usize) -> DeviceBuilder {
    Device::builder(Gpu::Gfx950).threads(NonZeroUsize::new(count).unwrap())
}

fn kernel(device: &Device, name: &str) -> Kernel {
    device.load(KERNELS).unwrap().kernel(name).unwrap()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T, wavetank::Error>, kind: ErrorKind, parts: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert_mentions(error, parts);
}

/// The gfx950 code of `kernels.hip`, with one word of a kernel's descriptor replaced.
fn with_descriptor_word(name: &str, offset: usize, word: u32) -> Vec<u8> {
    let mut bytes = wavetank_object::select(KERNELS, Target::Gfx950).unwrap().into_owned();
    let kernels = CodeObject::parse(&bytes).unwrap().kernels().unwrap();
    // The first segment is loaded from the start of the file.
    let at = kernels.iter().find(|kernel| kernel.name == name).unwrap().descriptor_address as usize + offset;
    bytes[at..at + 4].copy_from_slice(&word.to_le_bytes());
    bytes
}

#[test]
fn globals_and_templates_work_on_each_gpu() {
    for gpu in CDNA {
        let device = Device::new(gpu.to_string().parse().unwrap()).unwrap();
        let module = device.load(KERNELS).unwrap();
        module.variable::<u32>("primes").unwrap().write(3, &[100]).unwrap();
        module.kernel("use_globals").unwrap().launch(ONE, ONE).run().unwrap();
        assert_eq!(module.variable::<u32>("total").unwrap().to_vec(), [300]);

        let out = device.zeroed::<i16>(200).unwrap();
        let fill = module.kernel("_Z4fillIsEvPT_S0_").unwrap();
        fill.launch([2, 1, 1], [100, 1, 1]).buffer(&out).value(-3i16).run().unwrap();
        assert_eq!(out.to_vec(), [-3; 200]);
    }
}

#[test]
fn each_code_object_version_runs() {
    let device = Device::new(Gpu::Gfx950).unwrap();
    let v4 = include_bytes!("../../../../fixtures/small-v4.hsaco");
    for code in [v4, SMALL, include_bytes!("../../../../fixtures/small-generic.hsaco")] {
        let data = device.upload(&[1u32, 2, 3, 4]).unwrap();
        let scale = device.load(code).unwrap().kernel("scale").unwrap();
        scale.launch([2, 1, 1], [2, 1, 1]).buffer(&data).value(7u32).run().unwrap();
        assert_eq!(data.to_vec(), [7, 14, 21, 28]);
    }
}

#[test]
fn hidden_arguments_and_the_packet_describe_the_launch() {
    let device = with_threads(1).build().unwrap();
    let out = device.zeroed::<u32>(14).unwrap();
    kernel(&device, "describe").launch([2, 3, 4], [5, 6, 7]).dynamic_lds(128).buffer(&out).run().unwrap();
    let out = out.to_vec();
    assert_eq!(out[..6], [2, 3, 4, 5 | 6 << 16, 7, 0]);
    assert_eq!((out[6] & 0xff, out[6] >> 16), (2, 3), "a dispatch packet with three dimensions");
    assert_eq!(out[7..], [5 | 6 << 16, 7, 10, 18, 28, 0, 128]);
}

#[test]
fn bad_requests_name_their_cause() {
    use ErrorKind::{InvalidInput, InvalidLaunch, NotFound, WrongGpu};
    let device = Device::new(Gpu::Gfx942).unwrap();
    assert_fails(device.load(SMALL), WrongGpu, &["the GPU is gfx942", "built for gfx950"]);
    assert_fails(device.load(KERNELS).unwrap().kernel("absent"), NotFound, &["no kernel `absent`", "add"]);
    assert_fails(device.load(KERNELS).unwrap().variable::<u8>("absent"), NotFound, &["no variable `absent`"]);
    assert_fails("gfx9".parse::<Gpu>(), InvalidInput, &["gfx9", "gfx950"]);
    assert_fails(device.zeroed::<u8>(4).unwrap().write(2, &[0; 3]), InvalidInput, &["overrun"]);

    let empty = kernel(&device, "empty");
    let fill = kernel(&device, "_Z4fillIsEvPT_S0_");
    assert_fails(empty.launch([4, 0, 1], ONE).run(), InvalidLaunch, &["grid", "empty"]);
    assert_fails(empty.launch(ONE, [1, 1, 0]).run(), InvalidLaunch, &["workgroup", "1 x 1 x 0"]);
    assert_fails(empty.launch(ONE, [64, 17, 1]).run(), InvalidLaunch, &["64 x 17 x 1", "1024"]);
    assert_fails(empty.launch([u32::MAX; 3], ONE).run(), InvalidLaunch, &["too large"]);
    assert_fails(empty.launch(ONE, ONE).dynamic_lds(65_537).run(), InvalidLaunch, &["LDS", "65537", "65536"]);
    assert_fails(empty.launch(ONE, ONE).value(1).run(), InvalidLaunch, &["takes 0 arguments, not 1"]);
    assert_fails(fill.launch(ONE, ONE).value(0u64).value(1).run(), InvalidLaunch, &["argument 1", "2 bytes, not 4"]);
    assert_fails(fill.launch(ONE, [129, 1, 1]).value(0u64).value(1i16).run(), InvalidLaunch, &["at most 128"]);
    empty.launch(ONE, ONE).dynamic_lds(65_536).run().unwrap();
}

#[test]
fn memory_runs_out_and_comes_back() {
    let device = Device::builder(Gpu::Gfx950).memory(1 << 20).build().unwrap();
    let first = device.zeroed::<u8>(768 << 10).unwrap();
    assert_fails(device.zeroed::<u8>(512 << 10), ErrorKind::OutOfMemory, &["524288", "262144"]);
    assert_fails(device.zeroed::<u64>(usize::MAX), ErrorKind::OutOfMemory, &[]);
    drop(first);
    assert_eq!(device.zeroed::<u8>(1 << 20).unwrap().len(), 1 << 20);
}

#[test]
fn scattered_frees_leave_few_mappings_and_reused_memory_is_zero() {
    let device = Device::new(Gpu::Gfx950).unwrap();
    let mut buffers: Vec<_> = (0..10_000).map(|_| device.upload(&[7u32]).unwrap()).collect();
    let mut keep = [true, false].into_iter().cycle();
    buffers.retain(|_| keep.next().unwrap());
    let mappings = std::fs::read_to_string("/proc/self/maps").unwrap().lines().count();
    assert!(mappings < 2500, "{mappings} mappings");
    assert!((0..1000).all(|_| device.zeroed::<u32>(1).unwrap().to_vec() == [0]));
}

#[test]
fn a_fault_report_says_where_and_how_far() {
    for gpu in CDNA {
        let device = Device::new(gpu).unwrap();
        let [sum, left, right] = [256, 256, 200].map(|len| device.upload(&vec![2u32; len]).unwrap());
        let add = kernel(&device, "add");
        let launch = |groups| add.launch([groups, 1, 1], [128, 1, 1]).buffer(&sum).buffer(&left).buffer(&right).run();
        let line = source_line("// the second load");
        let place = ["`add`", &line, "global_load_dword", "workgroup (1, 0, 0)", "wave 1", "lane 8"];
        assert_fails(launch(2), ErrorKind::MemoryFault, &place);
        assert_fails(launch(2), ErrorKind::MemoryFault, &["4-byte load", "0 bytes past the end", "800", "argument 2"]);
        launch(1).unwrap();
        assert_eq!(sum.to_vec()[..128], [4; 128]);
    }
}

#[test]
fn a_kernel_reaches_only_live_allocations() {
    let device = Device::new(Gpu::Gfx950).unwrap();
    let poke = kernel(&device, "poke");
    let buffer = device.zeroed::<u8>(100).unwrap();
    let store = |base: u64, offset: i64| poke.launch(ONE, ONE).value(base).value(offset).value(9u8).run();
    let on_host = Box::new(0u8);
    assert_fails(store(&raw const *on_host as u64, 0), ErrorKind::MemoryFault, &["1-byte store"]);
    assert_eq!(*std::hint::black_box(on_host), 0);
    assert_fails(store(0, 16), ErrorKind::MemoryFault, &["0x10", "null"]);
    assert_fails(store(buffer.address(), -3), ErrorKind::MemoryFault, &["3 bytes before the start", "argument 0"]);
    assert_fails(store(buffer.address(), 130), ErrorKind::MemoryFault, &["30 bytes past the end"]);

    let address = buffer.address();
    store(address, 99).unwrap();
    drop(buffer);
    assert_fails(store(address, 99), ErrorKind::MemoryFault, &["freed"]);
}

#[test]
fn stack_overflow_huge_scratch_and_traps_are_named() {
    for gpu in CDNA {
        let recurse = |stack| {
            let device = Device::builder(gpu).stack_size(stack).build().unwrap();
            let out = device.zeroed::<u32>(1).unwrap();
            kernel(&device, "recurse").launch(ONE, ONE).buffer(&out).value(500u32).run().map(|()| out.to_vec())
        };
        assert_fails(recurse(1024), ErrorKind::MemoryFault, &["stack overflow", "`recurse`"]);
        assert_eq!(recurse(32 << 10).unwrap(), [500 * 501 / 2]);
    }
    let device = Device::new(Gpu::Gfx950).unwrap();
    let greedy = device.load(&with_descriptor_word("empty", 4, 1 << 30)).unwrap().kernel("empty").unwrap();
    assert_fails(greedy.launch(ONE, ONE).run(), ErrorKind::InvalidLaunch, &["scratch", "1073741824"]);
    assert_fails(kernel(&device, "trap").launch(ONE, ONE).run(), ErrorKind::Trap, &["s_trap", "`trap`"]);
}

#[test]
fn a_timeout_says_where_the_waves_are() {
    let device = with_threads(2).timeout(Duration::from_millis(300)).build().unwrap();
    let [flag, out] = [(); 2].map(|()| device.zeroed::<u32>(1).unwrap());
    let result = kernel(&device, "spin").launch([3, 1, 1], [128, 1, 1]).buffer(&flag).buffer(&out).run();
    assert_fails(result, ErrorKind::Timeout, &["`spin`", "0 of 3 workgroups", &source_line("// the spin")]);
    kernel(&device, "empty").launch(ONE, ONE).run().unwrap();
}

#[test]
fn sizes_and_offsets_pass_four_gibibytes() {
    let device = Device::builder(Gpu::Gfx950).memory(8 << 30).build().unwrap();
    let buffer = device.zeroed::<u8>(5 << 30).unwrap();
    let far = (1 << 32) + 5;
    kernel(&device, "poke").launch(ONE, ONE).buffer(&buffer).value(far as u64).value(9u8).run().unwrap();
    let read = |at| {
        let mut byte = [0];
        buffer.read(at, &mut byte).map(|()| byte[0]).unwrap()
    };
    assert_eq!((read(5), read(far)), (0, 9));
}

#[test]
fn launches_from_two_threads_can_wait_for_each_other() {
    for threads in [1, 2] {
        let device = with_threads(threads).build().unwrap();
        let [flag, out] = [(); 2].map(|()| device.zeroed::<u32>(1).unwrap());
        thread::scope(|scope| {
            scope.spawn(|| kernel(&device, "spin").launch(ONE, ONE).buffer(&flag).buffer(&out).run().unwrap());
            while out.to_vec() != [1] {
                thread::yield_now();
            }
            kernel(&device, "release").launch(ONE, ONE).buffer(&flag).value(41u32).run().unwrap();
        });
        assert_eq!(out.to_vec(), [42]);
    }
}

#[test]
fn altered_code_objects_give_errors_and_no_stray_write() {
    let device = with_threads(1).memory(16 << 20).timeout(Duration::from_millis(100)).build().unwrap();
    let [before, data, after] = [(); 3].map(|()| device.upload(&[5u32; 64]).unwrap());
    let object = CodeObject::parse(SMALL).unwrap();
    let descriptor = object.kernels().unwrap()[0].descriptor_address as usize;
    let text = object.code_sections().unwrap()[0].bytes.as_ptr() as usize - SMALL.as_ptr() as usize;
    // Anywhere; the descriptor; the instructions after the preload prologue.
    let places = [0..SMALL.len(), descriptor..descriptor + 64, text + 256..text + 330];
    let mut random = fastrand::Rng::with_seed(2);
    let mut kinds = std::collections::HashSet::new();
    for round in 0..3000 {
        let mut altered = SMALL.to_vec();
        for _ in 0..random.usize(1..4) {
            altered[random.usize(places[round % 3].clone())] = random.u8(..);
        }
        if round % 10 == 0 {
            altered.truncate(random.usize(..SMALL.len()));
        }
        let scale = device.load(&altered).and_then(|module| module.kernel("scale"));
        let result = scale.and_then(|scale| scale.launch(ONE, [64, 1, 1]).buffer(&data).value(3u32).run());
        let kind = result.as_ref().err().map(wavetank::Error::kind);
        assert_ne!(kind, Some(ErrorKind::Other), "round {round}: {result:?}");
        kinds.insert(kind);
    }
    assert_eq!([before.to_vec(), after.to_vec()], [[5; 64]; 2]);
    for kind in
        [ErrorKind::InvalidCode, ErrorKind::InvalidLaunch, ErrorKind::MemoryFault, ErrorKind::IllegalInstruction]
    {
        assert!(kinds.contains(&Some(kind)), "no round gave {kind:?}");
    }
}
