//! The stacks as people read them.

use std::collections::BTreeSet;
use std::io::{self, Write};

use cutrace_analysis::table::shorten;
use cutrace_collector::inspect::report::{FrameReport, PendingWork, ProcessReport, Scope};
use cutrace_text::{counted, duration, printable};

use super::groups::{Group, Member, file_name};

/// Without `--all`, a deeper stack shows only so many frames at each of its ends.
const FRAMES_AT_EACH_END: usize = 16;
const MEMBERS_SHOWN: usize = 4;
const NAME_WIDTH: usize = 140;

fn label(process: &ProcessReport) -> String {
    let rank = process.rank.map_or(String::new(), |rank| format!("rank {rank}, "));
    format!("{rank}process {} ({})", process.pid, process.name)
}

/// Such as `0-2, 5`.
fn spans(numbers: &BTreeSet<u32>) -> String {
    let numbers: Vec<u32> = numbers.iter().copied().collect();
    let span = |run: &[u32]| {
        if let [first, .., last] = run { format!("{first}-{last}") } else { run[0].to_string() }
    };
    numbers.chunk_by(|one, next| one + 1 == *next).map(span).collect::<Vec<_>>().join(", ")
}

fn with_length(Scope { name, duration_ns, .. }: &Scope) -> String {
    duration_ns.map_or(name.clone(), |nanos| format!("{name} ({})", duration(nanos as i64)))
}

fn heading(Group { members, is_odd }: &Group) -> String {
    let ranks: BTreeSet<u32> = members.iter().filter_map(|member| member.process.rank).collect();
    let whose = match ranks.len() {
        0 => String::new(),
        1 => format!(" of rank {}", spans(&ranks)),
        _ => format!(" of ranks {}", spans(&ranks)),
    };
    format!(
        "{}{whose}{}",
        counted(members.len(), "thread"),
        if *is_odd { ", unlike the other ranks" } else { "" }
    )
}

fn member_lines(Member { process, thread }: &Member) -> Vec<String> {
    let which = if thread.tid == process.pid {
        "main thread".into()
    } else {
        format!("thread {} ({})", thread.tid, thread.name)
    };
    let mut lines = vec![format!("  {}, {which}: {}", label(process), thread.state)];
    if let Some(last) = thread.calls.last() {
        let calls: Vec<String> = thread.calls.iter().map(with_length).collect();
        let holder = last.holder_tid.map_or(String::new(), |tid| format!(", whose mutex thread {tid} holds"));
        lines[0] += &format!(" in {}{holder}", calls.join(" > "));
    }
    if !thread.ranges.is_empty() {
        lines.push(format!(
            "    open ranges: {}",
            thread.ranges.iter().map(with_length).collect::<Vec<_>>().join(" > ")
        ));
    }
    lines
}

fn frame_lines(frames: &[FrameReport], shows_all: bool) -> Vec<String> {
    let line = |frame: &FrameReport| {
        let (file, width) = (file_name(frame), if shows_all { usize::MAX } else { NAME_WIDTH });
        match &frame.function {
            line if frame.is_python() => format!("      {line}"),
            place if file.is_empty() || place.starts_with(file) => format!("      {place}"),
            function => format!("      {} in {file}", shorten(function, width)),
        }
    };
    let is_ours = |frame: &FrameReport| file_name(frame).trim_start_matches("memfd:").starts_with("libtrace");
    let mut lines: Vec<String> = frames.iter().filter(|frame| !is_ours(frame)).map(line).collect();
    if !shows_all && lines.len() > 3 * FRAMES_AT_EACH_END {
        let middle = FRAMES_AT_EACH_END..lines.len() - FRAMES_AT_EACH_END;
        lines.splice(middle.clone(), [format!("      ({} more; --all shows them)", middle.len())]);
    }
    lines
}

fn pending_line(
    process: &ProcessReport,
    PendingWork { stream, count, first, last, duration_ns }: &PendingWork,
) -> String {
    let stream = match stream {
        0 | 1 => "the default stream".into(),
        2 => "a thread's own stream".into(),
        handle => format!("stream {handle:#x}"),
    };
    let newest =
        if *count > 1 { format!("; the last is {}", shorten(last, NAME_WIDTH)) } else { String::new() };
    let (count, first, ago) =
        (counted(*count, "operation"), shorten(first, NAME_WIDTH), duration(*duration_ns as i64));
    format!("  {}, {stream}: {count}; the first is {first}, launched {ago} ago{newest}", label(process))
}

pub fn write(
    reports: &[ProcessReport],
    groups: &[Group],
    shows_all: bool,
    out: &mut impl Write,
) -> io::Result<()> {
    let threads: usize = reports.iter().map(|report| report.threads.len()).sum();
    let (processes, places) = (counted(reports.len(), "process"), counted(groups.len(), "place"));
    let mut lines = vec![format!(
        "{} of {processes}, in {places}. Stacks have the innermost frame first.",
        counted(threads, "thread")
    )];
    for report in reports {
        lines.extend(
            report.warnings.iter().map(|warning| format!("Warning about {}: {warning}", label(report))),
        );
    }
    let pending = reports.iter().flat_map(|report| {
        report.pending_gpu_work.iter().flatten().map(move |work| pending_line(report, work))
    });
    let pending: Vec<String> = pending.collect();
    if !pending.is_empty() {
        lines.extend([
            "".into(),
            "GPU work that has not been seen to end. CUPTI reports in batches, so the first may have.".into(),
        ]);
        lines.extend(pending);
    } else if reports.iter().any(|report| report.pending_gpu_work.is_some()) {
        lines.push("No GPU work is pending.".into());
    }
    for group in groups {
        lines.extend([String::new(), heading(group)]);
        let shown = if shows_all { group.members.len() } else { MEMBERS_SHOWN };
        lines.extend(group.members.iter().take(shown).flat_map(member_lines));
        if let Some(more @ 1..) = group.members.len().checked_sub(shown) {
            lines.push(format!("  ({more} more; --all shows them)"));
        }
        lines.extend(frame_lines(&group.members[0].thread.frames, shows_all));
    }
    lines.iter().try_for_each(|line| writeln!(out, "{}", printable(line)))
}
