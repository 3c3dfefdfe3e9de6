//! Whole programs, untraced and traced in turns. Each is timed from inside, so starting the collector is left out.

use std::time::Instant;

use crate::support::{Bench, Table, median, median_with_interval, numbers, repository, run};

/// Short runs side by side see the same machine. Each program has at least this many rounds, for at least this long.
const LEAST_ROUNDS: usize = 18;
const USUAL_SECONDS: u64 = 400;
const SECONDS_VARIABLE: &str = "CUTRACE_BENCH_SECONDS";
const BUILD: &str = "ls $ROOT/tests/guests/hazards/*.c $ROOT/examples/*.c | xargs -P $(nproc) -n 1 cc -O2 -w -D_GNU_SOURCE -DDIGIT=1 -c -I $ROOT/include \
    -I $ROOT/target/deps/nvtx/nvidia/cu13/include -I $ROOT/target/deps/cuda-13.0/nvidia/cu13/include";
const CLIENT: &str = "redis-benchmark -s redis -t set,get -n 15000 -c 20 -q";
/// PostgreSQL refuses to run as root.
const NOT_ROOT: &str = "unshare --map-user=1000 --map-group=1000";
/// Debian keeps its programs off the path.
const POSTGRES_PATH: &str = "for bin in /usr/lib/postgresql/*/bin; do PATH=$bin:$PATH; done";

/// A script that prints the time before and after.
fn timed(command: &str) -> String {
    format!("date +%s.%N; {command} >/dev/null; date +%s.%N")
}

fn launched(command: &str) -> String {
    format!("$LAUNCHER sh -ec '{}'", timed(command))
}

/// Only the server is launched, so its client has neither the library nor the perf events.
fn served(server: &str, is_ready: &str, client: &str) -> String {
    format!(
        "{server} >/dev/null & trap 'kill $!; wait' EXIT; until {is_ready}; do kill -0 $!; sleep 0.01; done; {}",
        timed(client)
    )
}

fn with_redis(client: &str) -> String {
    served("$LAUNCHER redis-server --port 0 --unixsocket redis --save ''", "[ -S redis ]", client)
}

/// The server listens only on a socket in `$DATA`.
fn with_postgres(client: &str) -> String {
    let server = format!("{NOT_ROOT} $LAUNCHER postgres -D $DATA -k $DATA -c listen_addresses= -c fsync=off");
    let client = format!("{client} -h $DATA -U bench postgres");
    format!("{POSTGRES_PATH}; {}", served(&server, "pg_isready -q -h $DATA -U bench -d postgres", &client))
}

/// Returns the median, and its 95% interval.
fn slowdown(rounds: &[[f64; 3]], way: usize) -> String {
    let percents: Vec<f64> = rounds.iter().map(|round| 100.0 * (round[way] / round[0] - 1.0)).collect();
    let [low, middle, high] = median_with_interval(&percents);
    format!("{middle:.1}% | {low:.1} to {high:.1}%")
}

pub fn measure(bench: &Bench) {
    let (compute, pipe) = (
        bench.compile("compute", "benches/guests/compute.c"),
        bench.compile("pipe", "benches/guests/pipe.c"),
    );
    let least_time =
        std::env::var(SECONDS_VARIABLE).map_or(USUAL_SECONDS, |seconds| seconds.parse().expect("a number"));
    // In memory, so that no disk takes part, and with a path that is short enough for a socket.
    let data = tempfile::tempdir_in("/dev/shm").expect("a directory");
    let run_script = |script: &str, launcher: &str| {
        let mut command = bench.command("sh");
        run(command
            .args(["-ec", script])
            .env("LAUNCHER", launcher)
            .env("ROOT", repository(""))
            .env("DATA", data.path()))
    };
    if bench.wants_scene("postgres") {
        run_script(&format!("{POSTGRES_PATH}; {NOT_ROOT} initdb --no-sync -U bench $DATA"), "env");
        run_script(&with_postgres("pgbench -i -s 8"), "env");
    }
    let table = Table::new(
        "Real programs",
        "Program | Untraced (s) | Slower by | 95% interval | Before | 95% interval | Rounds | Events",
    );
    let python = "$ROOT/target/deps/python/bin/python $ROOT/benches/guests/workload.py";
    let programs = [
        ("python", "Python, with a worker thread", "", launched(python)),
        ("build", "A parallel build", "", launched(BUILD)),
        ("server", "Redis, saturated", "", with_redis(CLIENT)),
        (
            "pipelined",
            "Redis, 16 requests in a pipeline",
            "",
            with_redis(&format!("{CLIENT} -P 16 -n 160000")),
        ),
        ("postgres", "PostgreSQL under pgbench", "", with_postgres("pgbench -n -c 4 -t 1000")),
        ("pipe", "200,000 round trips through a pipe", "", format!("$LAUNCHER {pipe} 200000")),
        (
            "sampling",
            "A sort, with scheduling and samples at 1 kHz",
            "--sample=cpu",
            format!("$LAUNCHER {compute}"),
        ),
    ];
    for (_, title, options, script) in programs.into_iter().filter(|program| bench.wants_scene(program.0)) {
        let launchers = [
            "env".into(),
            format!("cutrace profile -f true -o program {options}"),
            format!("{} profile -f true -o before {options}", bench.before()),
        ];
        // Which goes first changes with each round.
        let round = |number: usize| {
            let mut seconds = [0.0; 3];
            for way in (number..number + 3).map(|turn| turn % 3) {
                let times = numbers(&run_script(&script, &launchers[way]));
                seconds[way] = times[1] - times[0];
            }
            seconds
        };
        let start = Instant::now();
        let is_needed = |&number: &usize| number < LEAST_ROUNDS || start.elapsed().as_secs() < least_time;
        let rounds: Vec<[f64; 3]> = (0..).take_while(is_needed).map(round).collect();
        let (trace, mut events) =
            (cutrace_cli::open_trace(&bench.path("program.cutrace")).expect("the trace should open"), 0);
        trace.for_each_event(|_| events += 1);
        assert_eq!(trace.caveats(), [""; 0], "the figures count only if nothing was dropped");
        table.row(format_args!(
            "{title} | {:.2} | {} | {} | {} | {events}",
            median(rounds.iter().map(|round| round[0])),
            slowdown(&rounds, 1),
            slowdown(&rounds, 2),
            rounds.len()
        ));
    }
}
