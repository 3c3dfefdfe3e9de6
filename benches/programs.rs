//! Whole programs, untraced and traced in short turns. Each is timed from inside, so starting the collector is left out.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::support::{Bench, Table, median, median_with_interval, repository, run};
use crate::turns::Group;

const USUAL_SECONDS: u64 = 180;
const SECONDS_VARIABLE: &str = "CUTRACE_BENCH_SECONDS";
/// For a second after scheduling has gone coarse, the kernel's scheduler still has its hook for perf events.
const WARM_UP: Duration = Duration::from_secs(2);
/// Processes differ a little in speed for all their lives, so new ones are started this often.
const GENERATION: Duration = Duration::from_secs(13);
const WAYS: [&str; 3] = ["untraced", "now", "before"];

const BUILD: &str = "ls $ROOT/tests/guests/hazards/*.c | xargs -P $(nproc) -n 1 cc -O2 -w -D_GNU_SOURCE -DDIGIT=1 -c -I $ROOT/include \
    -I $ROOT/target/deps/nvtx/nvidia/cu13/include -I $ROOT/target/deps/cuda-13.0/nvidia/cu13/include";
const CLIENT: &str = "redis-benchmark -s $DATA/redis -t set,get -c 20 -q";
/// PostgreSQL refuses to run as root.
const NOT_ROOT: &str = "unshare --map-user=1000 --map-group=1000";
/// Debian keeps its programs off the path.
const POSTGRES_PATH: &str = "for bin in /usr/lib/postgresql/*/bin; do PATH=$bin:$PATH; done";

/// For each line that it reads, this script runs `command`, which prints its seconds.
fn looped(command: &str) -> String {
    format!("while read; do {command} </dev/null; done")
}

fn timed(command: &str) -> String {
    let now = "${EPOCHREALTIME//[.,]}";
    format!("{{ start={now}; {command} >/dev/null; echo $(({now} - start))e-6; }}")
}

fn launched(command: &str) -> String {
    format!("$LAUNCHER bash -ec '{}'", looped(command))
}

/// Only the server is launched, so its client has neither the library nor the perf events.
fn served(server: &str, is_ready: &str, client: &str) -> String {
    format!(
        "{server} >/dev/null & trap 'kill $!; wait' EXIT; until {is_ready}; do kill -0 $!; sleep 0.01; done; {client}"
    )
}

fn with_redis(options: &str) -> String {
    let server = "$LAUNCHER redis-server --port 0 --unixsocket $DATA/redis --save ''";
    served(server, "[ -S $DATA/redis ]", &looped(&timed(&format!("{CLIENT} {options}"))))
}

/// The server listens only on a socket in `$DATA`.
fn with_postgres(client: &str) -> String {
    let server = format!("{NOT_ROOT} $LAUNCHER postgres -D $DATA -k $DATA -c listen_addresses= -c fsync=off");
    let variables = "export PGHOST=$DATA PGUSER=bench PGDATABASE=postgres";
    format!("{POSTGRES_PATH}; {variables}; {}", served(&server, "pg_isready -q", client))
}

struct Program {
    scene: &'static str,
    title: &'static str,
    options: &'static str,
    script: String,
    /// Each of its runs has a single turn, with nothing to warm it up.
    starts_cold: bool,
}

fn programs(bench: &Bench) -> [Program; 8] {
    let compute = bench.compile("compute", "benches/guests/compute.c");
    let pipe = bench.compile("pipe", "benches/guests/pipe.c");
    let python = "$ROOT/target/deps/python/bin/python $ROOT/benches/guests/workload.py";
    let program = |scene, title, script| Program { scene, title, options: "", script, starts_cold: false };
    [
        program("python", "Python, with a worker thread", launched(&timed(python))),
        program("build", "A parallel build", launched(&timed(BUILD))),
        program("server", "Redis, saturated", with_redis("-n 5000")),
        program("pipelined", "Redis, 16 requests in a pipeline", with_redis("-P 16 -n 50000")),
        program(
            "postgres",
            "PostgreSQL under pgbench",
            with_postgres(&looped(&timed("pgbench -n -c 4 -t 400"))),
        ),
        program("pipe", "Round trips through a pipe", launched(&format!("{pipe} 15000"))),
        Program {
            starts_cold: true,
            ..program("cold_pipe", "The first 100,000 of them", launched(&format!("{pipe} 100000")))
        },
        Program {
            options: "--sample=cpu",
            ..program("sampling", "A sort, with scheduling and samples at 1 kHz", launched(&compute))
        },
    ]
}

