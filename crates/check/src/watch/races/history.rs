//! The accesses that each line has had, as far as they can still take part in a race.

use wavetank_isa::Reach;

use super::clock::Class;

const END: u32 = 0;
/// How many records a list takes before it is cleared of those that others stand for.
const PUSHES_BEFORE_TIDYING: u16 = 16;
/// Records of other running workgroups' reads. More are dropped, which can hide a write's race with them.
const MOST_FOREIGN: usize = 6;
const FEW_RECORDS: usize = 4;
const RECORDS_OF_A_PAGE: usize = 64;
const MOST_TWINS: usize = 64;
const CLASSES: u32 = 16;
const IS_ATOMIC: u32 = 16;
const IS_LOCAL: u32 = 32;
/// The values that a record's class, those two bits and its [`Mark`]s can have together.
const KINDS: u32 = 512;

/// What a record can say besides, in a launch of independent workgroups.
#[derive(Clone, Copy)]
pub enum Mark {
    /// A store whose lanes all have one address.
    Uniform = 64,
    /// A read of what its own workgroup had written before.
    Covered = 128,
    /// A write that came in no order with another of its workgroup.
    Twin = 256,
}

/// A wave: its workgroup's index, and five bits of its own number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Who(u32);

impl Who {
    pub const MOST_WORKGROUPS: u64 = 1 << 27;

    pub fn new(group: u32, wave: usize) -> Self {
        Self(group << 5 | wave as u32)
    }

    #[inline(always)]
    pub fn group(self) -> u32 {
        self.0 >> 5
    }

    #[inline(always)]
    pub fn wave(self) -> usize {
        self.0 as usize % 32
    }
}

/// One instruction's access to one line.
#[derive(Clone, Copy)]
pub struct Record {
    pub bytes: u64,
    pub who: Who,
    pub time: u32,
    /// The site, the marks, whether the access is atomic for its workgroup alone, whether it is atomic, and its class.
    what: u32,
    next: u32,
}

impl Record {
    pub fn new(who: Who, time: u32, site: u32, class: Class, atomic_within: Reach) -> Self {
        let atomicity = match atomic_within {
            Reach::Wave => 0,
            Reach::Workgroup => IS_ATOMIC | IS_LOCAL,
            Reach::Device => IS_ATOMIC,
        };
        Self { bytes: 0, who, time, what: (site * KINDS) | atomicity | class as u32, next: END }
    }

    /// The same, with `mark` if `is_so`.
    #[inline(always)]
    pub fn marked(self, mark: Mark, is_so: bool) -> Self {
        Self { what: self.what | if is_so { mark as u32 } else { 0 }, ..self }
    }

    #[inline(always)]
    pub fn is(&self, mark: Mark) -> bool {
        self.what & mark as u32 != 0
    }

    /// The same, of other bytes.
    #[inline(always)]
    pub fn of(self, bytes: u64) -> Self {
        Self { bytes, ..self }
    }

    /// Whether one wave made both with one instruction.
    #[inline(always)]
    pub fn repeats(&self, other: &Self) -> bool {
        self.who == other.who && self.what == other.what
    }

    pub fn site(&self) -> u32 {
        self.what / KINDS
    }

    #[inline(always)]
    pub fn is_atomic(&self) -> bool {
        self.what & IS_ATOMIC != 0
    }

    /// Whether it is atomic only for its own workgroup.
    #[inline(always)]
    pub fn is_local(&self) -> bool {
        self.what & IS_LOCAL != 0
    }

    /// Whether each of the two is atomic as far as the other.
    #[inline(always)]
    pub fn is_atomic_with(&self, other: &Self) -> bool {
        let reaches = (self.what | other.what) & IS_LOCAL == 0 || self.who.group() == other.who.group();
        self.is_atomic() && other.is_atomic() && reaches
    }

