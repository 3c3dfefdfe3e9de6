//! The words of the screen's tables.

use std::cmp::Reverse;

use cutrace_text::{duration, percent};
use thousands::Separable;

use crate::top::update::{GpuTime, IdleCause, OTHER, Process, ProcessTime, StepTimes, Sum};

/// A table whose last column is text, which gets the width that the others leave.
pub struct Panel {
    pub title: &'static str,
    /// The titles of the other columns.
    pub columns: &'static [&'static str],
    pub rows: Vec<Vec<String>>,
    /// What stands in for the rows if there are none.
    pub if_empty: &'static str,
}

fn name_of(process: &Process) -> String {
    process.rank.map_or(format!("pid {}", process.pid), |rank| format!("rank {rank}"))
}

/// A GPU that several processes share has a row for each of them below its own.
pub fn gpus(gpus: &[GpuTime], interval_ns: u64) -> Panel {
    let mut rows = Vec::new();
    for gpu in gpus {
        let row = |number: String, process: String, busy_ns, text: String| {
            vec![number, process, percent(busy_ns, interval_ns), text]
        };
        let unread =
            (gpu.unread_ns > 0).then(|| format!("work unfinished {}", percent(gpu.unread_ns, interval_ns)));
        let causes = |unread: Option<String>, shares: &[ProcessTime]| {
            let all = shares.iter().flat_map(|share| &share.idle_causes);
            unread.into_iter().chain(idle_causes(all, interval_ns)).collect::<Vec<_>>().join(", ")
        };
        let users = match &gpu.processes[..] {
            [only] => name_of(&only.process),
            _ => "all".into(),
        };
        rows.push(row(gpu.gpu.to_string(), users, gpu.busy_ns(), causes(unread, &gpu.processes)));
        for share in gpu.processes.iter().filter(|_| gpu.processes.len() > 1) {
            let causes = causes(None, std::slice::from_ref(share));
            rows.push(row(String::new(), name_of(&share.process), share.busy_ns, causes));
        }
    }
    Panel {
        title: "GPUs: why idle",
        columns: &["GPU", "Process", "Busy"],
        rows,
        if_empty: "no GPU work so far",
    }
}

/// The largest first, without those that would show as 0.0%.
fn idle_causes<'a>(all: impl Iterator<Item = &'a IdleCause>, interval_ns: u64) -> Vec<String> {
    let mut totals: Vec<(String, u64)> = Vec::new();
    for IdleCause { cause, range, time_ns } in all {
        let words = range.as_ref().map_or(cause.label().into(), |range| format!("host code in `{range}`"));
        match totals.iter_mut().find(|(known, _)| *known == words) {
            Some((_, total)) => *total += time_ns,
            None => totals.push((words, *time_ns)),
        }
    }
    totals.retain(|&(_, nanos)| nanos > interval_ns / 2000);
    totals.sort_by_key(|&(_, nanos)| Reverse(nanos));
    totals.into_iter().map(|(words, nanos)| format!("{words} {}", percent(nanos, interval_ns))).collect()
}

/// Each process's latest steps come with how many seconds ago they were counted. The slowest process is first.
pub fn steps<'a>(latest: impl Iterator<Item = (&'a StepTimes, i64)>) -> Panel {
    let mut latest: Vec<_> = latest.collect();
    latest.sort_by_key(|(steps, _)| Reverse(steps.median_ns));
    let row = |(steps, age): (&StepTimes, i64)| {
        let age = if age > 0 { format!("{age} s ago: ") } else { String::new() };
        let doubt = if steps.is_guess { "perhaps " } else { "" };
        vec![
            name_of(&steps.process),
            steps.count.separate_with_commas(),
            duration(steps.median_ns as i64),
            duration(steps.max_ns as i64),
            format!("{age}{doubt}{}", steps.marker),
        ]
    };
    Panel {
        title: "Steps",
        columns: &["Process", "Count", "Median", "Max"],
        rows: latest.into_iter().map(row).collect(),
        if_empty: "none so far; --step names their range",
    }
}

pub fn sums(title: &'static str, sums: &[Sum], interval_ns: u64) -> Panel {
    let row = |sum: &Sum| {
        vec![
            percent(sum.time_ns, interval_ns),
            duration(sum.time_ns as i64),
            sum.count.separate_with_commas(),
            sum.name.as_deref().unwrap_or(OTHER).into(),
        ]
    };
    Panel {
        title,
        columns: &["Share", "Time", "Count"],
        rows: sums.iter().map(row).collect(),
        if_empty: "none",
    }
}
