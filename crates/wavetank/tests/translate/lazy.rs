//! With a host, each kernel is translated when it is asked for, and shares its library's data.

use wavetank::{Device, ErrorKind, Gpu, Module};

use crate::{HOSTS, assemble, assert_mentions, checking};

/// Loads the buffer's address into s[4:5], and the work-item's offset in it into v2.
const START: &str = "s_load_dwordx2 s[4:5], s[0:1], 0\nv_lshlrev_b32 v2, 2, v0";
const FINISH: &str = "global_store_dword v2, v1, s[4:5]\ns_endpgm";
/// Adds the work-item's index to v1, through registers that an RDNA host has elsewhere.
const CALLEE: &str = ".type callee,@function
    callee: v_accvgpr_write_b32 a0, v0\nv_accvgpr_read_b32 v3, a0\nv_add_u32 v1, v1, v3\ns_setpc_b64 s[30:31]";
const DATA: &str = ".data\n.p2align 3\n.globl table, after\n.type table,@object\n.type after,@object
    table: .long 10, 20, 30, 40\n.size table, 16\nafter: .long 0, 0, 0, 0\n.size after, 16";

/// Puts the address of `label` in s[6:7].
fn address_of(label: &str) -> String {
    format!("s_getpc_b64 s[6:7]\ns_add_u32 s6, s6, {label}@rel32@lo+4\ns_addc_u32 s7, s7, {label}@rel32@hi+12")
}

/// Kernels, by name and body, which each take one buffer.
fn library(kernels: &[(&str, &str)]) -> Vec<u8> {
    let mut source = String::new();
    let mut metadata = String::new();
    for (name, body) in kernels {
        let one = crate::kernel(&format!("{START}\n{body}\n{FINISH}"), "", 1);
        let (code, _) = one.split_once(".amdgpu_metadata").unwrap();
        let code = code.replace(" k\n", &format!(" {name}\n")).replace(" k,", &format!(" {name},"));
        source += &code.replace("\nk:", &format!("\n{name}:")).replace("free_vgpr 56", "free_vgpr 60");
        metadata += &format!(
            "  - {{.name: {name}, .symbol: {name}.kd, .args: [{{.offset: 0, .size: 8, .value_kind: global_buffer}}]}}\n"
        );
    }
    let rest = format!(".text\n{CALLEE}\n{DATA}\n.amdgpu_metadata\namdhsa.kernels:\n{metadata}.end_amdgpu_metadata\n");
    assemble(Gpu::Gfx950, &(source + &rest))
}

fn devices() -> impl Iterator<Item = Device> {
    HOSTS.into_iter().map(|host| checking(Gpu::Gfx950).host(host).build().unwrap())
}

fn results(device: &Device, module: &Module, name: &str, dynamic_lds: u32) -> Vec<u32> {
    let buffer = device.zeroed(4).unwrap();
    module.kernel(name).unwrap().launch([1; 3], [4, 1, 1]).buffer(&buffer).dynamic_lds(dynamic_lds).run().unwrap();
    assert!(device.take_findings().is_empty());
    buffer.to_vec()
}

#[test]
fn a_kernel_that_is_refused_does_not_stop_the_others() {
    let call = format!("v_mov_b32 v1, 5\n{}\ns_swappc_b64 s[30:31], s[6:7]", address_of("callee"));
    let object = library(&[("refused", "v_mfma_ld_scale_b32 v0, v1"), ("calls", &call)]);
    for device in devices() {
        let module = device.load(&object).unwrap();
        assert_eq!(results(&device, &module, "calls", 0), [5, 6, 7, 8]);
        let error = module.kernel("refused").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Untranslatable);
        assert_mentions(error, &["v_mfma_ld_scale_b32"]);
    }
}

#[test]
fn kernels_and_the_program_share_variables_and_are_held_to_them() {
    let read = format!("{}\nglobal_load_dword v1, v2, s[6:7]", address_of("table"));
    let double = format!("{read}\nv_add_u32 v1, v1, v1\nglobal_store_dword v2, v1, s[6:7]");
    let object = library(&[("read", &read), ("double", &double)]);
    let verifying = checking(Gpu::Gfx950).host(Gpu::Gfx1201).verify().build().unwrap();
    for device in devices().chain([verifying]) {
        // The second load is elsewhere, so a translation that was kept from the first would be wrong.
        for module in [device.load(&object).unwrap(), device.load(&object).unwrap()] {
            assert_eq!(results(&device, &module, "double", 0), [20, 40, 60, 80]);
            assert_eq!(results(&device, &module, "read", 0), [20, 40, 60, 80]);
            assert_eq!(module.variable::<u32>("table").unwrap().to_vec(), [20, 40, 60, 80]);
        }
        let buffer = device.zeroed::<u32>(5).unwrap();
        let read = device.load(&object).unwrap().kernel("read").unwrap();
        assert_mentions(read.launch([1; 3], [5, 1, 1]).buffer(&buffer).run().unwrap_err(), &["table"]);
    }
}

#[test]
fn a_function_pointer_passes_from_one_kernel_to_another() {
    let give = format!(
        "{}\nv_mov_b32 v4, s6\nv_mov_b32 v5, s7\nv_mov_b32 v1, 0\n{}\nglobal_store_dwordx2 v1, v[4:5], s[6:7]",
        address_of("callee"),
        address_of("after")
    );
    // It has registers where the other kernel's translation would have had the callee's own.
    let take = format!(
        "{}\ns_load_dwordx2 s[6:7], s[6:7], 0\nv_mov_b32 v1, 1\n{}s_swappc_b64 s[30:31], s[6:7]\n{}",
        address_of("after"),
        (4..56).map(|number| format!("v_mov_b32 v{number}, 1\n")).collect::<String>(),
        (4..56).map(|number| format!("v_add_u32 v1, v1, v{number}\n")).collect::<String>(),
    );
    let object = library(&[("give", &give), ("take", &take)]);
    for host in HOSTS {
        // Every lane stores the same pointer, which the checks would report.
        let device = Device::builder(Gpu::Gfx950).host(host).build().unwrap();
        let module = device.load(&object).unwrap();
        results(&device, &module, "give", 0);
        assert_eq!(results(&device, &module, "take", 0), [53, 54, 55, 56]);
    }
}

#[test]
fn a_launch_with_more_lds_than_the_host_gets_a_translation_of_its_own() {
    let object = library(&[("small", "ds_write_b32 v2, v0\nds_read_b32 v1, v2")]);
    for device in devices() {
        let module = device.load(&object).unwrap();
        for dynamic_lds in [16, 100 << 10, 16] {
            assert_eq!(results(&device, &module, "small", dynamic_lds), [0, 1, 2, 3]);
        }
    }
}
