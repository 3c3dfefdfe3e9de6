//! From the ticks that hooks store to nanoseconds since the start of the trace.

pub mod gpu;

use std::cell::Cell;

use serde::{Deserialize, Serialize};

/// Nanoseconds since the trace began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Nanos(pub i64);

impl Nanos {
    /// Never negative, even if two processors' counters disagree a little.
    #[inline]
    pub fn since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0).max(0) as u64
    }
}

/// The counter and CLOCK_MONOTONIC_RAW, read at the same moment.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sample {
    pub ticks: u64,
    pub nanos: u64,
}

/// Over a shorter time, the error in reading two clocks would bend the line between two samples.
const SHORTEST_SEGMENT_NANOS: u64 = 100_000_000;
/// Two processors' counters never disagree by this much.
const LEAST_RESET_TICKS: u64 = 1 << 20;
/// A counter has leapt if it is this much ahead of where twice its rate would have taken it.
const LEAST_LEAP_NANOS: f64 = 5e8;
/// Later jumps in one trace are not followed, since each time is looked up among all stretches.
const MOST_JUMPS: usize = 64;

impl Sample {
    /// Whether the counter has jumped since `last`, having run steadily from `first` until then. While a machine is
    /// suspended, the system's clock stands still, and the counter either runs on or is reset.
    pub fn is_after_jump(self, first: Self, last: Self) -> bool {
        let Some(ticks) = self.ticks.checked_sub(last.ticks) else {
            return last.ticks - self.ticks >= LEAST_RESET_TICKS;
        };
        last.nanos.saturating_sub(first.nanos) >= SHORTEST_SEGMENT_NANOS
            && ticks as f64 * first.nanos_per_tick(last)
                > 2.0 * self.nanos.saturating_sub(last.nanos) as f64 + LEAST_LEAP_NANOS
    }

    fn nanos_per_tick(self, later: Self) -> f64 {
        (later.nanos - self.nanos) as f64 / later.ticks.wrapping_sub(self.ticks) as f64
    }
}

struct Segment {
    ticks: u64,
    nanos: i64,
    nanos_per_tick: f64,
}

impl Segment {
    #[inline(always)]
    fn nanos(&self, ticks: u64) -> Nanos {
        let offset = ticks.wrapping_sub(self.ticks) as i64 as f64 * self.nanos_per_tick;
        Nanos(self.nanos.saturating_add(offset as i64))
    }
}

fn segment_of(segments: &[Segment], ticks: u64) -> usize {
    segments.partition_point(|segment| segment.ticks <= ticks).saturating_sub(1)
}

/// A time in which the counter ran steadily, and which ended with a jump.
struct Stretch {
    first: Sample,
    last: Sample,
    segments: Vec<Segment>,
}

/// Straight lines between samples, the first and the last extended. Without two samples, a tick counts as a
/// nanosecond. Where the counter has jumped, the lines start afresh.
pub struct Clock {
    /// Those since the last jump. Only the last may be close to the one before it.
    samples: Vec<Sample>,
    /// Those since the last jump. There is always at least one.
    segments: Vec<Segment>,
    earlier: Vec<Stretch>,
    /// The nanoseconds from the first sample to time zero.
    shift: i64,
}

impl Default for Clock {
    fn default() -> Self {
        Self {
            samples: Vec::new(),
            segments: vec![Segment { ticks: 0, nanos: 0, nanos_per_tick: 1.0 }],
            earlier: Vec::new(),
            shift: 0,
        }
    }
}

