//! Decides which stray accesses may go on: the overhangs that compilers make, and what a suppression names.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use wavetank_check::{Leniency, seeds_compare_swap};
use wavetank_engine::{AccessKind, Stray};
use wavetank_system::{lock, short_name};

use crate::{Function, Listener, launches::Preparation};

/// The words that lift the fault.
fn leniencies(stray: Stray) -> &'static [Leniency] {
    match stray {
        Stray::Load | Stray::Overhang => &[Leniency::StrayLoad],
        Stray::Dropped(AccessKind::Load) => &[Leniency::DroppedAccess, Leniency::StrayLoad],
        Stray::Dropped(_) => &[Leniency::DroppedAccess],
        Stray::Variable(AccessKind::Load) => &[Leniency::VariableOverrun, Leniency::StrayLoad],
        Stray::Variable(_) => &[Leniency::VariableOverrun],
    }
}

/// Whether the instruction at `address` may stray. Each that a suppression excuses gets a note.
fn judge(function: &Function, listener: &dyn Listener, stray: Stray, address: u64) -> bool {
    // Triton widens a vector load only to build a narrow atomic, so any other has left out its mask.
    if stray == Stray::Overhang && (!function.is_triton() || seeds_compare_swap(function.kernel(), address)) {
        return true;
    }
    let access = [function.locate(address)];
    let is_lifted = leniencies(stray).iter().any(|&word| listener.lifts(word, &function.name(), &access));
    if is_lifted {
        let [access] = access;
        let place = access.source.first().map_or_else(|| short_name(&access.symbol).into_owned(), ToString::to_string);
        let what = match stray {
            Stray::Load | Stray::Overhang => "load left its buffer and read zeros".to_owned(),
            Stray::Dropped(kind) => format!("{kind} was dropped by a range check"),
            Stray::Variable(kind) => format!("{kind} left its variable"),
        };
        listener.remark(&format!("a suppressed {what}, at {place}"));
    }
    is_lifted
}

pub(super) fn prepare(launch: &mut Preparation) {
    let function = launch.scene.running;
    function.bound_variables(&**launch.device.listener());
    launch.dispatch.excuses = Some(function.excuses(|function| {
        let listener = launch.device.listener().clone();
        let verdicts = Mutex::new(HashMap::new());
        Arc::new(move |stray, address| {
            let first = || function().is_some_and(|function| judge(&function, &*listener, stray, address));
            *lock(&verdicts).entry((stray, address)).or_insert_with(first)
        })
    }));
}
