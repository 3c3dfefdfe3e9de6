//! `cutrace collect --handshake`: the collector's process. It answers its starter on stdout, and then is on its own.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, bail};
use cutrace_ffi::wire::session::HANDSHAKE_SEPARATOR;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::messages::name_limit;
use super::top::{Background, Listener};
use super::{extras, options, signals};
use cutrace_collector::options::Options;
use cutrace_collector::session::protocol::Outcome;
use cutrace_collector::{Collector, Starter};

struct Started {
    collector: Collector,
    /// The process that serves `--prometheus`.
    exporter: Option<Background>,
    /// What the user is to be told that no launcher has printed.
    message: String,
}

/// Runs the collector. `handshake` is the starter's wire version and pid. A launcher sends the options on
/// stdin; otherwise CUTRACE_OPTIONS has them.
pub fn run(handshake: &str, is_for_launcher: bool) -> Result<()> {
    // SAFETY: it takes nothing. rustix's would trust it to return a pid, and gVisor's returns 0.
    unsafe { libc::setsid() };
    signals::outlive_the_program();
    super::streams::close_inherited();
    fit_within_limits();

    let started = start(handshake, is_for_launcher).map_err(name_limit);
    let (directory, message) = match &started {
        Ok(Started { collector, message, .. }) => (
            collector.session_directory().as_os_str().as_bytes(),
            format!("{message}{}", collector.opening_message()),
        ),
        Err(error) => (&[][..], Outcome::saying(&format!("{error:#}")).message),
    };
    io::stdout().write_all(&[directory, &[HANDSHAKE_SEPARATOR], message.as_bytes()].concat())?;
    io::stdout().flush()?;
    // That closes the pipe, which ends the answer. Nor may we keep the program's directory from being unmounted.
    rustix::stdio::dup2_stdout(rustix::stdio::stderr())?;
    std::env::set_current_dir("/")?;
    let Started { collector, exporter, .. } = started?;
    collector.run();
    drop(exporter);
    Ok(())
}

/// The limits were meant for the program, and hold for each process by itself. So we may take all that they allow.
fn fit_within_limits() {
    for resource in [Resource::Nofile, Resource::As, Resource::Data] {
        let maximum = getrlimit(resource).maximum;
        let _ = setrlimit(resource, Rlimit { current: maximum, maximum });
    }
    if getrlimit(Resource::As).current.is_some() {
        crate::memory::share_one_heap();
    }
}

fn start(handshake: &str, is_for_launcher: bool) -> Result<Started> {
    let pid = match handshake.split_once(':').map(|(version, pid)| (version.parse(), pid.parse())) {
        Some((Ok(cutrace_ffi::version::WIRE_VERSION), Ok(pid))) => pid,
        _ => bail!(
            "libtrace.so and {} are from different builds; preload the library that `cutrace lib-path` prints",
            std::env::current_exe()?.display()
        ),
    };
    let (options, starter, mut lines): (Options, _, _) = if is_for_launcher {
        (serde_json::from_reader(io::stdin().lock())?, Starter::Launcher(pid), Vec::new())
    } else {
        let options = options::from_environment(pid)?;
        let warnings = options.ignored.clone();
        (options, Starter::Program(pid), warnings)
    };
    // A port that is taken must be found before any file is made.
    let listener = options.prometheus.map(Listener::bind).transpose()?;
    let collector = Collector::start(options, starter, extras::make)?;
    let exporter = listener.and_then(|listener| {
        let announcement = listener.announcement();
        let started = listener.serve_in_background(collector.session_directory());
        match started.context("--prometheus: cannot start its server").map_err(name_limit) {
            Ok(exporter) => {
                lines.push(announcement);
                Some(exporter)
            }
            Err(error) => {
                lines.push(format!("{error:#}; the session goes on without it"));
                None
            }
        }
    });
    Ok(Started {
        collector,
        exporter,
        message: lines.iter().map(|line| Outcome::saying(line).message).collect(),
    })
}
