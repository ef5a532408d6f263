//! Buffer resources: what their four dwords mean, and which address an access through one has.
//!
//! The interpreter and the checkers call [`BufferResource::address`]. Compiled code proves with [`RawTest`] that the
//! rules reduce to a base and a size, and the translator converts a resource with the [fields](bits) named here.
//!
//! Where the manuals are silent or wrong, the rules are those that the authors of AMD's rocjitsu measured on gfx950,
//! gfx1100 and gfx1201:
//!
//! - The vector and the immediate offset are summed modulo 2^32. Nothing else wraps, so a lane that is switched off
//!   with the offset -1 stays off in its later dwords.
//! - The scalar offset counts toward the range check of a raw buffer, and is never swizzled.
//! - A resource whose format is 0 is unbound: loads give zero, and stores are dropped.
//! - The swizzle bits do nothing alone. On CDNA they need ADD_TID, and on RDNA either that or an index.
//!
//! Nothing has been measured on CDNA5. Its rules are the manual's: it has no formats, and no sum wraps in 32 bits.

/// The fields of a resource. Each is a mask for the dword that its comment names, counting from 0.
pub mod bits {
    /// Dword 1: the upper part of the base address.
    pub const BASE_HIGH: u32 = 0xffff;
    /// Dword 1: the size of a record.
    pub const STRIDE: u32 = 0x3fff << 16;
    /// Dword 1, CDNA: records are interleaved.
    pub const CDNA_SWIZZLE: u32 = 1 << 31;
    /// Dword 1, RDNA: 0 for no interleaving, 3 for units of 16 bytes, and otherwise units of 4.
    pub const RDNA_SWIZZLE: u32 = 3 << 30;
    /// Dword 3, CDNA: the format of the numbers.
    pub const CDNA_NUMBER_FORMAT: u32 = 7 << 12;
    /// Dword 3, CDNA: the widths of the components, or with ADD_TID the upper bits of the stride.
    pub const CDNA_DATA_FORMAT: u32 = 15 << 15;
    /// Dword 3, RDNA: both formats in one code.
    pub const RDNA_FORMAT: u32 = 63 << 12;
    /// Dword 3, RDNA4: multiplies the stride by 1, 4, 8 or 32.
    pub const RDNA_STRIDE_SCALE: u32 = 3 << 18;
    /// Dword 3: 8, 16, 32 or 64 records are interleaved.
    pub const INDEX_STRIDE: u32 = 3 << 21;
    /// Dword 3: the lane's number is an index.
    pub const ADD_TID: u32 = 1 << 23;
    /// Dword 3, RDNA: the [`RangeCheck`](super::RangeCheck).
    pub const RDNA_RANGE_CHECK: u32 = 3 << 28;
    /// Dword 3, RDNA: 0 for a buffer, and otherwise an image.
    pub const RDNA_TYPE: u32 = 3 << 30;
    /// Dword 1, CDNA5: the upper part of the base address. The size in bytes, of 45 bits, follows it.
    pub const CDNA5_BASE_HIGH: u32 = 0x1ff_ffff;
    /// Dword 3, CDNA5: the top of the size.
    pub const CDNA5_SIZE_HIGH: u32 = 63;
    /// Dword 3, CDNA5: the size of a record.
    pub const CDNA5_STRIDE: u32 = 0x3fff << 12;
    /// Dword 3, CDNA5: multiplies the stride by 1, 4, 8 or 32.
    pub const CDNA5_STRIDE_SCALE: u32 = 3 << 26;
    /// Dword 3, CDNA5: 32 records are interleaved in units of 16 bytes, and there is no range check.
    pub const CDNA5_SWIZZLE: u32 = 1 << 28;
    /// Dword 3, CDNA5: an access must also lie within its record.
    pub const CDNA5_CHECKS_RECORD: u32 = 1 << 29;
}

/// The size that Triton gives every resource. It bounds nothing: the range check only serves to drop masked lanes.
const UNBOUNDED_SIZE: u64 = 0x7fff_fffe;

/// The offsets of Triton's masked lanes: one constant, plus what an instruction's immediate can add to it.
pub const MASKED_OFFSETS: std::ops::RangeInclusive<u32> = 0x8000_0000..=0x8000_0fff;

