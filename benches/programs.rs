//! Whole programs, untraced and traced in turns. Each is timed from inside, so starting the collector is left out.

use cutrace_collector::model::Trace;

use crate::support::{Bench, Table, median, numbers, quantile, repository, run};

/// Short runs side by side see the same machine. With this many, the median lies between these ranks 95 times in 100.
const ROUNDS: usize = 65;
const RANKS: [f64; 3] = [24.5, 32.5, 40.5];
const BUILD: &str = "ls $ROOT/tests/guests/hazards/*.c $ROOT/examples/*.c | xargs -P $(nproc) -n 1 cc -O2 -w -D_GNU_SOURCE -DDIGIT=1 -c -I $ROOT/include \
    -I $ROOT/target/deps/nvtx/nvidia/cu13/include -I $ROOT/target/deps/cuda-13.0/nvidia/cu13/include";
/// The server is started and stopped around the timed part. Its client is not traced.
const SERVER: &str = "redis-server --port 0 --unixsocket redis --save '' >/dev/null & trap 'kill $!; wait' EXIT; until [ -S redis ]; do sleep 0.01; done";
const CLIENT: &str = "CUTRACE_SESSION=off redis-benchmark -s redis -t set,get -n 15000 -c 20 -q";

pub fn measure(bench: &Bench) {
    let compute = bench.compile("compute", "benches/guests/compute.c");
    let table = Table::new("Real programs", "Program | Untraced (s) | Slower by | 95% interval | Events");
    let programs = [
        (
            "python",
            "Python, with a worker thread",
            "",
            "true",
            "$ROOT/target/deps/python/bin/python $ROOT/benches/guests/workload.py",
        ),
        ("build", "A parallel build", "", "true", BUILD),
        ("server", "Redis, saturated", "", SERVER, CLIENT),
        ("pipelined", "Redis, 16 requests in a pipeline", "", SERVER, &format!("{CLIENT} -P 16 -n 160000")),
        ("sampling", "A sort, sampled at 1 kHz", "--sample=cpu", "true", &compute),
    ];
    for (_, title, options, before, timed) in
        programs.into_iter().filter(|program| bench.wants_scene(program.0))
    {
        let script = format!("{before}; date +%s.%N; {timed} >/dev/null; date +%s.%N");
        let launchers = ["env".into(), format!("cutrace profile -f true -o program {options}")];
        let seconds = |at: usize| {
            let times = numbers(&run(bench
                .command(&launchers[at])
                .args(["sh", "-ec", &script])
                .env("ROOT", repository(""))));
            times[1] - times[0]
        };
        // Which goes first alternates.
        let pair = |round: usize| {
            let both = [round % 2, 1 - round % 2].map(seconds);
            (both[round % 2], both[1 - round % 2])
        };
        let pairs: Vec<(f64, f64)> = (0..ROUNDS).map(pair).collect();
        let (trace, mut events) =
            (Trace::open(&bench.path("program.cutrace")).expect("the trace should open"), 0);
        trace.for_each_event(|_| events += 1);
        assert_eq!(trace.caveats(), [""; 0], "the figures count only if nothing was dropped");
        let [low, middle, high] = RANKS
            .map(|rank| rank / ROUNDS as f64)
            .map(|share| quantile(pairs.iter().map(|pair| 100.0 * (pair.1 / pair.0 - 1.0)), share));
        let untraced = median(pairs.iter().map(|pair| pair.0));
        table.row(format_args!("{title} | {untraced:.2} | {middle:.1}% | {low:.1} to {high:.1}% | {events}"));
    }
}
