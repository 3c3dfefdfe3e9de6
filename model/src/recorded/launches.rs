//! Joins GPU work to the call that launched it, in bounded memory. Either may come first in the file.

use hashbrown::HashMap;

use super::call_table::{CallTable, Key};
use crate::{ApiCall, ApiClass, Detail, Event, Launch, Metadata, NameId, Nanos};

/// Far more than a GPU can have queued, or than are recorded between two blocks of one thread.
const GENERATION: usize = 1 << 18;

/// The last one or two generations of calls. One that is used stays, as a graph's does for all its nodes.
#[derive(Default)]
struct RecentCalls<const SIZE: usize = GENERATION>([CallTable; 2]);

impl<const SIZE: usize> RecentCalls<SIZE> {
    #[inline]
    fn insert(&mut self, key: Key, launch: Launch) {
        if self.0[0].len() >= SIZE {
            self.0.swap(0, 1);
            self.0[0].clear();
        }
        self.0[0].insert(key, launch);
    }

    #[inline]
    fn take(&mut self, key: Key) -> Option<Launch> {
        self.0.iter_mut().find_map(|generation| generation.remove(key))
    }

    fn get(&mut self, key: Key) -> Option<Launch> {
        if let Some(launch) = self.0[0].get(key) {
            return Some(launch);
        }
        let launch = self.0[1].remove(key)?;
        self.insert(key, launch);
        Some(launch)
    }
}

#[derive(Default)]
pub struct Launches {
    /// Three kinds of call, so that a flood of one cannot push out another: submissions whose work has not
    /// come yet, submissions that may have more, and all the others.
    awaited: RecentCalls,
    joined: RecentCalls,
    others: RecentCalls,
    /// In place of `joined`, for launches of one kernel. A table that stays in the CPU's cache is enough for those.
    joined_kernels: RecentCalls<{ 1 << 10 }>,
    /// The name of the last call that was joined, and whether it is such a launch.
    last_name: Option<(NameId, bool)>,
    /// Work whose call has not come yet.
    waiting: HashMap<Key, Vec<Event>>,
    waiting_count: usize,
}

impl Launches {
    pub fn add_call(
        &mut self,
        metadata: &Metadata,
        call: &ApiCall,
        launch: Launch,
        visit: &mut impl FnMut(&Event),
    ) {
        let key = (metadata.thread(launch.thread).image, call.correlation);
        let submits = metadata.names.api_class(call.name).submits_work();
        let waiting =
            if self.waiting_count == 0 { Vec::new() } else { self.waiting.remove(&key).unwrap_or_default() };
        let recent = match (submits, waiting.is_empty()) {
            (true, true) => &mut self.awaited,
            (true, false) => &mut self.joined,
            (false, _) => &mut self.others,
        };
        recent.insert(key, launch);
        for mut event in waiting {
            self.waiting_count -= 1;
            visit(joined(&mut event, launch));
        }
    }

    #[inline(always)]
    pub fn add_work(&mut self, metadata: &Metadata, event: &mut Event, visit: &mut impl FnMut(&Event)) {
        let key = (metadata.thread(event.thread).image, event.gpu_work().map_or(0, |work| work.correlation));
        let first = self.awaited.take(key);
        if let Some(launch) = first {
            if self.launches_one_kernel(metadata, launch.name) {
                self.joined_kernels.insert(key, launch);
            } else {
                self.joined.insert(key, launch);
            }
        }
        match first
            .or_else(|| self.joined.get(key))
            .or_else(|| self.joined_kernels.get(key))
            .or_else(|| self.others.get(key))
        {
            Some(launch) => visit(joined(event, launch)),
            None if key.1 == 0 => visit(event),
            None => {
                self.waiting.entry(key).or_default().push(*event);
                self.waiting_count += 1;
                if self.waiting_count >= GENERATION {
                    self.release_waiting(visit);
                }
            }
        }
    }

    #[inline]
    fn launches_one_kernel(&mut self, Metadata { names, .. }: &Metadata, name: NameId) -> bool {
        self.last_name.take_if(|last| last.0 != name);
        let is_so =
            || names.api_class(name) == ApiClass::KernelLaunch && !names.get(name).contains("MultiDevice");
        self.last_name.get_or_insert_with(|| (name, is_so())).1
    }

    pub fn release_waiting(&mut self, visit: &mut impl FnMut(&Event)) {
        let with_key = |(key, events): (Key, Vec<Event>)| events.into_iter().map(move |event| (key, event));
        let mut events: Vec<(Key, Event)> = self.waiting.drain().flat_map(with_key).collect();
        events.sort_by_key(|(key, event)| (event.start, *key));
        for (_, event) in &events {
            visit(event);
        }
        self.waiting_count = 0;
    }
}

#[inline]
fn joined(event: &mut Event, launch: Launch) -> &Event {
    if let Detail::GpuWork(work) = &mut event.detail {
        work.launch = Some(launch);
        if work.error_bound.is_none() {
            // With no clock, the work starts at 0, and so its end is its length.
            event.end = event.end.map(|length| Nanos(launch.end.0.saturating_add(length.0)));
            event.start = launch.end;
        }
    }
    event
}
