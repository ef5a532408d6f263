//! LDS instructions, and flat ones that point into LDS, as accesses to the workgroup's slice.

use wavetank_backend::ir::{Arg, Kind, Op};
use wavetank_isa::{Element, Encoding, Field, Role, Special, Value};

use super::{Reach, is_lds_access, resource};
use crate::{
    emitter::Emitter,
    operands::*,
    rules::{self, atomic::Address, lanes},
};

/// Says whether `op` is one of this module's.
pub(crate) fn lower(e: &mut Emitter, op: &Op) -> bool {
    let is_flat = op.inst().encoding() == Encoding::Flat;
    // Other rules make plain accesses of these.
    let is_compound = || op.kind() == Kind::LoadToLds || op.name().contains("_tr_");
    if e.lds == Reach::Real || !is_flat && (!is_lds_access(op) || is_compound()) {
        return false;
    }
    let reach = std::mem::replace(&mut e.lds, Reach::Real);
    let slice = Slice(resource(e));
    let in_memory = |e: &mut Emitter| if is_flat { slice.flat(e, op) } else { slice.lds(e, op) };
    if reach == Reach::Either {
        let end = e.label();
        e.compare("s_cmp_eq_u32", dword(slice.0, 2), imm(0));
        e.unless("s_cbranch_scc1", |e| {
            in_memory(e);
            e.branch("s_branch", end);
        });
        rules::lower(e, op);
        e.place(end);
    } else {
        in_memory(e);
    }
    e.lds = reach;
    true
}

/// What a buffer instruction's name ends in, for an LDS access whose name ends in `size`.
fn buffer_size(size: &str) -> String {
    let (size, half) = size.find("_d16").map_or((size, ""), |at| size.split_at(at));
    let size = match size {
        "u16" if half.is_empty() => "ushort",
        "u16" | "b16" => "short",
        "i16" => "sshort",
        "u8" => "ubyte",
        "i8" => "sbyte",
        "b8" => "byte",
        _ => rules::dwords_suffix(size[1..].parse::<u32>().unwrap_or(32) / 32),
    };
    format!("{size}{half}")
}

/// The slice's resource.
#[derive(Clone, Copy)]
struct Slice(Arg);

impl Slice {
    /// The sum wraps in LDS, but need not in a buffer's own adder.
    fn at(self, e: &mut Emitter, address: Arg, offset: u32) -> Address {
        let address = if offset == 0 { address } else { e.value("v_add_u32", &[imm(offset), address]) };
        Address::in_host_buffer(self.0, address)
    }

    fn flat(self, e: &mut Emitter, op: &Op) {
        let (address, name) = (arg(op, Role::Addr), &op.name()["flat_".len()..]);
        let aperture = e.mask("s_mov_b64", &[Arg::value(Value::Special(Special::SharedBase), 2)]);
        let is_lds = e.mask("v_cmp_eq_u32", &[dword(aperture, 1), dword(address, 1)]);
        e.keeping_exec(|e, active| {
            e.set_exec(is_lds);
            e.unless("s_cbranch_execz", |e| {
                let at = self.at(e, dword(address, 0), field(op, Field::Offset));
                at.access(e, name, op.arg(Role::Dst), op.arg(Role::Data0));
            });
            let others = e.mask("s_andn2_b64", &[active, is_lds]);
            e.set_exec(others);
            rules::lower(e, op);
        });
    }

    fn lds(self, e: &mut Emitter, op: &Op) {
        let (dst, data, offset) = (op.arg(Role::Dst), op.arg(Role::Data0), field(op, Field::Offset));
        let (verb, rest) = op.name()["ds_".len()..].split_once('_').unwrap_or((&op.name()["ds_".len()..], ""));
        if field(op, Field::Gds) != 0 {
            return e.refuse("it addresses the global data share");
        }
        let from_m0 = |e: &mut Emitter| e.scalar("s_and_b32", &[M0, imm(0xffff)]);
        let (address, rest) = match (op.arg(Role::Addr), rest.strip_prefix("addtid_")) {
            (_, Some(rest)) => {
                let (lane, base) = (lanes::lane_number(e), from_m0(e));
                (e.value("v_lshl_add_u32", &[lane, imm(2), base]), rest)
            }
            (Some(address), _) => (address, rest),
            (None, _) => {
                let base = from_m0(e);
                (e.in_vgprs(base), rest)
            }
        };
        if op.inst().field(Field::Offset0).is_some() {
            return self.pair(e, op, verb, address);
        }
        let at = self.at(e, address, offset);
        match verb {
            "read" => at.access(e, &format!("load_{}", buffer_size(rest)), dst, None),
            "write" => at.access(e, &format!("store_{}", buffer_size(rest)), None, data),
            "append" | "consume" => count_lanes(e, &at, arg(op, Role::Dst), verb == "append"),
            "condxchg32" => {
                let sum = e.value("v_add_u32", &[imm(offset), address]);
                let aligned = e.value("v_and_b32", &[imm(0xfff8), sum]);
                rules::atomic::by_exchange(e, op, &Address::in_host_buffer(self.0, aligned));
            }
            _ => atomic(e, op, &at, verb),
        }
    }

