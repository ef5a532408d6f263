//! A program as assembly with virtual registers, in the patterns that compilers use for divergence.

use wavetank::Gpu;

use super::program::{Operator, Program, SCALARS, Source, Statement, VECTORS};

/// CDNA's names, and RDNA's.
const RENAMED: [(&str, &str); 5] = [
    ("v_add_u32", "v_add_nc_u32"),
    ("_dword ", "_b32 "),
    ("ds_read_", "ds_load_"),
    ("ds_write_", "ds_store_"),
    ("s_andn2_", "s_and_not1_"),
];

fn source(source: Source) -> String {
    match source {
        Source::Vector(index) => format!("%v{index}"),
        Source::Scalar(index) => format!("%s{index}"),
        Source::Constant(value) => (value as i32).to_string(),
    }
}

/// `next` numbers the labels and the new registers. `WAVE`, `MASK` and `EXEC` depend on the wave size.
fn block(list: &[Statement], next: &mut u32) -> String {
    list.iter().map(|each| statement(each, next) + "\n").collect()
}

fn statement(statement: &Statement, next: &mut u32) -> String {
    *next += 1;
    let n = *next;
    match *statement {
        Statement::Vector(operator, to, a, b) => {
            let name = ["add_u32", "xor_b32", "or_b32", "and_b32", "mul_lo_u32", "lshlrev_b32"][operator as usize];
            format!("v_{name} %v{to}, {}, {}", source(a), source(b))
        }
        Statement::Scalar(Operator::Shift, to, a, b) => format!("s_lshl_b32 %s{to}, {}, {}", source(b), source(a)),
        Statement::Scalar(operator, to, a, b) => {
            let name = ["add_i32", "xor_b32", "or_b32", "and_b32", "mul_i32"][operator as usize];
            format!("s_{name} %s{to}, {}, {}", source(a), source(b))
        }
        Statement::Copy(to, from) => format!("v_mov_b32 %v{to}, {}", source(from)),
        Statement::Least(to, a, b) => format!(".sreg m{n}[MASK]\nv_cmp_lt_u32 %m{n}, %v{a}, %v{b}\nv_cndmask_b32 %v{to}, %v{b}, %v{a}, %m{n}"),
        Statement::WideShift(low, high, count) => format!(
            ".vreg w{n}[2]\nv_mov_b32 %w{n}[0], %v{low}\nv_mov_b32 %w{n}[1], %v{high}\nv_lshlrev_b64 %w{n}, {count}, %w{n}
            v_mov_b32 %v{low}, %w{n}[0]\nv_mov_b32 %v{high}, %w{n}[1]"
        ),
        Statement::Load(to, dword) => format!("global_load_dword %v{to}, %input, %out offset:{}", 4 * dword),
        Statement::Exchange(variable, slot) => format!(
            ".vreg t{n}\nds_read_b32 %t{n}, %at offset:slot{slot}\nds_write_b32 %at, %v{variable} offset:slot{slot}
            v_mov_b32 %v{variable}, %t{n}"
        ),
        Statement::ReadLane(to, from, lane) => format!("v_readlane_b32 %s{to}, %v{from}, {lane}"),
        Statement::If { on, bit, ref arms, skips } => {
            let skip = |label: &str| if skips { format!("s_cbranch_execz .L{label}{n}") } else { String::new() };
            format!(
                ".sreg m{n}[MASK], saved{n}[MASK]\n.vreg t{n}, merged{n}\nv_bfe_u32 %t{n}, %v{on}, {bit}, 1\nv_cmp_ne_u32 %m{n}, 0, %t{n}
                s_and_saveexec_bWAVE %saved{n}, %m{n}\ns_xor_bWAVE %saved{n}, EXEC, %saved{n}\n{}\nv_mov_b32 %merged{n}, 3\n{}
                .Lelse{n}: s_andn2_saveexec_bWAVE %saved{n}, %saved{n}\n{}\n{}v_mov_b32 %merged{n}, 5
                .Lend{n}: s_or_bWAVE EXEC, EXEC, %saved{n}\nv_add_u32 %v{on}, %v{on}, %merged{n}",
                skip("else"), block(&arms[0], next), skip("end"), block(&arms[1], next)
            )
        }
        Statement::While(on, ref body) => format!(
            ".sreg m{n}[MASK], done{n}[MASK]\n.vreg t{n}\nv_and_b32 %t{n}, 3, %v{on}\ns_mov_bWAVE %done{n}, 0\n.Lloop{n}:\n{}
            v_cmp_eq_u32 %m{n}, 0, %t{n}\nv_add_u32 %t{n}, -1, %t{n}\ns_or_bWAVE %done{n}, %m{n}, %done{n}
            s_andn2_bWAVE EXEC, EXEC, %done{n}\ns_cbranch_execnz .Lloop{n}\ns_or_bWAVE EXEC, EXEC, %done{n}",
            block(body, next)
        ),
        Statement::Repeat(count, ref body) => format!(
            ".sreg i{n}\ns_mov_b32 %i{n}, 0\n.Lloop{n}:\n{}s_add_i32 %i{n}, %i{n}, 1\ns_cmp_lt_u32 %i{n}, {count}\ns_cbranch_scc1 .Lloop{n}",
            block(body, next)
        ),
    }
}

pub fn of(program: &Program, gpu: Gpu, lanes: usize) -> String {
    let mut text =
        ".include \"kernel.inc\"\n.amdgpu_lds slot0, 512\n.amdgpu_lds slot1, 512\nbegin\n.vreg input, seven\n"
            .to_owned();
    text += "v_lshlrev_b32 %input, 4, v0\nv_mov_b32 %seven, 7\nds_write_b32 %at, %seven offset:slot0\nds_write_b32 %at, %seven offset:slot1\n";
    text.extend((0..VECTORS).map(|index| {
        format!(
            ".vreg v{index}\nglobal_load_dword %v{index}, %input, %out offset:{}\nv_add_u32 %v{index}, {index}, %v{index}\n",
            index % 4 * 4
        )
    }));
    text.extend((0..SCALARS).map(|index| format!(".sreg s{index}\ns_mov_b32 %s{index}, {index}\n")));
    text += &block(&program.0, &mut 0);
    for (row, name) in (0..VECTORS).map(Source::Vector).chain((0..SCALARS).map(Source::Scalar)).map(source).enumerate()
    {
        text += &format!(
            ".vreg place, value\nv_add_u32 %place, {}, %at\nv_mov_b32 %value, {name}\nglobal_store_dword %place, %value, %out\n",
            512 * (4 + row)
        );
    }
    text = text.replace("WAVE", &lanes.to_string()).replace("MASK", &(lanes / 32).to_string()) + "end\n";
    text = text.replace("EXEC", if lanes == 64 { "exec" } else { "exec_lo" });
    for (cdna, rdna) in RENAMED.into_iter().filter(|_| matches!(gpu, Gpu::Gfx1100 | Gpu::Gfx1201)) {
        text = text.replace(cdna, rdna);
    }
    if gpu == Gpu::Gfx1201 { text.replace("s_add_i32", "s_add_co_i32") } else { text }
}
