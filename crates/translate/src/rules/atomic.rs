//! Atomics that a host lacks, as loops of compare-and-swap.

use wavetank_backend::ir::{Arg, Op};
use wavetank_isa::{Encoding, Field, Role};

use super::floats::{HIGH_HALVES, bf16_halves, rounded_to_bf16};
use crate::{emitter::Emitter, operands::*, rdna};

/// What an access needs besides its data.
pub(crate) struct Address {
    encoding: Encoding,
    args: Vec<(Role, Arg)>,
    fields: Vec<(Field, i32)>,
}

impl Address {
    fn of(op: &Op) -> Self {
        let args = op.args().filter(|it| matches!(it.0, Role::Addr | Role::Base | Role::ScalarOffset)).collect();
        let fields = op.inst().fields().filter(|it| it.0 != Field::Sc0).collect();
        Self { encoding: op.inst().encoding(), args, fields }
    }

    /// An offset in a buffer whose resource has the host's format already.
    pub fn in_host_buffer(resource: Arg, offset: Arg) -> Self {
        let args = vec![(Role::Addr, offset), (Role::Base, resource), (Role::ScalarOffset, imm(0))];
        Self { encoding: Encoding::Buffer, args, fields: vec![(Field::Offen, 1)] }
    }

    /// Writes the access whose name, without its family, is `name`.
    pub fn access(&self, e: &mut Emitter, name: &str, dst: Option<Arg>, mut data: Option<Arg>) {
        let family = match self.encoding {
            Encoding::Buffer => "buffer",
            Encoding::Global => "global",
            _ => "flat",
        };
        let returns = dst.is_some() && data.is_some();
        // A buffer atomic's result replaces its data.
        let is_in_place = returns && self.encoding == Encoding::Buffer;
        if is_in_place {
            data = data.map(|data| e.copy_of(data));
        }
        let own = [(Role::Dst, dst.filter(|_| !is_in_place)), (Role::Data0, data)];
        let args: Vec<_> =
            self.args.iter().copied().chain(own.into_iter().filter_map(|it| Some((it.0, it.1?)))).collect();
        let fields: Vec<_> = self.fields.iter().copied().chain(returns.then_some((Field::Sc0, 1))).collect();
        e.emit(&format!("{family}_{name}"), None, &args, &fields);
        if let Some((dst, data)) = dst.zip(data).filter(|_| is_in_place) {
            e.copy(dst, data.part(0, width(dst)));
        }
    }

    /// Stores `new` where memory equals `expected`, and returns what was there.
    fn compare_and_swap(&self, e: &mut Emitter, expected: Arg, new: Arg) -> Arg {
        let count = width(new);
        let found = e.vgprs(count);
        if self.encoding == Encoding::Lds {
            let own = [(Role::Dst, found), (Role::Data0, expected), (Role::Data1, new)];
            e.emit(&format!("ds_cmpst_rtn_b{}", 32 * count), None, &[&self.args[..], &own].concat(), &self.fields);
        } else {
            let both = e.vgprs(2 * count);
            e.copy(both.part(0, count), new);
            e.copy(both.part(count, count), expected);
            self.access(e, if count == 2 { "atomic_cmpswap_x2" } else { "atomic_cmpswap" }, Some(found), Some(both));
        }
        found
    }
}

