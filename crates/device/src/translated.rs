//! Code that runs on another GPU than it was built for: translating it as it loads, and placing each launch's LDS.

use std::sync::Arc;

use wavetank_engine::Dispatch;
use wavetank_object::{CodeObject, select};
use wavetank_translate::{Cache, Note, Plan, Request, VirtualLaunch, WRAPPER_BYTES};

use crate::{Allocation, Config, Error, Function, MemoryKind, Shape, kernarg, memory::Memory};

/// The code object that is to run.
pub(crate) struct Chosen {
    pub code: Vec<u8>,
    pub note: Option<Note>,
    /// What it has just been translated from.
    pub original: Option<Vec<u8>>,
}

/// Picks the code for the device from `file`. With a host, that is the guest's, translated, or an earlier translation.
/// Without one, it gets the probes that were asked for.
pub(crate) fn choose(file: &[u8], config: &Config) -> Result<Chosen, Error> {
    let with_note = |code: Vec<u8>, original| {
        Ok::<_, Error>(Chosen { note: Note::read(&CodeObject::parse(&code)?)?, code, original })
    };
    let own = select(file, config.target);
    let Some(host) = config.translates_for() else {
        let Some(request) = &config.probes else { return with_note(own?.into_owned(), None) };
        let code = wavetank_instrument::instrument("the module", &own?, request);
        return with_note(
            code.map_err(|error| Error::Unsupported(format!("instrumenting this code ({error})")))?,
            None,
        );
    };
    match own {
        Ok(own) => with_note(Cache::from_env().translate("the module", &own, host)?, Some(own.into_owned())),
        Err(error) => {
            let earlier = select(file, host).ok().map(|code| with_note(code.into_owned(), None)).transpose()?;
            earlier.filter(|it| it.note.as_ref().is_some_and(|note| note.guest == config.target)).ok_or(error.into())
        }
    }
}

/// The memory that stands in for a launch's LDS.
pub(crate) struct Backing {
    memory: Arc<Memory>,
    pub allocation: Arc<Allocation>,
}

impl Drop for Backing {
    fn drop(&mut self) {
        self.memory.free(&self.allocation);
    }
}

/// What a launch runs, and with how much real LDS.
pub(crate) struct Placement<'a> {
    pub function: Function,
    pub lds_bytes: u32,
    pub in_memory: Option<(VirtualLaunch<'a>, Backing)>,
}

impl<'a> Placement<'a> {
    pub fn of(function: &'a Function, shape: &Shape, memory: &Arc<Memory>) -> Result<Self, Error> {
        let Some((note, kernel)) = function.note() else {
            let lds_bytes = shape.dynamic_lds.saturating_add(function.static_lds().into()).try_into();
            return Ok(Self { function: function.clone(), lds_bytes: lds_bytes.unwrap_or(u32::MAX), in_memory: None });
        };
        // A shape that no kernel can have is named as such later.
        let items = shape.group.into_iter().fold(1, u32::saturating_mul);
        let items = if items > function.declared_group_size() { 1 } else { items };
        let (groups, dynamic_lds, most_backing) = (shape.groups(), shape.dynamic_lds, memory.available());
        let plan = kernel.plan(note, Request { groups, items, dynamic_lds, most_backing }).map_err(|rejection| {
            let (kernel, fixed) = (function.name(), kernel.static_lds);
            match rejection {
                wavetank_translate::Rejection::TooMuchLds { .. } => {
                    Error::TooMuchLds { kernel, fixed, dynamic: dynamic_lds, target: note.guest }
                }
                other => Error::Resources(format!("kernel `{kernel}`: {other}")),
            }
        })?;
        Ok(match plan {
            Plan::Keep { lds_bytes } => Self { function: function.clone(), lds_bytes, in_memory: None },
            Plan::Virtual(launch) => {
                let function = function.module.second_descriptor(launch.symbol)?;
                let allocation = memory.allocate(launch.backing_bytes, MemoryKind::Runtime, 0)?;
                Self {
                    function,
                    lds_bytes: 0,
                    in_memory: Some((launch, Backing { memory: memory.clone(), allocation })),
                }
            }
        })
    }

    /// Adds the second descriptor's arguments to a launch's block, if that is what runs.
    pub fn wrap(&self, block: &mut Vec<u8>, dispatch: &mut Dispatch) {
        let Some(((launch, backing), packet)) = self.in_memory.as_ref().zip(block.first_chunk()) else { return };
        let wrapper: [u8; WRAPPER_BYTES] = launch.wrapper(packet, backing.allocation.address);
        dispatch.kernarg_address = dispatch.packet_address - kernarg::PACKET + block.len() as u64;
        block.extend(wrapper);
    }
}
