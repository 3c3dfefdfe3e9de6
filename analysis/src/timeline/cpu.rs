//! What scheduling, stacks, library calls and metrics add to a timeline.

use crate::cause::Cause;
use cutrace_model::Nanos;
use cutrace_model::{CompetingThread, LibraryCall, Metric, StackId, ThreadId};

/// A time for which a thread was off its CPU.
#[derive(Clone, Copy)]
pub struct Pause {
    pub start: Nanos,
    pub end: Nanos,
    pub cause: Cause,
    /// The CPU that it left.
    pub cpu: u32,
}

/// What was observed of one thread from outside. Each list is in order.
#[derive(Default)]
pub struct CpuTrack {
    pub pauses: Vec<Pause>,
    /// Where scheduling is coarse: a stretch, and for how much of it the thread waited for a CPU.
    pub waits: Vec<(Nanos, Nanos, u64)>,
    pub samples: Vec<(Nanos, StackId)>,
    /// By the starts of their calls.
    pub backtraces: Vec<(Nanos, StackId)>,
    /// Its collective calls of MPI, and its calls of NCCL that communicate.
    pub collectives: Vec<(Nanos, Nanos, LibraryCall)>,
    /// When it launched each kernel that communicates.
    pub(super) communication_launches: Vec<Nanos>,
}

impl CpuTrack {
    pub(super) fn arrange(&mut self) {
        self.pauses.sort_unstable_by_key(|pause| pause.start);
        self.pauses.dedup_by(|later, kept| later.start < kept.end);
        self.samples.sort_unstable();
        self.backtraces.sort_unstable();
        self.collectives.sort_unstable_by_key(|collective| collective.0);
        self.communication_launches.sort_unstable();
    }

    /// Whether it launched a kernel that communicates in this time.
    pub(crate) fn launched_between(&self, start: Nanos, end: Nanos) -> bool {
        let launches = &self.communication_launches;
        launches.get(launches.partition_point(|&time| time < start)).is_some_and(|&time| time < end)
    }

    pub(crate) fn samples_in(&self, start: Nanos, end: Nanos) -> &[(Nanos, StackId)] {
        let from = &self.samples[self.samples.partition_point(|sample| sample.0 < start)..];
        &from[..from.partition_point(|sample| sample.0 < end)]
    }

    /// The first backtrace in this time. A call of the runtime has that of a driver call inside it.
    pub(crate) fn backtrace_in(&self, start: Nanos, end: Nanos) -> Option<StackId> {
        self.backtraces
            .get(self.backtraces.partition_point(|found| found.0 < start))
            .filter(|found| found.0 < end)
            .map(|found| found.1)
    }
}

/// What was observed of whole machines, each with the thread that stands for its machine.
#[derive(Default)]
pub struct Machines {
    pub competitors: Vec<(ThreadId, CompetingThread)>,
    /// Clocks and throttling.
    pub metrics: Vec<(Nanos, ThreadId, Metric)>,
}
