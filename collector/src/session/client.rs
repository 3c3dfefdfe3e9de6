//! The other end of a session's socket: finds the sessions of this user, and talks to their collectors.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use cutrace_ffi::wire::session::{CONTROL_FILE, Control, RESTORE_TIMEOUT, Request, RequestKind, SOCKET_FILE};
use memmap2::MmapRaw;
use rustix::fs::MemfdFlags;
use rustix::thread::futex;
use serde::de::DeserializeOwned;

use super::directory::{self, ABOUT_FILE, About};
use super::protocol::{Command, Outcome, State, Status, send_message};

/// A script may run `launch &` and `start` in the same instant.
const APPEARS_WITHIN: Duration = Duration::from_secs(2);
const STATUS_WITHIN: Duration = Duration::from_secs(5);

/// Sends a request, and wakes the collector. Any answer follows on the connection.
pub fn send(session: &Path, kind: RequestKind, value: i32, text: &[u8]) -> io::Result<UnixStream> {
    send_with(session, kind, value, text, None)
}

/// [`send`], with a descriptor for the collector.
pub fn send_with(
    session: &Path,
    kind: RequestKind,
    value: i32,
    text: &[u8],
    file: Option<BorrowedFd>,
) -> io::Result<UnixStream> {
    match send_once(session, kind, value, text, file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let mut request = UnixStream::connect_addr(&directory::restore_address(session)?)?;
            request.set_read_timeout(Some(RESTORE_TIMEOUT))?;
            let _ = request.read(&mut [0]);
            send_once(session, kind, value, text, file)
        }
        outcome => outcome,
    }
}

fn send_once(
    session: &Path,
    kind: RequestKind,
    value: i32,
    text: &[u8],
    file: Option<BorrowedFd>,
) -> io::Result<UnixStream> {
    let control =
        MmapRaw::map_raw(&OpenOptions::new().read(true).write(true).open(session.join(CONTROL_FILE))?)?;
    let connection = UnixStream::connect(session.join(SOCKET_FILE))?;
    let request = Request::new(kind, value, text, std::process::id());
    send_message(&connection, &[bytemuck::bytes_of(&request), text].concat(), file)?;
    // SAFETY: a collector of this version made the file before its socket, and the doorbell is an atomic.
    ring_doorbell(unsafe { &*control.as_ptr().cast() });
    Ok(connection)
}

/// Has the collector look at once.
pub(crate) fn ring_doorbell(control: &Control) {
    control.doorbell.fetch_add(1, SeqCst);
    let _ = futex::wake(&control.doorbell, futex::Flags::empty(), 1);
}

/// The last moments of a session, as a whole trace in memory.
pub struct Excerpt {
    pub file: File,
    /// For how long before its end GPU work may be missing, because that had not been read yet.
    pub gpu_lag: Duration,
}

#[derive(Clone)]
pub struct Session {
    pub directory: PathBuf,
    pub about: About,
}

impl Session {
    /// `None` if it is no session, or its collector has died. What a dead one has left is removed.
    pub fn at(directory: PathBuf) -> Option<Self> {
        let (owner, user) = (fs::symlink_metadata(&directory).ok()?.uid(), rustix::process::geteuid());
        if owner != user.as_raw() && !user.is_root() {
            return None;
        }
        let about = serde_json::from_slice(&fs::read(directory.join(ABOUT_FILE)).ok()?).ok()?;
        if let Err(error) = UnixStream::connect(directory.join(SOCKET_FILE)) {
            if error.kind() == io::ErrorKind::ConnectionRefused {
                directory::remove(&directory);
            }
            return None;
        }
        Some(Self { directory, about })
    }

