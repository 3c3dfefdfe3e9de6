//! `cutrace collect`: the collector's process. It answers its starter on stdout, and then is on its own.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, bail};
use clap::Parser;
use cutrace_ffi::wire::session::HANDSHAKE_SEPARATOR;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::record_options::RecordOptions;
use super::{signals, stats};
use crate::capture::{Collector, Options, Starter};
use crate::text::printable;

#[derive(clap::Args)]
pub struct Arguments {
    /// The starter's wire version and pid
    #[arg(long, value_name = "VERSION:PID")]
    handshake: String,

    /// What `cutrace profile` is about to run
    #[arg(long, value_name = "PATH", default_value = "")]
    program: OsString,

    /// The starter is `cutrace profile`, and these are its options. Otherwise CUTRACE_OPTIONS has them
    #[arg(long, num_args = 0.., allow_hyphen_values = true, value_name = "OPTIONS")]
    launcher: Option<Vec<OsString>>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let _ = rustix::process::setsid();
    signals::outlive_the_program();
    super::streams::close_inherited();
    let descriptors = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: descriptors, maximum: descriptors });

    let started = start(arguments);
    let (directory, message) = match &started {
        Ok(collector) => (collector.session_directory().as_os_str().as_bytes(), collector.opening_message()),
        Err(error) => (&[][..], format!("cutrace: {}\n", printable(&format!("{error:#}")))),
    };
    io::stdout().write_all(&[directory, &[HANDSHAKE_SEPARATOR], message.as_bytes()].concat())?;
    io::stdout().flush()?;
    // That closes the pipe, which ends the answer. Nor may we keep the program's directory from being unmounted.
    rustix::stdio::dup2_stdout(rustix::stdio::stderr())?;
    std::env::set_current_dir("/")?;
    started?.run();
    Ok(())
}

fn start(arguments: Arguments) -> Result<Collector> {
    let pid = match arguments.handshake.split_once(':').map(|(version, pid)| (version.parse(), pid.parse())) {
        Some((Ok(cutrace_ffi::wire::VERSION), Ok(pid))) => pid,
        _ => bail!(
            "libtrace.so and {} are from different builds; preload the library that `cutrace lib-path` prints",
            std::env::current_exe()?.display()
        ),
    };
    if let Some(options) = arguments.launcher {
        let options = RecordOptions::try_parse_from([OsString::new()].into_iter().chain(options))?;
        let program = arguments.program.to_string_lossy().into_owned();
        return Collector::start(
            &Options { program, ..options.to_capture_options() },
            Starter::Launcher(pid),
        );
    }
    let options = RecordOptions::from_environment()?;
    let mut capture_options = options.to_capture_options();
    capture_options.summarise = options.stats.then_some(stats::summary_at_exit);
    Collector::start(&capture_options, Starter::Program(pid))
}
