//! Time and memory at a usual size and at ten times that, for each thing that a program can have many of.

use std::time::{Duration, Instant};

use crate::support::{Bench, Table, numbers, run, time};

const USUAL: [(&str, u64); 5] = [
    ("ranges", 2_000_000),
    ("names", 100_000),
    ("nesting", 100_000),
    ("threads", 10_000),
    ("processes", 1000),
];
/// The guest waits this long for its collector to catch up, before it reads their memory.
const PAUSE: Duration = Duration::from_millis(300);

pub fn measure(bench: &Bench) {
    let guest = bench
        .compile("growth", &format!("benches/guests/growth.c -DPAUSE_MICROSECONDS={}", PAUSE.as_micros()));
    let table = Table::new(
        "Growth",
        "What | Count | Recording (s) | Program (MB) | Collector (MB) | `stats` (s) | `stats` (MB)",
    );
    let wanted = USUAL.into_iter().filter(|usual| bench.wants_scene(usual.0));
    for (what, count) in wanted.flat_map(|(what, usual)| [(what, usual), (what, 10 * usual)]) {
        let start = Instant::now();
        let peaks = numbers(&run(
            &mut bench.command(&format!("cutrace profile -f true -o growth {guest} {what} {count}"))
        ));
        let recording = (start.elapsed() - PAUSE).as_secs_f64();
        let [seconds, megabytes] =
            time(&mut bench.command("cutrace stats -q -f csv -r nvtx_sum growth.cutrace"));
        table.row(format_args!(
            "{what} | {count} | {recording:.2} | {:.0} | {:.0} | {seconds:.2} | {megabytes:.0}",
            peaks[0], peaks[1]
        ));
    }
}
