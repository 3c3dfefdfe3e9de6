//! A launch with its timing, less what the simulated driver and CUPTI cost when a program makes the same calls itself.

use cutrace_model::Detail;

use crate::support::{Bench, Table, median, numbers, run};

const ROUNDS: usize = 9;
const BATCHES: u64 = 320;
const LAUNCHES: u64 = 500;

/// CPU time for each launch: on the thread that launches, in the median batch, and for reading its times.
fn costs(printed: &str) -> [f64; 2] {
    let mut batches = numbers(printed);
    let reading = batches.pop().expect("it prints its times");
    [median(batches), reading]
}

fn assert_all_were_timed(bench: &Bench) {
    let (trace, mut kernels) =
        (cutrace_cli::open_trace(&bench.path("timing.cutrace")).expect("the trace should open"), 0);
    trace.for_each_event(|event| kernels += u64::from(matches!(event.detail, Detail::GpuWork(..))));
    assert_eq!(
        (kernels, trace.caveats()),
        (BATCHES * LAUNCHES, vec![]),
        "the figures count only if nothing was dropped"
    );
}

pub fn measure(bench: &Bench) {
    let (driver, cupti) = (bench.driver(), bench.cupti());
    let guest = bench.compile("timed_launches", &format!("benches/guests/timed_launches.c {driver} {cupti}"));
    let table = Table::new(
        "A launch with its timing",
        "Source | The simulation (ns) | Added on the launching thread (ns) | Added in reading (ns) | Our share (ns) | Before (ns)",
    );
    for source in ["cupti", "events"].into_iter().filter(|source| bench.wants_scene(source)) {
        let traced = |cutrace: &str| {
            let profile = format!(
                "env CUTRACE_CUPTI={cupti} {cutrace} profile -f true -o timing --gpu-timing={source}"
            );
            let printed = run(&mut bench.command(&format!("{profile} {guest} traced {BATCHES} {LAUNCHES}")));
            assert_all_were_timed(bench);
            costs(&printed)
        };
        let alone = || costs(&run(&mut bench.command(&format!("{guest} {source} {BATCHES} {LAUNCHES}"))));
        let rounds: Vec<_> =
            (0..ROUNDS).map(|_| [alone(), traced("cutrace"), traced(&bench.before())]).collect();
        let [simulation, now, before] =
            [0, 1, 2].map(|way| [0, 1].map(|part| median(rounds.iter().map(|round| round[way][part]))));
        let total = |[launching, reading]: [f64; 2]| launching + reading;
        table.row(format_args!(
            "{source} | {:.0} | {:.0} | {:.0} | {:.0} | {:.0}",
            total(simulation),
            now[0] - simulation[0],
            now[1] - simulation[1],
            total(now) - total(simulation),
            total(before) - total(simulation)
        ));
    }
}
