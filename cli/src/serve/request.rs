//! What the Python package can ask.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use clap::Parser;
use serde::Deserialize;

use crate::filters::Filters;
use crate::messages::first_line;
use crate::step_name::StepName;
use cutrace_analysis::hardware::Hardware;
use cutrace_analysis::views::View;
use cutrace_export::query::Parameters;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Open { trace: Subject },
    Info { trace: Subject },
    View { trace: Subject, name: View },
    Stats { trace: Subject, report: String },
    Query { trace: Subject, sql: String, parameters: Parameters },
    Analyze { trace: Subject, what_if: Vec<String> },
    Report { trace: Subject },
    Diff { a: Subject, b: Subject, fail_above: Option<String>, fail_memory_above: Option<String> },
}

/// A trace, and how to look at it. It comes as the words of a command line, each as bytes, so that Python's arguments
/// mean exactly what the options do.
#[derive(Parser, Deserialize)]
#[command(no_binary_name = true)]
#[serde(try_from = "Vec<Vec<u8>>")]
pub struct Subject {
    pub path: PathBuf,

    #[command(flatten)]
    pub filters: Filters,

    #[command(flatten)]
    pub step: StepName,

    #[command(flatten)]
    pub hardware: Hardware,
}

impl TryFrom<Vec<Vec<u8>>> for Subject {
    type Error = String;

    fn try_from(words: Vec<Vec<u8>>) -> Result<Self, String> {
        Self::try_parse_from(words.into_iter().map(OsString::from_vec)).map_err(|error| first_line(&error))
    }
}
