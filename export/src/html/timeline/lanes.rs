//! Deals a track's events into lanes, so that none hides another.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use cutrace_model::Nanos;

/// Each event goes into the first lane that is free, and so one that lies in another goes under it. They must come by
/// start, with the outer first. Each lane is in order and apart.
pub fn deal<T>(events: impl IntoIterator<Item = T>, times: impl Fn(&T) -> (Nanos, Nanos)) -> Vec<Vec<T>> {
    let mut lanes: Vec<Vec<T>> = Vec::new();
    let (mut taken, mut free) = (BinaryHeap::<Reverse<(Nanos, usize)>>::new(), BinaryHeap::new());
    for event in events {
        let (start, end) = times(&event);
        while let Some(&Reverse((_, lane))) = taken.peek().filter(|Reverse((until, _))| *until <= start) {
            taken.pop();
            free.push(Reverse(lane));
        }
        let lane = free.pop().map_or(lanes.len(), |Reverse(lane)| lane);
        lanes.resize_with(lanes.len().max(lane + 1), Vec::new);
        lanes[lane].push(event);
        taken.push(Reverse((end, lane)));
    }
    lanes
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_event_is_kept_whole_in_no_more_lanes_than_ever_overlap(events in prop::collection::vec((0..200i64, 1..60i64), 0..80)) {
            let mut events: Vec<_> = events.iter().map(|&(start, length)| (Nanos(start), Nanos(start + length))).collect();
            events.sort();
            let lanes = deal(events.clone(), |&times| times);
            prop_assert!(lanes.iter().all(|lane| lane.is_sorted_by(|one, next| one.1 <= next.0)));
            let open_at = |time| events.iter().filter(|event| event.0 <= time && time < event.1).count();
            prop_assert_eq!(lanes.len(), events.iter().map(|event| open_at(event.0)).max().unwrap_or(0));
            let mut kept = lanes.concat();
            kept.sort();
            prop_assert_eq!(kept, events);
        }
    }
}
