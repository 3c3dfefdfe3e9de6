//! The tables about the run as a whole: processes, threads, the log and the export itself.

use std::collections::BTreeMap;

use anyhow::Result;

use super::ids::Ids;
use super::rows::{Destination, NULL, insert, insert_into};
use cutrace_model::{ImageId, Severity, ThreadId, ThreadNames, Trace};

const TARGET_TIME: i64 = 1;
const FROM_INJECTION: i64 = 1;
const FROM_DAEMON: i64 = 2;
const FROM_ANALYSIS: i64 = 3;

fn severity_id(severity: Severity) -> i64 {
    severity as i64 + 1
}

pub fn write(database: &dyn Destination, ids: &mut Ids, thread_names: &ThreadNames) -> Result<()> {
    write_processes(database, ids)?;
    write_threads(database, ids, thread_names)?;
    write_log(database, ids)?;
    write_session(database, ids.trace)
}

fn write_processes(database: &dyn Destination, ids: &Ids) -> Result<()> {
    let trace = ids.trace;
    // An exec keeps the ids, so the last image names a process and its main thread.
    let images = (0..).map(ImageId).zip(&trace.images);
    let processes: BTreeMap<i64, _> = images.map(|(id, image)| (ids.global_pid(id), image)).collect();
    let mut table = insert_into(database, "PROCESSES")?;
    for (global_pid, image) in &processes {
        insert!(table, global_pid, image.pid, image.name)?;
    }
    let mut table = insert_into(database, "CUTRACE_PROCESSES")?;
    for (global_pid, image) in &processes {
        insert!(
            table,
            global_pid,
            image.host,
            image.rank,
            image.parent_pid,
            shell_words::join(&image.command),
            image.end.map(|end| end.0),
            image.start.0
        )?;
    }
    Ok(())
}

fn write_threads(database: &dyn Destination, ids: &mut Ids, thread_names: &ThreadNames) -> Result<()> {
    let trace = ids.trace;
    let mut threads: Vec<ThreadId> = (0..trace.threads.len() as u32).map(ThreadId).collect();
    threads.sort_by_key(|&thread| trace.thread(thread).image);
    // An import gives the GPU's work a thread with the id 0.
    threads.retain(|&thread| trace.thread(thread).tid != 0);
    let threads: BTreeMap<i64, ThreadId> =
        threads.into_iter().map(|thread| (ids.global_tid(thread), thread)).collect();
    let mut table = insert_into(database, "ThreadNames")?;
    for (global_tid, thread) in threads {
        insert!(table, ids.name(thread_names.get(trace, thread)), trace.thread(thread).priority, global_tid)?;
    }
    Ok(())
}

/// Writes the log, and after it each caveat that the log does not already have.
fn write_log(database: &dyn Destination, ids: &Ids) -> Result<()> {
    let trace = ids.trace;
    let mut table = insert_into(database, "DIAGNOSTIC_EVENT")?;
    for entry in &trace.diagnostics {
        let source = if entry.image.is_some() { FROM_INJECTION } else { FROM_DAEMON };
        let global_pid = entry.image.map(|image| ids.global_pid(image));
        insert!(
            table,
            entry.time.0,
            TARGET_TIME,
            source,
            severity_id(entry.severity),
            entry.text,
            global_pid,
            entry.code,
            entry.explains
        )?;
    }
    for caveat in
        trace.caveats().iter().filter(|&caveat| trace.diagnostics.iter().all(|entry| entry.text != *caveat))
    {
        insert!(
            table,
            trace.duration.0,
            TARGET_TIME,
            FROM_ANALYSIS,
            severity_id(Severity::Warning),
            caveat,
            NULL,
            NULL,
            NULL
        )?;
    }
    Ok(())
}

fn write_session(database: &dyn Destination, trace: &Trace) -> Result<()> {
    if let Some(start) = trace.start_time() {
        let utc = start.strftime("%FT%T").to_string();
        let local = jiff::tz::TimeZone::system().to_datetime(start).strftime("%FT%T").to_string();
        insert!(
            insert_into(database, "TARGET_INFO_SESSION_START_TIME")?,
            trace.session.start_unix_nanos,
            utc,
            local,
            trace.system_clock_nanos as i64
        )?;
    }
    let mut table = insert_into(database, "META_DATA_EXPORT")?;
    let facts = [
        ("EXPORT_PRODUCT_NAME", Some("cutrace".into())),
        ("EXPORT_PRODUCT_VERSION", Some(env!("CARGO_PKG_VERSION").into())),
        ("CUTRACE_SOURCES", Some(trace.session.sources.join(","))),
        ("CUTRACE_WALL_CLOCK_ERROR_NS", trace.session.wall_clock_error_nanos.map(|nanos| nanos.to_string())),
        ("CUTRACE_START_NS", Some(trace.start.0.to_string())),
        ("CUTRACE_END_NS", Some(trace.duration.0.to_string())),
        ("CUTRACE_OPENED_BY", trace.window.opened_by.clone()),
        ("CUTRACE_CLOSED_BY", trace.window.closed.clone().map(|closed| closed.1)),
    ];
    facts.iter().filter(|fact| fact.1.is_some()).try_for_each(|(name, value)| insert!(table, name, value))
}
