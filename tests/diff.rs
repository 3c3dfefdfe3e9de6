//! `cutrace diff` tells a change from noise.

use serde_json::Value;

use crate::support::gpu::{cuda_guest, gpu_sandbox};
use crate::support::live::puppet;
use crate::support::*;

/// Records a.cutrace and b.cutrace, with different jitter.
fn record_both(programs: [Vec<String>; 2]) -> Sandbox {
    let sandbox = gpu_sandbox().with_priority();
    for ((name, seed), program) in [("a", 1), ("b", 2)].into_iter().zip(programs) {
        run(sandbox.traced(Way::Profile, &format!("-o {name} -e SIM_SEED={seed}"), &program)).succeeded();
    }
    sandbox
}

fn scene(scene: &str) -> Vec<String> {
    [cuda_guest("faults.c")].into_iter().chain(scene.split(' ').map(String::from)).collect()
}

fn diff(sandbox: &Sandbox, options: &str) -> Ran {
    sandbox.cutrace(
        &["diff", "a.cutrace", "b.cutrace"].into_iter().chain(options.split(' ')).collect::<Vec<_>>(),
    )
}

fn verdicts(sandbox: &Sandbox) -> Vec<String> {
    let all: Value = serde_json::from_str(&diff(sandbox, "-f json").succeeded().stdout).unwrap();
    let on_gpu = all["changes"].as_array().unwrap().iter().filter(|change| change["category"] == "kernel");
    on_gpu
        .map(|change| format!("{} {}", change["name"].as_str().unwrap(), change["verdict"].as_str().unwrap()))
        .collect()
}

/// The names of what fails a gate of 5%.
fn failing(sandbox: &Sandbox) -> Vec<String> {
    let all: Value = serde_json::from_str(&diff(sandbox, "--fail-above=5% -f json").stdout).unwrap();
    let failing = all["changes"].as_array().unwrap().iter().filter(|change| change["fails"] == true);
    failing.map(|change| change["name"].as_str().unwrap().into()).collect()
}

#[test]
fn a_kernel_that_is_a_tenth_slower_fails_the_gate_with_its_own_status() {
    let sandbox = record_both([scene("healthy 20000"), scene("healthy 22000")]);
    let failed = diff(&sandbox, "--fail-above=5% -f json");
    assert_eq!(failed.status.code(), Some(3));
    let all: Value = serde_json::from_str(&failed.stdout).unwrap();
    let kernel =
        all["changes"].as_array().unwrap().iter().find(|change| change["name"] == "multiply").unwrap();
    assert_near(&kernel["change_ns"], 2_000_000);
    assert_near(&all["step"]["change_ns"], 2_000_000);
    assert_eq!(
        (verdicts(&sandbox), &all["per_step"], &kernel["fails"]),
        (vec!["multiply slower".into()], &true.into(), &true.into())
    );

    assert_contains(&diff(&sandbox, "--fail-above=15").succeeded().stdout, "Passed");
    assert_contains(&diff(&sandbox, "-f markdown").succeeded().stdout, "| kernel | ` multiply ` |");
    assert_contains(
        &sandbox.cutrace(&["diff", "b.cutrace", "a.cutrace", "--fail-above=0"]).succeeded().stdout,
        "faster",
    );
}

#[test]
fn two_runs_of_one_program_pass() {
    for name in ["healthy 20000", "slow_steps", "bare"] {
        let sandbox = record_both([scene(name), scene(name)]);
        diff(&sandbox, "--fail-above=5%").succeeded();
        assert_eq!(verdicts(&sandbox), [""; 0]);
    }
}

#[test]
fn what_appears_and_vanishes_is_listed() {
    let sandbox = record_both([scene("slow_steps"), scene("rank 0")]);
    let wanted = ["ncclDevKernel_AllReduce_Sum_f32_RING_LL appeared", "validate vanished", "reduce vanished"];
    assert_eq!(verdicts(&sandbox), wanted);
}

