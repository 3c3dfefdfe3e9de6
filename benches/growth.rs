//! Time and memory at a usual size and at ten times that, for each thing that a program can have many of.

mod support;

use std::process::Stdio;
use std::time::{Duration, Instant};

use support::{compile, cutrace, run};

const USUAL: [(&str, u64); 5] = [
    ("ranges", 2_000_000),
    ("names", 100_000),
    ("nesting", 100_000),
    ("threads", 10_000),
    ("processes", 1000),
];
/// The guest waits this long for its collector to catch up, before it reads their memory.
const PAUSE: Duration = Duration::from_millis(300);

/// Seconds and peak kilobytes.
fn measure_stats(trace: &std::path::Path) -> [f64; 2] {
    let start = Instant::now();
    let pid = cutrace()
        .args(["stats", "-q", "-f", "csv", "-r", "nvtx_sum"])
        .arg(trace)
        .stdout(Stdio::null())
        .spawn()
        .map(|child| child.id())
        .expect("cutrace should start");
    // SAFETY: zeros are a valid `rusage`, and the call fills it and the status.
    let usage = unsafe {
        let (mut status, mut usage) = (0, std::mem::zeroed::<libc::rusage>());
        assert!(libc::wait4(pid as i32, &mut status, 0, &mut usage) > 0 && status == 0);
        usage
    };
    [start.elapsed().as_secs_f64(), usage.ru_maxrss as f64]
}

fn main() {
    let scratch = tempfile::tempdir().expect("a temporary directory");
    let [guest, trace] = ["growth", "growth.cutrace"].map(|name| scratch.path().join(name));
    let pause = format!("-DPAUSE_MICROSECONDS={}", PAUSE.as_micros());
    run(compile("growth.c", &guest).args(["-D_GNU_SOURCE", &pause, "-pthread", "-ldl"]));

    println!(
        "| What | Count | Recording (s) | Program (MB) | Collector (MB) | `stats` (s) | `stats` (MB) |\n|---|---|---|---|---|---|---|"
    );
    for (what, count) in USUAL.into_iter().flat_map(|(what, usual)| [(what, usual), (what, 10 * usual)]) {
        let start = Instant::now();
        let peaks = run(cutrace()
            .args(["profile", "-t", "nvtx", "-f", "true", "-o"])
            .args([&trace, &guest])
            .args([what, &count.to_string()]));
        let recording = (start.elapsed() - PAUSE).as_secs_f64();
        let peaks: Vec<f64> =
            peaks.split(' ').map(|kilobytes| kilobytes.parse::<f64>().expect("a number") / 1e3).collect();
        let [seconds, kilobytes] = measure_stats(&trace);
        println!(
            "| {what} | {count} | {recording:.2} | {:.0} | {:.0} | {seconds:.2} | {:.0} |",
            peaks[0],
            peaks[1],
            kilobytes / 1e3
        );
    }
}
