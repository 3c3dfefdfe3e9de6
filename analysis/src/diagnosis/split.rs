//! A run's time by what its GPUs did, or why they did nothing. With no GPU, it is by what the leading threads did.

use std::collections::BTreeMap;

use cutrace_model::Nanos;

use super::blame::{Reason, Shares, reason_of};
use super::facts::{busy_parts, threads_to_explain};
use super::idle::{Explainer, Gap, Ledger};
use super::words::cut_to_size;
use crate::cause::Cause;
use crate::spelling::Spelling;
use crate::steps::{Step, Steps};
use crate::timeline::{TimeSlice, Timeline, Work};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    Compute,
    Communication,
    Copies,
    /// A cause, and for host code its range, with all layers as one.
    Idle(Cause, Option<String>),
}

impl<'a> Ledger<'a> for Shares<Reason> {
    fn add(&mut self, slice: &TimeSlice<'a>, _: Option<&'a Work>) {
        Shares::add(self, Some(reason_of(slice)), slice.nanos());
    }
}

/// The mean of the GPUs, or of the threads. With steps it is for one of them, with the time until the next.
pub fn split(timeline: &Timeline, steps: Option<&Steps>) -> BTreeMap<Use, f64> {
    let (explainer, mut all, mut subjects) =
        (Explainer::new(timeline, steps), BTreeMap::<Use, f64>::new(), 0.0);
    // A process with no steps of its own is measured by those of the first.
    let window = |process, whole: (Nanos, Nanos)| {
        let own = steps.and_then(|steps| {
            steps.by_process().find(|own| own[0].process == process).or(steps.by_process().next())
        });
        let hull = |own: &[Step]| (own[0].start, own[own.len() - 1].end);
        own.map_or((whole, 1), |own| (hull(own), own.len()))
    };
    let mut add = |busy: &[(Use, u64)], idle: Shares<Reason>, count: usize| {
        let idle = idle.0.into_iter().map(|((cause, range), nanos)| {
            (
                Use::Idle(cause, range.map(|range| cut_to_size(Spelling::Layers.of(timeline.trace, range)))),
                nanos,
            )
        });
        for (part, nanos) in busy.iter().cloned().chain(idle) {
            *all.entry(part).or_default() += nanos as f64 / count as f64;
        }
        subjects += 1.0;
    };
    for gpu_track in timeline.gpu_tracks.values() {
        let ((start, end), count) = window(gpu_track.works[0].process, (timeline.start, timeline.end));
        let [compute, communication, copies] = busy_parts(gpu_track, start, end);
        let mut idle = Shares::default();
        explainer.explain_gpu(gpu_track, start, end, &mut idle);
        add(
            &[(Use::Compute, compute), (Use::Communication, communication), (Use::Copies, copies)],
            idle,
            count,
        );
    }
    if timeline.gpu_tracks.is_empty() {
        for (thread, start, end) in threads_to_explain(timeline, steps) {
            let (((start, end), count), mut spent) =
                (window(timeline.process_of(thread), (start, end)), Shares::default());
            explainer.explain_thread(thread, start, end, Gap::Long, None, &mut spent);
            add(&[], spent, count);
        }
    }
    all.into_iter().filter(|part| part.1 > 0.0).map(|(part, nanos)| (part, nanos / subjects)).collect()
}
