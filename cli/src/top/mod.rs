//! `cutrace top`: a session's figures each second, on the screen, as lines of JSON, or for Prometheus.

mod exporter;
mod follower;
mod losses;
mod meter;
mod save;
mod screen;
mod update;

use std::io::{self, IsTerminal, Write};
use std::net::SocketAddr;

use anyhow::{Context, Result, anyhow, bail};
use cutrace_collector::session::client::Session;
use cutrace_text::escaped_json;

pub use self::exporter::{Background, Listener};
use self::follower::{Ending, Follower};
use crate::messages::{Misuse, say};

#[derive(clap::Args)]
pub struct Arguments {
    /// Its name or id, from `cutrace sessions list` [default: the only one]
    #[arg(long, value_name = "SESSION")]
    session: Option<String>,

    /// Watch this process, and attach to it for that time unless a session traces it
    #[arg(long, conflicts_with = "session")]
    pid: Option<u32>,

    /// How to show the updates [default: screen if stdout is a terminal, or else json]
    #[arg(short, long, value_enum, ignore_case = true)]
    format: Option<Format>,

    /// End after this many updates
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    updates: Option<u64>,

    /// The range that marks each step [default: ProfilerStep, an optimizer's step, or what repeats]
    #[arg(long, value_name = "RANGE")]
    step: Option<String>,

    /// Serve the figures to Prometheus instead, on this port of loopback or at this address
    #[arg(long, value_name = "[ADDRESS:]PORT", value_parser = crate::options::listen_address)]
    #[arg(conflicts_with_all = ["format", "updates"])]
    prometheus: Option<SocketAddr>,

    /// Serve Prometheus for a collector, on the listening socket that is stdin
    #[arg(long, hide = true)]
    for_collector: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A view that fills the terminal
    Screen,
    /// One line of JSON for each update
    Json,
}

enum Output {
    Screen,
    Json,
    Prometheus(Listener),
}

pub fn run(arguments: &Arguments, library: &[u8]) -> Result<()> {
    // A wrong choice of output must be found before a process is attached to.
    let output = choose_output(arguments)?;
    let watched = arguments.pid.map(|pid| crate::attach::watch(pid, library)).transpose()?;
    let session = match &watched {
        Some(watched) => Session::at(watched.session.directory.clone()).context("the process has ended")?,
        None => Session::find(arguments.session.as_deref())?,
    };
    let name = session.about.name.clone();
    let follower = Follower::start(session, arguments.step.clone())?;
    let most_updates = arguments.updates.unwrap_or(u64::MAX);
    let ending = match output {
        Output::Screen => screen::show(follower, most_updates)?,
        Output::Json => print_lines(follower, most_updates)?,
        Output::Prometheus(listener) => {
            say(&listener.announcement());
            exporter::serve(listener, follower)?;
            Ending::WithSession
        }
    };
    if ending == Ending::WithSession {
        say(&format!("session {name} has ended"));
    }
    Ok(())
}

fn choose_output(arguments: &Arguments) -> Result<Output> {
    if arguments.for_collector {
        return Ok(Output::Prometheus(Listener::from_collector()?));
    } else if let Some(address) = arguments.prometheus {
        return Ok(Output::Prometheus(Listener::bind(address)?));
    }
    let has_screen = io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
    match arguments.format {
        Some(Format::Screen) | None if has_screen => Ok(Output::Screen),
        Some(Format::Json) | None => Ok(Output::Json),
        Some(Format::Screen) => {
            bail!(Misuse(anyhow!("stdout is no terminal that can show a screen; use `ssh -t`, or `-f json`")))
        }
    }
}

fn print_lines(follower: Follower, most_updates: u64) -> Result<Ending> {
    let mut printed = 0;
    for update in follower.saying_problems() {
        writeln!(io::stdout(), "{}", escaped_json(&update))?;
        printed += 1;
        if printed == most_updates {
            return Ok(Ending::ByRequest);
        }
    }
    Ok(Ending::WithSession)
}
