//! JSON lines and Parquet hold what the database holds.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;

use crate::support::gpu::gpu_sandbox;
use crate::support::*;

fn everything(options: &str) -> Recorded {
    gpu_sandbox().with("RANK", "5").record_scene(&format!("--cuda-memory-usage=true {options}"), "everything")
}

#[test]
fn json_lines_have_each_event_with_its_times_and_details() {
    let run = everything("");
    for (kind, table) in [
        ("kernel", "CUPTI_ACTIVITY_KIND_KERNEL"),
        ("copy", "CUPTI_ACTIVITY_KIND_MEMCPY"),
        ("memset", "CUPTI_ACTIVITY_KIND_MEMSET"),
        ("cuda_call", "CUPTI_ACTIVITY_KIND_RUNTIME"),
        ("range", "NVTX_EVENTS"),
    ] {
        let times =
            run.lines(kind).into_iter().map(|line| format!("{}|{}", line["start_ns"], line["end_ns"]));
        let rows = run.query(&format!("SELECT start, end FROM {table}"));
        assert!(!rows.is_empty());
        assert_eq!(times.collect::<BTreeSet<_>>(), rows.into_iter().collect(), "{kind}");
    }
    let kernel = run.lines("kernel").into_iter().find(|line| line["range"] == "inner").unwrap();
    let details = ["name", "grid", "rank", "gpu"].map(|field| kernel[field].to_string());
    assert_eq!(details, ["\"void ns::scale<float>(float*, int)\"", "[40,2,3]", "5", "0"]);
    assert_eq!(kernel["tid"], run.lines("process")[0]["pid"]);
}

#[test]
fn the_manual_lists_every_field_of_the_json_lines() {
    let (run, manual) = (everything("--osrt-threshold 0"), include_str!("../docs/exports.md"));
    for line in run.read("export -t jsonlines -o -").stdout.lines() {
        let line: serde_json::Map<_, _> = serde_json::from_str(line).unwrap();
        for word in line.keys().map(String::as_str).chain(line["type"].as_str()) {
            assert!(manual.contains(&format!("`{word}`")), "{word}");
        }
    }
}

#[test]
fn each_table_is_a_typed_compressed_parquet_file_with_the_same_rows_and_their_origin() {
    let run = everything("--export=parquetdir");
    let tables = run.query("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY 1");
    let file = |table: &str| format!("'report1.parquetdir/{table}.parquet'");
    let counts = |source: &dyn Fn(&str) -> String| {
        let each = tables.iter().map(|table| format!("SELECT '{table}', count(*) FROM {}", source(table)));
        each.collect::<Vec<_>>().join(" UNION ALL ") + " ORDER BY 1"
    };
    assert_eq!(run.sandbox.duckdb(&counts(&file)), run.query(&counts(&str::to_owned)));
    assert_eq!(run.sandbox.path("report1.parquetdir").read_dir().unwrap().count(), tables.len());
    let (copies, host) =
        ("CUPTI_ACTIVITY_KIND_MEMCPY", rustix::system::uname().nodename().to_string_lossy().into_owned());
    let rows = run.query(&format!("SELECT *, '{host}', 5 FROM {copies} ORDER BY start"));
    assert_eq!(
        run.sandbox.duckdb(&format!("SELECT * EXCLUDE exportId FROM {} ORDER BY start", file(copies))),
        rows
    );
    let types = "SELECT DISTINCT typeof(start), typeof(text), typeof(doubleValue), compression FROM NVTX, parquet_metadata(NVTX)";
    assert_eq!(
        run.sandbox.duckdb(&types.replace("NVTX", &file("NVTX_EVENTS"))),
        ["BIGINT|VARCHAR|DOUBLE|ZSTD"]
    );
}

#[test]
fn a_recording_writes_each_export_that_is_asked_for() {
    let run = Sandbox::new().record(Way::Profile, "--export=perfetto,jsonlines", &["true"]);
    assert_eq!(run.sandbox.files(), ["report1.cutrace", "report1.jsonl", "report1.pftrace"]);
}

#[test]
fn a_directory_keeps_the_users_files_and_tables_take_no_filter() {
    let run = Recorded::fixture("format-1-host");
    std::fs::create_dir(run.sandbox.path("tables")).unwrap();
    std::fs::write(run.sandbox.path("tables/notes.txt"), "mine").unwrap();
    let error = |options: &[&str]| {
        run.sandbox.cutrace(&[&["export", "-t", "parquetdir", "report1.cutrace"], options].concat()).stderr
    };
    assert_contains(&error(&["-o", "tables"]), "is not empty");
    assert_contains(&error(&["--filter-time", "1ms/2ms"]), "choose rows in the query");
    run.read("export -t parquetdir -f true -o tables");
    assert!(
        ["notes.txt", "OSRT_API.parquet"].iter().all(|name| run.sandbox.path("tables").join(name).exists())
    );
}

#[test]
fn an_interrupted_export_leaves_nothing_behind() {
    let run = Sandbox::new().record(Way::Profile, "--osrt-threshold=0", &[guest("many_events.c")]);
    for kind in ["jsonlines", "parquetdir"] {
        let mut export =
            run.sandbox.command(&[CUTRACE, "export", "-t", kind, "report1.cutrace"]).spawn().unwrap();
        wait_until("it has begun", || run.sandbox.files().len() > 1);
        send_signal(&export, libc::SIGTERM);
        assert_eq!(export.wait().unwrap().signal(), Some(libc::SIGTERM));
        assert_eq!(run.sandbox.files(), ["report1.cutrace"]);
    }
}
