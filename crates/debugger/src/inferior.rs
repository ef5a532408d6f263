//! The running program: its processes, and the socket that they connect to.

use std::{
    collections::HashMap,
    env,
    ffi::OsString,
    fs,
    io::{self, BufRead, BufReader, Read},
    net::Shutdown,
    os::unix::{
        fs::PermissionsExt,
        net::{UnixListener, UnixStream},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Stdio},
    sync::{
        Arc, Mutex,
        mpsc::{self, Receiver, Sender},
    },
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use tempfile::TempDir;
use wavetank_debuggee::protocol::{self, Answer, Notice, Request, SOCKET_VARIABLE, Setup, Stop};
use wavetank_system::{end_with_parent, lock};

/// How long `wavetank run` has to tidy up once it has been asked to end.
const GRACE: Duration = Duration::from_secs(2);

/// What is to be debugged.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// The arguments of the `wavetank` command that runs it, from `run` or `replay` on.
    pub arguments: Vec<OsString>,
    /// The folder to start in.
    pub folder: Option<PathBuf>,
    /// More variables for its environment.
    pub environment: HashMap<String, String>,
    /// The file for its standard input. The debugger's own is for commands.
    pub input: Option<PathBuf>,
}

/// What a run does of its own accord.
pub(crate) enum Event {
    Stopped {
        process: usize,
        stop: Stop,
    },
    Bound {
        id: u32,
        line: Option<u32>,
    },
    /// A process that used the GPU has ended.
    Left {
        process: usize,
    },
    Output {
        is_error: bool,
        text: String,
    },
    Exited(ExitStatus),
}

/// Where the threads of a run send its events.
pub(crate) type Sink = Arc<dyn Fn(Event) + Send + Sync>;

struct Connection {
    socket: UnixStream,
    answers: Arc<Mutex<Receiver<Result<Answer, String>>>>,
}

/// The processes that have connected, in that order, and what a new one is told first.
#[derive(Default)]
pub(crate) struct Processes {
    connections: Vec<Connection>,
    setup: Setup,
    is_pausing: bool,
    is_closed: bool,
}

impl Processes {
    fn tell_all(&self, request: &Request) {
        // One that has gone is reported by the thread that reads from it.
        self.connections.iter().for_each(|connection| _ = protocol::send(&connection.socket, request));
    }

    /// Asks for a stop, and says whether that had been asked for already.
    pub fn pause(&mut self) -> bool {
        self.tell_all(&Request::Pause);
        std::mem::replace(&mut self.is_pausing, true)
    }

    /// Each of them then ends itself.
    fn close(&mut self) {
        self.is_closed = true;
        self.connections.iter().for_each(|connection| _ = connection.socket.shutdown(Shutdown::Both));
    }
}

/// All that it takes to end a run from any thread.
#[derive(Clone)]
pub(crate) struct Handle {
    pub processes: Arc<Mutex<Processes>>,
    /// The id of its process group.
    group: libc::pid_t,
    /// It is closed once `wavetank run` has ended.
    is_running: Arc<Mutex<Receiver<()>>>,
    socket: PathBuf,
}

impl Handle {
    fn signal(&self, signal: libc::c_int) {
        // SAFETY: it takes no pointer.
        unsafe { libc::killpg(self.group, signal) };
    }

    /// Ends every process of the run, and removes its socket.
    pub fn end(&self) {
        lock(&self.processes).close();
        self.signal(libc::SIGTERM);
        _ = lock(&self.is_running).recv_timeout(GRACE);
        self.signal(libc::SIGKILL);
        // This wakes the thread that accepts.
        _ = UnixStream::connect(&self.socket);
        _ = self.socket.parent().map(fs::remove_dir_all);
    }
}

/// One run of the program. Dropping it ends the run.
pub(crate) struct Inferior {
    pub handle: Handle,
    _folder: TempDir,
}

impl Drop for Inferior {
    fn drop(&mut self) {
        self.handle.end();
    }
}

fn read_notices(process: usize, socket: UnixStream, answers: &Sender<Result<Answer, String>>, sink: &Sink) {
    for notice in protocol::messages(BufReader::new(socket)) {
        match notice {
            Notice::Stopped(stop) => sink(Event::Stopped { process, stop }),
            Notice::Bound { id, line } => sink(Event::Bound { id, line }),
            Notice::Answer(answer) => _ = answers.send(answer),
        }
    }
    sink(Event::Left { process });
}

