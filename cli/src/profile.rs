//! `cutrace profile` and `launch`: start a collector, run the program under the preload, and wait for both.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

use anyhow::Result;
use bytesize::ByteSize;
use cutrace_ffi::wire::session::{RequestKind, SESSION_VARIABLE};
use rustix::process::{Pid, getpgid};
use serde::{Deserialize, Serialize};

use super::launcher::Ended;
use super::messages::{Misuse, name_limit, say, say_all};
use super::options::{ProgramOptions, RecordOptions};
use super::signals::{self, Blocked};
use super::witness::Witness;
use super::{launcher, library, streams};
use cutrace_collector::options::Options;
use cutrace_collector::session::{client, directory};
use cutrace_collector::{cgroup, executable};
use cutrace_text::cause;

/// After this long, the descendants that hold up the end are named.
const NAME_STRAGGLERS_AFTER: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Arguments {
    /// The program, and its own arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    pub command: Vec<OsString>,

    /// Run it on another machine through ssh, in its home or in DIRECTORY, and bring the trace back
    #[arg(long, value_name = "[USER@]HOST[:DIRECTORY]")]
    pub remote: Option<String>,

    #[command(flatten)]
    pub options: RecordOptions,
}

impl Arguments {
    /// `cutrace profile` as a command by itself, for a remote run to parse its options again.
    pub fn command() -> clap::Command {
        <Self as clap::Args>::augment_args(clap::Command::new("profile").bin_name("cutrace profile"))
    }
}

/// How the program has ended, and so how we must.
#[derive(Serialize, Deserialize)]
pub struct Ending {
    pub status: u8,
    pub is_by_ctrl_c: bool,
}

impl Ending {
    pub fn with(status: u8) -> Self {
        Self { status, is_by_ctrl_c: false }
    }

    pub fn pass_on(self) -> ExitCode {
        if self.is_by_ctrl_c {
            signals::die_of(libc::SIGINT);
        }
        self.status.into()
    }
}

pub fn run(arguments: &Arguments, warnings: Vec<String>, library: &[u8]) -> Result<Ending> {
    let path = which::which(&arguments.command[0]).unwrap_or_else(|_| arguments.command[0].clone().into());
    let options = arguments.options.resolve_for_launcher(warnings).map_err(Misuse)?;
    say_all(&options.ignored);
    let library = library::locate_or_hold(library)?;
    let signals = Blocked::new();
    // Options travel as JSON, which holds only paths that are text.
    let library_path = library.to_str().map(Into::into);
    let (mut collector, session) = launcher::start_collector(&Options {
        program: path.to_string_lossy().into(),
        library: library_path,
        ..options
    })?;
    let mut abandon = || client::send(&session, RequestKind::Abandon, 0, b"").and_then(|_| collector.wait());
    // All that a limit could refuse us comes before the program, which must not be lost to it.
    let ended = launcher::listen(&session).and_then(launcher::relay).map_err(|error| {
        let _ = abandon();
        name_limit(error.into())
    })?;

    let obstacle = executable::find_obstacle(&path);
    let preload = obstacle.as_ref().is_none_or(|obstacle| !obstacle.rejects_preload).then_some(&*library);
    if let Some(obstacle) = obstacle {
        say(&format!("{} will not be traced: {}", path.display(), obstacle.text));
    }
    let mut command =
        program_command(&arguments.command, &path, &arguments.options.program, preload, &session);
    signals.undo_in(&mut command);
    streams::restore_in(&mut command);
    let witness = Witness::start(&signals).ok();
    let program = match command.spawn() {
        Ok(program) => program,
        Err(error) => {
            abandon()?;
            return Ok(Ending::with(cannot_run(Path::new(&arguments.command[0]), &error)));
        }
    };
    // From here on the program's status is ours, whatever happens to the collector.
    let _ = client::send(&session, RequestKind::ProgramStarted, program.id() as i32, b"");
    let _ = streams::release();
    let (status, was_interrupted) = wait_for_program(program, &signals, witness)?;
    let _ = client::send(
        &session,
        RequestKind::ProgramEnded,
        status.into_raw(),
        if was_interrupted { b"^C" } else { b"" },
    );
    let ended = wait_for_trace(&session, &ended, &signals);
    if ended.is_none() {
        directory::remove(&session);
        let was_killed = collector
            .try_wait()
            .is_ok_and(|status| status.and_then(|status| status.signal()) == Some(libc::SIGKILL));
        let limit =
            cgroup::directories("memory").iter().filter_map(|group| cgroup::memory_limit(group)).min();
        say("the collector was killed or does not answer; `cutrace info` shows what reached the trace");
        if let Some(limit) = limit.filter(|_| was_killed) {
            say(&format!(
                "the control group's limit of {} of memory may be the cause",
                ByteSize(limit).display().iec()
            ));
        }
    }
    let is_by_ctrl_c = was_interrupted && status.signal() == Some(libc::SIGINT);
    let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
    // A program that dies of the signal that the user asked for has not failed.
    let was_shut_down = ended.and_then(|ended| ended.signal).is_some_and(|signal| code == 128 + signal);
    Ok(Ending { status: if was_shut_down { 0 } else { code as u8 }, is_by_ctrl_c })
}

