//! Every command on the files of torch.profiler. The model's own tests have the format.

use std::io::{BufWriter, Write};
use std::path::Path;

use crate::support::*;

/// Each step has an operator with its shapes, a launch and a kernel.
fn write_profile(path: &Path, rank: u32, steps: u64) {
    let mut out = BufWriter::new(std::fs::File::create(path).unwrap());
    write!(out, r#"{{"schemaVersion": 1, "distributedInfo": {{"rank": {rank}}}, "traceEvents": ["#).unwrap();
    for step in 0..steps {
        let (host, time) =
            (format!(r#""ph": "X", "pid": {0}, "tid": {0}"#, 70 + rank), 1_700_000_000_000_000 + 1000 * step);
        let comma = if step > 0 { "," } else { "" };
        write!(out, r#"{comma}
  {{{host}, "cat": "user_annotation", "name": "ProfilerStep#{}", "ts": {time}, "dur": 1000}},
  {{{host}, "cat": "cpu_op", "name": "aten::mm", "ts": {time}.25, "dur": 20, "args": {{"External id": {step}, "Input Dims": [[8, 4], [4, 2]]}}}},
  {{{host}, "cat": "cuda_runtime", "name": "cudaLaunchKernel", "ts": {time}.5, "dur": 5, "args": {{"correlation": {id}}}}},
  {{"ph": "X", "pid": 0, "tid": 7, "cat": "kernel", "name": "gemm", "ts": {}, "dur": 990, "args": {{"device": 0, "stream": 7, "correlation": {id}}}}}"#,
            step % 100, time + 6, id = step + 1).unwrap();
    }
    write!(out, "]}}").unwrap();
}

#[test]
fn every_command_reads_a_packed_file_and_a_directory_of_ranks() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("job")).unwrap();
    for (name, rank) in [("job/0.json", 0), ("job/1.json", 1), ("one.json", 0)] {
        write_profile(&sandbox.path(name), rank, 10);
    }
    run(sandbox.command(&["gzip", "one.json"])).succeeded();
    for (input, base, kernels) in [("one.json.gz", "one", "10"), ("job", "job", "20")] {
        let read = |command: &str| {
            sandbox.cutrace(&command.split(' ').chain([input]).collect::<Vec<_>>()).succeeded().stdout
        };
        assert_contains(&read("info"), &format!("{kernels} of {kernels} timed"));
        assert_contains(&read("analyze"), "Steps, the profiler's `ProfilerStep`: 10\n");
        assert_contains(&read(&format!("diff {input}")), "A has 10 and B has 10.");
        for command in [
            "report",
            "export -t sqlite",
            "export -t perfetto",
            "export -t parquetdir",
            "export -t jsonlines",
            "merge -f true",
        ] {
            read(command);
        }
        assert_contains(
            &std::fs::read_to_string(sandbox.path(&format!("{base}.html"))).unwrap(),
            "Critical path",
        );
        let reports = "stats -q -f csv -r cuda_gpu_kern_sum,nvtx_kern_sum:stem";
        for copy in [format!("{base}.sqlite"), "merged.cutrace".into()] {
            assert_eq!(
                sandbox
                    .cutrace(&reports.split(' ').chain([&copy[..]]).collect::<Vec<_>>())
                    .succeeded()
                    .stdout,
                read(reports)
            );
        }
    }
    let database = rusqlite::Connection::open(sandbox.path("one.sqlite")).unwrap();
    let shapes = database.query_row(
        "SELECT jsonText ->> 'shapes' FROM NVTX_EVENTS WHERE text = 'aten::mm'",
        [],
        |row| row.get(0),
    );
    assert_eq!(shapes, Ok("[[8,4],[4,2]]".to_owned()));
}

#[test]
fn a_file_is_read_in_less_memory_than_its_size() {
    let sandbox = Sandbox::new();
    write_profile(&sandbox.path("long.json"), 0, 150_000);
    let kibibytes = sandbox.path("long.json").metadata().unwrap().len() / 1024;
    let script = format!("ulimit -d {kibibytes}; exec \"$0\" info long.json");
    assert_contains(
        &run(sandbox.command(&["sh", "-c", &script, CUTRACE])).succeeded().stdout,
        "150,000 of 150,000 timed",
    );
}

#[test]
fn a_file_that_is_cut_short_gets_no_finding_about_idle_time_and_no_verdict_of_the_gate() {
    let sandbox = Sandbox::new();
    write_profile(&sandbox.path("whole.json"), 0, 100);
    let text = std::fs::read(sandbox.path("whole.json")).unwrap();
    std::fs::write(sandbox.path("cut.json"), &text[..text.len() / 2]).unwrap();
    assert_contains(
        &sandbox.cutrace(&["analyze", "cut.json"]).succeeded().stdout,
        "may be work that the cut file lacks",
    );
    let ran = sandbox.cutrace(&["diff", "--fail-above=5", "whole.json", "cut.json"]);
    assert_eq!(ran.status.code(), Some(1));
    assert_contains(&ran.stderr, "cut.json is cut short, so the gate cannot judge it");
}
