//! `cutrace stacks`: what every thread is doing now.

mod groups;
mod text;

use std::io::{self, BufWriter, Write};

use anyhow::{Result, bail};
use clap::{ValueEnum, value_parser};
use cutrace_collector::inspect;
use cutrace_collector::inspect::report::{ProcessReport, StackReader};
use cutrace_collector::session::client::Session;
use cutrace_collector::session::protocol::Command;
use cutrace_text::escaped_json;
use serde_json::json;

use crate::attach::session_of;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// A process, with its descendants. It need not be traced
    #[arg(long, value_name = "PID", conflicts_with = "session", value_parser = value_parser!(u32).range(1..=i32::MAX as i64))]
    pid: Option<u32>,

    /// The processes of a session, by its name or id [default: the only one]
    #[arg(long, value_name = "SESSION")]
    session: Option<String>,

    /// Show every frame of a deep stack, and every thread of a large group
    #[arg(short, long)]
    all: bool,

    #[arg(short, long, value_name = "FORMAT", value_enum, ignore_case = true, default_value_t = Format::Text)]
    format: Format,
}

/// A session knows more of its processes, and under Yama may read them where we may not.
fn reports_of_tree(root: u32) -> Result<Vec<ProcessReport>> {
    let (pids, mut reader) = (inspect::tree(root), StackReader::default());
    let (mut reports, mut from_sessions) = (Vec::new(), Vec::<ProcessReport>::new());
    for pid in pids {
        if from_sessions.iter().all(|report| report.pid != pid)
            && let Some(session) = session_of(pid)
        {
            from_sessions.extend(session.ask_for::<Vec<ProcessReport>>(&Command::Stacks).unwrap_or_default());
        }
        let read = || {
            let mut report = ProcessReport::of(pid)?;
            reader.add_stacks(&mut report);
            Some(report)
        };
        reports.extend(from_sessions.iter().find(|report| report.pid == pid).cloned().or_else(read));
    }
    if reports.is_empty() {
        bail!("there is no process {root}; `pgrep -a NAME` finds a pid, which differs inside a container");
    }
    Ok(reports)
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let reports: Vec<ProcessReport> = match arguments.pid {
        Some(pid) => reports_of_tree(pid)?,
        None => Session::find(arguments.session.as_deref())?.ask_for(&Command::Stacks)?,
    };
    let (groups, mut out) = (groups::of(&reports), BufWriter::new(io::stdout().lock()));
    if arguments.format == Format::Json {
        let tids =
            |group: &groups::Group| group.members.iter().map(|member| member.thread.tid).collect::<Vec<_>>();
        let groups: Vec<_> =
            groups.iter().map(|group| json!({"is_odd": group.is_odd, "tids": tids(group)})).collect();
        writeln!(out, "{}", escaped_json(&json!({"processes": reports, "groups": groups})))?;
    } else {
        text::write(&reports, &groups, arguments.all, &mut out)?;
    }
    out.flush()?;
    if reports.iter().flat_map(|report| &report.threads).all(|thread| thread.frames.is_empty()) {
        let why = reports.iter().flat_map(|report| &report.warnings).next();
        bail!("no stack could be read. {}", why.map_or("No process is running.", String::as_str));
    }
    Ok(())
}
