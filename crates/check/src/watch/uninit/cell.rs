//! Which bits of a register, or of a dword of scratch, are undefined in each lane.

use wavetank_engine::{Space, lanes_of};

use crate::watch::registers::Id;

pub type Row = [u32; 64];

/// Where an undefined value came from.
#[derive(Clone, Copy)]
pub enum Origin {
    Register(Id),
    Load {
        site: u32,
        space: Space,
        address: u64,
    },
    /// The bytes of a load that lay past the end of its buffer.
    Overhang {
        site: u32,
        address: u64,
    },
    /// A shuffle, from a lane that was switched off.
    InactiveLane {
        site: u32,
    },
    /// Scratch that has not been loaded yet.
    Scratch,
}

#[derive(Clone)]
pub struct Cell {
    /// The lanes with an undefined bit. A scalar has them in all or none.
    pub lanes: u64,
    /// Their bits, or if they differ, a superset.
    pub bits: u32,
    pub origin: Origin,
    /// Each of those lanes' bits, if they differ.
    varied: Option<Box<Row>>,
}

impl Cell {
    pub const DEFINED: Self = Self { lanes: 0, bits: 0, origin: Origin::Register(0), varied: None };

    pub const fn undefined(origin: Origin) -> Self {
        Self { lanes: u64::MAX, bits: u32::MAX, origin, varied: None }
    }

    #[inline]
    pub fn get(&self, lane: usize) -> u32 {
        let bits = self.varied.as_ref().map_or(self.bits, |row| row[lane % 64]);
        if self.lanes >> (lane % 64) & 1 != 0 { bits } else { 0 }
    }

    /// The lanes in which any of `bits` is undefined.
    pub fn lanes_with(&self, bits: u32) -> u64 {
        match self.varied {
            _ if self.bits & bits == 0 => 0,
            None => self.lanes,
            Some(_) => lanes_of(self.lanes).filter(|&lane| self.get(lane) & bits != 0).map(|lane| 1 << lane).sum(),
        }
    }

    /// The lanes in which every bit is undefined.
    pub fn lanes_without_value(&self) -> u64 {
        match self.varied {
            _ if self.bits != u32::MAX => 0,
            None => self.lanes,
            Some(_) => lanes_of(self.lanes).filter(|&lane| self.get(lane) == u32::MAX).map(|lane| 1 << lane).sum(),
        }
    }

    #[inline]
    pub fn define(&mut self, lanes: u64, bits: u32) {
        if self.bits & !bits == 0 {
            self.lanes &= !lanes;
        } else if self.lanes & !lanes == 0 && self.varied.is_none() {
            self.bits &= !bits;
        } else if self.lanes & lanes != 0 && self.bits & bits != 0 {
            self.change(lanes, self.origin, |_, old| old & !bits);
        }
    }

    /// Gives each of `lanes` new bits, from its number and its old ones.
    pub fn change(&mut self, lanes: u64, origin: Origin, mut new: impl FnMut(usize, u32) -> u32) {
        let mut row: Row = std::array::from_fn(|lane| self.get(lane));
        let mut gained = 0;
        for lane in lanes_of(lanes) {
            row[lane] = new(lane, row[lane]);
            gained |= row[lane];
        }
        let bits = row.iter().fold(0, |all, bits| all | bits);
        let is_varied = row.iter().any(|&own| own != 0 && own != bits);
        let lanes = row.iter().enumerate().fold(0, |lanes, (lane, &bits)| lanes | u64::from(bits != 0) << lane);
        let origin = if gained != 0 { origin } else { self.origin };
        *self = Self { lanes, bits, origin, varied: is_varied.then(|| Box::new(row)) };
    }

    #[inline]
    pub fn copy(&mut self, lanes: u64, from: &Self) {
        if from.lanes & lanes == 0 {
            self.lanes &= !lanes;
        } else if self.lanes & !lanes == 0 {
            *self = Self { lanes: from.lanes & lanes, ..from.clone() };
        } else {
            self.change(lanes, from.origin, |lane, _| from.get(lane));
        }
    }
}
