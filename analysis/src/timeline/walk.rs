//! Says what a thread was doing at every moment of a time.

use cutrace_model::{NameId, Nanos, ThreadId};

use super::{Call, Span, ThreadTrack, Timeline};
use crate::cause::Cause;
use crate::finger::Finger;

/// A stretch of one thread's time.
#[derive(Clone, Copy)]
pub struct TimeSlice<'a> {
    pub start: Nanos,
    pub end: Nanos,
    pub cause: Cause,
    pub thread: Option<ThreadId>,
    pub call: Option<&'a Call>,
    /// The range to which host code is charged, or the innermost around a call.
    pub range: Option<NameId>,
    pub innermost: Option<NameId>,
}

impl TimeSlice<'_> {
    pub fn nanos(&self) -> u64 {
        self.end.since(self.start)
    }
}

impl Timeline<'_> {
    /// Visits slices that fill the time exactly, in order. Time before a thread started is charged to the thread that
    /// created it.
    pub fn walk<'s>(
        &'s self,
        mut thread: ThreadId,
        start: Nanos,
        mut end: Nanos,
        visit: &mut dyn FnMut(TimeSlice<'s>),
    ) {
        let mut descendants = Vec::new();
        while let Some((made, creator)) =
            self.thread_track(thread).creation.filter(|creation| creation.0 > start)
        {
            descendants.push((thread, made, end));
            (thread, end) = (creator, end.min(made));
        }
        self.walk_own(thread, start, end, visit);
        for (thread, start, end) in descendants.into_iter().rev().filter(|(_, start, end)| start < end) {
            self.walk_own(thread, start, end, visit);
        }
    }

    /// The tracer's overhead comes before a call, and a call before the host code between calls.
    fn walk_own<'s>(
        &'s self,
        thread: ThreadId,
        start: Nanos,
        end: Nanos,
        visit: &mut dyn FnMut(TimeSlice<'s>),
    ) {
        let track = self.thread_track(thread);
        let mut add = |start, end, cause, call, [range, innermost]: [Option<&Span>; 2]| {
            let [range, innermost] = [range, innermost].map(|span| span.map(|span| span.name));
            let whole = TimeSlice { start, end, cause, thread: Some(thread), call, range, innermost };
            // A module may be compiled while it is loaded.
            split_at_one_offs(&track.loads, Cause::Loading, whole, &mut |slice| {
                split_at_one_offs(&track.compilations, Cause::Compiling, slice, &mut |slice| {
                    split_at_pauses(track, slice, visit)
                })
            });
        };
        let times = |span: &Span| (span.start, span.end);
        split(&track.overheads, &track.fingers.overheads, times, start, end, &mut |start, end, overhead| {
            if overhead.is_some() {
                return add(start, end, Cause::Tracer, None, [None; 2]);
            }
            split(
                &track.calls,
                &track.fingers.calls,
                |call| (call.start, call.end),
                start,
                end,
                &mut |start, end, call| {
                    if let Some(call) = call {
                        return add(
                            start,
                            end,
                            call.cause,
                            Some(call),
                            [track.nesting.innermost_at(start); 2],
                        );
                    }
                    split(
                        &track.nesting.innermost,
                        &track.fingers.innermost,
                        times,
                        start,
                        end,
                        &mut |start, end, innermost| {
                            add(
                                start,
                                end,
                                Cause::HostCode,
                                None,
                                [track.nesting.owner_at(start, innermost), innermost],
                            );
                        },
                    );
                },
            );
        });
    }
}

/// Gives `cause` to the parts of `whole` that lie in `times`, unless they are the tracer's.
#[inline]
fn split_at_one_offs<'s>(
    times: &[(Nanos, Nanos)],
    cause: Cause,
    whole: TimeSlice<'s>,
    visit: &mut impl FnMut(TimeSlice<'s>),
) {
    if times.is_empty() || whole.cause == Cause::Tracer {
        return visit(whole);
    }
    split(times, &Finger::default(), |&time| time, whole.start, whole.end, &mut |start, end, time| {
        visit(TimeSlice { start, end, cause: time.map_or(whole.cause, |_| cause), ..whole })
    });
}

/// Gives the time that the thread spent off its CPU a cause of its own, unless `whole` already explains it.
fn split_at_pauses<'s>(track: &ThreadTrack, whole: TimeSlice<'s>, visit: &mut dyn FnMut(TimeSlice<'s>)) {
    use Cause::*;
    // A call explains why its thread is blocked, and a wait also why it yields.
    if matches!(whole.cause, Wait | Lock | Gil | Sleep | Socket | Requests | Presenting | Library | Tracer) {
        return visit(whole);
    }
    let mut from = whole.start;
    split(
        &track.cpu.pauses,
        &track.fingers.pauses,
        |pause| (pause.start, pause.end),
        whole.start,
        whole.end,
        &mut |start, end, pause| {
            if let Some(pause) = pause.filter(|pause| pause.cause == Preempted || whole.call.is_none()) {
                if from < start {
                    visit(TimeSlice { start: from, end: start, ..whole });
                }
                visit(TimeSlice { start, end, cause: pause.cause, ..whole });
                from = end;
            }
        },
    );
    if from < whole.end {
        visit(TimeSlice { start: from, ..whole });
    }
}

/// Cuts the time at the edges of `items`, which are in order and apart.
#[inline(always)]
fn split<'a, T>(
    items: &'a [T],
    finger: &Finger,
    times: impl Fn(&T) -> (Nanos, Nanos),
    mut start: Nanos,
    end: Nanos,
    visit: &mut impl FnMut(Nanos, Nanos, Option<&'a T>),
) {
    let first = finger.find(items, |item| times(item).1 <= start);
    let mut items = items[first..].iter().peekable();
    // There is one call of `visit`, so that nested splits compile into nested loops.
    while start < end {
        let (until, item) = match items.next_if(|item| times(item).0 <= start) {
            Some(item) => (times(item).1.min(end), Some(item)),
            None => (items.peek().map_or(end, |next| times(next).0.min(end)), None),
        };
        if until > start {
            visit(std::mem::replace(&mut start, until), until, item);
        }
    }
}
