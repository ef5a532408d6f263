//! Where a launch's LDS goes. A translation that needs more than its host has keeps it in memory.

use std::sync::Arc;

use wavetank_translate::{Plan, Rejection, Request, VirtualLaunch};

use crate::{Allocation, Error, Function, MemoryKind, Shape, code::Translation, memory::Memory};

/// The memory that stands in for a launch's LDS.
pub(super) struct Backing {
    memory: Arc<Memory>,
    pub allocation: Arc<Allocation>,
}

impl Drop for Backing {
    fn drop(&mut self) {
        self.memory.free(&self.allocation);
    }
}

pub(super) struct VirtualLds<'a> {
    pub launch: VirtualLaunch<'a>,
    pub backing: Backing,
}

/// What a launch runs, and with how much real LDS.
pub(super) struct Placement<'a> {
    pub function: Function,
    pub lds_bytes: u32,
    pub in_memory: Option<VirtualLds<'a>>,
}

impl<'a> Placement<'a> {
    pub fn of(function: &'a Function, shape: &Shape, memory: &Arc<Memory>) -> Result<Self, Error> {
        let Some(Translation { module, kernel }) = function.translation() else {
            let lds_bytes = shape.dynamic_lds.saturating_add(function.static_lds().into()).try_into();
            return Ok(Self { function: function.clone(), lds_bytes: lds_bytes.unwrap_or(u32::MAX), in_memory: None });
        };
        let items = shape.group.into_iter().fold(1, u32::saturating_mul);
        let request = Request {
            groups: shape.groups(),
            // A shape that no kernel can have is named as such later.
            items: if items > function.declared_group_size() { 1 } else { items },
            dynamic_lds: shape.dynamic_lds,
            most_backing: memory.available(),
        };
        let plan = kernel.plan(module, request).map_err(|rejection| match rejection {
            Rejection::TooMuchLds { .. } => Error::TooMuchLds {
                kernel: function.name(),
                fixed: kernel.static_lds,
                dynamic: shape.dynamic_lds,
                target: module.guest,
            },
            other => Error::Resources(format!("kernel `{}`: {other}", function.name())),
        })?;
        Ok(match plan {
            Plan::Keep { lds_bytes } => Self { function: function.clone(), lds_bytes, in_memory: None },
            Plan::Virtual(launch) => {
                let function = function.module.function_with_descriptor(launch.symbol)?;
                let allocation = memory.allocate(crate::Request::new(launch.backing_bytes, MemoryKind::Runtime))?;
                let backing = Backing { memory: memory.clone(), allocation };
                Self { function, lds_bytes: 0, in_memory: Some(VirtualLds { launch, backing }) }
            }
        })
    }
}
