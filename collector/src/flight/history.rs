//! The segments that the flight recorder keeps. Each can start a file, so the oldest is simply dropped.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use cutrace_format::writer::Segment;

use crate::options::Flight;
use crate::sampler::Sampler;
use crate::tally::Tally;

const SEGMENTS: u32 = 10;
const SHORTEST_SEGMENT: Duration = Duration::from_millis(100);
/// A trigger is noticed a little after the moment that its dump counts back from.
const SLACK: Duration = Duration::from_secs(1);

const VIEWERS_SPAN: Duration = Duration::from_secs(10);
const VIEWERS_BYTES: u64 = 32_000_000;

struct KeptSegment {
    start_ticks: u64,
    tally: Tally,
    blocks: Arc<Segment>,
}

pub struct History {
    /// Oldest first.
    segments: VecDeque<KeptSegment>,
    span: Duration,
    span_ticks: u64,
    kept_ticks: u64,
    segment_ticks: u64,
    most_bytes: usize,
    has_dropped: bool,
}

/// What a dump starts with.
pub struct Past {
    pub segments: Vec<Arc<Segment>>,
    /// `None` if it reaches back to the session's start.
    pub start_ticks: Option<u64>,
    pub tally: Tally,
    /// It starts later than was asked for.
    pub is_short: bool,
}

impl History {
    pub fn new(flight: &Flight, sampler: &Sampler) -> Self {
        Self {
            segments: VecDeque::new(),
            span: flight.span,
            span_ticks: sampler.ticks_in(flight.span),
            kept_ticks: sampler.ticks_in(flight.span + SLACK),
            segment_ticks: sampler.ticks_in((flight.span / SEGMENTS).max(SHORTEST_SEGMENT)),
            most_bytes: flight.most_bytes as usize,
            has_dropped: false,
        }
    }

    /// A history that begins in the middle of its session, for those who watch it.
    pub fn for_viewers(sampler: &Sampler) -> Self {
        let flight = Flight {
            span: VIEWERS_SPAN,
            most_bytes: VIEWERS_BYTES,
            triggers: Vec::new(),
            interval: Duration::ZERO,
            most_dumps: 0,
        };
        Self { has_dropped: true, ..Self::new(&flight, sampler) }
    }

    /// How far back a dump is to reach.
    pub fn span(&self) -> Duration {
        self.span
    }

    pub fn needs_new_segment(&self, now: u64) -> bool {
        self.segments.back().is_none_or(|last| {
            now.abs_diff(last.start_ticks) > self.segment_ticks
                || last.blocks.bytes() > self.most_bytes / SEGMENTS as usize
        })
    }

    pub fn add_segment(&mut self, start_ticks: u64, tally: Tally) -> Arc<Segment> {
        // Segments are found by their ticks, so a counter that was reset starts the history afresh.
        if self.segments.back().is_some_and(|last| last.start_ticks > start_ticks + self.segment_ticks) {
            self.segments.clear();
            self.has_dropped = false;
        }
        let blocks = Arc::new(Segment::default());
        self.segments.push_back(KeptSegment { start_ticks, tally, blocks: blocks.clone() });
        blocks
    }

    /// Drops the oldest segments, for their age or to make room. The newest always stays.
    pub fn drop_old(&mut self, now: u64) {
        let mut bytes: usize = self.segments.iter().map(|segment| segment.blocks.bytes()).sum();
        while let Some(second) = self.segments.get(1)
            && (bytes > self.most_bytes || now.saturating_sub(second.start_ticks) > self.kept_ticks)
        {
            bytes = bytes.saturating_sub(self.segments[0].blocks.bytes());
            self.segments.pop_front();
            self.has_dropped = true;
        }
    }

    /// The span before `ticks`, and all since. There must be a segment.
    pub fn before(&self, ticks: u64) -> Past {
        self.since(ticks.saturating_sub(self.span_ticks))
    }

