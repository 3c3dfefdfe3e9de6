//! A session whose clients are names, and whose files always open unless a test says otherwise.

use std::time::{Duration, Instant};

use cutrace_format::writer::FileId;

use crate::options::{Extras, Flight, Options, Plan};
use crate::session::protocol::{Outcome, Status};
use crate::state::{Action, Call, Command, Event, OpenedWindow, SessionState, Starter};

pub type Client = &'static str;
pub type Actions = Vec<Action<Client>>;

pub const LAUNCHER: u32 = 10;
pub const PROGRAM: u32 = 11;
pub const CHILD: u32 = 12;
pub const FIRST: FileId = FileId(1);
pub const SECOND: FileId = FileId(2);
pub const NOTHING: Actions = Vec::new();
/// How many processes a signal reaches.
const SIGNALLED: usize = 2;

pub struct Session {
    pub state: SessionState<Client>,
    pub now: Instant,
    /// The errors with which the next plans' files are refused, and the next files fail to open.
    pub probe_error: Option<&'static str>,
    pub open_error: Option<&'static str>,
    pub is_name_taken: bool,
    files: u64,
}

impl Session {
    /// A session that has not had its `Event::Begin`.
    pub fn new(options: Options, starter: Starter) -> Self {
        let now = Instant::now();
        let state = SessionState::new(options, starter, now);
        Self { state, now, probe_error: None, open_error: None, is_name_taken: false, files: 0 }
    }

    /// A session that the library has started, under a bare preload.
    pub fn preloaded(options: Options) -> Self {
        let mut session = Self::new(options, Starter::Program(PROGRAM));
        session.send(Event::Begin);
        session
    }

    /// A session whose launcher has started the program.
    pub fn launched(options: Options) -> Self {
        let mut session = Self::new(options, Starter::Launcher(LAUNCHER));
        session.send(Event::Begin);
        session.send(Event::ProgramForked { pid: PROGRAM });
        session
    }

    /// Returns all that the event leads to, in the order in which the collector would perform it.
    pub fn send(&mut self, event: Event<Client>) -> Actions {
        let mut performed = Vec::new();
        for action in self.state.handle(event, self.now) {
            let result = self.result_of(&action);
            performed.push(action);
            if let Some(result) = result {
                performed.extend(self.send(result));
            }
        }
        performed
    }

    fn result_of(&mut self, action: &Action<Client>) -> Option<Event<Client>> {
        match action {
            Action::PrepareFiles { .. } => {
                Some(Event::FilesPrepared(self.probe_error.map_or(Ok(()), |error| Err(error.into()))))
            }
            Action::OpenWindow { .. } => Some(Event::WindowOpened(self.open_file().map(|id| OpenedWindow {
                id,
                path: format!("/out/file{}", id.0),
                opening_line: format!("recording to file{}", id.0),
                is_renamed: self.is_name_taken,
            }))),
            Action::OpenDump(_) => Some(Event::DumpOpened(self.open_file())),
            Action::Signal { .. } => Some(Event::Signalled { processes: SIGNALLED }),
            _ => None,
        }
    }

    fn open_file(&mut self) -> Result<FileId, String> {
        if let Some(error) = self.open_error {
            return Err(error.into());
        }
        self.files += 1;
        Ok(FileId(self.files))
    }

    /// Lets time pass, with no event.
    pub fn after(&mut self, milliseconds: u64) -> &mut Self {
        self.now += millis(milliseconds);
        self
    }

    pub fn tick(&mut self) -> Actions {
        self.send(Event::Tick)
    }

    pub fn command(&mut self, command: Command) -> Actions {
        self.send(Event::Command { command, client: "cli" })
    }

    pub fn call(&mut self, pid: u32, call: Call) -> Actions {
        self.send(Event::Call { call, pid, client: "thread" })
    }

    pub fn gpu_catches_up(&mut self) -> Actions {
        self.send(Event::GpuProgress { behind: Vec::new() })
    }

    pub fn stop_recording(&mut self) -> Actions {
        self.send(Event::RecordingStopped { unseen_triggers: Vec::new(), dropped_alarms: 0 })
    }

    pub fn status_with(&mut self, running_images: usize, is_lifeline_free: bool) -> Status {
        match self.command(Command::Status { running_images, is_lifeline_free }).pop() {
            Some(Action::Reply("cli", Ok(Outcome { status: Some(status), .. }))) => status,
            other => panic!("{other:?} is no status"),
        }
    }

    pub fn status(&mut self) -> Status {
        self.status_with(1, false)
    }

    pub fn time_to_sleep(&self) -> Duration {
        self.state.time_to_sleep(self.now)
    }
}

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// The options of a session called `s` that waits for a command.
pub fn idle() -> Options {
    Options { name: "s".into(), kill: Some(libc::SIGTERM), ..Options::default() }
}

pub fn planned(plan: Plan) -> Options {
    Options { plan: Some(plan), ..idle() }
}

/// A flight recorder that dumps unasked at most twice, and 5 s apart.
pub fn flight() -> Options {
    let flight = Flight {
        span: millis(10_000),
        most_bytes: 1 << 20,
        triggers: Vec::new(),
        interval: millis(5000),
        most_dumps: 2,
    };
    Options { flight: Some(flight), ..idle() }
}

pub fn prepare() -> Action<Client> {
    Action::PrepareFiles { naming: Default::default(), is_numbered: false }
}

pub fn open(cause: &str) -> Action<Client> {
    Action::OpenWindow { pid: PROGRAM, cause: Some(cause.into()) }
}

pub fn close(id: FileId, cause: &str) -> Action<Client> {
    Action::Close { id, cause: cause.into() }
}

pub fn finish(id: FileId, commands: &[Client]) -> Action<Client> {
    Action::Finish { id, extras: Extras::default(), has_left_out_extras: false, commands: commands.into() }
}

pub fn ready(text: &str) -> Action<Client> {
    Action::Ready(Ok(text.into()))
}

pub fn say(line: &str) -> Action<Client> {
    Action::Say(line.into())
}

pub fn reply(line: &str) -> Action<Client> {
    Action::Reply("cli", Ok(Outcome::saying(line)))
}

pub fn refusal(reason: &str) -> Action<Client> {
    Action::Reply("cli", Err(reason.into()))
}
