//! Pairs a thread's context switches into the stretches between them.

use std::collections::BTreeMap;

use crate::{Detail, Event, Metadata, Nanos, ThreadId, ThreadState};

/// The stretch that each thread is in, by its process and tid, which an exec keeps.
#[derive(Clone, Default)]
pub struct Switches(BTreeMap<(u32, u32), Event>);

impl Switches {
    /// A thread's switches come in order.
    pub fn add(
        &mut self,
        metadata: &Metadata,
        (thread, time): (ThreadId, Nanos),
        state: ThreadState,
        cpu: u32,
        visit: &mut dyn FnMut(&Event),
    ) {
        let key = (metadata.process_of(thread).process, metadata.thread(thread).tid);
        let next = Event::new(thread, time, Some(time), Detail::Scheduled { state, cpu });
        let before = if state == ThreadState::Ended { self.0.remove(&key) } else { self.0.insert(key, next) };
        if let Some(before) = before {
            visit(&Event { end: Some(time.max(before.start)), ..before });
        }
        if state == ThreadState::Ended {
            visit(&next);
        }
    }

    pub fn close_all(self, metadata: &Metadata, visit: &mut dyn FnMut(&Event)) {
        for open in self.0.into_values() {
            let end =
                metadata.process_of(open.thread).end.unwrap_or(metadata.duration).min(metadata.duration);
            visit(&Event { end: Some(end.max(open.start)), ..open });
        }
    }
}
