//! Whole launches on gfx1250: clusters, whose workgroups can wait for each other, and copies of tensors.

use wavetank::{Device, Error, ErrorKind, Gpu};

use crate::compile;

const CLUSTER_BARRIER: &str = "s_barrier_signal -3\ns_barrier_wait -3";
const LANES: u32 = 32;

/// Four workgroups each store their number, and after `between` copy what their neighbour in the cluster has stored.
/// It gives the copies, and the kinds of the findings.
fn exchange(between: &str, cluster: u32) -> Result<(Vec<u32>, Vec<&'static str>), Error> {
    let source = format!(
        r#".include "kernel.inc"
        begin
        .sreg member, group
        .vreg own, other, value
        s_and_b32 %member, ttmp6, 15
        s_lshl1_add_u32 %group, ttmp9, %member
        v_lshl_add_u32 %own, %group, 7, %at
        v_mov_b32 %value, %group
        global_store_b32 %own, %value, %out
        s_wait_storecnt 0
        {between}
        global_inv scope:SCOPE_SE
        v_xor_b32 %other, 128, %own
        global_load_b32 %value, %other, %out
        global_store_b32 %own, %value, %out offset:512
        end"#
    );
    let device = Device::builder(Gpu::Gfx1250).check().build()?;
    let kernel = device.load(&compile(source, "--gpu gfx1250").unwrap())?.kernel("k")?;
    let buffer = device.upload(&[0u32; 256])?;
    kernel.launch([4, 1, 1], [LANES, 1, 1]).cluster([cluster, 1, 1]).buffer(&buffer).run()?;
    let copies = buffer.to_vec().into_iter().skip(128).step_by(LANES as usize).collect();
    Ok((copies, device.take_findings().iter().map(|finding| finding.kind()).collect()))
}

#[test]
fn the_barrier_of_a_cluster_orders_its_workgroups() {
    assert_eq!(exchange(CLUSTER_BARRIER, 2).unwrap(), (vec![1, 0, 3, 2], vec![]));
}

#[test]
fn without_it_they_race() {
    let (_, kinds) = exchange("", 2).unwrap();
    assert!(kinds.contains(&"global-race"), "{kinds:?}");
}

#[test]
fn a_cluster_must_divide_the_grid() {
    let error = exchange(CLUSTER_BARRIER, 3).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidLaunch);
    assert!(error.to_string().contains("divides the grid"), "{error}");
}

/// Loads a tile of 64 dwords from a buffer of 48, which the descriptor says has `length`. It gives the last 32.
fn load_tile(length: u32) -> Result<Vec<u32>, Error> {
    let source = format!(
        r#".include "kernel.inc"
        begin
        .sreg places[4], shape[8]
        .vreg value
        s_mov_b64 %places[0:1], 1
        s_mov_b32 %places[2], %out[0]
        s_or_b32 %places[3], %out[1], 0x80000000
        s_mov_b32 %shape[0], 0x20000
        s_mov_b32 %shape[1], {length} << 16
        s_mov_b32 %shape[2], 1 << 16
        s_mov_b32 %shape[3], 64 << 16
        s_mov_b32 %shape[4], 1
        s_mov_b32 %shape[5], 64
        s_mov_b64 %shape[6:7], 0
        tensor_load_to_lds %places, %shape
        ds_load_b32 %value, %at offset:128
        global_store_b32 %at, %value, %out
        end 256"#
    );
    let device = Device::builder(Gpu::Gfx1250).check().build()?;
    let kernel = device.load(&compile(source, "--gpu gfx1250").unwrap())?.kernel("k")?;
    let buffer = device.upload(&[7u32; 48])?;
    kernel.launch([1; 3], [LANES, 1, 1]).buffer(&buffer).run()?;
    assert!(device.take_findings().is_empty());
    Ok(buffer.to_vec()[..32].to_vec())
}

#[test]
fn a_tile_is_zero_beyond_its_tensor() {
    assert_eq!(load_tile(48).unwrap(), [[7; 16], [0; 16]].concat());
}

#[test]
fn a_descriptor_that_reaches_beyond_its_buffer_is_a_fault() {
    let error = load_tile(49).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::MemoryFault);
    assert!(error.to_string().contains("tensor_load_to_lds"), "{error}");
}

#[test]
fn a_move_that_pads_a_hazard_waits_for_an_access_that_may_be_replayed() {
    let source = r#".include "kernel.inc"
        begin
        .vreg other
        s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1
        v_cmpx_le_u32 0, %at
        global_store_b32 %at, %at, %out
        v_permlane16_b32 %other, %at, 0, 0
        global_store_b32 %at, %other, %out offset:128
        end"#;
    let object = compile(source, "--gpu gfx1250 -O0").unwrap();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("padded.hsaco");
    std::fs::write(&file, object).unwrap();
    let checked = std::process::Command::new(env!("CARGO_BIN_EXE_wavetank"))
        .args(["check", "--strict"])
        .arg(file)
        .output()
        .unwrap();
    assert!(checked.status.success(), "{checked:?}");
}
