//! `cutrace sessions list`.

use std::io::{self, Write};

use anyhow::Result;
use clap::{ArgAction, ValueEnum};
use serde_json::{Value, json};

use super::options::values;
use crate::capture::session::client::Session;
use crate::capture::session::protocol::Status;
use crate::text::printable;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum ListFormat {
    Plain,
    Json,
}

#[derive(clap::Subcommand)]
pub enum Arguments {
    /// List this user's sessions, or for root, everyone's
    List {
        /// Print the titles of the columns
        #[arg(short = 'p', long, value_name = "true|false", default_value_t = true, action = ArgAction::Set)]
        #[arg(value_parser = values::boolean)]
        show_header: bool,

        #[arg(short = 'f', long, value_name = "FORMAT", value_enum, ignore_case = true, default_value_t = ListFormat::Plain)]
        output_format: ListFormat,
    },
}

pub fn describe(session: &Session) -> Value {
    let Status { state, seconds, pid, processes, .. } = session.status();
    json!({"id": session.about.id, "name": session.about.name, "state": state, "seconds": seconds, "pid": pid, "processes": processes})
}

pub fn run(&Arguments::List { show_header, output_format }: &Arguments) -> Result<()> {
    let (sessions, mut out) = (Session::all(), io::stdout().lock());
    if output_format == ListFormat::Json {
        return Ok(writeln!(out, "{}", Value::from_iter(sessions.iter().map(describe)))?);
    }
    let mut row = |[id, time, state, launch, name]: [&str; 5]| {
        writeln!(out, "{id:>8} {time:>9} {state:>18} {launch:>6} {name}")
    };
    if show_header {
        row(["ID", "TIME", "STATE", "LAUNCH", "NAME"])?;
    }
    for session in sessions {
        let Status { state, seconds, pid, .. } = session.status();
        let hours = if seconds >= 3600 { format!("{}:", seconds / 3600) } else { String::new() };
        let time = format!("{hours}{:02}:{:02}", seconds / 60 % 60, seconds % 60);
        let launch = if pid.is_some() { "1" } else { "0" };
        row([
            &session.about.id.to_string(),
            &time,
            &format!("{state:?}"),
            launch,
            &printable(&session.about.name),
        ])?;
    }
    Ok(())
}
