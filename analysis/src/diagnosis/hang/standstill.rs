//! A program whose leading threads all wait, where no range or collective says what for.

use cutrace_model::ThreadId;

use super::activity::Activity;
use super::calls::{Awaited, is_endless};
use super::case::{Case, NEVER};
use super::members;
use super::reading::Timed;
use super::rhythm::{FEWEST, LIMIT_IF_SLOW, LIMIT_WITHOUT_RHYTHM, Rhythm};
use super::snapshot::Snapshot;

const REMEDY: &str = "Find out which thread should have ended that wait, and why it did not.";

fn waits_for_a_thread(snapshot: &Snapshot, thread: ThreadId) -> bool {
    snapshot.is_suspect(thread) && snapshot.activity(thread).awaited() == Some(Awaited::Thread)
}

fn rhythm_of_its_call(snapshot: &Snapshot, thread: ThreadId) -> Rhythm {
    let call = snapshot.activity(thread).call();
    call.map(|call| snapshot.process(thread).rhythm(Timed::Call(call.name))).unwrap_or_default()
}

pub fn find(snapshot: &Snapshot) -> Option<Case> {
    let leaders = members::leaders(snapshot, &members::waiters(snapshot));
    let is_a_job = leaders.len() > 1;
    let of_job = is_a_job.then(|| of_ranks(snapshot, leaders)).flatten();
    if snapshot.is_triggered() {
        of_job.or_else(|| of_a_trigger(snapshot))
    } else if is_a_job {
        of_job
    } else {
        of_one_program(snapshot)
    }
}

/// Without its collectives, the trace shows only that no rank goes on.
fn of_ranks(snapshot: &Snapshot, mut leaders: Vec<ThreadId>) -> Option<Case> {
    let is_stuck = |&leader: &ThreadId| {
        snapshot.is_suspect(leader) && !snapshot.waits_for_clients(leader) && !snapshot.is_helped(leader)
    };
    let waits = |&leader: &ThreadId| waits_for_a_thread(snapshot, leader);
    let is_triggered = snapshot.is_triggered();
    if !leaders.iter().all(is_stuck) || !is_triggered && !leaders.iter().any(waits) {
        return None;
    }
    // Where the collectives are known, their rule has judged these waits.
    if !is_triggered && !members::waiters(snapshot).is_empty() {
        return None;
    }
    leaders.sort_by_key(|&leader| snapshot.stall(leader).start);
    let last = *leaders.last()?;
    let rhythms = leaders.iter().map(|&leader| rhythm_of_its_call(snapshot, leader));
    let rhythm = rhythms.max_by_key(|rhythm| (rhythm.is_known(), rhythm.longest))?;
    let least = match leaders.iter().all(waits) {
        true if rhythm.is_known() => 0,
        true if leaders.iter().all(|&leader| snapshot.fills_the_capture(leader)) => LIMIT_IF_SLOW,
        _ => LIMIT_WITHOUT_RHYTHM,
    };
    let mut evidence = snapshot.activities(&leaders);
    evidence.push("The trace shows no collective, so it does not say which rank waits for which. `-t nccl,mpi` records those of NCCL and MPI.".into());
    Some(Case {
        title: format!("every rank had stopped making progress {}", snapshot.beginning(last)),
        evidence,
        remedy: "Start with the rank that is somewhere else than the others.",
        time: snapshot.stall(last),
        limit: leaders.iter().map(|&leader| snapshot.patience(leader)).fold(least, u64::max),
        threads: leaders,
        rhythm,
        is_sure: false,
    })
}

/// The trigger has called it a hang, so this only says where each thread is.
fn of_a_trigger(snapshot: &Snapshot) -> Option<Case> {
    let is_stalled = |&thread: &ThreadId| snapshot.is_suspect(thread) && snapshot.is_still_there(thread);
    let mut threads: Vec<ThreadId> = snapshot.threads().filter(is_stalled).collect();
    threads.sort_by_key(|&thread| {
        let (leads, is_in_a_range) =
            (snapshot.moment(thread).leader == thread, !snapshot.facts(thread).ranges.is_empty());
        let is_idle = snapshot.waits_for_clients(thread) || members::is_a_wrapper(snapshot, thread);
        (!leads && !is_in_a_range, is_idle, !is_in_a_range, !leads)
    });
    let (&first, others) = threads.split_first()?;
    Some(Case {
        title: format!("{} stopped making progress {}", snapshot.name(first), snapshot.beginning(first)),
        evidence: [snapshot.activities(&[first]), snapshot.activities(others)].concat(),
        remedy: REMEDY,
        time: snapshot.stall(first),
        threads,
        rhythm: Rhythm::default(),
        limit: NEVER,
        is_sure: false,
    })
}

fn of_one_program(snapshot: &Snapshot) -> Option<Case> {
    let is_alive = |&thread: &ThreadId| {
        snapshot.is_still_there(thread) && !matches!(snapshot.activity(thread), Activity::Exited)
    };
    let is_a_wrapper = |&thread: &ThreadId| members::is_a_wrapper(snapshot, thread);
    let leaders = snapshot.moments.all().map(|(_, moment)| moment.leader).filter(is_alive);
    let leader =
        leaders.max_by_key(|leader| (snapshot.progress.of(*leader).beats(), !is_a_wrapper(leader)))?;
    let mut threads: Vec<ThreadId> =
        snapshot.threads().filter(is_alive).filter(|thread| *thread != leader).collect();
    threads.retain(|thread| {
        !is_a_wrapper(thread) || snapshot.trace.thread(*thread).image == snapshot.trace.thread(leader).image
    });
    let waits_endlessly = |&thread: &ThreadId| {
        let Activity::Blocked(call) = snapshot.activity(thread) else { return false };
        is_endless(snapshot.trace, call.name)
    };
    let is_total = waits_endlessly(&leader) && threads.iter().all(waits_endlessly);
    // A pool that is given no work waits in the same way, but its main thread has had no loop of its own.
    let has_a_loop =
        snapshot.progress.of(leader).beats() >= FEWEST && snapshot.main_beside(leader) == Some(leader);
    let is_idle = snapshot.is_in_a_server(leader) || snapshot.is_helped(leader);
    let was_stuck_before = snapshot.fills_the_capture(leader);
    let is_suspect =
        waits_for_a_thread(snapshot, leader) && (is_total || (has_a_loop || was_stuck_before) && !is_idle);
    if !is_suspect {
        return None;
    }
    if !is_total {
        threads.clear();
    }
    let mut evidence = [snapshot.activities(&[leader]), snapshot.activities(&threads)].concat();
    evidence.extend(is_total.then(|| {
        "Every thread waits with no time limit, so only a signal, or a process that was not traced, could wake one.".into()
    }));
    threads.insert(0, leader);
    // Another thread may have worked for most of the leader's wait.
    let shortest = threads.iter().map(|&thread| snapshot.stall(thread)).min_by_key(|stall| stall.nanos());

    Some(Case {
        title: format!("{} stopped making progress {}", snapshot.name(leader), snapshot.beginning(leader)),
        evidence,
        remedy: REMEDY,
        time: shortest.filter(|_| is_total).unwrap_or(snapshot.stall(leader)),
        threads,
        rhythm: if is_total { Rhythm::default() } else { rhythm_of_its_call(snapshot, leader) },
        limit: match (is_total, has_a_loop) {
            (true, true) => snapshot.moments.least_stall,
            (true, false) => LIMIT_WITHOUT_RHYTHM,
            (false, _) => NEVER,
        },
        is_sure: false,
    })
}