/// The LDS offsets of Triton's masked lanes on a GPU with asynchronous copies, likewise.
pub const MASKED_LDS_OFFSETS: std::ops::RangeInclusive<u32> = 0x7fff_ffff..=0x8000_fffe;

const fn field(dword: u32, mask: u32) -> u32 {
    (dword & mask) >> mask.trailing_zeros()
}

/// The ways in which GPUs lay out and apply a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResourceLayout {
    /// The instruction chooses the range check.
    Cdna,
    /// The resource chooses it.
    Rdna3,
    /// The stride also has a scale.
    Rdna4,
    /// The address and the size are wider, and the size always counts bytes.
    Cdna5,
}

/// What an access must satisfy. The numbers are RDNA's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RangeCheck {
    /// The record exists, and the access lies within it.
    WithinRecord = 0,
    /// The record exists.
    Index = 1,
    /// The buffer has any record.
    NotEmpty = 2,
    /// The record count is a size in bytes.
    Bytes = 3,
}

impl RangeCheck {
    /// `flags`, the last dword of an RDNA resource, with this check in place of its own.
    pub const fn in_flags(self, flags: u32) -> u32 {
        flags & !bits::RDNA_RANGE_CHECK | (self as u32) << bits::RDNA_RANGE_CHECK.trailing_zeros()
    }
}

/// Tells from its last dword that a resource is raw: for an access with no index, it is just a base and a size in bytes.
#[derive(Clone, Copy, Debug)]
pub struct RawTest {
    /// These bits ...
    pub tested: u32,
    /// ... must equal these,
    pub wanted: u32,
    /// and one of these must be set, unless there are none.
    pub format: u32,
}

impl ResourceLayout {
    /// Every layout, each at the index of its number.
    pub const ALL: [Self; 4] = [Self::Cdna, Self::Rdna3, Self::Rdna4, Self::Cdna5];

    /// How to recognise a raw resource.
    #[inline(always)]
    pub const fn raw_test(self) -> RawTest {
        match self {
            Self::Cdna => RawTest { tested: bits::ADD_TID, wanted: 0, format: bits::CDNA_DATA_FORMAT },
            Self::Rdna3 | Self::Rdna4 => RawTest {
                tested: bits::ADD_TID | bits::RDNA_RANGE_CHECK | bits::RDNA_TYPE,
                wanted: RangeCheck::Bytes.in_flags(0),
                format: bits::RDNA_FORMAT,
            },
            Self::Cdna5 => RawTest {
                tested: bits::CDNA5_SWIZZLE | bits::CDNA5_CHECKS_RECORD | bits::RDNA_TYPE,
                wanted: 0,
                format: 0,
            },
        }
    }

    /// The bits of dword 1 that belong to the base address.
    #[inline(always)]
    pub const fn base_high(self) -> u32 {
        if matches!(self, Self::Cdna5) { bits::CDNA5_BASE_HIGH } else { bits::BASE_HIGH }
    }
}

/// One lane's access, or one dword of it.
#[derive(Clone, Copy, Debug)]
pub struct BufferAccess {
    /// The lane's number.
    pub lane: u32,
    /// The lane's index, if the instruction has one.
    pub index: Option<u32>,
    /// The sum of the vector and the immediate offset, modulo 2^32.
    pub offset: u32,
    /// The scalar offset.
    pub scalar_offset: u32,
    /// How far into the lane's whole access this part starts.
    pub skipped: u32,
    /// The bytes that the range check keeps or drops together.
    pub size: u32,
}

/// What the layouts decide differently about an access.
struct Geometry {
    index: u64,
    stride: u64,
    /// The bytes that stay together, if records are interleaved.
    swizzle_unit: Option<u64>,
    check: Option<RangeCheck>,
    /// The index that the range check sees.
    checked_index: u64,
}

/// The four dwords that describe a buffer.
#[derive(Clone, Copy, Debug)]
pub struct BufferResource {
    /// How to read them.
    pub layout: ResourceLayout,
    /// In the order of their registers.
    pub dwords: [u32; 4],
}

impl BufferResource {
    /// The address of its first byte.
    #[inline(always)]
    pub fn base(self) -> u64 {
        u64::from(self.dwords[1] & self.layout.base_high()) << 32 | u64::from(self.dwords[0])
    }

