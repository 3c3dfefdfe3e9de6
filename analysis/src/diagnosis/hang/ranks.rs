//! Ranks that wait in a collective: for one that never came, or for one that called another.

use std::collections::BTreeMap;

use cutrace_model::{ImageId, KernelClass, ThreadId};
use cutrace_text::counted;
use hashbrown::HashSet;

use super::case::{Case, NEVER};
use super::describe::{capitalised, listed};
use super::members::{Waiter, leaders, waiters};
use super::rhythm::{LIMIT_IF_SLOW, LIMIT_WITHOUT_RHYTHM};
use super::snapshot::Snapshot;
use super::{gpu, ranges};
use crate::diagnosis::words;

/// What the calls of NCCL say, as a sentence, and whether ranks made different ones.
fn disagreement(snapshot: &Snapshot) -> Option<(String, bool)> {
    let trace = snapshot.trace;
    let found = snapshot.reading.order.disagreement().filter(|_| trace.window.opened_by.is_none())?;
    let leaders: BTreeMap<ImageId, ThreadId> =
        snapshot.moments.all().map(|(image, moment)| (image, moment.leader)).collect();
    let sides = found.sides.iter().map(|(call, images)| {
        let names = snapshot.names(&Vec::from_iter(images.iter().map(|image| leaders[image])));
        match *call {
            Some((name, bytes)) => {
                format!("{names} called {} of {}", words::call(trace, name), counted(bytes, "byte"))
            }
            None => format!("{names} made no call"),
        }
    });
    let sentence =
        format!("As collective number {} of a communicator, {}.", found.number, listed(sides.collect()));
    Some((sentence, found.sides.iter().filter(|side| side.0.is_some()).count() > 1))
}

pub fn find(snapshot: &Snapshot) -> Option<Case> {
    let waiters = waiters(snapshot);
    let image = |thread| snapshot.trace.thread(thread).image;
    let waiting: HashSet<ImageId> = waiters.iter().map(|waiter| image(waiter.thread)).collect();
    // The hang is as long as the wait of the rank that came last.
    let last = waiters.iter().min_by_key(|waiter| snapshot.stall(waiter.thread).nanos())?;
    let rhythm = waiters
        .iter()
        .map(|waiter| waiter.rhythm(snapshot))
        .max_by_key(|rhythm| (rhythm.is_known(), rhythm.longest))?;
    let mut case = Case {
        title: String::new(),
        evidence: snapshot.sentences(waiters.iter().map(|waiter| waiter.doing(snapshot))),
        remedy: "Every rank must call the same collectives in the same order. Look for a branch, an error or an end of data that only some ranks meet.",
        time: snapshot.stall(last.thread),
        threads: waiters.iter().map(|waiter| waiter.thread).collect(),
        rhythm,
        limit: 0,
        is_sure: rhythm.is_known(),
    };
    let disagreement = last.is_on_gpu.then(|| disagreement(snapshot)).flatten();
    let absent: Vec<ThreadId> =
        leaders(snapshot, &waiters).into_iter().filter(|&leader| !waiting.contains(&image(leader))).collect();
    if absent.is_empty() {
        blame_the_collective(
            snapshot,
            &mut case,
            &waiters,
            disagreement.as_ref().is_some_and(|found| found.1),
        );
    } else {
        blame_the_absent(snapshot, &mut case, &waiters, absent)?;
    }
    case.evidence.extend(disagreement.map(|found| found.0));
    case.evidence.push(if last.is_on_gpu {
        gpu::rhythm_evidence(rhythm)
    } else {
        rhythm.evidence("collectives")
    });
    Some(case)
}

/// Every rank of the trace is in a collective.
fn blame_the_collective(snapshot: &Snapshot, case: &mut Case, waiters: &[Waiter], have_calls_differed: bool) {
    let mut sides = BTreeMap::<&str, Vec<ThreadId>>::new();
    for waiter in waiters {
        sides.entry(&waiter.collective).or_default().push(waiter.thread);
    }
    let mut sides = Vec::from_iter(sides);
    sides.sort_by_key(|side| side.1.len());
    // The first kernel without a record may be one that has ended, so kernels alone prove no mismatch.
    let is_on_gpu = waiters.iter().any(|waiter| waiter.is_on_gpu);
    let is_mismatched = have_calls_differed || sides.len() > 1 && !is_on_gpu;
    let (names, when) = (snapshot.names(&case.threads), snapshot.beginning(case.threads[0]));
    case.title = if have_calls_differed {
        format!("{names} called different collectives, and began to wait {when}")
    } else if sides.len() > 1 {
        let sides =
            sides.iter().map(|(collective, threads)| format!("{} in {collective}", snapshot.names(threads)));
        format!("the ranks began to wait in different collectives {when}: {}", listed(sides.collect()))
    } else {
        format!("{names} began to wait in {} {when}, and it never ended", sides[0].0)
    };
    if !is_mismatched {
        case.is_sure = false;
        case.remedy = "If the job has more ranks, record and merge them all. Otherwise compare the sizes and the communicators \
                       that the ranks give, and check the network. `-t nccl` records those of NCCL.";
        // A rank that has not got as far as the collective has other work ahead of that.
        let has_reached_it = |thread| {
            snapshot
                .pending(thread)
                .first()
                .is_none_or(|first| first.class(snapshot.trace) != KernelClass::Compute)
        };
        let behind = case
            .threads
            .iter()
            .copied()
            .min_by_key(|&thread| (has_reached_it(thread), snapshot.stall(thread).start));
        case.evidence.extend(behind.filter(|_| is_on_gpu).map(|thread| gpu::work_evidence(snapshot, thread)));
        case.evidence.push("No rank of this trace is outside a collective.".into());
    }
    case.limit = match (case.rhythm.is_known(), is_mismatched) {
        _ if waiters.len() == 1 && !waiters[0].is_at_work(snapshot) => NEVER,
        (true, true) => snapshot.moments.least_stall,
        (true, false) | (false, true) => LIMIT_IF_SLOW,
        (false, false) => LIMIT_WITHOUT_RHYTHM,
    };
}

