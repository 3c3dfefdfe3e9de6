//! Writes a trace in other formats. To add one, write its module and give it a variant here.

#![warn(clippy::wildcard_enum_match_arm)]

pub mod arrow;
mod fields;
pub mod html;
mod jsonlines;
mod nsys_json;
mod parquet;
mod perfetto;
mod pprof;
pub mod query;
mod sqlite;
#[cfg(test)]
mod tests;
mod workers;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;

use self::nsys_json::Strings;
use cutrace_model::Trace;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum ExportType {
    /// A database, in the layout of Nsight Systems
    Sqlite,
    /// A timeline for the Perfetto UI
    Perfetto,
    /// One JSON object for each event
    #[value(alias = "jsonl")]
    Jsonlines,
    /// A directory, with a Parquet file for each table of the database
    #[value(alias = "parquet")]
    Parquetdir,
    /// Time by range, kernel and sampled function, for viewers of flame graphs
    Pprof,
    /// The JSON records of Nsight Systems, for scripts that read those
    Json,
    /// [`Self::Json`], with a line for each string.
    #[value(skip)]
    JsonWithSeparateStrings,
}

impl ExportType {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Sqlite => "sqlite",
            Self::Perfetto => "pftrace",
            Self::Jsonlines => "jsonl",
            Self::Parquetdir => "parquetdir",
            Self::Pprof => "pprof",
            Self::Json | Self::JsonWithSeparateStrings => "json",
        }
    }

    pub fn is_directory(self) -> bool {
        self == Self::Parquetdir
    }

    /// Whether the export's rows refer to each other, so that it can be neither filtered nor piped.
    pub fn is_tables(self) -> bool {
        !matches!(self, Self::Perfetto | Self::Jsonlines | Self::Pprof)
    }

    /// Writes the export to `path`, which is an empty file or an empty directory.
    /// What does not fit in memory goes beside it for a while.
    pub fn write(self, trace: &Trace, path: &Path) -> Result<()> {
        match self {
            Self::Sqlite => sqlite::write(trace, path),
            Self::Parquetdir => parquet::write(trace, path),
            Self::Json => nsys_json::write(trace, path, Strings::Together),
            Self::JsonWithSeparateStrings => nsys_json::write(trace, path, Strings::Separate),
            Self::Perfetto | Self::Jsonlines | Self::Pprof => {
                self.stream(trace, path.parent().unwrap_or(path), File::create(path)?)
            }
        }
    }

    /// Writes a type that is not tables to a stream. `scratch` is a directory for temporary files.
    pub fn stream(self, trace: &Trace, scratch: &Path, out: impl Write) -> Result<()> {
        let mut out = BufWriter::new(out);
        if self == Self::Perfetto {
            perfetto::write(trace, scratch, &mut out)?
        } else if self == Self::Pprof {
            pprof::write(trace, &mut out)?
        } else {
            jsonlines::write(trace, &mut out)?
        }
        Ok(out.flush()?)
    }
}
