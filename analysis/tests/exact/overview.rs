//! What `info` counts.

use cutrace_analysis::overview::Overview;
use cutrace_model::{Detail, Nanos, Source, Timing};

use crate::scene::*;

fn launches(add: impl FnOnce(&mut Scene)) -> String {
    let mut scene = Scene::new();
    add(&mut scene);
    Overview::of(&scene.build()).launches.describe()
}

#[test]
fn a_launch_that_succeeded_counts_once_however_much_work_it_has() {
    let described = launches(|scene| {
        let graph = scene.cuda_call("cuGraphLaunch", LAUNCH);
        scene.builder.kernel(graph, "first", MS..2 * MS);
        scene.builder.kernel(graph, "second", 2 * MS..3 * MS);
        scene.compute("timed", MS);
        scene.cuda_call("cudaLaunchKernel_v7000", LAUNCH);
        scene.cuda_call("cuLaunchHostFunc", LAUNCH);
        scene.cuda_call("cuLaunchKernel", LAUNCH);
        if let Detail::ApiCall(failed) = &mut scene.builder.last().detail {
            failed.result = 1;
        }
    });
    assert_eq!([described, launches(|_| {})], ["2 of 3 timed", "none"]);
}

#[test]
fn launches_during_a_graph_capture_are_not_missing() {
    let described = launches(|scene| {
        for call in [
            "cuStreamBeginCapture_v2",
            "cuLaunchKernel",
            "cuLaunchKernel",
            "cuStreamEndCapture",
            "cuLaunchKernel",
        ] {
            scene.cuda_call(call, LAUNCH);
        }
    });
    assert_eq!(described, "0 of 1 timed, and 2 more made during graph captures");
}

#[test]
fn each_gpu_and_source_of_timing_has_a_row_with_its_errors() {
    let mut scene = Scene::new();
    for bound in [1000, 3000, 20_000] {
        let work = scene.compute("multiply", MS);
        (work.timing, work.error_bound) = (Timing::Events, Some(bound));
    }
    scene.device = 1;
    scene.compute("multiply", MS).launch = None;
    let call = scene.cuda_call("cuLaunchKernel", LAUNCH);
    scene.builder.kernel(call, "early", scene.now - 3 * LAUNCH..scene.now).device = 1;
    let trace = scene.build();
    insta::assert_snapshot!(csv(&Overview::of(&trace).gpus.table(&trace)));
}

#[test]
fn a_thread_that_was_stuck_is_shown_in_its_outermost_call_and_its_innermost_ranges() {
    let mut scene = Scene::new();
    let stick = |scene: &mut Scene| {
        let event = scene.builder.last();
        (event.end, event.was_open_at_the_end) = (None, true);
    };
    for depth in 0..10 {
        scene.host_code(&format!("range{depth}"), 1);
        stick(&mut scene);
    }
    scene.cuda_call("cuCtxSynchronize", 1);
    stick(&mut scene);
    scene.os_call("poll", "", 1);
    stick(&mut scene);
    let (main, trace) = (scene.main, scene.build());
    let overview = Overview::of(&trace);
    let stuck = &overview.last_moments.0[&main];
    assert_eq!(stuck.call, Some((Nanos(10), trace.names.find("cuCtxSynchronize").unwrap())));
    assert_eq!(
        (trace.names.get(stuck.ranges[0].name), stuck.ranges.len(), stuck.ranges_left_out),
        ("range2", 8, 2)
    );
    assert_eq!(overview.by_source[&Source::Nvtx].unfinished, 10);
}
