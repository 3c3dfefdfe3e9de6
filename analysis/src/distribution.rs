//! Exact statistics of any number of values, in little memory.
//!
//! A few values are simply kept. Many are counted into a log-linear histogram, and one by one near the median of
//! the first few. If the median ends up elsewhere, a second reading of the trace looks only at those in its bucket.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

const SUB_BUCKET_BITS: u32 = 5;
const BUCKETS: usize = (65 - SUB_BUCKET_BITS as usize) << SUB_BUCKET_BITS;

fn bucket_of(value: u64) -> usize {
    let shift = (value | 1).ilog2().saturating_sub(SUB_BUCKET_BITS);
    ((shift as usize) << SUB_BUCKET_BITS) + (value >> shift) as usize
}

fn values_in(bucket: usize) -> RangeInclusive<u64> {
    let shift = (bucket >> SUB_BUCKET_BITS).saturating_sub(1);
    let lowest = ((bucket - (shift << SUB_BUCKET_BITS)) as u64) << shift;
    lowest..=lowest + ((1 << shift) - 1)
}

/// How many values around the first guess at the median have a count of their own.
const NEAR: usize = 1024;
const MOST_WAITING: usize = 64;

/// The counts of hundreds of names do not fit in the CPU's cache. So a value changes only one count, and the fields
/// that every value needs stay together.
#[derive(Clone)]
#[repr(C)]
struct Counts {
    lowest_near: u64,
    near_len: usize,
    below_near: u64,
    /// The count of each of `near_len` values from `lowest_near` on.
    near: [u64; NEAR],
    /// Of the other values.
    buckets: [u64; BUCKETS],
}

impl Counts {
    #[cold]
    fn of(values: &mut [u64]) -> Box<Self> {
        let lowest_near = values
            .select_nth_unstable(values.len() / 2)
            .1
            .saturating_sub(NEAR as u64 / 2)
            .min(u64::MAX - NEAR as u64);
        let mut counts = Box::new(Self {
            buckets: [0; BUCKETS],
            near: [0; NEAR],
            near_len: NEAR,
            lowest_near,
            below_near: 0,
        });
        for &value in &*values {
            counts.add(value);
        }
        counts
    }

    #[inline]
    fn add(&mut self, value: u64) {
        if let Some(count) = self.near[..self.near_len].get_mut(value.wrapping_sub(self.lowest_near) as usize)
        {
            *count += 1;
        } else {
            self.buckets[bucket_of(value)] += 1;
            self.below_near += u64::from(value < self.lowest_near);
        }
    }

    #[inline(never)]
    fn take(&mut self, values: &mut Vec<u64>) {
        for value in values.drain(..) {
            self.add(value);
        }
    }

    /// Gives up the counts of single values, but for `len` from `lowest` on. Those must be among them.
    fn narrow_near(&mut self, lowest: u64, len: usize) {
        let before = std::mem::replace(&mut self.near, [0; NEAR]);
        for (value, count) in (self.lowest_near..).zip(before).take(self.near_len) {
            if let Some(kept) = self.near[..len].get_mut(value.wrapping_sub(lowest) as usize) {
                *kept = count;
            } else {
                self.buckets[bucket_of(value)] += count;
                self.below_near += if value < lowest { count } else { 0 };
            }
        }
        (self.lowest_near, self.near_len) = (lowest, len);
    }

    /// Single values keep their counts only where both had one.
    fn merge(&mut self, other: &mut Self) {
        let lowest = self.lowest_near.max(other.lowest_near);
        let end = (self.lowest_near + self.near_len as u64).min(other.lowest_near + other.near_len as u64);
        self.narrow_near(lowest, end.saturating_sub(lowest) as usize);
        other.narrow_near(lowest, self.near_len);
        self.below_near += other.below_near;
        let own = self.buckets.iter_mut().chain(&mut self.near[..self.near_len]);
        for (count, more) in own.zip(other.buckets.iter().chain(&other.near)) {
            *count += more;
        }
    }

