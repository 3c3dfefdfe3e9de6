//! Steps that take far longer than any of the other run. They are too few to move a median, and can double a run.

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

/// Those of the second run. What the machine or the tracer took from a step is not the program's doing.
pub fn find([a, b]: [&Timeline; 2], [of_a, of_b]: [&Steps; 2]) -> Option<Stalls> {
    let are_served = of_a.are_served(a) || of_b.are_served(b);
    let all = of_a.by_process().flat_map(|steps| periods(steps, are_served));
    let mut usual: Vec<u64> = all.map(|(step, end)| end.since(step.start)).collect();
    usual.sort_unstable();
    // The first run may have had a stall too, in each of its processes.
    let (median, high) =
        (usual[usual.len() / 2], usual[usual.len().saturating_sub(1 + of_a.by_process().count())]);
    let limit = median.saturating_mul(3).max(high.saturating_mul(2));
    let own_nanos = |(step, end): (&Step, Nanos)| {
        let mut nanos = end.since(step.start);
        if let Some(thread) = step.thread.filter(|_| nanos > limit) {
            b.walk(thread, step.start, end, &mut |slice| {
                nanos -=
                    if matches!(slice.cause, Cause::Preempted | Cause::Tracer) { slice.nanos() } else { 0 };
            });
        }
        nanos
    };
    let of_process = |steps: &[Step]| {
        let (mut stalls, mut others, mut added) = (Vec::<Period>::new(), Vec::new(), 0.0);
        for (step, end) in periods(steps, are_served) {
            let (own, period) = (own_nanos((step, end)), (step.process, step.thread, step.start, end));
            if own > limit {
                stalls.push(period);
                added += (own - median) as f64 / steps.len() as f64;
            } else if others.len() < COMPARED {
                others.push(period);
            }
        }
        // If many steps are that slow, they are no stalls.
        let is_some = (FEWEST..=steps.len().div_ceil(4)).contains(&stalls.len())
            && added >= LEAST_SHARE * median as f64;
        is_some.then_some((added, stalls, others))
    };
    let (nanos, stalls, others) =
        of_b.by_process().filter_map(of_process).max_by(|one, other| one.0.total_cmp(&other.0))?;
    let explainer = Explainer::new(b, Some(of_b));
    let [of_stalls, of_others] =
        [&stalls, &others].map(|periods| Profile::of(&explainer, periods.iter().copied().take(COMPARED)));
    let doing = of_stalls.beyond(&of_others, b.trace).into_iter().next().map(|most| most.what);
    Some(Stalls { count: stalls.len(), nanos, doing })
}
