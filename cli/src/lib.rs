//! The command line: one file a command.

mod analyze;
mod attach;
mod collect;
mod command_line;
mod control;
mod counters;
mod daemon;
mod diff;
mod doctor;
mod export;
mod extras;
mod files;
mod filters;
mod info;
mod launcher;
mod library;
mod manual;
mod memory;
mod merge;
mod messages;
mod options;
mod profile;
mod progress;
mod query;
mod remote;
mod report;
mod serve;
mod sessions;
mod signals;
mod stacks;
mod stats;
mod step_name;
mod streams;
mod tables;
mod terminal;
mod top;
mod traces;
mod view;
mod witness;

use std::process::ExitCode;

use anyhow::{Result, anyhow, bail};
use clap::CommandFactory;

use self::command_line::{Cli, Subcommands};
pub use self::memory::Allocator;
use self::messages::{Misuse, say_all, say_error};
pub use self::traces::open_trace;

/// Runs the command that this process was started with. `library` is the embedded libtrace.so.
pub fn run(library: &[u8]) -> ExitCode {
    parse_and_run(library).unwrap_or_else(|error| say_error(&error).into())
}

fn reads_traces(command: &Subcommands) -> bool {
    use Subcommands::*;
    matches!(
        command,
        Info(_)
            | Stats(_)
            | Analyze(_)
            | Diff(_)
            | Export(_)
            | Report(_)
            | View(_)
            | Merge(_)
            | Query(_)
            | ServePython { .. }
    )
}

fn parse_and_run(library: &[u8]) -> Result<ExitCode> {
    let (command, warnings) = command_line::parse(std::env::args_os().collect())?;
    if matches!(command, Subcommands::Stats(_) | Subcommands::Analyze(_) | Subcommands::Export(_)) {
        say_all(&warnings);
    }
    if reads_traces(&command) {
        memory::explain_if_exhausted();
        memory::fit_threads();
    }
    if matches!(command, Subcommands::Analyze(_) | Subcommands::Diff(_)) {
        memory::map_large_lists();
    }
    let leaves_an_export =
        options::is_called_nsys() && matches!(command, Subcommands::Stats(_) | Subcommands::Analyze(_));
    if leaves_an_export
        || matches!(command, Subcommands::Export(_) | Subcommands::Merge(_) | Subcommands::Report(_))
        || matches!(command, Subcommands::Query(_) | Subcommands::ServePython { .. })
    {
        files::tidy_up_if_interrupted();
    }
    match command {
        Subcommands::Profile(arguments) => {
            let ending = match &arguments.remote {
                Some(place) => remote::run(place, &arguments),
                None => profile::run(&arguments, warnings, library),
            };
            return Ok(ending?.pass_on());
        }
        Subcommands::Launch(arguments) if arguments.remote.is_some() => {
            bail!(Misuse(anyhow!(
                "--remote is for `cutrace profile`; run `launch`, `start` and `stop` on that machine"
            )))
        }
        Subcommands::Launch(mut arguments) => {
            arguments.options.start_later = true;
            return Ok(profile::run(&arguments, warnings, library)?.pass_on());
        }
        Subcommands::Attach(arguments) => return attach::run(&arguments, warnings, library),
        Subcommands::Stacks(arguments) => stacks::run(&arguments)?,
        Subcommands::Collect(arguments) => return collect::run(&arguments, warnings, library),
        Subcommands::Control(control) => control.run(warnings)?,
        Subcommands::Sessions(arguments) => sessions::run(&arguments)?,
        Subcommands::Top(arguments) => top::run(&arguments, library)?,
        Subcommands::Info(arguments) => info::run(&arguments)?,
        Subcommands::Stats(arguments) => stats::run(&arguments)?,
        Subcommands::Query(arguments) => query::run(&arguments)?,
        Subcommands::Analyze(arguments) => analyze::run(&arguments)?,
        Subcommands::Diff(arguments) => return diff::run(&arguments),
        Subcommands::Export(arguments) => export::run(&arguments)?,
        Subcommands::Report(arguments) => report::run(&arguments)?,
        Subcommands::View(arguments) => view::run(&arguments)?,
        Subcommands::Merge(arguments) => merge::run(&arguments)?,
        Subcommands::LibPath => library::print_path(library)?,
        Subcommands::Counters(arguments) => counters::run(&arguments)?,
        Subcommands::Doctor(arguments) => return doctor::run(&arguments),
        Subcommands::Probe { subject } => subject.probe()?,
        Subcommands::Board(order) => order.carry_out(library)?,
        Subcommands::Completions { shell } => manual::print_completions(&Cli::command(), shell)?,
        Subcommands::ManPages { directory } => manual::write_pages(&Cli::command(), &directory)?,
        Subcommands::SampleCounters { uuid } => counters::sampler::run(&uuid),
        Subcommands::ServePython { protocol } => serve::run(protocol)?,
        Subcommands::Witness => witness::run()?,
    }
    Ok(ExitCode::SUCCESS)
}
