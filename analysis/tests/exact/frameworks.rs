//! What PyTorch's ranges mean for steps, evidence and remedies.

use cutrace_analysis::diagnosis::{Diagnosis, Questions};
use cutrace_model::{MemoryKind, Trace};

use crate::scene::*;

/// Five updates of four layers each, each in a numbered range if there is a `wrapper`.
fn updates(wrapper: Option<&str>, optimizer: bool) -> Trace {
    let mut scene = Scene::new();
    for number in 0..5 {
        let update = |scene: &mut Scene| {
            for layer in 0..4 {
                scene.range(&format!("blocks.{layer}"), |scene| {
                    scene.range("attention", |scene| _ = scene.compute("multiply", MS));
                });
            }
            if optimizer {
                scene.range("Optimizer.step#Adam.step", |scene| _ = scene.compute("adam", MS));
            }
        };
        match wrapper {
            Some(name) => scene.range(&format!("{name}#{number}"), update),
            None => update(&mut scene),
        }
    }
    scene.build()
}

#[test]
fn the_profilers_step_the_optimizers_or_the_one_that_is_asked_for_comes_before_any_repeat() {
    let steps = |trace: &Trace, step: Option<&str>| {
        let questions = Questions { step: step.map(String::from), ..Questions::default() };
        let steps = Diagnosis::of_trace(trace, None, u64::MAX, &questions).steps.unwrap();
        (steps.marker, steps.count, steps.is_repeat)
    };
    let marked = updates(Some("ProfilerStep"), true);
    assert_eq!(steps(&marked, None), ("the profiler's `ProfilerStep`".into(), 5, false));
    assert_eq!(steps(&marked, Some("attention")), ("the NVTX range `attention`".into(), 20, false));
    assert_eq!(
        steps(&updates(None, true), None),
        ("from the end of one `Optimizer.step#Adam.step` to the next".into(), 4, false)
    );
}

#[test]
fn what_repeats_once_in_each_layer_is_called_a_repeat() {
    let trace = updates(None, false);
    assert!(diagnose(&trace).steps.unwrap().is_repeat);
    assert!(diagnosis_text(&trace).contains("it may be only a layer"));
}

#[test]
fn evidence_adds_up_the_ranges_of_one_stem_and_names_the_annotation_around_them() {
    let mut scene = Scene::new();
    scene.steps(STEPS, |scene, number| {
        scene.compute("multiply", MS);
        scene.range(&format!("FSDP::pre_forward (blocks.{number})"), |scene| {
            scene.pass(US);
            scene.range(&format!("aten::copy_, op_id = {number}"), |scene| {
                scene.upload("cuMemcpyAsync", MemoryKind::Pinned, 9 * MS)
            });
        });
    });
    let evidence = first_finding(&scene.build()).evidence;
    assert_eq!(
        evidence[2..],
        ["Inside `aten::copy_` (100.0%).", "Within `FSDP::pre_forward (blocks.N)` (100.0%)."]
    );
}

#[test]
fn the_time_of_many_operators_between_launches_is_one_finding_about_launching() {
    let mut scene = Scene::new();
    scene.steps(STEPS, |scene, _| {
        for operator in ["aten::conv2d", "aten::batch_norm", "aten::relu"] {
            scene.range(operator, |scene| {
                scene.pass(400 * US);
                scene.queue(7, "kernel", 50 * US);
            });
        }
    });
    assert_eq!(findings(&scene.build()).iter().map(|found| found.0).collect::<Vec<_>>(), ["launching"]);
}

#[test]
fn a_wait_gets_the_remedy_for_what_it_was_inside() {
    let remedy = |range: &str| {
        let wait = |scene: &mut Scene| {
            scene.range(range, |scene| _ = scene.os_call("pthread_cond_wait", "", 5 * MS))
        };
        first_finding(&Scene::stalled(wait)).remedy
    };
    assert!(remedy("enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__").contains("num_workers"));
    assert!(remedy("gloo:all_reduce").starts_with("It is waiting for other ranks."));
    assert!(remedy("fetch").starts_with("Speed up what they were doing"));
}