    /// Its size, in bytes or in records.
    #[inline(always)]
    pub fn records(self) -> u64 {
        if self.layout != ResourceLayout::Cdna5 {
            return self.dwords[2].into();
        }
        let upper = u64::from(self.flags() & bits::CDNA5_SIZE_HIGH) << 32 | u64::from(self.dwords[2]);
        upper << bits::CDNA5_BASE_HIGH.leading_zeros() | u64::from(field(self.dwords[1], !bits::CDNA5_BASE_HIGH))
    }

    /// The bytes of a raw resource that lie after a scalar offset, as far as a vector offset can count them.
    #[inline(always)]
    pub fn room_after(self, scalar_offset: u32) -> u32 {
        self.records().saturating_sub(scalar_offset.into()).min(u32::MAX.into()) as u32
    }

    #[inline(always)]
    fn flags(self) -> u32 {
        self.dwords[3]
    }

    /// Whether the lane's number is an index.
    #[inline(always)]
    pub fn adds_lane(self) -> bool {
        self.layout != ResourceLayout::Cdna5 && self.flags() & bits::ADD_TID != 0
    }

    /// Whether it passes the [`RawTest`].
    #[inline(always)]
    pub fn is_raw(self) -> bool {
        let test = self.layout.raw_test();
        self.flags() & test.tested == test.wanted && (self.flags() & test.format != 0 || test.format == 0)
    }

    /// Whether it is one of Triton's, so that a dropped lane has strayed unless its offset is [masked](MASKED_OFFSETS).
    #[inline(always)]
    pub fn is_unbounded(self) -> bool {
        self.records() == UNBOUNDED_SIZE && self.is_raw()
    }

    /// Whether it describes an image, so that a buffer instruction does nothing at all, not even load zeros.
    #[inline]
    pub fn is_image(self) -> bool {
        self.layout != ResourceLayout::Cdna && self.flags() & bits::RDNA_TYPE != 0
    }

    /// Whether any vector access can go through it.
    #[inline]
    pub fn is_bound(self) -> bool {
        let has_format = self.flags() & self.layout.raw_test().format != 0;
        match self.layout {
            // With ADD_TID, the field holds a part of the stride.
            ResourceLayout::Cdna => has_format || self.adds_lane(),
            ResourceLayout::Rdna3 | ResourceLayout::Rdna4 => has_format && !self.is_image(),
            ResourceLayout::Cdna5 => !self.is_image(),
        }
    }

    /// Its format, coded as in a typed buffer instruction.
    pub fn format(self) -> u32 {
        match self.layout {
            ResourceLayout::Cdna => {
                field(self.flags(), bits::CDNA_NUMBER_FORMAT) << 4 | field(self.flags(), bits::CDNA_DATA_FORMAT)
            }
            ResourceLayout::Rdna3 | ResourceLayout::Rdna4 => field(self.flags(), bits::RDNA_FORMAT),
            ResourceLayout::Cdna5 => 0,
        }
    }

    /// The bytes that the scalar unit can reach. It heeds no flags, and no scale of the stride.
    pub fn scalar_size(self) -> u64 {
        self.records() * self.unscaled_stride().max(1)
    }

    #[inline]
    fn unscaled_stride(self) -> u64 {
        match self.layout {
            ResourceLayout::Cdna5 => field(self.flags(), bits::CDNA5_STRIDE).into(),
            _ => field(self.dwords[1], bits::STRIDE).into(),
        }
    }

    #[inline]
    fn stride(self) -> u64 {
        let scale = match self.layout {
            ResourceLayout::Rdna4 => field(self.flags(), bits::RDNA_STRIDE_SCALE),
            ResourceLayout::Cdna5 => field(self.flags(), bits::CDNA5_STRIDE_SCALE),
            ResourceLayout::Cdna | ResourceLayout::Rdna3 => 0,
        };
        self.unscaled_stride() * [1, 4, 8, 32][scale as usize]
    }

