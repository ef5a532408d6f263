//! Lets the loads that a suppression names leave their buffers.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use wavetank_system::{lock, short_name};

use crate::launches::Preparation;

/// Gives the engine what decides on the launch's stray loads, if any may be excused. Each site that is gets a note.
pub(super) fn prepare(launch: &mut Preparation) {
    let listener = launch.device.listener();
    let Some(accepted) = listener.stray_loads(launch.scene.running) else { return };
    let function = launch.scene.running.clone();
    let listener = listener.clone();
    let judge = move |address| {
        let load = function.locate(address);
        let place = load.source.first().map_or_else(|| short_name(&load.symbol).into_owned(), ToString::to_string);
        let is_accepted = accepted.include(load);
        if is_accepted {
            listener.remark(&format!("a suppressed load left its buffer and read zeros, at {place}"));
        }
        is_accepted
    };
    let verdicts = Mutex::new(HashMap::new());
    let excuse = move |address| *lock(&verdicts).entry(address).or_insert_with(|| judge(address));
    launch.dispatch.excuses_stray_load = Some(Arc::new(excuse));
}
