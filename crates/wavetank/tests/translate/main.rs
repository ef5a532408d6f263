//! Tests of translation. What it makes is run on the emulator, and compared with the original or with plain arithmetic.

mod command;
mod instrument;
mod lazy;
mod objects;
mod rules;
mod virtual_lds;

use std::num::NonZeroUsize;

use wavetank::{Device, DeviceBuilder, Error, Gpu};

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
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut object = Vec::new();
    std::fs::write(&file, source).unwrap();
    let passes = "--pass=insert-waits,pad-hazards,far-branches,set-resources";
    wavetank::compile([file.path().to_str().unwrap(), "--gpu", &gpu.to_string(), passes, "-o", "-"], &mut object)
        .unwrap();
    object
}

fn checking(gpu: Gpu) -> DeviceBuilder {
    Device::builder(gpu).threads(NonZeroUsize::MIN).check()
}

/// What a launch of `k` leaves in a buffer of `len` zeros. Any finding of the checks fails the test.
#[track_caller]
fn run(
    device: &Device,
    object: &[u8],
    grid: [u32; 3],
    items: u32,
    dynamic_lds: u32,
    len: usize,
) -> Result<Vec<u32>, Error> {
    let buffer = device.zeroed(len)?;
    let kernel = device.load(object)?.kernel("k")?;
    kernel.launch(grid, [items, 1, 1]).buffer(&buffer).dynamic_lds(dynamic_lds).run()?;
    let findings = device.take_findings();
    assert!(findings.is_empty(), "{findings:?}");
    Ok(buffer.to_vec())
}

/// `source` translated for each host, with a device of that host's.
fn on_hosts(source: &str) -> impl Iterator<Item = (Device, Vec<u8>)> + use<> {
    let object = assemble(Gpu::Gfx950, source);
    HOSTS.into_iter().map(move |host| (checking(host).build().unwrap(), wavetank::translate(&object, host).unwrap()))
}

#[track_caller]
fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in:\n{text}"));
}

/// `bytes` with the first `old` in them overwritten by `new`.
#[track_caller]
fn patched(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let at = bytes.windows(old.len()).position(|window| window == old).unwrap();
    let mut bytes = bytes.to_vec();
    bytes[at..at + new.len()].copy_from_slice(new);
    bytes
}
