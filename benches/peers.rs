//! The same range under other tracers. Each run also times the floor, and counts the ranges in its trace.

use std::process::Command;

use crate::hooks::Turns;
use crate::support::{Bench, Table, least, numbers, repository, run};

const ROUNDS: usize = 9;
const BATCHES: u64 = 100;
const PAIRS: u64 = 50_000;
const ISOLATED: &str =
    "unshare --map-user=1000 --map-group=1000 --keep-caps --net --pid --mount-proc --kill-child";
const TRACY: &str =
    "-DTRACY_ENABLE -DTRACY_ONLY_LOCALHOST -DTRACY_ONLY_IPV4 -DTRACY_NO_BROADCAST -DTRACY_NO_SYSTEM_TRACING";

pub fn measure(bench: &Bench) {
    let tracy = repository("target/deps/tracy/source/tracy-client-sys/tracy");
    let tracers = [
        ("cutrace", "cutrace", "yes", String::new()),
        ("cutrace, before", "before", "yes", String::new()),
        ("LTTng-UST", "lttng", "yes", format!("-I{} -llttng-ust", repository("benches/peers"))),
        (
            "uftrace",
            "uftrace",
            "yes",
            "-finstrument-functions -finstrument-functions-exclude-function-list=main,now,atol".into(),
        ),
        ("Tracy, compiled in", "tracy", "no", format!("{TRACY} -w -I{tracy} {tracy}/TracyClient.cpp")),
    ];
    for (_, name, _, flags) in &tracers {
        bench.compile(name, &format!("benches/peers/pairs.cpp -DFOR_{name} {flags} {}", bench.floor()));
    }
    let parts =
        format!("{tracy}/common/TracySocket.cpp {tracy}/common/TracySystem.cpp {tracy}/common/tracy_lz4.cpp");
    bench.compile("tracy_sink", &format!("benches/peers/tracy_sink.cpp -w -I{tracy} {parts}"));
    let record = |name: &str| {
        let mut command: Command = bench.command(ISOLATED);
        command.env("BEFORE", shell_words::split(&bench.before()).expect("it is quoted").concat());
        command.arg(repository("benches/peers/record")).args([name, &format!("./{name}")]);
        let mut printed = numbers(&run(command.args([BATCHES, PAIRS].map(|number| number.to_string()))));
        let [ranges, bytes] = printed.split_off(3 * BATCHES as usize)[..] else {
            panic!("{name} has no trace")
        };
        assert_eq!(ranges as u64, BATCHES * PAIRS, "{name} must keep every range");
        (Turns::new(&printed), bytes / ranges)
    };
    let rounds: Vec<_> = (0..ROUNDS).map(|_| tracers.each_ref().map(|tracer| record(tracer.1))).collect();
    let best = |at: usize, figure: fn(&Turns) -> f64| least(rounds.iter().map(|round| figure(&round[at].0)));
    let table = Table::new(
        "Other tracers",
        "Tracer | Best batch (ns) | × floor | Whole run (ns) | × floor | × cutrace | Bytes a range | Survives SIGKILL",
    );
    for (at, (title, _, survives, _)) in tracers.iter().enumerate() {
        let (batch, whole) = (best(at, Turns::best), best(at, Turns::mean));
        table.row(format_args!(
            "{title} | {batch:.1} | {:.2} | {whole:.1} | {:.2} | {:.1} | {:.2} | {survives}",
            batch / best(at, Turns::best_floor),
            whole / best(at, Turns::mean_floor),
            whole / best(0, Turns::mean),
            rounds[0][at].1
        ));
    }
}
