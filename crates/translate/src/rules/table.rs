//! Every guest mnemonic, and what each host does with it. `{a,b}` stands for both words, as in a shell.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use wavetank_backend::ir::Op;
use wavetank_isa::{Family, Target};

use super::{atomic, bits, floats, lanes, lds_loads, matrix, small_floats};
use crate::{
    emitter::Emitter,
    rdna::{self, memory, scalar, vector},
};

#[derive(Clone, Copy)]
pub(super) enum Rule<Name = &'static str> {
    Same,
    /// Re-encoded under this name. In the table, a pattern with as many names as the row's.
    As(Name),
    Expand(fn(&mut Emitter, &Op)),
    Refuse(&'static str),
}
use Rule::*;

/// Some mnemonics, and their rules on CDNA3, RDNA3 and RDNA4.
struct Row(&'static str, [Rule; 3]);

/// Every host has these, under the same names.
const fn common(names: &'static str) -> Row {
    renamed(names, names)
}

const fn renamed(names: &'static str, on_rdna: &'static str) -> Row {
    cdna(names, As(on_rdna))
}

const fn renamed_in_rdna4(names: &'static str, new: &'static str) -> Row {
    Row(names, [Same, As(names), As(new)])
}

/// CDNA3 has these as they are.
const fn cdna(names: &'static str, on_rdna: Rule) -> Row {
    Row(names, [Same, on_rdna, on_rdna])
}

/// No host has these, or not with the guest's meaning.
const fn new(names: &'static str, rule: fn(&mut Emitter, &Op)) -> Row {
    Row(names, [Expand(rule); 3])
}

const FORMATTED: Rule = Refuse("RDNA numbers the formats of buffers otherwise");
const SCALAR_WRITE: Rule = Refuse("RDNA's scalar unit cannot write memory");
const DEBUGGING: Rule = Refuse("it belongs to the guest's debugger or trap handler");
const GRAPHICS: Rule = Refuse("it serves graphics, and RDNA has no equal of it");
const SPARSE: Rule = Refuse("sparse matrix products are translated only for CDNA hosts");

#[rustfmt::skip]
const NEW_IN_CDNA4: &[Row] = &[
    new("v_cvt_pk_bf16_f32", floats::pack_bf16),
    new("v_cvt_pk_f16_f32", floats::pack_f16),
    new("v_cvt_f32_bf16", floats::widen_bf16),
    new("v_dot2{,c}_f32_bf16", floats::dot_bf16),
    new("v_{min,max}imum3_f32 v_pk_{min,max}imum3_f16", floats::extreme),
    new("v_bitop3_b{16,32}", bits::truth_table),
    new("v_prng_b32", bits::random),
    new("v_ashr_pk_{i,u}8_i32", bits::shift_and_pack),
    new("v_permlane{16,32}_swap_b32", lanes::swap_rows),
    new("ds_read_b64_tr_b{4,8,16} ds_read_b96_tr_b6", lds_loads::transposed),
    new("global_load_lds_dwordx{3,4}", lds_loads::through_registers),
    Row("buffer_atomic_pk_add_bf16", [Expand(atomic::in_a_loop), Expand(atomic::in_a_loop), As("buffer_atomic_pk_add_bf16")]),
    new("v_cvt_scalef32_pk_{fp8,bf8,fp4}_{f32,f16,bf16} v_cvt_scalef32_pk_{f32,f16,bf16}_{fp8,bf8,fp4}
         v_cvt_scalef32_{f32,f16}_{fp8,bf8} v_cvt_scalef32_sr_{fp8,bf8,pk_fp4,pk32_fp6,pk32_bf6}_{f32,f16,bf16}
         v_cvt_scalef32_2xpk16_{fp6,bf6}_f32 v_cvt_scalef32_pk32_{fp6,bf6}_{f16,bf16}
         v_cvt_scalef32_pk32_{f32,f16,bf16}_{fp6,bf6} v_cvt_sr_{f16,bf16}_f32", small_floats::convert),
    Row("v_mfma_f32_{16x16x32,32x32x16}_{f16,bf16} v_mfma_i32_{16x16x64,32x32x32}_i8",
        [Expand(matrix::in_halves), Expand(rdna::matrix::by_wmma), Expand(rdna::matrix::by_wmma)]),
    new("v_mfma{,_scale}_f32_{16x16x128,32x32x64}_f8f6f4", matrix::in_steps),
    Row("v_smfmac_f32_{16x16x64,32x32x32}_{f16,bf16} v_smfmac_i32_{16x16x128,32x32x64}_i8
         v_smfmac_f32_{16x16x128,32x32x64}_{fp8,bf8}_{fp8,bf8}", [Expand(matrix::in_steps), SPARSE, SPARSE]),
    Row("v_mfma_ld_scale_b32", [Refuse("it is not followed by the product that it scales"); 3]),
];

/// FP8 is OCP on gfx950, and FNUZ on gfx942.
#[rustfmt::skip]
const OTHER_MEANING: &[Row] = &[
    new("v_cvt_{,pk_}f32_{fp8,bf8} v_cvt_{pk,sr}_{fp8,bf8}_f32", small_floats::convert),
    new("v_mfma_f32_{16x16x32,32x32x16}_{fp8,bf8}_{fp8,bf8}", matrix::in_steps),
    Row("v_smfmac_f32_{16x16x64,32x32x32}_{fp8,bf8}_{fp8,bf8}", [Expand(matrix::in_steps), SPARSE, SPARSE]),
];

#[rustfmt::skip]
const MATRIX: &[Row] = &[
    cdna("v_mfma_f32_{16x16x16,32x32x8}_{f16,bf16} v_mfma_i32_{16x16x32,32x32x16}_i8", Expand(rdna::matrix::by_wmma)),
    cdna("v_mfma_f32_{32x32x4_2b,16x16x4_4b,4x4x4_16b}_{f16,bf16} v_mfma_i32_{32x32x4_2b,16x16x4_4b,4x4x4_16b}_i8
          v_mfma_f32_{32x32x1_2b,16x16x1_4b,4x4x1_16b,32x32x2,16x16x4}_f32 v_mfma_f32_{16x16x8,32x32x4}_xf32
          v_mfma_f64_{16x16x4,4x4x4_4b}_f64", Expand(rdna::matrix::by_elements)),
    cdna("v_smfmac_f32_{16x16x32,32x32x16}_{f16,bf16} v_smfmac_i32_{16x16x64,32x32x32}_i8", SPARSE),
];

#[rustfmt::skip]
const VECTOR: &[Row] = &[
    common("v_{add,mul,fma,ceil,floor,trunc,rndne,fract,rcp,rsq,sqrt,ldexp,frexp_mant,div_fixup}_f{16,32,64}
            v_{sub,subrev,sin,cos,exp,log}_f{16,32} v_div_{fmas,scale}_f{32,64} v_{fmac,fmaak,fmamk,rcp_iflag}_f32
            v_frexp_exp_{i16_f16,i32_f32,i32_f64} v_trig_preop_f64 v_cube{id,ma,sc,tc}_f32 v_fma_mix{_f32,lo_f16,hi_f16}
            v_cvt_f16_{f32,i16,u16} v_cvt_f32_{f16,f64,i32,u32,ubyte0,ubyte1,ubyte2,ubyte3} v_cvt_f64_{f32,i32,u32}
            v_cvt_{,norm_}{i,u}16_f16 v_cvt_{i,u}32_f{32,64} v_cvt_{off_f32_i4,pk_i16_i32,pk_u16_u32,pk_u8_f32}
            v_{add3,add_lshl,lshl_add,xad,add_co,sub_co,subrev_co,mul_lo}_u32 v_mul_lo_u16 v_mul_hi_{i,u}32
            v_{mul,mul_hi,mad}_{i32_i24,u32_u24} v_mad_{i16,u16,i32_i16,u32_u16} v_{min,max,min3,max3,med3}_{i,u}{16,32}
            v_{and,or,or3,xor,xnor,not,and_or,lshl_or,bfi,bfm,bfrev,perm,alignbit,alignbyte,cndmask,mov,swap}_b32
            v_{lshlrev_b,lshrrev_b,ashrrev_i}{16,32,64} v_bfe_{i,u}32 v_{bcnt,mbcnt_lo,mbcnt_hi}_u32_b32
            v_{readlane,readfirstlane,writelane}_b32 v_{lerp,msad,sad,sad_hi,mqsad_u32,mqsad_pk_u16,qsad_pk_u16}_u8
            v_sad_u{16,32} v_sat_pk_u8_i16 v_pack_b32_f16 v_dot{2_f32_f16,4_u32_u8,8_u32_u4} v_nop
            v_pk_{add,mul,fma,fmac}_f16 v_pk_{add,sub,mad,min,max}_{i,u}16 v_pk_{mul_lo_u,lshlrev_b,lshrrev_b,ashrrev_i}16
            v_cmp_{class,eq,lg,lt,le,gt,ge,o,u,neq,nlg,nlt,nle,ngt,nge}_f{16,32,64} v_cmp_{eq,ne,lt,le,gt,ge}_{i,u}{16,32,64}"),
    renamed("v_{add,sub}_{i,u}{16,32} v_subrev_u32", "v_{add,sub}_nc_{i,u}{16,32} v_subrev_nc_u32"),
    renamed("v_{addc,subb,subbrev}_co_u32", "v_{add,sub,subrev}_co_ci_u32"),
    renamed("v_{ffbl_b32,ffbh_u32,ffbh_i32} v_cvt_{rpi,flr}_i32_f32", "v_{ctz_i32_b32,clz_i32_u32,cls_i32} v_cvt_{nearest,floor}_i32_f32"),
    renamed("v_cvt_pknorm_{i,u}16_f{16,32} v_cvt_pkrtz_f16_f32", "v_cvt_pk_norm_{i,u}16_f{16,32} v_cvt_pk_rtz_f16_f32"),
    renamed("v_{fma,div_fixup}_legacy_f16 v_mad_legacy_{i,u}16 v_mul_legacy_f32", "v_{fma,div_fixup}_f16 v_mad_{i,u}16 v_mul_dx9_zero_f32"),
    renamed_in_rdna4("v_mad_{u64_u32,i64_i32}", "v_mad_co_{u64_u32,i64_i32}"),
    Row("v_{min,max}_f{16,32,64} v_{min3,max3,med3}_f{16,32} v_pk_{min,max}_f16", [
        Same, As("v_{min,max}_f{16,32,64} v_{min3,max3,med3}_f{16,32} v_pk_{min,max}_f16"), Expand(vector::extreme),
    ]),
    cdna("v_cmpx_{class,f,tru,eq,lg,lt,le,gt,ge,o,u,neq,nlg,nlt,nle,ngt,nge}_f{16,32,64}
          v_cmpx_{f,t,eq,ne,lt,le,gt,ge}_{i,u}{16,32,64}", Expand(vector::compare_into_exec)),
    cdna("v_cmp_{f,tru}_f{16,32,64} v_cmp_{f,t}_{i,u}{16,32,64}", Expand(vector::constant_compare)),
    cdna("v_accvgpr_{read,write,mov}_b32 v_mov_b64", Expand(vector::copy)),
    cdna("v_pk_{add,mul,fma}_f32 v_pk_mov_b32", Expand(vector::pair_of_dwords)),
    cdna("v_lshl_add_u64", Expand(vector::shift_and_add)),
    cdna("v_subrev_u16 v_fmac_f64 v_cvt_pkaccum_u8_f32 v_dot{2c_f32_f16,2c_i32_i16,4c_i32_i8,8c_i32_i4}", Expand(vector::with_explicit_operands)),
    cdna("v_dot{2_i32_i16,2_u32_u16,4_i32_i8,8_i32_i4}", Expand(vector::integer_dot)),
    cdna("v_{mac,mad,madak,madmk,mad_legacy}_f16", Refuse("RDNA has no unfused multiply-add")),
    cdna("v_{exp,log}_legacy_f32 v_screen_partition_4se_b32", GRAPHICS),
    cdna("v_clrexcp", DEBUGGING),
];

#[rustfmt::skip]
const SCALAR: &[Row] = &[
    common("s_{and,or,xor,nand,nor,xnor,not,mov,cmov,cselect,lshl,lshr,bfm,brev,wqm,quadmask,movrels,movreld}_b{32,64}
            s_bit{cmp,set}{0,1}_b{32,64} s_bcnt{0,1}_i32_b{32,64} s_bfe_{i,u}{32,64} s_ashr_i{32,64} s_bitreplicate_b64_b32
            s_{and,or,xor,nand,nor,xnor}_saveexec_b64 s_{abs,absdiff,mul,mulk,movk,cmovk}_i32 s_{min,max,mul_hi}_{i,u}32
            s_lshl{1,2,3,4}_add_u32 s_pack_{ll,lh,hh}_b32_b16 s_sext_i32_i{8,16} s_cmp_{eq,lg,lt,le,gt,ge}_{i,u}32
            s_cmp_{eq,lg}_u64 s_cbranch_{scc0,scc1,vccz,vccnz,execz,execnz} s_{call,getpc,setpc,swappc}_b64
            s_{branch,endpgm,nop,trap,setprio,wakeup,icache_inv,dcache_inv,incperflevel,decperflevel}"),
    renamed("s_{and,or}n2_b{32,64} s_{and,or}n{1,2}_saveexec_b64 s_andn{1,2}_wrexec_b64",
            "s_{and,or}_not1_b{32,64} s_{and,or}_not{0,1}_saveexec_b64 s_and_not{0,1}_wrexec_b64"),
    renamed("s_{ff1_i32_b,flbit_i32_b}{32,64} s_flbit_i32{,_i64}", "s_{ctz_i32_b,clz_i32_u}{32,64} s_cls_i32{,_i64}"),
    renamed("s_{,buffer_}load_dword{,x2,x4,x8,x16} s_dcache_inv_vol", "s_{,buffer_}load_b{32,64,128,256,512} s_dcache_inv"),
    renamed_in_rdna4("s_{add,sub}_{i,u}32 s_{addc,subb}_u32 s_addk_i32", "s_{add,sub}_co_{i,u}32 s_{add,sub}_co_ci_u32 s_addk_co_i32"),
    cdna("s_cmpk_{eq,lg,lt,le,gt,ge}_{i,u}32", Expand(scalar::compare_with_immediate)),
    cdna("s_ff0_i32_b{32,64}", Expand(scalar::first_zero)),
    cdna("s_waitcnt", Expand(rdna::wait_for_all)),
    cdna("s_barrier", Expand(scalar::barrier)),
    cdna("s_sleep s_sendmsg", Expand(scalar::with_checked_immediate)),
    cdna("s_memtime s_memrealtime", Expand(scalar::clock)),
    Row("s_{get,set}reg_b32 s_setreg_imm32_b32", [Expand(scalar::hardware_register); 3]),
    cdna("s_setvskip", Expand(scalar::set_skip_flag)),
    cdna("s_set_gpr_idx_{on,off,idx,mode}", Expand(scalar::set_index)),
    cdna("s_{,buffer_}atomic_{add,sub,and,or,xor,inc,dec,smin,smax,umin,umax,swap,cmpswap}{,_x2}
          s_{,buffer_,scratch_}store_dword{,x2,x4} s_dcache_{wb,wb_vol,discard,discard_x2}", SCALAR_WRITE),
    cdna("s_scratch_load_dword{,x2,x4}", Refuse("RDNA's scalar unit cannot read scratch")),
    cdna("s_cbranch_{i_fork,g_fork,join}", Refuse("RDNA has no stack of branches")),
    cdna("s_cbranch_cdbg{sys,user,sys_or_user,sys_and_user} s_rfe_{,restore_}b64 s_{sethalt,setkill,sendmsghalt,ttracedata}
          s_endpgm_{saved,ordered_ps_done} s_atc_probe{,_buffer}", DEBUGGING),
];

#[rustfmt::skip]
const MEMORY: &[Row] = &[
    renamed("{buffer,global,flat,scratch}_load_{ubyte,sbyte,ushort,sshort,dword,dwordx2,dwordx3,dwordx4}",
            "{buffer,global,flat,scratch}_load_{u8,i8,u16,i16,b32,b64,b96,b128}"),
    renamed("{buffer,global,flat,scratch}_store_{byte,short,byte_d16_hi,short_d16_hi,dword,dwordx2,dwordx3,dwordx4}",
            "{buffer,global,flat,scratch}_store_{b8,b16,d16_hi_b8,d16_hi_b16,b32,b64,b96,b128}"),
    cdna("{buffer,global,flat,scratch}_load_{ubyte,sbyte,short}_d16{,_hi} ds_read_{u8,i8,u16}_d16{,_hi}", Expand(memory::load_half)),
    cdna("{global,scratch}_load_lds_{ubyte,sbyte,ushort,sshort,dword}", Expand(lds_loads::through_registers)),
    renamed("{buffer,global,flat}_atomic_{swap,cmpswap,and,or,xor,add,sub,inc,dec,umin,umax,smin,smax}{,_x2}",
            "{buffer,global,flat}_atomic_{swap_b,cmpswap_b,and_b,or_b,xor_b,add_u,sub_u,inc_u,dec_u,min_u,max_u,min_i,max_i}{32,64}"),
    common("{buffer,global,flat}_atomic_add_f32"),
    Row("{buffer,global,flat}_atomic_pk_add_f16 {global,flat}_atomic_pk_add_bf16 ds_pk_add_{,rtn_}{f16,bf16}", [
        Same, Expand(atomic::in_a_loop), As("{buffer,global,flat}_atomic_pk_add_f16 {global,flat}_atomic_pk_add_bf16 ds_pk_add_{,rtn_}{f16,bf16}"),
    ]),
    cdna("{buffer,global,flat}_atomic_{add,min,max}_f64 ds_add_{,rtn_}f64 ds_{min,max,cmpst}_{,rtn_}f{32,64} ds_wrap_rtn_b32", Expand(atomic::in_a_loop)),
    cdna("buffer_wbl2 buffer_inv", Expand(memory::cache)),
    cdna("{,t}buffer_{load,store}_format_{,d16_}{x,xy,xyz,xyzw} buffer_{load,store}_format_d16_hi_x", FORMATTED),

    common("ds_{add_u,sub_u,rsub_u,inc_u,dec_u,min_u,max_u,min_i,max_i,and_b,or_b,xor_b,mskor_b}{32,64} ds_add_{,rtn_}f32
            ds_{add,sub,rsub,inc,dec,min,max}_rtn_u{32,64} ds_{min,max}_rtn_i{32,64} ds_{and,or,xor,mskor}_rtn_b{32,64}
            ds_condxchg32_rtn_b64 ds_{append,consume,swizzle_b32,nop}"),
    renamed("ds_read_{u8,i8,u16,i16,b32,b64,b96,b128,addtid_b32} ds_write_{b8,b16,b8_d16_hi,b16_d16_hi,b32,b64,b96,b128,addtid_b32}",
            "ds_load_{u8,i8,u16,i16,b32,b64,b96,b128,addtid_b32} ds_store_{b8,b16,b8_d16_hi,b16_d16_hi,b32,b64,b96,b128,addtid_b32}"),
    renamed("ds_{read,write}2{,st64}_b{32,64} ds_wrxchg{,2,2st64}_rtn_b{32,64} ds_cmpst_{,rtn_}b{32,64}",
            "ds_{load,store}_2addr{,_stride64}_b{32,64} ds_storexchg{,_2addr,_2addr_stride64}_rtn_b{32,64} ds_cmpstore_{,rtn_}b{32,64}"),
    Row("ds_bpermute_b32", [Same, Expand(rdna::lanes::pull_across_halves), As("ds_bpermute_b32")]),
    Row("ds_permute_b32", [Same, Expand(rdna::lanes::push_across_halves), As("ds_permute_b32")]),
    cdna("ds_gws_{init,barrier,sema_v,sema_p,sema_br,sema_release_all}", Refuse("RDNA's runtimes set up no global wave sync")),
];

/// The names that a pattern stands for, with the last choice varying fastest.
fn names(patterns: &str) -> Vec<String> {
    let of_one = |pattern: &str| match pattern
        .split_once('{')
        .and_then(|(head, rest)| Some((head, rest.split_once('}')?)))
    {
        Some((head, (choices, tail))) => choices.split(',').flat_map(|it| names(&[head, it, tail].concat())).collect(),
        None => vec![pattern.to_owned()],
    };
    patterns.split_whitespace().flat_map(of_one).collect()
}

fn column(index: usize) -> FxHashMap<String, Rule<String>> {
    let mut rules = FxHashMap::default();
    for Row(pattern, row) in [NEW_IN_CDNA4, OTHER_MEANING, MATRIX, VECTOR, SCALAR, MEMORY].into_iter().flatten() {
        let mut new_names = if let As(pattern) = row[index] { names(pattern) } else { Vec::new() }.into_iter();
        for name in names(pattern) {
            let rule = match row[index] {
                Same => Same,
                As(_) => As(new_names.next().expect("a row has a new name for each old one")),
                Expand(expand) => Expand(expand),
                Refuse(reason) => Refuse(reason),
            };
            assert!(rules.insert(name, rule).is_none(), "a mnemonic of `{pattern}` has two rows");
        }
        assert!(new_names.next().is_none(), "`{pattern}` has too many new names");
    }
    rules
}

pub(super) fn rule(mnemonic: &str, host: Target) -> Option<Rule> {
    static COLUMNS: [LazyLock<FxHashMap<String, Rule<String>>>; 3] =
        [LazyLock::new(|| column(0)), LazyLock::new(|| column(1)), LazyLock::new(|| column(2))];
    let index = match host.info().family {
        Family::Gfx9 => 0,
        Family::Gfx11 => 1,
        Family::Gfx12 => 2,
    };
    Some(match COLUMNS[index].get(mnemonic)? {
        Same => Same,
        As(name) => As(name.as_str()),
        &Expand(expand) => Expand(expand),
        &Refuse(reason) => Refuse(reason),
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use wavetank_isa::{WaveSize, encodings_named, mnemonics};

    use super::*;

    #[test]
    fn the_rows_name_exactly_the_guests_instructions_and_only_the_hosts() {
        let guests: BTreeSet<&str> = crate::PAIRS.iter().flat_map(|pair| mnemonics(pair.0)).collect();
        for (index, host) in [Target::Gfx942, Target::Gfx1100, Target::Gfx1201].into_iter().enumerate() {
            let rules = column(index);
            let listed: BTreeSet<&str> = rules.keys().map(String::as_str).collect();
            assert_eq!(listed.symmetric_difference(&guests).collect::<Vec<_>>(), [&""; 0]);
            for (name, rule) in &rules {
                let own = if let As(new) = rule { new } else { name };
                let exists = encodings_named(host, WaveSize::Wave64, own).next().is_some();
                assert!(exists || !matches!(rule, Same | As(_)), "{host} has no {own}");
            }
        }
    }
}
