//! What an instrumented object says of its sites.

use serde::{Deserialize, Serialize};
use wavetank_object::CodeObject;

use crate::Error;

/// The version of the note's contents, which is also its ELF type.
pub const NOTE_VERSION: u32 = 1;
const OWNER: &str = "wavetank.probes";

/// Where a probe leaves what it finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Results {
    /// In the variable [`COUNTS`](crate::COUNTS).
    Counts,
    /// In the variable [`TRACE`](crate::TRACE).
    Trace,
    /// Wherever the user's function puts it.
    Own,
}

/// One place from which the probe is called.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Site {
    /// The symbol of the kernel or function.
    pub function: String,
    /// The instruction's address in the original.
    pub address: u32,
    /// The instruction.
    pub text: String,
    /// The instructions that it stands for, which are a whole block's or one: how many each `file:line` has. The place
    /// is empty for those that have no line.
    pub lines: Vec<(String, u32)>,
}

/// The note of an instrumented object. It is stored as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Note {
    /// Where the results are.
    pub results: Results,
    /// By the number that the probe is given.
    pub sites: Vec<Site>,
}

impl Note {
    /// The note of `object`, if it is instrumented.
    pub fn read(object: &CodeObject<'_>) -> Result<Option<Self>, Error> {
        let parse = |&(version, contents): &(u32, &[u8])| match version {
            NOTE_VERSION => {
                serde_json::from_slice(contents).map_err(|error| Error(format!("bad note of probes: {error}")))
            }
            _ => {
                Err(Error(format!("the note of probes has version {version}, and this wavetank reads {NOTE_VERSION}")))
            }
        };
        object.notes(OWNER).map_err(Error::new)?.first().map(parse).transpose()
    }

    pub(crate) fn to_elf(&self) -> wavetank_object::Note {
        let contents = serde_json::to_vec(self).expect("a note has only text for keys");
        wavetank_object::Note { owner: OWNER.to_owned(), kind: NOTE_VERSION, contents }
    }
}
