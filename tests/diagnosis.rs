//! `cutrace analyze` finds each planted fault, ranks it first, and gives its time.

use serde_json::Value;

use crate::support::gpu::{cuda_guest, gpu_sandbox, simulated_driver};
use crate::support::*;

pub fn record(sandbox: Sandbox, options: &str, scene: &str) -> Recorded {
    let program: Vec<String> =
        [cuda_guest("faults.c")].into_iter().chain(scene.split(' ').map(String::from)).collect();
    // The other tests preempt this one, which would be a second fault.
    let options = &format!("--cpuctxsw=none {options}");
    sandbox
        .with_priority()
        .with("SIM_ALLOCATION_MICROS", "15000")
        .with("SIM_COPY_BYTES_PER_MICRO", "1")
        .record(Way::Profile, options, &program)
}

fn planted(run: &Recorded, which: usize) -> u64 {
    run.ran.stdout.split_whitespace().nth(which).unwrap().parse().unwrap()
}

/// Checks the first finding, and returns all its words.
#[track_caller]
fn assert_first(run: &Recorded, kind: &str, nanos: u64) -> String {
    let diagnosis = run.diagnosis("");
    let first = &diagnosis["findings"][0];
    assert_eq!(first["kind"], kind, "{}", run.read("analyze").stdout);
    assert_near(&first["time_ns"], nanos);
    first.to_string()
}

/// The total of one kind of work, or with `idle`, the time between, by the simulated GPU's own log.
fn truth(run: &Recorded, kind: &str) -> u64 {
    let work = run.simulation_log("work");
    let time = |work: &Vec<String>, at: usize| work[at].parse::<u64>().unwrap();
    match kind {
        "idle" => work.windows(2).map(|pair| time(&pair[1], 5) - time(&pair[0], 6)).sum(),
        _ => work
            .iter()
            .filter(|work| work[..2].contains(&kind.into()))
            .map(|work| time(work, 6) - time(work, 5))
            .sum(),
    }
}

fn cause_time(gpu: &Value, cause: &str) -> Value {
    let causes = gpu["idle_causes"].as_array().unwrap().iter().filter(|entry| entry["cause"] == cause);
    causes.map(|entry| entry["time_ns"].as_u64().unwrap()).sum::<u64>().into()
}

#[test]
fn each_cause_of_idleness_is_ranked_first_with_its_time_and_its_evidence() {
    for (scene, kind, words) in [
        ("file", "file", &["pread", "/shard.bin", "follows cuCtxSynchronize"][..]),
        ("socket_", "socket", &["recv", "socket to 127.0.0.1:"]),
        ("lock", "lock", &["pthread_mutex_lock", "`logger`", "sleeping in usleep, inside `write log`"]),
        ("sleeping", "sleep", &["usleep"]),
        ("waiting", "wait", &["sem_wait", "`loader`", "/shard.bin, inside `load`"]),
        ("timing_out", "sleep", &["In poll"]),
        ("fed_by_a_client", "socket", &["recv"]),
        ("child", "wait", &["sleeping in usleep", "Start the child process earlier"]),
        ("other_gpu", "synchronisation", &["cuEventSynchronize", "On GPU 0"]),
        ("allocation", "allocation", &["cuMemAlloc", "steady state"]),
        ("host_code", "host_code", &["in `augment`"]),
        ("tracer", "tracer", &["held up by cutrace"]),
        ("unknown", "unknown", &["NVTX ranges"]),
    ] {
        let run = record(gpu_sandbox(), "", scene);
        let finding = assert_first(&run, kind, planted(&run, 0));
        words.iter().for_each(|words| assert_contains(&finding, words));
    }
}

#[test]
fn a_thread_that_polls_is_shown_with_what_it_waits_for() {
    let run = record(gpu_sandbox(), "", "polling");
    let finding = assert_first(&run, "sleep", planted(&run, 0));
    ["polling for others", "`loader`", "/shard.bin"]
        .iter()
        .for_each(|words| assert_contains(&finding, words));
}

#[test]
fn causes_are_found_with_event_timing_too_but_none_in_gaps_under_its_error() {
    let run = record(gpu_sandbox(), "--gpu-timing=events", "sleeping");
    assert_first(&run, "sleep", planted(&run, 0));

    let diagnosis = record(gpu_sandbox(), "--gpu-timing=events", "healthy 20000").diagnosis("");
    assert!(cause_time(&diagnosis["gpus"][0], "within_error").as_u64() > Some(0));
    assert_eq!(
        (cause_time(&diagnosis["gpus"][0], "launching"), &diagnosis["findings"]),
        (0.into(), &Value::Array(vec![]))
    );
}

