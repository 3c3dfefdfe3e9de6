//! The tables about the run as a whole: processes, threads, the log and the export itself.

use std::collections::BTreeMap;

use rusqlite::{Connection, Result};

use super::ids::Ids;
use super::{NULL, insert, insert_into};
use crate::model::{ImageId, Severity, ThreadId, ThreadNames};

const TARGET_TIME: i64 = 1;
const FROM_INJECTION: i64 = 1;
const FROM_DAEMON: i64 = 2;
const FROM_ANALYSIS: i64 = 3;

fn severity_id(severity: Severity) -> i64 {
    severity as i64 + 1
}

pub fn write(database: &Connection, ids: &mut Ids, thread_names: &ThreadNames) -> Result<()> {
    let trace = ids.trace;

    // An exec keeps the ids, so the last image names a process and its main thread.
    let images = (0..).map(ImageId).zip(&trace.images);
    let processes: BTreeMap<i64, _> = images.map(|(id, image)| (ids.global_pid(id), image)).collect();
    let mut table = insert_into(database, "PROCESSES")?;
    processes.iter().try_for_each(|(global_pid, image)| insert!(table, global_pid, image.pid, image.name))?;
    let mut table = insert_into(database, "CUTRACE_PROCESSES")?;
    processes
        .iter()
        .try_for_each(|(global_pid, image)| insert!(table, global_pid, trace.session.host, image.rank))?;

    let mut threads: Vec<ThreadId> = (0..trace.threads.len() as u32).map(ThreadId).collect();
    threads.sort_by_key(|&thread| trace.thread(thread).image);
    let threads: BTreeMap<i64, ThreadId> =
        threads.into_iter().map(|thread| (ids.global_tid(thread), thread)).collect();
    let mut table = insert_into(database, "ThreadNames")?;
    threads.into_iter().try_for_each(|(global_tid, thread)| {
        insert!(table, ids.name(thread_names.get(trace, thread)), NULL, global_tid)
    })?;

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
            global_pid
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
            NULL
        )?;
    }

    if let Some(start) = trace.start_time() {
        let (utc, local) = (start, jiff::tz::TimeZone::system().to_datetime(start));
        let [utc, local] = [utc.strftime("%FT%T").to_string(), local.strftime("%FT%T").to_string()];
        insert!(
            insert_into(database, "TARGET_INFO_SESSION_START_TIME")?,
            trace.session.start_unix_nanos,
            utc,
            local,
            trace.system_clock_nanos() as i64
        )?;
    }
    let mut table = insert_into(database, "META_DATA_EXPORT")?;
    insert!(table, "EXPORT_PRODUCT_NAME", "cutrace")?;
    insert!(table, "EXPORT_PRODUCT_VERSION", env!("CARGO_PKG_VERSION"))
}
