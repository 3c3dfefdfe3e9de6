//! Mutexes that can never be had: a cycle of holders, or a holder that has exited.

use cutrace_model::ThreadId;
use cutrace_text::counted;
use hashbrown::HashSet;

use super::activity::Activity;
use super::case::Case;
use super::members;
use super::rhythm::Rhythm;
use super::snapshot::Snapshot;

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Unvisited,
    OnThePath,
    MayGoOn,
    /// It waits, perhaps through others, for the knot with this number.
    Doomed(usize),
}

/// Follows each thread's holders once. Returns the *knots*, each a cycle or the waiter for an exited thread, and the fates.
fn knots(snapshot: &Snapshot) -> (Vec<Vec<ThreadId>>, Vec<Fate>) {
    let is_waiting = |&thread: &ThreadId| {
        snapshot.stall(thread).nanos() >= snapshot.moments.least_stall && snapshot.is_still_there(thread)
    };
    let (mut knots, mut fates) = (Vec::new(), vec![Fate::Unvisited; snapshot.trace.threads.len()]);
    for first in snapshot.threads() {
        let (mut path, mut at) = (Vec::new(), first);
        let fate = loop {
            let knot = match fates[at.0 as usize] {
                fate @ (Fate::MayGoOn | Fate::Doomed(_)) => break fate,
                Fate::OnThePath => path.iter().copied().skip_while(|&thread| thread != at).collect(),
                Fate::Unvisited => {
                    fates[at.0 as usize] = Fate::OnThePath;
                    path.push(at);
                    match Some(at).filter(is_waiting).and_then(|waiter| snapshot.holder(waiter)) {
                        None => break Fate::MayGoOn,
                        Some(holder) if matches!(snapshot.activity(holder), Activity::Exited) => vec![at],
                        Some(holder) => {
                            at = holder;
                            continue;
                        }
                    }
                }
            };
            knots.push(knot);
            break Fate::Doomed(knots.len() - 1);
        };
        for thread in path {
            fates[thread.0 as usize] = fate;
        }
    }
    (knots, fates)
}

pub fn find(snapshot: &Snapshot) -> Option<Case> {
    let (knots, fates) = knots(snapshot);
    let closer = |knot: &[ThreadId]| knot.iter().copied().max_by_key(|&thread| snapshot.stall(thread).start);
    let closed_at = |knot: &[ThreadId]| closer(knot).map(|thread| snapshot.stall(thread).start);
    let (number, knot) = knots.iter().enumerate().min_by_key(|(_, knot)| closed_at(knot))?;
    let (last, names) = (closer(knot)?, snapshot.names(knot));
    let (what, remedy) = match snapshot.holder(knot[0])? {
        _ if knot.len() > 1 => (
            format!("{names} deadlocked in a cycle of locks"),
            "Take these mutexes in one order everywhere, or release one before taking the next.",
        ),
        holder if holder == knot[0] => (
            format!("{names} locked a mutex that it already held"),
            "Lock it only once, or make it recursive.",
        ),
        holder => (
            format!("{names} began to wait for a mutex whose holder, {}, has exited,", snapshot.name(holder)),
            "Release the mutex on every way out of the thread.",
        ),
    };
    let in_knot: HashSet<ThreadId> = knot.iter().copied().collect();
    let is_behind =
        |thread: &ThreadId| fates[thread.0 as usize] == Fate::Doomed(number) && !in_knot.contains(thread);
    let behind: Vec<ThreadId> = snapshot.threads().filter(is_behind).collect();
    let (ranks, of_ranks) = members::waiting(snapshot);
    let others = (knots.len() > 1)
        .then(|| format!("The trace has {}.", counted(knots.len() - 1, "more such deadlock")));
    let mut evidence = [snapshot.activities(knot), snapshot.activities(&behind), of_ranks].concat();
    evidence.extend(others);
    Some(Case {
        title: format!("{what} {}", snapshot.beginning(last)),
        evidence,
        remedy,
        time: snapshot.stall(last),
        threads: [&knot[..], &behind, &ranks].concat(),
        rhythm: Rhythm::default(),
        limit: 0,
        // In a process that was killed, the holder is the one from when the wait began.
        is_sure: snapshot.holder(last).is_some_and(|holder| in_knot.contains(&holder))
            || snapshot.trace.process_of(last).end.is_none(),
    })
}
