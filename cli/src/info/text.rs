//! `cutrace info`, for a person.

use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use bytesize::ByteSize;
use thousands::Separable;

use super::processes::{Process, processes};
use crate::terminal;
use cutrace_analysis::last_moments::OpenAtTheEnd;
use cutrace_analysis::overview::Overview;
use cutrace_analysis::table::{Cell, Table};
use cutrace_format::notes::describe_losses;
use cutrace_model::Nanos;
use cutrace_model::{Source, ThreadId, Trace};
use cutrace_text::{counted, duration, printable};

/// A build has thousands of processes; the busiest are listed.
const LISTED_AT_MOST: usize = 20;

pub fn write(
    path: &Path,
    trace: &Trace,
    overview: &Overview,
    lists_all: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    let processes = processes(trace, overview);
    for (label, value) in facts(path, trace, overview, &processes) {
        writeln!(out, "{label:<10} {}", printable(&value))?;
    }
    let gpus = overview.gpus.table(trace);
    if !gpus.rows.is_empty() {
        writeln!(out, "\nGPUs")?;
        terminal::layout().write(&gpus, out)?;
        gpus.remarks.iter().try_for_each(|remark| writeln!(out, " {remark}"))?;
    }
    let limit = if lists_all { usize::MAX } else { LISTED_AT_MOST };
    let id = |id: u32| Cell::Text(id.to_string());
    let has_ranks = processes.iter().any(|process| process.image.rank.is_some());
    let has_hosts = trace.hosts().len() > 1;
    let process_rows = processes.iter().map(|Process { image, events, threads }| {
        let mut cells =
            vec![id(image.pid), id(image.parent_pid), (threads.len() as u64).into(), (*events).into()];
        cells.extend(has_ranks.then(|| image.rank.map_or("".into(), id)));
        cells.extend(has_hosts.then(|| image.host.as_str().into()));
        cells.push(Cell::Text(shell_words::join(&image.command)));
        (*events, cells)
    });
    let columns = ["PID", "Parent", "Threads", "Events", "Rank", "Host", "Command"].into_iter();
    let columns: Vec<_> = columns
        .filter(|&column| (has_ranks || column != "Rank") && (has_hosts || column != "Host"))
        .collect();
    write_list(out, "Processes", &columns, process_rows.collect(), limit)?;
    let thread_rows = processes.iter().flat_map(|process| {
        let row = |(&tid, &(name, events)): (&u32, &(&str, u64))| {
            (events, vec![id(process.image.pid), id(tid), events.into(), name.into()])
        };
        process.threads.iter().map(row)
    });
    write_list(out, "Threads", &["PID", "TID", "Events", "Name"], thread_rows.collect(), limit)?;

    let title = if trace.window.closed.is_some() {
        "In progress when the capture ended"
    } else if trace.is_open_ended {
        "In progress where the trace ends: ranges, and calls of a second or more"
    } else {
        "Unfinished when their processes ended"
    };
    let (columns, rows) = stuck_threads(trace, overview, has_ranks, has_hosts);
    write_list(out, title, &columns, rows, limit)?;

    writeln!(out, "\nDiagnostics")?;
    for entry in &trace.diagnostics {
        let line = format!("{} [{}]", entry.text, entry.code);
        writeln!(out, " {:>9}  {:<7}  {}", duration(entry.time.0), entry.severity.name(), printable(&line))?;
    }
    Ok(())
}

/// The threads that had something open at the end. Those with ranges rank first, since the others are mostly idle
/// workers of some library.
fn stuck_threads(
    trace: &Trace,
    overview: &Overview,
    has_ranks: bool,
    has_hosts: bool,
) -> (Vec<&'static str>, Vec<(u64, Vec<Cell>)>) {
    let has_holders = overview.last_moments.0.values().any(|stuck| stuck.holder.is_some());
    let columns = [
        ("PID", true),
        ("TID", true),
        ("Rank", has_ranks),
        ("Host", has_hosts),
        ("Thread", true),
        ("Blocked in", true),
        ("For", true),
        ("Open ranges", true),
        ("Holder", has_holders),
    ];
    let row = |(&id, stuck): (&ThreadId, &OpenAtTheEnd)| {
        let (thread, name) = (trace.thread(id), trace.names.get(overview.thread_names.get(trace, id)));
        let image = trace.image(thread.image);
        let end = image.end.unwrap_or(trace.duration).min(trace.duration);
        let since = |start| {
            let began_earlier = trace.window.opened_by.is_some() && start == Nanos(0);
            format!("{}{}", if began_earlier { "over " } else { "" }, duration(end.since(start) as i64))
        };
        let (call, length) =
            stuck.call.map_or(("", String::new()), |(start, call)| (trace.names.get(call), since(start)));
        let left_out = (stuck.ranges_left_out > 0)
            .then(|| format!("({} more)", stuck.ranges_left_out.separate_with_commas()));
        let ranges = stuck
            .ranges
            .iter()
            .map(|range| format!("{} ({})", trace.names.get(range.name), since(range.start)));
        let ranges = left_out.into_iter().chain(ranges).collect::<Vec<_>>().join(" > ");
        let [pid, tid, rank, holder] = [Some(image.pid), Some(thread.tid), image.rank, stuck.holder]
            .map(|id| id.map_or(String::new(), |id| id.to_string()));
        let cells = [pid, tid, rank, image.host.clone(), name.into(), call.into(), length, ranges, holder];
        let shown = cells.into_iter().zip(columns).filter(|(_, (_, is_shown))| *is_shown);
        (stuck.ranges.len() as u64, shown.map(|(text, _)| Cell::Text(text)).collect())
    };
    let shown = columns.iter().filter(|(_, is_shown)| *is_shown).map(|(title, _)| *title);
    (shown.collect(), overview.last_moments.0.iter().map(row).collect())
}