#[test]
fn mixed_causes_are_split_and_all_causes_add_up_to_the_idle_time() {
    let run = record(gpu_sandbox(), "", "mixed");
    assert_first(&run, "host_code", planted(&run, 0));
    let diagnosis = run.diagnosis("");
    assert_eq!(diagnosis["findings"][1]["kind"], "sleep");
    assert_near(&diagnosis["findings"][1]["time_ns"], planted(&run, 1));
    assert_near(&diagnosis["gpus"][0]["compute_ns"], truth(&run, "kernel"));
}

#[test]
fn slow_launches_are_told_from_a_storm_of_tiny_kernels() {
    for (scene, kind) in [("launching 25", "launching"), ("launching 2", "tiny_kernels")] {
        let run = record(gpu_sandbox(), "", scene);
        // Where the guest itself was preempted, the gap is not one between launches.
        let work = run.simulation_log("work");
        let gaps = work
            .windows(2)
            .map(|pair| pair[1][5].parse::<u64>().unwrap() - pair[0][6].parse::<u64>().unwrap());
        let (short, diagnosis) = (gaps.filter(|&gap| gap <= 100_000).sum::<u64>(), run.diagnosis(""));
        let rank = diagnosis["findings"]
            .as_array()
            .unwrap()
            .iter()
            .position(|finding| finding["kind"] == kind)
            .unwrap();
        assert!(rank == 0 || 2 * short < truth(&run, "idle"), "{diagnosis}");
        assert!(diagnosis["findings"][rank]["time_ns"].as_u64().unwrap() >= short / 10 * 9);
        assert!(diagnosis["findings"][rank]["time_ns"].as_u64().unwrap() <= truth(&run, "idle"));
    }
}

#[test]
fn copies_that_keep_the_gpu_from_computing_are_flagged_by_their_kind() {
    for (scene, kind) in
        [("pageable", "pageable_copies"), ("pinned 0", "synchronous_copies"), ("pinned 1", "copies")]
    {
        let run = record(gpu_sandbox(), "", scene);
        assert_contains(
            &assert_first(&run, kind, truth(&run, "copy")),
            "[CUDA memcpy Host-to-Device]: 24 times",
        );
    }
}

#[test]
fn communication_counts_only_where_no_kernel_computes_beside_it() {
    let run = record(gpu_sandbox(), "", "overlap");
    let gpu = &run.diagnosis("")["gpus"][0];
    let computing = gpu["compute_ns"].as_u64().unwrap();
    assert!((100_000_000..200_000_000).contains(&computing), "{gpu}");
    assert_near(&gpu["communication_ns"], 900_000_000 - computing);
    assert_eq!(run.diagnosis("")["findings"][0]["kind"], "communication");
}

#[test]
fn the_slowest_rank_is_the_one_that_the_others_wait_for() {
    let script = "RANK=0 CUDA_VISIBLE_DEVICES=0 $0 rank 0 & RANK=1 CUDA_VISIBLE_DEVICES=1 $0 rank 10000 & RANK=2 CUDA_VISIBLE_DEVICES=2 $0 rank 0; wait";
    let run = gpu_sandbox().with_priority().with("SIM_DEVICES", "3").record(
        Way::Profile,
        "",
        &["sh", "-c", script, &cuda_guest("faults.c")],
    );
    assert_contains(&assert_first(&run, "slowest_process", 24 * 10_000_000), "rank 1");
    assert_eq!(run.diagnosis("")["findings"].as_array().unwrap().len(), 1);
    assert_eq!(run.diagnosis("--filter-device 2")["gpus"].as_array().unwrap().len(), 1);
}

#[test]
fn steps_are_found_with_or_without_ranges_and_the_slow_ones_are_explained() {
    for (scene, marker) in [("slow_steps", "the NVTX range `step`"), ("bare", "on the GPU")] {
        let run = record(gpu_sandbox(), "", scene);
        assert_contains(
            &assert_first(&run, "slow_steps", truth(&run, "validate")),
            "more running `validate` on the GPU",
        );
        let steps = &run.diagnosis("")["steps"];
        assert_contains(steps["marker"].as_str().unwrap(), marker);
        assert_eq!(steps["slow_count"], 2);
        [("p50_ns", 12), ("p99_ns", 72), ("max_ns", 72)]
            .iter()
            .for_each(|(field, millis)| assert_near(&steps[field], millis * 1_000_000));
    }
}

#[test]
fn a_lock_that_is_contended_in_the_background_is_flagged() {
    let run = record(gpu_sandbox(), "", "background_lock");
    assert_contains(&assert_first(&run, "contended_lock", planted(&run, 0)), "`metrics`");
}