    fn near_at(&self, rank: u64) -> Option<u64> {
        at_rank((self.lowest_near..).zip(self.near).take(self.near_len), rank.checked_sub(self.below_near)?)
    }
}

/// Whether the tenth of the values around the median spans much of what is counted one by one.
#[cold]
fn is_spread(values: &mut [u64]) -> bool {
    let [low, high] = [45, 55].map(|percent| *values.select_nth_unstable(values.len() * percent / 100).1);
    high - low > NEAR as u64 / 4
}

#[derive(Clone)]
enum Values {
    Few(Vec<u64>),
    /// The last few values wait beside the counts, since counting them together misses the cache less often.
    Histogram(Box<Counts>, Vec<u64>),
    /// The two in the middle.
    Known([u64; 2]),
    /// How many values lie below `range`, and how often each one inside it came.
    Middle {
        below: u64,
        range: RangeInclusive<u64>,
        counts: BTreeMap<u64, u64>,
    },
}

#[derive(Clone)]
pub struct Distribution {
    pub count: u64,
    pub total: u64,
    pub min: u64,
    pub max: u64,
    squares: u128,
    values: Values,
}

impl Default for Distribution {
    fn default() -> Self {
        Self { count: 0, total: 0, min: u64::MAX, max: 0, squares: 0, values: Values::Few(Vec::new()) }
    }
}

impl Distribution {
    /// The distribution of values that are at hand, so that there is no second reading.
    pub fn of(values: Vec<u64>) -> Self {
        let mut distribution = Self::default();
        for &value in &values {
            distribution.tally(value);
        }
        distribution.values = Values::Few(values);
        distribution.needs_second_reading();
        distribution
    }

    /// The distribution of at least one value, from the sum of the values, that of their squares, and a way to find
    /// the value of a zero-based rank.
    pub fn of_sums(count: u64, [total, squares]: [u128; 2], value_at: impl Fn(u64) -> u64) -> Self {
        let [min, low, high, max] = [0, (count - 1) / 2, count / 2, count - 1].map(value_at);
        let total = total.try_into().unwrap_or(u64::MAX);
        Self { count, total, min, max, squares, values: Values::Known([low, high]) }
    }

    #[inline]
    fn tally(&mut self, value: u64) {
        self.count += 1;
        self.total = self.total.saturating_add(value);
        (self.min, self.max) = (self.min.min(value), self.max.max(value));
        self.squares = self.squares.saturating_add(u128::from(value).pow(2));
    }

    #[inline]
    pub fn add(&mut self, value: u64) {
        self.tally(value);
        self.keep(value);
    }

    /// [`Self::add`], but values too spread for the counts near the median are kept while there is `room` for more. That
    /// can spare the second reading.
    #[inline]
    pub fn add_within(&mut self, value: u64, room: &mut usize) {
        self.tally(value);
        if let Values::Few(values) = &mut self.values
            && values.len() >= BUCKETS
            && *room > 0
            && (values.len() > BUCKETS || is_spread(values))
        {
            *room -= 1;
            return values.push(value);
        }
        self.keep(value);
    }

    #[inline(always)]
    fn keep(&mut self, value: u64) {
        match &mut self.values {
            Values::Histogram(counts, waiting) => {
                if waiting.len() == MOST_WAITING {
                    counts.take(waiting);
                }
                waiting.push(value);
            }
            Values::Few(values) if values.len() < BUCKETS => values.push(value),
            Values::Few(values) => self.values = Values::Histogram(Counts::of(values), vec![value]),
            Values::Known(_) | Values::Middle { .. } => unreachable!("the first reading has ended"),
        }
    }

    /// Adds the values that `other` has had in the first reading.
    pub fn merge(&mut self, mut other: Self) {
        self.count += other.count;
        self.total = self.total.saturating_add(other.total);
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        self.squares = self.squares.saturating_add(other.squares);
        if let Values::Few(_) = self.values {
            std::mem::swap(&mut self.values, &mut other.values);
        }
        match (&mut self.values, other.values) {
            (Values::Histogram(own, _), Values::Histogram(mut counts, mut waiting)) => {
                counts.take(&mut waiting);
                own.merge(&mut counts);
            }
            (Values::Few(own), Values::Few(values)) if own.len().max(values.len()) > BUCKETS => {
                own.extend(values)
            }
            (_, Values::Few(values)) => {
                for value in values {
                    self.keep(value);
                }
            }
            _ => unreachable!("the first reading has ended"),
        }
    }

