//! A file holds a little more than its capture window. This trims events to the window.

use crate::{Cut, Detail, Event, Launch, Metadata, NameId, Nanos};

/// `None` if the event lies outside.
#[inline]
pub fn clip(metadata: &Metadata, event: &Event) -> Option<Event> {
    let (start, end) = (metadata.window.start(), metadata.window.end());
    if event.is_timeless() {
        return Some(Event { start: event.start.max(start).min(end), ..*event });
    }
    let process_end = || metadata.process_of(event.thread).end.unwrap_or(Nanos(i64::MAX));
    let last_seen =
        event.end.unwrap_or_else(|| if event.was_open_at_the_end { process_end() } else { event.start });
    let overlaps = event.start <= end && last_seen >= start;
    if let Detail::GpuWork(mut work) = event.detail {
        // Work is timed whole, even where it runs on after the window in which it was launched.
        let is_inside = overlaps || work.launch.is_some_and(|launch| (start..=end).contains(&launch.start));
        work.launch = work
            .launch
            .filter(|launch| launch.end >= start)
            .map(|launch| Launch { start: launch.start.max(start), ..launch });
        return is_inside.then_some(Event { detail: Detail::GpuWork(work), ..*event });
    }
    if !overlaps {
        return None;
    }
    if let Detail::Scheduled { .. } | Detail::PythonStack { call: NameId::EMPTY, .. } = event.detail {
        // It is the same state, however little of it is seen.
        return Some(Event { start: event.start.max(start), end: Some(last_seen.min(end)), ..*event });
    }
    let cut = Cut { at_start: event.start < start, at_end: last_seen > end };
    // A call that had not returned has no result, so it gets no end either.
    let has_end = event.end.is_some() || cut.at_end && matches!(event.detail, Detail::Range(..));
    Some(Event {
        start: event.start.max(start),
        end: has_end.then_some(last_seen.min(end)),
        was_open_at_the_end: event.was_open_at_the_end || cut.at_end,
        cut,
        ..*event
    })
}
