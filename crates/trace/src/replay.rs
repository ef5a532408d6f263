//! From a folder of captures to the graph and its pictures: all of them, or none.

use std::{
    fs::File,
    io::{self, BufReader},
    path::{Path, PathBuf},
    thread,
};

use tempfile::NamedTempFile;

use crate::{
    Race,
    capture::Capture,
    folder::{self, SetAside},
    graph::Graph,
    output::{FILES, Out, Trace, Writer},
};

/// Why there is no graph.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{}: record {record}: {cause}", path.display())]
    Record { path: PathBuf, record: u64, cause: String },
    #[error("{}: {cause}", path.display())]
    Other { path: PathBuf, cause: String },
}

impl Error {
    pub(crate) fn other(path: &Path, cause: impl ToString) -> Self {
        Self::Other { path: path.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn foreign(path: &Path) -> Self {
        Self::other(path, "wavetank did not write this file, and will not replace it; move it, or name another folder")
    }
}

pub(crate) fn about(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::File { path: path.to_owned(), cause }
}

/// How to replay.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Accept captures that are cut short.
    pub partial: bool,
    /// The first task in the pictures, which hold a limited number.
    pub first_task: usize,
}

/// What a replay found, a line at a time.
#[derive(Debug)]
pub struct Summary(pub Vec<String>);

fn read(path: PathBuf, options: Options) -> Result<Graph, Error> {
    let file = BufReader::with_capacity(1 << 18, File::open(&path).map_err(about(&path))?);
    match Capture::read(file, options.partial) {
        Ok(capture) => Ok(Graph::build(capture)),
        Err((record, cause)) => Err(Error::Record { path, record, cause }),
    }
}

fn draft(folder: &Path, trace: &Trace, write: Writer) -> io::Result<NamedTempFile> {
    let file = wavetank_system::draft_in(folder)?;
    let mut out = Out::new(file.as_file());
    write(trace, &mut out);
    out.finish().map(|()| file)
}

/// Reads the captures, and writes each of [`FILES`] under a temporary name. A failed write is not the captures' fault,
/// so it is no error of the whole.
fn analyse(
    folder: &Path,
    captures: Vec<PathBuf>,
    options: Options,
) -> Result<(Trace, [io::Result<NamedTempFile>; FILES.len()]), Error> {
    let mut processes = Vec::new();
    for path in captures {
        processes.push((read(path.clone(), options)?, path));
    }
    processes.sort_by_key(|(graph, _)| graph.capture.process.began);
    let (graphs, paths): (Vec<_>, Vec<_>) = processes.into_iter().unzip();
    let trace = Trace::new(graphs, options.first_task);
    let drafts = thread::scope(|scope| {
        let trace = &trace;
        let writers = FILES.map(|file| scope.spawn(move || draft(folder, trace, file.write)));
        for (part, path) in trace.parts.iter().zip(&paths) {
            part.graph.verify().map_err(|cause| Error::other(path, cause))?;
        }
        Ok(writers.map(|writer| writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
    })?;
    Ok((trace, drafts))
}

/// Writes `deps.json` and the pictures of the captures in `folder`, and shows each race to `found`.
///
/// Earlier outputs are replaced only once all the new ones are written. If the captures are at fault, the earlier
/// outputs are set aside, because they do not describe them.
pub fn replay(folder: &Path, options: Options, found: impl FnMut(Race)) -> Result<Summary, Error> {
    let captures = folder::captures(folder)?;
    if captures.is_empty() {
        return Err(Error::other(folder, "it holds no capture; make one with `wavetank run --trace`"));
    }
    let earlier_outputs = folder::outputs(folder)?;
    let (trace, drafts) = match analyse(folder, captures, options) {
        Ok(analysed) => analysed,
        Err(error) => {
            // What is wrong with the captures matters more than a failure to rename.
            let _ = SetAside::files(earlier_outputs);
            return Err(error);
        }
    };
    let mut written = Vec::new();
    for (file, draft) in FILES.iter().zip(drafts) {
        let path = folder.join(file.name);
        written.push((draft.map_err(about(&path))?, path));
    }
    for (draft, path) in written {
        draft.persist(&path).map_err(|failure| about(&path)(failure.error))?;
    }
    folder::remove_stale(folder)?;
    trace.parts.iter().flat_map(|part| part.graph.races()).for_each(found);
    Ok(Summary(trace.summary()))
}