#[test]
fn one_very_slow_launch_is_a_first_use_and_no_reason_for_a_graph() {
    let mut scene = Scene::new();
    scene.compute("multiply", MS);
    let call = scene.cuda_call("cuLaunchKernel", 300 * MS);
    scene.builder.kernel(call, "convolve", scene.now..scene.now + 50 * MS);
    let finding = first_finding(&scene.build());
    // The two kernels stay the usual microsecond apart.
    assert_eq!((finding.kind, finding.saving_ns), ("first_use", Some((300 * MS - US) as u64)));
}

#[test]
fn every_report_of_ranges_folds_counters_with_stem_and_layers_with_layers() {
    let mut scene = Scene::new();
    for number in 0..6 {
        scene.range(&format!("blocks.{}, op_id = {number}", number % 2), |scene| {
            _ = scene.compute("multiply", MS)
        });
    }
    let trace = scene.build();
    for report in ["nvtx_sum", "nvtx_pushpop_sum", "nvtx_gpu_proj_sum", "nvtx_kern_sum"] {
        let counts =
            ["", ":stem", ":layers"].map(|argument| rows(&trace, &format!("{report}{argument}")).len());
        assert_eq!(counts, [6, 2, 1], "{report}");
    }
    for report in ["nvtx_pushpop_trace", "nvtx_gpu_proj_trace"] {
        assert!(
            rows(&trace, &format!("{report}:layers")).iter().all(|row| row.contains(":blocks.N,")),
            "{report}"
        );
    }
}

/// Three steps of a profile. `inherited` is how long the stream is still busy with work from before it.
fn profile(inherited: i64) -> Scene {
    let mut scene = Scene::new();
    scene.builder.metadata.window.opened_by = Some("torch.profiler".into());
    let call = scene.builder.cuda_call(scene.main, "cuLaunchKernel", 0..1);
    scene.builder.kernel(call, "multiply", 0..inherited).launch = None;
    scene.free.insert(7, inherited);
    for number in 0..3 {
        scene.range(&format!("ProfilerStep#{number}"), |scene| {
            scene.queue(7, "multiply", 10 * MS);
            scene.synchronise();
        });
    }
    scene
}

#[test]
fn neither_work_from_before_a_profile_nor_the_stub_of_a_last_step_makes_a_step_odd() {
    let mut scene = profile(30 * MS);
    scene.host_code("ProfilerStep#3", 50 * US);
    let steps = diagnose(&scene.build()).steps.unwrap();
    assert_eq!((steps.count, steps.max_ns as i64), (3, 10 * MS + LAUNCH));
}

#[test]
fn a_streams_first_work_may_be_queued_behind_what_a_profile_lacks_and_its_later_work_may_not() {
    let late = |stream| {
        let mut scene = profile(MS);
        scene.free.insert(stream, scene.now + 50 * MS);
        scene.queue(stream, "late", MS);
        findings(&scene.build())
    };
    assert_eq!([late(8), late(7)], [vec![], vec![("queued", 50 * MS - LAUNCH)]]);
}

#[test]
fn kernels_that_communicate_are_known_beyond_nccl() {
    let mut scene = Scene::new();
    for kernel in [
        "void deep_ep::internode::dispatch<4>(int*)",
        "void vllm::cross_device_reduce_1stage<half>(int)",
        "dispatch",
    ] {
        scene.compute(kernel, MS);
    }
    assert_eq!(diagnose(&scene.build()).gpus[0].communication_ns as i64, 2 * MS);
}

#[test]
fn the_step_may_be_named_without_its_layer_or_the_remark_in_its_brackets() {
    let mut scene = Scene::new();
    for layer in 0..6 {
        scene.range(&format!("FSDP::pre_forward (blocks.{layer})"), |scene| _ = scene.compute("gather", MS));
    }
    let trace = scene.build();
    for typed in ["FSDP::pre_forward", "FSDP::pre_forward (blocks.N)"] {
        let questions = Questions { step: Some(typed.into()), ..Questions::default() };
        assert_eq!(Diagnosis::of_trace(&trace, None, u64::MAX, &questions).steps.unwrap().count, 6);
    }
}