/// What the atomic `op` makes of `old`.
fn updated(e: &mut Emitter, op: &Op, old: Arg, data: Arg, second: Option<Arg>) -> Arg {
    let (name, count) = (op.name(), width(old));
    let (format, new) = (name.rsplit('_').next().unwrap_or_default(), e.vgprs(count));
    let verb = name.split('_').skip(1).find(|word| !["atomic", "pk"].contains(word)).unwrap_or_default();
    // Only LDS heeds the mode's denormals, and not for bf16 or an f64 sum.
    let heeds_mode = op.inst().encoding() == Encoding::Lds && (verb, format) != ("add", "f64");
    let each_dword = |e: &mut Emitter, write: &dyn Fn(&mut Emitter, u32)| (0..count).for_each(|index| write(e, index));
    match (verb, second) {
        ("add", _) if format == "bf16" => e.with_denormals(|e| {
            let (a, b) = (bf16_halves(e, old), bf16_halves(e, data));
            let [low, high] = [0, 1].map(|index| {
                let sum = e.value("v_add_f32", &[a[index], b[index]]);
                rounded_to_bf16(e, sum)
            });
            e.set(new, "v_perm_b32", &[high, low, imm(HIGH_HALVES)]);
        }),
        ("add", _) => {
            let name = if format == "f16" { "v_pk_add_f16".to_owned() } else { format!("v_add_{format}") };
            let add = |e: &mut Emitter| e.set(new, &name, &[old, data]);
            if heeds_mode { e.rounding_to_nearest(add) } else { e.with_denormals(add) }
        }
        ("min" | "max", _) => {
            let choose = |e: &mut Emitter| {
                e.set(new, &format!("v_{verb}_{format}"), &[old, data]);
                rdna::vector::let_signalling_nans_win(e, new, &[old, data], format);
            };
            if heeds_mode { choose(e) } else { e.with_denormals(choose) }
        }
        ("cmpst", Some(second)) => {
            let is_equal = e.mask(&format!("v_cmp_eq_{format}"), &[old, data]);
            each_dword(e, &|e, at| {
                e.set(dword(new, at), "v_cndmask_b32", &[dword(old, at), dword(second, at), is_equal])
            });
        }
        ("mskor", Some(second)) => each_dword(e, &|e, at| {
            let kept = e.value("v_bfi_b32", &[dword(data, at), imm(0), dword(old, at)]);
            e.set(dword(new, at), "v_or_b32", &[kept, dword(second, at)]);
        }),
        ("condxchg32", _) => each_dword(e, &|e, at| {
            let is_marked = e.mask("v_cmp_gt_i32", &[imm(0), dword(data, at)]);
            let unmarked = e.value("v_and_b32", &[imm(u32::MAX >> 1), dword(data, at)]);
            e.set(dword(new, at), "v_cndmask_b32", &[dword(old, at), unmarked, is_marked]);
        }),
        ("wrap", Some(second)) => {
            let (less, more) = (e.value("v_sub_u32", &[old, data]), e.value("v_add_u32", &[old, second]));
            let is_enough = e.mask("v_cmp_ge_u32", &[old, data]);
            e.set(new, "v_cndmask_b32", &[more, less, is_enough]);
        }
        ("rsub", _) => {
            let borrow = e.sgprs(2);
            let results = |at| [(Role::Dst, dword(new, at)), (Role::CarryOut, borrow)];
            e.set_with(&results(0), "v_sub_co_u32", &[dword(data, 0), dword(old, 0)], &[]);
            if count == 2 {
                e.set_with(&results(1), "v_subb_co_u32", &[dword(data, 1), dword(old, 1), borrow], &[]);
            }
        }
        _ => e.refuse("there is no loop for this atomic"),
    }
    new
}

/// Does the atomic `op` at `at`. The first guess at the old value is zero, since a plain load would race.
pub(crate) fn by_exchange(e: &mut Emitter, op: &Op, at: &Address) {
    let (data, second) = (e.in_vgprs(arg(op, Role::Data0)), op.arg(Role::Data1).map(|it| e.in_vgprs(it)));
    let (old, again) = (e.vgprs(width(data)), e.label());
    e.copy(old, imm(0));
    e.keeping_exec(|e, _| {
        e.place(again);
        let new = updated(e, op, old, data, second);
        let found = at.compare_and_swap(e, old, new);
        let has_failed = e.mask(if width(old) == 2 { "v_cmp_ne_u64" } else { "v_cmp_ne_u32" }, &[found, old]);
        e.copy(old, found);
        e.set_exec(has_failed);
        e.branch("s_cbranch_execnz", again);
    });
    op.arg(Role::Dst).into_iter().for_each(|dst| e.copy(dst, old));
}

pub(super) fn in_a_loop(e: &mut Emitter, op: &Op) {
    by_exchange(e, op, &Address::of(op));
}