impl Clock {
    /// The first sample is time zero. One that goes backwards, and is no jump of the counter, is ignored.
    pub fn add(&mut self, sample: Sample) {
        if let (Some(&first), Some(&last)) = (self.samples.first(), self.samples.last())
            && sample.nanos > last.nanos
            && sample.is_after_jump(first, last)
            && self.earlier.len() < MOST_JUMPS
        {
            self.earlier.push(Stretch { first, last, segments: std::mem::take(&mut self.segments) });
            self.samples.clear();
        }
        let is_close = |before: Sample, last: Sample| last.nanos - before.nanos < SHORTEST_SEGMENT_NANOS;
        match self.samples[..] {
            [.., last] if sample.ticks <= last.ticks || sample.nanos <= last.nanos => return,
            [.., before, ref mut last] if is_close(before, *last) => *last = sample,
            _ => self.samples.push(sample),
        }
        // A new sample changes only the last few segments.
        let settled = self.samples.len().saturating_sub(4);
        let mut recent = self.samples[settled..].to_vec();
        if let [_, .., before, last] = recent[..]
            && is_close(before, last)
        {
            recent.remove(recent.len() - 2);
        }
        let first_nanos = self.first_nanos();
        let segment = |from: Sample, nanos_per_tick| Segment {
            ticks: from.ticks,
            nanos: ((from.nanos - first_nanos) as i64).saturating_sub(self.shift),
            nanos_per_tick,
        };
        self.segments.truncate(settled);
        self.segments.extend(recent.windows(2).map(|pair| segment(pair[0], pair[0].nanos_per_tick(pair[1]))));
        if self.segments.is_empty() {
            let before_jump = self.earlier.last().and_then(|stretch| stretch.segments.last());
            self.segments.push(segment(sample, before_jump.map_or(1.0, |before| before.nanos_per_tick)));
        }
    }

    fn first_nanos(&self) -> u64 {
        let first = self.earlier.first().map(|stretch| &stretch.first).or(self.samples.first());
        first.map_or(0, |first| first.nanos)
    }

    /// Makes `ticks` time zero.
    pub fn start_at(&mut self, ticks: u64) {
        let shift = self.nanos(ticks).0;
        let earlier = self.earlier.iter_mut().flat_map(|stretch| &mut stretch.segments);
        for segment in earlier.chain(&mut self.segments) {
            segment.nanos = segment.nanos.saturating_sub(shift);
        }
        self.shift = self.shift.saturating_add(shift);
    }

    /// CLOCK_MONOTONIC_RAW at time zero.
    pub fn origin_nanos(&self) -> u64 {
        self.first_nanos().wrapping_add_signed(self.shift)
    }

    /// Whether it has two samples, and so a rate.
    pub fn is_calibrated(&self) -> bool {
        self.stretches().any(|(first, last, _)| last.nanos > first.nanos)
    }

    /// Whether its samples are far enough apart to give the rate well.
    pub fn is_settled(&self) -> bool {
        self.stretches().any(|(first, last, _)| last.nanos - first.nanos >= SHORTEST_SEGMENT_NANOS)
    }

    /// Whether the counter, after a reset, has come to values that it had before. Those are taken for the later ones.
    pub fn is_ambiguous(&self) -> bool {
        self.stretches().enumerate().any(|(index, (first, last, _))| {
            self.earlier[..index]
                .iter()
                .any(|old| old.first.ticks <= last.ticks && first.ticks <= old.last.ticks)
        })
    }

    /// Whether the counter has jumped, so that later ticks need not be a later time.
    pub fn has_jumped(&self) -> bool {
        !self.earlier.is_empty()
    }

    /// The first and last sample of each, and its segments, oldest first.
    fn stretches(&self) -> impl DoubleEndedIterator<Item = (&Sample, &Sample, &[Segment])> {
        let current = self.samples.first().zip(self.samples.last());
        let earlier =
            self.earlier.iter().map(|stretch| (&stretch.first, &stretch.last, &stretch.segments[..]));
        earlier.chain(current.map(|(first, last)| (first, last, &self.segments[..])))
    }

    pub fn nanos(&self, ticks: u64) -> Nanos {
        let segments = match self.earlier.first() {
            None => &self.segments[..],
            // 0 stands for a time before the trace, however near to it a counter that was reset may be.
            Some(oldest) if ticks == 0 => &oldest.segments,
            Some(_) => {
                let distance = |(first, last, _): &(&Sample, &Sample, _)| {
                    ticks.abs_diff(ticks.clamp(first.ticks, last.ticks))
                };
                self.stretches().rev().min_by_key(distance).map_or(&self.segments[..], |nearest| nearest.2)
            }
        };
        segments[segment_of(segments, ticks)].nanos(ticks)
    }

    pub fn cursor(&self) -> Cursor<'_> {
        Cursor { clock: self, current: Cell::new(0) }
    }
}

/// Converts times that come nearly in order, for which the last segment used is nearly always right.
pub struct Cursor<'a> {
    clock: &'a Clock,
    current: Cell<usize>,
}

