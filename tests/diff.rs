//! `cutrace diff` tells a change from noise.

use serde_json::Value;

use crate::support::gpu::{cuda_guest, gpu_sandbox};
use crate::support::live::puppet;
use crate::support::*;

/// Records a.cutrace and b.cutrace, with different jitter.
fn record_both(programs: [Vec<String>; 2]) -> Sandbox {
    let sandbox = gpu_sandbox();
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
    let sandbox = record_both([puppet("gpu, launch 100000, sync"), puppet("gpu, launch 200000, sync")]);
    assert_eq!(verdicts(&sandbox), ["tick unsure"]);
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
