//! The time and memory of each reader: at two sizes, beside the first release, and beside other tools.

use crate::hooks::{self, Turns};
use crate::support::{Bench, Cost, Table, best_in_turns, cost, least, repository, run, time};

const NVTX_SUM: &str = "stats -q -f csv -r nvtx_sum";
/// Each one's title and arguments, and whether the first release runs it too.
const READERS: [(&str, &str, bool); 10] = [
    ("`info`", "info big.cutrace", true),
    ("`stats`", "stats big.cutrace", true),
    ("`stats -r nvtx_sum`", "stats -r nvtx_sum big.cutrace", true),
    ("`analyze`", "analyze big.cutrace", true),
    ("`report`", "report -f true -o out.html big.cutrace", true),
    ("`diff`", "diff big.cutrace big.cutrace", true),
    ("`export -t perfetto`", "export -t perfetto -f true -o out.pftrace big.cutrace", true),
    ("`export -t parquetdir`", "export -t parquetdir -f true -o out.parquetdir big.cutrace", true),
    ("`export -t jsonlines`", "export -t jsonlines -o - big.cutrace", false),
    ("`export -t sqlite`", "export -t sqlite -f true -o out.sqlite big.cutrace", false),
];
/// Those that are also run on a hundredth of the time.
const FILTERED: [&str; 5] = ["`stats`", "`analyze`", "`report`", "`diff`", "`export -t perfetto`"];

fn python(environment: &str, guest: &str) -> String {
    shell_words::join(
        [format!("target/deps/{environment}/bin/python"), format!("benches/guests/{guest}")]
            .map(|path| repository(&path)),
    )
}

fn best_of<const N: usize>(bench: &Bench, lines: [String; N]) -> [Cost; N] {
    best_in_turns(|at| cost(&mut bench.command(&lines[at])))
}

fn plain_ranges(bench: &Bench) {
    let floor = Turns::new(&hooks::record(bench, "plain", "", [400, 50_000], "").0).mean_floor();
    let runs = [(); 3].map(|()| time(&mut bench.command(&format!("cutrace {NVTX_SUM} hooks.cutrace"))));
    let nanos = least(runs.map(|run| run[0])) * 1e9 / 20e6;
    println!(
        "\n`stats` on 20 million ranges: {nanos:.1} ns each, {:.2} × floor, in {:.0} MB.",
        nanos / floor,
        runs[0][1]
    );
}

/// Deleting the last export, and the disk's work on it, would count in the time of the next command.
fn remove_exports(bench: &Bench) {
    run(&mut bench.command("sh -c 'rm -rf out.pftrace out.sqlite out.parquetdir; sync --file-system .'"));
}

fn hundredth(bench: &Bench, wholes: &[Cost]) {
    let nanos =
        cutrace_cli::open_trace(&bench.path("big.cutrace")).expect("the trace should open").duration.0;
    let filter = format!("--filter-time {}/{}", nanos / 2, nanos / 2 + nanos / 100);
    let table = Table::new("A hundredth of the time", "Command | Time | Share of the time for the whole");
    for ((title, arguments, _), whole) in
        READERS.iter().zip(wholes).filter(|((title, ..), _)| FILTERED.contains(title))
    {
        let [part] = best_of(bench, [format!("cutrace {arguments} {filter}")]);
        table.row(format_args!("{title} | {:.2} s | 1 / {:.0}", part.seconds, whole.seconds / part.seconds));
    }
}

fn against_duckdb(bench: &Bench) {
    run(&mut bench.command("cutrace export -t parquetdir -f true -o out.parquetdir big.cutrace"));
    let duckdb = format!("{} out.parquetdir", python("python", "nvtx_sum.py"));
    let [ours, theirs] = best_of(bench, [format!("cutrace {NVTX_SUM} big.cutrace"), duckdb]);
    println!(
        "\n`stats -r nvtx_sum` takes {:.2} s and {:.0} MB. DuckDB on the Parquet takes {:.2} s and {:.0} MB, or {:.2} times as long.",
        ours.seconds,
        ours.megabytes,
        theirs.seconds,
        theirs.megabytes,
        theirs.seconds / ours.seconds
    );
}

