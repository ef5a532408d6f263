//! A process's link to the debugger.

use std::{
    collections::HashSet,
    env,
    io::{self, BufReader},
    net::Shutdown,
    os::{fd::AsRawFd, unix::net::UnixStream},
    sync::{
        Arc, Mutex, OnceLock, PoisonError, RwLock, RwLockReadGuard,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use wavetank_check::Finding;
use wavetank_system::lock;

use crate::protocol::{self, Notice, Request, SOCKET_VARIABLE, Setup};

/// What the thread that reads the socket leaves for the launches.
struct Inbox {
    setup: Mutex<Arc<Setup>>,
    is_pausing: AtomicBool,
}

/// The debugger, as a process sees it.
pub struct Agent {
    socket: Mutex<Socket>,
    inbox: Arc<Inbox>,
    requests: Mutex<mpsc::Receiver<Request>>,
    /// Time slices hold it for reading, and a stopped launch for writing, so that all launches stop together.
    gate: RwLock<()>,
    findings: Mutex<Vec<Finding>>,
    /// The breakpoints that the debugger knows to have matched.
    bound: Mutex<HashSet<u32>>,
    launches: AtomicU64,
    stops: AtomicU64,
    stopped_microseconds: AtomicU64,
}

/// Writing to it raises no SIGPIPE, whose handler is the program's own.
struct Socket(UnixStream);

impl io::Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // SAFETY: the pointer and the length are a slice's.
        let sent = unsafe { libc::send(self.0.as_raw_fd(), bytes.as_ptr().cast(), bytes.len(), libc::MSG_NOSIGNAL) };
        usize::try_from(sent).map_err(|_| io::Error::last_os_error())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Without its debugger, a stopped program would wait for ever.
fn end_process() -> ! {
    loop {
        // SAFETY: it takes no pointer.
        unsafe { libc::raise(libc::SIGKILL) };
    }
}

impl Agent {
    /// The debugger that the environment names, if any. The first call connects, and starts a thread.
    pub fn get() -> Option<&'static Self> {
        static AGENT: OnceLock<Option<Agent>> = OnceLock::new();
        let connect = || {
            let path = env::var_os(SOCKET_VARIABLE)?;
            Some(UnixStream::connect(path).and_then(Self::new).unwrap_or_else(|error| {
                eprintln!("wavetank: cannot reach the debugger: {error}");
                end_process()
            }))
        };
        AGENT.get_or_init(connect).as_ref()
    }

    fn new(socket: UnixStream) -> io::Result<Self> {
        let mut messages = protocol::messages(BufReader::new(socket.try_clone()?));
        let Some(Request::Setup(setup)) = messages.next() else { return Err(io::ErrorKind::UnexpectedEof.into()) };
        let is_pausing = AtomicBool::new(setup.is_pausing);
        let inbox = Arc::new(Inbox { setup: Mutex::new(Arc::new(setup)), is_pausing });
        let (sender, requests) = mpsc::channel();
        let shared = inbox.clone();
        thread::Builder::new().name("wavetank-debug".into()).spawn(move || {
            for message in messages {
                match message {
                    Request::Setup(setup) => *lock(&shared.setup) = Arc::new(setup),
                    Request::Pause => shared.is_pausing.store(true, Relaxed),
                    request => {
                        // A pause that came while the launch was stopped is not meant for what follows.
                        shared.is_pausing.store(false, Relaxed);
                        _ = sender.send(request);
                    }
                }
            }
            end_process()
        })?;
        Ok(Self {
            socket: Mutex::new(Socket(socket)),
            inbox,
            requests: Mutex::new(requests),
            gate: RwLock::default(),
            findings: Mutex::default(),
            bound: Mutex::default(),
            launches: AtomicU64::new(0),
            stops: AtomicU64::new(0),
            stopped_microseconds: AtomicU64::new(0),
        })
    }

    /// An error has been reported for the first time. Its launch stops for it.
    pub fn found(&self, finding: &Finding) {
        if !finding.instructions.is_empty() {
            lock(&self.findings).push(finding.clone());
        }
    }

    /// How long the process has been stopped so far. That does not count against a timeout.
    pub fn time_stopped(&self) -> Duration {
        Duration::from_micros(self.stopped_microseconds.load(Relaxed))
    }

    pub(crate) fn take_finding(&self, kernel: &str) -> Option<Finding> {
        let mut findings = lock(&self.findings);
        let first = findings.iter().position(|finding| finding.kernel == kernel)?;
        Some(findings.remove(first))
    }

    pub(crate) fn setup(&self) -> Arc<Setup> {
        lock(&self.inbox.setup).clone()
    }

    pub(crate) fn is_pausing(&self) -> bool {
        self.inbox.is_pausing.load(Relaxed)
    }

    /// A number that no other launch of the run has.
    pub(crate) fn number_launch(&self) -> u64 {
        u64::from(std::process::id()) << 32 | self.launches.fetch_add(1, Relaxed) & u64::from(u32::MAX)
    }

    /// How often any launch has stopped.
    pub(crate) fn stops(&self) -> u64 {
        self.stops.load(Relaxed)
    }

    pub(crate) fn tell(&self, notice: &Notice) {
        let mut socket = lock(&self.socket);
        if protocol::send(&mut *socket, notice).is_err() {
            // The thread that reads then ends the process.
            _ = socket.0.shutdown(Shutdown::Both);
        }
    }

    pub(crate) fn tell_bound(&self, id: u32, line: Option<u32>) {
        if lock(&self.bound).insert(id) {
            self.tell(&Notice::Bound { id, line });
        }
    }

    pub(crate) fn next_request(&self) -> Request {
        lock(&self.requests).recv().unwrap_or_else(|_| end_process())
    }

    /// To be held for a time slice.
    pub(crate) fn running(&self) -> RwLockReadGuard<'_, ()> {
        self.gate.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Calls `work` while no launch of the process runs.
    pub(crate) fn with_all_stopped<T>(&self, work: impl FnOnce() -> T) -> T {
        let _alone = self.gate.write().unwrap_or_else(PoisonError::into_inner);
        let start = Instant::now();
        self.inbox.is_pausing.store(false, Relaxed);
        self.stops.fetch_add(1, Relaxed);
        let result = work();
        self.stopped_microseconds.fetch_add(start.elapsed().as_micros() as u64, Relaxed);
        result
    }
}
