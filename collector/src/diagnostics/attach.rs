//! The messages about attaching to a process that is running.

use cutrace_format::notes::Severity::{Info, Warning};

use super::finding::{Finding, finding};

pub fn no_such_process(pid: u32) -> String {
    format!("there is no process {pid}; `pgrep -a NAME` finds a pid, which differs inside a container")
}

/// `why` ends with a remedy.
pub fn refusal(process: &str, why: &str) -> String {
    format!(
        "cannot attach to {process}: {}. With --from-outside, cutrace records what it may of its scheduling, samples and Python without entering it",
        why.trim_end_matches('.')
    )
}

pub fn late_start() -> Finding {
    finding!(
        Info,
        "late-start",
        "The program was already running, so the trace lacks what began earlier: the ranges that were open then, the start of the calls \
         that were in progress, the names of NVTX's domains, registered strings, threads and streams, and the allocations. \
         NVTX's payloads and counters, Python's `nvtx` package, and PyTorch's operators and modules need `cutrace launch`."
    )
}

pub fn from_outside() -> Finding {
    finding!(
        Info,
        "from-outside",
        "The program was not entered, so the trace has no calls, ranges or GPU work. Leave out --from-outside to record those."
    )
}

pub fn watched_from_outside(process: &str, why: &str) -> Finding {
    finding!(
        Warning,
        "process-not-entered",
        "There are no calls, ranges or GPU work of {process}, because {}.",
        why.trim_end_matches('.')
    )
}

pub fn still_hooked(process: &str, why: &str) -> String {
    format!(
        "{process} keeps its hooks, which now only pass their calls on, until the next attach removes them: {why}"
    )
}
