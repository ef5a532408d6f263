//! What the host knows of a call that the device does not.

use std::{fmt, sync::Arc};

use wavetank_check::{Source, View};

use crate::MultiGrid;

/// Where the host made a call. Few are ever reported, so the work of naming its frames is left until then.
pub trait CallSite: fmt::Debug + Send + Sync {
    /// Those of the program's own, innermost first.
    fn frames(&self) -> Vec<Source>;
}

/// Where a launch came from.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// The host's call.
    pub call: Option<Arc<dyn CallSite>>,
    /// The tensors among its arguments, if any is only a part of its storage.
    pub views: Vec<View>,
    /// Its place in a cooperative launch on several GPUs.
    pub multi_grid: Option<MultiGrid>,
}
