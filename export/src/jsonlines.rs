//! One JSON object a line, for scripts. docs/exports.md lists the fields.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::json;

use super::fields::{self, Fields, Value};
use cutrace_analysis::queues::QueueNames;
use cutrace_analysis::texts::TextCache;
use cutrace_model::{Detail, Selection, Style, ThreadId, ThreadNames, Trace};
use cutrace_text::escaped_json;

#[derive(Serialize)]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: &'static str,
    name: &'a str,
    start_ns: i64,
    end_ns: Option<i64>,
    host: &'a str,
    rank: Option<u32>,
    pid: u32,
    tid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    depth: Option<u32>,
    #[serde(flatten, serialize_with = "as_map")]
    fields: &'a [(&'static str, Value<'a>)],
}

fn as_map<S: Serializer>(fields: &&[(&'static str, Value)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(fields.iter().copied())
}

fn line(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    writeln!(out, "{}", escaped_json(value))
}

pub fn write(trace: &Trace, out: &mut dyn Write) -> io::Result<()> {
    let unix = trace.start_time().map(|_| trace.session.start_unix_nanos);
    line(
        out,
        &json!({"type": "trace", "start_ns": trace.start.0, "end_ns": trace.duration.0, "unix_ns_at_zero": unix, "lost": trace.lost}),
    )?;
    for image in trace.processes().into_values() {
        let (name, host, command) = (&image.name, &image.host, &image.command);
        line(
            out,
            &json!({"type": "process", "name": name, "host": host, "rank": image.rank, "pid": image.pid, "command": command}),
        )?;
    }
    for id in trace.gpus.ids() {
        let gpu = trace.gpus.get(id);
        line(out, &json!({"type": "gpu", "gpu": id.0, "name": gpu.shown_name(), "uuid": gpu.uuid}))?;
    }
    let mut fields = Fields::new(trace);
    let mut thread_names = ThreadNames::default();
    let mut queue_names = QueueNames::default();
    let mut spelled = TextCache::default();
    trace.try_read_ahead(&Selection::default(), |event| {
        thread_names.observe(trace, event);
        queue_names.observe(trace, event);
        let Some((kind, name)) = fields::identify(trace, event) else { return Ok(()) };
        let image = trace.process_of(event.thread);
        // The device's events are on a thread of ours, which says nothing to the user.
        let thread = match event.gpu_work() {
            Some(work) => work.launch.map(|launch| launch.thread),
            None => (!event.is_of_machine() && !event.is_of_process()).then_some(event.thread),
        };
        line(
            out,
            &Line {
                kind,
                name: spelled.get(name, || name.text(trace)),
                start_ns: event.start.0,
                end_ns: event.end.map(|end| end.0),
                host: &image.host,
                rank: image.rank,
                pid: image.pid,
                tid: thread.map(|thread| trace.thread(thread).tid).filter(|&tid| tid != 0),
                depth: if let Detail::Range(_, Style::PushPop { depth }) = event.detail {
                    Some(depth)
                } else {
                    None
                },
                fields: fields.of(event),
            },
        )
    })?;
    for (id, thread) in (0..).map(ThreadId).zip(&trace.threads).filter(|(_, thread)| thread.tid != 0) {
        let (image, name) = (trace.process_of(id), trace.names.get(thread_names.get(trace, id)));
        line(
            out,
            &json!({"type": "thread", "name": name, "host": image.host, "pid": image.pid, "tid": thread.tid}),
        )?;
    }
    let processes = trace.processes();
    for (process, queue, name) in queue_names.iter() {
        let (image, name) = (processes[&process], trace.names.text(name));
        line(
            out,
            &json!({"type": "queue", "name": name, "host": image.host, "pid": image.pid, "queue": queue}),
        )?;
    }
    for entry in &trace.diagnostics {
        let (severity, code, text) = (entry.severity, &entry.code, &entry.text);
        line(
            out,
            &json!({"type": "diagnostic", "start_ns": entry.time.0, "severity": severity, "code": code, "text": text}),
        )?;
    }
    trace.caveats().iter().try_for_each(|text| line(out, &json!({"type": "warning", "text": text})))
}
