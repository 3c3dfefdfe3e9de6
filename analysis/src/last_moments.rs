//! What each thread was in the middle of when its process or the capture ended. After a hang, this is where it was stuck.

use std::collections::BTreeMap;

use cutrace_model::Nanos;
use cutrace_model::{Detail, Event, NameId, Style, ThreadId};

/// Of a thread's open ranges, the innermost are kept.
const RANGES_KEPT: usize = 8;

/// Of two that a capture has cut to the same start, the depth tells which is the outer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct OpenRange {
    pub start: Nanos,
    depth: Option<u32>,
    pub name: NameId,
}

#[derive(Default)]
pub struct OpenAtTheEnd {
    /// The outermost call, since that is the one that the program made.
    pub call: Option<(Nanos, NameId)>,
    /// The tid that holds the mutex for which it waits.
    pub holder: Option<u32>,
    /// Outermost first.
    pub ranges: Vec<OpenRange>,
    pub ranges_left_out: u64,
}

#[derive(Default)]
pub struct LastMoments(pub BTreeMap<ThreadId, OpenAtTheEnd>);

impl OpenAtTheEnd {
    fn add_range(&mut self, range: OpenRange) {
        self.ranges.insert(self.ranges.partition_point(|own| *own < range), range);
        if self.ranges.len() > RANGES_KEPT {
            self.ranges.remove(0);
            self.ranges_left_out += 1;
        }
    }
}

impl LastMoments {
    #[inline]
    pub fn observe(&mut self, event: &Event) {
        if !event.was_open_at_the_end {
            return;
        }
        let stuck = self.0.entry(event.thread).or_default();
        if let Detail::Range(annotation, style) = event.detail {
            let depth = if let Style::PushPop { depth } = style { Some(depth) } else { None };
            stuck.add_range(OpenRange { start: event.start, depth, name: annotation.name });
        } else if let Some(name) = event.call_name() {
            stuck.call = stuck.call.into_iter().chain([(event.start, name)]).min();
            if let Detail::OsCall(lock) = event.detail
                && lock.holder != 0
            {
                stuck.holder = Some(lock.holder);
            }
        }
    }

    /// Adds what was seen of other events.
    pub fn merge(&mut self, other: Self) {
        for (thread, more) in other.0 {
            let own = self.0.entry(thread).or_default();
            (own.call, own.holder) =
                (own.call.into_iter().chain(more.call).min(), more.holder.or(own.holder));
            own.ranges_left_out += more.ranges_left_out;
            for range in more.ranges {
                own.add_range(range);
            }
        }
    }
}
