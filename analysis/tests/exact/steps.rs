//! Which step a program repeats, and what its slow steps did.

use cutrace_analysis::steps::Steps;
use cutrace_analysis::timeline::Timeline;
use cutrace_model::Trace;

use crate::scene::*;

/// What marks the steps, how many there are, and the median.
fn steps_of(trace: &Trace) -> Option<(String, usize, i64)> {
    let steps = Steps::find(&Timeline::read(trace, None))?;
    Some((steps.marker.to_string(), steps.all.len(), steps.percentile(50) as i64))
}

/// That many ranges, each around a kernel, with a pause after each.
fn ranges(count: i64, name: impl Fn(i64) -> String) -> Trace {
    let mut scene = Scene::new();
    for number in 0..count {
        scene.range(&name(number), |scene| {
            scene.compute(&format!("kernel{number}"), 3 * MS - LAUNCH);
        });
        scene.pass(MS);
    }
    scene.build()
}

#[test]
fn a_range_that_is_named_like_a_step_is_one_whatever_its_counter() {
    for name in ["step", "Iteration", "train_batch"] {
        let trace = ranges(6, |number| format!("{name}#{number}"));
        assert_eq!(steps_of(&trace), Some((format!("the NVTX range `{name}`"), 6, 3 * MS)));
    }
}

#[test]
fn any_other_regular_range_marks_a_cycle_that_includes_the_time_between() {
    for name in ["update", "load batch", "optimizer.step"] {
        let trace = ranges(6, |_| name.into());
        assert_eq!(steps_of(&trace), Some((format!("from one `{name}` to the next"), 5, 4 * MS)));
    }
}

#[test]
fn three_repeats_or_a_frameworks_own_operator_are_no_steps() {
    assert_eq!(
        [steps_of(&ranges(3, |_| "step".into())), steps_of(&ranges(9, |_| "aten::mm".into()))],
        [None, None]
    );
}

#[test]
fn the_outermost_range_that_repeats_plenty_of_times_is_chosen() {
    let marker = |outer| {
        let mut scene = Scene::new();
        for _ in 0..outer {
            scene.range("outer", |scene| {
                for _ in 0..3 {
                    scene.range("inner", |scene| {
                        scene.compute("multiply", MS);
                    });
                }
            });
        }
        steps_of(&scene.build()).unwrap().0
    };
    assert_eq!([marker(8), marker(7)], ["from one `outer` to the next", "from one `inner` to the next"]);
}

#[test]
fn a_step_lasts_until_its_queued_work_has_ended() {
    let mut scene = Scene::new();
    scene.steps(STEPS, |scene, number| {
        let call = scene.cuda_call("cuLaunchKernel", LAUNCH);
        scene.builder.kernel(call, "multiply", LAUNCH + number * 5 * MS..LAUNCH + (number + 1) * 5 * MS);
    });
    assert_eq!(steps_of(&scene.build()), Some(("the NVTX range `step`".into(), 10, 5 * MS)));
}

#[test]
fn with_no_ranges_the_order_of_the_kernels_gives_the_steps() {
    let mut scene = Scene::new();
    for _ in 0..STEPS {
        for kernel in ["embed", "multiply", "multiply", "update"] {
            scene.compute(kernel, MS - LAUNCH);
        }
    }
    assert_eq!(
        steps_of(&scene.build()),
        Some(("from one `embed` to the next, on the GPU".into(), 9, 4 * MS))
    );
}

#[test]
fn the_time_between_a_servers_steps_belongs_to_none_of_them() {
    let mut scene = Scene::new();
    for _ in 0..STEPS {
        scene.os_call("accept", "", 50 * MS);
        scene.range("serve", |scene| {
            scene.compute("answer", 4 * MS - LAUNCH);
        });
    }
    assert_eq!(steps_of(&scene.build()), Some(("the NVTX range `serve`".into(), 10, 4 * MS)));
}

fn lasting(millis: &[i64]) -> Scene {
    let mut scene = Scene::new();
    scene.steps(millis.len() as i64, |scene, number| {
        scene.compute("multiply", millis[number as usize] * MS - LAUNCH);
    });
    scene
}

#[test]
fn a_first_step_of_over_three_medians_is_a_warm_up_unless_the_capture_began_later() {
    let warm_ups = |first, opened_by: Option<&str>| {
        let mut scene = lasting(&[first, 10, 10, 10, 10]);
        scene.builder.metadata.window.opened_by = opened_by.map(String::from);
        diagnose(&scene.build()).steps.unwrap().warm_ups_left_out
    };
    assert_eq!([warm_ups(31, None), warm_ups(30, None), warm_ups(31, Some("a signal"))], [1, 0, 0]);
}

#[test]
fn percentiles_are_those_of_real_steps_and_a_slow_step_takes_over_one_and_a_half_medians() {
    let report = diagnose(&lasting(&[10, 15, 10, 16, 9, 10, 40, 10]).build()).steps.unwrap();
    let figures =
        [report.p50_ns, report.p99_ns, report.max_ns, report.slow_excess_ns].map(|nanos| nanos as i64 / MS);
    assert_eq!(figures, [10, 40, 40, 36]);
    assert_eq!(report.slowest.iter().map(|step| step.index).collect::<Vec<_>>(), [6, 3]);
}

fn with_extra(extra: impl Fn(&mut Scene)) -> Trace {
    let mut scene = Scene::new();
    scene.steps(20, |scene, number| {
        scene.compute("forward", 10 * MS);
        if number % 10 == 5 {
            extra(scene);
        }
        scene.compute("backward", 10 * MS);
    });
    scene.build()
}

#[test]
fn slow_steps_are_explained_by_what_a_usual_one_does_not_do() {
    let trace = with_extra(|scene| {
        scene.compute("validate", 60 * MS - LAUNCH);
    });
    assert_eq!(findings(&trace), [("slow_steps", 120 * MS)]);
    assert_eq!(
        first_finding(&trace).evidence[1],
        "A slow step spent 60.0 ms more running `validate` on the GPU."
    );
}

#[test]
fn slow_steps_are_no_finding_if_their_cause_is_one_or_if_all_steps_vary() {
    let trace = with_extra(|scene| {
        scene.os_call("write", "/data/checkpoint", 60 * MS);
    });
    assert_eq!(findings(&trace), [("file", 120 * MS)]);
    assert_eq!(
        diagnose(&trace).steps.unwrap().differences[0].what,
        "in write on /data/checkpoint, inside `step`"
    );
    assert_eq!(findings(&lasting(&[10, 30, 5, 20, 45, 15, 25, 8, 35]).build()), []);
}
