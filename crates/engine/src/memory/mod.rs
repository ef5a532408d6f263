//! Memory instructions.
//!
//! `general` defines them lane by lane. `fast` recognises the common case, in which all lanes fall within one
//! allocation, and hands everything else back, so that faults are dealt with in one place.

mod address;
mod announce;
mod atomic;
mod fast;
mod footprint;
mod formatted;
mod general;
mod global_sync;
mod lds;
mod pattern;
mod polling;
mod regions;
mod resource;
mod rules;
mod scalar;
mod stray;
mod transpose;
mod window;

use address::Addressing;
pub(crate) use announce::Run;
pub use footprint::Footprint;
pub(crate) use general::Transfer;
use general::{Access, Direction, Element, Place};
pub(crate) use global_sync::GlobalSync;
pub(crate) use lds::lower as lower_lds;
pub(crate) use polling::Polls;
pub(crate) use regions::RegionCache;
pub(crate) use scalar::{is_access as is_scalar_access, lower as lower_scalar};
use wavetank_isa::{Field, Inst, Role, buffer::ResourceLayout};

use crate::{
    FaultKind,
    code::{Arg, Emitter, Flow, Lowered, unsupported},
    vector::steps,
    wave::{Row, RowId, lanes_of, row, slot},
};

/// The `global`, `flat`, `scratch` and `buffer` instructions. `name` lacks the family.
pub(crate) fn lower(e: &mut Emitter, inst: &Inst, family: &str, name: &str) -> Lowered {
    // A workgroup runs on one thread, so its own waves need no fence.
    if name == "gl0_inv" || inst.field(Field::Scope).is_some_and(|scope| scope <= 1) && matches!(name, "inv" | "wb") {
        return Ok(());
    }
    if matches!(name, "inv" | "wbl2" | "invl2" | "wbinvl1" | "wbinvl1_vol" | "wb" | "wbinv" | "gl1_inv") {
        fence(e);
        return Ok(());
    }
    if inst.field(Field::Tfe) == Some(1) {
        return Err(FaultKind::Unsupported(format!("the tfe modifier of {}", inst.name())));
    }
    if name.contains("_format_") {
        return formatted::lower(e, inst);
    }
    let (verb, rest) = name.split_once('_').ok_or_else(|| unsupported(inst))?;
    let mut addressing = Addressing::of_vector(e, inst, family)?;
    let rest = match (rest.strip_prefix("addtid_"), &mut addressing) {
        (Some(rest), Addressing::Based { offsets, .. }) => {
            let lanes = e.temporary(1)?;
            e.effect(move |wave| *wave.row_mut(lanes) = Row::from_fn(|lane| 4 * lane as u32));
            *offsets = lanes;
            rest
        }
        _ => rest,
    };
    let offset = inst.field(Field::Offset).unwrap_or(0);
    match verb {
        "atomic" => polling::watch(e, inst, |e| atomic::lower_vector(e, inst, addressing, offset, rest)),
        _ if rest == "block" => block(e, inst, addressing, offset),
        "load" if rest.starts_with("tr_") => transpose::lower_global(e, inst, addressing, offset),
        "store" if rest == "lds_dword" => store_from_lds(e, addressing, offset),
        "store" => store(e, inst, addressing, offset, rest),
        "load" if inst.operand(Role::Dst).is_none() => {
            let element = Element::named(rest.strip_prefix("lds_").unwrap_or(rest)).ok_or_else(|| unsupported(inst))?;
            fast::emit(e, Transfer { addressing, offset, element, direction: Direction::ToLds, data: 0 });
            Ok(())
        }
        "load" if is_coherent(inst) => {
            fence(e);
            polling::watch(e, inst, |e| load(e, inst, addressing, offset, rest))
        }
        "load" => load(e, inst, addressing, offset, rest),
        _ => Err(unsupported(inst)),
    }
}

/// Whether a load must see what other workgroups and the host have written.
fn is_coherent(inst: &Inst) -> bool {
    [Field::Glc, Field::Sc1, Field::Scope].into_iter().any(|field| inst.field(field).is_some_and(|value| value != 0))
}

