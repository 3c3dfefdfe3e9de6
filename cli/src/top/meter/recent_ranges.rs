//! Remembers each thread's latest ranges, so that steps which are longer than an excerpt can still be found.

use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};

use cutrace_analysis::diagnosis::words::cut_to_size;
use cutrace_analysis::spelling::Spelling;
use cutrace_analysis::timeline::{Span, Timeline};
use cutrace_model::{NameId, Nanos, RangeClass, ThreadId, Trace};

use super::sums::last_seen;

/// This many instances of a name are kept, which is plenty to tell that it repeats.
const MOST_INSTANCES: usize = 12;
/// Past this many names, those that were seen longest ago are forgotten.
const MOST_NAMES: usize = 4096;

/// The pid, the tid and the stem of the name.
type Key = (u32, u32, String);

/// Times on the system's clock.
#[derive(Default)]
struct Instances {
    /// The starts and ends of those that have ended, in order and apart.
    ended: VecDeque<(i64, i64)>,
    /// The start of the one that is open.
    open: Option<i64>,
    seen_at: i64,
}

#[derive(Default)]
pub struct RecentRanges(HashMap<Key, Instances>);

impl RecentRanges {
    /// Adds what is remembered from before the timeline to its threads' ranges, and remembers their latest. Returns
    /// the start of the earliest that was added, or else the timeline's.
    pub fn exchange_with(&mut self, timeline: &mut Timeline) -> Nanos {
        let (trace, start) = (timeline.trace, timeline.start);
        let mut earliest = start;
        for (thread, track) in (0..).map(ThreadId).zip(&mut timeline.thread_tracks) {
            let mut places = HashMap::<NameId, Vec<usize>>::new();
            for (place, range) in track.ranges.iter().enumerate().filter(|(_, range)| can_mark_steps(range)) {
                places.entry(range.name).or_default().push(place);
            }
            let mut earlier = Vec::new();
            for (name, places) in places {
                let stem = cut_to_size(Spelling::Stem.of(trace, name));
                let key = (trace.process_of(thread).pid, trace.thread(thread).tid, stem);
                let instances = self.0.entry(key).or_default();
                earlier.extend(instances.restore(trace, thread, &mut track.ranges[places[0]]));
                instances.remember(trace, thread, places.iter().map(|&place| &track.ranges[place]));
            }
            track.ranges.extend(earlier);
            track.ranges.sort_by_key(|range| (range.start, Reverse(range.end)));
            earliest = track.ranges.first().map_or(earliest, |first| first.start.min(earliest));
        }
        self.forget_the_oldest();
        earliest
    }

    fn forget_the_oldest(&mut self) {
        if self.0.len() > MOST_NAMES {
            let mut all: Vec<_> = std::mem::take(&mut self.0).into_iter().collect();
            all.sort_unstable_by_key(|(_, instances)| Reverse(instances.seen_at));
            self.0.extend(all.into_iter().take(MOST_NAMES));
        }
    }
}

fn can_mark_steps(range: &Span) -> bool {
    use RangeClass::*;
    matches!(range.class, Annotation | DataLoading | ProfilerStep | OptimizerStep)
}

impl Instances {
    /// `first` is the excerpt's first range of this name. It gets its start back if the excerpt has cut that off.
    /// Returns the instances before it.
    fn restore(&self, trace: &Trace, thread: ThreadId, first: &mut Span) -> Vec<Span> {
        let local = |time: i64| Nanos(time - trace.system_clock_nanos as i64);
        // The middle tells, since two excerpts may differ a little about either end.
        let is_before = |&(start, end): &(i64, i64), first: &Span| {
            local(start.midpoint(end)) < first.start && local(start) < trace.start
        };
        if !first.is_whole && first.start <= trace.start {
            let across = self.ended.iter().find(|instance| local(instance.1) >= trace.start);
            let start = across.map(|instance| instance.0).or(self.open).map(local);
            if let Some(start) = start.filter(|&start| start <= trace.start) {
                (first.start, first.is_whole) = (start, first.end < last_seen(trace, thread));
            }
        }
        let span = |&(start, end): &(i64, i64)| Span {
            start: local(start),
            end: local(end).min(first.start),
            is_whole: true,
            ..*first
        };
        self.ended.iter().filter(|instance| is_before(instance, first)).map(span).collect()
    }

    fn remember<'a>(&mut self, trace: &Trace, thread: ThreadId, ranges: impl Iterator<Item = &'a Span>) {
        let absolute = |time: Nanos| time.0 + trace.system_clock_nanos as i64;
        self.open = None;
        for range in ranges {
            let (start, end) = (absolute(range.start), absolute(range.end));
            self.seen_at = self.seen_at.max(end);
            if self.open.is_some() || self.ended.back().is_some_and(|last| start.midpoint(end) <= last.1) {
                // It is known already, or lies inside another of its name.
            } else if range.is_whole {
                self.ended.push_back((start, end));
                self.ended.drain(..self.ended.len().saturating_sub(MOST_INSTANCES));
            } else if range.start != trace.start && range.end == last_seen(trace, thread) {
                self.open = Some(start);
            }
        }
    }
}