impl Cursor<'_> {
    #[inline(always)]
    pub fn nanos(&self, ticks: u64) -> Nanos {
        if !self.clock.earlier.is_empty() {
            return self.clock.nanos(ticks);
        }
        let (segments, mut index) = (&self.clock.segments, self.current.get());
        if ticks < segments[index].ticks || segments.get(index + 1).is_some_and(|next| ticks >= next.ticks) {
            index = segment_of(segments, ticks);
            self.current.set(index);
        }
        segments[index].nanos(ticks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock(samples: &[(u64, u64)]) -> Clock {
        let mut clock = Clock::default();
        for &(ticks, nanos) in samples {
            clock.add(Sample { ticks, nanos });
        }
        clock
    }

    const SECOND: u64 = 1_000_000_000;

    #[test]
    fn follows_a_counter_whose_rate_changes_and_extends_both_ends() {
        let clock = clock(&[(1000, 5), (1000 + 2 * SECOND, 5 + SECOND), (1000 + 6 * SECOND, 5 + 2 * SECOND)]);
        let expected =
            [(1000 + 4 * SECOND, 1_500_000_000), (1200, 100), (0, -500), (1000 + 10 * SECOND, 3_000_000_000)];
        let cursor = clock.cursor();
        for (ticks, nanos) in expected {
            assert_eq!([clock.nanos(ticks), cursor.nanos(ticks)], [Nanos(nanos); 2]);
        }
    }

    #[test]
    fn a_noisy_sample_close_to_another_does_not_bend_the_line() {
        let clock = clock(&[(0, 0), (200, 150), (2 * SECOND, SECOND), (2 * SECOND + 200, SECOND + 150)]);
        assert_eq!(clock.nanos(100), Nanos(50));
        assert_eq!(clock.nanos(2 * SECOND + 2200), Nanos(1_000_001_150));
    }

    #[test]
    fn every_sample_of_a_long_run_that_is_far_from_the_one_before_lies_on_the_line() {
        let far: Vec<(u64, u64)> = (0..20).map(|at| (at * at * 1024 + (at << 31), at << 30)).collect();
        let with_close = far.iter().flat_map(|&(ticks, nanos)| [(ticks, nanos), (ticks + 9, nanos + 900)]);
        let clock = clock(&with_close.take(39).collect::<Vec<_>>());
        for (ticks, nanos) in far {
            assert!(clock.nanos(ticks).0.abs_diff(nanos as i64) <= 1, "{ticks}");
        }
    }

    /// A counter of 2 GHz that starts at 1000 s. Between the second and the third second, it jumps to `resumed`.
    fn suspended(resumed: u64) -> Clock {
        let before = (0..3).map(|second| ((1000 + 2 * second) * SECOND, (50 + second) * SECOND));
        let after = (0..2).map(|second| (resumed + 2 * second * SECOND, (53 + second) * SECOND));
        clock(&before.chain(after).collect::<Vec<_>>())
    }

    #[test]
    fn times_on_both_sides_of_a_reset_or_a_leap_of_the_counter_are_exact() {
        for resumed in [3 * SECOND, 90_000 * SECOND] {
            let mut clock = suspended(resumed);
            clock.start_at(1002 * SECOND);
            let ticks =
                [1004 * SECOND + 200, resumed - 200, resumed + SECOND, resumed + 4 * SECOND, 1000 * SECOND];
            let expected =
                [1_000_000_100, 1_999_999_900, 2_500_000_000, 4_000_000_000, -1_000_000_000].map(Nanos);
            assert_eq!(ticks.map(|ticks| clock.nanos(ticks)), expected);
            assert_eq!(ticks.map(|ticks| clock.cursor().nanos(ticks)), expected);
            assert_eq!(clock.origin_nanos(), 51 * SECOND);
            assert!(clock.nanos(0) < Nanos(0) && !clock.is_ambiguous());
        }
    }

    #[test]
    fn one_sample_after_a_jump_keeps_the_rate_from_before() {
        let clock = clock(&[(8 * SECOND, 0), (10 * SECOND, SECOND), (SECOND, 2 * SECOND)]);
        assert_eq!(clock.nanos(SECOND - 2000), Nanos(1_999_999_000));
    }

    #[test]
    fn a_counter_that_repeats_its_values_is_ambiguous() {
        assert!(suspended(999 * SECOND).is_ambiguous());
    }

    #[test]
    fn samples_that_go_backwards_are_ignored() {
        let clock = clock(&[(100, 100), (50, 200), (100, 300)]);
        assert!(!clock.is_calibrated());
        assert_eq!(clock.nanos(130), Nanos(30));
    }
}