    /// This user's sessions, or for root every user's.
    pub fn all() -> Vec<Self> {
        let entries = directory::parents().into_iter().flat_map(fs::read_dir).flatten().flatten();
        let ours = entries
            .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(directory::PREFIX.as_bytes()));
        let mut sessions: Vec<Self> = ours.filter_map(|entry| Self::at(entry.path())).collect();
        sessions.sort_by_key(|session| session.about.id);
        sessions
    }

    /// Finds a session by its name, its id or its directory, or with none of those, the only one.
    pub fn find(wanted: Option<&str>) -> Result<Self> {
        if let Some(session) =
            wanted.filter(|wanted| wanted.starts_with('/')).and_then(|path| Self::at(path.into()))
        {
            return Ok(session);
        }
        let is_wanted = |session: &Self| {
            wanted.is_none_or(|wanted| session.about.name == wanted || session.about.id.to_string() == wanted)
        };
        let deadline = Instant::now() + APPEARS_WITHIN;
        let (mut found, others) = loop {
            let (found, others): (Vec<_>, Vec<_>) = Self::all()
                .into_iter()
                .partition(|session| is_wanted(session) && !session.status().is_ending);
            if !found.is_empty() || Instant::now() > deadline {
                break (found, others);
            }
            std::thread::sleep(Duration::from_millis(20));
        };
        let list = |sessions: &[Self]| {
            sessions
                .iter()
                .map(|Self { about, .. }| format!("{} ({})", about.name, about.id))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let how = "`cutrace launch --session-new NAME PROGRAM` starts one";
        match (found.len(), wanted) {
            (1, _) => Ok(found.remove(0)),
            (0, None) => bail!("this user has no session; {how}"),
            (0, Some(wanted)) if others.is_empty() => {
                bail!("there is no session `{wanted}`, nor any other of this user; {how}")
            }
            (0, Some(wanted)) => bail!("there is no session `{wanted}`; choose from {}", list(&others)),
            _ => bail!("several sessions could be meant; give --session one of {}", list(&found)),
        }
    }

    pub fn ask(&self, command: &Command) -> Result<Outcome> {
        self.ask_for(command)
    }

    /// [`Self::ask`], for a command with an answer of its own.
    pub fn ask_for<T: DeserializeOwned>(&self, command: &Command) -> Result<T> {
        // A command must not be left waiting in the socket, to be obeyed long after its sender has given up.
        self.ask_within::<Outcome>(&Command::Status, None, Some(STATUS_WITHIN))?;
        self.ask_within(command, None, None)
    }

    /// The last `span` of the session. Without a flight recorder the past is kept only from the first call on, for 10 s,
    /// and until 5 s have passed with no call.
    pub fn excerpt(&self, span: Duration) -> Result<Excerpt> {
        let file = File::from(rustix::fs::memfd_create("excerpt", MemfdFlags::CLOEXEC)?);
        let gpu_lag = self.ask_within(&Command::Excerpt(span), Some(file.as_fd()), Some(STATUS_WITHIN))?;
        Ok(Excerpt { file, gpu_lag })
    }

    fn ask_within<T: DeserializeOwned>(
        &self,
        command: &Command,
        file: Option<BorrowedFd>,
        timeout: Option<Duration>,
    ) -> Result<T> {
        let About { name, version, program, .. } = &self.about;
        if *version != cutrace_ffi::version::WIRE_VERSION {
            bail!("session {name} belongs to another build of cutrace; control it with {program}");
        }
        let exchange = || -> io::Result<Result<T, String>> {
            let connection =
                send_with(&self.directory, RequestKind::Command, 0, &serde_json::to_vec(command)?, file)?;
            connection.set_read_timeout(timeout)?;
            let mut line = String::new();
            BufReader::new(connection).read_line(&mut line)?;
            Ok(serde_json::from_str(&line)?)
        };
        let gone = |error: io::Error| match error.kind() {
            io::ErrorKind::WouldBlock => anyhow!(
                "the collector of session {name} does not answer; if it is stopped, `kill -CONT {}` resumes it",
                self.about.id
            ),
            _ => anyhow!(
                "session {name} ended before it answered; any capture that was running has been written as far as it got"
            ),
        };
        exchange().map_err(gone)?.map_err(|error| anyhow!(error))
    }

    pub fn is_taken(name: &str) -> bool {
        Self::all().iter().any(|session| session.about.name == name && !session.status().is_ending)
    }

    pub fn status(&self) -> Status {
        let answered = self
            .ask_within::<Outcome>(&Command::Status, None, Some(STATUS_WITHIN))
            .ok()
            .and_then(|outcome| outcome.status);
        answered.unwrap_or(Status {
            state: State::NotAnswering,
            seconds: 0,
            pid: None,
            processes: 0,
            is_ending: false,
        })
    }
}
