//! The size of a launch, and the reasons why a kernel cannot have it.

use wavetank_engine::DispatchError;
use wavetank_isa::Target;
use wavetank_object::{KernelDescriptor, UserSgpr};

use crate::{Error, Function};

/// The most work-items in a workgroup.
pub const MAX_GROUP_SIZE: u32 = 1024;

/// The size of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The grid, in work-items.
    pub items: [u64; 3],
    /// The workgroup, in work-items.
    pub group: [u32; 3],
    /// The cluster, in workgroups. Without one, the kernel gets that which it was compiled for, if any.
    pub cluster: Option<[u32; 3]>,
    /// LDS beyond what the kernel declares.
    pub dynamic_lds: u64,
    /// Whether the whole grid must be resident, so that it can synchronise.
    pub cooperative: bool,
}

impl Shape {
    /// A grid of whole workgroups.
    pub fn new(groups: [u32; 3], group: [u32; 3], dynamic_lds: u64) -> Self {
        let items = [0, 1, 2].map(|axis| u64::from(groups[axis]) * u64::from(group[axis]));
        Self { items, group, cluster: None, dynamic_lds, cooperative: false }
    }

    pub(crate) fn groups(&self) -> [u64; 3] {
        [0, 1, 2].map(|axis| self.items[axis].div_ceil(self.group[axis].max(1).into()))
    }

    pub(crate) fn work_items(&self) -> u64 {
        self.items.into_iter().fold(1, u64::saturating_mul)
    }

    pub(crate) fn workgroups(&self) -> u64 {
        self.groups().into_iter().fold(1, u64::saturating_mul)
    }
}

fn by<T: std::fmt::Display>([x, y, z]: [T; 3]) -> String {
    format!("{x} x {y} x {z}")
}

/// What the engine has refused, in the terms of a program that sees `target`.
pub(super) fn refusal(error: DispatchError, function: &Function, shape: &Shape, target: Target) -> Error {
    let kernel = function.name();
    let grid = by(shape.groups());
    match error {
        DispatchError::WorkgroupSize(group) => Error::Shape(format!(
            "kernel `{kernel}`: a workgroup has 1 to {MAX_GROUP_SIZE} work-items, not {}",
            by(group)
        )),
        DispatchError::EmptyGrid(_) => Error::Shape(format!("kernel `{kernel}`: the grid of {grid} is empty")),
        DispatchError::GridTooLarge(_) => Error::Shape(format!("kernel `{kernel}`: the grid of {grid} is too large")),
        DispatchError::Cluster { limit: 1, .. } => Error::Shape(format!("kernel `{kernel}`: {target} has no clusters")),
        DispatchError::Cluster { cluster, limit, .. } => Error::Shape(format!(
            "kernel `{kernel}`: a cluster has 1 to {limit} workgroups and divides the grid of {grid}, which {} does not",
            by(cluster)
        )),
        DispatchError::TooMuchLds { .. } => {
            let fixed = function.static_lds();
            Error::TooMuchLds { kernel, fixed, dynamic: shape.dynamic_lds, target }
        }
        other => Error::Resources(format!("kernel `{kernel}`: {other}")),
    }
}

/// A GPU would start a misaligned kernel somewhere before its entry.
pub(super) fn check_entry(function: &Function) -> Result<(), Error> {
    let alignment = KernelDescriptor::ENTRY_ALIGNMENT;
    match function.entry_address() % alignment {
        0 => Ok(()),
        excess => Err(Error::Object(wavetank_object::Error::Damaged(format!(
            "kernel `{}` is not aligned: its entry is {excess} bytes past a multiple of {alignment}; put `.p2align 8` before it",
            function.name()
        )))),
    }
}

/// The checks that need the metadata, which the engine does not see.
pub(super) fn check_against_metadata(function: &Function, shape: &Shape) -> Result<(), Error> {
    let info = function.info();
    let items = shape.group.iter().product();
    let compiled_for = |what| {
        Error::LaunchBounds(format!("kernel `{}` takes workgroups of {what}, not {}", function.name(), by(shape.group)))
    };
    if items > function.max_group_size() {
        return Err(compiled_for(format!("at most {} work-items", function.max_group_size())));
    }
    if let Some(required) = info.required_workgroup_size.filter(|&required| required != shape.group) {
        return Err(compiled_for(by(required)));
    }
    if let Some((required, given)) =
        info.required_cluster.zip(shape.cluster).filter(|(required, given)| required != given)
    {
        let name = function.name();
        return Err(Error::LaunchBounds(format!(
            "kernel `{name}` takes clusters of {}, not {}",
            by(required),
            by(given)
        )));
    }
    let reads_packet = info.descriptor.user_sgprs().any(|sgpr| sgpr == UserSgpr::DispatchPtr);
    if reads_packet && shape.items.iter().any(|&items| items > u32::MAX.into()) {
        let kernel = function.name();
        let grid = by(shape.items);
        return Err(Error::Shape(format!(
            "kernel `{kernel}`: {grid} work-items do not fit in the packet that it reads"
        )));
    }
    if shape.cooperative {
        let most = u64::from(function.most_cooperating_groups(items, shape.dynamic_lds));
        if shape.workgroups() > most {
            return Err(Error::NotResident { kernel: function.name(), wanted: shape.workgroups(), most });
        }
    }
    Ok(())
}