    #[inline(always)]
    pub fn class(&self) -> Class {
        use Class::*;
        let classes = [Lds, Arrival, Load, Store, Cached, Scalar, Flushed, Signal, AsyncLoad, AsyncStore, Tensor];
        classes[(self.what % CLASSES).min(Tensor as u32) as usize]
    }

    /// Whether a copy made it that runs apart from its wave's other accesses.
    #[inline(always)]
    pub fn is_copy(&self) -> bool {
        self.what & Class::IS_COPY != 0
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum List {
    /// Plain stores. Two hold the same byte only if they are twins: unordered, but of the same value.
    Writes,
    Reads,
    /// Updates and atomic stores.
    Atomics,
}

#[derive(Clone, Copy)]
pub struct Line {
    /// The bytes with a read that no later write can be ordered after. Further reads of them add nothing.
    pub sealed: u64,
    heads: [u32; 3],
    pushes: u16,
}

impl Line {
    pub const EMPTY: Self = Self { sealed: 0, heads: [END; 3], pushes: 0 };

    #[inline(always)]
    pub fn has(&self, list: List) -> bool {
        self.heads[list as usize] != END
    }

    pub fn is_touched(&self) -> bool {
        self.heads != [END; 3]
    }
}

/// A memory's lines, by their numbers.
pub trait Lines {
    fn line(&mut self, line: u64) -> &mut Line;
}

impl Lines for [Line] {
    #[inline(always)]
    fn line(&mut self, line: u64) -> &mut Line {
        &mut self[line as usize]
    }
}

/// What has become of a record's workgroup.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Running,
    /// It has ended, and another may still come to be ordered after it.
    Released,
    /// It has ended without a release.
    Sealed,
}

impl Fate {
    /// That of a workgroup. One that `fates` does not reach has not ended.
    #[inline(always)]
    pub fn of(group: u32, fates: &[Self]) -> Self {
        fates.get(group as usize).copied().unwrap_or(Self::Running)
    }
}

/// The records of many lines, in lists that start with the newest.
pub struct History {
    records: Vec<Record>,
    free: u32,
}

impl Default for History {
    fn default() -> Self {
        Self { records: vec![Record::new(Who(0), 0, 0, Class::Lds, Reach::Wave)], free: END }
    }
}

impl History {
    pub fn clear(&mut self) {
        self.records.truncate(1);
        self.free = END;
    }

    pub fn bytes(&self) -> u64 {
        size_of_val(&self.records[..]) as u64
    }

    #[inline(always)]
    pub fn iter(&self, line: &Line, list: List) -> impl Iterator<Item = &Record> + use<'_> {
        let mut index = line.heads[list as usize];
        std::iter::from_fn(move || {
            let record = (index != END).then(|| &self.records[index as usize])?;
            index = record.next;
            Some(record)
        })
    }

    /// Leaves each record the bytes that `keep` returns for it.
    #[inline(always)]
    pub fn retain(&mut self, line: &mut Line, list: List, mut keep: impl FnMut(&Record) -> u64) {
        let mut before = END;
        let mut index = line.heads[list as usize];
        while index != END {
            let record = &mut self.records[index as usize];
            let next = record.next;
            record.bytes &= keep(record);
            if record.bytes != 0 {
                before = index;
            } else {
                record.next = self.free;
                self.free = index;
                *(if before == END {
                    &mut line.heads[list as usize]
                } else {
                    &mut self.records[before as usize].next
                }) = next;
            }
            index = next;
        }
    }

    #[inline(always)]
    pub fn push(&mut self, line: &mut Line, list: List, record: Record) {
        let head = &mut line.heads[list as usize];
        let record = Record { next: *head, ..record };
        if self.free == END {
            *head = self.records.len() as u32;
            // A page's history stays tiny if its use is sparse, and otherwise soon has a record for each line.
            if self.records.len() == FEW_RECORDS {
                self.records.reserve_exact(RECORDS_OF_A_PAGE);
            }
            self.records.push(record);
        } else {
            *head = self.free;
            self.free = std::mem::replace(&mut self.records[*head as usize], record).next;
        }
    }