#[test]
fn runs_of_different_lengths_are_compared_by_step() {
    let steps = |count| puppet(&format!("gpu, {} sync", "push step, launch 20000 2, pop,".repeat(count)));
    let sandbox = record_both([steps(10), steps(25)]);
    assert_contains(&diff(&sandbox, "--fail-above=1%").succeeded().stdout, "A has 10 and B has 25");
}

#[test]
fn without_steps_totals_are_compared_and_what_came_once_is_unsure() {
    let sandbox = record_both([puppet("gpu, launch 5000 40, sync"), puppet("gpu, launch 5500 40, sync")]);
    assert_eq!(
        (diff(&sandbox, "--fail-above=5%").status.code(), verdicts(&sandbox)),
        (Some(3), vec!["tick slower".into()])
    );
    let sandbox = record_both([puppet("gpu, launch 100000, sync"), puppet("gpu, launch 150000, sync")]);
    assert_eq!(verdicts(&sandbox), ["tick unsure"]);
    assert_contains(&diff(&sandbox, "--fail-above=5%").succeeded().stdout, "1 unsure item may be slower");
    let sandbox = record_both([puppet("gpu, launch 50000, sync"), puppet("gpu, launch 150000, sync")]);
    assert_eq!(failing(&sandbox), ["tick"]);
}

#[test]
fn time_between_steps_fails_the_gate() {
    let steps = |pause| {
        puppet(&format!(
            "gpu, {} sync",
            format!("push step, launch 5000, sync, pop, sleep {pause},").repeat(20)
        ))
    };
    assert!(failing(&record_both([steps(1), steps(40)])).contains(&"from one step to the next".into()));
}

#[test]
fn a_slow_down_in_a_third_of_the_run_fails_the_gate() {
    let steps = |late| {
        let step = |micros| format!("push step, launch {micros}, pop,");
        puppet(&format!("gpu, {} {} sync", step(10000).repeat(20), step(late).repeat(10)))
    };
    assert_eq!(failing(&record_both([steps(10000), steps(16000)])), ["tick"]);
}

#[test]
fn a_range_that_only_waits_may_grow_when_the_work_gets_faster() {
    let steps = |micros, pause| {
        let step = format!("push step, launch {micros}, sync, push pace, sleep {pause}, pop, pop,");
        puppet(&format!("gpu, {} sync", step.repeat(12)))
    };
    assert_eq!(failing(&record_both([steps(60000, 20), steps(10000, 40)])), [""; 0]);
}

#[test]
fn both_runs_are_measured_by_the_same_range() {
    let steps =
        |inner: &str| puppet(&format!("gpu, {} sync", format!("push update, {inner} pop, sync,").repeat(12)));
    let sandbox = record_both([steps("launch 5000 4,"), steps(&"push batch, launch 5000, pop,".repeat(4))]);
    assert_contains(
        &diff(&sandbox, "-f table").succeeded().stdout,
        "one step, from one `update` to the next. A has",
    );
}

#[test]
fn each_process_is_measured_by_its_own_steps() {
    let ranks = |micros| {
        let rank = |count, micros| {
            puppet(&format!("gpu, {} sync", format!("push step, launch {micros}, sync, pop,").repeat(count)))
        };
        let script = format!(
            "{} & CUDA_VISIBLE_DEVICES=1 {}; wait",
            shell_words::join(rank(30, 5000)),
            shell_words::join(rank(20, micros))
        );
        ["sh", "-c", &script].map(String::from).into()
    };
    assert_eq!(verdicts(&record_both([ranks(10000), ranks(15000)])), ["tick slower"]);
}

#[test]
fn a_gate_does_not_pass_a_run_that_recorded_no_gpu_work() {
    let sandbox = record_both([scene("healthy 1000"), puppet("ranges step 9")]);
    let ran = diff(&sandbox, "--fail-above=5%");
    assert_eq!(ran.status.code(), Some(1));
    assert_contains(&ran.stderr, "has no GPU work");
}

#[test]
fn names_stay_text_in_markdown() {
    let hostile = "push a|b`c<img>*, sleep 50, pop";
    let sandbox = record_both([puppet("ranges other 1"), puppet(hostile)]);
    assert_contains(&diff(&sandbox, "-f md").succeeded().stdout, "| `` a\\|b`c<img>* `` |");
}
