//! `cutrace query`.

pub mod advice;
pub mod cache;
mod schema;

use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use self::cache::Keeping;
use crate::filters::Filters;
use crate::messages::{Misuse, say_all};
use crate::step_name::StepName;
use crate::terminal::terminal_width;
use crate::traces::open_trace;
use cutrace_analysis::table::{Format, Layout};
use cutrace_export::query::{Answer, Database, Parameters};

#[derive(clap::Args)]
pub struct Arguments {
    /// A .cutrace file, a file or a directory of torch.profiler, a SQLite export, or a database of nvprof
    #[arg(required_unless_present = "schema")]
    file: Option<PathBuf>,

    /// One or more statements in SQLite's dialect, or - to read them from stdin
    #[arg(required_unless_present = "schema", conflicts_with = "schema", allow_hyphen_values = true)]
    sql: Option<String>,

    /// List the views and the tables, with their columns
    #[arg(long)]
    schema: bool,

    /// column, table, csv, tsv, json, hdoc or htable, each perhaps with :nohdr, :nolimit or :nofmt
    #[arg(short, long, value_name = "FORMAT", default_value = "column", value_parser = Layout::parse)]
    format: Layout,

    /// Keep nothing in ~/.cache for the next query
    #[arg(long)]
    no_cache: bool,

    #[command(flatten)]
    step: StepName,

    #[command(flatten)]
    filters: Filters,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let layout = Layout { terminal_width: terminal_width(), ..arguments.format };
    let mut out = BufWriter::new(io::stdout().lock());
    let (Some(file), Some(sql)) = (&arguments.file, &arguments.sql) else {
        schema::write(&layout, &mut out)?;
        return Ok(out.flush()?);
    };
    check_order(file, sql).map_err(Misuse)?;
    let sql = if sql == "-" { read_stdin()? } else { sql.clone() };
    // A typing mistake should not have to wait for the reading.
    Database::empty()?.check(&sql).map_err(|error| advice::add(error.into(), &sql))?;
    let keeping = if arguments.no_cache { Keeping::Nothing } else { Keeping::Cache };
    let stored =
        cache::open(file, &arguments.filters, &arguments.step, keeping, || open_trace(file).map(Box::new))?;
    say_all(&stored.warnings);
    let mut has_printed = false;
    let print = |answer: Answer| -> Result<()> {
        if std::mem::replace(&mut has_printed, true) && layout.format != Format::Json {
            writeln!(out)?;
        }
        let columns: Vec<String> = answer.columns.into_iter().map(|(name, _)| name).collect();
        Ok(layout.write_rows(&columns, answer.rows, &mut out)?)
    };
    stored.run(&sql, &Parameters::InOrder(Vec::new()), print).map_err(|error| advice::add(error, &sql))?;
    Ok(out.flush()?)
}

/// SQL may begin with a comment's dashes, so clap takes anything for it.
fn check_order(file: &Path, sql: &str) -> Result<()> {
    if sql.starts_with('-') && sql != "-" && !sql.contains(char::is_whitespace) {
        bail!("there is no option {sql}; `cutrace query --help` lists them");
    } else if Path::new(sql).exists() && !file.exists() {
        bail!("put the trace first, and then the SQL");
    } else if sql.ends_with(".sql") && Path::new(sql).is_file() {
        bail!("to run a file of SQL, give `-` in its place, and add `< {}`", shell_words::quote(sql));
    }
    Ok(())
}

fn read_stdin() -> Result<String> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into())
}
