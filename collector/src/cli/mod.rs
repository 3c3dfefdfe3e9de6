//! The command line: one file a command.

mod collect;
mod export;
mod info;
mod library;
mod profile;
mod record_options;
mod signals;
mod stats;
mod streams;
mod witness;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::model::Trace;
use crate::text::printable;

/// Traces a program's CUDA, NVTX and OS-runtime calls, and reads the traces.
#[derive(Parser)]
#[command(name = "cutrace", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program, and record it and all its children
    Profile(profile::Arguments),
    /// Show what a trace holds, what it lacks, and why
    Info(info::Arguments),
    /// Print summary reports of a trace
    Stats(stats::Arguments),
    /// Write a trace in another format
    Export(export::Arguments),
    /// Print the path of libtrace.so, for LD_PRELOAD
    LibPath,
    /// The collector, which `profile` and the library start
    #[command(hide = true)]
    Collect(collect::Arguments),
    /// A helper of `profile`
    #[command(hide = true)]
    Witness,
}

/// `library` is the embedded libtrace.so.
pub fn run(library: &[u8]) -> ExitCode {
    let succeeded = |outcome: Result<()>| outcome.map(|()| ExitCode::SUCCESS);
    let cli = match Cli::try_parse() {
        Err(error) if error.kind() == clap::error::ErrorKind::ValueValidation => {
            say(&first_line(&error));
            return ExitCode::from(2);
        }
        parsed => parsed.unwrap_or_else(|error| error.exit()),
    };
    let outcome = match cli.command {
        Command::Profile(arguments) => profile::run(&arguments, library),
        Command::Info(arguments) => succeeded(info::run(&arguments)),
        Command::Stats(arguments) => succeeded(stats::run(&arguments)),
        Command::Export(arguments) => succeeded(export::run(&arguments)),
        Command::LibPath => succeeded(library::print_path(library)),
        Command::Collect(arguments) => succeeded(collect::run(arguments)),
        Command::Witness => succeeded(witness::run()),
    };
    outcome.unwrap_or_else(|error| {
        // Whoever reads our output, such as `head`, has seen enough.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        say(&format!("{error:#}"));
        ExitCode::FAILURE
    })
}

fn parse_boolean(text: &str) -> Result<bool, &'static str> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("put true or false after the option"),
    }
}

/// One line on stderr. Unlike `eprintln!`, it does not panic if that is closed.
fn say(message: &str) {
    let _ = writeln!(io::stderr(), "cutrace: {}", printable(message));
}

fn first_line(error: &clap::Error) -> String {
    error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ").into()
}

fn say_caveats(trace: &Trace) {
    trace.caveats().iter().for_each(|caveat| say(caveat));
}
