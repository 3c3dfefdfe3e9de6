//! How soon ten million kernels reach pandas, and what a first and a second query cost.

use crate::support::{Bench, Table, repository, run, time};

const KERNELS: u64 = 10_000_000;

pub fn measure(bench: &Bench) {
    bench.record_training(KERNELS * 5);
    let script =
        shell_words::join(["target/deps/python/bin/python", "benches/guests/to_pandas.py"].map(repository));
    let seconds = |line: &str| {
        time(
            bench
                .command(line)
                .env("PYTHONPATH", repository("python"))
                .env("XDG_CACHE_HOME", bench.path("cache")),
        )[0]
    };
    let table = Table::new("Queries and Python", "To | Takes (s)");
    let package = seconds(&format!("{script} package big.cutrace {KERNELS}"));
    let export = seconds("cutrace export -t sqlite -f true -o big.sqlite big.cutrace");
    let reading = seconds(&format!("{script} sqlite big.sqlite {KERNELS}"));
    std::fs::remove_file(bench.path("big.sqlite")).expect("it was written");
    table.row(format_args!("Get the kernels into pandas with `trace.kernels().to_pandas()` | {package:.1}"));
    table.row(format_args!("Export to SQLite | {export:.1}"));
    table.row(format_args!("Read that export's kernels with `pandas.read_sql` | {reading:.1}"));
    let query = |sql: &str| seconds(&format!("cutrace query big.cutrace '{sql}'"));
    table.row(format_args!("Answer a first query | {:.1}", query("SELECT count(*) FROM steps")));
    table.row(format_args!(
        "Answer a second, for 1 ms of ranges | {:.2}",
        query("SELECT * FROM ranges WHERE start_ns BETWEEN 1e9 AND 1.001e9")
    ));
    table.row(format_args!(
        "Answer a third, which adds up all kernels by name | {:.1}",
        query("SELECT name, sum(duration_ns) FROM kernels GROUP BY 1")
    ));
    println!(
        "\nThe package is {:.1} times as fast as the export and its reading.",
        (export + reading) / package
    );
    println!("Megabytes:\n{}", run(&mut bench.command("du -sB 1000000 big.cutrace cache")));
}
