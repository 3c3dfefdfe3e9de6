//! What both ways of finding steps go by.

use cutrace_model::{Nanos, OsClass, ThreadId};
use hashbrown::HashMap;

use crate::cause::Cause;
use crate::timeline::Timeline;

/// What repeats less often is no step.
pub const FEWEST: usize = 4;
/// With fewer, what repeats is more likely an epoch than a step.
pub const PLENTY: usize = 8;

/// Ranks a candidate for the step, the lowest best: the outermost that repeats plenty of times, or else whatever
/// repeats most.
pub fn rank_by_count(count: usize) -> (bool, isize) {
    if count >= PLENTY { (false, count as isize) } else { (true, -(count as isize)) }
}

/// Whether the thread is a server's. The time between a server's steps belongs to none of them.
pub fn serves_requests(timeline: &Timeline, thread: ThreadId) -> bool {
    let waits = timeline.thread_track(thread).calls.iter();
    waits
        .filter(|call| {
            call.cause == Cause::Requests
                || call.is_poll && call.cause == Cause::Wait && call.os_class == OsClass::Epoll
        })
        .nth(FEWEST - 1)
        .is_some()
}

/// A piece of GPU work, and the call that asked for it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Submission {
    pub time: Nanos,
    pub thread: ThreadId,
    pub start: Nanos,
    pub end: Nanos,
}

/// The launched work of each process, in the order of its calls.
pub fn submissions(timeline: &Timeline) -> HashMap<u32, Vec<Submission>> {
    let mut all: HashMap<u32, Vec<_>> = HashMap::new();
    for work in timeline.gpu_tracks.values().flat_map(|gpu_track| &gpu_track.works) {
        all.entry(work.process).or_default().extend(work.launch.map(|launch| Submission {
            time: launch.start,
            thread: launch.thread,
            start: work.start,
            end: work.end,
        }));
    }
    for submissions in all.values_mut() {
        submissions.sort_unstable();
    }
    all
}

/// For each process: the end of the work that opens its streams, and whose calls came before the trace.
pub fn inherited(timeline: &Timeline) -> HashMap<u32, Nanos> {
    let mut ends = HashMap::<u32, Nanos>::new();
    for gpu_track in timeline.gpu_tracks.values().filter(|_| !timeline.is_the_whole_run()) {
        // Only a stream that goes on to have launch calls can tell. Its entry is then `None`.
        let mut streams = HashMap::<_, Option<Nanos>>::new();
        for work in gpu_track.works.iter().filter(|work| work.migration.is_none()) {
            let opening = streams.entry((work.process, work.stream)).or_insert(Some(Nanos(i64::MIN)));
            if work.launch.is_none() {
                *opening = opening.and(Some(work.end));
            } else if let Some(end) = opening.take() {
                ends.entry(work.process).and_modify(|latest| *latest = end.max(*latest)).or_insert(end);
            }
        }
    }
    ends
}
