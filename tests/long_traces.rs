//! A real trace gives the same answers whole as in parts, and on one thread as on several.

use cutrace_analysis::diagnosis::Diagnosis;
use cutrace_analysis::reports::{self, REPORTS, Request};
use cutrace_model::Trace;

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
