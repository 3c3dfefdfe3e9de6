//! `cutrace profile`: starts a collector, runs the program under the preload, and waits for both.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use crossbeam_channel::{after, select};
use cutrace_ffi::wire::session::{HANDSHAKE_SEPARATOR, RequestKind, SESSION_OFF, SESSION_VARIABLE};
use rustix::process::{Pid, getpgid};

use super::record_options::RecordOptions;
use super::signals::{self, Blocked};
use super::witness::Witness;
use super::{library, say, stats, streams};
use crate::capture::{self, Outcome, executable};
use crate::text::cause;

/// After this long, the descendants that hold up the end are named.
const NAME_STRAGGLERS_AFTER: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Arguments {
    #[command(flatten)]
    options: RecordOptions,

    /// The program, and its own arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub fn run(arguments: &Arguments, library: &[u8]) -> Result<ExitCode> {
    let library = library::locate(library)?;
    let signals = Blocked::new();
    let path = which::which(&arguments.command[0]).unwrap_or_else(|_| arguments.command[0].clone().into());
    let Some((mut collector, session)) = start_collector(arguments, &path)? else {
        return Ok(ExitCode::FAILURE);
    };

    let mut command = Command::new(&arguments.command[0]);
    command.args(&arguments.command[1..]).env(SESSION_VARIABLE, &session);
    let obstacle = executable::find_obstacle(&path);
    if obstacle.as_ref().is_none_or(|obstacle| !obstacle.rejects_preload) {
        command.env("LD_PRELOAD", preload_list(&library));
    }
    obstacle.inspect(|obstacle| say(&format!("{} will not be traced: {}", path.display(), obstacle.text)));
    signals.undo_in(&mut command);
    streams::restore_in(&mut command);
    let witness = Witness::start(&signals).ok();
    let program = match command.spawn() {
        Ok(program) => program,
        Err(error) => {
            capture::send(&session, RequestKind::Abandon, 0)?;
            collector.wait()?;
            return Ok(cannot_run(Path::new(&arguments.command[0]), &error));
        }
    };
    // From here on the program's status is ours, whatever happens to the collector.
    let _ = capture::send(&session, RequestKind::ProgramStarted, program.id() as i32);
    let _ = streams::release();
    let (status, was_interrupted) = wait_for_program(program, &signals, witness)?;
    match wait_for_trace(&session, status, signals) {
        Some(outcome) => {
            let _ = io::stderr().write_all(outcome.message.as_bytes());
            if arguments.options.stats {
                let _ = io::stderr().write_all(stats::summary_at_exit(Path::new(&outcome.path)).as_bytes());
            }
        }
        None => {
            let _ = std::fs::remove_dir_all(&session);
            say("the collector was killed or does not answer; `cutrace info` shows what reached the trace");
        }
    }
    if was_interrupted && status.signal() == Some(libc::SIGINT) {
        signals::die_of_interrupt();
    }
    Ok(ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8))
}

/// Returns `None` if the collector could not start, and has said why.
fn start_collector(arguments: &Arguments, program: &Path) -> Result<Option<(Child, PathBuf)>> {
    // The options are passed on as they were typed: all between `profile` and the program.
    let mut options: Vec<OsString> = std::env::args_os().skip(2).collect();
    options.truncate(options.len() - arguments.command.len());
    options.pop_if(|last| last == "--");

    let mut command = Command::new(std::env::current_exe()?);
    command
        .args(["collect", &format!("--handshake={}:{}", cutrace_ffi::wire::VERSION, std::process::id())])
        .arg([OsStr::new("--program="), program.as_os_str()].join(OsStr::new("")))
        .arg("--launcher")
        .args(options)
        .env(SESSION_VARIABLE, SESSION_OFF)
        .env_remove("LD_PRELOAD")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut collector = command.spawn().context("cannot start the collector")?;

    let mut answer = Vec::new();
    collector.stdout.take().context("the collector has no stdout")?.read_to_end(&mut answer)?;
    let separator = answer.iter().position(|&byte| byte == HANDSHAKE_SEPARATOR);
    let message = answer.split_off(
        separator.context("the collector died as it started; check `ulimit -a` and the free memory")?,
    );
    let _ = io::stderr().write_all(&message[1..]);
    Ok((!answer.is_empty()).then(|| (collector, OsString::from_vec(answer).into())))
}

/// The user's own preloads stay, and stay first. Another copy of ours would trace in our place.
fn preload_list(library: &Path) -> OsString {
    let theirs = std::env::var_os("LD_PRELOAD").unwrap_or_default().into_vec();
    let theirs = theirs
        .split(|byte| b": ".contains(byte))
        .map(|entry| PathBuf::from(OsString::from_vec(entry.to_vec())));
    let is_a_copy = |entry: &Path| match std::fs::read(entry) {
        Ok(bytes) => memchr::memmem::find(&bytes, b"__cutrace_library").is_some(),
        Err(_) => entry.file_name() == library.file_name(),
    };
    let kept = theirs.filter(|entry| entry.file_name().is_some() && !is_a_copy(entry));
    kept.chain([library.to_owned()]).map(PathBuf::into_os_string).collect::<Vec<_>>().join(":".as_ref())
}

/// The statuses are a shell's.
fn cannot_run(program: &Path, error: &io::Error) -> ExitCode {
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
        _ => (126, format!("{}; check that it runs without cutrace", cause(error))),
    };
    say(&format!("cannot run {shown}: {problem}"));
    ExitCode::from(status)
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

/// Waits for the program's descendants too, unless the user interrupts. A second interruption gives up.
fn wait_for_trace(session: &Path, status: ExitStatus, signals: Blocked) -> Option<Outcome> {
    let connection = capture::send(session, RequestKind::ProgramEnded, status.into_raw()).ok()?;
    let (outcome_sender, outcome) = crossbeam_channel::bounded(1);
    std::thread::spawn(move || {
        outcome_sender.send(serde_json::from_reader(io::BufReader::new(connection)).ok())
    });
    let (interrupter, interruptions) = crossbeam_channel::unbounded();
    std::thread::spawn(move || {
        while !signals::INTERRUPTIONS.contains(&signals.wait().number) || interrupter.send(()).is_ok() {}
    });
    let (slow, mut was_interrupted) = (after(NAME_STRAGGLERS_AFTER), false);
    loop {
        select! {
            recv(outcome) -> outcome => return outcome.ok()?,
            recv(slow) -> _ => name_stragglers(session),
            recv(interruptions) -> _ => {
                if std::mem::replace(&mut was_interrupted, true) {
                    return None;
                }
                let _ = capture::send(session, RequestKind::Finish, 0);
            }
        }
    }
}

fn name_stragglers(session: &Path) {
    let ask = || {
        let connection = capture::send(session, RequestKind::WhoRemains, 0)?;
        connection.set_read_timeout(Some(NAME_STRAGGLERS_AFTER))?;
        io::read_to_string(connection)
    };
    if let Some(names) = ask().ok().filter(|names| !names.is_empty()) {
        say(&format!("the program has ended; waiting for {names}. Ctrl-C finishes the trace now"));
    }
}