fn program_command(
    words: &[OsString],
    path: &Path,
    options: &ProgramOptions,
    library: Option<&Path>,
    session: &Path,
) -> Command {
    let mut command = Command::new(if options.inherit_environment { words[0].as_ref() } else { path });
    command.arg0(&words[0]).args(&words[1..]);
    let mut theirs = std::env::var_os("LD_PRELOAD");
    if !options.inherit_environment {
        command.env_clear();
        theirs = None;
    }
    for (name, value) in options.env_var.iter().flat_map(|variables| &variables.0) {
        command.env(name, value);
        if name == "LD_PRELOAD" {
            theirs = Some(value.clone());
        }
    }
    command
        .env(SESSION_VARIABLE, session)
        .envs(library.map(|library| ("LD_PRELOAD", launcher::preload_list(theirs, library))));
    if !options.show_output {
        command.stdout(Stdio::null()).stderr(Stdio::null());
    }
    let session = session.to_owned();
    // SAFETY: our other thread takes no lock but stderr's and the heap's, and libc frees the latter in the child.
    unsafe {
        command.pre_exec(move || {
            let _ = client::send(&session, RequestKind::ProgramForked, 0, b"");
            Ok(())
        })
    };
    command
}

/// Says why the program did not start, and returns the exit status that a shell would.
fn cannot_run(program: &Path, error: &io::Error) -> u8 {
    let (shown, is_bare_name) = (program.display(), program.components().count() == 1);
    let (status, problem) = match error.kind() {
        io::ErrorKind::NotFound if is_bare_name && program.exists() => (127, format!("it is not on PATH; type ./{shown}")),
        io::ErrorKind::NotFound if is_bare_name => (127, "it is not on PATH; check the name, or give its path".into()),
        io::ErrorKind::NotFound if program.exists() => {
            (126, "its interpreter or loader is missing; check its #! line and its line endings, or its architecture".into())
        }
        io::ErrorKind::NotFound => (127, "there is no such file; check the path".into()),
        _ if program.is_dir() => (126, "it is a directory; name a program".into()),
        io::ErrorKind::PermissionDenied => (126, "it is not executable; try `chmod +x`, or name its interpreter first".into()),
        io::ErrorKind::WouldBlock => {
            (126, "no more processes are allowed, and cutrace takes some; raise `ulimit -u`, or the container's limit on pids".into())
        }
        _ if error.raw_os_error() == Some(libc::EMFILE) => (126, "too many files are open; raise `ulimit -n`".into()),
        _ => (126, format!("{}; check that it runs without cutrace", cause(error))),
    };
    say(&format!("cannot run {shown}: {problem}"));
    status
}

/// Passes on the signals that the program did not get itself. Also returns whether Ctrl-C was typed.
fn wait_for_program(
    mut program: Child,
    signals: &Blocked,
    mut witness: Option<Witness>,
) -> io::Result<(ExitStatus, bool)> {
    let (pid, mut was_interrupted) = (Pid::from_child(&program), false);
    loop {
        let signal = signals.wait();
        was_interrupted |= signal.number == libc::SIGINT && signal.is_from_terminal;
        if signal.number != libc::SIGCHLD {
            let was_for_the_job = witness.as_mut().is_some_and(|witness| witness.also_got(signal.number));
            if !was_for_the_job || getpgid(Some(pid)) != getpgid(None) {
                // SAFETY: the child is not reaped yet, so the pid is still its own.
                unsafe { libc::kill(pid.as_raw_pid(), signal.number) };
            }
        }
        if let Some(status) = program.try_wait()? {
            return Ok((status, was_interrupted));
        }
    }
}

/// Waits for the collector, and so for the program's descendants. One interruption finishes the trace at once, and a
/// second gives up waiting. So does the first, if the collector cannot be told.
fn wait_for_trace(session: &Path, ended: &Receiver<Ended>, signals: &Blocked) -> Option<Ended> {
    let (mut name_at, mut was_interrupted) = (Some(Instant::now() + NAME_STRAGGLERS_AFTER), false);
    loop {
        match ended.try_recv() {
            Err(TryRecvError::Empty) => {}
            outcome => return outcome.ok(),
        }
        let signal = name_at.map_or_else(|| Some(signals.wait()), |deadline| signals.wait_until(deadline));
        match signal {
            None => {
                name_at = None;
                name_stragglers(session);
            }
            Some(signal) if signals::INTERRUPTIONS.contains(&signal.number) => {
                if was_interrupted || client::send(session, RequestKind::Finish, 0, b"").is_err() {
                    return None;
                }
                was_interrupted = true;
            }
            Some(_) => {}
        }
    }
}

fn name_stragglers(session: &Path) {
    let ask = || {
        let connection = client::send(session, RequestKind::WhoRemains, 0, b"")?;
        connection.set_read_timeout(Some(NAME_STRAGGLERS_AFTER))?;
        io::read_to_string(connection)
    };
    if let Some(names) = ask().ok().filter(|names| !names.is_empty()) {
        say(&format!("the program has ended; waiting for {names}. Ctrl-C finishes the trace now"));
    }
}
