//! A recording says what waited for what, and a replay of it foretells what a cure gains.

use crate::support::gpu::gpu_sandbox;
use crate::support::*;

#[test]
fn each_wait_is_recorded_with_its_stream_or_event_under_each_source_of_timing() {
    for options in ["", "--gpu-timing=events"] {
        let run = gpu_sandbox().record_scene_of("cures.c", options, "streams");
        let kernel_in = "SELECT DISTINCT value FROM CUPTI_ACTIVITY_KIND_KERNEL kernel JOIN StringIds ON id = shortName WHERE kernel.streamId =";
        let waits = format!(
            "SELECT label, count(*), ({kernel_in} wait.streamId), ({kernel_in} (SELECT streamId FROM CUPTI_ACTIVITY_KIND_CUDA_EVENT WHERE eventId = wait.eventId))
             FROM CUPTI_ACTIVITY_KIND_SYNCHRONIZATION wait JOIN ENUM_CUPTI_SYNC_TYPE type ON type.id = syncType GROUP BY 1"
        );
        let wanted = [
            "Context sync|4||",
            "Event sync|4||consume",
            "Stream sync|4|consume|",
            "Stream wait sync|12|consume|produce",
        ];
        assert_eq!(run.query(&waits), wanted, "{options}");
        assert!(
            run.diagnosis("")["critical_path"]["recorded_dependencies"].as_u64() >= Some(12),
            "{options}"
        );
    }
}

#[test]
fn each_planted_faults_predicted_step_is_within_a_tenth_of_the_cured_one() {
    for (scene, kind) in [
        ("sleeping", "sleep"),
        ("host_code", "host_code"),
        ("allocation", "allocation"),
        ("file", "file"),
        ("waiting", "wait"),
        ("lock", "lock"),
        ("drained_queue", "drained_queue"),
        ("tiny_kernels", "tiny_kernels"),
        ("pageable_copies", "pageable_copies"),
    ] {
        let [faulty, cured] =
            ["", "-cured"].map(|end| Recorded::fixture(&format!("cures/{scene}{end}")).diagnosis(""));
        let [before, predicted, after] =
            [&faulty["steps"]["p50_ns"], &faulty["findings"][0]["step_p50_ns"], &cured["steps"]["p50_ns"]]
                .map(|nanos| nanos.as_u64().unwrap());
        assert_eq!(
            (&faulty["findings"][0]["kind"], &cured["findings"]),
            (&kind.into(), &serde_json::json!([])),
            "{scene}"
        );
        assert!(
            predicted.abs_diff(after) <= after / 10 && before > after + after / 5,
            "{scene}: {before} {predicted} {after}"
        );
    }
}

#[test]
fn what_if_answers_first_and_a_name_that_nothing_has_is_an_error() {
    let run = Recorded::fixture("cures/sleeping-cured");
    assert!(
        run.read("analyze --what-if multiply=0.5x")
            .stdout
            .starts_with("If `multiply` took 0.5 times as long (24 instances")
    );
    assert_near(&run.diagnosis("--what-if multiply=0.5x")["what_if"]["saving_ns"], 12 * 7_500_000);
    for (option, help) in
        [("--what-if=divide=0.5x", "`cutrace stats` lists"), ("--step=epoch", "it has `step`")]
    {
        let ran = run.sandbox.cutrace(&["analyze", option, "report1.cutrace"]);
        assert_eq!((ran.status.code(), &ran.stdout[..]), (Some(2), ""), "{ran:?}");
        assert_contains(&ran.stderr, help);
    }
}
