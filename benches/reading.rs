//! The time and memory of each reader, at two sizes.

use crate::hooks::{self, Turns};
use crate::support::{Bench, Table, least, repository, time};

const MILLIONS: [u64; 2] = [10, 100];
const NVTX_SUM: &str = "cutrace stats -q -f csv -r nvtx_sum";

/// Each with what it leaves, if that is not needed afterwards.
const READERS: [(&str, &str, &str); 10] = [
    ("`stats`", "cutrace stats TRACE", ""),
    ("`analyze`", "cutrace analyze TRACE", ""),
    ("`report`", "cutrace report -o out.html TRACE", "out.html"),
    ("`export -t perfetto`", "cutrace export -t perfetto -o - TRACE", ""),
    ("`export -t jsonlines`", "cutrace export -t jsonlines -o - TRACE", ""),
    ("`export -t parquetdir`", "cutrace export -t parquetdir -f true -o out.parquetdir TRACE", ""),
    ("`export -t sqlite`", "cutrace export -t sqlite -o out.sqlite TRACE", ""),
    ("`stats -r nvtx_sum`", "cutrace stats -r nvtx_sum TRACE", ""),
    ("The same in DuckDB, on the Parquet", "QUERY duckdb out.parquetdir", ""),
    ("In SQLite, without medians", "QUERY sqlite out.sqlite", "out.sqlite"),
];

fn plain_ranges(bench: &Bench) {
    let floor = Turns::new(&hooks::record(bench, "plain", "", [400, 50_000], "").0).mean_floor();
    let runs = [(); 3].map(|()| time(&mut bench.command(&format!("{NVTX_SUM} hooks.cutrace"))));
    let nanos = least(runs.map(|run| run[0])) * 1e9 / 20e6;
    println!(
        "\n`stats` on 20 million ranges: {nanos:.1} ns each, {:.2} × floor, in {:.0} MB.",
        nanos / floor,
        runs[0][1]
    );
}

pub fn measure(bench: &Bench) {
    plain_ranges(bench);
    let query =
        shell_words::join(["target/deps/python/bin/python", "benches/guests/queries.py"].map(repository));
    let at_size = |millions: u64| {
        bench.record_training(millions * 1_000_000);
        READERS.map(|(_, line, output)| {
            let [seconds, megabytes] =
                time(&mut bench.command(&line.replace("TRACE", "big.cutrace").replace("QUERY", &query)));
            let _ = std::fs::remove_file(bench.path(output));
            format!("{seconds:.1} s | {megabytes:.0} MB")
        })
    };
    let sizes: Vec<u64> =
        MILLIONS.into_iter().filter(|millions| bench.wants_scene(&millions.to_string())).collect();
    let columns: String =
        sizes.iter().map(|millions| format!(" | {millions} million events | Memory")).collect();
    let (table, results) = (
        Table::new("Reading", &format!("Command{columns}")),
        sizes.into_iter().map(at_size).collect::<Vec<_>>(),
    );
    for (at, (title, ..)) in READERS.iter().enumerate() {
        table.row(format_args!(
            "{title} | {}",
            results.iter().map(|result| &result[at][..]).collect::<Vec<_>>().join(" | ")
        ));
    }
}
