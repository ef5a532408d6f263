//! Code objects: lifting, linking, far branches and line tables.

use wavetank::{Device, Gpu};

use crate::{GPUS, Scratch, assert_mentions, compile, kernel, printed, run};

const FAT_BINARY: &[u8] = include_bytes!("../../../../fixtures/small.hipfb");

/// Adds a table's entry to `v1`, through a pointer in data.
const LIBRARY: &str = "
.globl add_entry
.type add_entry,@function
add_entry:
    .sreg address[2], value
    s_getpc_b64 %address
    s_add_u32 %address[0], %address[0], pointer@gotpcrel32@lo+4
    s_addc_u32 %address[1], %address[1], pointer@gotpcrel32@hi+12
    s_load_dwordx2 %address, %address, 0
    s_load_dwordx2 %address, %address, 0
    s_load_dword %value, %address, 0
    v_add_u32 v1, %value, v1
    s_setpc_b64 s[30:31]
.data
.globl pointer
.p2align 3
pointer: .quad table + 4
.rodata
table: .long 100, 200
";

const CALLER: &str = "
    v_mov_b32 v1, v0
    s_getpc_b64 s[4:5]
    s_add_u32 s4, s4, add_entry@rel32@lo+4
    s_addc_u32 s5, s5, add_entry@rel32@hi+12
    s_swappc_b64 s[30:31], s[4:5]
    s_call_b64 s[30:31], add_entry
    global_store_dword %at, v1, %out";

#[test]
fn inputs_of_all_kinds_link_and_the_result_lifts_again() {
    let scratch = Scratch::new();
    let caller = scratch.file("caller.s", kernel(CALLER));
    for format in ["asm", "json", "object"] {
        let library = scratch.file("library", compile(LIBRARY, &format!("--gpu gfx942 --emit {format}")).unwrap());
        let object = printed(&format!("{caller} {library} -o -")).unwrap();
        assert_eq!(run(Gpu::Gfx942, &object, 2, &[0; 2]), [400, 401], "{format}");
        assert_eq!(run(Gpu::Gfx942, &compile(object, "").unwrap(), 2, &[0; 2]), [400, 401], "{format}");
        assert_mentions(
            printed(&format!("{caller} {library} {library} -o -")).unwrap_err(),
            &["`add_entry` is defined twice"],
        );
    }
    let weak = scratch.file("weak.s", ".weak add_entry\nadd_entry: v_add_u32 v1, 1, v1\ns_setpc_b64 s[30:31]");
    let strong = scratch.file("strong.s", LIBRARY);
    for (inputs, expected) in [(weak.clone(), 2), (format!("{weak} {strong}"), 400), (format!("{strong} {weak}"), 400)]
    {
        assert_eq!(
            run(Gpu::Gfx942, &printed(&format!("{caller} {inputs} --gpu gfx942 -o -")).unwrap(), 1, &[0]),
            [expected]
        );
    }
    let other = scratch.file("other.s", ".amdgcn_target \"gfx950\"\ns_endpgm");
    assert_mentions(printed(&format!("{caller} {other} -o -")).unwrap_err(), &["other.s", "gfx950"]);
}

#[test]
fn a_fat_binary_gives_the_code_for_the_gpu() {
    assert_mentions(compile(FAT_BINARY, "").unwrap_err(), &["choose one with --gpu"]);
    let device = Device::new(Gpu::Gfx950).unwrap();
    let object = compile(FAT_BINARY, "--gpu gfx950").unwrap();
    let data = device.upload(&[1u32, 2, 3]).unwrap();
    device
        .load(&object)
        .unwrap()
        .kernel("scale")
        .unwrap()
        .launch([1; 3], [3, 1, 1])
        .buffer(&data)
        .value(7u32)
        .run()
        .unwrap();
    assert_eq!(data.to_vec(), [7, 14, 21]);
}