fn shell(bench: &Bench, script: &str, launcher: &str, data: &Path) -> Command {
    let mut command = bench.command("bash -ec");
    command.arg(script).env("LAUNCHER", launcher).env("ROOT", repository("")).env("DATA", data);
    command
}

/// Runs one generation, with the ways in this `order`. Returns the seconds of each round, and the CPU time in all.
fn generation(bench: &Bench, program: &Program, data: &Path, order: [usize; 3]) -> (Vec<[f64; 3]>, [f64; 3]) {
    let profile = |cutrace: &str, way| format!("{cutrace} profile -f true -o {way} {}", program.options);
    let launchers = ["env".into(), profile("cutrace", WAYS[1]), profile(&bench.before(), WAYS[2])];
    let mut group =
        Group::start(order.map(|way| shell(bench, &program.script, &launchers[way], &data.join(WAYS[way]))));
    let places = [0, 1, 2].map(|way| order.iter().position(|&each| each == way).expect("it has every way"));
    let mut rounds_for = |time: Duration| {
        let (start, mut rounds) = (Instant::now(), Vec::new());
        while rounds.is_empty() || start.elapsed() < time {
            let printed = group.round();
            rounds.push(places.map(|place| printed[place][0]));
        }
        rounds
    };
    let rounds = if program.starts_cold {
        rounds_for(Duration::ZERO)
    } else {
        rounds_for(WARM_UP);
        rounds_for(GENERATION)
    };
    let cpu_seconds = group.end();
    let trace = cutrace_cli::open_trace(&bench.path("now.cutrace")).expect("the trace should open");
    assert_eq!(trace.caveats(), [""; 0], "the figures count only if nothing was dropped");
    (rounds, places.map(|place| cpu_seconds[place]))
}

/// Returns the median slowdown with its 95% interval, and the median of the added CPU time.
fn cells(rounds: &[[f64; 3]], cpu_seconds: &[[f64; 3]], way: usize) -> String {
    let percents =
        |all: &[[f64; 3]]| all.iter().map(|each| 100.0 * (each[way] / each[0] - 1.0)).collect::<Vec<_>>();
    let [low, middle, high] = median_with_interval(&percents(rounds));
    format!("{middle:.1}% | {low:.1} to {high:.1}% | {:.1}%", median(percents(cpu_seconds)))
}

pub fn measure(bench: &Bench) {
    let least_time =
        std::env::var(SECONDS_VARIABLE).map_or(USUAL_SECONDS, |seconds| seconds.parse().expect("a number"));
    // In memory, so that no disk takes part, and with a path that is short enough for a socket.
    let data = tempfile::tempdir_in("/dev/shm").expect("a directory");
    for own in WAYS.map(|way| data.path().join(way)) {
        std::fs::create_dir(&own).expect("a directory");
        if bench.wants_scene("postgres") {
            let create = format!("{POSTGRES_PATH}; {NOT_ROOT} initdb --no-sync -U bench $DATA");
            run(&mut shell(bench, &format!("{create}; {}", with_postgres("pgbench -i -s 8")), "env", &own));
        }
    }
    let table = Table::new(
        "Real programs",
        "Program | A turn (s) | Slower by | 95% interval | More CPU time | Before | 95% interval | More CPU time | Turns",
    );
    for program in programs(bench).iter().filter(|program| bench.wants_scene(program.scene)) {
        let (start, mut rounds, mut cpu_seconds, mut order) =
            (Instant::now(), Vec::new(), Vec::new(), [0, 1, 2]);
        while start.elapsed().as_secs() < least_time {
            let (more_rounds, used) = generation(bench, program, data.path(), order);
            rounds.extend(more_rounds);
            cpu_seconds.push(used);
            // A turn may pay for what the one before it left, so each way follows each of the others as often.
            order.swap(0, 1 + cpu_seconds.len() % 2);
        }
        table.row(format_args!(
            "{} | {:.2} | {} | {} | {}",
            program.title,
            median(rounds.iter().map(|round| round[0])),
            cells(&rounds, &cpu_seconds, 1),
            cells(&rounds, &cpu_seconds, 2),
            rounds.len()
        ));
    }
}
