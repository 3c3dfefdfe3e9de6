//! Tells the semaphores that are used as locks, as Python's are, from those that hand work over.

use std::collections::{BTreeMap, BTreeSet};

use cutrace_ffi::calls::OsClass;
use cutrace_model::Nanos;

use super::Timeline;
use crate::cause::Cause;
use crate::intervals::IntervalSet;

#[derive(Default)]
struct Uses {
    waits: Vec<(Nanos, Nanos)>,
    /// The posts by a thread whose last use of the semaphore was a wait.
    releases: Vec<Nanos>,
}

impl Uses {
    /// Whether most threads that have waited for it go on to post it while another is waiting.
    fn are_those_of_a_lock(self) -> bool {
        let count = self.waits.len();
        let awaited: Vec<_> = IntervalSet::new(self.waits).spans().collect();
        let is_awaited = |&&time: &&Nanos| {
            awaited.get(awaited.partition_point(|wait| wait.1 <= time)).is_some_and(|wait| wait.0 <= time)
        };
        count > 2 && 2 * self.releases.iter().filter(is_awaited).count() >= count
    }
}

impl Timeline<'_> {
    pub(super) fn find_semaphore_locks(&mut self) {
        let mut uses = BTreeMap::<_, Uses>::new();
        for (thread, track) in self.threads() {
            let mut held = BTreeSet::new();
            for call in track.calls.iter().filter(|call| call.object != 0) {
                let key = (self.process_of(thread), call.object);
                if call.os_class == OsClass::SemaphoreWait {
                    held.insert(call.object);
                    uses.entry(key).or_default().waits.push((call.start, call.end));
                } else if call.os_class == OsClass::SemaphorePost && held.remove(&call.object) {
                    uses.entry(key).or_default().releases.push(call.start);
                }
            }
        }
        let locks: BTreeSet<_> =
            uses.into_iter().filter_map(|(key, uses)| uses.are_those_of_a_lock().then_some(key)).collect();
        if locks.is_empty() {
            return;
        }
        for thread in self.threads().map(|(thread, _)| thread).collect::<Vec<_>>() {
            let process = self.process_of(thread);
            for call in &mut self.thread_tracks[thread.0 as usize].calls {
                if call.os_class == OsClass::SemaphoreWait && locks.contains(&(process, call.object)) {
                    call.cause = Cause::Lock;
                }
            }
        }
    }
}