#[test]
fn code_whose_addresses_cannot_be_followed_is_refused() {
    let cases = [
        ("s_getpc_b64 s[0:1]\ns_load_dword s0, s[0:1], 64\ns_endpgm", "cannot be moved"),
        ("s_setpc_b64 s[0:1]", "known only at run time"),
        (".long 0xffffffff\ns_endpgm", "cannot decode FFFFFFFF"),
        ("s_cbranch_scc0 1\ns_mov_b32 s0, 0xbf810000\ns_endpgm", "middle of an instruction"),
    ];
    for (lines, message) in cases {
        let object = compile(format!(".include \"kernel.inc\"\nstart\n{lines}\nfinish"), "--gpu gfx942").unwrap();
        assert_mentions(compile(object, "").unwrap_err(), &["in.s+0x", message]);
    }
}

#[test]
fn damaged_objects_are_refused_or_compiled_but_never_panic() {
    let scratch = Scratch::new();
    let object =
        printed(&format!("{} {} --gpu gfx942 -o -", scratch.file("a", kernel(CALLER)), scratch.file("b", LIBRARY)))
            .unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut outcomes = [0; 2];
    for _ in 0..800 {
        let mut damaged = object.clone();
        (0..3).for_each(|_| damaged[random.usize(4..object.len())] = [0, 0xff, random.u8(..)][random.usize(..3)]);
        outcomes[usize::from(compile(damaged, "").is_ok())] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 50), "{outcomes:?}");
}

#[test]
fn branches_reach_across_any_distance() {
    let lines = ".vreg x\n.sreg i\nv_mov_b32 %x, v0\ns_mov_b32 %i, 0\n.Ltop: s_cmp_eq_u32 %i, 1\ns_cbranch_scc1 .Lnext
        .rept 36000\nv_add_u32 %x, 100, %x\n.endr\n.Lnext: s_add_u32 %i, %i, 1\ns_cmp_lt_u32 %i, 3\ns_cbranch_scc1 .Ltop
        global_store_dword %at, %x, %out";
    assert_eq!(run(Gpu::Gfx942, &compile(kernel(lines), "-O0").unwrap(), 2, &[0; 2]), [7_200_000, 7_200_001]);
    assert_mentions(compile(kernel(lines), "-O0 --skip-pass far-branches").unwrap_err(), &["a branch cannot go"]);
}

#[test]
fn a_spill_far_into_scratch_keeps_its_value() {
    for gpu in GPUS {
        let (store, load) = if GPUS[..3].contains(&gpu) {
            ("global_store_dword", "global_load_dword")
        } else {
            ("global_store_b32", "global_load_b32")
        };
        let each = |line: String| (0..1100).map(|number| line.replace('#', &number.to_string())).collect::<String>();
        let loads = each(format!(".vreg x#\n{load} %x#, %at, %out\nv_xor_b32 %x#, #, %x#\n"));
        let uses = each("v_xad_u32 %sum, %x#, 0, %sum\n".to_owned());
        let source = format!(
            ".include \"kernel.inc\"\nbegin\n.vreg sum\n{loads}v_mov_b32 %sum, 0\n{uses}{store} %at, %sum, %out\nend"
        );
        let object = compile(source, &format!("--gpu {gpu} -O0 --max-vgprs 16 --max-agprs 0")).unwrap();
        assert_eq!(
            run(gpu, &object, 2, &[5, 77]),
            [5, 77].map(|x| (0..1100).map(|number| x ^ number).sum::<u32>()),
            "{gpu}"
        );
    }
}

#[test]
fn the_line_table_survives_lifting() {
    let with_lines = kernel(".file 1 \"dir\" \"source.c\"\n.loc 1 77 3\nglobal_store_dword %at, v0, %out offset:64");
    for (source, place) in
        [(kernel("global_store_dword %at, v0, %out offset:64"), "in.s:4"), (with_lines, "dir/source.c:77")]
    {
        let first = compile(source, "").unwrap();
        for object in [compile(&first, "").unwrap(), first] {
            let device = Device::new(Gpu::Gfx942).unwrap();
            let kernel = device.load(&object).unwrap().kernel("k").unwrap();
            let buffer = device.zeroed::<u32>(1).unwrap();
            assert_mentions(kernel.launch([1; 3], [1; 3]).buffer(&buffer).run().unwrap_err(), &[place]);
        }
    }
}