fn training(bench: &Bench) {
    bench.record_training(10_000_000);
    std::fs::rename(bench.path("big.cutrace"), bench.path("small.cutrace"))
        .expect("the trace should be there");
    bench.record_training(100_000_000);
    let columns =
        "Command | Before | Memory | Now | Memory | Times faster | Busy cores | 10 million | Growth";
    let table = Table::new("Reading 100 million events", columns);
    let mut perfetto_bytes = [None; 3];
    let wholes = READERS.map(|(title, arguments, is_old)| {
        let on_small = arguments.replace("big.", "small.");
        let lines = [
            format!("cutrace {on_small}"),
            format!("cutrace {arguments}"),
            format!("{} {arguments}", bench.before()),
        ];
        let measure = |at: usize| {
            remove_exports(bench);
            let cost = cost(&mut bench.command(&lines[at]));
            if let Ok(export) = bench.path("out.pftrace").metadata() {
                perfetto_bytes[at] = Some(export.len() as f64);
            }
            cost
        };
        let costs =
            if is_old { best_in_turns::<3>(measure).to_vec() } else { best_in_turns::<2>(measure).to_vec() };
        let (small, now) = (costs[0], costs[1]);
        let [before, gain] = costs.get(2).map_or([" | ".into(), String::new()], |before| {
            [
                format!("{:.1} s | {:.0} MB", before.seconds, before.megabytes),
                format!("{:.1}", before.seconds / now.seconds),
            ]
        });
        table.row(format_args!(
            "{title} | {before} | {:.1} s | {:.0} MB | {gain} | {:.2} | {:.2} s | {:.1}",
            now.seconds,
            now.megabytes,
            now.cpu_seconds / now.seconds,
            small.seconds,
            now.seconds / small.seconds
        ));
        now
    });
    remove_exports(bench);
    let [_, bytes, bytes_before] =
        perfetto_bytes.map(|bytes| bytes.expect("the export should be there") / 1e8);
    println!("\nThe Perfetto export takes {bytes:.1} bytes for each event, and took {bytes_before:.1}.");
    against_duckdb(bench);
    hundredth(bench, &wholes);
}

/// The repository holds no file of torch.profiler that is large enough.
fn torch(bench: &Bench) {
    let Ok(source) = std::env::var("CUTRACE_BENCH_TORCH") else {
        return println!(
            "\nSKIPPED: torch.profiler's files. Set CUTRACE_BENCH_TORCH to the path of a .json.gz with a few steps."
        );
    };
    let columns =
        "Copies | `analyze` | Memory | HTA's time split | Memory | Times faster | Share of its memory";
    let table = Table::new("A file of torch.profiler", columns);
    std::fs::create_dir_all(bench.path("torch")).expect("a directory");
    for copies in [1, 10] {
        run(bench.command(&python("python", "repeat_torch.py")).args([
            &source,
            &copies.to_string(),
            "torch/run.json.gz",
        ]));
        let hta = format!("{} torch", python("hta", "hta_split.py"));
        let [ours, theirs] = best_of(bench, ["cutrace analyze torch/run.json.gz".into(), hta]);
        table.row(format_args!(
            "{copies} | {:.2} s | {:.0} MB | {:.1} s | {:.0} MB | {:.1} | {:.0}%",
            ours.seconds,
            ours.megabytes,
            theirs.seconds,
            theirs.megabytes,
            theirs.seconds / ours.seconds,
            100.0 * ours.megabytes / theirs.megabytes
        ));
    }
}

pub fn measure(bench: &Bench) {
    for (scene, measure) in [("ranges", plain_ranges as fn(&Bench)), ("training", training), ("torch", torch)]
    {
        if bench.wants_scene(scene) {
            measure(bench);
        }
    }
}
