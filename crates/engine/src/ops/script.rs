//! Lets one observed workgroup stand for those that repeat it.
//!
//! The workgroups of most launches differ only in their data and their global addresses. What an observer makes of the
//! rest, such as whether waits are missing or waves race in LDS, is then the same for all. So one workgroup is recorded
//! as a *script*: its blocks with their EXECs, and its addresses in LDS and scratch, in the order in which its waves ran.
//! Later workgroups *follow* that. Their code compares each such event with the script's next *cue*, which compiled code
//! does with a few guards, and the observer hears only of their global accesses.
//!
//! A cue is compared before its event takes effect. At the first that differs, the workgroup *departs*: the script so far
//! is played to the observer, which then knows all that it would have known, and the workgroup goes on as an ordinary one.

use std::{collections::HashMap, sync::Arc};

use super::Context;
use crate::{
    fault::AccessKind,
    observer::{Access, Block, Space},
    wave::{LANES, Row, Wave, lanes_of, slot},
};

/// A recording that grows beyond these is given up.
const MOST_CUES: usize = 1 << 17;
const MOST_ROWS: usize = 1 << 12;

/// The parts of a cue's tag. Above them is a block's number.
pub(crate) mod tag {
    pub const WAVE: u32 = 31;
    pub const ALL_LANES: u32 = 1 << 5;
    /// The kinds of cue. A block is announced; an LDS instruction has these addresses; some other access is made.
    pub const BLOCK: u32 = 1 << 6;
    pub const ADDRESSES: u32 = 2 << 6;
    pub const ACCESS: u32 = 3 << 6;
    pub const NUMBER_SHIFT: u32 = 8;
}

/// What a follower must do next. Compiled code reads these.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Cue {
    pub tag: u32,
    /// For addresses, how many bytes into the script's rows they are. For an access, which event it is.
    pub index: u32,
    pub lanes: u64,
}

/// It ends every script, and nothing matches it.
static NO_CUE: Cue = Cue { tag: 0, index: 0, lanes: 0 };

/// The address of a cue that nothing matches.
pub(crate) fn no_cue() -> usize {
    (&raw const NO_CUE).expose_provenance()
}

#[derive(Clone, Copy, PartialEq)]
struct AccessShape {
    kind: AccessKind,
    space: Space,
    lanes: u64,
    size: u32,
    register: Option<u16>,
}

impl AccessShape {
    fn of(&Access { kind, space, lanes, size, register, .. }: &Access) -> Self {
        Self { kind, space, lanes, size, register }
    }
}

enum Happening {
    Block(Arc<Block>),
    Local { shape: AccessShape, base: u64, row: u32 },
    Global { shape: AccessShape, bookmark: u64 },
}

/// A call that the observer had.
struct Event {
    /// The cue that vouches for it.
    cue: u32,
    wave: u32,
    exec: u64,
    happening: Happening,
}

#[derive(Default)]
pub(crate) struct Script {
    pub waves: usize,
    /// What the observer calls it.
    pub number: u32,
    cues: Vec<Cue>,
    events: Vec<Event>,
    /// Addresses, with zeros in the inactive lanes.
    rows: Vec<Row>,
}

/// A script in the making.
#[derive(Default)]
pub(crate) struct Recorder {
    script: Script,
    known_rows: HashMap<[u32; LANES], u32, rustc_hash::FxBuildHasher>,
    /// The latest cue holds addresses, which vouch for the accesses of their instruction.
    has_addresses: bool,
}

fn wave_tag(wave: &Wave) -> u32 {
    wave.position.wave | if wave.has_all_lanes() { tag::ALL_LANES } else { 0 }
}

impl Recorder {
    pub fn new(waves: usize) -> Box<Self> {
        Box::new(Self { script: Script { waves, ..Script::default() }, ..Self::default() })
    }

    pub fn is_too_long(&self) -> bool {
        self.script.cues.len() > MOST_CUES || self.script.rows.len() > MOST_ROWS
    }

    pub fn finish(mut self, number: u32) -> Arc<Script> {
        self.script.cues.push(NO_CUE);
        Arc::new(Script { number, ..self.script })
    }

