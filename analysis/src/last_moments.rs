//! What each thread was in the middle of when its process or the capture ended. After a hang, this is where it was stuck.

use std::collections::BTreeMap;

use cutrace_model::Nanos;
use cutrace_model::{Detail, Event, NameId, ThreadId};

/// Of a thread's open ranges, the innermost are kept.
const RANGES_KEPT: usize = 8;

#[derive(Default)]
pub struct OpenAtTheEnd {
    /// The outermost call, since that is the one that the program made.
    pub call: Option<(Nanos, NameId)>,
    /// The tid that holds the mutex for which it waits.
    pub holder: Option<u32>,
    /// Outermost first.
    pub ranges: Vec<(Nanos, NameId)>,
    pub ranges_left_out: u64,
}

#[derive(Default)]
pub struct LastMoments(pub BTreeMap<ThreadId, OpenAtTheEnd>);

impl LastMoments {
    pub fn observe(&mut self, event: &Event) {
        if !event.was_open_at_the_end {
            return;
        }
        let stuck = self.0.entry(event.thread).or_default();
        if let Detail::Range(annotation, _) = event.detail {
            let place = stuck.ranges.partition_point(|range| range.0 < event.start);
            stuck.ranges.insert(place, (event.start, annotation.name));
            if stuck.ranges.len() > RANGES_KEPT {
                stuck.ranges.remove(0);
                stuck.ranges_left_out += 1;
            }
        } else if let Some(name) = event.call_name() {
            let call = (event.start, name);
            stuck.call = Some(stuck.call.map_or(call, |outer| outer.min(call)));
            if let Detail::OsCall(lock) = event.detail
                && lock.holder != 0
            {
                stuck.holder = Some(lock.holder);
            }
        }
    }
}
