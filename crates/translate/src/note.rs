//! What a translated object tells its loader.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use wavetank_isa::Target;
use wavetank_object::{CodeObject, KernelInfo};

use crate::{Error, WRAPPER_BYTES};

/// The version of the note's contents, which is also its ELF type.
pub const NOTE_VERSION: u32 = 1;
const OWNER: &str = "wavetank.translation";

mod by_name {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};
    use wavetank_isa::Target;

    pub fn serialize<S: Serializer>(target: &Target, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(target)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Target, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}

/// The note of a translated object. It is stored as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Note {
    /// The GPU that the code was built for.
    #[serde(with = "by_name")]
    pub guest: Target,
    /// The GPU that runs it.
    #[serde(with = "by_name")]
    pub host: Target,
    /// The kernels of the original.
    pub kernels: Vec<KernelNote>,
}

/// What a launch of one kernel needs to know.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KernelNote {
    /// Its descriptor's symbol, without `.kd`.
    pub symbol: String,
    /// The static LDS of the original. The descriptor says 0 instead if this is more than the host has.
    pub static_lds: u32,
    /// The static scratch that the translation needs beyond the original's, in bytes per lane. Its descriptors count it.
    pub added_scratch: u32,
    /// The most work-items in a workgroup. It is less than the original allows only if more would not fit the host.
    pub most_items: u32,
    /// What to do if a launch has more LDS than the host.
    pub overflow: Overflow,
    /// Its matrix or dot products are summed otherwise than the original's, so their last bits can differ.
    pub regroups: bool,
}

/// What serves a launch that has more LDS than the host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Overflow {
    /// The kernel itself, since it reaches no LDS.
    Unused,
    /// The kernel with this symbol, whose LDS is in a global buffer.
    Virtual(String),
    /// Nothing, for this reason.
    Refused(String),
}

impl Note {
    /// The note of `object`, checked against its kernels. `None` if it is no translation.
    pub fn read(object: &CodeObject<'_>) -> Result<Option<Self>, Error> {
        let damaged = |cause: &dyn std::fmt::Display| Error::new(format_args!("bad translation note: {cause}"));
        let (version, contents) = match object.notes(OWNER).map_err(Error::new)?[..] {
            [] => return Ok(None),
            [only] => only,
            _ => return Err(damaged(&"there are several")),
        };
        if version != NOTE_VERSION {
            return Err(Error::new(format_args!(
                "the translation note has version {version}, and this wavetank reads {NOTE_VERSION}; translate it again"
            )));
        }
        let note: Self = serde_json::from_slice(contents).map_err(|error| damaged(&error))?;
        crate::check_pair(note.guest, note.host).map_err(|error| damaged(&error))?;
        if !object.machine().runs_on(note.host) {
            return Err(damaged(&format_args!("it names {}, in code for {}", note.host, object.machine())));
        }
        note.check(object).map_err(|cause| damaged(&cause))?;
        Ok(Some(note))
    }

    fn check(&self, object: &CodeObject<'_>) -> Result<(), String> {
        let mut unclaimed = HashMap::new();
        unclaimed.extend(
            object
                .kernels()
                .map_err(|error| error.to_string())?
                .into_iter()
                .map(|kernel| (kernel.symbol.clone(), kernel)),
        );
        let mut claim = |symbol: &str| -> Result<KernelInfo, String> {
            unclaimed.remove(symbol).ok_or_else(|| format!("`{symbol}` is not a kernel, or is listed twice"))
        };
        for kernel in &self.kernels {
            let own = claim(&kernel.symbol)?.descriptor;
            let fits = kernel.static_lds <= self.host.info().lds_bytes;
            let mut agrees = own.group_segment_size == if fits { kernel.static_lds } else { 0 }
                && kernel.added_scratch <= own.private_segment_size;
            match &kernel.overflow {
                Overflow::Virtual(symbol) => {
                    let second = claim(symbol)?.descriptor;
                    agrees &= (second.group_segment_size, second.kernarg_size) == (0, WRAPPER_BYTES as u32)
                        && second.private_segment_size == own.private_segment_size;
                }
                Overflow::Refused(_) => agrees &= fits,
                Overflow::Unused => {}
            }
            if !agrees {
                return Err(format!("what it says of `{}` contradicts the descriptors", kernel.symbol));
            }
        }
        unclaimed.keys().min().map_or(Ok(()), |symbol| Err(format!("it leaves out `{symbol}`")))
    }

    /// The entry of the kernel whose descriptor is `symbol`, with or without `.kd`. A second descriptor has none.
    pub fn kernel(&self, symbol: &str) -> Option<&KernelNote> {
        let symbol = symbol.strip_suffix(".kd").unwrap_or(symbol);
        self.kernels.iter().find(|kernel| kernel.symbol == symbol)
    }

    pub(crate) fn to_elf(&self) -> wavetank_object::Note {
        let contents = serde_json::to_vec(self).expect("a note has only text for keys");
        wavetank_object::Note { owner: OWNER.to_owned(), kind: NOTE_VERSION, contents }
    }
}
