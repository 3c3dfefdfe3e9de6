//! The formats, destinations, units and filters of `cutrace stats`, and how tables meet a terminal.

use cutrace_analysis::reports::REPORTS;

use crate::support::gpu::gpu_sandbox;
use crate::support::live::puppet;
use crate::support::*;

fn training() -> Recorded {
    let script = "gpu, push warm, launch 1000 3, sync, pop, push step, ranges <b>&x 2, launch 1500 2, sync, pop, push step, launch 1500, sync, pop";
    gpu_sandbox().record(Way::Profile, "", &puppet(script))
}

#[test]
fn every_format_and_its_arguments_give_the_same_table() {
    let run = training();
    let shown = |format: &str| run.read(&format!("stats -q -r gpukernsum -f {format}")).stdout;
    let total = &run.report("cuda_gpu_kern_sum")[0]["Total Time (ns)"];
    assert_contains(&shown("tsv"), &format!("100.0\t{total}\t6\t"));
    assert_eq!(shown("csv:nohdr").lines().count(), 1);
    assert_contains(&shown("column:nofmt"), &format!(" {total} "));
    assert!(!shown("column").contains(total.as_str()));
    let ruled = shown("table");
    assert_eq!(ruled.lines().map(|line| &line[..1]).collect::<String>(), "+|+|+");
    assert!(shown("hdoc").starts_with("<!DOCTYPE html>") && shown("htable").starts_with("<table>"));
    assert_contains(&run.read("stats -q -r nvtx_sum -f htable").stdout, "<td>:&lt;b&gt;&amp;x</td>");

    let millis = run.read("stats -q -r cuda_gpu_kern_sum -f csv --timeunit msec").stdout;
    assert_contains(&millis, "Total Time (ms),Instances,Avg (ms)");
    let nanos: u64 = total.parse().unwrap();
    assert_contains(&millis, &format!(",{}.{:06},6,", nanos / 1_000_000, nanos % 1_000_000));
}

#[test]
fn reports_formats_and_outputs_pair_by_position() {
    let run = training();
    let ran = run
        .read("stats -r nvtxsum,cuda_gpu_kern_sum:base,osrt_sum -f csv,json -o base,. --sqlite kept.sqlite");
    let files = [
        "base_nvtxsum.csv",
        "kept.sqlite",
        "report1.cutrace",
        "report1_cuda_gpu_kern_sum_base.json",
        "report1_osrt_sum.json",
    ];
    assert_eq!(
        run.sandbox.files().into_iter().filter(|file| !file.ends_with(".log")).collect::<Vec<_>>(),
        files
    );
    assert_contains(&ran.stderr, "wrote base_nvtxsum.csv");
    assert_eq!(
        std::fs::read_to_string(run.sandbox.path(files[0])).unwrap(),
        run.read("stats -q -f csv -r nvtx_sum").stdout
    );

    let again = run.sandbox.cutrace(&["stats", "-r", "nvtxsum", "-o", "base", "report1.cutrace"]);
    assert_contains(&again.stderr, "pass `--force-overwrite=true`");
    run.read("stats -r nvtxsum -o base --force-overwrite=true --force-export=true");
    let piped = run.sandbox.cutrace(&[
        "stats",
        "-q",
        "-r",
        "nvtx_sum",
        "-o",
        "@grep -c 'PushPop'",
        "report1.cutrace",
    ]);
    assert_eq!(piped.succeeded().stdout, "3\n");
}

#[test]
fn help_describes_every_report_and_rule_and_a_typo_gets_a_suggestion() {
    let sandbox = Sandbox::new();
    assert_eq!(
        sandbox.cutrace(&["stats", "--help-reports"]).succeeded().stdout.matches(" -- ").count(),
        REPORTS.len()
    );
    assert_eq!(sandbox.cutrace(&["analyze", "--help-rules"]).succeeded().stdout.matches(" -- ").count(), 6);
    assert_contains(
        &sandbox.cutrace(&["stats", "--help-reports", "gpusum"]).succeeded().stdout,
        "cuda_gpu_sum[:base]",
    );
    assert_contains(&sandbox.cutrace(&["stats", "-r", "nvtx_summ", "x"]).stderr, "did you mean nvtx_sum?");
    assert_contains(&sandbox.cutrace(&["analyze", "-r", "gpu_gaps:gap=soon", "x"]).stderr, ":gap=N");
}