    /// The forms with two offsets.
    fn pair(self, e: &mut Emitter, op: &Op, verb: &str, address: Arg) {
        let count = if op.name().ends_with("b64") { 2 } else { 1 };
        let unit = 4 * count * if verb.ends_with("st64") { 64 } else { 1 };
        let offsets = [Field::Offset0, Field::Offset1].map(|name| unit * field(op, name));
        let (dst, size) = (op.arg(Role::Dst), rules::dwords_suffix(count));
        let address = if dst.is_some_and(|dst| overlap(dst, address)) { e.copy_of(address) } else { address };
        let places = offsets.map(|offset| self.at(e, address, offset));
        // With equal offsets, only the first datum is written.
        let distinct = if offsets[0] == offsets[1] { 1 } else { 2 };
        let data = [Role::Data0, Role::Data1].map(|role| op.arg(role));
        match dst {
            None => {
                (0..distinct).for_each(|index| places[index].access(e, &format!("store_{size}"), None, data[index]))
            }
            Some(dst) if data[0].is_none() => {
                for (index, place) in (0..).zip(&places) {
                    place.access(e, &format!("load_{size}"), Some(dst.part(index * count, count)), None);
                }
            }
            Some(dst) => {
                let (old, name) = (e.vgprs(2 * count), if count == 2 { "atomic_swap_x2" } else { "atomic_swap" });
                for index in 0..distinct {
                    places[index].access(e, name, Some(old.part(index as u32 * count, count)), data[index]);
                }
                if distinct == 1 {
                    e.copy(old.part(count, count), old.part(0, count));
                }
                e.copy(dst, old);
            }
        }
    }
}

/// Adds or subtracts the number of active lanes, once, and gives them all the old count.
fn count_lanes(e: &mut Emitter, at: &Address, dst: Arg, adds: bool) {
    let (count, old) = (e.scalar("s_bcnt1_i32_b64", &[EXEC]), e.vgprs(1));
    let amount = e.in_vgprs(count);
    e.keeping_exec(|e, active| {
        let first = e.scalar("s_ff1_i32_b64", &[active]);
        let only = e.mask("s_lshl_b64", &[wide(1, 2), first]);
        e.set(only, "s_and_b64", &[only, active]);
        e.set_exec(only);
        at.access(e, if adds { "atomic_add" } else { "atomic_sub" }, Some(old), Some(amount));
    });
    let old = e.scalar("v_readfirstlane_b32", &[old]);
    e.copy(dst, old);
}

fn atomic(e: &mut Emitter, op: &Op, at: &Address, verb: &str) {
    let (dst, data, kind) = (op.arg(Role::Dst), arg(op, Role::Data0), op.name().rsplit('_').next().unwrap_or_default());
    let (count, is_float) =
        (width(data), matches!(element(op, Role::Data0), Element::F32 | Element::F64) || verb == "pk");
    let (word, data) = match verb {
        _ if is_float || kind.starts_with('f') => return rules::atomic::by_exchange(e, op, at),
        "rsub" | "mskor" | "wrap" => return rules::atomic::by_exchange(e, op, at),
        "min" | "max" => (format!("{}{verb}", if kind.starts_with('i') { 's' } else { 'u' }), data),
        "wrxchg" => ("swap".to_owned(), data),
        "cmpst" => {
            let both = e.vgprs(2 * count);
            e.copy(both.part(0, count), arg(op, Role::Data1));
            e.copy(both.part(count, count), data);
            ("cmpswap".to_owned(), both)
        }
        _ => (verb.to_owned(), data),
    };
    at.access(e, &format!("atomic_{word}{}", if count == 2 { "_x2" } else { "" }), dst, Some(data));
}
