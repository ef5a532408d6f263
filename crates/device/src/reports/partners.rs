//! Which processes of a run share memory, and how they are, from the lines of its log.

use std::{collections::HashMap, fs, io, process, str::FromStr};

use crate::{Note, Partners, RunLog};

fn pairs<T: FromStr>(log: &RunLog, kind: Note) -> io::Result<Vec<(u32, T)>> {
    let parse = |line: &String| {
        let (process, other) = line.split_once(' ')?;
        Some((process.parse().ok()?, other.parse().ok()?))
    };
    Ok(log.lines(kind)?.iter().filter_map(parse).collect())
}

/// One that its parent has yet to wait for has ended too.
fn is_alive(process: u32) -> bool {
    let status = fs::read(format!("/proc/{process}/stat")).unwrap_or_default();
    // The state follows the name, which is in brackets and can hold any byte.
    let state = status.rsplit(|&byte| byte == b')').next().and_then(|rest| rest.get(1));
    state.is_some_and(|state| !b"ZX".contains(state))
}

impl RunLog {
    /// Those of this process.
    pub(super) fn partners(&self) -> io::Result<Partners> {
        let links: Vec<(u32, u32)> = pairs(self, Note::Shared)?;
        let is_stalled: HashMap<u32, bool> = pairs(self, Note::Stalled)?.into_iter().collect();
        let mut members = vec![process::id()];
        while let Some(&(one, other)) =
            links.iter().find(|(one, other)| members.contains(one) != members.contains(other))
        {
            members.push(if members.contains(&one) { other } else { one });
        }
        let mut partners = Partners::default();
        for &member in &members[1..] {
            if !is_alive(member) {
                partners.ended.push(member);
            } else if is_stalled.get(&member) == Some(&true) {
                partners.stalled += 1;
            } else {
                partners.working += 1;
            }
        }
        Ok(partners)
    }
}
