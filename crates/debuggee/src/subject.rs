//! The launch that is being debugged, as its device describes it.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use wavetank_engine::{AddressSpace, Grid, PRIVATE_APERTURE, Position, SHARED_APERTURE, Space};

use crate::{
    Program, Result,
    protocol::Focus,
    values::{Number, Scope, Type},
};

/// One of a kernel's explicit arguments.
pub struct Argument {
    /// Its name, if the metadata or the launcher has one.
    pub name: Option<String>,
    /// Its type as Triton writes it, such as `*fp32`, if that is known.
    pub type_name: Option<String>,
    /// Its bytes in guest memory.
    pub bytes: Range<u64>,
    /// Whether the metadata calls it a pointer.
    pub is_pointer: bool,
}

/// An argument with the best name and type that there are.
pub(crate) struct Parameter {
    pub name: String,
    pub ty: Type,
    pub address: u64,
}

/// What does not change during a launch.
pub struct Subject {
    pub(crate) program: Arc<Program>,
    pub(crate) items: [u64; 3],
    pub(crate) group: [u32; 3],
    arguments: Vec<Argument>,
    parameters: OnceLock<Vec<Parameter>>,
    /// The memory through which the device answers `printf` at once, if it does.
    pub(crate) mailbox: Option<Range<u64>>,
}

/// Which memory a flat address is in, and where.
pub(crate) fn resolve(address: u64) -> (Space, u64) {
    // gfx1250 has one aperture for each lane's scratch, above all others.
    const FIRST_OWNED_SCRATCH: u64 = 1 << 61;
    match address >> 32 << 32 {
        SHARED_APERTURE => (Space::Lds, address - SHARED_APERTURE),
        PRIVATE_APERTURE => (Space::Scratch, address - PRIVATE_APERTURE),
        high if high >> 58 << 58 == FIRST_OWNED_SCRATCH => (Space::Scratch, address - high),
        _ => (Space::Global, address),
    }
}

/// The reverse of [`resolve`].
pub(crate) fn flat(space: Space, address: u64) -> u64 {
    match space {
        Space::Global => address,
        Space::Lds => SHARED_APERTURE.wrapping_add(address),
        Space::Scratch => PRIVATE_APERTURE.wrapping_add(address),
    }
}

impl Argument {
    fn declared_type(&self) -> Type {
        let size = self.bytes.end - self.bytes.start;
        let given = self.type_name.as_deref().and_then(|name| match name.strip_prefix('*') {
            Some(element) => Some(Type::pointer_to(Type::Number(Number::named(element)?))),
            None => Number::named(name).map(Type::Number),
        });
        match given {
            Some(ty) if ty.size() <= size => ty,
            _ if self.is_pointer => Type::pointer_to(Type::Void),
            _ => Type::untyped(size),
        }
    }
}

impl Subject {
    /// A launch of `items` work-items, in workgroups of `group`.
    pub fn new(
        program: Arc<Program>,
        items: [u64; 3],
        group: [u32; 3],
        arguments: Vec<Argument>,
        mailbox: Option<Range<u64>>,
    ) -> Self {
        Self { program, items, group, arguments, parameters: OnceLock::new(), mailbox }
    }

    pub(crate) fn memory(&self) -> &Arc<AddressSpace> {
        self.program.kernel.memory()
    }

    pub(crate) fn lanes(&self) -> usize {
        self.program.lanes()
    }

    pub(crate) fn waves_per_group(&self) -> u64 {
        self.group.iter().product::<u32>().div_ceil(self.lanes() as u32).into()
    }

    pub(crate) fn workgroups(&self) -> [u64; 3] {
        [0, 1, 2].map(|axis| self.items[axis].div_ceil(self.group[axis].into()))
    }

    /// The number of a wave's thread.
    pub(crate) fn thread_of(&self, position: Position) -> u64 {
        let [columns, rows, _] = self.workgroups();
        let [x, y, z] = position.workgroup.map(u64::from);
        ((z * rows + y) * columns + x) * self.waves_per_group() + u64::from(position.wave) + 1
    }

    /// The index of a thread's workgroup.
    pub(crate) fn workgroup_of(&self, thread: u64) -> u64 {
        thread.saturating_sub(1) / self.waves_per_group()
    }

