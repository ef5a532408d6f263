//! The memory formats.

use super::{
    modifier::{decimal, flag, immediate, modifier},
    *,
};
use crate::operand::Field;

const fn offset(bits: Bits) -> Modifier {
    decimal("offset", Field::Offset, bits)
}

const fn signed_offset(bits: Bits) -> Modifier {
    offset(bits).signed("signed_offset")
}

const fn scalar_offset(bits: Bits) -> Modifier {
    modifier("offset", Field::Offset, bits, Syntax::ScalarOffset)
}

const fn buffer_format(bits: Bits) -> Modifier {
    modifier("format", Field::Format, bits, Syntax::BufferFormat)
}

const fn saddr(low: u8, off: u16) -> Slot {
    slot("saddr", Role::Base, bits(low, low + 6), Coding::Optional(off))
}

pub(super) const fn address(low: u8, coding: Coding) -> Slot {
    Slot { coding, ..vgpr("vaddr", Role::Addr, low) }
}

// A load's data is its `Dst` in the tables.
const SDATA: Slot = slot("sdata", Role::Data0, bits(6, 12), Coding::Code);
const SBASE: Slot = slot("sbase", Role::Base, bits(0, 5), Coding::Aligned(1));
const SOFFSET: Slot = slot("soffset", Role::ScalarOffset, bits(57, 63), Coding::Optional(NULL));
const COUNT: Modifier = immediate("count", Field::Count, SDATA.bits, Immediate::Small);

const RESOURCE: Slot = slot("srsrc", Role::Base, bits(48, 52), Coding::Aligned(2));
const BUFFER_SOFFSET: Slot = slot("soffset", Role::ScalarOffset, bits(56, 63), Coding::Code);
const BUFFER_OFFSET: Modifier = offset(bits(0, 11));

const DST: Slot = vgpr("vdst", Role::Dst, 56);
const DATA: Slot = vgpr("vdata", Role::Data0, 40);
const DS_ADDR: Slot = vgpr("addr", Role::Addr, 32);
const DS_DATA1: Slot = vgpr("data1", Role::Data1, 48);

const fn ds_modifiers(gds: u8) -> [Modifier; 5] {
    [
        offset(bits(0, 15)),
        modifier("offset", Field::Offset, bits(0, 15), Syntax::Swizzle).named("swizzle"),
        decimal("offset0", Field::Offset0, bits(0, 7)),
        decimal("offset1", Field::Offset1, bits(8, 15)),
        flag("gds", Field::Gds, gds),
    ]
}

const RDNA_DS: Format = Format {
    slots: &[DST, DS_ADDR, DATA, DS_DATA1],
    modifiers: &ds_modifiers(17),
    ..format("ds", Encoding::Lds, 2, prefix(26, 0x36), bits(18, 25))
};

/// One of the three kinds of access that share a prefix before gfx12.
const fn segment(name: &'static str, encoding: Encoding, low: u8, number: u32) -> Format {
    format(name, encoding, 2, prefix(26, 0x37).and(bits(low, low + 1), number), bits(18, 24))
}

pub mod gfx9 {
    use super::*;

    pub static SMEM: Format = Format {
        returns: bit(16),
        slots: &[
            SDATA,
            SBASE,
            Slot {
                coding: Coding::Gfx9ScalarOffset { separate: bit(14), immediate: bit(17), shared: bits(32, 38) },
                ..SOFFSET
            },
        ],
        modifiers: &[
            COUNT,
            scalar_offset(bits(32, 52)),
            scalar_offset(bits(32, 52)).signed("signed_offset"),
            flag("glc", Field::Glc, 16),
        ],
        ..format("smem", Encoding::ScalarMemory, 2, prefix(26, 0x30), bits(18, 25))
    };

    pub static DS: Format = Format {
        slots: &[DST.acc(25), DS_ADDR.acc(25), DATA.acc(25), DS_DATA1.acc(25)],
        modifiers: &ds_modifiers(16),
        ..format("ds", Encoding::Lds, 2, prefix(26, 0x36), bits(17, 24))
    };

    /// The three cache bits, under their names on gfx90a and on its successors.
    const fn cache([first, second, third]: [u8; 3]) -> [Modifier; 6] {
        [
            flag("glc", Field::Glc, first),
            flag("slc", Field::Slc, second),
            flag("scc", Field::Scc, third),
            flag("sc0", Field::Sc0, first),
            flag("nt", Field::Nt, second),
            flag("sc1", Field::Sc1, third),
        ]
    }

    const BUFFER_SLOTS: &[Slot] = &[DATA.acc(55), address(32, Coding::Counted(bits(12, 13))), RESOURCE, BUFFER_SOFFSET];
    const IDXEN: Modifier = flag("idxen", Field::Idxen, 13);
    const OFFEN: Modifier = flag("offen", Field::Offen, 12);