    fn row(&mut self, values: &[u32; LANES], lanes: u64) -> u32 {
        let mut row = Row::ZERO;
        lanes_of(lanes).for_each(|lane| row[lane] = values[lane]);
        let rows = &mut self.script.rows;
        *self.known_rows.entry(row.0).or_insert_with(|| {
            rows.push(row);
            rows.len() as u32 - 1
        })
    }

    fn cue(&mut self, wave: &Wave, kind: u32, index: u32) {
        self.has_addresses = kind == tag::ADDRESSES;
        self.script.cues.push(Cue { tag: kind | wave_tag(wave), index, lanes: wave.exec() });
    }

    fn event(&mut self, wave: &Wave, happening: Happening) {
        let cue = self.script.cues.len() as u32 - 1;
        self.script.events.push(Event { cue, wave: wave.position.wave, exec: wave.exec(), happening });
    }

    pub fn block(&mut self, wave: &Wave, block: &Arc<Block>) {
        self.cue(wave, tag::BLOCK | block.id << tag::NUMBER_SHIFT, 0);
        self.event(wave, Happening::Block(block.clone()));
    }

    pub fn addresses(&mut self, wave: &Wave, addresses: &Row) {
        let row = self.row(&addresses.0, wave.exec());
        self.cue(wave, tag::ADDRESSES, row * size_of::<Row>() as u32);
    }

    pub fn access(&mut self, wave: &Wave, access: &Access, bookmark: u64) {
        let last = self.script.cues.last().map(|cue| cue.tag & tag::WAVE);
        if !self.has_addresses || last != Some(wave.position.wave) {
            self.cue(wave, tag::ACCESS, self.script.events.len() as u32);
        }
        let shape = AccessShape::of(access);
        let happening = match access.space {
            Space::Global => Happening::Global { shape, bookmark },
            _ => Happening::Local { shape, base: access.base, row: self.row(access.offsets, access.lanes) },
        };
        self.event(wave, happening);
    }
}

/// What a workgroup has to do with a script.
#[derive(Default)]
pub(crate) enum Part {
    #[default]
    Nothing,
    Recording(Box<Recorder>),
    Following(Follower),
}

pub(crate) struct Follower {
    pub script: Arc<Script>,
    pub workgroup: u64,
    /// How often its waves have given way to each other with no cue in between, and the cue that was next then.
    yields: usize,
    yielded_at: usize,
}

impl Follower {
    pub fn new(script: Arc<Script>, workgroup: u64) -> Self {
        Self { script, workgroup, yields: 0, yielded_at: 0 }
    }

    pub fn first_cue(&self) -> usize {
        self.script.cues.as_ptr().expose_provenance()
    }

    pub fn rows(&self) -> usize {
        self.script.rows.as_ptr().expose_provenance()
    }
}

fn agree(expected: &Row, values: &[u32; LANES], lanes: u64) -> bool {
    expected.0 == *values || lanes_of(lanes).all(|lane| expected[lane] == values[lane])
}

