//! What `diff` calls a change, and what fails its gate.

use cutrace_analysis::diagnosis::Diagnosis;
use cutrace_analysis::diff::{Category, Diff, Subject};
use cutrace_analysis::timeline::Timeline;
use cutrace_model::Trace;

use crate::scene::*;

/// With a gate of 5%.
fn diff(a: &Trace, b: &Trace) -> Diff {
    Diff::of([&Timeline::read(a, None), &Timeline::read(b, None)], Some(5.0))
}

/// Each kernel's name, verdict and change.
fn kernels(diff: &Diff) -> Vec<(&str, String, i64)> {
    let changes = diff.changes.iter().filter(|change| change.category == Category::Kernel);
    changes.map(|change| (&change.name[..], change.cells()[0].clone(), change.change_ns)).collect()
}

fn failing(diff: &Diff) -> Vec<&str> {
    diff.changes.iter().filter(|change| change.fails).map(|change| &change.name[..]).collect()
}

fn stepping(count: i64, body: impl FnMut(&mut Scene, i64)) -> Trace {
    let mut scene = Scene::new();
    scene.steps(count, body);
    scene.build()
}

/// Steps of one kernel, whose length `nanos` gives by the step's number.
fn run(count: i64, nanos: impl Fn(i64) -> i64) -> Trace {
    stepping(count, |scene, number| {
        scene.compute("multiply", nanos(number));
    })
}

#[test]
fn a_slower_kernel_fails_the_gate_only_past_its_limit_and_a_faster_one_never() {
    let against = |nanos| diff(&run(20, |_| 20 * MS), &run(20, |_| nanos));
    assert_eq!(kernels(&against(22 * MS)), [("multiply", "slower, FAILS".into(), 2 * MS)]);
    assert_eq!(kernels(&against(21 * MS)), [("multiply", "slower".into(), MS)]);
    assert_eq!(kernels(&against(10 * MS)), [("multiply", "faster".into(), -10 * MS)]);
    assert_eq!([22, 21, 10].map(|millis| against(millis * MS).failed), [true, false, false]);
}

#[test]
fn a_change_of_up_to_two_percent_or_within_the_runs_own_noise_is_none() {
    assert_eq!(kernels(&diff(&run(20, |_| 20 * MS), &run(20, |_| 20_400 * US))), []);
    let noisy = |least| run(20, move |number| least + number / 2 * MS);
    assert_eq!(kernels(&diff(&noisy(20 * MS), &noisy(22 * MS))), []);
}

#[test]
fn runs_of_different_lengths_are_compared_by_step() {
    let diff = diff(&run(10, |_| 20 * MS), &run(25, |_| 20 * MS));
    assert_eq!(
        (diff.per_step, diff.a.steps, diff.b.steps, diff.changes.len()),
        (true, Some(10), Some(25), 0)
    );
}

#[test]
fn a_slow_down_in_a_third_of_the_run_fails_and_a_single_stall_is_unsure() {
    let slow_from = |first| run(30, move |number| if number >= first { 16 * MS } else { 10 * MS });
    let steady = run(30, |_| 10 * MS);
    assert_eq!(kernels(&diff(&steady, &slow_from(21))), [("multiply", "slower, FAILS".into(), 1800 * US)]);
    assert_eq!(kernels(&diff(&steady, &slow_from(27))), [("multiply", "unsure".into(), 600 * US)]);
}

fn without_steps(launches: &[(&str, i64)]) -> Trace {
    let mut scene = Scene::new();
    for &(kernel, nanos) in launches {
        scene.compute(kernel, nanos);
    }
    scene.build()
}

#[test]
fn what_came_once_is_unsure_unless_a_kernel_has_doubled() {
    let against = |nanos| diff(&without_steps(&[("solve", 100 * MS)]), &without_steps(&[("solve", nanos)]));
    assert_eq!(kernels(&against(150 * MS)), [("solve", "unsure".into(), 50 * MS)]);
    assert!(
        against(150 * MS).closing(9).last().unwrap().starts_with("Passed, but 1 unsure item may be slower")
    );
    assert_eq!(kernels(&against(200 * MS)), [("solve", "slower, FAILS".into(), 100 * MS)]);
}

