//! What a wave knows of the other waves' progress.
//!
//! Time is a wave's count of memory operations. Knowing of an operation is not enough: it must also have gone far
//! enough, which takes different things for different operations. So a [`Stamp`] has a time for each [`Class`].

use std::sync::Arc;

use wavetank_isa::Counter;

/// The operations that share a way of becoming visible.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Class {
    Lds,
    /// The LDS half of a load into LDS.
    Arrival,
    /// Global loads, and atomics that return.
    Load,
    /// Stores that pass the caches, and atomics that do not return.
    Store,
    /// Other global stores.
    Cached,
    Scalar,
    /// Not a class of its own: the cached stores that the other workgroups can see.
    Flushed,
    /// Nor this: the one operation that carried the stamp.
    Signal,
    /// Both halves of an asynchronous copy to LDS. This and the next two have the bit [`Class::IS_COPY`].
    AsyncLoad,
    /// Those of one from LDS.
    AsyncStore,
    /// Those of the tensor data mover's copies.
    Tensor,
}

impl Class {
    pub const IS_COPY: u32 = Self::AsyncLoad as u32;

    /// That of the copies which `counter` counts, if it counts any.
    #[inline(always)]
    pub fn of_copy(counter: Counter) -> Option<Self> {
        match counter {
            Counter::AsyncLoad => Some(Self::AsyncLoad),
            Counter::AsyncStore => Some(Self::AsyncStore),
            Counter::Tensor => Some(Self::Tensor),
            _ => None,
        }
    }

    /// What to wait for, so that such an operation is over.
    pub fn counter(self) -> Counter {
        match self {
            Self::Lds => Counter::Lds,
            Self::Store | Self::Cached => Counter::Store,
            Self::AsyncLoad => Counter::AsyncLoad,
            Self::AsyncStore => Counter::AsyncStore,
            Self::Tensor => Counter::Tensor,
            _ => Counter::Load,
        }
    }
}

/// For each class, the time up to which one wave's operations are ordered before whoever holds this.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp(pub [u32; 12]);

impl Stamp {
    #[inline(always)]
    pub fn get(&self, class: Class) -> u32 {
        self.0[class as usize]
    }

    #[inline(always)]
    pub fn raise(&mut self, class: Class, time: u32) {
        self.0[class as usize] = self.get(class).max(time);
    }

    #[inline(always)]
    pub fn join(&mut self, other: &Self) {
        self.0 = std::array::from_fn(|class| self.0[class].max(other.0[class]));
    }
}

pub fn join_all(stamps: &mut [Stamp], others: &[Stamp]) {
    stamps.iter_mut().zip(others).for_each(|(stamp, other)| stamp.join(other));
}

const FANOUT_BITS: u32 = 3;
const FANOUT: usize = 1 << FANOUT_BITS;

enum Node {
    Branch([Foreign; FANOUT]),
    Group(Vec<Stamp>),
}

/// The stamps of whole workgroups, by their index. It is a tree that shares what it has in common with others, so
/// that passing it along a chain of locks costs only what is new.
#[derive(Clone, Default)]
pub struct Foreign(Option<Arc<Node>>);

impl Foreign {
    /// The height of the trees for a grid.
    pub fn levels(workgroups: u64) -> u32 {
        workgroups.next_power_of_two().ilog2().div_ceil(FANOUT_BITS)
    }

    pub fn single(levels: u32, group: u32, stamps: Vec<Stamp>) -> Self {
        (0..levels).fold(Self(Some(Arc::new(Node::Group(stamps)))), |child, level| {
            let mut children: [Self; FANOUT] = Default::default();
            children[(group >> (level * FANOUT_BITS)) as usize % FANOUT] = child;
            Self(Some(Arc::new(Node::Branch(children))))
        })
    }

    pub fn group(&self, mut levels: u32, group: u32) -> &[Stamp] {
        let mut tree = self;
        loop {
            match tree.0.as_deref() {
                None => return &[],
                Some(Node::Group(stamps)) => return stamps,
                Some(Node::Branch(children)) => {
                    levels -= 1;
                    tree = &children[(group >> (levels * FANOUT_BITS)) as usize % FANOUT];
                }
            }
        }
    }

    pub fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    #[inline]
    pub fn join(&mut self, other: &Self) {
        if other.0.is_some() && !self.is(other) {
            *self = self.joined(other);
        }
    }

    fn joined(&self, other: &Self) -> Self {
        let (node, is_ours, is_theirs) = match (self.0.as_deref(), other.0.as_deref()) {
            (None, _) => return other.clone(),
            _ if self.is(other) => return self.clone(),
            (Some(Node::Branch(ours)), Some(Node::Branch(theirs))) => {
                let both: [Self; FANOUT] = std::array::from_fn(|index| ours[index].joined(&theirs[index]));
                let equals = |side: &[Self; FANOUT]| both.iter().zip(side).all(|(a, b)| a.is(b));
                let is_ours = equals(ours);
                let is_theirs = equals(theirs);
                (Node::Branch(both), is_ours, is_theirs)
            }
            (Some(Node::Group(ours)), Some(Node::Group(theirs))) => {
                let mut both = ours.clone();
                join_all(&mut both, theirs);
                let is_ours = both == *ours;
                let is_theirs = both == *theirs;
                (Node::Group(both), is_ours, is_theirs)
            }
            _ => return self.clone(),
        };
        match (is_theirs, is_ours) {
            (true, _) => other.clone(),
            (_, true) => self.clone(),
            _ => Self(Some(Arc::new(node))),
        }
    }
}

/// All that a wave knows.
#[derive(Clone, Default)]
pub struct View {
    /// The waves of its own workgroup.
    pub peers: Vec<Stamp>,
    /// What it may overwrite, or read past the caches.
    pub ordered: Foreign,
    /// What it may read through them, because they have been invalidated since.
    pub fresh: Foreign,
}

impl View {
    pub fn reset(&mut self, waves: usize) {
        self.peers.clear();
        self.peers.resize(waves, Stamp::default());
        self.ordered = Foreign::default();
        self.fresh = Foreign::default();
    }

    #[inline]
    pub fn join(&mut self, other: &Self) {
        join_all(&mut self.peers, &other.peers);
        self.ordered.join(&other.ordered);
        self.fresh.join(&other.fresh);
    }
}
