//! What code uses, against what its kernel descriptor provides.

use wavetank_isa::{Encoding, Inst, Special, Target, Value};
use wavetank_object::KernelDescriptor;

/// How many registers of each file some code needs, and its first use of scratch. Each comes with the caller's name
/// `T` for the instruction that sets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct RegisterUse<T> {
    pub sgprs: Option<(u32, T)>,
    pub vgprs: Option<(u32, T)>,
    pub agprs: Option<(u32, T)>,
    pub scratch: Option<T>,
    /// It asks where scratch lies. LLVM so gives a flat atomic a path for a private pointer, even in a kernel that has none.
    pub reads_scratch_base: bool,
}

/// A descriptor that does not provide what its code uses, or that a GPU cannot follow.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Mismatch {
    #[error("the code uses {file}{}, but the descriptor provides {provided} of these registers", used - 1)]
    Registers { file: char, used: u32, provided: u32 },
    #[error("the code uses scratch, but the descriptor does not enable it")]
    NoScratch,
    #[error("the descriptor's accumulation registers start at {offset}, beyond its {total} vector registers")]
    AccumOffset { offset: u32, total: u32 },
    #[error("the descriptor enables {enabled} user SGPRs, but counts {counted}")]
    UserSgprs { enabled: u32, counted: u32 },
    #[error("the descriptor asks for {asked} bytes of LDS, and the GPU has {limit}")]
    Lds { asked: u32, limit: u32 },
    #[error("the kernel's entry is not aligned: it is {excess} bytes past a multiple of 256, where a GPU would start")]
    Entry { excess: u64 },
}

impl Mismatch {
    /// What is wrong with a kernel's entry at `address`, if anything.
    pub fn of_entry(address: u64) -> Option<Self> {
        let excess = address % KernelDescriptor::ENTRY_ALIGNMENT;
        (excess != 0).then_some(Self::Entry { excess })
    }

    /// The rule's name in reports.
    pub fn rule(&self) -> &'static str {
        match self {
            Self::Registers { .. } => "register-count",
            Self::NoScratch => "scratch-not-enabled",
            Self::AccumOffset { .. } => "accum-offset",
            Self::UserSgprs { .. } => "user-sgpr-count",
            Self::Lds { .. } => "lds-size",
            Self::Entry { .. } => "entry-alignment",
        }
    }

    /// What to do about it.
    pub fn fix(&self) -> &'static str {
        match self {
            Self::Registers { file: 's', .. } => "raise .amdhsa_next_free_sgpr",
            Self::Registers { .. } => "raise .amdhsa_next_free_vgpr, and .amdhsa_accum_offset where there is one",
            Self::NoScratch => "set .amdhsa_private_segment_fixed_size, and enable the private segment",
            Self::AccumOffset { .. } => "lower .amdhsa_accum_offset",
            Self::UserSgprs { .. } => "raise .amdhsa_user_sgpr_count",
            Self::Lds { .. } => "lower .amdhsa_group_segment_fixed_size",
            Self::Entry { .. } => "put .p2align 8 before the kernel's label",
        }
    }
}

impl<T: Copy> RegisterUse<T> {
    /// What `insts` use. A register that is indexed at run time counts as its base.
    pub fn of<'a>(insts: impl IntoIterator<Item = (T, &'a Inst)>) -> Self {
        let mut used = Self { sgprs: None, vgprs: None, agprs: None, scratch: None, reads_scratch_base: false };
        for (name, inst) in insts {
            match inst.dual() {
                Some(halves) => halves.iter().for_each(|half| used.add(name, half)),
                None => used.add(name, inst),
            }
        }
        used
    }

    fn add(&mut self, name: T, inst: &Inst) {
        for (_, operand) in inst.operands() {
            self.reads_scratch_base |=
                matches!(operand.value, Value::Special(Special::PrivateBase | Special::ScratchBaseHi));
            let (most, first) = match operand.value {
                Value::Sgpr(first) => (&mut self.sgprs, first),
                Value::Vgpr(first) => (&mut self.vgprs, first),
                Value::Agpr(first) => (&mut self.agprs, first),
                _ => continue,
            };
            let count = u32::from(first) + u32::from(operand.dwords);
            if most.is_none_or(|(most, _)| count > most) {
                *most = Some((count, name));
            }
        }
        if inst.encoding() == Encoding::Scratch {
            self.scratch.get_or_insert(name);
        }
    }

    /// What is wrong with `descriptor`, each with the instruction that shows it, if one does.
    pub fn mismatches(&self, target: Target, descriptor: &KernelDescriptor) -> Vec<(Mismatch, Option<T>)> {
        let total = descriptor.vgpr_count(target);
        let offset = descriptor.accum_offset(target);
        // The two files are one: code with no accumulation registers can reach all of it as vector registers.
        let vgprs = offset.filter(|_| self.agprs.is_some()).map_or(total, |offset| offset.min(total));
        let files = [
            ('s', self.sgprs, sgprs_provided(target, descriptor)),
            ('v', self.vgprs, vgprs),
            ('a', self.agprs, total - vgprs),
        ];
        let mut found = Vec::new();
        for (file, most, provided) in files {
            if let Some((used, name)) = most.filter(|&(used, _)| used > provided) {
                found.push((Mismatch::Registers { file, used, provided }, Some(name)));
            }
        }
        if self.scratch.is_some() && !self.reads_scratch_base && !descriptor.private_segment_enabled() {
            found.push((Mismatch::NoScratch, self.scratch));
        }
        if let Some(offset) = offset.filter(|&offset| offset > total) {
            found.push((Mismatch::AccumOffset { offset, total }, None));
        }
        let enabled = descriptor.user_sgprs().map(|sgpr| sgpr.dwords()).sum::<u32>();
        let enabled = enabled + descriptor.preload_dwords().len() as u32;
        let counted = descriptor.user_sgpr_count();
        if enabled > counted {
            found.push((Mismatch::UserSgprs { enabled, counted }, None));
        }
        let asked = descriptor.group_segment_size;
        let limit = target.info().lds_bytes;
        if asked > limit {
            found.push((Mismatch::Lds { asked, limit }, None));
        }
        found
    }
}

/// CDNA counts scalar registers in eights and allots them in sixteens. RDNA always has them all.
fn sgprs_provided(target: Target, descriptor: &KernelDescriptor) -> u32 {
    match target.info().sgprs_per_simd {
        Some(_) => (((descriptor.rsrc1 >> 6 & 15) + 1) * 8).next_multiple_of(16),
        None => u32::MAX,
    }
}