#[test]
fn work_that_appears_fails_only_if_the_gpus_time_has_grown() {
    let against = |nanos| diff(&without_steps(&[("old", 100 * MS)]), &without_steps(&[("new", nanos)]));
    let renamed = against(99 * MS);
    assert_eq!(
        kernels(&renamed),
        [("old", "vanished".into(), -100 * MS), ("new", "appeared".into(), 99 * MS)]
    );
    assert_eq!([failing(&renamed), failing(&against(106 * MS))], [vec![], vec!["new"]]);
}

#[test]
fn time_between_steps_fails_the_gate() {
    let pausing = |pause| {
        let mut scene = Scene::new();
        for _ in 0..20 {
            scene.range("step", |scene| {
                scene.compute("multiply", 5 * MS);
            });
            scene.os_call("usleep", "", pause);
        }
        scene.build()
    };
    assert_eq!(failing(&diff(&pausing(MS), &pausing(4 * MS))), ["from one step to the next"]);
}

#[test]
fn a_range_that_only_waits_may_grow_and_one_that_works_may_not() {
    let paced = |work, pace, sleeps| {
        stepping(20, |scene, _| {
            scene.compute("multiply", work);
            let time = scene.host_code("pace", pace);
            if sleeps {
                scene.builder.os_call(scene.main, "usleep", "", time);
            }
        })
    };
    assert_eq!(failing(&diff(&paced(60 * MS, 20 * MS, true), &paced(10 * MS, 40 * MS, true))), [""; 0]);
    assert_eq!(failing(&diff(&paced(60 * MS, 20 * MS, false), &paced(10 * MS, 40 * MS, false))), ["pace"]);
}

#[test]
fn both_runs_are_measured_by_the_same_range() {
    let updates = |inner: &str| {
        let mut scene = Scene::new();
        for _ in 0..12 {
            scene.range("update", |scene| {
                for _ in 0..4 {
                    scene.range(inner, |scene| {
                        scene.compute("multiply", 5 * MS);
                    });
                }
            });
        }
        scene.build()
    };
    let diff = diff(&updates("layer"), &updates("batch"));
    assert_eq!(
        [diff.a.step_marker.unwrap(), diff.b.step_marker.unwrap()],
        ["from one `update` to the next"; 2]
    );
}

#[test]
fn each_process_is_measured_by_its_own_steps_and_the_figure_is_their_mean() {
    let ranks = |second| {
        let mut scene = Scene::new();
        for (rank, count, nanos) in [(0, 40, 4 * MS), (1, 20, second)] {
            scene.become_rank(rank);
            scene.steps(count, |scene, _| {
                scene.compute("multiply", nanos);
            });
        }
        scene.build()
    };
    assert_eq!(
        kernels(&diff(&ranks(8 * MS), &ranks(12 * MS))),
        [("multiply", "slower, FAILS".into(), 2 * MS)]
    );
}

#[test]
fn a_diff_reads_as_reviewed_in_each_format_and_names_stay_text() {
    let after = stepping(20, |scene, _| {
        scene.compute("multiply", 22 * MS);
        scene.host_code("a|b`c<img>*", MS);
    });
    let diff = diff(&run(20, |_| 20 * MS), &after);
    insta::assert_snapshot!("diff_table", written(|out| diff.write_table(4, None, out)));
    insta::assert_snapshot!("diff_markdown", written(|out| diff.write_markdown(9, out)));
    insta::assert_snapshot!("diff_step_json", serde_json::to_string_pretty(&diff.step).unwrap());
}

