//! `--capture-launch`: saves a launch with the memory that it can reach, and sets a saved one up again.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use wavetank_system::lock;
use wavetank_trace::{SavedBuffer, SavedLaunch};

use crate::{
    Allocation, Arguments, Device, Error, Function, Launch, Listener, MemoryKind, Module, Origin, Shape,
    launches::{Attachment, Preparation},
    memory::Memory,
    reports::Scene,
};

struct Saving {
    file: PathBuf,
    saved: Mutex<SavedLaunch>,
}

pub(super) fn prepare(launch: &mut Preparation) {
    let Scene { function, shape, block, .. } = launch.scene;
    let Some(file) = launch.device.listener().file_for(function) else { return };
    let saved = SavedLaunch {
        gpu: function.module.target().to_string(),
        has_exact_sums: launch.device.config().has_exact_sums,
        code: function.module.code.file.clone(),
        base: function.module.code.base,
        symbol: function.info().name.clone(),
        items: shape.items,
        group: shape.group,
        cluster: shape.cluster,
        dynamic_lds: shape.dynamic_lds,
        is_cooperative: shape.cooperative,
        stack_size: function.scratch_bytes(launch.device.stack_size())
            - function.info().descriptor.private_segment_size,
        arguments: block.given_arguments(),
        argument_names: (0..).map_while(|index| function.argument_name(index).cloned()).collect(),
        buffers: Vec::new(),
    };
    launch.attach(Saving { file, saved: Mutex::new(saved) });
}

/// The file is written twice, so that there is one even if the launch never ends.
impl Attachment for Saving {
    fn begin(&self, scene: &Scene, listener: &dyn Listener) {
        let mut saved = lock(&self.saved);
        saved.buffers = reachable(scene.memory, &scene.function.module, &saved.arguments);
        listener.save(&self.file, &saved);
    }

    fn conclude(&self, scene: &Scene, has_failed: bool, listener: &dyn Listener) {
        if has_failed {
            return;
        }
        let mut saved = lock(&self.saved);
        for buffer in &mut saved.buffers {
            let bytes = contents(scene.memory, buffer.address, buffer.bytes.len() as u64);
            buffer.result = Some(SavedBuffer::checksum(&bytes));
        }
        listener.save(&self.file, &saved);
    }
}

fn contents(memory: &Memory, address: u64, size: u64) -> Vec<u8> {
    let mut bytes = vec![0; size as usize];
    if let Some(region) = memory.space.find(address) {
        region.read(address, &mut bytes);
    }
    bytes
}

/// The module's own segments, and whatever a chain of pointers leads to from them or from the arguments.
///
/// Nothing says which words are pointers, so every aligned word that falls in an allocation counts as one. That can
/// save too much. It misses a pointer that is unaligned or disguised, and the replay then faults on it.
fn reachable(memory: &Memory, module: &Module, arguments: &[u8]) -> Vec<SavedBuffer> {
    let all: Vec<_> = memory.allocations().filter(|found| found.kind != MemoryKind::Runtime).collect();
    let target_of = |word: &[u8; 8]| {
        let address = u64::from_le_bytes(*word);
        let below = &all[all.partition_point(|found| found.address <= address).checked_sub(1)?];
        // A pointer can be just past its buffer.
        (address - below.address <= below.size).then(|| below.clone())
    };
    let pointed_at = |bytes: &[u8]| -> Vec<Arc<Allocation>> {
        let (words, _) = bytes.as_chunks();
        words.iter().filter_map(target_of).collect()
    };
    let mut saved = BTreeMap::new();
    let mut waiting = [&module.code.segments[..], &pointed_at(arguments)].concat();
    // A piece of a translation has its data in the guest's module, whose code it does not need.
    let is_code = |segment: &Allocation| memory.space.find(segment.address).is_some_and(|it| it.is_executable());
    waiting.extend(module.data.segments.iter().filter(|segment| !is_code(segment)).cloned());
    while let Some(found) = waiting.pop() {
        saved.entry(found.address).or_insert_with(|| {
            let bytes = contents(memory, found.address, found.size);
            waiting.extend(pointed_at(&bytes));
            SavedBuffer { address: found.address, kind: found.kind.name().to_owned(), bytes, result: None }
        });
    }
    saved.into_values().collect()
}

impl Device {
    /// Puts a saved launch's code and memory where they were, in a device that holds nothing else, and prepares it.
    /// The memory of the module stays as long as the function does.
    pub fn restore(&self, saved: &SavedLaunch) -> Result<(Function, Arc<Launch>), Error> {
        let module = Module::load(&saved.code, Some(saved.base), &self.memory, self.config())?;
        for SavedBuffer { address, kind, bytes, .. } in &saved.buffers {
            let kind = MemoryKind::named(kind).ok_or_else(|| Error::Unsupported(format!("memory of kind {kind:?}")))?;
            if !module.code.segments.iter().any(|segment| segment.address == *address) {
                self.memory.allocate_at(*address, bytes.len() as u64, kind)?;
            }
            self.write(*address, bytes)?;
        }
        let function = module.function(&saved.symbol)?;
        // The file holds what a dynamic stack has beyond the static scratch, and the device's size includes that.
        let own_scratch = function.info().descriptor.private_segment_size - function.added_scratch();
        self.set_stack_size(own_scratch.saturating_add(saved.stack_size).min(self.largest_stack()).into())?;
        function.name_arguments(saved.argument_names.clone());
        let &SavedLaunch { items, group, cluster, dynamic_lds, .. } = saved;
        let shape = Shape { items, group, cluster, dynamic_lds, cooperative: saved.is_cooperative };
        let launch = self.prepare(&function, shape, Arguments::Packed(&saved.arguments), Origin::default())?;
        Ok((function, launch))
    }
}