    /// Adds the values that `other` has had in the second reading. It must have been cloned from this one before that.
    pub fn merge_again(&mut self, other: Self) {
        if let (Values::Middle { counts, .. }, Values::Middle { counts: more, .. }) =
            (&mut self.values, other.values)
        {
            for (value, count) in more {
                *counts.entry(value).or_default() += count;
            }
        }
    }

    /// Ends the first reading. Returns whether the median needs every value again, through [`Self::add_again`].
    pub fn needs_second_reading(&mut self) -> bool {
        let ranks = self.middle_ranks();
        match &mut self.values {
            Values::Few(values) => values.sort_unstable(),
            Values::Histogram(counts, waiting) => {
                counts.take(waiting);
                if let [Some(low), Some(high)] = ranks.map(|rank| counts.near_at(rank)) {
                    self.values = Values::Known([low, high]);
                    return false;
                }
                counts.narrow_near(0, 0);
                let buckets = &counts.buckets;
                let [low, high] =
                    ranks.map(|rank| at_rank(buckets.iter().copied().enumerate(), rank).unwrap_or(0));
                let range = *values_in(low).start()..=*values_in(high).end();
                self.values =
                    Values::Middle { below: buckets[..low].iter().sum(), range, counts: BTreeMap::new() };
            }
            Values::Known(_) | Values::Middle { .. } => {}
        }
        matches!(self.values, Values::Middle { .. })
    }

    #[inline]
    pub fn add_again(&mut self, value: u64) {
        if let Values::Middle { range, counts, .. } = &mut self.values
            && range.contains(&value)
        {
            *counts.entry(value).or_default() += 1;
        }
    }

    fn middle_ranks(&self) -> [u64; 2] {
        [self.count.saturating_sub(1) / 2, self.count / 2]
    }

    /// Right once the readings that [`Self::needs_second_reading`] asked for are done.
    pub fn median(&self) -> f64 {
        let value_at = |rank: u64| match &self.values {
            Values::Few(sorted) => sorted.get(rank as usize).copied(),
            Values::Known(middle) => Some(middle[usize::from(rank == self.count / 2)]),
            Values::Middle { below, counts, .. } => {
                at_rank(counts.iter().map(|(&value, &count)| (value, count)), rank - below)
            }
            Values::Histogram(..) => unreachable!("the first reading has not ended"),
        };
        self.middle_ranks().map(|rank| value_at(rank).unwrap_or(0) as f64).iter().sum::<f64>() / 2.0
    }

    pub fn mean(&self) -> f64 {
        self.total as f64 / self.count.max(1) as f64
    }

    /// The standard deviation of a sample: it divides by n - 1, and is 0 for one value.
    pub fn standard_deviation(&self) -> f64 {
        if self.count < 2 {
            return 0.0;
        }
        let (count, total_squared) = (u128::from(self.count), u128::from(self.total).pow(2));
        let spread = self.squares.saturating_sub(total_squared / count) as f64
            - (total_squared % count) as f64 / count as f64;
        (spread.max(0.0) / (count - 1) as f64).sqrt()
    }
}

/// Ends the first reading of each. Returns whether any needs a second.
pub fn end_first_reading<'a>(distributions: impl Iterator<Item = &'a mut Distribution>) -> bool {
    let mut is_needed = false;
    for distribution in distributions {
        is_needed |= distribution.needs_second_reading();
    }
    is_needed
}

