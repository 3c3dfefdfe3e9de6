//! A thread that is stuck inside a range which has always ended far sooner.

use cutrace_model::{RangeClass, Source, ThreadId};
use hashbrown::HashSet;

use super::activity::Activity;
use super::calls::Awaited;
use super::case::{Case, NEVER};
use super::moments::is_main;
use super::reading::OpenRange;
use super::snapshot::Snapshot;
use super::{gpu, members};
use crate::diagnosis::words;
use crate::spelling::{Spelling, is_named_like_a_step};

/// Of the stuck threads, those that stalled first are judged.
const JUDGED: usize = 16;
/// The holders of mutexes are followed this far.
const DEEPEST: usize = 5;

/// The threads with an overdue range. Those that wait for another come last, and otherwise the first to stall is first.
pub fn stuck_threads(snapshot: &Snapshot) -> Vec<ThreadId> {
    let is_stuck = |&thread: &ThreadId| {
        let awaited = snapshot.activity(thread).awaited();
        let has_its_own_rule =
            gpu::waits_for_the_gpu(snapshot, thread) || awaited.is_some_and(Awaited::is_communication);
        snapshot.is_suspect(thread)
            && snapshot.is_still_there(thread)
            && !has_its_own_rule
            && !snapshot.waits_for_clients(thread)
            && snapshot.overdue_ranges(thread).next().is_some()
    };
    let mut threads: Vec<ThreadId> = snapshot.threads().filter(is_stuck).collect();
    threads.sort_by_key(|&thread| {
        (!snapshot.activity(thread).can_end_by_itself(), snapshot.stall(thread).start)
    });
    threads
}

/// The holder of the mutex for which the thread waits, then the holder of that one's, and so on.
pub fn holders(snapshot: &Snapshot, thread: ThreadId) -> Vec<ThreadId> {
    std::iter::successors(snapshot.holder(thread), |&holder| snapshot.holder(holder)).take(DEEPEST).collect()
}

/// Whether the range is work that was begun, and cannot be the wait for the next piece of it.
fn is_work(snapshot: &Snapshot, thread: ThreadId, range: &OpenRange) -> bool {
    let (trace, activity) = (snapshot.trace, snapshot.activity(thread));
    let has_launched =
        || snapshot.pending(thread).last().is_some_and(|launch| launch.time >= range.time.start);
    let is_a_step = || is_named_like_a_step(&Spelling::Stem.of(trace, range.name));
    let is_main = is_main(trace, thread);
    // While the main thread sleeps, nobody gives the others work, or takes what they have made.
    let is_at_rest = !is_main
        && snapshot.main_beside(thread).is_some_and(|main| snapshot.activity(main).is_in_one_sleep());
    if matches!(activity, Activity::Asleep) && !trace.session.records(Source::Osrt) {
        // It may be sleeping, or waiting for clients.
        false
    } else if matches!(activity, Activity::Running) {
        !is_at_rest || is_a_step()
    } else if is_at_rest {
        false
    } else if range.class != RangeClass::Annotation || has_launched() {
        true
    } else if snapshot.is_in_a_server(thread) {
        snapshot.holder(thread).is_some() && is_a_step()
    } else {
        is_main || is_a_step()
    }
}

fn judge(snapshot: &Snapshot, thread: ThreadId, stuck: &[ThreadId]) -> Option<Case> {
    let (activity, holders) = (snapshot.activity(thread), holders(snapshot, thread));
    let culprit = holders.last().copied().unwrap_or(thread);
    // The holder of a mutex is known. Any other wait may be for whichever thread is working.
    let has_a_reason = if culprit != thread {
        !snapshot.activity(culprit).is_stalled() || snapshot.waits_for_clients(culprit)
    } else {
        activity.is_in_one_sleep()
    };
    let waits_for_anyone = !snapshot.activity(culprit).can_end_by_itself();
    if has_a_reason || gpu::went_on(snapshot, thread) || waits_for_anyone && snapshot.is_helped(culprit) {
        return None;
    }
    let work = snapshot.overdue_ranges(thread).find(|range| is_work(snapshot, thread, range));
    // An idle worker is not worth a note.
    let range =
        work.or_else(|| snapshot.overdue_ranges(thread).next().filter(|_| is_main(snapshot.trace, thread)))?;
    let (rhythm, name) = (snapshot.rhythm_of(thread, range), words::range(snapshot.trace, range.name));
    let mut title = format!(
        "{} stopped making progress inside {name} {}",
        snapshot.name(thread),
        snapshot.beginning(thread)
    );
    if culprit != thread {
        title += &format!(", and waits for {}", snapshot.name(culprit));
    }
    let chain: Vec<ThreadId> = holders.into_iter().rev().chain([thread]).collect();
    let others: Vec<ThreadId> = stuck.iter().copied().filter(|other| !chain.contains(other)).collect();
    let mut evidence = [snapshot.activities(&chain), snapshot.activities(&others)].concat();
    let mut limit = snapshot.patience(culprit);
    if waits_for_anyone {
        limit = limit.max(snapshot.patience_with_other_ranks(culprit)?);
    }
    // It may wait for the GPU through another thread, or by watching memory.
    if gpu::has_timed_work_pending(snapshot, thread) {
        limit = limit.max(gpu::limit(gpu::rhythm(snapshot, thread)));
        evidence.push(gpu::work_evidence(snapshot, thread));
    }
    evidence.push(rhythm.evidence(&format!("instances of {name}")));
    Some(Case {
        title,
        evidence,
        remedy: "Find out what should have ended that wait or loop, and why it did not. A time limit would turn the hang into an error.",
        time: snapshot.stall(thread),
        threads: [chain, others].concat(),
        rhythm,
        limit: if work.is_some() { limit } else { NEVER },
        is_sure: false,
    })
}

pub fn find(snapshot: &Snapshot) -> Option<Case> {
    // The rule for ranks has judged the waits of a process that is in a collective.
    let image = |thread| snapshot.trace.thread(thread).image;
    let waiting: HashSet<_> = members::waiters(snapshot).iter().map(|waiter| image(waiter.thread)).collect();
    let mut stuck = stuck_threads(snapshot);
    stuck.retain(|&thread| !waiting.contains(&image(thread)));
    let cases = stuck.iter().take(JUDGED).filter_map(|&thread| judge(snapshot, thread, &stuck));
    cases.min_by_key(|case| !case.is_overdue(snapshot))
}
