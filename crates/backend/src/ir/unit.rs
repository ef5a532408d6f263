//! Registers, a dword at a time.

use std::fmt;

use serde::{Deserialize, Serialize};
use wavetank_isa::{Register, Value};

/// A file of registers that can be allocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Class {
    Sgpr,
    Vgpr,
    Agpr,
}

impl Class {
    /// Every class.
    pub const ALL: [Self; 3] = [Self::Sgpr, Self::Vgpr, Self::Agpr];

    /// The physical register with this number.
    pub const fn unit(self, number: u32) -> Unit {
        Unit(256 * self as u32 + number)
    }

    /// The same, as an operand.
    pub const fn value(self, number: u16) -> Value {
        match self {
            Self::Sgpr => Value::Sgpr(number),
            Self::Vgpr => Value::Vgpr(number),
            Self::Agpr => Value::Agpr(number),
        }
    }

    /// `sgpr`, `vgpr` or `agpr`, whose first letter starts a register's name.
    pub const fn name(self) -> &'static str {
        ["sgpr", "vgpr", "agpr"][self as usize]
    }
}

/// One dword of a physical or virtual register, or one piece of a wave's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Unit(pub u32);

const FIRST_TTMP: u32 = 108;
const FIRST_NAMED: u32 = 124;
const NAMES: [&str; 11] = [
    "vcc_lo",
    "vcc_hi",
    "exec_lo",
    "exec_hi",
    "m0",
    "flat_scratch_lo",
    "flat_scratch_hi",
    "xnack_mask_lo",
    "xnack_mask_hi",
    "scc",
    "mode",
];

#[allow(missing_docs)]
impl Unit {
    pub const VCC: Self = Self(FIRST_NAMED);
    pub const EXEC: Self = Self(FIRST_NAMED + 2);
    pub const EXEC_HI: Self = Self(FIRST_NAMED + 3);
    pub const M0: Self = Self(FIRST_NAMED + 4);
    pub const FLAT_SCRATCH: Self = Self(FIRST_NAMED + 5);
    const XNACK_MASK: Self = Self(FIRST_NAMED + 7);
    pub const SCC: Self = Self(FIRST_NAMED + 9);
    pub const MODE: Self = Self(FIRST_NAMED + 10);
    /// The number of physical units. Virtual ones follow them.
    pub const PHYSICAL: u32 = 768;
    /// How many vector registers an operand can name. Higher ones share their units, and all are then pinned.
    pub const NAMED_VGPRS: u16 = 256;
}

impl Unit {
    /// For indexing tables.
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    /// The unit that is `count` dwords further on.
    pub const fn plus(self, count: u32) -> Self {
        Self(self.0 + count)
    }

    /// Whether it is part of a virtual register.
    pub const fn is_virtual(self) -> bool {
        self.0 >= Self::PHYSICAL
    }

    /// Its class and number, if it is a physical register that can be allocated.
    pub fn numbered(self) -> Option<(Class, u32)> {
        match self.0 {
            ..FIRST_TTMP => Some((Class::Sgpr, self.0)),
            256..512 => Some((Class::Vgpr, self.0 - 256)),
            512..Self::PHYSICAL => Some((Class::Agpr, self.0 - 512)),
            _ => None,
        }
    }

    /// Whether it is state that does not belong to the function alone, so that no write to it is dead.
    pub fn is_shared_state(self) -> bool {
        (FIRST_TTMP..256).contains(&self.0) && ![Self::VCC, Self::VCC.plus(1), Self::SCC].contains(&self)
    }
}

