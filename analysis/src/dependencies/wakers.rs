//! Follows a wait to the thread that ended it, and on through that thread's own waits.

use hashbrown::HashMap;

use crate::cause::{Cause, SubjectKind};
use crate::timeline::{Call, TimeSlice, Timeline};
use cutrace_model::Nanos;
use cutrace_model::{NameId, OsClass, ThreadId};

/// How many waits in a row are followed. A DataLoader's batch passes a feeder thread and a pinning thread on its way.
const DEEPEST: u32 = 5;
const MOST_LOOKED_AT: usize = 64;
/// How soon after a call that wakes it a thread runs: if a local writer is certain, and if only the time links them.
const SOON_AFTER_A_WRITE: u64 = 20_000_000;
const SOON: u64 = 1_000_000;
/// How soon a spinning thread sees a change.
const SPIN_LATENCY: u64 = 200_000;
const LONG_ENOUGH_TO_SPIN_ON: u64 = 500_000;

pub struct Wakers<'a> {
    timeline: &'a Timeline<'a>,
    /// The calls that may have woken a thread, by their starts.
    wakes: Vec<(ThreadId, &'a Call)>,
    /// When which thread signalled each lock, condition or futex, by process and address.
    by_object: HashMap<(u32, u64), Vec<(Nanos, ThreadId)>>,
    by_tid: HashMap<u32, Vec<ThreadId>>,
    /// The ends and starts of the long calls and ranges of threads that launch nothing, in order.
    long_spans: Vec<(Nanos, Nanos, ThreadId)>,
}

impl<'a> Wakers<'a> {
    pub fn new(timeline: &'a Timeline<'a>) -> Self {
        let mut wakers = Self {
            timeline,
            wakes: Vec::new(),
            by_object: HashMap::new(),
            by_tid: HashMap::new(),
            long_spans: Vec::new(),
        };
        for (thread, track) in timeline.threads() {
            wakers.wakes.extend(track.calls.iter().filter(|call| call.is_waking).map(|call| (thread, call)));
            wakers.by_tid.entry(timeline.trace.thread(thread).tid).or_default().push(thread);
            let spans = track
                .calls
                .iter()
                .map(|call| (call.end, call.start, thread))
                .chain(track.ranges.iter().map(|range| (range.end, range.start, thread)));
            wakers.long_spans.extend(spans.filter(|(end, start, _)| {
                track.launches == 0 && end.since(*start) >= LONG_ENOUGH_TO_SPIN_ON
            }));
        }
        wakers.wakes.sort_unstable_by_key(|(_, call)| call.start);
        wakers.long_spans.sort_unstable();
        for &(thread, call) in wakers.wakes.iter().filter(|(_, call)| call.object != 0) {
            wakers
                .by_object
                .entry((timeline.process_of(thread), call.object))
                .or_default()
                .push((call.start, thread));
        }
        wakers
    }

    fn share_a_host(&self, one: ThreadId, other: ThreadId) -> bool {
        self.timeline.trace.process_of(one).host == self.timeline.trace.process_of(other).host
    }

    /// The thread that the call waited for, and until when.
    pub fn waker(&self, waiter: ThreadId, call: &Call) -> Option<(ThreadId, Nanos)> {
        let timeline = self.timeline;
        if call.is_unfinished_epoll() {
            return None;
        }
        if call.awaited != 0 {
            let had_begun = |thread: &&ThreadId| {
                timeline.trace.process_of(**thread).start <= call.end && self.share_a_host(waiter, **thread)
            };
            return self
                .by_tid
                .get(&call.awaited)?
                .iter()
                .filter(had_begun)
                .max_by_key(|&&thread| timeline.trace.process_of(thread).start)
                .map(|&thread| (thread, call.end));
        }
        let process = timeline.process_of(waiter);
        if let Some(wakes) = self.by_object.get(&(process, call.object)) {
            let (before, after) = wakes.split_at(wakes.partition_point(|wake| wake.0 <= call.end));
            // A wait that has timed out is for whoever comes next.
            let wake = before.last().filter(|wake| wake.0 >= call.start).or(after.first());
            return wake.filter(|wake| wake.1 != waiter).map(|&(time, thread)| (thread, time));
        }
        let is_local =
            matches!(call.subject_kind, SubjectKind::Pipe | SubjectKind::Channel | SubjectKind::Anonymous);
        let soon = if is_local { SOON_AFTER_A_WRITE } else { SOON };
        let before = self.wakes[..self.wakes.partition_point(|wake| wake.1.start <= call.end)]
            .iter()
            .rev()
            .take(MOST_LOOKED_AT);
        let mut recent =
            before.take_while(|wake| wake.1.start >= call.start && call.end.since(wake.1.start) <= soon);
        recent
            .find(|&&(thread, wake)| {
                thread != waiter
                    && self.share_a_host(waiter, thread)
                    && can_wake(wake, call, timeline.process_of(thread) == process)
            })
            .map(|&(thread, wake)| (thread, wake.start))
    }