/// The item at a zero-based rank, given items in order with how often each comes.
pub fn at_rank<T>(mut counted: impl Iterator<Item = (T, u64)>, rank: u64) -> Option<T> {
    let mut seen = 0;
    let found = counted.find(|(_, count)| {
        seen += count;
        seen > rank
    });
    found.map(|(item, _)| item)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Reads each part by itself and merges them. Also returns whether that took a second reading.
    fn merged(parts: &[&[u64]]) -> (Distribution, bool) {
        let read = |start: &Distribution, part: &[u64], add: fn(&mut Distribution, u64)| {
            let mut partial = start.clone();
            for &value in part {
                add(&mut partial, value);
            }
            partial
        };
        let mut whole = Distribution::default();
        for part in parts {
            whole.merge(read(&Distribution::default(), part, Distribution::add));
        }
        let (is_needed, start) = (whole.needs_second_reading(), whole.clone());
        for part in parts.iter().filter(|_| is_needed) {
            whole.merge_again(read(&start, part, Distribution::add_again));
        }
        (whole, is_needed)
    }

    fn distribution(values: &[u64]) -> Distribution {
        merged(&[values]).0
    }

    #[test]
    fn deviation_is_that_of_a_sample_even_for_large_close_values() {
        assert_eq!(distribution(&[7]).standard_deviation(), 0.0);
        assert_eq!(distribution(&[1, 2]).standard_deviation(), 0.5f64.sqrt());
        assert_eq!(distribution(&[(1 << 50) + 2, (1 << 50) + 4, (1 << 50) + 6]).standard_deviation(), 2.0);
    }

    #[test]
    fn spread_values_are_kept_while_there_is_room_and_the_median_is_exact_either_way() {
        let value = |at: u64| at * 1000;
        for (mut room, took_two_readings) in [(10_000, false), (100, true)] {
            let [mut whole, later] = [0..5000, 5000..10_000].map(|part| {
                let mut own = Distribution::default();
                for at in part {
                    own.add_within(value(at), &mut room);
                }
                own
            });
            whole.merge(later);
            assert_eq!(whole.needs_second_reading(), took_two_readings);
            for at in 0..10_000 {
                whole.add_again(value(at));
            }
            assert_eq!(whole.median(), 4_999_500.0);
        }
    }

    #[test]
    fn a_steady_median_is_exact_after_one_reading_and_one_that_moves_after_two() {
        for (drift, median) in [(0, 9299.5), (1000, 5_008_799.5)] {
            let values: Vec<u64> =
                (0..10_000).map(|at| 9000 + at % 2 * 400 + at / 2 % 200 + at * drift).collect();
            let mut sorted = values.clone();
            sorted.sort_unstable();
            assert_eq!((sorted[4999] + sorted[5000]) as f64 / 2.0, median);
            for parts in [&[&values[..]][..], &[&values[..4001], &values[4001..]]] {
                let (whole, took_two_readings) = merged(parts);
                assert_eq!((whole.median(), took_two_readings), (median, drift > 0));
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_value_lies_in_its_bucket(value: u64, shift in 0..64u32) {
            prop_assert!(values_in(bucket_of(value >> shift)).contains(&(value >> shift)));
            prop_assert!(bucket_of(u64::MAX) < BUCKETS);
        }

        #[test]
        fn merged_parts_have_the_figures_of_the_whole(parts in prop::collection::vec((0..3000u64, 1..2000u64, 0..4000u64), 1..5)) {
            let part = |&(lowest, spread, len): &(u64, u64, u64)| (0..len).map(|at| lowest + at * 7919 % spread).collect();
            let parts: Vec<Vec<u64>> = parts.iter().map(part).collect();
            let figures = |all: Distribution| (all.count, all.total, all.min, all.max, all.median(), all.standard_deviation());
            let slices: Vec<&[u64]> = parts.iter().map(Vec::as_slice).collect();
            prop_assert_eq!(figures(merged(&slices).0), figures(Distribution::of(parts.concat())));
        }

        #[test]
        fn median_equals_that_of_sorting(mut values in prop::collection::vec((0..1u64 << 40, 0..40u32).prop_map(|(v, s)| v >> s), 1..5000)) {
            let median = distribution(&values).median();
            values.sort_unstable();
            prop_assert_eq!(median, (values[(values.len() - 1) / 2] + values[values.len() / 2]) as f64 / 2.0);
        }
    }
}
