//! A trace with more GPU work than fits in memory is read in parts. These tests make the parts small.

use cutrace_analysis::Cause;
use cutrace_analysis::diagnosis::Diagnosis;
use cutrace_analysis::timeline::Timeline;
use cutrace_model::{Filter, FilterSpec, Trace};

use crate::scene::*;

/// The diagnosis from parts of `most_works` operations. Each GPU's time must be that of the whole.
fn in_parts(trace: &Trace, filter: Option<&Filter>, most_works: u64) -> Diagnosis {
    let [whole, joined] =
        [u64::MAX, most_works].map(|most| Diagnosis::of_trace(trace, filter, most, &Default::default()));
    let split = |diagnosis: &Diagnosis| -> Vec<_> {
        diagnosis.gpus.iter().map(|gpu| [gpu.wall_ns, gpu.compute_ns, gpu.copies_ns, gpu.idle_ns]).collect()
    };
    assert_eq!(split(&joined), split(&whole));
    assert!(joined.notes[0].starts_with("To bound memory, the trace was diagnosed in"));
    joined
}

#[test]
fn the_parts_fill_the_time_and_each_holds_all_that_happened_in_its_own() {
    let mut scene = Scene::new();
    scene.builder.range(scene.main, "epoch", 0..170 * MS);
    let trace = scene.stalling(|scene| {
        scene.os_call("usleep", "", 15 * MS);
    });
    let (whole, mut times) = (Timeline::read(&trace, None), Vec::new());
    Timeline::read_in_parts(&trace, None, 4, &mut |part| {
        let held = |timeline: &Timeline| {
            let (gpu, thread) = (timeline.gpu_tracks.values().next().unwrap(), &timeline.thread_tracks[0]);
            let works = gpu.works.iter().map(|work| (work.start, work.end));
            let calls = thread.calls.iter().map(|call| (call.start, call.end));
            let all = works.chain(calls).chain(thread.ranges.iter().map(|range| (range.start, range.end)));
            all.filter(|&(start, end)| end > part.start && start < part.end).collect::<Vec<_>>()
        };
        assert_eq!(held(&part), held(&whole));
        times.push((part.start, part.end));
    });
    times.sort();
    assert!(times.len() == 5 && times.windows(2).all(|pair| pair[0].1 == pair[1].0), "{times:?}");
    assert_eq!((times[0].0, times[4].1), (whole.start, whole.end));
    let first = Timeline::read_at_most(&trace, None, 4);
    assert_eq!((first.is_shortened, first.end), (true, times[0].1));
}

#[test]
fn a_finding_has_its_time_from_all_parts_though_each_part_has_its_own_files() {
    let trace = Scene::stalled(|scene| {
        let file = format!("/data/{}", scene.now / (85 * MS));
        scene.os_call("read", &file, 15 * MS);
    });
    let joined = in_parts(&trace, None, 10);
    let [finding] = &joined.findings[..] else { panic!("{} findings", joined.findings.len()) };
    assert_eq!(
        (finding.kind, finding.time_ns as i64, idle(&joined, Cause::File)),
        ("file", 150 * MS, 150 * MS)
    );
    assert!(finding.evidence[0].starts_with("This evidence is from"));
}

#[test]
fn steps_are_from_all_parts_but_for_one_at_a_cut() {
    let mut scene = Scene::new();
    scene.steps(40, |scene, number| {
        scene.compute("forward", 5 * MS - LAUNCH);
        scene.compute("backward", if number == 30 { 65 * MS } else { 5 * MS } - LAUNCH);
    });
    let joined = in_parts(&scene.build(), None, 40);
    let steps = joined.steps.unwrap();
    assert_eq!((steps.count, steps.p50_ns as i64, steps.max_ns as i64), (39, 10 * MS, 70 * MS));
    assert_eq!((joined.findings[0].kind, joined.findings[0].time_ns as i64), ("slow_steps", 60 * MS));
    assert!(joined.notes[0].contains("The steps are from 2 of them"));
}

#[test]
fn a_gpu_that_only_another_process_uses_in_some_parts_is_still_busy_there() {
    let mut scene = Scene::new();
    scene.steps(STEPS, |scene, _| {
        scene.compute("multiply", MS);
    });
    scene.main = scene.builder.process("other", 300);
    scene.steps(STEPS, |scene, _| {
        scene.compute("multiply", MS);
    });
    let trace = scene.build();
    let filter =
        Filter::new(&trace, &FilterSpec { processes: vec!["train".into()], ..Default::default() }).unwrap();
    assert_eq!(in_parts(&trace, Some(&filter), 5).gpus[0].compute_ns as i64, 2 * STEPS * MS);
}
