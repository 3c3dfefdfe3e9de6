//! `cutrace collect --handshake`: the collector's process. It answers its starter on stdout, and then is on its own.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, bail};
use cutrace_ffi::wire::session::HANDSHAKE_SEPARATOR;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::messages::name_limit;
use super::{extras, options, signals};
use cutrace_collector::session::protocol::Outcome;
use cutrace_collector::{Collector, Starter};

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
        Ok((collector, warnings)) => (
            collector.session_directory().as_os_str().as_bytes(),
            format!("{warnings}{}", collector.opening_message()),
        ),
        Err(error) => (&[][..], Outcome::saying(&format!("{error:#}")).message),
    };
    io::stdout().write_all(&[directory, &[HANDSHAKE_SEPARATOR], message.as_bytes()].concat())?;
    io::stdout().flush()?;
    // That closes the pipe, which ends the answer. Nor may we keep the program's directory from being unmounted.
    rustix::stdio::dup2_stdout(rustix::stdio::stderr())?;
    std::env::set_current_dir("/")?;
    started?.0.run();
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

/// Returns the collector, and the warnings that no launcher has printed.
fn start(handshake: &str, is_for_launcher: bool) -> Result<(Collector, String)> {
    let pid = match handshake.split_once(':').map(|(version, pid)| (version.parse(), pid.parse())) {
        Some((Ok(cutrace_ffi::version::WIRE_VERSION), Ok(pid))) => pid,
        _ => bail!(
            "libtrace.so and {} are from different builds; preload the library that `cutrace lib-path` prints",
            std::env::current_exe()?.display()
        ),
    };
    if is_for_launcher {
        let options = serde_json::from_reader(io::stdin().lock())?;
        return Ok((Collector::start(options, Starter::Launcher(pid), extras::make)?, String::new()));
    }
    let options = options::from_environment(pid)?;
    let warnings = options.ignored.iter().map(|warning| Outcome::saying(warning).message).collect();
    Ok((Collector::start(options, Starter::Program(pid), extras::make)?, warnings))
}
