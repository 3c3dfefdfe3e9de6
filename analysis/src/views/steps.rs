//! The view `steps`.

use cutrace_model::Trace;

use super::columns::{Column, PROCESS, TIMES, integer, process, text, times};
use super::value::Value;
use crate::steps::{Marker, Steps};

pub const COLUMNS: &[&[Column]] = &[
    &[text("name", "The range or kernel that marks it, or `frame`")],
    TIMES,
    &[
        integer("number", "Its place among its process's steps, from 0"),
        integer("is_slow", "1 if it took over 1.5 times the median, or else 0"),
        integer("issue_start_ns", "When the host began to issue it, which may be long before it ran"),
        integer("issue_end_ns", "When the host had issued it"),
    ],
    PROCESS,
];

pub fn visit_all<E>(
    trace: &Trace,
    steps: &Steps,
    visit: &mut dyn FnMut(&[Value]) -> Result<(), E>,
) -> Result<(), E> {
    let name: &str = match &steps.marker {
        Marker::Range(name) | Marker::RangeCycle(name) | Marker::RangeEnd(name) | Marker::WorkCycle(name) => {
            name
        }
        Marker::Frames => "frame",
    };
    let processes = trace.processes();
    for (number, step) in steps.by_process().flat_map(|own| (0u64..).zip(own)) {
        let own = [
            number.into(),
            u64::from(steps.is_slow(step)).into(),
            step.issued.0.into(),
            step.issued.1.into(),
        ];
        let tid = step.thread.map_or(0, |thread| trace.thread(thread).tid);
        let (times, process) = (
            times(step.start, Some(step.end), Some(step.nanos())),
            process(processes.get(&step.process).copied(), tid),
        );
        visit(&[&[name.into()][..], &times, &own, &process].concat())?;
    }
    Ok(())
}
