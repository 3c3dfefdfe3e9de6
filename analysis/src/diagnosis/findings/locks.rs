//! The most contended lock, on whichever threads.

use std::collections::BTreeMap;

use super::finding::{Finding, matters};
use super::idleness;
use crate::cause::Cause;
use crate::diagnosis::Site;
use crate::diagnosis::blame::Blames;
use crate::diagnosis::facts::Facts;
use crate::diagnosis::idle::Gap;
use crate::diagnosis::savings::Cure;
use crate::diagnosis::words;
use crate::intervals::IntervalSet;
use cutrace_text::{counted, duration};

pub fn contended(facts: &Facts, earlier: &[Finding]) -> Option<Finding> {
    let (timeline, from) = (facts.timeline, facts.explainer.steady_from);
    if earlier.iter().any(|finding| finding.kind == "lock") {
        return None;
    }
    let mut waits: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (thread, track) in timeline.threads().filter(|&(thread, _)| timeline.is_chosen(thread)) {
        for call in track.calls_in(from, timeline.end).iter().filter(|call| call.cause == Cause::Lock) {
            waits.entry((timeline.process_of(thread), call.object)).or_default().push((
                thread,
                call.start.max(from),
                call.end.min(timeline.end),
            ));
        }
    }
    // The time in which anybody waited, since the sum over many threads could pass the length of the run.
    let timed = waits
        .into_values()
        .map(|waits| (IntervalSet::new(waits.iter().map(|wait| (wait.1, wait.2)).collect()).total(), waits));
    let (nanos, waits) =
        timed.max_by_key(|lock| lock.0).filter(|lock| matters(lock.0, facts.steady_nanos()))?;
    let mut blames = Blames::new(timeline);
    for &(thread, start, end) in &waits {
        facts.explainer.explain_thread(thread, start, end, Gap::Long, None, &mut blames);
    }
    // A worker that is parked on a lock until a request comes is no contention.
    let blame = blames.by_reason.get(&(Cause::Lock, None)).filter(|blame| 2 * blame.nanos >= nanos)?;
    let (threads, calls) = (
        words::threads(timeline, &blame.threads.0.keys().copied().collect()),
        words::shares(&blame.calls, blame.nanos, |name| words::call(timeline.trace, name))?,
    );
    let first = format!(
        "{} in {calls}, on {threads}. The longest took {}.",
        counted(blame.count, "wait"),
        duration(blame.longest.0 as i64)
    );
    let last = (!timeline.gpu_tracks.is_empty()).then(|| "It did not directly keep the GPU waiting.".into());
    let remedy = "Hold the lock for less time, and never across I/O, or split the data that it guards.";
    let finding = Finding::new(
        "contended_lock",
        "Threads waited for a contended lock".into(),
        (nanos, facts.steady_nanos().max(nanos)),
        blame.longest,
        remedy,
    )
    .at(Site::of(None, blame.longest_thread));
    let finding =
        finding.with([first]).with(words::own_code(timeline.trace, &blame.places.frames, blame.nanos));
    let finding = finding.with(idleness::others(facts, blame)).with(last);
    // A replay keeps the times of the requests, so it cannot tell what a server's workers would gain.
    Some(if nanos > facts.steady_nanos() { finding } else { finding.cured_by(Cure::Times(waits)) })
}