    pub static MUBUF: Format = Format {
        returns: bit(14),
        slots: BUFFER_SLOTS,
        modifiers: &const {
            let [glc, slc, scc, sc0, nt, sc1] = cache([14, 17, 15]);
            let lds = flag("lds", Field::Lds, 16);
            [IDXEN, OFFEN, BUFFER_OFFSET, lds.named("from_lds"), glc, slc, scc, sc0, nt, sc1, lds]
        },
        ..format("mubuf", Encoding::Buffer, 2, prefix(26, 0x38), bits(18, 24))
    };

    pub static MTBUF: Format = Format {
        slots: BUFFER_SLOTS,
        modifiers: &const {
            let [glc, slc, scc, sc0, nt, sc1] = cache([14, 54, 53]);
            [buffer_format(bits(19, 25)), IDXEN, OFFEN, BUFFER_OFFSET, glc, slc, scc, sc0, nt, sc1]
        },
        ..format("mtbuf", Encoding::Buffer, 2, prefix(26, 0x3a), bits(15, 18))
    };

    const FLAT_MODIFIERS: &[Modifier] = &{
        let [glc, slc, scc, sc0, nt, sc1] = cache([16, 17, 25]);
        [offset(bits(0, 12)), signed_offset(bits(0, 12)), glc, slc, scc, sc0, nt, sc1, flag("lds", Field::Lds, 13)]
    };
    const SADDR: Slot = saddr(48, 0x7f);

    pub static FLAT: Format = Format {
        returns: bit(16),
        slots: &[DST.acc(55), address(32, Coding::Vector), DATA.acc(55)],
        modifiers: FLAT_MODIFIERS,
        ..segment("flat", Encoding::Flat, 14, 0)
    };

    pub static SCRATCH: Format = Format {
        slots: &[
            DST.acc(55),
            address(32, Coding::Counted(bit(13))),
            Slot { name: "vaddr_unless_saddr", ..address(32, Coding::UnlessBase) },
            DATA.acc(55),
            SADDR,
        ],
        modifiers: FLAT_MODIFIERS,
        ..segment("scratch", Encoding::Scratch, 14, 1)
    };

    pub static GLOBAL: Format = Format {
        returns: bit(16),
        slots: &[DST.acc(55), address(32, Coding::GlobalAddress), DATA.acc(55), SADDR],
        modifiers: FLAT_MODIFIERS,
        ..segment("global", Encoding::Global, 14, 2)
    };
}

pub mod gfx11 {
    use super::*;

    const GLC: Modifier = flag("glc", Field::Glc, 14);
    const DLC: Modifier = flag("dlc", Field::Dlc, 13);

    pub static SMEM: Format = Format {
        slots: &[SDATA, SBASE, SOFFSET],
        modifiers: &[COUNT, scalar_offset(bits(32, 52)), scalar_offset(bits(32, 52)).signed("signed_offset"), GLC, DLC],
        ..format("smem", Encoding::ScalarMemory, 2, prefix(26, 0x3d), bits(18, 25))
    };

    pub static DS: Format = RDNA_DS;

    const BUFFER_SLOTS: &[Slot] = &[DATA, address(32, Coding::Counted(bits(54, 55))), RESOURCE, BUFFER_SOFFSET];
    const TYPED_MODIFIERS: &[Modifier] = &[
        buffer_format(bits(19, 25)),
        flag("idxen", Field::Idxen, 55),
        flag("offen", Field::Offen, 54),
        BUFFER_OFFSET,
        GLC,
        flag("slc", Field::Slc, 12),
        DLC,
        flag("tfe", Field::Tfe, 53),
    ];

    pub static MUBUF: Format = Format {
        returns: GLC.bits,
        slots: BUFFER_SLOTS,
        modifiers: TYPED_MODIFIERS.split_at(1).1,
        ..format("mubuf", Encoding::Buffer, 2, prefix(26, 0x38), bits(18, 25))
    };

    pub static MTBUF: Format = Format {
        slots: BUFFER_SLOTS,
        modifiers: TYPED_MODIFIERS,
        ..format("mtbuf", Encoding::Buffer, 2, prefix(26, 0x3a), bits(15, 18))
    };

    const FLAT_MODIFIERS: &[Modifier] =
        &[offset(bits(0, 12)), signed_offset(bits(0, 12)), GLC, flag("slc", Field::Slc, 15), DLC];

    pub static FLAT: Format = Format {
        returns: GLC.bits,
        slots: &[DST, address(32, Coding::Vector), DATA],
        modifiers: FLAT_MODIFIERS,
        ..segment("flat", Encoding::Flat, 16, 0)
    };

