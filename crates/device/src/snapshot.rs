//! Saves a launch with the memory that it can reach, and sets a saved one up again.

use std::{collections::BTreeMap, sync::Arc};

use wavetank_trace::{SavedBuffer, SavedLaunch};

use crate::{Allocation, Arguments, Device, Error, Function, Launch, MemoryKind, Module, Shape, memory::Memory};

fn contents(memory: &Memory, address: u64, size: u64) -> Vec<u8> {
    let mut bytes = vec![0; size as usize];
    memory.space.find(address).map(|region| region.read(address, &mut bytes));
    bytes
}

/// The module's own segments, and whatever a chain of aligned pointers leads to from them or from the arguments.
fn reachable(memory: &Memory, module: &Module, arguments: &[u8]) -> Vec<SavedBuffer> {
    let all: Vec<_> = memory.allocations().filter(|found| found.kind != MemoryKind::Runtime).collect();
    // A pointer can be just past its buffer.
    let pointed_at = |bytes: &[u8]| -> Vec<Arc<Allocation>> {
        let target = |word: &[u8; 8]| {
            let address = u64::from_le_bytes(*word);
            let below = &all[all.partition_point(|found| found.address <= address).checked_sub(1)?];
            (address - below.address <= below.size).then(|| below.clone())
        };
        bytes.as_chunks().0.iter().filter_map(target).collect()
    };
    let (mut saved, mut waiting) = (BTreeMap::new(), [module.segments(), &pointed_at(arguments)].concat());
    while let Some(found) = waiting.pop() {
        saved.entry(found.address).or_insert_with(|| {
            let bytes = contents(memory, found.address, found.size);
            waiting.extend(pointed_at(&bytes));
            SavedBuffer { address: found.address, kind: found.kind.name().to_owned(), bytes, result: None }
        });
    }
    saved.into_values().collect()
}

/// All of a saved launch that is known when it is submitted.
pub(crate) fn describe(device: &Device, function: &Function, shape: Shape, arguments: Vec<u8>) -> SavedLaunch {
    SavedLaunch {
        gpu: function.module.target().to_string(),
        has_exact_sums: device.config().has_exact_sums,
        code: function.module.file().to_vec(),
        base: function.module.base(),
        symbol: function.info().name.clone(),
        items: shape.items,
        group: shape.group,
        dynamic_lds: shape.dynamic_lds,
        is_cooperative: shape.cooperative,
        stack_size: function.scratch_bytes(device.stack_size()) - function.info().descriptor.private_segment_size,
        arguments,
        argument_names: (0..).map_while(|index| function.argument_name(index).cloned()).collect(),
        buffers: Vec::new(),
    }
}

pub(crate) fn add_memory(saved: &mut SavedLaunch, module: &Module, memory: &Memory) {
    saved.buffers = reachable(memory, module, &saved.arguments);
}

pub(crate) fn add_results(saved: &mut SavedLaunch, memory: &Memory) {
    for buffer in &mut saved.buffers {
        buffer.result = Some(SavedBuffer::checksum(&contents(memory, buffer.address, buffer.bytes.len() as u64)));
    }
}

impl Device {
    /// Puts a saved launch's code and memory where they were, in a device that holds nothing else, and prepares it.
    /// The memory of the module stays as long as the function does.
    pub fn restore(&self, saved: &SavedLaunch) -> Result<(Function, Arc<Launch>), Error> {
        let module = Module::load(&saved.code, Some(saved.base), &self.memory, self.config())?;
        for SavedBuffer { address, kind, bytes, .. } in &saved.buffers {
            let kind = MemoryKind::named(kind).ok_or_else(|| Error::Unsupported(format!("memory of kind {kind:?}")))?;
            if !module.segments().iter().any(|segment| segment.address == *address) {
                self.memory.allocate_at(*address, bytes.len() as u64, kind)?;
            }
            self.write(*address, bytes)?;
        }
        let function = module.function(&saved.symbol)?;
        let own_scratch = function.info().descriptor.private_segment_size - function.added_scratch();
        self.set_stack_size(own_scratch.saturating_add(saved.stack_size).min(self.largest_stack()).into())?;
        function.name_arguments(saved.argument_names.clone());
        let &SavedLaunch { items, group, dynamic_lds, .. } = saved;
        let shape = Shape { items, group, dynamic_lds, cooperative: saved.is_cooperative };
        let launch = self.prepare(&function, shape, Arguments::Packed(&saved.arguments))?;
        Ok((function, launch))
    }
}
