//! The list of commands, and the parsing of a whole command line.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::messages::{Misuse, first_line};
use crate::options::{is_called_nsys, nsys, sift};
use crate::{
    analyze, attach, collect, control, counters, diff, doctor, export, info, merge, profile, query, remote,
    report, sessions, stacks, stats, top, view,
};

/// The commands that may be given the options of nsys.
const SIFTED: [&str; 11] = [
    "stats", "analyze", "export", "profile", "launch", "attach", "collect", "start", "stop", "dump",
    "shutdown",
];

/// Traces a program's CUDA, NVTX and OS-runtime calls, and reads the traces.
#[derive(Parser)]
#[command(name = "cutrace", bin_name = "cutrace", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Subcommands,
}

#[derive(Subcommand)]
pub enum Subcommands {
    /// Run a program, and record it and all its children
    Profile(profile::Arguments),
    /// Run a program as a session, which captures nothing until `start`
    Launch(profile::Arguments),
    /// Record a process that is already running
    Attach(attach::Arguments),
    #[command(flatten)]
    Control(control::Control),
    /// Show the sessions that are running
    #[command(subcommand)]
    Sessions(sessions::Arguments),
    /// Watch a running program: its GPUs, steps, kernels, ranges and blocking calls
    Top(top::Arguments),
    /// Show what every thread of a running program is doing now
    Stacks(stacks::Arguments),
    /// Show what a trace holds, what it lacks, and why
    Info(info::Arguments),
    /// Print summary reports of a trace
    Stats(stats::Arguments),
    /// Answer SQL about a trace
    Query(query::Arguments),
    /// Say why the GPU was idle, and what to mend first
    Analyze(analyze::Arguments),
    /// Show what got slower or faster between two traces
    Diff(diff::Arguments),
    /// Write one HTML page about a trace, or about the difference between two
    Report(report::Arguments),
    /// Open a trace's timeline in the Perfetto UI
    View(view::Arguments),
    /// Put the traces of many ranks or hosts on one timeline
    Merge(merge::Arguments),
    /// Write a trace in another format
    Export(export::Arguments),
    /// List the chips and metrics for --kernel-counters, and the passes that a set needs. Needs no GPU
    Counters(counters::Arguments),
    /// Say what will work on this machine, what will not, and how to cure it
    Doctor(doctor::Arguments),
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the path of libtrace.so, for LD_PRELOAD
    LibPath,
    /// Serve a program that starts the traced one itself, with JSON on stdin and stdout
    Collect(collect::Arguments),
    /// A helper of `profile`
    #[command(hide = true)]
    Witness,
    /// A helper of the Python package
    #[command(hide = true)]
    ServePython { protocol: u32 },
    /// A helper of the collector
    #[command(hide = true)]
    SampleCounters { uuid: String },
    /// A helper of `doctor`
    #[command(hide = true)]
    Probe { subject: doctor::Subject },
    /// A helper of `profile --remote`
    #[command(hide = true, subcommand)]
    Board(remote::Order),
    /// Write the man pages, for a package
    #[command(hide = true)]
    ManPages { directory: PathBuf },
}

/// Returns the command, and a warning for each option that was left out. For `--help`, `--version` and a mistake
/// that needs the usage text, clap prints its own words and exits.
pub fn parse(words: Vec<OsString>) -> Result<(Subcommands, Vec<String>), Misuse> {
    let speaks_json = words.get(1).is_some_and(|command| command == "collect");
    sift_and_parse(words, speaks_json).map_err(|error| {
        if speaks_json {
            collect::refuse(&error);
        }
        Misuse(error)
    })
}

fn sift_and_parse(mut words: Vec<OsString>, speaks_json: bool) -> Result<(Subcommands, Vec<String>)> {
    let mut cli = Cli::command();
    if is_called_nsys() {
        let version =
            Arg::new("version").short('v').short_alias('V').long("version").action(ArgAction::Version);
        cli = cli.version(nsys::VERSION).disable_version_flag(true).arg(version.help("Print version"));
    }
    let mut warnings = Vec::new();
    let name = words.get(1).and_then(|name| name.to_str()).filter(|name| SIFTED.contains(name));
    if let Some(command) = name.and_then(|name| cli.find_subcommand(name)) {
        let sifted = sift::sift(command.clone(), words.split_off(2))?;
        words.extend(sifted.words());
        warnings = sifted.ignored;
    }
    match cli.try_get_matches_from(words).and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => Ok((cli.command, warnings)),
        Err(error) if error.kind() == ErrorKind::ValueValidation || speaks_json && error.use_stderr() => {
            Err(anyhow!(first_line(&error)))
        }
        Err(error) => error.exit(),
    }
}
