//! Limits that a program must meet here as it must on a GPU. The values are those of ROCm 7.2.4.

use std::fs;

use wavetank_isa::Target;
use wavetank_object::{CodeObject, KernelDescriptor, select};

use crate::{
    KERNELS, assert_mentions,
    guest::{Kernels, Outcome, call, code, download, folder, get, guest, ok, symbol, text, upload, wavetank},
};

/// The fixtures for gfx950, with a change to one kernel's descriptor.
fn with_descriptor(name: &str, change: impl FnOnce(&mut KernelDescriptor)) -> Vec<u8> {
    let mut object = select(KERNELS, Target::Gfx950).unwrap().into_owned();
    let kernels = CodeObject::parse(&object).unwrap().kernels().unwrap();
    let mut kernel = kernels.into_iter().find(|kernel| kernel.name == name).unwrap();
    change(&mut kernel.descriptor);
    // Descriptors are in the first segment, where an address is also an offset in the file.
    object[kernel.descriptor_address as usize..][..64].copy_from_slice(&kernel.descriptor.to_bytes());
    object
}

#[test]
fn a_dynamic_stack_is_the_larger_of_the_limit_and_the_static_size() {
    guest("", || {
        let object = with_descriptor("describe", |descriptor| {
            descriptor.private_segment_size = 2000;
            descriptor.properties |= 1 << 11;
        });
        let kernels = Kernels(get!(hipModuleLoadData(&object[..])));
        let out = upload(&[0; 14]);
        for (limit, scratch) in [(1024, 2000), (3000, 3008)] {
            ok!(hipDeviceSetLimit(0, limit));
            kernels.launch("describe", 0, &[out]);
            assert_eq!(download::<14>(out)[12], scratch, "in the dispatch packet");
        }
        assert_eq!([code!(hipDeviceSetLimit(0, 131_004)), code!(hipDeviceSetLimit(0, 131_005))], [0, 1]);
    })
    .exits_with(0);
}

#[test]
fn a_misaligned_entry_is_found_and_refused() {
    let object = with_descriptor("add", |descriptor| descriptor.entry_offset += 8);
    let stderr = guest("", || {
        let kernels = Kernels(get!(hipModuleLoadData(&object[..])));
        assert_eq!(kernels.try_launch("add", [1, 1, 0], 0, &[upload(&[1]); 3]), 200);
        kernels.launch("empty", 0, &[]);
    })
    .exits_with(0);
    assert_mentions(stderr, &["`add` is not aligned", "8 bytes past a multiple of 256"]);

    let folder = folder();
    fs::write(folder.path().join("in"), object).unwrap();
    let checked = Outcome::of(wavetank().current_dir(&folder).args(["check", "in"]));
    assert_mentions(&checked.stdout, &["(rule entry-alignment) [descriptor]", "add+0x8"]);
    checked.exits_with(1);
}

#[test]
fn code_for_another_mode_of_the_gpu_is_refused() {
    let stderr = guest("", || {
        // The second byte of `e_flags` has two bits for XNACK and two for SRAM ECC: any, off or on, from 1.
        for (modes, expected) in [(0b0101, 0), (0b1110, 0), (0b0111, 209), (0b1001, 209)] {
            let mut object = select(KERNELS, Target::Gfx950).unwrap().into_owned();
            object[49] = modes;
            assert_eq!(code!(hipModuleLoadData(&mut 0u64, &object[..])), expected, "{modes:04b}");
        }
    })
    .exits_with(0);
    assert_mentions(stderr, &["built for gfx950:xnack+", "built for gfx950:sramecc-"]);
}

#[test]
fn a_radeon_reports_the_lds_of_one_compute_unit() {
    guest("--gpu gfx1100", || {
        const LDS_PER_MULTIPROCESSOR: u64 = 10002;
        let mut object = Vec::new();
        let source = tempfile::Builder::new().suffix(".s").tempfile().unwrap();
        fs::write(&source, "empty:\n s_endpgm\n.amdhsa_kernel empty\n.amdhsa_next_free_vgpr 1\n.amdhsa_next_free_sgpr 1\n.end_amdhsa_kernel\n").unwrap();
        wavetank::compile([source.path().to_str().unwrap(), "--gpu=gfx1100", "-o", "-"], &mut object).unwrap();
        let empty = Kernels(get!(hipModuleLoadData(&object[..]))).function("empty");
        assert_eq!(get!(hipDeviceGetAttribute(LDS_PER_MULTIPROCESSOR, 0)), 65_536);
        for (lds, groups) in [(0, 32), (2100, 31), (16_384, 4), (65_537, 0)] {
            assert_eq!(get!(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(empty, 64, lds)), groups, "{lds}");
        }
    })
    .exits_with(0);
}

#[test]
fn errors_have_the_texts_that_programs_look_for() {
    guest("", || {
        let text_of = |code| text(call(symbol("hipGetErrorString"), &[code]));
        assert_eq!(text_of(209), "no kernel image is available for execution on the device");
        assert_eq!(text_of(700), "an illegal memory access was encountered");
        assert_eq!(text_of(719), "unspecified launch failure");
    })
    .exits_with(0);
}
