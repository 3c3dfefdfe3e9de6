//! Which code it was, and who took the CPU.

use std::collections::BTreeSet;

use super::finding::{Finding, matters};
use crate::cause::Cause;
use crate::diagnosis::Site;
use crate::diagnosis::blame::{Blame, Shares};
use crate::diagnosis::facts::Facts;
use crate::diagnosis::words;
use crate::spelling::{callers, spell_callers};
use cutrace_model::{StackId, ThreadId, Trace};
use cutrace_text::{counted, percent};

pub const GIVE_IT_A_CORE: &str = "Give it a core of its own, with taskset or a cpuset; run fewer threads beside it (OMP_NUM_THREADS, num_workers); or lower the others' priority.";
const LISTED: usize = 3;
pub const LEAST_SAMPLES: u64 = 5;

/// Such as "`read_batch < main` (90.0%)".
fn by_callers(trace: &Trace, stacks: &Shares<StackId>, whole: u64, depth: usize) -> Option<String> {
    let mut shares = Shares::default();
    for (&stack, &share) in &stacks.0 {
        shares.add(
            Some(callers(trace, stack).into_iter().take(depth).collect::<Vec<_>>())
                .filter(|names| !names.is_empty()),
            share,
        );
    }
    let large = shares.ranked().into_iter().take(LISTED).filter(|share| share.1 >= whole / 10);
    large
        .map(|(names, share)| format!("`{}` ({})", spell_callers(trace, &names), percent(share, whole)))
        .reduce(|all, next| format!("{all}, {next}"))
}

pub fn evidence(facts: &Facts, cause: Cause, blame: &Blame, threads: &BTreeSet<ThreadId>) -> Vec<String> {
    let (trace, samples) = (facts.timeline.trace, blame.samples.total());
    let callers = by_callers(trace, &blame.callers, blame.nanos, LISTED)
        .map(|callers| format!("Called from {callers}."));
    // The user's lines say the same better.
    let is_news = samples >= LEAST_SAMPLES && blame.places.frames.total() < blame.nanos / 2;
    let hottest = by_callers(trace, &blame.samples, samples, 1).filter(|_| is_news);
    let hottest =
        hottest.map(|hottest| format!("Of {}, the most were in {hottest}.", counted(samples, "sample")));
    let competitors = (cause == Cause::Preempted).then(|| competitors(facts, threads)).flatten();
    [callers, hottest, competitors].into_iter().flatten().collect()
}

/// The threads that were most often seen wanting the CPUs from which these were preempted.
fn competitors(facts: &Facts, threads: &BTreeSet<ThreadId>) -> Option<String> {
    let (timeline, trace, mut seen) = (facts.timeline, facts.timeline.trace, Shares::default());
    for &thread in threads {
        let pauses =
            timeline.thread_track(thread).cpu.pauses.iter().filter(|pause| pause.cause == Cause::Preempted);
        let (mut cpus, host): (BTreeSet<u32>, _) =
            (pauses.map(|pause| pause.cpu).collect(), &trace.process_of(thread).host);
        let all = timeline
            .machines
            .competitors
            .iter()
            .filter(|(machine, _)| trace.process_of(*machine).host == *host);
        let (own, others): (Vec<_>, Vec<_>) =
            all.partition(|(_, competitor)| competitor.tid == trace.thread(thread).tid);
        // With coarse scheduling, only these sightings tell its CPUs.
        cpus.extend(
            own.iter()
                .map(|(_, competitor)| competitor.cpu)
                .filter(|_| !timeline.thread_track(thread).cpu.waits.is_empty()),
        );
        let near =
            others.into_iter().filter(|(_, competitor)| cpus.is_empty() || cpus.contains(&competitor.cpu));
        for (_, competitor) in near {
            seen.add(Some((competitor.name, competitor.pid, competitor.tid)), 1);
        }
    }
    let ranked = seen.ranked();
    let most = ranked.first()?.1;
    let listed =
        ranked.into_iter().take(LISTED).filter(|share| 2 * share.1 > most).map(|((name, pid, tid), _)| {
            let thread = if tid == pid { String::new() } else { format!("thread {tid} of ") };
            format!("`{}` ({thread}process {pid})", trace.names.get(name))
        });
    Some(format!("Most often seen wanting a CPU beside it: {}.", listed.collect::<Vec<_>>().join(", ")))
}

/// With only totals, it is not known whether the waits fell in the GPU's idle time.
pub fn coarsely_preempted(facts: &Facts) -> Option<Finding> {
    let (timeline, from) = (facts.timeline, facts.explainer.steady_from);
    let mut blamed = Shares::default();
    for (_, blame) in facts
        .subjects
        .iter()
        .flat_map(|subject| &subject.blames.by_reason)
        .filter(|(reason, _)| !reason.0.is_set_apart())
    {
        blamed.absorb(&blame.threads);
    }
    let waits = |thread| timeline.thread_track(thread).cpu.waits.iter().filter(move |wait| wait.1 > from);
    let at_most = |(thread, nanos): (ThreadId, u64)| {
        (waits(thread).fold(0u64, |all, wait| all.saturating_add(wait.2)).min(nanos), thread)
    };
    let (nanos, thread) = blamed
        .ranked()
        .into_iter()
        .map(at_most)
        .max()
        .filter(|most| matters(most.0, facts.steady_nanos()))?;
    let (worst, threads) = (waits(thread).max_by_key(|wait| wait.2)?, BTreeSet::from([thread]));
    let title = format!("{} waited for a CPU", words::threads(timeline, &threads));
    let coarse = "This is coarse, from totals in /proc: at most this much of the other findings' time was really spent so.";
    let finding = Finding::new(
        "preempted",
        title,
        (nanos, facts.steady_nanos()),
        (worst.1.since(worst.0), worst.0),
        GIVE_IT_A_CORE,
    )
    .at(Site::of(None, Some(thread)));
    Some(finding.with(competitors(facts, &threads)).with([coarse.into()]))
}
