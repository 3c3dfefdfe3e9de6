//! What can go wrong. An error states the fact, and leaves the advice to the front-end.

use std::io;
use std::path::{Path, PathBuf};

use cutrace_format::block::FORMAT_VERSION;
use cutrace_format::reader::HeaderError;
use cutrace_text::{cause, duration};

use crate::Nanos;

/// A file that cannot be opened as a trace. One that is only cut short or damaged does open, with caveats.
#[derive(Debug, thiserror::Error)]
#[error("{}", kind.about(&path.display().to_string()))]
pub struct OpenError {
    /// The file.
    pub path: PathBuf,
    /// What is wrong with it.
    pub kind: OpenErrorKind,
}

/// Why some bytes cannot be read as a trace.
#[derive(Debug, thiserror::Error)]
#[error("{}", self.about("it"))]
pub enum OpenErrorKind {
    /// The file is missing, or may not be read.
    Unreadable(io::Error),
    /// It is a pipe or a device.
    NotAFile,
    /// It is a directory with no trace in Chrome's format.
    NoTracesInDirectory,
    /// It is JSON, but has no events in Chrome's format.
    NoTraceEvents,
    /// It has no bytes.
    Empty,
    /// It is in no format that is known.
    NotATrace,
    /// It is a report in the closed format of Nsight Systems.
    NsightReport,
    /// A later release wrote it, in this version of the format.
    NewerFormat(u32),
    /// Its names are too large to read.
    TooManyNames {
        /// Their size once they are decompressed.
        bytes: u64,
        /// The most that is read.
        limit: u64,
    },
    /// A later release merged it.
    NewerMergedFormat {
        /// The file's version of the merged format.
        found: u64,
        /// The latest that this release reads.
        supported: u32,
    },
    /// It is a merged trace whose list of members is damaged.
    DamagedManifest,
    /// It is a merged trace, and a member could not be mapped or copied to a temporary file.
    CannotUnpack {
        /// The member's name.
        member: String,
        /// What this machine said.
        error: io::Error,
    },
    /// It is a damaged database. This is SQLite's message.
    DamagedDatabase(String),
    /// It is a database in some other layout. This says what it has, or what it lacks.
    NotAnExport(String),
}

impl OpenErrorKind {
    pub(crate) fn at(self, path: &Path) -> OpenError {
        OpenError { path: path.into(), kind: self }
    }

    fn about(&self, file: &str) -> String {
        match self {
            Self::Unreadable(error) => format!("cannot read {file}: {}", cause(error)),
            Self::NotAFile => format!("{file} is not a regular file"),
            Self::NoTracesInDirectory => {
                format!("{file} is a directory with no trace that ends in .json or .json.gz")
            }
            Self::NoTraceEvents => format!("{file} is JSON, but has no `traceEvents`"),
            Self::Empty => format!("{file} is empty, so it is no trace"),
            Self::NotATrace => format!("{file} is not a cutrace trace"),
            Self::NsightReport => format!("{file} is a report of Nsight Systems, whose format is closed"),
            Self::NewerFormat(version) => {
                format!("{file} has format version {version}, and this cutrace reads up to {FORMAT_VERSION}")
            }
            Self::TooManyNames { bytes, limit } => {
                let [bytes, limit] = [bytes, limit].map(|bytes| bytes.div_ceil(1_000_000_000));
                format!("{file} holds {bytes} GB of names, and cutrace reads up to {limit} GB")
            }
            Self::NewerMergedFormat { found, supported } => {
                format!(
                    "{file} is a merged trace of version {found}, and this cutrace reads up to {supported}"
                )
            }
            Self::DamagedManifest => format!("{file} is a merged trace whose start is damaged"),
            Self::CannotUnpack { member, error } => {
                format!("cannot unpack {member} from {file}: {}", cause(error))
            }
            Self::DamagedDatabase(message) => format!("cannot read {file} as SQLite: {message}"),
            Self::NotAnExport(what) => {
                format!("{file} is a SQLite database, but not the export of a trace: {what}")
            }
        }
    }
}

impl From<HeaderError> for OpenErrorKind {
    fn from(error: HeaderError) -> Self {
        match error {
            HeaderError::Empty => Self::Empty,
            HeaderError::NotATrace => Self::NotATrace,
            HeaderError::NewerFormat(version) => Self::NewerFormat(version),
        }
    }
}

/// A filter that nothing could pass. The error says what the trace does have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FilterError {
    /// The time lies before or after the trace.
    #[error("the time is outside the trace, which runs from {} to {}", duration(start.0), duration(end.0))]
    OutsideTrace {
        /// The trace's start.
        start: Nanos,
        /// The trace's end.
        end: Nanos,
    },
    /// No process has that pid, name, host or rank.
    #[error("the trace has no process `{wanted}`; {}", some_of(known))]
    NoProcess {
        /// What was asked for.
        wanted: String,
        /// Each process's name and pid.
        known: Vec<String>,
    },
    /// No GPU has that number.
    #[error("the trace has no GPU {wanted}; {}", some_of(known.iter().map(|gpu| format!("GPU {gpu}"))))]
    NoGpu {
        /// What was asked for.
        wanted: u32,
        /// The numbers of the trace's GPUs.
        known: Vec<u32>,
    },
    /// No NVTX range has that name.
    #[error("the trace has no NVTX range `{wanted}`; {}", some_of(known.iter().map(|name| format!("`{name}`"))))]
    NoRange {
        /// What was asked for.
        wanted: String,
        /// Up to 100 names of the trace's ranges, the most alike first. Long ones are cut.
        known: Vec<String>,
    },
    /// No process has that many instances of the range.
    #[error("the instances of `{range}` are numbered from 0 to {}", count - 1)]
    NoInstance {
        /// The range that was asked for.
        range: String,
        /// The most instances that a process has.
        count: usize,
    },
}

fn some_of(names: impl IntoIterator<Item = impl ToString>) -> String {
    const NAMED_AT_MOST: usize = 8;
    let mut names: Vec<String> = names.into_iter().map(|name| name.to_string()).collect();
    names.dedup();
    let more = if names.len() > NAMED_AT_MOST { " and more" } else { "" };
    names.truncate(NAMED_AT_MOST);
    if names.is_empty() { "it has none".into() } else { format!("it has {}{more}", names.join(", ")) }
}