    /// Where the bytes of `access` are, unless it is dropped.
    #[inline]
    pub fn address(self, access: BufferAccess) -> Option<u64> {
        if !self.is_bound() {
            return None;
        }
        let geometry = match self.layout {
            ResourceLayout::Cdna => self.cdna_geometry(access),
            ResourceLayout::Rdna3 | ResourceLayout::Rdna4 => self.rdna_geometry(access),
            ResourceLayout::Cdna5 => return self.cdna5_address(access),
        };
        let Geometry { index, stride, swizzle_unit, check, checked_index } = geometry;
        let offset = u64::from(access.offset) + u64::from(access.skipped);
        let end = offset + u64::from(access.size);
        let scalar_offset = u64::from(access.scalar_offset);
        let records = self.records();
        // RDNA's check by bytes turns to records when they are interleaved.
        let counts_records = swizzle_unit.is_some() && self.stride() != 0;
        let is_in_range = match check {
            None => true,
            Some(RangeCheck::WithinRecord) => checked_index < records && end <= stride,
            Some(RangeCheck::Index) => checked_index < records,
            Some(RangeCheck::NotEmpty) => records != 0,
            Some(RangeCheck::Bytes) if counts_records => checked_index + scalar_offset < records && end <= stride,
            Some(RangeCheck::Bytes) => scalar_offset + end <= records,
        };
        let distance = match swizzle_unit {
            None => index * stride + offset,
            Some(unit) => {
                // A group of records is stored unit by unit: the first of each record, then the second of each.
                let group = 8 << field(self.flags(), bits::INDEX_STRIDE);
                let group_start = index / group * group * stride;
                let unit_number = offset / unit * group + index % group;
                group_start + unit_number * unit + offset % unit
            }
        };
        is_in_range.then(|| self.base() + scalar_offset + distance)
    }

    fn cdna5_address(self, access: BufferAccess) -> Option<u64> {
        const GROUP: u64 = 32;
        const UNIT: u64 = 16;
        let index = u64::from(access.index.unwrap_or(0));
        let offset = u64::from(access.offset) + u64::from(access.scalar_offset);
        let skipped = u64::from(access.skipped);
        if self.flags() & bits::CDNA5_SWIZZLE != 0 {
            let unit_start = (index / GROUP * self.stride() + offset / UNIT * UNIT) * GROUP + index % GROUP * UNIT;
            return Some(self.base() + unit_start + offset % UNIT + skipped);
        }
        let record_start = index * self.stride();
        let end = offset + skipped + u64::from(access.size);
        let leaves_record = self.flags() & bits::CDNA5_CHECKS_RECORD != 0 && end > self.stride();
        (record_start + end <= self.records() && !leaves_record).then(|| self.base() + record_start + offset + skipped)
    }

    #[inline]
    fn cdna_geometry(self, access: BufferAccess) -> Geometry {
        let is_swizzled = self.adds_lane() && self.dwords[1] & bits::CDNA_SWIZZLE != 0;
        let own_index = u64::from(access.index.unwrap_or(0));
        let check = match access.index {
            None if self.adds_lane() => None,
            Some(_) if self.stride() != 0 => Some(RangeCheck::Index),
            _ => Some(RangeCheck::Bytes),
        };
        let mut geometry = Geometry {
            index: own_index,
            stride: self.stride(),
            swizzle_unit: is_swizzled.then_some(4),
            check,
            checked_index: own_index,
        };
        // In a linear buffer, the instruction's index takes the place of the lane's number.
        if is_swizzled || self.adds_lane() && access.index.is_none() {
            geometry.index += u64::from(access.lane);
            geometry.stride |= u64::from(field(self.flags(), bits::CDNA_DATA_FORMAT)) << bits::STRIDE.count_ones();
        }
        geometry
    }

    #[inline]
    fn rdna_geometry(self, access: BufferAccess) -> Geometry {
        const CHECKS: [RangeCheck; 4] =
            [RangeCheck::WithinRecord, RangeCheck::Index, RangeCheck::NotEmpty, RangeCheck::Bytes];
        let given_index = access.index.or(self.adds_lane().then_some(access.lane));
        let swizzle_unit = match field(self.dwords[1], bits::RDNA_SWIZZLE) {
            _ if given_index.is_none() => None,
            0 => None,
            3 => Some(16),
            _ => Some(4),
        };
        let index = u64::from(given_index.unwrap_or(0));
        let check = CHECKS[field(self.flags(), bits::RDNA_RANGE_CHECK) as usize];
        Geometry { index, stride: self.stride(), swizzle_unit, check: Some(check), checked_index: index }
    }
}
