//! The steps of each process, beside those of its peers.

use serde::Serialize;

use super::facts::Facts;
use crate::cause::Cause;
use crate::intervals::IntervalSet;
use crate::steps::{Step, Steps};
use cutrace_model::{Image, Trace};

#[derive(Serialize)]
pub struct Rank {
    pub rank: Option<u32>,
    pub host: String,
    pub pid: u32,
    /// Its number in the trace.
    #[serde(skip)]
    pub process: u32,
    pub steps: usize,
    pub p50_ns: u64,
    pub max_ns: u64,
    /// The median step, without communication and waits.
    pub own_ns: u64,
}

/// Ranks that wait for each other have steps of one length. The slowest is the one that waits least.
pub(super) fn own_time(facts: &Facts, steps: &[Step]) -> u64 {
    let timeline = facts.timeline;
    let mut waits = facts.communication.get(&steps[0].process).cloned().unwrap_or_default();
    if let Some(thread) = steps[0].thread.filter(|_| waits.is_empty()) {
        let calls = timeline.thread_track(thread).calls.iter().filter(|call| {
            matches!(
                call.cause,
                Cause::Wait | Cause::Library | Cause::Presenting | Cause::Socket | Cause::Requests
            )
        });
        waits.extend(calls.map(|call| (call.start, call.end)));
    }
    let waits = IntervalSet::new(waits);
    let mut times: Vec<u64> =
        steps.iter().map(|step| step.nanos().saturating_sub(waits.within(step.start, step.end))).collect();
    let middle = (times.len() - 1) / 2;
    *times.select_nth_unstable(middle).1
}

pub(super) fn compare(facts: &Facts) -> Vec<Rank> {
    let own = |_: &Image, steps: &[Step]| Some(own_time(facts, steps));
    facts.steps.map(|steps| of_steps(facts.timeline.trace, steps, own)).unwrap_or_default()
}

pub(super) fn of_steps(
    trace: &Trace,
    steps: &Steps,
    own_time: impl Fn(&Image, &[Step]) -> Option<u64>,
) -> Vec<Rank> {
    let processes = trace.processes();
    let rank = |steps: &[Step]| {
        let (image, mut nanos) =
            (processes[&steps[0].process], steps.iter().map(Step::nanos).collect::<Vec<_>>());
        nanos.sort_unstable();
        Some(Rank {
            rank: image.rank,
            host: image.host.clone(),
            pid: image.pid,
            process: steps[0].process,
            steps: steps.len(),
            p50_ns: nanos[(nanos.len() - 1) / 2],
            max_ns: nanos[nanos.len() - 1],
            own_ns: own_time(image, steps)?.min(nanos[(nanos.len() - 1) / 2]),
        })
    };
    let has_peers = steps.by_process().nth(1).is_some();
    let mut ranks: Vec<Rank> = steps.by_process().filter(|_| has_peers).filter_map(rank).collect();
    ranks.sort_by_key(|rank| (std::cmp::Reverse(rank.own_ns), rank.rank));
    ranks
}
