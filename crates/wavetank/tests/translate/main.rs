//! Tests of translation. What it makes is run on the emulator, and compared with the original or with plain arithmetic.

mod rules;

use std::num::NonZeroUsize;

use wavetank::{Device, DeviceBuilder, Gpu};

const HOSTS: [Gpu; 3] = [Gpu::Gfx942, Gpu::Gfx1100, Gpu::Gfx1201];

/// A kernel `k`, with these lines in its descriptor, whose arguments are `buffers` pointers.
fn kernel(body: &str, descriptor: &str, buffers: usize) -> String {
    let arguments: Vec<_> =
        (0..buffers).map(|at| format!("{{.offset: {}, .size: 8, .value_kind: global_buffer}}", 8 * at)).collect();
    format!(
        ".text\n.globl k\n.p2align 8\n.type k,@function\nk:\n{body}\n.rodata\n.p2align 6\n.amdhsa_kernel k
        .amdhsa_user_sgpr_kernarg_segment_ptr 1\n.amdhsa_next_free_vgpr 56\n.amdhsa_next_free_sgpr 102
        .amdhsa_accum_offset 56\n{descriptor}\n.end_amdhsa_kernel\n.amdgpu_metadata\namdhsa.kernels:
  - {{.name: k, .symbol: k.kd, .args: [{}]}}\n.end_amdgpu_metadata\n",
        arguments.join(", ")
    )
}

/// Assembles `source` with its registers as they are, and adds the waits and the padding that it needs.
#[track_caller]
fn assemble(gpu: Gpu, source: &str) -> Vec<u8> {
    let (file, mut object) = (tempfile::NamedTempFile::new().unwrap(), Vec::new());
    std::fs::write(&file, source).unwrap();
    let passes = "--pass=insert-waits,pad-hazards,far-branches,set-resources";
    wavetank::compile([file.path().to_str().unwrap(), "--gpu", &gpu.to_string(), passes, "-o", "-"], &mut object)
        .unwrap();
    object
}

fn checking(gpu: Gpu) -> DeviceBuilder {
    Device::builder(gpu).threads(NonZeroUsize::MIN).check()
}
