//! What each hook adds, beside the floor. They take turns in one traced process, with the collector running.

use cutrace_model::{Detail, Flat, NameId};

use crate::support::{Bench, Table, least, median, numbers, run};

/// Nanoseconds in each batch: of the floor, of the work without the hook, and with it.
pub struct Turns([Vec<f64>; 3]);

impl Turns {
    pub fn new(printed: &[f64]) -> Self {
        Self([0, 1, 2].map(|column| printed.iter().copied().skip(column).step_by(3).collect()))
    }

    fn best_of(&self, column: usize) -> f64 {
        least(self.0[column].iter().copied())
    }

    fn mean_of(&self, column: usize) -> f64 {
        self.0[column].iter().sum::<f64>() / self.0[column].len() as f64
    }

    pub fn best(&self) -> f64 {
        self.best_of(2) - self.best_of(1)
    }

    pub fn mean(&self) -> f64 {
        self.mean_of(2) - self.mean_of(1)
    }

    pub fn best_floor(&self) -> f64 {
        self.best_of(0)
    }

    pub fn mean_floor(&self) -> f64 {
        self.mean_of(0)
    }
}

const IDLE: &str = "--start-later=true";
const CUBLAS: &str = "--trace=cublas";
const FUNCTION: &str = "--trace-library=libgemm.so:traced_by_name";
const NO_TIMING: &str = "--gpu-timing=none";

/// Title, scene, options, batches, their size, and runs.
const SCENES: [(&str, &str, &str, u64, u64, usize); 19] = [
    ("NVTX pair, a 16-byte name", "plain", "", 400, 50_000, 9),
    ("500 names", "many", "", 100, 50_000, 3),
    ("Nested 50 deep", "nested", "", 100, 50_000, 3),
    ("A registered string, in a domain", "registered", "", 100, 50_000, 3),
    ("The same with a colour, as from Python's nvtx", "coloured", "", 100, 50_000, 3),
    ("100 names, formatted into one buffer", "reused", "", 100, 20_000, 3),
    ("Formatted names that never repeat", "fresh", "", 100, 20_000, 3),
    ("NVTX pair, flight recorder", "plain", "--flight-recorder=10s", 100, 50_000, 3),
    ("An OS call under the threshold", "call", "", 100, 50_000, 3),
    ("A free mutex", "mutex", "", 100, 50_000, 3),
    ("A launch, simulated driver", "launch", NO_TIMING, 2000, 500, 3),
    ("The same, with no system call in the driver", "launch_warm", NO_TIMING, 2000, 500, 3),
    ("A GEMM of cuBLAS, with its sizes", "gemm", CUBLAS, 100, 20_000, 3),
    ("A call under --trace-library", "function", FUNCTION, 100, 20_000, 3),
    ("Not capturing: NVTX pair", "plain", IDLE, 100, 50_000, 3),
    ("Not capturing: a registered string", "registered", IDLE, 100, 50_000, 3),
    ("Not capturing: an OS call", "call", IDLE, 100, 50_000, 3),
    ("Not capturing: a free mutex", "mutex", IDLE, 100, 50_000, 3),
    ("Not capturing: a launch", "launch", "--start-later=true --gpu-timing=none", 2000, 500, 3),
];

/// Returns what it printed, and the file's bytes for each event.
pub fn record(
    bench: &Bench,
    scene: &str,
    options: &str,
    size: [u64; 2],
    tail: &str,
) -> (Vec<f64>, Option<f64>) {
    record_with(bench, "cutrace", scene, options, size, tail)
}

