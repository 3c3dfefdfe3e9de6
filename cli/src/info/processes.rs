//! The processes of a trace, with their threads and how many events each has.

use std::collections::BTreeMap;

use cutrace_analysis::overview::Overview;
use cutrace_model::{Image, ThreadId, Trace};

/// A process, under the last program that it ran.
pub struct Process<'a> {
    pub image: &'a Image,
    pub events: u64,
    /// Each tid's name and number of events.
    pub threads: BTreeMap<u32, (&'a str, u64)>,
}

pub fn processes<'a>(trace: &'a Trace, overview: &Overview) -> Vec<Process<'a>> {
    let new = |image: &'a Image| (image.process, Process { image, events: 0, threads: BTreeMap::new() });
    let mut processes: BTreeMap<u32, Process> = trace.images.iter().map(new).collect();
    for ((id, thread), &events) in (0..).map(ThreadId).zip(&trace.threads).zip(&overview.events_by_thread) {
        let image = trace.image(thread.image);
        if let Some(process) = processes.get_mut(&image.process) {
            process.events += events;
            // An import gives the GPU's work a thread with the id 0.
            if thread.tid == 0 {
                continue;
            }
            let (name, count) = process.threads.entry(thread.tid).or_default();
            if name.is_empty() || std::ptr::eq(image, process.image) {
                *name = trace.names.get(overview.thread_names.get(trace, id));
            }
            *count += events;
        }
    }
    processes.into_values().collect()
}
