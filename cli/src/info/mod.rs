//! `cutrace info`.

pub mod json;
mod processes;
pub mod text;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;

use cutrace_analysis::overview::Overview;
use cutrace_text::escaped_json;

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    #[value(alias = "table")]
    Column,
    Json,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// List every process and thread, not only the busiest. JSON always has all
    #[arg(short, long)]
    all: bool,

    #[arg(short, long, value_enum, ignore_case = true, default_value_t = Format::Column)]
    format: Format,

    /// A .cutrace file, a file or a directory of torch.profiler, or a SQLite export
    file: PathBuf,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let trace = crate::traces::open_trace(&arguments.file)?;
    let (overview, mut out) = (Overview::of(&trace), BufWriter::new(io::stdout().lock()));
    match arguments.format {
        Format::Column => text::write(&arguments.file, &trace, &overview, arguments.all, &mut out)?,
        Format::Json => {
            writeln!(out, "{}", escaped_json(&json::describe(&arguments.file, &trace, &overview)))?
        }
    }
    Ok(out.flush()?)
}
