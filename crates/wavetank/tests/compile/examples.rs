//! The kernels in `examples/asm`.

use std::fs;

use wavetank::Device;

use crate::{GPUS, compile};

#[test]
fn the_bf16_matmul_has_no_wait_written_and_runs_right() {
    let source = fs::read_to_string("../../examples/asm/matmul_bf16.s").unwrap();
    assert!(!source.contains("s_wait") && !source.contains("s_nop"));
    // Small integers, so that every sum is exact in any order.
    let m = 64;
    let n = 96;
    let k = 160;
    let mut random = fastrand::Rng::with_seed(1);
    let [a, b] = [m, n].map(|rows| (0..rows * k).map(|_| f32::from(random.i8(-8..=8))).collect::<Vec<_>>());
    let expected: Vec<f32> = (0..m * n).map(|at| (0..k).map(|i| a[at / n * k + i] * b[at % n * k + i]).sum()).collect();
    for gpu in &GPUS[..3] {
        for flags in ["-O0", "-O0 --allocator lsa", "-O2", "-O2 --allocator lsa", "--max-vgprs 12 --max-agprs 6"] {
            let object = compile(&source, &format!("--gpu {gpu} {flags}")).unwrap();
            let device = Device::builder(*gpu).check().build().unwrap();
            let [a, b] = [&a, &b].map(|matrix| {
                device.upload(&matrix.iter().map(|x| (x.to_bits() >> 16) as u16).collect::<Vec<_>>()).unwrap()
            });
            let c = device.zeroed::<f32>(m * n).unwrap();
            let kernel = device.load(&object).unwrap().kernel("matmul_bf16").unwrap();
            let launch = kernel.launch([n as u32 / 32, m as u32 / 32, 1], [256, 1, 1]);
            launch.buffer(&a).buffer(&b).buffer(&c).value(n as u32).value(k as u32).run().unwrap();
            assert!(c.to_vec() == expected, "{gpu} {flags}");
            let findings = device.take_findings();
            assert!(findings.is_empty(), "{gpu} {flags}: {findings:?}");
        }
    }
}
