//! A launch with its timing, less what the simulated driver and CUPTI cost when a program makes the same calls itself.

use cutrace_model::Detail;

use crate::support::{Bench, Table, median, median_with_interval};
use crate::turns::Group;

/// Processes differ a little in speed for all their lives, so each way gets several.
const GENERATIONS: usize = 21;
const WARM_UP_TURNS: usize = 10;
const TURNS: usize = 40;
const BATCHES_IN_A_TURN: usize = 16;
const LAUNCHES: usize = 500;

/// Each program's mean CPU time for a launch: on the thread that launches, and for reading its times.
fn costs(bench: &Bench, lines: &[String; 3]) -> [[f64; 2]; 3] {
    let mut group = Group::start(lines.iter().map(|line| bench.command(line)));
    let rounds: Vec<_> = (0..WARM_UP_TURNS + TURNS).map(|_| group.round()).collect();
    group.end();
    assert_all_were_timed(bench);
    let sum =
        |way: usize, part: usize| rounds[WARM_UP_TURNS..].iter().map(|round| round[way][part]).sum::<f64>();
    [0, 1, 2].map(|way| [0, 1].map(|part| sum(way, part) / TURNS as f64))
}

fn assert_all_were_timed(bench: &Bench) {
    let (trace, mut kernels) =
        (cutrace_cli::open_trace(&bench.path("timing.cutrace")).expect("the trace should open"), 0);
    trace.for_each_event(|event| kernels += usize::from(matches!(event.detail, Detail::GpuWork(..))));
    assert_eq!(
        (kernels, trace.caveats()),
        ((WARM_UP_TURNS + TURNS) * BATCHES_IN_A_TURN * LAUNCHES, vec![]),
        "the figures count only if nothing was dropped"
    );
}

pub fn measure(bench: &Bench) {
    let (driver, cupti) = (bench.driver(), bench.cupti());
    let guest = bench.compile("timed_launches", &format!("benches/guests/timed_launches.c {driver} {cupti}"));
    let table = Table::new(
        "A launch with its timing",
        "Source | The simulation (ns) | Added on the launching thread (ns) | Added in reading (ns) | Our share (ns) | 95% interval | Before (ns)",
    );
    for source in ["cupti", "events"].into_iter().filter(|source| bench.wants_scene(source)) {
        let traced = |cutrace: &str, output: &str| {
            let options = format!("-f true -o {output} --gpu-timing={source}");
            format!("env CUTRACE_CUPTI={cupti} {cutrace} profile {options} {guest} traced {LAUNCHES}")
        };
        let lines = [
            format!("{guest} {source} {LAUNCHES}"),
            traced("cutrace", "timing"),
            traced(&bench.before(), "before"),
        ];
        let generations: Vec<_> = (0..GENERATIONS).map(|_| costs(bench, &lines)).collect();
        let added = |way: usize, parts: &[usize]| -> Vec<f64> {
            let of =
                |costs: &[[f64; 2]; 3]| parts.iter().map(|&part| costs[way][part] - costs[0][part]).sum();
            generations.iter().map(of).collect()
        };
        let [low, share, high] = median_with_interval(&added(1, &[0, 1]));
        table.row(format_args!(
            "{source} | {:.0} | {:.0} | {:.0} | {share:.0} | {low:.0} to {high:.0} | {:.0}",
            median(generations.iter().map(|costs| costs[0].iter().sum())),
            median(added(1, &[0])),
            median(added(1, &[1])),
            median(added(2, &[0, 1]))
        ));
    }
}
