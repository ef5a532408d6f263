//! The committed fixtures, whole and damaged. Expected values come from their sources and from `llvm-readelf`.

use wavetank_isa::Target;
use wavetank_object::{
    ArgumentKind, CodeObject, Error, Hidden, KernelDescriptor, KernelInfo, code_objects, demangle, image_length, select,
};

const KERNELS: &[u8] = include_bytes!("../../../fixtures/kernels.hipfb");
const SOURCE: &str = include_str!("../../../fixtures/kernels.hip");
const BUNDLE: &[u8] = include_bytes!("../../../fixtures/small.hipfb");
const V4: &[u8] = include_bytes!("../../../fixtures/small-v4.hsaco");
const V5: &[u8] = include_bytes!("../../../fixtures/small-v5.hsaco");
const GENERIC: &[u8] = include_bytes!("../../../fixtures/small-generic.hsaco");

fn kernel(bytes: &[u8], name: &str) -> KernelInfo {
    CodeObject::parse(bytes).unwrap().kernels().unwrap().into_iter().find(|kernel| kernel.name == name).unwrap()
}

fn length(bytes: &[u8]) -> Result<u64, Error> {
    image_length(|at, into| {
        let found = bytes.get(at as usize..).and_then(|rest| rest.get(..into.len()));
        found.map(|found| into.copy_from_slice(found)).is_some()
    })
}

/// Everything that a loader or a report reads.
fn read_all(file: &[u8]) -> Result<(), Error> {
    let bytes = select(file, Target::Gfx950)?;
    let object = CodeObject::parse(&bytes)?;
    object.load(&mut vec![0; object.image_size()?.min(1 << 20) as usize], 1 << 40)?;
    object.code_sections()?;
    for kernel in object.kernels()? {
        demangle(&kernel.name);
        object.source_lines(kernel.descriptor_address.wrapping_add_signed(kernel.descriptor.entry_offset));
    }
    Ok(())
}

#[test]
fn versions_four_to_six_describe_the_same_arguments() {
    for (bytes, version) in [(V4, 4), (V5, 5), (GENERIC, 6)] {
        assert_eq!(CodeObject::parse(bytes).unwrap().version(), Ok(version));
        let scale = kernel(bytes, "scale");
        let explicit: Vec<_> = scale.explicit_arguments().map(|argument| (argument.kind, argument.range())).collect();
        assert_eq!(explicit, [(ArgumentKind::Buffer, 0..8), (ArgumentKind::Value, 8..12)]);
        let mut all = scale.arguments.iter().flatten();
        let group_size = all.find(|argument| argument.kind == ArgumentKind::Hidden(Hidden::GroupSize(0)));
        assert_eq!(group_size.map(|argument| argument.offset), (version > 4).then_some(28));
    }
    assert_eq!(kernel(V5, "scale").descriptor.preload_dwords().start, 0);
    assert!(kernel(V5, "scale").descriptor.preload_dwords().end >= 3);
}

#[test]
fn bundles_give_the_code_for_each_gpu() {
    let machines = |file| -> Vec<String> {
        code_objects(file)
            .unwrap()
            .iter()
            .map(|bytes| CodeObject::parse(bytes).unwrap().machine().to_string())
            .collect()
    };
    assert_eq!(machines(KERNELS), ["gfx90a", "gfx942", "gfx950"]);
    assert_eq!(machines(BUNDLE), ["gfx942", "gfx950"]);
    assert_eq!(CodeObject::parse(&select(BUNDLE, Target::Gfx942).unwrap()).unwrap().target(), Ok(Target::Gfx942));
    assert!(select(GENERIC, Target::Gfx950).is_ok());
    let error = select(BUNDLE, Target::Gfx90a).unwrap_err();
    assert_eq!(error.to_string(), "the GPU is gfx90a, but the code is built for gfx942, gfx950");
}

#[test]
fn a_bare_pointer_gives_the_length() {
    for file in [KERNELS, BUNDLE, V4] {
        assert_eq!(length(&[file, &[0xaa; 100]].concat()), Ok(file.len() as u64));
    }
    assert_eq!(length(b"#!/bin/sh"), Err(Error::Unrecognised));
}

