//! What `--python` costs beside py-spy and torch.profiler, and whether its hottest lines are py-spy's.

use std::collections::BTreeMap;

use cutrace_model::Detail;

use crate::support::{Bench, Table, least, median, median_with_interval, numbers, repository, run};
use crate::turns::Group;

/// Processes differ a little in speed for all their lives, so each way gets several.
const GENERATIONS: usize = 8;
/// Both models run the same operators, which take longer in the wider.
const WIDTHS: [usize; 2] = [128, 256];
const TURNS: usize = 20;
const LAUNCH_TURNS: usize = 2000;
const LAUNCHES_IN_A_TURN: usize = 500;
const LINES_SHOWN: usize = 6;

fn quoted(path: &str) -> String {
    shell_words::quote(&repository(path)).into()
}

fn with_torch(script: &str) -> String {
    format!("{} {}", quoted("target/deps/torch-2.8/bin/python"), quoted(script))
}

fn py_spy(output: &str) -> String {
    format!("{} record --format raw --full-filenames -o {output}", quoted("target/deps/py-spy/bin/py-spy"))
}

/// Starts all the programs, and has them take turns. Returns the seconds that each printed at each turn.
fn in_turns(bench: &Bench, lines: &[String], turns: usize) -> Vec<Vec<f64>> {
    let mut group = Group::start(lines.iter().map(|line| bench.command(line)));
    // The first round warms up.
    let rounds: Vec<_> = (0..=turns).map(|_| group.round()).collect();
    group.end();
    (0..lines.len()).map(|at| rounds[1..].iter().map(|round| round[at][0]).collect()).collect()
}

fn training(bench: &Bench) {
    let table = Table::new("Training on the CPU", "Width | Under | A step (ms) | Slower by | 95% interval");
    for width in WIDTHS {
        train(bench, &table, width);
    }
}

fn train(bench: &Bench, table: &Table, width: usize) {
    let program = format!("{} {width}", with_torch("benches/guests/train.py"));
    let ways = [
        ("Untraced", program.clone()),
        ("`cutrace profile`", format!("cutrace profile -f true -o plain {program}")),
        ("`cutrace profile --python`", format!("cutrace profile -f true -o python --python {program}")),
        ("py-spy, at the same 100 Hz", format!("{} -- {program}", py_spy("stacks"))),
        ("torch.profiler, with stacks and shapes", format!("{program} profiled")),
    ];
    let mut times = vec![Vec::new(); ways.len()];
    for _ in 0..GENERATIONS {
        for (all, more) in times.iter_mut().zip(in_turns(bench, &ways.clone().map(|way| way.1), TURNS)) {
            all.extend(more);
        }
    }
    let trace = cutrace_cli::open_trace(&bench.path("python.cutrace")).expect("the trace should open");
    assert_eq!(trace.caveats(), [""; 0], "the figures count only if nothing was dropped");
    assert!(trace.diagnostics.iter().all(|logged| !logged.code.ends_with("-unknown")), "nor left out");
    for ((title, _), own) in ways.iter().zip(&times) {
        let ratios: Vec<f64> =
            own.iter().zip(&times[0]).map(|(own, untraced)| 100.0 * (own / untraced - 1.0)).collect();
        let ([low, middle, high], step) =
            (median_with_interval(&ratios), 100.0 * median(own.iter().copied()));
        table.row(format_args!("{width} | {title} | {step:.2} | {middle:.1}% | {low:.1} to {high:.1}%"));
    }
}

fn launches(bench: &Bench) {
    bench.compile("liblaunches.so", &format!("benches/guests/launches.c -shared -fPIC {}", bench.driver()));
    let program =
        format!("{} {}", quoted("target/deps/python/bin/python"), quoted("benches/guests/deep_launches.py"));
    let lines = ["-o plain", "-o python --python"]
        .map(|own| format!("cutrace profile -f true --gpu-timing=none {own} {program}"));
    let times = in_turns(bench, &lines, LAUNCH_TURNS);
    let [best, usual] = [least, median]
        .map(|of| 1e9 * (of(times[1].clone()) - of(times[0].clone())) / LAUNCHES_IN_A_TURN as f64);
    let (trace, mut stacks) =
        (cutrace_cli::open_trace(&bench.path("python.cutrace")).expect("the trace should open"), 0);
    trace.for_each_event(|event| {
        if let Detail::PythonStack { stack, call } = event.detail {
            stacks +=
                usize::from(trace.stacks.get(stack).len() == 40 && trace.names.get(call) == "cuLaunchKernel");
        }
    });
    assert_eq!(stacks, (LAUNCH_TURNS + 1) * LAUNCHES_IN_A_TURN);
    let [plain, python] = ["plain", "python"]
        .map(|name| bench.path(&format!("{name}.cutrace")).metadata().expect("a trace").len() as f64);
    let table =
        Table::new("A launch's stack of 40 frames", "Best batch (ns) | Median batch (ns) | File bytes");
    table.row(format_args!("{best:.0} | {usual:.0} | {:.1}", (python - plain) / stacks as f64));
}

/// The percentage of the samples in which each line was the innermost of Python.
fn shares(counts: impl IntoIterator<Item = (String, f64)>) -> BTreeMap<String, f64> {
    let mut shares = BTreeMap::<String, f64>::new();
    for (frame, count) in counts.into_iter().filter(|line| !line.0.is_empty()) {
        *shares.entry(frame.rsplit(['/', '(']).next().unwrap_or_default().replace(')', "")).or_default() +=
            count;
    }
    let all: f64 = shares.values().sum();
    shares.into_iter().map(|(line, count)| (line, 100.0 * count / all)).collect()
}

/// Both watch one run. py-spy counts time in the kernel too, as our samples by the clock do.
fn hottest_lines(bench: &Bench) {
    let program = format!("{} --idle -- {}", py_spy("lines"), with_torch("examples/fine_tune.py"));
    // py-spy sometimes fails to wait for a program that has ended, after it has written all.
    bench
        .command(&format!("cutrace profile -f true -o lines --python {program}"))
        .output()
        .expect("it should start");
    let table = run(&mut bench.command("cutrace stats -q -f csv -r python_line_sum lines.cutrace"));
    let rows =
        csv::Reader::from_reader(table.as_bytes()).into_deserialize::<BTreeMap<String, String>>().flatten();
    let ours: Vec<_> = rows.map(|row| (row["Line"].clone(), numbers(&row["Self Host (ns)"])[0])).collect();
    let stacks = std::fs::read_to_string(bench.path("lines")).expect("py-spy's stacks");
    let theirs = stacks.lines().filter_map(|line| {
        line.rsplit_once(' ').and_then(|(stack, count)| Some((stack.into(), count.parse().ok()?)))
    });
    let (ours, mut theirs) = (shares(ours), Vec::from_iter(shares(theirs)));
    theirs.sort_by(|one, other| other.1.total_cmp(&one.1));
    let table = Table::new("The hottest lines", "Line | py-spy | cutrace");
    for (line, share) in theirs.into_iter().take(LINES_SHOWN) {
        table.row(format_args!("{line} | {share:.1}% | {:.1}%", ours.get(&line).unwrap_or(&0.0)));
    }
}

pub fn measure(bench: &Bench) {
    let scenes: [(_, fn(&Bench)); 3] =
        [("training", training), ("launches", launches), ("lines", hottest_lines)];
    for (_, scene) in scenes.into_iter().filter(|scene| bench.wants_scene(scene.0)) {
        scene(bench);
    }
}
