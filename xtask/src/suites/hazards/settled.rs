//! Where the table differs from `llc` on purpose, because the manuals do.

use wavetank_isa::{
    Inst, Opcode, Register, Role, assemble_line,
    hazard::{Profile, file, kind, usage},
    layout::{self, Family},
};

use super::{Difference, hazards, mir::Padded};

fn is(inst: &Inst, kinds: u64) -> bool {
    Profile::of(inst).is(kinds)
}

/// The name of the known cause of `difference`, if it has one. `docs/internals/static-checks.md` has the reasons.
pub fn cause(difference: &Difference, sequence: &[Padded]) -> Option<&'static str> {
    let insts: Vec<Inst> = sequence.iter().map(|it| it.inst).collect();
    let causes = match *difference {
        Difference::OnlyTable(hazard) => {
            let first = &insts[hazard.first.index];
            let second = &insts[hazard.second.index];
            let between = &insts[hazard.first.index + 1..hazard.second.index];
            let is_vector_read = (hazard.rule.second.usage, hazard.registers.file()) == (usage::READ, file::VECTOR);
            let keeps_part = !Profile::of(second).vector_inputs().any(|it| it.overlaps(hazard.registers));
            let is_carried = hazard.registers.file() == file::VCC
                || hazard.registers.file() == file::SGPR && second.operand(Role::CarryOut).is_some();
            let products = kind::MFMA | kind::DENSE_WMMA | kind::SPARSE_WMMA;
            vec![
                ("rfe-restore", second.name() == "s_rfe_restore_b64"),
                ("older-mfma", is(first, products) && between.iter().any(|it| is(it, products))),
                ("carry-operand", is(first, kind::TRANS) && is_carried),
                ("movreld-result", between.iter().chain([first]).any(|it| it.name().starts_with("s_movreld"))),
                ("cmov-source", second.name().starts_with("s_cmov")),
                ("class-compare", first.name().contains("_class_") && is(second, kind::PERMLANE)),
                ("fmac-addend", second.name() == "v_pk_fmac_f16"),
                ("kept-part", is_vector_read && keeps_part),
            ]
        }
        Difference::OnlyLlc(index) => {
            let has = |test: fn(&Inst) -> bool| insts.iter().any(test);
            let family = layout::family(insts[index].target());
            let is_cdna = family == Family::Gfx9;
            let is_gfx11 = family == Family::Gfx11;
            let dots: Vec<_> = insts.iter().filter(|it| is(it, kind::DOT)).collect();
            vec![
                ("lds-load-as-valu", has(|it| is(it, kind::VMEM) && is(it, kind::BUFFER_TO_LDS | kind::EARLY_M0))),
                ("half-load-source", is_cdna && has(|it| it.opcode().is_load() && it.name().contains("_d16"))),
                ("cmpswap-result", is_cdna && has(|it| it.name().starts_with("buffer_atomic_cmpswap"))),
                ("dot-encoding", matches!(dots[..], [a, b] if a.name() == b.name() && a.encoding() != b.encoding())),
                ("shorter-product", has(is_padded_longer_by_llvm_22)),
                (
                    "pair-between",
                    has(|it| is(it, kind::PAIR))
                        && has(|it| is(it, kind::DENSE_WMMA | kind::SPARSE_WMMA | kind::TRANS)),
                ),
                (
                    "counted-replay",
                    insts[index].target().has(Opcode::SWaitXcnt) && index > 0 && is(&insts[index - 1], kind::SMEM),
                ),
                ("unread-mask", is_gfx11 && awaits_reader(&insts[..index])),
                (
                    "vcc-reload",
                    is_gfx11 && has(|it| is(it, kind::READ_LANE) && it.effects().writes == [Register::VccLo]),
                ),
            ]
        }
    };
    causes.into_iter().find(|cause| cause.1).map(|cause| cause.0)
}

/// The products of the fewest passes, after which later LLVMs leave less room.
fn is_padded_longer_by_llvm_22(inst: &Inst) -> bool {
    let profile = Profile::of(inst);
    profile.is(kind::DENSE_WMMA) && profile.passes <= 4
}

/// Whether the table would ask for a wait after `insts`, if what the last one writes were read next.
fn awaits_reader(insts: &[Inst]) -> bool {
    let Some(last) = insts.last() else { return false };
    let name = |register| match register {
        Register::Sgpr(number) => Some(format!("s{number}")),
        Register::VccLo => Some("vcc_lo".to_owned()),
        Register::VccHi => Some("vcc_hi".to_owned()),
        _ => None,
    };
    let reader = |name| assemble_line(last.target(), last.wave(), &format!("v_mov_b32 v99, {name}")).ok();
    let mut readers = last.effects().writes.into_iter().filter_map(name).filter_map(reader);
    readers.any(|reader| !hazards([insts, &[reader]].concat()).is_empty())
}
