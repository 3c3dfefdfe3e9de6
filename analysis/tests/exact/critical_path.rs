//! The chain that sets the length of a step.

use cutrace_analysis::diagnosis::CriticalPath;
use cutrace_model::{NO_ID, SyncType, Trace};

use crate::scene::*;

fn path(trace: &Trace) -> CriticalPath {
    diagnose(trace).critical_path.unwrap()
}

/// The names and the lengths of the median step's links that take a millisecond or more.
fn long_links(path: &CriticalPath) -> Vec<(&str, i64)> {
    let links = path
        .chain
        .iter()
        .map(|link| (link.name.as_deref().unwrap_or(&link.kind), link.end_ns - link.start_ns));
    links.filter(|link| link.1 >= MS).collect()
}

#[test]
fn host_code_is_on_the_path_only_where_the_gpu_waits_for_it() {
    let mut scene = Scene::new();
    scene.steps(STEPS, |scene, _| {
        scene.host_code("load", 3 * MS);
        scene.queue(7, "forward", 5 * MS);
        scene.host_code("log", 2 * MS);
        scene.queue(7, "backward", 8 * MS);
        scene.synchronise();
    });
    let path = path(&scene.build());
    assert_eq!(long_links(&path), [("load", 3 * MS), ("forward", 5 * MS), ("backward", 8 * MS)]);
    let parts: Vec<_> = path.parts.iter().map(|part| (&part.kind[..], part.time_ns as i64 / STEPS)).collect();
    assert_eq!(parts, [("compute", 13 * MS), ("host_code", 3 * MS), ("launching", LAUNCH)]);
    assert!(path.steps.iter().all(|step| (step.time_ns, step.replayed_ns) == (16_010_000, 16_010_000)));
}

/// `consume` waits for `produce` in another stream, beside a kernel that nothing waits for.
fn across_streams(is_recorded: bool) -> Trace {
    let mut scene = Scene::new();
    scene.steps(STEPS, |scene, _| {
        let produced = scene.queue(7, "produce", 6 * MS).end;
        let [record, wait] = ["cuEventRecord", "cuStreamWaitEvent"].map(|name| scene.cuda_call(name, US));
        scene.queue(7, "aside", MS);
        scene.free.insert(8, produced);
        scene.queue(8, "consume", 4 * MS);
        let all = scene.synchronise();
        if is_recorded {
            scene.builder.event_record(record, 7, 1);
            scene.builder.synchronisation(wait, SyncType::StreamWaitEvent, 8, 1);
            scene.builder.synchronisation(all, SyncType::Context, NO_ID, NO_ID);
        }
    });
    scene.build()
}

#[test]
fn the_path_crosses_streams_and_says_whether_it_had_to_infer_that() {
    for (is_recorded, counts) in [(true, (20, 0)), (false, (0, 20))] {
        let trace = across_streams(is_recorded);
        let path = path(&trace);
        assert_eq!(long_links(&path), [("produce", 6 * MS), ("consume", 4 * MS)]);
        assert_eq!((path.recorded_dependencies, path.inferred_dependencies), counts);
        assert_eq!(diagnosis_text(&trace).contains("inferred from times"), !is_recorded);
    }
}

#[test]
fn the_path_follows_a_thread_to_which_the_gpu_was_handed_over() {
    let mut scene = Scene::new();
    let (main, autograd) = (scene.main, scene.thread("autograd"));
    scene.steps(STEPS, |scene, _| {
        for _ in 0..3 {
            scene.queue(7, "forward", US);
        }
        scene.range("backward", |scene| {
            scene.main = autograd;
            for _ in 0..3 {
                scene.host_code("gradient", 2 * MS);
                scene.queue(7, "derive", US);
            }
            scene.main = main;
            scene.pass(20 * US);
        });
        scene.synchronise();
    });
    assert_eq!(long_links(&path(&scene.build())), [("gradient", 2 * MS); 3]);
}

#[test]
fn work_that_is_kept_waiting_by_another_streams_kernel_has_that_kernel_on_its_path() {
    let mut scene = Scene::new();
    scene.steps(STEPS, |scene, _| {
        let hog = scene.queue(7, "hog", 6 * MS);
        scene.free.insert(8, hog.end - MS);
        scene.queue(8, "crowded out", 4 * MS);
        scene.synchronise();
    });
    assert_eq!(long_links(&path(&scene.build())), [("hog", 5 * MS - LAUNCH), ("crowded out", 4 * MS)]);
}

#[test]
fn a_gap_before_a_kernel_that_was_queued_long_before_is_not_launching() {
    let mut scene = Scene::new();
    for _ in 0..20 {
        let end = scene.queue(7, "multiply", 5 * MS).end;
        scene.free.insert(7, end + 30 * US);
    }
    let diagnosis = diagnose(&scene.build());
    let causes = [cutrace_analysis::Cause::BetweenKernels, cutrace_analysis::Cause::Launching];
    assert_eq!(causes.map(|cause| idle(&diagnosis, cause)), [19 * 30 * US, 0]);
}

#[test]
fn a_slow_call_that_frees_has_waited_for_the_gpu_and_one_that_allocates_has_not() {
    for (call, wanted) in [
        ("cuMemFree_v2", vec![("multiply", 4 * MS), ("cuMemFree_v2", 6 * MS)]),
        ("cuMemAlloc_v2", vec![("cuMemAlloc_v2", 10 * MS)]),
    ] {
        let mut scene = Scene::new();
        scene.steps(STEPS, |scene, _| {
            scene.queue(7, "multiply", 4 * MS);
            scene.cuda_call(call, 10 * MS);
        });
        assert_eq!(long_links(&path(&scene.build())), wanted);
    }
}

#[test]
fn a_path_in_host_code_beside_a_gpu_that_is_never_idle_is_doubted() {
    let mut scene = Scene::new();
    scene.steps(STEPS, |scene, _| {
        scene.queue(7, "exchange", 10 * MS);
        scene.host_code("poll", 10 * MS + 10 * US);
    });
    assert!(diagnose(&scene.build()).notes[0].contains("may be waiting for the GPU with no CUDA call"));
}
