//! What a cure would gain, and `--what-if`.

use cutrace_analysis::diagnosis::{Diagnosis, Questions, WhatIf};
use cutrace_model::Trace;

use crate::scene::*;

/// Each step loads for 3 ms while the GPU is idle, and logs for 2 ms beside a kernel of 5 ms.
fn training() -> Trace {
    let mut scene = Scene::new();
    scene.steps(STEPS, |scene, _| {
        scene.range("load", |scene| _ = scene.os_call("read", "/data/shard", 3 * MS));
        scene.range("model", |scene| _ = scene.queue(7, "_Z4gemmIfEvPT_", 5 * MS));
        scene.host_code("log", 2 * MS);
        scene.synchronise();
    });
    scene.build()
}

fn what_if(trace: &Trace, typed: &[&str]) -> WhatIf {
    let what_if = typed.iter().map(|one| one.parse().unwrap()).collect();
    Diagnosis::of_trace(trace, None, u64::MAX, &Questions { what_if, ..Questions::default() })
        .what_if
        .unwrap()
}

#[test]
fn a_change_gains_only_until_something_else_sets_the_pace() {
    let trace = training();
    let step = |typed: &[&str]| what_if(&trace, typed).step_p50_ns.unwrap() as i64 - LAUNCH;
    assert_eq!(step(&["gemm=1x"]), 8 * MS);
    assert_eq!(step(&["gemm=0.5x"]), 5500 * US);
    assert_eq!(step(&["gemm=2x"]), 13 * MS);
    assert_eq!(step(&["log=0"]), 8 * MS);
    assert_eq!([step(&["load=50%"]), step(&["read=0.5"])], [6500 * US; 2]);
    // The log then hides the kernel, and a wait that waits for nothing still takes a moment.
    assert_eq!(step(&["gemm=0.1x"]), 5 * MS + 5 * US);
    assert_eq!(step(&["gemm=0.1x", "log=0"]), 3500 * US);
}

#[test]
fn a_range_stands_for_its_own_time_and_for_the_work_that_it_launches() {
    let answer = what_if(&training(), &["model=0.5x"]);
    assert_eq!((answer.saving_ns, answer.changes[0].count), (STEPS * (2500 * US + LAUNCH / 2), 10));
}

/// As tqdm's monitor does with the GIL, a thread sleeps through all the steps, and takes a lock for 1 ms in the last.
#[test]
fn a_brief_wait_for_a_lock_does_not_tie_the_run_to_its_holders_timer() {
    let mut scene = Scene::new();
    let monitor = scene.thread("monitor");
    scene.steps(STEPS, |scene, number| {
        scene.host_code("load", 3 * MS);
        if number == STEPS - 1 {
            let start = scene.now;
            scene.os_call("pthread_mutex_lock", "", MS).holder = 201;
            scene.builder.os_call(monitor, "usleep", "", 0..start);
            scene.builder.range(monitor, "refresh", start..start + MS);
        }
        scene.compute("forward", 5 * MS);
    });
    let trace = scene.build();
    assert_eq!(what_if(&trace, &["load=0"]).saving_ns, STEPS * 3 * MS);
    assert_eq!(what_if(&trace, &["refresh=0.5x"]).saving_ns, MS / 2);
    let last = diagnose(&trace).critical_path.unwrap().steps.pop().unwrap();
    assert_eq!((last.parts["host_code"] as i64, last.parts.get("sleep")), (4 * MS, None));
}

#[test]
fn a_gain_gives_the_median_step_only_if_that_would_be_shorter() {
    let mut diagnosis = diagnose(&training());
    let mut finding = diagnosis.findings.remove(0);
    assert!(diagnosis.gain_of(&finding).unwrap().ends_with("from 8.0 ms to 5.0 ms."));
    finding.step_p50_ns = Some(9 * MS as u64);
    assert!(diagnosis.gain_of(&finding).unwrap().ends_with("%)."));
}

#[test]
fn findings_are_ranked_by_what_their_cure_would_gain_and_not_by_their_time() {
    let mut scene = Scene::new();
    scene.steps(STEPS, |scene, _| {
        scene.os_call("usleep", "", 3 * MS);
        scene.queue(7, "short", MS);
        // Half of it lies beside the kernel, and its cure would also bring the next kernel forward.
        scene.host_code("plan", 2 * MS);
        scene.queue(8, "long", 10 * MS);
        scene.queue(9, "tail", 2 * MS);
        scene.synchronise();
        scene.host_code("report", 1500 * US);
    });
    let findings = diagnose(&scene.build()).findings;
    let ranked: Vec<_> = findings
        .iter()
        .map(|found| (found.time_ns as i64 / MS, found.saving_ns.unwrap() as i64 / MS))
        .collect();
    assert_eq!(ranked, [(27, 27), (10, 20), (13, 15)]);
}

/// Each layer reads a value back, so the host cannot run ahead of its kernel.
fn layers(reads_back: bool) -> Trace {
    let mut scene = Scene::new();
    scene.steps(STEPS, |scene, _| {
        for _ in 0..4 {
            for _ in 0..20 {
                scene.pass(40 * US);
                scene.queue(7, "norm", 25 * US);
            }
            scene.queue(7, "attention", 3 * MS);
            if reads_back {
                scene.range("aten::item, op_id = 7", |scene| _ = scene.synchronise());
            }
        }
    });
    scene.build()
}

#[test]
fn a_synchronisation_that_drains_the_queue_is_named_with_its_operator_and_gains_what_its_cure_does() {
    let (faulty, cured) = (diagnose(&layers(true)), diagnose(&layers(false)));
    let [finding] = &faulty.findings[..] else { panic!("{}", diagnosis_text(&layers(true))) };
    assert_eq!(
        finding.title,
        "The GPU was idle after a synchronisation in `aten::item` let its queue run empty"
    );
    // The replay keeps a microsecond before each of the 80 small kernels, which the scene's GPU does without.
    assert_eq!((finding.step_p50_ns, cured.findings.len()), (Some(cured.steps.unwrap().p50_ns + 80_000), 0));
}

#[test]
fn a_what_if_that_is_no_name_and_factor_says_how_to_write_one() {
    for typed in ["gemm", "=0.5x", "gemm=fast", "gemm=-1", "gemm=nan", "gemm=1e9"] {
        assert!(
            typed.parse::<cutrace_analysis::diagnosis::Supposition>().unwrap_err().starts_with("give "),
            "{typed}"
        );
    }
}

#[test]
fn taking_away_the_last_work_gains_its_time_and_not_the_hosts_before_it() {
    let mut scene = Scene::new();
    scene.queue(7, "gemm", 10 * MS);
    scene.os_call("usleep", "", 30 * MS);
    scene.queue(7, "ncclDevKernel_AllReduce", 10 * MS);
    let diagnosis = diagnose(&scene.build());
    let finding = diagnosis.findings.iter().find(|finding| finding.kind == "communication").unwrap();
    assert_eq!(finding.saving_ns, Some((10 * MS + LAUNCH) as u64));
}
