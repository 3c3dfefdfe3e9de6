//! Time and memory at a usual size and at ten times that, for each thing that a program can have many of.

use std::time::{Duration, Instant};

use crate::support::{Bench, Cost, Table, best_in_turns, cost, numbers, run};

const USUAL: [(&str, u64); 5] = [
    ("ranges", 2_000_000),
    ("names", 100_000),
    ("nesting", 100_000),
    ("threads", 10_000),
    ("processes", 1000),
];
/// The guest waits this long for its collector to catch up, before it reads their memory.
const PAUSE: Duration = Duration::from_millis(300);

/// The scenes of tests/guests/open_ranges.c, each with its smaller count.
const OPEN_RANGES: [(&str, u64); 4] =
    [("overlapping", 20_000), ("nested", 20_000), ("never_popped", 20_000), ("long_names", 10_000)];

/// `stats` of the SQLite export comes after that export.
const READERS: [&str; 14] = [
    "info RUN.cutrace",
    "stats RUN.cutrace",
    "stats -r nvtx_kern_sum RUN.cutrace",
    "stats -r nvtx_gpu_proj_sum RUN.cutrace",
    "stats -r nvtx_pushpop_trace RUN.cutrace",
    "analyze RUN.cutrace",
    "diff RUN.cutrace RUN.cutrace",
    "report -f true RUN.cutrace",
    "merge -f true RUN.cutrace",
    "export -t perfetto -o - RUN.cutrace",
    "export -t jsonlines -o - RUN.cutrace",
    "export -t parquetdir -f true RUN.cutrace",
    "export -t sqlite -f true RUN.cutrace",
    "stats RUN.sqlite",
];

pub fn measure(bench: &Bench) {
    if USUAL.iter().any(|usual| bench.wants_scene(usual.0)) {
        recording(bench);
    }
    for (scene, count) in OPEN_RANGES.into_iter().filter(|scene| bench.wants_scene(scene.0)) {
        reading(bench, scene, count);
    }
}

/// Ten times the input should take about ten times as long, where a square would take a hundred.
fn reading(bench: &Bench, scene: &str, count: u64) {
    let guest = bench.compile("open_ranges", &format!("tests/guests/open_ranges.c {}", bench.driver()));
    let sizes = [("fewer", count), ("more", 10 * count)];
    for (name, count) in sizes {
        let options = format!("-f true -o {name} -t cuda,nvtx --overflow-timeout 30s");
        run(&mut bench.command(&format!(
            "env CUTRACE_CUPTI={} cutrace profile {options} {guest} {scene} {count}",
            bench.cupti()
        )));
    }
    let table = Table::new(
        &format!("Reading {} steps of `{scene}`", 10 * count),
        "Command | Time (s) | × that of a tenth | Memory (MB) | × that of a tenth",
    );
    for line in READERS {
        let [fewer, more] = best_in_turns(|at| {
            cost(&mut bench.command(&format!("cutrace {}", line.replace("RUN", sizes[at].0))))
        });
        let Cost { seconds, megabytes, .. } = more;
        let (slower, larger) = (seconds / fewer.seconds, megabytes / fewer.megabytes);
        table.row(format_args!("`{line}` | {seconds:.2} | {slower:.1} | {megabytes:.0} | {larger:.1}"));
    }
}

fn recording(bench: &Bench) {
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
        let [Cost { seconds, megabytes, .. }] =
            best_in_turns(|_| cost(&mut bench.command("cutrace stats -q -f csv -r nvtx_sum growth.cutrace")));
        table.row(format_args!(
            "{what} | {count} | {recording:.2} | {:.0} | {:.0} | {seconds:.2} | {megabytes:.0}",
            peaks[0], peaks[1]
        ));
    }
}