    /// Adds a read or an atomic. These do not replace each other, so their lists are tidied now and then.
    #[inline(always)]
    pub fn share(&mut self, line: &mut Line, list: List, record: Record, fate: impl Fn(u32) -> Fate) {
        let head = line.heads[list as usize];
        if head != END {
            let newest = &mut self.records[head as usize];
            let is_repeat = newest.time == record.time || newest.bytes & !record.bytes == 0;
            if newest.who == record.who && newest.what == record.what && is_repeat {
                newest.bytes |= record.bytes;
                newest.time = record.time;
                return;
            }
            line.pushes += 1;
            if line.pushes >= PUSHES_BEFORE_TIDYING || newest.who.group() != record.who.group() {
                self.tidy(line, list, record.who.group(), fate);
                if list == List::Reads && record.bytes & !line.sealed == 0 {
                    return;
                }
            }
        }
        self.push(line, list, record);
    }

    #[inline(never)]
    fn tidy(&mut self, line: &mut Line, list: List, group: u32, fate: impl Fn(u32) -> Fate) {
        // For each wave of this workgroup, its newest kind of access and the bytes of all that are alike.
        let mut newer = [(u32::MAX, 0); 32];
        let mut sealed = [0; 3];
        let mut foreign = 0;
        self.retain(line, list, |record| {
            let covered = if record.who.group() == group {
                let (kind, bytes) = &mut newer[record.who.wave()];
                *kind = if *kind == u32::MAX { record.what % KINDS } else { *kind };
                if *kind != record.what % KINDS {
                    return u64::MAX;
                }
                bytes
            } else if fate(record.who.group()) == Fate::Sealed {
                &mut sealed[usize::from(record.is_atomic()) + usize::from(record.is_local())]
            } else {
                foreign += 1;
                return if foreign > MOST_FOREIGN { 0 } else { u64::MAX };
            };
            !std::mem::replace(covered, *covered | record.bytes)
        });
        line.pushes = 0;
        if list == List::Reads {
            line.sealed = sealed[0];
        }
    }

    /// Adds an access of any kind, and forgets only what a record of the same instruction stands for.
    ///
    /// That is a later one by the same wave, or one by any workgroup that has ended: whatever is still to come races
    /// with that just as it would with this.
    #[inline(always)]
    pub fn keep(&mut self, line: &mut Line, list: List, mut record: Record, fate: impl Fn(u32) -> Fate) {
        let mut of_ended = 0;
        self.retain(line, list, |earlier| {
            if earlier.repeats(&record) {
                record.bytes |= if earlier.time == record.time { earlier.bytes } else { 0 };
                !record.bytes
            } else if earlier.what == record.what && fate(earlier.who.group()) != Fate::Running {
                let covered = of_ended;
                of_ended |= earlier.bytes;
                !covered
            } else {
                u64::MAX
            }
        });
        // A write is also needed to show what its own workgroup may read.
        if list == List::Writes || record.is(Mark::Covered) || record.bytes & !of_ended != 0 {
            self.push(line, list, record);
        }
    }

    /// Takes `bytes` from every record, since a write stands for them now, but leaves its `twins`.
    #[inline(always)]
    pub fn overwrite(&mut self, line: &mut Line, record: Record, twins: u64, fate: impl Fn(u32) -> Fate) {
        let mut kept = 0;
        self.retain(line, List::Writes, |earlier| {
            let stays =
                twins & earlier.bytes != 0 && earlier.who != record.who && fate(earlier.who.group()) == Fate::Running;
            kept += usize::from(stays);
            !record.bytes | if stays && kept <= MOST_TWINS { twins } else { 0 }
        });
        for list in [List::Reads, List::Atomics] {
            self.retain(line, list, |_| !record.bytes | twins);
        }
        line.sealed &= !record.bytes;
        self.push(line, List::Writes, record);
    }
}