#[test]
fn filters_choose_by_range_time_process_and_device() {
    let run = training();
    let kernels = |filter: &str| run.counts(&format!("cuda_gpu_kern_sum {filter}")).get("tick").copied();
    for (filter, count) in [
        ("--filter-nvtx step", Some(3)),
        ("--filter-nvtx step@default/1", Some(1)),
        ("--filter-nvtx :warm", Some(3)),
        ("--filter-process puppet --filter-device 0", Some(6)),
        ("--filter-device 1", None),
    ] {
        assert_eq!(kernels(filter), count, "{filter}");
    }
    run.assert_counts("nvtx_sum --filter-nvtx step/0", &[(":step", 1), (":<b>&x", 2)]);
    let warm_end = &run.query("SELECT end FROM NVTX_EVENTS WHERE text = 'warm'")[0];
    assert_eq!(
        [format!("/{warm_end}"), format!("{warm_end}ns/"), "0/100s".into()]
            .map(|time| kernels(&format!("--filter-time {time}"))),
        [3, 3, 6].map(Some)
    );

    for (filter, remedy) in [
        ("--filter-nvtx=stpe", "it has `step`"),
        ("--filter-nvtx=step/2", "from 0 to 1"),
        ("--filter-process=9", "it has puppet ("),
        ("--filter-device=7", "it has GPU 0, GPU 1"),
        ("--filter-time=1h/", "which runs from"),
        ("--filter-time=1.5/2", "with its unit"),
        ("--filter-time=2s/1s", "earlier time first"),
    ] {
        let ran = run.sandbox.cutrace(&["stats", filter, "report1.cutrace"]);
        assert_contains(&ran.stderr, remedy);
        assert_eq!(ran.status.code(), Some(2));
    }
}

#[test]
fn loss_is_flagged_in_every_format_and_spoils_none() {
    let run = training();
    let whole = std::fs::read(run.sandbox.path("report1.cutrace")).unwrap();
    std::fs::write(run.sandbox.path("report1.cutrace"), &whole[..whole.len() - 1]).unwrap();
    for (format, has_room) in [
        ("column", true),
        ("table", true),
        ("hdoc", true),
        ("htable", true),
        ("csv", false),
        ("tsv", false),
        ("json", false),
    ] {
        assert_contains(&run.read(&format!("stats -r nvtx_sum -f {format} -o {format}")).stderr, "cut short");
        let file = run.sandbox.files().into_iter().find(|file| file.starts_with(format)).unwrap();
        assert_eq!(
            std::fs::read_to_string(run.sandbox.path(&file)).unwrap().contains("cut short"),
            has_room,
            "{format}"
        );
    }
    assert_contains(&run.diagnosis("")["warnings"].to_string(), "cut short");
    run.read("export");
    assert_contains(&run.sandbox.cutrace(&["stats", "report1.sqlite"]).succeeded().stderr, "cut short");
}

/// What a shell's script shows on a terminal of 80 columns. `$0` is cutrace.
fn on_a_terminal(run: &Recorded, script: &str) -> String {
    let mut command = run.sandbox.command(&python("tests/guests/on_a_terminal.py"));
    command.args(["/bin/sh", "-c", script, CUTRACE]);
    crate::support::run(command).succeeded().stdout
}

#[test]
fn tables_fit_a_narrow_terminal() {
    let name = "at::native::vectorized_elementwise_kernel<4;at::native::AddFunctor<c10::Half>;std::array<char*;3>>(int)";
    let run =
        gpu_sandbox().record(Way::Profile, "", &puppet(&format!("gpu, push {name}, launch 5, sync, pop")));
    let shown = on_a_terminal(&run, "$0 stats -r nvtx_sum,cuda_gpu_trace,cuda_kern_exec_sum report1.cutrace");
    // A progress bar may come first.
    let tables = &shown[shown.find("Processing").unwrap()..];
    assert!(tables.lines().all(|line| line.trim_end().chars().count() <= 80), "{tables}");
    assert_contains(tables, "vectorized_elementwise");
    assert_contains(tables, "Hidden to fit the terminal: ");
}

#[test]
fn work_that_takes_long_shows_its_progress_on_a_terminal() {
    let run = Sandbox::new().record(Way::Profile, "", &puppet("ranges many 100000"));
    // The lines overfill the pipe, and the events the queue of those decoded ahead, so the
    // reading has begun and cannot end until the bar's delay of 0.3 s is over.
    let script = "$0 export -t jsonlines -o - report1.cutrace | { head -c 1; sleep 0.4; cat; } >/dev/null";
    assert_contains(&on_a_terminal(&run, script), "Reading");
}

#[test]
fn a_reader_that_has_seen_enough_ends_the_output_quietly() {
    let run = Sandbox::new().record(Way::Profile, "", &puppet("ranges many 100000"));
    for format in ["column", "csv", "json", "htable"] {
        let script = format!(
            "set -o pipefail; $0 stats -q -f {format} -r nvtx_pushpop_trace report1.cutrace | head -c 10"
        );
        assert_eq!(
            crate::support::run(run.sandbox.command(&["bash", "-c", &script, CUTRACE])).succeeded().stderr,
            ""
        );
    }
}