    /// A lane's place in its workgroup, the last of which can be narrower.
    pub(crate) fn work_item(&self, position: Position, lane: usize) -> [u64; 3] {
        let [width, height] = [0, 1].map(|axis| {
            let whole = u64::from(self.group[axis]);
            self.items[axis].saturating_sub(u64::from(position.workgroup[axis]) * whole).clamp(1, whole)
        });
        let index = u64::from(position.wave) * self.lanes() as u64 + lane as u64;
        [index % width, index / width % height, index / width / height]
    }

    pub(crate) fn parameters(&self) -> &[Parameter] {
        self.parameters.get_or_init(|| {
            let declared = self.program.kernel_parameters();
            let is_match = declared.len() == self.arguments.len();
            let parameter = |(index, argument): (usize, &Argument)| {
                let declared = declared.get(index).filter(|_| is_match);
                let size = argument.bytes.end - argument.bytes.start;
                let name = argument.name.clone().or_else(|| declared.map(|variable| variable.name.clone()));
                let ty = declared.map(|variable| variable.ty.clone()).filter(|ty| ty.size() == size);
                Parameter {
                    name: name.unwrap_or_else(|| format!("arg{index}")),
                    ty: ty.filter(|_| argument.type_name.is_none()).unwrap_or_else(|| argument.declared_type()),
                    address: argument.bytes.start,
                }
            };
            self.arguments.iter().enumerate().map(parameter).collect()
        })
    }

    /// Whether `address` is in the block of arguments.
    pub(crate) fn is_argument(&self, address: u64) -> bool {
        let block = self.arguments.first().and_then(|first| self.memory().find(first.bytes.start));
        block.is_some_and(|block| (block.start()..block.end()).contains(&address))
    }

    /// What to call a flat address, and the type of the numbers there if an argument says.
    pub(crate) fn describe(&self, address: u64) -> (String, Option<Number>) {
        match resolve(address) {
            (Space::Lds, offset) => return (format!("$lds+{offset}"), None),
            (Space::Scratch, offset) => return (format!("$scratch+{offset}"), None),
            (Space::Global, _) => {}
        }
        let is_here = |parameter: &&Parameter| address.wrapping_sub(parameter.address) < parameter.ty.size();
        if let Some(parameter) = self.parameters().iter().find(is_here) {
            return (format!("the argument {}", parameter.name), None);
        }
        let start = self.memory().find(address).map_or(u64::MAX, |region| region.start());
        let pointers = self.parameters().iter().filter_map(|parameter| {
            let Type::Pointer(element) = &parameter.ty else { return None };
            let mut bytes = [0; 8];
            self.memory().find(parameter.address)?.read(parameter.address, &mut bytes);
            Some((u64::from_le_bytes(bytes), &parameter.name, element))
        });
        let nearest =
            pointers.filter(|(base, ..)| (start..=address).contains(base)).min_by_key(|(base, ..)| address - base);
        match nearest {
            Some((base, name, element)) => match **element {
                Type::Number(number) if (address - base).is_multiple_of(number.bytes()) => {
                    (format!("{name}[{}]", (address - base) / number.bytes()), Some(number))
                }
                _ => (format!("byte {} from {name}", address - base), None),
            },
            None => (self.program.symbolise(address).unwrap_or_else(|| format!("{address:#x}")), None),
        }
    }

    /// Calls `look` with what `focus` sees of a launch that is between time slices.
    pub(crate) fn with_scope<T>(&self, grid: &Grid, focus: Focus, look: impl FnOnce(&Scope) -> Result<T>) -> Result<T> {
        let Some(thread) = focus.thread else { return look(&Scope::without_wave(self)) };
        if focus.lane >= self.lanes() {
            return Err(format!("a wave has {} lanes", self.lanes()));
        }
        grid.with_residents(|residents| {
            for resident in residents {
                if let Some(own) = resident.waves.iter().find(|own| self.thread_of(own.wave.position()) == thread) {
                    let scope = Scope::new(self, own.wave, own.address, resident.lds);
                    return look(&scope.in_lane(focus.lane).in_frame(focus.frame));
                }
            }
            Err(format!("thread {thread} is not resident: it has ended, or has not started"))
        })
    }
}
