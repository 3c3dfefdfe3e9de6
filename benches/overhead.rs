//! The cost of an NVTX push/pop pair beside the floor, measured in turns within one traced process.

mod support;

use std::path::Path;

use cutrace_collector::model::{Detail, Trace};
use support::{compile, cutrace, run};

const BATCHES: u64 = 400;
const PAIRS: u64 = 50_000;

/// The floor's nanoseconds a pair and ours: of the best batch, the median one, and the whole run.
fn measure(program: &Path, trace: &Path, options: &[&str]) -> [[f64; 3]; 2] {
    let mut profile = cutrace();
    profile
        .arg("profile")
        .args(options)
        .arg("-o")
        .args([trace, program])
        .args([BATCHES.to_string(), PAIRS.to_string()]);
    let output = run(&mut profile);
    let numbers: Vec<f64> = output
        .split_whitespace()
        .map(|nanos| nanos.parse::<f64>().expect("a number") / PAIRS as f64)
        .collect();
    [0, 1].map(|column| {
        let mut batches: Vec<f64> = numbers.iter().copied().skip(column).step_by(2).collect();
        batches.sort_by(f64::total_cmp);
        [batches[0], batches[batches.len() / 2], batches.iter().sum::<f64>() / batches.len() as f64]
    })
}

fn main() {
    let scratch = tempfile::tempdir().expect("a temporary directory");
    let [floor, pairs, trace] =
        ["libfloor.so", "pairs", "pairs.cutrace"].map(|name| scratch.path().join(name));
    run(compile("floor.c", &floor).args(["-shared", "-fPIC"]));
    run(compile("pairs.c", &pairs).arg(&floor).arg("-ldl"));

    let modes = [
        ("recording", &[][..]),
        ("flight recorder", &["--flight-recorder=10s"]),
        ("not capturing", &["--start-later=true"]),
    ];
    let results = modes.map(|(mode, options)| (mode, measure(&pairs, &trace, options)));

    let trace = Trace::open(&trace).expect("the trace should open");
    let mut ranges = 0;
    trace.for_each_event(|event| {
        ranges += u64::from(matches!(event.detail, Detail::Range(..)) && event.end.is_some())
    });
    assert_eq!(
        (ranges, trace.caveats()),
        (BATCHES * PAIRS, vec![]),
        "the figures count only if nothing was dropped"
    );

    println!("An NVTX push/pop pair, in {BATCHES} batches of {PAIRS}, with the collector running\n");
    println!("{:<32}{:>10}{:>13}{:>8}", "", "floor (ns)", "cutrace (ns)", "ratio");
    for (mode, [floor, ours]) in results {
        for ((title, floor), ours) in
            ["best batch", "median batch", "whole run"].into_iter().zip(floor).zip(ours)
        {
            println!("{mode:<18}{title:<14}{floor:>10.1}{ours:>13.1}{:>8.2}", ours / floor);
        }
    }
    println!(
        "\nAll {ranges} recorded ranges are in the trace, at {:.2} bytes each. None was dropped.",
        trace.file_bytes() as f64 / ranges as f64
    );
}
