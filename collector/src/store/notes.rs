//! Everything in a trace that is not an event. Notes are JSON, so that a later release can add to them.

use serde::{Deserialize, Serialize};

use crate::clock::Sample;
use crate::text::counted;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "note", rename_all = "snake_case")]
pub enum Note {
    Session(Session),
    Clock(Sample),
    ImageStart(ImageStart),
    ImageEnd {
        image: u32,
        ticks: u64,
    },
    /// `count` more events of `source` were not recorded.
    Loss {
        image: u32,
        source: String,
        count: u64,
        ticks: u64,
    },
    Diagnostic(Diagnostic),
    /// The image has called cuInit.
    CudaStart {
        image: u32,
    },
    /// How the program of `cutrace profile` ended.
    ProgramEnd {
        wait_status: i32,
    },
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Session {
    pub cutrace_version: String,
    pub host: String,
    pub architecture: String,
    /// The time of day at the first clock sample.
    pub start_unix_nanos: i64,
    pub sources: Vec<String>,
    pub osrt_threshold_nanos: u64,
}

/// One program in one process. An exec starts a new image with the same pid.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ImageStart {
    pub image: u32,
    /// Unique in the trace, which a pid is not.
    pub process: u32,
    /// As the collector sees it.
    pub pid: u32,
    pub parent_pid: u32,
    pub name: String,
    pub command: Vec<String>,
    pub ticks: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Info,
    Warning,
    Error,
}

impl Severity {
    pub fn name(self) -> &'static str {
        ["info", "warning", "error"][self as usize]
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diagnostic {
    pub severity: Severity,
    /// Stays the same when the words change. docs/diagnostics.md lists them.
    pub code: String,
    pub text: String,
    /// The source whose lack of events this explains.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub explains: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<u32>,
    pub ticks: u64,
}

/// Such as "12 nvtx events, 3 osrt events".
pub fn describe_losses(lost: &std::collections::BTreeMap<String, u64>) -> String {
    let describe = |(source, &count): (&String, &u64)| match source.as_str() {
        "tracer" => format!("{} (ends of ranges, names)", counted(count, "other record")),
        source => counted(count, &format!("{source} event")),
    };
    lost.iter().map(describe).collect::<Vec<_>>().join(", ")
}
