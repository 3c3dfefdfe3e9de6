//! The rank that the others waited for. It is the one that spends the least time in a collective, whatever the clocks say.

use std::collections::BTreeMap;

use cutrace_text::{counted, duration, percent};

use super::finding::{Finding, matters};
use crate::diagnosis::Site;
use crate::diagnosis::blame::Shares;
use crate::diagnosis::collectives::{Lateness, kind_name};
use crate::diagnosis::facts::Facts;
use crate::diagnosis::profile::Profile;
use crate::diagnosis::savings::Cure;
use crate::diagnosis::words;

const PROFILED: usize = 100;

pub fn awaited_rank(facts: &Facts, lateness: &[Lateness]) -> Option<Finding> {
    let (trace, explained) = (facts.timeline.trace, |late: &Lateness| late.nanos - late.unexplained);
    let mut by_process = BTreeMap::<u32, Vec<&Lateness>>::new();
    for late in lateness.iter().filter(|late| explained(late) > 0) {
        by_process.entry(late.meeting.last().process).or_default().push(late);
    }
    let total = |own: &[&Lateness]| own.iter().map(|late| explained(late)).fold(0, u64::saturating_add);
    let (process, mut own) = by_process.into_iter().max_by_key(|(_, own)| total(own))?;
    let nanos = Some(total(&own)).filter(|&nanos| matters(nanos, facts.steady_nanos()))?;
    let mut kinds = Shares::default();
    for late in &own {
        kinds.add(Some((late.meeting.last().name, late.meeting.last().bytes)), explained(late));
    }
    let ((name, bytes), most) = *kinds.ranked().first()?;
    let size = if bytes > 0 { format!(" of {}", counted(bytes, "byte")) } else { String::new() };
    let taken_part =
        lateness.iter().filter(|late| late.meeting.arrivals.iter().any(|arrival| arrival.process == process));
    let first = format!(
        "It came last to {} of its {}. In all, the mean other rank waited {} for it.",
        own.len(),
        counted(taken_part.count(), "collective"),
        duration(nanos as i64)
    );

    own.sort_by_key(|late| std::cmp::Reverse(explained(late)));
    own.truncate(PROFILED);
    let doing =
        Profile::of(facts.explainer, own.iter().map(|late| late.period())).beyond(&Profile::default(), trace);
    let (mean, longest) = (total(&own) / own.len() as u64, own[0].meeting.arrivals.last()?);
    let doing = doing
        .iter()
        .map(|most| format!("For {} of that it was {}.", percent(most.time_ns.min(mean), mean), most.what));
    let inferred = own.iter().any(|late| late.meeting.is_inferred).then(|| {
        "The trace does not name communicators, so collectives were matched by their order and their ends.".into()
    });
    let title = format!("The other ranks waited for {}", words::process(trace, process));
    let remedy = "Even out the work before the collective. `--filter-process` analyses that rank alone.";
    let finding = Finding::new(
        "awaited_rank",
        title,
        (nanos, facts.steady_nanos()),
        (longest.nanos(), longest.start),
        remedy,
    )
    .at(Site::of_process(process, own[0].period().1));
    let kind = format!("{} of it is in {}{size}.", percent(most, nanos), kind_name(trace, name));
    Some(finding.with([first, kind]).with(doing).with(inferred).cured_by(Cure::Lateness(process)))
}

/// The note about waits for ranks whose recordings began late.
pub fn unexplained(facts: &Facts, lateness: &[Lateness]) -> Option<String> {
    let (trace, mut by_process) = (facts.timeline.trace, Shares::default());
    for late in lateness {
        by_process.add(Some(late.meeting.last().process), late.unexplained);
    }
    let (process, nanos) =
        by_process.ranked().into_iter().next().filter(|most| matters(most.1, facts.steady_nanos()))?;
    let processes = trace.processes();
    let later = processes[&process].start.since(processes.values().map(|image| image.start).min()?);
    Some(format!(
        "Unexplained: the other ranks waited {} for {}, whose recording begins {} after the first. What held it up \
         before that is not in the trace; record more steps.",
        duration(nanos as i64),
        words::process(trace, process),
        duration(later as i64)
    ))
}