fn accept(listener: &UnixListener, processes: &Mutex<Processes>, sink: &Sink) -> io::Result<()> {
    loop {
        let (socket, _) = listener.accept()?;
        let mut processes = lock(processes);
        if processes.is_closed {
            return Ok(());
        }
        let setup = Setup { is_pausing: processes.is_pausing, ..processes.setup.clone() };
        _ = protocol::send(&socket, &Request::Setup(setup));
        let (sender, answers) = mpsc::channel();
        let process = processes.connections.len();
        processes.connections.push(Connection { socket: socket.try_clone()?, answers: Arc::new(Mutex::new(answers)) });
        let sink = sink.clone();
        thread::spawn(move || read_notices(process, socket, &sender, &sink));
    }
}

fn forward_output(stream: impl Read + Send + 'static, is_error: bool, sink: Sink) -> thread::JoinHandle<()> {
    thread::spawn(move || {
        for line in BufReader::new(stream).split(b'\n').map_while(Result::ok) {
            sink(Event::Output { is_error, text: format!("{}\n", String::from_utf8_lossy(&line)) });
        }
    })
}

fn command_for(program: &Program, socket: &Path) -> Result<Command> {
    let mut command = Command::new(env::current_exe().context("cannot find the wavetank command")?);
    command.args(&program.arguments).envs(&program.environment).env(SOCKET_VARIABLE, socket);
    if let Some(folder) = &program.folder {
        command.current_dir(folder);
    }
    let open = |path: &PathBuf| fs::File::open(path).with_context(|| format!("cannot read {}", path.display()));
    command.stdin(program.input.as_ref().map(open).transpose()?.map_or_else(Stdio::null, Stdio::from));
    // Ctrl-C is for the debugger alone, and one signal can end all of the program's processes.
    command.process_group(0);
    Ok(command)
}

impl Inferior {
    /// With `captures_output`, what the program prints comes as events. It ends with the calling thread at the latest.
    pub fn start(program: &Program, setup: Setup, captures_output: bool, sink: Sink) -> Result<Self> {
        let private = fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("wavetank-debug-").permissions(private).tempdir();
        let folder = folder.context("cannot make a temporary folder")?;
        let socket = folder.path().join("socket");
        let listener = UnixListener::bind(&socket).with_context(|| format!("cannot listen at {}", socket.display()))?;
        let mut command = command_for(program, &socket)?;
        if captures_output {
            command.stdout(Stdio::piped()).stderr(Stdio::piped());
        }
        let mut child = end_with_parent(&mut command).spawn().context("cannot start the program")?;

        let processes = Arc::new(Mutex::new(Processes { is_pausing: setup.is_pausing, setup, ..Processes::default() }));
        let (running, is_running) = mpsc::channel();
        let handle = Handle {
            processes: processes.clone(),
            group: child.id() as libc::pid_t,
            is_running: Arc::new(Mutex::new(is_running)),
            socket,
        };
        let readers = [
            child.stdout.take().map(|stream| forward_output(stream, false, sink.clone())),
            child.stderr.take().map(|stream| forward_output(stream, true, sink.clone())),
        ];
        let notices = sink.clone();
        thread::spawn(move || accept(&listener, &processes, &notices));
        let own = handle.clone();
        thread::spawn(move || {
            let status = child.wait();
            drop(running);
            // What the program has left behind would keep its output open.
            own.end();
            readers.into_iter().flatten().for_each(|reader| _ = reader.join());
            sink(Event::Exited(status.unwrap_or_default()));
        });
        Ok(Self { handle, _folder: folder })
    }

    pub fn configure(&self, setup: Setup) {
        let mut processes = lock(&self.handle.processes);
        processes.tell_all(&Request::Setup(setup.clone()));
        processes.setup = setup;
    }

    /// A pause has been served, or is no longer wanted.
    pub fn stop_pausing(&self) {
        lock(&self.handle.processes).is_pausing = false;
    }

    /// Sends a request to a process that is stopped, and waits for its answer.
    pub fn request(&self, process: usize, request: &Request) -> Result<Answer> {
        let gone = || anyhow!("the process has ended");
        let mut processes = lock(&self.handle.processes);
        processes.is_pausing = false;
        let connection = &processes.connections[process];
        protocol::send(&connection.socket, request).map_err(|_| gone())?;
        let answers = connection.answers.clone();
        // A pause must be able to get through meanwhile.
        drop(processes);
        let answer = lock(&answers).recv().map_err(|_| gone())?;
        answer.map_err(|problem| anyhow!(problem))
    }
}
