//! Traces from tests/fixtures, which every later release must read alike. Never record one again.

use crate::support::*;

#[test]
fn a_host_trace_of_format_1_is_read_whole() {
    let run = Recorded::fixture("format-1-host");
    run.assert_whole();
    let facts = ["Duration", "Processes", "Threads", "NVTX", "OS runtime"].map(|label| run.info(label));
    assert_eq!(facts, ["641.3 ms", "4", "11", "142 events", "1,783 events"]);
    let pipeline = [
        (":load batch", 20),
        (":wait for batch", 20),
        (":train", 20),
        (":epoch", 1),
        (":save checkpoint", 1),
    ];
    run.assert_counts("nvtx_sum", &[&pipeline[..], &[(":hash", 40), ("codec:compress", 40)]].concat());
    assert_eq!(run.query("SELECT sum(int64Value) FROM NVTX_EVENTS"), ["780"]);
    assert_eq!(run.warnings(), ["cuda-driver-not-loaded"]);
}
