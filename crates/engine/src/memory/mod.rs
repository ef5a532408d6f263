//! Memory instructions.
//!
//! `general` defines them lane by lane. `fast` recognises the common case, in which all lanes fall within one
//! allocation, and hands everything else back, so that faults are dealt with in one place.

mod address;
mod announce;
mod async_copy;
mod atomic;
mod atomic_rows;
mod fast;
mod formatted;
mod general;
mod global_sync;
mod known_lds;
mod lds;
mod pattern;
mod polling;
mod resource;
mod rules;
mod scalar;
mod scratch;
mod stray;
mod tensor;
mod transpose;
mod window;

use address::Addressing;
use general::{Element, LaneAccess, Place, Route, Transfer};
pub(crate) use lds::lower as lower_lds;
pub(crate) use scalar::lower as lower_scalar;
use wavetank_isa::{Access, Cache, Class, Direction, Field, Form, Half, Inst, Opcode, Role, buffer::ResourceLayout};

use crate::{
    fault::FaultKind,
    ops::{Arg, Emitter, Flow, Lowered, unsupported},
    vector::steps,
    wave::{Row, RowId, lanes_of, row, slot},
};

/// The `global`, `flat`, `scratch` and `buffer` instructions.
pub(crate) fn lower(e: &mut Emitter, inst: &Inst) -> Lowered {
    match inst.opcode().class() {
        Class::Access(access) => lower_access(e, inst, access),
        Class::Cache(Cache::Prefetch) => Ok(()),
        &Class::Cache(request) => {
            if !concerns_one_workgroup(inst, request) {
                fence(e);
            }
            Ok(())
        }
        _ => Err(unsupported(inst)),
    }
}

/// A workgroup runs on one thread, so its own waves need no fence.
fn concerns_one_workgroup(inst: &Inst, request: Cache) -> bool {
    let has_narrow_scope = inst.field(Field::Scope).is_some_and(|scope| scope <= 1);
    // The workgroups of a cluster synchronise in the scope of their shader engine.
    let has_narrow_scope = has_narrow_scope && (inst.target().info().cluster_size == 1 || !is_coherent(inst));
    inst.opcode() == Opcode::BufferGl0Inv || has_narrow_scope && matches!(request, Cache::Invalidate | Cache::WriteBack)
}

fn lower_access(e: &mut Emitter, inst: &Inst, access: &Access) -> Lowered {
    if inst.field(Field::Tfe) == Some(1) {
        return Err(FaultKind::Unsupported(format!("the tfe modifier of {}", inst.name())));
    }
    if matches!(access.form, Form::Formatted | Form::Typed) {
        return formatted::lower(e, inst, access);
    }
    if access.form == Form::Tensor {
        return tensor::lower(e, inst);
    }
    let mut addressing = Addressing::of_vector(e, inst, access.space)?;
    if let (Form::ByLane, Addressing::Based { offsets, .. }) = (access.form, &mut addressing) {
        *offsets = steps::table(e, Row::from_fn(|lane| 4 * lane as u32))?;
    }
    let (addressing, offset) = addressing.with_offset(e, inst.field(Field::Offset).unwrap_or(0));
    match (access.direction, access.form) {
        (Direction::Atomic(_), _) => {
            polling::watch(e, inst, |e| atomic::lower_vector(e, inst, addressing, offset, access))
        }
        (_, Form::Block) => block(e, inst, addressing, offset),
        (Direction::Load, Form::Transposed) => transpose::by_table(e, inst, addressing, offset, access),
        (_, Form::AsyncCopy) => async_copy::lower(e, inst, addressing, offset, access),
        (Direction::Store, Form::ThroughLds) => store_from_lds(e, addressing, offset),
        (Direction::Store, _) => store(e, inst, addressing, offset, access),
        (Direction::Load, _) if inst.goes_through_lds() => {
            // Only whole registers have a counterpart in LDS.
            let element =
                Some(Element::of(access)).filter(|_| access.half.is_none()).ok_or_else(|| unsupported(inst))?;
            fast::emit(e, Transfer { addressing, offset, element, route: Route::ToLds, data: 0 });
            Ok(())
        }
        (Direction::Load, _) if is_coherent(inst) => {
            fence(e);
            polling::watch(e, inst, |e| load(e, inst, addressing, offset, access))
        }
        (Direction::Load, _) => load(e, inst, addressing, offset, access),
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

fn load(e: &mut Emitter, inst: &Inst, addressing: Addressing, offset: i32, access: &Access) -> Lowered {
    let element = Element::of(access);
    let half = access.half.map(|half| half == Half::High);
    let dst = e.rows_of(inst, Role::Dst, element.dwords())?;
    let data = if half.is_some() { e.temporary(element.dwords())? } else { dst };
    let may_be_ignored = matches!(addressing, Addressing::Buffer { layout, .. } if layout != ResourceLayout::Cdna);
    if may_be_ignored && let Some(high) = half {
        // If the load does nothing, the half that is inserted must be the old one.
        let old = steps::half(e, Arg::Row(dst), high)?;
        steps::copy(e, data, old, 1)?;
    }
    fast::emit(e, Transfer { addressing, offset, element, route: Route::Load, data });
    let Some(high) = half else { return Ok(()) };
    let rest = if e.info.register_ecc { Arg::constant(0) } else { Arg::Row(dst) };
    steps::insert(e, dst, Arg::Row(data), 16 * u32::from(high), 16, rest)
}

fn store(e: &mut Emitter, inst: &Inst, addressing: Addressing, offset: i32, access: &Access) -> Lowered {
    let element = Element::of(access);
    let whole = Arg::Row(e.rows_of(inst, Role::Data0, element.dwords())?);
    let data = steps::half(e, whole, access.half == Some(Half::High))?;
    let data = steps::in_rows(e, data, 1)?;
    fast::emit(e, Transfer { addressing, offset, element, route: Route::Store, data });
    Ok(())
}

/// Up to 32 registers, as M0 chooses. One beyond the wave's is not loaded, and v0 is stored in its place.
fn block(e: &mut Emitter, inst: &Inst, addressing: Addressing, offset: i32) -> Lowered {
    let is_load = inst.operand(Role::Dst).is_some();
    let first = e.rows_of(inst, if is_load { Role::Dst } else { Role::Data0 }, 1)?;
    let route = if is_load { Route::Load } else { Route::Store };
    e.action(move |wave, cx| {
        for index in lanes_of(wave.scalar(slot::M0).into()) {
            let own = Some(first + index as RowId).filter(|&own| u32::from(own - row::V0) < wave.vgpr_count());
            let Some(data) = own.or((!is_load).then_some(row::V0)) else { continue };
            let dword =
                Transfer { addressing, offset: offset + 4 * index as i32, element: Element::Dwords(1), route, data };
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
    let data = e.temporary(1)?;
    let element = Element::Dwords(1);
    e.effect(move |wave| {
        let start = general::lds_destination(wave, offset);
        *wave.row_mut(data) = Row::from_fn(|lane| start.wrapping_add(4 * lane as u32));
    });
    fast::emit(
        e,
        Transfer { addressing: Addressing::Lds { address: data }, offset: 0, element, route: Route::Load, data },
    );
    fast::emit(e, Transfer { addressing, offset, element, route: Route::Store, data });
    Ok(())
}
