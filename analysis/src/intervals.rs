//! A union of spans of time, in which overlap counts once.

use cutrace_model::Nanos;

use crate::finger::Finger;

/// The times between each start or end of `spans` and the next, in order. None of them lies only partly in a span.
pub fn between_edges(spans: impl Iterator<Item = (Nanos, Nanos)>) -> impl Iterator<Item = (Nanos, Nanos)> {
    let mut edges: Vec<Nanos> = spans.flat_map(<[Nanos; 2]>::from).collect();
    edges.sort();
    edges.dedup();
    (1..edges.len()).map(move |at| (edges[at - 1], edges[at]))
}

#[derive(Clone, Default)]
pub struct IntervalSet {
    /// In order and apart, each with the total length of those before it.
    spans: Vec<(Nanos, Nanos, u64)>,
    /// For the starts that are asked about, and for the ends.
    fingers: [Finger; 2],
}

impl IntervalSet {
    pub fn new(mut spans: Vec<(Nanos, Nanos)>) -> Self {
        spans.sort_unstable();
        let mut merged: Vec<(Nanos, Nanos, u64)> = Vec::new();
        for (start, end) in spans {
            match merged.last_mut() {
                Some(last) if start <= last.1 => last.1 = last.1.max(end),
                last => {
                    let before = last.map_or(0, |last| last.2.saturating_add(last.1.since(last.0)));
                    merged.push((start, end.max(start), before));
                }
            }
        }
        Self { spans: merged, fingers: Default::default() }
    }

    #[inline]
    fn before(&self, time: Nanos, finger: &Finger) -> u64 {
        let last = self.spans[..finger.find(&self.spans, |span| span.0 < time)].last();
        last.map_or(0, |&(start, end, before)| before.saturating_add(end.min(time).since(start)))
    }

    /// How much of that time is covered.
    #[inline]
    pub fn within(&self, start: Nanos, end: Nanos) -> u64 {
        self.before(end, &self.fingers[1]).saturating_sub(self.before(start, &self.fingers[0]))
    }

    pub fn total(&self) -> u64 {
        self.within(Nanos(i64::MIN), Nanos(i64::MAX))
    }

    pub fn hull(&self) -> Option<(Nanos, Nanos)> {
        Some((self.spans.first()?.0, self.spans.last()?.1))
    }

    pub fn spans(&self) -> impl Iterator<Item = (Nanos, Nanos)> {
        self.spans.iter().map(|span| (span.0, span.1))
    }

    pub fn gaps(&self) -> impl Iterator<Item = (Nanos, Nanos)> {
        self.spans.windows(2).map(|pair| (pair[0].1, pair[1].0))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn overlap_counts_once(spans in prop::collection::vec((0..100i64, 0..20i64), 0..20), start in 0..120i64, len in 0..120i64) {
            let cover = IntervalSet::new(spans.iter().map(|&(start, len)| (Nanos(start), Nanos(start + len))).collect());
            let covered = (start..start + len).filter(|at| spans.iter().any(|&(start, len)| (start..start + len).contains(at)));
            prop_assert_eq!(cover.within(Nanos(start), Nanos(start + len)), covered.count() as u64);
        }
    }
}
