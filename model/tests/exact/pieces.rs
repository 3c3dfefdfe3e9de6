//! A recording gives the same events whole, in pieces on many threads, by kind, and by time.

use std::path::Path;

use cutrace_ffi::wire::record::Kind;
use cutrace_format::block::{Block, BlockKind, Compressor, EventsOf};
use cutrace_format::columns::{self, Columns};
use cutrace_format::reader::{TraceFile, Unpacker};
use cutrace_model::{Event, Kinds, Nanos, Selection, Trace};
use proptest::prelude::*;
use tempfile::NamedTempFile;

use crate::file::{TestFile, fixtures, kernel, launch};

fn file_of(blocks: impl IntoIterator<Item = Block>) -> NamedTempFile {
    let (mut file, mut compressor) = (NamedTempFile::new().unwrap(), Compressor::new().unwrap());
    cutrace_format::writer::write_header(file.as_file()).unwrap();
    for block in blocks {
        std::io::Write::write_all(&mut file, &block.encode(&mut compressor).unwrap()).unwrap();
    }
    file
}

/// The same recording with each block cut into many, so that nearly every range and launch crosses an edge. Every
/// other block stores its summary. `share` is how much of it is kept.
fn in_small_blocks(path: &Path, records_in_a_block: usize, share: f64) -> NamedTempFile {
    // SAFETY: nothing changes a fixture.
    let file =
        TraceFile::new(unsafe { memmap2::Mmap::map(&std::fs::File::open(path).unwrap()) }.unwrap()).unwrap();
    let (mut blocks, mut unpacker, mut counts) =
        (Vec::new(), Unpacker::default(), std::collections::HashMap::new());
    for stored in file.blocks() {
        let (sections, mut records) = (unpacker.sections(stored).unwrap().to_vec(), Vec::new());
        if !stored.kind.has_records() {
            blocks.push(Block { kind: stored.kind, sections });
            continue;
        }
        columns::decode(&sections, |kind, time, fields| records.push((kind, time, fields.to_vec()))).unwrap();
        for some in records.chunks(records_in_a_block) {
            let (mut columns, mut kind) = (Columns::default(), stored.kind);
            for (kind, time, fields) in some {
                columns.push(*kind, *time, fields);
            }
            if let BlockKind::Events(owner) = &mut kind {
                let count = counts.entry(owner.thread).or_insert(0);
                (owner.sequence, *count) = (*count, *count + 1);
            }
            let mut sections = columns.into_sections();
            let summary =
                cutrace_format::summary::Summary::of(kind, &sections).filter(|_| blocks.len() % 2 == 0);
            sections.extend(summary.map(|summary| summary.encode()));
            blocks.push(Block { kind, sections });
        }
    }
    blocks.truncate((blocks.len() as f64 * share) as usize);
    file_of(blocks)
}

fn sorted(events: impl IntoIterator<Item = Event>) -> Vec<String> {
    let mut all = Vec::from_iter(events.into_iter().map(|event| format!("{event:?}")));
    all.sort();
    all
}

#[track_caller]
fn assert_same(found: &[String], wanted: &[String], what: &str) {
    let differs = found.iter().zip(wanted).find(|(found, wanted)| found != wanted);
    assert!(found == wanted, "{what}: {} events and not {}; {differs:#?}", found.len(), wanted.len());
}

/// Each way of reading a part must give what choosing it from all the events does.
fn assert_parts_are_those_of_the_whole(path: &Path, what: &str) {
    let (mut trace, mut all) = (Trace::open(path).unwrap(), Vec::new());
    trace.for_each_event(|event| all.push(*event));
    trace.piece_records = 10;
    let moment = |tenths: i64| Nanos(trace.duration.0 / 10 * tenths);
    let by_time = [(0, 1), (3, 4), (5, 5), (8, 10)].map(|(from, to)| Selection {
        time: Some(moment(from)..=moment(to)),
        has_queued_work: true,
        ..Selection::default()
    });
    for selection in Kinds::EACH
        .iter()
        .copied()
        .map(Selection::of)
        .chain(
            [0, trace.duration.0 as u64 / 20]
                .map(|least_nanos| Selection { least_nanos, ..Selection::default() }),
        )
        .chain(by_time)
    {
        let is_in_time = |event: &Event| {
            let process_end = trace.process_of(event.thread).end.unwrap_or(trace.duration).max(event.start);
            let end = event.end.unwrap_or(if event.was_open_at_the_end { process_end } else { event.start });
            let Some(time) = &selection.time else { return end.since(event.start) >= selection.least_nanos };
            let launched =
                event.gpu_work().and_then(|work| work.launch).map_or(event.start, |launch| launch.start);
            launched.min(event.start) <= *time.end() && end >= *time.start() || event.is_timeless()
        };
        let wanted = sorted(
            all.iter()
                .copied()
                .filter(|event| selection.kinds.overlaps(Kinds::of(event)) && is_in_time(event)),
        );
        for (threads, is_ordered) in [(1, true), (3, true), (3, false)] {
            let (mut shares, keep) =
                (vec![Vec::new(); threads], |share: &mut Vec<Event>, event: &Event| share.push(*event));
            if is_ordered {
                trace.read_in_parallel(&selection, &mut shares, keep)
            } else {
                trace.read_unordered(&selection, &mut shares, keep)
            }
            assert_same(
                &sorted(shares.concat()),
                &wanted,
                &format!("{what}, {selection:?}, {threads} threads, ordered: {is_ordered}"),
            );
        }
    }
}