/// There are no caches to write back or invalidate, but the host may reorder accesses too.
fn fence(e: &mut Emitter) {
    e.effect(|_| std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst));
}

/// Splits off the part that names half of a register, and says whether it is the high one.
fn register_half(name: &str) -> (&str, Option<bool>) {
    let high = name.strip_suffix("_d16_hi").or(name.strip_prefix("d16_hi_")).map(|name| (name, Some(true)));
    let low = name.strip_suffix("_d16").or(name.strip_prefix("d16_")).map(|name| (name, Some(false)));
    high.or(low).unwrap_or((name, None))
}

fn load(e: &mut Emitter, inst: &Inst, addressing: Addressing, offset: i32, name: &str) -> Lowered {
    let (name, half) = register_half(name);
    let element = Element::named(name).ok_or_else(|| unsupported(inst))?;
    let dst = e.rows_of(inst, Role::Dst, element.dwords())?;
    let data = if half.is_some() { e.temporary(element.dwords())? } else { dst };
    let may_be_ignored = matches!(addressing, Addressing::Buffer { layout, .. } if layout != ResourceLayout::Cdna);
    if may_be_ignored && let Some(high) = half {
        // If the load does nothing, the half that is inserted must be the old one.
        let old = steps::half(e, Arg::Row(dst), high)?;
        steps::copy(e, data, old, 1)?;
    }
    fast::emit(e, Transfer { addressing, offset, element, direction: Direction::Load, data });
    let Some(high) = half else { return Ok(()) };
    let rest = if e.info.register_ecc { Arg::constant(0) } else { Arg::Row(dst) };
    steps::insert(e, dst, Arg::Row(data), 16 * u32::from(high), 16, rest)
}

fn store(e: &mut Emitter, inst: &Inst, addressing: Addressing, offset: i32, name: &str) -> Lowered {
    let (name, half) = register_half(name);
    let element = Element::named(name).ok_or_else(|| unsupported(inst))?;
    let whole = Arg::Row(e.rows_of(inst, Role::Data0, element.dwords())?);
    let data = steps::half(e, whole, half == Some(true))?;
    let data = steps::in_rows(e, data, 1)?;
    fast::emit(e, Transfer { addressing, offset, element, direction: Direction::Store, data });
    Ok(())
}

/// Up to 32 registers, as M0 chooses. One beyond the wave's is not loaded, and v0 is stored in its place.
fn block(e: &mut Emitter, inst: &Inst, addressing: Addressing, offset: i32) -> Lowered {
    let is_load = inst.operand(Role::Dst).is_some();
    let first = e.rows_of(inst, if is_load { Role::Dst } else { Role::Data0 }, 1)?;
    let direction = if is_load { Direction::Load } else { Direction::Store };
    e.action(move |wave, cx| {
        for index in lanes_of(wave.scalar(slot::M0).into()) {
            let own = Some(first + index as RowId).filter(|&own| u32::from(own - row::V0) < wave.vgpr_count());
            let Some(data) = own.or((!is_load).then_some(row::V0)) else { continue };
            let dword = Transfer {
                addressing,
                offset: offset + 4 * index as i32,
                element: Element::Dwords(1),
                direction,
                data,
            };
            if matches!(dword.run_announced(wave, cx), Flow::Stop) {
                return Flow::Stop;
            }
        }
        Flow::Next
    });
    Ok(())
}

/// The reverse of a load into LDS.
fn store_from_lds(e: &mut Emitter, addressing: Addressing, offset: i32) -> Lowered {
    let (data, element) = (e.temporary(1)?, Element::Dwords(1));
    e.effect(move |wave| {
        let start = general::lds_destination(wave, offset);
        *wave.row_mut(data) = Row::from_fn(|lane| start.wrapping_add(4 * lane as u32));
    });
    fast::emit(
        e,
        Transfer {
            addressing: Addressing::Lds { address: data },
            offset: 0,
            element,
            direction: Direction::Load,
            data,
        },
    );
    fast::emit(e, Transfer { addressing, offset, element, direction: Direction::Store, data });
    Ok(())
}
