//! `cutrace info -f json`. Users' scripts read the names of the fields here.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use serde_json::{Map, Value, json};

use super::processes::{Process, processes};
use cutrace_analysis::last_moments::OpenAtTheEnd;
use cutrace_analysis::overview::Overview;
use cutrace_model::{Diagnostic, NameId, Nanos, Source, ThreadId, Trace};

const SOURCES: [(&str, Source); 11] = [
    ("cuda", Source::Cuda),
    ("vulkan", Source::Vulkan),
    ("gpu_work", Source::Gpu),
    ("nvtx", Source::Nvtx),
    ("osrt", Source::Osrt),
    ("libraries", Source::Library),
    ("scheduling", Source::Sched),
    ("samples", Source::Sample),
    ("backtraces", Source::Backtrace),
    ("python", Source::Python),
    ("metrics", Source::Metric),
];

fn unless_empty(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

pub fn describe(path: &Path, trace: &Trace, overview: &Overview) -> Value {
    let (session, status) = (&trace.session, trace.wait_status.map(ExitStatus::from_raw));
    let events = SOURCES.into_iter().map(|(name, source)| {
        let count = overview.by_source.get(&source).copied().unwrap_or_default();
        (name.into(), json!({"count": count.events, "unfinished": count.unfinished, "cut": count.cut}))
    });
    let in_progress = overview.last_moments.0.iter().map(|(&thread, open)| in_progress(trace, thread, open));
    json!({
        "path": path.to_string_lossy(),
        "file_bytes": trace.file_bytes(),
        "recorded_at": trace.start_time().map(|time| time.to_string()),
        "hosts": Vec::from_iter(trace.hosts().into_iter().filter_map(unless_empty)),
        "architecture": unless_empty(&session.architecture),
        "cutrace_version": unless_empty(&session.cutrace_version),
        "exported_by": trace.exported_by,
        "merged": trace.alignment(),
        "command": trace.images.first().map(|image| &image.command),
        "exit_code": status.and_then(|status| status.code()),
        "exit_signal": status.and_then(|status| status.signal()),
        "opened_by": trace.window.opened_by,
        "closed_by": trace.window.closed.as_ref().map(|(_, cause)| cause),
        "start_ns": trace.start.0,
        "end_ns": trace.duration.0,
        "duration_ns": trace.duration.since(trace.start),
        "sources": session.sources,
        "events": Map::from_iter(events),
        "launches": overview.launches.totals(),
        "lost": trace.lost,
        "held_up_ns": overview.ring_wait_nanos,
        "gpus": overview.gpus.rows(trace),
        "processes": Vec::from_iter(processes(trace, overview).iter().map(process)),
        "in_progress": Vec::from_iter(in_progress),
        "diagnostics": Vec::from_iter(trace.diagnostics.iter().map(diagnostic)),
        "warnings": trace.caveats(),
    })
}

fn process(Process { image, events, threads }: &Process) -> Value {
    let thread =
        |(tid, (name, events)): (&u32, &(&str, u64))| json!({"tid": tid, "name": name, "events": events});
    json!({
        "process": image.process,
        "pid": image.pid,
        "parent_pid": Some(image.parent_pid).filter(|&pid| pid != 0),
        "rank": image.rank,
        "host": unless_empty(&image.host),
        "name": image.name,
        "command": image.command,
        "events": events,
        "threads": Vec::from_iter(threads.iter().map(thread)),
    })
}

fn in_progress(trace: &Trace, thread: ThreadId, open: &OpenAtTheEnd) -> Value {
    let begun = |(start, name): (Nanos, NameId)| json!({"name": trace.names.text(name), "start_ns": start.0});
    let image = trace.process_of(thread);
    json!({
        "process": image.process,
        "pid": image.pid,
        "tid": trace.thread(thread).tid,
        "call": open.call.map(begun),
        "holder_tid": open.holder,
        "ranges": Vec::from_iter(open.ranges.iter().map(|range| begun((range.start, range.name)))),
        "outer_ranges_left_out": open.ranges_left_out,
    })
}

fn diagnostic(entry: &Diagnostic) -> Value {
    json!({"time_ns": entry.time.0, "severity": entry.severity.name(), "code": entry.code, "text": entry.text})
}