/// `None` if a rank that has not come is working, or is waiting for the job's clients.
fn blame_the_absent(
    snapshot: &Snapshot,
    case: &mut Case,
    waiters: &[Waiter],
    absent: Vec<ThreadId>,
) -> Option<()> {
    // The hosts of a merged trace may have been stopped one after another.
    let has_left = |&leader: &ThreadId| {
        snapshot.moment(leader).life.end < case.time.middle() && !snapshot.is_suspect(leader)
    };
    let (left, mut stuck): (Vec<ThreadId>, Vec<ThreadId>) = absent.into_iter().partition(has_left);
    let has_a_reason = |&leader: &ThreadId| {
        !snapshot.activity(leader).is_stalled()
            || snapshot.waits_for_clients(leader)
            || snapshot.is_helped(leader)
            || gpu::went_on(snapshot, leader)
    };
    if stuck.iter().any(has_a_reason) {
        return None;
    }
    stuck.sort_by_key(|&leader| snapshot.stall(leader).start);
    let (others, collective) = (snapshot.names(&case.threads), &waiters[0].collective);
    let waits = if waiters.len() == 1 { "waits" } else { "wait" };
    let mut evidence = Vec::new();
    if let Some(&first) = stuck.first() {
        let (names, when) = (snapshot.names(&stuck), snapshot.beginning(first));
        let them = if stuck.len() == 1 { "it" } else { "them" };
        case.title = format!(
            "{names} stopped making progress {when}, and {others} {waits} for {them} in {collective}"
        );
        case.remedy = "Find out why that rank does not go on. The others are only waiting for it.";
        // A rank that has worked for most of the others' wait has only just stalled.
        if snapshot.stall(first).nanos() < case.time.nanos() / 2 {
            case.time = snapshot.stall(first);
        }
        evidence = snapshot.activities(&stuck);
        evidence.extend(gpu::waits_for_the_gpu(snapshot, first).then(|| gpu::work_evidence(snapshot, first)));
        evidence.extend(snapshot.activities(&stuck_beside(snapshot, first)));
    } else {
        case.title =
            format!("{others} {waits} in {collective} for {}, which had ended", snapshot.names(&left));
        case.is_sure &= snapshot.trace.alignment().is_none();
    }
    if !left.is_empty() {
        let or_its_trace = if snapshot.trace.alignment().is_some() { ", or the recording had" } else { "" };
        evidence
            .push(format!("{} had ended before that{or_its_trace}.", capitalised(&snapshot.names(&left))));
    }
    let may_be_slow = |&leader: &ThreadId| {
        snapshot.activity(leader).can_end_by_itself() || gpu::waits_for_the_gpu(snapshot, leader)
    };
    let is_slow = stuck.iter().any(may_be_slow);
    let least = match (case.rhythm.is_known(), is_slow) {
        _ if !waiters.iter().any(|waiter| waiter.is_at_work(snapshot)) => NEVER,
        (true, false) => 0,
        (false, false) if snapshot.fills_the_capture(waiters[0].thread) => 0,
        (true, true) | (false, false) => LIMIT_IF_SLOW,
        (false, true) => LIMIT_WITHOUT_RHYTHM,
    };
    case.limit = stuck.iter().map(|&leader| snapshot.patience(leader)).fold(least, u64::max);
    case.is_sure &= !is_slow;
    case.evidence.splice(..0, evidence);
    case.threads.splice(..0, stuck);
    case.threads.extend(left);
    Some(())
}

/// The threads of its rank for which a leading thread may be waiting: a mutex's holder, or a stuck worker.
fn stuck_beside(snapshot: &Snapshot, leader: ThreadId) -> Vec<ThreadId> {
    let mut threads = ranges::holders(snapshot, leader);
    if threads.is_empty() {
        threads = ranges::stuck_threads(snapshot);
    }
    threads.retain(|&thread| thread != leader && snapshot.team(thread) == snapshot.team(leader));
    threads
}