fn record_with(
    bench: &Bench,
    cutrace: &str,
    scene: &str,
    options: &str,
    [batches, count]: [u64; 2],
    tail: &str,
) -> (Vec<f64>, Option<f64>) {
    let libraries =
        [bench.floor(), bench.driver(), bench.compile("libgemm.so", "benches/guests/gemm.c -shared -fPIC")];
    let guest = bench.compile("hooks", &format!("benches/guests/hooks.c {}", libraries.join(" ")));
    let _ = std::fs::remove_file(bench.path("hooks.cutrace"));
    let printed = run(&mut bench
        .command(&format!("{cutrace} profile -o hooks {options} {guest} {scene} {batches} {count} {tail}")));
    let wanted = match scene {
        _ if !["", NO_TIMING, CUBLAS, FUNCTION].contains(&options) => return (numbers(&printed), None),
        "call" | "mutex" => 0,
        "threads" => batches * (3 * count + count / 5),
        _ => batches * count,
    };
    let (trace, mut found) =
        (cutrace_cli::open_trace(&bench.path("hooks.cutrace")).expect("the trace should open"), 0);
    trace.for_each_event(|event| {
        found += u64::from(match event.detail {
            Detail::Range(range, _) => event.end.is_some() && trace.names.get(range.name).len() >= 16,
            Detail::ApiCall(call) => trace.names.get(call.name) == "cuLaunchKernel",
            Detail::Flat(Flat::LibraryCall(call)) => {
                call.arguments != NameId::EMPTY || call.module != NameId::EMPTY
            }
            _ => false,
        })
    });
    assert_eq!((found, trace.caveats()), (wanted, vec![]), "the figures count only if nothing was dropped");
    (numbers(&printed), (wanted > 0).then(|| trace.file_bytes() as f64 / wanted as f64))
}

/// The nanoseconds that a hook adds and their ratio to the floor: in the best batch of all runs, and over the best run.
fn summarise(runs: &[Vec<f64>]) -> [(f64, f64); 2] {
    let all = Turns::new(&runs.concat());
    let turns = runs.iter().map(|run| Turns::new(run));
    let whole = turns.min_by(|a, b| a.mean_of(2).total_cmp(&b.mean_of(2))).expect("there are runs");
    [(all.best(), all.best() / all.best_floor()), (whole.mean(), whole.mean() / whole.mean_floor())]
}

pub fn measure(bench: &Bench) {
    let table = Table::new(
        "Hooks",
        "Added by | Best batch (ns) | × floor | Before | Whole run (ns) | × floor | Before | 99.9th percentile (ns) | The same unhooked | Bytes each",
    );
    for (title, scene, options, batches, count, runs) in
        SCENES.into_iter().filter(|scene| bench.wants_scene(scene.1))
    {
        // The first release traced no libraries.
        let has_before = ![CUBLAS, FUNCTION].contains(&options);
        let (mut now, mut before, mut bytes) = (Vec::new(), Vec::new(), None);
        for _ in 0..runs {
            let printed;
            (printed, bytes) = record(bench, scene, options, [batches, count], "");
            now.push(printed);
            if has_before {
                before.push(record_with(bench, &bench.before(), scene, options, [batches, count], "").0);
            }
        }
        let [best, whole] = summarise(&now).map(|(nanos, ratio)| format!("{nanos:.1} | {ratio:.2}"));
        let [best_before, whole_before] = if has_before {
            summarise(&before).map(|(nanos, ratio)| format!("{nanos:.1} ns, {ratio:.2}"))
        } else {
            Default::default()
        };
        let bytes = bytes.map_or(String::new(), |bytes| format!("{bytes:.2}"));
        let tails = record(bench, scene, options, [batches / 4, count], "tail").0;
        table.row(format_args!(
            "{title} | {best} | {best_before} | {whole} | {whole_before} | {} | {} | {bytes}",
            tails[2], tails[1]
        ));
    }
    if bench.wants_scene("threads") {
        let Turns([floor, alone, together]) = Turns::new(&record(bench, "threads", "", [200, 20_000], "").0);
        let ratio = |of: fn(Vec<f64>) -> f64| of(together.clone()) / of(alone.clone());
        println!("\nThe floor: {:.1} ns in its best batch.", least(floor));
        println!(
            "A thread beside another, against one alone: {:.2} in the best batch, {:.2} in the median.",
            ratio(least),
            ratio(median)
        );
        let bytes = record(bench, "varied", "", [10, 100_000], "").1.expect("it has ranges");
        println!("With 500 names in random order and random lengths: {bytes:.2} bytes a range.");
    }
}
