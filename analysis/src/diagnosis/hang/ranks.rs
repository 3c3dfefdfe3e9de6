//! Ranks that wait in a collective: for one that never came, or for one that called another.

use std::collections::BTreeMap;

use cutrace_model::{ImageId, KernelClass, Source, ThreadId};
use cutrace_text::counted;
use hashbrown::HashSet;

use super::activity::Activity;
use super::calls::Awaited;
use super::case::{Case, NEVER};
use super::describe::{capitalised, listed};
use super::moments::ProcessMoment;
use super::reading::{Timed, host_collective};
use super::rhythm::{LIMIT_IF_SLOW, LIMIT_WITHOUT_RHYTHM, Rhythm};
use super::snapshot::Snapshot;
use super::{gpu, ranges};
use crate::diagnosis::words;

/// A process that is in a collective.
struct Waiter {
    /// The thread that waits for it.
    thread: ThreadId,
    collective: String,
    awaited: Awaited,
    is_on_gpu: bool,
}

impl Waiter {
    fn of(snapshot: &Snapshot, moment: &ProcessMoment) -> Option<Self> {
        let (trace, leader) = (snapshot.trace, moment.leader);
        let threads = || moment.threads.iter().copied();
        let in_a_call = |thread| {
            let Activity::Blocked(call) = snapshot.activity(thread) else { return None };
            let collective = call.awaited.is_communication().then(|| words::call(trace, call.name))?;
            Some(Self { thread, collective, awaited: call.awaited, is_on_gpu: false })
        };
        // gloo runs a collective on a worker, while the thread that called it waits.
        let in_a_range = || {
            let ranges = threads().flat_map(|thread| &snapshot.facts(thread).ranges);
            let open =
                ranges.filter_map(|range| Some((range, host_collective(trace, range.name, range.class)?)));
            let (range, awaited) = open.min_by_key(|(range, _)| range.time.start)?;
            Some(Self {
                thread: leader,
                collective: words::range(trace, range.name),
                awaited,
                is_on_gpu: false,
            })
        };
        let in_a_kernel = || {
            let launch =
                snapshot.pending(leader).iter().find(|launch| launch.class(trace) != KernelClass::Compute)?;
            // With no thread waiting for the GPU, only a missing record says that the kernel has not ended.
            let is_known =
                snapshot.process(leader).queue.is_timed() && !trace.lost.contains_key(Source::Gpu.name());
            let thread = threads().find(|&thread| gpu::waits_for_the_gpu(snapshot, thread));
            let thread = thread.or(is_known.then_some(leader)).filter(|_| !gpu::went_on(snapshot, leader))?;
            let awaited = if launch.class(trace) == KernelClass::Collective {
                Awaited::Collective
            } else {
                Awaited::Message
            };
            Some(Self { thread, collective: gpu::spell(snapshot, launch), awaited, is_on_gpu: true })
        };
        let waiter = threads().find_map(in_a_call).or_else(in_a_range).or_else(in_a_kernel)?;
        (snapshot.is_suspect(waiter.thread) && snapshot.activity(leader).is_stalled()).then_some(waiter)
    }

    fn rhythm(&self, snapshot: &Snapshot) -> Rhythm {
        if self.is_on_gpu {
            return gpu::rhythm(snapshot, self.thread);
        }
        snapshot
            .process(self.thread)
            .rhythm_of_all(|_, awaited| awaited.is_some_and(Awaited::is_communication))
    }

    /// An idle worker waits for its next order in a broadcast or a receive, but not in the middle of a step.
    fn is_at_work(&self, snapshot: &Snapshot) -> bool {
        self.awaited == Awaited::Collective || snapshot.overdue_ranges(self.thread).next().is_some()
    }

    fn doing(&self, snapshot: &Snapshot) -> (ThreadId, String) {
        let doing = if self.is_on_gpu {
            format!("{}, behind {}", snapshot.doing(self.thread), self.collective)
        } else {
            format!("waiting in {}", self.collective)
        };
        (self.thread, doing)
    }
}

fn waiters(snapshot: &Snapshot) -> Vec<Waiter> {
    snapshot.moments.all().filter_map(|(_, moment)| Waiter::of(snapshot, moment)).collect()
}

/// The threads that wait in collectives, and the sentences about them.
pub fn waiting(snapshot: &Snapshot) -> (Vec<ThreadId>, Vec<String>) {
    let waiters = waiters(snapshot);
    let sentences = snapshot.sentences(waiters.iter().map(|waiter| waiter.doing(snapshot)));
    (waiters.iter().map(|waiter| waiter.thread).collect(), sentences)
}

fn has_communicated(snapshot: &Snapshot, thread: ThreadId) -> bool {
    let communicates = |timed, awaited: Option<Awaited>| {
        awaited.is_some_and(Awaited::is_communication)
            || matches!(timed, Timed::Kernel(name) if snapshot.trace.names.kernel_class(name) != KernelClass::Compute)
    };
    snapshot.process(thread).rhythm_of_all(communicates).count > 0
}

/// The leading thread of each rank. A rank's workers and its wrapper have its number too, but do not communicate.
pub fn leaders(snapshot: &Snapshot) -> Vec<ThreadId> {
    let (mut by_rank, mut unnumbered) = (BTreeMap::new(), Vec::new());
    let with_rank = |image: ImageId| {
        let image = snapshot.trace.image(image);
        (&image.host, image.pid, image.rank)
    };
    let ranked: HashSet<_> = snapshot.moments.all().map(|(image, _)| with_rank(image)).collect();
    for (image, &ProcessMoment { leader, life, .. }) in snapshot.moments.all() {
        let (image, has_communicated) = (snapshot.trace.image(image), has_communicated(snapshot, leader));
        let Some(rank) = image.rank else {
            unnumbered.extend((has_communicated && snapshot.is_still_there(leader)).then_some(leader));
            continue;
        };
        let is_a_wrapper = snapshot.activity(leader).awaited() == Some(Awaited::Work);
        let is_a_worker = ranked.contains(&(&image.host, image.parent_pid, image.rank));
        // A rank that was restarted has its last process.
        let merit = (
            has_communicated,
            snapshot.is_still_there(leader),
            !is_a_wrapper,
            !is_a_worker,
            life.end,
            leader,
        );
        by_rank.entry(rank).and_modify(|best| *best = merit.max(*best)).or_insert(merit);
    }
    by_rank.into_values().map(|merit| merit.5).chain(unnumbered).collect()
}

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
        leaders(snapshot).into_iter().filter(|&leader| !waiting.contains(&image(leader))).collect();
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
        case.evidence.extend(is_on_gpu.then(|| gpu::work_evidence(snapshot, case.threads[0])));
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
    let has_left = |&leader: &ThreadId| snapshot.moment(leader).life.end < case.time.middle();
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
