//! Finds the step that a program repeats: from its NVTX ranges, or else from the order of its GPU work.

mod from_ranges;
mod from_work;

use hashbrown::HashMap;

use super::calls::Cause;
use super::timeline::Timeline;
use crate::clock::Nanos;
use crate::model::ThreadId;

const FEWEST: usize = 4;
/// With fewer, what repeats is more likely an epoch than a step.
const PLENTY: usize = 8;
/// A first step that takes this many times the median is part of the start-up.
const WARM_UP: u64 = 3;

#[derive(Clone, Copy)]
pub struct Step {
    pub process: u32,
    pub thread: Option<ThreadId>,
    /// From when the step before was done, or this one began, to when its last GPU work ended.
    pub start: Nanos,
    pub end: Nanos,
    /// When the host was issuing it, which may be long before.
    pub issued: (Nanos, Nanos),
}

impl Step {
    pub fn nanos(&self) -> u64 {
        self.end.since(self.start)
    }
}

pub struct Steps {
    /// Such as "the NVTX range `step`".
    pub marker: String,
    /// At least one. By process, and then in order.
    pub all: Vec<Step>,
    /// First steps that were left out for being slow.
    pub warm_ups: usize,
    sorted_nanos: Vec<u64>,
}

impl Steps {
    pub fn find(timeline: &Timeline) -> Option<Self> {
        let (marker, mut all) = from_ranges::find(timeline).or_else(|| from_work::find(timeline))?;
        all.sort_by_key(|step| (step.process, step.start));
        let sorted = |all: &[Step]| {
            let mut nanos: Vec<u64> = all.iter().map(Step::nanos).collect();
            nanos.sort_unstable();
            nanos
        };
        let (count, median, mut last_process) = (all.len(), *sorted(&all).get(all.len() / 2)?, None);
        all.retain(|step| {
            let is_first = last_process.replace(step.process) != Some(step.process);
            !(is_first && timeline.begins_with_the_program() && step.nanos() > median.saturating_mul(WARM_UP))
        });
        Some(Self { marker, warm_ups: count - all.len(), sorted_nanos: sorted(&all), all })
    }

    /// By the nearest rank, so it is the time of a real step.
    pub fn percentile(&self, percent: usize) -> u64 {
        self.sorted_nanos[(self.sorted_nanos.len() * percent).div_ceil(100).saturating_sub(1)]
    }

    pub fn by_process(&self) -> impl Iterator<Item = &[Step]> {
        self.all.chunk_by(|one, next| one.process == next.process)
    }
}

/// The outermost that repeats plenty of times, or else whatever repeats most. The lowest is the best.
fn rank_by_count(count: usize) -> (bool, isize) {
    if count >= PLENTY { (false, count as isize) } else { (true, -(count as isize)) }
}

/// The time between a server's steps belongs to none of them.
fn serves_requests(timeline: &Timeline, thread: ThreadId) -> bool {
    let waits = timeline.line(thread).calls.iter();
    waits
        .filter(|call| {
            call.cause == Cause::Requests || timeline.trace.names.get(call.name).starts_with("epoll_")
        })
        .nth(FEWEST - 1)
        .is_some()
}

/// By process: when each piece of work was submitted, by which thread, and when it ended. In order.
fn submissions(timeline: &Timeline) -> HashMap<u32, Vec<(Nanos, ThreadId, Nanos)>> {
    let mut all: HashMap<u32, Vec<_>> = HashMap::new();
    for work in timeline.lanes.values().flat_map(|lane| &lane.works) {
        all.entry(work.process)
            .or_default()
            .extend(work.launch.map(|launch| (launch.start, launch.thread, work.end)));
    }
    all.values_mut().for_each(|submissions| submissions.sort_unstable());
    all
}