#[test]
fn every_stored_trace_reads_the_same_in_parts_whether_whole_or_cut_short() {
    for path in fixtures() {
        assert_parts_are_those_of_the_whole(&path, &path.display().to_string());
        for share in [1.0, 0.7].into_iter().filter(|_| !cutrace_model::is_merged(&path)) {
            assert_parts_are_those_of_the_whole(
                in_small_blocks(&path, 7, share).path(),
                &format!("{share} of {}", path.display()),
            );
        }
    }
}

#[test]
fn one_threads_events_are_shared_evenly_and_a_short_time_decodes_little() {
    let file = in_small_blocks(
        &fixtures().into_iter().find(|path| path.ends_with("h200-calls.cutrace")).unwrap(),
        7,
        1.0,
    );
    let (mut trace, mut counts) = (Trace::open(file.path()).unwrap(), [0; 4]);
    trace.piece_records = 20;
    trace.read_unordered(&Selection::default(), &mut counts, |count, _| *count += 1);
    assert!(counts.iter().all(|count| count * 6 > counts.iter().sum()), "{counts:?}");
}

/// More launches overtake it than a reading keeps calls for.
#[test]
fn a_long_kernel_has_its_launch_in_any_part_that_holds_it() {
    let mut file = TestFile::new();
    file.gpu_clock(0).events(0, &[launch(0, 1)]);
    for block in 0..120 {
        let times = || (1..=5000).map(|at| 1000 * (block * 5000 + at));
        file.events(0, &Vec::from_iter(times().map(|time| launch(time, 1 + time / 500))));
        let mut work = Vec::from_iter(times().map(|time| kernel(time + 5010, 1 + time / 500)));
        work.extend((block == 119).then(|| kernel(600_006_000, 1)));
        file.events(1, &work);
    }
    let mut trace = file.open();
    trace.piece_records = 100_000;
    for (start, kernels) in [(0, 600_001), (599_000_500, 1001)] {
        let time = Some(Nanos(start)..=trace.duration);
        let (mut counts, selection) = ([0; 2], Selection { time, ..Selection::of(Kinds::GPU_WORK) });
        trace.read_unordered(&selection, &mut counts, |count, event| {
            *count += u64::from(event.gpu_work().unwrap().launch.is_some())
        });
        assert_eq!(counts[0] + counts[1], kernels, "from {start}");
    }
}

/// Only a block that is decoded can show its damage, so this tells which were.
#[test]
fn a_block_outside_the_time_is_not_decoded() {
    let block = |sequence: u32| {
        let mut columns = Columns::default();
        columns.push(Kind::Mark as u8, 1_000_000 * u64::from(sequence), &[0]);
        let (kind, mut sections) =
            (BlockKind::Events(EventsOf { image: 0, thread: 0, tid: 1, sequence }), columns.into_sections());
        sections.push(cutrace_format::summary::Summary::of(kind, &sections).unwrap().encode());
        if sequence == 0 {
            sections[2].clear();
        }
        Block { kind, sections }
    };
    let file = file_of((0..3).map(block));
    let (trace, mut starts) = (Trace::open(file.path()).unwrap(), Vec::new());
    let is_damaged = || trace.flaws().iter().any(|flaw| flaw.contains("1 unreadable block"));
    trace.for_each_selected(
        &Selection { time: Some(Nanos(900_000)..=Nanos(1_100_000)), ..Selection::default() },
        |event| starts.push(event.start.0),
    );
    assert_eq!((starts, is_damaged()), (vec![1_000_000], false));
    trace.for_each_event(|_| {});
    assert!(is_damaged());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// Pops are lost, blocks are missing, and ranges end on other threads.
    #[test]
    fn any_pushes_pops_starts_and_ends_pair_as_in_one_reading(blocks in prop::collection::vec((0..2u32, 0..12u8, prop::collection::vec((0..12u8, 0..4u64), 0..12)), 1..20)) {
        let (mut time, mut sequences, mut ids) = (0, [0; 2], 1);
        let mut open_ids = Vec::new();
        let mut block = |(thread, luck, records): &(u32, u8, Vec<(u8, u64)>)| {
            let mut columns = Columns::default();
            for &(kind, depth) in records {
                time += 10_000;
                let (kind, fields) = match kind {
                    0..4 => (Kind::Push, vec![0, depth]),
                    4..8 => (Kind::Pop, vec![0, depth]),
                    8 if depth == 0 => (Kind::RangesAbandoned, vec![]),
                    8 => (Kind::PopsLost, vec![0, depth]),
                    9 if !open_ids.is_empty() => (Kind::RangeEnd, vec![open_ids.swap_remove(depth as usize % open_ids.len())]),
                    _ => {
                        ids += 1;
                        open_ids.push(ids);
                        (Kind::RangeStart, vec![0, 0, 0, 0, 0, 0, 0, 0, ids])
                    }
                };
                columns.push(kind as u8, time, &fields);
            }
            let sequence = sequences[*thread as usize] + u32::from(*luck == 0);
            sequences[*thread as usize] = sequence + 1;
            Block { kind: BlockKind::Events(EventsOf { image: 0, thread: *thread, tid: 1 + thread, sequence }), sections: columns.into_sections() }
        };
        let mut blocks = Vec::from_iter(blocks.iter().map(&mut block));
        let clock = [0, time + 1].map(|time| format!(r#"{{"note":"clock","ticks":{time},"nanos":{time}}}"#));
        blocks.push(Block { kind: BlockKind::Notes, sections: vec![clock.join("\n").into()] });
        let file = file_of(blocks);
        prop_assert_eq!(Trace::open(file.path()).unwrap().duration.0 as u64, time + 1);
        assert_parts_are_those_of_the_whole(file.path(), "random ranges");
    }
}