    /// Visits what those that `slice` waited for were doing meanwhile. Returns whether any is known.
    pub fn follow(&self, slice: &TimeSlice<'a>, visit: &mut dyn FnMut(TimeSlice<'a>)) -> bool {
        self.follow_from(slice, 0, visit)
    }

    fn follow_from(&self, slice: &TimeSlice<'a>, depth: u32, visit: &mut dyn FnMut(TimeSlice<'a>)) -> bool {
        let is_a_wait = matches!(slice.cause, Cause::Wait | Cause::Lock | Cause::Gil) && depth < DEEPEST;
        let Some((other, until)) = slice
            .thread
            .zip(slice.call)
            .filter(|_| is_a_wait)
            .and_then(|(thread, call)| self.waker(thread, call))
        else {
            return false;
        };
        self.walk_through(other, slice.start, slice.end.min(until), depth + 1, visit);
        true
    }

    fn walk_through(
        &self,
        thread: ThreadId,
        start: Nanos,
        end: Nanos,
        depth: u32,
        visit: &mut dyn FnMut(TimeSlice<'a>),
    ) {
        self.timeline.walk(thread, start, end, &mut |slice| {
            if !self.follow_from(&slice, depth, visit) {
                visit(TimeSlice {
                    cause: if self.awaits_events(&slice) { Cause::Requests } else { slice.cause },
                    ..slice
                });
            }
        });
    }

    /// An event loop that nobody in the trace has woken was waiting for the outside world.
    pub fn awaits_events(&self, slice: &TimeSlice) -> bool {
        let Some((thread, call)) = slice.thread.zip(slice.call).filter(|_| slice.cause == Cause::Wait) else {
            return false;
        };
        call.os_class == OsClass::Epoll
            && (call.was_answered || call.is_unfinished_epoll())
            && self.timeline.trace.process_of(thread).rank.is_none()
    }

    /// For a thread that spins or polls over this time: visits what another was doing, if its long call or range
    /// ended just before. `slack` is the time between two polls.
    pub fn follow_spin(
        &self,
        spinner: ThreadId,
        start: Nanos,
        end: Nanos,
        slack: u64,
        visit: &mut dyn FnMut(TimeSlice<'a>),
    ) {
        let before = self.long_spans[..self.long_spans.partition_point(|span| span.0 <= end)].iter().rev();
        let mut recent = before.take_while(|span| end.since(span.0) <= SPIN_LATENCY + slack);
        if let Some(&(until, _, other)) = recent.find(|span| {
            span.2 != spinner
                && self.share_a_host(spinner, span.2)
                && 2 * span.0.since(span.1.max(start)) >= end.since(start)
        }) {
            self.walk_through(other, start, until, 1, visit);
        }
    }
}

/// Whether `wake` could have ended `wait`, where no address of a lock or a condition links the two.
fn can_wake(wake: &Call, wait: &Call, is_same_process: bool) -> bool {
    // Another process has the same semaphore or futex at another address.
    let may_share_object = wait.object == 0 || !is_same_process;
    if wait.os_class == OsClass::ConditionWait {
        wake.os_class == OsClass::ConditionSignal && is_same_process && wait.object == 0
    } else if wait.os_class == OsClass::SemaphoreWait {
        wake.os_class == OsClass::SemaphorePost && may_share_object
    } else if wait.os_class == OsClass::Futex {
        wake.os_class == OsClass::Futex && may_share_object
    } else if wait.cause == Cause::Lock || matches!(wait.os_class, OsClass::Join | OsClass::Yield) {
        false
    } else if wait.subject_kind == SubjectKind::Pipe && wake.subject != NameId::EMPTY {
        wake.subject == wait.subject
    } else {
        wake.object == 0
            && !matches!(wake.os_class, OsClass::ConditionSignal | OsClass::SemaphorePost)
            && !matches!(
                wake.subject_kind,
                SubjectKind::File | SubjectKind::Terminal | SubjectKind::TerminalMaster
            )
    }
}
