//! The view `idle`.

use std::collections::BTreeMap;

use cutrace_model::{GpuId, Image, Nanos};

use super::columns::{Column, PROCESS, TIMES, integer, process, text, times};
use super::value::{Name, Value};
use crate::diagnosis::{Explainer, Ledger};
use crate::spelling::Spelling;
use crate::steps::Steps;
use crate::timeline::{TimeSlice, Timeline, Work, WorkName};

pub const COLUMNS: &[&[Column]] = &[
    &[text("name", "The cause, as in `analyze -f json`: host_code, launching, file and so on")],
    TIMES,
    &[
        integer("gpu", "The GPU that was idle"),
        text("range", "The range that the thread was in"),
        text("call", "The call that the thread was in"),
        text("subject", "That call's file or socket"),
        text("next", "The work that ended the gap"),
        integer("gap_start_ns", "The start of the whole gap, which may have several causes"),
        integer("gap_end_ns", "The end of the whole gap"),
    ],
    PROCESS,
];

type Visit<'v, E> = &'v mut dyn FnMut(&[Value]) -> Result<(), E>;

/// Collects the slices of one gap at a time.
struct Gaps<'a, 'v, E> {
    timeline: &'a Timeline<'a>,
    processes: &'a BTreeMap<u32, &'a Image>,
    gpu: GpuId,
    slices: Vec<TimeSlice<'a>>,
    next: Option<&'a Work>,
    visit: Visit<'v, E>,
    outcome: Result<(), E>,
}

impl<'a, E> Ledger<'a> for Gaps<'a, '_, E> {
    fn add(&mut self, slice: &TimeSlice<'a>, next: Option<&'a Work>) {
        if next.map(std::ptr::from_ref) != self.next.map(std::ptr::from_ref) {
            self.end_gap();
            self.next = next;
        }
        if slice.nanos() > 0 {
            self.slices.push(*slice);
        }
    }
}

impl<'a, E> Gaps<'a, '_, E> {
    fn end_gap(&mut self) {
        let identity =
            |slice: &TimeSlice| (slice.cause, slice.thread, slice.range, slice.call.map(|call| call.start));
        self.slices.sort_by_key(|slice| slice.start);
        self.slices.dedup_by(|later, earlier| {
            let goes_on = earlier.end == later.start && identity(earlier) == identity(later);
            earlier.end = if goes_on { later.end } else { earlier.end };
            goes_on
        });
        for slice in &self.slices {
            if self.outcome.is_ok() {
                let row = self.row(slice, (self.slices[0].start, self.slices[self.slices.len() - 1].end));
                self.outcome = (self.visit)(&row);
            }
        }
        self.slices.clear();
    }

    fn row(&self, slice: &TimeSlice, gap: (Nanos, Nanos)) -> Vec<Value<'a>> {
        let (trace, next) = (self.timeline.trace, self.next);
        let name_of = |work: &Work| match work.name {
            WorkName::Kernel(name) => Value::spelled(Spelling::Demangled, name),
            WorkName::CommandBuffer(name) => Value::spelled(Spelling::Mangled, name),
            WorkName::Other(name) => name.into(),
        };
        let own = [
            self.gpu.0.into(),
            slice.range.map(|range| Value::spelled(Spelling::Stem, range)).into(),
            slice.call.map(|call| Value::spelled(Spelling::Unversioned, call.name)).into(),
            slice.call.map_or(Value::Null, |call| Value::unless_empty(call.subject)),
            next.map(name_of).into(),
            gap.0.into(),
            gap.1.into(),
        ];
        // Where no thread is to blame, the process is that of the next work.
        let process = match slice.thread {
            Some(thread) => process(Some(trace.process_of(thread)), trace.thread(thread).tid),
            None => process(next.and_then(|work| self.processes.get(&work.process).copied()), 0),
        };
        let times = times(slice.start, Some(slice.end), Some(slice.nanos()));
        [&[Value::Name(Name::Cause(slice.cause))][..], &times, &own, &process].concat()
    }
}

pub fn visit_all<E>(timeline: &Timeline, steps: Option<&Steps>, visit: Visit<E>) -> Result<(), E> {
    let (explainer, processes) = (Explainer::new(timeline, steps), &timeline.trace.processes());
    for (&gpu, gpu_track) in &timeline.gpu_tracks {
        let mut gaps =
            Gaps { timeline, processes, gpu, slices: Vec::new(), next: None, visit, outcome: Ok(()) };
        explainer.explain_gpu(gpu_track, timeline.start, timeline.end, &mut gaps);
        gaps.end_gap();
        gaps.outcome?;
    }
    Ok(())
}