    pub static SCRATCH: Format = Format {
        slots: &[DST, address(32, Coding::Counted(bit(55))), DATA, saddr(48, NULL)],
        modifiers: FLAT_MODIFIERS,
        ..segment("scratch", Encoding::Scratch, 16, 1)
    };

    pub static GLOBAL: Format = Format {
        returns: GLC.bits,
        slots: &[DST, address(32, Coding::GlobalAddress), DATA, saddr(48, NULL)],
        modifiers: FLAT_MODIFIERS,
        ..segment("global", Encoding::Global, 16, 2)
    };
}

pub mod gfx12 {
    use super::*;

    /// The hint in each of its three notations, and the scope.
    const fn policy(hint: Bits, scope: Bits) -> [Modifier; 4] {
        [
            modifier("th", Field::Th, hint, Syntax::Hint(Access::Load, scope)).named("load_hint"),
            modifier("th", Field::Th, hint, Syntax::Hint(Access::Store, scope)).named("store_hint"),
            modifier("th", Field::Th, hint, Syntax::Hint(Access::Atomic, scope)).named("atomic_hint"),
            modifier("scope", Field::Scope, scope, Syntax::Scope),
        ]
    }

    pub static SMEM: Format = Format {
        slots: &[SDATA, SBASE, SOFFSET, Slot { name: "soffset_or_null", coding: Coding::Code, ..SOFFSET }],
        modifiers: &const {
            let [hint, _, _, scope] = policy(bits(23, 24), bits(21, 22));
            let offset = scalar_offset(bits(32, 55));
            let prefetch = immediate("", Field::Offset, offset.bits, Immediate::Hex).signed("prefetch_offset");
            [COUNT, prefetch, offset, offset.signed("signed_offset"), hint, scope]
        },
        ..format("smem", Encoding::ScalarMemory, 2, prefix(26, 0x3d), bits(13, 18))
    };

    pub static DS: Format = RDNA_DS;

    pub const POLICY: [Modifier; 4] = policy(bits(52, 54), bits(50, 51));
    const RETURNS: Bits = bit(52);
    pub const OFFSET: Modifier = signed_offset(bits(72, 95));

    const BUFFER_SLOTS: &[Slot] = &[
        vgpr("vdata", Role::Data0, 32),
        address(64, Coding::Counted(bits(62, 63))),
        slot("srsrc", Role::Base, bits(41, 47), Coding::Code),
        slot("soffset", Role::ScalarOffset, bits(0, 6), Coding::Code),
    ];
    const TYPED_MODIFIERS: &[Modifier] = &[
        buffer_format(bits(55, 61)),
        flag("idxen", Field::Idxen, 63),
        flag("offen", Field::Offen, 62),
        OFFSET,
        POLICY[0],
        POLICY[1],
        POLICY[2],
        POLICY[3],
        flag("tfe", Field::Tfe, 22),
    ];

    pub static MUBUF: Format = Format {
        returns: RETURNS,
        slots: BUFFER_SLOTS,
        modifiers: TYPED_MODIFIERS.split_at(1).1,
        ..format("mubuf", Encoding::Buffer, 3, prefix(26, 0x31), bits(14, 21))
    };

    pub static MTBUF: Format = Format {
        slots: BUFFER_SLOTS,
        modifiers: TYPED_MODIFIERS,
        ..format("mtbuf", Encoding::Buffer, 3, MUBUF.pattern.and(bits(18, 21), 8), bits(14, 17))
    };

    const fn access(name: &'static str, encoding: Encoding, top_byte: u32, slots: &'static [Slot]) -> Format {
        Format {
            returns: RETURNS,
            slots,
            modifiers: &[OFFSET, POLICY[0], POLICY[1], POLICY[2], POLICY[3]],
            ..format(name, encoding, 3, prefix(24, top_byte), bits(14, 21))
        }
    }

    pub const LOADED: Slot = vgpr("vdst", Role::Dst, 32);
    pub const STORED: Slot = vgpr("vdata", Role::Data0, 55);
    pub const SADDR: Slot = saddr(0, NULL);

    pub static FLAT: Format = access("flat", Encoding::Flat, 0xec, &[LOADED, address(64, Coding::Vector), STORED]);
    pub static SCRATCH: Format =
        access("scratch", Encoding::Scratch, 0xed, &[LOADED, address(64, Coding::Counted(bit(49))), STORED, SADDR]);
    pub static GLOBAL: Format =
        access("global", Encoding::Global, 0xee, &[LOADED, address(64, Coding::GlobalAddress), STORED, SADDR]);
}
