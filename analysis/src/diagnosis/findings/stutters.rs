//! Frames that took far longer than those around them, by what they spent that time on.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cutrace_model::Nanos;
use cutrace_text::{counted, duration};

use super::finding::Finding;
use super::{cpu, idleness, remedies};
use crate::cause::Cause;
use crate::diagnosis::facts::Facts;
use crate::diagnosis::frames::{FrameReport, Stutter};
use crate::diagnosis::savings::Cure;

pub const KIND: &str = "stutters";
const CAUSES_SHOWN: usize = 3;

/// The words that end the title, and the remedy. `None` is the wait for the GPU.
#[allow(clippy::wildcard_enum_match_arm)]
fn describe(cause: Option<Cause>, is_of_vulkan: bool) -> (&'static str, &'static str) {
    const MOVE_IT: &str =
        "Move what only these frames do to another thread, or spread it over several frames.";
    let Some(cause) = cause else {
        return (
            "waiting for the GPU",
            "Spread that work of the GPU over several frames, or make it cheaper.",
        );
    };
    match cause {
        Cause::CompilingPipelines => ("compiling pipelines", remedies::FOR_PIPELINES),
        Cause::Allocation if is_of_vulkan => ("allocating", remedies::FOR_VULKAN_MEMORY),
        Cause::File => {
            ("on files", "Load ahead of time, or on another thread, and let no frame wait for a file.")
        }
        Cause::Preempted => ("waiting for a CPU", cpu::GIVE_IT_A_CORE),
        Cause::Presenting => (
            "presenting",
            "The time passed in the driver or the window system. Look for a resize, a busy compositor, and other programs on the GPU or the CPUs.",
        ),
        Cause::Library if !is_of_vulkan => (
            "in calls of OpenGL",
            "A driver may compile a shader or upload a texture at the first draw that needs it. Draw once with each while loading.",
        ),
        Cause::HostCode => ("in host code", MOVE_IT),
        Cause::Unknown => (
            "in code that no range names",
            "Put NVTX ranges around the parts of a frame, or add --sample=cpu, and trace again.",
        ),
        Cause::Sleep
        | Cause::Wait
        | Cause::Requests
        | Cause::Socket
        | Cause::Lock
        | Cause::Gil
        | Cause::Blocked => (
            "waiting",
            "Let no frame wait for another thread or a peer: draw with what is there. If the program draws only when something changes, nothing is wrong.",
        ),
        Cause::Tracer => (
            "held up by cutrace",
            "This is not the program's own time. Record less, or give the collector a free core.",
        ),
        _ => ("in calls", MOVE_IT),
    }
}

/// Adds the finding for the process whose stutters cost most. It replaces any that is only about the same moments.
pub fn add(facts: &Facts, reports: &[FrameReport], findings: &mut Vec<Finding>) -> Option<()> {
    let report = reports.iter().max_by_key(|report| report.stutter_excess_ns)?;
    let mut by_cause = BTreeMap::<Option<Cause>, Vec<&Stutter>>::new();
    for stutter in report.stutters.iter().filter(|stutter| !stutter.spent.is_empty()) {
        by_cause.entry(stutter.spent[0].cause).or_default().push(stutter);
    }
    let excess = |stutters: &[&Stutter]| stutters.iter().map(|stutter| stutter.excess()).sum::<u64>();
    let mut causes = Vec::from_iter(by_cause);
    causes.retain(|(cause, all)| {
        *cause != Some(Cause::Preempted) || !idleness::is_bad_luck(all.len() as u64, excess(all))
    });
    causes.sort_by_key(|(_, stutters)| Reverse(excess(stutters)));
    let (cause, most) = causes.first()?;
    for (cause, stutters) in causes.iter().take(CAUSES_SHOWN) {
        let (kind, nanos) = (cause.and_then(remedies::kind_of), excess(stutters));
        // Host code has a finding for each range, which need not be the one that stuttered.
        let is_repeated = |other: &Finding| {
            let has_its_longest = stutters
                .iter()
                .any(|stutter| other.start_ns < stutter.end_ns() && stutter.start_ns < other.end_ns);
            Some(other.kind) == kind && has_its_longest && other.time_ns <= nanos + nanos / 4
        };
        findings.retain(|other| !is_repeated(other));
    }
    let evidence = causes.iter().take(CAUSES_SHOWN).map(|(_, stutters)| {
        let (count, lost) = (counted(stutters.len(), "frame"), duration(excess(stutters) as i64));
        let (worst, most) = (stutters[0], &stutters[0].spent[0]);
        let (at, time) = (duration(worst.start_ns), duration(most.time_ns as i64));
        if stutters.len() == 1 {
            format!("The frame at {at} spent {time} more {}.", most.what)
        } else {
            format!("{count} lost {lost} alike. The worst, at {at}, spent {time} more {}.", most.what)
        }
    });
    let (doing, remedy) = describe(*cause, report.is_of_vulkan());
    let (times, longest) =
        ((report.stutter_excess_ns, facts.steady_nanos()), (most[0].time_ns, Nanos(most[0].start_ns)));
    let finding = Finding::new(KIND, format!("Frames stuttered, mostly {doing}"), times, longest, remedy)
        .at(most[0].site);
    // One hitch is seen, however small a share of the run it is.
    let finding = Finding { topic: String::new(), ..finding }.mattering_from(0);
    findings.push(finding.with(evidence).cured_by(Cure::Known { saving: times.0, step: None }));
    Some(())
}
