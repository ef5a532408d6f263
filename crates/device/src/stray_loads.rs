//! Lets the loads that a suppression names leave their buffers.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use wavetank_engine::StrayLoadExcuse;
use wavetank_system::{lock, short_name};

use crate::{Function, Listener};

/// What decides on the stray loads of one launch of `function`, if any may be excused. Each site that is gets a note.
pub(crate) fn excuse(function: &Function, listener: &Arc<dyn Listener>) -> Option<StrayLoadExcuse> {
    let accepted = listener.stray_loads(function)?;
    let function = function.clone();
    let listener = listener.clone();
    let verdicts = Mutex::new(HashMap::new());
    let judge = move |address| {
        let load = function.locate(address);
        let place = load.source.first().map_or_else(|| short_name(&load.symbol).into_owned(), ToString::to_string);
        let is_accepted = accepted.include(load);
        if is_accepted {
            listener.remark(&format!("a suppressed load left its buffer and read zeros, at {place}"));
        }
        is_accepted
    };
    Some(Arc::new(move |address| *lock(&verdicts).entry(address).or_insert_with(|| judge(address))))
}