#[test]
fn the_conclusion_splits_the_change_into_compute_and_each_cause_of_idleness() {
    let training = |kernel, reading| {
        stepping(20, |scene, _| {
            scene.compute("forward", kernel);
            scene.os_call("read", "/data/shard", reading);
            scene.compute("backward", MS);
        })
    };
    let diff = diff(&training(10 * MS, 2 * MS), &training(9 * MS, 6 * MS));
    assert_eq!(
        diff.opening()[1],
        "From one step to the next, the mean changed by +3.0 ms: files +4.0 ms, compute -1.0 ms."
    );
}

#[test]
fn a_change_that_is_spread_over_many_small_kernels_fails_by_their_total() {
    let small = |nanos| {
        stepping(20, |scene, _| {
            for number in 0..50 {
                scene.queue(7, &format!("kernel{number}"), nanos);
            }
            scene.host_code("think", 100 * MS);
        })
    };
    let diff = diff(&small(50 * US), &small(100 * US));
    let all = diff.kernels.as_ref().unwrap();
    assert_eq!((all.change_ns, all.fails, failing(&diff), diff.failed), (2500 * US, true, vec![], true));
}

fn stalling(stalls: &[i64], is_preempted: bool) -> Trace {
    stepping(50, |scene, number| {
        scene.compute("multiply", 20 * MS);
        if stalls.contains(&number) {
            let time = scene.host_code("checkpoint", 500 * MS);
            if is_preempted {
                let state = cutrace_model::ThreadState::Preempted;
                scene.builder.event(scene.main, time, cutrace_model::Detail::Scheduled { state, cpu: 0 });
            }
        }
    })
}

#[test]
fn two_stalls_fail_the_gate_unless_both_runs_have_them_or_the_machine_made_them() {
    let (steady, stalled) = (stalling(&[], false), stalling(&[19, 39], false));
    assert_eq!(failing(&diff(&steady, &stalled)), ["2 stalls, mostly running host code inside `checkpoint`"]);
    let others =
        [[&stalled, &stalled], [&steady, &stalling(&[19], false)], [&steady, &stalling(&[19, 39], true)]];
    assert_eq!(others.map(|[a, b]| diff(a, b).failed), [false; 3]);
}

#[test]
fn layers_that_only_one_window_covers_have_not_appeared() {
    let window = |first: i64| {
        stepping(12, |scene, number| {
            scene.range(&format!("blocks.{}", first + number), |scene| _ = scene.compute("multiply", MS))
        })
    };
    assert_eq!(diff(&window(3), &window(20)).changes.len(), 0);
}

#[test]
fn with_no_steps_the_figures_are_true_totals() {
    let uneven = |scale| {
        let mut scene = Scene::new();
        for millis in [10, 10, 10, 40, 10, 10, 10, 10, 10, 10] {
            scene.queue(7, "solve", millis * scale);
        }
        scene.build()
    };
    let diff = diff(&uneven(MS), &uneven(2 * MS));
    assert_eq!((diff.per_step, diff.changes[0].a_ns, diff.changes[0].b_ns), (false, 130 * MS, 260 * MS));
}

#[test]
fn an_operators_host_time_is_listed_and_cannot_fail_the_gate() {
    let dividing = |nanos| {
        stepping(20, |scene, _| {
            scene.queue(7, "multiply", 5 * MS);
            scene.host_code("aten::div", nanos);
            scene.synchronise();
        })
    };
    let diff = diff(&dividing(MS), &dividing(2 * MS));
    assert_eq!((diff.changes.iter().any(|change| change.name == "aten::div"), diff.failed), (true, false));
}

/// With a gate of 5%, from parts of `most_works` operations.
fn diff_in_parts(a: &Trace, b: &Trace, most_works: u64) -> Diff {
    Diff::of_subjects([a, b].map(|trace| Subject::read(trace, None, None, most_works)), Some(5.0))
}

#[test]
fn long_runs_are_compared_in_parts_and_a_short_one_with_a_long_one() {
    let (long, short) = (run(200, |_| 20 * MS), run(20, |_| 20 * MS));
    let slower = run(200, |_| 22 * MS);
    for earlier in [&long, &short] {
        let diff = diff_in_parts(earlier, &slower, 50);
        assert_eq!(kernels(&diff), [("multiply", "slower, FAILS".into(), 2 * MS)]);
        assert!(diff.per_step && diff.b.steps.is_some_and(|steps| (197..=200).contains(&steps)));
    }
    assert_eq!(kernels(&diff_in_parts(&long, &long, 50)), []);
}

