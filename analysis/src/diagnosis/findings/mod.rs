//! What is worth mending. To add a kind of finding, write a function and list it in [`all`].

mod collectives;
mod cpu;
mod device;
mod drains;
mod efficiency;
mod finding;
pub(super) mod hang;
mod idleness;
mod locks;
mod remedies;
mod steps;
mod stutters;
mod throttling;
mod trigger;
mod unified_memory;

use std::cmp::Reverse;
use std::collections::BTreeMap;

pub(super) use self::collectives::unexplained;
use self::drains::Drains;
pub use self::finding::Finding;
use self::finding::add_up;
pub(super) use self::finding::matters;
use super::collectives::Lateness;
use super::facts::Facts;
use super::savings::Cure;
use super::{FrameReport, StepReport};
use crate::cause::Cause;
use crate::dependencies::Participant;

pub(super) fn all(
    facts: &Facts,
    step_report: Option<&StepReport>,
    frames: &[FrameReport],
    lateness: &[Lateness],
) -> Vec<Finding> {
    let may_lack_work = facts.timeline.trace.is_from_cut_json();
    let mut findings =
        if may_lack_work || facts.timeline.is_paced() { Vec::new() } else { idleness_and_drains(facts) };
    stutters::add(facts, frames, &mut findings);
    if let Some(trigger) = trigger::find(facts) {
        // The frame that raised the alarm may be the only stutter.
        findings.retain(|other| other.kind != stutters::KIND || other.time_ns != trigger.time_ns);
        findings.push(trigger);
    }
    findings.extend(device::copies(facts));
    findings.extend(efficiency::find(facts));
    findings.extend(unified_memory::find(facts));
    findings.extend(device::communication(facts));
    let late = late_ranks(facts, lateness);
    // The rank that is waited for says more than the wait.
    findings.retain(|wait| {
        wait.remedy != remedies::FOR_RANKS || late.iter().all(|late| late.time_ns < wait.time_ns / 2)
    });
    findings.extend(late);
    findings.extend(cpu::coarsely_preempted(facts));
    findings.extend(throttling::find(facts));
    // These two would only repeat a cause that has been named.
    let later =
        locks::contended(facts, &findings).into_iter().chain(steps::slow(facts, step_report, &findings));
    findings.extend(later.collect::<Vec<_>>());
    for finding in &mut findings {
        (finding.saving_ns, finding.step_p50_ns) = std::mem::take(&mut finding.cure).saving(facts);
    }
    rank(&mut findings);
    findings
}

/// Where the trace has only the kernels of collectives, those are evidence for the slowest process, and no second finding.
fn late_ranks(facts: &Facts, lateness: &[Lateness]) -> Vec<Finding> {
    let are_bare = lateness
        .iter()
        .map(|late| late.meeting.last())
        .all(|last| last.bytes == 0 && matches!(last.participant, Participant::Kernel(_)));
    match (steps::slowest_process(facts, lateness), collectives::awaited_rank(facts, lateness)) {
        (Some(slowest), Some(awaited))
            if are_bare
                && matches!((&slowest.cure, &awaited.cure), (Cure::Lateness(one), Cure::Lateness(other)) if one == other) =>
        {
            vec![slowest.with(awaited.evidence)]
        }
        (slowest, awaited) => slowest.into_iter().chain(awaited).collect(),
    }
}

/// Launches are only too slow if the host would not be ahead without its synchronisations.
fn idleness_and_drains(facts: &Facts) -> Vec<Finding> {
    let drains = Drains::find(facts);
    let mut findings = idleness::find(facts, drains.are_inside_steps(facts));
    let reasons = |finding: &Finding| {
        if let Cure::Reasons(reasons) = &finding.cure { reasons.clone() } else { Vec::new() }
    };
    let is_launching = |finding: &Finding| reasons(finding) == [(Cause::Launching, None)];
    let is_scattered = |finding: &Finding| finding.kind == "host_code" && finding.topic.is_empty();
    let named = findings.iter().filter(|finding| !is_launching(finding) && !is_scattered(finding));
    if let Some((drained, launching)) =
        drains::find(facts, &drains, &named.flat_map(reasons).collect::<Vec<_>>())
    {
        let saving = drained.cure.saving(facts).0.unwrap_or(0);
        let is_cured_too = |finding: &Finding| {
            (is_scattered(finding) && 4 * drained.time_ns >= 3 * finding.time_ns
                || is_launching(finding) && 2 * launching >= finding.time_ns)
                && 2 * saving >= drained.time_ns
        };
        findings.retain(|finding| !is_cured_too(finding));
        findings.push(drained);
    }
    findings
}

/// By what a cure would gain. Where that is not known, the time at stake stands in for it.
fn rank(findings: &mut [Finding]) {
    findings.sort_by_key(|finding| {
        (
            finding.kind != trigger::KIND,
            Reverse(finding.saving_ns.unwrap_or(finding.time_ns)),
            Reverse(finding.time_ns),
        )
    });
}

/// Adds up the findings of a trace's parts that are the same. Each comes with its part's time, in words.
pub(super) fn join(
    of_parts: Vec<(String, Finding)>,
    steady: u64,
    report: Option<&StepReport>,
) -> Vec<Finding> {
    let mut alike: BTreeMap<_, Vec<Finding>> = BTreeMap::new();
    for (time, mut finding) in of_parts {
        match report.filter(|report| finding.kind == steps::SLOW && report.slow_count > 0) {
            Some(report) => {
                finding.topic.clear();
                (finding.title, finding.evidence) = (steps::title(report), report.evidence());
            }
            None => finding.evidence.insert(0, format!("This evidence is from {time}.")),
        }
        alike.entry((finding.kind, finding.topic.clone())).or_default().push(finding);
    }
    let mut findings: Vec<Finding> = alike.into_values().filter_map(|all| add_up(all, steady)).collect();
    rank(&mut findings);
    findings
}
