//! Which time a timeline covers.

use crate::clock::Nanos;
use crate::model::{Filter, Trace};

const BINS: u64 = 1 << 16;

/// A range's time lasts until the GPU work that was launched in it has ended.
pub fn chosen(trace: &Trace, filter: Option<&Filter>) -> (Nanos, Nanos) {
    let (start, mut end) = filter.map_or((trace.start, trace.duration), Filter::hull);
    if let Some(filter) = filter.filter(|filter| filter.has_ranges()) {
        trace.for_each_event(|event| {
            if event.gpu_work().is_some() && filter.passes(trace, event) {
                end = end.max(event.end.unwrap_or(end).min(filter.end));
            }
        });
    }
    let start = start.max(trace.start);
    (start, end.min(trace.duration).max(start))
}

/// The time by which more than `most_works` operations have started, or else `end`.
pub fn end_for(
    trace: &Trace,
    filter: Option<&Filter>,
    (start, end): (Nanos, Nanos),
    most_works: u64,
) -> Nanos {
    let (width, mut counts) = (end.since(start) / BINS + 1, vec![0u64; BINS as usize]);
    trace.for_each_event(|event| {
        if let Some(work) = event.gpu_work().filter(|_| (start..=end).contains(&event.start)) {
            counts[(event.start.since(start) / width) as usize] +=
                u64::from(filter.is_none_or(|filter| filter.has_gpu(work.gpu)));
        }
    });
    let mut total = 0;
    let full = counts.iter().position(|count| {
        total += count;
        total > most_works
    });
    full.map_or(end, |bin| {
        Nanos(start.0.saturating_add_unsigned(width.saturating_mul(bin as u64 + 1))).min(end)
    })
}
