//! The stretch of an excerpt that one update covers.

use cutrace_model::Nanos;

/// Two excerpts agree on an event's time far better than this.
const CLEARANCE: u64 = 100_000;
/// How far an interval's end may be moved back, to keep clear of the ends of events.
const LEEWAY: i64 = 10_000_000;

/// Less time is left to the next interval, since shares of a moment would say nothing.
const SHORTEST: u64 = 100_000_000;

/// It holds its end and not its start, so each moment lies in one interval.
#[derive(Clone, Copy)]
pub struct Interval {
    pub start: Nanos,
    pub end: Nanos,
}

impl Interval {
    /// An interval that ends at `latest` or just before, as far as it can from any of `ends`. Each excerpt fits its
    /// clocks afresh, so an event that ended right at the edge could fall on both sides of it, or on neither.
    pub fn clear_of(start: Nanos, latest: Nanos, ends: impl Iterator<Item = Nanos>) -> Self {
        if latest.since(start) < SHORTEST {
            return Self { start, end: start };
        }
        let earliest = Nanos(latest.0 - LEEWAY);
        let mut near: Vec<Nanos> =
            ends.filter(|&end| end > earliest && end.since(latest) < CLEARANCE).collect();
        if near.iter().all(|&end| latest.since(end) > CLEARANCE) {
            return Self { start, end: latest };
        }
        near.retain(|&end| end < latest);
        near.extend([earliest, latest]);
        near.sort_unstable();
        let widest = near.windows(2).max_by_key(|gap| gap[1].since(gap[0])).expect("it has two edges");
        Self { start, end: Nanos(widest[0].0.midpoint(widest[1].0)) }
    }

    pub fn nanos(self) -> u64 {
        self.end.since(self.start)
    }

    pub fn contains(self, time: Nanos) -> bool {
        self.start < time && time <= self.end
    }

    /// How much of that time lies in the interval.
    pub fn overlap(self, start: Nanos, end: Nanos) -> u64 {
        end.min(self.end).since(start.max(self.start))
    }
}