    /// All from the ticks `wanted` on, as far as it is kept. There must be a segment.
    pub fn since(&self, wanted: u64) -> Past {
        let index = self.segments.partition_point(|segment| segment.start_ticks <= wanted).saturating_sub(1);
        let first = &self.segments[index];
        let is_short = first.start_ticks > wanted;
        Past {
            segments: self.segments.range(index..).map(|segment| segment.blocks.clone()).collect(),
            start_ticks: (self.has_dropped || !is_short).then_some(wanted.max(first.start_ticks)),
            tally: first.tally.clone(),
            is_short: is_short && self.has_dropped,
        }
    }
}

#[cfg(test)]
mod tests {
    use cutrace_format::notes::Note;
    use cutrace_format::writer::TraceWriter;

    use super::*;

    const SECOND: u64 = 1_000_000_000;

    /// A history of 10 s whose ticks are nanoseconds, with a segment that starts at each of these seconds.
    fn history(most_bytes: u64, starts: impl IntoIterator<Item = u64>) -> History {
        let flight = Flight {
            span: Duration::from_secs(10),
            most_bytes,
            triggers: Vec::new(),
            interval: Duration::ZERO,
            most_dumps: 0,
        };
        let mut history = History::new(&flight, &Sampler::start(true));
        for start in starts {
            history.add_segment(start * SECOND, Tally { submissions: start, ..Tally::default() });
        }
        history
    }

    /// Writes a block of over 32 bytes to each segment.
    fn fill(history: &History) {
        let mut writer = TraceWriter::new().unwrap();
        for segment in &history.segments {
            writer.start_segment(Some(segment.blocks.clone()));
            writer.note(&Note::CudaStart { image: 1 });
        }
        writer.wait_until_written();
    }

    /// The first segment's second, how many there are, the start, and whether that is late.
    fn described(past: &Past) -> (u64, usize, Option<u64>, bool) {
        (past.tally.submissions, past.segments.len(), past.start_ticks, past.is_short)
    }

    #[test]
    fn a_segment_takes_a_tenth_of_the_span_or_of_the_size() {
        assert!(history(320, []).needs_new_segment(0));
        let history = history(320, [100]);
        assert!(!history.needs_new_segment(101 * SECOND));
        assert!(history.needs_new_segment(101 * SECOND + 1));
        fill(&history);
        assert!(history.needs_new_segment(100 * SECOND));
    }

    #[test]
    fn a_dump_starts_in_the_segment_that_holds_the_start_of_its_span() {
        let past = history(1 << 20, 100..120).before(115 * SECOND + 7);
        assert_eq!(described(&past), (105, 15, Some(105 * SECOND + 7), false));
    }

    #[test]
    fn a_dump_of_a_young_session_starts_with_the_session() {
        assert_eq!(described(&history(1 << 20, 100..103).before(103 * SECOND)), (100, 3, None, false));
    }

    #[test]
    fn a_reset_of_the_counter_starts_the_history_afresh() {
        assert!(history(1 << 20, 100..120).needs_new_segment(3 * SECOND));
        let history = history(1 << 20, (100..120).chain(3..6));
        assert_eq!(described(&history.before(6 * SECOND)), (3, 3, None, false));
    }

    #[test]
    fn segments_are_kept_for_a_second_longer_than_the_span() {
        let mut history = history(1 << 20, 100..120);
        history.drop_old(120 * SECOND + 1);
        assert_eq!(described(&history.before(119 * SECOND)), (109, 11, Some(109 * SECOND), false));
        assert_eq!(history.segments.len(), 11);
    }

    #[test]
    fn a_full_history_keeps_its_newest_segment_and_says_that_a_dump_is_short() {
        let mut history = history(1, 100..103);
        fill(&history);
        history.drop_old(103 * SECOND);
        assert_eq!(described(&history.before(103 * SECOND)), (102, 1, Some(102 * SECOND), true));
    }
}
