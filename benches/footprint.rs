//! What tracing adds to a program's start, its end and its memory, and what the collector takes.

use crate::support::{Bench, Table, median, numbers, run};

const ROUNDS: usize = 21;
const PROFILE: &str = "cutrace profile -f true -o footprint";

fn now() -> f64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

pub fn measure(bench: &Bench) {
    let (guest, table) = (
        bench.compile("footprint", "benches/guests/footprint.c"),
        Table::new("Start, end and memory", "What | Measured"),
    );
    let ask = |launcher: &str, scene: &str| {
        numbers(&run(&mut bench.command(&format!("{launcher} {guest} {scene}"))))
    };
    let added = |figure: &dyn Fn(&str) -> f64| median((0..ROUNDS).map(|_| figure(PROFILE) - figure("")));
    let start = |launcher: &str| {
        let before = now();
        ask(launcher, "clock 0")[0] - before
    };
    table.row(format_args!("Added by `profile` before `main` | {:.1} ms", added(&start) / 1e6));
    table.row(format_args!(
        "Added to each further process | {:.2} ms",
        added(&|launcher| ask(launcher, "spawn")[0]) / 1e6
    ));
    let end = |_| -ask(PROFILE, "clock 2000000")[1] + now();
    table.row(format_args!(
        "From the exit of a busy program to a finished file | {:.1} ms",
        median((0..ROUNDS).map(end)) / 1e6
    ));
    table.row(format_args!(
        "Memory added to 256 quiet threads | {:.0} MB",
        ask(PROFILE, "threads")[0] - ask("", "threads")[0]
    ));
    let blocked_share = |_| {
        ask(PROFILE, "busy");
        let states = run(&mut bench.command("cutrace stats -q -f csv -r sched_sum footprint.cutrace"));
        let rows =
            states.lines().skip(1).map(|row| numbers(&row.split(',').take(7).collect::<Vec<_>>().join(" ")));
        // The main thread only waits for the others.
        let busy: Vec<_> = rows.filter(|row| row[5] != row[6]).collect();
        busy.iter().map(|row| row[2]).sum::<f64>() / busy.iter().flat_map(|row| &row[..4]).sum::<f64>()
    };
    table.row(format_args!(
        "Time in which 48 threads that start together and flood their rings are blocked | {:.1}%",
        100.0 * median((0..ROUNDS).map(blocked_share))
    ));
    for (title, options) in [("capturing", ""), ("not capturing", "--start-later=true")] {
        let share = ask(&format!("{PROFILE} {options}"), "idle")[0];
        table.row(format_args!(
            "The collector's CPU while the program idles, {title} | {:.2}% of a core",
            100.0 * share
        ));
    }
    for millions in [10, 100] {
        let peak = ask(PROFILE, &format!("long {millions}00000"))[0];
        assert!(
            cutrace_cli::open_trace(&bench.path("footprint.cutrace"))
                .is_ok_and(|trace| trace.caveats().is_empty())
        );
        table.row(format_args!(
            "The collector's memory over {millions} million ranges, a tenth with new names | {peak:.0} MB"
        ));
    }
}
