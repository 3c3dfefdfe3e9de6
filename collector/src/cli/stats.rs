//! `cutrace stats`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::Result;

use super::{say, say_caveats};
use crate::analysis::format::Format;
use crate::analysis::reports::{self, Definition, REPORTS, Request};
use crate::analysis::table::Table;
use crate::model::Trace;
use crate::text::printable;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(short, long, value_name = "REPORT,...", value_delimiter = ',', value_parser = parse_report, help = report_help())]
    report: Vec<Request>,

    /// A list pairs with the reports, and its last item repeats
    #[arg(short, long, value_enum, value_delimiter = ',', default_value = "column", ignore_case = true)]
    format: Vec<Format>,

    /// Print the tables alone, without titles. Warnings still go to stderr
    #[arg(short, long)]
    quiet: bool,

    /// A .cutrace file
    file: PathBuf,
}

fn report_help() -> String {
    let line = |report: &Definition| {
        let arguments: String = report.arguments.iter().map(|argument| format!("[:{argument}]")).collect();
        format!(
            "
- {}{arguments}: {}",
            report.name, report.title
        )
    };
    format!(
        "The reports to print [default: those of every source]{}",
        REPORTS.iter().map(line).collect::<String>()
    )
}

fn parse_report(text: &str) -> Result<Request, String> {
    let mut parts = text.trim().split(':');
    let name = parts.next().unwrap_or_default();
    let definition = REPORTS.iter().find(|report| report.name == name).ok_or_else(|| {
        format!("choose from {}", REPORTS.iter().map(|report| report.name).collect::<Vec<_>>().join(", "))
    })?;
    let arguments: Vec<String> = parts.map(str::to_owned).collect();
    match definition.arguments {
        known if arguments.iter().all(|argument| known.contains(&argument.as_str())) => {
            Ok(Request { definition, arguments })
        }
        [] => Err(format!("{name} takes nothing after a colon")),
        known => Err(format!("{name} takes :{}", known.join(", :"))),
    }
}

fn default_reports() -> Vec<Request> {
    REPORTS
        .iter()
        .filter(|report| report.is_default)
        .map(|definition| Request { definition, arguments: Vec::new() })
        .collect()
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let trace = Trace::open(&arguments.file)?;
    let is_chosen = !arguments.report.is_empty();
    let requests = if is_chosen { arguments.report.clone() } else { default_reports() };
    let tables = reports::run(&trace, &requests);
    say_caveats(&trace);

    let mut out = BufWriter::new(io::stdout().lock());
    let mut is_first = true;
    for (index, (Request { definition, .. }, table)) in requests.iter().zip(&tables).enumerate() {
        let format = arguments.format[index.min(arguments.format.len() - 1)];
        let skipped = table.rows.is_empty().then(|| why_empty(&trace, definition));
        if !arguments.quiet {
            match skipped {
                Some(reason) => writeln!(out, "SKIPPED {}: {}", definition.name, printable(reason))?,
                None => write_titled(definition, table, format, &mut out)?,
            }
            write_remarks(table, &mut out)?;
            continue;
        }
        // A script that names its report gets something to parse, even with no rows.
        if skipped.is_none() || is_chosen {
            if !std::mem::take(&mut is_first) && format != Format::Json {
                writeln!(out)?;
            }
            format.write(table, &mut out)?;
        }
        for remark in skipped.into_iter().chain(table.remarks.iter().map(String::as_str)) {
            say(&format!("{}: {remark}", definition.name));
        }
    }
    Ok(out.flush()?)
}

fn why_empty<'a>(trace: &'a Trace, definition: &Definition) -> &'a str {
    trace.why_empty(definition.source).unwrap_or("The trace has no finished event of this kind.")
}

fn write_titled(
    definition: &Definition,
    table: &Table,
    format: Format,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(out, " ** {} ({}):\n", definition.title, definition.name)?;
    format.write(table, out)
}

fn write_remarks(table: &Table, out: &mut dyn Write) -> io::Result<()> {
    table.remarks.iter().try_for_each(|remark| writeln!(out, "\n {remark}"))?;
    writeln!(out)
}

/// For `--stats=true`. The closing message has already said what is missing, and why.
pub fn summary(trace: &Trace) -> io::Result<String> {
    let (requests, mut text) = (default_reports(), b"\n".to_vec());
    let tables = reports::run(trace, &requests);
    for (Request { definition, .. }, table) in
        requests.iter().zip(&tables).filter(|(_, table)| !table.rows.is_empty())
    {
        write_titled(definition, table, Format::Column, &mut text)?;
        write_remarks(table, &mut text)?;
    }
    Ok(String::from_utf8_lossy(&text).into())
}
