//! Kernels and their arguments, from the descriptors and the MessagePack note.

use std::{collections::HashMap, ops::Range};

use object::{LittleEndian as Le, read::elf::SectionHeader};
use rmpv::ValueRef;

use crate::{CodeObject, Error, KernelDescriptor, SymbolKind, error::damaged};

const METADATA_NOTE: u32 = 32;
const MAX_NESTING: usize = 64;

/// A kernel, as its code object describes it.
#[derive(Clone, Debug, Default)]
pub struct KernelInfo {
    /// The name that programs look up, still mangled.
    pub name: String,
    /// Its descriptor's symbol, without `.kd`. That is its name too, unless the metadata gives another.
    pub symbol: String,
    /// When it runs.
    pub kind: KernelKind,
    /// Where its descriptor lies in the loaded image.
    pub descriptor_address: u64,
    /// The descriptor, as it is in the file.
    pub descriptor: KernelDescriptor,
    /// Its explicit and hidden arguments; `None` if the note does not list the kernel.
    pub arguments: Option<Vec<Argument>>,
    /// The size of the argument segment. Every argument lies within it.
    pub kernarg_size: u32,
    /// The largest workgroup that it was compiled for.
    pub max_workgroup_size: Option<u32>,
    /// The only workgroup shape that it was compiled for.
    pub required_workgroup_size: Option<[u32; 3]>,
    /// The only cluster, in workgroups, that it was compiled for.
    pub required_cluster: Option<[u32; 3]>,
    /// Scalar registers used.
    pub sgprs: Option<u32>,
    /// Vector registers used, accumulation registers included.
    pub vgprs: Option<u32>,
    /// Accumulation registers used.
    pub agprs: Option<u32>,
    /// Scalar registers spilled.
    pub sgpr_spills: u32,
    /// Vector registers spilled.
    pub vgpr_spills: u32,
}

impl KernelInfo {
    /// Where its first instruction lies in the loaded image.
    pub fn entry_address(&self) -> u64 {
        self.descriptor_address.wrapping_add_signed(self.descriptor.entry_offset)
    }

    /// The arguments that the caller passes, in order.
    pub fn explicit_arguments(&self) -> impl Iterator<Item = &Argument> {
        self.arguments.iter().flatten().filter(|argument| !matches!(argument.kind, ArgumentKind::Hidden(_)))
    }
}

/// When a kernel runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KernelKind {
    /// When it is launched.
    #[default]
    Normal,
    /// On loading, to construct globals.
    Init,
    /// On unloading, to destroy them.
    Fini,
}

/// A slot in the argument segment.
#[derive(Clone, Debug)]
pub struct Argument {
    /// Its name in the source, if the compiler kept it.
    pub name: Option<String>,
    /// What goes in it.
    pub kind: ArgumentKind,
    /// The note's own word for the kind.
    pub kind_name: String,
    /// Where it starts.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
}

impl Argument {
    /// Its bytes within the argument segment.
    pub fn range(&self) -> Range<usize> {
        self.offset as usize..self.offset as usize + self.size as usize
    }
}

/// What goes in an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArgumentKind {
    /// Bytes passed by value.
    Value,
    /// A pointer to global memory.
    Buffer,
    /// Something that the runtime fills in.
    Hidden(Hidden),
    /// An image, a sampler, a pipe, a queue, an OpenCL local pointer, or a kind newer than wavetank.
    Other,
}

/// What the runtime puts in a hidden argument. An index is 0, 1 or 2 for x, y or z.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hidden {
    /// The number of whole workgroups.
    BlockCount(usize),
    /// The size of a whole workgroup.
    GroupSize(usize),
    /// The size of the last workgroup if it is partial, or 0.
    Remainder(usize),
    /// OpenCL's offset of the global id.
    GlobalOffset(usize),
    /// How many dimensions the grid has.
    GridDims,
    /// The LDS that the launch adds.
    DynamicLdsSize,
    /// The buffer for buffered `printf`.
    PrintfBuffer,
    /// The buffer for requests to the host.
    HostcallBuffer,
    /// The state of a cooperative launch's grid barrier.
    MultigridSync,
    /// The heap behind device-side `malloc`.
    Heap,
    /// The queue for launches from the device.
    DefaultQueue,
    /// What links such a launch to its parent.
    CompletionAction,
    /// The high word of the scratch aperture.
    PrivateBase,
    /// The high word of the LDS aperture.
    SharedBase,
    /// The queue structure.
    QueuePtr,
    /// Nothing.
    Padding,
}