fn facts(
    path: &Path,
    trace: &Trace,
    overview: &Overview,
    processes: &[Process],
) -> Vec<(&'static str, String)> {
    let session = &trace.session;
    let mut facts =
        vec![("Trace", format!("{}, {}", path.display(), ByteSize(trace.file_bytes()).display().si()))];
    facts.extend(trace.flaws().into_iter().map(|flaw| ("Warning", flaw)));
    if let Some(start) = trace.start_time() {
        let (start, host, version) = (start.strftime("%F %T UTC"), &session.host, &session.cutrace_version);
        let how = match &trace.exported_by {
            _ if trace.alignment().is_some() => format!(" on {}", counted(trace.hosts().len(), "host")),
            Some(exporter) => format!(
                "{}, and exported by {exporter}",
                if host.is_empty() { String::new() } else { format!(" on {host}") }
            ),
            None => format!(" on {host} ({}), by cutrace {version}", session.architecture),
        };
        facts.push(("Recorded", format!("{start}{how}")));
    }
    facts.extend(trace.alignment().map(|alignment| ("Merged", alignment.into())));
    facts.extend(trace.images.first().map(|image| ("Command", shell_words::join(&image.command))));
    facts.extend(trace.wait_status.map(|status| ("Ended", ExitStatus::from_raw(status).to_string())));
    facts.extend(trace.window.opened_by.clone().map(|cause| ("Opened by", cause)));
    facts.extend(trace.window.closed.clone().map(|(_, cause)| ("Closed by", cause)));
    facts.push(("Duration", duration(trace.duration.since(trace.start) as i64)));
    facts.push(("Processes", processes.len().separate_with_commas()));
    facts.push((
        "Threads",
        processes.iter().map(|process| process.threads.len()).sum::<usize>().separate_with_commas(),
    ));
    for (label, source) in [
        ("CUDA", Source::Cuda),
        ("Vulkan", Source::Vulkan),
        ("GPU work", Source::Gpu),
        ("NVTX", Source::Nvtx),
        ("OS runtime", Source::Osrt),
    ] {
        let count = overview.by_source.get(&source).copied().unwrap_or_default();
        let switches = if source == Source::Gpu { &[Source::Cuda, Source::Vulkan][..] } else { &[source] };
        let is_on = switches.iter().any(|&switch| session.records(switch));
        if source == Source::Vulkan && !is_on && count.events == 0 {
            continue;
        }
        facts.push((
            label,
            match (count.events, count.unfinished) {
                (0, _) if !is_on => "switched off".into(),
                (operations, _) if source == Source::Gpu => counted(operations, "operation"),
                (events, unfinished) => {
                    let partial = [(unfinished, "unfinished"), (count.cut, "cut")]
                        .into_iter()
                        .filter(|part| part.0 > 0);
                    let parts =
                        partial.map(|(count, word)| format!(", {} {word}", count.separate_with_commas()));
                    counted(events, "event") + &parts.collect::<String>()
                }
            },
        ));
        // Launches are those of CUDA.
        if source == Source::Gpu && (session.records(Source::Cuda) || !session.records(Source::Vulkan)) {
            facts.push(("Launches", overview.launches.describe()));
        }
    }
    let others = [
        ("Libraries", Source::Library, "call"),
        ("Scheduling", Source::Sched, "interval"),
        ("Samples", Source::Sample, "stack"),
        ("Backtraces", Source::Backtrace, "stack"),
        ("Python", Source::Python, "stack"),
        ("Metrics", Source::Metric, "reading"),
    ];
    facts.extend(others.into_iter().filter_map(|(label, source, noun)| {
        Some((label, counted(overview.by_source.get(&source)?.events, noun)))
    }));
    facts.push((
        "Lost",
        match (trace.lost.is_empty(), trace.caveats().is_empty()) {
            (false, _) => describe_losses(&trace.lost),
            (true, true) => "nothing".into(),
            (true, false) => "an unknown number of events; see the warnings and errors here".into(),
        },
    ));
    if overview.ring_waits > 0 {
        let (time, waits) = (duration(overview.ring_wait_nanos as i64), counted(overview.ring_waits, "wait"));
        facts.push(("Held up", format!("{time} in {waits} for the collector")));
    }
    facts
}

/// Writes a table of at most `limit` rows. Each row comes with its rank, and the highest are kept.
fn write_list(
    out: &mut dyn Write,
    title: &str,
    columns: &[&'static str],
    mut rows: Vec<(u64, Vec<Cell>)>,
    limit: usize,
) -> io::Result<()> {
    match rows.len() {
        0 => return Ok(()),
        count if count <= limit => writeln!(out, "\n{title}")?,
        count => {
            writeln!(
                out,
                "\n{title}: the top {limit} of {} (--all lists all)",
                count.separate_with_commas()
            )?;
            rows.sort_by_key(|row| std::cmp::Reverse(row.0));
        }
    }
    let rows = rows.into_iter().take(limit).map(|row| row.1).collect();
    terminal::layout().write(&Table::new(&columns.join(","), rows), out)
}
