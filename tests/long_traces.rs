//! A real trace gives the same answers whole as in parts, and on one thread as on several.

use cutrace_analysis::diagnosis::Diagnosis;
use cutrace_analysis::diff::{Diff, Subject};
use cutrace_analysis::reports::{self, REPORTS, Request};
use cutrace_analysis::timeline::Timeline;
use cutrace_model::{Filter, FilterSpec, Trace};
use serde_json::json;

use crate::support::*;

#[test]
fn the_parts_of_a_real_export_add_up_to_the_whole() {
    let Some(trace) = sample().map(|path| Trace::open(&path).unwrap()) else { return };
    let [whole, joined] = [u64::MAX, 1000].map(|most_works| {
        parse_diagnosis(
            &serde_json::to_string(&Diagnosis::of_trace(&trace, None, most_works, &Default::default()))
                .unwrap(),
        )
    });
    assert_contains(&joined["notes"][0].to_string(), "To bound memory, the trace was diagnosed in");
    for gpu in 0..2 {
        for field in ["wall_ns", "compute_ns", "communication_ns", "copies_ns", "idle_ns"] {
            assert_eq!(joined["gpus"][gpu][field].as_u64().unwrap(), whole["gpus"][gpu][field], "{field}");
        }
    }
}

#[test]
fn every_report_of_a_stored_trace_is_the_same_on_one_thread_and_on_four() {
    let requests: Vec<Request> = REPORTS.iter().map(Request::plain).collect();
    for name in ["format-1-host", "format-1-observed", "format-1-window", "h200-calls", "merged-1"] {
        let trace = Trace::open(&repository(&format!("tests/fixtures/{name}.cutrace"))).unwrap();
        let [one, four] = [1, 4].map(|threads| reports::run_on_threads(&trace, &requests, threads));
        for ((one, four), request) in one.iter().zip(four).zip(&requests) {
            assert!(one.rows.iter().eq(four.rows.iter()), "{} of {name}", request.typed_name);
            assert_eq!(one.remarks, four.remarks);
        }
    }
}

/// Its blocks have their summaries. It has 400 steps, each with 20 kernels.
fn indexed(threads: usize) -> Trace {
    let mut trace = Trace::open(&repository("tests/fixtures/format-1-summaries.cutrace")).unwrap();
    (trace.reading_threads, trace.piece_records) = (threads, 1000);
    trace
}

#[test]
fn a_recording_is_diagnosed_and_compared_in_parts_alike_on_one_thread_and_on_four() {
    let [one, four] = [1, 4].map(|threads| {
        let trace = indexed(threads);
        let subjects = [(); 2].map(|()| Subject::read(&trace, None, None, 1000));
        [
            json!(Diagnosis::of_trace(&trace, None, 1000, &Default::default())),
            json!(Diff::of_subjects(subjects, None)),
        ]
    });
    assert_eq!(one, four);
    let ([joined, diff], whole) =
        (one, json!(Diagnosis::of_trace(&indexed(1), None, u64::MAX, &Default::default())));
    assert_contains(&joined["notes"][0].to_string(), "diagnosed in 8 parts");
    for field in ["wall_ns", "compute_ns", "idle_ns"] {
        assert_eq!(joined["gpus"][0][field].as_u64().unwrap(), whole["gpus"][0][field], "{field}");
    }
    assert_eq!((&diff["per_step"], &diff["changes"]), (&json!(true), &json!([])));
}

#[test]
fn a_time_of_a_recording_has_the_diagnosis_that_its_export_gives() {
    let run = Recorded::fixture("format-1-summaries");
    run.read("export -t sqlite -o all.sqlite");
    let (recorded, exported) = (indexed(2), Trace::open(&run.sandbox.path("all.sqlite")).unwrap());
    let mut starts = Vec::new();
    recorded.for_each_event(|event| starts.extend(event.gpu_work().map(|_| event.start)));
    starts.sort();
    let spec = FilterSpec { time: Some((Some(starts[3000]), Some(starts[5000]))), ..FilterSpec::default() };
    let [sought, scanned] = [recorded, exported].map(|trace| {
        json!(Diagnosis::of_trace(
            &trace,
            Some(&Filter::new(&trace, &spec).unwrap()),
            u64::MAX,
            &Default::default()
        ))
    });
    assert_eq!(sought["gpus"][0]["compute_ns"], scanned["gpus"][0]["compute_ns"]);
    assert_eq!(
        (&sought["gpus"][0]["idle_causes"], &sought["steps"]["count"]),
        (&scanned["gpus"][0]["idle_causes"], &scanned["steps"]["count"])
    );
    assert!(sought["steps"]["count"].as_u64().unwrap() > 0);
}

#[test]
fn a_part_without_allocations_does_not_pass_for_a_run_without_any() {
    let mut checked = 0;
    for name in ["counters", "overhead", "products", "python", "unified", "waits"] {
        let trace = Trace::open(&repository(&format!("tests/fixtures/format-1-{name}.cutrace"))).unwrap();
        if Timeline::read(&trace, None).memory.show_unrecorded_allocations(&trace) {
            Timeline::read_in_parts(&trace, None, 1, &mut |part| {
                assert!(!part.memory.tell_the_peak(&trace), "{name}");
                checked += 1;
            });
        }
    }
    assert!(checked > 6, "{checked}");
}
