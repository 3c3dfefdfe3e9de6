//! Steps that take far longer than any of the other run. They are too few to move a median, and can double a run.

use std::cell::LazyCell;

use cutrace_model::Nanos;

use crate::cause::Cause;
use crate::diagnosis::{Explainer, Period, Profile};
use crate::steps::{Step, Steps};
use crate::timeline::Timeline;

/// One stall can happen to any run.
const FEWEST: usize = 2;
/// Stalls that add less than this share to the run are left to the other figures.
const LEAST_SHARE: f64 = 0.1;
const COMPARED: usize = 100;

pub struct Stalls {
    /// In the process where they add most.
    pub count: usize,
    /// What they add to that process's mean step.
    pub nanos: f64,
    /// What they spend most of that time on.
    pub doing: Option<String>,
}

/// Each step with the time until the next, unless that time is the clients'.
fn periods(steps: &[Step], are_served: bool) -> impl Iterator<Item = (&Step, Nanos)> {
    let ends = steps.iter().skip(1).map(|next| Some(next.start)).chain([None]);
    steps
        .iter()
        .zip(ends)
        .map(move |(step, next)| (step, next.filter(|_| !are_served).unwrap_or(step.end).max(step.end)))
}

/// The steps of the first run.
pub struct Usual {
    median: u64,
    /// A step of the second run that takes longer is a stall.
    limit: u64,
    are_served: bool,
}

impl Usual {
    pub fn of(steps: &Steps, are_served: bool) -> Self {
        let all = steps.by_process().flat_map(|steps| periods(steps, are_served));
        let mut usual: Vec<u64> = all.map(|(step, end)| end.since(step.start)).collect();
        usual.sort_unstable();
        // The first run may have had a stall too, in each of its processes.
        let (median, high) =
            (usual[usual.len() / 2], usual[usual.len().saturating_sub(1 + steps.by_process().count())]);
        Self { median, limit: median.saturating_mul(3).max(high.saturating_mul(2)), are_served }
    }
}

/// The stalls of one process, in one timeline of the second run.
pub struct Tally {
    process: u32,
    steps: usize,
    count: usize,
    /// What they take beyond a usual step.
    excess: f64,
    doing: Option<String>,
}

/// What the machine or the tracer took from a step is not the program's doing.
pub fn tally(timeline: &Timeline, all: &Steps, &Usual { median, limit, are_served }: &Usual) -> Vec<Tally> {
    let own_nanos = |(step, end): (&Step, Nanos)| {
        let mut nanos = end.since(step.start);
        if let Some(thread) = step.thread.filter(|_| nanos > limit) {
            timeline.walk(thread, step.start, end, &mut |slice| {
                nanos -=
                    if matches!(slice.cause, Cause::Preempted | Cause::Tracer) { slice.nanos() } else { 0 };
            });
        }
        nanos
    };
    let explainer = LazyCell::new(|| Explainer::new(timeline, Some(all)));
    let of_process = |steps: &[Step]| {
        let (mut stalls, mut others, mut excess) = (Vec::<Period>::new(), Vec::new(), 0.0);
        for (step, end) in periods(steps, are_served) {
            let (own, period) = (own_nanos((step, end)), (step.process, step.thread, step.start, end));
            if own > limit {
                stalls.push(period);
                excess += (own - median) as f64;
            } else if others.len() < COMPARED {
                others.push(period);
            }
        }
        let doing = (!stalls.is_empty() && !others.is_empty()).then(|| {
            let [of_stalls, of_others] = [&stalls, &others]
                .map(|periods| Profile::of(&explainer, periods.iter().copied().take(COMPARED)));
            of_stalls.beyond(&of_others, timeline.trace).into_iter().next().map(|most| most.what)
        });
        Tally {
            process: steps[0].process,
            steps: steps.len(),
            count: stalls.len(),
            excess,
            doing: doing.flatten(),
        }
    };
    all.by_process().map(of_process).collect()
}

pub fn worst(mut tallies: Vec<Tally>, usual: &Usual) -> Option<Stalls> {
    tallies.sort_by(|one, other| one.process.cmp(&other.process).then(other.excess.total_cmp(&one.excess)));
    let of_process = |own: &[Tally]| {
        let (steps, count) =
            (own.iter().map(|tally| tally.steps).sum::<usize>(), own.iter().map(|tally| tally.count).sum());
        let nanos = own.iter().map(|tally| tally.excess).sum::<f64>() / steps as f64;
        // If many steps are that slow, they are no stalls.
        let is_some =
            (FEWEST..=steps.div_ceil(4)).contains(&count) && nanos >= LEAST_SHARE * usual.median as f64;
        is_some.then(|| Stalls { count, nanos, doing: own[0].doing.clone() })
    };
    let by_process = tallies.chunk_by(|one, next| one.process == next.process);
    by_process.filter_map(of_process).max_by(|one, other| one.nanos.total_cmp(&other.nanos))
}