impl Context<'_> {
    #[inline(always)]
    fn next_cue(&self) -> Cue {
        // SAFETY: it points into the running workgroup's script, whose last cue is never passed, or else at `NO_CUE`.
        unsafe { *std::ptr::with_exposed_provenance(self.cue) }
    }

    /// The next cue, if it is of this kind and for the wave as it is now.
    #[inline(always)]
    fn cue_for(&self, wave: &Wave, kind: u32) -> Option<Cue> {
        Some(self.next_cue()).filter(|cue| cue.tag == kind | wave_tag(wave) && cue.lanes == wave.exec())
    }

    #[inline(always)]
    fn pass_cue_if(&mut self, is_met: bool) -> bool {
        // Not `usize::from(is_met)`: rustc 1.95 drops a comparison that is both branched on and used as a number.
        if is_met {
            self.cue += size_of::<Cue>();
        }
        is_met
    }

    /// Says whether the script has this block next, and goes past it if so.
    #[inline(always)]
    pub fn follows_block(&mut self, wave: &Wave, id: u32) -> bool {
        self.pass_cue_if(self.cue_for(wave, tag::BLOCK | id << tag::NUMBER_SHIFT).is_some())
    }

    /// The same for the addresses of an LDS instruction.
    #[inline(always)]
    pub fn follows_addresses(&mut self, wave: &Wave, addresses: &Row) -> bool {
        let (Some(cue), Part::Following(follower)) = (self.cue_for(wave, tag::ADDRESSES), &self.part) else {
            return false;
        };
        self.pass_cue_if(agree(&follower.script.rows[cue.index as usize / size_of::<Row>()], &addresses.0, cue.lanes))
    }

    /// Whether the script has another wave next. The workgroup's waves then keep to its order, which time slices alone
    /// would not give them.
    pub fn is_other_waves_turn(&mut self, wave: &Wave) -> bool {
        let cue = self.next_cue();
        let Part::Following(follower) = &mut self.part else { return false };
        follower.yields = if follower.yielded_at == self.cue { follower.yields + 1 } else { 0 };
        follower.yielded_at = self.cue;
        cue.tag != NO_CUE.tag
            && cue.tag & tag::WAVE != wave.position.wave
            && follower.yields < 3 * follower.script.waves
    }

    /// Ends any following, and brings the observer up to `wave`.
    #[cold]
    pub fn depart(&mut self, wave: &Wave) {
        let (Part::Following(follower), Some(observer)) = (&self.part, &mut self.observer) else { return };
        let Follower { script, workgroup, .. } = follower;
        let passed = ((self.cue - follower.first_cue()) / size_of::<Cue>()) as u32;
        let stand_in = self.stand_in.get_or_insert_with(|| Box::new(Wave::new(0, 0, wave.is_wave32)));
        stand_in.position = wave.position;
        observer.start(*workgroup, script.waves);
        for event in script.events.iter().take_while(|event| event.cue < passed) {
            stand_in.position.wave = event.wave;
            stand_in.set_pair(slot::EXEC, event.exec);
            observer.resume(*workgroup, event.wave as usize);
            match event.happening {
                Happening::Block(ref block) => {
                    if observer.block(stand_in, block).is_none() {
                        block.sites.iter().for_each(|site| _ = observer.instruction(stand_in, site));
                    }
                }
                Happening::Local { shape: AccessShape { kind, space, lanes, size, register }, base, row } => {
                    let Row(offsets) = &script.rows[row as usize];
                    let memory = &self.kernel.memory;
                    let stored = &|_| Default::default();
                    let access = Access { kind, space, lanes, base, offsets, size, register, stored, lds: &[], memory };
                    observer.access(stand_in, &access);
                }
                Happening::Global { .. } => {}
            }
        }
        observer.resume(*workgroup, wave.position.wave as usize);
        self.part = Part::Nothing;
        self.cue = no_cue();
    }

    /// Tells the observer of an access, unless the script has it next. It is given the workgroup's LDS here.
    #[inline(always)]
    pub fn tell(&mut self, wave: &Wave, access: Access) {
        let cue = self.cue_for(wave, tag::ACCESS);
        if let (Part::Following(Follower { script, workgroup, .. }), Some(observer)) = (&self.part, &mut self.observer)
        {
            let own = AccessShape::of(&access);
            let is_repeat = cue.is_some_and(|cue| match script.events[cue.index as usize].happening {
                Happening::Global { shape, bookmark } => {
                    shape == own && observer.repeat_access(*workgroup, wave, &access, bookmark)
                }
                Happening::Local { shape, base, row } => {
                    shape == own && base == access.base && agree(&script.rows[row as usize], access.offsets, own.lanes)
                }
                Happening::Block(_) => false,
            });
            if self.pass_cue_if(is_repeat) {
                return;
            }
            self.depart(wave);
        }
        let Some(observer) = &mut self.observer else { return };
        observer.access(wave, &Access { lds: &self.lds, ..access });
        if let Part::Recording(recorder) = &mut self.part {
            recorder.access(wave, &access, observer.bookmark());
        }
    }
}
