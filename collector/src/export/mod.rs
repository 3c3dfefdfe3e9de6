//! Writes a trace in other formats. To add one, write its module and give it a variant here.

mod sqlite;

use std::path::Path;

use anyhow::Result;

use crate::model::Trace;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum ExportType {
    Sqlite,
}

impl ExportType {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Sqlite => "sqlite",
        }
    }

    /// `path` is an empty file.
    pub fn write(self, trace: &Trace, path: &Path) -> Result<()> {
        match self {
            Self::Sqlite => Ok(sqlite::write(trace, path)?),
        }
    }
}
