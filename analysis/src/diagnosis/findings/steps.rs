//! Findings from the steps: a few that are slow, and a process that is slower than its peers.

use super::finding::{Finding, matters, reaches};
use super::{idleness, remedies};
use crate::cause::Cause;
use crate::diagnosis::Site;
use crate::diagnosis::collectives::Lateness;
use crate::diagnosis::facts::Facts;
use crate::diagnosis::profile::Profile;
use crate::diagnosis::ranks::own_time;
use crate::diagnosis::savings::Cure;
use crate::diagnosis::{StepReport, words};
use crate::steps::Step;
use cutrace_model::Nanos;
use cutrace_text::{counted, duration};

/// One stall can matter more than its share of the time says.
const LEAST_PERCENT_OF_STALLS: u64 = 2;
/// A slow step must exceed the median by this many median deviations. Steps that vary with their input, as with the
/// length of a sequence, stay under it.
const STANDS_OUT: u64 = 6;

const PROFILED: usize = 100;

pub const SLOW: &str = "slow_steps";

pub fn title(report: &StepReport) -> String {
    format!(
        "{} took far longer than the usual {}",
        counted(report.slow_count, report.noun()),
        duration(report.p50_ns as i64)
    )
}

pub fn slow(facts: &Facts, report: Option<&StepReport>, earlier: &[Finding]) -> Option<Finding> {
    let report = report.filter(|report| !report.are_frames)?;
    let (slowest, times) = (report.slowest.first()?, (report.slow_excess_ns, facts.steady_nanos()));
    let is_named = |cause: Cause| {
        let is_bad_luck =
            cause == Cause::Preempted && idleness::is_bad_luck(report.slow_count as u64, times.0);
        is_bad_luck
            || cause.is_set_apart()
            || matches!(
                cause,
                Cause::Launching | Cause::Allocation | Cause::OtherCudaCall | Cause::OtherVulkanCall
            ) && earlier.iter().any(|finding| finding.kind == idleness::FIRST_USE)
            || earlier.iter().any(|finding| Some(finding.kind) == remedies::kind_of(cause))
    };
    let is_explained = report.differences.first().and_then(|most| most.cause).is_some_and(is_named)
        || report
            .differences
            .first()
            .is_some_and(|most| most.cause.is_none() && most.what.contains("[CUDA memcpy"))
            && earlier.iter().any(|finding| finding.kind.ends_with("copies"))
        || earlier.iter().any(|finding| ["slowest_process", super::trigger::KIND].contains(&finding.kind))
        || earlier.iter().any(|finding| finding.kind == super::stutters::KIND)
            && facts.timeline.frames_lead_the_work();
    let stands_out = report.max_ns >= report.p50_ns.saturating_mul(2)
        && report.slow_excess_ns / report.slow_count as u64
            >= facts.steps?.deviation().saturating_mul(STANDS_OUT);
    if is_explained || !stands_out || !reaches(times.0, times.1, LEAST_PERCENT_OF_STALLS) {
        return None;
    }
    let remedy = "Move what only these steps do off the critical path, or spread it over all of them.";
    Some(
        Finding::new(SLOW, title(report), times, (slowest.time_ns, Nanos(slowest.start_ns)), remedy)
            .at(slowest.site)
            .mattering_from(LEAST_PERCENT_OF_STALLS)
            .with(report.evidence())
            .cured_by(Cure::Known { saving: times.0, step: None }),
    )
}

pub fn slowest_process(facts: &Facts, lateness: &[Lateness]) -> Option<Finding> {
    let mut all: Vec<(u64, &[Step])> =
        facts.steps?.by_process().map(|steps| (own_time(facts, steps), steps)).collect();
    all.sort_by_key(|process| process.0);
    let (slowest, steps) = all.pop()?;
    // Processes that ran one after another are not peers.
    all.retain(|(_, other)| {
        other[0].start < steps[steps.len() - 1].end && steps[0].start < other[other.len() - 1].end
    });
    // Where collectives say who waited for whom, a process that nobody waited for holds nobody up.
    let awaited = lateness.iter().filter(|late| late.meeting.last().process == steps[0].process);
    if !lateness.is_empty()
        && !matters(awaited.map(|late| late.nanos - late.unexplained).sum(), facts.steady_nanos())
    {
        return None;
    }
    let usual = all.get(all.len() / 2)?.0;
    let times = ((slowest - usual).saturating_mul(steps.len() as u64), facts.steady_nanos());
    if !matters(times.0, times.1) || slowest - usual < usual / 10 {
        return None;
    }
    let (name, longest) = (
        words::process(facts.timeline.trace, steps[0].process),
        steps.iter().map(|step| (step.nanos(), step.start)).max()?,
    );
    let evidence = format!(
        "Without communication and waits, its median step takes {}, against {} for the median of {}.",
        duration(slowest as i64),
        duration(usual as i64),
        counted(all.len(), "other")
    );
    let [own, peer] = [steps, all[all.len() / 2].1].map(|steps| {
        let periods =
            steps.iter().take(PROFILED).map(|step| (step.process, step.thread, step.start, step.end));
        Profile::of(facts.explainer, periods)
    });
    let more = own.beyond(&peer, facts.timeline.trace).into_iter().next();
    let more = more.map(|most| {
        format!("Each of its steps spends {} more {}.", duration(most.time_ns as i64), most.what)
    });
    let remedy = "Even out the work between the processes, and check its GPU, its disk and its cores. `--filter-process` analyses it alone.";
    Some(
        Finding::new("slowest_process", format!("The slowest process is {name}"), times, longest, remedy)
            .at(Site::of_process(steps[0].process, steps[0].thread))
            .with([evidence])
            .with(more)
            .cured_by(Cure::Lateness(steps[0].process)),
    )
}