impl ArgumentKind {
    fn from_name(name: &str) -> Self {
        let axis = ["_x", "_y", "_z"].iter().enumerate().find_map(|(at, end)| Some((name.strip_suffix(end)?, at)));
        Self::Hidden(match (name, axis) {
            ("by_value", _) => return Self::Value,
            ("global_buffer", _) => return Self::Buffer,
            (_, Some(("hidden_block_count", axis))) => Hidden::BlockCount(axis),
            (_, Some(("hidden_group_size", axis))) => Hidden::GroupSize(axis),
            (_, Some(("hidden_remainder", axis))) => Hidden::Remainder(axis),
            (_, Some(("hidden_global_offset", axis))) => Hidden::GlobalOffset(axis),
            ("hidden_grid_dims", _) => Hidden::GridDims,
            ("hidden_dynamic_lds_size", _) => Hidden::DynamicLdsSize,
            ("hidden_printf_buffer", _) => Hidden::PrintfBuffer,
            ("hidden_hostcall_buffer", _) => Hidden::HostcallBuffer,
            ("hidden_multigrid_sync_arg", _) => Hidden::MultigridSync,
            ("hidden_heap_v1", _) => Hidden::Heap,
            ("hidden_default_queue", _) => Hidden::DefaultQueue,
            ("hidden_completion_action", _) => Hidden::CompletionAction,
            ("hidden_private_base", _) => Hidden::PrivateBase,
            ("hidden_shared_base", _) => Hidden::SharedBase,
            ("hidden_queue_ptr", _) => Hidden::QueuePtr,
            ("hidden_none", _) => Hidden::Padding,
            _ => return Self::Other,
        })
    }
}

/// A map in the note.
#[derive(Clone, Copy)]
struct Map<'v>(&'v [(ValueRef<'v>, ValueRef<'v>)]);

fn as_text<'v>(value: &'v ValueRef<'v>) -> Option<&'v str> {
    if let ValueRef::String(text) = value { text.as_str() } else { None }
}