#[test]
fn a_slow_down_or_a_new_kernel_in_the_last_part_alone_is_found() {
    let steady = run(200, |_| 10 * MS);
    let late = run(200, |number| if number >= 140 { 16 * MS } else { 10 * MS });
    assert_eq!(failing(&diff_in_parts(&steady, &late, 50)), failing(&diff(&steady, &late)));
    assert!(failing(&diff(&steady, &late)).contains(&"multiply"));
    let with_more = stepping(200, |scene, number| {
        scene.compute("multiply", 10 * MS);
        if number >= 170 {
            scene.compute("transpose", 10 * MS);
        }
    });
    let names = |diff: &Diff| {
        Vec::from_iter(kernels(diff).into_iter().map(|(name, verdict, _)| (name.to_owned(), verdict)))
    };
    assert_eq!(names(&diff_in_parts(&steady, &with_more, 50)), names(&diff(&steady, &with_more)));
    assert_eq!(names(&diff(&steady, &with_more))[0].0, "transpose");
}

#[test]
fn long_runs_without_steps_are_compared_by_their_totals() {
    let names: Vec<String> =
        (0..200).map(|number: u32| format!("kernel {}", number.count_ones() % 2)).collect();
    let run = |nanos| {
        without_steps(&Vec::from_iter(
            names.iter().map(|name| (&name[..], if name == "kernel 1" { nanos } else { MS })),
        ))
    };
    let (a, b) = (run(MS), run(2 * MS));
    let (whole, in_parts) = (diff(&a, &b), diff_in_parts(&a, &b, 50));
    assert_eq!(kernels(&in_parts), kernels(&whole));
    assert_eq!((in_parts.per_step, kernels(&in_parts)[0].2), (false, 100 * MS));
}

#[test]
fn the_steps_of_a_long_run_are_found_though_most_of_its_parts_do_something_else() {
    let run = |nanos| {
        let mut scene = Scene::new();
        scene.steps(40, |scene, _| _ = scene.compute("multiply", nanos));
        for _ in 0..400 {
            scene.range("eval", |scene| _ = scene.compute("score", 10 * MS));
        }
        scene.build()
    };
    let (a, b) = (run(MS), run(3 * MS));
    let diff = diff_in_parts(&a, &b, 50);
    assert_eq!(kernels(&diff), [("multiply", "slower, FAILS".into(), 2 * MS)]);
    assert_eq!((diff.b.steps, diff.b.step_marker.as_deref()), (Some(40), Some("the NVTX range `step`")));
    assert!(diff.b.warnings[0].contains("in 9 parts. Its steps are from 1 of them"), "{:?}", diff.b.warnings);
    let diagnosis = Diagnosis::of_trace(&b, None, 50, &Default::default());
    assert_eq!(diagnosis.steps.unwrap().count, 40);
}

#[test]
fn long_runs_are_compared_by_the_second_ones_steps_if_it_lacks_the_first_ones() {
    let run = |has_outer: bool, nanos| {
        let mut scene = Scene::new();
        for _ in 0..100 {
            let inner =
                |scene: &mut Scene| scene.range("iteration", |scene| _ = scene.compute("multiply", nanos));
            let outer = |scene: &mut Scene| {
                inner(scene);
                scene.pass(MS);
            };
            if has_outer { scene.range("step", outer) } else { inner(&mut scene) }
        }
        scene.build()
    };
    let diff = diff_in_parts(&run(true, MS), &run(false, 3 * MS), 30);
    assert_eq!(diff.a.step_marker.as_deref(), Some("the NVTX range `iteration`"));
    assert_eq!(kernels(&diff), [("multiply", "slower, FAILS".into(), 2 * MS)]);
}
