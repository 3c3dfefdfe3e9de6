//! The processes of a distributed job, and which of them are in a collective.

use std::collections::BTreeMap;

use cutrace_model::{ImageId, KernelClass, OsClass, Source, ThreadId};
use hashbrown::HashSet;

use super::activity::Activity;
use super::calls::Awaited;
use super::gpu;
use super::moments::ProcessMoment;
use super::reading::{Call, Timed, host_collective};
use super::rhythm::Rhythm;
use super::snapshot::Snapshot;
use crate::diagnosis::words;

/// A process that is in a collective.
pub struct Waiter {
    /// The thread that waits for it.
    pub thread: ThreadId,
    pub collective: String,
    awaited: Awaited,
    pub is_on_gpu: bool,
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
            if range.time.nanos() < snapshot.moments.least_stall {
                return None;
            }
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
        // The leading thread also waits while autograd's runs the backward pass, and begins collectives.
        let in_the_background = || in_a_range().or_else(in_a_kernel).filter(|_| !snapshot.is_helped(leader));
        let waiter = threads().find_map(in_a_call).or_else(in_the_background)?;
        (snapshot.is_suspect(waiter.thread) && snapshot.activity(leader).is_stalled()).then_some(waiter)
    }

    pub fn rhythm(&self, snapshot: &Snapshot) -> Rhythm {
        if self.is_on_gpu {
            return gpu::rhythm(snapshot, self.thread);
        }
        snapshot
            .process(self.thread)
            .rhythm_of_all(|_, awaited| awaited.is_some_and(Awaited::is_communication))
    }

    /// An idle worker waits for its next order in a broadcast or a receive, but not in the middle of a step.
    pub fn is_at_work(&self, snapshot: &Snapshot) -> bool {
        self.awaited == Awaited::Collective || snapshot.overdue_ranges(self.thread).next().is_some()
    }

    pub fn doing(&self, snapshot: &Snapshot) -> (ThreadId, String) {
        let doing = if self.is_on_gpu {
            format!("{}, behind {}", snapshot.doing(self.thread), self.collective)
        } else {
            format!("waiting in {}", self.collective)
        };
        (self.thread, doing)
    }
}

pub fn waiters(snapshot: &Snapshot) -> Vec<Waiter> {
    let mut waiters: Vec<Waiter> =
        snapshot.moments.all().filter_map(|(_, moment)| Waiter::of(snapshot, moment)).collect();
    // A process that has been replaced holds nothing up any more.
    let leaders: HashSet<ThreadId> = leaders(snapshot, &waiters).into_iter().collect();
    waiters.retain(|waiter| {
        snapshot.is_still_there(waiter.thread) || leaders.contains(&snapshot.moment(waiter.thread).leader)
    });
    waiters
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
pub fn leaders(snapshot: &Snapshot, waiters: &[Waiter]) -> Vec<ThreadId> {
    let waiting: HashSet<ThreadId> =
        waiters.iter().map(|waiter| snapshot.moment(waiter.thread).leader).collect();
    let (mut by_rank, mut unnumbered) = (BTreeMap::new(), Vec::new());
    let with_rank = |image: ImageId| {
        let image = snapshot.trace.image(image);
        (&image.host, image.pid, image.rank)
    };
    let ranked: HashSet<_> = snapshot.moments.all().map(|(image, _)| with_rank(image)).collect();
    for (image, &ProcessMoment { leader, life, .. }) in snapshot.moments.all() {
        let (image, has_communicated) =
            (snapshot.trace.image(image), waiting.contains(&leader) || has_communicated(snapshot, leader));
        let Some(rank) = image.rank else {
            unnumbered.extend((has_communicated && snapshot.is_still_there(leader)).then_some(leader));
            continue;
        };
        let is_a_wrapper = is_a_wrapper(snapshot, leader);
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

/// A shell that only waits for the program is not the program.
pub fn is_a_wrapper(snapshot: &Snapshot, thread: ThreadId) -> bool {
    let waits_for_a_child = |call: Call| {
        matches!(snapshot.trace.names.os_class(call.name), OsClass::ChildWait | OsClass::CommandWait)
    };
    snapshot.activity(thread).call().is_some_and(waits_for_a_child)
}