impl From<Register> for Unit {
    #[inline]
    fn from(register: Register) -> Self {
        match register {
            Register::Sgpr(number) => Class::Sgpr.unit(number.into()),
            Register::Vgpr(number) => Class::Vgpr.unit((number % Self::NAMED_VGPRS).into()),
            Register::Agpr(number) => Class::Agpr.unit(number.into()),
            Register::Ttmp(number) => Self(FIRST_TTMP + u32::from(number)),
            Register::VccLo => Self::VCC,
            Register::VccHi => Self::VCC.plus(1),
            Register::ExecLo => Self::EXEC,
            Register::ExecHi => Self::EXEC_HI,
            Register::M0 => Self::M0,
            Register::FlatScratchLo => Self::FLAT_SCRATCH,
            Register::FlatScratchHi => Self::FLAT_SCRATCH.plus(1),
            Register::XnackMaskLo => Self::XNACK_MASK,
            Register::XnackMaskHi => Self::XNACK_MASK.plus(1),
            Register::Scc => Self::SCC,
            Register::Mode => Self::MODE,
        }
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.numbered(), self.0) {
            (Some((class, number)), _) => write!(f, "{}{number}", &class.name()[..1]),
            (None, FIRST_TTMP..FIRST_NAMED) => write!(f, "ttmp{}", self.0 - FIRST_TTMP),
            _ => f.write_str(NAMES.get((self.0 - FIRST_NAMED) as usize).unwrap_or(&"a virtual register")),
        }
    }
}

/// A run of units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Span {
    pub first: Unit,
    pub count: u32,
}

impl Span {
    /// The `count` units from `first` on.
    pub const fn new(first: Unit, count: u32) -> Self {
        Self { first, count }
    }

    /// Each of its units.
    pub fn units(self) -> impl DoubleEndedIterator<Item = Unit> + Clone {
        (self.first.0..self.first.0 + self.count).map(Unit)
    }

    /// The same, but cut off where physical vector registers run on past the last one that has a unit of its own.
    #[inline]
    pub fn within_class(self) -> Self {
        let end = Class::Agpr.unit(0);
        if self.first < end { Self::new(self.first, self.count.min(end.0 - self.first.0)) } else { self }
    }

    /// Whether the two have a unit in common.
    pub fn overlaps(self, other: Self) -> bool {
        self.first < other.first.plus(other.count) && other.first < self.first.plus(self.count)
    }

    /// Whether `unit` is in it.
    pub fn contains(self, unit: Unit) -> bool {
        self.overlaps(Self::new(unit, 1))
    }
}

/// A set of physical units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Unit>", into = "Vec<Unit>")]
pub struct RegisterSet([u64; Unit::PHYSICAL as usize / 64]);

impl RegisterSet {
    /// Whether it holds `unit`, which may be virtual.
    pub fn contains(&self, unit: Unit) -> bool {
        self.0.get(unit.index() / 64).is_some_and(|word| word >> (unit.0 % 64) & 1 != 0)
    }

    /// Adds or removes `unit`, unless it is virtual.
    pub fn set(&mut self, unit: Unit, is_held: bool) {
        if let Some(word) = self.0.get_mut(unit.index() / 64) {
            *word = *word & !(1 << (unit.0 % 64)) | u64::from(is_held) << (unit.0 % 64);
        }
    }

    /// Adds all that `other` holds.
    pub fn add_all(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(ours, theirs)| *ours |= theirs);
    }

    /// Whether it holds nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Its units, in order.
    pub fn iter(&self) -> impl Iterator<Item = Unit> + use<> {
        let set = *self;
        (0..Unit::PHYSICAL).map(Unit).filter(move |&unit| set.contains(unit))
    }

    /// One more than the highest number that it holds of `class`.
    pub fn extent(&self, class: Class) -> u32 {
        let numbers = self.iter().filter_map(Unit::numbered).filter(|&(own, _)| own == class);
        numbers.last().map_or(0, |(_, number)| number + 1)
    }
}

/// Virtual units are left out.
impl Extend<Unit> for RegisterSet {
    fn extend<I: IntoIterator<Item = Unit>>(&mut self, units: I) {
        for unit in units.into_iter().filter(|unit| !unit.is_virtual()) {
            self.0[unit.index() / 64] |= 1 << (unit.0 % 64);
        }
    }
}

impl FromIterator<Unit> for RegisterSet {
    fn from_iter<I: IntoIterator<Item = Unit>>(units: I) -> Self {
        let mut set = Self::default();
        set.extend(units);
        set
    }
}

impl From<Vec<Unit>> for RegisterSet {
    fn from(units: Vec<Unit>) -> Self {
        units.into_iter().collect()
    }
}

impl From<RegisterSet> for Vec<Unit> {
    fn from(set: RegisterSet) -> Self {
        set.iter().collect()
    }
}
