//! From a folder of captures to the graph and its pictures: all of them, or none.

use std::{
    fs::{self, File},
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
    thread,
};

use crate::{
    Race,
    capture::Capture,
    graph::Graph,
    output::{FILES, Out, Trace, Writer},
    record,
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

fn captures(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries = fs::read_dir(folder).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(about(folder))?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == record::EXTENSION));
    paths.sort();
    Ok(paths)
}

/// Whether any process has begun a capture in `folder`.
pub fn has_captures(folder: &Path) -> Result<bool, Error> {
    Ok(!captures(folder)?.is_empty())
}

fn remove(path: &Path) -> Result<(), Error> {
    fs::remove_file(path)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(about(path)(error)) })
}

/// Removes what an earlier replay wrote.
fn remove_outputs(folder: &Path) -> Result<(), Error> {
    FILES.iter().try_for_each(|(name, _)| remove(&folder.join(name)))
}

/// Removes the captures and the outputs of an earlier run.
pub fn clear(folder: &Path) -> Result<(), Error> {
    remove_outputs(folder)?;
    for path in captures(folder)? {
        let mut start = Vec::new();
        File::open(&path).and_then(|file| file.take(16).read_to_end(&mut start)).map_err(about(&path))?;
        record::check_header(&start).map_err(|cause| Error::other(&path, cause + "; move it away"))?;
        remove(&path)?;
    }
    Ok(())
}

fn read(path: PathBuf, options: Options) -> Result<Graph, Error> {
    let file = BufReader::with_capacity(1 << 18, File::open(&path).map_err(about(&path))?);
    match Capture::read(file, options.partial) {
        Ok(capture) => Ok(Graph::build(capture)),
        Err((record, cause)) => Err(Error::Record { path, record, cause }),
    }
}

fn draft(folder: &Path, trace: &Trace, write: Writer) -> io::Result<tempfile::NamedTempFile> {
    let file = wavetank_system::draft_in(folder)?;
    let mut out = Out::new(file.as_file());
    write(trace, &mut out);
    out.finish().map(|()| file)
}

fn joined<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Writes `deps.json` and the pictures of the captures in `folder`, and shows each race to `found`.
pub fn replay(folder: &Path, options: Options, found: impl FnMut(Race)) -> Result<Summary, Error> {
    let paths = captures(folder)?;
    // Freeing an earlier replay's gigabytes takes a while.
    let (removed, graphs) = thread::scope(|scope| {
        let removal = scope.spawn(|| remove_outputs(folder));
        let graphs = paths.iter().map(|path| Ok((path, read(path.clone(), options)?))).collect::<Result<Vec<_>, _>>();
        (joined(removal), graphs)
    });
    let mut graphs = removed.and(graphs)?;
    if graphs.is_empty() {
        return Err(Error::other(folder, "it holds no capture; make one with `wavetank run --trace`"));
    }
    graphs.sort_by_key(|(_, graph)| graph.capture.process.began);
    let (paths, graphs): (Vec<_>, _) = graphs.into_iter().unzip();
    let trace = Trace::new(graphs, options.first_task);
    let (verified, drafts) = thread::scope(|scope| {
        let trace = &trace;
        let threads = FILES.map(|(_, write)| scope.spawn(move || draft(folder, trace, write)));
        let mut parts = trace.parts.iter().zip(paths);
        let verified =
            parts.try_for_each(|(part, path)| part.graph.verify().map_err(|cause| Error::other(path, cause)));
        (verified, threads.map(joined))
    });
    verified?;
    let written = FILES.iter().zip(drafts).try_for_each(|((name, _), draft)| {
        let path = folder.join(name);
        draft.and_then(|draft| Ok(draft.persist(&path)?)).map(drop).map_err(about(&path))
    });
    written.inspect_err(|_| _ = remove_outputs(folder))?;
    trace.parts.iter().flat_map(|part| part.graph.races()).for_each(found);
    Ok(Summary(trace.summary()))
}
