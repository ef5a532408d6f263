//! From the threads of a running program to its capture file.
//!
//! A thread turns an event into a buffer of records, and publishes it on a bounded single-producer queue. The
//! collector's thread empties the queues into the file. A thread that finds its queue full does that work itself.
//!
//! A queue's lock comes before the collector's.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread::{self, Thread},
    time::Duration,
};

use rtrb::{Consumer, Producer, PushError, RingBuffer};

use wavetank_system::lock;

use crate::{
    Event, Process,
    event::Message,
    record::{self, QUEUES, Record},
};

/// The buffers in a queue.
const CAPACITY: usize = 1024;
/// A buffer this long is written at once, so that a queue holds at most 16 MiB.
const LONG: usize = 256;
const INTERVAL: Duration = Duration::from_millis(50);
/// Submissions and waits share a queue, because their order is their meaning.
const IN_ORDER: usize = 0;

struct Queue {
    producer: Producer<Vec<Record>>,
    messages: u64,
    is_closed: bool,
}

struct Collector {
    consumers: Vec<Consumer<Vec<Record>>>,
    path: PathBuf,
    pending: Vec<Record>,
    /// After a failed write nothing more is written, so the capture reads as cut short.
    error: Option<io::Error>,
}

impl Collector {
    fn gather(&mut self) {
        for consumer in &mut self.consumers {
            (0..consumer.slots()).flat_map(|_| consumer.pop()).for_each(|buffer| self.pending.extend(buffer));
        }
    }

    fn collect(&mut self) {
        self.gather();
        if !self.pending.is_empty() && self.error.is_none() {
            // No descriptor is kept, since the program may close what it does not know.
            let file = File::options().append(true).open(&self.path);
            self.error = file.and_then(|mut file| file.write_all(self.pending.as_flattened())).err();
        }
        self.pending.clear();
    }
}

/// Writes one process's capture.
pub struct Recorder {
    queues: Vec<Mutex<Queue>>,
    collector: Arc<Mutex<Collector>>,
    thread: Thread,
}

fn create_file(folder: &Path, pid: u32) -> io::Result<PathBuf> {
    for attempt in 0.. {
        let again = if attempt == 0 { String::new() } else { format!("-{attempt}") };
        let path = std::path::absolute(folder.join(format!("{pid}{again}.{}", record::EXTENSION)))?;
        match File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            file => return file?.write_all(&record::header()).map(|()| path),
        }
    }
    unreachable!("a folder has fewer files than there are numbers")
}

impl Recorder {
    /// Starts a capture in `folder`, and the collector's thread.
    pub fn create(folder: &Path, process: Process) -> io::Result<Self> {
        let path = create_file(folder, process.pid)?;
        let rings = (0..QUEUES).map(|_| RingBuffer::new(CAPACITY));
        let (producers, consumers): (Vec<_>, _) = rings.unzip();
        let collector = Arc::new(Mutex::new(Collector { consumers, path, pending: Vec::new(), error: None }));
        let shared = Arc::downgrade(&collector);
        let thread = thread::Builder::new().name("wavetank-trace".into()).spawn(move || {
            while shared.upgrade().map(|collector| lock(&collector).collect()).is_some() {
                thread::park_timeout(INTERVAL);
            }
        })?;
        let queue = |producer| Mutex::new(Queue { producer, messages: 0, is_closed: false });
        let queues = producers.into_iter().map(queue).collect();
        let recorder = Self { queues, collector, thread: thread.thread().clone() };
        recorder.publish(IN_ORDER, &Message::Begin(process));
        recorder.flush();
        Ok(recorder)
    }

    /// Adds an event. The caller keeps submissions and waits in their order; ends may come from any thread.
    pub fn record(&self, event: Event) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static OWN: usize = 1 + THREADS.fetch_add(1, Relaxed) % (QUEUES - 1));
        let queue =
            if matches!(event, Event::Finished(_) | Event::Weighed(..)) { OWN.with(|own| *own) } else { IN_ORDER };
        self.publish(queue, &Message::Event(event));
    }

    fn publish(&self, index: usize, message: &Message) {
        let mut queue = lock(&self.queues[index]);
        if queue.is_closed {
            return;
        }
        let mut buffer = record::encode(message, index, queue.messages);
        let is_long = buffer.len() > LONG;
        queue.messages += 1;
        while let Err(PushError::Full(refused)) = queue.producer.push(buffer) {
            buffer = refused;
            self.flush();
        }
        if is_long {
            self.flush();
        } else if queue.messages.is_multiple_of(CAPACITY as u64 / 2) {
            self.thread.unpark();
        }
    }

    /// Writes all that has been recorded, so that it outlasts the process being killed.
    pub fn flush(&self) {
        lock(&self.collector).collect();
    }

    /// Ends the capture with its counters. `tasks` is how many the device counted. Later events are left out.
    pub fn close(&self, tasks: u64) -> io::Result<()> {
        let mut queues: Vec<_> = self.queues.iter().map(lock).collect();
        if queues[IN_ORDER].is_closed {
            return Ok(());
        }
        queues.iter_mut().for_each(|queue| queue.is_closed = true);
        let end = Message::End { messages: queues.iter().map(|queue| queue.messages).collect(), tasks };
        let mut collector = lock(&self.collector);
        collector.gather();
        collector.pending.extend(record::encode(&end, IN_ORDER, queues[IN_ORDER].messages));
        collector.collect();
        collector.error.take().map_or(Ok(()), Err)
    }
}