fn as_number(value: &ValueRef<'_>) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

impl<'v> Map<'v> {
    fn new(value: &'v ValueRef<'v>) -> Option<Self> {
        if let ValueRef::Map(entries) = value { Some(Self(entries)) } else { None }
    }

    fn of_root(root: &'v ValueRef<'v>) -> Result<Self, Error> {
        Self::new(root).ok_or_else(|| damaged("the metadata is not a map"))
    }

    fn optional<T>(self, key: &str, read: impl Fn(&'v ValueRef<'v>) -> Option<T>) -> Result<Option<T>, Error> {
        let entry = self.0.iter().find(|(name, _)| as_text(name) == Some(key));
        entry.map(|(_, value)| read(value).ok_or_else(|| damaged(format!("the metadata has a bad {key}")))).transpose()
    }

    fn required<T>(self, key: &str, read: impl Fn(&'v ValueRef<'v>) -> Option<T>) -> Result<T, Error> {
        self.optional(key, read)?.ok_or_else(|| damaged(format!("the metadata lacks {key}")))
    }

    fn maps(self, key: &str) -> Result<Vec<Self>, Error> {
        Ok(self.optional(key, |list| list.as_array()?.iter().map(Self::new).collect())?.unwrap_or_default())
    }
}

fn read_argument(map: Map<'_>, segment_size: u32) -> Result<Argument, Error> {
    let kind_name = map.required(".value_kind", as_text)?;
    let offset = map.required(".offset", as_number)?;
    let size = map.required(".size", as_number)?;
    if offset.checked_add(size).is_none_or(|end| end > segment_size) {
        return Err(damaged(format!("the argument at offset {offset} lies outside the argument segment")));
    }
    let name = map.optional(".name", as_text)?.map(str::to_owned);
    Ok(Argument { name, kind: ArgumentKind::from_name(kind_name), kind_name: kind_name.to_owned(), offset, size })
}

fn as_shape(list: &ValueRef<'_>) -> Option<[u32; 3]> {
    list.as_array()?.iter().map(as_number).collect::<Option<Vec<_>>>()?.try_into().ok()
}

fn describe(kernel: &mut KernelInfo, map: Map<'_>) -> Result<(), Error> {
    let number = |key| map.optional(key, as_number);
    let size = kernel.kernarg_size.max(number(".kernarg_segment_size")?.unwrap_or(0));
    let arguments = map.maps(".args")?.into_iter().map(|argument| read_argument(argument, size));
    kernel.name = map.required(".name", as_text)?.to_owned();
    kernel.kind = match map.optional(".kind", as_text)? {
        Some("init") => KernelKind::Init,
        Some("fini") => KernelKind::Fini,
        _ => KernelKind::Normal,
    };
    kernel.arguments = Some(arguments.collect::<Result<_, _>>()?);
    kernel.kernarg_size = size;
    kernel.max_workgroup_size = number(".max_flat_workgroup_size")?;
    let shape = |key| map.optional(key, as_shape).map(|shape| shape.filter(|&shape| shape != [0; 3]));
    kernel.required_workgroup_size = shape(".reqd_workgroup_size")?;
    kernel.required_cluster = shape(".cluster_dims")?;
    kernel.sgprs = number(".sgpr_count")?;
    kernel.vgprs = number(".vgpr_count")?;
    kernel.agprs = number(".agpr_count")?;
    kernel.sgpr_spills = number(".sgpr_spill_count")?.unwrap_or(0);
    kernel.vgpr_spills = number(".vgpr_spill_count")?.unwrap_or(0);
    Ok(())
}

impl CodeObject<'_> {
    /// The kernels, in the order of their descriptors' symbols.
    pub fn kernels(&self) -> Result<Vec<KernelInfo>, Error> {
        self.version()?;
        let symbols = self.symbols()?;
        let mut kernels = Vec::new();
        let mut by_symbol = HashMap::new();
        for symbol in symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Object) {
            let Some(name) = symbol.name.strip_suffix(".kd") else { continue };
            let bytes = self.contents_from(symbol).and_then(<[u8]>::first_chunk);
            let bytes = bytes.ok_or_else(|| damaged(format!("the descriptor of `{name}` lies outside its section")))?;
            let descriptor = KernelDescriptor::parse(bytes);
            by_symbol.insert(&*symbol.name, kernels.len());
            kernels.push(KernelInfo {
                name: name.to_owned(),
                symbol: name.to_owned(),
                descriptor_address: symbol.address,
                kernarg_size: descriptor.kernarg_size,
                descriptor,
                ..KernelInfo::default()
            });
        }
        for root in self.metadata_roots()? {
            for map in Map::of_root(&root)?.maps("amdhsa.kernels")? {
                let symbol = map.required(".symbol", as_text)?;
                let index =
                    by_symbol.get(symbol).ok_or_else(|| damaged(format!("descriptor `{symbol}` is missing")))?;
                describe(&mut kernels[*index], map)?;
            }
        }
        Ok(kernels)
    }

    /// The entries that describe the formats of buffered `printf`. A format need not be UTF-8.
    pub fn printf_entries(&self) -> Result<Vec<Vec<u8>>, Error> {
        let bytes_of = |entry: &ValueRef| match entry {
            ValueRef::String(text) => Some(text.as_bytes().to_vec()),
            _ => None,
        };
        let mut entries = Vec::new();
        for root in self.metadata_roots()? {
            let read = |list: &ValueRef| list.as_array()?.iter().map(bytes_of).collect::<Option<Vec<_>>>();
            entries.extend(Map::of_root(&root)?.optional("amdhsa.printf", read)?.unwrap_or_default());
        }
        Ok(entries)
    }

    /// Linking several objects leaves a note from each.
    fn metadata_roots(&self) -> Result<Vec<ValueRef<'_>>, Error> {
        let mut roots = Vec::new();
        for (_, mut note) in self.notes("AMDGPU")?.into_iter().filter(|&(kind, _)| kind == METADATA_NOTE) {
            let root = rmpv::decode::read_value_ref_with_max_depth(&mut note, MAX_NESTING);
            roots.push(root.map_err(|error| damaged(format!("the metadata is not MessagePack: {error}")))?);
        }
        Ok(roots)
    }

    /// The type and the contents of each note of `owner`.
    pub fn notes(&self, owner: &str) -> Result<Vec<(u32, &[u8])>, Error> {
        let mut found = Vec::new();
        for section in self.sections.iter() {
            let Some(mut notes) = section.notes(Le, self.bytes)? else { continue };
            while let Some(note) = notes.next()? {
                if note.name() == owner.as_bytes() {
                    found.push((note.n_type(Le).0, note.desc()));
                }
            }
        }
        Ok(found)
    }
}