#[test]
fn loading_relocates_pointers() {
    let bytes = select(KERNELS, Target::Gfx950).unwrap();
    let object = CodeObject::parse(&bytes).unwrap();
    let address = |name| object.symbols().unwrap().iter().find(|symbol| symbol.name == name).unwrap().address as usize;
    let mut image = vec![0; object.image_size().unwrap() as usize];
    let base = 0x7f12_3400_0000;
    object.load(&mut image, base).unwrap();
    assert_eq!(image[address("second_prime")..][..8], (base + address("primes") as u64 + 4).to_le_bytes());
    assert_eq!(image[address("primes")..][..8], [2, 0, 0, 0, 3, 0, 0, 0]);

    let stored = image[address("recurse.kd")..].first_chunk().unwrap();
    let descriptor = KernelDescriptor::parse(stored);
    assert_eq!(&descriptor.to_bytes(), stored);
    assert!(descriptor.uses_dynamic_stack());
    assert_eq!(address("recurse.kd") as i64 + descriptor.entry_offset, address("recurse") as i64);
}

#[test]
fn an_unknown_relocation_is_refused_by_its_number() {
    let code = select(KERNELS, Target::Gfx950).unwrap();
    let mut image = CodeObject::parse(&code).unwrap().image().unwrap();
    image.relocations[0].kind = 99;
    let changed = image.write();
    let object = CodeObject::parse(&changed).unwrap();
    let mut memory = vec![0; object.image_size().unwrap() as usize];
    assert_eq!(object.load(&mut memory, 0), Err(Error::Unsupported("relocation type 99".to_owned())));
}

#[test]
fn addresses_lead_to_source_lines_through_inlined_calls() {
    let bytes = select(KERNELS, Target::Gfx950).unwrap();
    let object = CodeObject::parse(&bytes).unwrap();
    let line_of = |text| SOURCE.lines().position(|line| line.contains(text)).unwrap() as u32 + 1;
    let spin = object.symbols().unwrap().into_iter().find(|symbol| symbol.name == "spin").unwrap();
    let mut chains = (spin.address..spin.address + spin.size).step_by(4).map(|address| object.source_lines(address));
    let wanted = [line_of("u32 peek("), line_of("// the spin")];
    let chain = chains.find(|chain| chain.iter().map(|place| place.line).eq(wanted)).unwrap();
    assert!(chain[0].file.ends_with("kernels.hip"));
    assert_eq!(demangle("_Z4fillIsEvPT_S0_"), "void fill<short>(short*, short)");
}

#[test]
fn every_truncation_is_an_error() {
    for file in [KERNELS, BUNDLE, V5] {
        assert_eq!(read_all(file), Ok(()));
        for end in 0..file.len() {
            assert!(read_all(&file[..end]).is_err(), "accepted {end} of {} bytes", file.len());
        }
    }
}

#[test]
fn altered_files_never_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let with_dwarf = select(KERNELS, Target::Gfx950).unwrap();
    for (file, rounds) in [(KERNELS, 50), (&with_dwarf, 300), (BUNDLE, 3000), (V5, 3000)] {
        let mut refused = 0;
        for _ in 0..rounds {
            let mut altered = file.to_vec();
            for _ in 0..random.usize(1..8) {
                let at = random.usize(..file.len() - 8);
                let run = random.usize(1..=8);
                altered[at..at + run].fill([0, 0xff, random.u8(..)][random.usize(..3)]);
            }
            let _ = length(&altered);
            refused += u32::from(read_all(&altered).is_err());
        }
        assert!(refused > rounds / 20, "only {refused} of {rounds} were refused");
    }
}

#[test]
fn older_compressed_bundles_hold_the_same_code() {
    let zstd = include_bytes!("../../../fixtures/small-v2.hipfb");
    assert_eq!((zstd[4], code_objects(zstd)), (2, code_objects(BUNDLE)));

    // An LLVM without zstd writes method 0.
    let payload = miniz_oxide::deflate::compress_to_vec_zlib(BUNDLE, 6);
    let total = 24 + payload.len() as u32;
    let zlib = [&zstd[..6], &[0, 0], &total.to_le_bytes(), &zstd[12..24], &payload].concat();
    assert_eq!(code_objects(&zlib), code_objects(BUNDLE));
}

#[test]
fn a_fat_binary_cannot_grow_without_bound() {
    let refusal = |file: &[u8]| wavetank_object::code_objects(file).unwrap_err().to_string();
    let numbers = |numbers: &[u64]| numbers.iter().flat_map(|number| number.to_le_bytes()).collect::<Vec<_>>();
    let vast = [&b"CCOB\x03\0\x01\0"[..], &numbers(&[40, 1 << 40, 0, 0])].concat();
    assert!(refusal(&vast).contains("the most is 4 GiB"));
    let repeated = [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &numbers(&[2, 0, 80, 0, 0, 80, 0])].concat();
    assert!(refusal(&repeated).contains("entries overlap"));
}
