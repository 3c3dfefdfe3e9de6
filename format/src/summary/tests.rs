use std::time::Duration;

use cutrace_ffi::wire::record::Kind;

use super::*;
use crate::block::EventsOf;
use crate::columns::{self, Columns};

fn summary_of(records: &[(Kind, u64, &[u64])]) -> Summary {
    let mut columns = Columns::default();
    for &(kind, time, fields) in records {
        columns.push(kind as u8, time, fields);
    }
    let owner = EventsOf { image: 0, thread: 0, tid: 0, sequence: 0 };
    Summary::of(BlockKind::Events(owner), &columns.into_sections()).unwrap()
}

#[test]
fn the_residue_has_only_the_ends_of_ranges_that_reach_beyond_the_block() {
    let summary = summary_of(&[
        (Kind::Pop, 10, &[0, 1]),
        (Kind::Push, 11, &[7, 1]),
        (Kind::RangeStart, 12, &[7, 0, 0, 0, 0, 0, 0, 0, 5]),
        (Kind::Pop, 13, &[0, 1]),
        (Kind::RangeEnd, 14, &[5]),
        (Kind::RangeEnd, 15, &[4]),
        (Kind::Push, 16, &[8, 1]),
        (Kind::Push, 17, &[9, 2]),
        (Kind::Pop, 18, &[0, 2]),
    ]);
    let mut times = Vec::new();
    columns::decode(&summary.residue, |_, time, _| times.push(time)).unwrap();
    assert_eq!(times, [10, 15, 16]);
}

#[test]
fn the_bounds_cover_each_clock_and_each_series_of_ids_and_survive_storing() {
    let summary = summary_of(&[
        (Kind::DriverCall, 100, &[1, 50, 8]),
        (Kind::DriverCall, 90, &[1, 5, 1001]),
        (Kind::GpuWork, 7000, &[1, 30, 6, 0, 0, 2]),
    ]);
    let bounds = |least, most| Bounds { least, most };
    assert_eq!(
        (summary.records, summary.ticks, &summary.gpu_times[..]),
        (3, bounds(90, 150), &[(2, bounds(7000, 7030))][..])
    );
    assert_eq!(
        [summary.call_ids, summary.work_ids],
        [[bounds(8, 8), bounds(1001, 1001)], [bounds(6, 6), Bounds::default()]]
    );
    let stored = summary.encode();
    assert_eq!(Summary::decode(&stored), Some(summary));
    assert!((0..stored.len()).all(|len| Summary::decode(&stored[..len]).is_none()));
}

#[test]
fn a_flood_is_summarised_only_at_its_start_and_a_small_block_not_at_all() {
    let allowed = |records, every_millis: u64| {
        let mut budget = Budget::default();
        (0..1000).filter(|block| budget.allows(records, Duration::from_millis(block * every_millis))).count()
    };
    assert_eq!([allowed(60_000, 20), allowed(100, 20)], [1000, 0]);
    assert_eq!(allowed(60_000, 1), 9);
}

#[test]
fn summaries_resume_soon_after_a_flood_of_any_length() {
    let mut budget = Budget::default();
    let mut allows = |millis| budget.allows(60_000, Duration::from_millis(millis));
    assert_eq!((0..100_000).filter(|&millis| allows(millis)).count(), 9);
    assert_eq!([allows(100_050), allows(100_200)], [false, true]);
}
