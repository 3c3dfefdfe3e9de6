//! Whole programs, untraced and traced in turns. Each is timed from inside, so starting the collector is left out.

use std::time::{Duration, Instant};

use crate::support::{Bench, Table, median, median_with_interval, numbers, repository, run};

/// Short runs side by side see the same machine. There are at least this many pairs, for at least this long.
const LEAST_PAIRS: usize = 65;
const LEAST_TIME: Duration = Duration::from_secs(180);
const BUILD: &str = "ls $ROOT/tests/guests/hazards/*.c $ROOT/examples/*.c | xargs -P $(nproc) -n 1 cc -O2 -w -D_GNU_SOURCE -DDIGIT=1 -c -I $ROOT/include \
    -I $ROOT/target/deps/nvtx/nvidia/cu13/include -I $ROOT/target/deps/cuda-13.0/nvidia/cu13/include";
const CLIENT: &str = "redis-benchmark -s redis -t set,get -n 15000 -c 20 -q";

/// A script that prints the time before and after.
fn timed(command: &str) -> String {
    format!("date +%s.%N; {command} >/dev/null; date +%s.%N")
}

fn launched(command: &str) -> String {
    format!("$LAUNCHER sh -ec '{}'", timed(command))
}

/// Only the server is launched, so its client has neither the library nor the perf events.
fn served(client: &str) -> String {
    format!(
        "$LAUNCHER redis-server --port 0 --unixsocket redis --save '' >/dev/null & trap 'kill $!; wait' EXIT; \
        until [ -S redis ]; do sleep 0.01; done; {}",
        timed(client)
    )
}

pub fn measure(bench: &Bench) {
    let compute = bench.compile("compute", "benches/guests/compute.c");
    let table =
        Table::new("Real programs", "Program | Untraced (s) | Slower by | 95% interval | Pairs | Events");
    let python = "$ROOT/target/deps/python/bin/python $ROOT/benches/guests/workload.py";
    let programs = [
        ("python", "Python, with a worker thread", "", launched(python)),
        ("build", "A parallel build", "", launched(BUILD)),
        ("server", "Redis, saturated", "", served(CLIENT)),
        ("pipelined", "Redis, 16 requests in a pipeline", "", served(&format!("{CLIENT} -P 16 -n 160000"))),
        (
            "sampling",
            "A sort, with scheduling and samples at 1 kHz",
            "--sample=cpu",
            format!("$LAUNCHER {compute}"),
        ),
    ];
    for (_, title, options, script) in programs.into_iter().filter(|program| bench.wants_scene(program.0)) {
        let launchers = ["env".into(), format!("cutrace profile -f true -o program {options}")];
        let seconds = |at: usize| {
            let mut command = bench.command("sh");
            command.args(["-ec", &script]).env("LAUNCHER", &launchers[at]).env("ROOT", repository(""));
            let times = numbers(&run(&mut command));
            times[1] - times[0]
        };
        // Which goes first alternates.
        let pair = |round: usize| {
            let both = [round % 2, 1 - round % 2].map(seconds);
            (both[round % 2], both[1 - round % 2])
        };
        let start = Instant::now();
        let rounds = (0..).take_while(|&round| round < LEAST_PAIRS || start.elapsed() < LEAST_TIME);
        let pairs: Vec<(f64, f64)> = rounds.map(pair).collect();
        let (trace, mut events) =
            (cutrace_cli::open_trace(&bench.path("program.cutrace")).expect("the trace should open"), 0);
        trace.for_each_event(|_| events += 1);
        assert_eq!(trace.caveats(), [""; 0], "the figures count only if nothing was dropped");
        let ratios: Vec<f64> = pairs.iter().map(|pair| 100.0 * (pair.1 / pair.0 - 1.0)).collect();
        let (count, [low, middle, high]) = (pairs.len(), median_with_interval(&ratios));
        let untraced = median(pairs.iter().map(|pair| pair.0));
        table.row(format_args!(
            "{title} | {untraced:.2} | {middle:.1}% | {low:.1} to {high:.1}% | {count} | {events}"
        ));
    }
}
