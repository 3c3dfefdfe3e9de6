//! `cutrace attach`: starts a collector, which enters a process that is already running, and waits for it to leave again.

mod watched;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc::{TryRecvError, channel};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::value_parser;
use cutrace_collector::inspect;
use cutrace_collector::options::{Attach, Options, SourceChoice};
use cutrace_collector::session::client::Session;
use cutrace_collector::session::protocol::Command;
use cutrace_ffi::wire::session::Source;
use cutrace_text::time_span;
use rustix::process::{Signal, getpid, kill_process};

pub use self::watched::watch;
use crate::messages::{Misuse, name_limit, say, say_all};
use crate::options::{RecordOptions, SAMPLES_PER_SECOND};
use crate::signals::{Blocked, INTERRUPTIONS};
use crate::{launcher, library};

const USUAL_DURATION: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(
    args_override_self = true,
    after_help = "It records for 10 s unless --duration says otherwise; 0 means until Ctrl-C. The program is never signalled."
)]
pub struct Arguments {
    /// The process to record
    #[arg(long, value_name = "PID", value_parser = value_parser!(u32).range(1..=i32::MAX as i64))]
    pid: u32,

    /// Record its descendants too, and those that it starts meanwhile
    #[arg(long)]
    children: bool,

    /// Do not enter it: record only its scheduling, samples and, with --python, Python's stacks
    #[arg(long)]
    from_outside: bool,

    /// Enter it although its seccomp filter cannot be read, or may kill it
    #[arg(long)]
    ignore_seccomp: bool,

    #[command(flatten)]
    options: RecordOptions,
}

/// The running session that traces a process.
pub fn session_of(pid: u32) -> Option<Session> {
    inspect::session_directories(pid).into_iter().find_map(Session::at)
}

/// Starts the collector for `options`, which waits to be told to attach.
fn start_collector(options: Options, wanted: Attach, library: &[u8]) -> Result<(Session, PathBuf)> {
    let (_, directory) = launcher::start_collector(&Options {
        attach: Some(Attach { launcher: std::process::id(), ..wanted }),
        finds_python: true,
        // Its script must run as Python starts.
        annotates_python: false,
        waits_for_all: wanted.children,
        kill: None,
        library: Some(library::locate_or_hold(library)?),
        ..options
    })?;
    let session = Session::at(directory.clone())
        .context("the session's directory is full; set TMPDIR to one with room")?;
    Ok((session, directory))
}

fn resolve(arguments: &Arguments, pid: u32, mut warnings: Vec<String>) -> Result<Options> {
    let typed = &arguments.options;
    typed.ignore_program_options(&mut warnings);
    let mut options = typed.resolve_for_attach(pid, warnings)?;
    if options.kill.is_some_and(|signal| signal != libc::SIGTERM) {
        options.ignored.push("--kill is ignored: `cutrace attach` never signals the program".into());
    }
    if options.annotates_python && !options.records(Source::Python) {
        options.ignored.push("--python-annotate is ignored: it needs `cutrace profile` or `launch`".into());
    }
    if let Some(plan) = options.plan.as_mut().filter(|plan| plan.range.is_none() && !typed.has_duration()) {
        plan.duration = Some(USUAL_DURATION);
    }
    if arguments.from_outside {
        if !options.records(Source::Sample) {
            options.samples_per_second = SAMPLES_PER_SECOND;
        }
        options.sources = options.sources & SourceChoice::OBSERVED | Source::Sample.bit();
    }
    Ok(options)
}

pub fn run(arguments: &Arguments, warnings: Vec<String>, library: &[u8]) -> Result<ExitCode> {
    let pid = inspect::process_of(arguments.pid);
    let options = resolve(arguments, pid, warnings).map_err(Misuse)?;
    if let Some(Session { about, .. }) = session_of(pid).filter(|_| !arguments.from_outside) {
        bail!(
            "process {pid} is in session {0} already; `cutrace start --session {1} --duration 10` captures it there",
            about.name,
            about.id
        );
    }
    say_all(&options.ignored);
    let duration = options
        .plan
        .as_ref()
        .filter(|plan| plan.delay.is_zero() && plan.range.is_none())
        .and_then(|plan| plan.duration);
    let Arguments { children, from_outside, ignore_seccomp, .. } = *arguments;
    let wanted = Attach { pid, children, from_outside, ignores_seccomp: ignore_seccomp, launcher: 0 };
    let signals = Blocked::new();
    let (session, directory) = start_collector(options, wanted, library)?;
    let ended =
        launcher::listen(&directory).and_then(launcher::relay).map_err(|error| name_limit(error.into()))?;

    let (sender, answer) = channel();
    let asker = session.clone();
    std::thread::spawn(move || {
        let _ = sender.send(asker.ask(&Command::Attach));
        let _ = kill_process(getpid(), Signal::CHILD);
    });
    let (mut failure, mut was_interrupted, mut is_answered) = (None, false, false);
    loop {
        let end = ended.try_recv();
        // The end of the session closes the connection, so an answer is then sure to come.
        let has_ended = !matches!(end, Err(TryRecvError::Empty));
        if let Some(answer) =
            if has_ended && !is_answered { answer.recv().ok() } else { answer.try_recv().ok() }
        {
            is_answered = true;
            match answer {
                Ok(outcome) => announce(&outcome.message, duration),
                Err(error) => failure = Some(error).filter(|_| !was_interrupted),
            }
        }
        match end {
            Ok(_) => return failure.map_or(Ok(ExitCode::SUCCESS), Err),
            Err(TryRecvError::Disconnected) => {
                cutrace_collector::session::directory::remove(&directory);
                bail!(
                    "the collector was killed; `cutrace info` shows what reached the trace, and the next attach to process {pid} removes the hooks"
                )
            }
            Err(TryRecvError::Empty) => {}
        }
        if INTERRUPTIONS.contains(&signals.wait().number) {
            if std::mem::replace(&mut was_interrupted, true) {
                say("the collector goes on to finish the trace and to leave the program");
                return Ok(ExitCode::FAILURE);
            }
            let _ = session.ask(&Command::Detach("an interruption of `cutrace attach`".into()));
        }
    }
}

fn announce(message: &str, duration: Option<Duration>) {
    let length = duration.map_or(String::new(), |duration| format!(" for {}", time_span(duration)));
    let _ = io::stderr().write_all(format!("{}{length}; Ctrl-C ends it\n", message.trim_end()).as_bytes());
}
