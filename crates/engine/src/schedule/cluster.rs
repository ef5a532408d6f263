//! Clusters: blocks of workgroups that are resident together, and share a barrier.

/// What a wave is told of its workgroup's place.
pub(super) struct ClusterPlace {
    /// The cluster's place in the grid, or with no clusters the workgroup's.
    pub id: [u32; 3],
    /// Four bits each for the place in the cluster along each axis, the last such place, and the last flat one.
    pub shape: u32,
    /// The hardware register that says whether there is a cluster, and has the flat place in it.
    pub status: u32,
}

impl ClusterPlace {
    #[inline(always)]
    pub fn of(workgroup: [u32; 3], cluster: Option<[u32; 3]>) -> Self {
        let Some(size) = cluster else { return Self { id: workgroup, shape: 0, status: 0 } };
        let [x, y, z] = [0, 1, 2].map(|axis| workgroup[axis] % size[axis]);
        let fields = [x, y, z, size[0] - 1, size[1] - 1, size[2] - 1, size.iter().product::<u32>() - 1];
        Self {
            id: [0, 1, 2].map(|axis| workgroup[axis] / size[axis]),
            shape: fields.into_iter().rev().fold(0, |shape, field| shape << 4 | field),
            status: (x + size[0] * (y + size[1] * z)) << 21 | 1 << 6,
        }
    }
}

/// How a grid is divided.
#[derive(Clone, Copy)]
pub(super) struct Clusters {
    /// The grid and a cluster, in workgroups.
    pub grid: [u64; 3],
    pub size: [u64; 3],
}

/// The place along each axis of the thing with this index, where x varies fastest.
fn unflatten(index: u64, [columns, rows, _]: [u64; 3]) -> [u64; 3] {
    [index % columns, index / columns % rows, index / columns / rows]
}

impl Clusters {
    pub fn members(self) -> u64 {
        self.size.iter().product()
    }

    /// The index in the grid of a workgroup of the cluster with this number.
    pub fn workgroup(self, cluster: u64, member: u64) -> u64 {
        let outer = unflatten(cluster, [0, 1, 2].map(|axis| self.grid[axis] / self.size[axis]));
        let inner = unflatten(member, self.size);
        let [x, y, z] = [0, 1, 2].map(|axis| outer[axis] * self.size[axis] + inner[axis]);
        x + self.grid[0] * (y + self.grid[1] * z)
    }
}
