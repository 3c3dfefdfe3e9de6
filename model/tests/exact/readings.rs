//! Reading a range of time, stopping early, and reading on several threads.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use cutrace_ffi::wire::record::Kind;
use cutrace_model::{Event, Feed, Nanos, Progress, Selection, Trace};

use crate::file::*;

const _: fn() = || {
    fn is_shareable<T: Send + Sync>() {}
    fn is_movable<T: Send>() {}
    is_shareable::<Trace>();
    is_movable::<Feed>();
};

fn selected(trace: &Trace, selection: &Selection) -> Vec<String> {
    let mut all = Vec::new();
    let _ = trace.read(selection, |event| {
        all.push(describe(trace, event));
        ControlFlow::<()>::Continue(())
    });
    all
}

#[test]
fn a_range_of_time_has_what_overlaps_it_whole_though_its_launch_lies_outside() {
    let read = |ticks| record(Kind::OsCall, ticks, &[name("read"), 10]);
    let records =
        [push(0, "outer", 0), launch(10, 1), read(89), read(100), read(200), read(211), kernel(5050, 1)];
    let trace = TestFile::new().gpu_clock(0).events(0, &records).open();
    let selection = Selection { time: Some(Nanos(100)..=Nanos(210)), ..Selection::default() };
    assert_eq!(
        selected(&trace, &selection),
        ["read 100..110", "read 200..210", "work 50..150", "outer 0..open"]
    );
    let without_work =
        Selection { kinds: cutrace_model::Kinds::ALL.without(cutrace_model::Kinds::GPU_WORK), ..selection };
    assert_eq!(selected(&trace, &without_work), ["read 100..110", "read 200..210", "outer 0..open"]);
}

/// Returns how far the last reading has come.
fn follow_progress(trace: &mut Trace) -> Arc<AtomicU64> {
    let reached = Arc::new(AtomicU64::new(0));
    let shared = reached.clone();
    trace.progress = Progress::new(move |_, _| {
        let shared = shared.clone();
        Box::new(move |done| shared.store(done, Relaxed))
    });
    reached
}

#[test]
fn a_reading_that_stops_visits_no_more_and_leaves_the_other_blocks_unread() {
    let mut file = TestFile::new();
    for block in 0..100 {
        file.events(0, &[push(block, "outer", 0), pop(block, 0), push(block, "inner", 0), pop(block, 0)]);
    }
    let mut trace = file.open();
    let (reached, mut count) = (follow_progress(&mut trace), 0);
    let stopped = trace.try_for_each_event(|event| {
        count += 1;
        if event.start == Nanos(1) { Err(event.start) } else { Ok(()) }
    });
    // Four blocks of names and notes come first, and the trailer last.
    assert_eq!((stopped, count, reached.load(Relaxed)), (Err(Nanos(1)), 3, 4 + 2));
    trace.read_in_parallel(&Selection::default(), &mut [(); 3], |(), _| {});
    assert_eq!(reached.load(Relaxed), 4 + 100 + 1);
}

fn shares(trace: &Trace, count: usize) -> Vec<Vec<Event>> {
    let mut shares = vec![Vec::new(); count];
    trace.read_in_parallel(&Selection::default(), &mut shares, |share, event| share.push(*event));
    shares
}

fn sorted(events: &[Event]) -> Vec<String> {
    let mut all: Vec<String> = events.iter().map(|event| format!("{event:?}")).collect();
    all.sort();
    all
}

#[test]
fn the_shares_of_a_parallel_reading_are_together_the_events_of_every_stored_trace() {
    for path in fixtures() {
        let trace = Trace::open(&path).unwrap();
        let (whole, flaws) = (sorted(&events(&trace)), trace.flaws());
        for count in [1, 2, 5] {
            assert!(sorted(&shares(&trace, count).concat()) == whole, "{} in {count}", path.display());
            assert_eq!(trace.flaws(), flaws);
        }
    }
}

#[test]
fn threads_are_divided_unless_they_share_a_launch_or_a_range() {
    let mut file = TestFile::new();
    file.gpu_clock(0).events(0, &[launch(10, 1)]).events(1, &[kernel(5050, 1), range_start(20, 7)]);
    file.events(2, &[record(Kind::RangeEnd, 90, &[7])]);
    file.events(3, &[push(1, "inner", 0)])
        .events(4, &[push(3, "inner", 0), pop(4, 0)])
        .events(3, &[pop(2, 0)]);
    let trace = file.open();
    let mut found: Vec<Vec<String>> = shares(&trace, 5)
        .iter()
        .map(|share| share.iter().map(|event| describe(&trace, event)).collect())
        .collect();
    found.retain(|share| !share.is_empty());
    found.sort();
    assert_eq!(
        found,
        [&["cuLaunchKernel 10..15", "work 50..150", "outer 20..90"][..], &["inner 1..2"], &["inner 3..4"]]
    );
}