#[test]
fn a_healthy_program_gets_no_finding_though_it_starts_slowly() {
    for scene in ["healthy 20000", "slow_start", "varied"] {
        let run = record(gpu_sandbox(), "", scene);
        assert!(run.read("analyze").stdout.starts_with("No finding"), "{}", run.read("analyze").stdout);
        assert!(cause_time(&run.diagnosis("")["gpus"][0], "start_up").as_u64().unwrap() > planted(&run, 0));
    }
}

#[test]
fn waiting_for_requests_is_set_apart() {
    let run = record(gpu_sandbox(), "", "server");
    let diagnosis = run.diagnosis("");
    assert_near(&cause_time(&diagnosis["gpus"][0], "requests"), planted(&run, 0));
    assert!(
        diagnosis["findings"].as_array().unwrap().iter().all(|finding| finding["kind"] != "socket"),
        "{diagnosis}"
    );
    assert_near(&diagnosis["steps"]["p50_ns"], 40_000_000);
}

#[test]
fn a_server_that_starts_a_thread_for_each_request_is_waiting_for_requests_too() {
    let run = record(gpu_sandbox(), "", "thread_for_each_request");
    assert_near(&cause_time(&run.diagnosis("")["gpus"][0], "requests"), planted(&run, 0));
}

#[test]
fn a_range_filter_reaches_to_the_end_of_the_work_that_was_launched_in_it() {
    let run = record(gpu_sandbox(), "", "healthy 20000");
    let diagnosis = run.diagnosis("--filter-nvtx step");
    assert_near(&diagnosis["gpus"][0]["compute_ns"], truth(&run, "kernel"));
    assert_near(&diagnosis["steps"]["p50_ns"], 22_000_000);
    assert_eq!(diagnosis["notes"], Value::Array(vec![]));

    let steps = &run.diagnosis("--filter-nvtx step/9")["steps"];
    assert!(steps.is_null() || steps["count"].as_u64() <= Some(10), "{steps}");
}

#[test]
fn with_no_gpu_the_host_findings_still_stand() {
    for (scene, kind) in [("file", "file"), ("lock", "lock"), ("waiting", "wait")] {
        let run = record(gpu_sandbox().with("NO_GPU", "1"), "", scene);
        assert_first(&run, kind, planted(&run, 0));
        assert_contains(&run.read("analyze").stdout, "There is no GPU work here");
    }
}

#[test]
fn an_export_gets_the_diagnosis_of_its_recording() {
    let run = record(gpu_sandbox(), "--export=sqlite", "waiting");
    let imported = run.sandbox.cutrace(&["analyze", "-f", "json", "report1.sqlite"]).succeeded().stdout;
    assert_eq!(serde_json::from_str::<Value>(&imported).unwrap(), run.diagnosis(""));
}

#[test]
fn a_filter_or_a_window_is_analysed_alone() {
    let run = record(gpu_sandbox(), "", "sleeping");
    let one = run.diagnosis("--filter-nvtx step/5");
    assert_eq!(
        (&one["findings"][0]["kind"], cause_time(&one["gpus"][0], "start_up")),
        (&"sleep".into(), 0.into())
    );
    assert!(one["findings"][0]["time_ns"].as_u64().unwrap() < planted(&run, 0) / 5);

    let window = record(gpu_sandbox(), "-c nvtx -p step --capture-range-end repeat-shutdown:2", "sleeping")
        .sandbox
        .recorded("report1.2")
        .diagnosis("");
    assert_eq!(
        (&window["findings"][0]["kind"], cause_time(&window["gpus"][0], "start_up")),
        (&"sleep".into(), 0.into())
    );
}

#[test]
fn file_names_can_be_left_out_of_the_trace() {
    let run = record(gpu_sandbox(), "--osrt-file-access=false", "file");
    assert!(!assert_first(&run, "file", planted(&run, 0)).contains("shard.bin"));
}

#[test]
fn the_manuals_example_is_diagnosed_and_its_fix_shows_in_the_diff() {
    let (sandbox, example) = (
        gpu_sandbox().with_priority(),
        Guest::new(repository("examples/stalls.c")).linked_to(&simulated_driver()).build(),
    );
    sandbox.cutrace(&["profile", "--cpuctxsw=none", "-o", "before", &example]).succeeded();
    sandbox.cutrace(&["profile", "--cpuctxsw=none", "-o", "after", &example, "--prefetch"]).succeeded();
    assert_contains(
        &sandbox.recorded("before").diagnosis("")["findings"][0]["title"].to_string(),
        "/batches.bin",
    );
    let diff: Value = serde_json::from_str(
        &sandbox.cutrace(&["diff", "-f", "json", "before.cutrace", "after.cutrace"]).succeeded().stdout,
    )
    .unwrap();
    assert!(diff["step"]["change_ns"].as_i64().unwrap() < 0, "{diff}");
}
